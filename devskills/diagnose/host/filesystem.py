"""File system queries that never raise."""

import os
from pathlib import Path

expand_user = os.path.expanduser  # `Path.expanduser` raises for an unknown user


def is_same_path(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()


def list_directory(directory: Path | str) -> list[str]:
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208 - faster than `Path.iterdir`
    except OSError, ValueError:
        return []
