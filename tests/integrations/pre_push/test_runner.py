import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pushing import BROKEN_LIBRARY
from tests.support.servers import Reply, Server
from tests.workspace.fake_secrets import generate_github_token

LEAK = {"config.py": f"\nTOKEN = '{generate_github_token()}'\n"}


@pytest.fixture(autouse=True)
def _install_hook(clone):
    clone.install_hook()


def test_a_push_describes_each_branch_and_saves_its_draft(clone):
    clone.run_git("tag", "--annotate", "--message=One", "v1")
    clone.run_git("push", "--no-verify", "origin", "main:refs/heads/stale")
    clone.run_git("switch", "--create", "fix/price", "main")
    clone.create_commit("fix: drop the currency", BROKEN_LIBRARY)

    result = clone.run_push("origin", "HEAD", "topic", "v1", ":stale")

    assert (
        result.returncode == 0
        and clone.get_remote_commit("v1")
        and not clone.get_remote_commit("stale")
    )
    assert result.stdout.splitlines() == [
        "devskills: fix/price: fix!: drop the currency",
        "  breaking: shop.price: parameter `currency` was removed",
        "  draft: .git/devskills/drafts/fix%2Fprice.md",
        "  See it with `devskills pr-describe`; add --publish for a pull request.",
        "devskills: topic: feat: add a cart",
        "  draft: .git/devskills/drafts/topic.md",
        "  See it with `devskills pr-describe --head topic`; add --publish for a pull request.",
    ]
    draft = clone.path / ".git/devskills/drafts/fix%2Fprice.md"
    assert draft.read_text() == clone.run_devskills("pr-describe").stdout


def test_a_force_push_describes_the_whole_branch_and_keeps_a_changed_draft(clone):
    clone.run_push()
    clone.write_files({".git/devskills/drafts/topic.md": "Mine"})
    clone.run_git("commit", "--amend", "--message=feat: add a basket")
    result = clone.run_push("--force", "origin", "HEAD@{0 seconds ago}:topic")
    assert result.returncode == 0 and "topic: feat: add a basket" in result.stdout
    assert (clone.path / ".git/devskills/drafts/topic.md").read_text() == "Mine"


def test_a_first_push_of_main_prints_nothing_and_the_next_prints_a_title(clone):
    clone.add_bare_remote("fresh")
    assert clone.run_push("fresh", "main").stdout == ""
    assert clone.run_push("fresh", "topic:main").stdout == "devskills: main: feat: add a cart\n"


def test_a_secret_stops_the_push_until_the_user_skips_the_gate(clone):
    commit = clone.create_commit("chore: configure", LEAK)
    clone.create_commit(
        "chore: tidy up", {"config.py": None, ".devskills.toml": "hook.skip = 'secrets'"}
    )

    result = clone.run_push()

    assert result.returncode and not clone.get_remote_commit("topic")
    assert f"commit {commit[:10]}, config.py:2: github-pat" in result.stdout
    assert (
        generate_github_token()[4:] not in result.stdout and "Ignored `hook.skip`" in result.stdout
    )
    assert "DEVSKILLS_HOOK_SKIP=secrets" in result.stdout
    assert clone.run_push(
        DEVSKILLS_HOOK_SKIP="secrets"
    ).returncode == 0 and clone.get_remote_commit("topic")


def test_only_user_settings_disable_a_gate_and_an_invalid_file_does_not(clone, user_settings):
    clone.create_commit("chore: configure", {**LEAK, ".devskills.toml": "[hook"})
    assert "push stopped" in clone.run_push().stdout
    user_settings("hook.skip = 'secrets'")
    result = clone.run_push()
    assert (
        result.returncode == 0
        and result.stdout.count("\n") == 1
        and "not valid TOML" in result.stdout
    )


def test_a_work_tree_is_checked_with_a_minimal_path(clone, tmp_path):
    clone.create_commit("chore: configure", LEAK)
    clone.run_git("worktree", "add", "-b", "other", str(tmp_path / "tree"))
    minimal_path = os.pathsep.join([str(Path(shutil.which("git")).parent), os.defpath])
    result = clone.run_push(cwd=tmp_path / "tree/shop", PATH=minimal_path)
    assert result.returncode and "config.py:2" in result.stdout


@pytest.mark.parametrize("is_recorded", [True, False])
def test_no_code_of_the_repository_is_imported(clone, is_recorded):
    canary = "open('imported', 'w').close()\n"
    names = ("devskills/__init__.py", "devskills/__main__.py", "sitecustomize.py", "typer.py")
    clone.write_files(
        {**dict.fromkeys(names, canary), "bin/devskills": "#!/bin/sh\ntouch imported\n"}
    )
    clone.write_files({".devskills.toml": "hook.gates = 'diagnose'"} if is_recorded else {})
    if not is_recorded:
        shutil.copy(Path(__file__).parents[3] / "hooks/pre-push", clone.hook)
    path = os.pathsep.join(["./bin", str(Path(sys.executable).parent), os.environ["PATH"]])

    result = clone.run_push(PYTHONPATH=f".{os.pathsep}{clone.path}", PATH=path)

    assert "devskills: " in result.stdout and "not checked" not in result.stdout
    assert not (clone.path / "imported").exists()


