"""The audit log's files and entries. This is a stored format: later releases must read it.

Writers need no lock. An entry is one `write` to a file in append mode, and no file is renamed:
when the newest is full, every writer computes the same next number.
"""

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
lazy import platformdirs

from devskills.text import compile_lazily

VERSION = 1
MAX_FILE_BYTES = 2_000_000
MAX_FILE_COUNT = 10
_FILE_NAME = compile_lazily(r"audit-(\d+)\.jsonl", re.ASCII)
_LINE_START = compile_lazily(rb'(?=\{"v":\d+,"time":)')
_APPEND_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)


class Entry(BaseModel):
    """One line. Default values are omitted, and unknown fields are ignored."""

    model_config = ConfigDict(defer_build=True)

    v: int
    time: AwareDatetime
    run: str
    command: str
    root: str
    kind: str
    name: str
    status: str
    ms: float
    error: str = ""
    # Skill calls only:
    arguments: Any = None
    output_bytes: int = 0
    confirmed: bool | None = None
    from_memory: bool = False
    in_chain: bool = False
    # Model requests only:
    stop_reason: str | None = None
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0


def get_log_directory() -> Path:
    return platformdirs.user_state_path("devskills", appauthor=False) / "audit"


def append_entry(directory: Path, entry: Entry) -> None:
    if not directory.is_absolute():  # an unexpanded `~` would resolve inside the repository
        raise FileNotFoundError(errno.ENOENT, "There is no home directory")
    if not directory.is_dir():
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    files = _list_log_files(directory)
    number = max(files, default=1)
    if files and files[number].stat().st_size >= MAX_FILE_BYTES:
        number += 1
    descriptor = os.open(directory / f"audit-{number:06}.jsonl", _APPEND_FLAGS, 0o600)
    try:
        os.write(descriptor, entry.model_dump_json(exclude_defaults=True).encode() + b"\n")
    finally:
        os.close(descriptor)
    for file_number, path in files.items():
        if file_number <= number - MAX_FILE_COUNT:
            path.unlink(missing_ok=True)


def read_entries(directory: Path) -> Iterator[Entry | None]:
    """Yield the entries, oldest first, and None for a corrupt line or a later version."""
    for _, path in sorted(_list_log_files(directory).items()) if directory.is_dir() else ():
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            for line in filter(bytes.strip, file):
                if entry := _parse_entry(line):
                    yield entry
                else:  # a full disk can truncate a line, and the next entry is then appended to it
                    yield from map(_parse_entry, filter(None, _LINE_START.split(line)))


def _parse_entry(line: bytes) -> Entry | None:
    try:
        entry = Entry.model_validate_json(line)
    except ValidationError:
        return None
    return entry if entry.v <= VERSION else None


def _list_log_files(directory: Path) -> dict[int, Path]:
    matches = ((_FILE_NAME.fullmatch(path.name), path) for path in directory.iterdir())
    return {int(match[1]): path for match, path in matches if match}
