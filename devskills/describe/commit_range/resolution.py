"""The commits of a pull request, and the two revisions that its diff compares."""

import os
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from devskills.describe.commit_range.base import Base, BaseOptions, choose_base
from devskills.describe.commit_range.merged_commits import find_merged_commits
from devskills.errors import InputError
from devskills.workspace.git.history import Commit, History
from devskills.workspace.git.runner import MissingObjectsError

_CI_HEAD_VARIABLES = ("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")


class Head(NamedTuple):
    name: str
    commit: str
    branch: str | None
    is_checked_out: bool


class CommitRange(NamedTuple):
    base: Base
    head: Head
    start: str
    end: str
    """`start` and `end` are commit ids, or tree ids if the branch is partly merged."""
    commits: Sequence[Commit]
    """Oldest first, without merges."""
    merged_count: int | None
    """The number of commits omitted as merged into the base. None if objects are missing."""


def resolve_head(history: History, revision: str) -> Head:
    branch = history.find_branch(revision)  # git would prefer a tag of the same name
    commit = branch.commit if branch else history.require_commit(revision)
    is_checked_out = revision == "HEAD" or commit == history.resolve_commit("HEAD")
    if branch:
        return Head(str(branch), commit, branch.name, is_checked_out)
    if revision != "HEAD":
        return Head(revision, commit, None, is_checked_out)
    name = next(filter(None, map(os.environ.get, _CI_HEAD_VARIABLES)), None)
    return Head(name or commit[:12], commit, name, is_checked_out)


def resolve_commit_range(history: History, head: Head, options: BaseOptions) -> CommitRange:
    base = choose_base(history, head.commit, head.branch, options)
    if base.default_base:
        full_range = _build_commit_range(history, base.default_base, head)
        commit_ids = {commit.id for commit in full_range.commits}
        if full_range.merged_count and base.fork_point not in commit_ids:
            reason = f"{base.name} was merged into it"
            return full_range._replace(base=full_range.base._replace(reason=reason))
    return _build_commit_range(history, base, head)


def _build_commit_range(history: History, base: Base, head: Head) -> CommitRange:
    merge_base = history.find_merge_base(base.commit, head.commit)
    if merge_base is None and not history.is_shallow:
        raise InputError(
            f"{head.name} shares no history with {base.name}.",
            hint="Pass the branch that it was created from as --base.",
        )
    fork_point, default_base = base.fork_point, base.default_base
    excluded = (fork_point, default_base.commit) if fork_point and default_base else ()
    commits = history.list_commits(head.commit, base.commit, *excluded)
    if merge_base is None or (any(not commit.parents for commit in commits) and history.is_shallow):
        message = f"The merge base of {head.name} and {base.name} is not in this shallow clone."
        raise history.build_shallow_clone_error(message)
    if fork_point and not history.is_ancestor(fork_point, merge_base):
        merge_base = fork_point
    try:
        merged, is_checked = find_merged_commits(history.git, commits, base.commit), True
    except MissingObjectsError:
        merged, is_checked = {}, False
    non_merges = [commit for commit in commits if len(commit.parents) < 2]
    unmerged = [commit for commit in non_merges if commit.id not in merged]
    if not commits or (merged and not unmerged):
        raise _build_empty_range_error(history, base, head, is_merged=bool(merged))
    start, end = merge_base, head.commit
    if merged:
        start, end = _exclude_merged_commits(history, base.commit, start, end, non_merges, merged)
    elif default_base and len(non_merges) < len(commits):
        # Exclude the changes that came from merging the default branch into the head.
        newest = history.find_merge_base(default_base.commit, head.commit)
        if newest and not history.is_ancestor(newest, merge_base):
            start = history.compute_merge_tree(merge_base, newest) or merge_base
    return CommitRange(base, head, start, end, unmerged, len(merged) if is_checked else None)


def _exclude_merged_commits(
    history: History,
    base: str,
    merge_base: str,
    head: str,
    commits: Sequence[Commit],
    merged: Mapping[str, str],
) -> tuple[str, str]:
    """Return the start and the end of a diff that omits the `merged` commits."""
    leading_ids = list(takewhile(merged.__contains__, (commit.id for commit in commits)))
    if len(leading_ids) < len(merged) and (tree := history.compute_merge_tree(base, head)):
        return base, tree
    if not leading_ids or history.is_ancestor(merged[leading_ids[-1]], merge_base):
        return merge_base, head
    if history.is_ancestor(merge_base, leading_ids[-1]):
        return leading_ids[-1], head
    # `head` merged `base` after the parent's commits, but before `base` contained them.
    return history.compute_merge_tree(merge_base, leading_ids[-1]) or merge_base, head


def _build_empty_range_error(
    history: History, base: Base, head: Head, *, is_merged: bool
) -> InputError:
    if is_merged:
        return InputError(
            f"Every commit of {head.name} is already merged into {base.name}.",
            hint=f"Create a new branch from it: `git switch -c NAME {base.name}`.",
        )
    is_dirty = head.is_checked_out and history.list_uncommitted_paths()
    return InputError(
        f"{head.name} has no commits ahead of {base.name}.",
        hint="Only committed changes are described: run `git commit` first."
        if is_dirty
        else "Switch to the branch to describe, or pass another base with --base.",
    )
