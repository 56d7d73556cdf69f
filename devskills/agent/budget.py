"""The step, token and time limits of one conversation turn."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from devskills.agent.response import Usage
from devskills.errors import ServiceError
from devskills.settings import Settings

BYTES_PER_TOKEN = 3  # conservative, because code and patches have short tokens
_FINAL_REQUEST_TIME_FRACTION = 1 / 3


class Budget:
    def __init__(self, settings: Settings, first_request_tokens: int) -> None:
        self._settings = settings
        self.deadline = time.monotonic() + settings.timeout
        self._remaining_steps = settings.max_steps
        self._remaining_tokens = settings.max_tokens
        self.next_request_tokens = first_request_tokens

    def check_token_limit(self) -> None:
        if self.next_request_tokens > self._remaining_tokens:
            raise ServiceError(
                f"The next request would exceed the limit of {self._settings.max_tokens:,} tokens.",
                hint="Raise `max_tokens` in your settings.",
            )

    def record_usage(self, usage: Usage) -> None:
        self._remaining_steps -= 1
        self._remaining_tokens -= usage.input_tokens + usage.output_tokens
        input_tokens = max(usage.input_tokens, self.next_request_tokens)
        self.next_request_tokens = input_tokens + usage.output_tokens

    def try_add_output(self, output: str) -> bool:
        """Add `output` to `next_request_tokens`, or return False if that would exceed the limit."""
        required_tokens = self.next_request_tokens + len(output.encode()) // BYTES_PER_TOKEN
        if required_tokens <= self._remaining_tokens:
            self.next_request_tokens = required_tokens
        return required_tokens <= self._remaining_tokens

    @contextmanager
    def pause_deadline(self) -> Iterator[None]:
        """Exclude the block's duration, such as a confirmation prompt, from the timeout."""
        start_time = time.monotonic()
        try:
            yield
        finally:
            self.deadline += time.monotonic() - start_time

    @property
    def allows_only_one_request(self) -> bool:
        reserved_seconds = self._settings.timeout * _FINAL_REQUEST_TIME_FRACTION
        return (
            self._remaining_steps <= 1
            or self._remaining_tokens < 2.2 * self.next_request_tokens
            or self.deadline - time.monotonic() < reserved_seconds
        )
