"""Generating valid values for a schema, from the document's examples where possible."""

import math
import random
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from devskills.apicheck.names import (
    IDENTIFIER_WORDS,
    is_identifier,
    is_natural_key,
    is_secret,
    normalize_name,
    singularize_noun,
    split_words,
)
from devskills.apicheck.requests.encoding import ABSENT
from devskills.apicheck.requests.patterns import generate_match
from devskills.apicheck.requests.records import Fields
from devskills.apicheck.requests.roles import is_exclusive_value, is_position_field
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.schema_walker import find_valid_value, is_valid

MARKER = "devskills"
_MAX_DEPTH = 8
_MAX_OPTIONAL_DEPTH = 2
_MAX_SIZE = 2000
_LARGE_INTEGER = 2_000_000_000
# Reserved domains and addresses, so that a service that contacts a value reaches no real host.
_URL = "https://example.invalid/{}"
_TEMPLATE_BY_FORMAT = {
    **dict.fromkeys(("email", "idn-email"), "{}@example.com"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference"), _URL),
    **dict.fromkeys(("hostname", "idn-hostname"), "{}.invalid"),
    "phone": "+12025550100",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "date": "2024-01-15",
    "date-time": "2024-01-15T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "PT1S",
    "byte": "ZGV2c2tpbGxz",
    "json-pointer": "/devskills",
    "password": "{}-Aa1!",
    **dict.fromkeys(("int32", "int64", "decimal"), "1"),
}
_FORMAT_WORDS = ("email", "url", "uri", "phone", "password", "date")
_ADDRESS_FORMATS = ("email", "idn-email", "uri", "url", "iri", "hostname", "ipv4", "ipv6", "phone")
_REFERENCE_WORDS = (*IDENTIFIER_WORDS, "ref", "reference")
_REFERENCE_NAMES = ("from", "to", "source", "target", "parent", "owner", "user", "account")
_RANGE_END_WORDS = frozenset({"end", "ends", "to", "until", "before", "max"})


@dataclass
class ValueGenerator:
    find_known_value: Callable[[str, SchemaView], Any]
    """Returns an observed or supplied value for a name, or `ABSENT`."""
    key_names: Collection[str] = ()
    """The normalized names of the fields that identify a record. Empty for a read."""
    unique_names: Collection[str] = ()
    """The normalized names of the fields with distinct values in the listed records."""

    def __post_init__(self) -> None:
        self._is_write = bool(self.key_names)
        self._size = 0

    def generate_value(
        self, schema: SchemaView, name: str, examples: Sequence[Any] = (), *, full: bool = False
    ) -> Any:
        """With `full`, include optional fields."""
        self._size = 0
        return self._generate_node(schema, name, _MAX_OPTIONAL_DEPTH if full else 0, 0, examples)

    def refresh_value(self, value: Any, schema: SchemaView, name: str = "", depth: int = 0) -> Any:
        """Replace the keys and addresses in `value`, an example or a previous body."""
        resolved = schema.resolved
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            return {
                key: self.refresh_value(item, resolved.get_field(key), key, depth + 1)
                for key, item in value.items()
                if self.is_sendable(key, resolved)
            }
        if isinstance(value, list) and depth < _MAX_DEPTH:
            item_schema = resolved.item_schema or resolved.get_field("")
            return [self.refresh_value(item, item_schema, name, depth + 1) for item in value]
        if self._needs_unique_value(resolved, name) or self.may_change_records(name, value):
            generated = self.generate_value(schema, name)
            return generated if is_valid(generated, schema) or self._is_reference(name) else value
        return value

    def is_sendable(self, name: str, owner: SchemaView) -> bool:
        """An optional id or position is omitted, because an existing record may have it."""
        is_record_id = normalize_name(name) in self.key_names and is_identifier(name)
        is_unsafe = is_record_id or (self._is_write and is_position_field(name))
        is_read_only = owner.get_field(name).get("readOnly") is True
        return not is_read_only and (not is_unsafe or name in owner.required)

    def may_change_records(self, name: str, value: Any) -> bool:
        """Whether writing `value` to the field `name` may change other records."""
        is_position = is_position_field(name) and type(value) is int
        return self._is_write and (is_position or is_exclusive_value(name, value))

    def _generate_node(
        self,
        schema: SchemaView,
        name: str,
        optional_levels: int,
        depth: int,
        examples: Sequence[Any] = (),
    ) -> Any:
        """Optional fields are included in the top `optional_levels` levels of objects."""
        self._size += 1
        if depth > _MAX_DEPTH or self._size > _MAX_SIZE:
            return None
        if name and (known := self.find_known_value(name, schema)) is not ABSENT:
            return known
        resolved, type_name = schema.resolved, schema.resolved.type_name
        if type_name == "object" and (resolved.properties or not examples):
            return self._generate_object(resolved, optional_levels, depth)
        documented = [*examples, *(node.value for node in resolved.iter_examples())]
        documented += [resolved.get("default"), *resolved.enum_values]
        if self._is_write and (self._needs_unique_value(resolved, name) or type_name == "array"):
            documented = resolved.enum_values
        safe_values = (value for value in documented if not self.may_change_records(name, value))
        for value in (*safe_values, *resolved.enum_values):
            if value not in (None, "", []) and is_valid(value, schema):
                return value
        if type_name == "array":
            return self._generate_array(resolved, name, optional_levels, depth)
        candidates = [*self._generate_scalars(resolved, name)]
        return find_valid_value(candidates, schema, candidates[0])

    def _needs_unique_value(self, schema: SchemaView, name: str) -> bool:
        """Whether a documented value may be an existing record's key, or a real address."""
        is_free_form = schema.type_name in ("string", "integer") and not schema.enum_values
        if not (self._is_write and is_free_form):
            return False
        is_key = is_natural_key(name) or normalize_name(name) in self.unique_names
        return is_key or self._is_reference(name) or _infer_format(schema, name) in _ADDRESS_FORMATS

    def _is_reference(self, name: str) -> bool:
        """Whether, in a write, `1` or an example for `name` may identify an existing record."""
        last_word = singularize_noun("".join(split_words(name)[-1:]))
        is_key = normalize_name(name) in (*_REFERENCE_NAMES, *self.key_names)
        return self._is_write and (is_key or last_word in _REFERENCE_WORDS)

    def _generate_object(self, schema: SchemaView, optional_levels: int, depth: int) -> Fields:
        optional = [name for name in schema.properties if name not in schema.required]
        if optional_levels <= 0:
            missing_count = int(schema.get_number("minProperties") or 0) - len(schema.required)
            optional = optional[: max(missing_count, 0)]
        fields = {
            name: self._generate_node(schema.get_field(name), name, optional_levels - 1, depth + 1)
            for name in (*schema.required, *optional)
            if self.is_sendable(name, schema)
        }
        additional = schema.get_subschema("additionalProperties")
        if additional and not fields and not schema.properties:
            fields[MARKER] = self._generate_node(additional, "", optional_levels - 1, depth + 1)
        return fields | _build_discriminator(schema)

    def _generate_array(
        self, schema: SchemaView, name: str, optional_levels: int, depth: int
    ) -> list[Any]:
        generate = partial(self._generate_node, optional_levels=optional_levels, depth=depth + 1)
        item_schema = schema.item_schema or schema.get_field("")
        elements = [generate(prefix_item, "") for prefix_item in schema.prefix_items]
        min_count = min(int(schema.get_number("minItems") or 0), _MAX_SIZE)
        if depth < _MAX_DEPTH // 2 and schema.get_number("maxItems") != 0:
            min_count = max(min_count, 1)
        while len(elements) < min_count:
            element = generate(item_schema, name.removesuffix("s"))
            elements.append(make_distinct_value(element, elements, item_schema))
        return elements

    def _generate_scalars(self, schema: SchemaView, name: str) -> Iterator[Any]:
        if schema.type_name in ("integer", "number"):
            if self._is_reference(name) or self.may_change_records(name, 1):
                maximum = int(min(_LARGE_INTEGER, get_bounds(schema)[1] or _LARGE_INTEGER))
                yield random.randint(*sorted((maximum // 2, maximum)))
            yield from _generate_numbers(schema)
        elif schema.type_name in ("boolean", "null"):
            yield False if schema.type_name == "boolean" else None
        else:
            variant = random.getrandbits(32) if self._is_write else 0
            yield from generate_strings(schema, name, variant)


def get_bounds(schema: SchemaView) -> tuple[Any, Any]:
    """Return the inclusive minimum and maximum, each None if undeclared."""
    return _get_bound(schema, "Minimum", 1), _get_bound(schema, "Maximum", -1)


def _get_bound(schema: SchemaView, keyword: str, direction: int) -> Any:
    bound, exclusive = schema.get_number(keyword.lower()), schema.get_number(f"exclusive{keyword}")
    if exclusive is None and schema.get(f"exclusive{keyword}") is True:
        exclusive = bound
    if exclusive is not None:
        return direction * (math.floor(direction * exclusive) + 1)
    return int(bound) if bound is not None and bound.is_integer() else bound


def _generate_numbers(schema: SchemaView) -> Iterator[Any]:
    minimum, maximum = get_bounds(schema)
    yield from (value for value in (1, minimum, maximum) if value is not None)
    if step := schema.get_number("multipleOf"):
        yield round(step * math.ceil(max(minimum or step, -1e15) / max(step, 1e-9)), 9)
    keywords = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    if limits := [limit for limit in map(schema.get_number, keywords) if limit is not None]:
        yield sum(limits) / len(limits)


def generate_strings(schema: SchemaView, name: str, variant: int) -> Iterator[str]:
    """Yield candidates, which differ for each `variant`."""
    min_length = min(int(schema.get_number("minLength") or 0), _MAX_SIZE)
    max_length = int(schema.get_number("maxLength") or _MAX_SIZE)
    suffix = f"{variant:08x}" if variant else ""
    text, format_name = MARKER + suffix, _infer_format(schema, name)
    if format_name in ("uuid", "uuid4", "guid"):
        yield str(uuid.UUID(int=random.Random(variant).getrandbits(128), version=4))
    elif template := _TEMPLATE_BY_FORMAT.get(format_name):
        year = "2024" if _RANGE_END_WORDS.isdisjoint(split_words(name)) else "2025"
        yield template.format(text).replace("2024", year)
    elif is_identifier(name) and not variant:
        yield "1"
    if variant and len(text) > max_length:
        text = f"d{suffix}"
    yield text[:max_length].ljust(min_length, "a")
    if isinstance(pattern := schema.get("pattern"), str):
        yield from (generate_match(pattern, count, variant) for count in (8, 1, min_length, 0))


def generate_unknown_identifier(schema: SchemaView, name: str) -> Any:
    """Return a valid value that probably identifies no record, or `ABSENT`."""
    resolved = schema.resolved
    if resolved.type_name in ("integer", "number"):
        minimum, maximum = get_bounds(resolved)
        # A number that is not an id may be a size, and a large size would load the service.
        large = _LARGE_INTEGER if maximum is None else min(_LARGE_INTEGER, maximum)
        candidates = [large if is_identifier(name) else minimum or 0]
    else:
        candidates = [] if resolved.enum_values else [*generate_strings(resolved, name, 0xDE5)]
    return find_valid_value(candidates, schema, ABSENT)


def make_distinct_value(item: Any, others: list[Any], schema: SchemaView) -> Any:
    """Return a valid value like `item` that is not in `others`, or else `item`."""
    if item not in others:
        return item
    similar = item + len(others) if type(item) in (int, float) else f"{item}{len(others)}"
    candidates = (value for value in (*schema.resolved.enum_values, similar) if value not in others)
    return find_valid_value(candidates, schema, item)


def _infer_format(schema: SchemaView, name: str) -> str:
    if declared := schema.get("format"):
        return str(declared)
    last_word = "".join(split_words(name)[-1:])
    if last_word in ("mobile", "telephone") or normalize_name(name) == "phonenumber":
        return "phone"
    return last_word if last_word in _FORMAT_WORDS else "password" if is_secret(name) else ""


def _build_discriminator(schema: SchemaView) -> dict[str, str]:
    if not schema.discriminator or schema.get_field(name := schema.discriminator[0]).enum_values:
        return {}
    tags = [tag for tag, node in schema.discriminator[1].items() if schema.contains_node(node)]
    base = schema.find_layer("discriminator")
    layers = map(schema.registry.get_schema, reversed(schema.layers))
    tags += [layer.name for layer in layers if layer.name and layer.node is not base]
    tag = tags[0] if tags else schema.name
    return {name: tag} if tag else {}
