import _thread
import os
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

from devskills.concurrency import map_concurrently, run_in_background
from tests.support.pushing import wait_until

# The real `main`, with a few statements substituted for the command.
PROGRAM = """\
import os, pathlib, signal, subprocess, sys, threading, time
from devskills.concurrency import run_in_background
from devskills.cli import main
from devskills.workspace import files, processes

def send_signal():
    os.kill(os.getpid(), {number})

def add_signal_after(function):
    return lambda *args, **options: (function(*args, **options), send_signal(), time.sleep(0.1))[0]

def run_shell(script):
    processes.run_process(["sh", "-c", script], cwd=".", env=os.environ, timeout=60, max_bytes=100)

def command(*_, **__):
{body}
    threading.Event().wait()

main.build_app = lambda _: command
main.main()
"""
IN_EITHER_THREAD = pytest.mark.parametrize("start", ["work()", "run_in_background(work)"])


@pytest.fixture
def run_until_signal(repo):
    def run_program(body, number=signal.SIGTERM):
        program = PROGRAM.format(number=int(number), body=textwrap.indent(body, "    "))
        result = subprocess.run(
            [sys.executable, "-c", program], cwd=repo.path, capture_output=True, timeout=30
        )
        assert (result.returncode, result.stderr) == (128 + number, b"")
        return result.stdout.decode()

    return run_program


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True).stdout
    return state[:1] not in (b"", b"Z")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_to_another_thread_interrupts_wait(run_until_signal, number):
    send_signal = f"signal.pthread_kill(threading.get_ident(), {int(number)})"
    run_until_signal(f"threading.Timer(0.05, lambda: {send_signal}).start()", number)


def test_signal_during_finalizer_is_not_lost(run_until_signal):
    run_until_signal(
        "class Last:\n    def __del__(self): send_signal(); time.sleep(5)\nLast()", signal.SIGINT
    )


def test_signal_swallowed_by_library_is_raised_again(run_until_signal):
    run_until_signal("try: send_signal(); time.sleep(5)\nexcept BaseException: pass")


def test_slow_cleanup_is_not_interrupted(run_until_signal):
    body = "try: send_signal(); time.sleep(5)\nfinally: time.sleep(0.4); print('clean', flush=True)"
    assert run_until_signal(body) == "clean\n"


def test_exception_during_interrupt_keeps_signal_status(run_until_signal):
    run_until_signal(
        "try: send_signal(); time.sleep(5)\nfinally: raise RuntimeError", signal.SIGINT
    )


@IN_EITHER_THREAD
def test_starting_child_is_terminated(run_until_signal, start):
    body = f"""
real = subprocess.Popen
def start_and_print_pid(*args, **options):
    print((process := real(*args, **options)).pid, flush=True)
    return process
subprocess.Popen = add_signal_after(start_and_print_pid)
work = lambda: run_shell("exec sleep 60")
{start}"""
    assert not is_running(run_until_signal(body))


def test_no_child_starts_after_shutdown(run_until_signal, repo):
    run_until_signal("""
run_in_background(lambda: (run_shell("kill $PPID; exec sleep 60"), run_shell("touch late")))
real = processes.kill_all_processes
processes.kill_all_processes = lambda: (real(), time.sleep(0.2))""")
    assert not (repo.path / "late").exists()


def test_child_gets_sigterm_before_sigkill(run_until_signal, repo):
    run_until_signal(
        """run_shell("touch lock; trap 'rm lock' TERM; sleep 60 & kill $PPID; wait")"""
    )
    assert not (repo.path / "lock").exists()


@IN_EITHER_THREAD
def test_atomic_write_completes_despite_signal(run_until_signal, repo, start):
    run_until_signal(f"""
pathlib.Path.exists = add_signal_after(pathlib.Path.exists)
work = lambda: files.write_atomically(pathlib.Path("out/draft"), b"whole")
{start}""")
    assert {path.name: path.read_text() for path in repo.path.glob("out/*")} == {"draft": "whole"}


def test_user_command_ignoring_sigterm_is_killed_with_children(repo):
    script = "trap '' TERM; sleep 60 & echo $! > child; kill $PPID; wait"
    command = [sys.executable, "-P", "-m", "devskills", "diagnose", "--", "sh", "-c", script]
    result = subprocess.run(command, cwd=repo.path, start_new_session=True, timeout=30)
    assert result.returncode == 143
    wait_until(lambda: not is_running((repo.path / "child").read_text()))


def test_interrupt_during_imports_prints_no_traceback(repo, tmp_path):
    (tmp_path / "threading.py").write_text("import os\nos.kill(os.getpid(), 2)\n")
    result = subprocess.run(
        [sys.executable, "-P", "-m", "devskills", "--help"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")


@pytest.mark.parametrize(
    "wait",
    [
        lambda work: run_in_background(lambda: work(30)).result(),
        lambda work: map_concurrently(work, [30, 30], max_workers=1),
    ],
)
def test_interrupt_stops_wait_for_background_thread(wait):
    released, outcomes = threading.Event(), []
    threading.Timer(
        0.05, _thread.interrupt_main
    ).start()  # as on Windows, no lock wait is interrupted
    with pytest.raises(KeyboardInterrupt):
        wait(lambda seconds: outcomes.append(released.wait(seconds)))
    assert not outcomes
    released.set()
