"""Child processes: no shell, a timeout, an output limit, and no orphaned descendants."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, BinaryIO, cast
lazy import tempfile

from devskills.environment import copy_user_environment
from devskills.errors import InputError, ServiceError
from devskills.signals import defer_signals
from devskills.text import decode_text
from devskills.workspace import system

_MAX_STDERR_BYTES = 200_000
_STDERR = 2
_DRAIN_TIMEOUT = 1.0
_TERMINATION_TIMEOUT = 1.0
_SECRET_COMMAND_TIMEOUT = 60

type _Process = subprocess.Popen[bytes]

# Children have their own process group, so only `kill_all_processes` stops them on Ctrl-C.
_running_processes: set[_Process] = set()


@dataclass(frozen=True)
class ProcessResult:
    status: int
    stdout: bytes
    stderr: bytes
    truncated: bool = False
    timed_out: bool = False


def open_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    timed_out: threading.Event | None = None,
    merge_stderr: bool = False,
) -> contextlib.AbstractContextManager[_Process]:
    """Start `argv`, and kill its process group after `timeout` or when the block ends."""

    def start_process() -> _Process:
        try:
            return subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
                **system.NEW_PROCESS_GROUP,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not start {argv[0]}: {error}.", hint="Check the program and its arguments."
            ) from error

    return run_supervised(start_process, timeout, timed_out)


@contextlib.contextmanager
def run_supervised(
    start_process: Callable[[], _Process], timeout: float, timed_out: threading.Event | None = None
) -> Iterator[_Process]:
    """Start a process group leader, and kill its group after `timeout` or when the block ends."""
    process = _start_and_register(start_process)

    def handle_timeout() -> None:
        if timed_out:
            timed_out.set()
        _terminate_processes([process])

    watchdog = threading.Timer(timeout, handle_timeout)
    watchdog.daemon = True
    try:
        watchdog.start()
        yield process
    finally:
        watchdog.cancel()
        _terminate_processes([process])


def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    max_bytes: int,
    stdin: bytes = b"",
    merge_stderr: bool = False,
) -> ProcessResult:
    stdout, stderr, timed_out = bytearray(), bytearray(), threading.Event()
    with open_process(
        argv, cwd=cwd, env=env, timeout=timeout, timed_out=timed_out, merge_stderr=merge_stderr
    ) as process:
        workers = [
            threading.Thread(target=target, args=args, daemon=True)
            for target, args in (
                (write_input, (process.stdin, stdin)),
                (_collect_output, (process, process.stdout, stdout, max_bytes)),
                (_collect_output, (process, process.stderr, stderr, _MAX_STDERR_BYTES)),
            )[: 2 if merge_stderr else 3]
        ]
        for worker in workers:
            worker.start()
        process.wait()
    for worker in workers:
        worker.join(_DRAIN_TIMEOUT)  # a child outside the group may never close the pipe
    return ProcessResult(
        status=process.returncode,
        stdout=bytes(stdout[:max_bytes]),
        stderr=bytes(stderr[:_MAX_STDERR_BYTES]),
        truncated=len(stdout) > max_bytes or len(stderr) > _MAX_STDERR_BYTES,
        timed_out=timed_out.is_set(),
    )


def run_interactively(argv: Sequence[str], *, cwd: Path) -> int:
    """Run a program such as the user's editor on this terminal, with no timeout."""
    try:
        with _open_user_process(argv, cwd=cwd, stdout=_STDERR) as process:  # stdout may be a pipe
            return process.wait()
    except OSError as error:
        raise InputError(
            f"Could not start {argv[0]}: {error.strerror}.", hint="Check that it is installed."
        ) from error


@contextlib.contextmanager
def open_user_command(
    argv: Sequence[str], *, cwd: Path
) -> Iterator[tuple[BinaryIO, Callable[[], int]]]:
    """Yield the merged output of the user's `argv`, and its `wait` function. No timeout."""
    # In our process group it can prompt for a password, and Ctrl-C reaches its children.
    group = {} if system.has_terminal() else system.NEW_PROCESS_GROUP
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    argv = [system.resolve_shell_command(argv[0]), *argv[1:]]
    with (
        _open_user_process(argv, cwd=cwd, **pipes, **group) as process,
        cast("BinaryIO", process.stdout) as output,
    ):
        yield output, process.wait


def start_daemon(argv: Sequence[str], *, cwd: Path) -> None:
    """Start a process that outlives this one. It inherits no pipe, so no reader waits for it."""
    null = subprocess.DEVNULL
    subprocess.Popen(argv, cwd=cwd, stdin=null, stdout=null, stderr=null, **system.DETACHED)


def run_detached(
    argv: Sequence[str], *, env: Mapping[str, str], stdin: bytes, timeout: float
) -> ProcessResult:
    """Run a program in its own session, and leave its children running. stdout is discarded."""
    with tempfile.TemporaryFile() as stderr:  # a surviving child would keep a pipe open
        try:
            status = subprocess.run(
                argv,
                input=stdin,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env=env,
                timeout=timeout,
                **system.DETACHED,
            ).returncode
        except subprocess.TimeoutExpired:
            return ProcessResult(1, b"", b"", timed_out=True)
        stderr.seek(0)
        return ProcessResult(status, b"", stderr.read())


def kill_all_processes() -> None:
    _terminate_processes(_running_processes.copy())


@contextlib.contextmanager
def _open_user_process(argv: Sequence[str], **options: Any) -> Iterator[_Process]:
    """After a normal exit, descendants such as a build daemon keep running."""
    env = copy_user_environment()
    process = _start_and_register(lambda: subprocess.Popen(argv, env=env, **options))
    try:
        yield process
    except BaseException:
        _terminate_processes([process])
        raise
    _running_processes.discard(process)


@defer_signals()
def _start_and_register(start_process: Callable[[], _Process]) -> _Process:
    _running_processes.add(process := start_process())
    return process


def _terminate_processes(processes: Collection[_Process]) -> None:
    """Send SIGTERM before SIGKILL, so that a process can remove lock files and stop children."""
    for process in processes:
        if process.returncode is None:
            system.terminate_group(process)
    deadline = time.monotonic() + _TERMINATION_TIMEOUT
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(deadline - time.monotonic())
        system.kill_group(process)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_TERMINATION_TIMEOUT)
        _running_processes.discard(process)


def write_input(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:  # the program may exit without reading stdin
        pipe.write(data)


def _collect_output(
    process: _Process, pipe: BufferedReader, buffer: bytearray, max_bytes: int
) -> None:
    with pipe:
        while chunk := pipe.read1(1 << 16):
            buffer += chunk
            if len(buffer) > max_bytes:
                system.kill_group(process)
                return


def run_secret_command(command: Sequence[str], *, hint: str) -> str:
    """Run `command`, such as a password manager, and return the first line of its output."""
    name, home = command[0], Path.home()
    if not (program := system.resolve_program(name)):
        raise ServiceError(f"The key command `{name}` was not found.", hint=hint)
    result = run_process(
        [program, *command[1:]],
        cwd=home if os.access(home, os.X_OK) else Path(home.anchor),  # never the repository
        env=os.environ,
        timeout=_SECRET_COMMAND_TIMEOUT,
        max_bytes=100_000,
    )
    lines = decode_text(result.stdout).strip().splitlines()
    if result.status or not lines:
        # The output is omitted, because it may contain the secret.
        raise ServiceError(f"`{name}` printed no key (exit status {result.status}).", hint=hint)
    return lines[0].strip()
