import shutil

import pytest

from tests.support.hosts import GitHubServer, GitLabServer
from tests.support.model import build_error_response, build_narrative
from tests.support.terminal import run_on_terminal

SERVERS = {"gh": GitHubServer, "glab": GitLabServer}
for_each_host = pytest.mark.parametrize("host", SERVERS, indirect=True)


@pytest.fixture
def host(request, branch, monkeypatch):
    program = getattr(request, "param", "gh")
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    with SERVERS[program]() as server:
        for name, value in server.build_environment().items():
            monkeypatch.setenv(name, value)
        branch.add_remote("origin", {"main": "main", "topic": "HEAD"})
        branch.run_git("remote", "set-url", "origin", server.remote)
        yield server


def run_publish(branch, *args):
    result = branch.run_devskills("pr-describe", "--publish", "--yes", *args)
    assert result.returncode == 0, result.stderr
    return result


def push_commit(branch, message="feat!: shout", files=None):
    commit = branch.create_commit(message, files or {"shout.py": "x = 1\n" * 50})
    branch.run_git("update-ref", "refs/remotes/origin/topic", commit)


@for_each_host
def test_a_pull_request_is_created_then_updated_around_manual_text(branch, host):
    assert run_publish(branch).stdout == f"{host.page}\n"
    assert [host.pull[name] for name in ("title", "base", "head")] == [
        *("feat: greet by name", "main", "topic")
    ]
    assert "up to date" in run_publish(branch).stderr and host.writes == 1

    host.pull["body"] = f"Before  \n{host.pull['body']}\nAfter @me".replace("\n", "\r\n")
    push_commit(branch)
    run_publish(branch)

    assert host.pull["title"] == "feat!: shout" and "`shout.py`" in host.pull["body"]
    assert host.pull["body"].startswith("Before  \r\n") and "\r\nAfter @me" in host.pull["body"]
    assert host.pull["body"].count("`app.py` (") == 1


@for_each_host
def test_a_draft_stays_a_draft(branch, host):
    run_publish(branch, "--draft")
    push_commit(branch)
    run_publish(branch)
    title = host.pull["title"]
    assert title == "Draft: feat!: shout" or (host.pull["draft"] and title == "feat!: shout")


@for_each_host
def test_a_rejected_login_gets_a_hint(branch, host):
    host.is_logged_in = False
    result = branch.run_devskills("pr-describe", "--publish", "--yes", "--base", "main")
    assert result.returncode == 3 and "auth login`" in result.stderr
    assert result.stdout.startswith("feat: greet by name")


def test_a_changed_title_and_an_edited_section_survive(branch, host):
    run_publish(branch)
    host.pull["title"] = "My title"
    host.pull["body"] = host.pull["body"].replace("No test changed.", "I tried it by hand.")
    push_commit(branch)

    assert "(title, testing)" in run_publish(branch).stderr
    run_publish(branch)

    assert host.pull["title"] == "My title"
    assert "I tried it by hand." in host.pull["body"] and "BREAKING CHANGE" in host.pull["body"]
    run_publish(branch, "--overwrite")
    assert host.pull["title"] == "feat!: shout" and "by hand" not in host.pull["body"]


def test_a_manually_written_pull_request_is_only_appended_to(branch, host):
    host.pull = {"title": "Mine", "body": "My words", "base": "main", "head": "topic"}
    run_publish(branch)
    assert host.pull["title"] == "Mine" and host.pull["body"].startswith("My words\n\n<!-- ")
    assert "Greet by name." in host.pull["body"]


def test_a_merged_pull_request_is_not_updated(branch, host):
    host.pull = {"title": "Old", "body": "Old", "base": "main", "head": "topic", "state": "MERGED"}
    run_publish(branch)
    assert any(b"PullRequestCreate" in request.raw for request in host.requests)


