"""Running git so that nothing in the repository's configuration can start a program."""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from devskills.errors import InputError
from devskills.text import collapse_whitespace, decode_text
from devskills.workspace import processes, system
from devskills.workspace.paths import reject_foreign_history

DEFAULT_TIMEOUT = 120
MAX_BYTES = 256_000_000

# These behaviors cannot be disabled by a configuration override.
DIFF_OPTIONS = (
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--ignore-submodules=dirty",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)
_CONFIG_LOCK = threading.Lock()
_OVERRIDES = {
    # These start programs.
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    "log.diffMerges": "separate",
    "gpg.program": "false",
    "gpg.ssh.program": "false",
    "gpg.x509.program": "false",
    # These run git in a submodule, under that submodule's configuration.
    "diff.submodule": "short",
    "status.submoduleSummary": "false",
    "submodule.recurse": "false",
    # These read files from anywhere.
    "diff.orderFile": os.devnull,
    "mailmap.file": os.devnull,
    # These change output that is parsed.
    "color.ui": "false",
    "core.quotePath": "false",
    "diff.suppressBlankEmpty": "false",
    "i18n.logOutputEncoding": "UTF-8",
    "log.follow": "false",
}
# Programs in subsections that the repository names. Hooks can be configured since git 2.54.
_NAMED_PROGRAMS = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "hook": {"enabled": "false"},
    "merge": {"driver": "false"},
}
_USER_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class MissingObjectsError(InputError):
    """Fetching the objects would let the repository's configuration start a program."""

    def __init__(self) -> None:
        super().__init__(
            "This is a partial clone, and required files have not been downloaded.",
            hint="Run `git fetch --refetch --no-filter`. In CI, check out with no `filter`.",
        )


class Git:
    """Unguarded git with a timeout and an output limit. A model's calls use `GuardedGit`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def has_repository(self) -> bool:
        return (self.root / ".git").exists()

    @cached_property
    def executable(self) -> str:
        if path := system.find_program("git"):
            return path
        raise InputError(
            "git was not found on PATH.",
            hint="Install it: `apt install git`, `brew install git` or `winget install Git.Git`.",
        )

    def run_command(
        self,
        args: Sequence[str],
        *,
        stdin: bytes = b"",
        timeout: float = DEFAULT_TIMEOUT,
        max_bytes: int = MAX_BYTES,
        env: Mapping[str, str] | None = None,
    ) -> processes.ProcessResult:
        return processes.run_process(
            [self.executable, "--no-pager", *args],
            cwd=self.root,
            env={**self.environment, **(env or {})},
            timeout=timeout,
            max_bytes=max_bytes,
            stdin=stdin,
        )

    def read_output(
        self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        """Return stdout. Raise InputError if git fails or the output is truncated."""
        result = self.run_command(args, stdin=stdin, env=env)
        if result.status or result.truncated:
            raise self.build_error(args[0], result)
        return result.stdout

    def query_value(self, *args: str) -> str | None:
        """Return the stripped stdout, or None for exit status 1."""
        result = self.run_command(args)
        if result.status not in (0, 1):
            raise self.build_error(args[0], result)
        return None if result.status else decode_text(result.stdout).strip()

    def build_error(self, subcommand: str, result: processes.ProcessResult) -> InputError:
        if result.timed_out or result.truncated:
            problem = "timed out" if result.timed_out else "exceeded the output limit"
            return InputError(f"`git {subcommand}` {problem}.", hint="Use a smaller commit range.")
        stderr = collapse_whitespace(decode_text(result.stderr))[:500]
        if "promisor remote" in stderr or "lazy fetching" in stderr:
            return MissingObjectsError()
        if "dubious ownership" in stderr:
            return InputError(
                f"git refuses {self.root}, because another user owns it.",
                hint='To trust it, run `git config --global --add safe.directory "$PWD"` there.',
            )
        return InputError(f"`git {subcommand}` failed: {stderr}", hint="Check `git status`.")

    @cached_property
    def environment(self) -> dict[str, str]:
        with _CONFIG_LOCK:  # or each thread of a new run would start its own `git config`
            return self._build_environment(_build_program_overrides(self._config_keys))

    @cached_property
    def _config_keys(self) -> list[str]:
        executable = self.executable
        if not self.has_repository:
            raise InputError(
                f"{self.root} is not in a git repository.",
                hint="Run devskills in one, select one with `devskills -C DIR`, or run `git init`.",
            )
        reject_foreign_history(self.root)
        listing = processes.run_process(
            [executable, "config", "--null", "--name-only", "--list"],
            cwd=self.root,
            env=self._build_environment({}),
            timeout=3,
            max_bytes=1_000_000,
        )
        if listing.status or listing.truncated:
            raise self.build_error("config", listing)
        keys = os.fsdecode(listing.stdout).split("\0")
        if "core.hookspath" not in keys:  # an older git ignores every override, silently
            raise InputError(f"{executable} is too old.", hint="Install git 2.31 or later.")
        return keys

    @cached_property
    def filter_names(self) -> set[str]:
        """The configured filter drivers that have a clean step, which `environment` disables."""
        pattern = re.compile(r"filter\.(.+)\.(?:clean|process)")
        return {match[1] for key in self._config_keys if (match := pattern.fullmatch(key))}

    def _build_environment(self, overrides: Mapping[str, str]) -> dict[str, str]:
        settings = [*_iter_safe_directories(), *_OVERRIDES.items(), *overrides.items()]
        env = {
            **system.build_clean_environment(),
            **{name: os.environ[name] for name in _USER_VARIABLES if name in os.environ},
            "LANGUAGE": "en",
            "GIT_WORK_TREE": str(self.root),
            "GIT_CEILING_DIRECTORIES": str(self.root.parent),
            "GIT_ALLOW_PROTOCOL": "",
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for index, (key, value) in enumerate(settings):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env


def _iter_safe_directories() -> Iterator[tuple[str, str]]:
    """Containers often trust a mounted repository through git's configuration variables."""
    for name, key in os.environ.items():
        if name.startswith("GIT_CONFIG_KEY_") and key.lower() == "safe.directory":
            yield key, os.environ.get(name.replace("KEY", "VALUE"), "")


def _build_program_overrides(keys: Sequence[str]) -> dict[str, str]:
    overrides = {}
    for key in keys:
        section, _, rest = key.partition(".")
        name, dot, _ = rest.rpartition(".")
        if dot:
            for field, value in _NAMED_PROGRAMS.get(section, {}).items():
                overrides[f"{section}.{name}.{field}"] = value
    return overrides
