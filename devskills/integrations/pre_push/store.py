"""The hook's state: consent, drafts and locks in the git directory, and a daily run count."""

import contextlib
import os
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from urllib.parse import quote

import platformdirs

from devskills.errors import InputError
from devskills.progress import ProgressReporter
from devskills.workspace import system
from devskills.workspace.files import write_atomically

_MAX_NAME_LENGTH = 200
_POLL_INTERVAL = 0.05


class HookStore:
    def __init__(self, git_directory: Path) -> None:
        self._root = git_directory / "devskills"

    @property
    def script(self) -> Path:
        """The script's path if a hook manager owns the hooks directory."""
        return self._resolve_path("hook", "pre-push")

    @property
    def uses_model(self) -> bool:
        return self._resolve_path("hook", "with-model").exists()

    def set_model_consent(self, is_allowed: bool) -> None:
        """Consent is stored per clone, so it does not apply to other users of a shared script."""
        if is_allowed:
            write_atomically(self._resolve_path("hook", "with-model"), b"")
        else:
            self._resolve_path("hook", "with-model").unlink(missing_ok=True)

    @property
    def last_run(self) -> str:
        return read_if_exists(self._resolve_path("hook", "last-run"))

    def record_run(self, outcome: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M')}, {outcome}"
        write_atomically(self._resolve_path("hook", "last-run"), line.encode(errors="replace"))

    def read_url_hash(self, remote: str) -> str:
        """Return the hash of the URL that the branches of `remote` were fetched from."""
        return read_if_exists(self._root / "remotes" / _encode_file_name(remote))

    def record_url_hash(self, remote: str, url_hash: str) -> None:
        with contextlib.suppress(OSError, InputError):  # a failure must not stop the secret scan
            if self.read_url_hash(remote) != url_hash:
                path = self._resolve_path("remotes", _encode_file_name(remote))
                write_atomically(path, url_hash.encode())

    def get_draft_path(self, branch: str) -> Path:
        return self._resolve_path("drafts", f"{_encode_file_name(branch)}.md")

    @contextlib.contextmanager
    def lock_commit(self, commit: str, reporter: ProgressReporter) -> Iterator[None]:
        """Serialize model requests for `commit`, so that a second process hits the cache."""
        with contextlib.ExitStack() as stack:
            # If locking is unsupported, as on some network drives, a duplicate request is possible.
            with contextlib.suppress(OSError):
                # Commits share 256 lock files, so the files need no cleanup.
                path = self._resolve_path("locks", commit[:2])
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                lock = stack.enter_context(path.open("rb"))
                while not system.try_lock(lock.fileno()):
                    reporter.show_progress("Waiting for another process's model request")
                    time.sleep(_POLL_INTERVAL)
            yield

    def _resolve_path(self, kind: str, name: str) -> Path:
        path = self._root / kind / name
        for component in (self._root, path.parent, path):
            if component.is_symlink():  # a link from an archive could redirect the write
                raise InputError(f"{component} is a link.", hint="Remove it.")
        return path


def read_if_exists(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.is_file() else ""


def _encode_file_name(name: str) -> str:
    return quote(os.fsencode(name), safe="")[:_MAX_NAME_LENGTH]


def count_runs_today() -> int:
    return len([*_get_runs_directory().glob(f"{date.today()}-*")])


def reserve_run(limit: int) -> Path | None:
    """Reserve one of today's `limit` runs for all repositories. Deleting the file frees it."""
    directory, today = _get_runs_directory(), str(date.today())
    directory.mkdir(parents=True, exist_ok=True)
    for path in directory.iterdir():
        if not path.name.startswith(today):
            path.unlink(missing_ok=True)
    for number in range(limit):
        with contextlib.suppress(FileExistsError):
            (path := directory / f"{today}-{number}").touch(exist_ok=False)
            return path
    return None


def _get_runs_directory() -> Path:
    return platformdirs.user_state_path("devskills", appauthor=False) / "hook-runs"
