"""The prompt: the commits, the facts, the file list, and patches up to a byte budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.change import ChangedFile, ChangeSet
from devskills.describe.facts.changelog import is_changelog
from devskills.describe.facts.messages import CommitMessage
from devskills.describe.file_kinds import PRODUCTION_KINDS
from devskills.describe.markdown import fact_lines
from devskills.describe.markdown.changes import group_by_directory
from devskills.reports.markdown import format_bullets
from devskills.text import escape_invisible, filter_git_output, format_count, truncate_text
from devskills.workspace.root import Workspace

_MAX_PROMPT_BYTES = 140_000
_FILE_LIST_RATIO = 0.4
_COMMITS_RATIO = 0.15
_MAX_DIRECTORIES = 150
_MAX_CHANGELOGS = 3
_MIN_EXCERPT_BYTES = 2500
_MASKING_MARGIN_BYTES = 25_000  # masking needs all of a private key that spans the truncation


@dataclass(frozen=True)
class Prompt:
    text: str
    unread_paths: Sequence[str]
    """The readable files whose patch is missing from `text`, or truncated."""


def compute_prompt_budget(max_tokens: int) -> int:
    """Return a size in bytes, which is about a third of `max_tokens`. Tool calls use the rest."""
    return min(_MAX_PROMPT_BYTES, max_tokens)


def build_prompt(
    workspace: Workspace,
    facts: ChangeFacts,
    header: str,
    budget: int,
    extra_sections: Sequence[str] = (),
) -> Prompt:
    """`extra_sections` have their own headings, and are inserted after `header`."""
    change, files = facts.change, facts.change.files_by_weight
    sections = {
        "Commits, oldest first": _format_commits(change, int(budget * _COMMITS_RATIO)),
        "Facts that code established": format_bullets(list(_iter_fact_lines(facts)), 80),
        "Changed files": _format_file_list(files, int(budget * _FILE_LIST_RATIO)),
    }
    header += f"\nSTART is {change.start[:12]}, and END is {change.end[:12]}."
    parts = [header, *extra_sections, *starmap(_format_section, sections.items())]
    text = workspace.presentable("\n\n".join(filter(None, parts)))
    # Changelogs state the author's intent. The limit is for monorepos, which have one per package.
    changelogs = [file.path for file in files if is_changelog(file)][:_MAX_CHANGELOGS]
    priority_paths = {*changelogs, *(entry.path for entry in facts.breaks)}
    ranked = sorted(files, key=lambda file: file.path not in priority_paths)
    patches, unread_paths = _format_patches(workspace, ranked, budget - len(text.encode()))
    heading = "Patches, the most important first"
    if unread_paths:
        heading += f" ({format_count(len(unread_paths), 'file')} truncated or omitted)"
    return Prompt(f"{text}\n\n{_format_section(heading, patches)}".rstrip(), unread_paths)


def has_patch(file: ChangedFile) -> bool:
    return file.is_readable and file.churn > 0


def _format_file_list(files: Sequence[ChangedFile], budget: int) -> str:
    """List every file. Over `budget`, list the first files and summarize the rest by directory."""
    text = "\n".join(map(format_file_line, sorted(files, key=lambda file: file.path)))
    if len(text.encode()) <= budget:
        return text
    file_lines = truncate_text("\n".join(map(format_file_line, files)), budget // 2)
    areas = group_by_directory(files[file_lines.count("\n") + 1 :], _MAX_DIRECTORIES)
    lines = [
        _format_totals(area.directory or "./", area.files) for area in areas[:_MAX_DIRECTORIES]
    ]
    if rest := [file for area in areas[_MAX_DIRECTORIES:] for file in area.files]:
        name = format_count(len(areas) - _MAX_DIRECTORIES, "other subtree")
        lines.append(_format_totals(name, rest))
    return "\n".join([file_lines, "The remaining files, by directory:", *lines])


def format_file_line(file: ChangedFile) -> str:
    name = f"{file.old_path} -> {file.path}" if file.status == "renamed" else file.path
    size = "binary" if file.is_binary else f"+{file.added} -{file.deleted}"
    annotation = "" if file.is_readable or file.is_binary else f" ({file.kind}, no patch)"
    annotation = " (secret, withheld)" if file.is_secret else annotation
    line = f"{file.status[0].upper()} {name} {size}{annotation}"
    return escape_invisible(line).replace("\n", "\\n")


def _format_totals(name: str, files: Sequence[ChangedFile]) -> str:
    added, deleted = sum(file.added for file in files), sum(file.deleted for file in files)
    return f"{name} {format_count(len(files), 'file')} +{added} -{deleted}"


def _format_commits(change: ChangeSet, budget: int) -> str:
    messages = [message for message in change.messages if not message.is_trivial] or change.messages
    ranked = sorted(messages, key=lambda message: -change.get_commit_weight(message))
    sizes = {item.commit.id: len(item.text.encode()) for item in ranked[: max(budget // 100, 1)]}
    size_limit = _compute_size_limit(list(sizes.values()), budget)
    lines = [_format_commit(item, size_limit) for item in messages if item.commit.id in sizes]
    if omitted_count := len(change.messages) - len(lines):
        lines.append(f"[and {format_count(omitted_count, 'minor commit')}]")
    return "\n".join(lines)


def _format_commit(message: CommitMessage, size_limit: int) -> str:
    subject = message.text.partition("\n")[0][:300]
    body = "\n".join(filter(None, message.body.split("\n")))
    text = truncate_text(f"{subject}\n{body}", max(size_limit, len(subject.encode()))).strip()
    return f"{message.commit.id[:8]} " + text.replace("\n", "\n  ")


def _iter_fact_lines(facts: ChangeFacts) -> Iterator[str]:
    yield from (f"Breaking: {fact_lines.format_break(entry)}" for entry in facts.breaks[:40])
    if languages := ", ".join(facts.unchecked_languages):
        yield f"Code did not check {languages} for breaking changes, so look for them yourself."
    elif not facts.breaks:
        yield "No breaking change was found in declarations, manifests or migrations."
    yield from fact_lines.iter_impact_lines(facts, str)
    yield from fact_lines.iter_review_lines(facts, str)


def _format_patches(
    workspace: Workspace, ranked: Sequence[ChangedFile], budget: int
) -> tuple[str, list[str]]:
    files = [file for file in ranked if has_patch(file)]
    production_sizes = [len(file.raw_hunks) for file in files if file.kind in PRODUCTION_KINDS]
    size_limit = max(_compute_size_limit(production_sizes, budget * 4 // 5), _MIN_EXCERPT_BYTES)
    patches, unread_paths = [], []
    paths_by_lines: dict[bytes, str] = {}
    for file in files:
        max_bytes = min(budget - len(file.path) - 100, size_limit)
        if not file.raw_hunks or max_bytes < min(len(file.raw_hunks), _MIN_EXCERPT_BYTES // 2):
            unread_paths.append(file.path)
            continue
        lines = file.changed_lines
        if duplicate_path := paths_by_lines.get(lines):
            excerpt = f"[the same lines as in {duplicate_path}]"
            is_complete = duplicate_path not in unread_paths
        else:
            paths_by_lines[lines] = file.path
            excerpt, is_complete = _build_excerpt(workspace, file, max_bytes)
        patches.append(f"=== {workspace.presentable(format_file_line(file))}\n{excerpt}")
        budget -= len(patches[-1].encode()) + 1
        if not is_complete:
            unread_paths.append(file.path)
    return "\n".join(patches), unread_paths


def _build_excerpt(workspace: Workspace, file: ChangedFile, max_bytes: int) -> tuple[str, bool]:
    hunks = file.hunks[: max_bytes + _MASKING_MARGIN_BYTES]
    masked = filter_git_output(hunks, workspace.presentable)
    if len(file.raw_hunks) <= max_bytes:
        return masked, True
    return f"{truncate_text(masked, max_bytes)}\n[truncated; run_git returns the full patch]", False


def _compute_size_limit(sizes: Sequence[int], budget: int) -> int:
    """Return the largest per-item limit that keeps the sum of `sizes` within `budget`."""
    total_budget = budget
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > budget:
            return budget // (len(sizes) - index)
        budget -= size
    return total_budget


def _format_section(title: str, text: str) -> str:
    return f"# {title}\n{text}" if text else ""
