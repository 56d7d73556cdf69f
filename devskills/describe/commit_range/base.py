"""Selection of a pull request's base branch, with the reason for the choice."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from devskills.describe.commit_range.stacked_branches import BranchStack
from devskills.errors import InputError
from devskills.workspace.git.history import Branch, History

_COMMON_DEFAULT_NAMES = ("main", "master", "trunk", "develop", "development", "dev")
_CI_BASE_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


class BaseOptions(NamedTuple):
    explicit_base: str | None = None
    """The value of `--base`."""
    configured_base: str | None = None
    """The `pr.base` setting. A stacked branch's parent takes precedence over it."""
    fetch_pull_request_base: Callable[[], str | None] = lambda: None
    """A network call. Unless `always_fetch` is set, it is made only for a possible stack."""
    always_fetch: bool = False


class Base(NamedTuple):
    name: str
    commit: str
    reason: str
    branch: Branch | None = None
    fork_point: str | None = None
    """The last commit inherited from a parent branch, even if the parent has rewritten it."""
    default_base: Base | None = None
    """The fallback if this parent branch is already merged."""


def list_default_branch_names(history: History) -> list[str]:
    """Return the existing long-lived branches, most likely default branch first."""
    ranks = {remote: rank for rank, remote in enumerate(history.remotes)}
    defaults = sorted(
        history.default_branches, key=lambda branch: ranks.get(branch.remote or "", len(ranks))
    )
    configured = history.config.get("init.defaultbranch", "main")
    existing = {branch.name for branch in history.branches.values()}
    names = (*(branch.name for branch in defaults), *_COMMON_DEFAULT_NAMES, configured)
    return [name for name in dict.fromkeys(names) if name in existing]


def list_branch_refs(history: History, names: Iterable[str]) -> list[Branch]:
    """Return the refs of each of `names`, ordered by remote, with the local branch last."""
    ranks = {remote: rank for rank, remote in enumerate(history.remotes)}
    return [
        branch
        for name in names
        for branch in sorted(
            (branch for branch in history.branches.values() if branch.name == name),
            key=lambda branch: ranks.get(branch.remote or "", len(ranks) + (not branch.remote)),
        )
    ]


def find_head_refs(history: History, name: str | None) -> set[Branch]:
    """Return the local branch `name` and the remote branches that it was pushed to."""
    if name is None:
        return set()
    refs = set(list_branch_refs(history, [name]))
    remote = history.config.get(f"branch.{name}.remote")
    default_names = list_default_branch_names(history)
    if name in default_names:  # a fork's `main` can target another remote's `main`
        push_remotes = {None, remote or "origin"} - {"upstream"}
        return {ref for ref in refs if ref.remote in push_remotes}
    # `git switch -c new origin/parent` also sets this key, so it may name the parent instead.
    tracked = history.config.get(f"branch.{name}.merge", "").removeprefix("refs/heads/")
    pushed = history.branches.get(f"refs/remotes/{remote}/{tracked}")
    if pushed and tracked not in default_names and _was_pushed_from(history, name, pushed):
        refs.add(pushed)
    return refs


def _was_pushed_from(history: History, name: str, pushed: Branch) -> bool:
    if f"refs/heads/{pushed.name}" in history.branches:
        return False
    *updates, (_, creation) = history.reflogs.get(name) or [("", "")]
    return not creation.endswith(str(pushed)) or any(pushed.commit == tip for tip, _ in updates)


def find_nearest_branch(history: History, candidates: list[Branch], head: str) -> Branch:
    """Return the first of `candidates` that `head` is the fewest commits ahead of."""
    if len(commits := {branch.commit for branch in candidates}) == 1:
        return candidates[0]
    distances = {commit: history.count_commits(commit, head) for commit in commits}
    if not distances[candidates[0].commit]:
        return candidates[0]
    ranked = sorted(
        (branch for branch in candidates if distances[branch.commit]),
        key=lambda branch: distances[branch.commit],
    )
    nearest = ranked[0]
    for branch in candidates:
        if distances[branch.commit]:
            continue
        # `branch` contains `head`. It is the base only if `head` was also created from it.
        shared = {*history.list_first_parents(nearest.commit, branch.commit)}
        if head not in shared and shared & {*history.list_first_parents(nearest.commit, head)}:
            return branch
    for other in ranked[1:]:
        is_tied = (
            other.name == nearest.name and distances[other.commit] == distances[nearest.commit]
        )
        if is_tied and other.commit != nearest.commit:
            # The newer ref contains more of the merged commits.
            nearest = other if history.is_ancestor(nearest.commit, other.commit) else nearest
    return nearest


