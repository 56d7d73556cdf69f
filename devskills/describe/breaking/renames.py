"""Detects whether a removed symbol was renamed or moved."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
lazy from difflib import SequenceMatcher

from devskills.describe.breaking.model import UNKNOWN, ApiChange, Symbol

_MAX_CANDIDATES = 30
_MIN_NAME_SIMILARITY = 0.75


class NamedSymbol(NamedTuple):
    name: str
    subject: str
    symbol: Symbol


class RenameDetector:
    def __init__(
        self,
        removed: Sequence[NamedSymbol],
        added: Sequence[NamedSymbol],
        retained: Mapping[Symbol, str],
        separator: str,
    ) -> None:
        self._retained = retained
        self._removed_by_scope = _group_by_scope(removed)
        self._added_by_scope = _group_by_scope(added)
        self._added_by_name: dict[tuple[str, str], str] = {}
        for entry in added if removed else ():
            self._added_by_name.setdefault((entry.symbol.kind, entry.name), entry.subject)
            if entry.symbol.kind in ("module", "package"):
                for name, member in entry.symbol.members.items():
                    if member.public:
                        key = (member.symbol.kind, name)
                        self._added_by_name.setdefault(key, f"{entry.subject}{separator}{name}")

    def describe_removal(self, removed: NamedSymbol) -> ApiChange:
        kind = removed.symbol.kind
        if name := self._find_new_name(removed):
            return ApiChange(f"the {kind} was renamed to `{name}`", f"Use `{name}` instead.")
        is_member = kind in ("method", "field", "property", "attribute", "variant", "constructor")
        target = self._retained.get(removed.symbol) or self._added_by_name.get((kind, removed.name))
        if target and not is_member:
            return ApiChange(f"the {kind} is no longer exported here", f"Use `{target}` instead.")
        label = "it" if kind in (UNKNOWN, "member", "value") else f"the {kind}"
        return ApiChange(f"{label} was removed", f"Stop using `{removed.name}`.")

    def _find_new_name(self, removed: NamedSymbol) -> str | None:
        scope = _get_scope(removed.symbol)
        candidates, fingerprint = self._added_by_scope[scope], _compute_fingerprint(removed.symbol)
        if removed.symbol.kind == "operation" or not 0 < len(candidates) <= _MAX_CANDIDATES:
            return None
        matches = [new for new in candidates if _compute_fingerprint(new.symbol) == fingerprint]
        if fingerprint and len(matches) == len(self._removed_by_scope[scope]) == 1:
            return matches[0].name

        def compute_similarity(new: NamedSymbol) -> float:
            return SequenceMatcher(None, _get_short_name(removed), _get_short_name(new)).ratio()

        closest = max(matches, key=compute_similarity, default=None)
        return (
            closest.name
            if closest and compute_similarity(closest) >= _MIN_NAME_SIMILARITY
            else None
        )


def _get_short_name(entry: NamedSymbol) -> str:
    """Return the last segment of `entry.name`, in lower case."""
    return re.split(r"[./]", entry.name)[-1].lower()


def _get_scope(symbol: Symbol) -> tuple[str, ...]:
    """Return what a rename preserves: the kind, the owner, and the file unless it is a module."""
    owner = re.sub(r"[^.:]*$", "", symbol.name)
    return symbol.kind, owner, "" if symbol.kind == "module" else symbol.path


def _group_by_scope(entries: Sequence[NamedSymbol]) -> dict[tuple[str, ...], list[NamedSymbol]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[_get_scope(entry.symbol)].append(entry)
    return groups


def _compute_fingerprint(symbol: Symbol) -> list[str]:
    """Return the parameter names, public member names and type key of `symbol`."""
    names = [parameter.name for overload in symbol.signatures for parameter in overload.parameters]
    members = sorted(name for name, member in symbol.members.items() if member.public)
    return names + members + ([symbol.type.key] if symbol.type else [])
