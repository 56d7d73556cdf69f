import json
import re
import sys

import pytest

from tests.support.model import build_answer, build_error_response, build_tool_calls
from tests.support.terminal import run_on_terminal

FAILING_COMMAND = [sys.executable, "-c", "import sys; print('quite odd'); sys.exit(4)"]


@pytest.fixture
def healthy_repo(repo):
    repo.create_commit(
        "docs: start", {"README.md": "Hello\n", "config.yaml": "port: 8000\nworkers: 4\n"}
    )
    return repo


@pytest.fixture
def broken_repo(healthy_repo):
    healthy_repo.create_commit("feat: start", {"start.sh": "#!/bin/sh\r\necho started\r\n"})
    return healthy_repo


def build_review(**fields):
    return build_answer(**{"summary": "", "order": [], "further_findings": [], **fields})


def test_a_healthy_host_prints_a_short_summary_and_sends_no_request(healthy_repo, model):
    result = healthy_repo.run_devskills("diagnose")
    assert (result.returncode, model.requests) == (0, [])
    assert "checked: " in result.stdout and result.stdout.endswith("No problem found.\n")
    assert len(result.stdout.splitlines()) < 10


@pytest.mark.parametrize("name", ["text", "json", "markdown", "junit", "sarif"])
def test_an_error_sets_the_status_in_every_format(broken_repo, name):
    result = broken_repo.run_devskills("diagnose", "--format", name)
    assert result.returncode == 1 and "start.sh" in result.stdout


def test_a_finding_can_be_ignored_by_flag_or_setting(broken_repo):
    [finding] = broken_repo.run_diagnose()["findings"]
    assert broken_repo.run_diagnose("--ignore", finding["code"])["findings"] == []
    broken_repo.create_commit(
        "chore: ignore", {".devskills.toml": '[diagnose]\nignore = ["checkout.*"]\n'}
    )
    assert broken_repo.run_diagnose()["ignored"] == 1


def test_a_failing_command_is_echoed_and_reported_as_an_error(healthy_repo):
    result = healthy_repo.run_subprocess("diagnose", "--format", "json", "--", *FAILING_COMMAND)
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["code"]) == (1, "error.unexplained")
    assert "quite odd" in result.stderr and "status 4" in finding["message"]
    assert healthy_repo.run_diagnose("--", sys.executable, "-c", "print('Error')")["findings"] == []


def test_a_command_that_cannot_start_reports_its_cause(broken_repo):
    [finding] = broken_repo.run_diagnose("--", "./start.sh")["findings"]
    assert finding["location"]["path"] == "start.sh"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_coloured_log_is_read_to_its_end(healthy_repo, home, encoding):
    log = "noise\r\n" * 200_000 + "\x1b[31mlast words\x1b[0m\r\n"
    (home / "log").write_bytes(log.encode(encoding))
    [finding] = healthy_repo.run_diagnose("--error", str(home / "log"))["findings"]
    assert finding["evidence"].endswith("noise\nlast words")


@pytest.mark.parametrize(
    ("args", "hint"),
    [(["--error", "no.log"], "Ctrl-D"), (["--error", "-"], "2>&1"), (["--fix"], "--yes")],
)
def test_a_usage_error_includes_a_hint(healthy_repo, args, hint):
    result = healthy_repo.run_subprocess("diagnose", *args)
    assert result.returncode == 2 and hint in result.stderr


def test_markdown_masks_secrets_and_the_home_directory(healthy_repo, home):
    token = "ghp" + "_" + "a1B2" * 9
    (home / "log").write_text(f"odd: {home}/project {token}\n")
    markdown = healthy_repo.run_devskills(
        "diagnose", "--format", "markdown", "--error", str(home / "log")
    ).stdout
    assert "odd: ~/project [masked]" in markdown


RANDOM = "aB3" * 8


@pytest.mark.parametrize(
    ("files", "log"),
    [
        ({"api/go.mod": "", "api/.env": f"API_SECRET={RANDOM}"}, RANDOM),
        ({".env": "DB=postgres://u:aB3-aB3-aB3@db.invalid/d"}, "aB3-aB3-aB3"),
        ({".env": f"HOOK=https://h.invalid/services/{RANDOM}"}, RANDOM),
        ({".npmrc": f"//r.invalid/:_authToken={RANDOM}"}, RANDOM),
        ({}, f"git+https://{RANDOM}:x-oauth-basic@g.invalid/a.git"),
        ({}, f"https://{RANDOM}@g.invalid/a.tgz?token={RANDOM}"),
    ],
)
@pytest.mark.parametrize("option", ["--format=markdown", "--show-request"])
def test_a_secret_that_a_log_repeats_is_masked(healthy_repo, home, files, log, option):
    healthy_repo.write_files({".gitignore": ".env\n.npmrc\n", **files})
    (home / "log").write_text(f"Rejected {log}\n")
    output = healthy_repo.run_devskills("diagnose", option, "--error", str(home / "log")).stdout
    assert "Rejected" in output and "aB3" not in output


def test_a_driver_specific_dsn_is_not_reported(healthy_repo):
    env = "A_URL=sqlite://:memory:\nB_URL=mysql://u:p@tcp(db.invalid:3306)/d\n"
    healthy_repo.write_files({".gitignore": ".env\n", ".env": env})
    assert [
        finding["code"]
        for finding in healthy_repo.run_diagnose()["findings"]
        if "url" in finding["code"]
    ] == []


