"""Parsers for bun.lock, package-lock.json, pnpm-lock.yaml, yarn.lock and Yarn's PnP map."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from pathlib import PurePosixPath
from typing import Any, Protocol

from devskills.formats.documents import (
    FormatError,
    decode_source,
    get_line_number,
    get_list,
    get_mapping,
    get_string,
    get_strings,
    parse_json_object,
    parse_yaml_mapping,
)
from devskills.formats.node.package import DEPENDENCY_GROUPS, NodeDependency, split_descriptor
from devskills.text import compile_lazily

# Names and versions contain no brackets, so a match inside a string does not affect them.
_TRAILING_COMMA = compile_lazily(r",(?=\s*[}\]])")
_PNPM_PACKAGE = compile_lazily(r"\n  '?/?((?:@[^/\s]+/)?[^@/\s':]+)[@/]([^\s'(_:]+)")
_YARN_ENTRY = compile_lazily(r"^([^\s#].*)\n?((?:[ \t].*\n?|\n)*)", re.MULTILINE)
_YARN_VERSION = compile_lazily(r'^ +"?version"?:? "?([^"\n]*)', re.MULTILINE)
_YARN_WORKSPACE = compile_lazily(r'^  resolution: ".+@workspace:(.*)"', re.MULTILINE)
_YARN_DEPENDENCIES = compile_lazily(r"^  dependencies:\n((?:    .*\n)*)", re.MULTILINE)
_YARN_DEPENDENCY = compile_lazily(r'    "?([^"\s]+?)"?: "?(.*?)"?\n')
_PNP_STATE = compile_lazily(r"(?:RAW_RUNTIME_STATE =\s*|JSON\.parse\()'(\{.*?\n *\})'", re.DOTALL)


@dataclass(frozen=True)
class LockEntry:
    version: str | None
    """None for a link, or for a package that is not from a registry."""
    spec: str | None = None
    """The recorded specifier, if the package manager requires it to match package.json."""


class NodeLock(Protocol):
    @property
    def format(self) -> str:
        """The lock file version. For Yarn, `1` or `berry`."""

    @property
    def versions(self) -> Mapping[str, Set[str]]:
        """The locked versions of every direct and transitive dependency."""

    def find_entry(self, member: str, dependency: NodeDependency) -> LockEntry | None:
        """`member` is a workspace directory, relative to the lock file."""

    def list_recorded_names(self, member: str) -> Set[str]:
        """Return the dependencies that the package manager requires `member` to declare."""


def parse_registry_version(text: str) -> str | None:
    return text.partition("+")[0] if text[:1].isdigit() and "/" not in text else None


@dataclass(frozen=True)
class BunLock:
    format: str
    workspaces: Mapping[str, Any]
    """The declared dependencies, by workspace directory."""
    packages: Mapping[str, Any]
    """Keyed by installed name, which a nested package prefixes with its parent's name."""

    @cached_property
    def versions(self) -> Mapping[str, Set[str]]:
        return _group_versions(map(_parse_bun_entry, self.packages.values()))

    def find_entry(self, member: str, dependency: NodeDependency) -> LockEntry | None:
        parent = get_string(get_mapping(self.workspaces, member).get("name")) if member else None
        nested = self.packages.get(f"{parent}/{dependency.name}") if parent else None
        entry = nested or self.packages.get(dependency.name)
        return LockEntry(_parse_bun_entry(entry)[1]) if entry else None

    def list_recorded_names(self, member: str) -> Set[str]:
        return {name for group in _list_groups(self.workspaces.get(member)) for name in group}


def parse_bun_lock(data: bytes) -> BunLock:
    document = parse_json_object(_TRAILING_COMMA.sub("", decode_source(data)))
    workspaces, packages = get_mapping(document, "workspaces"), get_mapping(document, "packages")
    return BunLock(str(document.get("lockfileVersion")), workspaces, packages)


def _parse_bun_entry(entry: Any) -> tuple[str, str | None]:
    name, version = split_descriptor(next(iter(get_strings(entry)), ""))
    return name, parse_registry_version(version)


