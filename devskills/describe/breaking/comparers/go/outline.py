"""The declarations and imports of one Go file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node
lazy import tree_sitter_go

from devskills.describe.breaking import syntax
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    list_children,
)
from devskills.formats.documents import decode_document

_NEVER_BUILT = re.compile(r"^//(?:go:| \+)build (?:ignore|tools|mage|generate)\b", re.MULTILINE)
_BODY_TYPES = ("block", "literal_value")


class Declaration(NamedTuple):
    node: Node
    file: File
    type: Node | None = None
    """The type of a constant or variable. A constant in a group inherits the previous one."""
    value: Node | None = None

    @property
    def has_parse_errors(self) -> bool:
        return syntax.has_parse_errors(self.node, _BODY_TYPES)


@dataclass(eq=False)
class File:
    path: str
    package: str = ""
    """Empty if a build tag excludes the file from every build."""
    imports: dict[str, str] = field(default_factory=dict)
    """Import paths, by the name that the file uses."""
    names: dict[str, Declaration] = field(default_factory=dict)
    methods: dict[str, dict[str, Declaration]] = field(default_factory=dict)
    unparsed_words: set[str] = field(default_factory=set)
    """Words in declarations that have a parse error."""


def parse_outline(path: str, data: bytes) -> File:
    source, file = decode_document(data), File(path)
    if _NEVER_BUILT.search(source):
        return file
    for node in list_children(syntax.parse_file(tree_sitter_go.language, source)):
        if node.has_error and syntax.has_parse_errors(node, ()):
            file.unparsed_words |= syntax.split_words(get_text(node))
        match node.type:
            case "package_clause":
                file.package = get_text(find_child(node))
            case "import_declaration":
                for spec in _list_specs(node):
                    target = get_field_text(spec, "path").strip('"`')
                    file.imports[get_field_text(spec, "name") or get_package_name(target)] = target
            case "function_declaration":
                file.names[get_field_text(node, "name")] = Declaration(node, file)
            case "method_declaration":
                owner = re.sub(r"[*()\s]|\[.*", "", get_text(get_receiver_type(node)))
                methods = file.methods.setdefault(owner, {})
                methods[get_field_text(node, "name")] = Declaration(node, file)
            case "type_declaration":
                for spec in list_children(node):
                    file.names[get_field_text(spec, "name")] = Declaration(spec, file)
            case "const_declaration" | "var_declaration":
                file.names.update(_iter_values(node, file))
    return file


def get_package_name(import_path: str) -> str:
    """Return the last segment of `import_path`, without a version or a `go-` prefix."""
    return re.sub(r"[/.]v\d+$", "", import_path).rpartition("/")[2].removeprefix("go-")


def get_receiver_type(method: Node) -> Node | None:
    return get_field(find_child(get_field(method, "receiver")), "type")


def _list_specs(node: Node) -> list[Node]:
    return list_children(find_child(node, "import_spec_list", "var_spec_list") or node)


def _iter_values(node: Node, file: File) -> Iterator[tuple[str, Declaration]]:
    type_ = None
    for spec in _list_specs(node):
        values = list_children(get_field(spec, "value"))
        if values or spec.type == "var_spec":
            type_ = get_field(spec, "type")
        names = [child for child in spec.children_by_field_name("name") if child.is_named]
        for index, name in enumerate(names):
            value = values[index] if index < len(values) else None
            yield get_text(name), Declaration(spec, file, type_, value)
