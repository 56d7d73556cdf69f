"""Rust types, bounds and signatures, normalized so that equal types have equal keys."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from devskills.describe.breaking.comparers.rust.outline import Outline, iter_entries, split_path
from devskills.describe.breaking.model import Parameter, Signature, Type, TypeKind, TypeRules
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    iter_tokens,
    list_children,
)


class Alias(NamedTuple):
    key: str
    """The aliased type. Empty for a type that is no alias but has default type arguments."""
    parameters: Sequence[str] = ()
    defaults: Sequence[str] = ()
    """The defaults of the last `parameters`."""


_STANDARD_ALIASES = {
    "io::Result": Alias("Result < T , io::Error >", ["T"]),
    **{
        f"NonZero{signedness.upper()}{size}": Alias(f"NonZero < {signedness}{size} >")
        for signedness in "ui"
        for size in ("8", "16", "32", "64", "128", "size")
    },
    "fmt::Result": Alias("Result < ( ) , fmt::Error >"),
}
_MAX_EXPANSIONS = 20
_STATIC = "'static"
_CLOSURE = re.compile(r"Fn(?:Mut|Once)?(\(.*?\))")
_TRAIT_TYPE = re.compile(r"(.*?)\b(?:dyn|impl) (.*)")
_AUTO_TRAITS = {"Send", "Sync", "Unpin"}
# The standard traits, each with the traits that it implies.
_IMPLIED_TRAITS = {
    **dict.fromkeys(("Send", "Sync", "Unpin", "Clone", "Debug", "Default", "Hash"), ""),
    **dict.fromkeys(("PartialEq", "FnOnce", "ToString", "Read", "Write", "Seek"), ""),
    "Copy": "Clone",
    "Display": "ToString",
    "Eq": "PartialEq",
    "PartialOrd": "PartialEq",
    "Ord": "Eq PartialOrd PartialEq",
    "FnMut": "FnOnce",
    "Fn": "FnMut FnOnce",
    "BufRead": "Read",
}


class RustRules(TypeRules):
    def __init__(self, find_alias: Callable[[str], Alias | None]) -> None:
        self._find_alias = find_alias

    def expand_aliases(self, key: str) -> str:
        """Also removes the type arguments that equal their default."""
        tokens, index, expansion_count = key.split(), 0, 0
        while index < len(tokens) and expansion_count < _MAX_EXPANSIONS:
            name = tokens[index]
            alias = _STANDARD_ALIASES.get(name) or self._find_alias(name)
            arguments, end = _parse_arguments(tokens, index + 1)
            expansion = _expand_alias(name, alias, arguments).split() if alias else []
            if expansion:
                tokens[index:end] = expansion
                expansion_count += 1
            if not expansion or expansion[0] == name:  # otherwise it may be an alias too
                index += 1
        return " ".join(tokens)

    def is_mismatch(self, source: str, target: str) -> bool:
        if not (expected := _TRAIT_TYPE.fullmatch(target)):
            return super().is_mismatch(source, target)
        if not (actual := _TRAIT_TYPE.fullmatch(source)):
            return False
        return actual[1] == expected[1] and _is_trait_mismatch(actual[2], expected[2])

    def is_stricter(self, old: frozenset[str], new: frozenset[str], added: list[str]) -> bool:
        if _has_different_closure(old, new):
            return True
        traits = _get_trait_names(old) - {_STATIC}
        # A non-standard trait may have `'static` as a supertrait bound.
        implied = {name for trait in traits for name in _IMPLIED_TRAITS.get(trait, _STATIC).split()}
        required = _get_trait_names(added) - implied
        if not (removed := _get_trait_names(old - new) - {_STATIC}):
            return bool(required)
        # A bound that replaces another may be the weaker one, unless both are standard.
        is_standard = removed <= _IMPLIED_TRAITS.keys()
        return is_standard and not (required - traits).isdisjoint(_IMPLIED_TRAITS)


def _is_trait_mismatch(source: str, target: str) -> bool:
    """Return whether an auto trait of `target` is missing, or the trait's arguments differ."""
    if _AUTO_TRAITS.intersection(target.split()).difference(source.split()):
        return source.split()[0] == target.split()[0]
    actual, expected = (key.partition(" + ")[0].rstrip(" >)").split() for key in (source, target))
    is_concrete = {"_", "impl", "dyn"}.isdisjoint(actual[1:] + expected[1:])
    return is_concrete and actual[0] == expected[0] and actual != expected and len(expected) > 1


