"""All output: results on stdout; notices, progress and prompts on stderr.

The standard streams use UTF-8, and tolerate a closed descriptor or a broken pipe.
"""

import contextlib
import errno
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TextIO
lazy import json
lazy import re
lazy import readline
lazy import termios
lazy import textwrap
lazy from pathlib import Path

lazy from rich.console import Console
lazy from rich.status import Status
lazy from rich.text import Text

from devskills import signals
from devskills.errors import DevskillsError
from devskills.text import collapse_whitespace, escape_invisible, escape_surrogates
lazy from devskills.reports.model import Report, sanitize_report
lazy from devskills.reports.renderers import RENDERERS

_SPINNER_DELAY_SECONDS = 0.5  # a shorter run does not import rich
_MAX_WIDTH = 100
_CODE_BLOCK = r"(?ms)(^ *(?:```|~~~).*?(?:^ *(?:```|~~~)[^\n]*|\Z))"
# Editors parse a finding's first line, and users copy evidence and commands: those are not wrapped.
_REPORT_PROSE = r"(?m)^(?:skipped|checked|Claude|    (?:in|fix|Claude|as a result)): .*"
_CLOSED_PIPE_ERRNOS = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)  # EINVAL on Windows
_reserved_stdout: TextIO | None = None


class Terminal:
    def __init__(self) -> None:
        self.mask: Callable[[str], str] = str
        self.format_result: Callable[[str], str] = str
        self.start_time = time.monotonic()
        self._lock = threading.RLock()
        self._activity = ""
        self._timer: threading.Timer | None = None
        self._spinner: Status | None = None

    @property
    def is_interactive(self) -> bool:
        return sys.stderr.isatty()

    @property
    def can_prompt(self) -> bool:
        return self.is_interactive and sys.stdin.isatty()

    def print_result(self, text: str) -> None:
        self.stop_spinner()
        stream = get_result_stream()
        stream.write(escape_surrogates(self.format_result(text)).removesuffix("\n") + "\n")
        stream.flush()

    def print_json(self, document: object) -> None:
        self.print_result(json.dumps(document, indent=2))

    def print_lines(self, lines: Iterable[str]) -> None:
        self.print_result(escape_invisible("\n".join(lines)))

    def print_report(self, report: Report, output_format: str) -> None:
        if output_format == "markdown":  # this format is intended for public posts
            report = sanitize_report(report, _abbreviate_home, _abbreviate_home_in_command)
        text = RENDERERS[output_format](report)
        if output_format == "text" and sys.stdout.isatty():
            text = re.sub(_REPORT_PROSE, lambda line: self.wrap_text(line[0]), text)
        self.print_result(text)

    def wrap_text(self, text: str, width: int = 0) -> str:
        """Wrap prose, but not code, to the terminal. `width` applies to a pipe; 0 disables it."""
        with contextlib.suppress(OSError):
            width = min(os.get_terminal_size(get_result_stream().fileno()).columns, _MAX_WIDTH)
        segments = re.split(_CODE_BLOCK, text)
        for index in range(0, len(segments) if width else 0, 2):
            lines = segments[index].split("\n")
            segments[index] = "\n".join(_wrap_line(line, width) for line in lines)
        return "".join(segments)

    def show_notice(self, text: str) -> None:
        with self._lock:
            activity = self._activity
            self.stop_spinner()
            sys.stderr.write(escape_invisible(self.mask(text)) + "\n")
            if activity:
                self.show_progress(activity)

    def echo_output(self, output: str) -> None:
        """Forward the output of the user's command unchanged."""
        sys.stderr.write(output)
        sys.stderr.flush()

    def print_error(self, error: DevskillsError) -> None:
        self.stop_spinner()
        self.show_notice(f"error: {error}\nhint: {error.hint}")

    def ask_confirmation(self, question: str, preview: str) -> bool:
        if not self.can_prompt:
            return False
        self.stop_spinner()
        _discard_pending_input()
        # The preview is not masked: the user must see exactly what they confirm.
        sys.stderr.write(
            f"\n{escape_invisible(preview).rstrip()}\n\n{escape_invisible(question)} [y/N] "
        )
        sys.stderr.flush()
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def read_line(self, prompt: str) -> str | None:
        """Read a line with editing and history. Return None at end of input."""
        signals.clear_interrupt()
        self.stop_spinner()
        _enable_line_editing()
        is_terminal = get_result_stream().isatty()
        sys.stderr.write("\n" if is_terminal else f"\n{prompt}")
        sys.stderr.flush()
        try:
            return input(prompt if is_terminal else "").strip()
        except EOFError:
            sys.stderr.write("\n")
            return None

    def reopen_stdin(self) -> None:
        """Connect stdin to the terminal, if there is one, after piped input has been read."""
        name = "CONIN$"
        with contextlib.suppress(OSError):
            if self.is_interactive:
                if sys.platform != "win32":
                    name = os.ttyname(sys.stderr.fileno())
                with open(name, "rb") as device:  # noqa: PTH123 - a device
                    os.dup2(device.fileno(), 0)
        sys.stdin = os.fdopen(0, encoding="utf-8", errors="replace", closefd=False)

    def show_progress(self, activity: str) -> None:
        if not self.is_interactive:
            return
        with self._lock:
            self._activity = escape_invisible(collapse_whitespace(self.mask(activity)))[:70]
            if self._spinner:
                self._show_spinner()
            elif not self._timer:
                self._timer = threading.Timer(_SPINNER_DELAY_SECONDS, self._show_spinner)
                self._timer.daemon = True
                self._timer.start()

    def stop_spinner(self) -> None:
        """Hide the spinner until the next `show_progress`."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._spinner:
                self._spinner.stop()
            self._activity, self._timer, self._spinner = "", None, None

    def _show_spinner(self) -> None:
        with self._lock:
            if self._spinner:
                self._spinner.update(Text(self._activity))
            elif self._activity:
                self._spinner = Console(stderr=True).status(Text(self._activity))
                self._spinner.start()


def _enable_line_editing() -> None:
    if sys.platform != "win32":  # the Windows console has built-in line editing
        with contextlib.suppress(ImportError):
            if "GNU" in (readline.__doc__ or ""):  # so that pasted lines are one question
                readline.parse_and_bind("set enable-bracketed-paste on")


def _discard_pending_input() -> None:
    """Input typed before the preview was shown must not confirm it."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError, termios.error):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _wrap_line(line: str, width: int) -> str:
    prefix = re.match(r" *(?:[-*] |\d+\. )?", line)
    return textwrap.fill(
        re.sub(r"`[^`]+`", lambda code_span: code_span[0].replace(" ", "\0"), line),
        width,
        subsequent_indent=" " * (prefix.end() if prefix else 0),
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def _abbreviate_home(text: str) -> str:
    home = Path.home()
    return re.sub(rf"(?<![\w/]){re.escape(str(home))}(?![\w.-])", "~", text) if home.name else text


def _abbreviate_home_in_command(command: str) -> str | None:
    """Return None if `~` would be inside quotes, where no shell expands it."""
    is_quoted = any(_abbreviate_home(part) != part for part in command.split("'")[1::2])
    return None if is_quoted else _abbreviate_home(command)


class _OutputFile(io.FileIO):
    """Ignores a broken pipe, as with `| head`, and every write error on stderr."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() != 2 and error.errno not in _CLOSED_PIPE_ERRNOS:
                raise OSError(error.errno, error.strerror, "standard output") from None
            return len(data)


class _OutputBuffer(io.BufferedWriter):
    """Marks a standard stream that `prepare_streams` opened on a pipe or a file."""


def prepare_streams() -> None:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:  # closed: the next opened file would reuse the descriptor
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            stream = os.fdopen(descriptor, "w" if descriptor else "r", closefd=False)
        elif descriptor and not stream.isatty():
            stream = _open_output(descriptor)
        stream.reconfigure(encoding="utf-8", errors="replace")
        setattr(sys, name, stream)


def reserve_stdout() -> None:
    """Reserve standard output for `get_result_stream`. Call this before a plugin is loaded.

    From then on `print`, file descriptor 1 and child processes all write to standard error.
    """
    global _reserved_stdout
    # Only a pipe or a file is reserved: line editing needs the terminal on descriptor 1.
    if _reserved_stdout or not isinstance(getattr(sys.stdout, "buffer", None), _OutputBuffer):
        return
    sys.stdout.flush()
    _reserved_stdout = _open_output(os.dup(1))  # children do not inherit the duplicate
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def get_result_stream() -> TextIO:
    return _reserved_stdout or sys.stdout


def _open_output(descriptor: int) -> TextIO:
    buffer = _OutputBuffer(_OutputFile(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, "utf-8", "replace", line_buffering=descriptor == 2)
