import pytest

from tests.support.api import (
    INTEGER,
    STRING,
    build_array,
    build_object,
    build_param,
    build_ref,
    build_response,
)
from tests.support.servers import Reply

CAT = build_object("kind", "lives", kind={"enum": ["cat"]}, lives=INTEGER)
DOG = build_object("kind", "bark", kind={"enum": ["dog"]}, bark=STRING)
TAGGED = {
    "oneOf": [build_ref("Cat"), build_ref("Dog")],
    "discriminator": {
        "propertyName": "kind",
        "mapping": {"cat": "Cat", "dog": "#/components/schemas/Dog"},
    },
}

DRIFTS = {
    "type": (build_object(id=INTEGER), {"id": "7"}, "body-type", "`id` is a string"),
    "boolean for a number": (INTEGER, True, "body-type", "a boolean"),
    "late in a list": (
        build_array(build_object(n=INTEGER)),
        [{"n": 1}] * 500 + [{"n": 1.5}],
        "body-type",
        "$[500].n",
    ),
    "in a map": ({"additionalProperties": INTEGER}, {"ada": "x"}, "body-type", "`*`"),
    "null": (build_object(name=STRING), {"name": None}, "body-null", "`name` is null"),
    "enum": ({"enum": ["a"]}, ["b"], "body-enum", 'enum: ["a"]'),
    "zone": (
        build_object(at=STRING | {"format": "date-time"}),
        {"at": "2024-01-01T00:00:00"},
        "body-format",
        "date-time",
    ),
    "int32": (INTEGER | {"format": "int32"}, 2**31, "body-format", "int32"),
    "old exclusive bound": (
        INTEGER | {"minimum": 0, "exclusiveMinimum": True},
        0,
        "body-constraint",
        "minimum",
    ),
    "duplicates": (
        build_array(INTEGER) | {"uniqueItems": True},
        [1, 1],
        "body-constraint",
        "uniqueItems",
    ),
    "not": (INTEGER | {"not": {"enum": [0]}}, 0, "body-constraint", "`not`"),
    "missing": (
        {"allOf": [build_object("id", id=INTEGER), build_object(x=STRING)]},
        {},
        "field-missing",
        "`id`",
    ),
    "renamed": (
        build_object("userName", userName=STRING),
        {"user_name": "a"},
        "field-renamed",
        "user_name",
    ),
    "undocumented": (
        build_object(id=INTEGER),
        {"id": 1, "mood": "ok"},
        "field-undocumented",
        "`mood`",
    ),
    "forbidden": (
        {"type": "object", "additionalProperties": False},
        {"a": 1},
        "field-undocumented",
        "not allowed",
    ),
    "writeOnly": (
        build_object(pin=STRING | {"writeOnly": True}),
        {"pin": "1"},
        "field-leaked",
        "writeOnly",
    ),
    "tagged branch": (TAGGED, {"kind": "dog", "bark": 1}, "body-type", "`Dog.bark`"),
    "closest branch": (
        {"oneOf": [CAT, DOG]},
        {"kind": "cat", "lives": "9"},
        "body-type",
        "`lives`",
    ),
    "no branch": ({"oneOf": [CAT, DOG]}, {"kind": "eel"}, "body-choice", "none"),
    "two branches": ({"oneOf": [INTEGER, {"type": "number"}]}, 1, "body-choice", "several"),
    "no branch's type": (
        {"anyOf": [INTEGER, build_array(STRING)]},
        {},
        "body-type",
        "an array or an integer",
    ),
    "NaN": (build_object(), b'{"a": NaN}', "body-syntax", "NaN"),
    "empty": (build_object(id=INTEGER), b"", "body-missing", "empty"),
}
CONFORMING = {
    "integral float": (INTEGER, 5.0),
    "cents": ({"type": "number", "multipleOf": 0.01}, 19.99),
    "nullable reference": (build_object(cat={**build_ref("Cat"), "nullable": True}), {"cat": None}),
    "nullable enum": (
        build_object(x={"type": "string", "enum": ["a"], "nullable": True}),
        {"x": None},
    ),
    "free-form": ({"type": "object"}, {"password": "x"}),
    "open": (build_object(id=INTEGER) | {"additionalProperties": True}, {"id": 1, "more": 2}),
    "unsent writeOnly": (build_object("pin", pin=STRING | {"writeOnly": True}), {}),
    "fields of two branches": (
        {"anyOf": [build_object(a=INTEGER), build_object(b=INTEGER)]},
        {"a": 1, "b": 2},
    ),
    "sibling fields of a choice": (
        build_object(id=INTEGER) | TAGGED,
        {"id": 1, "kind": "cat", "lives": 9},
    ),
    "subtype": (build_ref("Asset"), {"type": "Image", "width": 3}),
    "keywords as names": (
        build_object(type=STRING, required=STRING),
        {"type": "a", "required": "b"},
    ),
    "unknown format": (STRING | {"format": "colour"}, b'"red"'),
    "broken pattern": (STRING | {"pattern": "["}, b'"red"'),
    "lone surrogate": (STRING | {"maxLength": 5}, b'"\\ud800"'),
    "fraction of a second": (STRING | {"format": "duration"}, b'"PT1.5S"'),
}


