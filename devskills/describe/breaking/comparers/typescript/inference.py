"""Infers unannotated types: of return values, of `typeof` operands, and of instances."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

from tree_sitter import Node

from devskills.describe.breaking.comparers.typescript.builtin_types import (
    build_object_type,
    parse_simple_type,
)
from devskills.describe.breaking.comparers.typescript.outline import (
    FUNCTIONS,
    Outline,
    get_entry_key,
    has_header_errors,
    is_accessor,
    is_public,
    is_typescript,
)
from devskills.describe.breaking.model import (
    Member,
    Signature,
    Symbol,
    Type,
    TypeKind,
    make_member,
    match_any_name,
)
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    has_token,
    list_children,
)
from devskills.text import compile_lazily

_MAY_BE_PROMISE = compile_lazily(r"Promise|Await|Async|\b(?:any|unknown|[A-Z]|T[A-Z]\w*)\b")
_MAY_RETURN_PROMISE = compile_lazily(r"Promise|\breturn\b[^;\n]*[(.]|\breturn [a-zA-Z_$]+[;\s]")


def is_async(function: Node, return_type: str) -> bool | None:
    if has_token(function, "async") or re.fullmatch(r"(?s)Promise<[^|]*>", return_type):
        return True
    if return_type:
        return None if _MAY_BE_PROMISE.search(return_type) else False
    body = get_field(function, "body")
    is_block = body is not None and body.type == "statement_block"
    return False if is_block and not _MAY_RETURN_PROMISE.search(get_text(body)) else None


def find_returned_expression(function: Node) -> Node | None:
    """Return the last returned expression of `function`, if it has no return type."""
    body = get_field(function, "body")
    if body is None or get_field(function, "return_type") or has_token(function, "async"):
        return None
    value = _find_last_return(body) if body.type == "statement_block" else body
    return find_child(value) if value and value.type == "parenthesized_expression" else value


def read_public_entries(result: Node | None) -> dict[str, Node | None]:
    """Map the keys of an object literal to their functions or None; empty if it has a spread."""
    if result is None or result.type != "object" or find_child(result, "spread_element"):
        return {}
    entries = {get_entry_key(entry): entry for entry in list_children(result)}
    return {key: _find_function(entry) for key, entry in entries.items() if is_public(key, [entry])}


def _find_function(entry: Node) -> Node | None:
    value: Node | None = get_field(entry, "value") or entry
    if value and value.type in ("identifier", "shorthand_property_identifier"):
        block = entry.parent
        while block and block.type not in ("statement_block", *FUNCTIONS):
            block = block.parent
        value = _find_local_value(block, get_text(value)) if block else None
    return value if value and value.type in FUNCTIONS and not is_accessor(entry) else None


def _find_last_return(block: Node) -> Node | None:
    last = block.named_child(block.named_child_count - 1) if block.named_child_count else None
    returned = find_child(last) if last and last.type == "return_statement" else None
    if returned is None or returned.type != "identifier":
        return returned
    name = re.escape(get_text(returned))
    if re.search(rf"\b{name}(?:\.\w+ =|\[)|\({name}[, ]", get_text(block)):
        return None
    return _find_local_value(block, get_text(returned))


def _find_local_value(block: Node, name: str) -> Node | None:
    """Return the only function `name` in `block`, or the value of an unannotated variable."""
    groups = list_children(block, "lexical_declaration")
    nodes = [node for group in groups for node in list_children(group)]
    nodes += list_children(block, "function_declaration", "function_signature")
    matches = [node for node in nodes if get_field_text(node, "name") == name]
    if len(matches) != 1 or get_field(matches[0], "type"):
        return None
    return matches[0] if matches[0].type in FUNCTIONS else get_field(matches[0], "value")


class SignatureReader(Protocol):
    def read_signature(self, node: Node) -> Signature: ...

    def read_function_type(self, name: str, nodes: Sequence[Node]) -> Type: ...


def infer_return_type(function: Node, types: SignatureReader, path: str) -> Type | None:
    """Return the type of the object literal or function that `function` returns."""
    result = find_returned_expression(function)
    if result and result.type in FUNCTIONS and is_typescript(path):
        if has_header_errors(result):
            return None
        return types.read_function_type("a function", [result])
    if not (entries := read_public_entries(result)):
        return None

    def read_entry(key: str) -> Symbol:
        node = entries[key]
        signatures = [types.read_signature(node)] if node and not has_header_errors(node) else []
        return Symbol("member", key, path, signatures, member_predicate=match_any_name)

    text = f"{{ {', '.join(entries)} }}"
    members = {key: Member(partial(read_entry, key)) for key in entries}
    return build_object_type(text, members, path)


def evaluate_typeof(text: str, name: str, outline: Outline, path: str) -> Type:
    """Evaluate `typeof name` for an object literal or a `const` array of strings in `outline`."""
    declared = outline.declarations.get(name, [])
    variable = next((node for node in declared if node.type == "variable_declarator"), None)
    value = get_field(variable, "value") if variable and not get_field(variable, "type") else None
    is_const = False
    while value and (has_token(value, "const") or value.type == "satisfies_expression"):
        is_const, value = is_const or has_token(value, "const"), find_child(value)
    children = list_children(value)
    if value and value.type == "array" and is_const and children == list_children(value, "string"):
        literals = [parse_simple_type(get_text(node)) for node in children]
        return Type(TypeKind.OPAQUE, text, parts=[Type(TypeKind.UNION, text, parts=literals)])
    keys = read_public_entries(value)
    if not keys or any(get_field_text(node, "key").startswith("[") for node in children):
        return Type(TypeKind.OPAQUE, text)
    members = {key: make_member(Symbol("property", f"{name}.{key}", path)) for key in keys}
    return build_object_type(text, members, path)


def build_instance(class_symbol: Symbol, kind: str, name: str, path: str) -> Symbol:
    return Symbol(
        kind,
        name,
        path,
        instance_class=class_symbol,
        load_members=lambda: dict(_iter_instance_members(class_symbol)),
        load_external_bases=lambda: class_symbol.external_bases,
        member_predicate=class_symbol.may_have_member,
    )


def _iter_instance_members(class_symbol: Symbol) -> Iterator[tuple[str, Member]]:
    for name, member in class_symbol.members.items():
        if name != "constructor" and "static" not in member.symbol.capabilities:
            yield name, member
