"""The workspace: a repository root, with the guards that every skill call goes through."""

import fnmatch
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

lazy from dotenv.parser import parse_stream

from devskills.errors import InputError
from devskills.text import clean_terminal_output, clean_text, decode_text
from devskills.workspace import files, processes, system
from devskills.workspace.command_policy import QUIET_ENVIRONMENT, check_command
from devskills.workspace.git.runner import Git
from devskills.workspace.masking import Masker, find_random_values, find_secret_values
from devskills.workspace.paths import PathGuard
from devskills.workspace.secret_files import ENV_FILES, SecretFiles
lazy from devskills.workspace.git.guard import GuardedGit

CALL_TIMEOUT = 10
_MAX_RAW_BYTES = 2_000_000
_MAX_TEXT_BYTES = 10_000_000
_MAX_ENV_FILE_BYTES = 200_000
_MAX_ENV_FILES = 10


class Workspace:
    def __init__(self, root: Path, secret_paths: Iterable[str] = ()) -> None:
        self.root = root
        self.secret_files = SecretFiles(secret_paths)
        self.paths = PathGuard(root, self.secret_files)
        self.git = Git(root)
        """Unguarded. Never pass it arguments from a model."""
        self._env_fingerprints: list[object] = []

    def presentable(self, text: str) -> str:
        """Remove control characters and mask secrets, for a model, a report or a log."""
        return self.masker.mask_text(clean_text(text))

    @cached_property
    def masker(self) -> Masker:
        sources = [dict[str, str | None](os.environ), *self.env_files.values()]
        return Masker(value for source in sources for value in find_secret_values(source))

    @cached_property
    def env_files(self) -> dict[str, dict[str, str | None]]:
        """The variables in the root's `.env` files. They are never loaded into the process."""
        variables = self._read_secret_variables(self.root, ENV_FILES)
        self._env_fingerprints = self._get_fingerprints(variables)
        return variables

    def refresh_secrets(self) -> None:
        """Reload `.env` files that changed. Values that were removed stay masked."""
        if self._get_fingerprints(self.env_files) != self._env_fingerprints:
            masker = self.masker
            vars(self).pop("env_files", None)
            for variables in self.env_files.values():
                masker.add_values(find_secret_values(variables))

    def _get_fingerprints(self, names: Iterable[str]) -> list[object]:
        return [files.get_fingerprint(self.root / name) for name in (".", *names)]

    def load_directory_secrets(self, directory: Path) -> None:
        """Also mask the values in the secret files of `directory`."""
        for variables in self._read_secret_variables(directory, (*ENV_FILES, ".npmrc")).values():
            self.masker.add_values([*find_secret_values(variables), *find_random_values(variables)])

    def _read_secret_variables(
        self, directory: Path, patterns: Sequence[str]
    ) -> dict[str, dict[str, str | None]]:
        names = [path.name for path in directory.glob("*")]
        matching = {name for pattern in patterns for name in fnmatch.filter(names, pattern)}
        secret_names = sorted(name for name in matching if name in self.secret_files)
        return {name: _read_env_file(directory / name) for name in secret_names[:_MAX_ENV_FILES]}

    def read_text(self, path: str) -> str:
        """Read a text file through the path guard, unmasked: the registry masks skill output."""
        with files.open_regular_file(self.paths.usable(path)) as file:
            data = file.read(_MAX_TEXT_BYTES + 1)
        if len(data) > _MAX_TEXT_BYTES or "\0" in (text := decode_text(data)):
            raise InputError(f"{path} is not text of up to 10 MB.", hint="Use read_file on it.")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def create_guarded_git(self) -> GuardedGit:
        return GuardedGit(self.git, self.paths, self.secret_files, self.presentable, CALL_TIMEOUT)

    def run_git(self, args: Sequence[str]) -> processes.ProcessResult:
        return self.create_guarded_git().run_call(args, _MAX_RAW_BYTES)

    def run_program(
        self, argv: Sequence[str], *, seconds: float = CALL_TIMEOUT, variables: Iterable[str] = ()
    ) -> str:
        """Run `argv` at the root, and return its masked output. A nonzero status raises.

        There is no allowlist: the caller chooses the program and validates a model's arguments.
        The child inherits only the toolchain variables and `variables`. `seconds` is the timeout.
        """
        is_path = Path(argv[0]).name != argv[0] and not argv[0].startswith("~")
        program = system.resolve_program(str(self.root / argv[0]) if is_path else argv[0])
        if not program:
            raise InputError(f"{argv[0]} was not found.", hint="It may not be installed.")
        forwarded = {name: os.environ[name] for name in variables if name in os.environ}
        self.masker.add_values(find_random_values(forwarded))
        result = processes.run_process(
            [program, *argv[1:]],
            cwd=self.root,
            env=system.build_clean_environment() | {"NO_COLOR": "1"} | forwarded,
            timeout=seconds,
            max_bytes=_MAX_TEXT_BYTES,
            merge_stderr=True,
        )
        text = clean_terminal_output(decode_text(result.stdout))
        # A secret that the truncation split would no longer match a masking rule.
        output = self.presentable(text[:-1000] if result.truncated else text).rstrip("\n")
        if result.timed_out or result.truncated:
            limit = f"{seconds:g} s" if result.timed_out else "10 MB of output"
            raise InputError(f"{argv[0]} was stopped after {limit}.\n{output}", hint="[stopped]")
        if result.status:
            raise InputError(f"{argv[0]} failed.\n{output}", hint=f"[exit status {result.status}]")
        return output

    def run_command(self, argv: Sequence[str]) -> processes.ProcessResult:
        if argv[0] == "git":
            return self.run_git(argv[1:])
        check_command(argv)
        if argv[0] == "which":
            return _run_which(argv[-1])
        if not (program := system.find_program(argv[0])):
            raise InputError(f"{argv[0]} was not found on PATH.", hint="It may not be installed.")
        lists_project = argv[0] == "npm" and argv[1] in ("ls", "list") and "-g" not in argv
        prefix = [f"--prefix={self.root}"] if lists_project else []
        return processes.run_process(
            [program, *argv[1:], *prefix],
            # Inside the repository, even `yarn --version` executes a file that it configures.
            cwd=Path(self.root.anchor),
            env=system.build_clean_environment() | QUIET_ENVIRONMENT,
            timeout=CALL_TIMEOUT,
            max_bytes=_MAX_RAW_BYTES,
        )

    def walk(self, folder: Path) -> Iterator[Path]:
        """Yield the files under `folder`. Ignored files are skipped, unless `folder` is ignored."""
        if not folder.is_dir():
            folder.stat()
            return iter([folder])
        ignored = self._list_ignored_paths()
        if not ignored.isdisjoint((folder, *folder.parents)):
            ignored = set()
        return files.walk_files(
            folder, should_skip=lambda path: path in ignored or self.paths.is_git_directory(path)
        )

    def _list_ignored_paths(self) -> set[Path]:
        if not (self.git.has_repository and system.find_program("git")):
            return set()
        args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
        result = self.git.run_command(args, timeout=CALL_TIMEOUT / 3, max_bytes=_MAX_RAW_BYTES)
        return {self.root / name for name in os.fsdecode(result.stdout).split("\0")[:-1]}


def _read_env_file(path: Path) -> dict[str, str | None]:
    try:
        with files.open_regular_file(path.resolve()) as file:
            text = decode_text(file.read(_MAX_ENV_FILE_BYTES))
    except OSError, InputError:  # often a directory
        return {}
    return {line.key: line.value for line in parse_stream(io.StringIO(text)) if line.key}


def _run_which(program: str) -> processes.ProcessResult:
    output = "\n".join(system.iter_program_paths(program)) or f"{program} is not on PATH."
    return processes.ProcessResult(0, os.fsencode(output), b"")