@pytest.fixture(autouse=True)
def shared_schemas(api):
    asset = build_object(type=STRING) | {"discriminator": {"propertyName": "type"}}
    image = {"allOf": [build_ref("Asset"), build_object(width=INTEGER)]}
    api.schemas.update(Cat=CAT, Dog=DOG, Asset=asset, Image=image)


@pytest.mark.parametrize(("schema", "served", "code", "expected_text"), DRIFTS.values(), ids=DRIFTS)
def test_schema_violation_is_reported(api, schema, served, code, expected_text):
    api.add_operation("GET /thing", schema, served)
    finding = api.run_check().only_finding
    assert finding["code"] == f"api.{code}"
    assert expected_text in finding["message"] + finding["evidence"]


@pytest.mark.parametrize(("schema", "served"), CONFORMING.values(), ids=CONFORMING)
def test_valid_edge_case_body_passes(api, schema, served):
    api.add_operation("GET /thing", schema, served)
    assert api.run_check().statuses == {"GET /thing": "passed"}


def test_openapi_3_1_uses_json_schema_semantics(api):
    api.document["openapi"] = "3.1.0"
    schema = build_object(
        fine={"type": ["string", "null"]},
        outdated=STRING | {"nullable": True},
        beside={**build_ref("Cat"), "maxProperties": 1},
        pair={"prefixItems": [INTEGER, STRING]},
        tied={"if": {"const": 1}, "then": {"minimum": 2}},
    )
    cat = {"kind": "cat", "lives": 1}
    api.add_operation(
        "GET /a", schema, {"fine": None, "outdated": None, "beside": cat, "pair": [1, 2], "tied": 1}
    )
    assert sorted(api.run_check().codes) == [
        "body-constraint",
        "body-constraint",
        "body-null",
        "body-type",
    ]


def test_leaked_secret_is_an_error_and_is_masked(api):
    served = {"id": 1, "password_hash": "hunter2hunter2", "next_page_token": "abc"}
    api.add_operation("GET /me", build_object(id=INTEGER), served)
    check = api.run_check()
    assert check.codes == ["field-leaked", "field-undocumented"]
    assert "hunter2" not in check.result.stdout


def test_nested_choices_take_no_exponential_time(api):
    branches = [build_object("next", next=build_ref("Node"), **{name: INTEGER}) for name in "abcd"]
    api.schemas["Node"] = {"anyOf": [*branches, INTEGER]}
    served = "end"
    for _ in range(40):
        served = {"next": served}
    api.add_operation("GET /tree", build_ref("Node"), served)
    assert api.run_check().codes == ["body-choice"]


def test_too_many_choice_combinations_skip_the_operation(api):
    choices = [
        {"oneOf": [build_object(f"a{index}"), build_object(f"b{index}")]} for index in range(30)
    ]
    api.add_operation("GET /a", {"allOf": choices}, {})
    assert api.run_check().statuses == {"GET /a": "skipped"}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply({}, 201), "status-undocumented"),
        (Reply("<p>hi</p>"), "media-type"),
        (Reply({}, 500), "server-error"),
        (Reply({"a": "b" * 50}, is_truncated=True), "server-error"),
    ],
)
def test_wrong_status_or_media_type_is_reported(api, reply, code):
    api.add_operation("GET /thing", build_object(), reply)
    assert api.run_check().codes == [code]


def test_header_names_are_case_insensitive(api):
    headers = {name: {"required": True, "schema": INTEGER} for name in ("X-Ok", "X-Bad", "X-Gone")}
    reply = Reply({}, headers={"x-ok": "1", "x-bad": "many"})
    api.add_operation(
        "GET /a", None, reply, responses={"200": build_response(build_object(), headers=headers)}
    )
    assert api.run_check().codes == ["header-missing", "header-value"]


def test_documents_own_examples_are_checked(api):
    api.schemas["Plan"] = build_object(
        cents=INTEGER | {"example": "9.99"}, tax=INTEGER | {"example": build_ref("X")}
    )
    limit = build_param("limit", INTEGER, example="10")  # in a URL this is the number
    api.add_operation("GET /plan", build_ref("Plan"), {"cents": 999}, parameters=[limit])
    finding = api.run_check().only_finding
    assert (finding["code"], finding["reproduce"]) == ("api.example", None)
    assert "Plan.cents" in finding["message"]


@pytest.mark.parametrize(
    ("schema", "reply", "reason"),
    [
        (build_array(build_object(id=INTEGER)), [], "empty"),
        (build_object(items=build_array(build_object(id=INTEGER))), {"items": []}, "empty"),
        (build_object(a=build_ref("Nowhere")), {"a": 1}, "Nowhere"),
        (build_object(), Reply({}, 503), "503"),
    ],
)
def test_unvalidated_response_is_skipped(api, schema, reply, reason):
    api.add_operation("GET /fine", build_object(), {})
    api.add_operation("GET /things", schema, reply)
    check = api.run_check()
    assert (check.codes, check.statuses["GET /things"]) == ([], "skipped")
    assert reason in check.reasons["GET /things"]
