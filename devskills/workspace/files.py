"""Bounded file reading, walking and writing. Callers check paths with `PathGuard` first."""

import contextlib
import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from devskills.errors import InputError
from devskills.signals import defer_signals
from devskills.text import detect_encoding
from devskills.workspace import system

_BLOCK_CHARACTERS = 1 << 18
_SNIFF_CHARACTERS = 8000


def open_regular_file(path: Path, *, follow_link: bool = False) -> io.BufferedReader:
    path = Path(os.path.realpath(path)) if follow_link and path.is_symlink() else path
    descriptor = os.open(path, system.READ_FLAGS)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise InputError(f"{path.name} is a directory.", hint="Use list_files to list its content.")
    raise InputError(f"{path.name} is not a regular file.", hint="Pipes and devices are not read.")


def read_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the text in blocks, each with its first line number. CRLF and a lone CR become LF.

    Only a line longer than `_BLOCK_CHARACTERS` spans two blocks.
    """
    with open_regular_file(path) as raw:
        encoding = detect_encoding(raw.peek(2))
        with io.TextIOWrapper(raw, encoding, errors="replace") as file:
            line_number = 1
            while block := file.read(_BLOCK_CHARACTERS):
                if line_number == 1 and "\0" in block[:_SNIFF_CHARACTERS]:
                    raise InputError(
                        f"{path.name} is a binary file: it has a NUL.", hint="Only text is read."
                    )
                if not block.endswith("\n"):
                    block += file.readline(_BLOCK_CHARACTERS)
                yield line_number, block
                line_number += block.count("\n")


def get_fingerprint(path: Path | str) -> object:
    """Return a value that changes with a file's content or a directory's entries."""
    try:
        status = os.stat(path)  # noqa: PTH116 - constructing a Path is slower
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def walk_files(root: Path, should_skip: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield all entries under `root` except directories, top-down. Symlinks are not followed."""
    for directory, subdirectories, names in os.walk(root):
        parent = Path(directory)
        included = [name for name in sorted(subdirectories) if not should_skip(parent / name)]
        subdirectories[:] = [name for name in included if not (parent / name).is_symlink()]
        for name in sorted({*names, *included} - {*subdirectories}):
            if not should_skip(path := parent / name):
                yield path


@defer_signals()
def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` by renaming a temporary file. An existing file keeps its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".devskills-{os.urandom(6).hex()}")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                temporary.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(data)
        temporary.replace(path)
    except OSError as error:  # its filename is missing, or is the temporary file
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
