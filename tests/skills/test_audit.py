import json
import stat
import subprocess
import sys

import pytest

from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.definition import Effect, Schema, skill
from devskills.skills.registry import Registry
from devskills.workspace import audit_log
from devskills.workspace.root import Workspace
from tests.support.model import build_error_response, build_narrative, build_tool_calls
from tests.workspace.fake_secrets import generate_github_token

README = ("read_file", {"path": "README.md"})
FIRST_FORMAT = (
    '{"v":1,"time":"2027-01-04T10:00:00.5Z","run":"0a1b2c3d","command":"ask","root":"/r",'
    '"kind":"skill","name":"read_file","status":"ok","ms":2.5,"arguments":{"path":"a"},'
    '"output_bytes":30,"added_later":true}\n'
)
WRITER = """
import sys
from pathlib import Path
from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.registry import Registry
from devskills.workspace import audit_log
from devskills.workspace.root import Workspace
import os
audit_log.MAX_FILE_BYTES, audit_log.MAX_FILE_COUNT = 20_000, 1000
for _ in range(20):
    if not os.fork():
        registry = Registry(Workspace(Path.cwd()), BUILTIN_SKILLS)
        for line in range(1, 26):
            registry.call_skill("read_file", {"path": sys.argv[1], "start_line": line})
        os._exit(0)
for _ in range(20):
    assert os.wait()[1] == 0
"""


def read_log_text():
    return "".join(path.read_text() for path in sorted(audit_log.get_log_directory().iterdir()))


def read_log_entries():
    return [json.loads(line) for line in read_log_text().splitlines()]


def run_log_command(repo, *args):
    return json.loads(repo.run_devskills("log", *args, "--format", "json").stdout)


def test_log_shows_every_request_and_call(branch, model):
    branch.run_skill("list_files")
    model.set_responses(
        build_tool_calls(README),
        build_tool_calls(README, ("read_file", {"path": ".env"})),
        build_narrative(),
    )
    branch.run_describe()

    run = run_log_command(branch)
    assert [entry["kind"] for entry in run] == [
        "model",
        "skill",
        "model",
        "skill",
        "skill",
        "model",
    ]
    assert {entry["command"] for entry in run} == {"pr-describe"}
    text = branch.run_devskills("log").stdout
    assert 'read_file {"path": "README.md"} (from memory)' in text and "secret file" in text
    assert "Greeter" not in read_log_text()
    first, last = run_log_command(branch, "--runs")
    assert (first["command"], last["requests"], last["failures"]) == ("skills run", 3, 1)
    assert [entry["name"] for entry in run_log_command(branch, first["run"][:6])] == ["list_files"]
    stats = {entry["name"]: entry for entry in run_log_command(branch, "--stats")}
    assert [stats["read_file"][key] for key in ("calls", "failures", "from_memory")] == [3, 1, 1]
    assert (stats["claude-sonnet-5-6"]["tokens"], stats["list_files"]["tokens"]) == (3300, 6)
    assert "list_files" not in branch.run_devskills("log", "--stats", last["run"]).stdout


def test_failed_request_is_recorded(branch, model):
    model.set_responses(build_error_response(401))
    branch.run_devskills("pr-describe")
    [line] = read_log_entries()
    assert (line["kind"], line["status"]) == ("model", "error") and line["error"]


def test_chain_steps_and_confirmation_are_recorded(repo, call_skill):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    write = {"skill": "write_file", "args": {"path": "a", "content": "b"}}
    call_skill("run_steps", confirm=lambda *_: True, steps=[write])
    with pytest.raises(KeyboardInterrupt):
        call_skill("write_file", confirm=raise_interrupt, **write["args"])
    step, chain, stopped = read_log_entries()
    assert step["confirmed"] and step["in_chain"] and chain["arguments"] == {"steps": "[1 item]"}
    assert stopped["status"] == "stopped"


def test_concurrent_writers_lose_no_entry_during_rotation(repo):
    subprocess.run(
        [sys.executable, "-P", "-c", WRITER, generate_github_token()], cwd=repo.path, check=True
    )
    written = {(line["run"], line["arguments"]["start_line"]) for line in read_log_entries()}
    assert len(written) == len(read_log_entries()) == 500
    assert (
        len(list(audit_log.get_log_directory().iterdir())) > 3
        and generate_github_token() not in read_log_text()
    )


class PayloadArgs(Schema):
    payload: object


@skill(Effect.READ)
def raise_argument(workspace: Workspace, args: PayloadArgs) -> str:
    """Quote the argument in an error."""
    raise ValueError(args.payload)


