"""The Conventional Commits title, derived from the branch's primary commit."""

import re
from collections.abc import Collection

from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.change import ChangeSet
from devskills.describe.facts.commit_types import (
    convert_to_imperative,
    infer_commit_type,
    infer_type_from_files,
    infer_type_from_subject,
)
from devskills.describe.facts.messages import (
    COMMIT_TYPES,
    COMMIT_TYPES_BY_NAME,
    PULL_NUMBER,
    CommitMessage,
    CommitType,
)
from devskills.describe.facts.testing import select_changed_tests
from devskills.describe.file_kinds import PRODUCTION_KINDS
from devskills.describe.markdown.triggers import escape_triggers
from devskills.git_paths import get_basename
from devskills.text import collapse_whitespace, compile_lazily, escape_invisible, format_count

MAX_TITLE_LENGTH = 72
_MAX_SCOPE_LENGTH = 24
_MIN_UNRELATED_CHANGES = 4
# Release tools read only the title, so a small fix must outrank its large tests.
_TYPE_WEIGHTS = {
    "feat": 4,
    "fix": 2,
    "perf": 2,
    "test": 0.02,
    "docs": 0.1,
    "style": 0.02,
    "ci": 0.1,
}
_PREFIX = compile_lazily(rf"^(?:{'|'.join(COMMIT_TYPES)})(?:\([^()]*\))?!?: *", re.IGNORECASE)
_CLAUSE_END = compile_lazily(
    r"[,;:.] | \(| [-\u2013—] | (?:and|so|because|which|in order|since|by|when) "
)
_TRAILING_STOP_WORDS = compile_lazily(
    r"(?: (?:an?|the|and|or|to|of|in|on|for|with|from|that|is|as|at|by))+$"
)
_MENTION = compile_lazily(r"(?<![A-Za-z0-9`])@\w(?:[\w./@-]*\w)?")


def find_primary_message(facts: ChangeFacts) -> CommitMessage | None:
    """Return the commit that best represents the whole change."""
    change, messages = facts.change, facts.change.main_messages
    break_paths = {entry.path for entry in facts.breaks}
    max_weight = max(map(change.get_commit_weight, messages), default=0)

    def score_message(message: CommitMessage) -> float:
        factor = _TYPE_WEIGHTS.get(infer_commit_type(message, change), 1)
        if message.type:
            factor *= 2
        if facts.breaks and message.declared_breaks:
            factor *= 100
        elif not break_paths.isdisjoint(message.commit.paths):
            factor *= 2
        if message is messages[0]:  # the first commit usually states the goal
            factor *= 2
        return (change.get_commit_weight(message) + max_weight / 10) * factor

    return max(messages, key=score_message, default=None)


def count_unrelated_changes(change: ChangeSet, primary: CommitMessage | None) -> int:
    """Count the features and fixes besides `primary`, or return 0 if the branch has one topic."""
    total_weight = sum(map(change.get_commit_weight, change.messages))
    if primary is None or change.get_commit_weight(primary) * 2 > total_weight:
        return 0
    count = 0
    for message in change.messages:
        if message is not primary and infer_commit_type(message, change) in ("feat", "fix", "perf"):
            has_other_scope = message.type and message.scope not in ("", primary.scope)
            count += bool(has_other_scope or PULL_NUMBER.search(message.subject))
    return count if count >= _MIN_UNRELATED_CHANGES else 0


def infer_title_parts(facts: ChangeFacts, branch: str | None) -> tuple[CommitType, str, str]:
    """Return (type, scope, subject)."""
    change, primary = facts.change, find_primary_message(facts)
    subject = PULL_NUMBER.sub("", primary.subject) if primary else _infer_subject(change, branch)
    if primary and (unrelated_count := count_unrelated_changes(change, primary)):
        commit_type = infer_commit_type(primary, change)
        suffix = f" and {unrelated_count:,} more changes"
        max_length = MAX_TITLE_LENGTH - len(f"{commit_type}!: {suffix}")
        subject = _truncate_subject(convert_to_imperative(subject), max_length)
        return commit_type, "", subject + suffix
    if primary and primary.type:
        return primary.type, primary.scope, subject
    commit_type = (
        infer_type_from_files([file.kind for file in change.files_by_weight])
        or COMMIT_TYPES_BY_NAME.get(re.split(r"[/_-]", (branch or "").lower())[0])
        or infer_type_from_subject(subject)
        or infer_type_from_subject(facts.changelog_entry.partition("\n")[0])
        or "chore"
    )
    if commit_type == "chore" and any(file.kind in PRODUCTION_KINDS for file in change.files):
        if facts.surface.additions:
            commit_type = "feat"
        elif (primary and primary.closed_issues) or select_changed_tests(change.files):
            commit_type = "fix"  # behaviour changed, but no public API was added
    return commit_type, primary.scope if primary else "", convert_to_imperative(subject)


def format_title(
    commit_type: CommitType,
    scope: str,
    subject: str,
    *,
    breaking: bool,
    closed_issues: Collection[str],
) -> str:
    scope = scope.replace(", ", ",")
    is_valid_scope = re.fullmatch(rf"\w[\w./,+ -]{{0,{_MAX_SCOPE_LENGTH - 1}}}", scope)
    prefix = commit_type + (f"({scope})" if is_valid_scope else "") + ("!: " if breaking else ": ")
    subject = escape_invisible(collapse_whitespace(_PREFIX.sub("", subject)))
    subject = _MENTION.sub(r"`\g<0>`", subject).rstrip(". ") or "update"
    subject = escape_triggers(prefix + subject, closed_issues).partition(": ")[2]
    return prefix + _truncate_subject(subject, MAX_TITLE_LENGTH - len(prefix))


def _infer_subject(change: ChangeSet, branch: str | None) -> str:
    """Derive a subject for a branch that has only trivial commit messages, such as `wip`."""
    name = re.sub(r"^(?:[A-Za-z]+-)?\d+[-_]", "", get_basename(branch or ""))
    words = re.split(r"[-_]+", name)
    if len(words) > 1 and not words[-1].isdigit():
        return " ".join(words)
    subjects = [message.subject for message in change.messages if " " in message.subject]
    if subjects and "!" not in subjects[0].partition(" ")[0]:
        return PULL_NUMBER.sub("", subjects[0])
    if not (files := change.files_by_weight):
        return "change no files"
    verb = {"added": "add", "deleted": "remove"}.get(files[0].status, "update")
    suffix = f" and {format_count(len(files) - 1, 'other file')}" if files[1:] else ""
    return f"{verb} {get_basename(files[0].path)}{suffix}"


def _truncate_subject(subject: str, max_length: int) -> str:
    if len(subject) <= max_length:
        return subject
    clauses = [end.start() for end in _CLAUSE_END.finditer(subject[: max_length + 10])]
    if boundaries := [end for end in clauses if max_length / 2 <= end <= max_length]:
        return subject[: boundaries[-1]]
    start = subject[:max_length]
    start = start.rpartition(" ")[0] if " " in start[max_length // 2 :] else start[:-1]
    if start.count("`") % 2:
        start = start.replace("`", "")
    return _TRAILING_STOP_WORDS.sub("", start).rstrip(",;: ") + "…"
