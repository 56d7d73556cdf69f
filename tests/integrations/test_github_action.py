import json
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.support.github_runner import run_action
from tests.support.hosts import GitHubServer
from tests.support.model import KEY, build_error_response
from tests.support.tools import PROJECT, require_program

MALICIOUS_BRANCH = "-x/$(touch${IFS}hacked)`id`;\"'|&#<b>"
MALICIOUS_TITLE = '"; touch hacked; $(touch hacked) ##[error]forged <img src=x> @all'
LIBRARY = {
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
    "shop/__init__.py": "def tax(amount, rounding): ...\n",
}


@pytest.fixture
def pull(repo):
    """Check out a pull request as GitHub does, and return its event."""

    def check_out_pull(name="topic", message="fix: round", source="o/r", files=None):
        repo.start_branch(LIBRARY, "work")
        head = repo.create_commit(message, files or {"shop/__init__.py": "def tax(amount): ...\n"})
        repo.run_git("switch", "main")
        repo.create_commit("docs: meanwhile", {"meanwhile.md": "Not of this pull request.\n"})
        repo.add_remote("origin", {"main": "main"} | ({name: head} if source == "o/r" else {}))
        repo.run_git("remote", "set-url", "origin", GitHubServer.remote)
        repo.run_git("switch", "--detach")
        repo.run_git("merge", "--no-ff", "--message", f"Merge {head} into main", head)
        repo.run_git("update-ref", "refs/remotes/pull/1/merge", "HEAD")
        repo.run_git("branch", "--delete", "--force", "main", "work")
        refs = {
            "head": {"ref": name, "sha": head, "repo": source and {"full_name": source}},
            "base": {"ref": "main", "repo": {"full_name": "o/r"}},
        }
        return {"pull_request": {"number": 1, "state": "open", "title": MALICIOUS_TITLE, **refs}}

    return check_out_pull


@pytest.fixture
def action(repo, tmp_path):
    return lambda event, **inputs: run_action(repo.path, tmp_path, event, **inputs)


@pytest.fixture
def github(monkeypatch):
    require_program("gh")
    with GitHubServer() as server:
        for name, value in server.build_environment().items():
            if name not in ("GH_HOST", "GH_TOKEN"):  # the action must set these
                monkeypatch.setenv(name, value)
        server.pull = {
            "title": MALICIOUS_TITLE,
            "body": "My words",
            "base": "main",
            "head": "topic",
        }
        yield server


@pytest.mark.parametrize("name", [MALICIOUS_BRANCH, "123"])
def test_malicious_names_are_escaped_and_the_pull_request_is_updated(
    name, pull, action, github, repo
):
    canary = "open('hacked', 'w')\n"
    files = dict.fromkeys(("devskills/__init__.py", "json.py", "sitecustomize.py"), canary)
    files["shop/__init__.py"] = "def tax(amount): ...\n"
    message = f"fix: {MALICIOUS_TITLE}\n\n```\n::error::forged\n::add-mask::a\n```"
    github.pull["head"] = name

    result = action(pull(name, message, files=files), update_pr="true")

    assert result.status == 0, result.log
    assert "::error::forged" in result.log and not repo.run_git("status", "--porcelain")
    [(level, properties, text)] = result.commands
    assert (level, properties["file"]) == ("warning", "shop/__init__.py") and "`rounding`" in text
    assert "touch hacked" in result.summary and "<img" not in result.summary
    assert json.loads(Path(result.outputs["json"]).read_text())["head"] == name
    assert (github.writes, github.pull["title"]) == (1, MALICIOUS_TITLE)
    assert github.pull["body"].startswith("My words\n") and "`rounding`" in github.pull["body"]
    assert "meanwhile" not in github.pull["body"] + result.summary
    assert {request.headers["authorization"] for request in github.requests} == {"token job-token"}


