import copy
import itertools
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support.api import (
    BEARER,
    INTEGER,
    SAFE_METHODS,
    STRING,
    ApiServer,
    build_array,
    build_body,
    build_error,
    build_object,
    build_param,
    require_auth,
)
from tests.support.servers import Reply

EXISTING = [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Lin"}]
NAMED = build_body(build_object("name", name=STRING | {"example": "Ada"}))


def test_by_default_nothing_is_written(api):
    api.add_collection("/users", EXISTING)
    check = api.run_check()
    assert {request.method for request in api.requests} <= SAFE_METHODS
    assert "--allow-writes" in check.reasons["POST /users"]


@pytest.mark.parametrize("key", ["id", "name"])
def test_writes_modify_only_created_records_and_delete_them(api, key):
    users = api.add_collection("/users", copy.deepcopy(EXISTING), key, {"note": STRING})
    check = api.run_check("--allow-writes", "--param", f"{key}={EXISTING[0][key]}")
    assert set(check.statuses.values()) == {"passed"}
    assert ([*users.values()], check.json["remaining"]) == (EXISTING, [])


@pytest.mark.parametrize(
    "created",
    [Reply({"id": 1}, 201), Reply({"id": 99}, 201), Reply({}, 201, {"location": "/groups/99"})],
    ids=["listed before", "repeated id", "other collection"],
)
def test_record_that_may_be_preexisting_is_not_modified(api, created):
    api.add_collection("/users", EXISTING)
    api.handlers["POST /users"] = created
    check = api.run_check("--allow-writes")
    assert api.list_paths("DELETE") + api.list_paths("PATCH") == []
    assert check.statuses["DELETE /users/{id}"] == "skipped"
    assert "POST /users" in check.json["remaining"][0]


def test_ambiguous_id_is_verified_by_reading_the_record(api):
    issues = {"57": {"id": 900, "number": 57}, "58": {"id": 901, "number": 58}}
    created = ({"id": 57 + index, "number": 3 + index} for index in itertools.count())
    api.add_operation("POST /issues", {}, lambda _: Reply(next(created), 201), "201")
    api.add_operation(
        "GET /issues/{id}", {}, lambda request: issues.get(request.ids[0]) or build_error("", 404)
    )
    api.add_operation("DELETE /issues/{id}", {}, {})
    api.run_check("--allow-writes")
    assert ("/issues/57" in api.list_paths("GET"), api.list_paths("DELETE")) == (True, [])


@pytest.mark.parametrize(
    "name",
    [
        "PUT /settings",
        "POST /settings",
        "DELETE /users",
        "POST /users/{id}/suspension",
        "PUT /users/{id}/roles/{role}",
        "POST /cache/flush",
        "POST /login",
        "POST /me/password",
        "POST /users.delete",
        "POST /users/anonymize",
        "POST /users/{id}/refunds",
        "POST /users/{id}/settings",
        "GET /delete/user/{id}",
        "GET /cache-clear",
        "GET /resetConfig",
        "GET /logout",
        "GET /users/{id}/delete-avatar",
    ],
)
def test_operation_that_changes_existing_data_is_never_called(api, name):
    api.add_operation("GET /settings", build_object(theme=STRING), {})
    api.add_operation("GET /users", build_array(build_object(id=INTEGER)), [{"id": 1}])
    calls = []
    api.add_operation(
        name, build_object(), lambda request: calls.append(request) or {}, requestBody=NAMED
    )
    assert api.run_check("--allow-writes").statuses[name] == "skipped"
    assert calls == []


@pytest.mark.parametrize(
    ("summary", "is_sent"),
    [
        ("Removes every item", False),
        ("Sends the report", False),
        ("Refunds", True),
        ("Get users and bans", True),
    ],
)
def test_summary_with_an_action_verb_skips_a_read(api, summary, is_sent):
    api.add_operation("GET /thing", {}, {}, summary=summary)
    api.run_check()
    assert bool(api.list_paths("GET")) == is_sent


@pytest.mark.parametrize(
    ("name", "status", "is_referenced"),
    [("POST /notes", "201", True), ("POST /notes", "200", False), ("POST /refunds", "201", False)],
)
def test_only_a_reversible_creation_references_an_existing_record(api, name, status, is_referenced):
    api.add_operation("GET /users", {}, [{"id": 1}, {"id": 2}])
    api.add_operation(name.replace("POST", "GET"), build_array({}), [{"id": 9, "userId": 1}])
    api.add_operation(name.replace("POST", "DELETE") + "/{id}", {}, {})
    fields = build_object(
        "userId", userId=INTEGER | {"example": 1}, otherUserIds=build_array(INTEGER)
    )
    api.add_operation(name, {}, Reply({}, int(status)), status, requestBody=build_body(fields))
    api.run_check("--allow-writes")
    sent = {request.raw for request in api.requests}
    assert (b'{"userId": 1}' in sent, b'{"userId": 2}' in sent) == (False, is_referenced)


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("key", {"enum": ["taken"]}),
        *((name, STRING | {"example": "taken"}) for name in ("hostname", "zone")),
    ],
)
def test_creation_never_repeats_the_key_of_a_listed_record(api, name, schema):
    api.add_operation("GET /entries", build_array({}), [{name: "taken"}])
    api.add_operation(
        "POST /entries",
        {},
        Reply({}, 201),
        "201",
        requestBody=build_body(build_object(name, **{name: schema})),
    )
    api.run_check("--allow-writes")
    assert not any(b"taken" in request.raw for request in api.requests)


