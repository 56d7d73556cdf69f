"""The result of a skill call, and pagination of its output."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from devskills.errors import DeniedError, DevskillsError, InputError
from devskills.workspace.root import CALL_TIMEOUT

# Below the registry's `MAX_OUTPUT_BYTES`, whose truncation gives no `start_line` hint.
PAGE_BYTES = 36_000


def take_page(lines: Iterable[str], max_lines: int) -> tuple[list[str], bool]:
    """Return a page within `max_lines`, `PAGE_BYTES` and the timeout, and whether lines remain."""
    page: list[str] = []
    size = 0
    try:
        for line in lines:
            size += len(line.encode(errors="replace")) + 1
            if len(page) == max_lines or size > PAGE_BYTES:
                return page, True
            page.append(line)
    except TimeoutError:
        if not page:
            message = f"Stopped after {CALL_TIMEOUT} s."
            raise InputError(message, hint="Request less output.") from None
        return page, True
    return page, False


@dataclass(frozen=True)
class SkillResult:
    status: Literal["ok", "error", "denied"]
    output: str

    @classmethod
    def from_error(cls, error: DevskillsError) -> SkillResult:
        return cls("denied" if isinstance(error, DeniedError) else "error", f"{error} {error.hint}")
