import json
import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

from devskills.errors import InputError
from devskills.integrations.editor import resolve_locations
from devskills.integrations.shortcuts import SHORTCUTS, find_shortcut
from devskills.reports.model import Finding, Location, Report, Severity
from devskills.reports.renderers.text import render_text
from tests.support.terminal import run_in_tmux
from tests.support.tools import PROJECT, require_program

CONFLICT = "a = 1\n<<<<<<< HEAD\nb = 1\n=======\nb = 2\n>>>>>>> other\n"
DRIVER = """
vim.g.mapleader = ","
dofile(arg[1])
vim.cmd.edit(arg[2])
local messages = {}
vim.notify = function(text) table.insert(messages, text) end
vim.api.nvim_feedkeys(arg[3], "x", false)
assert(vim.wait(30000, function() return #messages == 2 end))
local result = { messages = messages[2], yanked = vim.fn.getreg('"') }
if #vim.fn.getqflist() > 0 then
  vim.cmd("silent cfirst")
  result.location = { vim.api.nvim_buf_get_name(0), vim.fn.line("."), vim.fn.getqflist()[1].type }
end
io.stdout:write(vim.json.encode(result))
"""


@pytest.fixture
def conflicted_file(branch):
    branch.create_commit("fix: merge", {"it's here/a b.py": CONFLICT})
    return branch.path / "it's here/a b.py"


@pytest.fixture
def minimal_env(monkeypatch, tmp_path):
    """The minimal environment of an editor that was started from the desktop."""
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/git").symlink_to(shutil.which("git"))
    return {**os.environ, "PATH": str(tmp_path / "bare")}


@pytest.fixture
def neovim(render_shortcut, tmp_path, branch):
    def send_keys(keys, env=None):
        (tmp_path / "plugin.lua").write_text(render_shortcut("nvim"))
        (tmp_path / "driver.lua").write_text(DRIVER)
        command = [
            require_program("nvim"),
            "--clean",
            "--headless",
            "-n",
            "-l",
            "driver.lua",
            "plugin.lua",
        ]
        command += [branch.path / "app.py", keys]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=env, timeout=60))

    return send_keys


def parse_documents(text):
    return [json.loads(document) for document in re.split(r"(?m)(?:^//.*\n)+", text)[1:]]


def read_stdout(command, directory, env=None):
    return subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True).stdout


def test_neovim_copies_the_description(neovim, branch, clipboard):
    assert neovim(",Dp")["messages"].endswith("Copied: feat: greet by name")
    assert clipboard.read_text() == branch.run_devskills("pr-describe").stdout


def test_neovim_yanks_it_where_there_is_no_clipboard(neovim, minimal_env):
    assert neovim(",Dp", minimal_env)["yanked"].startswith("feat: greet by name\n")


def test_neovim_jumps_to_a_finding(neovim, conflicted_file, minimal_env):
    assert neovim(",Dd", minimal_env)["location"] == [str(conflicted_file), 2, "e"]


def test_neovim_shows_why_a_command_failed(neovim):
    result = neovim(":Devskills pr-describe --base nope\r")
    assert "`nope` is not a branch" in result["messages"] and not result["yanked"]


def test_the_vscode_matcher_parses_real_output_from_any_directory(
    render_shortcut, conflicted_file, branch, minimal_env
):
    file, keys = parse_documents(render_shortcut("vscode"))
    tasks = {task["label"]: task for task in file["tasks"]}
    assert [key["args"] for key in keys] == list(tasks)
    task = tasks["devskills: diagnose"]
    pattern = task["problemMatcher"]["pattern"]

    output = read_stdout([task["command"], *task["args"]], conflicted_file.parent, minimal_env)

    [match] = re.finditer(pattern["regexp"], output, re.MULTILINE)
    assert [match[pattern[part]] for part in ("file", "line", "severity", "code")] == [
        *(str(conflicted_file), "2", "error", branch.run_diagnose()["findings"][0]["code"])
    ]


def test_api_checks_findings_open_the_document(render_shortcut, branch, drifted_service, neovim):
    task = parse_documents(render_shortcut("vscode"))[0]["tasks"][2]
    pattern = re.compile(task["problemMatcher"]["pattern"]["regexp"], re.MULTILINE)
    [match] = pattern.finditer(branch.run_devskills(*task["args"]).stdout)
    assert match[1] == str(branch.path / "openapi.json")

    remote = branch.run_devskills(*task["args"], f"{drifted_service.url}/openapi.json").stdout
    assert remote.startswith(drifted_service.url) and not pattern.search(remote)
    assert neovim(",Da")["location"] == [match[1], int(match[2]), "e"]


