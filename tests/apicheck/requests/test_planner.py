import pytest

from tests.support.api import INTEGER, STRING, build_array, build_object, build_param

BOOLEAN = {"type": "boolean"}
RECORD = build_object(
    id=INTEGER, read=BOOLEAN, isActive=BOOLEAN, state={"enum": ["open", "closed"]}
)


def collect_sent_values(api, parameter, *args):
    api.add_operation("GET /messages", build_array(RECORD), [{"id": 1}], parameters=[parameter])
    api.run_check(*args)
    return {value for request in api.requests for value in request.query.values()}


@pytest.mark.parametrize(
    "parameter",
    [
        build_param("peek", BOOLEAN | {"default": True}),
        build_param("simulated", BOOLEAN | {"default": True}),
        build_param("settle", BOOLEAN | {"default": False}),
        build_param("set_read", BOOLEAN | {"default": False}),
        build_param("peek", BOOLEAN, description="Defaults to true."),
        build_param("mode", {"enum": ["peek", "take"], "default": "peek"}),
        build_param("state", {"enum": ["keep", "take"], "default": "keep"}),
        build_param("keep", INTEGER | {"minimum": 0, "default": 100}),
        build_param("options", build_object(peek=BOOLEAN | {"default": True}), style="deepObject"),
    ],
    ids=lambda parameter: parameter["name"],
)
def test_protective_default_is_not_varied(api, parameter):
    assert collect_sent_values(api, parameter) == set()


def test_required_parameter_is_sent_with_its_default_and_not_its_example(api):
    parameter = build_param("peek", BOOLEAN | {"default": True}, required=True, example=False)
    assert collect_sent_values(api, parameter) == {"true"}
    assert set(api.list_paths()) == {"/messages?peek=true"}


def test_supplied_value_is_not_varied(api):
    parameter = build_param("mode", {"enum": ["take", "peek"]})
    assert collect_sent_values(api, parameter, "--param", "mode=peek") == {"peek"}


@pytest.mark.parametrize(
    ("name", "schema", "expected_value"),
    [
        ("archived", BOOLEAN | {"default": False}, "true"),
        ("active", BOOLEAN | {"default": True}, "false"),
        ("include_totals", BOOLEAN | {"default": True}, "false"),
        ("verbose", BOOLEAN, "true"),
        ("query", STRING | {"default": ""}, "devskills"),
        ("status", STRING | {"enum": ["open", "closed", "all"], "default": "open"}, "all"),
        ("sort", STRING | {"enum": ["id", "state"], "default": "id"}, "state"),
        ("limit", INTEGER | {"maximum": 50, "default": 20}, "50"),
    ],
)
def test_filter_is_varied(api, name, schema, expected_value):
    assert expected_value in collect_sent_values(api, build_param(name, schema))
