"""Validating a value against an OpenAPI schema. jsonschema-rs evaluates the scalar keywords.

A plain validator reports no document lines, undocumented fields or OpenAPI keywords, and for a
`oneOf` only that no branch matched.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jsonschema_rs

from devskills.apicheck.names import normalize_name
from devskills.apicheck.spec.schemas import Choice, SchemaView, get_json_type
from devskills.formats.documents import get_mapping
from devskills.formats.openapi import Node

type Rule = tuple[Node, str, Callable[[Any], bool]]

_MAX_MISMATCHES = 200
_MAX_COMBINATIONS = 2000
_MIN_SIMILARITY = 0.6
_KEYWORDS = frozenset(
    """
    enum const format pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum
    multipleOf minItems maxItems uniqueItems minProperties maxProperties dependentRequired
    """.split()  # noqa: SIM905
)
_EXCLUSIVE_KEYWORDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_FORMATS: dict[str, Any] = {
    "int32": jsonschema_rs.number_format(lambda number: -(2**31) <= number < 2**31),
    "int64": jsonschema_rs.number_format(lambda number: -(2**63) <= number < 2**63),
    "byte": lambda text: bool(re.fullmatch(r"[\w+/\s-]*=*\s*", text, re.ASCII)),
    # JSON Schema rejects some valid ISO 8601 durations, such as PT1.5S.
    "duration": lambda text: bool(re.fullmatch(r"-?P[\d.,YMWDTHS]+", text)),
}
_rule_cache: WeakKeyDictionary[SchemaView, list[Rule]] = WeakKeyDictionary()


def _find_violated_keywords(value: Any, schema: SchemaView) -> Iterator[tuple[Node, str]]:
    if (rules := _rule_cache.get(schema)) is None:
        rules = _rule_cache[schema] = [*_compile_rules(schema)]
    for layer, keyword, is_satisfied in rules:
        try:
            if not is_satisfied(value):
                yield layer, keyword
        except ValueError:  # a lone surrogate cannot be passed to Rust
            continue


def _compile_rules(schema: SchemaView) -> Iterator[Rule]:
    for layer in schema.layers:
        for keyword, argument in get_mapping(layer.value).items():
            # Before 3.1, a boolean sibling makes a bound exclusive.
            exclusive_keyword = _EXCLUSIVE_KEYWORDS.get(keyword, "")
            name = exclusive_keyword if layer.get(exclusive_keyword) is True else keyword
            if keyword in _KEYWORDS and (is_satisfied := _compile_keyword(name, argument)):
                yield layer, keyword, is_satisfied


def _compile_keyword(keyword: str, argument: Any) -> Callable[[Any], bool] | None:
    """Return None if `argument` is invalid for `keyword`."""
    formats = {name: check for name, check in _FORMATS.items() if name == argument}
    try:
        return jsonschema_rs.Draft202012Validator(
            {keyword: argument}, formats=formats, validate_formats=True, offline=True
        ).is_valid
    except ValueError:
        return None


class MismatchKind(Enum):
    TYPE = auto()
    RULE = auto()
    MISSING = auto()
    FORBIDDEN = auto()
    NO_BRANCH = auto()
    # The remaining kinds do not make a value invalid.
    UNDOCUMENTED = auto()
    RENAMED = auto()
    WRONG_DIRECTION = auto()
    MANY_BRANCHES = auto()
    UNRESOLVED = auto()

    @property
    def is_error(self) -> bool:
        return self.value <= MismatchKind.NO_BRANCH.value

    @property
    def is_parent_error(self) -> bool:
        """Whether the mismatch is in the set of an object's fields."""
        return self.name in ("MISSING", "FORBIDDEN", "UNDOCUMENTED", "RENAMED")


class MapKey(str):
    """A path step that is data, like an index, and not a field name."""


class TooComplexError(Exception):
    """Nested choices have more than `_MAX_COMBINATIONS` combinations."""


class Mismatch(NamedTuple):
    kind: MismatchKind
    schema: SchemaView
    """The value's schema or, if `kind.is_parent_error`, the containing object's."""
    layer: Node
    value: Any
    detail: str = ""
    """The keyword, the unresolved reference, or the documented name of a renamed field."""
    path: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        return str(self.path[-1]) if self.path else ""

    @property
    def field_path(self) -> str:
        """The path without indexes, such as `items[].id`."""
        return self.format_path("[]").lstrip(".")

    def format_path(self, index_format: str) -> str:
        formats = {int: index_format, MapKey: ".*"}
        return "".join(formats.get(type(step), ".{}").format(step) for step in self.path)


def is_valid(value: Any, schema: SchemaView) -> bool:
    """Whether `value` is valid in a request."""
    try:
        return not _select_errors(SchemaWalker(is_request=True).find_mismatches(value, schema))
    except TooComplexError, RecursionError:
        return True


def find_valid_value(candidates: Iterable[Any], schema: SchemaView, default: Any) -> Any:
    return next((value for value in candidates if is_valid(value, schema)), default)


