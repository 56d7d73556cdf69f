import json

import pytest

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ORDER = {"$ref": "#/components/schemas/Order"}


def build_content(schema):
    return {"content": {"application/json": {"schema": schema}}}


def build_document(paths, **fields):
    return {"openapi.json": json.dumps({"openapi": "3.0.3", "paths": paths, **fields})}


def build_api(direction, order):
    request = {"requestBody": build_content(ORDER)}
    operation = request if direction == "request" else {"responses": {"200": build_content(ORDER)}}
    return build_document(
        {"/orders": {"post": operation}}, components={"schemas": {"Order": order}}
    )


def build_object_schema(*required, **properties):
    return {"type": "object", "required": required, "properties": properties}


@pytest.mark.parametrize(
    ("direction", "old", "new", "expected"),
    [
        ("request", build_object_schema(), build_object_schema("id", id=STRING), "body: required field `id` was added"),
        ("response", build_object_schema(), build_object_schema("id", id=STRING), ""),
        ("request", build_object_schema(), build_object_schema("id", id={**STRING, "readOnly": True}), ""),
        ("request", build_object_schema(id=STRING), build_object_schema("id", id=STRING), "body.id: it is now required"),
        ("response", build_object_schema("id", id=STRING), build_object_schema(id=STRING), "200 response.id: it may now be absent"),
        ("request", build_object_schema("id", id=STRING), build_object_schema(id=STRING), ""),
        ("response", build_object_schema(id=STRING, up=ORDER), build_object_schema(up=ORDER), "200 response.id: the field was removed"),
        ("response", build_object_schema(id=STRING), {"allOf": [build_object_schema(id=STRING), build_object_schema(n=INTEGER)]}, ""),
        ("response", STRING, INTEGER, "200 response: its type changed from `string` to `integer`"),
        ("response", STRING, {**STRING, "nullable": True}, "200 response: its type may now be `null`"),
        ("request", INTEGER, {"type": "number"}, ""),
        ("request", {"enum": ["a", "b"]}, {"enum": ["a"]}, 'body: its type no longer accepts `"b"`'),
        ("response", {"enum": ["a"]}, {"enum": ["a", "b"]}, ""),
        ("response", STRING, ORDER, ""),
    ],
)  # fmt: skip
def test_schemas_are_compared_in_their_direction(format_breaks, direction, old, new, expected):
    break_lines = format_breaks(build_api(direction, old), build_api(direction, new))

    assert break_lines == (expected and f"POST /orders {expected}")


def test_a_removed_operation_breaks_and_a_new_one_is_an_addition(compare_trees):
    report = compare_trees(
        build_document({"/a": {"get": {}, "delete": {}}}),
        build_document({"/a": {"get": {}, "put": {}}}),
    )

    assert [break_.subject for break_ in report.breaks] == ["DELETE /a"]
    assert [new.subject for new in report.additions] == ["PUT /a"]


@pytest.mark.parametrize(
    ("required", "expected"),
    [(True, "GET /a: required query parameter `q` was added"), (False, "")],
)
def test_a_new_path_item_parameter_is_a_break_only_if_required(format_breaks, required, expected):
    item = {"get": {}, "parameters": [{"name": "q", "in": "query", "required": required}]}

    assert (
        format_breaks(build_document({"/a": {"get": {}}}), build_document({"/a": item})) == expected
    )


def test_converting_from_swagger_and_renaming_a_path_parameter_is_compatible(compare_trees):
    swagger = """\
swagger: "2.0"
basePath: /v1
paths:
  /a/{id}:
    put:
      parameters: [{name: payload, in: body, schema: {type: string}}]
      responses: {200: {schema: {type: string}}}
"""
    operation = {"requestBody": build_content(STRING), "responses": {"200": build_content(STRING)}}

    report = compare_trees(
        {"swagger.yaml": swagger},
        {"swagger.yaml": None, **build_document({"/v1/a/{key}": {"put": operation}})},
    )

    assert (report.breaks, report.notes) == ((), ())


def test_a_schema_in_another_file_is_followed(format_breaks):
    before = build_api("response", {"$ref": "schemas/order.json"})
    before["schemas/order.json"] = json.dumps(build_object_schema(id=STRING))

    break_lines = format_breaks(before, {"schemas/order.json": json.dumps(build_object_schema())})

    assert break_lines == "POST /orders 200 response.id: the field was removed"
