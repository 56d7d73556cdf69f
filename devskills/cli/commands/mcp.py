"""`devskills mcp`."""

import gc
import os
from typing import Annotated
lazy from importlib.util import find_spec
lazy from pathlib import Path

import typer

from devskills.cli.terminal import Terminal, get_result_stream, reserve_stdout
from devskills.errors import InputError
lazy from devskills.cli.context import create_context
lazy from devskills.integrations.mcp.http import serve_http
lazy from devskills.integrations.mcp.server import create_server, serve_stdio

app = typer.Typer()

_TOKEN_VARIABLE = "DEVSKILLS_MCP_TOKEN"
_MIN_TOKEN_LENGTH = 16
_GC_THRESHOLD = 700


@app.command("mcp")
def serve_mcp(
    invocation: typer.Context,
    allow_writes: Annotated[
        bool,
        typer.Option(
            "--allow-writes", help="Offer skills with effects, for the client to confirm."
        ),
    ] = False,
    http: Annotated[
        bool, typer.Option("--http", help=f"Listen on 127.0.0.1. Needs {_TOKEN_VARIABLE}.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="With --http; 0 picks a free one.")
    ] = 8765,
) -> None:
    """Serve the skills and the analyses to other agents, over MCP."""
    if not find_spec("mcp"):
        raise InputError(
            "This needs the `mcp` extra.",
            hint="Install devskills again with it: `pip install '.[mcp]'` in its checkout.",
        )
    token = _read_token() if http else ""
    terminal: Terminal = invocation.obj
    context = create_context(invocation)
    root = context.workspace.root
    # Desktop clients start their servers in `/` or in the home directory.
    if Path.home().resolve().is_relative_to(root) and context.directory != root:
        raise InputError(
            f"Started here, the server would give the client every file under {root}.",
            hint='Name the repository in its arguments: ["-C", "/path/to/repository", "mcp"].',
        )
    reserve_stdout()
    server = create_server(root, allow_writes=allow_writes)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)  # `main` raised it for short runs
    message = f"Serving {root} ({'changes allowed' if allow_writes else 'read-only'})"
    if http:
        serve_http(server, port, token, lambda url: terminal.show_notice(f"{message} at {url}"))
    else:
        terminal.show_notice(f"{message} on standard input and output.")
        serve_stdio(server, get_result_stream().fileno())


def _read_token() -> str:
    token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if len(token) < _MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise InputError(
            f"--http needs a token of {_MIN_TOKEN_LENGTH} or more ASCII characters in "
            f"{_TOKEN_VARIABLE}.",
            hint="Generate one with `openssl rand -hex 24`, and give the client the same.",
        )
    return token
