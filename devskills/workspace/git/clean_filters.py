"""Detecting unmodified files that have a clean filter, without running the filter.

With filters off, git compares such a file's raw content to its filtered blob whenever the index's
stat data is stale, and so reports it as modified.
"""

import contextlib
import io
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
lazy import hashlib
lazy import shutil
lazy import tempfile

from devskills.errors import InputError
from devskills.text import compile_lazily
from devskills.workspace import files
from devskills.workspace.git.runner import Git

_TIMEOUT = 30
_CHUNK_BYTES = 1 << 20
_MAX_POINTER_BYTES = 1024
# Matches `diff-files --raw -z` for a regular file whose mode is unchanged.
_STALE_ENTRY = compile_lazily(rb":(100\d+) \1 (?P<blob>\w+) \w+ M")
_INDEX_SIZE = compile_lazily(rb"([^\0]+)\0(?:  .*\n)*?  size: (\d+).*\n")
_LFS_POINTER = compile_lazily(rb"version https://git-lfs\S+\noid sha256:(\w{64})\nsize (\d+)\n")


@contextlib.contextmanager
def hide_filter_changes(git: Git, timeout: float = _TIMEOUT) -> Iterator[dict[str, str]]:
    """Yield the environment for a copy of the index that marks those files assume-unchanged."""
    if not (paths := _find_unmodified(git, time.monotonic() + timeout)):
        yield {}
        return
    index = os.fsdecode(git.read_output("rev-parse", "--git-path", "index")).removesuffix("\n")
    with tempfile.TemporaryDirectory() as directory:
        # copy2 keeps the index's mtime, from which git detects racily clean entries.
        env = {"GIT_INDEX_FILE": str(shutil.copy2(git.root / index, Path(directory, "index")))}
        args = ["update-index", "--no-split-index", "--assume-unchanged", "-z", "--stdin"]
        result = git.run_command(args, stdin=_join_paths(paths), env=env)
        yield {} if result.status else env


def read_status(git: Git, *options: str) -> bytes:
    """Return the output of `git status --porcelain -z` with `options`."""
    args = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", *options)
    with hide_filter_changes(git) as env:
        return git.read_output(*args, env=env)


def _find_unmodified(git: Git, deadline: float) -> list[bytes]:
    if not (blobs := _find_stale_entries(git)):
        return []
    pointers = _read_small_blobs(git, list(blobs.values()))
    sizes = dict(_INDEX_SIZE.findall(git.read_output("ls-files", "-z", "--debug")))
    unmodified = []
    for path, blob in blobs.items():
        with (
            contextlib.suppress(OSError, InputError),
            files.open_regular_file(git.root / os.fsdecode(path)) as file,
        ):
            size = os.fstat(file.fileno()).st_size
            if pointer := _LFS_POINTER.fullmatch(pointers.get(blob, b"")):
                is_unmodified = size == int(pointer[2]) and _has_digest(file, pointer[1], deadline)
            else:
                # The index has the unfiltered size, modulo 2**32. A hash needs the filter.
                is_unmodified = size % 2**32 == int(sizes.get(path, -1))
            if is_unmodified:
                unmodified.append(path)
    return unmodified


def _find_stale_entries(git: Git) -> dict[bytes, bytes]:
    """Return the blob id of each path that has a configured filter and stale stat data."""
    if not git.filter_names:
        return {}
    fields = git.read_output("diff-files", "--raw", "-z", "--ignore-submodules").split(b"\0")
    blobs = {
        path: entry["blob"]
        for header, path in zip(fields[::2], fields[1::2], strict=False)
        if (entry := _STALE_ENTRY.fullmatch(header))
    }
    if not blobs:
        return {}
    stdin = _join_paths(blobs)
    fields = git.read_output("check-attr", "-z", "--stdin", "filter", stdin=stdin).split(b"\0")
    return {
        path: blobs[path]
        for path, name in zip(fields[::3], fields[2::3], strict=False)
        if os.fsdecode(name) in git.filter_names
    }


def _read_small_blobs(git: Git, blobs: Sequence[bytes]) -> dict[bytes, bytes]:
    listing = git.run_command(["cat-file", "--batch-check"], stdin=b"\n".join(blobs)).stdout
    sizes = re.findall(rb"(\w+) blob (\d+)", listing)
    small_blobs = [blob for blob, size in sizes if int(size) < _MAX_POINTER_BYTES]
    output = io.BytesIO(git.read_output("cat-file", "--batch", stdin=b"\n".join(small_blobs)))
    return {blob: output.read(int(output.readline().split()[2]) + 1)[:-1] for blob in small_blobs}


def _has_digest(file: io.BufferedReader, expected: bytes, deadline: float) -> bool:
    """Compare SHA-256 digests. After `deadline`, return True on the basis of the equal size."""
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        if time.monotonic() > deadline:
            return True
        digest.update(chunk)
    return digest.hexdigest().encode() == expected


def _join_paths(paths: Iterable[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
