"""Load the tables in `data/` on first use."""

from functools import cache
from pathlib import Path
from typing import Any
lazy import tomllib


@cache
def load_table(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text("utf-8"))


def find_command_package(command: str) -> str | None:
    """Return None for an unlisted `command`: anyone may have published a package of that name."""
    table = load_table("commands")
    return command if command in table["same_name"] else table["packages"].get(command)