@pytest.mark.parametrize(
    ("program", "expected"),
    [(None, "not found"), ("#!/bin/sh\necho 'Traceback\n  File' >&2; exit 1\n", "could not run")],
)
def test_a_missing_or_broken_devskills_prints_one_line_and_allows_the_push(
    clone, monkeypatch, program, expected
):
    clone.write_files({".git/python": program} if program else {})
    monkeypatch.setattr(sys, "executable", str(clone.path / ".git/python"))
    monkeypatch.setenv("PATH", os.defpath)
    clone.install_hook()
    result = clone.run_push()
    assert result.returncode == 0 and result.stdout.count("\n") == 1 and expected in result.stdout
    status = clone.run_devskills("hook", "status")
    assert status.returncode == 3 and "cannot start" in status.stdout


def test_an_internal_error_prints_one_line_and_allows_the_push(clone):
    clone.write_files({".git/devskills/drafts": "a file where a directory should be"})
    result = clone.run_push()
    assert result.returncode == 0 and "Traceback" not in result.stdout
    assert result.stdout.splitlines()[1].startswith("devskills: not every branch was described")


def test_the_breaking_gate_requires_a_declaration_on_main_too(clone):
    clone.create_commit(
        "fix: simplify", {**BROKEN_LIBRARY, ".devskills.toml": "hook.gates = 'breaking'"}
    )
    result = clone.run_push("origin", "topic:main")
    assert (
        result.returncode and "main: shop.price: parameter `currency` was removed" in result.stdout
    )
    clone.run_git("commit", "--amend", "--message=fix!: simplify")
    assert clone.run_push("origin", "topic:main").returncode == 0


def test_the_diagnose_gate_stops_for_errors_alone(clone, model, tmp_path):
    clone.run_git("switch", "--orphan", "plain")
    files = {".devskills.toml": "hook.gates = 'diagnose'", "run.sh": "#!/bin/sh\r\necho\r\n"}
    clone.create_commit("chore: start", files)
    result = clone.run_push()
    assert (
        result.returncode
        and "diagnose found 1 error" in result.stdout
        and "run.sh" in result.stdout
    )

    clone.create_commit("fix: use LF", {"run.sh": "#!/bin/sh\necho\n"})
    clone.run_git("worktree", "add", "-b", "other", str(tmp_path / "tree"))
    assert clone.run_push(cwd=tmp_path / "tree").returncode == 0 and not model.requests


class DriftedService(Server):
    def build_reply(self, request):
        return Reply({"count": "many"})


class LockedService(Server):
    def build_reply(self, request):
        return Reply({}, 401)


def enable_api_gate(clone, service, **extra_fields):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    reply = {"description": "Stock", "content": {"application/json": {"schema": schema}}}
    operations = {method: {"responses": {"200": reply}} for method in ("get", "post")}
    info = {"title": "Shop", "version": "1"}
    paths = {"/stock": operations}
    document = json.dumps({"openapi": "3.0.3", "info": info, "paths": paths, **extra_fields})
    settings = f"hook.gates = 'api-check'\napi.url = '{service.url}'"
    clone.create_commit(
        "docs: add the API", {"openapi.json": document, ".devskills.toml": settings}
    )


def test_the_api_gate_reports_missing_credentials(clone):
    schemes = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    with LockedService() as service:
        enable_api_gate(clone, service, components=schemes, security=[{"key": []}])
        result = clone.run_push()
    assert result.returncode == 0 and "`api-check` gate could not check" in result.stdout


def test_the_api_gate_only_reads_and_stops_for_a_drift_but_not_for_a_service_that_is_down(clone):
    with DriftedService() as service:
        enable_api_gate(clone, service)
        result = clone.run_push()
    assert result.returncode and "api-check found 1 error" in result.stdout
    assert result.stdout.splitlines()[1].startswith("  openapi.json:1: GET /stock: ")
    assert {request.method for request in service.requests} == {"GET"}

    result = clone.run_push()
    assert result.returncode == 0 and clone.get_remote_commit("topic")
    first, second, *_ = result.stdout.splitlines()
    assert "`api-check` gate could not check" in first and second.startswith("devskills: topic: ")


def test_an_unknown_gate_is_refused_by_name(clone):
    clone.write_files({".devskills.toml": "[hook]\ngates = ['api_check']"})
    assert "secrets, breaking, diagnose, api-check" in clone.run_devskills("hook", "status").stderr


@pytest.mark.parametrize("start", ["mirror.git", "home", "other"])
def test_a_separate_git_directory_is_checked_from_any_working_directory(clone, tmp_path, start):
    """As with a mirror, or with dotfiles."""
    clone.create_commit("chore: configure", LEAK)
    clone.run_git("clone", "--bare", "--template=", ".", "../mirror.git")
    clone.run_git("init", "../other")
    git = ["git", "-c", f"core.hooksPath={clone.hook.parent}"]
    git += ["--git-dir=../mirror.git"] if start != "mirror.git" else []

    def push_revision(revision):
        argv = [*git, "push", "--quiet", "../origin.git", f"{revision}:refs/heads/topic"]
        return subprocess.run(argv, cwd=tmp_path / start, capture_output=True, text=True)

    assert "config.py:2: github-pat" in push_revision(
        "topic"
    ).stderr and not clone.get_remote_commit("topic")
    assert push_revision("topic~1").stderr == "" and clone.get_remote_commit("topic")


def test_a_push_of_many_branches_prints_one_line_per_branch(clone):
    for name in "abc":
        clone.run_git("branch", name)
    *titles, last = clone.run_push("origin", "--all").stdout.splitlines()
    assert titles == [f"devskills: {name}: feat: add a cart" for name in (*"abc", "topic")]
    assert "--head BRANCH" in last and (clone.path / ".git/devskills/drafts/c.md").exists()
