import shutil

import pytest

SCRIPT = "#!/bin/sh\necho ready\n"


@pytest.mark.parametrize("name", ["setup.sh", "-n $(touch x).sh"])
def test_crlf_is_converted_and_the_script_then_runs(repo, workstation, name):
    repo.create_commit("start", {name: SCRIPT, "setup.bat": "@echo off\r\n"})
    repo.run_git("config", "core.autocrlf", "true")
    repo.write_files({name: None})
    repo.run_git("checkout", "--", ".")

    finding = workstation.expect_finding("checkout.crlf")

    assert "core.autocrlf" in finding["evidence"]
    assert workstation.apply_fixes() == []
    assert workstation.run_shell(f"'./{name}'").stdout == "ready\n"
    assert repo.run_git("config", "core.autocrlf") == "input"


def test_a_fix_does_not_follow_a_link_out_of_the_repository(repo, workstation):
    outside = workstation.write_file("own.sh", "#!/bin/sh\r\n")
    (repo.path / "setup.sh").symlink_to(outside)

    workstation.apply_fixes()

    assert outside.read_bytes() == b"#!/bin/sh\r\n"


def test_an_ignored_script_is_found_through_the_error(repo, workstation):
    repo.write_files({".gitignore": "local.sh\n", "local.sh": "#!/usr/bin/env bash\r\n"})
    assert workstation.list_findings() == []

    finding = workstation.expect_finding(
        "checkout.crlf", log="$ ./local.sh\n" + workstation.capture_failure("./local.sh")
    )

    assert finding["location"] == {"path": "local.sh", "line": 1}


def test_a_directory_without_git_is_checked(repo, workstation):
    shutil.rmtree(repo.path / ".git")
    repo.write_files({"setup.sh": "#!/bin/sh\r\n"})

    assert workstation.expect_finding("checkout.crlf")["severity"] == "error"


@pytest.mark.parametrize(
    ("caller", "text", "is_call"),
    [
        ("README.md", "```\n$ ./ci/go.sh --all\n```\n", True),
        ("Makefile", "all:\n\t@CI=1 ci/go.sh\n", True),
        ("package.json", '{"scripts": {"go": "true && ./ci/go.sh"}}', True),
        ("Dockerfile", 'COPY ci/go.sh /\nENTRYPOINT ["/go.sh"]\n', True),
        ("Dockerfile", 'COPY --chmod=755 ci/go.sh /\nENTRYPOINT ["/go.sh"]\n', False),
        ("README.md", "bash ./ci/go.sh\nsource ./ci/go.sh\nci/go.sh does it.\n", False),
        ("README.md", "chmod +x ci/go.sh\n./ci/go.sh\n", False),
        ("package.json", '{"bin": {"go": "./ci/go.sh"}}', False),
    ],
)
def test_only_an_executed_script_needs_the_executable_bit(repo, workstation, caller, text, is_call):
    repo.write_files({caller: text, "ci/go.sh": SCRIPT})
    (repo.path / "ci/go.sh").chmod(0o644)

    assert [finding["code"] for finding in workstation.list_findings()] == (
        ["checkout.not-executable"] if is_call else []
    )


def test_a_missing_executable_bit_is_restored(repo, workstation):
    repo.create_commit("start", {"run": SCRIPT})
    (repo.path / "run").chmod(0o644)

    assert (
        workstation.expect_finding("checkout.not-executable", workstation.capture_failure("./run"))[
            "severity"
        ]
        == "error"
    )
    assert workstation.apply_fixes() == []
    assert workstation.run_shell("./run").stdout == "ready\n"


def test_a_missing_interpreter_explains_the_missing_command(repo, workstation):
    repo.create_commit("start", {"bin/ship": "#!/usr/bin/env -S ruby -w\n", "a.rs": "#![no_std]\n"})

    assert "`ruby`" in workstation.expect_finding("checkout.interpreter-missing")["message"]
    assert workstation.expect_finding(
        "checkout.interpreter-missing", workstation.capture_failure("bin/ship")
    )["symptoms"]
    workstation.install_program("ruby")
    assert workstation.list_findings() == []


