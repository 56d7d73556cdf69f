"""Variations of an accepted request, each of which changes one input."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from devskills.apicheck.http.messages import is_json
from devskills.apicheck.names import normalize_name
from devskills.apicheck.requests.encoding import ABSENT, BODY, Draft, InputPath, RawBody
from devskills.apicheck.requests.planner import Planner
from devskills.apicheck.requests.roles import is_action_value
from devskills.apicheck.requests.values import (
    MARKER,
    generate_unknown_identifier,
    get_bounds,
    make_distinct_value,
)
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.schema_walker import is_valid
from devskills.apicheck.validation.spec_patches import SpecPatch, build_required_patch
from devskills.formats.documents import get_list
from devskills.formats.openapi import Node

_MAX_SLOT_DEPTH = 4
_MAX_ENUM_VALUES = 12
_MAX_TEXT_LENGTH = 5000
_MAX_BOUND = 100_000  # a larger value may request that many records
_LENIENT_TEXT = re.compile(r"clamp|\bcapped|ignored|truncat|falls? back|treated as", re.IGNORECASE)


class Slot(NamedTuple):
    """One input of a request: a parameter, the body, or a field of either."""

    path: InputPath
    schema: SchemaView
    is_required: bool
    node: Node
    owner_node: Node
    """The node with the `required` keyword: `node`, or the schema that contains the field."""

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def location(self) -> str:
        return self.path[0]

    @property
    def is_field(self) -> bool:
        return len(self.path) > (1 if self.location == "body" else 2)

    @property
    def subject(self) -> str:
        return ".".join(self.path)

    @property
    def label(self) -> str:
        """Part of the subject of an `api.server-error`, so it must not change."""
        labels = {"body": "body field", "header": "header", "cookie": "cookie"}
        label = labels.get(self.location, f"{self.location} parameter")
        return "body" if self.path == BODY else f"{label} `{'.'.join(self.path[1:])}`"

    def generate_value(self, planner: Planner) -> Any:
        for parameter in planner.parameters:
            if parameter.key == self.path:
                value = planner.generate_value(parameter, full=True)
                return not self.schema.get("default") if isinstance(value, bool) else value
        return planner.body_generator.generate_value(self.schema, self.name, full=True)

    def build_patch(self, *, is_required: bool) -> SpecPatch:
        name = self.name if self.is_field else ""
        return build_required_patch(self.owner_node, name, is_required=is_required)


class Mutation(Enum):
    DOCUMENTED = auto()
    """A value that the document states, such as an enum value or a bound."""
    OPTIONAL = auto()
    OMITTED = auto()
    INVALID = auto()
    UNKNOWN = auto()
    """An unknown id, text for a number in a URL, or malformed JSON. Only a 5xx is a drift."""

    @property
    def is_valid(self) -> bool:
        return self in (Mutation.DOCUMENTED, Mutation.OPTIONAL)


class Variation(NamedTuple):
    slot: Slot
    mutation: Mutation
    value: Any
    keyword: str = ""

    def build_draft(self, planner: Planner, base_draft: Draft) -> Draft:
        draft, path, value = planner.refresh_draft(base_draft), self.slot.path, self.value
        previous, current = base_draft.get_value(path), draft.get_value(path)
        if self.keyword == "maxLength" and isinstance(previous, str):
            value = value.replace(previous, current, 1)  # a padded name must be unique too
        elif self.keyword == "additionalProperties":
            value = {**current, MARKER: MARKER}
        return draft.replace_value(path, value)


def iter_slots(planner: Planner, draft: Draft, *, include_headers: bool = False) -> Iterator[Slot]:
    """Yield the inputs that `draft` contains, and their optional siblings."""
    endpoint = planner.endpoint
    for parameter in planner.parameters:
        if parameter.required or planner.can_vary(parameter, include_headers=include_headers):
            node = parameter.node
            slot = Slot(parameter.key, parameter.schema, parameter.required, node, node)
            yield from _expand_slot(slot, planner, draft)
    if draft.content:
        node = endpoint.body_node if endpoint.body_node.value else draft.content.node
        slot = Slot(BODY, draft.content.schema, endpoint.needs_body, node, node)
        yield from _expand_slot(slot, planner, draft)


def _expand_slot(slot: Slot, planner: Planner, draft: Draft) -> Iterator[Slot]:
    yield slot
    owner, value = slot.schema.resolved, draft.get_value(slot.path)
    # One field is enough to form a filter such as `filter[state]=open`.
    is_filter = slot.location == "query" and not slot.is_field and not owner.required
    if not (isinstance(value, dict) or is_filter) or len(slot.path) >= _MAX_SLOT_DEPTH:
        return
    is_update = slot.path == BODY and planner.record_key is not ABSENT
    for name in owner.properties:
        is_key = is_update and normalize_name(name) in planner.key_names
        if planner.body_generator.is_sendable(name, owner) and not is_key:
            owner_node = owner.required.get(name, owner.find_layer("properties"))
            schema, is_required = owner.get_field(name), name in owner.required
            field = Slot((*slot.path, name), schema, is_required, schema.node, owner_node)
            yield from _expand_slot(field, planner, draft)


def list_variations(planner: Planner, draft: Draft) -> list[Variation]:
    """Order the variations round-robin by slot, because the caller may truncate the list."""
    ranked = [
        (rank, variation)
        for slot in iter_slots(planner, draft)
        if slot.path[:2] not in planner.protected_keys
        for rank, variation in enumerate(_iter_slot_variations(slot, planner, draft))
        if variation.value != draft.get_value(slot.path)
        and _has_intended_validity(variation, draft)
        and not planner.body_generator.may_change_records(slot.name, variation.value)
    ]
    ordered = [variation for _, variation in sorted(ranked, key=lambda pair: pair[0])]
    # A service checks all types in the same way, so one wrong type is enough.
    mistyped = [variation for variation in ordered if variation.keyword == "type"]
    return [variation for variation in ordered if variation.keyword != "type"] + mistyped[:1]


def _iter_slot_variations(slot: Slot, planner: Planner, draft: Draft) -> Iterator[Variation]:
    schema, current = slot.schema.resolved, draft.get_value(slot.path)
    if slot.location == "path":
        if planner.endpoint.is_read:
            yield from _iter_enum_values(slot, current)
            if slot.name == planner.endpoint.path_parameters[-1].name:
                unknown_id = generate_unknown_identifier(slot.schema, slot.name)
                yield Variation(slot, Mutation.UNKNOWN, unknown_id)
        return
    if current is ABSENT:
        current = slot.generate_value(planner)
        if not (schema.enum_values or (schema.type_name == "integer" and any(get_bounds(schema)))):
            yield Variation(slot, Mutation.OPTIONAL, current)
    elif slot.is_required and slot.path != BODY:
        yield Variation(slot, Mutation.OMITTED, ABSENT, "required")
    yield from _iter_enum_values(slot, current)
    yield from _iter_boundary_values(slot, current)
    is_json_body = slot.location == "body" and draft.content and is_json(draft.content.media_type)
    if is_json_body:
        yield from _iter_json_shapes(slot, planner, current)
    if not _LENIENT_TEXT.search(f"{slot.node.get('description')} {schema.get('description')}"):
        yield from _iter_invalid_values(slot, current)
    if schema.type_name in ("integer", "number", "boolean"):
        mutation = Mutation.INVALID if is_json_body else Mutation.UNKNOWN
        yield Variation(slot, mutation, MARKER, "type")


def _iter_enum_values(slot: Slot, current: Any) -> Iterator[Variation]:
    items, tail = slot.schema.resolved.item_schema, get_list(current)[1:]
    for value in (items or slot.schema).resolved.enum_values[:_MAX_ENUM_VALUES]:
        if not is_action_value(value) and value not in tail:
            yield Variation(slot, Mutation.DOCUMENTED, [value, *tail] if items else value, "enum")


def _iter_boundary_values(slot: Slot, current: Any) -> Iterator[Variation]:
    schema = slot.schema.resolved
    if schema.enum_values:
        return
    for keyword, bound in zip(("minimum", "maximum"), get_bounds(schema), strict=True):
        if bound is not None and abs(bound) <= _MAX_BOUND:
            yield Variation(slot, Mutation.DOCUMENTED, bound, keyword)
    if slot.location == "body":
        if text := _pad_to_max_length(current, schema, 0):
            yield Variation(slot, Mutation.DOCUMENTED, text, "maxLength")
    elif (items := schema.item_schema) and len(get_list(current)) == 1:
        # A second id would be a guess, which the service may legitimately reject.
        first = current[0]
        second = make_distinct_value(first, current, items) if items.resolved.enum_values else first
        if not is_action_value(second):
            yield Variation(slot, Mutation.DOCUMENTED, [first, second], "style")


def _iter_json_shapes(slot: Slot, planner: Planner, current: Any) -> Iterator[Variation]:
    schema = slot.schema
    if slot.path == BODY:
        yield Variation(slot, Mutation.UNKNOWN, RawBody("{"))
        if isinstance(current, dict) and schema.resolved.closing_layer:
            extended = {**current, MARKER: MARKER}
            yield Variation(slot, Mutation.INVALID, extended, "additionalProperties")
    elif schema.is_nullable or (schema.resolved.type_name and is_valid(None, schema)):
        yield Variation(slot, Mutation.DOCUMENTED, None, "null")
    branches = [branch for branch in schema.alternatives if branch.resolved.type_name == "object"]
    for branch in branches[1:_MAX_ENUM_VALUES]:
        value = planner.body_generator.generate_value(branch, "")
        yield Variation(slot, Mutation.DOCUMENTED, value, "choice")


def _iter_invalid_values(slot: Slot, current: Any) -> Iterator[Variation]:
    """Yield a value that violates the first applicable constraint."""
    schema = slot.schema.resolved
    minimum, maximum = get_bounds(schema)
    if schema.enum_values and schema.type_name in ("string", ""):
        yield Variation(slot, Mutation.INVALID, MARKER, "enum")
    elif maximum is not None and maximum <= _MAX_BOUND:
        yield Variation(slot, Mutation.INVALID, maximum + 1, "maximum")
    elif minimum is not None:
        yield Variation(slot, Mutation.INVALID, minimum - 1, "minimum")
    elif schema.get("pattern") and isinstance(current, str):
        yield Variation(slot, Mutation.INVALID, f"~{current[1:]}", "pattern")
    elif text := _pad_to_max_length(current, schema, 1):
        yield Variation(slot, Mutation.INVALID, text, "maxLength")
    elif schema.get("format") in ("uuid", "date", "date-time", "email"):
        yield Variation(slot, Mutation.INVALID, MARKER, "format")


def _pad_to_max_length(current: Any, schema: SchemaView, excess: int) -> str:
    """Return empty unless `current` is generated text, because padding invalidates any other."""
    max_length = schema.get_number("maxLength")
    is_generated = isinstance(current, str) and current.startswith(MARKER) and current.isalnum()
    if not (is_generated and max_length and max_length <= _MAX_TEXT_LENGTH):
        return ""
    return str(current).ljust(int(max_length) + excess, "a")


def _has_intended_validity(variation: Variation, draft: Draft) -> bool:
    """Another branch of a `oneOf` may allow what this one forbids, or forbid what it allows."""
    slot, mutation, value, _ = variation
    if value is ABSENT and mutation is not Mutation.OMITTED:
        return False
    if slot.location == "body" and draft.content:
        body = draft.replace_value(slot.path, value).get_value(BODY)
        matches_schema = is_valid(body, draft.content.schema)
    else:
        matches_schema = mutation is not Mutation.OMITTED and is_valid(value, slot.schema)
    return mutation is Mutation.UNKNOWN or matches_schema == mutation.is_valid