def test_the_clipboard_outlives_a_tasks_terminal(render_shortcut, branch, clipboard):
    require_program("tmux")
    task = parse_documents(render_shortcut("vscode"))[0]["tasks"][0]
    with run_in_tmux(branch.path, "sleep", "60") as pane:
        pane.run_tmux("new-window", "-c", branch.path, task["command"], *task["args"])
        assert clipboard.read_text().startswith("feat: greet by name\n")


def test_a_display_error_is_reported_as_no_clipboard(branch, clipboard):
    Path(shutil.which("xclip")).write_text('#!/bin/sh\necho "Error: Can\'t open display" >&2\n')
    assert "No clipboard" in branch.run_devskills("pr-describe", "--copy").stderr


@pytest.mark.parametrize("name", ["bash", "fish"])
def test_zeds_task_runs_in_the_users_shell(name, program, conflicted_file, branch, minimal_env):
    shell = require_program(name)
    word = '"$argv[1]"' if name == "fish" else '"$0"'
    tasks, keymap = parse_documents(
        read_stdout([shell, "-c", f"{word} shortcut zed; true", program], "/")
    )
    bound = [action[1]["task_name"] for action in keymap[0]["bindings"].values()]
    assert bound == [task["label"] for task in tasks]
    output = read_stdout([shell, "-c", tasks[1]["command"]], branch.path, minimal_env)
    assert output.startswith(f"{conflicted_file}:2:1: error: ")


def test_the_steps_for_jetbrains_give_the_absolute_paths_that_it_links(
    render_shortcut, conflicted_file, branch
):
    steps = render_shortcut("PyCharm")
    program = re.search(r"Program: +(.*)", steps)[1]
    arguments = re.search(r"devskills diagnose +(.*)", steps)[1].split()
    assert read_stdout([program, *arguments], branch.path).startswith(f"{conflicted_file}:2:1: ")


def test_findings_on_one_line_get_a_column_each():
    findings = [
        Finding(code="a.b", severity=Severity.ERROR, message=text, location=Location("f", 3))
        for text in "xy"
    ]
    text = resolve_locations(render_text(Report("diagnose", findings)), Path("/root"))
    assert re.findall(r"/root/f:3:(\d)", text) == ["1", "2"]


def test_problems_ignores_an_inactive_environment(repo):
    repo.create_commit("chore: start", {"requirements.txt": "left-pad\n", ".gitignore": ".venv\n"})
    venv.create(repo.path / ".venv", symlinks=True)
    [packages] = repo.path.glob(".venv/lib/*/site-packages")
    metadata = "Metadata-Version: 2.1\nName: left-pad\nVersion: 1\n"
    repo.write_files({packages / "left_pad-1.dist-info/METADATA": metadata})
    assert "environment-inactive" in repo.run_devskills("diagnose").stdout
    assert "No problem found" in repo.run_devskills("problems", "diagnose").stdout


def test_an_editor_shortcut_recommends_api_key_command(repo, user_settings):
    assert "api_key_command" in repo.run_devskills("shortcut", "cursor").stderr
    user_settings('api_key_command = ["pass", "show", "claude"]')
    assert not repo.run_devskills("shortcut", "VS Code").stderr


def test_a_path_that_the_editor_would_expand_is_refused():
    with pytest.raises(InputError, match="as a variable"):
        find_shortcut("vscode").render_snippet(Path("/a/${command:x}/devskills"))


def test_every_name_is_completed_and_an_unknown_one_is_rejected(repo):
    assert repo.run_devskills("complete", "--", "devskills shortcut ").stdout.split() == list(
        SHORTCUTS
    )
    result = repo.run_devskills("shortcut", "ed")
    assert (result.returncode, result.stdout) == (2, "") and "neovim" in result.stderr


def test_the_hooks_directory_links_to_every_template():
    for name in (name for shortcut in SHORTCUTS.values() for name in shortcut.templates):
        template = PROJECT / "devskills/integrations/shortcuts/templates" / name
        assert (PROJECT / "hooks" / name).samefile(template)
