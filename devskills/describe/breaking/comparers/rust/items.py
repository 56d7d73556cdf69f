"""Converts Rust items to symbols, with their methods and trait implementations."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

from tree_sitter import Node

from devskills.describe.breaking.comparers.rust.crate import Item, Module, is_nameable
from devskills.describe.breaking.comparers.rust.features import CfgReader
from devskills.describe.breaking.comparers.rust.impls import (
    IMPL_PREFIX,
    Impl,
    iter_trait_impls,
    may_still_implement,
)
from devskills.describe.breaking.comparers.rust.outline import Entry, iter_entries, split_path
from devskills.describe.breaking.comparers.rust.types import TypeReader, list_type_parameters
from devskills.describe.breaking.model import (
    ApiChange,
    Member,
    Symbol,
    Variance,
    make_member,
    make_unknown_member,
    make_unknown_symbol,
    match_any_name,
)
from devskills.describe.breaking.syntax import (
    count_type_parameters,
    find_child,
    get_field,
    get_field_text,
    get_header,
    get_text,
    has_token,
    list_children,
    split_words,
)

_KINDS = {
    "struct_item": "struct",
    "union_item": "union",
    "enum_item": "enum",
    "trait_item": "trait",
    "const_item": "constant",
    "static_item": "static",
    "type_item": "type alias",
    "associated_type": "associated type",
    "function_item": "function",
    "function_signature_item": "function",
}
_LITERAL = ApiChange(
    "it can no longer be built with a literal", "Use a constructor, and match with `..`."
)
_EXHAUSTIVE = ApiChange("it is now non-exhaustive", "Add a `_` arm wherever it is matched.")
_IMPLEMENTABLE = ApiChange("it is now sealed", "Stop implementing it.")
_LIFETIMES = ApiChange("its lifetime parameters changed", "Update them wherever it is named.")
_CONST = {"const": ApiChange("it is no longer `const`", "Stop calling it in constant expressions.")}
_UNSAFE = {"unsafe": ApiChange("it is now `unsafe`", "Uphold its contract in `unsafe` code.")}

type _MemberDeclaration = tuple[str, Module, str]
"""A name, with the module and the attributes of one declaration of it."""


class ItemReader:
    def __init__(
        self,
        changed_modules: Sequence[Module],
        is_generated: Callable[[str], bool],
        is_alias: Callable[[str], bool],
        cfg: CfgReader,
    ) -> None:
        """Only the `impl` blocks in `changed_modules` can differ, so no others are indexed."""
        self._changed_modules = dict.fromkeys(changed_modules)
        self._is_generated = is_generated
        self._is_alias = is_alias
        self._cfg = cfg
        self._get_impls = cache(
            lambda module: [Impl(block, module) for block in module.outline.impls]
        )
        self.get_symbol = cache(self._read_symbol)

    def _read_symbol(self, item: Item) -> Symbol:
        entry, node = item.entry, item.entry.node
        if entry.has_parse_errors or node.type not in _KINDS:
            return make_unknown_symbol(item.name, item.module.path)
        if node.type not in ("struct_item", "union_item", "enum_item", "trait_item"):
            return _read_leaf_item(item.name, entry, item.module, [node])
        symbol = Symbol(_KINDS[node.type], item.name, item.module.path)
        symbol.is_incidental = entry.is_unstable or item.module.is_unstable
        symbol.type_parameters = count_type_parameters(list_type_parameters(node), "default_type")
        impls = self._find_candidate_impls(item)
        if node.type == "trait_item":
            self._populate_trait(symbol, item, impls)
        else:
            self._populate_type(symbol, item, [impl for impl in impls if impl.has_target(item)])
        capabilities, locations = dict(symbol.capabilities), defaultdict(list)
        for key, removal, module, attributes in iter_trait_impls(item, impls):
            capabilities[key] = removal
            locations[key].append((module, attributes))
        symbol.capabilities = capabilities
        symbol.capability_conditions = {
            key: self._cfg.read_member_condition(item, declarations)
            for key, declarations in locations.items()
        }
        symbol.member_predicate = lambda name: (
            may_still_implement(name, item, symbol.capabilities, impls, self._is_generated)
            or any(map(self._is_alias, split_words(name.partition("<")[2])))
            if name.startswith(IMPL_PREFIX)
            else "::" in name or self._is_generated(name)
        )
        return symbol

    def _find_candidate_impls(self, item: Item) -> list[Impl]:
        local = () if item.module in self._changed_modules else self._get_impls(item.module)
        return [*local, *self._index.get(item.name, ()), *self._index.get("", ())]

    @cached_property
    def _index(self) -> dict[str, list[Impl]]:
        """The `impl` blocks of the changed files, by each name in their header."""
        index = defaultdict(list)
        for impl in (impl for module in self._changed_modules for impl in self._get_impls(module)):
            names = {*impl.target[-1:], *split_words(get_field_text(impl.entry.node, "trait"))}
            for name in [""] if impl.is_blanket else names:
                index[name].append(impl)
        return index

    def _populate_type(self, symbol: Symbol, item: Item, impls: list[Impl]) -> None:
        node, module = item.entry.node, item.module
        types = TypeReader(module.outline, [node])
        symbol.bounds = types.read_bounds([node])
        if node.type == "enum_item":
            variants = list(iter_entries(get_field(node, "body")))
            is_open = any(variant.is_hidden for variant in variants)
            symbol.closed = "non_exhaustive" not in item.entry.attributes and not is_open
            capabilities = {"matching": _EXHAUSTIVE} if symbol.closed else {}
            members = {}
            for variant in variants:
                read = partial(_read_variant, symbol, variant, types)
                members[get_field_text(variant.node, "name")] = Member(read, not variant.is_hidden)
        else:
            members, symbol.closed = _read_fields(symbol, item.entry, types)
            capabilities = {"literal": _LITERAL} if symbol.closed else {}
        lifetimes = len(list_children(get_field(node, "type_parameters"), "lifetime_parameter"))
        capabilities[f"{lifetimes} lifetimes"] = _LIFETIMES
        symbol.capabilities = capabilities

        def load_members() -> dict[str, Member]:
            declared = self._add_conditions(item, members, _iter_body_declarations(item))
            methods = dict(_iter_methods(item, impls))
            return declared | self._add_conditions(item, methods, _iter_impl_declarations(impls))

        symbol.load_members = load_members
        derefs = (impl.entry.node for impl in impls if impl.trait == "Deref")
        bodies = " ".join(get_text(find_child(deref, "declaration_list")) for deref in derefs)
        symbol.load_external_bases = lambda: frozenset(re.findall(r"Target = (\w+)", bodies))

    def _populate_trait(self, symbol: Symbol, item: Item, impls: list[Impl]) -> None:
        node, module = item.entry.node, item.module
        has_blanket_impl = any(impl.is_blanket and impl.trait == item.name for impl in impls)
        is_sealed = _is_sealed(item, set())
        # Users do not implement an extension trait that has a blanket `impl`.
        symbol.closed = not is_sealed and not (has_blanket_impl and item.name.endswith("Ext"))
        symbol.capabilities = {} if is_sealed else {"implementing": _IMPLEMENTABLE}
        if symbol.closed:
            symbol.bounds = TypeReader(module.outline, [node]).read_bounds([node])
            symbol.requirements = _UNSAFE if has_token(node, "unsafe") else {}
        members = {}
        for entry in iter_entries(get_field(node, "body")):
            if name := get_field_text(entry.node, "name"):
                label, scopes = f"{item.name}::{name}", [entry.node, node]
                read = partial(_read_leaf_item, label, entry, module, scopes, symbol.closed)
                members[name] = Member(read, not entry.is_hidden)
        symbol.load_members = lambda: self._add_conditions(
            item, members, _iter_body_declarations(item)
        )

    def _add_conditions(
        self, owner: Item, members: dict[str, Member], declared: Iterator[_MemberDeclaration]
    ) -> dict[str, Member]:
        locations = defaultdict(list)
        for name, module, attributes in declared:
            locations[name].append((module, attributes))
        return {
            name: member.add_condition(self._cfg.read_member_condition(owner, locations[name]))
            if name in locations
            else member
            for name, member in members.items()
        }


def _iter_body_declarations(item: Item) -> Iterator[_MemberDeclaration]:
    for entry in iter_entries(get_field(item.entry.node, "body")):
        yield get_field_text(entry.node, "name"), item.module, entry.attributes


def _iter_impl_declarations(impls: list[Impl]) -> Iterator[_MemberDeclaration]:
    for impl in impls:
        for entry in iter_entries(get_field(impl.entry.node, "body")):
            name = get_field_text(entry.node, "name")
            yield name, impl.module, impl.entry.attributes + entry.attributes


def _read_leaf_item(
    name: str, entry: Entry, module: Module, scopes: list[Node], is_invariant: bool = False
) -> Symbol:
    """Read a function, a constant or a type alias, free or associated."""
    node, types = entry.node, TypeReader(module.outline, scopes)
    if entry.has_parse_errors or node.type not in _KINDS:
        return make_unknown_symbol(name, module.path)
    symbol = Symbol(_KINDS[node.type], name, module.path)
    symbol.is_incidental = entry.is_unstable or module.is_unstable
    in_trait = scopes[-1].type == "trait_item"
    symbol.required = in_trait and not (get_field(node, "body") or has_token(node, "="))
    if symbol.kind == "function":
        modifiers = get_text(find_child(node, "function_modifiers"))
        symbol.kind = "method" if len(scopes) > 1 else "function"
        symbol.constrained = dict.fromkeys(types.variables, True)
        symbol.signatures = [types.read_signature(node, is_invariant)]
        symbol.capabilities = _CONST if "const" in modifiers else {}
        symbol.requirements = _UNSAFE if "unsafe" in modifiers else {}
    elif type_node := get_field(node, "type"):
        symbol.type = types.read_type(type_node)
    if node.type == "type_item":
        symbol.type_parameters = count_type_parameters(list_type_parameters(node), "default_type")
        symbol.member_predicate = match_any_name
    else:
        symbol.bounds = types.read_bounds(scopes[:1] if in_trait else scopes)
    return symbol


def _read_fields(owner: Symbol, entry: Entry, types: TypeReader) -> tuple[dict[str, Member], bool]:
    """Return the public fields of a struct or variant, and whether a literal can construct it."""
    body = get_field(entry.node, "body")
    is_variant = entry.node.type == "enum_variant"
    fields: list[tuple[str, Node | None, bool]] = []
    is_pub = False
    for child in iter_entries(body):
        if child.node.type == "field_declaration":
            is_public = (is_variant or child.is_pub) and not child.is_hidden
            name = get_field_text(child.node, "name")
            fields.append((name, get_field(child.node, "type"), is_public))
        elif child.node.type == "visibility_modifier":
            is_pub = get_text(child.node) == "pub" and not child.is_hidden
        else:
            fields.append((str(len(fields)), child.node, is_variant or is_pub))
            is_pub = False
    members = {}
    for name, type_, is_public in fields:
        if is_public:
            symbol = Symbol("field", f"{owner.name}::{name}", owner.path, required=True)
            symbol.type = types.read_type(type_) if type_ else None
            symbol.variance = Variance.EITHER
            members[name] = make_member(symbol)
    return members, len(members) == len(fields) and "non_exhaustive" not in entry.attributes


def _read_variant(owner: Symbol, entry: Entry, types: TypeReader) -> Symbol:
    name = f"{owner.name}::{get_field_text(entry.node, 'name')}"
    symbol = Symbol("variant", name, owner.path, required=True)
    members, symbol.closed = _read_fields(symbol, entry, types)
    symbol.capabilities = {"literal": _LITERAL} if symbol.closed else {}
    symbol.load_members = lambda: members
    return symbol


def _iter_methods(owner: Item, impls: list[Impl]) -> Iterator[tuple[str, Member]]:
    # Trait methods come first, so that an inherent method of the same name replaces them.
    for impl in sorted(impls, key=lambda impl: not impl.trait):
        is_inherent = not impl.trait
        for entry in iter_entries(get_field(impl.entry.node, "body")):
            name, scopes = get_field_text(entry.node, "name"), [entry.node, impl.entry.node]
            if name and is_inherent and entry.is_pub:
                read = partial(_read_leaf_item, f"{owner.name}::{name}", entry, impl.module, scopes)
                is_public = not (entry.is_hidden or impl.entry.is_hidden)
                fingerprint = get_header(entry.node), get_header(impl.entry.node)
                yield name, Member(read, is_public, fingerprint)
            elif entry.node.type == "type_item" and impl.public_keys:
                # The removal of an associated type is reported as the removal of its `impl`.
                key = f"{impl.public_keys[0]}::{name}"
                read = partial(_read_leaf_item, f"{owner.name}::{key}", entry, impl.module, scopes)
                yield key, Member(read, fingerprint=entry.node.text)
            elif name and not is_inherent:
                yield name, make_unknown_member(name, impl.module.path, public=False)


def _is_sealed(item: Item, seen: set[Item]) -> bool:
    seen.add(item)
    node = item.entry.node
    supertraits = list_children(get_field(node, "bounds"))
    for predicate in list_children(find_child(node, "where_clause")):
        if get_text(predicate).startswith("Self:"):
            supertraits += list_children(get_field(predicate, "bounds"))
    for path in map(split_path, supertraits):
        parent = item.module.resolve_path(path)
        if re.search(r"(?i)sealed|private", "".join(path)):
            return True
        if not isinstance(parent, Item) or parent in seen:
            continue
        if not is_nameable(parent) or _is_sealed(parent, seen):
            return True
    return False
