"""Parser for `.tool-versions` (asdf, mise), and for single-tool files such as `.ruby-version`."""

from collections.abc import Iterator
from typing import NamedTuple


class ToolVersions(NamedTuple):
    line: int
    tool: str
    versions: list[str]
    """In order of preference. Empty if the line is malformed."""


def parse_tool_versions(text: str, tool: str = "") -> Iterator[ToolVersions]:
    """Yield one entry per line. Pass `tool` for a file whose lines contain only versions."""
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            yield ToolVersions(number, tool or words[0], words if tool else words[1:])
