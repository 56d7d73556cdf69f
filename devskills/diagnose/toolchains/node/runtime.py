"""The Node and package manager executables on PATH, and a project's constraints on Node."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from devskills.diagnose.host import Host
from devskills.diagnose.toolchains.node.dependency_tree import read_package_directory
from devskills.diagnose.toolchains.node.semver import parse_version
from devskills.diagnose.toolchains.node.tables import load_table
from devskills.diagnose.versions import read_version_pins
from devskills.formats.node.package import PackageJson
from devskills.reports.model import Location

_NODE_CPU_NAMES = frozendict(x86_64="x64", amd64="x64", aarch64="arm64")
_PLATFORM_SCRIPT = "[process.platform, process.arch, process.versions.modules].join(' ')"
_PIN_FILES = (".nvmrc", ".node-version", ".tool-versions", "mise.toml", ".mise.toml", ".prototools")
_PIN_SOURCES_BY_SHIM = frozendict(
    volta=("volta.node",),
    nodenv=(".node-version",),
    asdf=(".tool-versions",),
    mise=("mise.toml", ".mise.toml", ".tool-versions"),
)


@dataclass(frozen=True)
class Executable:
    path: str
    version: str | None
    """None if `--version` fails, or if corepack selects the version."""
    shim: str | None
    """The name of the version manager, if `path` is its shim."""


@dataclass(frozen=True)
class Platform:
    system: str
    cpu: str
    libc: str
    abi: str

    def __str__(self) -> str:
        return f"{self.system}-{self.cpu}{'-musl' if self.libc == 'musl' else ''}"


@dataclass(frozen=True)
class VersionConstraint:
    range: str
    source: str
    location: Location
    is_pin: bool = False
    """True for a version manager's pin, False for a supported range such as `engines.node`."""

    def __str__(self) -> str:
        return f"{self.location}: {self.range}"


def find_executable(host: Host, name: str) -> Executable | None:
    return host.run_once(("node tool", name), lambda: _inspect_executable(host, name)).result()


def detect_platform(host: Host) -> Platform:
    """Query Node first, because under emulation its platform differs from Python's."""
    fields = (host.start_probe("node", "-p", _PLATFORM_SCRIPT).result() or "").split()
    if not (len(fields) == 3 and fields[2].isdigit()):
        cpu = platform.machine().lower()
        fields = [sys.platform, _NODE_CPU_NAMES.get(cpu, cpu), ""]
    libc = "" if fields[0] != "linux" else "glibc" if platform.libc_ver()[0] == "glibc" else "musl"
    return Platform(fields[0], fields[1], libc, fields[2])


def iter_engine_constraints(package: PackageJson, path: str) -> Iterator[VersionConstraint]:
    runtime = package.get_dev_engine("runtime")
    if runtime.get("name") == "node" and runtime.get("onFail") != "ignore" and "version" in runtime:
        location = Location(path, package.find_line("devEngines", "runtime"))
        yield VersionConstraint(runtime["version"], "devEngines.runtime", location)
    if required_range := package.get_section("engines").get("node"):
        location = Location(path, package.find_line("engines", "node"))
        yield VersionConstraint(required_range, "engines.node", location)


def iter_pin_files(host: Host, directory: str) -> Iterator[str]:
    """Yield the nearest pin file of each name, in `directory` or an ancestor."""
    directories = (PurePosixPath(directory), *PurePosixPath(directory).parents)
    for name in _PIN_FILES:
        paths = (str(ancestor / name) for ancestor in directories)
        if path := next(filter(host.is_readable, paths), None):
            yield path


def iter_file_pins(host: Host, directory: str) -> Iterator[VersionConstraint]:
    for path in iter_pin_files(host, directory):
        pins = (pin for pin in read_version_pins(host, path) if pin.tool in ("node", "nodejs"))
        if not (pin := next((pin for pin in pins if pin.versions), None)):
            continue
        version = pin.versions[0].lower()
        if version.startswith("lts/"):
            version = load_table("node_releases")["lts"].get(version.removeprefix("lts/"), "")
        # `lts/*` and `node` are floating aliases, which no version provably violates.
        if match := re.fullmatch(r"v?(\d+(?:\.\d+){0,2})(?:\.x)*", version):
            yield VersionConstraint(match[1], path.rpartition("/")[2], pin.location, is_pin=True)


def find_shim_pin(shim: str, pins: Sequence[VersionConstraint]) -> VersionConstraint | None:
    return next((pin for pin in pins if pin.source in _PIN_SOURCES_BY_SHIM.get(shim, ())), None)


def resolve_shim_version(node: Executable, pin: VersionConstraint) -> str | None:
    """Return the version that the shim `node` runs for `pin`, from its install directories."""
    if node.shim == "volta":  # Volta downloads a missing version
        return pin.range if pin.range.count(".") == 2 else None
    versions = (
        path.name
        for layout in ("versions/*", "installs/node*/*")
        for path in Path(node.path).parent.parent.glob(layout)
        if path.name.count(".") == 2 and f"{path.name}.".startswith(f"{pin.range}.")
    )
    return max(versions, key=parse_version, default=None)


def _inspect_executable(host: Host, name: str) -> Executable | None:
    if not (path := host.find_program(name)):
        return None
    target = Path(os.path.realpath(path))
    # A manager written in JavaScript starts slowly, so read the version from its package.json.
    adjacent_package = target.parent / "node_modules" / name
    for directory in (*target.parents[:2], adjacent_package) if name != "node" else ():
        package = read_package_directory(str(directory))
        if package and package.name == "corepack":
            return Executable(path, None, "corepack")
        if package and package.name in (name, f"@{name}/exe", f"@{name}pkg/cli-dist"):
            return Executable(path, package.version, None)
    output = host.start_probe(name, "--version").result() or ""
    version = re.search(r"^v?(\d+\.\d+\.\d+)", output, re.MULTILINE)
    return Executable(path, version[1] if version else None, _detect_shim(Path(path), target))


def _detect_shim(path: Path, target: Path) -> str | None:
    if target.stem == "volta-shim" or path.parent.parent.name.lower() in (".volta", "volta"):
        return "volta"
    if target.stem == "mise":
        return "mise"
    return path.parent.parent.name.lstrip(".") if path.parent.name == "shims" else None
