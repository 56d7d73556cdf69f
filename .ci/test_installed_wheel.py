"""The main commands of the installation that INSTALLED_DEVSKILLS names, outside the checkout."""

import json
import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

DEVSKILLS = os.environ["INSTALLED_DEVSKILLS"]
# Imports are followed one file at a time, which exercises the persistent blob reader.
MODULE_COUNT = 20
PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "greeter"
version = "1.0"
"""
IMPORTS = "".join(f"from ._part{index} import *\n" for index in range(MODULE_COUNT))
INITIAL_FILES = {
    "pyproject.toml": PYPROJECT,
    "greeter/__init__.py": f"{IMPORTS}def greet(name): ...\n",
    **{f"greeter/_part{index}.py": f"def part{index}(): ...\n" for index in range(MODULE_COUNT)},
}


class Project:
    """A repository on the branch `topic`, with a bare remote and an empty home directory."""

    def __init__(self, directory):
        self.root = directory / "project"
        self.root.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(directory)}
        self.run("git", "config", "--global", "user.name", "Test")
        self.run("git", "config", "--global", "user.email", "test@example.com")
        self.run("git", "init", "--bare", "../remote.git")
        self.run("git", "init", "--initial-branch=main")
        self.run("git", "remote", "add", "origin", "../remote.git")
        self.commit("start", INITIAL_FILES)
        self.run("git", "push", "origin", "main")
        self.run("git", "switch", "--create", "topic")

    def run(self, *argv, expected_status=0):
        result = subprocess.run(
            argv, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result

    def get_report(self, *args, expected_status=0):
        argv = (DEVSKILLS, *args, "--offline", "--format", "json")
        return json.loads(self.run(*argv, expected_status=expected_status).stdout)

    def commit(self, message, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", message)

    def get_remote_commit(self):
        return self.run("git", "ls-remote", "origin", "topic").stdout.partition("\t")[0]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def service_url(project):
    """A loopback server for the project's files."""
    handler = partial(SimpleHTTPRequestHandler, directory=project.root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_pr_describe_reads_python_and_json_files(project):
    files = {
        "greeter/__init__.py": f"{IMPORTS}def greet(): ...\n",
        "web/package.json": json.dumps({"name": "web", "dependencies": {"left-pad": "^1.3.0"}}),
    }
    project.commit("feat: greet everyone alike", files)

    result = project.run(DEVSKILLS, "pr-describe", "--offline", "--format", "json")

    report = json.loads(result.stdout)
    assert report["title"].endswith("!: greet everyone alike")
    assert {file["path"] for file in report["files"]} == set(files)
    assert [change["subject"] for change in report["breaking"]] == ["greeter.greet"]
    assert "left-pad" in report["body"]


def test_diagnose_finds_conflicting_requirements(project):
    project.commit("build: add requirements", {"requirements.txt": "idna>=3\nidna<2\n"})

    report = project.get_report("diagnose", expected_status=1)

    assert "python.requirement-conflict" in [finding["code"] for finding in report["findings"]]


def test_api_check_finds_the_operation_that_drifted(project, service_url):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    response = {"description": "OK", "content": {"application/json": {"schema": schema}}}
    path_item = {"get": {"responses": {"200": response}}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Files", "version": "1"},
        "paths": {"/valid.json": path_item, "/drifted.json": path_item},
    }
    files = {"valid.json": {"id": 1}, "drifted.json": {"id": "one"}, "openapi.json": document}
    project.commit("feat: serve files", {name: json.dumps(data) for name, data in files.items()})

    report = project.get_report(
        "api-check", "openapi.json", "--url", service_url, expected_status=1
    )

    statuses = {entry["operation"]: entry["status"] for entry in report["operations"]}
    assert statuses == {"GET /valid.json": "passed", "GET /drifted.json": "failed"}


def test_the_hook_describes_a_clean_push_and_stops_a_private_key(project):
    project.run(DEVSKILLS, "hook", "install")
    project.commit("feat: add a farewell", {"greeter/farewell.py": "TEXT = 'Goodbye'\n"})
    clean_commit = project.run("git", "rev-parse", "HEAD").stdout.strip()

    result = project.run("git", "push", "origin", "topic")

    assert "feat: add a farewell" in result.stdout + result.stderr
    assert project.get_remote_commit() == clean_commit

    private_key = project.run("openssl", "genpkey", "-algorithm", "RSA").stdout
    project.commit("feat: sign greetings", {"greeter/signing.py": f'PEM = """{private_key}"""\n'})

    result = project.run("git", "push", "origin", "topic", expected_status=1)

    output = result.stdout + result.stderr
    assert "greeter/signing.py" in output
    assert private_key.splitlines()[2] not in output
    assert project.get_remote_commit() == clean_commit
