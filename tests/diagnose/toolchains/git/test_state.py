import os
import shutil

import pytest

from tests.support.repo import TempRepo

CONFLICT = f"{'<' * 7} HEAD\na = 1\n{'=' * 7}\na = 2\n{'>' * 7} main\n"
GIT_LFS = shutil.which("git-lfs")
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4\n"


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_an_unfinished_operation_explains_its_markers(repo, workstation, operation):
    repo.start_branch({"a.c": "0\n"})
    repo.create_commit("ours", {"a.c": "1\n"})
    repo.run_git("switch", "main")
    repo.create_commit("theirs", {"a.c": "2\n"})
    workstation.capture_failure(f"git {operation} topic")

    finding = workstation.expect_finding("checkout.unfinished-operation")

    assert finding["fix"]["command"] == f"git {operation} --continue"
    assert [finding["code"] for finding in finding["symptoms"]] == ["checkout.conflict-markers"]
    repo.run_git(operation, "--abort")
    assert workstation.list_findings() == []


def test_markers_count_in_code_but_not_in_prose_fixtures_or_strings(repo, workstation):
    harmless = {"git.md": CONFLICT, "fixtures/a.c": CONFLICT, "a.rb": f'x = """\n{CONFLICT}"""\n'}
    repo.create_commit("start", {**harmless, "main.c": "\n" + CONFLICT.replace("\n", "\r\n")})

    assert workstation.expect_finding("checkout.conflict-markers")["evidence"].splitlines() == [
        "main.c:2: a conflict starts here"
    ]


def test_a_stale_lock_is_not_removed_automatically(repo, workstation):
    repo.write_files({".git/index.lock": ""})
    os.utime(repo.path / ".git/index.lock", (0, 0))

    assert [finding["fix"]["command"] for finding in workstation.apply_fixes()] == [
        "rm ./.git/index.lock"
    ]


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [("index", "index is corrupt"), ("HEAD", "HEAD"), ("config", "malformed")],
)
def test_a_corrupt_repository_is_reported_and_other_checks_continue(
    repo, workstation, path, expected_text
):
    repo.create_commit("start", {"a.sh": "#!/bin/sh\r\n"})
    repo.write_files({f".git/{path}": "[junk"})

    unreadable, script = workstation.list_findings()

    assert expected_text in unreadable["message"]
    assert script["code"] == "checkout.crlf"


def test_a_work_tree_marked_bare_is_repaired(repo, workstation):
    repo.run_git("config", "core.bare", "true")

    workstation.expect_finding("checkout.marked-bare", workstation.capture_failure("git status"))

    assert workstation.apply_fixes() == []


def test_a_submodule_is_checked_out_and_later_reported_as_out_of_date(repo, workstation, home):
    theme = TempRepo(workstation.directory / "theme")
    first = theme.create_commit("one", {"base.css": "1"})
    theme.create_commit("two", {"base.css": "2"})
    repo.run_git("config", "--global", "protocol.file.allow", "always")
    repo.run_git("submodule", "add", str(theme.path), "theme")
    repo.create_commit("add the theme")
    repo.run_git("submodule", "deinit", "--all")

    assert workstation.expect_finding("checkout.submodule-missing")["location"]["line"] == 2
    assert workstation.apply_fixes() == []
    assert (repo.path / "theme/base.css").read_text() == "2"
    repo.run_git("-C", "theme", "checkout", first)
    assert (
        workstation.run_shell(
            workstation.expect_finding("checkout.submodule-out-of-date")["fix"]["command"]
        ).returncode
        == 0
    )
    assert workstation.list_findings() == []


def test_an_archive_has_no_submodules(repo, workstation):
    shutil.rmtree(repo.path / ".git")
    repo.write_files({".gitmodules": '[submodule "t"]\n\tpath = theme\n\turl = ../t\n'})

    assert "git clone" in workstation.expect_finding("checkout.submodule-missing")["fix"]["summary"]


def test_lfs_pointers_are_found_and_stay_without_git_lfs(repo, workstation):
    repo.create_commit(
        "start", {".gitattributes": "*.bin filter=lfs\n", "m/a.bin": POINTER, "b.txt": POINTER}
    )

    finding = workstation.expect_finding("checkout.lfs-pointer")

    assert finding["message"].endswith("content of `m/a.bin`.")
    assert len(workstation.apply_fixes()) == 1


