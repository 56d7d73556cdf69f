"""The interfaces to a feature. `measure_call` returns the elapsed seconds and the output."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

lazy import httpx2
lazy from anyio.from_thread import start_blocking_portal
lazy from mcp import Client, StdioServerParameters, stdio_client
lazy from mcp.client.streamable_http import streamable_http_client

from devskills.integrations.pre_push.store import HookStore
from tests.support.pushing import Clone, wait_until

DEVSKILLS = str(Path(sys.executable).with_name("devskills"))


class FailedCall(Exception):
    pass


class Interface(ExitStack):
    def __init__(self, repo: Clone, env: dict[str, str] | None = None) -> None:
        super().__init__()
        self.repo, self.env = repo, {**os.environ, **(env or {})}
        descriptor, self._measurements_file = tempfile.mkstemp(dir=repo.path.parent)
        os.close(descriptor)

    def measure_call(self) -> tuple[float, str]:
        raise NotImplementedError

    def read_measurements(self) -> list[list[float]]:
        """Return the seconds and the peak MiB of each process that has exited."""
        return [
            [*map(float, row.split())]
            for row in Path(self._measurements_file).read_text().splitlines()
        ]

    def wrap_with_meter(self, *argv: str) -> list[str]:
        meter = str(Path(__file__).with_name("meter.py"))
        return [sys.executable, "-I", "-S", meter, self._measurements_file, *argv]

    def start_process(self, *argv: str) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        text = {"encoding": "utf-8", "errors": "replace"}  # npm may stop within a character
        return subprocess.Popen(
            self.wrap_with_meter(*argv), cwd=self.repo.path, env=self.env, **text, **pipes
        )

    def run_process(self, *argv: str) -> tuple[float, str]:
        with self.start_process(*argv) as process:
            output = process.communicate()[0]
        if process.returncode not in (0, 1):  # 1 is for findings
            raise FailedCall(f"{argv} exited with {process.returncode}:\n{output}")
        return self.read_measurements()[-1][0], output


class Commands(Interface):
    """Runs one or more programs in sequence."""

    def __init__(self, repo: Clone, *commands: list[str], env: dict | None = None) -> None:
        super().__init__(repo, env)
        self._commands = commands

    def measure_call(self) -> tuple[float, str]:
        seconds, output = zip(*(self.run_process(*argv) for argv in self._commands), strict=True)
        return sum(seconds), "".join(output)


class Push(Interface):
    """Measures the time that the hook adds to a push of the branch `topic`."""

    def __init__(
        self, repo: Clone, *, model_env: dict | None = None, is_first: bool = False
    ) -> None:
        super().__init__(repo, model_env)
        self._uses_model, self._remote = bool(model_env), "empty" if is_first else "origin"
        if not self.repo.hook.exists():
            repo.add_bare_remote("empty")
            repo.add_bare_remote("origin")
            repo.run_git("push", "origin", "main")
            repo.install_hook()

    def measure_call(self) -> tuple[float, str]:
        store = HookStore(self.repo.path / ".git")
        store.set_model_consent(self._uses_model)
        store.record_run("waiting")
        push = ("git", "push", "--quiet", self._remote, "topic")
        delete = ("push", "--no-verify", self._remote, ":refs/heads/topic")
        seconds_without_hook = self.run_process(*push, "--no-verify")[0]
        self.repo.run_git(*delete)
        seconds_with_hook, output = self.run_process(*push)
        if "in the background" in output:  # that run must not slow the next call
            wait_until(lambda: "waiting" not in store.last_run)
        self.repo.run_git(*delete)
        if re.search("not (fully )?checked|could not check|too long", output):
            raise FailedCall(f"The hook did not finish:\n{output}")
        return seconds_with_hook - seconds_without_hook, output


class Session(Interface):
    """One process serves every call. The first call includes its startup."""

    _send_call = None

    def open_connection(self):
        """Return a function that makes one call and returns the response text."""
        raise NotImplementedError

    def measure_call(self) -> tuple[float, str]:
        started = time.perf_counter()
        self._send_call = self._send_call or self.open_connection()
        output = self._send_call()
        return time.perf_counter() - started, output


class PythonApi(Session):
    PROGRAM = """
import json, sys
from devskills import Repository
repository = Repository()
for line in sys.stdin:
    print(json.dumps(str(eval(line))), flush=True)
"""

    def __init__(self, repo: Clone, expression: str) -> None:
        super().__init__(repo)
        self._expression = expression

    def open_connection(self):
        process = self.enter_context(self.start_process(sys.executable, "-P", "-c", self.PROGRAM))

        def send_call() -> str:
            print(self._expression, file=process.stdin, flush=True)
            line = process.stdout.readline()
            if not line.startswith('"'):
                raise FailedCall(line + process.communicate()[0])
            return json.loads(line)

        return send_call


class Mcp(Session):
    """Calls a tool through the official MCP client."""

    def __init__(self, repo: Clone, tool: str, arguments: dict, *, http: bool = False) -> None:
        super().__init__(repo, {"DEVSKILLS_MCP_TOKEN": secrets.token_hex(24)})
        self._client, self._portal = Client, self.enter_context(start_blocking_portal())
        self._request = tool, arguments
        self._transport = self._open_http if http else self._open_stdio

    def open_connection(self):
        client = self._enter_async_context(self._client(self._transport()))

        def send_call() -> str:
            result = self._portal.call(client.call_tool, *self._request)
            if result.is_error:
                raise FailedCall(result.content[0].text)
            return result.content[0].text

        return send_call

    def _enter_async_context(self, manager):
        return self.enter_context(self._portal.wrap_async_context_manager(manager))

    def _open_stdio(self):
        program, *args = self.wrap_with_meter(DEVSKILLS, "mcp")
        server = StdioServerParameters(command=program, args=args, env=self.env, cwd=self.repo.path)
        return stdio_client(server, errlog=subprocess.DEVNULL)

    def _open_http(self):
        server = self.enter_context(self.start_process(DEVSKILLS, "mcp", "--http", "--port", "0"))
        self.callback(server.terminate)
        url = next(line for line in server.stdout if line.startswith("Serving")).split()[-1]
        headers = {"Authorization": f"Bearer {self.env['DEVSKILLS_MCP_TOKEN']}"}
        http = self._enter_async_context(httpx2.AsyncClient(headers=headers, trust_env=False))
        return streamable_http_client(url, http_client=http)
