import subprocess
import sys

import pytest

from devskills.memory_limit import explain_exhaustion

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")


def run_with_limit(repo, megabytes, command):
    script = f'ulimit -v {megabytes * 1024}; exec "$@"'
    argv = ["sh", "-c", script, "sh", sys.executable, "-P", "-m", "devskills", command]
    return subprocess.run(argv, cwd=repo.path, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("command", ["pr-describe", "diagnose"])
def test_low_limit_is_reported_and_moderate_limit_succeeds(branch, command):
    refused = run_with_limit(branch, 100, command)
    assert refused.returncode == 2
    assert "to 100 MB" in refused.stderr and "ulimit -v 2097152" in refused.stderr
    assert run_with_limit(branch, 600, command).returncode == 0


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (RuntimeError("can't start new thread"), True),
        (ImportError("_re2.so: failed to map segment from shared object"), True),
        (ImportError("No module named 're2'"), False),
    ],
)
def test_detects_failed_allocation(error, expected):
    assert bool(explain_exhaustion(error)) == expected
