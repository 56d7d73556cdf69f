"""The contract of `run_pipeline`, checked for every `Command`."""

import json
from dataclasses import replace

import pytest

from devskills.apicheck.command import ApiCheckCommand
from devskills.apicheck.options import Options
from devskills.describe.command import DescribeCommand, create_describe_command
from devskills.describe.release.command import ReleaseCommand
from devskills.diagnose.command import DiagnoseCommand
from devskills.pipeline import Command, NoticeBuffer, load_context, run_pipeline
from devskills.reports.model import Report
from devskills.reports.renderers import RENDERERS
from tests.support.model import build_answer, build_error_response, build_narrative
from tests.support.servers import Reply, Server
from tests.support.tools import PROJECT

COMMANDS = (DescribeCommand, ReleaseCommand, DiagnoseCommand, ApiCheckCommand)
CACHED_COMMANDS = (DescribeCommand, ReleaseCommand)
SECRET = "hunter2-hunter2"
SUPPORTED_CLAIM = "The model reviewed this."
INVENTED_SYMBOL = "invented_symbol"
_RESPONSE = {"description": "", "content": {"application/json": {"schema": {"enum": ["a"]}}}}
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/state": {"get": {"responses": {"200": _RESPONSE}}}},
}


class DriftedService(Server):
    def build_reply(self, request):
        return Reply(json.dumps(SECRET).encode(), 200, {"content-type": "application/json"})


def build_review(request):
    summary = f"{SUPPORTED_CLAIM} It calls `{INVENTED_SYMBOL}`."
    fields = request.json["output_config"]["format"]["schema"]["properties"]
    if "subject" in fields:
        return build_narrative(summary=summary)
    return build_answer(**{name: [] for name in fields} | {"summary": summary})


def render_result(result):
    return RENDERERS["json"](result) if isinstance(result, Report) else result.render_text()


@pytest.fixture
def context(branch, model):
    """Each command's input contains `SECRET`, and makes the command request a review."""
    model.set_responses(build_review)
    branch.create_commit(f"fix: use {SECRET}", {"openapi.json": json.dumps(DOCUMENT)})
    branch.write_files({".env": f"DB_PASSWORD={SECRET}\n"})
    return load_context(branch.path, NoticeBuffer())


@pytest.fixture(params=COMMANDS)
def command(request, context):
    with DriftedService() as service:
        commands = (
            create_describe_command(context, None, "HEAD"),
            ReleaseCommand(),
            DiagnoseCommand(log=f"RuntimeError: {SECRET}"),
            ApiCheckCommand(Options(url=service.url)),
        )
        yield next(command for command in commands if type(command) is request.param)


def test_every_command_is_covered():
    assert set(Command.__subclasses__()) == set(COMMANDS)
    assert len([*PROJECT.glob("devskills/**/command.py")]) == len(COMMANDS)


def test_offline_sends_no_request_and_redacts_the_result(command, context, model):
    outcome = run_pipeline(command, context, offline=True)
    assert (outcome.usage, outcome.failures, model.requests) == ((), (), [])
    assert "[masked]" in render_result(outcome.result)
    assert SECRET not in render_result(outcome.result)


def test_show_request_returns_the_request_that_a_run_sends(command, context, model):
    request = run_pipeline(command, context, show_request=True)
    assert model.requests == []
    run_pipeline(command, context)
    assert model.bodies == [request]
    assert SECRET not in json.dumps(request)


def test_only_verified_claims_reach_the_result(command, context):
    outcome = run_pipeline(command, context)
    assert (len(outcome.usage), outcome.failures) == (1, [])
    assert SUPPORTED_CLAIM in render_result(outcome.result)
    assert INVENTED_SYMBOL not in render_result(outcome.result)


def test_a_model_error_falls_back_to_the_local_result(command, context, model):
    model.set_responses(build_error_response(401))
    outcome = run_pipeline(command, context)
    local_result = run_pipeline(command, context, offline=True).result
    assert [failure.exit_code for failure in outcome.failures] == [3]
    assert render_result(outcome.result) == render_result(local_result)


def test_a_missing_key_falls_back_with_a_notice(command, context, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    outcome = run_pipeline(command, context)
    assert (outcome.failures, model.requests) == ((), [])
    assert sum(notice.startswith("No API key") for notice in context.reporter) == 1


def test_a_cached_review_is_reused_unless_refresh_is_set(command, context, model):
    first, second = (run_pipeline(command, context) for _ in range(2))
    assert render_result(first.result) == render_result(second.result)
    assert len(second.usage) == (0 if isinstance(command, CACHED_COMMANDS) else 1)
    assert len(run_pipeline(command, replace(context, refresh=True)).usage) == 1
