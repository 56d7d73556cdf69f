import sys
import sysconfig
import time
from pathlib import Path

import pytest


@pytest.fixture
def program(tmp_path):
    """devskills, in a directory that is not on PATH and has shell metacharacters in its name."""
    directory = tmp_path / 'it\'s "my" $(touch x) `id` [a] \\n é’s'  # noqa: RUF001
    directory.mkdir()
    (directory / "devskills").symlink_to(Path(sysconfig.get_path("scripts"), "devskills"))
    return directory / "devskills"


@pytest.fixture
def render_shortcut(program, repo, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(program)])
    return lambda name: repo.run_devskills("shortcut", name).stdout


@pytest.fixture
def clipboard(tmp_path, monkeypatch):
    """A fake xclip. Like the real one, it keeps running and must not be killed."""
    if sys.platform != "linux":
        pytest.skip("uses a fake xclip")
    directory = tmp_path / "clipboard"
    directory.mkdir()
    (directory / "xclip").write_text(
        f'#!/bin/sh\ncase "$*" in *-o*) exit;; esac\ncd "{directory}"; cat >new\n'
        "(sleep 0.3; mv new text) &\n"
    )
    (directory / "xclip").chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=":")
    monkeypatch.setenv("DISPLAY", ":9")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    return Clipboard(directory / "text")


class Clipboard:
    def __init__(self, path):
        self._path = path

    def read_text(self):
        deadline = time.monotonic() + 10
        while not self._path.exists():
            assert time.monotonic() < deadline, "nothing was copied"
            time.sleep(0.02)
        return self._path.read_text()
