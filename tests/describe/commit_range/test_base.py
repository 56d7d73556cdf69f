import pytest

from tests.support.repo import TempRepo


def commit_file(repo, name):
    return repo.create_commit(f"feat: add {name}", {f"{name}.txt": f"{name}\n"})


def describe_range(repo, *args):
    report = repo.run_describe(*args)
    return report["base"], [file["path"].removesuffix(".txt") for file in report["files"]]


@pytest.fixture
def stack(repo):
    repo.start_branch({"README.md": "Hello\n"}, "parent")
    commit_file(repo, "parents")
    repo.run_git("switch", "--create", "child")
    commit_file(repo, "one")
    commit_file(repo, "two")
    return repo


@pytest.mark.parametrize("name", ["main", "master", "trunk", "develop"])
def test_default_branch_is_the_base(repo, name):
    repo.run_git("symbolic-ref", "HEAD", f"refs/heads/{name}")
    repo.start_branch({"README.md": "Hello\n"})
    commit_file(repo, "ours")
    assert describe_range(repo) == (name, ["ours"])


def test_nearest_long_lived_branch_is_the_base(repo):
    repo.start_branch({"README.md": "Hello\n"}, "develop")
    commit_file(repo, "theirs")
    repo.run_git("switch", "--create", "topic")
    commit_file(repo, "ours")
    assert describe_range(repo) == ("develop", ["ours"])
    assert describe_range(repo, "--head", "develop") == ("main", ["theirs"])


def test_base_is_main_if_develop_only_contains_the_head(repo):
    repo.start_branch({"README.md": "Hello\n"})
    commit_file(repo, "ours")
    repo.run_git("branch", "develop")
    assert describe_range(repo) == ("main", ["ours"])


def test_upstream_is_preferred_to_a_stale_fork(repo):
    repo.start_branch({"README.md": "Hello\n"})
    repo.add_remote("origin", {"main": "main"}, default="main")
    repo.add_remote("upstream", {"main": commit_file(repo, "theirs")})
    commit_file(repo, "ours")
    assert (
        describe_range(repo)
        == describe_range(repo, "--base", "main")
        == ("upstream/main", ["ours"])
    )
    assert describe_range(repo, "--base", "heads/main") == ("heads/main", ["ours", "theirs"])


def test_fork_main_targets_upstream(repo):
    repo.add_remote("upstream", {"main": commit_file(repo, "theirs")})
    repo.add_remote("origin", {"main": commit_file(repo, "ours")}, default="main")
    commit_file(repo, "unpushed")
    assert describe_range(repo) == ("upstream/main", ["ours", "unpushed"])


@pytest.mark.parametrize("pushed_as", ["topic", "me/other-name"])
def test_pushed_ref_of_the_head_is_never_the_base(repo, pushed_as):
    repo.start_branch({"README.md": "Hello\n"})
    repo.add_remote("origin", {"main": "main", pushed_as: commit_file(repo, "one")})
    repo.run_git("branch", f"--set-upstream-to=origin/{pushed_as}")
    commit_file(repo, "two")
    assert describe_range(repo) == ("origin/main", ["one", "two"])


def test_stacked_branch_targets_its_parent_and_reports_the_reason(stack):
    assert describe_range(stack) == ("parent", ["one", "two"])
    assert (
        "against parent: this branch is stacked on it" in stack.run_devskills("pr-describe").stderr
    )
    assert describe_range(stack, "--head", "parent") == ("main", ["parents"])


def test_advanced_parent_is_preferred_to_a_sibling(stack):
    stack.run_git("switch", "--create", "a-sibling", "parent")
    commit_file(stack, "siblings")
    stack.run_git("switch", "parent")
    commit_file(stack, "later")
    assert describe_range(stack, "--head", "child") == ("parent", ["one", "two"])


def test_merging_the_parent_or_default_branch_preserves_the_range(stack):
    for name in ("parent", "main"):
        stack.run_git("switch", name)
        commit_file(stack, f"later-{name}")
        stack.run_git("switch", "child")
        stack.run_git("merge", "--no-edit", name)
        assert describe_range(stack) == ("parent", ["one", "two"])


def test_parent_name_may_contain_a_backup_keyword(stack):
    stack.run_git("branch", "--move", "parent", "feature/auto-save")
    assert describe_range(stack)[0] == "feature/auto-save"


def test_branch_takes_precedence_over_a_tag_with_the_same_name(stack):
    stack.run_git("tag", "child", "HEAD~1")
    assert (
        describe_range(stack, "--head", "child")
        == describe_range(stack)
        == ("parent", ["one", "two"])
    )


