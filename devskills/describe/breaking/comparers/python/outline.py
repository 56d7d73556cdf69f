"""The names that a Python module or class declares, or provides through `__getattr__`."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from devskills.formats.python_source import get_dotted_name, get_unqualified_name, parse_python

_NOQA_UNUSED_IMPORT = re.compile(rb"# *noqa(?!:)|# *noqa:.*F401")
_TOP_LEVEL_HEADER = re.compile(rb"\n(?:def|async def|class) [^\r\n]*")

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Import(NamedTuple):
    module: str
    """With leading dots when relative."""
    name: str | None
    is_explicit: bool
    """Written as `import x as x`, which marks a re-export."""
    has_noqa: bool = False
    """True if a `noqa` comment marks the import as intentionally unused."""


Declaration = Function | ast.ClassDef | ast.Assign | ast.AnnAssign | Import


@dataclass
class Scope:
    """The names of a module or a class."""

    names: dict[str, list[Declaration]] = field(default_factory=dict)
    typing_only: set[str] = field(default_factory=set)
    conditional: set[str] = field(default_factory=set)
    star_imports: list[str] = field(default_factory=list)
    exported: set[str] | None = None
    """The literal names in `__all__`."""
    has_computed_exports: bool = False
    """True if `__all__` has non-literal parts."""


def parse_module(_path: str, data: bytes) -> Scope:
    lines = enumerate(data.splitlines() if b"noqa" in data else (), 1)
    noqa_lines = {number for number, line in lines if _NOQA_UNUSED_IMPORT.search(line)}
    return build_scope(parse_python(data).body, noqa_lines)


def list_top_level_headers(_path: str, data: bytes) -> list[bytes]:
    """Return the first line of each top-level function and class, without parsing `data`."""
    return _TOP_LEVEL_HEADER.findall(data)


def strip_function_bodies(_path: str, data: bytes) -> list[bytes]:
    """Return the lines of `data`, except the bodies of functions that declare no members."""
    lines = data.splitlines()
    pending = list(parse_python(data).body)
    for node in pending:
        if isinstance(node, ast.ClassDef):
            pending += node.body
        elif isinstance(node, Function) and node.name not in ("__init__", "__getattr__"):
            start, end = node.body[0], node.end_lineno or 0
            if not lines[start.lineno - 1][: start.col_offset].strip():
                lines[start.lineno - 1 : end] = [b""] * (end - start.lineno + 1)
    return list(filter(None, lines))


def build_scope(body: Sequence[ast.stmt], noqa_lines: Collection[int] = ()) -> Scope:
    """`noqa_lines` are the numbers of the lines that allow unused imports."""
    scope = Scope()
    for statement, guard in _flatten_statements(body, ""):
        if _is_all_update(statement):
            _read_all_update(statement, scope)
        elif isinstance(statement, ast.Delete):
            for target in statement.targets:
                scope.names.pop(get_dotted_name(target), None)
        elif isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            scope.star_imports.append("." * statement.level + (statement.module or ""))
        for name, declaration in _iter_bindings(statement, noqa_lines):
            if _is_class_decoration(declaration, scope.names.get(name, [None])[-1]):
                continue
            if guard == "typing" and name not in scope.names:
                scope.typing_only.add(name)
            elif guard != "typing":
                scope.typing_only.discard(name)
            if guard:
                scope.conditional.add(name)
            scope.names.setdefault(name, []).append(declaration)
    return scope


def _flatten_statements(body: Sequence[ast.stmt], guard: str) -> Iterator[tuple[ast.stmt, str]]:
    """Yield the statements of `body` and of its `if`, `try` and `with` blocks, with guards."""
    for statement in body:
        match statement:
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                pass
            case ast.If():
                is_typing = get_unqualified_name(statement.test) == "TYPE_CHECKING"
                inner_guard = "typing" if is_typing else guard or "branch"
                yield from _flatten_statements(statement.body, inner_guard)
                yield from _flatten_statements(statement.orelse, guard or "branch")
            case ast.Try():
                handlers = [handler.body for handler in statement.handlers]
                for block in (*handlers, statement.body, statement.orelse, statement.finalbody):
                    yield from _flatten_statements(block, guard or "branch")
            case ast.With():
                yield from _flatten_statements(statement.body, guard)
            case _:
                yield statement, guard


def _is_class_decoration(declaration: Declaration, previous: Declaration | None) -> bool:
    """Return whether `declaration` has the form `Name = decorate(Name)`."""
    value = getattr(declaration, "value", None)
    return (
        isinstance(previous, ast.ClassDef)
        and isinstance(value, ast.Call)
        and any(isinstance(node, ast.Name) and node.id == previous.name for node in ast.walk(value))
    )


def _iter_bindings(
    statement: ast.stmt, noqa_lines: Collection[int]
) -> Iterator[tuple[str, Declaration]]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield statement.name, statement
        case ast.Assign() | ast.AnnAssign():
            for target in list_targets(statement):
                if isinstance(target, ast.Name):
                    yield target.id, statement
        case ast.Import():
            for alias in statement.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or module, Import(module, None, alias.asname == alias.name)
        case ast.ImportFrom() if statement.names[0].name != "*":
            module = "." * statement.level + (statement.module or "")
            for alias in statement.names:
                is_explicit = alias.asname == alias.name
                has_noqa = alias.lineno in noqa_lines or statement.lineno in noqa_lines
                yield alias.asname or alias.name, Import(module, alias.name, is_explicit, has_noqa)
        case ast.TypeAlias(name=name):
            yield name.id, ast.Assign([name], ast.Constant(None))


def get_decorator_names(node: Function | ast.ClassDef) -> set[str]:
    return set(map(get_unqualified_name, node.decorator_list))


def list_targets(statement: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [
        part
        for target in targets
        for part in (target.elts if isinstance(target, ast.Tuple | ast.List) else [target])
    ]


def _is_all_update(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([target]) | ast.AnnAssign(target) | ast.AugAssign(target):
            return get_dotted_name(target) == "__all__"
        case ast.Expr(value=ast.Call(func=function)):
            return get_dotted_name(function) in ("__all__.extend", "__all__.append")
    return False


def _read_all_update(statement: ast.stmt, scope: Scope) -> None:
    scope.exported = scope.exported or set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            scope.exported.update(node.value.split())
        elif isinstance(node, ast.Name) and node.id not in ("__all__", "list", "tuple", "str"):
            scope.has_computed_exports = True


def iter_instance_attributes(initializer: Function) -> Iterator[str]:
    """Yield the attributes that `initializer` assigns on `self`."""
    for statement, _ in _flatten_statements(initializer.body, ""):
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            for target in list_targets(statement):
                if isinstance(target, ast.Attribute) and get_dotted_name(target.value) == "self":
                    yield target.attr


def list_getattr_names(owner: Scope) -> list[str]:
    """Return the literals that the `__getattr__` of `owner` compares its argument with."""
    function = owner.names.get("__getattr__", [None])[-1]
    if not isinstance(function, Function) or not function.args.args:
        return []
    scopes, argument = (build_scope(function.body), owner), function.args.args[-1].arg
    tables = (table for node in ast.walk(function) for table in _iter_lookup_tables(node, argument))
    return [name for table in tables for name in _iter_keys(table, scopes) if name.isidentifier()]


def is_getattr_exhaustive(owner: Scope) -> bool:
    """Return whether the `__getattr__` of `owner` ends with `raise` and never delegates."""
    function = owner.names.get("__getattr__", [None])[-1]
    if not isinstance(function, Function) or not list_getattr_names(owner):
        return False
    is_forwarded = any(
        isinstance(node, ast.Call) and "getattr" in get_dotted_name(node)
        for node in ast.walk(function)
    )
    return isinstance(function.body[-1], ast.Raise) and not is_forwarded


def _iter_lookup_tables(node: ast.AST, argument: str) -> Iterator[ast.expr]:
    match node:
        case ast.Compare(left=ast.Name(id=name), comparators=[table]) if name == argument:
            yield table
        case ast.Subscript(value=table, slice=ast.Name(id=name)) if name == argument:
            yield table
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[ast.Name(id=name), *_]):
            if name == argument:
                yield table
        case ast.Match(subject=ast.Name(id=name)) if name == argument:
            patterns = (child for arm in node.cases for child in ast.walk(arm.pattern))
            yield from (child.value for child in patterns if isinstance(child, ast.MatchValue))


def _iter_keys(table: ast.expr | None, scopes: tuple[Scope, ...]) -> Iterator[str]:
    match table:
        case ast.Constant(value=str(name)):
            yield name
        case ast.Dict(keys=entries):
            yield from (name for entry in entries for name in _iter_keys(entry, ()))
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
            yield from (name for item in items for name in _iter_keys(item, scopes))
        case ast.Call(args=[inner]) if get_dotted_name(table) in ("frozenset", "set", "tuple"):
            yield from _iter_keys(inner, scopes)
        case ast.Name(id=name):
            declarations = (scope.names[name][-1] for scope in scopes if name in scope.names)
            yield from _iter_keys(getattr(next(declarations, None), "value", None), ())
