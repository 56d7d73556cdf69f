"""The user's editor and clipboard."""

import os
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

from devskills.errors import InputError
from devskills.text import compile_lazily
from devskills.workspace import processes, system
from devskills.workspace.git.runner import Git

_COPY_SCRIPT = "import sys, pyperclip; pyperclip.copy(sys.stdin.buffer.read().decode())"
_COPY_TIMEOUT = 10
_NO_DISPLAY = compile_lazily(rb"can't open display|failed to connect", re.IGNORECASE)
_LOCATION = compile_lazily(
    r"^(?P<path>\S.*?):(?P<line>\d+):1(?=: (?:error|warning|info): .* \[\S+\]$)", re.MULTILINE
)


def find_editor_command(git: Git, *, has_terminal: bool) -> list[str]:
    """Choose the editor as git does, but ignore the repository's configuration."""
    candidates = (
        os.environ.get("GIT_EDITOR"),
        git.query_value("config", "--global", "--includes", "core.editor"),
        os.environ.get("VISUAL"),
        os.environ.get("EDITOR"),
        system.DEFAULT_EDITOR if has_terminal else None,
    )
    hint = 'Set EDITOR to one that waits until the file is closed, such as "code --wait".'
    editor = next((candidate for candidate in candidates if candidate and candidate.strip()), "")
    try:
        name, *options = [editor] if Path(editor).is_file() else shlex.split(editor)
    except ValueError as error:
        raise InputError("--edit found no usable editor.", hint=hint) from error
    if not (program := system.resolve_program(name)):
        raise InputError(f"The editor `{name}` was not found.", hint=hint)
    return [program, *options]


def edit_file(command: list[str], path: Path) -> None:
    # Some editors load settings from their working directory.
    if status := processes.run_interactively([*command, str(path)], cwd=path.parent):
        raise InputError(
            f"The editor exited with status {status}, so nothing was done.",
            hint=f"The saved text is in {path}.",
        )


def copy_to_clipboard(text: str) -> bool:
    """Return whether it succeeded. The copy runs in its own session.

    On Linux a helper process keeps serving the text. It must survive an editor's task terminal,
    and must not inherit this process's output pipes.
    """
    try:
        result = processes.run_detached(
            [sys.executable, "-P", "-c", _COPY_SCRIPT],
            env={**os.environ, "PATH": os.pathsep.join(system.list_path_directories())},
            stdin=text.encode(errors="replace"),
            timeout=_COPY_TIMEOUT,
        )
    except OSError:
        return False
    # pyperclip ignores the helper's exit status.
    return not (result.status or _NO_DISPLAY.search(result.stderr))


def resolve_locations(text: str, root: Path) -> str:
    """Make the findings' paths in a text report absolute, which editors need to link them."""
    counts: Counter[str] = Counter()

    def format_location(match: re.Match[str]) -> str:
        if "://" in match["path"]:  # without a column, editors do not parse it as a file
            return f"{match['path']}:{match['line']}"
        counts[match[0]] += 1  # VS Code shows one problem per line and column
        return f"{root / match['path']}:{match['line']}:{counts[match[0]]}"

    return _LOCATION.sub(format_location, text)
