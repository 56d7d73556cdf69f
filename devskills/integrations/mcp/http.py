"""MCP over HTTP, on the loopback interface only."""

import hmac
import os
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from devskills.errors import InputError

_ADDRESS = "127.0.0.1"
_SHUTDOWN_TIMEOUT = 1


def serve_http(
    server: Server[Any], port: int, token: str, report_url: Callable[[str], None]
) -> None:
    with _open_listener(port) as listener:
        port = listener.getsockname()[1]
        hosts = [f"{name}:{port}" for name in (_ADDRESS, "localhost")]
        app = server.streamable_http_app(
            json_response=True,
            stateless_http=True,
            # The server has no web page, so origins on other loopback ports are rejected too.
            transport_security=TransportSecuritySettings(
                allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts]
            ),
        )
        config = uvicorn.Config(
            _require_token(token, app),
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
        )
        report_url(f"http://{hosts[0]}/mcp")
        uvicorn.Server(config).run([listener])


def _open_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            hint="Choose another with --port.",
        ) from error
    # Connections inherit this. Without it, each response body waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _require_token(token: str, app: ASGIApp) -> ASGIApp:
    """The SDK only offers OAuth, which would make clients look for an authorization server."""

    async def check_token(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, credential = Headers(scope=scope).get("authorization", "").partition(" ")
            is_valid = hmac.compare_digest(credential.strip().encode(), token.encode())
            if scheme.lower() != "bearer" or not is_valid:
                message = "Send `Authorization: Bearer` and the value of DEVSKILLS_MCP_TOKEN."
                response = PlainTextResponse(message, 401, {"WWW-Authenticate": "Bearer"})
                return await response(scope, receive, send)
        return await app(scope, receive, send)

    return check_token
