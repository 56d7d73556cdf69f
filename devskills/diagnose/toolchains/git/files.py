"""Tracked files in the working tree: deletions, hidden changes, symlinks and letter case."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import (
    CONFIGURATION_CHANGED,
    build_finding,
    format_names,
    format_operand,
    format_subject,
    get_severity,
)
from devskills.diagnose.toolchains.git.worktree import (
    SUBMODULE_MODE,
    SYMLINK_MODE,
    Worktree,
    build_git_step,
)
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_MAX_SYMLINKS = 20
_MAX_TARGET_BYTES = 4096
_NOT_FOUND_ERROR = (
    r"no such file|cannot find|can't resolve|could not resolve|failed to resolve|not found"
    r"|no module named|does not exist|ENOENT|DoesNotExist"
)
_CONFIGURATION_PATH = r"""(?x)(?:^|/)(?:
      [^/]*\.(?:toml|ini|cfg|conf|properties|ya?ml|env|gradle|tf|tfvars)
    | (?:package|[jt]sconfig[^/]*|app(?:settings[^/]*)?|composer|turbo|nx|angular)\.json
    | [^/]*(?:config|settings)(?:\.\w+)?\.(?:json|py|[cm]?[jt]s|rb|php|xml)
    | (?:config|settings|requirements)/[^/]+
    | \.[\w.-]*rc(?:\.\w+)? | \.env[^/]* | \.[\w-]+-versions?
    | (?:requirements|constraints)[^/]*\.(?:txt|in)
    | (?:Docker|Container|Make|Pip|Gem|Proc)file[^/]* | go\.(?:mod|work) | setup\.py | pom\.xml
    )$"""
_LOCK_OR_CI_PATH = r"[.-]lock\.\w+$|^\.github/"
_MAX_CONFIGURATION_FILES = 20
_MAX_PATH_ARGUMENTS = 200


def check_text_symlinks(tree: Worktree) -> Iterator[Finding]:
    host = tree.host
    paths = [
        path
        for path in tree.list_paths(SYMLINK_MODE)
        if not (host.root / path).is_symlink()
        and re.fullmatch(rb"[^\n\0]+", host.read_bytes(path, _MAX_TARGET_BYTES) or b"")
    ]
    if not paths:
        return
    can_restore = os.name != "nt" and len(paths) <= _MAX_SYMLINKS
    yield build_finding(
        "checkout.symlink-as-text",
        f"The symlink {format_names(paths)} is checked out as a text file with its target path.",
        host.build_fix(
            "Enable symlinks (Windows needs Developer Mode), and check them out again.",
            FixStep(["git", "config", "core.symlinks", "true"]),
            build_git_step(paths, "checkout"),
            is_safe=can_restore and all(_is_unmodified(tree, path) for path in paths),
        ),
        evidence=f"`core.symlinks` is {tree.config.get('core.symlinks', 'unset')}.",
        location=Location(paths[0]),
        explains=["*malformed*"],
        matches_log=any(map(host.log.has_file_name, paths)),
    )


def _is_unmodified(tree: Worktree, path: str) -> bool:
    content = tree.host.read_bytes(path, _MAX_TARGET_BYTES) or b""
    blob = tree.host.workspace.git.read_output("hash-object", "--stdin", stdin=content)
    return blob.strip() == tree.index[path].blob.encode()


def check_broken_symlinks(tree: Worktree) -> Iterator[Finding]:
    host, root = tree.host, tree.host.root
    symlinks = (path for path in tree.list_paths(SYMLINK_MODE) if (root / path).is_symlink())
    broken = [path for path in symlinks if not os.access(root / path, os.F_OK)]
    logged_paths = list(filter(host.log.has_word, broken))
    in_scope = [path for path in broken if host.is_in_scope(get_parent_directory(path))]
    if paths := logged_paths or [
        path for path in in_scope[:_MAX_SYMLINKS] if not _has_generated_target(host, root / path)
    ]:
        target = (root / paths[0]).readlink()
        yield build_finding(
            "checkout.symlink-broken",
            f"{format_subject(paths, 'is a broken symlink', 'are broken symlinks')}.",
            Fix("Create its target, or point it at a path in the repository."),
            evidence=f"`{paths[0]}` points to `{target}`, which does not exist.",
            location=Location(paths[0]),
            matches_log=bool(logged_paths),
        )


def _has_generated_target(host: Host, symlink: Path) -> bool:
    """Return whether the target is ignored by git, or is inside a submodule."""
    target = Path(os.path.realpath(symlink))
    if not target.is_relative_to(host.root):
        return False
    path = format_operand(host.format_path(target))
    if re.search(r"/(?:\.?venv|node_modules)/", path):  # may contain their own `.gitignore`
        return True
    return host.workspace.git.run_command(["check-ignore", "--", path, f"{path}/"]).status != 1


def check_case_collisions(tree: Worktree) -> Iterator[Finding]:
    counts = Counter(map(str.lower, tree.index))
    if len(counts) == len(tree.index):
        return
    colliding = sorted((path for path in tree.index if counts[path.lower()] > 1), key=str.lower)
    if paths := [path for path in colliding if tree.host.is_in_scope(get_parent_directory(path))]:
        is_overwritten = tree.is_enabled("core.ignorecase") and tree.status.keys() & paths
        yield build_finding(
            "checkout.case-collision",
            f"Tracked paths differ only in case: {format_names(paths, 4)}.",
            Fix("Rename one with `git mv`, or untrack it with `git rm --cached`."),
            severity=get_severity(is_overwritten),
            evidence="macOS and Windows can check out only one of each pair.",
            location=Location(paths[0]),
        )


def check_logged_case(tree: Worktree) -> Iterator[Finding]:
    """Report a path that the log reports as missing, and that exists in another letter case."""
    host = tree.host
    lines = host.log.filter_lines(_NOT_FOUND_ERROR)[:20]
    words = (word for line in lines for word in re.findall(r"[\w@~.-]*[./][\w./-]*\w", line))
    for word in list(dict.fromkeys(words))[:20]:
        suffix = re.sub(r"^(?:[.@~]*/)+", "", word.removeprefix(str(host.root)))
        pattern = re.compile(rf"(?:^|/)({re.escape(suffix)})(?:\.\w+|/index\.\w+)?$", re.IGNORECASE)
        lowercase_suffix = suffix.lower()
        candidates = (path for path in host.files if lowercase_suffix in path.lower())
        matches = list(filter(None, map(pattern.search, candidates)))
        if matches and all(match[1] != suffix for match in matches):
            yield build_finding(
                "checkout.wrong-case",
                f"`{word}` is not found, because the file is named `{matches[0].string}`.",
                Fix("Correct the reference, or rename the file with `git mv`."),
                evidence="File names are case-sensitive here, unlike on macOS and Windows.",
                location=Location(matches[0].string),
                matches_log=True,
            )


def check_deleted_files(tree: Worktree) -> Iterator[Finding]:
    host = tree.host
    if tree.status and not tree.index:
        step = build_git_step(["."], "restore", "--source=HEAD", "--staged", "--worktree")
        yield build_finding(
            "checkout.files-deleted",
            "git's index is empty, as after a clone whose checkout failed.",
            host.build_fix("Check the files out. This overwrites existing ones.", step),
            evidence=f"Every tracked file counts as deleted: {format_names(tree.status)}.",
        )
    deleted = (path for path, state in tree.status.items() if state == " D")
    if paths := [path for path in deleted if tree.index[path].mode != SUBMODULE_MODE]:
        logged = [path for path in paths if _is_logged(host.log, path)]
        steps = [build_git_step(paths, "restore")] if len(paths) <= _MAX_PATH_ARGUMENTS else []
        yield build_finding(
            "checkout.files-deleted",
            f"Tracked files are deleted from the working tree: {format_names([*logged, *paths])}.",
            host.build_fix("Restore them, or stage the deletion with `git rm`.", *steps),
            location=Location((logged or paths)[0]),
            matches_log=bool(logged),
        )


def _is_logged(log: ErrorLog, path: str) -> bool:
    """Match the file name of `path`, or its stem as a quoted module name."""
    stem = path.rpartition("/")[2].partition(".")[0]
    is_module = stem and any(f"{prefix}{stem}'" in log.text for prefix in "'./")
    return bool(is_module) or log.has_file_name(path)


def check_hidden_changes(tree: Worktree) -> Iterator[Finding]:
    """Report modified files that are marked assume-unchanged or skip-worktree."""
    host, git = tree.host, tree.host.workspace.git
    tags = "hs" if tree.is_enabled("core.sparsecheckout") else "hsS"
    marked = [path for path, entry in tree.index.items() if entry.tag in tags][:_MAX_PATH_ARGUMENTS]
    if not marked:
        return
    fields = os.fsdecode(git.read_output("check-attr", "-z", "filter", "--", *marked)).split("\0")
    unfiltered = [
        path
        for path, filter_name in zip(fields[::3], fields[2::3], strict=False)
        if filter_name == "unspecified" and not (host.root / path).is_symlink()
    ]
    readable = list(filter(host.is_readable, unfiltered))
    output = git.read_output("hash-object", "--", *readable) if readable else b""
    blobs = dict(zip(readable, os.fsdecode(output).split(), strict=True))
    if paths := [path for path in unfiltered if blobs.get(path) != tree.index[path].blob]:
        subject = format_subject(paths, "differs", "differ")
        yield build_finding(
            "checkout.hidden-changes",
            f"{subject} from the commit, but `git status` does not show it.",
            host.build_fix(
                "Clear the flag, then review `git diff`.",
                build_git_step(paths, "update-index", "--no-assume-unchanged"),
                build_git_step(paths, "update-index", "--no-skip-worktree"),
                is_safe=True,
            ),
            evidence="It is marked assume-unchanged or skip-worktree.",
            location=Location(paths[0]),
            matches_log=any(map(host.log.has_word, paths)),
        )


def check_configuration(tree: Worktree) -> Iterator[Finding]:
    paths = [
        path
        for path, state in tree.status.items()
        if "M" in state
        and re.search(_CONFIGURATION_PATH, path)
        and not re.search(_LOCK_OR_CI_PATH, path)
        and tree.host.is_in_scope(get_parent_directory(path))
    ]
    for path in paths[:_MAX_CONFIGURATION_FILES]:
        message = f"The configuration in `{path}` has uncommitted changes."
        yield build_finding(
            CONFIGURATION_CHANGED, message, None, severity=Severity.INFO, location=Location(path)
        )
