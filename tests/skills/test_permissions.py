import json

import pytest

from devskills.app.registry import build_registry
from devskills.settings import Settings, get_user_settings_path
from devskills.workspace.root import Workspace
from tests.support.model import build_narrative, build_tool_calls
from tests.workspace.fake_secrets import generate_github_token

WRITE = {"path": "a.txt", "content": "a\n"}
CHECK = '#!/bin/sh\necho "ran $* key=$ANTHROPIC_API_KEY db=$DB"; echo late >&2; touch ran\n'


def run_explain(repo, name, arguments=None):
    options = () if arguments is None else ("--args", json.dumps(arguments))
    result = repo.run_devskills("skills", "explain", name, *options, "--format", "json")
    explanation = json.loads(result.stdout)
    assert result.returncode == (explanation["outcome"] == "refused")
    return explanation["outcome"], "\n".join(explanation["reasons"])


@pytest.mark.parametrize(
    ("rules", "outcome"),
    [
        ("", "asks"),
        ('allow = ["write_file"]', "allowed"),
        ('allow = "write_*"\nask = ["*"]', "asks"),
        ('allow = ["write_file"]\ndeny = ["write_file"]', "refused"),
        ('allow = ["write_file"]\ndeny = ["*"]', "allowed"),
        ('allow = ["*"]\ndeny = ["Write_File"]', "refused"),
    ],
)
def test_explain_agrees_with_actual_permission(repo, user_settings, rules, outcome):
    user_settings(f"[skills]\n{rules}")
    assert run_explain(repo, "write_file", WRITE)[0] == outcome
    assert not (repo.path / "a.txt").exists()
    assert (repo.run_skill("write_file", **WRITE)[0] == "ok") == (outcome == "allowed")
    assert (repo.run_skill("write_file", "--yes", **WRITE)[0] == "ok") == (outcome != "refused")


@pytest.mark.parametrize(
    ("name", "arguments", "outcome", "expected"),
    [
        ("read_file", None, "allowed", "it is read-only"),
        ("read_file", {"path": ".env"}, "refused", "secret file"),
        ("read_file", {"file": "a"}, "refused", "Invalid arguments"),
        ("list_files", {"path": ".."}, "refused", "outside"),
        ("search_files", {"pattern": "(?=a)"}, "refused", "Invalid regular expression"),
        ("run_git", {"args": ["log", "-3"]}, "allowed", "--max-count=3"),
        ("run_git", {"args": ["show", "HEAD:.env"]}, "refused", "secret file"),
        ("run_command", {"argv": ["git", "diff", "--output=x"]}, "refused", "`--output`"),
        ("run_command", {"argv": ["pytest"]}, "refused", "`skills.commands`"),
        ("run_steps", {"steps": [{"skill": "write_file", "args": WRITE}]}, "asks", "+a"),
        ("run_steps", {"steps": [{"skill": "list_files"}, {"skill": "x"}]}, "refused", "step 2"),
        ("teleport", None, "refused", "no skill named"),
    ],
)
def test_explain_runs_the_guards(branch, name, arguments, outcome, expected):
    branch.create_commit("chore: leak", {".env": "A=b\n"})
    actual_outcome, reasons = run_explain(branch, name, arguments)
    assert actual_outcome == outcome and expected in reasons


@pytest.mark.parametrize("key", ["deny", "ask"])
def test_rule_applies_in_chain_and_through_run_command(branch, user_settings, key):
    user_settings(f'[skills]\n{key} = ["run_git"]')
    step = {"skill": "run_git", "args": {"args": ["status"]}}
    assert branch.run_skill("run_steps", steps=[step])[0] == "denied"
    assert branch.run_skill("run_command", argv=["git", "status"])[0] == "denied"


def test_denied_skill_is_neither_sent_to_model_nor_run(branch, model, user_settings):
    user_settings('[skills]\ndeny = ["read_file"]')
    model.set_responses(build_tool_calls(("read_file", {"path": "app.py"})), build_narrative())
    branch.run_describe()
    first, second = model.bodies
    assert "read_file" not in [tool["name"] for tool in first["tools"]]
    assert "skills.deny" in second["messages"][-1]["content"][0]["content"]


