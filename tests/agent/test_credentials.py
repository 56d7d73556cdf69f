import json
import sys

import pytest

from tests.support.model import KEY


def test_sends_no_request_without_key(branch, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    result = branch.run_devskills("pr-describe")
    assert (result.returncode, model.requests) == (0, [])
    assert "No API key" in result.stderr


def test_key_in_repository_env_file_is_reported_but_not_used(branch, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    branch.write_files({".env": f"export ANTHROPIC_API_KEY={KEY}\r\n"})

    result = branch.run_devskills("pr-describe")

    assert ".env contains ANTHROPIC_API_KEY" in result.stderr and KEY not in result.stderr
    assert not model.requests


def test_token_with_trailing_cr_is_accepted(branch, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", f"{KEY}\r")
    branch.run_describe()
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_quoted_key_is_rejected_with_explanation(branch, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"“{KEY}”")
    result = branch.run_devskills("pr-describe")
    assert (result.returncode, model.requests) == (3, [])
    assert "contains a quote" in result.stderr


@pytest.mark.parametrize(
    ("program", "status"), [(f"print('{KEY}\\nuser: me')", 0), (f"print('{KEY}'); exit(1)", 3)]
)
def test_reads_key_from_command(branch, model, monkeypatch, user_settings, program, status):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    user_settings(f"api_key_command = {json.dumps([sys.executable, '-c', program])}")

    result = branch.run_devskills("pr-describe")

    assert result.returncode == status and KEY not in result.stderr
    authorizations = [request.headers["authorization"] for request in model.requests]
    assert authorizations == ([] if status else [f"Bearer {KEY}"])
