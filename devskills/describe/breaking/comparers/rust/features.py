"""Converts `cfg` attributes to conditions on Cargo features."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from devskills.describe.breaking.comparers.rust.crate import Item, Module
from devskills.describe.breaking.comparers.rust.outline import Entry
from devskills.describe.breaking.model import (
    UNCONDITIONAL,
    FeatureCondition,
    require_all,
    require_any,
)
from devskills.formats.cargo import expand_feature, find_default_features
from devskills.formats.manifests import Manifest

_CFG = re.compile(r"#!?\[cfg\(([^]]*)\)\]")
_TOKEN = re.compile(r'\w+(?:="[^"]*"|\()?|\)')
_FEATURE = re.compile(r'feature="([^"]*)"')
_PLATFORM = re.compile(r"target_|unix$|windows$|(?:all|any|not)\(|\)")
_DEVELOPMENT_OPTIONS = ("test", "doc", "docsrs", "doctest")


class CfgReader:
    """At the base, reads the features that users had enabled; at the head, those required."""

    def __init__(self, head: Manifest | None, base: Manifest | None = None) -> None:
        """Pass `base` to read the attributes of the base revision."""
        self._features = head.features if head else {}
        self._opt_in = frozenset(self._features) - find_default_features(self._features)
        self._base = base
        self._get_module_condition = cache(self._read_module_condition)
        self._get_enabled_features = cache(partial(expand_feature, self._features))

    def read_item_condition(self, module: Module, *entries: Entry) -> FeatureCondition:
        """`entries` are all the declarations of one name in `module`."""
        conditions = [self._get_module_condition(module)]
        if entries:
            alternatives = (self.parse_attributes(entry.attributes) for entry in entries)
            conditions.append(require_any(alternatives))
        return require_all(conditions)

    def read_member_condition(
        self, owner: Item, declarations: Iterable[tuple[Module, str]]
    ) -> FeatureCondition:
        """`declarations` has the module and attributes of each declaration of the member."""
        condition = require_any(
            require_all([self.read_item_condition(module), self.parse_attributes(attributes)])
            for module, attributes in declarations
        )
        owner_features = self.read_item_condition(owner.module, owner.entry).features
        return require_all([condition, FeatureCondition(assumed=owner_features)])

    def parse_attributes(self, attributes: str) -> FeatureCondition:
        return require_all(map(self._parse_predicate, _CFG.findall(attributes)))

    def _read_module_condition(self, module: Module) -> FeatureCondition:
        inner = self.parse_attributes(module.outline.inner_attributes)
        if not (module.parent and module.entry):
            return inner
        declarations = module.parent.outline.list_declarations(module.name)
        return require_all([inner, self.read_item_condition(module.parent, *declarations)])

    def _parse_predicate(self, predicate: str) -> FeatureCondition:
        tokens = _TOKEN.findall(predicate)
        if self._base is None:
            return require_all(self._parse_operands(iter(tokens)))
        names = _FEATURE.findall(predicate)
        is_plain = all(_FEATURE.match(token) or _PLATFORM.match(token) for token in tokens)
        if "unstable" in predicate:
            return FeatureCondition(assumed=self._opt_in)
        if not is_plain or "not(feature" in predicate:
            # A build script or a macro may derive the predicate from any feature of the base.
            names += self._base.features
        return FeatureCondition(assumed=self._find_related_features(names))

    def _parse_operands(self, tokens: Iterator[str]) -> list[FeatureCondition]:
        operands = []
        for token in tokens:
            if token == ")":
                break
            if token.endswith("("):
                inner = self._parse_operands(tokens)
                combine = {"all(": require_all, "any(": require_any}.get(token)
                operands.append(combine(inner) if combine else UNCONDITIONAL)
            elif (feature := _FEATURE.match(token)) and feature[1] in self._opt_in:
                operands.append(FeatureCondition(frozenset({frozenset({feature[1]})})))
            else:
                operands.append(require_any([]) if token in _DEVELOPMENT_OPTIONS else UNCONDITIONAL)
        return operands

    def _find_related_features(self, names: Sequence[str]) -> frozenset[str]:
        """Return the features that `names` enable, and the opt-in features that enable them."""
        expand = self._get_enabled_features
        candidates = () if self._opt_in.isdisjoint(names) else self._opt_in
        enabling = frozenset(name for name in candidates if not expand(name).isdisjoint(names))
        return enabling.union(*map(expand, names))
