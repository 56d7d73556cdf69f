"""Helpers for Python syntax trees. The source is never executed."""

import ast
import warnings

from devskills.formats.documents import FormatError, decode_document


def parse_python(data: bytes) -> ast.Module:
    text = decode_document(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FormatError("its syntax is not valid, or is newer than this Python") from error


def get_dotted_name(node: ast.expr) -> str:
    """Return `a.b` for `a.b`, `a.b(...)` and `a.b[...]`, and "" for any other expression."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name):
            return f"{get_dotted_name(owner)}.{name}"
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return get_dotted_name(inner)
    return ""


def get_unqualified_name(node: ast.expr) -> str:
    return get_dotted_name(node).rpartition(".")[2]


def evaluate_literal(node: ast.expr | None) -> object:
    """Return the value of `node`, or None if it is not a literal."""
    try:
        return ast.literal_eval(node) if node else None
    except ValueError, TypeError, RecursionError:
        return None
