import pytest

from devskills.describe.facts.issue_links import iter_branch_issues
from devskills.describe.facts.messages import parse_messages
from devskills.text import clean_text
from devskills.workspace.git.history import Commit


def parse_message(text):
    return parse_messages([Commit("0" * 40, (), "", text, ())], clean_text)[0]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("feat(api): add paging", ("feat", "api", "add paging")),
        ("Fix:crash on start\r\n", ("fix", "", "crash on start")),
        ("✨ feature: add paging", ("feat", "", "add paging")),
        ("[SHOP-4] fix: round up", ("fix", "", "round up")),
        ("WIP: add paging", (None, "", "add paging")),
        ("net/http: allow paging", (None, "net/http", "allow paging")),
        ("UTF-8 names work", (None, "", "UTF-8 names work")),
        ("Client::new takes a port", (None, "", "Client::new takes a port")),
        ("Add paging to the list\nof orders", (None, "", "Add paging to the list of orders")),
        ('Revert "feat!: add paging"', ("revert", "", "revert add paging")),
    ],
)
def test_header_is_parsed(text, header):
    message = parse_message(text)
    assert (message.type, message.scope, message.subject) == header


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("feat!: use cents", ["use cents"]),
        ("fix: x\n\nBREAKING CHANGE: now in\ncents\nSigned-off-by: A", ["now in cents"]),
        ("fix!: x\r\n\r\nBREAKING-CHANGE:\r\n\r\nIn cents.\r\n", ["In cents."]),
        ("fix: x\n\nBREAKING CHANGE: none", []),
        ("fix: x\n\nThis is no BREAKING CHANGE: honest.", []),
        ("fix: x\n\nBREAKING CHANGE: no breaking changes", []),
        ("fix: x\n\nBREAKING CHANGE: no more tabs", ["no more tabs"]),
        ("fix: x\n\nBREAKING CHANGE:\n\nSigned-off-by: A", []),
        ("docs: x\n\n```\nBREAKING CHANGE: like so\n```", []),
        ("fix: x\n\nBREAKING CHANGE:\n\n- drop a\n\n- drop b", ["drop a; drop b"]),
        ("fixup! feat!: use cents", []),
        ("Money (#4)\n\n* fix: round\n\n* feat(api)!: use cents\n\n* lint", ["use cents"]),
        ("Money (#4)\n\n* feat!: a\n\nBREAKING CHANGE: gone\n\n* fix!: b", ["gone", "b"]),
        ('Money (#4)\n\n* feat!: use cents\n\n* Revert "feat!: use cents"', []),
        ("Bump money (#4)\n\nIts release notes:\n\n* feat!: use cents", []),
    ],
)
def test_declared_breaks_are_parsed(text, expected):
    assert parse_message(text).declared_breaks == expected


@pytest.mark.parametrize(
    ("text", "closes", "mentions"),
    [
        ("x\n\nFixes #1, #2 and o/r#3", ["#1", "#2", "o/r#3"], []),
        ("x (closes: https://h.invalid/o/r/issues/4)", ["https://h.invalid/o/r/issues/4"], []),
        ("x\n\nResolves SHOP-5\nRefs #6", ["SHOP-5"], ["#6"]),
        ("x\n\nThis doesn't fix #7. Partially fixes #8.", [], ["#7", "#8"]),
        ("SHOP-9: fix UTF-8 names (#10)", [], ["SHOP-9"]),
        ("x\n\nFixed MP-3 playback, see RUSTSEC-2031-0001", [], []),
        ("x\n\nCloses [#8](https://h.invalid/8). Implements #9", ["#8"], ["#9"]),
        ("feat(SHOP-7): [SHOP-8] x", [], ["SHOP-7", "SHOP-8"]),
        ("Add a prefix #11", [], []),
        ('Revert "x, fixes #12"', [], []),
    ],
)
def test_issue_links_are_parsed(text, closes, mentions):
    message = parse_message(text)
    assert (
        message.closed_issues,
        [issue for issue in message.mentioned_issues if issue not in closes],
    ) == (closes, mentions)


@pytest.mark.parametrize(
    ("name", "issues"),
    [
        ("feature/SHOP-481-count", ["SHOP-481"]),
        ("me/eng-1234-count", ["ENG-1234"]),
        ("123-fix-login", ["#123"]),
        ("fix/issue-12-count", ["#12"]),
        *((name, []) for name in ("UTF-8", "bump-node-20", "sha-256-ids", "fix/CVE-2031-1")),
    ],
)
def test_ticket_is_parsed_from_the_branch_name(name, issues):
    assert list(iter_branch_issues(name)) == issues


def test_trailers_are_removed_from_the_body():
    text = "fix: x\n\nIt crashed.\nFixes #1\n\nCo-authored-by: A <a@example.invalid>\nChange-Id: I1"
    assert parse_message(text).body == "It crashed."
    text = "Bump x\n\nAdd-on: needed.\n\n---\nupdated-dependencies:\n- name: x\n  type: y\n..."
    assert parse_message(text).body == "Add-on: needed."


def test_commit_list_is_removed_only_from_a_squash_rationale():
    body = "* fix: a\n\nIt crashed.\n\n* lint"
    assert parse_message(f"fix: a (#1)\n\n{body}").rationale == "It crashed."
    assert parse_message(f"fix: a\n\n{body}").rationale == body


def test_commit_and_its_revert_are_omitted(branch):
    branch.run_git(
        "revert", "--no-edit", branch.create_commit("feat!: risk it\n\nFixes #5", {"a.txt": "a"})
    )
    report = branch.run_describe()
    assert not report["breaking"] and "#5" not in report["body"]

    branch.run_git("revert", "--no-edit", "HEAD")
    assert branch.run_describe()["breaking"]
