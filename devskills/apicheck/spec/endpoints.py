"""One model of an operation for Swagger 2 and OpenAPI 3."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from devskills.apicheck.http.messages import (
    FORM,
    JSON,
    MULTIPART,
    READ_METHODS,
    is_json,
    parse_media_type,
)
from devskills.apicheck.spec.schemas import SchemaRegistry, SchemaView, get_schema_name
from devskills.formats.documents import get_list, get_mapping, get_string, get_strings
from devskills.formats.openapi import ANY_MEDIA_TYPE, Node, Operation

PLACEHOLDER = re.compile(r"\{([^{}/]*)\}")

_COLLECTION_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
# The client sets these headers. The method overrides would turn a read into a write.
_RESERVED_HEADER = re.compile(
    r"accept(?:-encoding)?|content-(?:type|length)|host|connection|transfer-encoding|upgrade"
    r"|x-(?:http-)?method(?:-override)?|_method",
    re.IGNORECASE,
)


class Parameter(NamedTuple):
    """A request parameter or a response header."""

    name: str
    location: str
    required: bool
    node: Node
    schema: SchemaView
    style: str
    explode: bool
    media_type: str = ""
    """Set if the value is serialized as a media type instead of a style."""

    @property
    def key(self) -> tuple[str, str]:
        return self.location, self.name


class Content(NamedTuple):
    media_type: str
    node: Node
    schema: SchemaView


class ResponseSpec(NamedTuple):
    status: str
    node: Node
    contents: list[Content]
    headers: list[Parameter]


class Endpoint:
    def __init__(self, operation: Operation, registry: SchemaRegistry) -> None:
        self._operation = operation
        self._document = registry.document
        self.registry = registry
        self.method = operation.method
        self.path = operation.path
        self.name = f"{self.method} {self.path}"
        self.node = operation.node
        self.operation_id = operation.operation_id or ""
        self.tags = get_strings(self.node.get("tags"))
        self.security = [tuple(get_mapping(entry)) for entry in get_list(operation.security.value)]
        """Alternative security requirements, each a tuple of scheme names."""
        self.needs_credentials = operation.requires_credentials
        self.body_node = operation.body
        self.needs_body = operation.body_required
        self.is_read = self.method in READ_METHODS
        self.route = normalize_route(self.path)
        self.is_item = self.route.endswith("{}")
        self.item_route = f"{self.route}/{{}}"
        """The route of an item, if this is a collection."""

    @cached_property
    def base_path(self) -> str:
        return self._document.get_base_path(self.node, self._operation.path_item)

    @cached_property
    def spec_error(self) -> str:
        """The reason that the operation cannot be checked, or empty."""
        if not self._operation.is_resolved:
            return "a `$ref` to one of its parameters, bodies or responses is unresolved"
        if not self.path.isprintable():
            return "its path contains a control character"
        if not self.responses:
            return "it documents no response"
        return "" if re.fullmatch(r"[A-Za-z-]+", self.method) else "its method is not valid"

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Path parameters come first, in path order."""
        path_nodes, others = {}, []
        for parameter in self._operation.parameters:
            name, location = parameter.name, parameter.location
            if name == "_method" or (location == "header" and _RESERVED_HEADER.fullmatch(name)):
                continue
            if location == "path":
                path_nodes[name] = parameter.node
            elif location in ("query", "querystring", "header", "cookie"):
                others.append(self._parse_parameter(name, location, parameter.node))
        in_path = (
            self._parse_parameter(name, "path", path_nodes.get(name, self.node["parameters"][name]))
            for name in PLACEHOLDER.findall(self.path)
        )
        return [*in_path, *others]

    @cached_property
    def path_parameters(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.location == "path"]

    @cached_property
    def bodies(self) -> list[Content]:
        """The request body in each media type, JSON first."""
        if self.is_read:
            return []
        media_types = self._get_swagger_types("consumes")
        declared = self._operation.parameters
        if fields := {field.name: field.node for field in declared if field.location == "formData"}:
            return self._build_swagger_form(fields, media_types)
        return self._parse_contents(self.body_node, media_types or [JSON])

    @cached_property
    def responses(self) -> dict[str, ResponseSpec]:
        nodes = self.node["responses"].get_properties()
        return {
            status.upper(): self._parse_response(status, self._document.resolve_node(nodes[status]))
            for status in self._operation.responses
        }

    def find_response(self, status: int) -> ResponseSpec | None:
        """`default` describes errors, and successes only if no other response does."""
        default = None if status < 400 and self.success_responses else self.responses.get("DEFAULT")
        return self.responses.get(str(status)) or self.responses.get(f"{status // 100}XX", default)

    @cached_property
    def success_responses(self) -> list[ResponseSpec]:
        return [response for status, response in self.responses.items() if status[:1] in ("2", "3")]

    @cached_property
    def response_schemas(self) -> list[SchemaView]:
        return [content.schema.resolved for content in self._success_contents]

    @cached_property
    def element_schema(self) -> SchemaView | None:
        """The record schema, if the response is an array or an envelope around one."""
        for schema in self.response_schemas:
            if schema.type_name == "array":
                return (schema.item_schema or schema.get_field("")).resolved
            for name in () if "id" in schema.properties else schema.properties:
                element = schema.get_field(name).resolved.item_schema
                if element and element.resolved.type_name == "object":
                    return element.resolved
        return None

    @cached_property
    def response_media_types(self) -> list[str]:
        media_types = [content.media_type for content in self._success_contents]
        unique_types = dict.fromkeys(media_types or self._get_swagger_types("produces"))
        return sorted(unique_types, key=_rank_media_type)

    @property
    def _success_contents(self) -> list[Content]:
        return [content for response in self.success_responses for content in response.contents]

    def _build_swagger_form(self, fields: dict[str, Node], media_types: list[str]) -> list[Content]:
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: node.value for name, node in fields.items()},
            "required": [name for name, node in fields.items() if node.get("required") is True],
        }
        node = Node(schema, self.node.file, self.node["parameters"], "formData")
        forms = [media_type for media_type in media_types if media_type in (FORM, MULTIPART)]
        if any(field.get("type") == "file" for field in fields.values()):
            forms = [MULTIPART]
        return [Content(form, node, self.registry.get_schema(node)) for form in forms or [FORM]]

    def _get_swagger_types(self, keyword: str) -> list[str]:
        node = self.node if keyword in get_mapping(self.node.value) else self._document.root
        return get_strings(node.get(keyword))

    def _parse_response(self, status: str, node: Node) -> ResponseSpec:
        if get_schema_name(node):  # a common error: a `$ref` to a schema instead of a response
            content = Content(ANY_MEDIA_TYPE, node, self.registry.get_schema(node))
            return ResponseSpec(status, node, [content], [])
        headers = [
            self._parse_parameter(name, "header", self._document.resolve_node(header))
            for name, header in node["headers"].get_properties().items()
            if name.lower() != "content-type"
        ]
        media_types = self._get_swagger_types("produces") or [ANY_MEDIA_TYPE]
        return ResponseSpec(status, node, self._parse_contents(node, media_types), headers)

    def _parse_contents(self, node: Node, swagger_media_types: list[str]) -> list[Content]:
        if node.get("schema") is not None:
            nodes = dict.fromkeys(swagger_media_types, node)
        else:
            children = node["content"].get_properties()
            nodes = {key: self._document.resolve_node(child) for key, child in children.items()}
        contents = (
            Content(parse_media_type(media_type), child, self.registry.get_schema(child["schema"]))
            for media_type, child in nodes.items()
        )
        return sorted(contents, key=lambda content: _rank_media_type(content.media_type))

    def _parse_parameter(self, name: str, location: str, node: Node) -> Parameter:
        required = location == "path" or node.get("required") is True
        if node.get("content") and (contents := self._parse_contents(node, [JSON])):
            media_type, _, schema = contents[0]
            return Parameter(name, location, required, node, schema, "form", True, media_type)
        default_style = "simple" if location in ("path", "header") else "form"
        collection = str(node.get("collectionFormat"))
        style = get_string(node.get("style")) or _COLLECTION_STYLES.get(collection, default_style)
        explode = collection == "multi" if self.registry.is_swagger else style in ("form", "cookie")
        explode = node.get("explode") if isinstance(node.get("explode"), bool) else explode
        schema = self.registry.get_schema(node if node.get("schema") is None else node["schema"])
        return Parameter(name, location, required, node, schema, style, explode)


def iter_examples(node: Node, registry: SchemaRegistry, media_type: str = "") -> Iterator[Node]:
    """Yield the examples of a parameter or media type `node`, excluding those of its schema."""
    examples = [node["example"], node["x-example"]]
    if registry.is_swagger:
        examples.append(node["examples"][media_type])
    else:
        named = map(registry.document.resolve_node, node["examples"].get_properties().values())
        examples += [child["dataValue" if child.get("dataValue") else "value"] for child in named]
    return (example for example in examples if example.value is not None)


def normalize_route(path: str) -> str:
    """Remove parameter names: `/users/{id}/` becomes `/users/{}`."""
    return PLACEHOLDER.sub("{}", path).rstrip("/")


def _rank_media_type(media_type: str) -> tuple[bool, bool]:
    return not is_json(media_type), media_type not in (JSON, FORM, MULTIPART)
