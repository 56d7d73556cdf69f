"""The operating system's libraries, file permissions, resource limits and disk space."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
lazy import resource

from devskills.diagnose.host import Host
from devskills.diagnose.host.packages import build_package_fix, find_system_package
from devskills.diagnose.host.programs import get_tool_directory, is_program
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import build_finding, format_names, get_severity
from devskills.reports.model import Finding, Fix, FixStep

_NAME = r"(\w[\w.+/-]{0,60})"
# A build error, and the glob of the missing file under an installation prefix.
_BUILD_ERRORS = {
    rf"fatal error: '?{_NAME}\.h'?:? (?:No such file|file not found)": "include/{}.h",
    rf"(?:No package '|Package '?){_NAME}(?:' found|'? was not found)": "lib*/pkgconfig/{}.pc",
    rf"system library `{_NAME}` required by": "lib*/pkgconfig/{}.pc",
    rf"(?:cannot find|library not found for) -l{_NAME}": "lib*/lib{}.*[oab]",
}
_SHARED_LIBRARY_NAME = r"\blib(?:[\w+-]|\.(?=\d)){1,60}\.so[.\d]*$"
_SHARED_LIBRARY_GLOB = "lib*/{}"
_PREFIXES = ("/usr", "/usr/local", "/opt/homebrew")
_MAX_LIBRARIES = 3
_PERMISSION_ERROR = r"permission denied|EACCES|insufficient permission|read-only file"
_MIN_FREE_BYTES = 50_000_000


def check_libraries(host: Host) -> Iterator[Finding]:
    missing = {
        name: glob
        for names, glob in _iter_logged_libraries(host.log)
        for name in names[:_MAX_LIBRARIES]
        if name != "Python" and not _is_installed(host, glob.format(name))
    }
    for name, glob in list(missing.items())[:_MAX_LIBRARIES]:
        path = glob.partition("/")[2].replace(".*[oab]", "").format(name)
        yield build_finding(
            "toolchain.library-missing",
            f"The system library `{name}` is not installed"
            + ("." if glob == _SHARED_LIBRARY_GLOB else " with its development files."),
            build_package_fix(host, find_system_package(path), f"`{name}`"),
            evidence=f"The system's directories have no `{path}`.",
            matches_log=True,
        )


def _iter_logged_libraries(log: ErrorLog) -> Iterator[tuple[list[str], str]]:
    if log:
        yield from ((re.findall(error, log.text), glob) for error, glob in _BUILD_ERRORS.items())
        matches = (re.search(_SHARED_LIBRARY_NAME, entry.path) for entry in log.missing_libraries)
        yield [match[0] for match in matches if match], _SHARED_LIBRARY_GLOB


def _is_installed(host: Host, glob: str) -> bool:
    if glob.endswith(".h") and host.find_files(glob.rpartition("/")[2]):
        return True  # a header of the project itself
    globs = (glob, glob.replace("/", "/*-linux-*/", 1))
    return any(any(Path(prefix).glob(pattern)) for prefix in _PREFIXES for pattern in globs)


def check_permissions(host: Host) -> Iterator[Finding]:
    if sys.platform == "win32":
        return
    root, uid, matches_log = host.root, os.getuid(), host.log.has_match(_PERMISSION_ERROR)
    if os.statvfs(root).f_flag & getattr(os, "ST_NOEXEC", 0):
        yield build_finding(
            "shell.noexec",
            "The repository is on a file system mounted `noexec`, so none of its programs start.",
            Fix("Move it to another disk, or mount this one with `exec`."),
            explains=["checkout.*not-executable"],
            matches_log=matches_log,
        )
    denied_paths = list(filter(_is_inaccessible, _iter_denied_paths(host)))
    globs = ("*", ".git/*", ".git/objects/??") if root.stat().st_uid == uid else ()
    unowned = (path for glob in globs for path in root.glob(glob) if _has_other_owner(path, uid))
    if not (paths := list(dict.fromkeys([*denied_paths, *filter(_is_inaccessible, unowned)]))):
        return
    names = [
        f"./{path.relative_to(root)}" if path.is_relative_to(root) else str(path) for path in paths
    ]
    if not any(map(paths[0].is_relative_to, (root, get_tool_directory(host, "HOME", "~")))):
        fix = Fix("It belongs to the system. Use a directory of your own, not `sudo`.")
    elif _has_other_owner(paths[0], uid):
        step = FixStep(["sudo", "chown", "-R", str(uid), names[0]])
        fix = host.build_fix("Take ownership of it. `sudo` or a container created it.", step)
    else:
        fix = host.build_fix("Change its permissions.", FixStep(["chmod", "u+rwX", names[0]]))
    stat = paths[0].stat()
    yield build_finding(
        "shell.permission-denied",
        f"You have no permission to read and write {format_names(names)}.",
        fix,
        severity=get_severity(denied_paths),
        evidence=f"`{names[0]}` has mode {stat.st_mode & 0o777:o}, and user {stat.st_uid} owns it.",
        matches_log=matches_log,
    )


def _iter_denied_paths(host: Host) -> Iterator[Path]:
    """Yield the nearest existing ancestor of each path in a permission error."""
    for line in host.log.filter_lines(_PERMISSION_ERROR)[:20]:
        message = re.sub(r"^\S*sh: ", "", line)  # a shell prefixes the error with its own path
        for word in re.findall(r"[\w.@+-]*/[\w.@+/-]+|(?<=')[\w.-]+(?=')", message):
            path = Path(os.path.normpath(host.start_path / word))
            nearest = next(parent for parent in (path, *path.parents) if os.access(parent, os.F_OK))
            # A program in such a line is the one that reported the error.
            is_unrelated = is_program(nearest) or nearest.is_socket() or word.startswith("//")
            if nearest.parent != nearest and not is_unrelated:
                yield nearest


def _is_inaccessible(path: Path) -> bool:
    return os.access(path, os.F_OK) and not os.access(path, os.R_OK | os.W_OK)


def _has_other_owner(path: Path, uid: int) -> bool:
    return path.lstat().st_uid != uid and not path.is_symlink()


def check_limits(host: Host) -> Iterator[Finding]:
    if host.log.has_match(r"file watch|inotify|ENOSPC.*watch|watch.*ENOSPC"):
        limit = (host.read_text("/proc/sys/fs/inotify/max_user_watches") or "unknown").strip()
        message = f"The system's limit on watched files (inotify) is reached: it is {limit}."
        step = FixStep(["sudo", "sysctl", "fs.inotify.max_user_watches=1048576"])
        fix = host.build_fix("Stop other watchers, or raise the limit.", step)
        yield build_finding("shell.limit", message, fix, matches_log=True)
    elif sys.platform != "win32" and host.log.has_match("too many open files|EMFILE"):
        limit = str(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        message = f"This shell allows a process {limit} open files, and that limit was reached."
        fix = Fix("Raise the limit with `ulimit -n`.")
        yield build_finding("shell.limit", message, fix, matches_log=True)
    directories = filter(os.path.isdir, (str(host.root), host.environ.get("TMPDIR", "/tmp")))
    if paths := [path for path in directories if shutil.disk_usage(path).free < _MIN_FREE_BYTES]:
        yield build_finding(
            "shell.disk-full",
            f"The disk that contains {format_names(paths)} is full.",
            Fix("Free disk space."),
            matches_log=host.log.has_match("no space left|ENOSPC"),
        )
