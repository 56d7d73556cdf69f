import os

from tests.workspace.fake_secrets import generate_random_text


def test_git_status_keeps_leading_space(branch, call_skill):
    branch.write_files({"app.py": "changed\n"})
    assert call_skill("run_git", args=["status", "--porcelain"]) == " M app.py"


def test_no_match_is_ok_and_unknown_revision_is_error(branch, call_skill):
    assert call_skill("run_git", args=["grep", "absent"]) == "[exit status 1]"
    assert "unknown revision" in call_skill("run_git", "error", args=["log", "absent"])


def test_denial_lists_allowed_arguments(call_skill):
    assert "--oneline" in call_skill("run_git", "denied", args=["log", "--output=x"])
    assert "`pip list`" in call_skill("run_command", "denied", argv=["pip", "install", "x"])


def test_password_in_remote_url_is_masked(repo, call_skill):
    repo.run_git(
        "remote", "add", "origin", f"https://me:{generate_random_text(12)}@example.invalid/a.git"
    )
    output = call_skill("run_command", argv=["git", "remote", "get-url", "origin"])
    assert output == "https://me:[masked]@example.invalid/a.git"


def test_failing_program_reports_both_streams_and_status(repo, call_skill, monkeypatch):
    repo.write_files(
        {"../bin/node": "#!/bin/sh\nprintf '\\033[31mout\\r\\n'; echo err >&2; exit 4\n"}
    )
    monkeypatch.setenv("PATH", str(repo.path.parent / "bin"), prepend=os.pathsep)
    assert call_skill("run_command", "error", argv=["node", "-v"]) == "out\nerr [exit status 4]"
