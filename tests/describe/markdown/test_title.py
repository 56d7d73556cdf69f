import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.describe.markdown.title import format_title

CODE = "x = 1\n"


@pytest.mark.parametrize(
    ("message", "path", "title"),
    [
        ("fix(cart): round up (#12)", "a.py", "fix(cart): round up"),
        ("Added a counter.", "a.py", "feat: add a counter"),
        ("Fixes the counter", "a.py", "fix: fix the counter"),
        ("Simplified totals", "a.py", "refactor: simplify totals"),
        ("Counter is off by one\n\nCloses #3", "a.py", "fix: counter is off by one"),
        ("http: allow paging", "a.go", "feat(http): allow paging"),
        ("Add a guide", "docs/a.md", "docs: add a guide"),
        ("Add a case", "tests/test_a.py", "test: add a case"),
        ("Cache wheels", ".github/workflows/a.yml", "ci: cache wheels"),
        ("Bump left-pad", "yarn.lock", "build: bump left-pad"),
        ("Users can log in", "a.py", "chore: users can log in"),
        ("Used memory is counted twice, a bug", "a.py", "fix: used memory is counted twice, a bug"),
        ("Add fixture and bug report loaders", "a.py", "feat: add fixture and bug report loaders"),
        ("Reject empty names. (#4)", "a.py", "fix: reject empty names"),
        ("Add failing test for paging", "a.rs", "test: add failing test for paging"),
        ("Add feedback", "a.py", "feat: add feedback"),
        ("ENH: add paging", "a.py", "feat: add paging"),
        ("feat!(api): drop v1", "a.py", "feat(api)!: drop v1"),
        ("wip", "a.py", "feat: add a.py"),
        (
            "Add a way to count the items in a cart so that the checkout page can show a badge",
            "a.py",
            "feat: add a way to count the items in a cart",
        ),
    ],
)
def test_title_is_derived_from_a_single_commit(repo, message, path, title):
    repo.start_branch({"README.md": "Hello\n"})
    repo.create_commit(message, {path: CODE})
    assert repo.run_describe()["title"] == title


def test_title_uses_the_primary_commit(repo):
    repo.start_branch({"README.md": "Hello\n"})
    repo.create_commit("refactor: move a helper", {"a.py": CODE})
    repo.create_commit("feat: count items", {"b.py": CODE * 30})
    repo.create_commit("fixup! feat: count items", {"b.py": CODE * 90})
    repo.create_commit("Address review comments", {"c.py": CODE * 90})
    repo.create_commit("docs: explain counting", {"README.md": "Hello\n" * 90})

    report = repo.run_describe()

    assert report["title"] == "feat: count items"
    assert not re.search("fixup|Address", report["body"])


def test_branch_name_is_the_fallback_subject(repo):
    repo.start_branch({"a.py": CODE}, "bugfix/SHOP-4-rounding-of-totals")
    repo.create_commit("wip", {"a.py": CODE * 2})
    report = repo.run_describe()
    assert report["title"] == "fix: rounding of totals" and "Refs: SHOP-4" in report["body"]


@given(scope=st.text(max_size=40), subject=st.text(max_size=200), breaking=st.booleans())
def test_title_is_always_conventional_and_within_the_length_limit(scope, subject, breaking):
    title = format_title("feat", scope, subject, breaking=breaking, closed_issues=())
    assert (
        re.fullmatch(rf"feat(\([^()\n]+\))?{'!' if breaking else ''}: \S.*", title)
        and len(title) <= 72
    )


def test_title_counts_unrelated_changes(repo):
    repo.start_branch({"README.md": "Hello\n"})
    repo.create_commit("feat(a): count items\n\nA reason of its own.", {"a/a.py": CODE})
    for name in "bcde":
        repo.create_commit(f"fix({name}): mend {name}", {f"{name}/{name}.py": CODE})

    report = repo.run_describe()

    assert report["title"] == "feat: count items and 4 more changes"
    assert "  - Count items. A reason of its own." in report["body"]


def test_leading_test_commit_is_not_the_primary_commit(repo):
    repo.start_branch({"a.py": CODE})
    repo.create_commit("test: show the crash", {"tests/test_a.py": CODE * 300, "b.py": CODE * 9})
    repo.create_commit("fix: stop the crash", {"a.py": CODE * 2})
    assert repo.run_describe()["title"] == "fix: stop the crash"
