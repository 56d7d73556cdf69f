import base64
import sys

import pytest

from tests.support.api import (
    BEARER,
    INTEGER,
    STRING,
    TOKEN,
    ApiServer,
    build_error,
    build_object,
    build_response,
    require_auth,
)
from tests.support.servers import Reply

LOGIN_PAGE = Reply("", 302, {"location": "/accounts/login?next=/"})


@pytest.mark.parametrize(
    ("security", "handler", "codes"),
    [
        ([{"token": []}], require_auth({}), []),
        ([{"token": []}], {}, ["auth-not-enforced"]),
        (
            [{"token": []}],
            lambda request: {} if "authorization" in request.headers else build_error("", 401),
            ["auth-not-verified"],
        ),
        ([], require_auth({}), ["auth-undocumented"]),
        ([{}, {"token": []}], require_auth({}), ["auth-undocumented"]),
        ([{}, {"token": []}], {}, []),
        *(
            (
                [{"token": []}],
                lambda request, other=other: (
                    {} if TOKEN in request.headers.get("authorization", "") else other
                ),
                [],
            )
            for other in (
                LOGIN_PAGE,
                Reply("<form>"),
                build_error("", 404),
                {"error": "not_authed"},
            )
        ),
    ],
)
def test_security_is_checked_in_both_directions(secured_api, security, handler, codes):
    secured_api.add_operation("GET /thing", build_object(), handler, security=security)
    assert secured_api.run_check(*BEARER).codes == codes


@pytest.mark.parametrize(
    ("documented", "sent", "codes"), [(401, 403, ["auth-status"]), (403, 401, [])]
)
def test_missing_credentials_require_the_documented_401(secured_api, documented, sent, codes):
    responses = {"200": build_response({}), str(documented): build_response()}

    def handle_request(request):
        return {} if TOKEN in request.headers.get("authorization", "") else build_error("", sent)

    secured_api.add_operation("GET /a", None, handle_request, responses=responses)
    assert secured_api.run_check(*BEARER).codes == codes


def test_accepted_undocumented_scheme_is_reported(secured_api):
    secured_api.schemes["key"] = {"type": "apiKey", "in": "header", "name": "X-Key"}
    secured_api.add_operation(
        "GET /a",
        {},
        lambda request: (
            {} if request.headers.get("x-key") == "k-12345678" else require_auth({})(request)
        ),
    )
    assert secured_api.run_check(*BEARER, "-H", "X-Key: k-12345678").codes == [
        "auth-scheme-undocumented"
    ]


def test_credential_in_any_encoding_is_masked_in_report_and_overlay(api, monkeypatch):
    monkeypatch.setenv("KEY", 'Zq81/Lm+"nop')
    api.schemes["key"] = {"type": "apiKey", "in": "query", "name": "k"}
    api.add_operation(
        "GET /a", {}, lambda request: Reply({"url": request.path, "k": request.query.get("k")}, 500)
    )
    api.add_operation(
        "GET /b", build_object(n=INTEGER), lambda request: {request.headers["x-pat"]: 1, "n": None}
    )
    result = api.run_cli("--auth", "key=KEY", "-H", "X-PAT: Zq81abcdefgh", "--overlay", "fix.yaml")
    assert '-H "X-PAT: $X_PAT"' in result.stdout
    assert "Zq81" not in result.stdout + (api.repo.path / "fix.yaml").read_text()


def test_unprotected_route_is_reported_without_credentials(secured_api):
    secured_api.add_operation("GET /open", build_object(), {})
    secured_api.add_operation("GET /closed", build_object(), require_auth({}))
    check = secured_api.run_check()
    assert check.codes == ["credentials-needed", "auth-not-enforced"]
    assert check.statuses == {"GET /open": "failed", "GET /closed": "skipped"}


def test_each_scheme_is_checked_separately(secured_api, monkeypatch):
    monkeypatch.setenv("KEY", "key-0123456789")
    secured_api.schemes["key"] = {"type": "apiKey", "in": "query", "name": "key"}
    any_scheme, all_schemes = [{"token": []}, {"key": []}], [{"token": [], "key": []}]

    def require_key(request):
        return {} if request.query.get("key") == "key-0123456789" else build_error("", 401)

    secured_api.add_operation("GET /keyed", build_object(), require_key, security=[{"key": []}])
    secured_api.add_operation("GET /either", build_object(), require_auth({}), security=any_scheme)
    secured_api.add_operation("GET /both", build_object(), require_auth({}), security=all_schemes)
    check = secured_api.run_check(*BEARER, "--auth", "key=KEY")
    assert {(finding["operation"], finding["code"]) for finding in check.findings} == {
        ("GET /either", "api.auth-scheme-refused"),
        ("GET /both", "api.auth-not-verified"),
    }
    assert '--url-query "key=$KEY"' in check.findings[1]["reproduce"]


