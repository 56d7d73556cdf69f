"""The inputs of the hook: the pushed refs, and the repository that they are pushed from."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from devskills.errors import InputError
from devskills.workspace.git.history import History
from devskills.workspace.git.runner import Git
from devskills.workspace.paths import find_root


class RefUpdate(NamedTuple):
    source: str
    """The revision that the user typed, such as a ref or `HEAD`."""
    new_id: str
    target: str
    """The full ref name on the remote."""
    old_id: str | None

    @property
    def branch(self) -> str | None:
        name = self.target.removeprefix("refs/heads/")
        return name if name != self.target else None


class Push(NamedTuple):
    remote: str
    """The remote's name, or its URL if it has no name."""
    url: str
    updates: Sequence[RefUpdate]
    """Deletions are excluded, because they send no objects."""


def parse_git_input(remote: str, url: str, lines: Iterable[str]) -> Push:
    updates = []
    for line in filter(None, map(str.strip, lines)):
        fields = line.rsplit(" ", 3)  # a revision may contain spaces
        if len(fields) != 4:
            raise InputError("The input is not git's list of refs.", hint="Forward it unchanged.")
        source, new_id, target, old_id = fields
        if new_id.strip("0"):
            updates.append(RefUpdate(source, new_id, target, old_id if old_id.strip("0") else None))
    return Push(remote, url, updates)


def parse_pre_commit_variables(history: History, variables: Mapping[str, str]) -> Push:
    """pre-commit passes only one ref, and no object ids if a root commit is pushed."""

    def get_variable(name: str) -> str:
        return variables.get(f"PRE_COMMIT_{name}", "")

    updates = []
    if source := get_variable("LOCAL_BRANCH"):
        new_id = get_variable("TO_REF") or history.git.query_value("rev-parse", "--verify", source)
        target, old_id = get_variable("REMOTE_BRANCH"), get_variable("FROM_REF")
        updates.append(RefUpdate(source, new_id or "", target, old_id or None))
    return Push(get_variable("REMOTE_NAME"), get_variable("REMOTE_URL"), updates)


class BareGit(Git):
    """A bare repository, or one that `--git-dir` names, as with dotfiles."""

    has_repository = True

    @cached_property
    def environment(self) -> dict[str, str]:
        return super().environment | {"GIT_DIR": str(self.root)}


def find_source_repository(directory: Path) -> Git:
    """git sets GIT_DIR for hooks unless it is `.git`; a linked work tree also sets it."""
    git = Git(find_root(directory))
    if not (git_dir_variable := os.environ.get("GIT_DIR")):
        return git
    git_directory = (directory / git_dir_variable).resolve()
    default_directory = git.has_repository and git.query_value("rev-parse", "--absolute-git-dir")
    is_default = default_directory and Path(default_directory).resolve() == git_directory
    return git if is_default else BareGit(git_directory)
