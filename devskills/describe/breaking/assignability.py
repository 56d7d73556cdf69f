"""Assignability of one type to another, under structural and under nominal typing."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from devskills.describe.breaking.model import (
    BASIC,
    OBJECT,
    RESULTS,
    Symbol,
    Type,
    TypeKind,
    TypeRules,
    Variance,
)

MAX_ALIAS_DEPTH = 12
UNEXPORTED_KEY = "unexported"
"""The key of every type whose name is not exported."""
NOMINAL_KINDS = (TypeKind.NOMINAL, TypeKind.ABSTRACT)
TUPLE_PREFIX = "tuple of "
_CONTAINER_MEMBERS = {"length", "then", "catch", "finally"}
_UNRESOLVED_KINDS = (TypeKind.OPAQUE, TypeKind.REFERENCE)
_SCALAR_KINDS = (TypeKind.PRIMITIVE, TypeKind.LITERAL)
_UNKNOWN = Type(TypeKind.ANY, "unknown", "unknown")

type Tristate = bool | None
"""None if neither result can be proved."""


def list_alternatives(type_: Type, depth: int = 0) -> list[Type]:
    """Return the members of the union `type_`, with references resolved."""
    if type_.cached_alternatives is None:
        if depth < MAX_ALIAS_DEPTH and type_.expand and type_.resolved:
            type_.cached_alternatives = list_alternatives(type_.resolved, depth + 1)
        elif type_.kind is TypeKind.UNION:
            flattened = chain.from_iterable(list_alternatives(part, depth) for part in type_.parts)
            type_.cached_alternatives = list(dict.fromkeys(flattened))
        else:
            return [type_]
    return type_.cached_alternatives


def get_single_shape(type_: Type) -> Symbol | None:
    options = list_alternatives(type_)
    return options[0].shape if len(options) == 1 and options[0].kind is TypeKind.SHAPE else None


class Assignability(NamedTuple):
    """Structural assignability for one type change. For `Variance.OUT`, `new` is the source."""

    old: Type
    new: Type
    variance: Variance
    depth: int = 0

    def is_assignable_to_any(self, source: Type, options: Sequence[Type]) -> Tristate:
        if self.depth == MAX_ALIAS_DEPTH:
            return None
        overall: Tristate = False
        for option in options:
            result = self._is_assignable(source, option)
            if result:
                return True
            overall = None if result is None else overall
        return overall

    def _is_union_assignable(self, source: Type, target: Type) -> Tristate:
        inner, options = self._replace(depth=self.depth + 1), list_alternatives(target)
        if is_discarded(options):
            return True
        results = {inner.is_assignable_to_any(part, options) for part in list_alternatives(source)}
        return False if False in results else None if None in results else True

    def _is_assignable(self, source: Type, target: Type) -> Tristate:
        kinds, is_output = (source.kind, target.kind), self.variance is Variance.OUT
        if target.kind is TypeKind.ANY:
            # Code that compiled with `any` needs a check or a cast with `unknown`.
            return (self.variance, source.key, target.key) != (Variance.OUT, "unknown", "any")
        if source.kind in _UNRESOLVED_KINDS or target.kind in _UNRESOLVED_KINDS:
            return False if self._is_provable_mismatch(source, target) else None
        if source.kind is TypeKind.ANY and (target.kind is not TypeKind.VARIABLE or is_output):
            return False if source.key == "unknown" or self.variance is Variance.IN else None
        if TypeKind.VARIABLE in kinds:
            return self._compare_type_variable(source, target)
        if source.key == target.key:
            return self._compare_same_key(source, target)
        if source.kind in _SCALAR_KINDS:
            return any(part.key == target.key for part in source.parts)
        if source.key.startswith(TUPLE_PREFIX) and target.key.startswith(TUPLE_PREFIX):
            # Destructuring a returned tuple ignores appended elements.
            lengths = [int(type_.key.removeprefix(TUPLE_PREFIX)) for type_ in (source, target)]
            return None if lengths[0] > lengths[1] and is_output else False
        # A class may extend another, and may match an object type structurally.
        if target.kind in _SCALAR_KINDS or kinds == (TypeKind.NOMINAL, TypeKind.NOMINAL):
            return False
        if TypeKind.ABSTRACT in kinds or (source.shape and source.shape.external_bases):
            return None
        if target.key == OBJECT and target.shape:
            if source.kind is not TypeKind.CONTAINER:
                return None
            return None if target.shape.members.keys() <= _CONTAINER_MEMBERS else False
        return None if target.key == "array" and source.key.startswith(TUPLE_PREFIX) else False

    def _is_provable_mismatch(self, source: Type, target: Type) -> bool:
        """Detect a mismatch of unresolved output types from their text, as in `X` to `X | null`."""
        if self.variance is not Variance.OUT:
            return False
        if source.key in ("null", "undefined"):
            return any(option.text == target.text for option in list_alternatives(self.new))
        if source.key == "void":
            may_be_void = re.search("Void|Promise|Result|Return", target.text)
            return target.text.isalnum() and not may_be_void
        is_unwrapped = target.kind is TypeKind.CONTAINER and target.parts[0].text == source.text
        return is_unwrapped and len(list_alternatives(self.old)) == 1

    def _compare_same_key(self, source: Type, target: Type) -> Tristate:
        if source.kind not in _SCALAR_KINDS and source.parts and target.parts:
            return self._is_union_assignable(source.parts[0], target.parts[0]) and None
        # An object type that replaces exactly one other is compared by `compare_symbols`.
        is_input = source.key == OBJECT and self.variance is not Variance.OUT and not self.depth
        if is_input and source.shape and target.shape and self._has_fewer_objects():
            return self._compare_members(source.shape, target.shape)
        return True

    def _has_fewer_objects(self) -> bool:
        before, after = (
            sum(option.key == OBJECT for option in list_alternatives(type_))
            for type_ in (self.old, self.new)
        )
        return after < before

    def _compare_members(self, source: Symbol, target: Symbol) -> Tristate:
        for name, member in target.members.items():
            expected, actual = member.symbol, source.members.get(name)
            is_missing = not actual and expected.required
            if is_missing and not (source.external_bases or source.may_have_member(name)):
                return False
            type_ = actual.symbol.type if actual else None
            if type_ and expected.type and self._is_union_assignable(type_, expected.type) is False:
                return False
        return None

    def _compare_type_variable(self, source: Type, target: Type) -> Tristate:
        if source.kind is target.kind:
            return source.key == target.key or None
        if target.kind is TypeKind.VARIABLE:
            if self._is_inferred(target):
                return self._is_union_assignable(source, target.parts[0]) if target.parts else True
            return False if self._is_shared_variable(target) else None
        if self._is_shared_variable(source) or self._is_inferred(source):
            return self._is_union_assignable(source.parts[0] if source.parts else _UNKNOWN, target)
        return None

    def _is_inferred(self, variable: Type) -> bool:
        """Return whether `variable` is inferred from the arguments of each call."""
        return variable.is_per_call and self.variance is Variance.IN

    def _is_shared_variable(self, variable: Type) -> bool:
        """Return whether `variable` is bound to the same type in `old` and in `new`."""
        is_fixed = self.variance is Variance.OUT or not variable.is_per_call
        return is_fixed and all(
            variable.text in re.findall(r"\w+", type_.text) for type_ in (self.old, self.new)
        )


def is_discarded(options: Sequence[Type]) -> bool:
    """Return whether `options` is `void` or `never`, so that callers ignore the value."""
    return not options or any(option.key == "void" for option in options)


def is_nominally_assignable(source: Type, target: Type, rules: TypeRules) -> Tristate:
    keys = {source.key, *(part.key for part in source.parts)}
    if target.key in keys or (target.underlying and target.underlying == source.key):
        return True
    target_key, source_keys = rules.expand_aliases(target.key), set(map(rules.expand_aliases, keys))
    if target_key in source_keys:
        return True
    # Callers cannot name an unexported return type, so any type may replace it.
    if target.shape and target.shape.kind == RESULTS:
        pattern = re.escape(target_key).replace(UNEXPORTED_KEY, r"\w+")
        if re.fullmatch(pattern, source.key):
            return True
    if target.kind is not TypeKind.ABSTRACT or (source.shape and source.shape.kind == RESULTS):
        return False
    # An unconstrained type parameter accepts every type, and no other type does.
    if target.key in ("any", "_") or source.key == "_":
        return target.key in ("any", "_")
    if target.shape:
        return _has_methods(source, target)
    return False if all(rules.is_mismatch(key, target_key) for key in source_keys) else None


def _has_methods(source: Type, target: Type) -> Tristate:
    if not (target.shape and source.shape) or source.shape.external_bases:
        return None
    method_names = (name for name, member in target.shape.members.items() if member.public)
    if not all(name in source.shape.members for name in method_names):
        return False
    if target.shape.external_bases:
        return False if source.shape.kind == BASIC else None
    return True
