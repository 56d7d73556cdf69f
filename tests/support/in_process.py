"""Running the CLI in the test process, which avoids importing the SDK again for every test."""

import contextlib
import io
import sys
from subprocess import CompletedProcess

from devskills.cli.main import run_cli
from devskills.cli.terminal import Terminal
from devskills.skills.audit import get_run_id


def run_in_process(directory, *args):
    get_run_id.cache_clear()
    stdout, stderr = io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            status = run_cli(["-C", str(directory), *args], Terminal())
    finally:  # a model request changes the import mode, which must not affect later tests
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)
    assert status != 70, stderr.getvalue()
    return CompletedProcess(args, status, stdout.getvalue(), stderr.getvalue())
