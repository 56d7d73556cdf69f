import sys

import pytest


@pytest.mark.parametrize(
    ("name", "value", "log", "code"),
    [
        ("JAVA_HOME", "/gone/jdk", None, "variable-points-nowhere"),
        ("SSL_CERT_FILE", "/gone/ca.pem", None, "variable-points-nowhere"),
        ("GOOGLE_APPLICATION_CREDENTIALS", '{"k": "hunter2x"}', None, "variable-points-nowhere"),
        ("CC", "gcc-4 -m32", None, "variable-points-nowhere"),
        ("GIT_DIR", "/gone/.git", None, "git-redirected"),
        ("https_proxy", "http://me:hunter2x@proxy.invalid:port", None, "proxy"),
        ("http_proxy", "http://proxy.invalid:1", "503 for http://localhost:8000/", "proxy"),
        ("LC_ALL", "C", "'ascii' codec can't decode byte", "locale"),
        ("CDPATH", ".", "line 3: /a/bin\n/a/bin/lib.sh: No such file", "variable-interferes"),
        ("CFLAGS", "-O2 -mfoo", "unrecognized command-line option '-mfoo'", "variable-interferes"),
    ],
)
def test_a_variable_that_breaks_tools(workstation, name, value, log, code):
    workstation.set_variable(name, value)

    assert f"`{name}`" in workstation.expect_finding(f"shell.{code}", log)["message"]
    assert "hunter2x" not in workstation.output


def test_valid_variables_are_not_reported(repo, workstation):
    workstation.install_program("java", directory="jdk/bin")
    workstation.set_variable("JAVA_HOME", str(workstation.directory / "jdk"))
    workstation.set_variable(
        "SSL_CERT_FILE", str(workstation.write_file("ca.pem", "-----BEGIN CERTIFICATE-----\n"))
    )
    workstation.set_variable("GIT_INDEX_FILE", ".git/index")  # as in a hook
    workstation.set_variable("https_proxy", "proxy.invalid:3128")
    workstation.set_variable("CFLAGS", "-O2")

    assert workstation.list_findings(log="AssertionError: invalid total\n\n") == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's socket table")
def test_a_local_proxy_that_is_not_running(workstation):
    workstation.set_variable(
        "HTTP_PROXY", f"http://127.0.0.1:{workstation.allocate_port(is_listening=False)}"
    )

    assert "nothing listens" in workstation.expect_finding("shell.proxy")["message"]


def test_a_command_that_is_installed_outside_path(workstation):
    workstation.install_program("just", "ran", directory="home/.cargo/bin")

    finding = workstation.expect_finding(
        "shell.command-not-found", workstation.capture_failure("just")
    )

    assert ".cargo/bin`, which is not on PATH" in finding["evidence"]


@pytest.mark.parametrize(
    "log",
    [
        "zsh: command not found: protoc",
        "sh: 1: protoc: not found",
        "fish: Unknown command: protoc",
        "make: protoc: No such file or directory",
        'exec: "protoc": executable file not found in $PATH',
        "The term 'protoc' is not recognized as the name of a cmdlet",
    ],
)
def test_command_not_found_formats(workstation, log):
    assert "`protoc`" in workstation.expect_finding("shell.command-not-found", log)["message"]
    workstation.install_program("protoc")
    assert workstation.list_findings(log=log) == []


def test_a_tilde_on_the_path(workstation):
    workstation.install_program("tool", directory="home/tools")
    workstation.set_variable("PATH", f"~/tools:{workstation.bin}")

    assert workstation.expect_finding(
        "shell.path-unexpanded", workstation.capture_failure("env tool")
    )["symptoms"]


def test_a_file_in_the_start_directory_that_shadows_a_command(repo, workstation):
    repo.write_files({"cat": "#!/bin/sh\n"})
    workstation.set_variable("PATH", f"{workstation.bin}:.")
    assert workstation.list_findings() == []
    workstation.set_variable("PATH", f".:{workstation.bin}")

    assert "`cat`" in workstation.expect_finding("shell.path-order")["message"]


def test_a_missing_system_library(workstation):
    log = "a.c:1:10: fatal error: no-such-library.h: No such file or directory"

    assert (
        "no-such-library" in workstation.expect_finding("toolchain.library-missing", log)["message"]
    )


def test_an_entry_of_the_path_that_a_script_splits(workstation):
    workstation.set_variable("PATH", f"{workstation.bin}:/opt/Our Tools/bin")
    assert workstation.list_findings(log="built in /opt/Our Tools/bin: failed") == []

    assert (
        "Our Tools"
        in workstation.expect_finding(
            "shell.space-in-path", workstation.capture_failure("ls ${PATH#*:}")
        )["evidence"]
    )


@pytest.mark.parametrize(
    ("version", "codes"), [("1.21.0", ["toolchain.tool-too-old"]), ("2.3.3", [])]
)
def test_an_old_tool_with_its_typical_error(workstation, version, codes):
    workstation.install_program("docker-compose", f"docker-compose version {version}")

    findings = workstation.list_findings(log="Unsupported config option for services: 'db'")

    assert [finding["code"] for finding in findings] == codes


def test_a_log_with_a_line_of_minified_code(workstation):
    log = "x" * 90_000 + "\n" + "a/" * 40_000 + "\nsh: 1: protoc: not found"

    assert "`protoc`" in workstation.expect_finding("shell.command-not-found", log)["message"]


def test_the_locale_that_python_sets_for_itself_is_not_the_shells(repo, workstation):
    workstation.set_variable("LANG", "C")
    log = workstation.write_file("error.log", "invalid byte sequence in US-ASCII")

    assert "`LANG`" in repo.run_subprocess("diagnose", "--error", str(log)).stdout
