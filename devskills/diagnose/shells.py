"""Detect the user's shell, and format the steps of a fix in its syntax."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

lazy import shellingham

from devskills.reports.model import FixStep
from devskills.text import compile_lazily

Syntax = Literal["posix", "fish", "powershell"]

_SYNTAXES: dict[str, Syntax] = {
    **dict.fromkeys(("bash", "zsh", "ksh"), "posix"),
    **dict.fromkeys(("powershell", "pwsh"), "powershell"),
    "fish": "fish",
}
_SAFE_WORD = compile_lazily(r"[\w./:+][\w./:=+-]*|--?[A-Za-z][\w-]*", re.ASCII)


class UnquotableError(Exception):
    """The shell has no syntax for a word, so the command would refer to another file."""


@dataclass(frozen=True)
class Activate:
    environment: Path


@dataclass(frozen=True)
class SetVariable:
    name: str
    value: str | None
    """None unsets the variable."""


@dataclass(frozen=True)
class PrependPath:
    directory: Path


Step = FixStep | Activate | SetVariable | PrependPath


@dataclass(frozen=True)
class Shell:
    name: str
    syntax: Syntax

    def format_command(self, steps: Sequence[Step], root: Path, cwd: Path) -> str:
        """Return a command line for the directory `cwd`, which stops at the first failure."""
        first_command = self._format_step(steps[0], root, cwd)
        if not steps[1:]:
            return first_command
        remainder = self.format_command(steps[1:], root, cwd)
        if self.syntax != "powershell":
            return f"{first_command} && {remainder}"
        # The PowerShell included in Windows has no `&&`, and `Pop-Location` resets `$?`.
        condition = "-not $LASTEXITCODE" if isinstance(steps[0], FixStep) else "$?"
        return f"{first_command}; if ({condition}) {{ {remainder} }}"

    def quote_word(self, word: str) -> str:
        if _SAFE_WORD.fullmatch(word):
            return word
        if "\ufffd" in word:  # the name's real bytes were lost in decoding
            raise UnquotableError
        if not word.isprintable():
            return self._quote_bytes(os.fsencode(word))
        if self.syntax == "fish":
            return "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'"
        if self.syntax == "powershell":
            return _quote_powershell(word)
        return f"'{word}'" if word.startswith("=") and "'" not in word else shlex.quote(word)

    def _quote_bytes(self, word: bytes) -> str:
        """Escape `word` to printable ASCII, which reports and the clipboard preserve."""
        # Command substitution strips a trailing newline.
        if self.syntax == "powershell" or word.endswith(b"\n"):
            raise UnquotableError
        escape = rb"\X%02x" if self.syntax == "fish" else rb"\%03o"
        escaped = re.sub(rb"[^\w./]", lambda match: escape % match[0][0], word).decode()
        return escaped if self.syntax == "fish" else f"\"$(printf '{escaped}')\""

    def _format_step(self, step: Step, root: Path, cwd: Path) -> str:
        match step:
            case FixStep(argv, directory):
                return self._format_invocation(argv, _format_path(cwd, root / directory, root))
            case Activate(environment):
                return self._format_activation(environment, _format_path(cwd, environment, root))
            case SetVariable(name, value):
                return self._format_assignment(name, value)
            case PrependPath(directory):
                text = f"{directory}{os.pathsep}"
                return {
                    "posix": f'export PATH={self.quote_word(text)}"$PATH"',
                    "fish": f"set -gx PATH {self.quote_word(str(directory))} $PATH",
                    "powershell": f"Set-Item Env:PATH ({_quote_powershell(text)} + $env:PATH)",
                }[self.syntax]

    def _format_invocation(self, argv: Sequence[str], directory: str) -> str:
        line = " ".join(map(self.quote_word, argv))
        line = f"& {line}" if self.syntax == "powershell" and line.startswith("'") else line
        if directory == ".":
            return line
        quoted_path = self.quote_word(directory)
        return {
            "posix": f"(cd {quoted_path} && {line})",
            "fish": f"pushd {quoted_path} && {line} && popd",
            "powershell": f"Push-Location -LiteralPath {quoted_path} -ErrorAction Stop; "
            f"{line}; Pop-Location",
        }[self.syntax]

    def _format_activation(self, environment: Path, display_path: str) -> str:
        scripts = "Scripts" if (environment / "Scripts").is_dir() else "bin"
        name = {"posix": "activate", "fish": "activate.fish", "powershell": "Activate.ps1"}
        script = self.quote_word(f"{display_path}/{scripts}/{name[self.syntax]}")
        return f"source {script}" if self.syntax == "fish" else f". {script}"

    def _format_assignment(self, name: str, value: str | None) -> str:
        if self.syntax == "powershell":
            item = f"-LiteralPath {self.quote_word(f'Env:{name}')}"
            return (
                f"Remove-Item {item}"
                if value is None
                else f"Set-Item {item} {self.quote_word(value)}"
            )
        name = self.quote_word(name)
        if self.syntax == "fish":
            return f"set -e {name}" if value is None else f"set -gx {name} {self.quote_word(value)}"
        return f"unset {name}" if value is None else f"export {name}={self.quote_word(value)}"


def detect_shell(environ: Mapping[str, str]) -> Shell:
    """Skip a parent `sh`, such as that of a hook: it is not the user's interactive shell."""
    try:
        parent_name = shellingham.detect_shell()[0]
    except OSError, RuntimeError:
        parent_name = ""
    names = (parent_name, PurePath(environ.get("SHELL", "")).stem)
    default = "powershell" if os.name == "nt" else "sh"
    name = next((name for name in names if name in _SYNTAXES), default)
    return Shell(name, _SYNTAXES.get(name, "posix"))


def _format_path(cwd: Path, path: Path, root: Path) -> str:
    if not (path.is_relative_to(root) and cwd.is_relative_to(root)):
        return "." if path == cwd else str(path)
    relative = Path(os.path.relpath(path, cwd)).as_posix()
    return f"./{relative}" if relative.startswith(("-", "+")) else relative


def _quote_powershell(text: str) -> str:
    """PowerShell treats typographic quotes as straight ones, so they are escaped too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"
