"""Parser for commit messages: type, subject, rationale, breaking changes and issue links."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

from devskills.describe.facts import issue_links
from devskills.text import collapse_whitespace, compile_lazily
from devskills.workspace.git.history import Commit

CommitType = Literal[
    "feat", "fix", "perf", "refactor", "revert", "build", "docs", "test", "ci", "style", "chore"
]
COMMIT_TYPES: tuple[CommitType, ...] = get_args(CommitType)
"""Ordered by importance."""

PULL_NUMBER = compile_lazily(r"(?: \(#\d+\))+$")
_PERIOD_BEFORE_NUMBER = compile_lazily(r"(?<!\.)\.(?= \(#\d+\)$)")
_MAX_CHARACTERS = 20_000
_MAX_SUBJECT_LENGTH = 400
_SYNONYMS: dict[CommitType, str] = {
    "feat": "feature enh breaking",
    "fix": "bugfix hotfix bug",
    "refactor": "ref",
    "build": "deps bld",
    "docs": "doc",
    "test": "tests tst",
    "chore": "maint",
}
COMMIT_TYPES_BY_NAME = {
    name: commit_type
    for commit_type in COMMIT_TYPES
    for name in (commit_type, *_SYNONYMS.get(commit_type, "").split())
}
_PREFIX = compile_lazily(r"(?P<word>[\w./-]{1,30})!?(?:\((?P<scope>[^()]*)\))?!? ?: ?(?=\S)")
_EMOJI = compile_lazily(r"^(?::\w+:|[\u2190-\u2bff\ufe0f\u200d\U0001f000-\U0001faff]| )+")
_BREAKING = compile_lazily(
    rf"""^BREAKING(?:[ -]CHANGES?)?:(?![ ]*\n+[\w-]+-[Bb]y:[ ])\s*
    (.+?)(?=\n\n(?![-*][ ])|\n[\w-]+(?::[ ]|[ ]\#)|\nBREAKING|\Z
        |\n\n\*[ ](?:{"|".join(COMMIT_TYPES)})[(!:])  # the next commit in a squash""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_EMPTY_FOOTER = compile_lazily(
    r"\W*(?:(?:none|no|n/?a|nothing|false)?\W*|(?:none|n/a)\s*[-.,;(].*"
    r"|(?:there (?:is|are) )?not? breaking\b.*)",
    re.IGNORECASE,
)
_CODE_BLOCK = compile_lazily(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
_NOT_BREAKING = compile_lazily(r"^Not-Breaking: *(.+)$", re.MULTILINE | re.IGNORECASE)
_TRAILER = compile_lazily(
    rf"""^(?:[\w-]+-(?:by|id):\ .*|(?:not-breaking|reviewed-on|release-as):.*|cc:?\ @.*|-{{3,}}
    |updated-dependencies:(?:\n[ -].*)*(?:\n\.\.\.)?|breaking[ -]changes?:
    |\(cherry\ picked\ from\ commit\ \w+\)
    |(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|refs?|related\ to|see|issue|ticket|jira)
        :?\ +{issue_links.ISSUE_LIST}\.?)[ ]*(?:\n|\Z)""",
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)
_REVERTS = compile_lazily(r"^This reverts commit ([0-9a-f]{7,64})", re.MULTILINE)
_TRIVIAL_SUBJECT = compile_lazily(
    r"""(?:fixup|squash|amend)!.*|\W*|(?:wip|tmp|temp|checkpoint)(?:\W*\d*)
    |address\w*\ .{0,40}\b(?:review|feedback)\b.{0,20}|merge\ (?:branch|remote).*
    |(?:(?:address|apply|fix|more|run|small|minor|final|update|add(?=\ change))\w*\ )*
     (?:(?:pr|code|review|reviewer|some|the)\ )*
     (?:comments?|feedback|review|suggestions?(?:\ from\ .*)?|nits?|typos?
       |lint(?:ing|er)?(?:\ errors?)?
       |format(?:ting)?|fmt|prettier|black|ruff|clippy|mypy|ci|clean\ ?up|oops|fix(?:es)?|updates?
       |changes?|tweaks?|stuff|automated\ fixes|changelog|changeset)\W*
    |\[pre-commit\.ci\].*|v?\d+\.\d+\.\d+\S*""",
    re.IGNORECASE | re.VERBOSE,
)
_MERGE_HEADER = compile_lazily(
    r"\AMerge (?:pull request #\d+ from \S+|branch .* into .*)\n\n(?=\S)"
)
_WIP = compile_lazily(r"^(?:\[wip\]:?|wip\b[: -]|draft:) *(?=\S)", re.IGNORECASE)


class CommitMessage(NamedTuple):
    commit: Commit
    text: str
    """The full message, sanitized."""
    type: CommitType | None
    scope: str
    subject: str
    body: str
    """Without trailers."""
    is_trivial: bool
    declared_breaks: Sequence[str]
    not_breaking: Sequence[str]
    closed_issues: Sequence[str]
    mentioned_issues: Sequence[str]

    @property
    def rationale(self) -> str:
        """The body. For a squash commit, the body of the first commit that it lists."""
        if not _is_squash(self.subject, self.body):
            return self.body
        return self.body.partition("\n\n* ")[0].partition("\n\n")[2].strip()


def parse_messages(
    commits: Sequence[Commit], sanitize: Callable[[str], str]
) -> list[CommitMessage]:
    """Parse `commits` in order, omitting each commit that is reverted, and its revert."""
    reverted_ids = _find_reverted_commits(commits)
    return [
        _parse_message(commit, sanitize(commit.message[:_MAX_CHARACTERS]).strip())
        for commit in commits
        if commit.id not in reverted_ids
    ]


def _find_reverted_commits(commits: Sequence[Commit]) -> set[str]:
    """Return the ids of the reverts whose targets are all in `commits`, and of those targets."""
    reverted_ids: set[str] = set()
    ids_by_reference: dict[str, str] = {}
    targets = {}
    for commit in commits:
        subject = PULL_NUMBER.sub("", commit.message.partition("\n")[0].strip())
        # A revert made on GitHub references the pull request instead of the commit id.
        quoted = [PULL_NUMBER.sub("", subject[8:-1])] if subject.startswith('Revert "') else []
        short_ids = [commit_id[:7] for commit_id in _REVERTS.findall(commit.message)]
        targets[commit.id] = [ids_by_reference.get(name) for name in short_ids or quoted]
        ids_by_reference |= dict.fromkeys((commit.id[:7], subject), commit.id)
    for commit in reversed(commits):
        if (target_ids := targets[commit.id]) and all(target_ids) and commit.id not in reverted_ids:
            reverted_ids |= {commit.id, *filter(None, target_ids)}
    return reverted_ids


def _parse_message(commit: Commit, text: str) -> CommitMessage:
    text = _MERGE_HEADER.sub("", text)
    first_line, _, rest = text.partition("\n")
    paragraph, _, remaining_paragraphs = rest.partition("\n\n")
    if paragraph[:1].islower() and not _TRAILER.match(paragraph):  # a wrapped subject
        first_line, rest = f"{first_line} {paragraph}", remaining_paragraphs
    header = collapse_whitespace(first_line)[:_MAX_SUBJECT_LENGTH]
    commit_type, scope, has_bang, subject = _parse_header(header)
    subject = _PERIOD_BEFORE_NUMBER.sub("", subject)
    prose = _CODE_BLOCK.sub("", text)
    footers = [
        collapse_whitespace(re.sub(r"(?m)\.?\s*^[-*] ", "; ", footer)).removeprefix("; ")
        for footer in _BREAKING.findall(prose)
    ]
    declared_breaks = [footer for footer in footers if not _EMPTY_FOOTER.fullmatch(footer)]
    if has_bang:
        declared_breaks = declared_breaks or [subject]
    elif _is_squash(subject, rest.lstrip()):
        declared_breaks += _find_squashed_breaks(prose)
    if first_line.startswith('Revert "'):  # links in the quoted subject close no issue
        prose = prose.partition("\n")[2]
    scope = "" if issue_links.find_issues(scope) == [scope] else scope
    return CommitMessage(
        commit=commit,
        text=text,
        type=commit_type,
        scope=scope,
        subject=subject,
        body=_TRAILER.sub("", _BREAKING.sub("", rest)).strip(),
        is_trivial=bool(_TRIVIAL_SUBJECT.fullmatch(subject)),
        declared_breaks=declared_breaks,
        not_breaking=[name.strip(" `") for name in _NOT_BREAKING.findall(rest)],
        closed_issues=issue_links.find_closed_issues(prose),
        mentioned_issues=issue_links.find_mentioned_issues(prose),
    )


def _is_squash(subject: str, body: str) -> bool:
    return body.startswith("* ") and bool(PULL_NUMBER.search(subject))


def _find_squashed_breaks(squash: str) -> list[str]:
    """Return the subjects marked `!` in `squash`, except those reverted or with a footer."""
    titles = [
        collapse_whitespace(message.partition("\n")[0])[:_MAX_SUBJECT_LENGTH]
        for message in squash.split("\n\n* ")[1:]
        if not _BREAKING.search(message)
    ]
    title_set = {*titles}
    headers = (_parse_header(title) for title in titles if f'Revert "{title}"' not in title_set)
    return [subject for commit_type, _, has_bang, subject in headers if commit_type and has_bang]


def _parse_header(line: str) -> tuple[CommitType | None, str, bool, str]:
    """Return (type, scope, whether `line` has a `!`, subject)."""
    line = _WIP.sub("", _EMOJI.sub("", line))
    line = issue_links.TICKET_TAG.sub(
        lambda tag: "" if issue_links.find_issues(tag[0]) else tag[0], line
    )
    if line.startswith('Revert "') and '"' in line[8:]:
        quoted = line.removeprefix('Revert "').rpartition('"')[0]
        return "revert", "", False, f"revert {_parse_header(quoted)[3]}"
    prefix = _PREFIX.match(line)
    if not prefix or line[prefix.end() :].startswith(("/", ":")):
        return None, "", False, line
    subject, has_bang = _EMOJI.sub("", line[prefix.end() :]), "!" in prefix[0]
    if commit_type := COMMIT_TYPES_BY_NAME.get(prefix["word"].lower()):
        return commit_type, (prefix["scope"] or "").strip(), has_bang, subject
    if prefix["word"].isalpha() and prefix["word"].istitle() and not has_bang:
        return None, "", False, line
    # Go and Linux use the prefix for the scope: `net/http: allow ...`.
    return None, prefix["scope"] or prefix["word"], has_bang, subject
