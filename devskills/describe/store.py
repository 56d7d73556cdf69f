"""Files under `.git/devskills`: cached model responses, user edits and digests of outputs."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from devskills.errors import InputError
from devskills.text import clean_text, decode_text
from devskills.workspace.files import open_regular_file, write_atomically
lazy from devskills.describe.facts.change import ChangeSet
lazy from devskills.settings import PullRequestSettings

_MAX_CACHED_RESPONSES = 1000
_MAX_FILE_BYTES = 1_000_000
_MAX_OUTPUT_BYTES = 256_000_000  # JSON lists every file


def compute_digest(*parts: str | bytes) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="replace") if isinstance(part, str) else part
        hasher.update(b"%d:%s" % (len(data), data))
    return hasher.hexdigest()[:24]


def compute_fingerprint(change: ChangeSet) -> str:
    """Hash `change` without commit ids, line numbers or context, so that a rebase preserves it.

    Stored edits and pull request markers depend on the value.
    """
    digests = (
        compute_digest(
            *(file.status, file.old_path, file.path),
            file.changed_lines or (file.blob if file.churn else ""),
            file.blob if file.is_binary else "",
        )
        for file in change.files
    )
    return compute_digest(*(message.text for message in change.messages), *digests)


def compute_cache_prefix(change: ChangeSet, note: str, settings: PullRequestSettings) -> str:
    """Return the part of a cache key that is independent of the model and the prompt."""
    language, instructions = settings.language or "", settings.instructions or ""
    return compute_digest(compute_fingerprint(change), note, language, instructions)


class DescriptionStore:
    def __init__(self, git_directory: Path) -> None:
        self._directory = git_directory / "devskills"

    def load_response[Model: BaseModel](self, key: str, schema: type[Model]) -> Model | None:
        try:
            path = self._get_path("answers", f"{key}.json")
            return schema.model_validate_json(self._read_text(path))
        except OSError, InputError, ValidationError:
            return None

    @property
    def has_responses(self) -> bool:
        return (self._directory / "answers").is_dir()

    def find_newest_key(self, prefix: str) -> str | None:
        with contextlib.suppress(OSError):
            for path in _sort_newest_first((self._directory / "answers").glob(f"{prefix}-*.json")):
                return path.stem
        return None

    def save_response(self, key: str, response: BaseModel) -> None:
        # In a read-only repository, the only consequence is a cache miss on the next run.
        with contextlib.suppress(OSError, InputError):
            path = self._get_path("answers", f"{key}.json")
            write_atomically(path, response.model_dump_json().encode())
            paths = _sort_newest_first(path.parent.glob("*.json"))
            for expired_path in paths[_MAX_CACHED_RESPONSES:]:
                expired_path.unlink()

    def list_edits(self, branch: str, fingerprint: str = "*") -> list[Path]:
        """Return the edit files of `branch` that match `fingerprint`, newest first."""
        pattern = f"{compute_digest(branch)[:8]}-{fingerprint}-*.md"
        return _sort_newest_first((self._directory / "edits").glob(pattern))

    def read_edit(self, path: Path) -> str:
        return clean_text(self._read_text(self._get_path("edits", path.name)))

    def create_edit(self, branch: str, fingerprint: str, text: str) -> Path:
        """Write `text` to a new file for the editor. An existing edit is never overwritten."""
        stem = f"{compute_digest(branch)[:8]}-{fingerprint}"
        number = len(self.list_edits(branch, fingerprint)) + 1
        while (path := self._get_path("edits", f"{stem}-{number}.md")).exists():
            number += 1
        write_atomically(path, text.encode())
        return path

    def is_recorded_output(self, path: Path) -> bool:
        """Return whether the content of `path` is unchanged since `record_output`."""
        try:
            recorded = self._read_text(self._get_record_path(path))
            return recorded == compute_digest(self._read_text(path, _MAX_OUTPUT_BYTES))
        except OSError, InputError:
            return False

    def record_output(self, path: Path, text: str) -> None:
        with contextlib.suppress(OSError, InputError):
            write_atomically(self._get_record_path(path), compute_digest(text).encode())

    def _get_record_path(self, output: Path) -> Path:
        return self._get_path("outputs", compute_digest(str(output)))

    def _get_path(self, subdirectory: str, name: str) -> Path:
        """Reject symlinks, which an extracted archive could use to redirect writes."""
        for directory in (self._directory, self._directory / subdirectory):
            if directory.is_symlink():
                raise InputError(f"{directory} is a symbolic link.", hint="Remove it.")
        return self._directory / subdirectory / name

    def _read_text(self, path: Path, max_bytes: int = _MAX_FILE_BYTES) -> str:
        with open_regular_file(path) as file:
            return decode_text(file.read(max_bytes))


def _sort_newest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (path.lstat().st_mtime_ns, path.name), reverse=True)
