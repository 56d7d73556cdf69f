import os
import select
import time

import pytest

from devskills.concurrency import map_concurrently, run_in_background
from devskills.errors import InputError
from devskills.workspace import processes


@pytest.fixture
def run_shell(tmp_path):
    def run_script(script, seconds=20, max_bytes=1_000_000, stdin=b""):
        return processes.run_process(
            ["sh", "-c", script],
            cwd=tmp_path,
            env=os.environ,
            timeout=seconds,
            max_bytes=max_bytes,
            stdin=stdin,
        )

    return run_script


@pytest.fixture
def read_fifo(tmp_path):
    """Read the FIFO `line`, which returns b"" once every writer process has exited."""
    os.mkfifo(tmp_path / "line")
    descriptor = os.open(tmp_path / "line", os.O_RDONLY | os.O_NONBLOCK)

    def read_chunk():
        assert select.select([descriptor], [], [], 10)[0], "a process is still running"
        return os.read(descriptor, 100)

    yield read_chunk
    os.close(descriptor)


WITH_A_CHILD = "exec 3>line; sleep 30 & echo up >&3; "


def test_returns_status_and_both_streams(run_shell):
    result = run_shell("echo out; echo err >&2; exit 3")
    assert result == processes.ProcessResult(
        3, b"out\n", b"err\n", truncated=False, timed_out=False
    )


@pytest.mark.parametrize("data", [b"", b"x" * 500_000], ids=["none", "large"])
def test_stdin_is_written_and_closed(run_shell, data):
    assert run_shell("cat", stdin=data).stdout == data
    assert run_shell("true", stdin=data).status == 0


def test_timeout_kills_process_group(run_shell, read_fifo):
    result = run_shell(WITH_A_CHILD + "echo so far; wait", seconds=0.5)
    assert (result.timed_out, result.stdout) == (True, b"so far\n")
    assert [read_fifo(), read_fifo()] == [b"up\n", b""]


@pytest.mark.parametrize("command", ["yes", "yes >&2"])
def test_output_limit_kills_process_group(run_shell, read_fifo, command):
    result = run_shell(WITH_A_CHILD + command, max_bytes=1000)
    assert (result.truncated, result.timed_out) == (True, False)
    assert len(result.stdout) <= 1000 and len(result.stderr) <= 200_000
    assert [read_fifo(), read_fifo()] == [b"up\n", b""]


def test_output_equal_to_limit_is_not_truncated(run_shell):
    assert not run_shell("printf 12345", max_bytes=5).truncated


def test_child_does_not_outlive_parent(run_shell, read_fifo):
    assert run_shell(WITH_A_CHILD + "exit 0").status == 0
    assert [read_fifo(), read_fifo()] == [b"up\n", b""]


def test_kill_all_terminates_process_of_another_thread(run_shell, read_fifo):
    running = run_in_background(
        lambda: run_shell("read go; " + WITH_A_CHILD + "wait", stdin=b"go\n")
    )
    assert read_fifo() == b"up\n"
    processes.kill_all_processes()
    assert running.result(10).status < 0
    assert read_fifo() == b""


def test_start_failure_names_program(tmp_path):
    with pytest.raises(InputError, match=r"Could not start .*absent"):
        processes.run_process(
            [str(tmp_path / "absent")], cwd=tmp_path, env={}, timeout=1, max_bytes=1
        )


def test_map_concurrently_limits_workers_and_preserves_order():
    active, peaks = set(), []

    def compute_double(number):
        active.add(number)
        time.sleep(0.05 if number % 2 else 0.01)
        peaks.append(len(active))
        active.remove(number)
        return number * 2

    assert map_concurrently(compute_double, range(1, 6), max_workers=2) == [2, 4, 6, 8, 10]
    assert max(peaks) == 2


def test_background_exception_propagates_to_caller():
    with pytest.raises(ValueError, match="two"):
        map_concurrently(int, ["1", "two", "3"], max_workers=1)
