"""The declarations, imports and exports of one TypeScript or JavaScript file."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tree_sitter import Node
lazy import tree_sitter_javascript
lazy import tree_sitter_typescript

from devskills.describe.breaking import syntax
from devskills.describe.breaking.model import Symbol
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    has_token,
    list_children,
)
from devskills.formats.documents import decode_document
from devskills.text import compile_lazily

WILDCARD = "*"
TYPE_DECLARATIONS = ("interface_declaration", "type_alias_declaration", "enum_declaration")
CLASSES = ("class_declaration", "abstract_class_declaration", "class")
FUNCTIONS = (
    "function_declaration",
    "generator_function_declaration",
    "function_signature",
    "function_expression",
    "generator_function",
    "arrow_function",
    "method_definition",
    "method_signature",
    "abstract_method_signature",
)
NAMESPACES = ("internal_module", "module")
_EXPORTS = ("exports", "module.exports")
_HIDDEN = compile_lazily(r"@(?:internal|private|hidden|ignore)\b|@api private")
# Rewrites for syntax that the grammar rejects: `export type *`, variance modifiers, `import()`.
_UNSUPPORTED_SYNTAX = (
    (re.compile(r"export type \*"), "export *"),
    (re.compile(r"([<,]\s*)(?:in out|out|in) (?=[A-Z])"), r"\1"),
    (re.compile(r"import\(['\"][^'\"]*['\"]\)\.(?=[A-Z])"), "imported."),
)
_AMBIGUOUS_MEMBER_START = compile_lazily(r"\n[ \t]+(?:<|in[\d_]*\??:)")
_COMMENT_LINE = ("//", "/*", "*")


class ImportedName(NamedTuple):
    specifier: str
    name: str


Target = str | ImportedName | Node
"""A local name, a name in another module, or an expression."""


@dataclass(eq=False)
class Outline:
    """A file, or the body of a namespace."""

    declarations: dict[str, list[Node]] = field(default_factory=dict)
    imports: dict[str, ImportedName] = field(default_factory=dict)
    exports: dict[str, Target] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    """Exports that a comment marks as internal."""
    type_only: set[str] = field(default_factory=set)
    star_exports: list[str] = field(default_factory=list)
    export_assignment: Target | None = None
    """The right-hand side of `module.exports =` or `export =`."""
    assigned_properties: dict[str, dict[str, Node]] = field(default_factory=dict)
    """The values of `owner.name = value` and `owner.prototype.name = value`, by owner."""
    unparsed_words: set[str] = field(default_factory=set)
    """The words in statements that have a parse error, or that export dynamically."""
    error_nodes: list[Node] = field(default_factory=list)


def is_typescript(path: str) -> bool:
    return path.endswith(("ts", "tsx"))


def is_declaration_file(path: str) -> bool:
    return path.endswith((".d.ts", ".d.cts", ".d.mts"))


def parse_outline(path: str, data: bytes) -> Outline:
    source = decode_document(data)
    if path.endswith("ts"):
        source = _AMBIGUOUS_MEMBER_START.sub(_insert_semicolon, source)
        for pattern, replacement in _UNSUPPORTED_SYNTAX:
            source = pattern.sub(replacement, source)
    root = syntax.parse_file(_select_grammar(path), source)
    is_ambient = is_declaration_file(path)
    return build_outline((_find_ambient_module(root) if is_ambient else None) or root, is_ambient)


def _find_ambient_module(root: Node) -> Node | None:
    """Return the body of `declare module "name"`, if that is the only statement in `root`."""
    statements = list_children(root)
    module = find_child(statements[0], "module") if len(statements) == 1 else None
    return get_field(module, "body") if module and find_child(module, "string") else None


def _select_grammar(path: str) -> Callable[[], object]:
    if not is_typescript(path):
        return tree_sitter_javascript.language
    if path.endswith("x"):
        return tree_sitter_typescript.language_tsx
    return tree_sitter_typescript.language_typescript


def _insert_semicolon(match: re.Match[str]) -> str:
    """The grammar needs a semicolon before a member that starts with `<` or `in`."""
    preceding = match.string[max(match.start() - 4000, 0) : match.start()]
    lines = map(str.strip, reversed(preceding.split("\n")))
    line = next((line for line in lines if line and not line.startswith(_COMMENT_LINE)), "")
    ends_member = re.search(r"(?:[\w\])}]|(?<!=)>)$", line.partition(" //")[0])
    return f"\n;{match[0][1:]}" if ends_member else match[0]


def get_leading_comment(node: Node) -> str:
    if node.parent and node.parent.type == "export_statement":
        node = node.parent
    comment = node.prev_named_sibling
    return get_text(comment) if comment and comment.type == "comment" else ""


def is_hidden(node: Node) -> bool:
    return bool(_HIDDEN.search(get_leading_comment(node)))


def group_by_name(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    groups: dict[str, list[Node]] = {}
    for node in (node for node in nodes if node.type != "index_signature"):
        key = get_field(node, "name") or get_field(node, "property") or get_field(node, "key")
        if name := get_unquoted_text(key):
            groups.setdefault(name, []).append(node)
        elif node.type == "construct_signature":
            groups.setdefault("new", []).append(node)
    return groups


def is_public(name: str, nodes: Sequence[Node]) -> bool:
    is_private = get_text(find_child(nodes[0], "accessibility_modifier")) == "private"
    has_private_name = name.startswith(("_", "#", "[", "~", "INTERNAL_"))
    return not (is_private or has_private_name or is_hidden(nodes[0]))


def is_accessor(node: Node) -> bool:
    return has_token(node, "get") or has_token(node, "set")


def has_header_errors(node: Node) -> bool:
    return syntax.has_parse_errors(node, ("statement_block",))


def get_unquoted_text(node: Node | None) -> str:
    return get_text(node).strip("'\"`")


def get_entry_key(entry: Node) -> str:
    return get_unquoted_text(get_field(entry, "key") or get_field(entry, "name") or entry)


def build_outline(block: Node, is_ambient: bool) -> Outline:
    outline = Outline()
    exports_all = is_ambient
    for statement in list_children(block):
        if statement.has_error:
            outline.unparsed_words |= syntax.split_words(get_text(statement))
            if has_header_errors(statement):
                outline.error_nodes.append(statement)
        if statement.type == "import_statement":
            outline.imports.update(_iter_imports(statement))
        elif statement.type == "export_statement":
            export_count = len(outline.exports)
            _read_export(statement, outline)
            exports_all = exports_all and get_field(statement, "declaration") is not None
            if is_hidden(statement):
                outline.hidden.update(list(outline.exports)[export_count:])
        elif not _record_declaration(statement, outline):
            expression = find_child(statement) if statement.type == "expression_statement" else None
            _read_assignments(expression or statement, outline)
    # A declaration file exports every declaration, unless it has an export list.
    if exports_all:
        outline.exports = {name: name for name in outline.declarations} | outline.exports
    return outline


def _iter_imports(statement: Node) -> Iterator[tuple[str, ImportedName]]:
    if clause := find_child(statement, "import_require_clause"):
        source = get_unquoted_text(get_field(clause, "source"))
        yield get_text(find_child(clause)), ImportedName(source, WILDCARD)
    source = get_unquoted_text(get_field(statement, "source"))
    for part in list_children(find_child(statement, "import_clause")):
        if part.type == "identifier":
            yield get_text(part), ImportedName(source, "default")
        elif part.type == "namespace_import":
            yield get_text(find_child(part)), ImportedName(source, WILDCARD)
        else:
            for name, alias in _iter_specifiers(part):
                yield alias, ImportedName(source, name)


def _iter_specifiers(clause: Node) -> Iterator[tuple[str, str]]:
    for specifier in list_children(clause):
        name = get_unquoted_text(get_field(specifier, "name"))
        yield name, get_unquoted_text(get_field(specifier, "alias")) or name


def _read_export(statement: Node, outline: Outline) -> None:
    source = get_unquoted_text(get_field(statement, "source"))
    is_default = has_token(statement, "default")
    if declaration := get_field(statement, "declaration"):
        for name in _record_declaration(declaration, outline):
            outline.exports["default" if is_default else name] = name
    elif clause := find_child(statement, "export_clause"):
        for name, alias in _iter_specifiers(clause):
            outline.exports[alias] = ImportedName(source, name) if source else name
        for specifier in list_children(clause):
            if has_token(statement, "type") or has_token(specifier, "type"):
                outline.type_only.add(get_text(specifier.named_children[-1]))
    elif namespace := find_child(statement, "namespace_export"):
        name = get_unquoted_text(find_child(namespace)) or "default"
        outline.exports[name] = ImportedName(source, WILDCARD)
    elif source:
        outline.star_exports.append(source)
    elif is_default and (value := get_field(statement, "value")):
        outline.exports["default"] = value
    elif has_token(statement, "="):
        outline.export_assignment = find_child(statement)


def _record_declaration(node: Node, outline: Outline) -> list[str]:
    """Record a declaration, and return the names that it binds."""
    if node.type in ("ambient_declaration", "expression_statement"):
        inner = find_child(node)
        is_declaration = inner and (node.type == "ambient_declaration" or inner.type in NAMESPACES)
        return _record_declaration(inner, outline) if inner and is_declaration else []
    if node.type in ("lexical_declaration", "variable_declaration"):
        return [name for child in list_children(node) for name in _record_variable(child, outline)]
    name = get_field(node, "name")
    if name is None or name.type == "string":
        return []
    outline.declarations.setdefault(get_text(name), []).append(node)
    return [get_text(name)]


def _record_variable(declarator: Node, outline: Outline) -> list[str]:
    pattern, value = get_field(declarator, "name"), get_field(declarator, "value")
    if pattern is None:
        return []
    if pattern.type == "identifier":
        outline.declarations.setdefault(get_text(pattern), []).append(declarator)
        is_chained = value and value.type == "assignment_expression"
        if is_chained and "exports" in get_text(get_field(value, "left")):
            outline.export_assignment = get_text(pattern)
        return [get_text(pattern)]
    names = []
    for part in list_children(pattern):
        bound = get_field(part, "value") or get_field(part, "left") or part
        names.append(get_text(bound).lstrip("."))
        if specifier := get_require_specifier(value):
            imported_name = get_field_text(part, "key") or names[-1]
            outline.imports[names[-1]] = ImportedName(specifier, imported_name)
    return names


def get_require_specifier(node: Node | None) -> str | None:
    """Return the argument of `node`, if it is a `require("...")` call."""
    if node and node.type == "call_expression" and get_field_text(node, "function") == "require":
        return get_unquoted_text(find_child(get_field(node, "arguments"), "string")) or None
    return None


def _read_assignments(node: Node, outline: Outline) -> None:
    targets = []
    while node.type == "assignment_expression" and (right := get_field(node, "right")):
        targets.append(get_field_text(node, "left"))
        node = right
    for target in targets:
        owner, _, name = target.replace(".prototype.", ".").rpartition(".")
        if target in _EXPORTS:
            outline.export_assignment = node
        elif owner in _EXPORTS:
            outline.exports[name] = node
        elif owner:
            outline.assigned_properties.setdefault(owner, {})[name] = node
    if not targets and b"exports" in (node.text or b""):
        outline.unparsed_words |= syntax.split_words(get_text(node))
        outline.star_exports += re.findall(r"""require\(['"]([^'"]+)""", get_text(node))
        if re.search(r"exports\[|assign\((?:module\.)?exports", get_text(node)):
            outline.unparsed_words.add(WILDCARD)


class Scope(Protocol):
    """The interface of a module that the type and declaration readers use."""

    path: str
    changed_types: frozenset[str]
    """The types that the change redefined."""
    partial_types: frozenset[str]
    """The types that are used as `Partial<T>`."""

    @property
    def outline(self) -> Outline: ...

    def resolve_name(self, name: str) -> Symbol: ...

    def has_property(self, name: str) -> bool: ...

    def resolve_require(self, specifier: str) -> Symbol: ...
