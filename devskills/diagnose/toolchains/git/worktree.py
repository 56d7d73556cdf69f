"""The index, the status and the configuration of the working tree."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from devskills.concurrency import run_in_background
from devskills.diagnose.host import Host
from devskills.errors import InputError
from devskills.reports.model import FixStep
from devskills.workspace.git.clean_filters import read_status

EXECUTABLE_MODE, SYMLINK_MODE, SUBMODULE_MODE = "100755", "120000", "160000"


class IndexEntry(NamedTuple):
    tag: str
    """`S` for skip-worktree. Lower case means assume-unchanged."""
    mode: str
    blob: str


class Worktree:
    """`index`, `status` and `config` are empty if git is missing or raised `error`."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.error: InputError | None = None
        try:
            self._records = self._read_records() if host.has_git else {}
        except InputError as error:
            self._records, self.error = {}, error
        self.has_git = bool(self._records)

    @cached_property
    def index(self) -> Mapping[str, IndexEntry]:
        records = (record.partition("\t") for record in self._records.get("index", ()))
        return {path: IndexEntry(head[0], head[2:8], head[9:-2]) for head, _, path in records}

    @cached_property
    def status(self) -> Mapping[str, str]:
        """The two-letter code of `git status --short`, by changed path."""
        return {record[3:]: record[:2] for record in self._records.get("status", ())}

    @cached_property
    def config(self) -> Mapping[str, str]:
        """The user's configuration, without the `-c` overrides that devskills passes."""
        records = self._records.get("config", [])
        pairs = zip(records[::2], records[1::2], strict=True)
        entries = (entry.partition("\n") for scope, entry in pairs if scope != "command")
        return {key: value if has_value else "true" for key, has_value, value in entries}

    @cached_property
    def git_directory(self) -> Path:
        return self._follow_pointer(self.host.root / ".git", "gitdir:") or self.host.root / ".git"

    @cached_property
    def common_directory(self) -> Path:
        return self._follow_pointer(self.git_directory / "commondir") or self.git_directory

    def is_enabled(self, key: str) -> bool:
        return self.config.get(key, "").lower() in ("true", "yes", "on", "1")

    def list_paths(self, mode: str) -> list[str]:
        records = (entry for entry in self._records.get("index", ()) if entry.startswith(mode, 2))
        return list(dict.fromkeys(record.partition("\t")[2] for record in records))

    def _read_records(self) -> dict[str, list[str]]:
        git = self.host.workspace.git
        queries = {
            "index": partial(git.read_output, "ls-files", "-z", "--stage", "-v"),
            "config": partial(git.read_output, "config", "--null", "--list", "--show-scope"),
            "status": partial(read_status, git, "--untracked-files=no"),
        }
        futures = {name: run_in_background(query) for name, query in queries.items()}
        return {name: os.fsdecode(futures[name].result()).split("\0")[:-1] for name in futures}

    def _follow_pointer(self, file: Path, prefix: str = "") -> Path | None:
        if not (text := self.host.read_text(file)):
            return None
        return Path(os.path.normpath(file.parent / text.removeprefix(prefix).strip()))


def build_git_step(paths: Sequence[str], *args: str) -> FixStep:
    """Return `git ARGS -- PATHS`, with pathspec magic disabled if one of `paths` has any."""
    has_magic = any(path.startswith(":") or set(path) & set("*?[\\") for path in paths)
    options = ["--literal-pathspecs"] if has_magic else []
    return FixStep(["git", *options, *args, "--", *paths])
