"""The base and head revisions of a change, with each blob read and parsed once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, cast

from devskills.concurrency import run_in_background
from devskills.describe.breaking.report import SkippedFile
from devskills.formats.documents import FormatError
from devskills.text import get_parent_directory
from devskills.workspace.git.objects import Snapshot

MAX_SOURCE_BYTES = 4_000_000
_FIRST_BATCH_SIZE, _BATCH_SIZE = 25, 100

type Parser[T] = Callable[[str, bytes], T]


class Revision:
    """The files of the base or of the head."""

    def __init__(self, snapshot: Snapshot, pair: RevisionPair) -> None:
        self._snapshot = snapshot
        self._pair = pair

    @cached_property
    def files(self) -> Mapping[str, str]:
        return self._snapshot.files

    @cached_property
    def directories(self) -> Mapping[str, list[str]]:
        """The paths of the files directly in each directory."""
        paths_by_directory = defaultdict(list)
        for path in self.files:
            paths_by_directory[get_parent_directory(path)].append(path)
        return dict(paths_by_directory)

    def read_file(self, path: str) -> bytes:
        """Return empty bytes if `path` is absent or too large."""
        return self._read_blob(path) or b""

    def _read_blob(self, path: str) -> bytes | None:
        blob, contents = self.files.get(path), self._pair.contents
        if blob is not None and blob not in contents:
            contents[blob] = self._snapshot.read_file(path)
        return contents[blob] if blob else None

    def parse_file[T](
        self, path: str, parser: Parser[T], max_bytes: int = MAX_SOURCE_BYTES
    ) -> T | None:
        """Return None if `path` is absent, or if it is unreadable, which is marked as skipped."""
        result = self.try_parse_file(path, parser, max_bytes)
        if isinstance(result, FormatError):
            self._pair.mark_skipped(path, str(result))
            return None
        return result

    def try_parse_file[T](
        self, path: str, parser: Parser[T], max_bytes: int = MAX_SOURCE_BYTES
    ) -> T | FormatError | None:
        if path not in self.files:
            return None
        key, results = (self.files[path], path, parser), self._pair.results
        if key not in results:
            data = self._read_blob(path)
            try:
                if data is None or len(data) > max_bytes:
                    raise FormatError("it is too large")
                results[key] = parser(path, data)
            except FormatError as error:
                results[key] = error
            except RecursionError:
                results[key] = FormatError("it is nested too deeply")
        return cast(T | FormatError, results[key])


class RevisionPair:
    def __init__(
        self,
        base: Snapshot,
        head: Snapshot,
        changed_paths: Collection[str],
        package_roles: Mapping[str, str],
    ) -> None:
        self.base, self.head = Revision(base, self), Revision(head, self)
        self.sides = (self.base, self.head)
        self.changed_paths = frozenset(changed_paths)
        self.contents: dict[str, bytes | None] = {}
        self.results: dict[tuple[str, str, Parser[Any]], Any] = {}
        self.package_roles = package_roles
        """The `[pr.packages]` setting."""
        self.skipped_files: list[SkippedFile] = []
        self._store = head.store

    def prefetch_files(self, paths: Iterable[str]) -> None:
        """Read both revisions of `paths` with one git process."""
        if blobs := self._find_unread_blobs(paths):
            self.contents |= self._store.read_blobs(blobs)

    def _find_unread_blobs(self, paths: Iterable[str]) -> list[str]:
        blobs = dict.fromkeys(revision.files.get(path) for path in paths for revision in self.sides)
        return [blob for blob in blobs if blob and blob not in self.contents]

    def iter_batches(self, paths: Sequence[str]) -> Iterator[Sequence[str]]:
        """Yield `paths` in batches, and prefetch each while the caller processes the previous."""
        batch = paths[:_FIRST_BATCH_SIZE]
        self.prefetch_files(batch)
        for start in range(_FIRST_BATCH_SIZE, len(paths), _BATCH_SIZE):
            next_batch = paths[start : start + _BATCH_SIZE]
            blobs = self._find_unread_blobs(next_batch)
            future = run_in_background(partial(self._store.read_blobs, blobs))
            yield batch
            self.contents |= future.result()
            batch = next_batch
        yield batch

    def parse_concurrently(self, paths: Sequence[str], parser: Parser[object]) -> Iterator[str]:
        """Yield each of `paths` once parsed. Uses two threads, as tree-sitter releases the GIL."""

        def parse_files(files: Iterator[tuple[Revision, str]]) -> None:
            for revision, path in files:
                revision.try_parse_file(path, parser)

        for batch in self.iter_batches(paths):
            files = [(side, path) for path in batch for side in self.sides if side.read_file(path)]
            pending = iter(files)  # shared by both threads
            future = run_in_background(partial(parse_files, pending))
            parse_files(pending)
            future.result()
            yield from batch

    def is_parsed_equal(self, path: str, parser: Parser[object]) -> bool:
        """Return whether `parser` returns equal results for `path` in both revisions."""
        if not all(path in revision.files for revision in self.sides):
            return False
        old, new = (revision.try_parse_file(path, parser) for revision in self.sides)
        self.discard_parsed(path, parser)
        return old == new and not isinstance(old, FormatError)

    def discard_parsed(self, path: str, parser: Parser[object]) -> None:
        """Evict the results of `parser` for `path` from the cache."""
        for blob in filter(None, (revision.files.get(path) for revision in self.sides)):
            self.results.pop((blob, path, parser), None)

    def mark_skipped(self, path: str, reason: str) -> None:
        if path in self.changed_paths:
            self.skipped_files.append(SkippedFile(path, reason))
