"""Detection of the parent of a stacked branch.

Shared commits do not distinguish a parent from a child, a sibling or a backup. A wrong parent
would omit commits from the description, so an ambiguous candidate is rejected.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from devskills.text import compile_lazily
from devskills.workspace.git.history import Branch, History

_MAX_CANDIDATES = 30
_BACKUP_NAME = compile_lazily(
    r"(?:bak|bkp|backups?|old|orig|tmp|temp|wip|saved?|copy|(?:pre|before)[_-]?rebase)(?:/.*|[\d_.-]*)",
    re.IGNORECASE,
)
_MAINTENANCE_BRANCH = compile_lazily(
    r"(?:release|releases|stable|maint|maintenance|support)(?:$|[/-]v?\d)|next$|v?\d+(?:\.[\dx]+)*$"
)
_CREATION_PREFIX = "branch: Created from "
_AUTHORING_ACTIONS = ("commit", "cherry-pick", "revert", "rebase")


class ParentBranch(NamedTuple):
    branch: Branch
    fork_point: str
    """The last commit that the head inherited from `branch`."""


class BranchStack:
    def __init__(
        self,
        history: History,
        first_parents: Sequence[str],
        name: str | None,
        other_branches: Collection[Branch],
    ) -> None:
        """`first_parents` are the commits from the default branch to the tip of `name`."""
        self._history = history
        self._first_parents = first_parents
        self._commit_indexes = {commit: index for index, commit in enumerate(first_parents[:-1])}
        self._name = name or ""
        self._other_branches = {
            ref for ref in other_branches if not _is_backup_name(ref.name, self._name)
        }

    @cached_property
    def overlapping_branches(self) -> list[Branch]:
        """The branches that contain some, but not all, of the head's commits."""
        if not (self._commit_indexes and self._other_branches):
            return []
        oldest, tip = self._first_parents[0], self._first_parents[-1]
        branches = self._history.list_branches_containing(oldest, without=tip)
        return [branch for branch in branches if branch in self._other_branches][:_MAX_CANDIDATES]

    def find_parent(self) -> ParentBranch | None:
        if not (self._commit_indexes and self._other_branches):
            return None
        return max(
            (*self._iter_current_parents(), *self._iter_rewritten_parents()),
            key=lambda parent: (
                self._commit_indexes[parent.fork_point],
                parent.branch.commit == parent.fork_point,
                self._was_branch_tip(parent.branch, parent.fork_point),
                bool(parent.branch.remote),
            ),
            default=None,
        )

    def _iter_current_parents(self) -> Iterator[ParentBranch]:
        for branch in self.overlapping_branches:
            # The merge base is not a first parent once the head has merged `branch` again.
            ahead = self._history.list_first_parents(branch.commit, self._first_parents[-1])
            if len(ahead) < len(self._first_parents):
                fork_point = self._first_parents[-len(ahead) - 1]
                if self._is_parent(branch, fork_point):
                    yield ParentBranch(branch, fork_point)

    def _is_parent(self, branch: Branch, fork_point: str) -> bool:
        if self._history.config.get(f"branch.{self._name}.merge") == f"refs/heads/{branch.name}":
            return True
        reflog = self._get_reflog(self._name)
        if fork_point in (tip for tip, action in reflog if action.startswith(_AUTHORING_ACTIONS)):
            # The commit was authored on the head. `branch` is a parent only if it was pushed too.
            refs = (ref for ref in self._other_branches if ref.name == branch.name)
            is_local_and_remote = {bool(ref.remote) for ref in refs} == {True, False}
            return branch.commit == fork_point and is_local_and_remote
        if branch.commit == fork_point or _MAINTENANCE_BRANCH.match(branch.name):
            return True
        if self._was_created_with_commit(str(branch), fork_point):  # a sibling
            return False
        was_tip = self._was_branch_tip(branch, fork_point)
        return was_tip or self._was_created_with_commit(self._name, fork_point)

    def _iter_rewritten_parents(self) -> Iterator[ParentBranch]:
        """Yield rebased or amended parents, whose fork point is only in their reflog."""
        for branch in sorted(self._other_branches, key=str):
            tips = self._commit_indexes.keys() & dict(self._get_reflog(str(branch)))
            fork_point = max(tips, key=self._commit_indexes.__getitem__, default=None)
            if (
                fork_point
                and self._was_branch_tip(branch, fork_point)
                and self._has_rewritten_commit(branch, fork_point)
            ):
                yield ParentBranch(branch, fork_point)

    def _has_rewritten_commit(self, branch: Branch, fork_point: str) -> bool:
        """Return whether `branch` has a rewrite of `fork_point`. A reset branch has none."""
        if self._history.is_ancestor(fork_point, branch.commit):
            return False
        old = self._history.list_commits(fork_point, f"{fork_point}^@")[-1]
        return any(
            new.authorship == old.authorship and not set(new.paths).isdisjoint(old.paths)
            for new in self._history.list_commits(branch.commit, fork_point)
        )

    def _was_branch_tip(self, branch: Branch, commit: str) -> bool:
        reflog = self._get_reflog(str(branch))
        return commit in (tip for tip, action in reflog if not action.startswith(_CREATION_PREFIX))

    def _was_created_with_commit(self, name: str, commit: str) -> bool:
        """Return whether the branch `name` contained `commit` when it was created."""
        start, action = self._get_reflog(name)[-1] if self._get_reflog(name) else ("", "")
        is_checkout = action.endswith(f"/{name}") or start == self._first_parents[-1]
        return (
            action.startswith(_CREATION_PREFIX)
            and not is_checkout
            and self._commit_indexes.get(start, -1) >= self._commit_indexes[commit]
        )

    def _get_reflog(self, name: str) -> Sequence[tuple[str, str]]:
        return self._history.reflogs.get(name, ())


def _is_backup_name(name: str, original_name: str) -> bool:
    """Return True for names such as `backup` and `topic-old`, but not `feature/auto-save`."""
    return bool(_BACKUP_NAME.fullmatch(name.replace(original_name, "", 1).strip("/_.-")))