def test_creation_sets_no_position_or_exclusive_flag(api):
    flag, role = {"type": "boolean", "example": True}, {"enum": ["main", "spare"]}
    fields = build_object(
        "isDefault", "role", isDefault=flag, role=role, primary=flag, position=INTEGER
    )
    api.add_operation("POST /themes", {}, Reply({}, 201), "201", requestBody=build_body(fields))
    api.run_check("--allow-writes")
    sent = b"".join(request.raw for request in api.requests)
    assert b'"isDefault": false, "role": "spare"' in sent
    assert not any(word in sent for word in (b"true", b"main", b"position"))


def test_job_id_is_not_used_as_a_record_id(api):
    users = api.add_collection("/users", EXISTING)
    jobs = itertools.count(1)
    api.handlers["GET /users"] = []
    api.handlers["POST /users"] = lambda _: Reply({"id": next(jobs), "state": "queued"}, 202)
    api.run_check("--allow-writes")
    assert [*users.values()] == EXISTING


def test_excluded_operation_is_not_called_even_to_clean_up(api):
    api.add_collection("/users", EXISTING)
    check = api.run_check("--allow-writes", "--exclude", "delete users")
    assert (api.list_paths("DELETE"), check.json["remaining"][0]) == ([], "/users/500")


@pytest.mark.parametrize("args", [["--exclude", "/usres"], ["--param", "ID=1"], ["--tag", "x"]])
def test_option_that_matches_nothing_stops_the_run(api, args):
    api.add_collection("/users", EXISTING)
    assert (api.run_cli(*args).returncode, api.requests) == (2, [])


def test_action_value_is_not_sent_and_force_overrides_an_action_name(api):
    action = build_param("action", {"enum": ["delete", "view"]}, required=True)
    override = build_param("X-HTTP-Method-Override", {"enum": ["PUT"]}, "header", required=True)
    api.add_operation("GET /page", build_object(), {}, parameters=[action, override])
    api.add_operation("GET /sync", build_object(), {})
    assert api.run_check("--force", "/sync").statuses["GET /sync"] == "passed"
    assert "/page?action=view" in api.list_paths()
    assert not any(
        "delete" in request.path or "x-http-method-override" in request.headers
        for request in api.requests
    )


@pytest.mark.parametrize(
    ("args", "operation", "expected_codes"),
    [
        (["--allow-writes"], {"requestBody": NAMED}, ["method-not-allowed"]),
        ([], {"requestBody": NAMED}, []),
        (["--allow-writes"], {}, []),
        (["--allow-writes"], {"requestBody": NAMED, "security": []}, []),
        (["--allow-writes", "--exclude", "/preferences"], {"requestBody": NAMED}, []),
    ],
    ids=["guarded", "default run", "no body", "no security", "excluded"],
)
def test_options_is_sent_anonymously_and_only_to_an_authenticated_overwrite(
    secured_api, args, operation, expected_codes
):
    secured_api.add_operation("GET /me", build_object(), require_auth({}))
    secured_api.add_operation("PUT /preferences", build_object(), None, **operation)
    secured_api.handlers["PATCH /preferences"] = {}
    assert secured_api.run_check(*BEARER, *args).codes == expected_codes
    requests = [request for request in secured_api.requests if request.path == "/preferences"]
    sent = [(request.method, "authorization" in request.headers) for request in requests]
    assert sent == [("OPTIONS", False)] * len(expected_codes)


def test_partial_allow_header_is_not_a_finding(secured_api):
    secured_api.add_operation("GET /preferences", build_object(), require_auth({}))
    secured_api.add_operation("PUT /preferences", build_object(), {}, requestBody=NAMED)
    secured_api.handlers["OPTIONS /preferences"] = Reply({}, 405, {"allow": "GET"})
    assert secured_api.run_check(*BEARER, "--allow-writes").codes == []
    assert secured_api.list_paths("OPTIONS") == ["/preferences"]


def test_default_run_sends_nothing_to_other_methods(api):
    api.add_operation("GET /orders", build_array(build_object(id=INTEGER)), [{"id": 1}])
    api.add_operation("GET /coupons", build_object(), None)
    for method in ("POST", "OPTIONS"):
        api.add_operation(f"{method} /orders/{{id}}/close", build_object(), {})
    assert api.run_check().statuses["OPTIONS /orders/{id}/close"] == "skipped"
    assert {(request.method, request.path) for request in api.requests} == {
        ("GET", "/orders"),
        ("GET", "/coupons"),
    }


