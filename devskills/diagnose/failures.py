"""Capture the error to explain: a log file, standard input, or the output of a command."""

import codecs
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from devskills.diagnose.excerpts import ERROR_PATTERN, build_excerpt, shorten_line
from devskills.errors import InputError
from devskills.reports.model import Finding, Fix, Report, Severity
from devskills.text import clean_terminal_output, clean_text, detect_encoding
from devskills.workspace import processes

UNEXPLAINED_ERROR = "error.unexplained"
_MAX_LOG_BYTES = 1_000_000_000
_MAX_KEPT_CHARACTERS = 2_000_000
_BLOCK_CHARACTERS = 1 << 20
_CHUNK_BYTES = 1 << 16
_EVIDENCE_LINES = 5
# In descending priority. The error line often precedes a stack trace or hints.
_ERROR_LINE_PATTERNS = (
    r"^(?:E +|Uncaught )?[\w.]*(?:Error|Exception)\b(?: \[\w+\])?:",
    r"^(?:FAIL(?:ED)?|not ok|ERROR|fatal|panic|error)\b|: (?:fatal )?error\b",
)


@dataclass(frozen=True)
class Failure:
    log: str = ""
    """An excerpt, if the log is longer than `_MAX_KEPT_CHARACTERS`."""
    command: Sequence[str] = ()
    status: int = 0

    @property
    def outcome(self) -> str:
        """Empty unless the user's command failed."""
        message = f"`{shlex.join(self.command)}` failed with status {self.status}."
        return message if self.status else ""


def read_log(name: str, directory: Path, *, is_terminal_output: bool = True) -> Failure:
    try:
        with sys.stdin.buffer if name == "-" else (directory / name).open("rb") as stream:
            file_bytes = 0 if name == "-" else os.fstat(stream.fileno()).st_size
            chunks = _decode_chunks(_read_log_chunks(stream, file_bytes))
            log = prepare_log(chunks, is_terminal_output=is_terminal_output)
    except OSError as error:
        raise InputError(
            f"Cannot read {name[:200]}: {error.strerror}.",
            hint="Pass --error a file that contains the log, or `-` and paste it, then Ctrl-D.",
        ) from error
    if not log.strip():
        raise InputError("The error log is empty.", hint="Send stderr too: `COMMAND 2>&1 | ...`.")
    return Failure(log)


def run_command(command: Sequence[str], directory: Path, echo: Callable[[str], None]) -> Failure:
    """Pass the output of `command` to `echo`. The log is empty if the exit status is 0."""
    try:
        with processes.open_user_command(command, cwd=directory) as (output, wait):
            log = prepare_log(_decode_chunks(_read_chunks(output), echo))
            status = wait()
    except OSError as error:  # formatted as a shell error, which `ErrorLog` parses
        is_missing = isinstance(error, FileNotFoundError) and "/" not in command[0]
        log, status = f"{command[0]}: {'command not found' if is_missing else error.strerror}", 127
        echo(f"{log}\n")
    if log:
        echo("\n")  # separates the output from the report
    return Failure(log if status else "", command, status)


def add_unexplained_error(report: Report, failure: Failure) -> Report:
    """Add `error.unexplained` if there is a `failure` and no finding matches its log."""
    findings = report.findings
    if not (failure.log or failure.status) or any(finding.matches_log for finding in findings):
        return report
    lines = [shorten_line(line.strip(), 300) for line in failure.log.split("\n") if line.strip()]
    patterns = (*map(re.compile, _ERROR_LINE_PATTERNS), ERROR_PATTERN)
    matching_lines = (list(filter(pattern.search, lines)) for pattern in patterns)
    error_lines = list(dict.fromkeys(next(filter(None, matching_lines), []))) or lines
    summary = "The cause is likely in the code, or in a step of the project's set-up."
    if any(finding.severity is not Severity.INFO for finding in findings):
        summary = "Fix the other findings first. If it persists, the cause is likely in the code."
    unexplained = Finding(
        code=UNEXPLAINED_ERROR,
        severity=Severity.ERROR if failure.status else Severity.WARNING,
        message=f"{failure.outcome} No check attributes the error to this host.".lstrip(),
        evidence="\n".join(error_lines[-_EVIDENCE_LINES:]),
        fix=Fix(summary),
    )
    return replace(report, findings=[*findings, unexplained])


def prepare_log(chunks: Iterable[str], *, is_terminal_output: bool = True) -> str:
    """Clean the text in `chunks`, and reduce it to an excerpt if it is too long for the checks."""
    clean_block = (
        partial(clean_terminal_output, should_keep=ERROR_PATTERN.search)
        if is_terminal_output
        else clean_text
    )
    # Text that was copied from a browser or a chat has no-break spaces.
    blocks = (clean_block(block).replace("\u00a0", " ") for block in _join_blocks(chunks))
    lines = (line for block in blocks for line in block.split("\n"))
    return build_excerpt(lines, _MAX_KEPT_CHARACTERS)


def _join_blocks(chunks: Iterable[str]) -> Iterator[str]:
    """Regroup `chunks` into blocks of whole lines, without the line ending between two blocks."""
    pending = ""
    for chunk in chunks:
        for start in range(0, len(chunk), _BLOCK_CHARACTERS):
            pending += chunk[start : start + _BLOCK_CHARACTERS]
            if len(pending) > 2 * _BLOCK_CHARACTERS:
                separator = next((char for char in "\n\r " if char in pending), None)
                block, _, pending = (
                    pending.rpartition(separator) if separator else (pending, "", "")
                )
                yield block
    yield pending


def _read_chunks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(getattr(stream, "read1", stream.read), _CHUNK_BYTES), b"")


def _read_log_chunks(stream: BinaryIO, file_bytes: int) -> Iterator[bytes]:
    read_bytes = 0
    for chunk in _read_chunks(stream):
        if max(file_bytes, read_bytes := read_bytes + len(chunk)) > _MAX_LOG_BYTES:
            raise InputError(
                f"The log is larger than {_MAX_LOG_BYTES / 1e9:g} GB.",
                hint="Pass the part that has the failure, such as the output of `tail -c 100M`.",
            )
        yield chunk


def _decode_chunks(chunks: Iterator[bytes], echo: Callable[[str], object] = str) -> Iterator[str]:
    first_chunk = next(chunks, b"")
    for text in codecs.iterdecode(
        chain([first_chunk], chunks), detect_encoding(first_chunk), errors="replace"
    ):
        echo(text)
        yield text
