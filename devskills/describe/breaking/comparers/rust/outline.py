"""The items, imports and `impl` blocks of one Rust module."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node
lazy import tree_sitter_rust

from devskills.describe.breaking import syntax
from devskills.describe.breaking.comparers.rust.macros import LocalMacros
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    list_children,
)
from devskills.formats.documents import decode_document

_TEST_ONLY = re.compile(r"#!?\[cfg\((?:all\()?(?:test|doctest|fuzzing)\b")
_UNSTABLE = re.compile(r'#\[cfg\((?:all\()?(?:feature="unstable|\w+_unstable)|stability::unstable')
_HIDDEN = re.compile(r'#!?\[(?:doc\(hidden\)|cfg\(feature="_)')
# The grammar rejects `Ranged<-25, 25>`.
_NEGATIVE_ARGUMENT = re.compile(r"(<|, )-(?=[\d_]+[,>])")
_BITFLAGS = re.compile(r"(?:\w*::)*bitflags!")
_CFG_MACRO = re.compile(r"(?:\w*::)*(?:cfg_|feature|if_)")
_ITEM_KEYWORD = re.compile(rb"\b(?:pub|impl|mod)\b")


class Entry(NamedTuple):
    """An item, a field or a variant, with its outer attributes."""

    node: Node
    attributes: str

    @property
    def is_pub(self) -> bool:
        return get_text(find_child(self.node, "visibility_modifier")) == "pub"

    @property
    def is_hidden(self) -> bool:
        # A deprecated item was public before, and is hidden only to discourage new uses.
        return bool(_HIDDEN.search(self.attributes)) and "#[deprecated" not in self.attributes

    @property
    def is_unstable(self) -> bool:
        return bool(_UNSTABLE.search(self.attributes))

    @property
    def has_parse_errors(self) -> bool:
        return syntax.has_parse_errors(self.node, ("block", "token_tree", "declaration_list"))


class Use(NamedTuple):
    path: tuple[str, ...]
    entry: Entry


@dataclass(eq=False)
class Outline:
    items: dict[str, list[Entry]] = field(default_factory=dict)
    modules: dict[str, Entry] = field(default_factory=dict)
    uses: dict[str, list[Use]] = field(default_factory=dict)
    globs: list[Use] = field(default_factory=list)
    impls: list[Entry] = field(default_factory=list)
    macros: dict[str, Entry] = field(default_factory=dict)
    """The macros with `#[macro_export]`."""
    generated_names: list[str] = field(default_factory=list)
    """The names that are declared `pub` in the arguments of unexpanded macros."""
    unexpanded: list[Node] = field(default_factory=list)
    """Macro nodes and parse errors, either of which may contain items."""
    expanded: dict[str, Node] = field(default_factory=dict)
    """The definitions of the macros whose expansions are included in this outline."""
    is_hidden: bool = False
    inner_attributes: str = ""
    module_declarations: dict[str, list[Entry]] = field(default_factory=dict)
    """Every `mod` item of a name, since each `cfg` may have its own."""

    def list_declarations(self, name: str) -> list[Entry]:
        uses = (use.entry for use in self.uses.get(name, ()))
        return [*self.items.get(name, ()), *self.module_declarations.get(name, ()), *uses]


def parse_outline(_path: str, data: bytes) -> Outline:
    source = _NEGATIVE_ARGUMENT.sub(r"\1", decode_document(data))
    return build_outline(syntax.parse_file(tree_sitter_rust.language, source))


def iter_entries(block: Node | None) -> Iterator[Entry]:
    """Yield the children of `block`, except those that are compiled only for tests."""
    attributes = ""
    for node in list_children(block):
        if node.type == "attribute_item":
            attributes += "".join(get_text(node).split())
            continue
        if not _TEST_ONLY.search(attributes):
            yield Entry(node, attributes)
        attributes = ""


def build_outline(block: Node) -> Outline:
    macros = LocalMacros()
    outline = Outline(expanded=macros.expanded)
    pending = list(iter_entries(block))
    for entry in pending:
        node, name = entry.node, get_field_text(entry.node, "name").removeprefix("r#")
        if node.has_error:
            outline.unexpanded.append(node)
        match node.type:
            case "inner_attribute_item":
                outline.is_hidden |= bool(_HIDDEN.match(get_text(node)))
                outline.inner_attributes += "".join(get_text(node).split())
            case "mod_item":
                outline.modules.setdefault(name, entry)
                outline.module_declarations.setdefault(name, []).append(entry)
            case "use_declaration" | "extern_crate_declaration":
                _read_use(entry, outline)
            case "impl_item":
                outline.impls.append(entry)
            case "foreign_mod_item":
                pending += iter_entries(get_field(node, "body"))
            case "macro_definition":
                macros.define_macro(name, node)
                outline.unexpanded.append(node)
                outline.macros |= {f"{name}!": entry} if "macro_export" in entry.attributes else {}
            case "expression_statement" | "macro_invocation":
                if expansion := macros.expand_invocation(node):
                    pending += _prepend_attributes(entry.attributes, iter_entries(expansion))
                else:
                    pending += _read_external_macro(entry, outline)
            case _ if name:
                outline.items.setdefault(name, []).append(entry)
    return outline


def _read_external_macro(entry: Entry, outline: Outline) -> list[Entry]:
    """Record a macro that is defined in another module, and return the items that it wraps."""
    wrapped, source_text = _list_wrapped_items(entry.node), get_text(entry.node)
    if not wrapped or _BITFLAGS.match(source_text):
        outline.unexpanded.append(entry.node)
    if not wrapped:
        outline.generated_names += _list_generated_names(entry)
    condition = "#[cfg(macro)]" if _CFG_MACRO.match(source_text) else ""
    return _prepend_attributes(entry.attributes + condition, wrapped)


def _prepend_attributes(attributes: str, inner: Iterable[Entry]) -> list[Entry]:
    return [Entry(entry.node, attributes + entry.attributes) for entry in inner]


def _list_wrapped_items(node: Node) -> list[Entry]:
    """Return the items in a macro such as `cfg_net! { ... }` or `pin_project! { ... }`."""
    call = find_child(node, "macro_invocation") or node
    body = find_child(call, "token_tree")
    name = get_field_text(call, "macro").rpartition("::")[2]
    if not body or not re.match(r"cfg_|feature|pin_project|if_|bitflags$", name):
        return []
    source = get_text(body)[1:-1]
    source = _expand_bitflags(source) if name == "bitflags" else source
    root = syntax.parse_source(tree_sitter_rust.language, source)
    if root.has_error or not _ITEM_KEYWORD.search(body.text or b""):
        return []
    return [entry for entry in iter_entries(root) if entry.node.type != "inner_attribute_item"]


def _list_generated_names(entry: Entry) -> list[str]:
    body = find_child(find_child(entry.node, "macro_invocation") or entry.node, "token_tree")
    if body is None or entry.is_hidden or entry.is_unstable or "doc(hidden)" in get_text(body):
        return []
    outermost = " ".join(get_text(child) for child in body.children if child.child_count == 0)
    return re.findall(r"\bpub (?:struct|enum|trait|type) (\w+)", outermost)


def _expand_bitflags(flags: str) -> str:
    """Rewrite `flags`, the body of `bitflags!`, as structs and associated constants."""
    flags = re.sub(r"struct (\w+): *(\w+) *\{", r"struct \1(\2); impl \1 {", flags)
    return re.sub(r"\bconst ([A-Za-z]\w*) *=", r"pub const \1: Self =", flags)


def _read_use(entry: Entry, outline: Outline) -> None:
    if argument := get_field(entry.node, "argument"):
        paths = list(_iter_use_paths(argument, ()))
    else:
        name = get_field_text(entry.node, "name")
        paths = [(get_field_text(entry.node, "alias") or name, ("", name))]
    for alias, path in paths:
        if alias == "*":
            outline.globs.append(Use(path, entry))
        elif alias != "_":
            outline.uses.setdefault(alias, []).append(Use(path, entry))


def _iter_use_paths(node: Node, prefix: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    match node.type:
        case "use_list":
            for inner in list_children(node):
                yield from _iter_use_paths(inner, prefix)
        case "scoped_use_list":
            for inner in list_children(get_field(node, "list")):
                yield from _iter_use_paths(inner, prefix + split_path(get_field(node, "path")))
        case "use_wildcard":
            yield "*", prefix + split_path(find_child(node))
        case _:
            target = get_field(node, "path") if node.type == "use_as_clause" else node
            path = prefix + split_path(target)
            path = path[:-1] if len(path) > 1 and path[-1] == "self" else path
            yield get_field_text(node, "alias") or path[-1], path


def split_path(node: Node | None) -> tuple[str, ...]:
    """Return the segments of a type or import path, without `&` and type arguments."""
    source_text = re.sub(r"(?s)^&\s*(?:'\w+\s+)?(?:mut\s+)?|<.*|\s+|r#", "", get_text(node))
    return tuple(source_text.split("::")) if node else ()
