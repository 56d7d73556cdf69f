"""Release notes in Markdown."""

from collections.abc import Iterator

from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.messages import CommitType
from devskills.describe.file_kinds import PRODUCTION_KINDS
from devskills.describe.markdown import fact_lines
from devskills.describe.markdown.changes import format_commit
from devskills.describe.markdown.triggers import escape_triggers
from devskills.describe.release.summary import Release
from devskills.reports.markdown import format_bullets, format_code, format_code_list, format_prose
from devskills.text import compile_lazily, format_count

_HEADINGS: dict[CommitType, str] = {
    "feat": "Features",
    "fix": "Fixes",
    "perf": "Performance",
    "revert": "Reverts",
    "docs": "Documentation",
}
_OTHER, _MAINTENANCE = "Other changes", "Maintenance"
_DEPENDENCY_UPDATE = compile_lazily(
    r"(?i)bump (?:the )?(\S+) (?:from|group)|update (?:dependency|module) (\S+) to "
)
_RELEASE_COMMIT = compile_lazily(
    r"""(?ix)(?:bump\ (?:the\ )?version(?:\ to\ \S+)?|version\ packages|update\ changelog(?:\.\w+)?
    |(?:release\ )?v?\d+\.\d\S*(?:\ release)?)(?:\ \(\#\d+\))?"""
)
_MAX_LISTED_UPDATES = 3
_MAX_WARNINGS = 5
_MAX_LINES = 300
_BUMP_REASONS = {
    "major": "it has breaking changes",
    "minor": "it adds features",
    "patch": "it adds no feature",
}


def render_notes(release: Release, highlights: str = "") -> str:
    if release.bump == "none":
        return f"Nothing has changed since {format_code(release.scope.start_name or 'the start')}."
    groups = {
        "Breaking changes": list(map(fact_lines.format_break, release.facts.breaks)),
        **_group_commit_lines(release),
        "Impact": list(fact_lines.iter_impact_lines(release.facts, str)),
    }
    sections = [format_prose(highlights)]
    for heading, lines in groups.items():
        if lines:
            sections.append(f"### {heading}\n\n{format_bullets(lines, _MAX_LINES)}")
    return f"## {release.version}\n\n" + escape_triggers("\n\n".join(filter(None, sections)))


def _group_commit_lines(release: Release) -> dict[str, list[str]]:
    commits = [(kind, message) for kind, group in release.groups.items() for message in group]
    non_release = [pair for pair in commits if not _RELEASE_COMMIT.fullmatch(pair[1].subject)]
    groups: dict[str, list[str]] = {
        name: [] for name in (*_HEADINGS.values(), _OTHER, _MAINTENANCE)
    }
    updates: dict[str, str] = {}
    for commit_type, message in non_release or commits:
        # A commit without a type may affect users if it changes production code.
        files = () if message.type else release.facts.change.list_commit_files(message)
        is_production = any(file.kind in PRODUCTION_KINDS for file in files)
        heading = _HEADINGS.get(commit_type, _OTHER if is_production else _MAINTENANCE)
        groups[heading].append(line := format_commit(message))
        if heading == _MAINTENANCE and (match := _DEPENDENCY_UPDATE.match(message.subject)):
            updates[line] = match[1] or match[2]
    if len(updates) > _MAX_LISTED_UPDATES:
        names = format_code_list(sorted({*updates.values()}), 8)
        other_lines = (line for line in groups[_MAINTENANCE] if line not in updates)
        groups[_MAINTENANCE] = [*other_lines, f"Update dependencies: {names}."]
    return {heading: list(dict.fromkeys(lines)) for heading, lines in groups.items()}


def render_status(release: Release) -> str:
    """Render the branch, range and version details, which are not part of the published notes."""
    scope, change = release.scope, release.facts.change
    lines = [f"Branch: {format_code(release.branch)}"] if release.branch else []
    if scope.directory:
        lines.append(f"Package: {format_code(scope.directory)}")
    lines.append(f"Uncommitted: {format_code_list(release.uncommitted_paths, 10) or 'nothing'}")
    commits = format_count(len(change.messages), "commit")
    files = format_count(len(change.files), "file")
    start = scope.start_name
    since = f"since {format_code(start)}" if start else "in all; no release is tagged"
    lines.append(f"Changes: {commits} and {files} {since}")
    if release.bump != "none":
        reason = _BUMP_REASONS[release.bump] if scope.start else "it is the first"
        if release.bump == "major" and not release.suggested_version.major:
            reason += ", which raise the minor number before 1.0.0"
        label = "Suggested version" if scope.end_tag else "Next version"
        lines.append(f"{label}: {release.suggested_version} ({reason})")
        lines.append(f"Tag: {format_code(release.tag)}")
    if release.bump != "major":
        lines += _iter_warnings(release.facts)
    return format_bullets(lines, len(lines))


def _iter_warnings(facts: ChangeFacts) -> Iterator[str]:
    """Yield the unverified changes that may require a major release."""
    if languages := ", ".join(facts.unchecked_languages):
        yield f"Not checked for breaking changes: {languages}"
    if notes := [fact_lines.format_note(note) for note in facts.surface.notes]:
        yield f"May break users:\n{format_bullets(notes, _MAX_WARNINGS, indent='  ')}"