@pytest.mark.parametrize("denial", [build_error("expired", 401), LOGIN_PAGE])
def test_refused_credential_is_reported_once_and_dropped(secured_api, denial):
    for number in range(20):
        secured_api.add_operation(f"GET /thing{number}", build_object(), denial)
    check = secured_api.run_check(*BEARER)
    assert check.only_finding["code"] == "api.credentials-refused"
    assert set(check.statuses.values()) == {"skipped"}
    assert sum("authorization" in request.headers for request in secured_api.requests) == 3


def test_invalid_password_is_never_sent_with_a_real_user_name(api, monkeypatch):
    monkeypatch.setenv("LOGIN", "ada:correct-horse")
    valid_header = "Basic " + base64.b64encode(b"ada:correct-horse").decode()
    api.schemes["basic"] = {"type": "http", "scheme": "basic"}
    api.add_operation(
        "GET /a", build_object(), require_auth({}, value=valid_header), security=[{"basic": []}]
    )
    assert api.run_check("--auth", "basic=LOGIN").statuses == {"GET /a": "passed"}
    others = {request.headers.get("authorization") for request in api.requests} - {
        valid_header,
        None,
    }
    assert [base64.b64decode(header[6:]).partition(b":")[0] for header in others] == [
        b"devskills-no-such-user"
    ]


@pytest.mark.parametrize("output_format", ["text", "json", "markdown", "junit", "sarif"])
def test_echoed_credential_is_masked(secured_api, output_format):
    def echo_credential(status):
        return lambda request: Reply(
            {"seen": "x" * 68 + request.headers.get("authorization", "")[7:]}, status
        )

    secured_api.add_operation("GET /crash", build_object(), echo_credential(500))
    secured_api.add_operation("GET /echo", build_object(id=STRING), echo_credential(200))
    result = secured_api.run_cli(*BEARER, "--format", output_format)
    assert "$AUTHORIZATION" in result.stdout
    assert TOKEN[:6] not in result.stdout + result.stderr


def test_named_target_supplies_url_headers_and_credentials(secured_api, user_settings):
    secured_api.add_operation("GET /a", build_object(), require_auth({}))
    secured_api.save_spec()
    user_settings(f"""
        [api.targets.staging]
        url = "{secured_api.url}"
        headers = {{ X-Tenant = "acme" }}
        credentials.token.command = ['{sys.executable}', "-c", "print('{TOKEN}')"]
    """)
    result = secured_api.repo.run_devskills("api-check", "--target", "staging")
    assert (result.returncode, "1 passed" in result.stdout) == (0, True)
    assert {request.headers["x-tenant"] for request in secured_api.requests} == {"acme"}


def test_repository_can_name_only_a_loopback_url_which_gets_no_credentials(api, repo):
    api.add_operation("GET /a", build_object(), {})
    api.save_spec()
    repo.write_files({".devskills.toml": f'[api]\nurl = "{api.url}"'})
    assert repo.run_devskills("api-check", *BEARER).returncode == 2
    assert not api.requests
    assert repo.run_devskills("api-check").returncode == 0
    repo.write_files({".devskills.toml": '[api]\nurl = "https://elsewhere.invalid"'})
    assert "Use a loopback URL" in repo.run_devskills("api-check").stderr


def test_document_on_another_host_gets_no_credentials(secured_api, repo):
    secured_api.add_operation("GET /a", build_object(), require_auth({}))
    with ApiServer(repo) as other:
        other.handlers["GET /spec"] = secured_api.document
        assert secured_api.run_check(f"{other.url}/spec", *BEARER).statuses == {"GET /a": "passed"}
    assert ["authorization" in request.headers for request in other.requests] == [False]


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        (["--header", "Authorization Bearer abc123xyz"], "Name: value"),
        (["--header", "Authorization: Bearer "], "variable is set"),
        (["--auth", "token=abc123xyz"], "not its value"),
        (["--auth", "other=HOME"], "It has: token"),
        (["--url", "http://ada:abc123xyz@localhost"], "--auth"),
        (["--url", "localhost:8000"], "http://"),
    ],
)
def test_malformed_credential_error_omits_the_value(secured_api, args, expected_text):
    secured_api.add_operation("GET /a", build_object(), {})
    result = secured_api.run_cli(*args)
    assert (result.returncode, expected_text in result.stderr) == (2, True)
    assert "abc123xyz" not in result.stderr
