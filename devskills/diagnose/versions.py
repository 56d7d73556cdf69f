"""Version numbers, and the files in which version managers pin them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.host import Host
from devskills.diagnose.manifests import read_document
from devskills.diagnose.messages import find_line_number
from devskills.diagnose.shells import PrependPath
from devskills.formats.documents import get_list, get_mapping
from devskills.formats.tool_versions import parse_tool_versions
from devskills.reports.model import Fix, Location
from devskills.workspace.system import iter_program_paths

type Version = tuple[int, ...]


class VersionPin(NamedTuple):
    tool: str
    versions: Sequence[str]
    """In order of preference. Empty for a malformed line of `.tool-versions`."""
    location: Location
    is_os_specific: bool = False
    """Whether mise installs the tool only on some operating systems."""


def read_version_pins(host: Host, path: str) -> list[VersionPin]:
    """Parse `.tool-versions`, `.TOOL-version`, `.nvmrc`, `.prototools` or a mise TOML file."""
    if path.endswith((".toml", ".prototools")):
        return list(_iter_toml_pins(host, path))
    name = path.rpartition("/")[2]
    match = re.fullmatch(r"\.(\w+)-version", name)
    tool = match[1] if match else "node" if name == ".nvmrc" else ""
    entries = parse_tool_versions(host.read_text(path) or "", tool)
    pins = [VersionPin(entry.tool, entry.versions, Location(path, entry.line)) for entry in entries]
    if tool and pins:
        return [pins[0]._replace(versions=[text for pin in pins for text in pin.versions])]
    return pins


def _iter_toml_pins(host: Host, path: str) -> Iterator[VersionPin]:
    document = read_document(host, path, ".toml").content
    tools = get_mapping(document, "tools") if path.endswith(".toml") else get_mapping(document)
    text = host.read_text(path) or ""
    for tool, entry in tools.items():
        specs = get_list(entry) or [entry]
        versions = [str(get_mapping(spec).get("version", spec)) for spec in specs]
        location = Location(path, find_line_number(text, rf'^"?{re.escape(tool)}\b'))
        yield VersionPin(tool, versions, location, "os" in get_mapping(entry))


def parse_version(text: str | None) -> Version:
    """Return the first dotted number in `text`, or an empty tuple."""
    match = re.search(r"\d{1,9}(?:\.\d{1,9})+", text or "")
    return tuple(map(int, match[0].split("."))) if match else ()


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


def is_older(actual: Version, required: Version) -> bool:
    return bool(actual) and (*actual, 0, 0)[:3] < (*required, 0, 0, 0)[:3]


def is_shim(program: str) -> bool:
    """A shim selects its version by working directory, so `Host.start_probe` cannot query it."""
    return Path(program).parent.name == "shims"


def build_path_order_fix(host: Host, argv: Sequence[str], required: Version) -> Fix | None:
    """Return a fix if a later `argv[0]` on PATH reports at least the `required` version."""
    first_path, *later_paths = [*iter_program_paths(argv[0])] or [""]
    for path in later_paths:
        actual = parse_version(host.start_probe(path, *argv[1:]).result())
        if actual and not is_older(actual, required):
            summary = f"`{path}` is {format_version(actual)}. Put it before `{first_path}` on PATH."
            return host.build_fix(summary, PrependPath(Path(path).parent))
    return None
