import os
import shlex

import pytest

from devskills.errors import DeniedError, InputError
from devskills.workspace.git.diffs import WITHHELD_MARKER
from devskills.workspace.git.guard import GuardedGit
from devskills.workspace.git.policy import SUBCOMMANDS, OptionKind
from devskills.workspace.root import Workspace
from tests.workspace.fake_secrets import CANARY

SECRET_FILES = [".env", "deep/a b.PEM", 'odd"é\t.key', "private/notes.txt"]


def build_files(number):
    secrets = {name: f"{CANARY} {number} {name}\n" for name in SECRET_FILES}
    return {**secrets, "app.py": f"the public sings {number}\n"}


@pytest.fixture
def run_git(repo):
    repo.create_commit("first", build_files(1))
    repo.create_commit("second", build_files(2))
    repo.write_files(build_files(3))
    workspace = Workspace(repo.path, ["private/"])

    def run_guarded(line):
        result = workspace.run_git(shlex.split(line))
        return (result.stdout + result.stderr).decode()

    return run_guarded


def test_only_secret_content_is_withheld(repo, run_git):
    for line in (
        *("diff", "diff -R", "diff -U0 HEAD~1..HEAD", "show", "log -p", "log -p --format="),
        *("grep sings", "grep -h sings HEAD~1", "grep --cached sings", "grep --untracked sings"),
    ):
        assert CANARY in repo.run_git(*line.split())
        assert CANARY not in (output := run_git(line)), line
        assert "the public sings" in output, line


def test_non_secret_part_of_patch_is_unchanged(repo, run_git):
    patch = run_git("diff")
    assert patch.count(WITHHELD_MARKER) == len(SECRET_FILES)
    assert repo.run_git("diff", "--", "app.py") in patch


@pytest.mark.parametrize("line", ["show", "grep sings"])
def test_no_allowed_flag_reveals_secret(run_git, line):
    flags = SUBCOMMANDS[line.split()[0]].options
    for flag in (name for name, kind in flags.items() if kind is not OptionKind.VALUE):
        if flag not in ("--and", "--not"):  # these need another pattern
            assert CANARY not in run_git(f"{line} {flag}"), flag


def test_configuration_cannot_bypass_redaction(repo, run_git):
    for key in ("diff.noprefix", "diff.mnemonicPrefix", "diff.suppressBlankEmpty"):
        repo.run_git("config", key, "true")
    repo.run_git("config", "color.diff", "always")
    assert run_git("diff").count(WITHHELD_MARKER) == len(SECRET_FILES)


def test_every_object_name_of_secret_is_denied(repo, run_git):
    blob, tree = repo.run_git("rev-parse", "HEAD:.env", "HEAD:private").split()
    repo.run_git("tag", "--annotate", "--message=x", "tagged", blob)
    for line in (
        *("show HEAD:.env", "show :.env", "show :0:.env", "show HEAD:./deep/../.env"),
        *("show HEAD^{/second}:.env", "show HEAD^{tree}:.env", "cat-file -p HEAD:.env"),
        *(f"show {blob}", f"cat-file blob {blob[:8]}", "show tagged", f"show {tree}:notes.txt"),
        *("diff HEAD:app.py HEAD:.env", "diff HEAD~1:private HEAD:private"),
        *("grep sings HEAD:private", "blame .env", "blame HEAD -- private/notes.txt"),
        "log -L1,1:.env",
    ):
        assert CANARY in repo.run_git(*line.split()), line
        with pytest.raises(DeniedError):
            run_git(line)


def test_search_does_not_reveal_secret_content(repo, run_git):
    for line in ("grep -l canary", "grep -c canary HEAD", "log -Scanary", "diff --stat -Gcanary"):
        assert repo.run_git(*line.split())
        assert run_git(line) == "", line
    assert "first" in run_git("log -Spublic")


def test_renamed_and_merged_secrets_are_withheld(repo):
    lines = "".join(f"{CANARY} {number}\n" for number in range(9))
    repo.start_branch({".env": lines})
    repo.create_commit(
        "rename", {".env": None, "settings.txt": lines + "more\n", "a.key": f"{CANARY}\n"}
    )
    repo.run_git("switch", "main")
    repo.create_commit("other", {"b.txt": "b\n"})
    repo.run_git("merge", "--no-commit", "topic")
    repo.create_commit("merge", {"a.key": f"{CANARY} again\n"})
    for line in ("show topic", "show --cc", "show -m", "show -c"):
        assert CANARY in repo.run_git(*line.split())
        assert CANARY.encode() not in Workspace(repo.path).run_git(line.split()).stdout, line


def test_diff_cannot_read_outside_repository(repo, run_git):
    repo.write_files({"../outside": CANARY})
    (repo.path / "public").symlink_to("private")
    (repo.path.parent / "door").symlink_to("repo/private")
    for path in ("../outside", "../repo/public/notes.txt", f"{repo.path.parent}/door/notes.txt"):
        with pytest.raises(DeniedError, match="outside the repository"):
            run_git(f"diff -- app.py {path}")
    assert "+the public sings 3" in run_git(f"diff -- {repo.path}/app.py")


def test_grep_does_not_follow_symlink_that_replaced_directory(repo):
    repo.create_commit("start", {"docs/a.txt": "a\n", "../outside/a.txt": CANARY})
    (repo.path / "docs").rename(repo.path / "old")
    (repo.path / "docs").symlink_to("../outside")
    assert CANARY in repo.run_git("grep", "canary")
    assert Workspace(repo.path).run_git(["grep", "canary"]).stdout == b""


def test_write_like_calls_change_nothing(repo, run_git):
    before = repo.run_git("for-each-ref"), repo.run_git("reflog")
    for line in ("branch new", "tag v9", "reflog delete HEAD@{0}", "reflog expire --all"):
        run_git(line)
    assert (repo.run_git("for-each-ref"), repo.run_git("reflog")) == before


def test_common_calls_succeed(run_git):
    assert run_git("show HEAD~1:app.py") == "the public sings 1\n"
    assert run_git("branch --show-current") == "main\n"
    assert run_git("shortlog -sn").split() == ["2", "Test"]
    assert ".env" in run_git("show --stat")
    assert "sings 2" in run_git("blame -L 1,1 HEAD -- app.py")
    assert "+the public sings 1" in run_git("log -L 1,1:app.py")


def test_blocked_call_times_out(branch):
    os.mkfifo(branch.path / ".mailmap")  # git blocks until the FIFO has a writer
    workspace = Workspace(branch.path)
    guarded = GuardedGit(
        workspace.git, workspace.paths, workspace.secret_files, workspace.presentable, timeout=0.3
    )
    assert guarded.run_call(["shortlog"], max_bytes=1000).timed_out


def test_binary_blob_is_rejected(repo):
    repo.create_commit("start", {"logo.png": b"\x89PNG\0\0"})
    with pytest.raises(InputError, match="binary"):
        Workspace(repo.path).run_git(["show", "HEAD:logo.png"])
