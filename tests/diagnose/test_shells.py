import json
import shutil
import subprocess
import sys

import pytest

from devskills.diagnose.shells import Activate, PrependPath, SetVariable, Shell
from devskills.reports.model import FixStep

SHELLS = {
    "sh": ("posix", "-c"),
    "bash": ("posix", "-c"),
    "zsh": ("posix", "-fc"),
    "fish": ("fish", "-c"),
    "pwsh": ("powershell", "-Command"),
}
SPECIAL_ARGUMENTS = [
    "a b",
    "it's",
    "$(touch started)",
    "`id`",
    "a\\b\\",
    "=ls",
    "~",
    "*",
    "a;b",
    "@a",
    "x\u2019y",
]
REPORT = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]))"


@pytest.fixture(params=SHELLS)
def run_steps(request, tmp_path, monkeypatch):
    """Run steps in a real shell, and return the last one's argv, directory and environment."""
    name, (syntax, option) = request.param, SHELLS[request.param]
    if not (program := shutil.which(name)):
        pytest.skip(f"needs {name}")
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")

    def run_steps(*steps, args=(), directory=""):
        last = FixStep([sys.executable, "-c", REPORT, *args], directory)
        command = Shell(name, syntax).format_command([*steps, last], tmp_path, tmp_path)
        result = subprocess.run(
            [program, option, command], cwd=tmp_path, capture_output=True, text=True
        )
        return json.loads(result.stdout or "null")

    return run_steps


def test_arguments_with_metacharacters_are_quoted(run_steps, tmp_path):
    (tmp_path / "-it's [a] $folder").mkdir()
    args, directory, _ = run_steps(args=SPECIAL_ARGUMENTS, directory="-it's [a] $folder")
    assert args == SPECIAL_ARGUMENTS and directory.endswith("/-it's [a] $folder")


def test_variables_are_set_and_removed(run_steps, tmp_path, monkeypatch):
    monkeypatch.setenv("OLD", "1")
    steps = (SetVariable("OLD", None), SetVariable("NEW", "it's $x"), PrependPath(tmp_path / "a b"))
    variables = run_steps(*steps)[2]
    assert "OLD" not in variables and variables["NEW"] == "it's $x"
    assert variables["PATH"].startswith(f"{tmp_path}/a b:/")


def test_an_environment_is_activated(run_steps, tmp_path):
    environment = tmp_path / "my env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    assert run_steps(Activate(environment))[2]["VIRTUAL_ENV"].endswith("/my env")


def test_a_step_runs_only_if_the_previous_one_succeeded(run_steps, tmp_path):
    (tmp_path / "inner").mkdir()
    assert run_steps(FixStep([sys.executable, "-c", "exit(1)"], "inner")) is None


@pytest.mark.parametrize(("parent", "name"), [("sh", "fish"), ("bash", "bash")])
def test_the_parent_shell_is_used_unless_it_is_sh(monkeypatch, parent, name):
    if not shutil.which(parent):
        pytest.skip(f"needs {parent}")
    monkeypatch.setenv("SHELL", "/usr/bin/fish")
    program = (
        "import os; from devskills.diagnose.shells import *; print(detect_shell(os.environ).name)"
    )
    command = [parent, "-c", '"$@"; true', "-", sys.executable, "-c", program]
    assert subprocess.check_output(command, text=True).strip() == name
