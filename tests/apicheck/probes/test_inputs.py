from urllib.parse import unquote

import pytest

from tests.support.api import (
    INTEGER,
    STRING,
    build_array,
    build_body,
    build_error,
    build_object,
    build_param,
    build_response,
)
from tests.support.servers import Reply

COLOURS = build_array(STRING) | {"example": ["blue", "black"]}
RGB = build_object("R", "G", R=INTEGER | {"example": 100}, G=INTEGER | {"example": 200})


@pytest.mark.parametrize(
    ("location", "style", "explode", "schema", "sent"),
    [
        ("path", "simple", False, RGB, "/R,100,G,200"),
        ("path", "simple", True, RGB, "/R=100,G=200"),
        ("path", "label", True, COLOURS, "/.blue.black"),
        ("path", "matrix", False, COLOURS, "/;c=blue,black"),
        ("path", "matrix", True, COLOURS, "/;c=blue;c=black"),
        ("query", "form", True, COLOURS, "/?c=blue&c=black"),
        ("query", "form", False, COLOURS, "/?c=blue,black"),
        ("query", "form", True, RGB, "/?R=100&G=200"),
        ("query", "spaceDelimited", False, COLOURS, "/?c=blue black"),
        ("query", "pipeDelimited", False, COLOURS, "/?c=blue|black"),
        ("query", "deepObject", True, RGB, "/?c[R]=100&c[G]=200"),
    ],
)
def test_each_style_is_encoded_as_specified(api, location, style, explode, schema, sent):
    colour = build_param("c", schema, location, required=True, style=style, explode=explode)
    api.add_operation(
        "GET /{c}" if location == "path" else "GET /", build_object(), {}, parameters=[colour]
    )
    api.run_check()
    assert unquote(api.list_paths()[0]) == sent


def test_headers_cookies_and_json_parameters_are_sent(api):
    where = {"name": "where", "in": "query", "required": True, **build_body(RGB)}
    inputs = [
        build_param("X-C", COLOURS, "header", required=True),
        build_param("c", INTEGER, "cookie", required=True),
        where,
    ]
    api.add_operation("GET /a", build_object(), {}, parameters=inputs)
    api.run_check()
    first = api.requests[0]
    assert (first.headers["x-c"], first.headers["cookie"]) == ("blue,black", "c=1")
    assert first.query == {"where": '{"R": 100, "G": 200}'}


def test_forms_and_files_are_sent(api):
    form = build_body(build_object("n", n=INTEGER), "application/x-www-form-urlencoded")
    upload = build_body(
        build_object("file", file=STRING | {"format": "binary"}), "multipart/form-data"
    )
    api.add_operation("POST /votes", build_object(), {}, requestBody=form)
    api.add_operation("POST /uploads", build_object(), {}, requestBody=upload)
    api.run_check("--allow-writes")
    first = {request.path: request for request in reversed(api.requests)}
    assert first["/votes"].raw == b"n=1"
    assert b'name="file"; filename=' in first["/uploads"].raw


def reject_if(condition, message):
    return lambda request: build_error(message) if condition(request.query) else {}


SORT = build_param("sort", {"type": "string", "enum": ["name", "age", "distance"]})
LIMIT = build_param("limit", INTEGER | {"minimum": 1, "maximum": 200})
TERM = build_param("term", STRING)


@pytest.mark.parametrize(
    ("inputs", "handler", "codes"),
    [
        ([TERM | {"required": True}], {}, ["required-not-enforced"]),
        ([LIMIT], {}, ["constraint-not-enforced"]),
        ([TERM], reject_if(lambda query: "term" not in query, "no"), ["input-really-required"]),
        ([TERM], reject_if(lambda query: True, "window is required"), ["input-undocumented"]),
        ([], reject_if(lambda query: True, "no"), ["valid-input-rejected"]),
        (
            [SORT],
            reject_if(lambda query: query.get("sort", "age") not in ("name", "age"), "bad sort"),
            ["valid-input-rejected"],
        ),
        (
            [LIMIT],
            reject_if(lambda query: query.get("limit", "1") != "1", "bad limit"),
            ["valid-input-rejected"],
        ),
        ([TERM], lambda request: Reply({}, 500 if request.query else 200), ["server-error"]),
        (
            [build_param("ids", build_array(INTEGER), explode=False)],
            reject_if(lambda query: "," in query.get("ids", ""), "no"),
            ["valid-input-rejected"],
        ),
        (
            [build_param("on", {"type": "boolean"})],
            reject_if(bool, "on must be an integer"),
            ["valid-input-rejected"],
        ),
        ([LIMIT | {"description": "Larger values are clamped."}], {}, []),
        (
            [TERM, build_param("isbn", STRING)],
            reject_if(lambda query: len(query) != 1, "give term or isbn"),
            [],
        ),
        (
            [build_param("since", STRING | {"format": "date"})],
            reject_if(bool, "wrong type"),
            ["valid-input-rejected"],
        ),
        ([build_param("until", STRING | {"format": "date"})], reject_if(bool, "too long ago"), []),
        # A generated value, and one that depends on another input, may be rejected.
        ([build_param("cursor", STRING)], reject_if(bool, "bad cursor"), []),
        (
            [SORT, build_param("near", STRING)],
            reject_if(
                lambda query: query.get("sort", "age") not in ("name", "age"), "sort needs near"
            ),
            [],
        ),
        ([build_param("page", INTEGER)], {}, []),
    ],
)
def test_inputs_are_varied_one_at_a_time(api, inputs, handler, codes):
    api.add_operation("GET /search", build_object(), handler, parameters=inputs)
    assert api.run_check().codes == codes


