"""Patches that make the document describe an observed response."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from devskills.apicheck.http.messages import Response, is_json
from devskills.apicheck.names import is_secret
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.spec.schemas import SchemaRegistry, SchemaView, get_json_type
from devskills.apicheck.validation.schema_walker import Mismatch, MismatchKind
from devskills.formats.documents import get_list, get_mapping
from devskills.formats.openapi import Node

_MAX_DEPTH = 8
_MAX_SAMPLE_SIZE = 200
_PRESERVED_KEYWORDS = ("description", "title", "readOnly", "deprecated", "nullable", "x-nullable")
_ENUM_WORD = re.compile(r"[\w .:/+-]{1,40}")


class SpecPatch(NamedTuple):
    """An edit of the mapping at `node` that makes the document match the service."""

    node: Node
    edit: Callable[[dict[str, Any]], object]


def build_mismatch_patch(mismatch: Mismatch, matched: set[SchemaView]) -> SpecPatch | None:
    """Return None if the service is the more likely cause, or if a secret would be documented."""
    kind, schema, layer, value, detail, _ = mismatch
    name, registry = mismatch.name, schema.registry
    if contains_secret(name, value) and kind is not MismatchKind.MISSING:
        return None
    match kind:
        case MismatchKind.TYPE | MismatchKind.RULE if value is None:
            return SpecPatch(schema.node, lambda mapping: _allow_null(mapping, registry))
        case MismatchKind.TYPE:
            return SpecPatch(schema.node, lambda mapping: _replace_type(mapping, mismatch, matched))
        case MismatchKind.RULE if detail == "enum" and _ENUM_WORD.fullmatch(str(value)):
            return SpecPatch(layer, lambda mapping: _append_unique(mapping, "enum", value))
        case MismatchKind.MISSING if not detail:
            return build_required_patch(layer, name, is_required=False)
        case MismatchKind.MISSING if not contains_secret(detail, value[detail]):
            inferred = infer_schema([value[detail]], registry)
            return SpecPatch(layer, lambda mapping: _rename_field(mapping, name, detail, inferred))
        case MismatchKind.UNDOCUMENTED | MismatchKind.FORBIDDEN | MismatchKind.RENAMED:
            inferred = infer_schema([value], registry)
            return SpecPatch(layer, lambda mapping: _add_field(mapping, name, inferred))
    return None


def build_required_patch(node: Node, name: str, *, is_required: bool) -> SpecPatch:
    """`node` is an object schema or, if `name` is empty, a parameter, a header or a body."""
    return SpecPatch(node, lambda mapping: _set_required(mapping, name, is_required))


def build_response_patch(endpoint: Endpoint, response: Response) -> SpecPatch | None:
    status, media_type = str(response.status), response.media_type
    body = response.json if is_json(media_type) else None
    if contains_secret("", body):
        return None
    content = {} if body is None else {"schema": infer_schema([body], endpoint.registry)}
    if media_type and not endpoint.registry.is_swagger:
        content = {"content": {media_type: content}}
    entry = {"description": f"Status {status}, as the service sends it.", **content}
    return SpecPatch(endpoint.node["responses"], lambda mapping: mapping.setdefault(status, entry))


def contains_secret(name: str, value: Any, depth: int = 0) -> bool:
    if is_secret(name) and isinstance(value, str) and value:
        return True
    items = ((name, item) for item in get_list(value)[:_MAX_SAMPLE_SIZE])
    children = [*get_mapping(value).items(), *items] if depth < _MAX_DEPTH else []
    return any(contains_secret(key, child, depth + 1) for key, child in children)


def infer_schema(samples: list[Any], registry: SchemaRegistry, depth: int = 0) -> dict[str, Any]:
    type_names = {get_json_type(sample) for sample in samples} - {"null"}
    type_names = {"number"} if type_names == {"integer", "number"} else type_names
    if len(type_names) != 1 or depth > _MAX_DEPTH:
        return {}
    schema: dict[str, Any] = {"type": type_names.pop()}
    if schema["type"] == "array":
        elements = [item for sample in samples for item in get_list(sample)[:_MAX_SAMPLE_SIZE]]
        schema["items"] = infer_schema(elements, registry, depth + 1)
    for name in dict.fromkeys(name for sample in samples for name in get_mapping(sample)):
        values = [sample[name] for sample in samples if name in get_mapping(sample)]
        schema.setdefault("properties", {})[name] = infer_schema(values, registry, depth + 1)
    if None in samples:
        _allow_null(schema, registry)
    return schema


def _set_required(mapping: dict[str, Any], name: str, is_required: bool) -> None:
    other_names = [other for other in get_list(mapping.pop("required", None)) if other != name]
    if not name:
        mapping["required"] = is_required
    elif is_required:
        mapping["required"] = [*other_names, name]
    elif other_names:  # an empty list is invalid before 3.1
        mapping["required"] = other_names


def _allow_null(mapping: dict[str, Any], registry: SchemaRegistry) -> None:
    if registry.is_json_schema:
        mapping.pop("nullable", None)
        _add_alternative(mapping, {"type": "null"})
        return
    if "$ref" in mapping:  # its siblings would be ignored
        mapping["allOf"] = [{"$ref": mapping.pop("$ref")}]
    mapping["x-nullable" if registry.is_swagger else "nullable"] = True
    if "enum" in mapping:
        _append_unique(mapping, "enum", None)


def _replace_type(mapping: dict[str, Any], mismatch: Mismatch, matched: set[SchemaView]) -> None:
    schema = mismatch.schema
    inferred = infer_schema([mismatch.value], schema.registry)
    if inferred and inferred.items() <= mapping.items():
        return
    is_mixed = schema in matched or mapping.get("type") != schema.node.get("type")
    if inferred == {"type": "number"} and mapping.get("type") == "integer":
        mapping.pop("format", None)
        mapping["type"] = "number"
    elif not is_mixed or schema.registry.is_swagger:  # Swagger 2 has no `anyOf`
        preserved = {key: mapping[key] for key in _PRESERVED_KEYWORDS if key in mapping}
        mapping.clear()
        mapping.update(preserved if is_mixed else preserved | inferred)
    else:
        _add_alternative(mapping, inferred)


def _add_alternative(mapping: dict[str, Any], alternative: dict[str, Any]) -> None:
    if alternative == {"type": "null"} and isinstance(types := mapping.get("type"), str | list):
        mapping["type"] = get_list(types) or [types]
        _append_unique(mapping, "type", "null")
        if "enum" in mapping:
            _append_unique(mapping, "enum", None)
        return
    if "anyOf" not in mapping:
        original = {key: mapping.pop(key) for key in [*mapping] if key not in _PRESERVED_KEYWORDS}
        mapping["anyOf"] = [original]
    _append_unique(mapping, "anyOf", alternative)


def _add_field(mapping: dict[str, Any], name: str, schema: dict[str, Any]) -> None:
    fields = mapping["properties"] = dict(get_mapping(mapping.get("properties")))
    # A field with different types in two responses gets the empty schema.
    fields[name] = schema if fields.get(name, schema) == schema else {}


def _rename_field(mapping: dict[str, Any], old: str, new: str, schema: dict[str, Any]) -> None:
    _set_required(mapping, old, is_required=False)
    _add_field(mapping, new, schema)


def _append_unique(mapping: dict[str, Any], keyword: str, value: Any) -> None:
    if value not in (values := get_list(mapping.get(keyword))):
        mapping[keyword] = [*values, value]
