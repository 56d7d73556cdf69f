"""The project root, and skipping a test whose external program is missing."""

import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def require_program(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")