def test_rejected_generated_value_skips_until_param_is_passed(api):
    handler = reject_if(lambda query: query.get("city") != "Lyon", "unknown city")
    api.add_operation(
        "GET /weather",
        build_object(),
        handler,
        parameters=[build_param("city", STRING, required=True)],
    )
    first_check = api.run_check()
    assert (first_check.codes, first_check.statuses) == ([], {"GET /weather": "skipped"})
    assert first_check.json["findings"][0]["code"] == "api.nothing-checked"
    assert "--param city=" in first_check.reasons["GET /weather"]
    assert api.run_check("--param", "city=Lyon").statuses == {"GET /weather": "passed"}


def test_body_fields_are_varied_too(api):
    def create_record(request):
        return Reply({}, 201) if "country" in request.json else build_error("country is required")

    address = build_object("street", street=STRING, country=STRING, note=STRING)
    api.add_operation(
        "POST /addresses", build_object(), create_record, "201", requestBody=build_body(address)
    )
    messages = {
        finding["code"]: finding["message"] for finding in api.run_check("--allow-writes").findings
    }
    assert messages.keys() == {"api.input-really-required", "api.required-not-enforced"}
    assert "`country`" in messages["api.input-really-required"]
    assert "`street`" in messages["api.required-not-enforced"]


def test_each_documented_media_type_is_requested(api):
    response = build_response(build_object())
    response["content"]["text/csv"] = {}
    api.add_operation("GET /report", None, {}, responses={"200": response})
    assert "`text/csv`" in api.run_check().only_finding["message"]


def test_child_id_is_sent_with_its_parent_id(api):
    tasks = {("p2", "9"): {"done": "yes"}}
    api.add_operation(
        "GET /projects",
        build_object(data=build_array(build_object(id=STRING))),
        {"data": [{"id": "p2"}]},
    )
    api.add_operation(
        "GET /projects/{projectId}/tasks", build_array(build_object(id=INTEGER)), [{"id": 9}]
    )
    api.add_operation(
        "GET /projects/{projectId}/tasks/{taskId}",
        build_object(done={"type": "boolean"}),
        lambda request: tasks.get(tuple(request.ids)) or build_error("none", 404),
    )
    assert api.run_check().codes == ["body-type"]


def test_one_record_supplies_two_path_parameters(api):
    api.add_operation(
        "GET /user/repos", {}, [{"id": 3, "name": "demo", "owner": {"id": 1, "login": "ada"}}]
    )
    api.add_operation(
        "GET /repos/{owner}/{repo}",
        {},
        lambda request: {} if request.ids == ["ada", "demo"] else build_error("no", 404),
    )
    assert api.run_check().statuses["GET /repos/{owner}/{repo}"] == "passed"


def test_link_supplies_an_id(api):
    link = {"operationId": "getJob", "parameters": {"ticket": "$response.body#/latest/0"}}
    api.add_operation(
        "GET /queue",
        None,
        {"latest": ["t-7"]},
        responses={"200": build_response({}, links={"job": link})},
    )
    api.add_operation(
        "GET /jobs/{ticket}",
        {},
        lambda request: {} if request.ids == ["t-7"] else build_error("no", 404),
        operationId="getJob",
    )
    assert api.run_check().statuses["GET /jobs/{ticket}"] == "passed"


