import os
import subprocess
import sys

INTERRUPTED = """\
import os, pathlib
from devskills.__main__ import start
real = pathlib.Path.replace
pathlib.Path.replace = lambda *args: (real(*args), os.kill(os.getpid(), 15))
start()
"""


def test_signal_during_install_leaves_executable_hook(repo):
    repo.write_files({".git/hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    command = [sys.executable, "-c", INTERRUPTED, "hook", "install"]
    assert subprocess.run(command, cwd=repo.path, stdin=subprocess.DEVNULL).returncode == 143
    assert os.access(repo.path / ".git/hooks/pre-push", os.X_OK)
