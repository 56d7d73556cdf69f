"""The local analysis, shared by pull requests and releases."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from devskills.concurrency import run_in_background
from devskills.describe.breaking.report import Break, SurfaceReport
from devskills.describe.facts.change import ChangedFile, ChangeSet
from devskills.describe.facts.changelog import extract_changelog_entry, iter_major_changesets
from devskills.describe.file_kinds import FileKind
from devskills.git_paths import get_basename
from devskills.settings import PullRequestSettings
from devskills.text import compile_lazily, decode_text
from devskills.workspace.git.runner import Git
from devskills.workspace.root import Workspace
from devskills.workspace.secret_files import ENV_FILES, SecretFiles

_MAX_VARIABLES = 100
_VARIABLE_NAME = r"([A-Z][A-Z0-9_]{2,80})\b"
_VARIABLE_READ = compile_lazily(
    rf"""(?:\benviron(?:\.get\(|\[)|\b(?:[Gg]etenv|LookupEnv|GetEnvironmentVariable)\(
        |\benv(?:::var(?:_os)?\(|!\(|\.get\(|\.(?:str|bool|int|list)\(|\[|\()|\bENV(?:\.fetch\(|\[)
      )\s*["'`]{_VARIABLE_NAME}
    |\b(?:process|meta|Bun)\.env\??\.{_VARIABLE_NAME}""",
    re.VERBOSE,
)
_DOTENV_ASSIGNMENT = compile_lazily(rf"^(?:export )?{_VARIABLE_NAME}=", re.MULTILINE)
_STANDARD_VARIABLES = frozenset(
    {"HOME", "PATH", "USER", "SHELL", "PWD", "TERM", "LANG", "TMPDIR", "NODE_ENV", "OUT_DIR"}
)
_UNCHECKED_LANGUAGES = {
    "C or C++": "c h cc cpp hpp",
    "C#": "cs",
    "Dart": "dart",
    "Elixir": "ex",
    "Java": "java",
    "Kotlin": "kt",
    "PHP": "php",
    "Ruby": "rb",
    "Scala": "scala",
    "Swift": "swift",
}


class ChangeFacts(NamedTuple):
    change: ChangeSet
    surface: SurfaceReport
    breaks: Sequence[Break]
    """Detected or declared breaking changes that no `not_breaking` pattern matches."""
    suppressed_breaks: Sequence[Break]
    variables: Sequence[str]
    changelog_entry: str = ""

    @property
    def migrations(self) -> list[ChangedFile]:
        return [
            file
            for file in self.change.files
            if file.kind is FileKind.MIGRATION and file.status == "added" and file.churn
        ]

    @property
    def unchecked_languages(self) -> list[str]:
        """The languages of modified source files that no comparer supports."""
        suffixes = {
            file.path.rpartition(".")[2]
            for file in self.change.files
            if file.kind is FileKind.SOURCE and file.status != "added"
        }
        return [name for name, group in _UNCHECKED_LANGUAGES.items() if suffixes & {*group.split()}]


def analyze_change(
    workspace: Workspace,
    change: ChangeSet,
    compare: Callable[[], SurfaceReport],
    settings: PullRequestSettings,
) -> ChangeFacts:
    variables = run_in_background(lambda: _find_new_variables(workspace.git, change))
    surface, secret_files, sanitize = compare(), workspace.secret_files, workspace.presentable
    changesets = [(text, path, text, "") for path, text in iter_major_changesets(change.files)]
    sanitized = [Break._make(map(sanitize, fields)) for fields in (*changesets, *surface.breaks)]
    trailers = (pattern for message in change.messages for pattern in message.not_breaking)
    patterns = [*settings.not_breaking, *trailers]
    breaks: list[Break] = []
    suppressed: list[Break] = []
    for entry in (*_iter_declared_breaks(change), *sanitized):
        redacted = _redact_break(entry) if entry.migration and entry.path in secret_files else entry
        is_suppressed = any(_matches_pattern(item.subject, patterns) for item in (entry, redacted))
        (suppressed if is_suppressed else breaks).append(redacted)
    return ChangeFacts(
        change=change,
        surface=_remove_secret_files(surface, secret_files),
        breaks=list(dict.fromkeys(breaks)),
        suppressed_breaks=list(dict.fromkeys(suppressed)),
        variables=variables.result(),
        changelog_entry="" if changesets else sanitize(extract_changelog_entry(change.files)),
    )


def _find_new_variables(git: Git, change: ChangeSet) -> list[str]:
    """Return the environment variables that added lines read and `change.start` never mentions."""
    names: set[str] = set()
    for file in change.files:
        name = get_basename(file.path)
        if file.kind is FileKind.SOURCE and b"env" in file.raw_hunks.lower():
            names.update(map("".join, _VARIABLE_READ.findall(file.added_text)))
        elif "env" in name and any(fnmatch.fnmatch(name, pattern) for pattern in ENV_FILES):
            names.update(_DOTENV_ASSIGNMENT.findall(file.added_text))
    names = {name for name in names - _STANDARD_VARIABLES if not name.startswith("CARGO_")}
    if not (candidates := sorted(names)[:_MAX_VARIABLES]):
        return []
    args = ["grep", "-I", "-h", "-o", "-w", "-E", "--no-textconv", "--no-line-number"]
    result = git.run_command([*args, "--no-column", "-e", "|".join(candidates), change.start, "--"])
    return sorted({*candidates} - {*decode_text(result.stdout).split()})


def _redact_break(entry: Break) -> Break:
    """Remove the names, default values and versions that `entry` quotes from a secret file."""
    reason = "this secret file has a breaking change"
    return Break(entry.path, entry.path, reason, migration="See the file itself.")


def _remove_secret_files(surface: SurfaceReport, secrets: SecretFiles) -> SurfaceReport:
    return SurfaceReport(
        notes=tuple(entry for entry in surface.notes if entry.path not in secrets),
        additions=tuple(entry for entry in surface.additions if entry.path not in secrets),
        dependencies=tuple(entry for entry in surface.dependencies if entry.path not in secrets),
    )


def _iter_declared_breaks(change: ChangeSet) -> Iterator[Break]:
    """Yield the breaks that commit messages declare. Their `migration` is empty."""
    seen = set()
    for message in change.messages:
        for text in message.declared_breaks:
            if text not in seen:
                seen.add(text)
                path = next((file.path for file in change.list_commit_files(message)), "")
                yield Break(message.subject, path, text, migration="")


def _matches_pattern(subject: str, patterns: Sequence[str]) -> bool:
    """Match `subject` or a qualified suffix of it: `apply_tax` matches `shop.cart.apply_tax`."""
    return any(
        subject == pattern or fnmatch.fnmatchcase(subject, f"{prefix}{pattern}")
        for pattern in patterns
        for prefix in ("", "*[.:/]")
    )
