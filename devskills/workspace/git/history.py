"""Queries on refs and commits. They are unguarded, so never pass them a model's arguments."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from devskills.errors import InputError
from devskills.text import decode_paths, decode_text
from devskills.workspace.git.clean_filters import read_status
from devskills.workspace.git.runner import Git

MAX_COMMITS = 50_000
_MAX_REFLOG_ENTRIES = 20_000
_VERIFY = ("rev-parse", "--verify", "--quiet")


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    authorship: str
    """The author timestamp and email, which a rebase or an amend preserves."""
    message: str
    paths: tuple[str, ...]
    """Empty for a merge commit, unless `merge_paths` was set."""


class Branch(NamedTuple):
    remote: str | None
    name: str
    """Without the remote."""
    commit: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.name}" if self.remote else self.name

    @property
    def ref(self) -> str:
        return f"refs/{'remotes' if self.remote else 'heads'}/{self}"


class History:
    def __init__(self, git: Git) -> None:
        self.git = git

    def resolve_commit(self, revision: str) -> str | None:
        if not _may_be_revision(revision):
            return None
        result = self.git.run_command([*_VERIFY, f"{revision}^{{commit}}"])
        if b"not a git repository" in result.stderr or b"dubious ownership" in result.stderr:
            raise self.git.build_error("rev-parse", result)
        return None if result.status else decode_text(result.stdout).strip()

    def require_commit(self, revision: str) -> str:
        if commit := self.resolve_commit(revision):
            return commit
        if revision == "HEAD":
            raise InputError("This branch has no commits yet.", hint="Run `git commit`.")
        if self.is_shallow:
            raise self.build_shallow_clone_error(f"`{revision}` is not in this shallow clone.")
        raise InputError(
            f"`{revision}` is not a branch, tag or commit here.",
            hint="See `git branch --all` for the names, or run `git fetch` if it is new.",
        )

    def build_shallow_clone_error(self, message: str) -> InputError:
        remote = next(iter(self.remotes), "origin")
        return InputError(
            message,
            hint=f"Run `git fetch --unshallow {remote} '+refs/heads/*:refs/remotes/{remote}/*'`. "
            "In GitHub Actions, check out with `fetch-depth: 0`.",
        )

    def find_branch(self, revision: str) -> Branch | None:
        if not _may_be_revision(revision):
            return None
        result = self.git.run_command([*_VERIFY, "--symbolic-full-name", revision])
        ref = decode_text(result.stdout).strip()
        return self.branches.get(ref) or self.branches.get(f"refs/heads/{revision}")

    @cached_property
    def config(self) -> Mapping[str, str]:
        """The `remote.*`, `branch.*` and `init.*` configuration values."""
        pattern = r"^(remote|branch|init)\."
        listing = self.git.query_value("config", "--null", "--get-regexp", pattern)
        entries = (entry.partition("\n") for entry in (listing or "").split("\0"))
        return {key: value for key, _, value in entries}

    @cached_property
    def remotes(self) -> list[str]:
        """The remote names, with `upstream` and then `origin` first."""
        keys = (key for key in self.config if key.startswith("remote.") and key.endswith(".url"))
        names = (key.removeprefix("remote.").removesuffix(".url") for key in keys)
        return sorted(names, key=lambda name: (name != "upstream", name != "origin"))

    @cached_property
    def branches(self) -> Mapping[str, Branch]:
        """Local and remote-tracking branches, by full ref."""
        direct_refs = ((ref, commit) for ref, commit, target in self._refs if not target)
        return {ref: self._parse_branch(ref, commit) for ref, commit in direct_refs}

    @cached_property
    def default_branches(self) -> list[Branch]:
        """The target of each remote's HEAD."""
        return [self.branches[target] for _, _, target in self._refs if target in self.branches]

    def list_branches_containing(self, commit: str, *, without: str) -> list[Branch]:
        refs = self._read_lines(
            *("for-each-ref", "--format=%(refname)", "--sort=-committerdate"),
            *(f"--contains={commit}", f"--no-contains={without}", "refs/heads", "refs/remotes"),
        )
        return [self.branches[ref] for ref in refs if ref in self.branches]

    def list_tags(self, *, merged_into: str | None = None) -> list[str]:
        merged = [f"--merged={merged_into}"] if merged_into else []
        options = ("--format=%(refname:lstrip=2)", *merged)
        return self._read_lines("for-each-ref", *options, "refs/tags")

    @cached_property
    def reflogs(self) -> Mapping[str, Sequence[tuple[str, str]]]:
        """The (commit, reason) entries of each branch, newest first, by short name."""
        options = (f"--max-count={_MAX_REFLOG_ENTRIES}", "--format=%gd %H %gs")
        result = self.git.run_command(["log", "-g", *options, "--branches", "--remotes"])
        logs: dict[str, list[tuple[str, str]]] = {}
        for line in decode_text(result.stdout).split("\n")[:-1]:
            selector, commit, reason = line.split(" ", 2)
            logs.setdefault(selector.rpartition("@{")[0], []).append((commit, reason))
        return logs

    def find_merge_base(self, first: str, second: str) -> str | None:
        return self.git.query_value("merge-base", first, second)

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.git.query_value("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def count_commits(self, base: str, head: str, *options: str) -> int:
        return int(self.git.read_output("rev-list", "--count", *options, head, f"^{base}", "--"))

    def list_first_parents(self, base: str, head: str) -> list[str]:
        """Return the first-parent commits from `base` to `head`, oldest first."""
        return self._read_lines("rev-list", "--first-parent", "--reverse", head, f"^{base}", "--")

    def list_commits(self, head: str, *excluded: str, merge_paths: bool = False) -> list[Commit]:
        """Return the commits of `head` that are not in `excluded`, oldest first, with merges."""
        output = self.git.read_output(
            *("log", "-z", "--topo-order", f"--max-count={MAX_COMMITS + 1}", "--root"),
            *("--name-only", "--no-renames", "--no-notes", "--format=%x00%H %P%n%at %ae%n%B"),
            *(["--diff-merges=first-parent"] if merge_paths else []),
            *(head, *(f"^{commit}" for commit in excluded), "--"),
        )
        commits = []
        for record in output[1:].split(b"\0\0") if output else ():
            text, _, names = record.partition(b"\0")
            ids, authorship, message = decode_text(text).split("\n", 2)
            commit, *parents = ids.split()
            paths = tuple(filter(None, decode_paths(names).removeprefix("\n").split("\0")))
            commits.append(Commit(commit, tuple(parents), authorship, message, paths))
        if len(commits) > MAX_COMMITS:
            raise InputError(
                f"The range has more than {MAX_COMMITS:,} commits.", hint="Use a later base."
            )
        return commits[::-1]

    def compute_merge_tree(self, first: str, second: str) -> str | None:
        """Return the merged tree's id, or None on a conflict or before git 2.38."""
        args = ["merge-tree", "--write-tree", "--no-messages", first, second]
        result = self.git.run_command(args)
        return None if result.status else decode_text(result.stdout).strip()

    @cached_property
    def empty_tree(self) -> str:
        return decode_text(self.git.read_output("hash-object", "-t", "tree", "--stdin")).strip()

    def list_uncommitted_paths(self) -> list[str]:
        output = read_status(self.git, "--untracked-files=normal")
        return [entry[3:] for entry in decode_paths(output).split("\0")[:-1]]

    @cached_property
    def is_shallow(self) -> bool:
        return self.git.query_value("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def common_directory(self) -> Path:
        """The git directory that all work trees share."""
        return self.git.root / (self.git.query_value("rev-parse", "--git-common-dir") or ".git")

    @cached_property
    def _refs(self) -> list[list[str]]:
        fields = "--format=%(refname) %(objectname) %(symref)"
        lines = self._read_lines("for-each-ref", fields, "refs/heads", "refs/remotes")
        return [line.split(" ") for line in lines]

    def _parse_branch(self, ref: str, commit: str) -> Branch:
        _, kind, name = ref.split("/", 2)
        if kind == "heads":
            return Branch(None, name, commit)
        matching_remotes = (remote for remote in self.remotes if name.startswith(f"{remote}/"))
        remote = max(matching_remotes, key=len, default=name.partition("/")[0])
        return Branch(remote, name[len(remote) + 1 :], commit)

    def _read_lines(self, *args: str) -> list[str]:
        return decode_text(self.git.read_output(*args)).split("\n")[:-1]


def _may_be_revision(text: str) -> bool:
    return not text.startswith("-") and "\0" not in text
