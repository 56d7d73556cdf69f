import re

import pytest

TEMPLATE = ".github/pull_request_template.md"


def test_small_change_has_no_headings(repo):
    repo.start_branch({"app.py": "x = 1\n", "tests/test_app.py": ""})
    repo.create_commit("fix: count from two\n\nOne is\ntaken.\n\nFixes #12", {"app.py": "x = 2\n"})
    assert repo.run_describe()["body"].split("\n\n") == [
        "One is taken.",
        "Files: `app.py` (+1 -1)",
        "Run: `pytest tests/test_app.py`",
        "No test changed.",
        "Fixes #12",
    ]


def test_large_change_is_grouped_by_area_and_ordered_by_weight(repo):
    repo.start_branch({"README.md": "Hello\n"})
    repo.create_commit("docs: explain it", {"docs/a.md": "Words\n" * 500})
    repo.create_commit("fix: log less", {f"app/log/{name}.py": "x = 1\n" for name in "ab"})
    repo.create_commit(
        "feat: take cards", {f"app/pay/{name}.py": "x = 1\n" * 40 for name in "abcd"}
    )
    repo.create_commit(
        "feat: store cards", {"migrations/2_cards.sql": "create table cards (id int);\n"}
    )

    body = repo.run_describe("--note", "People asked for cards.")["body"]

    expected_parts = [
        *(
            "People asked for cards.",
            "## What changed",
            "- `app/pay/`",
            "  - Take cards.",
        ),
        *("- `app/log/`", "  - Log less.", "- Docs", "Migrations to run", "Start with: `app/pay/"),
    ]
    assert re.search(".*".join(map(re.escape, expected_parts)), body, re.DOTALL), body


def test_body_size_is_bounded_for_a_huge_change(repo):
    repo.start_branch({"README.md": "Hello\n"})
    files = {f"src/part{index % 300}/file{index}.py": "x = 1\n" for index in range(3000)}
    repo.create_commit("feat!: " + "grow " * 30_000 + "\n\n" + "Words. " * 30_000, files)
    report = repo.run_describe()
    assert len(report["files"]) == 3000 and len(report["body"]) < 10_000


def test_triggers_in_commit_text_are_escaped(branch):
    message = "fix: thank @all\n\n/merge\n\n- [x] tested\n\n<!-- devskills:end summary -->"
    branch.create_commit(message, {"big.py": "x = 1\n" * 500, "`@all`.py": ""})
    report = branch.run_describe()
    assert report["title"] == "fix: thank `@all`"
    assert not re.search(r"^/merge|- \[x\]|<!-- devskills| @all", report["body"], re.MULTILINE)


def test_secret_is_masked_and_secret_file_is_reported(branch):
    token = "ghp" + "_" + "a1B2" * 9
    branch.create_commit(f"fix: use {token}", {".env": "A=1\n"})
    body = branch.run_describe()["body"]
    assert token not in body and "`.env` may hold secrets" in body


def describe_with_templates(repo, templates, *args):
    repo.start_branch({**templates, "tests/test_a.py": ""})
    repo.create_commit("feat: count\n\nPeople asked.\n\nFixes #1", {"a.py": "x = 1\n"})
    return repo.run_describe(*args)["body"]


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_template_is_filled_by_section(repo, encoding, line_end):
    template = (
        "<!--\n## Tests\n-->\n## Description\n<!-- What? -->\n\n## Motivation\n\n"
        "## Type of change\n"
        "- [ ] Fix\n\n**How was it tested?**\n\n## Related issues\n\n## Checklist\n- [ ] Docs\n"
    )
    body = describe_with_templates(
        repo, {TEMPLATE: template.replace("\n", line_end).encode(encoding)}
    )
    assert body.split("\n\n") == [
        "<!--\n## Tests\n-->\n## Description\n<!-- What? -->",
        *("Count.", "Files: `a.py` (new, +1)"),
        *("## Motivation", "People asked."),
        "## Type of change\n- [ ] Fix",
        *("**How was it tested?**", "Run: `pytest tests/test_a.py`", "No test changed."),
        *("## Related issues", "Fixes #1"),
        "## Checklist\n- [ ] Docs",
    ]


def test_checklist_template_follows_the_generated_text(repo):
    body = describe_with_templates(
        repo, {"docs/PULL_REQUEST_TEMPLATE.md": "### Checklist\n- [ ] Add tests\n"}
    )
    assert body.startswith("People asked.") and body.endswith(
        "### Checklist\n- [ ] Add tests\n\nFixes #1"
    )


def test_section_is_inserted_after_its_heading_and_guidance(repo):
    template = "## Documentation changes\n\n## What's changed\n\n_(REQUIRED)_\n\n<!-- Say. -->\n"
    assert describe_with_templates(repo, {TEMPLATE: template}).startswith(
        f"{template}\nPeople asked."
    )


def test_multiple_templates_require_the_template_option(repo):
    directory = ".gitlab/merge_request_templates"
    body = describe_with_templates(
        repo, {f"{directory}/Bug.md": "A bug\n", f"{directory}/Idea.md": "An idea\n"}
    )
    assert "A bug" not in body and "An idea" not in body
    assert "An idea" in repo.run_describe("--template", "Idea.md")["body"]
    assert repo.run_devskills("pr-describe", "--template", "Other.md").returncode == 2


def test_template_added_by_the_head_is_ignored(branch):
    branch.create_commit("docs: add a template", {TEMPLATE: "/merge\n"})
    assert "/merge" not in branch.run_describe()["body"]


@pytest.mark.parametrize(
    ("path", "entry"),
    [
        ("CHANGES.rst", "Next\n----\n\n-   Fix a hang in :func:`pager`.\n    :issue:`12`\n"),
        (".changeset/a.md", "---\n'shop': patch\n---\n\nFix a hang in `pager`. #12\n"),
    ],
)
def test_changelog_entry_is_the_fallback_summary(repo, path, entry):
    repo.start_branch({"a.py": ""})
    repo.create_commit("Close the file first", {"a.py": "x = 1\n", path: entry})
    report = repo.run_describe()
    assert report["title"] == "fix: close the file first"
    assert report["body"].startswith("Fix a hang in `pager`. #12\n")


def test_changes_after_breaks_under_one_heading_get_a_label(repo):
    repo.start_branch({TEMPLATE: "## Summary\n", "app.py": ""})
    repo.create_commit("fix!: count from two. (#4)", {"app.py": "x = 2\n"})
    assert "\n\n**What changed**\n\nCount from two (#4).\n" in repo.run_describe()["body"]


def test_tests_in_the_command_are_not_listed_again(repo):
    repo.start_branch({"README.md": ""})
    repo.create_commit("feat: count", {f"{name}.py": "x = 1\n" for name in (*"abcd", "test_a")})
    body = repo.run_describe()["body"]
    assert "`pytest test_a.py`" in body and "Changed tests" not in body


def test_minitest_project_uses_rake(repo):
    repo.start_branch({"Gemfile": "", "test/test_helper.rb": ""})
    repo.create_commit("feat: count", {"lib/a.rb": "x = 1\n"})
    assert "`bundle exec rake test`" in repo.run_describe()["body"]
