"""Finding the root and the git directory, and the guard that confines paths to the root."""

import os
from pathlib import Path

from devskills.errors import DeniedError, InputError
from devskills.text import decode_text, unescape_path
from devskills.workspace.secret_files import SecretFiles, normalize_file_name

_MAX_POINTER_BYTES = 4096
_MAX_PATH_LENGTH = 4096


def find_git_directory(root: Path) -> Path:
    """`.git` may be a symlink, or a `gitdir:` file that points to any directory."""
    entry = root / ".git"
    return _follow_pointer(entry) if entry.is_file() else Path(os.path.realpath(entry))


def reject_foreign_history(root: Path) -> None:
    """Reject a `.git` that resolves to another checkout's history, as one in an archive can.

    Linked work trees, submodules and `--separate-git-dir` have a git directory of their own.
    """
    git_directory = find_git_directory(root)
    if git_directory.parent.name == "worktrees" and not git_directory.is_relative_to(root):
        return
    pointer = git_directory / "commondir"
    common_directory = _follow_pointer(pointer) if pointer.is_file() else git_directory
    owner = Path(os.path.realpath(common_directory / "refs")).parent
    checkout = owner.parent
    is_foreign = owner.name == ".git" and checkout != root.resolve() and owner.is_dir()
    if is_foreign and any(entry != owner for entry in checkout.iterdir()):
        raise DeniedError(
            f"{root / '.git'} resolves to the history of another checkout, {checkout}.",
            hint="Run devskills there. For a second work tree, use `git worktree add`.",
        )


def _follow_pointer(path: Path) -> Path:
    with path.open("rb") as file:
        target = decode_text(file.readline(_MAX_POINTER_BYTES)).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(path.parent / target.replace("\0", "")))


def find_root(start: Path) -> Path:
    """Return the nearest directory with a `.git` entry, or `start`.

    Git is not queried, because it follows `core.worktree`, which can name any directory.
    """
    if not start.is_dir():
        raise InputError(f"{start} is not a directory.", hint="Pass an existing directory to -C.")
    start = start.resolve()
    return next((path for path in (start, *start.parents) if (path / ".git").exists()), start)


class PathGuard:
    def __init__(self, root: Path, secret_files: SecretFiles) -> None:
        self._root = root
        self._secret_files = secret_files
        self._git_directory = find_git_directory(root)

    def inside(self, path: str) -> Path:
        """Resolve `path` and its symlinks. Raise DeniedError unless it is in the work tree."""
        if "\0" in path or len(path) > _MAX_PATH_LENGTH:
            raise InputError(f"{path[:80]!r} is not a valid path.", hint="Check its syntax.")
        path = self._decode_escapes(path)
        # `realpath` stops resolving at a symlink loop, and then removes `loop/..` lexically.
        resolved = Path(os.path.realpath(self._root / path))
        if not resolved.is_relative_to(self._root) or Path(os.path.realpath(resolved)) != resolved:
            raise DeniedError(
                f"{path} is outside the repository.", hint="Use a path under its root."
            )
        depth = len(resolved.parts) - len(self._root.parts)
        components = (*(resolved, *resolved.parents)[:depth], *map(Path, Path(path).parts))
        if any(map(self.is_git_directory, components)):
            raise DeniedError(f"{path} is one of git's own files.", hint="Use run_git instead.")
        return resolved

    def usable(self, path: str) -> Path:
        """Like `inside`, but also reject secret files. Use it to read or write content."""
        resolved = self.inside(path)
        unresolved = os.path.relpath(self._root / self._decode_escapes(path), self._root)
        self.reject_secret(Path(unresolved).as_posix())
        self.reject_secret(self.make_relative(resolved))
        return resolved

    def is_allowed(self, path: str) -> bool:
        try:
            self.usable(path)
        except InputError:
            return False
        return True

    def reject_secret(self, name: str) -> None:
        if name in self._secret_files:
            raise DeniedError(
                f"{name} is a secret file, and its content is withheld.",
                hint="An example file, or the code that reads it, shows what it should contain.",
            )

    def is_git_directory(self, path: Path) -> bool:
        return normalize_file_name(path.name) == ".git" or path == self._git_directory

    def make_relative(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _decode_escapes(self, path: str) -> str:
        """Accept a name that is not UTF-8 in the escaped form that listings show."""
        if "\\x" not in path or os.name == "nt" or os.path.lexists(self._root / path):
            return path
        return unescape_path(path)