def test_branch_merged_into_develop_has_an_empty_range(stack):
    stack.run_git("branch", "--move", "parent", "develop")
    stack.run_git("switch", "develop")
    stack.run_git("merge", "--no-ff", "--no-edit", "child")
    assert "no commits ahead of develop" in get_error_output(stack, "--head", "child")


def test_amended_parent_commit_is_excluded(stack):
    stack.run_git("switch", "parent")
    stack.write_files({"parents.txt": "quite different\n"})
    stack.run_git("commit", "--all", "--amend", "--message=feat: think again")
    assert describe_range(stack, "--head", "child") == ("parent", ["one", "two"])


def test_remote_parent_is_found_in_a_fresh_clone(stack, tmp_path):
    stack.run_git("switch", "main")
    stack.run_git("clone", ".", str(tmp_path / "clone"))
    clone = TempRepo(tmp_path / "clone")
    clone.run_git("switch", "child")
    assert describe_range(clone) == ("origin/parent", ["one", "two"])


@pytest.mark.parametrize("name", ["child-backup", "checkpoint"])
def test_backup_branch_is_not_a_parent(stack, name):
    stack.run_git("branch", name, "HEAD~1")
    assert describe_range(stack) == ("parent", ["one", "two"])


def test_branch_created_from_an_intermediate_commit_is_not_a_parent(stack):
    stack.run_git("switch", "--create", "experiment", "HEAD~1")
    commit_file(stack, "experiments")
    assert describe_range(stack, "--head", "child") == ("parent", ["one", "two"])


def test_commits_reset_off_the_parent_are_included(stack):
    stack.run_git("branch", "--force", "parent", "main")
    assert describe_range(stack) == ("main", ["one", "parents", "two"])


def test_backport_targets_its_release_branch(repo):
    repo.start_branch({"README.md": "Hello\n"})
    fork = commit_file(repo, "released")
    repo.add_remote("origin", {"main": "main", "release/1.x": commit_file(repo, "later")})
    repo.run_git("switch", "--detach", fork)
    repo.run_git("branch", "--delete", "--force", "topic")
    commit_file(repo, "ours")
    assert describe_range(repo) == ("origin/release/1.x", ["ours"])


def test_recorded_base_takes_precedence_over_inference(stack, monkeypatch):
    stack.run_git("config", "branch.child.gh-merge-base", "main")
    assert describe_range(stack)[0] == "main"
    monkeypatch.setenv("GITHUB_BASE_REF", "parent")
    assert describe_range(stack)[0] == "parent"


def test_stack_is_detected_with_a_configured_base(stack):
    stack.run_git("branch", "--move", "main", "integration")
    stack.write_files({".devskills.toml": '[pr]\nbase = "integration"\n'})
    assert describe_range(stack)[0] == "parent"
    assert describe_range(stack, "--head", "parent")[0] == "integration"


def get_error_output(repo, *args):
    result = repo.run_devskills("pr-describe", *args)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def test_invalid_range_errors_name_the_cause_and_the_fix(repo):
    assert "no commits yet" in get_error_output(repo)
    commit_file(repo, "first")
    assert "--base HEAD~1" in get_error_output(repo)
    repo.run_git("switch", "--create", "topic")
    assert "no commits ahead of main" in get_error_output(repo)
    repo.write_files({"first.txt": "changed\n"})
    assert "git commit" in get_error_output(repo)
    assert "`mian` is not a branch" in get_error_output(repo, "--base", "mian")
    assert "`--all` is not a branch" in get_error_output(repo, "--base=--all")
    repo.run_git("checkout", "--orphan", "site")
    commit_file(repo, "page")
    assert "site shares no history with main" in get_error_output(repo)


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_shallow_clone_error_has_a_working_fix(stack, tmp_path, branches):
    stack.run_git("clone", "--depth=1", branches, stack.path.as_uri(), str(tmp_path / "clone"))
    clone = TempRepo(tmp_path / "clone")
    clone.run_git("remote", "set-head", "origin", "--delete")

    fix_command = get_error_output(clone).split("`")[1]
    clone.run_git(*fix_command.replace("'", "").split()[1:])

    assert describe_range(clone) == ("origin/parent", ["one", "two"])


def test_sha256_repository_is_supported(tmp_path):
    repo = TempRepo(tmp_path / "long", "--object-format=sha256")
    repo.start_branch({".github/pull_request_template.md": "## Summary\n"})
    commit_file(repo, "ours")
    assert repo.run_describe()["body"].startswith("## Summary\n\nAdd ours.")
