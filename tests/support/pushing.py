"""A repository with a bare remote, and real pushes to it."""

import os
import subprocess
import time

from tests.support.repo import TempRepo

LIBRARY = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
    "shop/__init__.py": "def price(item, currency):\n    return 1\n",
}
BROKEN_LIBRARY = {"shop/__init__.py": "def price(item):\n    return 1\n"}


class Clone(TempRepo):
    @property
    def hook(self):
        return self.path / ".git/hooks/pre-push"

    def add_bare_remote(self, name):
        path = self.path.parent / f"{name}.git"
        object_format = self.run_git("rev-parse", "--show-object-format")
        self.run_git("init", "--bare", "--template=", f"--object-format={object_format}", str(path))
        self.run_git("remote", "add", name, str(path))
        return path

    def install_hook(self, *args):
        result = self.run_devskills("hook", "install", *args)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_push(self, *args, cwd=None, **variables):
        """The result's `stdout` also contains stderr."""
        return subprocess.run(
            ["git", "push", "--quiet", *(args or ("origin", "HEAD"))],
            cwd=cwd or self.path,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=120,
        )

    def get_remote_commit(self, ref):
        return self.run_git("ls-remote", "origin", ref).partition("\t")[0]


def create_clone(path, *init_options):
    """`main` is pushed, and `topic` is one commit ahead of it."""
    clone = Clone(path, *init_options)
    clone.start_branch(LIBRARY)
    clone.add_bare_remote("origin")
    clone.run_git("push", "origin", "main")
    clone.create_commit("feat: add a cart", {"shop/cart.py": "def add(item):\n    return [item]\n"})
    return clone


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.03)
