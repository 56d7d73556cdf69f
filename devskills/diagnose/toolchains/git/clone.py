"""Content missing from a clone: submodules, LFS objects, and paths outside a sparse checkout."""

import fnmatch
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.host.programs import build_install_fix, describe_missing_program
from devskills.diagnose.messages import (
    COMMAND_NOT_FOUND,
    build_finding,
    format_names,
    format_subject,
)
from devskills.diagnose.toolchains.git.worktree import SUBMODULE_MODE, Worktree, build_git_step
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_SUBMODULE_PATH = r'(?m)^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s/])'
_SUBMODULE_UPDATE = ("submodule", "update", "--init", "--recursive")
_MAX_SUBMODULE_DEPTH = 4
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_LFS_FILES = 2000
_LFS_POINTER_ERROR = (
    r"invalid load key, 'v'|git-lfs|HeaderTooLarge|header too large|not a zip|not in gzip format"
    r"|cannot identify image|file is not a database|invalid ELF header|corrupt jarfile|magic bytes"
)
_WORKSPACE_MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "Makefile", "package.json"),
    *("Cargo.toml", "go.work", "go.mod", "pnpm-workspace.yaml"),
)


def check_submodules(tree: Worktree) -> Iterator[Finding]:
    host = tree.host
    gitlinks = tree.list_paths(SUBMODULE_MODE)
    declared = _read_gitmodules(host, "")
    expected = [
        path
        for path, location in declared.items()
        if location and (not tree.has_git or (path in gitlinks and tree.index[path].tag != "S"))
    ]
    if missing := {
        path: empty for path in expected if (empty := [*_iter_empty_submodules(host, path)])
    }:
        yield _report_missing_submodules(tree, missing, declared[next(iter(missing))])
    if stale := [path for path in gitlinks if tree.status.get(path, "  ")[1] == "M"]:
        yield build_finding(
            "checkout.submodule-out-of-date",
            f"The submodule {format_names(stale)} is not at the commit that this branch records.",
            host.build_fix(
                "Check out the recorded commit, unless you changed it intentionally.",
                build_git_step(stale, "submodule", "update", "--recursive"),
            ),
            evidence="`git pull` and `git switch` do not update submodules.",
            location=declared.get(stale[0]),
            matches_log=any(map(host.log.has_word, stale)),
        )
    if paths := [path for path in gitlinks if path not in declared and _is_empty(host.root / path)]:
        yield build_finding(
            "checkout.submodule-undeclared",
            f"{format_names(paths)} is empty: it was committed as a submodule, with no URL.",
            Fix("Ask its author to commit the files, or to add it with `git submodule add`."),
            evidence="`.gitmodules` has no entry for it, "
            "as when a nested repository is added by mistake.",
            location=Location(paths[0]),
            matches_log=any(map(host.log.has_word, paths)),
        )


def _report_missing_submodules(
    tree: Worktree, missing: dict[str, list[str]], location: Location | None
) -> Finding:
    """`missing` maps each top-level submodule to the empty submodules at or below it."""
    host = tree.host
    paths = [path for empty_paths in missing.values() for path in empty_paths]
    matches_log = any(map(host.log.has_file_name, paths))
    evidence = "The directory is empty, as after a clone without `--recurse-submodules`."
    if not tree.has_git:
        evidence = "This directory is not a clone, and a downloaded archive omits submodules."
        fix = Fix("Get the project with `git clone --recurse-submodules`.")
    elif host.log.has_match(r"\(publickey|Host key verification") and (
        match := re.search(r"url\s*=\s*git@([\w.-]+):", host.read_text(".gitmodules") or "")
    ):
        evidence, matches_log = "Its URL uses SSH, and this host's key is rejected.", True
        rewrite = f"url.https://{match[1]}/.insteadOf=git@{match[1]}:"
        step = build_git_step([*missing], "-c", rewrite, *_SUBMODULE_UPDATE)
        fix = host.build_fix("Add an SSH key to your account, or fetch it over HTTPS.", step)
    elif any((host.root / path / ".git").exists() for path in missing):
        # Not automatic: updating an initialized submodule could detach it from local commits.
        steps = (
            build_git_step([path], *_SUBMODULE_UPDATE, "--force")
            if path in empty_paths
            else FixStep(["git", *_SUBMODULE_UPDATE], path)
            for path, empty_paths in missing.items()
        )
        fix = host.build_fix("Check out the missing submodules.", *steps)
    else:
        step = build_git_step([*missing], *_SUBMODULE_UPDATE)
        fix = host.build_fix("Check it out.", step, is_safe=True)
    noun = "submodules" if paths[1:] else "submodule"
    return build_finding(
        "checkout.submodule-missing",
        f"The {noun} {format_subject(paths, 'is', 'are')} not checked out.",
        fix,
        evidence=evidence,
        location=location,
        explains=["toolchain.path-missing"],
        matches_log=matches_log,
    )


