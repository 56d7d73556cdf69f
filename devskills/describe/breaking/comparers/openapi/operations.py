"""Converts the operations and schemas of an OpenAPI document to symbols."""

import json
import re
from collections.abc import Iterator
from functools import partial

from devskills.describe.breaking.model import (
    OBJECT,
    ApiChange,
    Member,
    Symbol,
    SymbolPair,
    Type,
    TypeKind,
    Variance,
    make_member,
    match_any_name,
)
from devskills.describe.breaking.report import ApiFinding, Note, SkippedFile
from devskills.formats.documents import get_list, get_mapping, get_string, get_strings
from devskills.formats.openapi import ANY_MEDIA_TYPE, Node, OpenApiDocument, Operation

_PLACEHOLDER = re.compile(r"\{([^}]*)\}")
_OPAQUE = Type(TypeKind.OPAQUE, "unknown")
_NUMBER = Type(TypeKind.PRIMITIVE, "number", "number")
_PRIMITIVES = {
    **{name: Type(TypeKind.PRIMITIVE, name, name) for name in ("string", "boolean", "null")},
    "number": _NUMBER,
    "integer": Type(TypeKind.PRIMITIVE, "integer", "integer", [_NUMBER]),
}
_JSON_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_CREDENTIALS = ApiChange("it now needs credentials", "Authenticate the request.")


def iter_operation_pairs(
    old: OpenApiDocument, new: OpenApiDocument
) -> Iterator[SymbolPair | ApiFinding]:
    # A prefix may move between the server URL and the paths.
    prefixes = old.get_base_path(), new.get_base_path()
    before, after = _index_operations(old, ""), _index_operations(new, "")
    if prefixes[0] != prefixes[1] and not before.keys() & after.keys():
        before, after = _index_operations(old, prefixes[0]), _index_operations(new, prefixes[1])
    elif all(prefixes) and prefixes[0] != prefixes[1]:
        yield Note(new.root.file, "The base path changed from `{}` to `{}`.".format(*prefixes))
    path_items = new.get_path_items().items()
    unreadable = {_normalize_route(path) for path, item in path_items if item.value is None}
    if unreadable or not isinstance(new.resolve_node(new.root["paths"]).value, dict):
        yield SkippedFile(new.root.file, "some of its paths cannot be read")
        before = {key: before[key] for key in before if unreadable and key[1] not in unreadable}
    # If `old` has no security scheme, `new` may only document what the server already required.
    was_secured = bool(
        old.root["components"]["securitySchemes"].value or old.root["securityDefinitions"].value
    )
    old_reader, new_reader = _OperationReader(old, was_secured), _OperationReader(new, was_secured)
    for key in sorted(before.keys() | after.keys()):
        base, head = before.get(key), after.get(key)
        if base and head and not (base.is_resolved and head.is_resolved):
            yield SkippedFile(new.root.file, "a `$ref` in it cannot be resolved")
            continue
        operation = base or after[key]
        yield SymbolPair(
            f"{operation.method} {operation.path}",
            old_reader.read_operation(base, head) if base else None,
            new_reader.read_operation(head, base) if head else None,
        )


def _normalize_route(path: str) -> str:
    return _PLACEHOLDER.sub("{}", path)


def _index_operations(document: OpenApiDocument, prefix: str) -> dict[tuple[str, str], Operation]:
    return {
        (operation.method, _normalize_route(prefix + operation.path)): operation
        for operation in document.iter_operations()
    }


