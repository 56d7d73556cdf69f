"""The "What changed" section: files grouped into areas, with the commits of each area."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from devskills.describe.facts.change import ChangedFile, ChangeSet
from devskills.describe.facts.commit_types import infer_commit_type
from devskills.describe.facts.messages import COMMIT_TYPES, CommitMessage
from devskills.describe.file_kinds import PRODUCTION_KINDS, FileKind
from devskills.reports.markdown import format_bullets, format_code, format_list, format_sentence
from devskills.text import collapse_whitespace, format_count

MAX_INLINE_FILES = 4
_MAX_DIRECTORIES = 10
_MAX_COMMITS_PER_AREA = 6
_MAX_COMMITS_WITH_RATIONALE = 8
_MAX_RATIONALE_LENGTH = 400
_STATUS_LABELS = {"added": "new", "deleted": "deleted"}
_KIND_LABELS = {
    FileKind.MIGRATION: "Migrations",
    FileKind.BUILD: "Build",
    FileKind.CONFIG: "Configuration",
    FileKind.CI: "CI",
    FileKind.TEST: "Tests",
    FileKind.DOCS: "Docs",
    FileKind.EXAMPLE: "Examples and benchmarks",
    FileKind.ASSET: "Assets",
    FileKind.GENERATED: "Generated",
    FileKind.VENDORED: "Vendored",
    FileKind.LOCK: "Lock files",
}


class Area(NamedTuple):
    files: Sequence[ChangedFile]
    directory: str = ""
    label: str = ""
    """Displayed instead of `directory` for files that are grouped by kind."""


def group_by_area(files: Sequence[ChangedFile], max_directories: int) -> list[Area]:
    """Each area preserves the order of `files`, which must be sorted by weight."""
    source_files = [file for file in files if file.kind is FileKind.SOURCE]
    source = group_by_directory(source_files, max_directories)
    if len(source) > max_directories + 1:
        rest = [file for area in source[max_directories:] for file in area.files]
        source[max_directories:] = [Area(rest, label="Other source")]
    by_kind = {
        kind: Area(kind_files, label=label)
        for kind, label in _KIND_LABELS.items()
        if (kind_files := [file for file in files if file.kind is kind])
    }
    migrations = [by_kind.pop(FileKind.MIGRATION)] if FileKind.MIGRATION in by_kind else []
    return [*migrations, *source, *by_kind.values()]


def group_by_directory(files: Sequence[ChangedFile], max_areas: int) -> list[Area]:
    """Split directories by descending weight, up to `max_areas` or until none has over half."""
    pending = [_build_area(files)] if files else []
    final_areas: list[Area] = []
    total = sum(file.weight for file in files)
    while pending:
        area = pending.pop(max(range(len(pending)), key=lambda index: _sum_weights(pending[index])))
        subareas = _split_area(area)
        is_within_limit = len(pending) + len(final_areas) + len(subareas) <= max_areas
        if len(subareas) > 1 and (is_within_limit or _sum_weights(area) > total / 2):
            pending += subareas
        else:
            final_areas.append(area)
    return sorted(final_areas, key=lambda area: -_sum_weights(area))


def _split_area(area: Area) -> list[Area]:
    groups: dict[str, list[ChangedFile]] = {}
    for file in area.files:
        child, slash, _ = file.path.removeprefix(area.directory).partition("/")
        groups.setdefault(child if slash else "", []).append(file)
    return [_build_area(group) for group in groups.values()]


def _build_area(files: Sequence[ChangedFile]) -> Area:
    directory = posixpath.commonpath(posixpath.dirname(file.path) for file in files)
    return Area(files, directory=f"{directory}/" if directory else "")


def _sum_weights(area: Area) -> float:
    return sum(file.weight for file in area.files)


def format_changes(
    change: ChangeSet, messages: Sequence[CommitMessage], primary: CommitMessage | None
) -> str:
    """List `messages` by area. Omit the rationale of `primary`, which is the summary."""
    areas = group_by_area(change.files_by_weight, _MAX_DIRECTORIES)
    area_indexes = {file.path: index for index, area in enumerate(areas) for file in area.files}
    by_area: dict[int, list[CommitMessage]] = {}
    ranked = sorted(
        messages,
        key=lambda message: (
            COMMIT_TYPES.index(infer_commit_type(message, change)),
            -change.get_commit_weight(message),
        ),
    )
    for message in ranked:
        if files := change.list_commit_files(message):
            by_area.setdefault(area_indexes[files[0].path], []).append(message)
    lines, has_few_commits = [], len(messages) <= _MAX_COMMITS_WITH_RATIONALE
    for index, area in enumerate(areas):
        lines.append(f"- {_format_area(area)}")
        path = area.files[0].path if len(area.files) == 1 else area.directory
        commit_lines = (
            format_commit(message, path, with_rationale=has_few_commits and message is not primary)
            for message in by_area.get(index, ())
        )
        is_main = index == 0 or area.files[0].kind in PRODUCTION_KINDS
        limit = _MAX_COMMITS_PER_AREA if is_main else _MAX_COMMITS_PER_AREA // 3
        lines.append(format_bullets(list(dict.fromkeys(commit_lines)), limit, indent="  "))
    return "\n".join(filter(None, lines))


def format_files(files: Sequence[ChangedFile]) -> str:
    return ", ".join(
        f"{_format_name(file)} ({_format_status(file)}{_format_size([file])})" for file in files
    )


def format_commit(message: CommitMessage, heading: str = "", with_rationale: bool = False) -> str:
    """Omit the scope of `message` if `heading` contains it."""
    scope = "" if message.scope in heading else f"{format_code(message.scope)}: "
    line = scope + format_sentence(message.subject)
    paragraph, _, later_paragraphs = message.rationale.partition("\n\n")
    reason = collapse_whitespace(paragraph)
    if later_paragraphs and not reason.endswith("."):  # the last sentence introduces omitted text
        reason = reason[: reason.rfind(". ") + 1]
    if with_rationale and 0 < len(reason) <= _MAX_RATIONALE_LENGTH and reason[0] not in "*-#<":
        return f"{line} {format_sentence(reason)}"
    return line


def _format_area(area: Area) -> str:
    files = area.files
    if len(files) == 1:
        return f"{area.label}: {format_files(files)}" if area.label else format_files(files)
    names = [
        _format_name(file, area.directory)
        + (f" ({_STATUS_LABELS[file.status]})" if file.status in _STATUS_LABELS else "")
        for file in files[:MAX_INLINE_FILES]
    ]
    heading = area.label or (format_code(area.directory) if area.directory else "Root directory")
    size = f"{format_count(len(files), 'file')}, {_format_size(files)}"
    if files[0].kind is FileKind.TEST:  # the testing section lists the names
        return f"{heading} ({size})"
    return f"{heading} ({size}): {format_list(names, MAX_INLINE_FILES - 1, total=len(files))}"


def _format_name(file: ChangedFile, directory: str = "") -> str:
    name = format_code(file.path.removeprefix(directory))
    if file.status == "renamed":
        return f"{format_code(file.old_path.removeprefix(directory))} → {name}"
    return name


def _format_status(file: ChangedFile) -> str:
    return f"{_STATUS_LABELS[file.status]}, " if file.status in _STATUS_LABELS else ""


def _format_size(files: Sequence[ChangedFile]) -> str:
    if all(file.is_submodule for file in files):
        return "submodule"
    if all(file.is_binary for file in files):
        return "binary"
    counts = {"+": sum(file.added for file in files), "-": sum(file.deleted for file in files)}
    text = " ".join(f"{prefix}{count:,}" for prefix, count in counts.items() if count)
    return text or "same content"
