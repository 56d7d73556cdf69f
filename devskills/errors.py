"""Expected errors. The message names the cause, and `hint` names the fix."""

from typing import ClassVar


class DevskillsError(Exception):
    exit_code: ClassVar[int]

    def __init__(self, message: str, *, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class InputError(DevskillsError):
    """Invalid usage or invalid input."""

    exit_code = 2


class DeniedError(InputError):
    """A guard denied the request."""


class ServiceError(DevskillsError):
    """An external service failed: the model API or a code host."""

    exit_code = 3
