import json
import shutil
import socket
import ssl
import subprocess
import time
from dataclasses import replace

import pytest

from tests.support.model import KEY, ModelServer, build_error_response, build_narrative
from tests.support.servers import Reply


def run_failing_describe(branch):
    """Assert the local fallback result and exit status 3, and return stderr."""
    result = branch.run_devskills("pr-describe", "--format", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["title"], report["source"]) == (
        *(3, "feat: greet by name", "local"),
    )
    assert KEY not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("reply", "cause", "hint", "request_count"),
    [
        (
            build_error_response(401, f"bad {KEY}"),
            "rejected the key from ANTHROPIC_API_KEY",
            "Create a key",
            1,
        ),
        (
            build_error_response(400, "Your credit balance is too low"),
            "out of credit",
            "Add credit",
            1,
        ),
        (build_error_response(403), "may not use", "another key", 1),
        (build_error_response(404, "model: old"), "retired or unknown", "--model", 1),
        (build_error_response(400, "prompt is too long"), "too large", "max_tokens", 1),
        (build_error_response(429, retry_after="3600"), "rate limit", "in 3600 s", 1),
        (build_error_response(529, retry_after="0.01"), "down or overloaded", "few minutes", 3),
        (Reply("<h1>Blocked</h1>", 403), "proxy or firewall", "HTTPS_PROXY", 1),
        (Reply("<h1>Not here</h1>", 404), "no Messages API", "ANTHROPIC_BASE_URL", 1),
        (Reply("<h1>Log in</h1>"), "did not answer as the Messages API", "login page", 1),
        (Reply({"choices": []}), "did not answer as the Messages API", "ANTHROPIC_BASE_URL", 1),
    ],
)
def test_each_api_error_has_its_own_message(branch, model, reply, cause, hint, request_count):
    model.set_responses(reply)
    stderr = run_failing_describe(branch)
    assert cause in stderr and hint in stderr
    assert len(model.requests) == request_count


def test_retries_after_rate_limit_delay(branch, model):
    times = []
    replies = [build_error_response(429, retry_after="0.7"), build_narrative()]
    model.set_responses(lambda _: times.append(time.monotonic()) or replies.pop(0))

    assert branch.run_describe()["source"] == "model"
    assert times[1] - times[0] >= 0.7


def test_retries_truncated_response(branch, model):
    model.set_responses(
        replace(build_narrative(summary="Lost."), is_truncated=True),
        build_narrative(summary="Kept."),
    )
    assert branch.run_describe()["body"].startswith("Kept.")


def test_unreachable_host_is_named(branch, model, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://me:hunter2@{address}")
        stderr = run_failing_describe(branch)
    assert f"Could not reach {address}" in stderr and "hunter2" not in stderr


def test_proxy_rejection_is_named(branch, model, monkeypatch):
    model.set_responses(Reply("Who are you?", 407))
    monkeypatch.setenv("HTTPS_PROXY", model.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url.replace("http:", "https:"))

    assert "through the proxy" in run_failing_describe(branch)
    assert [request.method for request in model.requests] == ["CONNECT"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_untrusted_certificate_is_named_and_hint_fixes_it(branch, model, monkeypatch, tmp_path):
    certificate, key = tmp_path / "root.crt", tmp_path / "root.key"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.replace("http:", "https:"))

    with server:
        stderr = run_failing_describe(branch)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        report = branch.run_describe()

    assert "certificate" in stderr and "SSL_CERT_FILE" in stderr
    assert report["source"] == "model"