def test_repository_can_only_deny(repo, user_settings):
    user_settings('[skills]\ndeny = ["run_git"]')
    table = '[skills]\nallow = ["write_file"]\ncommands = ["make"]\ndeny = ["list_files"]'
    repo.write_files({".devskills.toml": table})
    entries = repo.list_skills()
    assert "run_project_command" not in entries and entries["write_file"]["permission"] == "ask"
    assert [name for name in entries if not entries[name]["offered"]] == ["run_git", "list_files"]


def test_allow_rule_does_not_disable_guards(repo, user_settings):
    user_settings('[skills]\nallow = ["*"]')
    repo.write_files({"a.txt": generate_github_token()})
    assert repo.run_skill("write_file", path="a.txt", content="[masked]")[0] == "denied"


@pytest.mark.parametrize("path", ["config.toml", "skills/new.py"])
def test_model_cannot_write_user_settings(repo, monkeypatch, path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(repo.path / "config"))
    monkeypatch.setenv("HOME", str(repo.path))
    target = get_user_settings_path().parent / path
    assert repo.run_skill("write_file", "--yes", path=str(target), content="")[0] == "denied"


def test_misspelled_rule_is_reported(repo, user_settings):
    user_settings('[skills]\ndeny = ["write-file"]')
    assert "Did you mean write_file?" in repo.run_devskills("skills", "list").stderr


@pytest.mark.parametrize(
    "line",
    [
        'deny = ["read_file, write_file"]',
        'commands = ["make lint && make test"]',
        'commands = ["CI=1 pytest"]',
        'commands = ["NAME --help"]',
        'commands = ["pytest \'open"]',
    ],
)
def test_invalid_skills_setting_is_rejected(repo, user_settings, line):
    user_settings(f"[skills]\n{line}")
    result = repo.run_devskills("skills", "list")
    assert result.returncode == 2 and f"skills.{line.split()[0]}" in result.stderr


@pytest.fixture
def project(repo, user_settings):
    repo.write_files({"check": CHECK, "tests/a.py": "", "-rf": "", "CC=x": "", ".env": "A=b"})
    user_settings(
        '[skills]\ncommands = ["./check PATH", "./check -k \'a or b\' NAME"]\n'
        'pass_variables = ["DB"]\ncommand_timeout = 1\nallow = ["run_command"]'
    )
    return repo


def test_listed_command_needs_confirmation_and_gets_no_keys(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "short")
    monkeypatch.setenv("DB", "local")
    argv = ["./check", "tests/a.py::test_one"]
    assert project.run_skill("run_project_command", argv=argv)[0] == "denied"
    assert project.run_skill("run_command", "--yes", argv=argv)[0] == "denied"
    assert not (project.path / "ran").exists()
    assert project.run_skill("run_project_command", "--yes", argv=argv) == (
        "ok",
        "ran tests/a.py::test_one key= db=local\nlate",
    )
    assert (project.path / "ran").exists()


@pytest.mark.parametrize(
    "args", [[], ["-rf"], ["CC=x"], [".env"], [".."], ["absent"], ["tests", "tests"], [""]]
)
def test_unlisted_arguments_are_denied(project, args):
    assert project.run_skill("run_project_command", "--yes", argv=["./check", *args])[0] == "denied"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo first; seq 100000; echo 1 failed; exit 1", ["first", "1 failed [exit status 1]"]),
        ("echo begun; sleep 30", ["after 1 s", "begun"]),
    ],
)
def test_failing_command_keeps_both_ends_of_output(project, script, expected):
    project.write_files({"check": f"#!/bin/sh\n{script}\n"})
    argv = ["./check", "-k", "a or b", "unit"]
    status, output = project.run_skill("run_project_command", "--yes", argv=argv)
    assert status == "error" and all(word in output for word in expected)


def test_read_only_run_denies_allowed_writes(project):
    settings = Settings(skills={"commands": ["./check"], "allow": ["*"]})
    registry = build_registry(Workspace(project.path), settings, read_only=True)
    assert {skill.effect for skill in registry.skills.values()} == {"read"}
    step = {"skill": "run_project_command", "args": {"argv": ["./check"]}}
    assert "read-only" in registry.call_skill("run_steps", {"steps": [step]}).output
