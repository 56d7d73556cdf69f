"""Locate a program that is not on PATH, or build the fix that installs it."""

import os
import sys
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.host.filesystem import expand_user
from devskills.diagnose.host.packages import build_install_step, load_package_tables
from devskills.diagnose.shells import PrependPath
from devskills.reports.model import Fix

# Installers write to these directories without adding them to PATH.
_INSTALL_DIRECTORIES = (
    *("~/.local/bin", "~/bin", "~/.cargo/bin", "~/go/bin", "~/.asdf/shims"),
    *("~/.local/share/mise/shims", "~/.rbenv/shims", "~/.bun/bin", "~/.deno/bin", "~/.dotnet"),
    *("~/.docker/bin", "/usr/local/go/bin", "/opt/homebrew/bin", "/snap/bin"),
    *("/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin"),
)
_PREFIX_VARIABLES = ("GOROOT", "GOPATH", "CARGO_HOME", "JAVA_HOME")


def is_program(path: str | Path) -> bool:
    return "\0" not in str(path) and os.access(path, os.X_OK) and Path(path).is_file()


def get_tool_directory(host: Host, variable: str, default: str) -> Path:
    return Path(host.environ.get(variable) or expand_user(default))


def describe_missing_program(host: Host, program: str) -> str:
    if directory := _find_install_directory(host, program):
        return f"`{program}` is installed in `{directory}`, which is not on PATH."
    return f"No directory on PATH has `{program}`."


def build_install_fix(host: Host, program: str) -> Fix:
    if directory := _find_install_directory(host, program):
        summary = f"Add `{directory}` to PATH, here and in your shell's start-up file."
        return host.build_fix(summary, PrependPath(directory))
    tables = load_package_tables()
    if url := tables["download_urls"].get(program):
        return Fix(f"Install `{program}` from {url}.")
    manager = "brew" if sys.platform == "darwin" else "apt-get"
    default = program if program in tables["programs"]["same_name"] else None
    package = tables["programs"][manager].get(program, default)
    if not (package and host.find_program(manager)):
        return Fix(f"Install `{program}`, and make sure that its directory is on PATH.")
    return host.build_fix(f"Install `{program}`.", build_install_step(host, manager, package))


def _find_install_directory(host: Host, program: str) -> Path | None:
    prefixes = filter(None, map(host.environ.get, _PREFIX_VARIABLES))
    candidates = (*(f"{prefix}/bin" for prefix in prefixes), *_INSTALL_DIRECTORIES)
    directories = (Path(expand_user(candidate)) for candidate in candidates)
    return next((directory for directory in directories if is_program(directory / program)), None)
