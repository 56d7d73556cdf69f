"""The findings of the comparers, and the deduplicated, sorted report that is built from them."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from devskills.describe.breaking.model import ApiChange
from devskills.text import format_count

_MAX_NOTES_PER_FILE = 3


class Rank(IntEnum):
    """The sort order of breaks in a report."""

    DATA = 0
    PACKAGE = 1
    REMOVAL = 2
    CHANGE = 3


class LocatedChange(NamedTuple):
    """Becomes a `Break` if `change.is_proven`, and a `Note` otherwise."""

    subject: str
    path: str
    change: ApiChange
    rank: Rank = Rank.CHANGE


class Break(NamedTuple):
    subject: str
    """The name that callers use: `pkg.a.connect`, `DELETE /orders`, `users.nickname`."""
    path: str
    reason: str
    """A clause about `subject`, with code in backticks: "parameter `timeout` was removed"."""
    migration: str
    """A sentence that specifies what callers must change."""


class Note(NamedTuple):
    """A possible break that the analysis can neither prove nor rule out."""

    path: str
    text: str


class SkippedFile(NamedTuple):
    path: str
    reason: str


class Addition(NamedTuple):
    subject: str
    kind: str
    path: str


class DependencyChange(NamedTuple):
    name: str
    path: str
    old: str | None
    """None if the dependency was added."""
    new: str | None
    """None if the dependency was removed."""
    development: bool


type ApiFinding = LocatedChange | Note | SkippedFile | Addition | DependencyChange


class SurfaceReport(NamedTuple):
    breaks: tuple[Break, ...] = ()
    notes: tuple[Note, ...] = ()
    additions: tuple[Addition, ...] = ()
    dependencies: tuple[DependencyChange, ...] = ()


def build_report(findings: Iterable[ApiFinding]) -> SurfaceReport:
    """Of duplicate breaks, and of several reasons for skipping one file, the first is kept."""
    breaks: dict[tuple[Rank, int, str, str], Break] = {}
    texts: defaultdict[str, set[str]] = defaultdict(set)
    skipped: dict[str, str] = {}
    additions, dependencies, seen = set(), set(), set()
    for finding in findings:
        match finding:
            case LocatedChange(subject, path, ApiChange(reason, _, False)):
                texts[path].add(f"`{subject}`: {reason}.")
            case LocatedChange(subject, path, ApiChange(reason, migration), rank):
                if (subject, reason) not in seen:
                    seen.add((subject, reason))
                    sort_key = (rank, _get_depth(subject), subject, reason)
                    breaks[sort_key] = Break(subject, path, reason, migration)
            case Note(path, text):
                texts[path].add(text)
            case SkippedFile(path, reason):
                skipped.setdefault(path, f"Not analysed for breaking changes: {reason}.")
            case Addition():
                additions.add(finding)
            case DependencyChange():
                dependencies.add(finding)
    notes = [Note(path, text) for path in sorted(texts) for text in _truncate_notes(texts[path])]
    notes += [Note(path, text) for path, text in sorted(skipped.items())]
    return SurfaceReport(
        tuple(breaks[key] for key in sorted(breaks)),
        tuple(notes),
        tuple(sorted(additions, key=lambda new: (_get_depth(new.subject), new.subject, new.path))),
        tuple(sorted(dependencies, key=attrgetter("development", "path", "name"))),
    )


def _truncate_notes(texts: Iterable[str]) -> list[str]:
    ordered = sorted(texts)
    if len(ordered) > _MAX_NOTES_PER_FILE + 1:
        remainder = format_count(len(ordered) - _MAX_NOTES_PER_FILE, "more change")
        ordered[_MAX_NOTES_PER_FILE:] = [f"{remainder} in this file may affect its users."]
    return ordered


def _get_depth(subject: str) -> int:
    return subject.count(".") + subject.count("::")
