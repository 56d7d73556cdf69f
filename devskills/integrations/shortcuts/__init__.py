"""Key bindings for editors and shells.

Each template works unchanged if `devskills` is on PATH, and `hooks/` links to it. Rendering a
template replaces that name with the executable's absolute path.
"""

import json
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from devskills.diagnose.shells import Shell, detect_shell
from devskills.errors import InputError
from devskills.reports.model import FixStep
from devskills.workspace import system

# VS Code, Zed and JetBrains expand these in a task, and document no way to escape them.
_EDITOR_VARIABLE = re.compile(r"\$[{$]|\$ZED_|\$\w+\$")


@dataclass(frozen=True)
class Shortcut:
    templates: Sequence[str]
    quote_path: Callable[[str], str]
    """Quotes the executable's path in the templates' syntax."""
    placeholder: str = "'devskills'"
    is_editor: bool = True

    def render_snippet(self, program: Path) -> str:
        directory = files(__name__) / "templates"
        text = "\n".join((directory / name).read_text(encoding="utf-8") for name in self.templates)
        return text.replace(self.placeholder, self.quote_path(str(program)))


def _reject_editor_variables(path: str) -> str:
    if match := _EDITOR_VARIABLE.search(path):
        raise InputError(
            f"The editor would parse `{match[0]}` in {path} as a variable.",
            hint="Link devskills into a directory without `$` in its path, and run it from there.",
        )
    return path


def _quote_for_vscode(path: str) -> str:
    return f'"command": {json.dumps(_reject_editor_variables(path))}'


def _quote_for_zed(path: str) -> str:
    """Zed passes a task's command to the user's shell."""
    step = FixStep([_reject_editor_variables(path)])
    command = detect_shell(os.environ).format_command([step], Path(), Path())
    return json.dumps(command)[1:-1]


def _quote_for_lua(path: str) -> str:
    escaped = re.sub(r"['\\\x00-\x1f]", lambda match: f"\\{ord(match[0]):03}", path)
    return f"'{escaped}'"


def _build_shell_shortcut(template: str, shell: Shell) -> Shortcut:
    return Shortcut([template], shell.quote_word, is_editor=False)


SHORTCUTS = {
    "vscode": Shortcut(
        ["vscode-tasks.jsonc", "vscode-keybindings.jsonc"],
        _quote_for_vscode,
        '"command": "devskills"',
    ),
    "zed": Shortcut(["zed-tasks.jsonc", "zed-keymap.jsonc"], _quote_for_zed),
    "neovim": Shortcut(["devskills.lua"], _quote_for_lua),
    "jetbrains": Shortcut(["jetbrains.txt"], _reject_editor_variables, "/path/to/devskills"),
    "bash": _build_shell_shortcut("devskills.bash", Shell("bash", "posix")),
    "zsh": _build_shell_shortcut("devskills.zsh", Shell("zsh", "posix")),
    "fish": _build_shell_shortcut("devskills.fish", Shell("fish", "fish")),
    "powershell": _build_shell_shortcut("devskills.ps1", Shell("powershell", "powershell")),
}
_ALIASES = {
    "vscode": "code codium vscodium cursor windsurf",
    "neovim": "nvim",
    "jetbrains": "idea intellij pycharm webstorm goland clion rider rubymine phpstorm rustrover",
    "powershell": "pwsh",
}


def find_shortcut(name: str | None) -> Shortcut:
    """The default for `name` is the user's shell."""
    alias = re.sub(r"[\s_-]", "", name or detect_shell(os.environ).name).lower()
    key = next((key for key, aliases in _ALIASES.items() if alias in aliases.split()), alias)
    if key not in SHORTCUTS:
        raise InputError(
            f"There is no shortcut for `{name}`." if name else "Your shell has no shortcut.",
            hint=f"Name one of these: {', '.join(SHORTCUTS)}.",
        )
    return SHORTCUTS[key]


def find_executable() -> Path:
    """Symbolic links are not resolved, because an installer's link survives an upgrade."""
    name = f"devskills{sysconfig.get_config_var('EXE')}"
    launch_directory = str(Path(sys.argv[0]).parent)
    directories = (launch_directory, sysconfig.get_path("scripts"), *system.list_path_directories())
    for path in (Path(directory, name).absolute() for directory in directories):
        if path.is_file():
            return path
    raise InputError(
        "The `devskills` executable was not found, so a key binding could not start it.",
        hint="Install it with `pipx install .` or `uv tool install .` in its clone.",
    )
