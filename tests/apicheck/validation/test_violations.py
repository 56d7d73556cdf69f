"""A failing and a healthy service for each entry of violations.toml."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from devskills.apicheck.validation.drift import load_violations
from tests.support.api import (
    BEARER,
    INTEGER,
    STRING,
    TOKEN,
    build_array,
    build_body,
    build_error,
    build_object,
    build_param,
    build_response,
    require_auth,
)
from tests.support.servers import Reply

ROOT = Path(__file__).parents[3]
API_KEY = ("--header", "X-Key: k-12345678")
SECURED = {"security": [{"token": []}]}
RECORD = build_object(id=INTEGER)
REJECTION, UNAUTHORIZED = build_error("no"), build_error("no", 401)
LIMIT = build_param("limit", INTEGER | {"minimum": 1})
LOG = [{"id": index} for index in range(30)]


class Scenario(NamedTuple):
    """One operation, whose handler `failing` causes the violation and `healthy` does not."""

    subject: str | None
    """As stored in baselines; None for a finding about the whole run."""
    failing: object
    healthy: object
    schema: dict = frozendict()
    operation: dict = frozendict()
    args: tuple = ()
    name: str = "GET /a"
    version: str = "3.0.3"


def build_field_scenario(subject, schema, failing, healthy, **fields):
    return Scenario(subject, {"n": failing}, {"n": healthy}, build_object(n=schema), **fields)


def build_input_scenario(subject, parameter, failing, healthy):
    return Scenario(subject, failing, healthy, operation={"parameters": [parameter]})


def build_status_scenario(subject, response, failing, healthy, **fields):
    return Scenario(subject, failing, healthy, operation={"responses": {"200": response}}, **fields)


def build_header_scenario(name, header, failing, healthy, **fields):
    replies = (Reply({}, headers=headers) for headers in (failing, healthy))
    return build_status_scenario(name, {"headers": {name: header}}, *replies, **fields)


def accept_query(is_accepted, error=REJECTION):
    return lambda request: {} if is_accepted(request.query) else error


def accept_headers(is_accepted):
    return lambda request: {} if is_accepted(request.headers) else UNAUTHORIZED


def has_token(headers):
    return TOKEN in headers.get("authorization", "")


def has_key(headers):
    return headers.get("x-key") == "k-12345678"


def serve_accepted_type(request):
    return Reply({}, headers={"content-type": request.headers["accept"].partition(",")[0]})


def serve_log(request):
    limit = request.query.get("limit", "30")
    return LOG[: int(limit)] if limit.isdecimal() else REJECTION


def consume_log(request):
    """Return the next ten records on each request, as a queue does."""
    return LOG[request.index * 10 : request.index * 10 + 10]


SCENARIOS = {
    "route-missing": Scenario("", build_error("none", 404), {}),
    "route-missing:record": Scenario("", build_error("none", 404), {}, name="GET /users/{id}"),
    "method-not-allowed": Scenario("", Reply({}, 405, {"allow": "POST"}), {}),
    "server-error": build_input_scenario(
        "the optional query parameter `q`",
        build_param("q", STRING),
        accept_query(lambda query: not query, error=Reply({}, 500)),
        {},
    ),
    "server-error:connection": Scenario("a valid request", Reply(LOG, is_truncated=True), LOG),
    "status-undocumented": Scenario("202", Reply({}, 202), {}),
    "side-effect": Scenario("", consume_log, LOG),
    "media-type": Scenario("", "<p>", {}),
    "media-type:accept": Scenario("", Reply({}, 406), serve_accepted_type),
    "header-missing": build_header_scenario("X-N", {"required": True}, {}, {"x-n": "1"}),
    "header-missing:location": build_header_scenario(
        "Location", STRING, {}, {"location": "/b"}, version="2.0"
    ),
    "header-value": build_header_scenario("X-N", {"schema": INTEGER}, {"x-n": "a"}, {"x-n": "1"}),
    "body-missing": Scenario("", b"", {}, RECORD),
    "body-undocumented": build_status_scenario("", build_response(), {"id": 1}, b""),
    "body-syntax": Scenario("", b"{", {}),
    "body-type": build_field_scenario("n", INTEGER, "1", 1),
    "body-null": build_field_scenario("n", INTEGER, None, 1),
    "body-null:outdated": build_field_scenario(
        "n", INTEGER | {"nullable": True}, None, 1, version="3.1.0"
    ),
    "body-enum": build_field_scenario("n enum", {"enum": [1]}, 2, 1),
    "body-constraint": build_field_scenario("n maximum", {"maximum": 1}, 2, 1),
    "body-format": build_field_scenario("n format", {"format": "date"}, "today", "2024-01-15"),
    "body-choice": build_field_scenario("n", {"anyOf": [{"const": 1}, {"const": 2}]}, 3, 1),
    "body-choice:ambiguous": build_field_scenario("n", {"oneOf": [INTEGER, {"const": 1}]}, 1, 2),
    "field-missing": Scenario("id", {}, {"id": 1}, build_object("id", id=INTEGER)),
    "field-renamed": Scenario("id", {"ID": 1}, {"id": 1}, build_object("id", id=INTEGER)),
    "field-renamed:optional": Scenario("ID", {"ID": 1}, {"id": 1}, RECORD),
    "field-undocumented": Scenario("age", {"age": 1}, {"id": 1}, RECORD),
    "field-undocumented:forbidden": Scenario(
        "age", {"age": 1}, {"id": 1}, RECORD | {"additionalProperties": False}
    ),
    "field-leaked": Scenario("password", {"password": "hunter2"}, {"id": 1}, RECORD),
    "field-leaked:write-only": Scenario("n", {"n": 1}, {}, build_object(n={"writeOnly": True})),
    "auth-not-enforced": Scenario("", {}, require_auth({}), operation=SECURED, args=BEARER),
    "auth-not-verified": Scenario(
        "`token`",
        accept_headers(lambda headers: "authorization" in headers),
        require_auth({}),
        operation=SECURED,
        args=BEARER,
    ),
    "auth-undocumented": Scenario("", require_auth({}), {}, args=BEARER),
    "auth-scheme-refused": Scenario(
        "`key`",
        require_auth({}),
        accept_headers(lambda headers: has_token(headers) or has_key(headers)),
        operation={"security": [{"token": []}, {"key": []}]},
        args=(*BEARER, *API_KEY),
    ),
    "auth-scheme-undocumented": Scenario(
        "X-Key",
        accept_headers(lambda headers: has_token(headers) or has_key(headers)),
        require_auth({}),
        operation=SECURED,
        args=(*BEARER, *API_KEY),
    ),
    "auth-status": Scenario(
        "",
        lambda request: {} if has_token(request.headers) else build_error("no", 403),
        require_auth({}),
        operation=SECURED | {"responses": {"200": build_response({}), "401": build_response()}},
        args=BEARER,
    ),
    "input-undocumented": Scenario("", build_error("window is required"), {}),
    "input-really-required": build_input_scenario(
        "query.q", build_param("q", STRING), accept_query(bool), {}
    ),
    "valid-input-rejected": build_status_scenario("", build_response({}), REJECTION, {}),
    "valid-input-rejected:value": build_input_scenario(
        'query.sort "age"',
        build_param("sort", {"enum": ["name", "age"]}),
        accept_query(lambda query: query.get("sort", "name") == "name", error=build_error("sort")),
        accept_query(lambda query: query.get("sort", "name") in ("name", "age")),
    ),
    "request-media-type": Scenario(
        "",
        Reply({}, 415),
        {},
        operation={"requestBody": build_body(build_object())},
        args=("--allow-writes",),
        name="POST /notes",
    ),
    "required-not-enforced": build_input_scenario(
        "query.q", build_param("q", STRING, required=True), {}, accept_query(bool)
    ),
    "constraint-not-enforced": build_input_scenario(
        "query.limit", LIMIT, {}, accept_query(lambda query: query.get("limit") != "0")
    ),
    "limit-ignored": build_input_scenario(
        "query.limit", build_param("limit", INTEGER), LOG, serve_log
    ),
    "credentials-refused": Scenario(
        None, UNAUTHORIZED, require_auth({}), operation=SECURED, args=BEARER
    ),
    "nothing-checked": Scenario(None, [], LOG, build_array(RECORD)),
}


def add_scenario(api, scenario, handler):
    api.document["swagger" if scenario.version == "2.0" else "openapi"] = scenario.version
    if "swagger" in api.document:
        del api.document["openapi"]
    api.schemes["token"] = {"type": "http", "scheme": "bearer"}
    api.schemes["key"] = {"type": "apiKey", "in": "header", "name": "X-Key"}
    if "{id}" in scenario.name:
        api.add_operation("GET /users", {}, [{"id": 1}])
    api.add_operation(scenario.name, dict(scenario.schema), handler, **scenario.operation)


def assert_violation(api, key, subject, *args):
    """Assert that a run reports only `key`, and that a baseline stores it under `subject`."""
    violation = load_violations()[key]
    [finding] = api.run_check(*args).json["findings"]
    assert (finding["code"], finding["severity"]) == (violation.code, violation.severity)
    for template, text in (
        (violation.message, finding["message"]),
        (violation.hint, finding["fix"]["summary"]),
    ):
        assert re.fullmatch(re.sub(r"\\{\w+\\}", ".+", re.escape(template)), text)
    api.requests.clear()
    api.run_cli("--update-baseline", *args)
    entries = json.loads((api.repo.path / ".devskills-baseline.json").read_text())["findings"]
    expected_entries = [] if subject is None else [(violation.code, subject)]
    assert [(entry["code"], entry["subject"]) for entry in entries] == expected_entries


def assert_healthy(api, *args):
    check = api.run_check(*args)
    assert (check.json["findings"], set(check.statuses.values())) == ([], {"passed"})


@pytest.mark.parametrize("key", SCENARIOS)
def test_failing_service_is_reported_with_a_stable_subject(api, key):
    scenario = SCENARIOS[key]
    add_scenario(api, scenario, scenario.failing)
    assert_violation(api, key, scenario.subject, *scenario.args)


@pytest.mark.parametrize("key", SCENARIOS)
def test_healthy_service_passes(api, key):
    scenario = SCENARIOS[key]
    add_scenario(api, scenario, scenario.healthy)
    assert_healthy(api, *scenario.args)


def test_example_is_reported_only_if_invalid(api):
    api.add_operation("GET /a", INTEGER | {"example": 1}, 1)
    assert_healthy(api)
    api.add_operation("GET /a", INTEGER | {"example": "one"}, 1)
    subject = "paths//a/get/responses/200/content/application/json/schema/example"
    assert_violation(api, "example", subject)


def test_credentials_are_requested_only_if_missing(secured_api):
    secured_api.add_operation("GET /a", {}, require_auth({}))
    assert_healthy(secured_api, *BEARER)
    assert_violation(secured_api, "credentials-needed", None)


def test_every_violation_has_a_scenario():
    assert set(load_violations()) == {*SCENARIOS, "example", "credentials-needed"}


def test_manual_lists_every_code_with_its_severities():
    manual = (ROOT / "docs/api-check-findings.md").read_text("utf-8")
    documented = {
        f"api.{name}": severities.split(", ")
        for names, severities in re.findall(r"^\| (`.*?) \| (.*?) \|", manual, re.MULTILINE)
        for name in re.findall(r"`(.*?)`", names)
    }
    violations = load_violations().values()
    assert {violation.code for violation in violations} == documented.keys()
    assert [item.code for item in violations if item.severity not in documented[item.code]] == []
