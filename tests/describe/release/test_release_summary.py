import json

import pytest

from tests.support.in_process import run_in_process
from tests.support.model import build_answer, build_error_response

CODE = "def total():\n    return 1\n"


def run_release_summary(repo, *args):
    result = repo.run_devskills("release-summary", "--format", "json", *args)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def create_release(repo, *tags):
    manifest = '[project]\nname = "shop"\nversion = "0.3.0"\n'
    repo.create_commit("feat: start", {"pyproject.toml": manifest, "shop/__init__.py": CODE})
    for tag in tags:
        repo.run_git("tag", tag)


@pytest.mark.parametrize(
    ("tags", "message", "code", "tag"),
    [
        ("v1.9.0 v1.10.0", "fix: round", CODE + "# x\n", "v1.10.1"),
        ("v1.2.3", "Add type annotations", CODE + "# x\n", "v1.2.4"),
        ("1.2", "feat: round", CODE + "# x\n", "1.3.0"),
        ("v1.2.3", "Tidy up", CODE + "def tax():\n    return 2\n", "v1.3.0"),
        ("v1.2.3", "Tidy up", "", "v2.0.0"),
        ("v0.2.3", "Tidy up", "", "v0.3.0"),
        ("v0.2.3", "fix!: round", CODE + "# x\n", "v0.3.0"),
        ("v0.2.3", "fix: round", CODE + "# x\n", "v0.2.4"),
        ("v1.2.3 v2.0.0-rc.1", "fix: round", CODE + "# x\n", "v2.0.0"),
        ("v1.2.3 v1.3.0rc1", "Tidy up", "", "v2.0.0"),
        ("nightly", "fix!: round", "", "v0.3.0"),
    ],
)
def test_next_version_is_derived_from_the_changes(repo, tags, message, code, tag):
    create_release(repo, *tags.split())
    repo.create_commit(message, {"shop/__init__.py": code})
    assert run_release_summary(repo)["tag"] == tag


def test_output_has_the_status_then_the_changes_by_type(repo):
    create_release(repo, "v1.0.0")
    repo.create_commit("chore: tidy", {"a.cfg": ""})
    repo.create_commit("fix(cart): round up (#4)", {"shop/__init__.py": ""})
    repo.create_commit("feat: thank @all", {"b.cfg": ""})
    repo.write_files({"scratch.txt": ""})

    lines = [line for line in repo.run_devskills("release-summary").stdout.splitlines() if line]

    assert lines[:6] == [
        "- Branch: `main`",
        "- Uncommitted: `scratch.txt`",
        "- Changes: 3 commits and 3 files since `v1.0.0`",
        "- Next version: 2.0.0 (it has breaking changes)",
        "- Tag: `v2.0.0`",
        "## 2.0.0",
    ]
    assert lines[6] == "### Breaking changes" and lines[7].startswith("- `shop.total`")
    assert lines[8:] == [
        *("### Features", "- Thank `@all`.", "### Fixes", "- `cart`: Round up (#4)."),
        *("### Maintenance", "- Tidy."),
    ]


def test_end_tag_selects_that_release(repo):
    create_release(repo, "v1.0.0")
    repo.create_commit("fix: round", {"a.cfg": ""})
    repo.run_git("tag", "--annotate", "--message=Done", "v1.0.1")

    summary = run_release_summary(repo, "--to", "v1.0.1")

    assert (summary["from"], summary["version"], len(summary["changes"])) == ("v1.0.0", "1.0.1", 1)
    assert run_release_summary(repo)["bump"] == "none"


@pytest.mark.parametrize("prefix", ["core@", "@shop/core@", "core-v", "packages/core/v"])
def test_package_release_uses_its_tags_and_commits(repo, prefix):
    repo.create_commit("feat: start", {"packages/core/a.txt": "", "packages/core-ui/a.txt": ""})
    for tag in (f"{prefix}1.4.0", "core-ui@9.0.0"):
        repo.run_git("tag", tag)
    repo.create_commit("fix: mend the core", {"packages/core/a.txt": "a"})
    repo.create_commit("feat!: redo the ui", {"packages/core-ui/a.txt": "a"})

    report = run_release_summary(repo, "--path", "packages/core")

    assert report == run_release_summary(repo, "--path", "./packages/core/", "--tag-prefix", prefix)
    inside = run_in_process(repo.path / "packages/core", "release-summary", "--path", ".")
    assert f"- Tag: `{prefix}1.4.1`" in inside.stdout
    assert (report["tag"], report["breaking"]) == (f"{prefix}1.4.1", [])
    assert [entry["subject"] for entry in report["changes"]] == ["mend the core"]
    assert "--tag-prefix" in repo.run_devskills("release-summary").stderr


