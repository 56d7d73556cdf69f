import pytest

from devskills.errors import DeniedError
from devskills.workspace.git.runner import Git


@pytest.mark.parametrize("link_kind", ["gitdir", "symlink", "commondir"])
def test_refuses_history_of_another_checkout(branch, tmp_path, link_kind):
    entry, foreign = tmp_path / "unpacked" / ".git", branch.path / ".git"
    entry.parent.mkdir()
    if link_kind == "gitdir":
        entry.write_text(f"gitdir: {foreign}\n")
    elif link_kind == "symlink":
        entry.symlink_to(foreign)
    else:
        entry.mkdir()
        (entry / "HEAD").write_text("ref: refs/heads/main\n")
        (entry / "commondir").write_text(f"{foreign}\n")
    with pytest.raises(DeniedError, match="another checkout"):
        Git(entry.parent).read_output("log")


@pytest.mark.parametrize("layout", ["worktree", "separate"])
def test_reads_history_of_a_linked_git_directory(branch, tmp_path, layout):
    root, storage = tmp_path / "second", tmp_path / "storage"
    storage.mkdir()
    if layout == "worktree":
        branch.run_git("worktree", "add", "--detach", str(root))
    else:
        branch.run_git("clone", f"--separate-git-dir={storage / '.git'}", ".", str(root))
    assert Git(root).query_value("rev-parse", "HEAD") == branch.run_git("rev-parse", "HEAD")
