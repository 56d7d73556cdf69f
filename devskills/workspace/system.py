"""Platform-specific process and file operations for Linux, macOS and Windows."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The variables that locate toolchains and user configuration. None contains a credential.
_INHERITED_VARIABLES = frozenset(
    """
    HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME
    VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION RBENV_ROOT NVM_DIR VOLTA_HOME PNPM_HOME
    ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR JAVA_HOME DOTNET_ROOT GOROOT GOPATH GEM_HOME GEM_PATH
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN DEVELOPER_DIR
    SYSTEMROOT WINDIR COMSPEC PATHEXT USERPROFILE HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA
    PROGRAMDATA PROGRAMFILES TEMP TMP
    """.split()  # noqa: SIM905
)

NEW_PROCESS_GROUP: dict[str, Any]
DETACHED: dict[str, Any]

if sys.platform == "win32":
    import msvcrt

    NEW_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
    DEFAULT_EDITOR = "notepad"

    def kill_group(process: subprocess.Popen[bytes]) -> None:
        if process.poll() is None:
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True)

    def terminate_group(process: subprocess.Popen[bytes]) -> None:
        kill_group(process)

    def has_terminal() -> bool:
        return True

    def _lock_file(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _list_executable_names(program: str) -> list[str]:
        suffixes = (".exe", ".cmd", ".bat")
        has_suffix = program.lower().endswith(suffixes)
        return [program] if has_suffix else [program + suffix for suffix in suffixes]

    def resolve_shell_command(program: str) -> str:
        """CreateProcess tries only `.exe`, and `npm` is `npm.cmd`."""
        return find_program(program) or program

else:
    import fcntl

    NEW_PROCESS_GROUP = DETACHED = {"start_new_session": True}
    # Opening a FIFO must not block, and a symlink created after the check must not be followed.
    READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    DEFAULT_EDITOR = "vi"

    def kill_group(process: subprocess.Popen[bytes]) -> None:
        _send_group_signal(process, signal.SIGKILL)

    def terminate_group(process: subprocess.Popen[bytes]) -> None:
        _send_group_signal(process, signal.SIGTERM)

    def _send_group_signal(process: subprocess.Popen[bytes], signal_number: int) -> None:
        try:
            os.killpg(process.pid, signal_number)
        except ProcessLookupError, PermissionError:  # macOS gives EPERM for a group of zombies
            with contextlib.suppress(PermissionError):
                process.send_signal(signal_number)  # it may be in our process group

    def has_terminal() -> bool:
        with contextlib.suppress(OSError):
            os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
            return True
        return False

    def _lock_file(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _list_executable_names(program: str) -> list[str]:
        return [program]

    def resolve_shell_command(program: str) -> str:
        return program


def try_lock(descriptor: int) -> bool:
    """Lock `descriptor` until it is closed. Return False if another process has the lock."""
    try:
        _lock_file(descriptor)
    except BlockingIOError, PermissionError:
        return False
    return True


def list_path_directories() -> list[str]:
    """Return the absolute entries of PATH. A relative one could resolve into the repository."""
    return [entry for entry in dict.fromkeys(os.get_exec_path()) if Path(entry).is_absolute()]


def iter_program_paths(program: str) -> Iterator[str]:
    for directory in list_path_directories():
        for name in _list_executable_names(program):
            candidate = Path(directory, name)
            if os.access(candidate, os.X_OK) and candidate.is_file():
                yield str(candidate)


def find_program(program: str) -> str | None:
    return next(iter_program_paths(program), None)


def resolve_program(program: str) -> str | None:
    """Return the executable for `program`, which is a bare name or an absolute path."""
    path = Path(os.path.expanduser(program))  # noqa: PTH111 - Path raises for an unknown user
    if path.is_absolute():
        return str(path) if os.access(path, os.X_OK) else None
    return find_program(program)


def build_clean_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name in _INHERITED_VARIABLES}
    return {**inherited, "PATH": os.pathsep.join(list_path_directories())}
