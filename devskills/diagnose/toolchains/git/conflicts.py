"""Unfinished merges and rebases, and conflict markers in files."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial

from devskills.diagnose.host import Host
from devskills.diagnose.messages import (
    build_finding,
    find_line_number,
    format_evidence,
    format_names,
    get_severity,
)
from devskills.diagnose.toolchain import CheckResult
from devskills.diagnose.toolchains.git.worktree import Worktree
from devskills.errors import InputError
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_START_MARKER = "<" * 7 + " "
_CONFLICT = r"(?m)^<{7} .*\n(?:(?![<=]{7}).*\n)*+={7}\r?\n(?:(?![<>]{7}).*\n)*+>{7} "
# The git command in progress, by the state file that it creates.
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_UNMERGED_STATES = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")
# Documentation and recorded output may contain markers intentionally.
_DOC_SUFFIXES = (".md", ".mdx", ".rst", ".adoc")
_OUTPUT_SUFFIXES = (".snap", ".patch", ".diff", ".rej", ".orig", ".golden")
_BINARY_SUFFIXES = (
    *(".png", ".jpg", ".gif", ".mp4", ".pdf", ".woff2"),
    *(".zip", ".gz", ".bin", ".parquet"),
)
_MERGE_ERROR = r"<{7}|merge conflict|conflict marker|unmerged|MERGE_HEAD|resolve your current index"
_SEARCH_TIMEOUT = 3
_MAX_FILES_WITHOUT_GIT = 5000
_MAX_FILE_BYTES = 8_000_000


def start_marker_search(host: Host) -> Future[list[str] | None]:
    """The result is the files that may contain a marker, or None if the search exceeds a limit."""
    return host.run_once("conflict markers", partial(_search_markers, host))


def check_operation(tree: Worktree) -> Iterator[Finding]:
    if not tree.has_git:
        return
    host = tree.host
    unmerged = [path for path, state in tree.status.items() if state in _UNMERGED_STATES]
    evidence, location, instruction = "No conflict is left.", None, "Continue"
    if unmerged:
        evidence = f"Still unmerged: {format_names(unmerged, 10)}."
        location = _find_marker(tree, unmerged[0]) or Location(unmerged[0])
        instruction = "Resolve the conflicts and `git add` them, then continue"
    state_files = (file for file in _OPERATIONS if (tree.git_directory / file).exists())
    if state_file := next(state_files, None):
        name = _OPERATIONS[state_file]
        pattern = rf"{_MERGE_ERROR}|(middle of|while|during) an? {name}|{state_file}"
        step = FixStep(["git", name, "--continue"])
        yield build_finding(
            "checkout.unfinished-operation",
            f"A `git {name}` is in progress and unfinished.",
            host.build_fix(f"{instruction}, or cancel with `git {name} --abort`.", step),
            severity=get_severity(unmerged),
            evidence=evidence,
            location=location,
            explains=["checkout.conflict-markers"],
            matches_log=host.log.has_match(pattern),
        )
    elif unmerged:
        yield build_finding(
            "checkout.unmerged-files",
            f"A conflict in {format_names(unmerged)} is unresolved, as after `git stash pop`.",
            Fix("Resolve the conflicts, then `git add` the files."),
            severity=Severity.ERROR,
            evidence=evidence,
            location=location,
            explains=["checkout.conflict-markers"],
            matches_log=host.log.has_match(_MERGE_ERROR),
        )
    elif (tree.git_directory / "BISECT_START").exists():
        message = "A `git bisect` is in progress, so an old commit may be checked out."
        fix = host.build_fix("End it.", FixStep(["git", "bisect", "reset"]))
        yield build_finding("checkout.unfinished-operation", message, fix)


def check_markers(tree: Worktree) -> Iterator[CheckResult]:
    host = tree.host
    candidates = start_marker_search(host).result()
    if candidates is None:
        yield CheckSummary("Conflict markers in unchanged files: too many files", was_skipped=True)
        candidates = list(tree.status)
    candidates = list(dict.fromkeys([*candidates, *host.workspace.env_files]))
    if locations := [location for path in candidates if (location := _find_marker(tree, path))]:
        paths = [location.path for location in locations]
        yield build_finding(
            "checkout.conflict-markers",
            f"Conflict markers are left in {format_names(paths)}.",
            Fix("Edit each conflict: keep the correct side, and delete the three markers."),
            severity=Severity.ERROR,
            evidence=format_evidence(f"{start}: a conflict starts here" for start in locations),
            location=locations[0],
            explains=["*malformed*", "*unreadable*"],
            matches_log=host.log.has_match(_MERGE_ERROR) or any(map(host.log.has_word, paths)),
        )


def _find_marker(tree: Worktree, path: str) -> Location | None:
    host = tree.host
    data = host.read_bytes(path, _MAX_FILE_BYTES) or b""
    if _START_MARKER.encode() not in data or b"\0" in data[:8000]:
        return None
    text = host.read_text(path) or ""
    if not (match := re.search(_CONFLICT, text)):
        return None
    is_confirmed = tree.status.get(path) in _UNMERGED_STATES or host.log.has_word(path)
    is_text = path.endswith(".txt") and not re.search("requirements|constraints|CMake", path)
    is_document = is_text or path.endswith(_DOC_SUFFIXES + _OUTPUT_SUFFIXES)
    is_data = is_document or not host.is_in_scope(get_parent_directory(path))
    if not is_confirmed and (is_data or _ends_inside_string(text[: match.start()])):
        return None
    return Location(path, find_line_number(text, re.escape(match[0][:200])))


def _ends_inside_string(prefix: str) -> bool:
    """Detect an open multi-line string literal, as in the tests of a merge tool."""
    if any(prefix.count(quote) % 2 for quote in ('"""', "'''", "`")):
        return True
    return bool(re.search(r"""(?:r#*"|"\\|<<[-~]?['"]?\w+['"]?.*)\s*\Z""", prefix[-200:]))


def _search_markers(host: Host) -> list[str] | None:
    if not host.has_git:
        paths = [path for path in host.files if not path.endswith(_BINARY_SUFFIXES)]
        return paths if len(paths) <= _MAX_FILES_WITHOUT_GIT else None
    exclusions = [*(f":!*{suffix}" for suffix in _BINARY_SUFFIXES), ":(exclude,attr:filter=lfs)"]
    args = ["grep", "-lzF", "--no-recurse-submodules", "-e", _START_MARKER, "--", *exclusions]
    try:
        result = host.workspace.git.run_command(args, timeout=_SEARCH_TIMEOUT)
    except InputError:  # reported by `repository.check_access`
        return []
    return None if result.timed_out else os.fsdecode(result.stdout).split("\0")[:-1]
