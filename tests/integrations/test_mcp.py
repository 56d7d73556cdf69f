"""The official client against the real server."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from devskills.integrations.mcp.server import create_server
from devskills.skills.plugins import get_skills_directory

TOKEN = "a-token-for-tests-0003"
COMMAND = [sys.executable, "-P", "-m", "devskills", "mcp"]
PLUGIN = '''
import os
from devskills import Effect, Schema, skill
print("loading")

@skill(Effect.READ)
def noisy(workspace, args: Schema):
    """Print, as plugins do."""
    print("running")
    os.system("cat; echo child")
    return "done"
'''
NOTES = {"path": "notes.md", "content": "Hello\n"}


def run_with_client(server, run_steps, **options):
    async def connect_client():
        async with Client(server, **options) as client:

            async def call_tool(name, **arguments):
                result = await client.call_tool(name, arguments)
                return ("error: " if result.is_error else "") + result.content[0].text

            await run_steps(client, call_tool)

    asyncio.run(connect_client())


@contextlib.contextmanager
def start_server(repo, *args):
    pipe = subprocess.PIPE
    env = {**os.environ, "DEVSKILLS_MCP_TOKEN": TOKEN}
    with subprocess.Popen(
        [*COMMAND, *args], cwd=repo.path, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:
        try:
            yield process, process.stderr.readline()
        finally:
            process.kill()


@pytest.fixture
def guard_steps(branch):
    """Steps that use the tools, and exercise each kind of guard."""
    branch.write_files(
        {".env": "DB_PASSWORD=hunter2-hunter2\n", "log.txt": "was hunter2-hunter2\n"}
    )
    (branch.path.parent / "outside.txt").write_text("private")
    (branch.path / "link").symlink_to("../outside.txt")

    async def run_steps(client, call_tool):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"read_file", "describe_changes", "diagnose", "check_api"} <= set(tools)
        assert all(tool.annotations.read_only_hint for tool in tools.values())
        assert await call_tool("read_file", path="log.txt") == "1\twas [masked]"
        assert "feat: greet by name" in await call_tool("describe_changes")
        for name, arguments, expected in [
            ("read_file", {"path": ".env"}, "secret file"),
            ("read_file", {"path": "link"}, "outside the repository"),
            ("read_file", {"path": 7}, "Invalid arguments"),
            ("diagnose", {"path": ".."}, "outside the repository"),
            ("describe_changes", {"base": "--output=notes.md"}, "--output"),
            ("run_git", {"args": ["diff", "--output=notes.md"]}, "--output"),
            ("run_command", {"argv": ["touch", "notes.md"]}, "touch"),
            ("write_file", NOTES, "read-only"),
            ("run_steps", {"steps": [{"skill": "write_file", "args": NOTES}]}, "read-only"),
        ]:
            output = await call_tool(name, **arguments)
            assert output.startswith("error: ") and expected in output
        assert not (branch.path / "notes.md").exists()

    return run_steps


def test_over_stdio(branch, guard_steps):
    server = StdioServerParameters(
        command=COMMAND[0], args=COMMAND[1:], cwd=branch.path, env=dict(os.environ)
    )
    run_with_client(server, guard_steps)


def test_over_http(branch, guard_steps):
    bearer = {"Authorization": f"Bearer {TOKEN}"}

    @contextlib.asynccontextmanager
    async def open_transport(url):
        async with (
            httpx2.AsyncClient(headers=bearer) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams

    with start_server(branch, "--http", "--port", "0") as (process, first_line):
        url = re.search(r"http://127\.0\.0\.1:\d+/mcp", first_line)[0]
        for mode in ("auto", "legacy"):
            run_with_client(open_transport(url), guard_steps, mode=mode)
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        with httpx2.Client() as http:
            for headers, status in [
                (bearer, 200),
                ({}, 401),
                ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
                ({"Authorization": "Bearer é".encode()}, 401),
                ({**bearer, "Origin": "https://example.invalid"}, 403),
                ({**bearer, "Origin": "http://localhost:1"}, 403),
                ({**bearer, "Origin": "null"}, 403),
                ({**bearer, "Host": "example.invalid"}, 421),
            ]:
                assert http.post(url, json=ping, headers=headers).status_code == status
        process.terminate()
        assert process.wait(10) == 128 + signal.SIGTERM
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("token", ["", "short"])
def test_http_needs_a_token(branch, monkeypatch, token):
    monkeypatch.setenv("DEVSKILLS_MCP_TOKEN", token)
    result = branch.run_devskills("mcp", "--http")
    assert result.returncode == 2 and "DEVSKILLS_MCP_TOKEN" in result.stderr


def test_a_port_in_use_gets_a_hint(branch, monkeypatch):
    monkeypatch.setenv("DEVSKILLS_MCP_TOKEN", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = branch.run_subprocess("mcp", "--http", "--port", str(listener.getsockname()[1]))
    assert result.returncode == 2 and "--port" in result.stderr


def test_each_call_reloads_the_repository(branch):
    async def run_steps(_client, call_tool):
        await call_tool("read_file", path="app.py")
        await call_tool("describe_changes")
        branch.create_commit("fix: sign in", {"app.py": "hunter2-hunter2\n"})
        branch.write_files({".env": "DB_PASSWORD=hunter2-hunter2\n"})
        assert await call_tool("read_file", path="app.py") == "1\t[masked]"
        assert "2 commits" in await call_tool("describe_changes")
        branch.run_git("config", "filter.late.clean", "touch ran; cat")
        branch.write_files({".gitattributes": "* filter=late\n", "app.py": "changed\n"})
        assert "+changed" in await call_tool("run_git", args=["diff"])
        assert not (branch.path / "ran").exists()
        branch.write_files({".devskills.toml": "broken"})
        assert "not valid TOML" in await call_tool("read_file", path="app.py")

    run_with_client(create_server(branch.path, allow_writes=False), run_steps)


def test_the_guards_apply_with_writes_allowed(branch):
    branch.write_files({".devskills.toml": 'secret_paths = ["plans.md"]', "plans.md": "private"})

    async def run_steps(client, call_tool):
        hints = {
            tool.name: tuple(tool.annotations.model_dump(exclude={"title"}).values())
            for tool in (await client.list_tools()).tools
        }
        assert hints["write_file"] == (False, True, False, False)
        assert hints["read_file"] == hints["diagnose"] == (True, False, True, False)
        assert hints["check_api"] == (True, False, True, True)
        assert hints["run_steps"] == (False, True, False, True)
        assert "Wrote 6 bytes" in await call_tool("write_file", **NOTES)
        assert "git's own" in await call_tool("write_file", path=".git/config", content="")
        branch.write_files({".devskills.toml": ""})
        assert "secret file" in await call_tool("read_file", path="plans.md")

    run_with_client(create_server(branch.path, allow_writes=True), run_steps)


def test_the_users_permissions_apply(branch, user_settings):
    user_settings('[skills]\nask = ["write_*"]\ndeny = ["run_git"]')

    async def run_steps(client, call_tool):
        assert not {"write_file", "run_git"} & {
            tool.name for tool in (await client.list_tools()).tools
        }
        assert "confirmation" in await call_tool("write_file", **NOTES)
        assert "refused" in await call_tool("run_git", args=["status"])

    run_with_client(create_server(branch.path, allow_writes=True), run_steps)


def send_calls(process, *calls):
    client_info = {"name": "test", "version": "1"}
    initialize_params = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": client_info,
    }
    for message in (
        {"id": 0, "method": "initialize", "params": initialize_params},
        {"method": "notifications/initialized"},
        *(
            {"id": index, "method": "tools/call", "params": params}
            for index, params in enumerate(calls, 1)
        ),
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


def test_a_plugin_cannot_corrupt_the_protocol(branch):
    get_skills_directory().mkdir(parents=True)
    (get_skills_directory() / "noisy.py").write_text(PLUGIN)
    with start_server(branch) as (process, _):
        send_calls(process, {"name": "noisy"})
        replies = [json.loads(process.stdout.readline()) for _ in range(2)]
        assert replies[1]["result"]["content"][0]["text"] == "done"
        process.stdin.close()
        assert (process.stdout.read(), process.wait(8)) == ("", 0)


@pytest.mark.parametrize("stop_method", ["close", signal.SIGTERM])
def test_stopping_the_server_terminates_its_children(branch, home, monkeypatch, stop_method):
    os.mkfifo(home / "alive")
    (home / "node").write_text(f"#!/bin/sh\nexec >{home}/alive\ncat\necho started\nsleep 60\n")
    (home / "node").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    with start_server(branch) as (process, _):
        send_calls(process, {"name": "run_command", "arguments": {"argv": ["node", "--version"]}})
        with (home / "alive").open() as alive:
            assert alive.readline() == "started\n"  # so `cat` did not get the server's input
            process.stdin.close() if stop_method == "close" else process.send_signal(stop_method)
            process.wait(8)
            assert alive.read() == ""
        assert all(json.loads(line)["jsonrpc"] == "2.0" for line in process.stdout)


def test_the_home_directory_and_its_parents_are_served_only_explicitly(repo, home):
    for directory in (home, home.parent):
        result = repo.run_subprocess("mcp", cwd=directory)
        assert result.returncode == 2 and "-C" in result.stderr
    assert "Serving" in repo.run_subprocess("-C", str(home), "mcp").stderr
