"""Go types, signatures and values, normalized so that equal types have equal keys."""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from tree_sitter import Node

from devskills.describe.breaking.assignability import UNEXPORTED_KEY
from devskills.describe.breaking.comparers.go.outline import (
    Declaration,
    get_package_name,
    get_receiver_type,
)
from devskills.describe.breaking.model import (
    BASIC,
    RESULTS,
    Parameter,
    Signature,
    Symbol,
    Type,
    TypeKind,
    make_member,
    match_any_name,
)
from devskills.describe.breaking.syntax import (
    get_field,
    get_field_text,
    get_text,
    has_token,
    iter_tokens,
    list_children,
    split_words,
)

_BUILTIN_ALIASES = {"byte": "uint8", "rune": "int32"}
_BASIC_TYPES = split_words(
    "bool string int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 uintptr byte rune "
    "float32 float64 complex64 complex128"
)
_PREDECLARED = _BASIC_TYPES | {"any", "error", "comparable"}
_NO_METHODS = Symbol("type", "", "")
_BASIC_SHAPE = Symbol(BASIC, "", "")
_RESULTS_SHAPE = Symbol(RESULTS, "", "")
_EXTERNAL_SHAPE = Symbol("interface", "", "", load_external_bases=lambda: frozenset({"unknown"}))
_LITERAL_TYPES = ("slice_type", "array_type", "map_type", "channel_type", "function_type")
_ABSTRACT_KEYS = ("any", UNEXPORTED_KEY, f"* {UNEXPORTED_KEY}")
_CONCRETE_TYPE = re.compile(r"(?:time|url|tls|netip|json)\.|sql\.Null|http\.(?:Header|Cookie)")
_UNTYPED_LITERALS = {
    **dict.fromkeys(("int_literal", "float_literal", "rune_literal", "iota"), "number"),
    **dict.fromkeys(("interpreted_string_literal", "raw_string_literal"), "string"),
    **dict.fromkeys(("true", "false"), "bool"),
}


@cache
def load_standard_methods() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("standard_methods.toml").read_text("utf-8"))


