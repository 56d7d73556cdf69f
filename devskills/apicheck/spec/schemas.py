"""A schema as one merged view of everything that it includes through `$ref` and `allOf`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from devskills.formats.documents import get_list, get_mapping, get_string, get_strings
from devskills.formats.openapi import Node, OpenApiDocument

_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_TYPE_ALIASES = {
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "str": "string",
    "none": "null",
}
# Before 3.1, siblings of a `$ref` are ignored. These are kept, because authors rely on them.
_REF_SIBLINGS = ("nullable", "x-nullable", "readOnly", "writeOnly")

type ChoiceKey = tuple[int, str]


class Choice(NamedTuple):
    """A `oneOf` or `anyOf`."""

    layer: Node
    keyword: str

    @property
    def branches(self) -> list[Node]:
        return self.layer[self.keyword].get_elements()

    @property
    def key(self) -> ChoiceKey:
        return id(self.layer.value), self.keyword


class SchemaRegistry:
    """Caches one `SchemaView` for each combination of nodes in a document."""

    def __init__(self, document: OpenApiDocument) -> None:
        self.document = document
        version = str(document.root.get("openapi") or document.root.get("swagger"))
        self.is_swagger = version.startswith("2")
        self.is_json_schema = not self.is_swagger and version[:3] not in ("3", "3.0")
        """From 3.1 on, schemas are plain JSON Schema."""
        self._cache: dict[object, SchemaView] = {}

    def get_schema(self, *nodes: Node, selected: frozenset[ChoiceKey] = frozenset()) -> SchemaView:
        """Return the intersection of `nodes`, which include a branch of each `selected` choice."""
        key = (tuple(id(node.value) for node in nodes), selected)
        if key not in self._cache:
            self._cache[key] = SchemaView(self, nodes, selected)
        return self._cache[key]

    def resolve_name(self, name: str, origin: Node) -> Node:
        """Resolve a discriminator value: the name of a shared schema, or a reference."""
        root = self.document.root
        shared = root["definitions"] if self.is_swagger else root["components"]["schemas"]
        is_shared = name in get_mapping(shared.value)
        return shared[name] if is_shared else Node({"$ref": name}, origin.file)


class SchemaView:
    def __init__(
        self, registry: SchemaRegistry, nodes: tuple[Node, ...], selected: frozenset[ChoiceKey]
    ) -> None:
        self.registry = registry
        self.node = nodes[0]
        """The point of use, which is often a `$ref`."""
        self.unresolved_refs: list[str] = []
        self._nodes = nodes
        self._selected = selected
        self._fields: dict[str, SchemaView] = {}
        self.layers = layers = self._collect_layers()
        self._keywords = {key: layer for layer in layers[::-1] for key in get_mapping(layer.value)}

    def get(self, keyword: str) -> Any:
        return self._keywords[keyword].value[keyword] if keyword in self._keywords else None

    def find_layer(self, keyword: str) -> Node:
        """Return the first layer that declares `keyword`, or `self.node`."""
        return self._keywords.get(keyword, self.node)

    def get_number(self, keyword: str) -> int | float | None:
        value = self.get(keyword)
        return value if type(value) in (int, float) and abs(value) < 1e300 else None

    def get_subschema(self, keyword: str) -> SchemaView | None:
        if keyword not in self._keywords:
            return None
        nodes = [layer[keyword] for layer in self.layers if isinstance(layer.get(keyword), dict)]
        return self.registry.get_schema(*nodes) if nodes else None

    def merge_nodes(self, *nodes: Node, choice: Choice | None = None) -> SchemaView:
        selected = self._selected | {choice.key} if choice else self._selected
        return self.registry.get_schema(*self._nodes, *nodes, selected=selected)

    def contains_node(self, node: Node) -> bool:
        value = self.registry.document.resolve_node(node).value
        return bool(value) and any(layer.value is value for layer in self.layers)

    @cached_property
    def name(self) -> str:
        """The name of the shared schema, such as `User`, or empty."""
        return next(filter(None, map(get_schema_name, self.layers)), "")

    @cached_property
    def typed_layers(self) -> list[tuple[Node, frozenset[str]]]:
        return [(layer, types) for layer in self.layers if (types := _parse_types(layer))]

    @cached_property
    def type_name(self) -> str:
        """The type of a generated value, or empty if the schema declares none."""
        for _, types in self.typed_layers:
            return next((name for name in reversed(_TYPES) if name in types), "")
        return "object" if self.properties else "array" if self.get("items") else ""

    @property
    def is_container(self) -> bool:
        return self.resolved.type_name in ("object", "array")

    @cached_property
    def item_schema(self) -> SchemaView | None:
        return self.get_subschema("items")

    @cached_property
    def prefix_items(self) -> list[SchemaView]:
        nodes = self.find_layer("prefixItems")["prefixItems"].get_elements()
        return [*map(self.registry.get_schema, nodes)]

    @cached_property
    def is_nullable(self) -> bool:
        """By OpenAPI's own keywords; JSON Schema uses the type `null` instead."""
        keywords = ("x-nullable",) if self.registry.is_json_schema else ("nullable", "x-nullable")
        return any(layer.get(keyword) is True for layer in self.layers for keyword in keywords)

    @cached_property
    def properties(self) -> dict[str, tuple[Node, ...]]:
        merged: dict[str, tuple[Node, ...]] = {}
        for layer in self.layers:
            for name, node in layer["properties"].get_properties().items():
                merged[name] = (*merged.get(name, ()), node)
        return merged

    def get_field(self, name: str) -> SchemaView:
        if name not in self._fields:
            nodes = self.properties.get(name, (self.node["properties"][name],))
            self._fields[name] = self.registry.get_schema(*nodes)
        return self._fields[name]

    @cached_property
    def closing_layer(self) -> Node | None:
        """The layer that forbids additional properties."""
        keywords = ["additionalProperties"]
        if not self.has_conditional_fields:
            keywords.append("unevaluatedProperties")
        layers = (layer for layer in self.layers for key in keywords if layer.get(key) is False)
        return next(layers, None)

    @cached_property
    def has_conditional_fields(self) -> bool:
        return bool(self._keywords.keys() & {"if", "dependentSchemas"})

    @cached_property
    def has_conditions(self) -> bool:
        has_keyword = bool(self._keywords.keys() & {"not", "contains", "propertyNames"})
        has_false_layer = any(not layer.value for layer in self.layers)
        return has_keyword or self.has_conditional_fields or has_false_layer

    @cached_property
    def required(self) -> dict[str, Node]:
        """Maps each required property to the layer that requires it."""
        return {name: layer for layer in self.layers for name in get_strings(layer.get("required"))}

    @cached_property
    def choice(self) -> Choice | None:
        """The first choice of which no branch is selected yet."""
        choices = (Choice(layer, key) for layer in self.layers for key in ("oneOf", "anyOf"))
        unselected = (choice for choice in choices if choice.key not in self._selected)
        return next((choice for choice in unselected if choice.branches), None)

    @cached_property
    def resolved(self) -> SchemaView:
        """This schema with the first non-null branch of each choice selected."""
        schema, get_schema = self, self.registry.get_schema
        while choice := schema.choice:
            included = [branch for branch in choice.branches if schema.contains_node(branch)]
            non_null = (node for node in choice.branches if get_schema(node).type_name != "null")
            branch = next(iter(included or non_null), choice.branches[0])
            schema = schema.merge_nodes(branch, choice=choice)
        return schema

    @cached_property
    def alternatives(self) -> list[SchemaView]:
        """One schema for each branch of `choice`."""
        branches = self.choice.branches if self.choice else []
        return [self.merge_nodes(branch, choice=self.choice) for branch in branches]

    @cached_property
    def discriminator(self) -> tuple[str, dict[str, Node]] | None:
        """The discriminator's property name, and its mapping from tags to subtypes."""
        node = self.find_layer("discriminator")["discriminator"]
        if not (name := get_string(node.value) or get_string(node.get("propertyName"))):
            return None
        mapping = get_mapping(node.get("mapping")).items()
        return name, {tag: self.registry.resolve_name(str(target), node) for tag, target in mapping}

    def find_subtype(self, value: dict[str, Any]) -> Node | None:
        if not self.discriminator or not isinstance(tag := value.get(self.discriminator[0]), str):
            return None
        if tag in self.discriminator[1]:
            return self.discriminator[1][tag]
        subtype = self.registry.resolve_name(tag, self.node)
        return subtype if subtype.parent else None  # response data is never followed as a `$ref`

    @cached_property
    def enum_values(self) -> list[Any]:
        """The non-null values of `const` or `enum`."""
        values = [self.get("const")] if "const" in self._keywords else get_list(self.get("enum"))
        return [value for value in values if value is not None]

    def iter_examples(self) -> Iterator[Node]:
        for layer in self.layers:
            nodes = [layer["example"], *layer["examples"].get_elements(), layer["x-example"]]
            yield from (node for node in nodes if node.value is not None)

    def _collect_layers(self) -> list[Node]:
        layers, queue, seen = [], list(self._nodes), set()
        for node in queue:
            if id(node.value) in seen or not isinstance(node.value, dict | bool):
                continue
            seen.add(id(node.value))
            if (reference := get_string(node.get("$ref"))) is not None:
                queue.append(self.registry.document.follow_reference(reference, node.file))
                if queue[-1].value is None:
                    self.unresolved_refs.append(reference)
                if not self.registry.is_json_schema:
                    siblings = {key: node.get(key) for key in _REF_SIBLINGS if node.get(key)}
                    node = Node(siblings, node.file, node.parent, node.key)
            if node.value is not True and node.value != {}:
                layers.append(node)
                queue += node["allOf"].get_elements()
        return layers


def get_schema_name(layer: Node) -> str:
    while layer.parent and layer.parent.key == "allOf" and layer.parent.parent:
        layer = layer.parent.parent
    is_shared = layer.parent and layer.parent.key in ("schemas", "definitions", "$defs")
    return str(layer.key) if is_shared else ""


def get_json_type(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    type_names = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
    return type_names.get(type(value), "null")


def _parse_types(layer: Node) -> frozenset[str]:
    if (declared := layer.get("type")) is None:
        return frozenset()
    # In YAML, `type: [string, null]` contains the value None, which has an alias.
    names = [str(name).lower() for name in get_list(declared) or [declared]]
    names = [_TYPE_ALIASES.get(name, name) for name in names]
    return frozenset(names) if set(names) <= set(_TYPES) else frozenset()