@pytest.mark.parametrize(
    ("secret", "build_payload"),
    [
        (generate_github_token(), lambda value: {value: "x" * 250 + " " + value}),
        ("from-the-env-file-1", lambda value: f"grep {value}"),
        ("u7Hq2LmZ9xKd4R", lambda value: value),
        ("plainword", lambda value: {"db_password": value}),
        ("plainword", lambda value: ["mysql", "--password", value]),
        ("plainword", lambda value: [{"name": "X-Api-Key", "value": value}]),
        ("plainword", lambda value: f"https://me:{value}@example.invalid/"),
        ("plainword", lambda value: f"first line\n{value}"),
        ("9f8e7d6c5b4a39281706f5e4d3c2b1a0", lambda value: f"/hooks/{value}"),
    ],
)
def test_secret_is_redacted_from_arguments_and_error(repo, secret, build_payload):
    repo.write_files({".env": "API_TOKEN=from-the-env-file-1\nOTHER=u7Hq2LmZ9xKd4R\n"})
    Registry(Workspace(repo.path), [raise_argument]).call_skill(
        "raise_argument", {"payload": build_payload(secret)}
    )
    assert len(read_log_entries()) == 1 and secret not in read_log_text()


def test_written_content_is_omitted_and_commit_id_is_kept(branch, call_skill):
    call_skill("write_file", "denied", path=".env", content="plainword")
    call_skill("run_git", args=["show", commit := branch.run_git("rev-parse", "HEAD")])
    assert "plainword" not in read_log_text() and commit in read_log_text()


def test_log_is_private_and_bounded(repo, call_skill, monkeypatch):
    monkeypatch.setattr(audit_log, "MAX_FILE_BYTES", 1)
    for _ in range(12):
        call_skill("read_file", "error", path=["\ud800" + "word " * 50] * 30)
    files = sorted(audit_log.get_log_directory().iterdir())
    assert [path.name for path in files] == [f"audit-{number:06}.jsonl" for number in range(3, 13)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert stat.S_IMODE(files[0].parent.stat().st_mode) == 0o700
    assert files[0].stat().st_size < 1000


def test_unwritable_log_does_not_fail_command(branch):
    audit_log.get_log_directory().parent.parent.mkdir(parents=True)
    audit_log.get_log_directory().parent.write_text("a file instead of the directory")
    assert branch.run_skill("read_file", path="README.md")[0] == "ok"
    assert "cannot be written" in branch.run_devskills("log").stderr


def test_nothing_is_logged_without_calls_or_when_disabled(branch, user_settings):
    branch.run_describe("--offline")
    user_settings("[skills]\naudit = false")
    branch.run_skill("list_files")
    assert not audit_log.get_log_directory().exists()
    assert run_log_command(branch) == run_log_command(branch, "--stats") == []
    assert branch.run_devskills("log", "abc").returncode == 2


def test_reads_version_1_and_skips_corrupt_and_later_lines(repo):
    audit_log.get_log_directory().mkdir(parents=True)
    later = FIRST_FORMAT.replace('"v":1', '"v":2')
    text = FIRST_FORMAT[:90] + FIRST_FORMAT + later + "\0\0\n" + FIRST_FORMAT
    (audit_log.get_log_directory() / "audit-000001.jsonl").write_text(text)
    result = repo.run_devskills("log", "--stats", "--format", "json")
    [row] = json.loads(result.stdout)
    assert (row["calls"], row["ms"], row["tokens"]) == (2, 5, 20)
    assert "Skipped 3 lines" in result.stderr


def test_read_is_cached_only_in_copy_and_until_write(branch):
    registry = Registry(Workspace(branch.path), BUILTIN_SKILLS, lambda *_: True)
    cached_registry = registry.copy_with_cache()
    before = cached_registry.call_skill(*README)
    branch.write_files({"README.md": "Edited\n"})
    assert cached_registry.call_skill("read_file", {"start_line": 1, "path": "README.md"}) == before
    assert registry.call_skill(*README).output == "1\tEdited"
    step = {"skill": "write_file", "args": {"path": "other", "content": ""}}
    cached_registry.call_skill("run_steps", {"steps": [step]})
    assert cached_registry.call_skill(*README).output == "1\tEdited"


def test_non_cacheable_skill_runs_every_time(repo):
    numbers = iter("12")

    @skill(Effect.READ)
    def get_next_number(workspace: Workspace, args: Schema) -> str:
        """Return the next number."""
        return next(numbers)

    cached_registry = Registry(Workspace(repo.path), [get_next_number]).copy_with_cache()
    assert [cached_registry.call_skill("get_next_number", {}).output for _ in "12"] == ["1", "2"]


def test_secret_added_to_env_file_later_is_masked(repo):
    repo.write_files({"a.txt": "first-secret-1 second-secret-22\n"})
    registry = Registry(Workspace(repo.path), BUILTIN_SKILLS)
    outputs = []
    for content in (None, "A_TOKEN=first-secret-1", "A_TOKEN=second-secret-22"):
        repo.write_files({".env": content} if content else {})
        outputs.append(registry.call_skill("read_file", {"path": "a.txt"}).output)
    assert [output.count("[masked]") for output in outputs] == [0, 1, 2]
