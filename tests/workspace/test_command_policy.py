import os

import pytest

from devskills.errors import DeniedError, InputError
from devskills.workspace.command_policy import ALLOWED_PATTERNS, check_command
from devskills.workspace.root import Workspace
from tests.workspace.fake_secrets import generate_random_text


@pytest.fixture
def run_command(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo.path.parent / "bin"), prepend=os.pathsep)
    return lambda line: Workspace(repo.path).run_command(line.split()).stdout.decode()


@pytest.mark.parametrize(
    "line",
    [
        *("env", "sh -c id", "./python --version", "/usr/bin/python --version", "python"),
        *("python -c 1", "python --version x", "pip install x", "pip show -f", "pip show ../x"),
        *("npm run build", "npm ls --prefix=..", "node --version;id", "git push"),
    ],
)
def test_command_outside_allowlist_is_denied(run_command, line):
    with pytest.raises(DeniedError):
        run_command(line)


def test_no_pattern_accepts_extra_argument():
    for program, patterns in ALLOWED_PATTERNS.items():
        for pattern in patterns:
            argv = [program, *pattern.replace("NAME", "@scope/name").split()]
            check_command(argv)
            with pytest.raises(DeniedError, match="with these arguments"):
                check_command([*argv, "--eval"])


def test_program_gets_no_credentials_and_runs_outside_repository(repo, run_command, monkeypatch):
    repo.write_files({"../bin/python3.12": "#!/bin/sh\npwd; env\n"})
    for name in ("ANTHROPIC_API_KEY", "GIT_DIR", "PYTHONPATH", "NODE_OPTIONS", "ANYTHING"):
        monkeypatch.setenv(name, generate_random_text(8))
    monkeypatch.setenv("VIRTUAL_ENV", "/venv")
    directory, *variables = run_command("python3.12 -V").splitlines()
    assert directory == "/"
    assert "VIRTUAL_ENV=/venv" in variables
    assert not [line for line in variables if generate_random_text(8) in line]


def test_relative_path_entry_is_ignored(repo, run_command, monkeypatch):
    repo.write_files({"node": "#!/bin/sh\necho mine\n", "tools/node": "#!/bin/sh\necho mine\n"})
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", "tools"]))
    with pytest.raises(InputError, match="not found on PATH"):
        run_command("node --version")
    assert run_command("which node") == "node is not on PATH."


def test_which_finds_a_program_without_starting_it(repo, run_command):
    repo.write_files({"../bin/own-tool": "#!/bin/sh\necho started\n"})
    assert run_command("which own-tool") == str(repo.path.parent / "bin/own-tool")


def test_npm_gets_project_prefix_only_for_ls(repo, run_command):
    repo.write_files({"../bin/npm": '#!/bin/sh\nprintf %s "$*"\n'})
    assert run_command("npm ls") == f"ls --prefix={repo.path}"
    assert [run_command("npm ls -g"), run_command("npm --version")] == ["ls -g", "--version"]
