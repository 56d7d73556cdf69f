import json
import subprocess
import sys

import pytest

from tests.support.model import build_message, build_text_block, build_tool_calls

PLUGIN = '''\
import os, subprocess, sys
from devskills import Effect, Schema, Workspace, skill

def write_everywhere():
    print("noise from print")
    print("noise from __stdout__", file=sys.__stdout__, flush=True)
    os.write(1, b"noise from descriptor 1\\n")
    subprocess.run(["echo", "noise from a child"], check=True)

write_everywhere()

class Args(Schema):
    pass

@skill(Effect.READ)
def write_noise(workspace: Workspace, args: Args) -> str:
    """Write to standard output in every way."""
    write_everywhere()
    return "done"
'''


@pytest.fixture(autouse=True)
def _install_plugin(user_skills):
    user_skills({"noisy.py": PLUGIN})


@pytest.mark.parametrize(
    ("args", "write_count"),
    [(["list"], 4), (["explain", "write_noise"], 4), (["run", "write_noise"], 8)],
)
def test_a_plugins_output_goes_to_stderr(repo, args, write_count):
    result = repo.run_subprocess("skills", *args, "--format", "json")
    assert json.loads(result.stdout)
    assert result.stderr.count("noise from") == write_count


def test_a_plugin_does_not_corrupt_an_answer(branch, model):
    model.set_responses(
        build_tool_calls(("write_noise", {})), build_message(build_text_block("Done."))
    )
    result = branch.run_subprocess("ask", "--format", "json", "why?")
    assert json.loads(result.stdout)["text"] == "Done."
    assert result.stderr.count("noise from") == 8


def test_a_plugin_does_not_corrupt_the_mcp_stream(repo):
    client = {"name": "test", "version": "1"}
    initialize_params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages = [
        {"id": 1, "method": "initialize", "params": initialize_params},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "write_noise", "arguments": {}}},
    ]
    argv, pipe = [sys.executable, "-P", "-m", "devskills", "mcp"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=repo.path, stdin=pipe, stdout=pipe, text=True) as server:
        for request in messages:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
            if "id" in request:
                reply = json.loads(server.stdout.readline())
        assert "done" in reply["result"]["content"][0]["text"]
        assert server.communicate(timeout=20)[0] == ""
