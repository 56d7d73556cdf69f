"""Source compatibility of changed types, signatures and overloads."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from devskills.describe.breaking.assignability import (
    MAX_ALIAS_DEPTH,
    NOMINAL_KINDS,
    Assignability,
    is_discarded,
    is_nominally_assignable,
    list_alternatives,
)
from devskills.describe.breaking.constraints import compare_generics
from devskills.describe.breaking.model import (
    OBJECT,
    ApiChange,
    Signature,
    Symbol,
    Type,
    TypeKind,
    TypeRules,
    Variance,
)
from devskills.describe.breaking.parameters import (
    compare_parameter,
    describe_added_parameters,
    describe_removed_parameter,
    find_receiving_variadic,
    match_parameters,
)

_MAX_TYPE_LENGTH = 70
_STRUCTURED_KINDS = (TypeKind.SHAPE, TypeKind.CONTAINER)
type ShapeVisitor = Callable[[Symbol, Symbol, Variance, str], None]


def _format_type(source_text: str) -> str:
    text = " ".join(source_text.replace("`", "'").split())
    return f"`{text if len(text) <= _MAX_TYPE_LENGTH else text[: _MAX_TYPE_LENGTH - 1] + '…'}`"


class Compatibility(NamedTuple):
    visit_shapes: ShapeVisitor
    """Called with each pair of object types that is nested in a compared type."""
    rules: TypeRules
    variance: Variance

    def compare_types(
        self, old: Type | None, new: Type | None, label: str, suffix: str = ""
    ) -> Iterator[ApiChange]:
        """`label` names the type in a reason; `suffix` extends the subject of nested objects."""
        if old is None or new is None or not _may_differ(old, new):
            return
        if old.kind not in NOMINAL_KINDS:
            self._match_shapes(old, new, suffix)
        if old.kind in NOMINAL_KINDS and new.kind in NOMINAL_KINDS:
            yield from self._compare_nominal_types(old, new, label)
        elif old.kind in NOMINAL_KINDS or new.kind in NOMINAL_KINDS:
            return  # An untyped constant converts to any named type.
        elif changes := list(_compare_structural_types(old, new, self.variance, label)):
            yield from changes
        elif _has_other_arguments(old, new):
            yield _describe_type_change(old, new, self.variance, label)

    def _compare_nominal_types(self, old: Type, new: Type, label: str) -> Iterator[ApiChange]:
        source, target = (new, old) if self.variance is Variance.OUT else (old, new)
        is_assignable = is_nominally_assignable(source, target, self.rules)
        if self.variance is Variance.EITHER:
            is_assignable = self.rules.expand_aliases(old.key) == self.rules.expand_aliases(new.key)
        became_generic = new.key.split().count("_") > old.key.split().count("_")
        is_widened = became_generic and self.variance is Variance.IN
        if is_assignable is False or (is_assignable is None and not is_widened):
            change = _describe_type_change(old, new, self.variance, label)
            yield change._replace(is_proven=is_assignable is False)

    def compare_overloads(
        self, old: Sequence[Signature], new: Sequence[Signature]
    ) -> Iterator[ApiChange]:
        # The pairing of overloads is a heuristic, so their nested objects are not compared.
        shallow = self._replace(visit_shapes=lambda *_: None)
        if self.variance is Variance.EITHER:
            # Users may call or implement the function, so a break must affect both uses.
            callers = Compatibility(self._visit_undirected, self.rules, Variance.OUT)
            if changes := list(callers.compare_overloads(old, new)):
                as_input = shallow._replace(variance=Variance.IN).compare_overloads(old, new)
                breaks_implementers = any(change.is_proven for change in as_input)
                for change in changes:
                    yield change._replace(is_proven=change.is_proven and breaks_implementers)
            return
        if len(old) == len(new) == 1:
            yield from self._compare_signatures(old[0], new[0])
            return
        ordered = sorted(new, key=_count_type_parameters)
        by_text = {overload.text: overload for overload in ordered if overload.text}
        is_subset = by_text.keys() < {overload.text for overload in old}
        for signature in old if new else ():
            if signature.text in by_text:
                yield from self._compare_signatures(signature, by_text[signature.text])
                continue
            closest = shallow._compare_closest_overload(signature, new)
            is_generic = _count_type_parameters(signature) > _count_type_parameters(ordered[-1])
            if is_subset and len(by_text) == len(new):
                # The overload may have been redundant, unless deprecated or no other matches.
                is_proven = signature.deprecated or bool(closest)
                reason = f"the overload {_format_type(signature.text)} was removed"
                yield ApiChange(reason, "Use another overload.", is_proven)
            # Several new overloads may together accept what one old overload did.
            elif len(new) <= len(old) or is_generic:
                yield from closest

    def _visit_undirected(self, old: Symbol, new: Symbol, _: Variance, suffix: str) -> None:
        self.visit_shapes(old, new, Variance.EITHER, suffix)

    def _compare_closest_overload(
        self, old: Signature, new: Sequence[Signature]
    ) -> list[ApiChange]:
        """Return the proven changes from `old` to the overload in `new` that has the fewest."""
        candidates = []
        for other in sorted(new, key=partial(_compute_distance, old)):
            proven = (change for change in self._compare_signatures(old, other) if change.is_proven)
            if (first := next(proven, None)) is None:
                return []
            candidates.append(chain([first], proven))  # consumed only if no overload matches
        return min((list(changes) for changes in candidates), key=len)

    def _match_shapes(self, old: Type, new: Type, suffix: str, depth: int = 0) -> None:
        # A returned class is part of the API. One that is only referenced is often internal.
        is_returned = self.variance is Variance.OUT and suffix == "()"
        kinds = (*_STRUCTURED_KINDS, TypeKind.ABSTRACT) if is_returned else _STRUCTURED_KINDS
        old_groups = _group_by_key(old, kinds, use_constraint=True)
        new_groups = _group_by_key(new, kinds, use_constraint=self.variance is Variance.IN)
        for key in (key for key in old_groups if key in new_groups and depth < MAX_ALIAS_DEPTH):
            before, after = old_groups[key], new_groups[key]
            pairs = [(before[0], after[0])]
            if len(before) > 1 or len(after) > 1:
                texts = Counter(type_.text for type_ in (*before, *after))
                by_text = {type_.text: type_ for type_ in after if texts[type_.text] == 2}
                pairs = [(type_, by_text[type_.text]) for type_ in before if type_.text in by_text]
            for old_type, new_type in pairs:
                if old_type.shape and new_type.shape:
                    self.visit_shapes(old_type.shape, new_type.shape, self.variance, suffix)
                elif old_type.kind is TypeKind.CONTAINER:
                    self._match_shapes(old_type.parts[0], new_type.parts[0], suffix, depth + 1)

    def _compare_signatures(self, old: Signature, new: Signature) -> Iterator[ApiChange]:
        is_wrapped = bool(new.wrappers - old.wrappers)
        for compare in (self._compare_parameters, self._compare_returns, self._compare_generics):
            for change in compare(old, new):
                yield change._replace(is_proven=change.is_proven and not is_wrapped)

    def _compare_returns(self, old: Signature, new: Signature) -> Iterator[ApiChange]:
        if None in (old.is_async, new.is_async) or old.is_async == new.is_async:
            returns = self._replace(variance=Variance.EITHER) if old.is_invariant else self
            yield from returns.compare_types(old.returns, new.returns, "the result", "()")
        elif new.is_async:
            yield ApiChange("it is now async", "Await the call.")
        else:
            yield ApiChange("it is no longer async", "Call it without awaiting.", old.checks_arity)

    def _compare_generics(self, old: Signature, new: Signature) -> Iterator[ApiChange]:
        # A callback stays assignable when it is more generic than required.
        if old.generics and new.generics and self.variance is Variance.OUT:
            yield from compare_type_parameters(old.generics, new.generics)
            yield from compare_generics(old.generics, new.generics, self.rules)

    def _compare_parameters(self, old: Signature, new: Signature) -> Iterator[ApiChange]:
        # A callback may omit trailing parameters.
        is_callback = self.variance is Variance.IN
        variance = Variance.EITHER if old.is_invariant else self.variance.inverse
        compare_types = self._replace(variance=variance).compare_types
        pairs = match_parameters(old, new)
        for before, after in pairs:
            if after is None:
                yield from describe_removed_parameter(before, old, new)
                if vararg := find_receiving_variadic(before, old, new):
                    yield from compare_types(before.type, vararg.type, f"parameter `{before.name}`")
                continue
            if not is_callback:
                yield from compare_parameter(before, after, old, new)
            label = f"parameter `{after.name}`"
            yield from compare_types(before.type, after.type, label, f"({after.name})")
        if not is_callback:
            yield from describe_added_parameters(pairs, old, new)


def compare_type_parameters(old: Symbol, new: Symbol) -> Iterator[ApiChange]:
    # The members of a constraint are not compared, since removing one accepts more types.
    for name, before in old.constraints.items():
        after, label = new.constraints.get(name), f"the constraint of `{name}`"
        if after and _may_differ(before, after):
            yield from _compare_structural_types(before, after, Variance.IN, label)
    for name, before in old.defaults.items():
        after, label = new.defaults.get(name, before), f"the default of `{name}`"
        became_unknown = (before.text, after.text) == ("any", "unknown")
        if (became_unknown and old.variance is not Variance.IN) or _are_unrelated(before, after):
            change = _describe_type_change(before, after, Variance.EITHER, label)
            yield change._replace(migration=f"Give `{name}` explicitly.")


def _compare_structural_types(
    old: Type, new: Type, variance: Variance, label: str
) -> Iterator[ApiChange]:
    source, target = (new, old) if variance is Variance.OUT else (old, new)
    options = list_alternatives(target)
    is_assignable = Assignability(old, new, variance).is_assignable_to_any
    if is_discarded(options):
        return
    sources = [option for option in list_alternatives(source) if option.text]
    mismatches = [option for option in sources if is_assignable(option, options) is False]
    if not mismatches:
        return
    is_union = len(sources) > len(mismatches)
    types = ", ".join(_format_type(option.text) for option in mismatches[:5])
    if not is_union:
        change = _describe_type_change(old, new, variance, label)
    elif variance is Variance.OUT:
        change = ApiChange(f"{label} may now be {types}", f"Handle {types} too.")
    else:
        change = ApiChange(f"{label} no longer accepts {types}", f"Stop using {types} there.")
    # A new enumeration value in an output is a conventional extension.
    are_values = all(option.kind is TypeKind.LITERAL for option in mismatches)
    is_enum_extension = variance is Variance.OUT and is_union and are_values
    # Narrowing is compatible if users only read the type.
    are_cases = are_values or (is_union and all(option.key == OBJECT for option in mismatches))
    is_narrowed = (
        variance is Variance.EITHER
        and not are_cases
        and False not in (is_assignable(option, list_alternatives(old)) for option in options)
    )
    yield change._replace(is_proven=not (is_enum_extension or is_narrowed or old.is_advisory))


def _compute_distance(old: Signature, new: Signature) -> tuple[int, bool]:
    """Rank `new` by its difference in parameter count, then by a loss of type parameters."""
    arity_difference = abs(len(new.parameters) - len(old.parameters))
    return arity_difference, _count_type_parameters(new) < _count_type_parameters(old)


def _count_type_parameters(signature: Signature) -> int:
    return len(signature.generics.constrained) if signature.generics else 0


def _may_differ(old: Type, new: Type) -> bool:
    return not (old.is_unchanged and new.is_unchanged and old.text == new.text)


def _has_other_arguments(old: Type, new: Type) -> bool:
    """Return whether an unchanged generic type has an unrelated type argument in `new`."""
    is_same_generic = old.text.partition("<")[0] == new.text.partition("<")[0]
    if not (is_same_generic and old.is_unchanged and new.is_unchanged):
        return False
    return any(map(_are_unrelated, old.load_arguments(), new.load_arguments(), strict=False))


def _are_unrelated(old: Type, new: Type) -> bool:
    return old.text != new.text and all(
        any(change.is_proven for change in _compare_structural_types(old, new, variance, ""))
        for variance in (Variance.IN, Variance.OUT)
    )


def _describe_type_change(old: Type, new: Type, variance: Variance, label: str) -> ApiChange:
    texts = [old.text, new.text]
    if old.text == new.text:
        unions = map(list_alternatives, (old, new))
        texts = [" | ".join(option.text for option in union if option.text) for union in unions]
    before, after = map(_format_type, texts)
    verb = {Variance.IN: "Pass", Variance.OUT: "Expect", Variance.EITHER: "Use"}[variance]
    if before == after:
        return ApiChange(f"{label} changed", f"{verb} the new {after}.")
    return ApiChange(f"{label} changed from {before} to {after}", f"{verb} {after}.")


def _group_by_key(
    type_: Type, kinds: Sequence[TypeKind], use_constraint: bool
) -> dict[str, list[Type]]:
    """With `use_constraint`, a type parameter is replaced by its constraint."""
    groups: dict[str, list[Type]] = {}
    options = list_alternatives(type_)
    is_variable = len(options) == 1 and options[0].kind is TypeKind.VARIABLE
    if use_constraint and is_variable and options[0].parts:
        options = list_alternatives(options[0].parts[0])
    for option in options:
        if option.kind in kinds:
            groups.setdefault(option.key, []).append(option)
    return groups