@dataclass(frozen=True)
class NpmLock:
    format: str
    entries: Mapping[str, Any]
    """Keyed by installation directory."""

    @cached_property
    def versions(self) -> Mapping[str, Set[str]]:
        return _group_versions(starmap(_parse_npm_entry, self.entries.items()))

    def find_entry(self, member: str, dependency: NodeDependency) -> LockEntry | None:
        for directory in (PurePosixPath(member), *PurePosixPath(member).parents):
            if entry := self.entries.get(str(directory / "node_modules" / dependency.name)):
                return LockEntry(_get_npm_version(entry))
        return None

    def list_recorded_names(self, member: str) -> Set[str]:
        return frozenset()  # `npm ci` ignores entries that are no longer declared


def parse_npm_lock(data: bytes) -> NpmLock:
    document = parse_json_object(decode_source(data))
    entries = get_mapping(document, "packages") or dict(_flatten_npm_entries(document, ""))
    return NpmLock(str(document.get("lockfileVersion", 1)), entries)


def _flatten_npm_entries(entry: Any, directory: str) -> Iterator[tuple[str, Any]]:
    """Convert the nested entries of lockfileVersion 1."""
    for name, child in get_mapping(entry, "dependencies").items():
        yield f"{directory}node_modules/{name}", child
        yield from _flatten_npm_entries(child, f"{directory}node_modules/{name}/")


def _parse_npm_entry(path: str, entry: Any) -> tuple[str, str | None]:
    name = get_string(get_mapping(entry).get("name")) or path.rpartition("node_modules/")[2]
    return name, _get_npm_version(entry)


def _get_npm_version(entry: Any) -> str | None:
    return parse_registry_version(get_string(get_mapping(entry).get("version")) or "")


@dataclass(frozen=True)
class PnpmLock:
    format: str
    header: Mapping[str, Any]
    packages: str

    @cached_property
    def versions(self) -> Mapping[str, Set[str]]:
        matches = _PNPM_PACKAGE.findall(self.packages)
        return _group_versions((name, parse_registry_version(text)) for name, text in matches)

    def find_entry(self, member: str, dependency: NodeDependency) -> LockEntry | None:
        importer, name = self._get_importer(member), dependency.name
        entry = next((group[name] for group in _list_groups(importer) if name in group), None)
        if entry is None:
            return None
        if not isinstance(entry, dict):  # before format 6
            entry = {"version": entry, "specifier": get_mapping(importer, "specifiers").get(name)}
        spec = str(entry.get("specifier"))
        if spec == dependency.spec and spec.startswith("catalog:"):
            catalog = spec.removeprefix("catalog:") or "default"
            spec = str(get_mapping(self.header, "catalogs", catalog, name).get("specifier", spec))
        version = re.split(r"[(_]", str(entry.get("version")))[0]
        return LockEntry(parse_registry_version(version), spec)

    def list_recorded_names(self, member: str) -> Set[str]:
        return {name for group in _list_groups(self._get_importer(member)) for name in group}

    def _get_importer(self, member: str) -> Mapping[str, Any]:
        if "importers" in self.header:
            return get_mapping(self.header, "importers", member or ".")
        return {} if member else self.header


def parse_pnpm_lock(data: bytes) -> PnpmLock:
    """Parse only the header as YAML. A regex is much faster for the long `packages` section."""
    # A separate YAML document that pins pnpm itself may come first.
    before, _, text = decode_source(data).rpartition("\n---\n")
    header, _, packages = text.partition("\npackages:\n")
    document = parse_yaml_mapping("\n" * (before.count("\n") + 2 * bool(before)) + header)
    if "lockfileVersion" not in document:
        raise FormatError("it has no `lockfileVersion`", 1)
    packages = "\n" + packages.partition("\nsnapshots:\n")[0]
    return PnpmLock(str(document["lockfileVersion"]), document, packages)


def _group_versions(packages: Iterable[tuple[str, str | None]]) -> dict[str, set[str]]:
    versions: dict[str, set[str]] = {}
    for name, version in packages:
        versions.setdefault(name, set()).add(version or "")
    return versions


def _list_groups(workspace: Any) -> list[dict[str, Any]]:
    return [get_mapping(workspace, group) for group in DEPENDENCY_GROUPS]


