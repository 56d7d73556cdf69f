"""The listening TCP ports of this host."""

import contextlib
import os
import socket
from pathlib import Path
from typing import NamedTuple

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_LISTEN_STATE = "0A"
_CONNECT_TIMEOUT = 0.3


class Process(NamedTuple):
    pid: str
    name: str


def can_connect(address: str, port: int) -> bool:
    """Call it only with 127.0.0.1 or ::1, and a `port` from the project's own settings."""
    try:
        socket.create_connection((address, port), _CONNECT_TIMEOUT).close()
    except OSError as error:
        return isinstance(error, TimeoutError) and os.name != "nt"  # a full accept queue
    return True


def read_listening_ports() -> dict[int, str] | None:
    """Return each listening socket's inode by port, or None without `/proc/net`."""
    tables = []
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            tables.append(Path("/proc/net", name).read_text())
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    inodes = {int(row[1].rpartition(":")[2], 16): row[9] for row in rows if row[3] == _LISTEN_STATE}
    return inodes if tables else None


def find_socket_owner(inode: str) -> Process | None:
    """Return None if the user may not inspect the process that holds the socket."""
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            for descriptor in (directory / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if str(descriptor.readlink()) == f"socket:[{inode}]":
                        return Process(directory.name, (directory / "comm").read_text().strip())
    return None
