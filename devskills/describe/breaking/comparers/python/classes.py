"""Converts Python classes to symbols, with their inherited members."""

import ast
import builtins
import collections.abc
import enum
import importlib
import io
import re
import typing
from collections.abc import Callable
from functools import cached_property, partial
from types import FunctionType

from devskills.describe.breaking.comparers.python.functions import build_function_symbol
from devskills.describe.breaking.comparers.python.outline import (
    Function,
    build_scope,
    get_decorator_names,
    is_getattr_exhaustive,
    iter_instance_attributes,
    list_getattr_names,
)
from devskills.describe.breaking.comparers.python.records import (
    RECORD_DECORATORS,
    has_before_validator,
    is_frozen,
    is_record,
    iter_model_fields,
    iter_record_fields,
)
from devskills.describe.breaking.model import (
    WRITABLE,
    ApiChange,
    Member,
    Parameter,
    Signature,
    Symbol,
    make_member,
    make_unknown_member,
    make_unknown_symbol,
    match_any_name,
)
from devskills.formats.python_source import evaluate_literal, get_dotted_name, get_unqualified_name

_CONTAINERS = (collections.abc.Mapping, collections.abc.MutableSequence, collections.abc.Set)
_MARKER_BASES = frozenset({"Generic", "Protocol", "ABC", "TypedDict", "NamedTuple", "object"})
# Modules that are safe to import, and whose classes do not dispatch by name, as to `visit_*`.
_INSPECTED_MODULES = frozenset(
    {"argparse", "asyncio", "configparser", "contextlib", "datetime", "decimal", "json", "logging"}
    | {"http.client", "http.cookiejar", "logging.handlers", "queue", "string", "threading"}
)


def _normalize_base_name(dotted_name: str) -> str:
    """Keep the module of `dotted_name` only if it is in `_INSPECTED_MODULES`."""
    module, _, name = dotted_name.rpartition(".")
    return dotted_name if module in _INSPECTED_MODULES else name


def _may_provide_member(base: str, name: str) -> bool:
    """Return whether the external class `base` may have the member `name`."""
    if base == "BaseModel":
        return name.startswith("model_") or name in ("dict", "json", "copy", "schema", "Config")
    stdlib_class = _find_stdlib_class(base)
    initializers = (vars(cls).get("__init__") for cls in getattr(stdlib_class, "__mro__", ()))
    codes = (function.__code__ for function in initializers if isinstance(function, FunctionType))
    return stdlib_class is not None and (
        hasattr(stdlib_class, name) or any(name in code.co_names for code in codes)
    )


def _is_unknown_base(base: str) -> bool:
    return base not in _MARKER_BASES and base != "BaseModel" and _find_stdlib_class(base) is None


def _find_stdlib_class(name: str) -> object:
    module, _, last = name.rpartition(".")
    if module:
        return getattr(importlib.import_module(module), last, None)
    for namespace in (builtins, collections.abc, collections, enum, io, typing):
        if (candidate := getattr(namespace, name, None)) is not None:
            return getattr(candidate, "__origin__", candidate)
    return None


def _list_collection_methods(base: str) -> list[str]:
    """Return the attributes of `base` if it is a container such as `dict` or `Mapping`."""
    stdlib_class = _find_stdlib_class(base)
    is_container = isinstance(stdlib_class, type) and issubclass(stdlib_class, _CONTAINERS)
    return dir(stdlib_class) if is_container else []


# Special methods whose removal is observable; `object` provides `__repr__`, `__eq__` and others.
_PROTOCOL_METHOD = re.compile(
    r"__(?:call|iter|next|len|getitem|setitem|delitem|enter|exit|aenter|aexit|aiter|anext|await"
    r"|add|sub|mul|truediv|or|and|lt|le|gt|ge|int|float|fspath)__"
)
_TRANSPARENT_DECORATORS = RECORD_DECORATORS | {"final", "runtime_checkable", "deprecated", "unique"}