def test_an_open_pull_requests_base_overrides_the_heuristic_unless_offline(branch, host):
    branch.run_git("switch", "--create", "child")
    branch.run_git(
        "update-ref", "refs/remotes/origin/child", branch.create_commit("fix: x", {"x.py": ""})
    )
    host.pull = {"title": "Both", "body": "", "base": "main", "head": "child"}

    assert branch.run_describe("--offline")["base"] == "origin/topic" and not host.requests
    assert branch.run_describe()["base_reason"] == "the open pull request targets it"
    host.is_logged_in = False
    assert branch.run_describe()["base"] == "origin/topic"


def test_a_forks_branch_goes_to_upstream(branch, host):
    branch.run_git("remote", "rename", "origin", "upstream")
    branch.run_git("update-ref", "-d", "refs/remotes/upstream/topic")
    branch.add_remote("origin", {"topic": "HEAD"})
    branch.run_git("remote", "set-url", "origin", "git@github.localhost:me/r.git")
    run_publish(branch)
    assert host.pull["head"] == "me:topic" and "up to date" in run_publish(branch).stderr


@pytest.mark.parametrize(("reply", "write_count"), [("y", 1), ("", 0)])
def test_a_terminal_shows_a_preview_and_asks(branch, host, reply, write_count):
    with run_on_terminal(branch, "pr-describe", "--publish") as screen:
        assert "Greet by name." in screen.wait_for_text("Open it against main? [y/N]")
        screen.send_line(reply)
        assert (screen.wait_for_exit()[0], host.writes) == (0, write_count)


def test_an_edit_during_the_preview_is_not_lost(branch, host):
    run_publish(branch)
    push_commit(branch)
    with run_on_terminal(branch, "pr-describe", "--publish") as screen:
        screen.wait_for_text("[y/N]")
        host.pull["body"] += "\nJust now"
        screen.send_line("y")
        assert screen.wait_for_exit()[0] == 3
    assert host.pull["body"].endswith("Just now")


def test_nothing_is_published_without_confirmation_or_before_a_push(branch, host):
    assert "--yes" in branch.run_subprocess("pr-describe", "--publish").stderr
    branch.create_commit("fix: later", {"later.py": ""})
    result = branch.run_devskills("pr-describe", "--publish", "--yes")
    assert result.returncode == 2 and "git push origin topic" in result.stderr
    assert not host.requests


def test_a_failing_model_does_not_replace_its_earlier_text(branch, host, model):
    model.set_responses(build_narrative(), build_error_response(401))
    run_publish(branch)
    push_commit(branch)
    assert branch.run_devskills("pr-describe", "--publish", "--yes").returncode == 3
    assert "Says hello." in host.pull["body"]


def test_the_hosts_tool_starts_no_program_of_the_repository(branch, host):
    branch.write_files({".git/monitor": "#!/bin/sh\ntouch .git/started\n"})
    branch.run_git("config", "core.fsmonitor", ".git/monitor")
    run_publish(branch)
    assert not (branch.path / ".git/started").exists()
    branch.run_git("status")
    assert (branch.path / ".git/started").exists()


def test_a_missing_key_does_not_replace_the_models_text(branch, host, model, monkeypatch):
    run_publish(branch)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    shutil.rmtree(branch.path / ".git/devskills/answers")  # as in another clone
    assert branch.run_devskills("pr-describe", "--publish", "--yes").returncode == 2
    assert "Says hello." in host.pull["body"]
    run_publish(branch, "--offline")
    assert "Says hello." not in host.pull["body"]


@for_each_host
def test_a_ci_job_updates_its_own_pull_request_from_a_merge_checkout(branch, host, monkeypatch):
    host.pull = {"title": "Mine", "body": "", "base": "main", "head": "topic"}
    variables = {"GITHUB_HEAD_REF": "topic", "GITHUB_REF": "refs/pull/1/merge"}
    if isinstance(host, GitLabServer):
        variables = {"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "topic", "CI_MERGE_REQUEST_IID": "1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    branch.run_git("switch", "--detach", "main")
    branch.run_git("merge", "--no-ff", "--no-edit", "topic")
    run_publish(branch)
    assert "Greet by name." in host.pull["body"]