class _OperationReader:
    def __init__(self, document: OpenApiDocument, compares_security: bool) -> None:
        self._document = document
        self._compares_security = compares_security
        self._types: dict[tuple[int, Variance], Type] = {}

    def read_operation(self, operation: Operation, other: Operation | None) -> Symbol:
        """`other` is the same operation in the other revision; member names must match it."""
        subject = f"{operation.method} {operation.path}"
        symbol = Symbol("operation", subject, self._document.root.file, closed=True)
        if operation.requires_credentials and self._compares_security:
            symbol.requirements = {"credentials": _CREDENTIALS}
        symbol.load_members = lambda: dict(self._iter_members(operation, other or operation))
        return symbol

    def _iter_members(self, operation: Operation, other: Operation) -> Iterator[tuple[str, Member]]:
        def build_member(kind: str, name: str, schema: Node, required: bool) -> tuple[str, Member]:
            label = f"{operation.method} {operation.path} {name}"
            symbol = Symbol(kind, label, self._document.root.file, required=required)
            symbol.variance = Variance.OUT if kind == "response" else Variance.IN
            symbol.type = self._read_type(schema, symbol.variance)
            return name, make_member(symbol)

        for parameter in operation.parameters:
            # A path parameter's name is never sent, and a header name is case-insensitive.
            if parameter.location != "path":
                name = parameter.name.lower() if parameter.location == "header" else parameter.name
                kind = f"{parameter.location} parameter"
                yield build_member(kind, name, parameter.schema, parameter.required)
        for name, schema in _iter_labeled_schemas("body", operation.bodies, other.bodies):
            is_required = operation.body_required and (len(operation.bodies) == 1 or name == "body")
            yield build_member("request body", name, schema, is_required)
        for status, schemas in operation.responses.items():
            if status.startswith("2"):
                schemas = schemas or {ANY_MEDIA_TYPE: Node(None, "")}
                others = other.responses.get(status, {})
                for name, schema in _iter_labeled_schemas(f"{status} response", schemas, others):
                    yield build_member("response", name, schema, required=False)

    def _read_type(self, node: Node, variance: Variance) -> Type:
        name = (get_string(node["$ref"].value) or "").rpartition("/")[2]
        schema = self._document.resolve_node(node)
        if not isinstance(schema.value, dict):
            return _OPAQUE
        key = (id(schema.value), variance)
        if key not in self._types:
            text = name or " | ".join(_list_type_names(schema)) or "a schema"
            expand = partial(self._expand_schema, schema, text, variance)
            self._types[key] = Type(TypeKind.REFERENCE, text, expand=expand)
        return self._types[key]

    def _expand_schema(self, schema: Node, text: str, variance: Variance) -> Type:
        keywords = schema.value
        alternatives = [*schema["oneOf"].get_elements(), *schema["anyOf"].get_elements()]
        all_of = schema["allOf"].get_elements()
        constants = [keywords["const"]] if "const" in keywords else []
        if values := get_list(keywords.get("enum")) or constants:
            parts = [_build_literal_type(value) for value in values]
        elif alternatives and "properties" not in keywords:
            parts = [self._read_type(item, variance) for item in alternatives]
        elif len(all_of) == 1 and "properties" not in keywords:
            parts = [self._read_type(all_of[0], variance)]
        else:
            names = _list_type_names(schema)
            parts = [self._build_type(name, schema, text, variance) for name in names]
        if parts and True in (keywords.get("nullable"), keywords.get("x-nullable")):
            parts.append(_PRIMITIVES["null"])
        return Type(TypeKind.UNION, text, parts=parts) if parts else _OPAQUE

    def _build_type(self, name: str, schema: Node, text: str, variance: Variance) -> Type:
        if name == "array":
            element = self._read_type(schema["items"], variance)
            return Type(TypeKind.CONTAINER, text, "array", [element])
        if name != "object":
            return _PRIMITIVES.get(name, _OPAQUE)
        subschemas = self._flatten_all_of(schema)
        shape = Symbol(OBJECT, text, schema.file)
        shape.load_members = partial(self._read_properties, subschemas, text, variance)
        is_unresolved = any(part.value is None for part in subschemas)
        if is_unresolved or any(part.get("oneOf") or part.get("anyOf") for part in subschemas):
            shape.member_predicate = match_any_name
        return Type(TypeKind.SHAPE, text, "object", shape=shape)

    def _flatten_all_of(self, schema: Node) -> list[Node]:
        """Return `schema` and every schema that it includes through `allOf`."""
        subschemas, seen = [schema], {id(schema.value)}
        for part in subschemas:
            for included in map(self._document.resolve_node, part["allOf"].get_elements()):
                if id(included.value) not in seen:
                    seen.add(id(included.value))
                    subschemas.append(included)
        return subschemas

    def _read_properties(
        self, subschemas: list[Node], owner: str, variance: Variance
    ) -> dict[str, Member]:
        required = {name for part in subschemas for name in get_strings(part["required"].value)}
        excluded = "readOnly" if variance is Variance.IN else "writeOnly"
        members = {}
        for part in reversed(subschemas):
            for name, node in part["properties"].get_properties().items():
                if True in (node.get(excluded), self._document.resolve_node(node).get(excluded)):
                    continue
                label = f"{owner}.{name}" if owner != "object" else f"{id(node.value)}"
                symbol = Symbol("field", label, node.file, required=name in required)
                symbol.type = self._read_type(node, variance)
                members[name] = make_member(symbol)
        return members


def _iter_labeled_schemas(
    label: str, schemas: dict[str, Node], others: dict[str, Node]
) -> Iterator[tuple[str, Node]]:
    """Append each media type to `label`, except JSON and Swagger 2's single schema."""
    for media_type, schema in schemas.items():
        is_main = media_type in (ANY_MEDIA_TYPE, "application/json")
        is_main = is_main or (len(schemas) == 1 and (not others or ANY_MEDIA_TYPE in others))
        yield label if is_main else f"{label} ({media_type})", schema


def _list_type_names(schema: Node) -> list[str]:
    declared = schema["type"].value
    if names := get_strings(declared) or ([declared] if isinstance(declared, str) else []):
        return names
    return ["object"] if get_mapping(schema.value).keys() & {"properties", "allOf"} else []


def _build_literal_type(value: object) -> Type:
    if value is None:
        return _PRIMITIVES["null"]
    if type(value) not in _JSON_TYPE_NAMES:
        return _OPAQUE
    primitive = _PRIMITIVES[_JSON_TYPE_NAMES[type(value)]]
    text = json.dumps(value, ensure_ascii=False)
    return Type(TypeKind.LITERAL, text, text, [primitive, *primitive.parts])