def test_missing_route_is_distinguished_from_missing_record(api):
    api.add_operation("GET /users", build_array(build_object(id=INTEGER)), [{"id": 7}])
    api.add_operation("GET /users/{id}", build_object(), {})
    api.add_operation("GET /users/{id}/avatar", build_object(), build_error("no avatar", 404))
    api.add_operation("GET /coupons", build_object(), None)
    api.add_operation("GET /unlisted/{id}", build_object(), build_error("none", 404))
    check = api.run_check()
    assert (check.codes, check.only_finding["operation"]) == (["route-missing"], "GET /coupons")
    assert check.statuses["GET /users/{id}/avatar"] == "skipped"
    assert "--param id=" in check.reasons["GET /unlisted/{id}"]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("page", {"data": [{"n": 1}]}),
        ("offset", {"data": [{"n": 1}]}),
        ("cursor", {"data": [{"n": 1}], "meta": {"next_cursor": "2"}}),
        ("from", {"data": [{"n": 1}], "links": {"next": "https://else.invalid/items?from=2"}}),
        ("from", Reply({"data": [{"n": 1}]}, headers={"link": '</items?from=2>; rel="next"'})),
    ],
)
def test_next_page_is_validated(api, name, first):
    def serve_page(request):
        is_second = request.query.get(name) == ("1" if name == "offset" else "2")
        return {"data": [{"n": "x"}]} if is_second else first

    page = build_object(data=build_array(build_object(n=INTEGER))) | {"additionalProperties": True}
    api.add_operation("GET /items", page, serve_page, parameters=[build_param(name, STRING)])
    assert api.run_check().codes == ["body-type"]


def test_additional_records_and_parents_are_read(api):
    api.add_operation("GET /orgs", {}, [{"id": index} for index in (1, 2, 3)])
    api.add_operation(
        "GET /orgs/{id}",
        build_object(n=INTEGER),
        lambda request: {"n": None if request.ids == ["3"] else 1},
    )
    api.add_operation(
        "GET /orgs/{id}/teams",
        build_array(INTEGER),
        lambda request: ["a"] if request.ids == ["2"] else [],
    )
    assert api.run_check().codes == ["body-null", "body-type"]


def test_location_of_a_job_is_read(api):
    api.add_operation("POST /exports", {}, Reply({}, 202, {"location": "/jobs/j7"}), "202")
    api.add_operation(
        "GET /jobs/{id}",
        INTEGER,
        lambda request: {} if request.ids == ["j7"] else build_error("no", 404),
    )
    assert api.run_check("--allow-writes").codes == ["body-type"]


SMS, MAIL = (build_object("by", by={"enum": [by]}) for by in ("sms", "mail"))


@pytest.mark.parametrize(
    ("schema", "is_rejected", "expected_text"),
    [
        (
            {"oneOf": [SMS, MAIL]},
            lambda body: body.get("by") != "sms",
            "body is rejected with an object",
        ),
        (
            build_object(due=STRING | {"nullable": True}),
            lambda body: body.get("due", "") is None,
            "null",
        ),
        (
            build_object(text=STRING | {"maxLength": 900}),
            lambda body: len(body.get("text", "")) > 255,
            "maxLength",
        ),
        (
            build_object() | {"additionalProperties": False},
            lambda body: False,
            "additionalProperties",
        ),
    ],
)
def test_each_valid_body_shape_is_sent(api, schema, is_rejected, expected_text):
    def create_record(request):
        return build_error("no") if is_rejected(request.json) else Reply({}, 201)

    api.add_operation("POST /alerts", {}, create_record, "201", requestBody=build_body(schema))
    assert expected_text in api.run_check("--allow-writes").only_finding["message"]


def test_server_error_on_malformed_json_is_reported(api):
    api.accepts_invalid_json = True

    def create_record(request):
        return Reply({}, 500 if request.raw == b"{" else 201)

    api.add_operation(
        "POST /imports", {}, create_record, "201", requestBody=build_body(build_object())
    )
    assert api.run_check("--allow-writes").codes == ["server-error"]


def test_ignored_limit_is_reported(api):
    api.add_operation(
        "GET /logs",
        {},
        [{"id": index} for index in range(30)],
        parameters=[build_param("limit", INTEGER)],
    )
    assert api.run_check().codes == ["limit-ignored"]


def test_query_post_supplies_ids(api):
    api.add_operation(
        "POST /block_types/filter", {}, [{"id": "b7"}], requestBody=build_body(build_object())
    )
    api.add_operation(
        "GET /block_types/{id}",
        {},
        lambda request: {} if request.ids == ["b7"] else build_error("no", 404),
    )
    check = api.run_check("--allow-writes")
    assert (set(check.statuses.values()), check.json["remaining"]) == ({"passed"}, [])
