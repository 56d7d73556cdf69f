"""Building valid requests for one operation, and deciding which parameters may be varied."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from devskills.apicheck.names import is_identifier, normalize_name, split_words
from devskills.apicheck.requests.encoding import ABSENT, BODY, Draft, can_encode
from devskills.apicheck.requests.records import (
    PAGING_PARAMETERS,
    Binding,
    RecordStore,
    coerce_value,
)
from devskills.apicheck.requests.roles import RouteTable, is_action_flag, is_action_value, is_query
from devskills.apicheck.requests.values import ValueGenerator
from devskills.apicheck.spec.endpoints import Endpoint, Parameter, iter_examples
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.schema_walker import find_valid_value

_MAX_BINDINGS = 5
_MAX_FIELD_DEPTH = 4
# An allowlist: a name that is missing here reduces coverage, but never changes data.
_PROJECTION_VERBS = ("include", "exclude", "show", "hide", "expand")
_SORT_DIRECTIONS = ("asc", "desc", "ascending", "descending")


class Planner:
    def __init__(
        self,
        endpoint: Endpoint,
        routes: RouteTable,
        records: RecordStore,
        supplied: Mapping[str, str],
        reserved_names: Collection[str] = (),
    ) -> None:
        """`reserved_names` are the lower-case names of the user's headers and credentials."""
        self.endpoint = endpoint
        self.supplied = supplied
        self.content = next(filter(can_encode, endpoint.bodies), None)
        self.key_names = set() if endpoint.is_read else routes.get_key_names(endpoint)
        self.may_reference_existing = routes.may_reference_existing(endpoint)
        self.record_key: Any = ABSENT
        """The key of the record being updated, which the body must not change."""
        self.parameters = [
            parameter
            for parameter in endpoint.parameters
            if parameter.location == "path" or parameter.name.lower() not in reserved_names
        ]
        protected = filter(self._has_protective_default, self.parameters)
        self.protected_keys = {parameter.key for parameter in protected}
        """The parameters that are never varied."""
        self._records = records
        self._parameter_generator = ValueGenerator(self._find_known_value, self.key_names)
        key_names, unique_names = self.key_names, records.unique_fields[endpoint.route]
        self.body_generator = ValueGenerator(self._find_known_body_value, key_names, unique_names)

    def list_bindings(self) -> list[Binding]:
        endpoint, parameters = self.endpoint, self.endpoint.path_parameters
        overrides = [self._parse_supplied_value(item.name, item.schema) for item in parameters]
        bindings: dict[str, Binding] = {}
        for binding in self._records.iter_bindings(endpoint, len(parameters), self.generate_value):
            pairs = zip(overrides, binding.values, strict=False)
            values = tuple(old if new is ABSENT else new for new, old in pairs)
            if any(str(new) != str(old) for new, old in zip(values, binding.values, strict=False)):
                binding = Binding(values, is_known=False, is_guess=True)
            if len(binding.values) == len(parameters):
                bindings.setdefault(repr(binding.values), binding)
            if len(bindings) == _MAX_BINDINGS:
                break
        return [*bindings.values()]

    def build_draft(self, binding: Binding, *, full: bool = False) -> Draft:
        """Include the required and user-supplied inputs and, with `full`, the optional ones."""
        draft = Draft({}, self.content).replace_path_values(self.endpoint, binding.values)
        for parameter in self.parameters:
            if parameter.location == "path":
                continue
            is_required = parameter.required or parameter.name in self.supplied
            if is_required or (full and self.can_vary(parameter)):
                value = self.generate_value(parameter, full=full)
                draft = draft.replace_value(parameter.key, value)
        if not self.content:
            return draft
        body = self.body_generator.generate_value(self.content.schema, "", full=full)
        return draft.replace_value(BODY, body)

    def iter_example_drafts(self, draft: Draft) -> Iterator[Draft]:
        """Yield `draft` with the first valid example as its body, if there is one."""
        if content := draft.content:
            examples = iter_examples(content.node, self.endpoint.registry, content.media_type)
            values = (node.value for node in (*examples, *content.schema.iter_examples()))
            if (body := find_valid_value(values, content.schema, ABSENT)) is not ABSENT:
                yield self.refresh_draft(draft.replace_value(BODY, body))

    def refresh_draft(self, draft: Draft) -> Draft:
        """Generate new names for the body, because many must be unique."""
        if not (draft.content and draft.has_value(BODY)):
            return draft
        body = self.body_generator.refresh_value(draft.get_value(BODY), draft.content.schema)
        return draft.replace_value(BODY, body)

    def generate_value(self, parameter: Parameter, *, full: bool = False) -> Any:
        name, schema = parameter.name, parameter.schema
        default = schema.resolved.get("default")
        if (
            parameter.key in self.protected_keys
            and default is not None
            and name not in self.supplied
        ):
            return default
        examples = [node.value for node in iter_examples(parameter.node, schema.registry)]
        value = self._parameter_generator.generate_value(schema, name, examples, full=full)
        if value == {} and not full:  # an empty object has no encoding in a URL
            return self.generate_value(parameter, full=True)
        safe_values = (item for item in schema.resolved.enum_values if not is_action_value(item))
        return next(safe_values, value) if is_action_value(value) else value

    def is_action_parameter(self, parameter: Parameter) -> bool:
        name, is_boolean = parameter.name, parameter.schema.resolved.type_name == "boolean"
        is_flag = is_boolean and is_action_flag(name)
        return is_flag or is_action_value([name, self.generate_value(parameter)])

    def can_vary(self, parameter: Parameter, *, include_headers: bool = False) -> bool:
        """Free-form headers require `include_headers`: `If-Match` changes a request's meaning."""
        schema = parameter.schema.resolved
        is_enumerable = bool(schema.enum_values) or schema.type_name in ("boolean", "integer")
        is_eligible = parameter.location.startswith("query") or is_enumerable or include_headers
        is_protected = parameter.key in self.protected_keys
        return is_eligible and not is_protected and not self.is_action_parameter(parameter)

    def _has_protective_default(self, parameter: Parameter) -> bool:
        """Whether `parameter` has a default, and nothing shows that it only selects data.

        A flag or an enum value that the user supplied counts as its default.
        """
        schema, description = parameter.schema.resolved, str(parameter.node.get("description"))
        is_implied = parameter.name in self.supplied or "default" in description.lower()
        if schema.get("default") not in (None, "", []) or (is_implied and is_flag_or_enum(schema)):
            return not is_selector(self.endpoint, parameter.name, schema)
        fields = {name: schema.get_field(name).resolved for name in schema.properties}
        return any(
            field.get("default") is not None and not is_selector(self.endpoint, name, field)
            for name, field in fields.items()
        )

    def _parse_supplied_value(self, name: str, schema: SchemaView) -> Any:
        text, type_name = self.supplied.get(name, ABSENT), schema.resolved.type_name
        if text is ABSENT or type_name in ("string", ""):
            return text
        try:
            return json.loads(text)
        except ValueError:
            return text.split(",") if type_name == "array" else text

    def _find_known_value(self, name: str, schema: SchemaView) -> Any:
        records, endpoint = self._records, self.endpoint
        values = [self._parse_supplied_value(name, schema)]
        values.append(records.find_created_reference(name, schema))
        is_required = self.content and name in self.content.schema.resolved.required
        if endpoint.is_read or is_query(endpoint):
            values.append(coerce_value(records.get_link_value(endpoint, name), schema))
            values.append(records.find_reference(name, schema))
        elif self.may_reference_existing and is_required and not endpoint.path_parameters:
            # Linking two existing records, or reusing a reference, often overwrites a record.
            values.append(records.find_reference(name, schema, unused_in=endpoint.route))
        return next((value for value in values if value is not ABSENT), ABSENT)

    def _find_known_body_value(self, name: str, schema: SchemaView) -> Any:
        """The key of an existing record must not become the key of a new one."""
        if normalize_name(name) in self.key_names:
            return coerce_value(self.record_key, schema)
        return self._find_known_value(name, schema)


