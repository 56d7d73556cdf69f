"""Integrations with other programs: git hooks, CI, hosting services, MCP clients and editors."""

from typing import Protocol

from devskills.progress import ProgressReporter


class Console(ProgressReporter, Protocol):
    """The terminal operations that interactive integrations use."""

    @property
    def can_prompt(self) -> bool: ...

    def ask_confirmation(self, question: str, preview: str) -> bool: ...

    def print_result(self, text: str) -> None: ...

    def stop_spinner(self) -> None: ...

    def wrap_text(self, text: str) -> str: ...