@dataclass
class YarnLock:
    format: str = "1"
    versions: dict[str, set[str]] = field(default_factory=dict)
    resolved: dict[str, str | None] = field(default_factory=dict)
    members: dict[str, dict[str, str]] = field(default_factory=dict)

    def find_entry(self, member: str, dependency: NodeDependency) -> LockEntry | None:
        name, spec = dependency.name, dependency.spec
        if self.format == "1":
            descriptor = f"{name}@{spec}"
            return LockEntry(self.resolved[descriptor]) if descriptor in self.resolved else None
        if (recorded := self.members.get(member or ".", {}).get(name)) is None:
            return None
        version = self.resolved.get(f"{name}@{recorded}") or self.resolved.get(f"{name}@npm:{spec}")
        locked_spec = spec if recorded == f"npm:{spec}" else recorded.removeprefix("npm:")
        return LockEntry(version, locked_spec)

    def list_recorded_names(self, member: str) -> Set[str]:
        return self.members.get(member or ".", {}).keys()


@dataclass(frozen=True)
class PnpPackage:
    version: str | None
    location: str
    """A directory, which may be inside a zip file."""


def parse_yarn_lock(data: bytes) -> YarnLock:
    text, lock = decode_source(data), YarnLock()
    for entry in _YARN_ENTRY.finditer(text):
        heading, body = entry[1].rstrip(), entry[2]
        if heading.startswith(("? ", ": ")):  # YAML's form for a very long key
            continue
        if not (heading.endswith(":") and (match := _YARN_VERSION.search(body))):
            raise FormatError("an entry has no version", get_line_number(text, entry.start()))
        if heading == "__metadata:":
            lock.format = "berry"
        elif "@workspace:" in body and (member := _YARN_WORKSPACE.search(body)):
            dependency_lines = "".join(_YARN_DEPENDENCIES.findall(body))
            lock.members[member[1]] = dict(_YARN_DEPENDENCY.findall(dependency_lines))
        else:
            descriptors = heading[:-1].replace('"', "").split(", ")
            _add_yarn_descriptors(lock, descriptors, parse_registry_version(match[1]))
    return lock


def parse_pnp(data: bytes) -> Mapping[str, Mapping[str, PnpPackage]] | None:
    """Return the importable packages by workspace directory, or None if `data` has no map."""
    text = decode_source(data)
    if not text.startswith("{"):
        if not (match := _PNP_STATE.search(text)):
            return None
        text = re.sub(r"\\([\\'])", r"\1", match[1].replace("\\\n", ""))
    entries = {
        (str(name), str(reference)): get_mapping(entry)
        for name, references in _iter_pairs(parse_json_object(text).get("packageRegistryData"))
        for reference, entry in _iter_pairs(references)
    }

    def resolve_package(name: str, target: Any) -> PnpPackage:
        real_name, reference = next(_iter_pairs([target]), (name, target))
        location = entries.get((str(real_name), str(reference)), {}).get("packageLocation", "")
        version = re.search(r"(?:^|#)npm:([^:#]+)", str(reference))
        return PnpPackage(version[1] if version else None, str(location))

    return {
        str(entry.get("packageLocation")).removeprefix("./").rstrip("/"): {
            str(name): resolve_package(name, target)
            for name, target in _iter_pairs(entry.get("packageDependencies"))
        }
        for (_, reference), entry in entries.items()
        if reference.startswith("workspace:")
    }


def _add_yarn_descriptors(lock: YarnLock, descriptors: list[str], version: str | None) -> None:
    for descriptor in descriptors:
        name, spec = split_descriptor(descriptor)
        is_local = spec.startswith(("link:", "portal:", "file:"))
        lock.resolved[descriptor] = None if is_local else version
        if alias := re.match(r"npm:(@?[A-Za-z][^@]*)@", spec):
            name = alias[1]
        lock.versions.setdefault(name, set()).add(lock.resolved[descriptor] or "")


def _iter_pairs(value: Any) -> Iterator[tuple[Any, Any]]:
    return ((pair[0], pair[1]) for pair in get_list(value) if len(get_list(pair)) == 2)
