import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from devskills.concurrency import map_concurrently
from devskills.workspace.processes import run_secret_command

DEVSKILLS = [sys.executable, "-P", "-m", "devskills"]


def run_cli(repo, *args, wrapper=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": "", **options}
    command = [*wrapper, *DEVSKILLS, *args]
    return subprocess.run(command, cwd=repo.path, encoding="utf-8", timeout=60, **options)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_closed_stderr_pipe_does_not_affect_result(branch, closed_pipe):
    result = run_cli(branch, "pr-describe", stderr=closed_pipe)
    assert result.returncode == 0 and "greet by name" in result.stdout


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("nonsense", 2)])
def test_closed_pipes_do_not_change_exit_status(repo, closed_pipe, argument, status):
    assert run_cli(repo, argument, stdout=closed_pipe, stderr=closed_pipe).returncode == status


def test_runs_with_closed_standard_streams(branch):
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    assert run_cli(branch, "pr-describe", "--output", "out.md", wrapper=closing).returncode == 0
    assert "greet by name" in (branch.path / "out.md").read_text()


def test_mcp_client_closing_its_pipe_exits_cleanly(repo, closed_pipe):
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
    result = run_cli(repo, "mcp", stdout=closed_pipe, input=ping * 20)
    assert result.returncode == 0 and "Traceback" not in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_on_stdout_is_an_error(branch):
    with Path("/dev/full").open("w") as full:
        result = run_cli(branch, "pr-describe", stdout=full)
    assert result.returncode == 2 and "standard output: No space left" in result.stderr


def test_failed_write_names_file_and_preserves_content(branch):
    assert branch.run_devskills("pr-describe", "--output", "out/pr.md").returncode == 0
    before = (branch.path / "out/pr.md").read_text()
    branch.run_git("commit", "--allow-empty", "--message", "feat: more")

    result = run_cli(
        *(branch, "pr-describe", "--output", "out/pr.md"),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    )

    assert result.returncode == 2 and "out/pr.md: File too large" in result.stderr
    assert [path.read_text() for path in branch.path.glob("out/*")] == [before]


def test_uncreatable_home_directory_does_not_affect_result(branch, model, monkeypatch):
    monkeypatch.setenv("HOME", "/dev/null/home")
    assert branch.run_describe()["title"] == "feat: greet people"
    assert branch.run_skill("read_file", path="README.md")[0] == "ok"


@pytest.mark.parametrize("change", ['os.environ.pop("HOME")', 'os.environ["HOME"] = "relative"'])
def test_runs_without_home_directory(branch, change):
    unknown = "pwd.getpwuid = {}.__getitem__"
    program = f"import os, pwd; {change}; {unknown}; from devskills.__main__ import start; start()"
    result = subprocess.run([sys.executable, "-c", program, "pr-describe"], cwd=branch.path)
    assert result.returncode == 0 and not branch.run_git("status", "--short")


@pytest.mark.skipif(os.getuid() == 0, reason="root may enter any folder")
def test_inaccessible_home_is_treated_as_no_settings(branch, home, monkeypatch):
    (closed := home / "closed").mkdir(mode=0)
    monkeypatch.setenv("HOME", str(closed))
    result = branch.run_devskills("pr-describe")
    closed.rmdir()
    assert result.returncode == 0, result.stderr


def test_key_command_runs_without_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", "/dev/null/home")
    assert run_secret_command(["pwd"], hint="") == "/"


def test_non_ascii_text_is_preserved_in_c_locale(branch):
    branch.create_commit("feat!: add Größe", {"説明.py": "x = 1\n"})
    result = run_cli(branch, "pr-describe", env={**os.environ, "LC_ALL": "C"})
    assert "Größe" in result.stdout and "説明.py" in result.stdout


def test_concurrent_runs_agree_and_cache_a_complete_response(branch, model):
    runs = map_concurrently(lambda _: run_cli(branch, "pr-describe"), range(2), max_workers=2)
    request_count = len(model.requests)
    after = branch.run_devskills("pr-describe")
    assert {(result.returncode, result.stdout) for result in runs} == {(0, after.stdout)}
    assert len(model.requests) == request_count


@pytest.mark.parametrize(
    "corrupt_data", [b"", b'{"type": "fe', b"\0\xff" * 9, b"[]", b"[" * 9999], ids=len
)
def test_corrupt_cached_response_is_requested_again(branch, model, corrupt_data):
    first = branch.run_devskills("pr-describe").stdout
    for path in branch.path.glob(".git/devskills/answers/*"):
        path.write_bytes(corrupt_data)
    assert (branch.run_devskills("pr-describe").stdout, len(model.requests)) == (first, 2)