def _get_trait_names(bounds: Iterable[str]) -> set[str]:
    return {re.split(r"[<(]", bound)[0] for bound in bounds}


def _has_different_closure(old: frozenset[str], new: frozenset[str]) -> bool:
    """Return whether the parameters of the only closure bound differ."""
    before = [match[1] for match in map(_CLOSURE.match, old) if match]
    after = [match[1] for match in map(_CLOSURE.match, new) if match]
    if len(before) != 1 or len(after) != 1:
        return False
    return before != after and before[0].count("_") >= after[0].count("_")


def _expand_alias(name: str, alias: Alias, arguments: list[str]) -> str:
    required_count = len(alias.parameters) - len(alias.defaults)
    if not alias.key:
        optional = zip(arguments[required_count:], alias.defaults, strict=False)
        is_default = all(argument in ("_", default) for argument, default in optional)
        return _apply_arguments(name, arguments[:required_count] if is_default else arguments)
    if not alias.parameters:
        return _apply_arguments(alias.key, arguments)
    if not required_count <= len(arguments) <= len(alias.parameters):
        return ""
    all_arguments = [*arguments, *alias.defaults[len(arguments) - required_count :]]
    bindings = dict(zip(alias.parameters, all_arguments, strict=True))
    return " ".join(bindings.get(token, token) for token in alias.key.split())


def _apply_arguments(name: str, arguments: list[str]) -> str:
    return f"{name} < {' , '.join(arguments)} >" if arguments else name


def _parse_arguments(tokens: list[str], start: int) -> tuple[list[str], int]:
    """Return the type arguments that begin at `start`, and the index after them."""
    if tokens[start : start + 1] != ["<"]:
        return [], start
    arguments, depth = [""], 0
    for index in range(start, len(tokens)):
        depth += (tokens[index] in ("<", "(", "[")) - (tokens[index] in (">", ")", "]"))
        if depth == 0:
            return [argument.strip() for argument in arguments], index + 1
        if depth == 1 and tokens[index] == ",":
            arguments.append("")
        elif index > start:
            arguments[-1] += f" {tokens[index]}"
    return [], start


# Each pair is a type pattern and the type that it coerces to.
_COERCIONS = (
    (r"^& mut ", "& "),
    (r"^& String$", "& str"),
    (r"^& PathBuf$", "& Path"),
    (r"^& Vec < (.*) >$", r"& [ \1 ]"),
    (r"^& Box < (.*) >$", r"& \1"),
    (r"^& \[ (.*) ; \w+ \]$", r"& [ \1 ]"),
)
_RECEIVERS = {"self": ["& self"], "& mut self": ["& self"]}
_ANY_IMPLEMENTOR = re.compile(r"(?s)impl\b.*|\(impl [^,]*\)")
_BOUND_LIST_TYPES = ("abstract_type", "bounded_type")


