"""The repository: whether git can use it, and whether it has the history that the build needs."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.host import Host
from devskills.diagnose.host.programs import build_install_fix, describe_missing_program
from devskills.diagnose.messages import (
    build_finding,
    find_line_number,
    format_names,
    format_operand,
)
from devskills.diagnose.toolchains.git.worktree import Worktree
from devskills.errors import InputError
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_MIN_STALE_LOCK_SECONDS = 10
_VERSIONING_TOOL = (
    r"^[^#\n]*?(setuptools[_-]scm|hatch-vcs|versioneer|\w+-dynamic-versioning|versioningit"
    r"|\bpbr(?=\s*=\s*True)|(?<=source = .)scm)"
)
_STATIC_VERSION = r"""(?m)^\s*version\s*=\s*["']?(?!0\.0\.0)\d+\."""
_FALLBACK_VERSION = r"(?:fallback|default)[_-]version|versioneer|source = .scm"
_HISTORY_ERROR = (
    r"unable to detect version|No names found|No tags can describe|no merge base|shallow"
    r"|unknown revision|bad revision|not (?:in )?a git repository|requires either an sdist"
    r"|not appear to be a Git project|Unable to detect version control"
)
_FAILED_INSTALL_CODES = ("python.install-failed", "python.build-failed")
_NOT_INSTALLED_CODES = ("python.package-missing", "python.*not-installed")
_MAX_MANIFESTS = 50


class _VersioningTool(NamedTuple):
    name: str
    location: Location
    has_fallback: bool
    """Whether the build succeeds without git, with a placeholder version."""

    def __str__(self) -> str:
        return f"`{self.name}` ({self.location}) takes the project's version from git's tags."


def check_access(tree: Worktree) -> Iterator[Finding]:
    host = tree.host
    if tree.error:
        yield _explain_git_error(tree, tree.error)
    elif host.workspace.git.has_repository and not host.has_git:
        yield build_finding(
            "checkout.git-missing",
            "This is a git repository, and `git` is not on PATH.",
            build_install_fix(host, "git"),
            evidence=describe_missing_program(host, "git"),
        )


def _explain_git_error(tree: Worktree, error: InputError) -> Finding:
    host, text = tree.host, str(error)
    code, message = "checkout.repository-unreadable", "git cannot read this repository."
    fix = Fix(f"{error.hint} If it is corrupt, clone again and copy your changes over.")
    if "another user owns" in text:
        code = "checkout.dubious-ownership"
        message = "git refuses this repository (dubious ownership), because another user owns it."
        step = FixStep(["git", "config", "--global", "--add", "safe.directory", str(host.root)])
        fix = host.build_fix("Take ownership of the directory, or mark it as safe.", step)
    elif "index file" in text or "index uses" in text:
        message = "git's index is corrupt."
        index = format_operand(host.format_path(tree.git_directory / "index"))
        steps = FixStep(["mv", index, f"{index}.corrupt"]), FixStep(["git", "reset"])
        fix = host.build_fix("Rebuild it. Changes are kept, but must be staged again.", *steps)
    elif not tree.git_directory.exists():
        message = f"`.git` points to `{tree.git_directory}`, which does not exist."
        fix = Fix("Run `git worktree repair` with this directory's path in the main checkout.")
    elif not re.match(r"ref: |[0-9a-f]{40}", host.read_text(tree.git_directory / "HEAD") or ""):
        message = "git's `HEAD` file is missing or corrupt, as after a crash."
        fix = Fix("Write `ref: refs/heads/` and your branch's name into `.git/HEAD`.")
    elif "bad config" in text:
        message = "A configuration file of git is malformed."
        fix = Fix("Correct the line that git names.")
    matches_log = host.log.has_match(r"dubious ownership|^fatal: |error obtaining VCS status")
    return build_finding(
        code, message, fix, severity=Severity.ERROR, evidence=text, matches_log=matches_log
    )


def check_locks(tree: Worktree) -> Iterator[Finding]:
    if not tree.has_git:
        return
    host = tree.host
    matches_log = host.log.has_match(r"\.lock'?: File exists|Another git process|could not lock")
    locks = {
        *tree.git_directory.glob("*.lock"),
        *tree.common_directory.glob("*.lock"),
        *tree.common_directory.glob("refs/**/*.lock"),
    }
    if paths := sorted(host.format_path(lock) for lock in locks if matches_log or _is_stale(lock)):
        yield build_finding(
            "checkout.stale-lock",
            f"git is locked by {format_names(paths)}, and refuses to change the repository.",
            host.build_fix(
                "Make sure that no git command or commit editor is open, then remove the lock.",
                FixStep(["rm", *map(format_operand, paths)]),
            ),
            evidence="A git command that crashes or is killed leaves its lock file behind.",
            matches_log=matches_log,
        )


def _is_stale(lock: Path) -> bool:
    """A recent `lock` may belong to a running git, so it is stale only if it exists 0.2 s later."""
    try:
        if time.time() - lock.lstat().st_mtime < _MIN_STALE_LOCK_SECONDS:
            time.sleep(0.2)
    except OSError:
        return False
    return os.path.lexists(lock)


def check_config(tree: Worktree) -> Iterator[Finding]:
    if not tree.has_git:
        return
    host = tree.host
    if tree.is_enabled("core.bare") and tree.git_directory == tree.common_directory:
        step = FixStep(["git", "config", "core.bare", "false"])
        yield build_finding(
            "checkout.marked-bare",
            "`core.bare` is set, so git does not treat this directory as a work tree.",
            host.build_fix("Disable it.", step, is_safe=True),
            severity=Severity.ERROR,
            matches_log=host.log.has_match("must be run in a work tree"),
        )
    unset_keys = [key for key in ("user.name", "user.email") if not tree.config.get(key)]
    if unset_keys and host.log.has_match("Please tell me who you are|identity unknown|empty ident"):
        message = f"git cannot commit without {format_names(unset_keys)}."
        fix = Fix("Set each with `git config --global KEY VALUE`.")
        yield build_finding("checkout.identity-unset", message, fix, matches_log=True)
    if tree.is_enabled("commit.gpgsign") and host.log.has_match("failed to sign|cannot run gpg"):
        yield build_finding(
            "checkout.signing-fails",
            "`commit.gpgsign` is on, and git cannot sign here.",
            Fix("Check `user.signingkey`, and set `GPG_TTY` to the output of `tty`."),
            evidence="" if host.find_program("gpg") else describe_missing_program(host, "gpg"),
            matches_log=True,
        )


def check_history(tree: Worktree) -> Iterator[Finding]:
    if not tree.host.workspace.git.has_repository:
        yield from _check_archive(tree.host)
    elif tree.has_git and (tree.common_directory / "shallow").exists():
        yield from _check_shallow_clone(tree.host)


def _check_shallow_clone(host: Host) -> Iterator[Finding]:
    tool, matches_log = _find_versioning_tool(host), host.log.has_match(_HISTORY_ERROR)
    if matches_log or (tool and host.workspace.git.run_command(["describe", "--tags"]).status):
        step = FixStep(["git", "fetch", "--unshallow", "--tags"])
        yield build_finding(
            "checkout.shallow",
            "This is a shallow clone, without the history and tags that the project needs.",
            host.build_fix("Fetch the full history.", step, is_safe=True),
            evidence=str(tool or ""),
            location=tool.location if tool else None,
            explains=_FAILED_INSTALL_CODES if matches_log else (),
            matches_log=matches_log,
        )


def _check_archive(host: Host) -> Iterator[Finding]:
    tool, matches_log = _find_versioning_tool(host), host.log.has_match(_HISTORY_ERROR)
    blocks_install = tool and not (tool.has_fallback or _is_version_recorded(host))
    if matches_log or blocks_install:
        yield build_finding(
            "checkout.not-a-clone",
            "This directory has no `.git`, and the project needs git's history"
            + (" to be installed." if blocks_install else "."),
            Fix("Get the project with `git clone`, not as a downloaded archive."),
            evidence=str(tool or ""),
            location=tool.location if tool else None,
            project=get_parent_directory(tool.location.path) if tool else "",
            explains=(*_FAILED_INSTALL_CODES, *_NOT_INSTALLED_CODES) if blocks_install else (),
            matches_log=matches_log,
        )


def _find_versioning_tool(host: Host) -> _VersioningTool | None:
    for path in host.find_files("pyproject.toml", "setup.py", "setup.cfg")[:_MAX_MANIFESTS]:
        text = host.read_text(path) or ""
        match = re.search(_VERSIONING_TOOL, text, re.MULTILINE)
        # With a static version, setuptools-scm is used only to list files.
        if match and not re.search(_STATIC_VERSION, text):
            location = Location(path, find_line_number(text, _VERSIONING_TOOL))
            return _VersioningTool(match[1], location, bool(re.search(_FALLBACK_VERSION, text)))
    return None


def _is_version_recorded(host: Host) -> bool:
    """`.git_archival.txt` is valid only if `git archive` substituted a tag into it."""
    archival = host.read_text(".git_archival.txt") or ""
    return (
        any(name.startswith("SETUPTOOLS_SCM_PRETEND") for name in host.environ)
        or bool(host.find_files("PKG-INFO"))
        or bool(re.search(r"(?m)^describe-name: *[^$%\s]|^ref-names:.*\btag: ", archival))
    )
