"""The repository and the host under diagnosis.

Reads are unmasked but bounded. No program under the root runs unless it is on the user's PATH.
"""

import fnmatch
import os
import re
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from devskills.concurrency import run_in_background
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import format_names
from devskills.diagnose.shells import SetVariable, Shell, Step, UnquotableError, detect_shell
from devskills.errors import InputError
from devskills.reports.model import Fix, FixStep
from devskills.text import (
    LONE_CR,
    clean_terminal_output,
    compile_lazily,
    decode_text,
    get_parent_directory,
)
from devskills.workspace import files, processes, system
from devskills.workspace.command_policy import QUIET_ENVIRONMENT
from devskills.workspace.root import Workspace

MAX_FILES = 1_000_000
_MAX_FILE_BYTES = 64_000_000
_UNSIZED_FILE_BYTES = 1 << 16  # files in /proc report a size of 0
_MAX_PROJECTS = 500
_PROJECT_MARKERS = (
    *(".env*", "package.json", "pyproject.toml", "requirements.txt", "Pipfile", "manage.py"),
    *("go.mod", "Cargo.toml", "Gemfile", "Dockerfile", "*compose.y*ml"),
)
_PROBE_TIMEOUT = 5
_EXCLUDED_NAMES = (".git", "node_modules", "__pycache__", "site-packages", ".tox", ".nox")
_OUT_OF_SCOPE_DIRECTORY = compile_lazily(
    r"""(?:^|/)(?:_{0,2}(?:tests?|(?:test[_-]?)?fixtures?|mocks?)_{0,2}|test[_-]?data|examples?|samples?
    |demos?|templates?(?:-[^/]*)?|[^/]*\{\{[^/]*|playgrounds?|bench(?:es|marks?)?|_?vendor|third[_-]?party
    |node_modules|dist|build)(?:/|$)""",
    re.VERBOSE | re.IGNORECASE,
)


