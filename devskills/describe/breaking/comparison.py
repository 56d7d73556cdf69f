"""Traverses the symbols of two revisions in parallel, and reports incompatible changes."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from devskills.describe.breaking.compatibility import Compatibility, compare_type_parameters
from devskills.describe.breaking.constraints import compare_declarations
from devskills.describe.breaking.model import (
    OBJECT,
    UNKNOWN,
    ApiChange,
    FeatureCondition,
    Symbol,
    SymbolPair,
    TypeRules,
    Variance,
)
from devskills.describe.breaking.renames import NamedSymbol, RenameDetector
from devskills.describe.breaking.report import Addition, ApiFinding, LocatedChange, Rank

_MAX_DEPTH = 12
_DATA_MEMBER_KINDS = ("property", "field", "member")


def compare_symbols(
    items: Iterable[SymbolPair | ApiFinding], separator: str
) -> Iterator[ApiFinding]:
    """Yield the findings in `items`, then the differences within its pairs.

    `separator` joins a subject and the name of a member.
    """
    comparison = _SymbolComparison(separator)
    for item in items:
        if isinstance(item, SymbolPair):
            comparison.add_root(item)
        else:
            yield item
    yield from comparison.iter_findings()


class _Pair(NamedTuple):
    subject: str
    old: Symbol
    new: Symbol
    variance: Variance
    depth: int
    is_incidental: bool
    rules: TypeRules
    features: frozenset[str] = frozenset()
    """The features that must be enabled to reach this pair."""

    def make_child(self, subject: str, old: Symbol, new: Symbol, variance: Variance) -> _Pair:
        return _Pair(subject, old, new, variance, self.depth + 1, self.is_incidental, self.rules)


class _SymbolComparison:
    """A breadth-first traversal, so that each symbol is reported under its shortest name."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._queue: deque[_Pair] = deque()
        self._inner_queue: deque[_Pair] = deque()
        self._undirected_queue: deque[_Pair] = deque()
        self._visited: dict[tuple[Symbol, Symbol, Variance], bool] = {}
        self._changes: list[tuple[_Pair, Symbol, ApiChange]] = []
        self._removed: dict[Symbol, tuple[NamedSymbol, bool]] = {}
        self._added: dict[Symbol, NamedSymbol] = {}
        self._retained: dict[Symbol, str] = {}

    def add_root(self, root: SymbolPair) -> None:
        subject, old, new, is_incidental, rules = root
        is_incidental = is_incidental or bool(old and old.is_incidental)
        if old and new:
            self._queue.append(_Pair(subject, old, new, old.variance, 0, is_incidental, rules))
        elif old:
            self._removed.setdefault(old, (NamedSymbol(subject, subject, old), not is_incidental))
        elif new and not is_incidental:
            self._added.setdefault(new, NamedSymbol(subject, subject, new))

    def iter_findings(self) -> Iterator[ApiFinding]:
        # Types in signatures are deferred, so that an exported type is reported under its name.
        # Those of unknown variance come last, since another signature may determine it.
        while queue := self._queue or self._inner_queue or self._undirected_queue:
            pair = queue.popleft()
            variances = Variance if queue is self._undirected_queue else [pair.variance]
            # A pair that was visited under an incidental name is revisited under an exported one.
            is_visited = any(
                self._visited.get((pair.old, pair.new, variance)) in (False, pair.is_incidental)
                for variance in variances
            )
            if not is_visited and pair.depth < _MAX_DEPTH:
                self._visited[pair.old, pair.new, pair.variance] = pair.is_incidental
                self._retained.setdefault(pair.old, pair.subject)
                self._compare_pair(pair)
        yield from self._deduplicate_changes()
        removed = [entry for entry, _ in self._removed.values()]
        detector = RenameDetector(removed, [*self._added.values()], self._retained, self._separator)
        for entry, is_proven in self._removed.values():
            change = detector.describe_removal(entry)._replace(is_proven=is_proven)
            yield LocatedChange(entry.subject, entry.symbol.path, change, Rank.REMOVAL)
        for _, subject, symbol in self._added.values():
            if not symbol.is_incidental:
                yield Addition(subject, symbol.kind, symbol.path)

    def _compare_pair(self, pair: _Pair) -> None:
        old, new = pair.old, pair.new
        if old is new or UNKNOWN in (old.kind, new.kind):
            return
        if (old.kind, new.kind) == ("class", "function"):
            change = ApiChange("it changed from a class to a function", "", is_proven=False)
            self._record_change(pair, new, change)
            return
        compatibility = Compatibility(partial(self._visit_shapes, pair), pair.rules, pair.variance)
        # A type that was moved and replaced by an alias is still the same type.
        is_moved = new.kind == "alias" and old.kind != "alias"
        changes = [
            *compatibility.compare_overloads(old.signatures, new.signatures),
            *compatibility.compare_types(old.type, None if is_moved else new.type, "its type"),
            *compare_type_parameters(old, new),
            *compare_declarations(old, new, pair.rules),
        ]
        for name, before in old.capability_conditions.items():
            if after := new.capability_conditions.get(name):
                changes += _compare_conditions(f"its `{name}`", before, after, pair.features)
        describe_removal = old.describe_removed_base if pair.variance is not Variance.IN else None
        if describe_removal and new.external_bases < old.external_bases:
            removed_bases = sorted(old.external_bases - new.external_bases)
            changes += filter(None, (describe_removal(base, new) for base in removed_bases))
        for change in changes:
            self._record_change(pair, new, change)
        self._compare_members(pair)

    def _visit_shapes(
        self, outer: _Pair, old: Symbol, new: Symbol, variance: Variance, suffix: str
    ) -> None:
        subject = outer.subject + suffix
        if old.name == new.name:
            if not suffix:
                self._retained.setdefault(old, subject)
            subject = self._retained.get(old, subject)
            variance = Variance.IN if old.closed and outer.old.kind != "constant" else variance
        queue = self._inner_queue if suffix or outer.old.kind in _DATA_MEMBER_KINDS else self._queue
        queue = self._undirected_queue if variance is Variance.EITHER else queue
        queue.append(outer.make_child(subject, old, new, variance))

    def _compare_members(self, pair: _Pair) -> None:
        old, new = pair.old, pair.new
        for name, before in old.members.items():
            if not before.public:
                continue
            after = new.members.get(name)
            if after is None:
                self._record_removal(pair, self._build_entry(pair, name, before.symbol))
                continue
            changes = [] if before.requirements else [*after.requirements.values()]
            changes += _compare_conditions("it", before.condition, after.condition, pair.features)
            for change in changes:
                entry = self._build_entry(pair, name, after.symbol)
                self._record_change(pair._replace(subject=entry.subject), entry.symbol, change)
            if before.fingerprint is None or before.fingerprint != after.fingerprint:
                features = pair.features | before.condition.features | after.condition.features
                entry = self._build_entry(pair, name, before.symbol)
                self._compare_member(pair._replace(features=features), entry, after.symbol)
        for name, after in new.members.items():
            was_public = name in old.members and old.members[name].public
            if after.public and not was_public and not old.may_have_member(name):
                self._record_addition(pair, self._build_entry(pair, name, after.symbol))

    def _build_entry(self, pair: _Pair, name: str, symbol: Symbol) -> NamedSymbol:
        separator = " " if pair.old.kind == "operation" else self._separator
        return NamedSymbol(name, f"{pair.subject}{separator}{name}", symbol)

    def _record_removal(self, pair: _Pair, entry: NamedSymbol) -> None:
        external_bases = pair.new.external_bases
        if pair.new.may_have_member(entry.name) or external_bases - pair.old.external_bases:
            return
        # Removing an override of an external base is compatible, but overrides are not deprecated.
        symbol = entry.symbol
        is_deprecated = symbol.deprecated or any(call.deprecated for call in symbol.signatures)
        may_be_inherited = bool(external_bases) and pair.new.kind == "class" and not is_deprecated
        is_proven = not (pair.is_incidental or symbol.is_incidental or may_be_inherited)
        previous = self._removed.get(symbol)
        priority = _compute_priority(is_proven, entry.subject, symbol)
        if not previous or priority > _compute_priority(previous[1], previous[0].subject, symbol):
            self._removed[symbol] = entry, is_proven

    def _compare_member(self, parent: _Pair, entry: NamedSymbol, new: Symbol) -> None:
        old = entry.symbol
        is_structural = parent.old.kind == OBJECT
        is_inherited = parent.variance is not Variance.EITHER and old.variance is not Variance.IN
        variance = parent.variance if is_structural and is_inherited else old.variance
        pair = parent.make_child(entry.subject, old, new, variance)._replace(
            is_incidental=parent.is_incidental or old.is_incidental, features=parent.features
        )
        self._queue.append(pair)
        if new.required and old.required is False and _is_user_constructed(parent):
            verb = "Implement" if new.signatures or parent.old.kind == "class" else "Always provide"
            change = ApiChange("it is now required", f"{verb} `{entry.name}`.")
            self._record_change(pair, new, change)
        elif old.required and not new.required and is_structural and variance is Variance.OUT:
            self._record_change(pair, new, ApiChange("it may now be absent", "Handle its absence."))

    def _record_addition(self, pair: _Pair, entry: NamedSymbol) -> None:
        symbol = entry.symbol
        if not pair.is_incidental:
            self._added.setdefault(symbol, entry)
        if not symbol.required or not _is_user_constructed(pair):
            return
        if pair.old.external_bases - pair.new.external_bases:
            return
        if symbol.kind == "variant":
            reason = f"variant `{entry.name}` was added to an exhaustive enum"
            migration = f"Handle `{entry.name}` wherever the enum is matched."
        else:
            reason = f"required {symbol.kind} `{entry.name}` was added"
            verb = "Implement" if symbol.signatures or pair.old.kind == "trait" else "Provide"
            is_data = pair.old.kind in (OBJECT, "operation")
            location = "" if is_data else f" in every `{pair.subject}` of your own"
            migration = f"{verb} `{entry.name}`{location}."
        self._record_change(pair, symbol, ApiChange(reason, migration))

    def _record_change(self, pair: _Pair, symbol: Symbol, change: ApiChange) -> None:
        self._changes.append((pair, symbol, change))

    def _deduplicate_changes(self) -> list[LocatedChange]:
        """Return each change of a declaration once, however many names resolve to it."""
        by_key: dict[tuple[str, str, str], tuple[tuple[bool, bool], LocatedChange]] = {}
        for pair, symbol, change in self._changes:
            if pair.is_incidental or self._is_round_trip_type(pair):
                change = change._replace(is_proven=False)
            key = (symbol.path, symbol.name, change.reason)
            priority = _compute_priority(change.is_proven, pair.subject, symbol)
            if key not in by_key or priority > by_key[key][0]:
                by_key[key] = priority, LocatedChange(pair.subject, symbol.path, change)
        return [change for _, change in by_key.values()]

    def _is_round_trip_type(self, pair: _Pair) -> bool:
        """Return whether the type is both input and output: users may only pass values back."""
        is_data = pair.variance is Variance.OUT and not pair.old.signatures
        is_bidirectional = (pair.old, pair.new, pair.variance.inverse) in self._visited
        return is_bidirectional and (is_data or pair.variance is Variance.IN)


def _compare_conditions(
    label: str, old: FeatureCondition, new: FeatureCondition, features: frozenset[str]
) -> Iterator[ApiChange]:
    for clause in new.iter_unmet_clauses(features | old.features):
        feature_list = " or ".join(f"`{name}`" for name in clause)
        yield ApiChange(f"{label} now needs the {feature_list} feature", f"Enable {feature_list}.")


def _compute_priority(is_proven: bool, subject: str, symbol: Symbol) -> tuple[bool, bool]:
    """Rank a proven change first, then a member named through its declaring type."""
    owner, dot, _ = symbol.name.rpartition(".")
    return is_proven, bool(dot) and f".{owner}." in f"{subject}."


def _is_user_constructed(pair: _Pair) -> bool:
    return pair.variance is Variance.IN if pair.old.kind == OBJECT else pair.old.closed
