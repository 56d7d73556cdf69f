"""The commits and files of a change, weighted by importance."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from math import sqrt

from devskills.concurrency import run_in_background
from devskills.describe.facts.messages import CommitMessage
from devskills.describe.file_kinds import (
    MACHINE_WRITTEN_KINDS,
    PRODUCTION_KINDS,
    FileKind,
    classify_file,
)
from devskills.text import compile_lazily, decode_paths, decode_text, unescape_path
from devskills.workspace.git.diffs import FileChange, list_changes, read_attributes, read_hunks
from devskills.workspace.git.runner import Git
from devskills.workspace.root import Workspace

_KINDS_BY_ATTRIBUTE = {
    "linguist-generated": FileKind.GENERATED,
    "linguist-vendored": FileKind.VENDORED,
}
_GENERATED_BANNER = (
    r"^[/#*<!; -]+.*(@generated|[Gg]enerated .*(DO NOT EDIT|[Dd]o not (edit|modify)))"
)
_BANNER_LINES = 8
_MIN_GENERATED_LINES = 50
_MAX_BANNER_FILES = 200
_KIND_WEIGHTS = {
    **dict.fromkeys(FileKind, 0.02),
    FileKind.MIGRATION: 2,
    FileKind.SOURCE: 1,
    FileKind.BUILD: 0.5,
    FileKind.CONFIG: 0.3,
    FileKind.CI: 0.3,
    FileKind.TEST: 0.15,
    FileKind.DOCS: 0.15,
    FileKind.EXAMPLE: 0.1,
}
_CHANGED_LINE = compile_lazily(rb"^[+-].*", re.MULTILINE)
_ADDED_LINE = compile_lazily(r"^\+(.*)", re.MULTILINE)


@dataclass(frozen=True)
class ChangedFile(FileChange):
    kind: FileKind
    is_secret: bool
    raw_hunks: bytes
    """Empty if the file is binary or its patch exceeds the size limit."""

    @property
    def churn(self) -> int:
        return self.added + self.deleted

    @cached_property
    def weight(self) -> float:
        """The file's importance: its kind's weight times the square root of its diff size."""
        size = self.added + self.deleted / (10 if self.status == "deleted" else 2)
        return _KIND_WEIGHTS[self.kind] * sqrt(size + 1)

    @property
    def is_readable(self) -> bool:
        """Whether the file is handwritten text that may be displayed or sent to the model."""
        is_text = not self.is_binary and self.kind is not FileKind.ASSET
        return is_text and not self.is_secret and self.kind not in MACHINE_WRITTEN_KINDS

    @cached_property
    def hunks(self) -> str:
        """The decoded hunks. The caller must mask secrets."""
        return decode_text(self.raw_hunks) if self.is_readable else ""

    @property
    def changed_lines(self) -> bytes:
        """The added and deleted lines, without line numbers or context."""
        return b"\n".join(_CHANGED_LINE.findall(self.raw_hunks))

    @cached_property
    def added_text(self) -> str:
        return "\n".join(_ADDED_LINE.findall(self.hunks))


def list_changed_files(
    workspace: Workspace, start: str, end: str, directory: str = ""
) -> list[ChangedFile]:
    git = workspace.git
    hunks = run_in_background(lambda: read_hunks(git, start, end, directory))
    changes = list_changes(git, start, end, directory)
    kinds = _classify_files(git, changes, end)
    secrets = workspace.secret_files
    return [
        ChangedFile(
            **vars(change),
            kind=kinds[change.path],
            is_secret=change.path in secrets
            or (change.status == "renamed" and change.old_path in secrets),
            raw_hunks=raw_hunks or b"",
        )
        for change, raw_hunks in zip_longest(changes, hunks.result())
    ]


def _classify_files(git: Git, changes: Sequence[FileChange], end: str) -> dict[str, FileKind]:
    kinds = {
        change.path: FileKind.BUILD if change.is_submodule else classify_file(change.path)
        for change in changes
    }
    paths = list(kinds)
    attributes = run_in_background(lambda: read_attributes(git, paths, *_KINDS_BY_ATTRIBUTE))
    large_paths = [
        change.path
        for change in sorted(changes, key=lambda change: -change.added)
        if change.added >= _MIN_GENERATED_LINES and kinds[change.path] not in MACHINE_WRITTEN_KINDS
    ]
    for path in _find_generated_files(git, large_paths[:_MAX_BANNER_FILES], end):
        kinds[path] = FileKind.GENERATED
    for (path, name), is_set in attributes.result().items():
        if is_set and kinds.get(path) not in (None, FileKind.LOCK):
            kinds[path] = _KINDS_BY_ATTRIBUTE[name]
        elif kinds.get(path) is _KINDS_BY_ATTRIBUTE[name]:
            kinds[path] = FileKind.SOURCE
    return kinds


def _find_generated_files(git: Git, paths: Sequence[str], end: str) -> list[str]:
    """Return the `paths` that start with a code generator's banner at revision `end`."""
    if not paths:
        return []
    args = ["--literal-pathspecs", "grep", "-I", "-n", "-z", "-E", "--no-textconv", "--no-column"]
    args += ["-e", _GENERATED_BANNER, end, "--", *map(unescape_path, paths)]
    output = decode_paths(git.run_command(args).stdout)
    matches = re.findall(rf"{end}:([^\0]+)\0(\d+)\0", output)
    return [path for path, line in matches if int(line) <= _BANNER_LINES and path in paths]


@dataclass(frozen=True)
class ChangeSet:
    start: str
    end: str
    messages: Sequence[CommitMessage]
    files: Sequence[ChangedFile]

    @cached_property
    def files_by_path(self) -> Mapping[str, ChangedFile]:
        return {path: file for file in self.files for path in (file.old_path, file.path)}

    @cached_property
    def files_by_weight(self) -> Sequence[ChangedFile]:
        return sorted(self.files, key=lambda file: -file.weight)

    def list_commit_files(self, message: CommitMessage) -> list[ChangedFile]:
        """Return the commit's files that are in the final diff, most important first."""
        return sorted(
            filter(None, map(self.files_by_path.get, message.commit.paths)),
            key=lambda file: (
                file.kind not in PRODUCTION_KINDS,
                file.status == "deleted",
                -self._compute_weight_share(file),
            ),
        )

    @cached_property
    def main_messages(self) -> list[CommitMessage]:
        """The non-trivial commits, excluding test-only ones if production code changed."""
        significant = [message for message in self.messages if not message.is_trivial]
        kinds = [{file.kind for file in self.list_commit_files(message)} for message in significant]
        if all(map(PRODUCTION_KINDS.isdisjoint, kinds)):
            return significant
        return [
            message
            for message, file_kinds in zip(significant, kinds, strict=True)
            if file_kinds != {FileKind.TEST} or message.declared_breaks
        ]

    def get_commit_weight(self, message: CommitMessage) -> float:
        return self._commit_weights[message.commit.id]

    @cached_property
    def _commit_weights(self) -> Mapping[str, float]:
        return {
            message.commit.id: sum(map(self._compute_weight_share, self.list_commit_files(message)))
            for message in self.messages
        }

    def _compute_weight_share(self, file: ChangedFile) -> float:
        return file.weight / max(self._commit_counts[file.path], 1)

    @cached_property
    def _commit_counts(self) -> Counter[str]:
        significant = (message for message in self.messages if not message.is_trivial)
        return Counter(path for message in significant for path in message.commit.paths)