class TypeReader:
    """Reads the types in one declaration.

    `find_shape` takes an import path, empty for this package, and the name of a type in it.
    """

    def __init__(
        self,
        declaration: Declaration,
        module: str,
        find_declaration: Callable[[str], Declaration | None],
        find_shape: Callable[[str, str], Symbol | None],
    ) -> None:
        self._imports = declaration.file.imports
        self._module = module
        self._find_declaration = find_declaration
        self._find_shape = find_shape
        node = declaration.node
        declared = list_children(get_field(node, "type_parameters"))
        names = (name for parameter in declared for name in list_children(parameter, "identifier"))
        self.parameters = list(map(get_text, names))
        receiver_arguments = get_text(get_receiver_type(node)).partition("[")[2]
        self._variables = {*self.parameters, *split_words(receiver_arguments)}

    def build_key(self, node: Node) -> str:
        return " ".join(iter_tokens(node, self._normalize_node))

    def read_type(self, node: Node) -> Type:
        key, text = self.build_key(node), get_text(node)
        declaration, shape = self._find_declaration(text), self._read_shape(node, key)
        # A named type and its underlying type literal are assignable to each other.
        underlying = get_field(declaration.node, "type") if declaration else None
        if underlying and underlying.type in _LITERAL_TYPES:
            literal = Type(TypeKind.NOMINAL, get_text(underlying), self.build_key(underlying))
            return Type(TypeKind.NOMINAL, text, key, [literal], shape, underlying=literal.key)
        is_interface = bool(shape and shape.kind == "interface") or node.type == "interface_type"
        is_abstract = is_interface or key in _ABSTRACT_KEYS or "_" in key.split()
        return Type(TypeKind.ABSTRACT if is_abstract else TypeKind.NOMINAL, text, key, shape=shape)

    def read_signature(self, node: Node, is_invariant: bool = False) -> Signature:
        parameters = [
            Parameter(name or get_text(type_), self.read_type(type_), variadic=is_variadic)
            for name, type_, is_variadic in _iter_parameters(get_field(node, "parameters"))
        ]
        results = list_result_types(node)
        if len(results) == 1:
            returns = self.read_type(results[0])
        else:
            text = f"({', '.join(map(get_text, results))})"
            key = " , ".join(map(self.build_key, results))
            returns = Type(TypeKind.NOMINAL, text, key, shape=_RESULTS_SHAPE)
        return Signature(parameters, returns, is_invariant=is_invariant)

    def read_constraints(self, node: Node) -> frozenset[str]:
        parameters = list_children(get_field(node, "type_parameters"))
        bounds = filter(None, (get_field(parameter, "type") for parameter in parameters))
        return frozenset(self.build_key(bound).replace(" ", "") for bound in bounds) - {"any"}

    def _read_shape(self, node: Node, key: str) -> Symbol | None:
        """Return a symbol with the method set of the type `node`, or None if it is unknown."""
        if key in _BASIC_TYPES or key == "any":
            return _BASIC_SHAPE
        if node.type in _LITERAL_TYPES:
            return _NO_METHODS
        if key in load_standard_methods() and not key.startswith("sync."):
            methods = {name: make_member(_NO_METHODS) for name in load_standard_methods()[key]}
            return Symbol("interface", key, "", load_members=lambda: methods)
        qualifier, _, name = get_text(node).removeprefix("*").rpartition(".")
        shape = self._find_shape(self._imports.get(qualifier, qualifier), name)
        may_be_interface = node.type == "qualified_type" and not _CONCRETE_TYPE.match(key)
        return shape or (_EXTERNAL_SHAPE if may_be_interface else None)

    def _normalize_node(self, node: Node) -> list[str] | None:
        match node.type:
            case "type_identifier":
                return [self._normalize_name(get_text(node))]
            case "qualified_type":
                qualifier, name = get_field_text(node, "package"), get_field_text(node, "name")
                path = self._imports.get(qualifier, qualifier)
                is_local = f"{path}/".startswith(f"{self._module}/")
                return [name if is_local else f"{get_package_name(path)}.{name}"]
            case "interface_type" if not list_children(node):
                return ["any"]
            case "function_type" | "method_elem":
                tokens = [get_field_text(node, "name") or "func", "("]
                for _, type_, is_variadic in _iter_parameters(get_field(node, "parameters")):
                    tokens.append(("..." if is_variadic else "") + self.build_key(type_))
                return [*tokens, ")", "(", *map(self.build_key, list_result_types(node)), ")"]
            case "raw_string_literal" | "interpreted_string_literal" | ";" | "\n":
                return []
        return None

    def _normalize_name(self, name: str) -> str:
        if name in self._variables:
            return "_"
        if name in _PREDECLARED or name[:1].isupper():
            return _BUILTIN_ALIASES.get(name, name)
        # Users cannot refer to an unexported name, so renaming it is compatible.
        declared = self._find_declaration(name)
        return name if declared and declared.node.type == "type_alias" else UNEXPORTED_KEY


def _iter_parameters(node: Node | None) -> Iterator[tuple[str, Node, bool]]:
    for declaration in list_children(node):
        if type_ := get_field(declaration, "type"):
            for name in list(map(get_text, list_children(declaration, "identifier"))) or [""]:
                yield name.strip("_"), type_, declaration.type.startswith("variadic")


def list_result_types(node: Node) -> list[Node]:
    result = get_field(node, "result")
    if result and result.type == "parameter_list":
        return [type_ for _, type_, _ in _iter_parameters(result)]
    return [result] if result else []


def build_value_symbol(name: str, declaration: Declaration, types: TypeReader) -> Symbol:
    value = declaration.value
    kind = "constant" if declaration.node.type == "const_spec" else "variable"
    symbol = Symbol(kind, name, declaration.file.path, member_predicate=match_any_name)
    if type_node := get_type_node(declaration):
        symbol.type = type_ = types.read_type(type_node)
        if not declaration.type and value and has_token(value, "&"):
            symbol.type = replace(
                type_, text=f"*{type_.text}", key=f"* {type_.key}", parts=(), underlying=""
            )
    elif value and value.type == "func_literal":
        symbol.signatures = [types.read_signature(value)]
    elif value and (literal := _UNTYPED_LITERALS.get(value.type)):
        symbol.type = Type(TypeKind.PRIMITIVE, literal, literal)
    return symbol


def get_type_node(declaration: Declaration) -> Node | None:
    """Return the declared type, or the `T` of a value such as `T{}` or `&T{}`."""
    value = declaration.value
    value = get_field(value, "operand") if value and has_token(value, "&") else value
    literal = value if value and value.type == "composite_literal" else None
    return declaration.type or get_field(literal, "type")
