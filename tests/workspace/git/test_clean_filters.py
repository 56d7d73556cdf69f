import os

import pytest

from devskills.workspace.git.history import History
from devskills.workspace.git.runner import Git
from tests.support.tools import require_program


@pytest.fixture
def filtered_repo(repo):
    """A repository with two filtered files, whose timestamps no longer match the index."""
    require_program("git-lfs")
    repo.run_git("lfs", "install", "--local", "--skip-repo")
    repo.run_git("config", "filter.strip.clean", "touch .git/filter-ran; sed /output/d")
    attributes = "*.bin filter=lfs\n*.yaml filter=strip\n"
    files = {"a.bin": "weights", "config.yaml": "a: 1\noutput: 2\n"}
    repo.create_commit("start", {".gitattributes": attributes, **files})
    for name in files:
        os.utime(repo.path / name, (1, 1))
    (repo.path / ".git/filter-ran").unlink()
    return repo


def test_unmodified_files_are_not_reported(filtered_repo):
    index = (filtered_repo.path / ".git/index").read_bytes()
    assert History(Git(filtered_repo.path)).list_uncommitted_paths() == []
    assert filtered_repo.run_diagnose()["findings"] == []
    for args in (["status", "--short"], ["diff"], ["diff", "HEAD"], ["ls-files", "-m"]):
        assert filtered_repo.run_skill("run_git", args=args) == ("ok", "[no output]")
    assert not (filtered_repo.path / ".git/filter-ran").exists()
    assert (filtered_repo.path / ".git/index").read_bytes() == index


def test_modified_files_are_reported(filtered_repo):
    filtered_repo.write_files({"a.bin": "WEIGHTS", "config.yaml": "a: 10\noutput: 2\n"})
    assert History(Git(filtered_repo.path)).list_uncommitted_paths() == ["a.bin", "config.yaml"]


def test_staged_changes_and_modes_are_reported(filtered_repo):
    filtered_repo.write_files({"config.yaml": "a: 10\noutput: 2\n"})
    filtered_repo.run_git("add", "config.yaml")
    os.utime(filtered_repo.path / "config.yaml", (2, 2))
    (filtered_repo.path / "a.bin").chmod(0o755)
    assert (
        filtered_repo.run_skill("run_git", args=["status", "--short"])[1]
        == " M a.bin\nM  config.yaml"
    )
