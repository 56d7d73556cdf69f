import pytest

from devskills.describe.breaking.comparers import compare_surfaces
from devskills.workspace.git.objects import ObjectStore
from devskills.workspace.git.runner import Git


@pytest.fixture
def compare_trees(repo):
    """Stage `before`, then `changes` on top of it, and compare the two trees."""

    def write_tree(files):
        repo.write_files(files)
        repo.run_git("add", "--all", "--force")
        return repo.run_git("write-tree")

    def compare_changes(before, changes, roles=None):
        base, head = write_tree(before), write_tree(changes)
        with ObjectStore(Git(repo.path)) as store:
            return compare_surfaces(
                store.get_snapshot(base), store.get_snapshot(head), list(changes), roles or {}
            )

    return compare_changes


@pytest.fixture
def format_breaks(compare_trees):
    """Like `compare_trees`, but returns one line of subject and reason per break."""

    def join_breaks(*arguments):
        return "\n".join(
            f"{break_.subject}: {break_.reason}" for break_ in compare_trees(*arguments).breaks
        )

    return join_breaks
