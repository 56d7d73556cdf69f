import json

import pytest

from tests.support.api import INTEGER, CheckResult, build_array, build_object, build_response
from tests.support.servers import Reply

YAML = """\
openapi: 3.0.3
info: {title: Test, version: 1.0}
paths:
  /user:
    get:
      responses:
        200:
          description: The user
          content:
            application/json:
              schema:
                properties:
                  country: {enum: [NO, 12:30, 2024-01-01]}
                  id:
                    type: int
"""


def run_with_files(api, files, *args):
    api.repo.write_files(files)
    return api.repo.run_devskills("api-check", "--url", api.url, "--format", "json", *args)


@pytest.fixture(autouse=True)
def user(api):
    api.handlers["GET /user"] = {"id": "7", "country": "NO"}


@pytest.mark.parametrize(
    "content",
    [YAML, YAML.replace("\n", "\r\n"), YAML.encode("utf-8-sig"), YAML.encode("utf-16")],
    ids=["plain", "CRLF", "BOM", "UTF-16"],
)
def test_yaml_is_parsed_in_any_encoding_and_newline_style(api, content):
    finding = CheckResult(run_with_files(api, {"docs/My API.yml": content})).only_finding
    assert finding["location"] == {"path": "docs/My API.yml", "line": 14}


def test_finding_in_json_has_its_line(api):
    api.add_operation("GET /user", build_object(country={}, id=INTEGER), None)
    line = api.run_check().only_finding["location"]["line"]
    assert '"id": {' in (api.repo.path / "openapi.json").read_text().split("\n")[line - 1]


def test_document_may_be_split_over_files(api):
    user = {"$ref": "../all.json#/User"}
    files = {
        "api/openapi.yaml": "openapi: 3.1.0\npaths:\n  /user:\n    $ref: paths/user.yaml",
        "api/paths/user.yaml": json.dumps({"get": {"responses": {"200": build_response(user)}}}),
        "api/all.json": json.dumps({"User": build_object(country={}, id=INTEGER)}, indent=1),
    }
    assert CheckResult(run_with_files(api, files)).only_finding["location"] == {
        "path": "api/all.json",
        "line": 6,
    }


@pytest.mark.parametrize("name", ["../outside.yaml", ".env", "gone.yaml"])
def test_reference_stays_in_the_repository_and_out_of_secret_files(api, name):
    api.repo.write_files({"../outside.yaml": "type: array", ".env": "type: array"})
    api.add_operation("GET /user", {"$ref": name}, None)
    check = api.run_check()
    assert (check.codes, check.statuses) == ([], {"GET /user": "skipped"})
    assert name in check.json["skipped"][-1]


def test_swagger_2_is_read_into_the_same_model(api):
    tags = {
        "name": "tags",
        "in": "query",
        "required": True,
        "type": "array",
        "items": INTEGER,
        "minItems": 2,
        "collectionFormat": "pipes",
    }
    pet = {"$ref": "#/definitions/Pet"}
    upload = {"name": "photo", "in": "formData", "type": "file", "required": True}
    document = {
        "swagger": "2.0",
        "basePath": "/v1",
        "paths": {
            "/pets": {
                "get": {"parameters": [tags], "responses": {"200": {"schema": build_array(pet)}}},
                "post": {"parameters": [upload], "responses": {"200": pet}},
            }
        },
        "definitions": {"Pet": build_object(id=INTEGER, tag=INTEGER | {"x-nullable": True})},
    }
    served = {"id": "1", "tag": None}
    api.handlers.update({"GET /v1/pets": [served], "POST /v1/pets": served})
    check = CheckResult(
        run_with_files(api, {"swagger.json": json.dumps(document)}, "--allow-writes")
    )
    assert check.codes == ["body-type"] * 2 + ["required-not-enforced"] * 2
    assert api.list_paths()[0] == "/v1/pets?tags=1%7C2"
    assert any(b'name="photo"; filename=' in request.raw for request in api.requests)


def test_additions_of_3_2_are_read(api):
    form = {"application/x-www-form-urlencoded": {"schema": build_object("n", n=INTEGER)}}
    query_parameter = {"name": "q", "in": "querystring", "required": True, "content": form}
    api.document["openapi"] = "3.2.0"
    api.add_operation("GET /user", {}, None, parameters=[query_parameter])
    api.document["paths"]["/user"]["additionalOperations"] = {"COPY": {"responses": {"200": {}}}}
    assert api.run_check().statuses["COPY /user"] != "passed"
    assert api.list_paths()[0] == "/user?n=1"


def test_unresolved_reference_skips_only_its_operation(api):
    api.add_operation("GET /user", {}, None)
    api.add_operation("GET /broken", {}, {}, parameters=[{"$ref": "#/nowhere"}])
    check = api.run_check()
    assert check.statuses == {"GET /user": "passed", "GET /broken": "skipped"}
    assert "$ref" in check.reasons["GET /broken"]


def test_document_is_downloaded_if_the_repository_has_none(api):
    api.handlers["GET /openapi.json"] = Reply("<html>")
    api.handlers["GET /v3/api-docs"] = Reply(YAML.encode())
    finding = CheckResult(run_with_files(api, {"tests/fixtures/other.yaml": YAML})).only_finding
    assert finding["location"] == {"path": f"{api.url}/v3/api-docs", "line": 14}


@pytest.mark.parametrize(("path", "sent"), [("/", "/v1"), ("/staging/", "/staging"), ("/.", "")])
def test_url_path_overrides_the_base_path(api, path, sent):
    api.document["servers"] = [{"url": "https://api.example.com/v1"}]
    api.add_operation("GET /user", {}, None)
    api.run_check("--url", api.url + path)
    assert api.list_paths()[0] == f"{sent}/user"


ALIAS_BOMB = "a: &a [1, 1]\n" + "".join(
    f"{anchor}: &{anchor} [{f'*{alias},' * 9}]\n"
    for alias, anchor in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("files", "expected_text"),
    [
        ({"a.yaml": YAML.replace("  /user", "\t/user")}, "no tabs"),
        ({"a.json": '{"openapi": "3.0.0",\n"paths": {,}}'}, "line 2"),
        ({"a.yaml": YAML + ALIAS_BOMB}, "too many values"),
        ({"a.json": '{"openapi": "3.0.0", "a": ' + "[" * 100_000}, "nested too deeply"),
        ({"a.yaml": "openapi: 3.1.0\nwebhooks: {}"}, "no operation"),
        ({"a.yaml": YAML, "b/c.yaml": YAML}, "a.yaml, b/c.yaml"),
        ({}, "No OpenAPI document"),
    ],
)
def test_unusable_document_is_an_input_error(api, files, expected_text):
    result = run_with_files(api, files)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected_text in result.stderr