def test_one_request_serves_the_summary_and_the_update(pull, action, github, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    result = action(pull(), update_pr="true", anthropic_api_key=KEY)
    assert "Says hello." in result.summary and "Says hello." in github.pull["body"]
    assert len(model.bodies) == 1


@pytest.mark.parametrize("source", ["stranger/r", None])
def test_a_fork_gets_the_local_result_in_the_summary(source, pull, action, github, model):
    result = action(pull("main", source=source), update_pr="true", anthropic_api_key=KEY)
    assert result.status == 0 and not model.requests and not github.requests
    assert "from a fork" in result.summary and "# fix!: round" in result.summary


def test_an_old_run_does_not_replace_a_newer_description(pull, action, github, repo):
    event = pull()
    newer = repo.run_git("commit-tree", "-p", "origin/topic", "-m", "fix: more", "HEAD^{tree}")
    repo.run_git("update-ref", "refs/remotes/origin/topic", newer)
    result = action(event, update_pr="true")
    assert (result.status, github.writes) == (0, 0) and "pushed again" in result.summary


def test_a_closed_pull_request_is_not_recreated(pull, action, github):
    github.pull["state"] = "CLOSED"
    result = action(pull(), update_pr="true")
    assert github.writes == 0 and "no longer open" in result.summary


def test_dependabots_pull_request_is_only_summarised(pull, action, github, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTOR", "dependabot[bot]")
    result = action(pull(), update_pr="true")
    assert result.status == 0 and not github.requests and "# fix!: round" in result.summary


def test_a_shallow_checkout_gets_a_fetch_depth_hint(pull, repo, tmp_path):
    event = pull()
    repo.run_git("clone", "--depth=1", repo.path.as_uri(), str(tmp_path / "shallow"))
    result = run_action(tmp_path / "shallow", tmp_path, event)
    assert result.status == 2 and "fetch-depth: 0" in result.commands[0][2]


def test_a_model_error_is_reported_with_the_local_result(pull, action, model):
    model.set_responses(build_error_response(401))
    result = action(pull())
    assert result.status == 3 and "# fix!: round" in result.summary
    assert result.commands[0][0] == "error" and KEY not in result.log


def test_findings_become_annotations_and_the_summary(repo, action):
    path = "a,b:c 100%0A.py"
    repo.create_commit("chore: start", {path: "a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> other\n"})

    result = action({}, command="diagnose")

    [(level, properties, text)] = result.commands
    assert (result.status, level, properties["file"], properties["line"]) == (1, "error", path, "2")
    assert "\nfix: " in text
    assert (
        result.summary.partition("### What")[0]
        in repo.run_devskills("diagnose", "--format=markdown").stdout
    )


@pytest.mark.parametrize("is_local", [True, False])
def test_api_check_annotates_each_cause_once(is_local, repo, action, drifted_service):
    spec = "openapi.json" if is_local else f"{drifted_service.url}/openapi.json"
    args = f"{spec} --url {drifted_service.url}"

    result = action({}, command="api-check", args=args)

    request_count = len(drifted_service.requests)
    [(level, properties, text)] = result.commands
    assert (result.status, level) == (1, "error") and "GET /cats, GET /dogs" in text
    assert properties.get("file") == ("openapi.json" if is_local else None)
    direct = repo.run_devskills("api-check", *args.split(), "--format=markdown")
    assert result.summary.partition("### What")[0] in direct.stdout
    assert len(drifted_service.requests) == 2 * request_count


def test_a_diagnosed_command_gets_no_token_and_cannot_emit_workflow_commands(repo, action):
    result = action({}, command="diagnose", args="-- sh -c 'env; printf ::warning::forged'")
    assert "GITHUB_OUTPUT=" in result.log and "job-token" not in result.log
    assert "::warning::forged" in result.log
    assert "warning" not in [level for level, _, _ in result.commands]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": "ask"}, "pr-describe, diagnose, api-check"),
        ({"args": "--note it's"}, "cannot be split"),
        ({"args": "--format=markdown"}, "contains --format"),
    ],
)
def test_a_bad_input_is_an_annotation_with_its_fix(inputs, cause, action):
    result = action({}, **inputs)
    [(level, _, text)] = result.commands
    assert (result.status, level) == (2, "error") and cause in text


def test_the_gitlab_example_describes_a_detached_checkout(branch, monkeypatch):
    script = yaml.safe_load((PROJECT / "hooks/gitlab-ci.yml").read_text())["describe"]["script"]
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", branch.run_git("rev-parse", "main"))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=":")
    branch.run_git("switch", "--detach")
    branch.run_git("branch", "--delete", "--force", "main", "topic")
    subprocess.run(["sh", "-ec", script[-1]], cwd=branch.path, check=True)
    assert (branch.path / "description.md").read_text().startswith("feat: greet by name\n")


@pytest.mark.parametrize(
    "command",
    [
        "check-jsonschema --builtin-schema vendor.github-actions action.yml",
        "check-jsonschema --builtin-schema vendor.github-workflows hooks/github-workflow.yml",
        "check-jsonschema --builtin-schema vendor.gitlab-ci hooks/gitlab-ci.yml",
        "zizmor --offline --persona=pedantic action.yml",
    ],
)
def test_the_files_pass_their_linters(command):
    program, *args = command.split()
    result = subprocess.run(
        [require_program(program), *args], cwd=PROJECT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
