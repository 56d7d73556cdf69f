"""The operations of OpenAPI 3 and Swagger 2 documents, and the line numbers of their nodes."""

import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote

from devskills.formats.documents import get_list, get_mapping, get_string, parse_yaml_events

HTTP_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
ANY_MEDIA_TYPE = "*/*"
_MAX_REFERENCE_DEPTH = 32
_JSON_SEPARATORS = re.compile(r"[\s,:]*")
JsonPointer = tuple[str | int, ...]


@dataclass(slots=True, eq=False)
class Node:
    """A value with its position. `$ref`s are resolved relative to `file`."""

    value: Any
    file: str
    parent: Node | None = None
    key: str | int = ""

    def __getitem__(self, key: str) -> Node:
        return Node(self.get(key), self.file, self, key)

    def get(self, key: str) -> Any:
        return self.value.get(key) if isinstance(self.value, dict) else None

    def get_properties(self) -> dict[str, Node]:
        return {key: self[key] for key in get_mapping(self.value)}

    def get_elements(self) -> list[Node]:
        items = get_list(self.value)
        return [Node(item, self.file, self, index) for index, item in enumerate(items)]

    @property
    def pointer(self) -> JsonPointer:
        return (*self.parent.pointer, self.key) if self.parent else ()


@dataclass(frozen=True)
class Parameter:
    name: str
    location: str
    required: bool
    schema: Node
    node: Node


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    operation_id: str | None
    parameters: list[Parameter]
    body_required: bool
    bodies: dict[str, Node]
    """Schemas by media type."""
    responses: dict[str, dict[str, Node]]
    """Schemas by status, then by media type."""
    requires_credentials: bool
    is_resolved: bool
    """False if a `$ref` to a parameter, body or response cannot be resolved."""
    node: Node
    path_item: Node
    body: Node
    security: Node


def is_openapi(value: Any) -> bool:
    version = get_mapping(value).get("openapi") or get_mapping(value).get("swagger")
    return isinstance(version, str | int | float) and bool(re.match(r"[23]\b", str(version)))


class OpenApiDocument:
    def __init__(self, file: str, load: Callable[[str], Any]) -> None:
        """`load` returns the parsed content of `file` or a referenced file, or None on error."""
        self._load = load
        self._targets: dict[tuple[str, str], Node] = {}
        self.root = Node(load(file), file)

    def resolve_node(self, node: Node) -> Node:
        """Follow `$ref`s. The result's value is None if one is cyclic, dangling or a URL."""
        for _ in range(_MAX_REFERENCE_DEPTH):
            reference = get_string(node.get("$ref"))
            if reference is None:
                return node
            node = self.follow_reference(reference, node.file)
        return Node(None, node.file)

    def follow_reference(self, reference: str, origin: str) -> Node:
        """Return the target of `reference`, which appears in the file `origin`."""
        if (reference, origin) not in self._targets:
            self._targets[reference, origin] = self._find_target(reference, origin)
        return self._targets[reference, origin]

    def get_base_path(self, *overrides: Node) -> str:
        """Return the first server's URL path. `overrides` are an operation and its path item."""
        nodes = (*overrides, self.root)
        servers = [server for node in nodes for server in node["servers"].get_elements()]
        url = get_string(servers[0].get("url") if servers else self.root.get("basePath")) or ""
        for name, variable in servers[0]["variables"].get_properties().items() if servers else ():
            url = url.replace(f"{{{name}}}", str(variable.get("default")))
        return re.sub(r"^[^/]*//[^/]*", "", url).rstrip("/")

    def get_path_items(self) -> dict[str, Node]:
        paths = self.resolve_node(self.root["paths"]).get_properties()
        return {path: self.resolve_node(paths[path]) for path in paths if path.startswith("/")}

    def iter_operations(self) -> Iterator[Operation]:
        for path, item in self.get_path_items().items():
            for method in HTTP_METHODS:
                if isinstance(item[method].value, dict):
                    yield self._build_operation(method.upper(), path, item, item[method])
            for method, node in item["additionalOperations"].get_properties().items():
                yield self._build_operation(method, path, item, node)

    def _find_target(self, reference: str, origin: str) -> Node:
        file, _, pointer = map(unquote, reference.partition("#"))
        if ":" in file or pointer[:1] not in ("", "/"):
            return Node(None, origin)
        if file:
            origin = posixpath.normpath(posixpath.join(posixpath.dirname(origin), file))
        node = Node(self._load(origin), origin)
        for segment in pointer.split("/")[1:]:
            by_index = {str(item.key): item for item in node.get_elements()}
            node = by_index.get(segment) or node[segment.replace("~1", "/").replace("~0", "~")]
        return node

    def _build_operation(self, method: str, path: str, item: Node, node: Node) -> Operation:
        node = self.resolve_node(node)
        parameter_nodes = [*item["parameters"].get_elements(), *node["parameters"].get_elements()]
        declared = [self.resolve_node(parameter) for parameter in parameter_nodes]
        by_key = {(entry.location, entry.name): entry for entry in map(_build_parameter, declared)}
        parameters = [entry for entry in by_key.values() if entry.name and entry.location != "body"]
        body = self.resolve_node(node["requestBody"])
        body = next((entry for entry in declared if entry["in"].value == "body"), body)
        statuses = node["responses"].get_properties()
        responses = {key: self.resolve_node(statuses[key]) for key in statuses if key[:2] != "x-"}
        security = (node if "security" in get_mapping(node.value) else self.root)["security"]
        referenced_nodes = [node, *declared, *responses.values()]
        if node["requestBody"].value:
            referenced_nodes.append(body)
        return Operation(
            method=method,
            path=path,
            operation_id=get_string(node["operationId"].value),
            parameters=parameters,
            body_required=body["required"].value is True,
            bodies=_get_schemas(body),
            responses={status: _get_schemas(response) for status, response in responses.items()},
            requires_credentials=bool(get_list(security.value)) and all(security.value),
            is_resolved=all(part.value is not None for part in referenced_nodes),
            node=node,
            path_item=item,
            body=body,
            security=security,
        )