def select_supplied_values(params: Mapping[str, str], endpoint: Endpoint) -> dict[str, str]:
    """Select the `[SCOPE:]NAME` entries of `params` for `endpoint`.

    In a body, an unscoped entry fills only a reference, and never a new record's name.
    """
    names = {parameter.name for parameter in endpoint.parameters}
    # A narrower scope sorts later, and so takes precedence.
    entries = sorted((*key.rpartition(":")[::2], value) for key, value in params.items())
    return {
        name: value
        for scope, name, value in entries
        if (_is_in_scope(endpoint, scope) if scope else name in names or is_identifier(name))
    }


def matches_input(key: str, endpoint: Endpoint) -> bool:
    """Whether `key`, a `[SCOPE:]NAME`, matches a parameter or a field of `endpoint`."""
    scope, _, name = key.rpartition(":")
    return (not scope or _is_in_scope(endpoint, scope)) and (
        any(item.name == name or _has_field(item.schema, name) for item in endpoint.parameters)
        or any(_has_field(body.schema, name) for body in endpoint.bodies)
    )


def _is_in_scope(endpoint: Endpoint, scope: str) -> bool:
    is_ancestor = f"{endpoint.path}/".startswith(f"{scope.rstrip('/')}/")
    return is_ancestor or scope in (endpoint.operation_id, endpoint.name)


