"""Accessors for tree-sitter syntax trees."""

from collections.abc import Callable, Collection, Iterator
from functools import cache

from tree_sitter import Language, Node, Parser

from devskills.formats.documents import FormatError
from devskills.text import compile_lazily

PARSE_ERROR_REASON = "part of it could not be parsed"
_WORD = compile_lazily(r"[\w$]+")


@cache
def _load_language(grammar: Callable[[], object]) -> Language:
    return Language(grammar())


def parse_source(grammar: Callable[[], object], source: str) -> Node:
    parser = Parser(_load_language(grammar))  # a parser is not thread-safe
    return parser.parse(source.encode() + b"\n").root_node


def parse_file(grammar: Callable[[], object], source: str) -> Node:
    """Raise `FormatError` for a top-level syntax error, but not for one in a declaration."""
    root = parse_source(grammar, source)
    if root.has_error and (root.is_error or any(child.is_error for child in root.children)):
        raise FormatError("its syntax is not valid, or is newer than the parser")
    return root


def get_text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def get_field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def get_field_text(node: Node, name: str) -> str:
    return get_text(node.child_by_field_name(name))


def list_children(node: Node | None, *types: str) -> list[Node]:
    """Return the named children with one of `types`; with no `types`, all except comments."""
    children = node.named_children if node else []
    return [child for child in children if (child.type in types if types else not child.is_extra)]


def find_child(node: Node | None, *types: str) -> Node | None:
    for child in node.named_children if node else ():
        if child.type in types if types else not child.is_extra:
            return child
    return None


def has_token(node: Node, token: str) -> bool:
    return any(child.type == token for child in node.children)


def get_header(node: Node) -> bytes:
    """Return the source of the declaration `node`, up to its body."""
    end = (get_field(node, "body") or node).start_byte - node.start_byte
    return (node.text or b"")[: end or None]


def split_words(source: str) -> set[str]:
    return set(_WORD.findall(source))


def has_parse_errors(node: Node, ignored_types: Collection[str]) -> bool:
    """Return whether `node` has a parse error outside the descendants with `ignored_types`."""
    if not node.has_error or node.type in ignored_types:
        return False
    # A grammar may report a hidden terminator as missing, as in `const ( A; B )`.
    is_error = node.is_error or (node.is_missing and not node.type.endswith("token1"))
    return is_error or any(has_parse_errors(child, ignored_types) for child in node.children)


def iter_tokens(node: Node, normalize: Callable[[Node], list[str] | None]) -> Iterator[str]:
    """Yield the tokens of `node`. `normalize` returns those of a subtree, or None to recurse."""
    replacement = [] if node.is_extra else normalize(node)
    if replacement is not None:
        yield from replacement
    elif node.child_count == 0:
        yield get_text(node)
    else:
        for child in node.children:
            yield from iter_tokens(child, normalize)


def count_type_parameters(declared: list[Node], default_field: str) -> tuple[int, int]:
    return sum(get_field(parameter, default_field) is None for parameter in declared), len(declared)
