"""The git processes of one guarded call, which share a deadline and memory limits."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from devskills.errors import InputError
from devskills.text import filter_git_output
from devskills.workspace.git.policy import GitCall
from devskills.workspace.git.runner import Git
from devskills.workspace.masking import MASK
from devskills.workspace.paths import PathGuard
from devskills.workspace.processes import ProcessResult

# Git keeps several copies of both sides of a diff in memory.
BIG_FILE_MB = 8
_MEMORY_OPTIONS = (
    *("-c", f"core.bigFileThreshold={BIG_FILE_MB}m"),
    *("-c", "core.packedGitWindowSize=8m"),
    *("-c", "core.packedGitLimit=32m"),
    *("-c", "core.deltaBaseCacheLimit=32m"),
    *("-c", "grep.threads=2"),
)
_MEMORY_VARIABLES = {"GIT_ALLOC_LIMIT": "48m"}
_MAX_LOOKUP_BYTES = 16_000_000


@dataclass(frozen=True)
class BoundedGit:
    git: Git
    paths: PathGuard
    sanitize: Callable[[str], str]
    deadline: float

    @property
    def remaining_seconds(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def check_deadline(self) -> None:
        if not self.remaining_seconds:
            raise InputError("The search timed out.", hint="Specify fewer paths or commits.")

    def run_command(
        self,
        args: Sequence[str],
        max_bytes: int = _MAX_LOOKUP_BYTES,
        stdin: bytes = b"",
        env: dict[str, str] | None = None,
    ) -> ProcessResult:
        return self.git.run_command(
            [*_MEMORY_OPTIONS, *args],
            stdin=stdin,
            timeout=self.remaining_seconds,
            max_bytes=max_bytes,
            env=_MEMORY_VARIABLES | (env or {}),
        )

    def read_output(
        self, args: Sequence[str], stdin: bytes = b"", env: dict[str, str] | None = None
    ) -> bytes:
        """Return the whole output of a call that must succeed."""
        result = self.run_command(args, stdin=stdin, env=env)
        if result.status not in (0, 1) or result.truncated:
            raise self.git.build_error(args[0], result)
        return result.stdout

    def split_operands(self, call: GitCall) -> tuple[list[str], list[str]]:
        """Divide the operands into revisions and paths, as git does."""
        operands = call.select_arguments(lambda option: not option)
        if "--" in operands:
            return operands[: operands.index("--")], operands[operands.index("--") + 1 :]
        output = self.run_command(["rev-parse", "--no-revs", *operands]).stdout if operands else b""
        paths = os.fsdecode(output).split("\n")[:-1]
        return [operand for operand in operands if operand not in paths], paths

    def mask_if_secret(self, text: str) -> str | None:
        """Return the masked `text` with git's line numbers, or None if it contains no secret."""
        masked = filter_git_output(text, self.sanitize)
        return masked if masked.count(MASK) > text.count(MASK) else None