class TypeReader:
    """Reads the types of one item. `scopes` are the item and its enclosing `impl` or trait."""

    def __init__(
        self, outline: Outline, scopes: Sequence[Node], keep_variables: bool = False
    ) -> None:
        self._outline = outline
        declared = (parameter for scope in scopes for parameter in list_type_parameters(scope))
        names = {get_field_text(parameter, "name") for parameter in declared}
        self.variables = set() if keep_variables else names
        self_types = (get_field(scope, "type") for scope in scopes if scope.type == "impl_item")
        self._self_type = next(self_types, None)

    @cached_property
    def _self_key(self) -> str:
        return self.build_key(self._self_type) if self._self_type else "Self"

    def build_key(self, node: Node, is_argument: bool = False) -> str:
        def normalize_part(part: Node) -> list[str] | None:
            may_be_impl = part.type in (*_BOUND_LIST_TYPES, "tuple_type")
            is_generic = may_be_impl and _ANY_IMPLEMENTOR.fullmatch(get_text(part))
            return ["_"] if is_argument and is_generic else self._normalize_node(part)

        key = " ".join(iter_tokens(node, normalize_part))
        # Remove the separators that remain after lifetimes are omitted.
        key = re.sub(r"(?<=<)(?: ,)+|(?: [,+])+(?= [>)]|$)", "", key)
        key = key.replace(" < >", "").replace(" :: <", " <")
        if self._self_type is None or node == self._self_type:
            return key
        return re.sub(rf"(?<!\S){re.escape(self._self_key)}(?!\S| <)", "Self", key)

    def read_type(self, node: Node, is_argument: bool = False) -> Type:
        key = self.build_key(node, is_argument)
        tokens = key.split()
        is_abstract = "impl" in tokens or (is_argument and ("_" in tokens or "dyn" in tokens))
        coerced = {re.sub(pattern, replacement, key) for pattern, replacement in _COERCIONS}
        expanded_key = key.replace("Self", self._self_key) if "Self" in tokens else key
        equivalents = [Type(TypeKind.NOMINAL, text, text) for text in {*coerced, expanded_key}]
        kind = TypeKind.ABSTRACT if is_abstract else TypeKind.NOMINAL
        # Resolving `<A as Trait>::Output` requires a type checker.
        kind = TypeKind.OPAQUE if " as " in get_text(node) else kind
        return Type(kind, get_text(node), key, equivalents, underlying=expanded_key)

    def read_signature(self, node: Node, is_invariant: bool) -> Signature:
        parameters = []
        for declared, _ in iter_entries(get_field(node, "parameters")):
            name = get_field_text(declared, "pattern").removeprefix("mut ").lstrip("_")
            if declared.type == "self_parameter":
                key = self.build_key(declared).removeprefix("mut ")
                coerced = [Type(TypeKind.NOMINAL, text, text) for text in _RECEIVERS.get(key, ())]
                receiver = Type(TypeKind.NOMINAL, get_text(declared), key, coerced)
                parameters.append(Parameter("self", receiver))
            elif type_ := get_field(declared, "type"):
                parameters.append(Parameter(name or get_text(type_), self.read_type(type_, True)))
        result = get_field(node, "return_type")
        returns = self.read_type(result) if result else Type(TypeKind.NOMINAL, "()", "( )")
        is_async = "async" in get_text(find_child(node, "function_modifiers"))
        if future := re.match(r"impl Future < Output = (.*) >(?: \+ \w+)*$", returns.key):
            returns, is_async = Type(TypeKind.NOMINAL, returns.text, future[1]), True
        return Signature(parameters, returns, is_async, is_invariant=is_invariant)

    def read_bounds(self, scopes: Sequence[Node]) -> frozenset[str]:
        """Return the bounds in `scopes`, whether inline, in `where` or as `impl Trait`."""
        nodes = (bound for scope in scopes for bound in _iter_bounds(scope))
        keys = (_STATIC if get_text(node) == _STATIC else self.build_key(node) for node in nodes)
        required = (key for key in keys if key and key != "Sized" and key[0] != "?")
        return frozenset(map(format_key, required))

    def _normalize_node(self, node: Node) -> list[str] | None:
        match node.type:
            case "lifetime" | "use_bounds":
                return []
            case "higher_ranked_trait_bound":
                return [self.build_key(get_field(node, "type") or node.children[-1])]
            case "type_identifier" | "identifier" | "scoped_type_identifier" | "scoped_identifier":
                if get_text(node)[0] == "<":
                    return [self._normalize_name(("_", get_field_text(node, "name")))]
                return [self._normalize_name(split_path(node))]
        return None

    def _normalize_name(self, path: tuple[str, ...]) -> str:
        if len(path) == 1 and path[0] in self.variables:
            return "_"
        if uses := self._outline.uses.get(path[0]):
            path = uses[0].path + path[1:]
        # Only the last segment is stable across import changes; `io` and `fmt` reuse common names.
        is_ambiguous = path[-2:-1] in (("io",), ("fmt",)) and path[-1] in ("Result", "Error")
        return "::".join(path[-2:]) if is_ambiguous else path[-1]


def list_type_parameters(node: Node) -> list[Node]:
    return list_children(get_field(node, "type_parameters"), "type_parameter", "const_parameter")


def format_key(key: str) -> str:
    return re.sub(r" ?([<(\[&]) ?| (?=[>),\]])", r"\1", key)


def _iter_bounds(scope: Node) -> Iterator[Node]:
    predicates = list_children(find_child(scope, "where_clause"))
    for owner in (scope, *list_type_parameters(scope), *predicates):
        yield from list_children(get_field(owner, "bounds"))
    pending = list_children(get_field(scope, "parameters"))
    for node in pending:
        if node.type in _BOUND_LIST_TYPES and get_text(node).startswith("impl"):
            yield from _split_bounds(node)
        else:
            pending += list_children(node)


def _split_bounds(node: Node) -> list[Node]:
    """Return the traits of `impl A + B`."""
    if node.type not in _BOUND_LIST_TYPES:
        return [node]
    return [bound for part in list_children(node) for bound in _split_bounds(part)]
