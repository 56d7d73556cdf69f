"""The checkout: git's state, the files that it tracks, scripts and hooks."""

from collections.abc import Iterator, Sequence

from devskills.diagnose.host import Host
from devskills.diagnose.toolchain import Check, Toolchain
from devskills.diagnose.toolchains.git import (
    clone,
    conflicts,
    files,
    hooks,
    repository,
    scripts,
)
from devskills.diagnose.toolchains.git.worktree import Worktree
from devskills.reports.model import CheckSummary
from devskills.text import format_count


class GitToolchain(Toolchain[Worktree]):
    name = "checkout"
    codes = (
        *("checkout.repository-unreadable", "checkout.dubious-ownership", "checkout.git-missing"),
        *("checkout.stale-lock", "checkout.marked-bare", "checkout.identity-unset"),
        *("checkout.signing-fails", "checkout.shallow", "checkout.not-a-clone"),
        *("checkout.unfinished-operation", "checkout.unmerged-files", "checkout.conflict-markers"),
        *("checkout.submodule-missing", "checkout.submodule-out-of-date", "checkout.sparse"),
        *("checkout.submodule-undeclared", "checkout.lfs-pointer", "checkout.lfs-missing"),
        *("checkout.symlink-as-text", "checkout.symlink-broken", "checkout.case-collision"),
        *("checkout.wrong-case", "checkout.crlf", "checkout.not-executable"),
        *("checkout.interpreter-missing", "checkout.bad-shebang", "checkout.foreign-binary"),
        *("checkout.makefile-spaces", "checkout.hook-broken", "checkout.hook-not-executable"),
        *("checkout.hooks-not-installed", "checkout.hooks-path-missing", "checkout.hooks-path-set"),
        *("checkout.files-deleted", "checkout.hidden-changes", "checkout.configuration-changed"),
    )

    def find_projects(self, host: Host) -> Sequence[Worktree]:
        conflicts.start_marker_search(host)
        return [Worktree(host)]

    def list_checks(self, project: Worktree) -> Sequence[Check[Worktree]]:
        return (
            repository.check_access,
            repository.check_locks,
            repository.check_config,
            conflicts.check_operation,
            conflicts.check_markers,
            clone.check_submodules,
            clone.check_lfs,
            clone.check_sparse_checkout,
            repository.check_history,
            files.check_text_symlinks,
            files.check_broken_symlinks,
            files.check_case_collisions,
            files.check_logged_case,
            scripts.check_scripts,
            hooks.check_hooks,
            files.check_deleted_files,
            files.check_hidden_changes,
            files.check_configuration,
        )

    def summarize_projects(self, projects: Sequence[Worktree]) -> Iterator[CheckSummary]:
        if projects[0].has_git:
            count = format_count(len(projects[0].index), "tracked file")
            yield CheckSummary(
                f"The checkout of {count}: merges, submodules, LFS, links, scripts and hooks"
            )
        else:
            yield CheckSummary("The files: conflict markers, LFS pointers and scripts")
            text = "What needs git: merges, hooks and uncommitted changes"
            yield CheckSummary(text, was_skipped=True)


TOOLCHAIN = GitToolchain()