@pytest.mark.parametrize(
    ("content", "log", "code"),
    [
        (
            b"\xef\xbb\xbf#!/bin/sh\n",
            "./a.sh: line 1: #!/bin/sh: No such file or directory",
            "bad-shebang",
        ),
        (b"echo\n", "exec ./a.sh: exec format error", "bad-shebang"),
        (b"#!/bin/sh\n[[ 1 ]]\n", "./a.sh: 2: Bad substitution", "bad-shebang"),
        (b"MZ\x90\0", "bash: ./a.sh: cannot execute binary file", "foreign-binary"),
    ],
)
def test_a_logged_file_that_cannot_be_executed(repo, workstation, content, log, code):
    repo.write_files({"a.sh": content})
    (repo.path / "a.sh").chmod(0o755)

    assert workstation.expect_finding(f"checkout.{code}", log)["location"]["path"] == "a.sh"


def test_a_recipe_indented_with_spaces(repo, workstation):
    repo.write_files({"Makefile": "all:\n    ls\n"})

    finding = workstation.expect_finding(
        "checkout.makefile-spaces", "Makefile:2: *** missing separator.  Stop."
    )

    assert finding["location"]["line"] == 2


def test_a_skipped_hook_runs_after_the_fix(repo, workstation):
    repo.create_commit("start", {".githooks/pre-commit": SCRIPT})
    assert (
        workstation.run_shell(
            workstation.expect_finding("checkout.hooks-not-installed")["fix"]["command"]
        ).returncode
        == 0
    )
    (repo.path / ".githooks/pre-commit").chmod(0o644)

    workstation.expect_finding("checkout.hook-not-executable")

    assert workstation.apply_fixes() == []
    assert "ready" in workstation.run_shell("git commit --allow-empty -m try").stdout


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("#!/bin/sh\r\n", "CRLF"),
        ("#!/gone/python\n", "/gone/python"),
        ("#!/bin/sh\nINSTALL_PYTHON=/gone/python\n", "no longer exists"),
        ("#!/bin/sh\nset -e\nruff check\n", "`ruff`"),
        ("#!/bin/sh\ngit lfs pre-push\n", "git-lfs"),
        ('#!/bin/sh\n. "$(dirname -- "$0")/_/husky.sh"\n', "_/husky.sh"),
    ],
)
def test_a_broken_hook(repo, workstation, text, problem):
    repo.write_files({".git/hooks/pre-push": text})

    assert problem in workstation.expect_finding("checkout.hook-broken")["message"]


def test_a_hooks_path_that_does_not_exist(repo, workstation):
    repo.run_git("config", "core.hooksPath", ".husky/_")

    assert ".husky/_" in workstation.expect_finding("checkout.hooks-path-missing")["message"]


def test_a_hooks_path_that_bypasses_installed_hooks(repo, workstation):
    repo.write_files({".git/hooks/pre-push": SCRIPT})
    assert workstation.list_findings() == []
    repo.run_git("config", "--global", "core.hooksPath", str(workstation.bin))

    assert "`pre-push`" in workstation.expect_finding("checkout.hooks-not-installed")["message"]


@pytest.mark.parametrize(
    "text", ["#!/bin/sh\n# (c)\r\necho a\necho b\n", "#!/usr/bin/env -S -u FOO sh\necho a\n"]
)
def test_an_unusual_script_that_runs_is_not_reported(repo, workstation, text):
    repo.create_commit("start", {"setup.sh": text})
    assert (
        workstation.apply_fixes() == [] and (repo.path / "setup.sh").read_bytes() == text.encode()
    )


def test_a_script_with_a_payload_is_not_rewritten(repo, workstation):
    content = b"#!/bin/sh\r\n" + b"# licence\r\n" * 300 + b"\0\r\n"
    repo.write_files({"install.sh": content})
    assert [finding["code"] for finding in workstation.apply_fixes()] == ["checkout.crlf"]
    assert (repo.path / "install.sh").read_bytes() == content
