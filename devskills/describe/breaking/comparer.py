"""The `Comparer` protocol, and its implementation for any `Language`."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from devskills.describe.breaking.packages import Language, Package, PackageRole, group_by_package
from devskills.describe.breaking.report import ApiFinding, Note, SkippedFile, build_report
from devskills.describe.breaking.revisions import RevisionPair
from devskills.git_paths import get_basename
from devskills.text import format_count
lazy from devskills.describe.breaking.comparison import compare_symbols


class Comparer(Protocol):
    """Compares one kind of public contract, such as a language's exports or a schema."""

    def matches_path(self, path: str) -> bool:
        """Called for every changed path, so it must not import a parser."""

    def compare_files(self, paths: Sequence[str], revisions: RevisionPair) -> Iterator[ApiFinding]:
        """`paths` are the changed paths that match: sorted, and at least one."""


class LanguageComparer(Comparer):
    """Groups files by package, and compares the symbols of each package that is a library."""

    def __init__(self, language: Language) -> None:
        self._language = language

    def matches_path(self, path: str) -> bool:
        is_manifest = get_basename(path) in self._language.manifest_names
        return is_manifest or f".{path.rpartition('.')[2]}" in self._language.suffixes

    def compare_files(self, paths: Sequence[str], revisions: RevisionPair) -> Iterator[ApiFinding]:
        for package in group_by_package(self._language, paths, revisions):
            if package.role is PackageRole.APPLICATION or not package.is_readable:
                continue
            try:
                pairs = self._language.iter_symbol_pairs(package)
                findings = compare_symbols(pairs, self._language.separator)
                is_library = package.role is PackageRole.LIBRARY
                yield from findings if is_library else _summarize_breaks(package, findings)
            except (RecursionError, LookupError, TypeError, ValueError) as error:
                # A failure in one package must not abort the whole description.
                reason = f"the analysis of its package failed ({error!r})"
                yield SkippedFile(package.changed_paths[0], reason)


def _summarize_breaks(package: Package, findings: Iterator[ApiFinding]) -> Iterator[Note]:
    if breaks := build_report(findings).breaks:
        yield Note(
            breaks[0].path,
            f"{format_count(len(breaks), 'change')} would break importers, if "
            f"`{package.manifest.name}` has any (`{breaks[0].subject}`: {breaks[0].reason}). "
            "It is classified as an application; `[pr.packages]` overrides that.",
        )
