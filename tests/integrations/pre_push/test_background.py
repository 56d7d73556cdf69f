import threading

import pytest

from devskills.integrations.pre_push.store import HookStore, count_runs_today, reserve_run
from tests.support.model import build_error_response, build_narrative
from tests.support.pushing import wait_until
from tests.workspace.fake_secrets import generate_github_token


@pytest.fixture
def store(clone):
    return HookStore(clone.path / ".git")


@pytest.fixture
def release_response(model):
    """An event that blocks the model's response until it is set."""
    event = threading.Event()
    model.set_responses(lambda _: event.wait(60) and build_narrative())
    yield event
    event.set()


def run_worker(clone, *, in_process=True):
    """Run the background worker synchronously."""
    line = f"topic {clone.run_git('rev-parse', 'topic')} refs/heads/topic 0"
    run = clone.run_devskills if in_process else clone.run_subprocess
    assert run("hook", "refine", "origin", line).returncode == 0


def test_the_push_does_not_wait_and_pr_describe_does_not_ask_again(
    clone, model, store, release_response
):
    clone.install_hook("--with-model")
    result = clone.run_push()
    assert result.returncode == 0 and "in the background" in result.stdout

    wait_until(lambda: model.requests)
    threading.Timer(0.5, release_response.set).start()
    assert clone.run_describe()["source"] == "model" and len(model.requests) == 1
    wait_until(lambda: store.last_run)

    assert store.get_draft_path("topic").read_text().startswith("feat: greet people")
    assert clone.run_describe()["source"] == "model" and len(model.requests) == 1
    run_worker(clone)
    assert len(model.requests) == count_runs_today() == 1


def test_nothing_is_started_without_consent_or_for_a_secret(clone, model):
    clone.install_hook()
    assert "Claude" not in clone.run_push().stdout
    clone.install_hook("--with-model")
    clone.create_commit("chore: configure", {"config.py": generate_github_token()})
    result = clone.run_push()
    assert result.returncode and "Claude" not in result.stdout and not model.requests


@pytest.mark.parametrize("hook", [".git/hooks/pre-push", "../origin.git/hooks/pre-receive"])
def test_a_push_rejected_by_another_hook_sends_nothing(clone, model, store, user_settings, hook):
    user_settings("hook.deadline = 0.3")
    clone.write_files({hook: "#!/bin/sh\nexit 1\n"})
    clone.install_hook("--with-model")
    assert clone.run_push().returncode
    run_worker(clone)
    assert not (model.requests or count_runs_today() or store.last_run)


def test_the_daily_limit_applies_at_the_push_and_in_the_worker(clone, model, store, user_settings):
    user_settings("hook.daily_runs = 1")
    claim = reserve_run(1)
    clone.install_hook("--with-model")
    assert "daily run limit is reached" in clone.run_push().stdout
    run_worker(clone)
    assert "daily run limit is reached" in store.last_run and not model.requests

    claim.rename(claim.with_name("2001-01-01-0"))
    model.set_responses(build_error_response(401))
    run_worker(clone)
    assert len(model.requests) == count_runs_today() == 1
    assert "Runs today: 1. The last here: " in clone.run_devskills("hook", "status").stdout


def test_the_deadline_ends_the_process(clone, store, user_settings, release_response):
    user_settings("hook.deadline = 0.5")
    clone.run_git("push", "origin", "topic")
    run_worker(clone, in_process=False)
    assert "timed out after 0.5 s" in store.last_run


def test_two_runs_for_one_commit_make_one_request(clone, model, store, release_response):
    clone.run_git("push", "origin", "topic")
    first = threading.Thread(target=lambda: run_worker(clone, in_process=False))
    first.start()
    wait_until(lambda: model.requests)
    threading.Timer(0.5, release_response.set).start()
    run_worker(clone)
    first.join()
    assert len(model.requests) == 1


def test_a_late_answer_does_not_replace_the_draft_of_a_newer_push(clone, model, store):
    clone.run_git("push", "origin", "topic")

    def push_again_then_respond(_):
        clone.create_commit("feat: more", {"more.py": ""})
        clone.run_git("push", "origin", "topic")
        return build_narrative()

    model.set_responses(push_again_then_respond)
    run_worker(clone)
    assert "newer push" in store.last_run and not store.get_draft_path("topic").exists()