def test_a_committed_symlink_to_a_private_file_is_not_read(healthy_repo, home):
    (home / "private").write_text("hidden-words\n")
    for name in (".ruby-version", ".env.example"):
        (healthy_repo.path / name).symlink_to(home / "private")
    healthy_repo.create_commit("chore: link")
    result = healthy_repo.run_devskills("diagnose", "--fix", "--yes")
    assert "hidden-words" not in result.stdout and not (healthy_repo.path / ".env").exists()


def test_tracked_files_in_node_modules_prevent_an_automatic_install(healthy_repo):
    manifest = json.dumps({"name": "a", "dependencies": {"y": "file:y"}})
    files = {"package.json": manifest, "y/package.json": "{}", "node_modules/mine/index.js": "1"}
    healthy_repo.create_commit("feat: start", files)
    result = healthy_repo.run_devskills("diagnose", "--fix", "--yes")
    assert "[node." in result.stdout and "Running" not in result.stderr


@pytest.mark.parametrize(("reply", "status"), [("y", 0), ("n", 1)])
def test_fix_previews_confirms_runs_and_repeats_the_checks(broken_repo, reply, status):
    with run_on_terminal(broken_repo, "diagnose", "--fix") as screen:
        assert "start.sh" in screen.wait_for_text("Run it? [y/N]")
        screen.send_line(reply)
        exit_status, output = screen.wait_for_exit()
    assert exit_status == status and ("Fixed: " in output) == (reply == "y")
    assert (b"\r" in (broken_repo.path / "start.sh").read_bytes()) == (reply == "n")


def test_the_model_explains_an_uncommitted_change_and_its_quotes_are_checked(healthy_repo, model):
    healthy_repo.write_files({"config.yaml": "port: 8000\nworkers: 0\n"})
    proposal = {"message": "No worker starts.", "path": "config.yaml", "advice": "Raise it."}
    proposed = [{**proposal, "quote": "workers: 0"}, {**proposal, "quote": "threads: 0"}]
    model.set_responses(
        build_review(summary="It is `workers`. Or `made_up`.", further_findings=proposed)
    )

    report = healthy_repo.run_diagnose()

    assert "+workers: 0" in model.bodies[0]["messages"][0]["content"]
    [added] = [finding for finding in report["findings"] if finding["source"] == "model"]
    assert (added["severity"], added["fix"]["command"]) == ("warning", None)
    assert added["location"] == {"path": "config.yaml", "line": 2}
    assert report["summary"] == "It is `workers`."


def test_the_model_orders_the_findings_and_removes_none(broken_repo, model):
    local = [
        finding["code"]
        for finding in broken_repo.run_diagnose("--offline", "--", *FAILING_COMMAND)["findings"]
    ]
    model.set_responses(build_review(order=[99, 2]))
    assert [
        finding["code"] for finding in broken_repo.run_diagnose("--", *FAILING_COMMAND)["findings"]
    ] == local[::-1]
    assert len(local) == 2


def test_a_note_triggers_a_review_with_read_only_tools(healthy_repo, model):
    model.set_responses(
        build_tool_calls(("run_command", {"argv": ["which", "git"]})),
        build_review(summary="Unsure."),
    )
    assert healthy_repo.run_diagnose("--note", "It is slow.")["summary"] == "Unsure."
    first, second = model.bodies
    assert "write_file" not in {tool["name"] for tool in first["tools"]}
    assert re.search(r"/git\b", second["messages"][-1]["content"][0]["content"])


def test_a_model_error_preserves_the_findings(broken_repo, model):
    model.set_responses(build_error_response(401))
    result = broken_repo.run_devskills("diagnose")
    assert result.returncode == 3 and "start.sh" in result.stdout


def test_an_unexplained_error_quotes_the_error_line_and_not_the_stack(healthy_repo, home):
    (home / "log").write_text("start\nRangeError: too odd\n" + "    at somewhere\n" * 9 + "Bye\n")
    [finding] = healthy_repo.run_diagnose("--error", str(home / "log"))["findings"]
    assert finding["evidence"] == "RangeError: too odd"


def test_the_request_has_the_command_the_packages_and_ignored_entries(healthy_repo):
    installed = {"node_modules/ms/package.json": '{"name": "ms", "version": "2.1.3"}'}
    manifest = {"package.json": '{"dependencies": {"ms": "*"}}'}
    healthy_repo.write_files(
        {".gitignore": "node_modules\n.env\n", ".env": "", **manifest, **installed}
    )
    request = json.loads(
        healthy_repo.run_devskills("diagnose", "--show-request", "--", *FAILING_COMMAND).stdout
    )
    content = request["messages"][0]["content"]
    assert (
        "failed with status 4" in content
        and "`ms` 2.1.3" in content
        and " node_modules/ " in content
    )


def test_a_deep_traceback_keeps_the_projects_own_frames_for_the_model(healthy_repo, home):
    deep = '  File "/v/site-packages/web/core.py", line 1, in call\n    return inner()\n' * 400
    project_frame = '  File "shop/views.py", line 7, in home\n'
    (home / "log").write_text(f"{deep}{project_frame}{deep}ValueError: odd\n")
    output = healthy_repo.run_devskills(
        "diagnose", "--show-request", "--error", str(home / "log")
    ).stdout
    assert "shop/views.py" in output and output.count("web/core.py") == 4


def test_a_quote_from_a_patch_is_found_in_its_file(healthy_repo, model):
    healthy_repo.write_files({"config.yaml": "port: 8000\nworkers:\n  count: 0\n"})
    proposal = {
        "message": "None start.",
        "quote": "+  count: 0",
        "path": "config.yaml",
        "advice": "",
    }
    model.set_responses(build_review(further_findings=[proposal]))
    assert healthy_repo.run_diagnose()["findings"][-1]["location"] == {
        "path": "config.yaml",
        "line": 3,
    }
