"""Converts Python functions, methods and annotations to symbols and types."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from devskills.describe.breaking.assignability import list_alternatives
from devskills.describe.breaking.comparers.python.outline import Function, get_decorator_names
from devskills.describe.breaking.model import (
    WRITABLE,
    ApiChange,
    Parameter,
    Signature,
    Symbol,
    Type,
    TypeKind,
    make_unknown_symbol,
)
from devskills.formats.python_source import get_unqualified_name

_UNRELATED_BUILTINS = ("str", "bytes", "list", "dict", "set", "tuple")
_FLOAT = Type(TypeKind.PRIMITIVE, "float", "float")
_INT = Type(TypeKind.PRIMITIVE, "int", "int", [_FLOAT])
_BUILTIN_TYPES = {
    **{name: Type(TypeKind.PRIMITIVE, name, name) for name in _UNRELATED_BUILTINS},
    "float": _FLOAT,
    "int": _INT,
    "bool": Type(TypeKind.PRIMITIVE, "bool", "bool", [_INT, _FLOAT]),
}
_NONE = Type(TypeKind.PRIMITIVE, "None", "None")
_TRANSPARENT_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "abstractmethod", "overload", "override", "final"}
    | {"deprecated", "cache", "lru_cache", "wraps", "no_type_check"}
)
_ACCESSORS = frozenset({"setter", "getter", "deleter"})
_STATIC = {"class": ApiChange("it now needs an instance", "Call it on an instance of the class.")}


def _read_annotation(node: ast.expr | None) -> Type | None:
    if node is None or isinstance(node, ast.Constant):
        return None
    options = list_alternatives(_read_type(node))
    text = " | ".join(option.text for option in options)
    return Type(TypeKind.UNION, text, parts=options, is_advisory=True)


def _read_type(node: ast.expr) -> Type:
    name = get_unqualified_name(node)
    match node:
        case ast.Constant(value=None):
            return _NONE
        case ast.BinOp(left=left, right=right):
            return Type(TypeKind.UNION, "", parts=[_read_type(left), _read_type(right)])
        case ast.Subscript(slice=inner) if name in ("Optional", "Union"):
            options = list(map(_read_type, inner.elts if isinstance(inner, ast.Tuple) else [inner]))
            if name == "Optional":
                options.append(_NONE)
            return Type(TypeKind.UNION, "", parts=options)
    return _BUILTIN_TYPES.get(name.lower()) or Type(TypeKind.OPAQUE, name)


def build_function_symbol(nodes: Sequence[Function], name: str, path: str, owner: str) -> Symbol:
    """`nodes` all define `name`: overloads, accessors, or one definition per platform."""
    decorators = {decorator for node in nodes for decorator in get_decorator_names(node)}
    label = f"{owner}.{name}" if owner else name
    is_abstract = bool(decorators & {"abstractmethod", "abstractproperty"})
    is_required = is_abstract or (None if isinstance(nodes[-1].body[-1], ast.Raise) else False)
    is_property = any(decorator.lower().endswith("property") for decorator in decorators)
    if is_property or decorators & _ACCESSORS:
        is_settable = "setter" in decorators or "property" not in decorators
        capabilities = WRITABLE if is_settable else {}
        symbol = Symbol("property", label, path, capabilities=capabilities, required=is_required)
        symbol.deprecated = any(map(_is_deprecated, nodes))
        return symbol
    if decorators & {"command", "group", "fixture"}:
        return make_unknown_symbol(label, path)
    implementations = [node for node in nodes if "overload" not in get_decorator_names(node)]
    is_bound = bool(owner) and "staticmethod" not in decorators
    wrappers = frozenset(decorators - _TRANSPARENT_DECORATORS)
    return Symbol(
        "method" if owner else "function",
        label,
        path,
        [_read_signature(node, is_bound, wrappers) for node in implementations[-1:] or nodes],
        required=is_required,
        is_incidental=_is_disabled_operator(nodes[-1]),
        capabilities=_STATIC if decorators & {"staticmethod", "classmethod"} else {},
    )


def _is_disabled_operator(node: Function) -> bool:
    """Return whether `node` is a special method that only raises `TypeError`, as if absent."""
    statements = node.body[1:] if ast.get_docstring(node) else node.body
    match statements:
        case [ast.Raise(exc=ast.expr() as error)] if get_unqualified_name(error) == "TypeError":
            return node.name.startswith("__") and node.name not in ("__init__", "__new__")
    return False


def _read_signature(node: Function, is_bound: bool, wrappers: frozenset[str]) -> Signature:
    arguments = node.args
    # The interpreter passes the arguments of special methods by position.
    is_special = node.name.startswith("__") and node.name not in ("__init__", "__new__", "__call__")
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = []
    for argument, default in zip(positional, defaults, strict=True):
        is_keyword = argument in arguments.args and not is_special and argument.arg[:2] != "__"
        parameter = build_parameter(argument.arg, default, argument.annotation)
        parameters.append(parameter._replace(keyword=is_keyword))
    if is_bound:
        parameters = parameters[1:]
    if arguments.vararg:
        parameters.append(Parameter(f"*{arguments.vararg.arg}", variadic=True))
    parameters += [
        build_parameter(argument.arg, default, argument.annotation)._replace(positional=False)
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    if arguments.kwarg:
        name = f"**{arguments.kwarg.arg}"
        parameters.append(Parameter(name, positional=False, keyword=True, variadic=True))
    return Signature(
        parameters,
        _read_annotation(node.returns),
        is_async=_is_async(node, wrappers),
        wrappers=wrappers,
        deprecated=_is_deprecated(node),
        reads_keyword=lambda name: (
            name in (getattr(item, "value", None) for item in ast.walk(node))
        ),
        load_keywords=partial(_iter_read_keywords, node),
    )


def _iter_read_keywords(node: Function) -> Iterator[str]:
    """Yield the literal keys that `node` reads from its `**kwargs`."""
    kwargs_name = node.args.kwarg.arg if node.args.kwarg else None
    for child in ast.walk(node):
        match child:
            case (
                ast.Call(
                    func=ast.Attribute(value=ast.Name(id=owner), attr="pop" | "get"),
                    args=[ast.Constant(value=str(name)), *_],
                )
                | ast.Subscript(
                    value=ast.Name(id=owner), slice=ast.Constant(value=str(name)), ctx=ast.Load()
                )
            ) if owner == kwargs_name:
                yield name


def _is_deprecated(node: Function) -> bool:
    calls = (statement.value for statement in node.body[:3] if isinstance(statement, ast.Expr))
    names = map(get_unqualified_name, (*node.decorator_list, *calls))
    is_documented = "\n.. deprecated::" in f"\n{ast.get_docstring(node)}"
    return is_documented or any(name == "warn" or "deprecat" in name for name in names)


def _is_async(node: Function, wrappers: frozenset[str]) -> bool | None:
    if isinstance(node, ast.AsyncFunctionDef):
        return True
    return_type = ast.unparse(node.returns) if node.returns else ""
    may_be_awaitable = re.search("Awaitable|Coroutine|Async|Future", return_type)
    return None if may_be_awaitable or "coroutine" in wrappers else False


def build_parameter(
    name: str, default: ast.expr | None, annotation: ast.expr | None = None
) -> Parameter:
    is_literal = isinstance(default, ast.Constant) and default.value not in (None, ...)
    text = ast.unparse(default) if default and is_literal else None
    type_ = _read_annotation(annotation)
    return Parameter(name, type_, optional=default is not None, keyword=True, default=text)
