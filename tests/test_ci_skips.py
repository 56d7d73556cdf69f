import os
import shutil
import subprocess
import sys

import pytest

from tests.support.tools import PROJECT

SKIPPING_TESTS = """
import pytest
from tests.support.tools import require_program

def test_call(): require_program("no-such-tool")

@pytest.mark.skipif(True, reason="needs no-such-tool")
def test_marker(): pass

@pytest.mark.skipif(True, reason="root may enter any directory")
def test_root(): pass
"""


@pytest.mark.parametrize(
    ("ci_value", "expected_summary"),
    [("", "3 skipped"), ("true", "1 failed, 1 skipped, 1 error")],
)
@pytest.mark.slow
def test_missing_tool_fails_only_in_ci(tmp_path, ci_value, expected_summary):
    shutil.copy(PROJECT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_skipping.py").write_text(SKIPPING_TESTS)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "test_skipping.py"],
        cwd=tmp_path,
        env={**os.environ, "CI": ci_value, "PYTHONPATH": str(PROJECT)},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines()[-1].startswith(expected_summary), result.stdout
    assert result.returncode == (1 if ci_value else 0)
