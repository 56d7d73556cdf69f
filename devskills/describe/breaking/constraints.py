"""Changes to the kind, capabilities, requirements and type parameters of a declaration."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
lazy import tomllib

from devskills.describe.breaking.model import ApiChange, Symbol, TypeRules


@cache
def load_kind_changes() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("kind_changes.toml").read_text("utf-8"))


def compare_declarations(old: Symbol, new: Symbol, rules: TypeRules) -> Iterator[ApiChange]:
    if old.kind == new.kind or {old.kind, new.kind} <= {"attribute", "property"}:
        for name, change in old.capabilities.items():
            if name not in new.capabilities and not new.may_have_member(name):
                yield change
        for name, change in new.requirements.items():
            if name not in old.requirements:
                yield change
    if old.kind != new.kind and (migration := load_kind_changes().get(old.kind, {}).get(new.kind)):
        reason = f"it changed from {_add_article(old.kind)} to {_add_article(new.kind)}"
        yield ApiChange(reason, migration)
    elif (old.kind, new.kind) == ("type", "struct") and old.type:
        yield ApiChange(f"it changed from `{old.type.text}` to a struct", "Stop converting to it.")
    yield from compare_generics(old, new, rules)


def compare_generics(old: Symbol, new: Symbol, rules: TypeRules) -> Iterator[ApiChange]:
    yield from _compare_bounds(old, new, rules)
    old_names, new_names = list(old.constrained), list(new.constrained)
    is_reordered = old_names != new_names and sorted(old_names) == sorted(new_names)
    if is_reordered and old.type_parameters and new.type_parameters:
        yield ApiChange("its type parameters were reordered", "Reorder the type arguments.")
    for name, is_constrained in new.constrained.items():
        if is_constrained and old.constrained.get(name) is False:
            reason = f"type parameter `{name}` is now constrained"
            yield ApiChange(reason, f"Use a type that meets the constraint of `{name}`.")
    if not (old.type_parameters and new.type_parameters):
        return
    (old_min, old_max), (new_min, new_max) = old.type_parameters, new.type_parameters
    if new_max < old_max or (new_min > old_min and (old_max or not old.signatures)):
        yield ApiChange(
            f"its type parameters changed from {old_max} to {new_max}"
            if new_max != old_max
            else "a type parameter lost its default",
            "Update the type arguments wherever it is named.",
            is_proven=not old.signatures or new_max < old_max,
        )


def _compare_bounds(old: Symbol, new: Symbol, rules: TypeRules) -> Iterator[ApiChange]:
    # A bound such as `Service<_>` changes whenever the enclosing type parameters do.
    generic = {bound.partition("<")[0] for bound in old.bounds - new.bounds if "_" in bound}
    added = [bound for bound in new.bounds - old.bounds if bound.partition("<")[0] not in generic]
    # A declaration that becomes more generic gains a bound, but accepts the same arguments.
    if added and _count_generic_uses(new) <= _count_generic_uses(old):
        bounds = ", ".join(f"`{bound}`" for bound in sorted(added))
        is_proven = rules.is_stricter(old.bounds, new.bounds, added)
        yield ApiChange(f"it now requires {bounds}", f"Use types that meet {bounds}.", is_proven)


def _count_generic_uses(symbol: Symbol) -> int:
    parameters = (parameter for overload in symbol.signatures for parameter in overload.parameters)
    keys = (parameter.type.key for parameter in parameters if parameter.type)
    return sum(key.split().count("_") for key in keys) + len(symbol.constrained)


def _add_article(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"
