"""Converts `impl` blocks and derives to the capabilities of a type or a trait."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from devskills.describe.breaking.comparers.rust.crate import Item, Module, is_nameable
from devskills.describe.breaking.comparers.rust.outline import Entry, split_path
from devskills.describe.breaking.comparers.rust.types import (
    TypeReader,
    format_key,
    list_type_parameters,
)
from devskills.describe.breaking.model import ApiChange
from devskills.describe.breaking.syntax import (
    get_field,
    get_field_text,
    has_token,
    list_children,
    split_words,
)

IMPL_PREFIX = "impl "
"""The prefix of the key of a trait implementation in `Symbol.capabilities`."""

# Other derive macros need not implement a trait of their own name.
_DERIVABLE = split_words(
    "Clone Copy Debug Default PartialEq Eq PartialOrd Ord Hash Serialize Deserialize Display Error"
)
_IGNORED_TRAITS = split_words(
    "Drop PinnedDrop Sealed Send Sync Unpin UnwindSafe RefUnwindSafe From"
)
_SUBSUMED_BY = {"ToString": "Display", "TryInto": "TryFrom", "TryFrom": "From"}


@dataclass(frozen=True)
class Impl:
    entry: Entry
    module: Module

    @cached_property
    def target(self) -> tuple[str, ...]:
        return split_path(get_field(self.entry.node, "type"))

    @cached_property
    def trait(self) -> str:
        """Empty for inherent methods."""
        return "".join(split_path(get_field(self.entry.node, "trait"))[-1:])

    @cached_property
    def is_blanket(self) -> bool:
        variables = list_type_parameters(self.entry.node)
        return any((get_field_text(variable, "name"),) == self.target for variable in variables)

    @cached_property
    def public_keys(self) -> tuple[str, str] | None:
        """The trait key and type key; None if users cannot name the trait or its arguments."""
        node = self.entry.node
        trait, target = get_field(node, "trait"), get_field(node, "type")
        if not trait or not target or has_token(node, "!") or self.entry.is_hidden:
            return None
        type_nodes = (trait, *_iter_nested_types(get_field(trait, "type_arguments")))
        items = (self.module.resolve_path(split_path(type_node)) for type_node in type_nodes)
        if any(isinstance(item, Item) and not is_nameable(item) for item in items):
            return None
        types = TypeReader(self.module.outline, [node])
        trait_key = types.build_key(trait).removesuffix(" < Self >")
        return format_key(trait_key), format_key(types.build_key(target))

    @cached_property
    def is_for_foreign_type(self) -> bool:
        return self.module.resolve_path(self.target) is None

    def has_target(self, item: Item) -> bool:
        is_named = self.target[-1:] == (item.name,)
        return is_named and self.module.resolve_path(self.target) in (item, None)


def _iter_nested_types(node: Node | None) -> Iterator[Node]:
    for part in list_children(node):
        yield part
        yield from _iter_nested_types(part) if part.type != "scoped_type_identifier" else ()


class TraitImpl(NamedTuple):
    key: str
    removal: ApiChange
    module: Module
    attributes: str


def iter_trait_impls(item: Item, impls: Sequence[Impl]) -> Iterator[TraitImpl]:
    """Yield the trait implementations of `item`. `impls` may include unrelated blocks."""
    traits = [(name, item.module, condition) for name, condition in _iter_derives(item.entry)]
    for impl in impls:
        is_target = impl.has_target(item)
        if not (is_target or impl.trait in (item.name, "From")) or not impl.public_keys:
            continue
        trait, target = impl.public_keys
        location = impl.module, impl.entry.attributes
        if is_target:
            traits.append((trait, *location))
        elif impl.is_for_foreign_type and trait == f"From<{item.name}>":
            traits.append((f"Into<{target}>", *location))
        elif impl.is_for_foreign_type and impl.trait == item.name:
            reason = f"it is no longer implemented for `{target}`"
            removal = ApiChange(reason, "Wrap or convert such values.")
            yield TraitImpl(f"{IMPL_PREFIX}{item.name}<{target}>", removal, *location)
    for trait, module, attributes in traits:
        if trait not in _IGNORED_TRAITS:
            reason = f"it no longer implements `{trait}`"
            removal = ApiChange(reason, f"Stop relying on its `{trait}`.")
            yield TraitImpl(IMPL_PREFIX + trait, removal, module, attributes)


def _iter_derives(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yield each derived trait, with its `cfg_attr` predicate as a `cfg` attribute."""
    for attribute in entry.attributes.split("#["):
        match = re.match(r"cfg_attr\((.*?),derive\(", attribute)
        condition = f"#[cfg({match[1]})]" if match else ""
        for path in ",".join(re.findall(r"derive\(([^)]*)\)", attribute)).split(","):
            if (name := path.rpartition("::")[2]) in _DERIVABLE:
                yield name, condition


def may_still_implement(
    removed_key: str,
    item: Item,
    capabilities: Mapping[str, ApiChange],
    impls: Sequence[Impl],
    is_generated: Callable[[str], bool],
) -> bool:
    """Return whether a macro or a more general `impl` may now provide `removed_key`."""
    trait, _, arguments = removed_key.removeprefix(IMPL_PREFIX).partition("<")
    generic_keys = (key for key in capabilities if key.startswith(f"{IMPL_PREFIX}{trait}<"))
    return (
        item.entry.is_hidden
        or is_generated(item.name)
        or (is_generated(trait) and "<" in removed_key)
        or any(impl.is_blanket and impl.trait == trait for impl in impls)
        or any(_may_cover(key, removed_key) for key in generic_keys)
        or any(key.startswith(f"{IMPL_PREFIX}{_SUBSUMED_BY.get(trait)}") for key in capabilities)
        or (trait == item.name and any(map(is_generated, split_words(arguments))))
    )


def _may_cover(general: str, removed_key: str) -> bool:
    """Return whether the generic `impl` key `general` may apply in place of `removed_key`."""
    start, *rest = re.split(r"\b_\b", general)
    is_other_sequence = ";" in general and ";" not in removed_key
    is_generic = "<" not in removed_key or "_" in split_words(removed_key)
    is_similar = is_generic or removed_key.startswith(start.rstrip("< "))
    return bool(rest) and is_similar and not is_other_sequence