@pytest.mark.parametrize("args", [["--path", "/users/{id}"], ["--exclude", "GET /user[s]"]])
def test_unchecked_list_is_not_read_for_ids_or_state(api, args):
    api.add_collection("/users", EXISTING)
    assert api.run_check(*args, "--param", "id=1").statuses["GET /users/{id}"] == "passed"
    assert "/users" not in api.list_paths()


def test_head_is_not_sent_when_its_get_is_excluded(api):
    api.add_operation("GET /export", build_object(), {})
    api.add_operation("HEAD /export", None, {})
    assert api.run_check("--exclude", "GET /export").statuses == {"HEAD /export": "skipped"}
    assert api.requests == []


def test_listed_id_does_not_reach_another_operation(api):
    api.add_operation(
        "GET /tasks", build_array(build_object(id=STRING)), [{"id": "rebuild"}, {"id": "lint"}]
    )
    api.add_operation("GET /tasks/{id}", build_object(), {})
    api.add_operation("POST /tasks/rebuild", build_object(), {})
    assert api.run_check().statuses["GET /tasks/{id}"] == "passed"
    assert "/tasks/rebuild" not in api.list_paths()


def test_put_creates_under_an_unused_name(api):
    files = {"notes": {}}
    api.add_operation(
        "GET /files/{name}",
        {},
        lambda request: {} if request.ids[0] in files else build_error("", 404),
    )
    api.add_operation("PUT /files/{name}", {}, lambda request: files.setdefault(request.ids[0], {}))
    api.add_operation("DELETE /files/{name}", {}, lambda request: files.pop(request.ids[0]))
    check = api.run_check("--allow-writes", "--param", "name=notes")
    assert set(check.statuses.values()) == {"passed"}, check.reasons
    assert ([*files], "/files/notes" in api.list_paths("PUT")) == (["notes"], False)


def test_creation_references_no_existing_record_and_no_real_address(api):
    fields = build_object(
        "name",
        "email",
        id=INTEGER | {"example": 1},
        name=STRING | {"example": "Ada"},
        email=STRING | {"example": "ada@real.test"},
    )
    api.add_operation("POST /users", {}, Reply({}, 201), "201", requestBody=build_body(fields))
    api.run_check("--allow-writes")
    sent = [
        request.json for request in api.requests if request.method == "POST" and request.raw != b"{"
    ]
    names = [body["name"] for body in sent if "name" in body]
    assert len(set(names)) == len(names) > 1
    assert not any("id" in body for body in sent)
    texts = [value for body in sent for value in body.values()]
    assert not any("Ada" in text or "real.test" in text for text in texts)


@pytest.mark.parametrize("status", [409, 404])
def test_undeletable_record_is_listed(api, status):
    api.add_collection("/users", EXISTING)
    api.handlers["DELETE /users/{id}"] = build_error("no", status)
    assert "/users/500" in api.run_check("--allow-writes").json["remaining"]


def test_single_writer_service_causes_no_false_positive(api):
    lock, refused = threading.Lock(), []

    def create_record(request):
        if not lock.acquire(blocking=False):
            return refused.append(request) or build_error("database is locked", 500)
        time.sleep(0.05)
        lock.release()
        return Reply({}, 201)

    for name in ("notes", "tags", "pins"):
        api.add_operation(f"POST /{name}", {}, create_record, "201")
    assert set(api.run_check("--allow-writes").statuses.values()) == {"passed"}
    assert refused


def test_interrupted_run_still_cleans_up(api, repo):
    users = api.add_collection("/users", EXISTING)
    api.handlers["PATCH /users/{id}"] = lambda _: os.kill(process.pid, signal.SIGINT) or {}
    api.save_spec()
    command = [sys.executable, "-m", "devskills", "api-check", "--url", api.url, "--allow-writes"]
    with subprocess.Popen(command, cwd=repo.path) as process:
        assert process.wait(30) == 130
    assert api.list_paths("POST")
    assert [*users.values()] == EXISTING


def test_only_the_target_host_is_contacted_and_no_cookie_is_stored(api, repo, monkeypatch):
    with ApiServer(repo) as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        api.document["servers"] = [
            {"url": f"{other.url}/{{v}}", "variables": {"v": {"default": "v2"}}}
        ]
        api.add_operation("GET /a", {"$ref": f"{other.url}/schema.json"}, None)
        api.add_operation("GET /b/{id}", build_object(), None, "302")
        api.handlers["GET /v2/a"] = Reply({}, headers={"set-cookie": "session=1"})
        api.handlers["GET /v2/b/{id}"] = Reply(b"", 302, {"location": f"{other.url}/c"})
        check = api.run_check()
    assert check.statuses == {"GET /a": "skipped", "GET /b/{id}": "passed"}
    assert not other.requests
    assert not any("cookie" in request.headers for request in api.requests)


def test_listed_id_cannot_escape_its_route(api):
    api.add_operation("GET /files", {}, [{"id": ".."}, {"id": "../logout?x=1"}])
    api.add_operation("GET /files/{id}", {}, {})
    api.run_check()
    assert "/files/..%2Flogout%3Fx%3D1" in api.list_paths()
    assert all(path.startswith("/files") for path in api.list_paths())
