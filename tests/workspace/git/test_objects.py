import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from devskills.errors import InputError
from devskills.workspace import processes
from devskills.workspace.git import objects
from devskills.workspace.git.objects import MAX_BLOB_BYTES, ObjectStore, stream_objects
from devskills.workspace.git.runner import Git
from tests.support.repo import TempRepo

HOST_PROGRAM = """
import os, pathlib
from devskills.workspace.git.runner import Git
from devskills.workspace.git.objects import stream_objects

environment = dict(os.environ)
blobs = stream_objects(Git(pathlib.Path.cwd()), b"HEAD:README.md\\nHEAD:a b\\n", timeout=60)
assert [blob and b"".join(blob.chunks) for blob in blobs] == [b"# Greeter\\n", None]
assert os.environ == environment

import git
assert git.Git().rev_parse("--abbrev-ref", "HEAD") == "topic" and git.Repo
"""


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_snapshot_returns_exact_bytes_of_regular_files(tmp_path, object_format):
    repo = TempRepo(tmp_path / "repo", f"--object-format={object_format}")
    files = {"a é\t.txt": b"one\r\n", "bin/run": b"#!/bin/sh\n", "data": b"\0\xff", "empty": b""}
    (repo.path / "link").symlink_to("data")
    first = repo.create_commit("first", files)
    repo.create_commit("second", {"data": "changed"})
    with ObjectStore(Git(repo.path)) as store:
        old, new = store.get_snapshot(first), store.get_snapshot("HEAD")
        assert {path: old.read_file(path) for path in old.files} == files
        assert old.find_changed_paths(new) == {"data"}
        assert store.read_blobs(old.files.values()) == {old.files[p]: files[p] for p in files}
        assert old.read_file("absent") is None


def test_oversized_blob_is_skipped_and_next_is_read(repo):
    repo.create_commit("start", {"huge": bytes(MAX_BLOB_BYTES + 1), "small": "text"})
    with ObjectStore(Git(repo.path)) as store:
        assert [*map(store.get_snapshot("HEAD").read_file, ["huge", "small"])] == [None, b"text"]
        huge, small = store.get_snapshot("HEAD").files.values()
        assert store.read_blobs([small, huge]) == {small: b"text"}


def test_missing_object_is_named(repo):
    with ObjectStore(Git(repo.path)) as store, pytest.raises(InputError, match="1" * 40):
        store.read_blob("1" * 40)


def test_reader_ignores_inherited_git_variables(branch, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(branch.path / "elsewhere"))
    with ObjectStore(Git(branch.path)) as store:
        assert store.get_snapshot("HEAD").read_file("README.md") == b"# Greeter\n"
    blobs = stream_objects(Git(branch.path), b"HEAD:README.md\n", timeout=60)
    assert [blob.size for blob in blobs] == [10]


@pytest.mark.parametrize("configured_git", [None, "git", "./git"])
def test_gitpython_runs_no_git_from_the_repository_and_stays_usable(branch, configured_git):
    write_script(branch.path / "git", ": > executed")
    environment = {**os.environ, "PATH": f".{os.pathsep}{os.environ['PATH']}"}
    if configured_git:
        environment["GIT_PYTHON_GIT_EXECUTABLE"] = configured_git
    argv = [sys.executable, "-c", HOST_PROGRAM]
    subprocess.run(argv, cwd=branch.path, env=environment, check=True)
    assert not (branch.path / "executed").exists()


@pytest.mark.parametrize("stop", ["timeout", "kill_all"])
def test_stalled_reader_is_killed_with_its_children(branch, tmp_path, monkeypatch, stop):
    # The child holds stdout open, so the read ends only if the whole process group is killed.
    stall = 'case "$1" in cat-file) sleep 60 & wait; exit;; esac'
    write_script(tmp_path / "git", f'{stall}\nexec "{shutil.which("git")}" "$@"')
    git = Git(branch.path)
    git.executable = str(tmp_path / "git")
    monkeypatch.setattr(objects, "_READER_TIMEOUT", 0.2 if stop == "timeout" else 60)
    assert git.environment  # computed now, so that only the reader is running below
    start_time = time.monotonic()
    with ObjectStore(git) as store, ThreadPoolExecutor() as executor:
        result = executor.submit(store.read_blob, "1" * 40)
        while stop == "kill_all" and not wait([result], timeout=0.2).done:
            processes.kill_all_processes()
        assert isinstance(result.exception(), InputError)
    assert time.monotonic() - start_time < 30
