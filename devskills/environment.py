"""Environment variables that configure devskills' own libraries, and not the user's commands."""

import os

_private_names: set[str] = set()


def set_private_variable(name: str, value: str) -> None:
    """Set `name` for this process, unless the user has set it."""
    if name not in os.environ:
        os.environ[name] = value
        _private_names.add(name)


def copy_user_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _private_names}