class SchemaWalker:
    def __init__(self, *, is_request: bool, matched: set[SchemaView] | None = None) -> None:
        """`matched` collects the schemas for which a value of the right type was seen."""
        self._forbidden_flag = "readOnly" if is_request else "writeOnly"
        self._matched_schemas = set() if matched is None else matched
        self._choice_cache: dict[tuple[int, SchemaView], list[Mismatch]] = {}
        self._combinations: set[SchemaView] = set()
        self._active_conditions: set[tuple[int, int]] = set()

    def find_mismatches(self, value: Any, schema: SchemaView) -> list[Mismatch]:
        if value is None and schema.is_nullable:
            return []
        if references := schema.unresolved_refs:
            return [Mismatch(MismatchKind.UNRESOLVED, schema, schema.node, value, references[0])]
        if schema.choice or (schema.discriminator and isinstance(value, dict)):
            key = (id(value), schema)  # uncached, nested choices take exponential time
            if key not in self._choice_cache:
                self._choice_cache[key] = self._check_choice(value, schema)
            return self._choice_cache[key]
        return self._check_value(value, schema)

    def _check_value(self, value: Any, schema: SchemaView) -> list[Mismatch]:
        actual = get_json_type(value)
        for layer, types in schema.typed_layers:
            if actual not in types and not (actual == "integer" and "number" in types):
                return [Mismatch(MismatchKind.TYPE, schema, layer, value)]
        self._matched_schemas.add(schema)
        mismatches = [
            Mismatch(MismatchKind.RULE, schema, layer, value, keyword)
            for layer, keyword in _find_violated_keywords(value, schema)
        ]
        if schema.has_conditions:
            mismatches += self._check_conditions(value, schema)
        if actual == "object":
            mismatches += _deduplicate_mismatches(self._check_fields(value, schema))
        elif actual == "array":
            mismatches += _deduplicate_mismatches(self._check_items(value, schema))
        return mismatches

    def _check_choice(self, value: Any, schema: SchemaView) -> list[Mismatch]:
        self._combinations.add(schema)
        if len(self._combinations) > _MAX_COMBINATIONS:
            raise TooComplexError
        subtype = schema.find_subtype(value) if isinstance(value, dict) else None
        if subtype and not schema.contains_node(subtype):
            return self.find_mismatches(value, schema.merge_nodes(subtype))
        if not (choice := schema.choice):
            return self._check_value(value, schema)
        if any(map(schema.contains_node, choice.branches)):
            return self.find_mismatches(value, schema.merge_nodes(choice=choice))
        results = [self.find_mismatches(value, branch) for branch in schema.alternatives]
        valid = [result for result in results if not _select_errors(result)]
        if len(valid) < 2:
            return valid[0] if valid else _select_closest_branch(value, schema, choice, results)
        # A field is documented if any valid branch declares it.
        paths = set.intersection(*({mismatch.path for mismatch in result} for result in valid))
        mismatches = [mismatch for mismatch in valid[0] if mismatch.path in paths]
        if choice.keyword == "oneOf" and value is not None and not schema.discriminator:
            mismatches.append(Mismatch(MismatchKind.MANY_BRANCHES, schema, choice.layer, value))
        return mismatches

    def _check_items(self, value: list[Any], schema: SchemaView) -> Iterator[Mismatch]:
        prefix_items = schema.prefix_items
        for index, item in enumerate(value):
            item_schema = prefix_items[index] if index < len(prefix_items) else schema.item_schema
            if item_schema:
                yield from self._check_child(index, item, item_schema)

    def _check_fields(self, value: dict[str, Any], schema: SchemaView) -> Iterator[Mismatch]:
        unknown = []
        for name, item in value.items():
            if name in schema.properties:
                field = schema.get_field(name)
                if item is not None and field.get(self._forbidden_flag) is True:
                    layer = field.find_layer(self._forbidden_flag)
                    yield Mismatch(MismatchKind.WRONG_DIRECTION, field, layer, item, path=(name,))
                else:
                    yield from self._check_child(name, item, field)
            elif other := _find_key_schema(name, schema):
                yield from self._check_child(MapKey(name), item, other)
            elif name not in schema.required or schema.closing_layer:
                unknown.append(name)
        missing = [
            name
            for name in schema.required
            if name not in value and schema.get_field(name).get(self._forbidden_flag) is not True
        ]
        yield from _check_unknown_fields(value, schema, unknown, missing)
        for name in missing:
            yield Mismatch(MismatchKind.MISSING, schema, schema.required[name], value, path=(name,))

    def _check_child(self, step: str | int, value: Any, schema: SchemaView) -> list[Mismatch]:
        mismatches = self.find_mismatches(value, schema)
        return [mismatch._replace(path=(step, *mismatch.path)) for mismatch in mismatches]

    def _check_conditions(self, value: Any, schema: SchemaView) -> Iterator[Mismatch]:
        for layer in schema.layers:
            if (key := (id(value), id(layer.value))) not in self._active_conditions:
                self._active_conditions.add(key)  # a condition may reference its own schema
                mismatches = [*self._check_layer(value, layer, schema)]
                self._active_conditions.discard(key)
                yield from mismatches

    def _check_layer(self, value: Any, layer: Node, schema: SchemaView) -> Iterator[Mismatch]:
        def find_errors(item: Any, node: Node) -> list[Mismatch]:
            return _select_errors(self.find_mismatches(item, get_schema(node)))

        get_schema, names = schema.registry.get_schema, get_mapping(value)
        if layer.get("if") is not None:
            branch = "else" if find_errors(value, layer["if"]) else "then"
            yield from find_errors(value, layer[branch])
        for name, node in layer["dependentSchemas"].get_properties().items():
            yield from find_errors(value, node) if name in names else ()
        is_negated = layer.get("not") is not None and not get_schema(layer["not"]).unresolved_refs
        contains = layer["contains"]
        has_contains = isinstance(value, list) and contains.value and layer.get("minContains") != 0
        is_violated = {
            "not": layer.value is False or (is_negated and not find_errors(value, layer["not"])),
            "contains": has_contains and all(find_errors(item, contains) for item in value),
            "propertyNames": any(find_errors(name, layer["propertyNames"]) for name in names),
        }
        for keyword in filter(is_violated.get, is_violated):
            yield Mismatch(MismatchKind.RULE, schema, layer, value, keyword)


