import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.api import (
    BEARER,
    INTEGER,
    STRING,
    build_array,
    build_object,
    build_param,
    build_ref,
    require_auth,
)
from tests.support.servers import Reply
from tests.support.terminal import run_on_terminal

RELEASED_BASELINE = """\
{
  "version": 1,
  "findings": [
    {"operation": "GET /users", "code": "api.body-type", "subject": "[].id"}
  ]
}
"""


@pytest.fixture
def users(api):
    api.schemas["User"] = build_object(id=INTEGER)
    api.add_operation("GET /users", build_array(build_ref("User")), [{"id": "7"}], tags=["people"])
    api.add_operation("GET /users/{id}", build_ref("User"), {"id": "7"})
    api.add_operation("GET /health", {}, {})
    return api


def test_text_shows_a_cause_once_and_json_once_for_each_operation(users):
    text = users.run_cli().stdout
    assert re.match(
        r"openapi.json:\d+:1: error: `User.id` is a string, but is documented as an integer. "
        r"\[api.body-type\]\n    in: GET /users, GET /users/{id}\n    expected: an integer\n"
        r'    actual: "7" at \$\[0\].id\n    reproduce: curl ',
        text,
    )
    assert text.endswith("1 passed, 2 failed, 0 skipped\n\n2 errors, from 1 cause.\n")
    assert [finding["operation"] for finding in users.run_check().findings] == [
        "GET /users",
        "GET /users/{id}",
    ]


def test_junit_has_a_case_for_every_operation(users):
    users.add_operation("DELETE /users/{id}", {}, {})
    suite = ElementTree.fromstring(users.run_cli("--format", "junit").stdout)[0]
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]


@pytest.mark.parametrize(
    ("args", "expected_operations"),
    [
        (["--path", "/users"], ["GET /users", "GET /users/{id}"]),
        (["--tag", "People"], ["GET /users"]),
        (["--exclude", "GET /users*", "--method", "get,post"], ["GET /health"]),
    ],
)
def test_filters_select_operations(users, args, expected_operations):
    assert [*users.run_check(*args).statuses] == expected_operations


def test_baseline_suppresses_known_drift(users):
    assert users.run_cli("--update-baseline").returncode == 0
    users.handlers["GET /users"] = [{"id": "8"}, {"id": None}]
    users.document["info"]["description"] = "Now every line has moved."
    check = users.run_check()
    assert (check.codes, check.json["ignored"]) == (["body-null"], 2)


def test_baseline_update_drops_fixed_entries_and_keeps_unchecked_ones(users, repo):
    users.run_cli("--update-baseline")
    users.handlers["GET /users/{id}"] = {"id": 7}
    users.run_cli("--update-baseline", "--path", "/users/{id}")
    assert (repo.path / ".devskills-baseline.json").read_text() == RELEASED_BASELINE


def test_released_baseline_is_read_with_bom_and_crlf(users, repo):
    repo.write_files({"known.json": RELEASED_BASELINE.replace("\n", "\r\n").encode("utf-8-sig")})
    assert (
        users.run_check("--baseline", "known.json").only_finding["operation"] == "GET /users/{id}"
    )


@pytest.mark.parametrize("args", [["--overlay"], ["--update-baseline", "--baseline"]])
def test_unrelated_file_is_never_overwritten(users, repo, args):
    assert users.run_cli(*args, "openapi.json").returncode == 2
    assert json.loads((repo.path / "openapi.json").read_text()) == users.document


def apply_overlay(document, overlay):
    """Apply Overlay 1.0 actions whose targets use only names and indexes."""

    def merge_update(target, update):
        for key, value in update.items():
            if isinstance(target.get(key), dict):
                merge_update(target[key], value)
            else:
                target[key] = target[key] + value if isinstance(target.get(key), list) else value

    for action in overlay["actions"]:
        steps = re.findall(r"\.(\w+)|\['(.*?)'\]|\[(\d+)\]", action["target"])
        parent, key, target = None, None, document
        for word, quoted, index in steps:
            parent, key = target, int(index) if index else word or quoted
            target = parent[key]
        assert isinstance(target, dict | list)
        parent.pop(key) if action.get("remove") else merge_update(target, action["update"])


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_overlay_fixes_only_drifts_with_a_safe_patch(secured_api, repo, version):
    api = secured_api
    api.document["openapi"] = version
    api.schemas["Team"] = build_object(id=INTEGER)
    api.schemas["User"] = build_object(
        "id",
        "gone",
        "userName",
        id=INTEGER | {"format": "int32"},
        gone=STRING,
        userName=STRING,
        team=build_ref("Team"),
        mixed=INTEGER,
        role=STRING | {"enum": ["admin"]},
    )
    user = {"id": "7", "user_name": "ada", "team": None, "more": {"n": [1]}, "api_key": "k"}
    served = [
        user | {"role": role, "mixed": value} for role, value in (("a", 1), ("b", "1"), (None, 1))
    ]
    api.add_operation(
        "GET /users",
        build_array(build_ref("User")),
        require_auth(served),
        parameters=[build_param("q", STRING, required=True)],
    )
    api.add_operation("GET /open", build_object(), Reply({}, 202))
    api.add_operation("GET /closed", build_object(), require_auth({}), security=[])
    before = api.run_check(*BEARER, "--overlay", "fix.yaml")
    assert len(before.findings) == 13
    assert "fixes 11 of 13" in before.result.stderr

    api.document = json.loads(json.dumps(api.document))
    apply_overlay(api.document, yaml.safe_load((repo.path / "fix.yaml").read_text()))
    assert api.run_check(*BEARER).codes == ["auth-not-enforced", "field-leaked"]


def test_long_run_shows_a_progress_bar(api, repo):
    api.add_operation("GET /slow", {}, lambda _: api.closing.wait())
    api.save_spec()
    with run_on_terminal(repo, "api-check", "--url", api.url) as screen:
        assert "#] 1/1 GET /slow" in screen.wait_for_text("GET /slow")
