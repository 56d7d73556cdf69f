"""Reading git objects, and the files of a commit, without a checkout."""

import contextlib
import io
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

lazy import git as gitpython

from devskills.concurrency import run_in_background
from devskills.errors import InputError
from devskills.text import compile_lazily, decode_paths
from devskills.workspace import processes, system
from devskills.workspace.git.runner import Git

CHUNK_BYTES = 16_000_000
MAX_BLOB_BYTES = 32_000_000
_SKIP_CHUNK_BYTES = 1 << 20
_READER_TIMEOUT = 600
_HEADER = compile_lazily(rb"(?P<id>\w+) blob (?P<size>\d+)\n")
_EXECUTABLE_VARIABLE = "GIT_PYTHON_GIT_EXECUTABLE"


class GitObject(NamedTuple):
    id: str
    type: str
    size: int
    chunks: Iterator[bytes]
    """The content. It is valid only until the next object is requested."""


def stream_objects(
    git: Git, names: bytes, timeout: float, git_options: Sequence[str] = ()
) -> Iterator[GitObject | None]:
    """Yield the object for each line of `names`, or None if it is missing."""
    client = _create_gitpython_client(git)
    with contextlib.ExitStack() as stack:

        def start_process() -> subprocess.Popen[bytes]:
            handle = client.execute(
                [git.executable, *git_options, "cat-file", "--batch", "--buffer"],
                as_process=True,
                istream=subprocess.PIPE,
                # GitPython starts from `os.environ`, and drops the variables that are None.
                env={**dict.fromkeys(os.environ), **git.environment},
                start_new_session=True,  # on Windows, GitPython creates the process group itself
            )
            stack.callback(id, handle)  # GitPython ends the process when `handle` is collected
            return stack.enter_context(cast("subprocess.Popen[bytes]", handle.proc))

        process = stack.enter_context(processes.run_supervised(start_process, timeout))
        stdin, stdout = cast("tuple[IO[bytes], IO[bytes]]", (process.stdin, process.stdout))
        run_in_background(partial(processes.write_input, stdin, names))
        while header := stdout.readline():
            yield from _read_object(header, stdout)
        if process.wait():
            raise InputError(
                "git could not read all objects in time.",
                hint="Specify fewer paths or commits, or run `git fsck`.",
            )


def _read_object(header: bytes, stdout: IO[bytes]) -> Iterator[GitObject | None]:
    if header.endswith((b" missing\n", b" ambiguous\n")):
        yield None
        return
    object_id, object_type, size_text = header.decode().split()
    size = int(size_text)
    chunks = (stdout.read(min(CHUNK_BYTES, size - start)) for start in range(0, size, CHUNK_BYTES))
    yield GitObject(object_id, object_type, size, chunks)
    for _ in chunks:  # drain the pipe for the next object
        pass
    stdout.read(1)


def _create_gitpython_client(git: Git) -> gitpython.Git:
    """Importing GitPython runs `git version`, which must not resolve a relative PATH entry."""
    configured = os.environ.get(_EXECUTABLE_VARIABLE)
    # The host program's setting is kept if it is an absolute path.
    is_absolute = configured and Path(configured).is_absolute()
    executable = system.resolve_program(configured) if configured and is_absolute else None
    os.environ[_EXECUTABLE_VARIABLE] = executable or git.executable
    try:
        return gitpython.Git(git.root)
    finally:
        if configured is None:
            del os.environ[_EXECUTABLE_VARIABLE]
        else:
            os.environ[_EXECUTABLE_VARIABLE] = configured


class ObjectStore:
    """Reads blobs with `git cat-file --batch`. Use it from one thread.

    It does not use GitPython, whose import would add 10% to a typical `pr-describe`.
    """

    def __init__(self, git: Git) -> None:
        self._git = git
        self._processes = contextlib.ExitStack()
        self._snapshots: dict[str, Snapshot] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._processes.close()

    def get_snapshot(self, revision: str) -> Snapshot:
        if revision not in self._snapshots:
            self._snapshots[revision] = Snapshot(self._git, self, revision)
        return self._snapshots[revision]

    def read_blobs(self, blobs: Iterable[str]) -> dict[str, bytes]:
        """Return the `blobs` within the first `MAX_BLOB_BYTES` of output. This is thread-safe."""
        requests = "".join(f"{blob}\n" for blob in blobs).encode()
        result = self._git.run_command(
            ["cat-file", "--batch", "--buffer"], stdin=requests, max_bytes=MAX_BLOB_BYTES
        )
        output, contents = io.BytesIO(result.stdout), {}
        while header := _HEADER.fullmatch(output.readline()):
            content = output.read(int(header["size"]))
            if output.read(1):  # the trailing newline is missing if the content was truncated
                contents[header["id"].decode()] = content
        return contents

    def read_blob(self, blob: str) -> bytes | None:
        """Return the content of `blob`, or None if it exceeds `MAX_BLOB_BYTES`."""
        try:
            return self._read_from_pipe(blob)
        except (EOFError, OSError) as error:
            raise InputError(
                f"git could not read the object {blob}.",
                hint="In a partial clone, run `git fetch --refetch --no-filter`; else `git fsck`.",
            ) from error

    def _read_from_pipe(self, blob: str) -> bytes | None:
        requests, responses = self._reader_pipes
        requests.write(f"{blob}\n".encode())
        requests.flush()
        if not (header := _HEADER.fullmatch(responses.readline())):
            raise EOFError
        size, content = int(header["size"]), None
        if size <= MAX_BLOB_BYTES:
            content = responses.read(size)
        else:  # drain the pipe for the next blob
            for offset in range(0, size, _SKIP_CHUNK_BYTES):
                responses.read(min(_SKIP_CHUNK_BYTES, size - offset))
        if not responses.read(1):  # the line break after the content
            raise EOFError
        return content

    @cached_property
    def _reader_pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        """The stdin and stdout of a `git cat-file` that runs until the store is closed."""
        git = self._git
        argv = [git.executable, "cat-file", "--batch"]
        process = self._processes.enter_context(
            processes.open_process(argv, cwd=git.root, env=git.environment, timeout=_READER_TIMEOUT)
        )
        self._processes.enter_context(process)
        return cast("tuple[IO[bytes], IO[bytes]]", (process.stdin, process.stdout))


class Snapshot:
    """The regular files of one commit or tree."""

    def __init__(self, git: Git, store: ObjectStore, revision: str) -> None:
        self.store = store
        self._listing = run_in_background(partial(git.read_output, "ls-tree", "-r", "-z", revision))

    @cached_property
    def files(self) -> Mapping[str, str]:
        """Each file's blob id, by path. Equal ids mean equal content."""
        listing = self._listing.result()
        entries = (entry.partition("\t") for entry in decode_paths(listing).split("\0"))
        return {path: metadata[12:] for metadata, _, path in entries if metadata.startswith("100")}

    def read_file(self, path: str) -> bytes | None:
        """Return the content of `path`, or None if it is missing or too large."""
        blob = self.files.get(path)
        return self.store.read_blob(blob) if blob else None

    def find_changed_paths(self, other: Snapshot) -> set[str]:
        """Return the paths that are in only one snapshot, or whose content differs."""
        return {path for path, _ in self.files.items() ^ other.files.items()}