class Host:
    """Thread-safe. String paths are relative to `root`, whose own path is ""."""

    def __init__(self, workspace: Workspace, start: Path, log_text: str = "") -> None:
        self.workspace = workspace
        self.root = workspace.root
        self.environ: Mapping[str, str] = os.environ
        self.log = ErrorLog(log_text)
        self.start_directory = "/".join(start.resolve().relative_to(self.root).parts)
        self.start_path = self.root / self.start_directory
        self.has_git = workspace.git.has_repository and self.find_program("git") is not None
        self.installed_packages: dict[str, Sequence[object]] = {}
        """The packages that the checks read, by environment, for the model's review."""
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def run_once[Result](self, key: Hashable, function: Callable[[], Result]) -> Future[Result]:
        """Start `function` in the background, or return the future already started for `key`."""
        with self._lock:
            if key not in self._futures:
                self._futures[key] = run_in_background(function)
            return self._futures[key]

    @cached_property
    def files(self) -> Sequence[str]:
        """The tracked files, which may be deleted, and the untracked ones that are not ignored."""
        return self.run_once("files", self._list_files).result()

    @cached_property
    def shell(self) -> Shell:
        return self.run_once("shell", partial(detect_shell, self.environ)).result()

    def find_files(self, *globs: str) -> list[str]:
        """Return the files in scope whose name matches one of `globs`, shallowest first."""
        names = {name for glob in globs for name in self._filter_names(glob)}
        paths = (path for name in names for path in self._paths_by_name[name])
        paths = (path for path in paths if self.is_in_scope(path.rpartition("/")[0]))
        return sorted(paths, key=lambda path: (path.count("/"), path))

    def is_in_scope(self, directory: str) -> bool:
        """Accept the start directory, its ancestors, and descendants other than fixtures."""
        if is_within(self.start_directory, directory):
            return True
        prefix = f"{self.start_directory}/" if self.start_directory else ""
        relative_path = directory.removeprefix(prefix)
        return directory.startswith(prefix) and not _OUT_OF_SCOPE_DIRECTORY.search(relative_path)

    def read_bytes(self, path: str | Path, max_bytes: int = _MAX_FILE_BYTES) -> bytes | None:
        """Return up to `max_bytes`, or None if unreadable. An absolute `path` may be anywhere."""
        try:
            if (self.root / path).is_symlink() and self._is_forbidden_link(str(path)):
                return None
            with files.open_regular_file(self.root / path, follow_link=True) as file:
                # `read` allocates `size` bytes before it reads.
                file_bytes = os.fstat(file.fileno()).st_size or _UNSIZED_FILE_BYTES
                return file.read(min(max_bytes, file_bytes))
        except OSError, InputError, ValueError:
            return None

    def read_text(self, path: str | Path, max_bytes: int = _MAX_FILE_BYTES) -> str | None:
        """Decode the file, replacing NULs and oversized numbers, which make `os` and `int` raise.

        A lone CR becomes LF. CRLF is preserved, because some checks report it.
        """
        if (data := self.read_bytes(path, max_bytes)) is None:
            return None
        text = LONE_CR.sub("\n", decode_text(data).replace("\0", "\ufffd"))
        return re.sub(r"[0-9]{1000,}", "\ufffd", text) if has_oversized_number(data) else text

    def is_readable(self, path: str | Path) -> bool:
        return self.read_bytes(path, 0) is not None

    def format_path(self, path: Path) -> str:
        """Return `path` relative to the root if it is inside it, and absolute otherwise."""
        is_inside = path.is_relative_to(self.root)
        return path.relative_to(self.root).as_posix() if is_inside else str(path)

    def filter_tracked(self, paths: Sequence[str], *options: str) -> list[str]:
        """Return the `paths` that `git ls-files --cached` lists with `options`."""
        if not (paths and self.has_git):
            return []
        pathspecs = (f":(literal){path}" for path in paths)
        return self._run_ls_files("--cached", *options, "--", *pathspecs) or []

    def are_inside_root(self, paths: Sequence[str]) -> bool:
        """Reject symlinks too, which could redirect a fix to a file outside the repository."""
        return all(
            os.path.realpath(path) == str(path) and path.is_relative_to(self.root)
            for path in map(self.root.joinpath, paths)
        )

    def register_secrets(self) -> None:
        """Add the secret values of each subproject to the masker, as a log may contain them."""
        directories = map(get_parent_directory, self.find_files(*_PROJECT_MARKERS))
        for directory in sorted({self.start_directory, *directories})[:_MAX_PROJECTS]:
            self.workspace.load_directory_secrets(self.root / directory)

    def find_program(self, program: str) -> str | None:
        return None if "\0" in program else system.find_program(program)

    def start_probe(self, *argv: str) -> Future[str | None]:
        """Run `argv` once in the background. The result is its output, or None on failure.

        The working directory is outside the repository, so a version manager's shim ignores the
        project's files and reports its default version.
        """
        return self.run_once(argv, partial(self._run_probe, argv))

    def build_fix(self, summary: str, *steps: Step, is_safe: bool = False) -> Fix:
        """`is_safe` allows --fix to run `steps`. Set it only if they cannot lose user data."""
        if not steps:
            return Fix(summary)
        try:
            command = self.shell.format_command(steps, self.root, self.start_path)
        except UnquotableError:
            return Fix(summary)
        runnable_steps = [step for step in steps if isinstance(step, FixStep)]
        is_automatic = is_safe and len(runnable_steps) == len(steps)
        return Fix(summary, command, runnable_steps if is_automatic else ())

    def build_unset_fix(self, *names: str) -> Fix:
        summary = f"Correct or unset {format_names(names)}, here and in your shell's start-up file."
        return self.build_fix(summary, *(SetVariable(name, None) for name in names))

    def _run_probe(self, argv: Sequence[str]) -> str | None:
        if not (program := system.resolve_program(argv[0])):
            return None
        try:
            result = processes.run_process(
                [program, *argv[1:]],
                cwd=Path(self.root.anchor),
                env=system.build_clean_environment() | QUIET_ENVIRONMENT,
                timeout=_PROBE_TIMEOUT,
                max_bytes=1_000_000,
            )
        except InputError:
            return None
        output = clean_terminal_output(decode_text(result.stdout or result.stderr))
        return None if result.status else output.strip()

    def _is_forbidden_link(self, path: str) -> bool:
        """Findings quote file content, so a committed symlink must not reach a private file."""
        is_committed = path in self._paths_by_name.get(path.rpartition("/")[2], ())
        is_secret = path in self.workspace.secret_files
        return is_committed and not is_secret and not self.workspace.paths.is_allowed(path)

    def _filter_names(self, glob: str) -> list[str]:
        """Prefilter by the longest literal in `glob`, as `fnmatch` is slow on 50,000 names."""
        literal = max(re.split(r"\[.*?\]|[*?]", glob), key=len)
        if literal == glob:
            return [glob] if glob in self._paths_by_name else []
        return fnmatch.filter([name for name in self._paths_by_name if literal in name], glob)

    @cached_property
    def _paths_by_name(self) -> Mapping[str, list[str]]:
        return self.run_once("paths by name", self._index_files).result()

    def _index_files(self) -> dict[str, list[str]]:
        paths_by_name: dict[str, list[str]] = {}
        for path in self.files:
            paths_by_name.setdefault(path.rpartition("/")[2], []).append(path)
        return paths_by_name

    def _list_files(self) -> list[str]:
        paths = self._list_git_files() if self.has_git else None
        if paths is None:
            walk = files.walk_files(self.root, should_skip=_is_excluded)
            paths = [path.relative_to(self.root).as_posix() for path in islice(walk, MAX_FILES + 1)]
        if len(paths) > MAX_FILES:
            raise InputError(
                f"{self.root} has more than {MAX_FILES:,} files.", hint="Run this in a project."
            )
        return paths

    def _list_git_files(self) -> list[str] | None:
        # Installed packages are excluded even if the project has no `.gitignore`.
        options = (f"--exclude={name}/" for name in _EXCLUDED_NAMES)
        paths = self._run_ls_files("--cached", "--others", "--exclude-standard", *options)
        if paths is None:
            return None
        venv_prefixes = tuple(
            path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")
        )
        return [path for path in paths if not path.startswith(venv_prefixes)]

    def _run_ls_files(self, *args: str) -> list[str] | None:
        try:
            output = self.workspace.git.read_output("ls-files", "-z", *args)
        except InputError:  # reported by the git toolchain
            return None
        return list(dict.fromkeys(os.fsdecode(output).split("\0")[:-1]))


def join_path(directory: str, name: str) -> str:
    return str(PurePosixPath(directory, name))


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or one of its descendants."""
    return not directory or f"{path}/".startswith(f"{directory}/")


def has_oversized_number(data: bytes) -> bool:
    """Detect 1,000 consecutive digits. On a lock file this is much faster than a pattern."""
    return b"0" * 1000 in data.translate(bytes.maketrans(b"123456789", b"0" * 9))


def _is_excluded(path: Path) -> bool:
    return path.name in _EXCLUDED_NAMES or (path / "pyvenv.cfg").exists()
