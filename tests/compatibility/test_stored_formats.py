"""Files that earlier commits wrote or accepted must still work. Never edit or regenerate them.

Each directory is named after its commit. Only absolute paths were replaced. `settings.json` and
`audit_stats.json` are that commit's own reading of the files next to them.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from devskills.settings import load_configuration
from devskills.workspace.audit_log import get_log_directory
from tests.support.hosts import GitHubServer
from tests.support.pushing import create_clone
from tests.support.servers import Reply, Server
from tests.support.tools import require_program
from tests.workspace.fake_secrets import generate_github_token

FIXTURES = Path(__file__).parent
RELEASE = FIXTURES / "58f0df6"  # the earlier commit has no api-check, audit log or hook
for_each_commit = pytest.mark.parametrize(
    "fixtures", [FIXTURES / "bb38b99", RELEASE], ids=lambda path: path.name
)


def select_keys(actual, expected):
    """Return `actual` without the keys, at any depth, that were added after `expected`."""
    if not (isinstance(actual, dict) and isinstance(expected, dict)):
        return actual
    return {key: select_keys(actual[key], expected[key]) for key in expected if key in actual}


class UsersServer(Server):
    """Violates `openapi.yaml` in the five ways that `baseline.json` records."""

    def build_reply(self, request):
        return Reply([{"id": "7", "role": "guest", "email": None, "age": 3}])


@for_each_commit
def test_settings_resolve_to_the_same_values(repo, user_settings, fixtures):
    user_settings((fixtures / "user.toml").read_text())
    shutil.copy(fixtures / "repository.toml", repo.path / ".devskills.toml")
    expected = json.loads((fixtures / "settings.json").read_text())

    configuration = load_configuration(repo.path)

    assert configuration.notices == ()
    assert select_keys(configuration.settings.model_dump(), expected) == expected


@for_each_commit
def test_saved_edit_is_used(branch, fixtures):
    shutil.copytree(fixtures / "edits", branch.path / ".git/devskills/edits")
    [path] = (fixtures / "edits").iterdir()

    report = branch.run_describe()

    assert report["source"] == "edited"
    assert f"{report['title']}\n\n{report['body']}\n" == path.read_text()


@for_each_commit
def test_pull_request_update_replaces_only_generated_sections(branch, monkeypatch, fixtures):
    require_program("gh")
    pull = json.loads((fixtures / "pull_request.json").read_text())
    pull["body"] = pull["body"].replace("No test changed.", "Tested manually.") + "\n\nSee #1."
    branch.create_commit("feat!: shout", {"shout.py": "x = 1\n" * 50})
    with GitHubServer() as server:
        for name, value in server.build_environment().items():
            monkeypatch.setenv(name, value)
        branch.add_remote("origin", {"main": "main", "topic": "HEAD"})
        branch.run_git("remote", "set-url", "origin", server.remote)
        server.pull = pull

        result = branch.run_devskills("pr-describe", "--publish", "--yes")

    assert result.returncode == 0, result.stderr
    title, body = server.pull["title"], server.pull["body"]
    assert title == "feat!: shout"
    assert (body.count("`shout.py` ("), body.count("devskills:begin changes")) == (1, 1)
    for expected in ("Requested by support.", "Tested manually.", "See #1."):
        assert expected in body


def test_baseline_suppresses_every_recorded_finding(repo):
    shutil.copy(RELEASE / "openapi.yaml", repo.path)
    with UsersServer() as server:
        args = ("api-check", "--url", server.url, "--format", "json")
        before = json.loads(repo.run_devskills(*args).stdout)
        shutil.copy(RELEASE / "baseline.json", repo.path / ".devskills-baseline.json")
        after = json.loads(repo.run_devskills(*args).stdout)

    assert (len(before["findings"]), before["ignored"]) == (5, 0)
    assert (after["findings"], after["ignored"]) == ([], 5)


def test_audit_log_gives_the_same_statistics_and_accepts_new_entries(branch):
    get_log_directory().mkdir(parents=True)
    shutil.copy(RELEASE / "audit-000001.jsonl", get_log_directory())

    statistics = branch.run_devskills("log", "--stats", "--format", "json")
    branch.run_skill("list_files")
    runs = json.loads(branch.run_devskills("log", "--runs", "--format", "json").stdout)

    assert statistics.stderr == ""
    assert json.loads(statistics.stdout) == json.loads((RELEASE / "audit_stats.json").read_text())
    counts = [(run["command"], run["requests"], run["calls"]) for run in runs]
    assert sorted(counts) == [("pr-describe", 3, 3), ("skills run", 0, 1), ("skills run", 0, 2)]


@pytest.fixture
def hooked_clone(tmp_path):
    """A clone with the released hook script, installed over the user's previous hook."""
    clone = create_clone(tmp_path.resolve() / "clone")
    script = (RELEASE / "pre-push").read_text().replace("/missing/bin/python", sys.executable)
    previous = "#!/bin/sh\necho previous hook\n"
    clone.write_files(
        {".git/hooks/pre-push": script, ".git/hooks.before-devskills/pre-push": previous}
    )
    return clone


def test_installed_hook_describes_push_and_runs_previous_hook(hooked_clone):
    result = hooked_clone.run_push()

    assert result.returncode == 0, result.stdout
    assert "topic: feat: add a cart" in result.stdout
    assert result.stdout.endswith("previous hook\n")


def test_installed_hook_blocks_secret(hooked_clone):
    hooked_clone.create_commit("feat: log in", {"login.py": f'login("{generate_github_token()}")'})

    result = hooked_clone.run_push()

    assert result.returncode == 1 and "login.py:1" in result.stdout
    assert hooked_clone.get_remote_commit("refs/heads/topic") == ""


def test_uninstall_restores_previous_hook(hooked_clone):
    assert hooked_clone.run_devskills("hook", "uninstall").returncode == 0

    assert hooked_clone.hook.read_text() == "#!/bin/sh\necho previous hook\n"
    assert os.access(hooked_clone.hook, os.X_OK)
    assert [path.name for path in hooked_clone.hook.parent.iterdir()] == ["pre-push"]
