import os
import subprocess

import pytest

from tests.support.terminal import run_in_tmux
from tests.support.tools import require_program

# The start-up file, its existing content, the options, and the key.
SHELLS = {
    "bash": (".bashrc", "PS1='ready> '", ["-i"], ["C-x", "p"]),
    "zsh": (".zshrc", "PS1='ready> '", ["-d"], ["C-x", "p"]),
    "fish": (
        ".config/fish/conf.d/devskills.fish",
        "function fish_prompt; echo top; echo -n 'ready> '; end;"
        "set -g fish_autosuggestion_enabled 0",
        ["-i"],
        ["C-x", "p"],
    ),
    "pwsh": (
        ".config/powershell/Microsoft.PowerShell_profile.ps1",
        "function prompt { 'ready> ' }; Set-PSReadLineOption -PredictionSource None",
        ["-NoLogo"],
        ["M-p"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHELLS)
def test_the_key_copies_the_description_and_tab_completes(
    name, branch, home, render_shortcut, clipboard, monkeypatch
):
    shell, _ = require_program(name), require_program("tmux")
    file, before, options, key = SHELLS[name]
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(before + render_shortcut(name))  # with no newline between them
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (home / ".cache/fish/generated_completions").mkdir(parents=True)
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")

    with run_in_tmux(branch.path, shell, *options) as pane:
        pane.wait_for_pattern("^ready>")
        pane.send_keys("devskills diag")
        pane.wait_for_pattern("^ready> devskills diag")
        pane.send_keys(*key)
        output = pane.wait_for_pattern(
            r"^Copied to the clipboard.\s+(top\s+)?ready> devskills diag\s*\Z"
        )
        assert "\nfeat: greet by name\n" in output
        assert clipboard.read_text() == branch.run_devskills("pr-describe").stdout

        line = "^ready> devskills diag"
        steps = [("", "nose"), (" --form", " +--format"), (" sa", " +sarif")]
        steps += [(" --format=ju", " +--format=junit"), (" --error REA", r" +--error \S*README.md")]
        for typed, completed in steps:
            pane.send_keys(typed, "Tab")
            pane.wait_for_pattern(line := line + completed)

    assert not branch.run_git("status", "--porcelain")


def test_the_default_name_is_the_parent_shell(program, render_shortcut):
    command = [require_program("bash"), "-c", '"$0" shortcut; true', program]
    output = subprocess.check_output(command, env={**os.environ, "SHELL": "/bin/zsh"}, text=True)
    assert output == render_shortcut("bash")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("devskills -C 'a b' skills li", ["list"]),
        ("devskills --version pr", ["pr-describe"]),
        ("devskills shortcut 'z", ["zed", "zsh"]),
        ("devskills compl", []),
    ],
)
def test_completion_follows_the_command_line(repo, line, expected):
    output = repo.run_devskills("complete", "--", line)
    assert [row.split("\t")[0] for row in output.stdout.splitlines()] == expected