def test_back_merged_release_is_found_on_develop(repo):
    create_release(repo, "v1.0.0")
    repo.run_git("switch", "--create", "develop")
    repo.create_commit("feat: count", {"a.cfg": ""})
    repo.run_git("switch", "main")
    repo.run_git("merge", "--no-ff", "--no-edit", "develop")
    repo.run_git("tag", "v1.1.0")
    repo.run_git("switch", "develop")
    repo.create_commit("fix: count right", {"a.cfg": "a"})
    report = run_release_summary(repo)
    assert (report["tag"], len(report["changes"])) == ("v1.1.1", 1)


@pytest.mark.parametrize("notice", ["", "Merge pull request #4 from o/topic\n\n"])
def test_break_declared_only_by_a_merge_commit_is_counted(repo, notice):
    create_release(repo, "v1.0.0")
    repo.run_git("switch", "--create", "topic")
    repo.create_commit("wip", {"a.cfg": ""})
    repo.run_git("switch", "main")
    repo.run_git("merge", "--no-ff", f"--message={notice}feat!: drop the old settings", "topic")
    assert run_release_summary(repo)["tag"] == "v2.0.0"


def test_github_revert_omits_its_target(repo):
    create_release(repo, "v1.0.0")
    repo.create_commit("feat!: risk it (#3)", {"a.cfg": ""})
    repo.create_commit('Revert "feat!: risk it (#3)" (#4)\n\nReverts o/r#3', {"a.cfg": None})
    assert run_release_summary(repo)["bump"] == "none"


def test_requested_version_is_used_with_a_warning_if_too_low(repo):
    create_release(repo, "v1.0.0")
    repo.create_commit("feat!: redo", {"a.cfg": ""})
    result = repo.run_devskills("release-summary", "--version", "v1.1.0")
    assert "## 1.1.0" in result.stdout and "call for 2.0.0" in result.stderr


@pytest.mark.parametrize("args", [["--version", "next"], ["--from", "v9"], ["--path", "nowhere"]])
def test_error_names_the_invalid_argument(repo, args):
    create_release(repo, "v1.0.0")
    result = repo.run_devskills("release-summary", *args)
    assert result.returncode == 2 and args[1] in result.stderr


def test_model_summary_is_prepended_and_failure_falls_back(repo, model):
    create_release(repo, "v1.0.0")
    repo.create_commit("fix: round", {"shop/__init__.py": CODE + "# x\n"})
    model.set_responses(
        build_error_response(401), build_answer(summary="`total` rounds. So does `made_up`.")
    )

    failed = repo.run_devskills("release-summary")

    assert failed.returncode == 3 and "- Round." in failed.stdout
    assert run_release_summary(repo)["body"].startswith("## 1.0.1\n\n`total` rounds.\n\n### Fixes")


@pytest.mark.parametrize("prefix", ["shop-parent-", "cart-v"])
def test_unique_tag_prefix_is_inferred(repo, prefix):
    create_release(repo, f"{prefix}1.1.0-rc.1", f"{prefix}1.1.0")
    repo.create_commit("fix: round", {"a.cfg": ""})
    assert run_release_summary(repo)["tag"] == f"{prefix}1.1.1"


@pytest.mark.parametrize(
    ("tags", "named"),
    [("shop-v1.0.0", "`shop-`."), ("a@1.0.0 b@1.0.0 b@2.0.0-next.1", "`b@`, `a@`.")],
)
def test_package_tags_are_not_used_for_the_repository(repo, tags, named):
    create_release(repo, *tags.split())
    result = repo.run_devskills("release-summary")
    assert result.returncode == 2 and f"start with {named}" in result.stderr


def test_production_changes_are_separated_from_maintenance(repo):
    create_release(repo, "v1.0.0")
    repo.create_commit("Scan in bulk", {"shop/__init__.py": CODE + "# x\n"})
    for name in "abcda":
        repo.create_commit(f"build(deps): bump {name} from 1 to 2", {"uv.lock": name})
    repo.create_commit("Bump version", {"VERSION": "1.0.1"})
    repo.create_commit("Update CHANGELOG.md", {"CHANGELOG.md": "1.0.1"})

    assert run_release_summary(repo)["body"].split("\n\n")[1:] == [
        "### Other changes",
        "- Scan in bulk.",
        "### Maintenance",
        "- Update dependencies: `a`, `b`, `c`, `d`.",
    ]


def test_status_lists_unverified_changes(repo):
    repo.write_files({"Cart.java": "class Cart {}", "shop/tax.py": "def tax(rate=1): ..."})
    create_release(repo, "v1.0.0")
    repo.create_commit("fix: tax", {"Cart.java": "", "shop/tax.py": "def tax(rate=2): ..."})

    status, _, notes = repo.run_devskills("release-summary").stdout.partition("## 1.0.1")

    assert "- Not checked for breaking changes: Java\n- May break users:\n  - " in status
    assert "the default of `rate` changed" in status and "rate" not in notes
