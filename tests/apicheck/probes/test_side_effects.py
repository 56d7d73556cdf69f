import itertools
import random
import time

import pytest

from tests.support.api import (
    BEARER,
    INTEGER,
    STRING,
    build_array,
    build_error,
    build_object,
    build_param,
)

RECORDS = build_array({"type": "object"})
VARIED = [build_param("queue", {"enum": ["high", "low"]}), build_param("worker", STRING)]


def serve_records(api, path, count=6, **fields):
    records = [{"id": index, **fields} for index in range(1, count + 1)]
    api.add_operation(f"GET {path}", RECORDS, lambda _: records)
    return records


def serve_item(api, path, records, on_read=lambda record: None):
    def read_record(request):
        record = next((item for item in records if str(item["id"]) == request.ids[0]), None)
        if not record:
            return build_error("none", 404)
        on_read(record)
        return record

    api.add_operation(
        f"GET {path}", {}, read_record, parameters=[build_param("id", INTEGER, "path")]
    )


def assert_side_effect(check, operation, evidence):
    assert (check.codes, check.only_finding["operation"]) == (["side-effect"], operation)
    assert evidence in check.only_finding["evidence"]
    assert [name for name, status in check.statuses.items() if status != "passed"] == [operation]


def assert_all_passed(check):
    assert (check.codes, set(check.statuses.values())) == ([], {"passed"})


@pytest.mark.parametrize("path", ["/jobs/next", "/next-job"])
def test_read_that_removes_a_record_is_sent_once(api, path):
    jobs = serve_records(api, "/jobs")
    api.add_operation(f"GET {path}", {}, lambda _: jobs.pop(0), parameters=VARIED)
    evidence = "in GET /jobs, the record with `id` 1 was removed"
    assert_side_effect(api.run_check(), f"GET {path}", evidence)
    assert len(jobs) == 5


def test_read_that_creates_a_record_is_sent_once(api):
    carts = serve_records(api, "/carts")
    api.add_operation(
        "GET /carts/new", {}, lambda _: carts.append({"id": 7}) or {}, parameters=VARIED
    )
    assert_side_effect(api.run_check(), "GET /carts/new", "`id` 7 was added")
    assert len(carts) == 7


@pytest.mark.parametrize("batch_size", [5, 40])
def test_list_that_consumes_itself_is_read_twice(secured_api, batch_size):
    messages = ({"id": index} for index in range(40))

    def take_batch(_):
        return [*itertools.islice(messages, batch_size)]

    secured_api.add_operation("GET /messages", RECORDS, take_batch, parameters=VARIED)
    assert_side_effect(secured_api.run_check(*BEARER), "GET /messages", "`id` 0 was removed")
    assert len(secured_api.requests) == 2


def test_list_with_no_repeated_record_is_skipped_unless_forced(api):
    api.add_operation(
        "GET /picks", RECORDS, lambda _: [{"id": f"{random.random()}"} for _ in range(3)]
    )
    assert "--force" in api.run_check().reasons["GET /picks"]
    assert len(api.requests) == 2
    assert_all_passed(api.run_check("--force", "/picks"))


@pytest.mark.parametrize(
    ("field", "before", "after"), [("unread", True, False), ("readAt", None, "2027-01-01T10:00")]
)
def test_item_read_that_changes_a_field_changes_one_record(api, field, before, after):
    notes = serve_records(api, "/notes", **{field: before})
    notes[0][field] = after  # so the first call changes nothing
    serve_item(api, "/notes/{id}", notes, lambda note: note.update({field: after}))
    assert_side_effect(api.run_check(), "GET /notes/{id}", f"`{field}` of the record with `id` 2")
    assert [note[field] for note in notes[2:]] == [before] * 4


def test_nested_read_is_reported_and_its_slow_siblings_are_not(api):
    orders = serve_records(api, "/orders", state="open")
    for name in ("lines", "notes", "payer"):
        serve_item(api, f"/orders/{{id}}/{name}", orders, lambda _: time.sleep(0.02))
    serve_item(api, "/orders/{id}/label", orders, lambda order: order.update(state="shipped"))
    assert_side_effect(api.run_check(), "GET /orders/{id}/label", 'from "open" to "shipped"')
    assert [order["state"] for order in orders[1:]] == ["open"] * 5


def test_enum_value_that_changes_data_stops_the_operation(api):
    jobs = serve_records(api, "/jobs")
    parameters = [build_param("mode", {"enum": ["look", "take", "grab"]})]

    def read_head(request):
        return jobs.pop(0) if request.query.get("mode") in ("take", "grab") else jobs[0]

    api.add_operation("GET /jobs/head", {}, read_head, parameters=parameters)
    assert_side_effect(api.run_check(), "GET /jobs/head", "was removed")
    assert len(jobs) == 5


def test_list_that_changes_a_list_with_the_same_schema_is_reported(api):
    tasks = [{"id": index, "state": "ready"} for index in range(6)]
    schema = build_array(build_object(id=INTEGER, state=STRING))

    def take_task(_):
        task = next(task for task in tasks if task["state"] == "ready")
        task["state"] = "leased"
        return [task]

    api.add_operation("GET /work", schema, take_task, parameters=VARIED)
    api.add_operation("GET /admin/tasks", schema, lambda _: tasks)
    assert_side_effect(api.run_check(), "GET /work", 'from "ready" to "leased"')
    assert api.list_paths().count("/work") == 1


def test_id_that_is_new_on_every_read_is_not_a_side_effect(api):
    api.add_operation(
        "GET /loads",
        RECORDS,
        lambda _: [{"id": str(random.random()), "host": host} for host in "ab"],
    )
    assert_all_passed(api.run_check())


def test_changed_secret_is_masked(api):
    users = serve_records(api, "/users", password="old-hunter2")
    serve_item(api, "/users/{id}", users, lambda user: user.update(password="new-hunter2"))
    check = api.run_check()
    assert_side_effect(check, "GET /users/{id}", "`password`")
    assert "hunter2" not in check.result.stdout


def test_view_counter_with_etag_is_not_a_side_effect(api):
    def count_view(post):
        post.update(views=post["views"] + 1, etag=f"revision-{post['views']}")

    serve_item(api, "/posts/{id}", serve_records(api, "/posts", views=0, etag=""), count_view)
    assert_all_passed(api.run_check())


def test_order_and_request_ids_are_not_a_side_effect(api):
    posts, generator = serve_records(api, "/posts"), random.Random(1)
    api.handlers["GET /posts"] = lambda _: [
        {"traceId": str(generator.random()), **post} for post in generator.sample(posts, len(posts))
    ]
    serve_item(api, "/posts/{id}", posts)
    assert_all_passed(api.run_check())


def test_list_that_another_client_extends_is_not_a_side_effect(api):
    events, read_counts = serve_records(api, "/events"), itertools.count()

    def list_events(_):
        if next(read_counts) % 3 == 2:
            events.append({"id": len(events) + 1})
        return events

    api.handlers["GET /events"] = list_events
    serve_item(api, "/events/{id}", events)
    api.add_operation("GET /events/latest", build_object(id=INTEGER), lambda _: events[-1])
    assert_all_passed(api.run_check())
