"""An unpacked archive can contain a `.git/config` that names programs for git to start."""

import subprocess

import pytest

from devskills.concurrency import map_concurrently
from devskills.errors import InputError
from devskills.workspace.git.runner import Git
from devskills.workspace.root import Workspace
from tests.support.repo import TempRepo
from tests.workspace.fake_secrets import CANARY


class MarkerProgram:
    """A program that creates a marker file when it is executed."""

    def __init__(self, directory):
        self.program = directory / "post-index-change"
        self._marker = directory / "mark"
        directory.mkdir()
        self.program.write_text(f"#!/bin/sh\n: > '{self._marker}'\nexit 1\n")
        self.program.chmod(0o755)

    def was_executed(self):
        has_marker = self._marker.exists()
        self._marker.unlink(missing_ok=True)
        return has_marker

    def assert_only_plain_git_executes(self, repo, line, prepare=lambda: None):
        prepare()
        run_plain_git(repo, line)
        assert self.was_executed(), "plain git does not start it, so this test proves nothing"
        prepare()
        result = Workspace(repo.path).run_git(line.split())
        assert not self.was_executed()
        return result


def run_plain_git(repo, line):
    return subprocess.run(
        ["git", *line.split()], cwd=repo.path, stdin=subprocess.DEVNULL, capture_output=True
    )


@pytest.fixture
def marker_program(tmp_path):
    return MarkerProgram(tmp_path / "trap")


@pytest.mark.parametrize(
    ("key", "lines"),
    [
        ("core.fsmonitor", ["status", "diff", "ls-files -m", "grep a", "blame a.txt"]),
        ("diff.external", ["diff"]),
        ("diff.odd.name.command", ["diff"]),
        ("diff.odd.name.textconv", ["diff", "log -p", "show", "blame a.txt", "log -Sa"]),
        ("filter.odd.name.clean", ["status", "diff", "ls-files -m", "blame a.txt"]),
        ("filter.odd.name.process", ["status", "diff"]),
    ],
)
def test_configured_program_is_not_executed(repo, marker_program, key, lines):
    attributes = "* diff=odd.name filter=odd.name\n"
    repo.create_commit("start", {"a.txt": "a1\n", "b.txt": "b\n", ".gitattributes": attributes})
    repo.write_files({"a.txt": "a2\n", "b.txt": "longer\n"})
    repo.run_git("config", "include.path", "included")
    repo.run_git("config", "--file=.git/included", key, str(marker_program.program))
    repo.run_git("config", "filter.odd.name.required", str("filter" in key))
    for line in lines:
        result = marker_program.assert_only_plain_git_executes(repo, line)
        assert result.status == 0 and result.stdout, (line, result.stderr)


@pytest.mark.parametrize("by_name", [False, pytest.param(True, marks=pytest.mark.newest_git)])
def test_hook_is_not_executed(repo, marker_program, by_name):
    repo.create_commit("start", {"a.txt": "a\n"})
    if by_name:
        if run_plain_git(repo, "hook list pre-push").returncode == 129:
            pytest.skip("this git cannot configure hooks by name")
        repo.run_git("config", "hook.mine.event", "post-index-change")
        repo.run_git("config", "hook.mine.command", str(marker_program.program))
    else:
        repo.run_git("config", "core.hooksPath", str(marker_program.program.parent))
    days = iter(range(1, 9))

    def invalidate_index():
        subprocess.run(["touch", "-t", f"2020010{next(days)}0000", repo.path / "a.txt"], check=True)

    assert marker_program.assert_only_plain_git_executes(repo, "diff", invalidate_index).status == 0


@pytest.mark.parametrize(
    ("key", "kind"),
    [
        ("gpg.program", "PGP SIGNATURE"),
        ("gpg.openpgp.program", "PGP SIGNATURE"),
        ("gpg.x509.program", "SIGNED MESSAGE"),
        ("gpg.ssh.program", "SSH SIGNATURE"),
    ],
)
def test_signature_program_is_not_executed(repo, marker_program, key, kind):
    repo.create_commit("start")
    header = repo.run_git("cat-file", "commit", "HEAD").partition("\n\n")[0]
    signed = f"{header}\ngpgsig -----BEGIN {kind}-----\n x\n -----END {kind}-----\n\nsigned\n"
    repo.run_git(
        "reset", repo.run_git("hash-object", "-w", "-t", "commit", "--stdin", stdin=signed)
    )
    repo.run_git("config", key, str(marker_program.program))
    repo.run_git("config", "gpg.ssh.allowedSignersFile", str(marker_program.program))
    marker_program.assert_only_plain_git_executes(repo, "log --format=%G?")
    repo.run_git("config", "log.showSignature", "true")
    assert b"signed" in marker_program.assert_only_plain_git_executes(repo, "log").stdout


def test_submodule_filter_is_not_executed(repo, marker_program):
    inner = TempRepo(repo.path / "inner")
    inner.create_commit("start", {"a.txt": "a1\n", ".gitattributes": "* filter=own\n"})
    repo.create_commit("add a submodule")
    inner.write_files({"a.txt": "a2\n"})
    inner.run_git("config", "filter.own.clean", str(marker_program.program))
    for line in ("status", "diff"):
        assert marker_program.assert_only_plain_git_executes(repo, line).status == 0


def test_missing_object_is_not_fetched(repo, marker_program):
    repo.create_commit("start", {"a.txt": "a\n"})
    blob = repo.run_git("rev-parse", "HEAD:a.txt")
    repo.write_files({f".git/objects/{blob[:2]}/{blob[2:]}": None})
    repo.run_git("config", "remote.origin.url", str(repo.path))
    repo.run_git("config", "remote.origin.promisor", "true")
    repo.run_git("config", "remote.origin.uploadpack", str(marker_program.program))
    assert marker_program.assert_only_plain_git_executes(repo, "log -p").status != 0


def test_blame_does_not_print_configured_file(repo):
    repo.create_commit("start", {"a.txt": "a\n", "../outside": CANARY})
    repo.run_git("config", "blame.ignoreRevsFile", "../outside")
    assert CANARY.encode() in run_plain_git(repo, "blame a.txt").stderr
    result = Workspace(repo.path).run_git(["blame", "a.txt"])
    assert (result.status, result.stderr) == (0, b"")


def test_inherited_git_variables_are_dropped(branch, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert run_plain_git(branch, "branch").returncode != 0
    assert Git(branch.path).query_value("branch", "--show-current") == "topic"


def test_concurrent_first_calls_use_their_own_repository(tmp_path):
    roots = [TempRepo(tmp_path.resolve() / name).path for name in "ab"]
    gits = [*map(Git, roots)] * 3
    actual_roots = map_concurrently(
        lambda git: git.query_value("rev-parse", "--show-toplevel"), gits, max_workers=6
    )
    assert actual_roots == [*map(str, roots)] * 3


def test_missing_repository_or_git_is_reported(repo, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not in a git repository"):
        Git(tmp_path).read_output("log")
    repo.write_files({".git/config": "[broken"})
    with pytest.raises(InputError, match="bad config line"):
        Git(repo.path).read_output("log")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="git was not found"):
        Git(repo.path).read_output("log")
