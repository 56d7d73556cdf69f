import gzip
import itertools
import shutil
import socket
import ssl
import subprocess
import time

import pytest

from tests.support.api import (
    BEARER,
    INTEGER,
    STRING,
    TOKEN,
    ApiServer,
    build_body,
    build_error,
    build_object,
    build_param,
)
from tests.support.servers import Reply


def add_three_operations(api, handler):
    for name in "abc":
        api.add_operation(f"GET /{name}", build_object(), handler)


def test_unreachable_service_produces_one_error(api):
    add_three_operations(api, {})
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        result = api.run_cli("--url", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
    assert (result.returncode, result.stdout, result.stderr.count("error:")) == (3, "", 1)


@pytest.mark.parametrize(
    ("handler", "status", "expected_text"),
    [
        (Reply("Bad Gateway", 502), 3, "502"),
        (build_error("none", 404), 2, "base URL"),
        (Reply("<html>"), 2, "HTML page"),
        (Reply("", 301, {"location": "https://localhost/"}), 2, "https://localhost/"),
        (Reply({}, 429, {"retry-after": "3600"}), 3, "3600 s"),
    ],
)
def test_failure_of_every_route_produces_one_error(api, handler, status, expected_text):
    add_three_operations(api, handler)
    result = api.run_cli()
    assert (result.returncode, result.stdout) == (status, "")
    assert expected_text in result.stderr


def test_service_that_stops_responding_is_an_outage(api):
    for number in range(12):
        api.add_operation(
            f"GET /{number}", {}, lambda _: api.closing.wait() if api.requests[1:] else {}
        )
    assert api.run_cli("--timeout", "0.2", "--rate", "50").returncode == 3


def test_429_is_retried_after_its_delay(api):
    times = []

    def record_time(_):
        times.append(time.monotonic())
        return {} if times[1:] else Reply({}, 429, {"retry-after": "0.2"})

    api.add_operation("GET /a", build_object(), record_time)
    assert api.run_check().statuses == {"GET /a": "passed"}
    assert times[1] - times[0] >= 0.2


def test_rate_limits_the_requests(api):
    add_three_operations(api, {})
    started = time.monotonic()
    assert api.run_check("--rate", "10").json["requests"] == len(api.requests) == 3
    assert time.monotonic() - started >= 0.2


def test_unbounded_and_stalled_responses_time_out(api):
    def generate_chunks(delay):
        return (time.sleep(delay) or b"1," * 50_000 for _ in itertools.count())

    api.add_operation("GET /flood", {}, lambda _: Reply(generate_chunks(0)))
    api.add_operation("GET /drip", {}, lambda _: Reply(generate_chunks(0.05)))
    api.add_operation("GET /silent", {}, lambda _: api.closing.wait())
    events = {"200": {"description": "", "content": {"text/event-stream": {}}}}

    def serve_stream(_):
        return Reply(generate_chunks(0.05), headers={"content-type": "text/event-stream"})

    api.add_operation("GET /events", None, serve_stream, responses=events)
    check = api.run_check("--timeout", "0.7")
    assert check.codes == []
    assert [*check.statuses.values()] == ["skipped", "skipped", "skipped", "passed"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_custom_ca_and_client_certificate_are_used(repo, tmp_path):
    pem, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    context.load_cert_chain(pem, key)
    context.verify_mode = ssl.CERT_REQUIRED
    api = ApiServer(repo)
    api.socket = context.wrap_socket(api.socket, server_side=True)
    api.url = api.url.replace("http", "https")
    with api:
        api.add_operation("GET /a", build_object(), {})
        assert "--ca-file" in api.run_cli().stderr
        assert api.run_cli("--ca-file", pem).returncode == 3
        check = api.run_check("--ca-file", pem, "--client-cert", pem, "--client-key", key)
    assert check.statuses == {"GET /a": "passed"}


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("media_type", ["application/json", "multipart/form-data"])
def test_curl_command_sends_the_same_request(secured_api, media_type, monkeypatch, tmp_path):
    metacharacters = "@x'\"$(touch pwned)`;!"
    text = STRING | {"example": metacharacters}
    inputs = [
        build_param(location, text, location, required=True)
        for location in ("query", "header", "cookie")
    ]
    fields = build_object(
        "text", "file", "n", text=text, file=text | {"format": "binary"}, n=INTEGER
    )
    secured_api.add_operation(
        "POST /notes",
        {},
        Reply({}, 500),
        parameters=inputs,
        requestBody=build_body(fields, media_type),
    )
    line = secured_api.run_check(*BEARER, "--allow-writes").only_finding["reproduce"]
    monkeypatch.setenv("AUTHORIZATION", f"Bearer {TOKEN}")
    subprocess.run(["sh", "-c", line], cwd=tmp_path, check=True, capture_output=True)
    original, replayed = secured_api.requests[0], secured_api.requests[-1]
    names = ("header", "cookie", "authorization", "accept")
    assert (replayed.path, *map(replayed.headers.get, names)) == (
        original.path,
        *map(original.headers.get, names),
    )
    assert (
        replayed.raw == original.raw
        or replayed.raw.count(metacharacters.encode())
        == original.raw.count(metacharacters.encode())
        == 2
    )
    assert not (tmp_path / "pwned").exists()


def test_compressed_response_is_decoded(api):
    api.add_operation(
        "GET /a", INTEGER, Reply(gzip.compress(b"{}"), headers={"content-encoding": "gzip"})
    )
    assert api.run_check().codes == ["body-type"]


def test_proxy_is_used_for_a_remote_host(api, monkeypatch):
    monkeypatch.setenv("http_proxy", api.url.replace("//", "//ada:p%40ss@"))
    api.add_operation("GET /a", {}, None)
    api.handlers["GET http://api.invalid/a"] = {}
    assert api.run_check("--url", "http://api.invalid").statuses == {"GET /a": "passed"}
    assert api.requests[0].headers["proxy-authorization"] == "Basic YWRhOnBAc3M="
