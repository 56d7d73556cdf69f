import json
import subprocess
import sys

import pytest

from tests.support.terminal import run_on_terminal

WRITE = ("skills", "run", "write_file", "--args", '{"path": "a.txt", "content": "hello\\n"}')


def test_list_shows_builtin_skills(repo):
    entries = json.loads(repo.run_devskills("skills", "list", "--format", "json").stdout)
    assert {entry["name"]: entry["effect"] for entry in entries} == {
        **dict.fromkeys(["run_git", "run_command"], "read"),
        **dict.fromkeys(["read_file", "list_files", "search_files"], "read"),
        **dict.fromkeys(["describe_changes", "summarise_release", "diagnose"], "read"),
        "check_api": "read",
        **dict.fromkeys(["write_file", "run_steps"], "write"),
    }
    assert (
        "write_file(path, content, old_text) [write]" in repo.run_devskills("skills", "list").stdout
    )


def test_paths_are_relative_to_root_from_any_directory(repo):
    repo.write_files({"src/a.py": "x = 1\n"})
    args = ("skills", "run", "read_file", "--args", '{"path": "src/a.py"}')
    result = repo.run_subprocess(*args, cwd=repo.path / "src")
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\tx = 1\n", "")


@pytest.mark.parametrize(
    ("args", "status", "expected"),
    [("{path: 1}", "error", "not valid JSON"), ('{"path": "private/a"}', "denied", "secret file")],
)
def test_failure_exits_1_in_both_formats(repo, args, status, expected):
    repo.write_files({".devskills.toml": 'secret_paths = ["private/"]'})
    text = repo.run_devskills("skills", "run", "read_file", "--args", args)
    assert (text.returncode, text.stdout) == (1, "")
    assert text.stderr.startswith(f"{status}: ") and expected in text.stderr
    document = repo.run_devskills("skills", "run", "read_file", "--args", args, "--format", "json")
    assert (document.returncode, json.loads(document.stdout)["status"]) == (1, status)


def test_piped_stdin_cannot_confirm(repo):
    argv = [sys.executable, "-P", "-m", "devskills", *WRITE]
    result = subprocess.run(argv, cwd=repo.path, input=b"y\n", capture_output=True)
    assert result.returncode == 1 and b"--yes" in result.stderr
    assert not (repo.path / "a.txt").exists()


def test_yes_flag_confirms(repo):
    assert repo.run_devskills(*WRITE, "--yes").returncode == 0
    assert (repo.path / "a.txt").read_text() == "hello\n"


@pytest.mark.parametrize(("answer", "is_confirmed"), [("y", True), ("", False)])
def test_terminal_shows_preview_and_prompts(repo, answer, is_confirmed):
    with run_on_terminal(repo, *WRITE) as screen:
        assert "+hello" in screen.wait_for_text("[y/N]")
        assert not (repo.path / "a.txt").exists()
        screen.send_line(answer)
        status, _ = screen.wait_for_exit()
    assert (status == 0, (repo.path / "a.txt").exists()) == (is_confirmed, is_confirmed)
