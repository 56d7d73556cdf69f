"""Parser for the package.json of a project or of an installed package."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from devskills.formats.documents import (
    decode_source,
    find_key_line,
    get_list,
    get_mapping,
    get_string,
    get_string_mapping,
    get_strings,
    parse_json_object,
)
from devskills.text import compile_lazily

# If a name is in several groups, the last group takes precedence.
DEPENDENCY_GROUPS = ("devDependencies", "dependencies", "optionalDependencies")
_NAME = compile_lazily(r"(?:@[\w~][\w.~-]*/)?[\w~][\w.~-]*", re.ASCII)
_ALIAS = compile_lazily(r"npm:(?:@?[A-Za-z][^@]*(?:@|$))?")
_LAST_NAME = compile_lazily(r"((?:@[\w.-]+/)?[\w.-]+)(?:@[^/]*)?$")


@dataclass(frozen=True)
class NodeDependency:
    name: str
    spec: str
    group: str

    @property
    def is_dev(self) -> bool:
        return self.group == "devDependencies"

    @property
    def is_optional(self) -> bool:
        return self.group == "optionalDependencies"

    @property
    def range(self) -> str | None:
        """The version range, or None if `spec` is a path, a URL, a tag or another protocol."""
        specifier = self.spec[alias.end() :] if (alias := _ALIAS.match(self.spec)) else self.spec
        is_range = re.fullmatch(r"(?:[\s<>=^~*]|[vxX]?\d|[xX]$)[^:/]*|", specifier)
        return specifier if is_range and not specifier.startswith("~/") else None


@dataclass(frozen=True)
class PackageJson:
    document: Mapping[str, Any]
    text: str = ""

    @property
    def name(self) -> str:
        return get_string(self.document.get("name")) or ""

    @property
    def version(self) -> str:
        return (get_string(self.document.get("version")) or "").lstrip("v=").partition("+")[0]

    @cached_property
    def dependencies(self) -> Mapping[str, NodeDependency]:
        return self._collect_dependencies(DEPENDENCY_GROUPS)

    @cached_property
    def runtime_dependencies(self) -> Mapping[str, NodeDependency]:
        """The dependencies that are installed when this package is itself a dependency."""
        return self._collect_dependencies(DEPENDENCY_GROUPS[1:])

    @property
    def commands(self) -> dict[str, str]:
        """The executable file of each command in `bin`."""
        value = self.document.get("bin")
        files = {self.name: value} if isinstance(value, str) else get_string_mapping(value)
        return {name.rpartition("/")[2]: file for name, file in files.items() if name and file}

    @property
    def workspaces(self) -> list[str]:
        value = self.document.get("workspaces")
        return get_strings(value) or get_strings(get_mapping(value).get("packages"))

    @property
    def has_install_script(self) -> bool:
        return not {"preinstall", "install", "postinstall"}.isdisjoint(self.get_section("scripts"))

    @property
    def has_bundled_dependencies(self) -> bool:
        return any(map(self.document.get, ("bundleDependencies", "bundledDependencies")))

    def get_section(self, *keys: str) -> dict[str, str]:
        return get_string_mapping(get_mapping(self.document, *keys))

    def get_dev_engine(self, kind: str) -> dict[str, str]:
        """Return `devEngines[kind]`, or {} if it lists several alternatives."""
        entry: Any = get_mapping(self.document, "devEngines").get(kind)
        return get_string_mapping(entry[0] if len(get_list(entry)) == 1 else entry)

    def find_line(self, *keys: str) -> int | None:
        return find_key_line(self.text, *keys)

    def _collect_dependencies(self, groups: Sequence[str]) -> Mapping[str, NodeDependency]:
        return {
            name: NodeDependency(name, spec, group)
            for group in groups
            for name, spec in self.get_section(group).items()
            if is_package_name(name)
        }


def parse_package_json(data: bytes) -> PackageJson:
    text = decode_source(data)
    return PackageJson(parse_json_object(text), text)


def is_package_name(name: str) -> bool:
    """Return whether `name` is valid, and so cannot be an option or a path traversal."""
    return _NAME.fullmatch(name) is not None


def find_overridden_names(overrides: Any) -> set[str]:
    """Return the packages named in npm's or pnpm's `overrides`, or in Yarn's `resolutions`."""
    names: set[str] = set()
    pending = [overrides]
    while pending:
        for selector, value in get_mapping(pending.pop()).items():
            pending.append(value)
            for part in re.split(r"(?<=[\w*])>(?=[@A-Za-z])", selector):
                names.update(_LAST_NAME.findall(part))
    return names


def split_descriptor(descriptor: str) -> tuple[str, str]:
    """Split `@scope/name@^1` into `@scope/name` and `^1`."""
    name, _, rest = descriptor[1:].partition("@")
    return descriptor[:1] + name, rest
