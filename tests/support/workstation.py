"""A repository on a host that has only the programs and variables that a test provides."""

import json
import os
import shutil
import socket
import subprocess
import tempfile

from devskills.diagnose.host import programs
from devskills.diagnose.shells import Shell

_PROGRAMS = "bash basename cat chmod cp dirname env git ln ls mv perl rm sed sh uname"
_PRESERVED_VARIABLES = {"HOME", "GIT_CONFIG_NOSYSTEM", "DEVSKILLS_DEBUG", "KF_RULE_CACHE_DIR"}
_CODE_PREFIXES = ("checkout.", "toolchain.", "shell.", "settings.", "service.")


class Workstation:
    def __init__(self, repo, directory, monkeypatch):
        self.repo = repo
        self.directory = directory
        self.bin = directory / "bin"
        self.set_variable = monkeypatch.setenv
        self.sockets = []
        self.bin.mkdir()
        for name in _PROGRAMS.split():
            if path := shutil.which(name):
                (self.bin / name).symlink_to(path)
        tempfile.gettempdir()  # cached before a test changes TMPDIR
        for name in os.environ.keys() - _PRESERVED_VARIABLES:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", str(self.bin))
        user_directories = [path for path in programs._INSTALL_DIRECTORIES if path.startswith("~")]
        monkeypatch.setattr(programs, "_INSTALL_DIRECTORIES", user_directories)
        shell = Shell("bash", "posix")
        monkeypatch.setattr("devskills.diagnose.host.detect_shell", lambda environ: shell)

    def write_file(self, path, text):
        """Write `path` relative to `directory`, outside the repository."""
        self.repo.write_files({self.directory / path: text})
        return self.directory / path

    def install_program(self, name, output="", directory="bin"):
        return self.write_file(f"{directory}/{name}", f"#!/bin/sh\necho '{output}'\n")

    def allocate_port(self, *, is_listening):
        server = socket.socket()
        self.sockets.append(server)
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        return server.getsockname()[1]

    def run_shell(self, command):
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.repo.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def capture_failure(self, command):
        result = self.run_shell(command)
        assert result.returncode, result.stdout
        return result.stdout

    def list_findings(self, log=None):
        """Run diagnose, and return the findings of the toolchains other than Python and Node."""
        options = ["--error", str(self.write_file("error.log", log))] if log else []
        report = self.repo.run_diagnose(*options)
        self.output = json.dumps(report)
        findings = [item for item in report["findings"] if item["code"].startswith(_CODE_PREFIXES)]
        assert all(finding["fix"] for finding in findings if finding["severity"] != "info")
        return findings

    def expect_finding(self, code, log=None):
        findings = self.list_findings(log=log)
        assert [finding["code"] for finding in findings] == [code], findings
        return findings[0]

    def apply_fixes(self):
        """Run `--fix --yes`, and return the remaining findings."""
        self.repo.run_subprocess("diagnose", "--fix", "--yes")
        return self.list_findings()