def _select_errors(mismatches: list[Mismatch]) -> list[Mismatch]:
    return [mismatch for mismatch in mismatches if mismatch.kind.is_error]


def _matches_pattern(name: str, pattern: str) -> bool:
    is_match = _compile_keyword("pattern", pattern)
    return not is_match or is_match(name)


def _find_key_schema(name: str, schema: SchemaView) -> SchemaView | None:
    patterns = schema.find_layer("patternProperties")["patternProperties"].get_properties().items()
    if nodes := [node for pattern, node in patterns if _matches_pattern(name, pattern)]:
        return schema.registry.get_schema(*nodes)
    additional = schema.get_subschema("additionalProperties")
    return additional or schema.get_subschema("unevaluatedProperties")


def _check_unknown_fields(
    value: dict[str, Any], schema: SchemaView, unknown: list[str], missing: list[str]
) -> Iterator[Mismatch]:
    """Also remove from `missing` each field that is in `unknown` under another name."""
    is_open = not schema.properties or schema.get("additionalProperties") is True
    if not unknown or ((is_open or schema.has_conditional_fields) and not schema.closing_layer):
        return
    absent = {normalize_name(name): name for name in schema.properties if name not in value}
    for name in unknown[:_MAX_MISMATCHES]:
        similar_names = difflib.get_close_matches(name, missing, n=1, cutoff=_MIN_SIMILARITY)
        documented = absent.pop(normalize_name(name), "") or "".join(similar_names)
        if documented in missing:
            missing.remove(documented)
            layer = schema.required[documented]
            yield Mismatch(MismatchKind.MISSING, schema, layer, value, name, (documented,))
        elif closing_layer := schema.closing_layer:
            yield Mismatch(MismatchKind.FORBIDDEN, schema, closing_layer, value[name], path=(name,))
        else:
            kind = MismatchKind.RENAMED if documented else MismatchKind.UNDOCUMENTED
            layer = schema.find_layer("properties")
            yield Mismatch(kind, schema, layer, value[name], documented, (name,))


def _select_closest_branch(
    value: Any, schema: SchemaView, choice: Choice, results: list[list[Mismatch]]
) -> list[Mismatch]:
    """Return the mismatches of the closest branch in `results`, or one for the whole `choice`."""
    ranked = sorted(results, key=_measure_distance)
    distances = [*map(_measure_distance, ranked)]
    if distances[0][:2] == (0, 0) and distances[0] not in distances[1:]:
        return ranked[0]
    if all(distance[0] for distance in distances):
        return [Mismatch(MismatchKind.TYPE, schema, choice.layer, value)]
    no_branch = Mismatch(MismatchKind.NO_BRANCH, schema, choice.layer, value)
    return ranked[0] if len(ranked) == 1 else [no_branch]


def _measure_distance(mismatches: list[Mismatch]) -> tuple[int, int, int]:
    shallow = [mismatch for mismatch in mismatches if len(mismatch.path) <= 1]
    return (
        sum(not mismatch.path and mismatch.kind is MismatchKind.TYPE for mismatch in shallow),
        sum(map(_is_wrong_tag, shallow)),
        sum(mismatch.kind not in (MismatchKind.TYPE, MismatchKind.RULE) for mismatch in shallow),
    )


def _is_wrong_tag(mismatch: Mismatch) -> bool:
    is_enum_field = bool(mismatch.path) and mismatch.detail in ("enum", "const")
    return is_enum_field and len(mismatch.schema.enum_values) == 1


def _deduplicate_mismatches(mismatches: Iterable[Mismatch]) -> list[Mismatch]:
    """Keep the first of the mismatches that differ only in their index."""
    unique: dict[object, Mismatch] = {}
    for mismatch in mismatches:
        kind, schema, _, value, detail, _ = mismatch
        variant = repr(value)[:80] if detail == "enum" else get_json_type(value)
        if len(unique) < _MAX_MISMATCHES:
            unique.setdefault((kind, mismatch.field_path, detail, schema, variant), mismatch)
    return [*unique.values()]
