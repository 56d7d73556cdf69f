import json
import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.model import KEY, build_error_response, build_narrative, build_tool_calls
from tests.support.servers import Reply
from tests.support.terminal import run_on_terminal


def list_imported_modules(branch, monkeypatch, *args):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = branch.run_subprocess(*args)
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))


def test_help_loads_no_heavy_library(branch, monkeypatch):
    loaded = list_imported_modules(branch, monkeypatch, "--help")
    assert "typer" in loaded and loaded.isdisjoint({"anthropic", "git", "pydantic", "rich"})


def test_a_run_loads_no_other_command(branch, monkeypatch):
    monkeypatch.setenv("PYTHONVERBOSE", "1")
    stderr = branch.run_subprocess("-C", ".", "pr-describe", "--offline").stderr
    loaded = set(re.findall(r"^import '([\w.]+)'", stderr, re.MULTILINE))
    assert {"devskills.cli.commands.pr_describe", "pydantic"} <= loaded
    assert loaded.isdisjoint({"devskills.cli.commands.diagnose", "gitdb.db"})
    assert loaded.isdisjoint({"devskills.agent.agent", "devskills.skills.registry"})


def test_a_users_command_does_not_inherit_the_pydantic_setting(branch):
    script = 'echo "plugins: ${PYDANTIC_DISABLE_PLUGINS-unset}"'
    result = branch.run_subprocess("diagnose", "--offline", "--", "sh", "-c", script)
    assert "plugins: unset" in result.stderr


@pytest.mark.parametrize(
    "args", [["pr-describe", "--offline"], ["release-summary", "--offline"], ["skills", "list"]]
)
def test_an_offline_run_does_not_import_the_agent(branch, monkeypatch, args):
    monkeypatch.setenv("PYTHONVERBOSE", "1")
    stderr = branch.run_subprocess(*args).stderr
    modules = re.findall(r"^import '(devskills\.(?:agent\.\w+|pipeline))'", stderr, re.MULTILINE)
    assert modules == ["devskills.pipeline"]


def test_a_small_change_does_not_import_gitpython(branch, monkeypatch):
    branch.create_commit("build: package it", {"package.json": '{"name": "greeter"}'})
    loaded = list_imported_modules(branch, monkeypatch, "pr-describe", "--offline")
    assert "typer" in loaded and "git" not in loaded


@pytest.mark.parametrize(
    "args", [["pr-describe", "--offline"], ["pr-describe", "--show-request"], ["skills", "list"]]
)
def test_the_sdk_is_not_loaded_without_a_model_call(branch, model, monkeypatch, args):
    loaded = list_imported_modules(branch, monkeypatch, *args)
    assert "typer" in loaded and "anthropic" not in loaded and not model.requests


def test_the_sdk_is_not_loaded_for_a_saved_answer(branch, model, monkeypatch):
    assert "anthropic" in list_imported_modules(branch, monkeypatch, "pr-describe")
    assert "anthropic" not in list_imported_modules(branch, monkeypatch, "pr-describe")


def test_show_request_prints_exactly_what_is_sent(branch, model):
    output = json.loads(branch.run_devskills("pr-describe", "--show-request").stdout)
    branch.run_describe()
    assert model.bodies == [output]


def test_a_terminal_shows_progress_then_tokens_cost_and_time(branch, model):
    is_displayed = threading.Event()
    model.set_responses(
        build_tool_calls(("list_files", {})), lambda _: is_displayed.wait(30) and build_narrative()
    )

    with run_on_terminal(branch, "pr-describe") as screen:
        screen.wait_for_text("Asking claude-sonnet-5-6")
        is_displayed.set()
        status, output = screen.wait_for_exit()

    assert status == 0 and "feat: greet people" in output
    assert re.search(r"2 requests, 2,000 tokens in and 200 out, about \$0\.006, \d+\.\d s", output)


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_wait_for_the_model(branch, model, signal_number, status):
    is_requested = threading.Event()
    model.set_responses(
        lambda _: is_requested.set() or (model.closing.wait() and build_narrative())
    )

    with run_on_terminal(branch, "pr-describe") as screen:
        assert is_requested.wait(30)
        screen.process.send_signal(signal_number)
        exit_status, output = screen.wait_for_exit()

    assert exit_status == status and "Traceback" not in output


def test_a_closed_pipe_is_not_an_error(branch):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-P", "-m", "devskills", "pr-describe", "--offline"]
    result = subprocess.run(command, cwd=branch.path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.returncode == 0 and b"rror" not in result.stderr


def test_output_is_utf8_in_any_locale(branch, monkeypatch):
    branch.create_commit("feat!: add Größe and 説明", {"new.py": "x = 1\n"})
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Größe and 説明" in branch.run_subprocess("pr-describe").stdout


def test_a_missing_git_is_bad_input(branch, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = branch.run_subprocess("pr-describe")
    assert result.returncode == 2 and "git was not found" in result.stderr


def test_a_directory_outside_any_repository_is_bad_input(branch, home):
    result = branch.run_subprocess("pr-describe", cwd=home)
    assert result.returncode == 2 and "git init" in result.stderr


def run_status(branch, *args):
    result = branch.run_devskills("status", "--format", "json", *args)
    assert KEY not in result.stdout
    report = json.loads(result.stdout)
    return result.returncode, {check["name"]: check for check in report["checks"]}, report


def test_status_shows_the_source_of_each_setting(branch, monkeypatch, user_settings):
    user_settings('effort = "low"')
    branch.write_files({".devskills.toml": '[pr]\nbase = "develop"\n'})
    monkeypatch.setenv("DEVSKILLS_TIMEOUT", "5")

    status, checks, report = run_status(branch, "--model", "other")

    sources = {
        setting["key"]: setting["source"].rpartition("/")[2] for setting in report["settings"]
    }
    assert [sources[key] for key in ("model", "timeout", "pr.base", "effort", "max_steps")] == [
        *("the command line", "$DEVSKILLS_TIMEOUT", ".devskills.toml", "config.toml", "default")
    ]
    assert (status, checks["git"]["state"], checks["key"]["state"]) == (0, "ok", "off")


def test_status_reports_a_models_retirement_date(branch, model):
    model.set_responses(
        Reply({"id": "m", "lifecycle": "deprecated", "retires_at": "2031-02-03T00:00:00Z"})
    )
    status, checks, _ = run_status(branch)
    assert (status, checks["model"]["detail"]) == (
        0,
        "claude-sonnet-5-6, which retires on 2031-02-03",
    )


def test_status_sends_a_message_if_models_are_not_listed(branch, model):
    model.set_responses(build_error_response(404), build_narrative())
    assert run_status(branch)[0] == 0
    assert model.bodies[0]["max_tokens"] == 1


def test_status_fails_with_a_bad_key(branch, model):
    model.set_responses(build_error_response(401))
    status, checks, _ = run_status(branch)
    assert status == 3 and "rejected the key" in checks["model"]["detail"]
