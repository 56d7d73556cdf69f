import json

import pytest

from devskills.apicheck.http.messages import Request, Response
from devskills.apicheck.run import list_endpoints
from devskills.apicheck.spec.loading import SpecFiles
from devskills.apicheck.validation.drift import Quoter
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.responses import ResponseValidator
from tests.support.api import INTEGER, JSON, build_object, build_response

RESPONSES = {"200": build_response(build_object(id=INTEGER))}
DOCUMENT = {"openapi": "3.0.3", "paths": {"/user": {"get": {"responses": RESPONSES}}}}


@pytest.mark.parametrize(
    ("status", "body", "expected_drifts"),
    [
        (200, b'{"id": 7}', []),
        (201, b'{"id": "7"}', [("api.status-undocumented", "201"), ("api.body-type", "id")]),
    ],
)
def test_exchange_is_validated_without_a_probe_or_a_service(status, body, expected_drifts):
    [endpoint] = list_endpoints(SpecFiles("openapi.json", lambda _: json.dumps(DOCUMENT).encode()))
    response = Response(status, {"content-type": JSON}, body)
    exchange = Exchange(endpoint, Request("GET", "/user"), response)
    drifts = ResponseValidator(Quoter(str)).validate_exchange(exchange)
    assert [(drift.code, drift.subject) for drift in drifts] == expected_drifts
