import pytest

from tests.support.repo import TempRepo

MANIFEST = '[project]\nname = "shop"\nversion = "1.0.0"\n'
OLD, TOTAL = "def old():\n    return 0\n", "def total():\n    return 1\n"
TAX = "rate = 20\nrounding = 2\nlabel = 'VAT'\nregion = 'EU'\n"


@pytest.fixture
def stack(repo):
    """A parent with a break and a closed issue, and a child that edits the parent's new file."""
    repo.start_branch({"pyproject.toml": MANIFEST, "shop/__init__.py": OLD + TOTAL}, "parent")
    repo.create_commit("feat!: drop the old way\n\nFixes #7", {"shop/__init__.py": TOTAL})
    repo.create_commit("feat: add tax", {"tax.cfg": TAX})
    repo.run_git("switch", "--create", "child")
    repo.create_commit("fix: lower the tax\n\nFixes #8", {"tax.cfg": TAX.replace("20", "19")})
    repo.run_git("switch", "main")
    repo.create_commit("docs: welcome people", {"README.md": "Hello\n"})
    return repo


def create_squash_commit(repo, branch="parent", message="Tax (#1)"):
    repo.run_git("merge", "--squash", branch)
    return repo.create_commit(message)


def assert_only_child_commits(repo):
    report = repo.run_describe("--head", "child")
    assert (report["base"], report["title"]) == ("main", "fix: lower the tax")
    assert [(file["path"], file["added"], file["deleted"]) for file in report["files"]] == [
        ("tax.cfg", 1, 1)
    ]
    assert not report["breaking"] and "Fixes #8" in report["body"] and "#7" not in report["body"]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_squashed_parent_is_excluded(stack, is_deleted):
    create_squash_commit(stack)
    stack.create_commit("chore: move on", {"shop/__init__.py": TOTAL.replace("1", "2")})
    if is_deleted:
        stack.run_git("branch", "-D", "parent")
    assert_only_child_commits(stack)
    assert "Omitted 2 commits" in stack.run_devskills("pr-describe", "--head", "child").stderr


def test_rebased_parent_is_excluded(stack):
    stack.run_git("rebase", "main", "parent")
    stack.run_git("switch", "main")
    stack.run_git("merge", "--ff-only", "parent")
    assert_only_child_commits(stack)


@pytest.mark.parametrize(
    "message", ["Tax (#1)\n\n* feat!: drop the old way\n\n* feat: add tax", "Tax"]
)
def test_parent_modified_in_review_is_excluded(stack, message):
    stack.run_git("switch", "parent")
    stack.create_commit("Address review", {"tax.cfg": TAX.replace("EU", "UK")})
    stack.run_git("switch", "main")
    create_squash_commit(stack, message=message)
    stack.run_git("branch", "-D", "parent")
    assert_only_child_commits(stack)


def test_parent_is_excluded_if_main_is_merged_after_the_squash(stack):
    create_squash_commit(stack)
    stack.run_git("switch", "child")
    stack.run_git("merge", "--strategy-option=ours", "--no-edit", "main")
    assert_only_child_commits(stack)


def test_parent_is_excluded_if_main_is_merged_before_the_squash(stack):
    if stack.run_git("version").split()[2].split(".")[:2] < ["2", "38"]:
        pytest.skip("needs git 2.38")
    stack.run_git("switch", "child")
    stack.run_git("merge", "--no-edit", "main")
    stack.run_git("switch", "main")
    create_squash_commit(stack)
    assert_only_child_commits(stack)


def test_deletion_of_a_parent_line_is_included(stack):
    stack.run_git("switch", "--force-create", "child", "parent")
    stack.create_commit("fix: forget the region", {"tax.cfg": TAX.replace("region = 'EU'\n", "")})
    stack.run_git("switch", "main")
    create_squash_commit(stack)
    assert stack.run_describe("--head", "child")["title"] == "fix: forget the region"


def test_reverted_squash_is_not_merged(stack):
    stack.run_git("revert", "--no-edit", create_squash_commit(stack))
    assert stack.run_describe("--head", "child", "--base", "main")["breaking"]


def test_cherry_picked_commit_is_excluded(branch):
    commit_id = branch.create_commit("fix: urgent\n\nFixes #3", {"urgent.txt": "now\n"})
    branch.create_commit("docs: explain", {"guide.md": "So.\n"})
    branch.run_git("switch", "main")
    branch.run_git("cherry-pick", commit_id)

    report = branch.run_describe("--head", "topic")

    assert "#3" not in report["body"] and report["title"] == "feat: greet by name"


def test_unrelated_change_to_the_same_file_excludes_no_commit(stack):
    stack.create_commit("feat: add a tax of my own", {"tax.cfg": "rate = 20\nowner = 'them'\n"})
    assert "Omitted" not in stack.run_devskills("pr-describe", "--head", "parent").stderr


def test_fully_merged_branch_is_an_error(stack):
    create_squash_commit(stack)
    result = stack.run_devskills("pr-describe", "--head", "parent")
    assert result.returncode == 2 and "already merged into main" in result.stderr


@pytest.mark.parametrize("first", ["b = 2\na = 1\n", "a = 1\nb = 2\nc = 3\n", None])
def test_small_commit_before_a_cherry_picked_one_is_included(repo, first):
    repo.start_branch({"m.py": "a = 1\nb = 2\n"})
    if first is None:
        (repo.path / "m.py").chmod(0o755)
    repo.create_commit("fix: check first\n\nFixes #7", {"m.py": first} if first else {})
    commit_id = repo.create_commit(
        "feat: grow", {"big.py": "".join(f"value{index} = 1\n" for index in range(99))}
    )
    repo.run_git("switch", "main")
    repo.run_git("cherry-pick", commit_id)
    report = repo.run_describe("--head", "topic")
    assert report["title"] == "fix: check first" and "Fixes #7" in report["body"]


def test_manually_reverted_squash_is_not_merged(stack):
    create_squash_commit(stack)
    stack.create_commit("Take the tax out", {"tax.cfg": None})
    stack.create_commit("Bring the old way back", {"shop/__init__.py": OLD + TOTAL})
    assert stack.run_describe("--head", "parent")["breaking"]


def test_squashed_branch_merged_into_the_head_is_excluded(stack):
    stack.run_git("switch", "--create", "other")
    stack.create_commit("fix: ours", {"ours.txt": "ours\n"})
    stack.run_git("merge", "--no-edit", "parent")
    stack.run_git("switch", "main")
    create_squash_commit(stack)
    report = stack.run_describe("--head", "other")
    assert report["title"] == "fix: ours" and "#7" not in report["body"]


def test_partial_clone_reports_missing_objects_with_a_working_fix(stack, tmp_path):
    stack.run_git("config", "uploadpack.allowFilter", "true")
    stack.run_git("clone", "--filter=blob:none", stack.path.as_uri(), str(tmp_path / "clone"))
    clone = TempRepo(tmp_path / "clone")
    clone.run_git("switch", "--create", "topic")
    clone.create_commit("docs: say more", {"README.md": "More\n"})
    stack.create_commit("docs: say less", {"README.md": "Less\n"})
    clone.run_git("fetch")

    assert "partial clone has missing blobs" in clone.run_devskills("pr-describe").stderr
    result = clone.run_devskills("pr-describe", "--head", "origin/child")
    assert result.returncode == 2 and "partial clone" in result.stderr
    clone.run_git(*result.stderr.split("`")[1].split()[1:])
    assert clone.run_describe("--head", "origin/child")["title"] == "fix: lower the tax"
