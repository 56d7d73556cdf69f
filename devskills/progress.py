"""The interface through which the lower layers report progress without printing."""

from typing import Protocol


class ProgressReporter(Protocol):
    def show_notice(self, text: str) -> None:
        """Show `text`, which is not part of the result."""

    def show_progress(self, activity: str) -> None:
        """Show `activity` as the current status, replacing the previous one."""
