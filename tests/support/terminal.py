"""Running the CLI on a pseudo-terminal, and real shells in tmux."""

import contextlib
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import time

from devskills.text import clean_text


@contextlib.contextmanager
def run_on_terminal(repo, *args, stdin=None, stdout=None):
    controller, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "devskills", *args],
        cwd=repo.path,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "120"},
        stdin=stdin or terminal,
        stdout=stdout or terminal,
        stderr=terminal,
    )
    os.close(terminal)
    try:
        yield Screen(process, controller)
    finally:
        process.kill()
        process.wait()
        os.close(controller)


class Screen:
    def __init__(self, process, descriptor):
        self.process = process
        self._descriptor = descriptor
        self._output = b""
        self._position = 0

    def wait_for_text(self, text):
        deadline = time.monotonic() + 30
        while text.encode() not in self._output:
            assert time.monotonic() < deadline and self._read_output(), self._output
        return clean_text(self._output.decode(errors="replace"))

    def wait_for_next(self, *phrases):
        """Wait for `phrases` in order, starting after the previous call's last match."""
        deadline = time.monotonic() + 30
        for phrase in map(str.encode, phrases):
            while (index := self._output.find(phrase, self._position)) < 0:
                assert time.monotonic() < deadline and self._read_output(), self._output
            self._position = index + len(phrase)

    def send_line(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    def wait_for_exit(self):
        deadline = time.monotonic() + 30
        while self._read_output():
            assert time.monotonic() < deadline, self._output
        return self.process.wait(30), clean_text(self._output.decode(errors="replace"))

    def _read_output(self):
        if not select.select([self._descriptor], [], [], 1)[0]:
            return True
        try:
            data = os.read(self._descriptor, 65536)
        except OSError:  # Linux raises EIO when the other end is closed
            return False
        self._output += data
        return bool(data)


@contextlib.contextmanager
def run_in_tmux(directory, *argv):
    """Run `argv` in tmux, which responds to terminal queries and renders the screen."""
    with (
        tempfile.TemporaryDirectory() as socket_directory
    ):  # a Unix socket path has a short length limit
        pane = Pane(f"{socket_directory}/socket")
        pane.run_tmux("new-session", "-d", "-x", "150", "-y", "80", "-c", directory, *argv)
        try:
            yield pane
        finally:
            pane.run_tmux("kill-server")


class Pane:
    def __init__(self, socket):
        self._socket = socket

    def run_tmux(self, *args):
        command = ["tmux", "-S", self._socket, "-f", os.devnull, *args]
        return subprocess.check_output(command, encoding="utf-8")

    def send_keys(self, *keys):
        self.run_tmux("send-keys", *keys)

    def wait_for_pattern(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, content := self.run_tmux("capture-pane", "-p"), re.MULTILINE):
            assert time.monotonic() < deadline, content
            time.sleep(0.02)
        return content