@pytest.mark.skipif(not GIT_LFS, reason="needs git-lfs")
def test_lfs_pointers_are_pulled(repo, workstation):
    workstation.write_file("bin/git-lfs", f'#!/bin/sh\nexec {GIT_LFS} "$@"\n')
    origin = TempRepo(workstation.directory / "origin")
    origin.run_git("lfs", "install", "--local")
    origin.create_commit("start", {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "data\n"})
    repo.run_git("remote", "add", "origin", origin.path.as_uri())
    repo.run_git("pull", "origin", "main")

    assert workstation.expect_finding("checkout.lfs-pointer")
    assert workstation.apply_fixes() == []
    assert (repo.path / "a.bin").read_text() == "data\n"


def test_a_shallow_clone_matters_only_when_the_version_comes_from_tags(repo, workstation):
    origin = TempRepo(workstation.directory / "origin")
    origin.create_commit("one", {"a": "1"})
    origin.run_git("tag", "v1.0")
    origin.create_commit("two", {"a": "2"})
    shutil.rmtree(repo.path / ".git")
    repo.run_git("clone", "--depth=1", origin.path.as_uri(), ".")
    assert workstation.list_findings() == []
    repo.write_files({"setup.cfg": "[options]\nsetup_requires = setuptools_scm\n"})

    assert workstation.expect_finding("checkout.shallow")["location"] == {
        "path": "setup.cfg",
        "line": 2,
    }
    assert workstation.apply_fixes() == []


def test_a_sparse_checkout_is_an_error_when_the_log_names_an_omitted_path(repo, workstation):
    repo.create_commit("start", {"app/a": "", "shared/b": ""})
    repo.run_git("sparse-checkout", "set", "app")

    assert workstation.expect_finding("checkout.sparse")["severity"] == "info"
    assert (
        workstation.expect_finding("checkout.sparse", workstation.capture_failure("cat shared/b"))[
            "severity"
        ]
        == "error"
    )


def test_a_link_checked_out_as_text_is_restored_unless_edited(repo, workstation):
    link = repo.path / "link"
    link.symlink_to("real")
    repo.create_commit("start", {"real": "content"})
    repo.run_git("config", "core.symlinks", "false")
    repo.write_files({"link": None})
    repo.write_files({"link": "my edit"})
    assert [finding["code"] for finding in workstation.apply_fixes()] == [
        "checkout.symlink-as-text"
    ]
    repo.write_files({"link": "real"})

    assert workstation.apply_fixes() == []
    assert link.read_text() == "content"


def test_a_link_to_build_output_is_not_broken(repo, workstation):
    (repo.path / "built").symlink_to("out/app")
    (repo.path / "lost").symlink_to("../elsewhere")
    repo.create_commit("start", {".gitignore": "out/\n"})

    assert (
        workstation.expect_finding("checkout.symlink-broken")["message"]
        == "`lost` is a broken symlink."
    )


def test_paths_that_differ_only_in_case(repo, workstation):
    repo.create_commit("start", {"ui/Button.js": "1"})
    log = "Error: Cannot find module './ui/button'"
    assert "ui/Button.js" in workstation.expect_finding("checkout.wrong-case", log)["message"]
    blob = repo.run_git("rev-parse", "HEAD:ui/Button.js")
    repo.run_git("update-index", "--add", "--cacheinfo", f"100644,{blob},ui/button.js")
    repo.run_git("checkout", "--", "ui")

    assert "`ui/button.js`" in workstation.expect_finding("checkout.case-collision")["message"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_hidden_changes_are_revealed_and_kept(repo, workstation, flag):
    repo.create_commit("start", {"config.yaml": "a: 1\n", "same": ""})
    repo.run_git("update-index", flag, "config.yaml", "same")
    repo.write_files({"config.yaml": "a: 2\n"})

    assert "same" not in workstation.expect_finding("checkout.hidden-changes")["message"]
    assert [
        (finding["code"], finding["severity"], finding["location"]["path"])
        for finding in workstation.apply_fixes()
    ] == [("checkout.configuration-changed", "info", "config.yaml")]


def test_a_deleted_file_is_restored_only_by_the_user(repo, workstation):
    repo.create_commit("start", {"[id].c": "1", "i.c": "1"})
    repo.write_files({"[id].c": None, "i.c": "my work"})

    (finding,) = workstation.apply_fixes()

    assert workstation.run_shell(finding["fix"]["command"]).returncode == 0
    assert workstation.list_findings() == []
    assert (repo.path / "i.c").read_text() == "my work"