def _build_parameter(node: Node) -> Parameter:
    # Swagger 2 puts the schema's keywords on the parameter itself.
    schema = next(iter(_get_schemas(node).values()), node)
    name, location = (get_string(node[key].value) or "" for key in ("name", "in"))
    return Parameter(name, location, node["required"].value is True, schema, node)


def _get_schemas(node: Node) -> dict[str, Node]:
    if node["schema"].value is not None:
        return {ANY_MEDIA_TYPE: node["schema"]}
    content = node["content"].get_properties()
    return {key.partition(";")[0].strip(): media["schema"] for key, media in content.items()}


def find_json_lines(text: str, pointers: Collection[JsonPointer]) -> dict[JsonPointer, int]:
    """A pointer that does not exist gets the line of its nearest existing ancestor."""
    members = cache(lambda start: dict(_iter_json_members(text, start)))
    offsets = {}
    for pointer in pointers:
        offset = start = _skip_separators(text, 0)
        for segment in pointer:
            if segment not in members(start):
                break
            offset, start = members(start)[segment]
        offsets[pointer] = offset
    lines, line, previous_offset = {}, 1, 0
    for pointer, offset in sorted(offsets.items(), key=lambda pair: pair[1]):
        line += text.count("\n", previous_offset, offset)
        lines[pointer], previous_offset = line, offset
    return lines


def find_yaml_lines(text: str, pointers: Collection[JsonPointer]) -> dict[JsonPointer, int]:
    """The YAML equivalent of `find_json_lines`."""
    prefixes = {pointer[:length] for pointer in pointers for length in range(len(pointer) + 1)}
    lines: dict[JsonPointer, int] = {(): 1}
    events = iter(parse_yaml_events(text))
    for event in events:
        if _is_start(event):
            _record_member_lines(event, events, (), prefixes, lines)
            break
    for pointer in sorted(prefixes, key=len):
        lines.setdefault(pointer, lines[pointer[:-1]])
    return {pointer: lines[pointer] for pointer in pointers}


def _iter_json_members(text: str, start: int) -> Iterator[tuple[str | int, tuple[int, int]]]:
    """Yield (key or index, (member offset, value offset)) for the container at `start`."""
    if text[start] not in "{[":
        return
    decode, index = json.JSONDecoder().raw_decode, 0
    offset = _skip_separators(text, start + 1)
    while text[offset] not in "}]":
        key, end = decode(text, offset) if text[start] == "{" else (index, offset)
        value_start = _skip_separators(text, end)
        yield key, (offset, value_start)
        offset, index = _skip_separators(text, decode(text, value_start)[1]), index + 1


def _skip_separators(text: str, offset: int) -> int:
    return match.end() if (match := _JSON_SEPARATORS.match(text, offset)) else offset


def _record_member_lines(
    start: Any,
    events: Iterator[Any],
    pointer: JsonPointer,
    prefixes: set[JsonPointer],
    lines: dict[JsonPointer, int],
) -> None:
    is_mapping = type(start).__name__ == "MappingStartEvent"
    for index, event in enumerate(events):
        if _is_end(event):
            return
        if is_mapping:
            _skip_value(event, events)
        member = (*pointer, getattr(event, "value", "") if is_mapping else index)
        value = next(events) if is_mapping else event
        if member in prefixes:
            lines[member] = event.start_mark.line + 1
        if member in prefixes and _is_start(value):
            _record_member_lines(value, events, member, prefixes, lines)
        else:
            _skip_value(value, events)


def _skip_value(event: Any, events: Iterator[Any]) -> None:
    depth = int(_is_start(event))
    while depth:
        event = next(events)
        depth += _is_start(event) - _is_end(event)


def _is_start(event: Any) -> bool:
    return type(event).__name__ in ("MappingStartEvent", "SequenceStartEvent")


def _is_end(event: Any) -> bool:
    return type(event).__name__ in ("MappingEndEvent", "SequenceEndEvent")
