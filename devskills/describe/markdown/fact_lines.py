"""Markdown lines for breaking changes, impact, review notes and tests."""

from collections.abc import Callable, Iterator, Sequence

from devskills.describe.breaking.report import Break, DependencyChange, Note
from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.testing import (
    find_untested_files,
    select_changed_code,
    select_changed_tests,
)
from devskills.describe.file_kinds import PRODUCTION_KINDS, FileKind
from devskills.describe.markdown.changes import MAX_INLINE_FILES
from devskills.reports.markdown import (
    escape_inline,
    format_code,
    format_code_list,
    format_list,
    format_sentence,
)

LABELS = (
    *("New public API", "Dependencies", "Development dependencies", "New environment variables"),
    *("Migrations to run", "Start with", "Not counted as breaking, as the author asks"),
    *("Run", "Changed tests", "No test changed", "No matching test change"),
)
Translate = Callable[[str], str]

_MAX_NOTES = 8
_MIN_FILES_FOR_READING_ORDER = 6
_MAX_DECLARED_BREAK_LENGTH = 600


def format_break(entry: Break) -> str:
    if entry.migration:
        return f"{_format_break_clause(entry)}. {escape_inline(entry.migration)}"
    # Declared in a commit message or a changeset.
    reason = format_sentence(entry.reason[:_MAX_DECLARED_BREAK_LENGTH])
    return reason if entry.reason == entry.subject else f"{format_sentence(entry.subject)} {reason}"


def _format_break_clause(entry: Break) -> str:
    if entry.migration:
        return f"{format_code(entry.subject)}: {escape_inline(entry.reason)}"
    return escape_inline(entry.reason[:_MAX_DECLARED_BREAK_LENGTH].rstrip("."))


def summarize_breaks(breaks: Sequence[Break]) -> str:
    """Return one line for the `BREAKING CHANGE` footer, which release tools copy."""
    clauses = map(_format_break_clause, breaks[:3])
    return "; ".join(clauses) + (f"; and {len(breaks) - 3:,} more." if breaks[3:] else ".")


def format_note(note: Note) -> str:
    return f"{format_code(note.path)}: {escape_inline(note.text)}"


def iter_impact_lines(facts: ChangeFacts, translate: Translate) -> Iterator[str]:
    if additions := list(dict.fromkeys(entry.subject for entry in facts.surface.additions)):
        yield f"{translate('New public API')}: {format_code_list(additions, 12)}"
    for label, is_development in (("Dependencies", False), ("Development dependencies", True)):
        group = (item for item in facts.surface.dependencies if item.development == is_development)
        if changes := list(dict.fromkeys(map(_format_dependency, group))):
            yield f"{translate(label)}: {format_list(changes, 5 if is_development else 12)}"
    if facts.variables:
        yield f"{translate('New environment variables')}: {format_code_list(facts.variables, 12)}"
    if migrations := [file.path for file in facts.migrations]:
        yield f"{translate('Migrations to run')}: {format_code_list(migrations, 6)}"


def iter_review_lines(facts: ChangeFacts, translate: Translate) -> Iterator[str]:
    files = facts.change.files_by_weight
    production = [file for file in files if file.kind in PRODUCTION_KINDS and file.churn]
    if len(production) >= _MIN_FILES_FOR_READING_ORDER:
        break_paths = {entry.path for entry in facts.breaks if entry.migration}
        production.sort(key=lambda file: (file.status == "deleted", file.path not in break_paths))
        paths = [file.path for file in production[:3]]
        yield f"{translate('Start with')}: {format_code_list(paths, 3)}"
    added = (file for file in files if file.is_secret and file.status == "added")
    if secrets := [file.path for file in added if file.kind is not FileKind.TEST]:
        yield f"{format_code_list(secrets, 5)} may hold secrets. Check before merging."
    notes = facts.surface.notes
    yield from map(format_note, notes[:_MAX_NOTES])
    if rest := list(dict.fromkeys(note.path for note in notes[_MAX_NOTES:])):
        yield f"{len(notes) - _MAX_NOTES:,} more such notes concern {format_code_list(rest, 3)}."
    if suppressed := list(dict.fromkeys(entry.subject for entry in facts.suppressed_breaks)):
        label = translate("Not counted as breaking, as the author asks")
        yield f"{label}: {format_code_list(suppressed, 10)}"


def iter_testing_lines(
    facts: ChangeFacts, commands: Sequence[str], translate: Translate
) -> Iterator[str]:
    files = facts.change.files_by_weight
    source, tests = select_changed_code(files), select_changed_tests(files)
    if commands:
        yield f"{translate('Run')}: {format_code_list(commands, len(commands))}"
    test_paths = [file.path for file in tests if file.status != "deleted"]
    is_listed = len(files) <= MAX_INLINE_FILES or {*test_paths} <= {*" ".join(commands).split()}
    if not is_listed:
        yield f"{translate('Changed tests')}: {format_code_list(test_paths, 4)}"
    if source and not tests:
        yield f"{translate('No test changed')}."
    elif untested := [file.path for file in find_untested_files(facts.change)]:
        yield f"{translate('No matching test change')}: {format_code_list(untested, 5)}"


def _format_dependency(change: DependencyChange) -> str:
    old, new = (format_code(version) if version else "any" for version in (change.old, change.new))
    if change.old is None:
        return f"added {format_code(change.name)}" + (f" {new}" if change.new else "")
    if change.new is None:
        return f"removed {format_code(change.name)}"
    return f"{format_code(change.name)} {old} → {new}"