def _read_gitmodules(host: Host, directory: str) -> dict[str, Location | None]:
    """Return each submodule's declaration by path, or None for one with `update = none`."""
    path = join_path(directory, ".gitmodules")
    locations: dict[str, Location | None] = {}
    line = 1
    for section in re.split(r"(?m)^(?=[ \t]*\[)", host.read_text(path) or ""):
        if (match := re.search(_SUBMODULE_PATH, section)) and ".." not in match[1].split("/"):
            location = Location(path, line + section.count("\n", 0, match.start()))
            is_optional = re.search(r"(?m)^\s*update\s*=\s*none", section)
            locations[join_path(directory, match[1])] = None if is_optional else location
        line += section.count("\n")
    return locations


def _iter_empty_submodules(host: Host, path: str, depth: int = 0) -> Iterator[str]:
    """Yield the submodule `path` if it is empty, or else its empty nested submodules."""
    if _is_empty(host.root / path):
        yield path
    elif depth < _MAX_SUBMODULE_DEPTH:
        for nested_path, location in _read_gitmodules(host, path).items():
            if location and (host.root / nested_path).is_dir():
                yield from _iter_empty_submodules(host, nested_path, depth + 1)


def _is_empty(directory: Path) -> bool:
    try:
        return all(entry.name == ".git" for entry in directory.iterdir())
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def check_lfs(tree: Worktree) -> Iterator[Finding]:
    host = tree.host
    if not (paths := _list_lfs_files(host)):
        return
    pointers = [path for path in paths if host.read_bytes(path, len(_LFS_POINTER)) == _LFS_POINTER]
    has_lfs = bool(host.find_program("git-lfs"))
    evidence = "" if has_lfs else describe_missing_program(host, "git-lfs")
    if pointers:
        logged_paths = list(filter(host.log.has_file_name, pointers))
        steps = FixStep(["git", "lfs", "install", "--local"]), FixStep(["git", "lfs", "pull"])
        summary = "Download the content." if has_lfs else "Install Git LFS, then download them."
        yield build_finding(
            "checkout.lfs-pointer",
            f"Git LFS pointers replace the content of {format_names([*logged_paths, *pointers])}.",
            host.build_fix(summary, *steps, is_safe=has_lfs)
            if tree.has_git
            else Fix("Get the project with `git clone`, with Git LFS installed."),
            evidence=evidence,
            location=Location((logged_paths or pointers)[0], 1),
            matches_log=bool(logged_paths) or host.log.has_match(_LFS_POINTER_ERROR),
        )
    elif not has_lfs and tree.is_enabled("filter.lfs.required"):
        yield build_finding(
            "checkout.lfs-missing",
            "git is set to pass files through `git-lfs`, which is not on PATH.",
            build_install_fix(host, "git-lfs"),
            severity=Severity.ERROR,
            evidence=evidence,
            explains=[COMMAND_NOT_FOUND],
            matches_log=host.log.has_match("git-lfs"),
        )


def _list_lfs_files(host: Host) -> list[str]:
    patterns = []
    for file in (path for path in host.files if path.endswith(".gitattributes")):
        prefix = file.removesuffix(".gitattributes")
        for glob in re.findall(r"(?m)^([^#\s]\S*)[ \t].*filter=lfs", host.read_text(file) or ""):
            glob = glob.replace("[[:space:]]", " ").replace("**/", "*")
            wildcard = "" if "/" in glob or glob.startswith("*") else "*"
            patterns.append(fnmatch.translate(prefix + wildcard + glob.lstrip("/")))
    if not patterns:
        return []
    return list(filter(re.compile("|".join(patterns)).match, host.files))[:_MAX_LFS_FILES]


def check_sparse_checkout(tree: Worktree) -> Iterator[Finding]:
    if not tree.is_enabled("core.sparsecheckout"):
        return
    host = tree.host
    skipped = (path for path, entry in tree.index.items() if entry.tag in "Ss")
    directories = {get_parent_directory(path) or path for path in skipped}
    if not (omitted := sorted({_find_missing_prefix(host, path) for path in directories} - {""})):
        return
    logged_paths = list(filter(host.log.has_file_name, omitted))
    manifests = host.find_files(*_WORKSPACE_MANIFESTS)[:50]
    text = "\n".join(host.read_text(path) or "" for path in manifests)
    referenced = logged_paths or [
        path for path in omitted if re.search(rf"[\"'/:]{re.escape(path)}[\"'/\s]", text)
    ]
    yield build_finding(
        "checkout.sparse",
        f"This sparse checkout omits {format_names(referenced or omitted)}"
        + (", which the project refers to." if referenced else "."),
        host.build_fix(
            "Check out everything, or add directories with `git sparse-checkout add`.",
            FixStep(["git", "sparse-checkout", "disable"]),
        ),
        severity=None if referenced else Severity.INFO,
        explains=["toolchain.path-missing"] if referenced else [],
        matches_log=bool(logged_paths),
    )


def _find_missing_prefix(host: Host, path: str) -> str:
    prefixes = accumulate(path.split("/"), join_path)
    return next((prefix for prefix in prefixes if not (host.root / prefix).exists()), "")
