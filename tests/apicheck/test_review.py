import json

import pytest

from tests.support.api import (
    BEARER,
    INTEGER,
    SAFE_METHODS,
    TOKEN,
    CheckResult,
    build_error,
    build_object,
    build_param,
    require_auth,
)
from tests.support.model import build_answer, build_error_response, build_tool_calls

HANDLER = '@app.get("/user")\ndef user():\n    return {"id": str(row.id)}\n'


def build_verdict(**fields):
    defaults = {"finding": 1, "wrong": "code", "reason": "It wraps the id in `str`.", "line": 1}
    return defaults | {"path": "app.py", "quote": 'return {"id": str(row.id)}'} | fields


@pytest.fixture
def drifted_api(secured_api, repo):
    repo.create_commit("feat: serve the user", {"app.py": HANDLER})
    secured_api.add_operation(
        "GET /user",
        build_object(id=INTEGER, bio={}),
        require_auth({"id": "7", "bio": "private words"}),
    )
    return secured_api


def test_verdict_names_the_wrong_side_and_the_verified_line(drifted_api, model):
    model.set_responses(build_answer(summary="Fix the handler.", verdicts=[build_verdict()]))
    check = drifted_api.run_check(*BEARER)
    assert (
        check.only_finding["opinion"]
        == "The code is wrong (see `app.py:3`). It wraps the id in `str`."
    )
    [request] = map(json.dumps, model.bodies)
    assert TOKEN not in request
    assert "private words" not in request


@pytest.mark.parametrize(
    "unsupported_fields", [{"quote": "return serialise(row)"}, {"path": "views.py"}]
)
def test_verdict_that_the_repository_does_not_support_is_dropped(
    drifted_api, model, unsupported_fields
):
    model.set_responses(build_answer(summary="", verdicts=[build_verdict(**unsupported_fields)]))
    check = drifted_api.run_check(*BEARER)
    assert check.only_finding["opinion"] is None
    assert "Dropped 1 claim" in check.result.stderr


def test_model_supplies_values_and_the_response_is_validated_locally(secured_api, model):
    order = require_auth({"id": 4711, "total": "9", "address": "private words"})

    def handle_request(request):
        return order(request) if request.ids == ["4711"] else build_error("none", 404)

    secured_api.add_operation(
        "GET /orders/{id}", build_object(id=INTEGER, total=INTEGER, address={}), handle_request
    )
    tool_call = ("http_request", {"operation": "GET /orders/{id}", "values": {"id": "4711"}})
    model.set_responses(
        build_tool_calls(tool_call),
        build_answer(summary="", verdicts=[build_verdict(path="", reason="It is text.")]),
    )
    check = secured_api.run_check(*BEARER)
    assert check.only_finding["opinion"] == "The code is wrong. It is text."
    assert (check.codes, check.statuses) == (["body-type"], {"GET /orders/{id}": "failed"})
    assert "private words" not in json.dumps(model.bodies)


@pytest.mark.parametrize("write_flags", [[], ["--allow-writes"]])
def test_model_requests_are_subject_to_the_safety_rules(drifted_api, model, write_flags):
    names = ["DELETE /users/{id}", "GET /logout", "PUT /settings"]
    for name in names:
        drifted_api.add_operation(name, {}, {})
    names.append("GET /undocumented")
    tool_call = (("http_request", {"operation": name, "values": {"id": "1"}}) for name in names)
    model.set_responses(build_tool_calls(*tool_call), build_answer(summary="", verdicts=[]))
    drifted_api.run_check(*BEARER, *write_flags)
    assert [block["is_error"] for block in model.bodies[1]["messages"][-1]["content"]] == [True] * 4
    assert {request.method for request in drifted_api.requests} <= SAFE_METHODS
    assert set(drifted_api.list_paths("GET")) == {"/user"}


def test_model_cannot_override_a_protective_default(drifted_api, model):
    peek = build_param("peek", {"type": "boolean", "default": True})
    drifted_api.add_operation("GET /messages", {}, {}, parameters=[peek])
    tool_call = ("http_request", {"operation": "GET /messages", "values": {"peek": "false"}})
    model.set_responses(build_tool_calls(tool_call), build_answer(summary="", verdicts=[]))
    drifted_api.run_check(*BEARER)
    assert model.bodies[1]["messages"][-1]["content"][0]["is_error"]
    assert not any("peek" in path for path in drifted_api.list_paths())


def test_clean_complete_run_sends_no_model_request(api, model):
    api.add_operation("GET /health", {}, {})
    assert api.run_check().statuses == {"GET /health": "passed"}
    assert not model.requests


def test_findings_are_reported_when_the_model_fails(drifted_api, model):
    model.set_responses(build_error_response(400))
    result = drifted_api.run_cli(*BEARER, "--format", "json")
    assert result.returncode == 3
    result.returncode = 1
    assert CheckResult(result).codes == ["body-type"]