def _has_field(schema: SchemaView, name: str, depth: int = 0) -> bool:
    owner = _resolve_element(schema)
    children = map(owner.get_field, owner.properties if depth < _MAX_FIELD_DEPTH else ())
    return name in owner.properties or any(_has_field(child, name, depth + 1) for child in children)


def is_flag_or_enum(schema: SchemaView) -> bool:
    """Whether `schema` is a boolean, an enum or an array of either."""
    element = _resolve_element(schema)
    return element.type_name == "boolean" or bool(element.enum_values)


def is_selector(endpoint: Endpoint, name: str, schema: SchemaView) -> bool:
    """Whether the parameter `name` filters, sorts, pages or formats the response."""
    first_word = "".join(split_words(name)[:1])
    if first_word in _PROJECTION_VERBS or normalize_name(name) in PAGING_PARAMETERS:
        return True
    # An envelope or a single object may echo `dry_run`, so only listed records count.
    fields = {}
    if record := endpoint.element_schema:
        fields = {_normalize_flag(key): record.get_field(key).resolved for key in record.properties}
    field = fields.get(_normalize_flag(name))
    if schema.type_name == "boolean":
        # A participle (`archived`) names a state, where a verb (`archive`) is a command.
        is_state = len(first_word) > 4 and first_word.endswith("ed") and first_word[-3] != "e"
        is_opt_in_state = bool(record) and is_state and schema.get("default") is not True
        return is_opt_in_state or bool(field and field.type_name == "boolean")
    if not (values := _normalize_enum(schema)) or (field and not field.enum_values):
        return field is not None
    formats = {normalize_name(item.rpartition("/")[2]) for item in endpoint.response_media_types}
    domains = (fields.keys(), _SORT_DIRECTIONS, formats, *map(_normalize_enum, fields.values()))
    # A majority suffices, because a filter often adds a value such as `all`.
    return any(2 * len(values.intersection(domain)) > len(values) for domain in domains)


def _resolve_element(schema: SchemaView) -> SchemaView:
    return (schema.resolved.item_schema or schema).resolved


def _normalize_enum(schema: SchemaView) -> set[str]:
    return {normalize_name(str(value)) for value in _resolve_element(schema).enum_values}


def _normalize_flag(name: str) -> str:
    """Return `active` for both `isActive` and `active`."""
    words = split_words(name)
    return "".join(words[1:] if words[:1] == ("is",) else words)