class Class(Symbol):
    def __init__(self, node: ast.ClassDef, path: str, resolve: Callable[[str], Symbol]) -> None:
        """`resolve` takes a dotted name in the module that declares the class."""
        super().__init__("class", node.name, path, closed=True)
        self._node = node
        self._resolve_name = resolve
        self._scope = build_scope(node.body)
        self.load_members = self._load_members
        self.member_predicate = self._may_have_dynamic_member
        self.load_external_bases = lambda: frozenset(filter(_is_unknown_base, self._base_names))

    @cached_property
    def _parents(self) -> list[Symbol]:
        return [self._resolve_name(get_dotted_name(base)) for base in self._node.bases]

    @cached_property
    def _mro(self) -> list[Class]:
        """This class, then its ancestors in the repository, each after all its subclasses."""
        order: list[Class] = []

        def visit_class(current: Class, seen: set[Class]) -> None:
            seen.add(current)
            for parent in reversed(current._parents):
                if isinstance(parent, Class) and parent not in seen:
                    visit_class(parent, seen)
            order.append(current)

        visit_class(self, set())
        return order[::-1]

    @cached_property
    def _base_names(self) -> set[str]:
        """The names of the ancestors that are declared outside the repository."""
        bases = (base for ancestor in self._mro for base in ancestor._parents)
        return {_normalize_base_name(base.name) for base in bases if not isinstance(base, Class)}

    @cached_property
    def _declared_members(self) -> dict[str, Member]:
        members = {
            name: Member(partial(self._read_member, name), _is_public(name))
            for name in self._scope.names
        }
        for node in self._scope.names.get("__init__", ()):
            for name in iter_instance_attributes(node) if isinstance(node, Function) else ():
                label = f"{self.name}.{name}"
                attribute = Symbol("attribute", label, self.path, capabilities=WRITABLE)
                members.setdefault(name, make_member(attribute, _is_public(name)))
        return members

    def _load_members(self) -> dict[str, Member]:
        bases = sorted(self._base_names)
        names = [name for base in bases for name in _list_collection_methods(base)]
        names += [name for ancestor in self._mro for name in list_getattr_names(ancestor._scope)]
        members = {
            name: make_unknown_member(f"{self.name}.{name}", self.path)
            for name in filter(_is_public, names)
        }
        for ancestor in reversed(self._mro):
            members |= ancestor._declared_members
        members["__init__"] = Member(self._read_constructor)
        return members

    def _read_member(self, name: str) -> Symbol:
        declarations = self._scope.names[name]
        last, label = declarations[-1], f"{self.name}.{name}"
        if isinstance(last, Function):
            functions = [node for node in declarations if isinstance(node, Function)]
            method = build_function_symbol(functions, name, self.path, self.name)
            # A protocol is implemented without inheritance, so every method is required.
            if self._is_protocol:
                method.required = True
            return method
        if isinstance(last, ast.ClassDef):
            nested = Class(last, self.path, self._resolve_name)
            nested.is_incidental = name in ("Meta", "Config")
            return nested
        value = getattr(last, "value", None)
        may_be_method = isinstance(value, ast.Name | ast.Attribute | ast.Call | ast.Lambda)
        if may_be_method and isinstance(last, ast.Assign):
            return Symbol(
                "member", label, self.path, capabilities=WRITABLE, member_predicate=match_any_name
            )
        capabilities = {} if is_frozen(self._node) else WRITABLE
        required = isinstance(last, ast.AnnAssign) and self._is_required_key(last)
        return Symbol("attribute", label, self.path, required=required, capabilities=capabilities)

    def _is_required_key(self, node: ast.AnnAssign) -> bool:
        if "TypedDict" not in self._base_names:
            return False
        annotation = ast.unparse(node.annotation)
        is_total = all(evaluate_literal(item.value) is not False for item in self._node.keywords)
        return "NotRequired[" not in annotation and (is_total or "Required[" in annotation)

    def _read_constructor(self) -> Symbol:
        label = f"{self.name}.__init__"
        if self._is_plain_model:
            nodes = [ancestor._node for ancestor in reversed(self._mro)]
            fields = {field.name: field for node in nodes for field in iter_model_fields(node)}
            ignored = Parameter("**data", positional=False, keyword=True, variadic=True)
            return Symbol("method", label, self.path, [Signature([*fields.values(), ignored])])
        for ancestor in self._mro:
            members = ancestor._declared_members
            if declared := members.get("__init__") or members.get("__new__"):
                return declared.symbol
            if is_record(ancestor._node):
                if not self._base_names <= _MARKER_BASES:
                    break
                nodes = [cls._node for cls in reversed(ancestor._mro) if is_record(cls._node)]
                fields = {field.name: field for node in nodes for field in iter_record_fields(node)}
                return Symbol("method", label, self.path, [Signature(list(fields.values()))])
            if not all(isinstance(base, Class) or _is_marker(base) for base in ancestor._parents):
                break
        else:
            if not self._is_generated and "TypedDict" not in self._base_names:
                return Symbol("method", label, self.path, [Signature([])])
        return make_unknown_symbol(label, self.path)

    @property
    def _is_plain_model(self) -> bool:
        """Whether this is a pydantic model whose constructor depends only on its fields."""
        return self._base_names - _MARKER_BASES == {"BaseModel"} and not any(
            "__init__" in ancestor._declared_members or has_before_validator(ancestor._node)
            for ancestor in self._mro
        )

    @property
    def _is_protocol(self) -> bool:
        """Empty method bodies distinguish `typing.Protocol` from `asyncio.Protocol`."""
        last_statements = (node.body[-1] for node in self._node.body if isinstance(node, Function))
        return "Protocol" in map(get_unqualified_name, self._node.bases) and all(
            isinstance(statement, ast.Pass | ast.Raise)
            or (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
            for statement in last_statements
        )

    @property
    def _is_generated(self) -> bool:
        """Whether a decorator or a metaclass may add members."""
        return any(
            get_decorator_names(ancestor._node) - _TRANSPARENT_DECORATORS
            or any(
                get_unqualified_name(keyword.value) not in ("", "ABCMeta")
                for keyword in ancestor._node.keywords
            )
            for ancestor in self._mro
        )

    def _may_have_dynamic_member(self, name: str) -> bool:
        if any(_may_provide_member(base, name) for base in self._base_names - _MARKER_BASES):
            return True
        if name in ("__lt__", "__le__", "__gt__", "__ge__") and self._node.decorator_list:
            return True
        scopes = (cls._scope for cls in self._mro if "__getattr__" in cls._declared_members)
        if not all(map(is_getattr_exhaustive, scopes)):
            return True
        return any(name in ancestor._assigned_attributes for ancestor in self._mro)

    @cached_property
    def _assigned_attributes(self) -> set[str]:
        """The attributes that any method assigns. Computed only when a member is missing."""
        return {
            node.attr
            for node in ast.walk(self._node)
            if isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and get_dotted_name(node.value) in ("self", "cls")
        }

    def record_exception_bases(self) -> Class:
        """Make the ancestors of an exception its capabilities, since `except` clauses name them."""
        bases = map(_find_stdlib_class, self._base_names)
        errors = [cls for cls in bases if isinstance(cls, type) and issubclass(cls, BaseException)]
        names = {ancestor.__name__ for error in errors for ancestor in error.__mro__[:-2]}
        names |= {cls.name for cls in self._mro[1:] if errors and _is_public(cls.name)}
        self.capabilities = {
            name: ApiChange(f"it no longer derives from `{name}`", f"Catch `{self.name}` by name.")
            for name in sorted(names)
        }
        return self


def _is_public(name: str) -> bool:
    return not name.startswith("_") or bool(_PROTOCOL_METHOD.fullmatch(name))


def _is_marker(base: Symbol) -> bool:
    return _normalize_base_name(base.name) in _MARKER_BASES