def choose_base(history: History, head: str, name: str | None, options: BaseOptions) -> Base:
    """`name` is the name of the branch at `head`, or None if it is detached."""
    if options.explicit_base:
        return _resolve_named_base(history, options.explicit_base, head, "it is the requested base")
    if options.always_fetch and (base := _find_pull_request_base(history, head, options)):
        return base
    if base := _find_recorded_base(history, head, name):
        return base
    default_base = _find_default_base(history, head, name, options.configured_base)
    default_names = {*list_default_branch_names(history), *filter(None, [options.configured_base])}
    if name in default_names:
        return default_base
    branches = {branch for branch in history.branches.values() if branch.name not in default_names}
    first_parents = history.list_first_parents(default_base.commit, head)
    stack = BranchStack(history, first_parents, name, branches - find_head_refs(history, name))
    parent = stack.find_parent()
    may_be_stacked = parent or stack.overlapping_branches
    if may_be_stacked and (base := _find_pull_request_base(history, head, options)):
        return base
    if parent is None:
        return default_base
    reason = f"this branch is stacked on it; for the whole stack, pass --base {default_base.name}"
    branch, fork_point = parent
    return Base(str(branch), branch.commit, reason, branch, fork_point, default_base)


def _resolve_named_base(history: History, name: str, head: str, reason: str) -> Base:
    """A short `name` also matches remote branches, because the local one is often stale."""
    refs = [ref for ref in list_branch_refs(history, [name]) if ref.commit != head]
    local = history.branches.get(f"refs/heads/{name}")
    if refs and (local or not history.resolve_commit(name)):
        branch = find_nearest_branch(history, sorted(refs, key=lambda ref: ref != local), head)
        if local and branch != local:
            reason += f", and the local {name} is behind"
        return _build_base(branch, reason)
    return Base(name, history.require_commit(name), reason, history.find_branch(name))


def _find_pull_request_base(history: History, head: str, options: BaseOptions) -> Base | None:
    if not (name := options.fetch_pull_request_base()):
        return None
    if not (refs := list_branch_refs(history, [name])):
        raise InputError(
            f"The open pull request targets `{name}`, which has not been fetched.",
            hint="Run `git fetch`, or specify a base with --base.",
        )
    return _build_base(find_nearest_branch(history, refs, head), "the open pull request targets it")


def _find_recorded_base(history: History, head: str, name: str | None) -> Base | None:
    """Read the base from the CI environment, or from the git config key that `gh` uses."""
    key = f"branch.{name}.gh-merge-base"
    records = {f"${variable}": os.environ.get(variable) for variable in _CI_BASE_VARIABLES}
    for source, target in {**records, f"git's `{key}`": history.config.get(key)}.items():
        if target and target != name and (refs := list_branch_refs(history, [target])):
            return _build_base(find_nearest_branch(history, refs, head), f"{source} specifies it")
    return None


def _find_default_base(
    history: History, head: str, name: str | None, configured_base: str | None
) -> Base:
    if configured_base and configured_base != name:
        return _resolve_named_base(history, configured_base, head, "`pr.base` specifies it")
    names, head_refs = list_default_branch_names(history), find_head_refs(history, name)
    if name in names:  # `develop` can target `main`, but not the reverse
        names = names[: names.index(name) + 1]
    if candidates := [ref for ref in list_branch_refs(history, names) if ref not in head_refs]:
        branch = find_nearest_branch(history, candidates, head)
        role = "default" if branch.name == names[0] else "nearest main"
        return _build_base(branch, f"it is the {role} branch")
    if history.is_shallow:
        raise history.build_shallow_clone_error("This shallow clone has no branch to compare with.")
    if name in names:
        remote_refs = (str(ref) for ref in head_refs if ref.remote and ref.commit != head)
        start = next(remote_refs, "HEAD~1")
        raise InputError(
            f"You are on `{name}`, the main branch, so no commits are ahead of a base.",
            hint=f"Switch to your branch, or pass the start commit: `--base {start}`.",
        )
    raise InputError(
        "No base branch was found: there is no main, master, trunk or develop.",
        hint="Specify it with --base. Run `git fetch` first if it exists only on a remote.",
    )


def _build_base(branch: Branch, reason: str) -> Base:
    return Base(str(branch), branch.commit, reason, branch)
