"""Resolve installed packages with Node's algorithm, which covers every `node_modules` layout."""

# Operations on str are several times faster than on Path.
# ruff: noqa: PTH114, PTH116, PTH120, PTH123

import os
import stat
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from devskills.diagnose.host.filesystem import list_directory
from devskills.formats.node.package import NodeDependency, PackageJson, parse_package_json

_MAX_MANIFEST_BYTES = 2_000_000


@dataclass(frozen=True)
class InstalledPackage:
    directory: str
    """An absolute path with symlinks resolved."""
    package: PackageJson

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def version(self) -> str:
        return self.package.version

    @property
    def is_linked(self) -> bool:
        """Whether `directory` is outside `node_modules`, as a workspace is."""
        return f"{os.sep}node_modules{os.sep}" not in self.directory

    def has_file(self, path: str) -> bool:
        return Path(f"{self.directory}/{path}").exists()

    def __str__(self) -> str:
        return f"`{self.name}` {self.version}"


class DependencyTree:
    def __init__(self) -> None:
        self.packages: list[InstalledPackage] = []
        """The reachable packages in `node_modules`, breadth first, required before optional."""
        self.optional_directories: set[str] = set()
        """The directories of the packages that only optional dependencies reach."""
        self.missing_dependencies: list[tuple[InstalledPackage, NodeDependency]] = []
        self.list_directory = cache(lambda directory: frozenset(list_directory(directory)))
        self._search_paths: dict[str, list[str]] = {}
        self._by_path: dict[str, InstalledPackage | None] = {}
        self._by_target: dict[str, InstalledPackage | None] = {}
        self._resolve_real_path = cache(os.path.realpath)

    def resolve_package(self, directory: str, name: str) -> InstalledPackage | None:
        """Return the package that `require(name)` loads from the absolute `directory`."""
        first_segment = name.partition("/")[0]
        for modules_directory in self.get_search_path(directory):
            is_listed = first_segment in self.list_directory(modules_directory)
            if is_listed and (installed := self._load_package(modules_directory, name)):
                return installed
        return None

    def get_search_path(self, directory: str) -> list[str]:
        """Return the non-empty `node_modules` directories of `directory` and its ancestors."""
        if directory not in self._search_paths:
            parent = directory.rpartition(os.sep)[0]
            search_path = self.get_search_path(parent) if parent else []
            if self.list_directory(modules_directory := f"{directory}{os.sep}node_modules"):
                search_path = [modules_directory, *search_path]
            self._search_paths[directory] = search_path
        return self._search_paths[directory]

    def walk_dependencies(self, roots: Iterable[tuple[str, NodeDependency]]) -> None:
        """Fill `packages` from `roots`, which are pairs of a directory and its dependency."""
        required_queue: deque[InstalledPackage] = deque()
        optional_queue: deque[InstalledPackage] = deque()
        for directory, requirement in roots:
            if installed := self.resolve_package(directory, requirement.name):
                (optional_queue if requirement.is_optional else required_queue).append(installed)
        visited: set[str] = set()
        while required_queue or optional_queue:
            is_parent_required = bool(required_queue)
            parent = (required_queue or optional_queue).popleft()
            if parent.directory in visited or parent.is_linked:
                continue
            visited.add(parent.directory)
            self.packages.append(parent)
            if not is_parent_required:
                self.optional_directories.add(parent.directory)
            if parent.package.has_bundled_dependencies:  # the package manager does not install them
                continue
            for requirement in parent.package.runtime_dependencies.values():
                is_required = is_parent_required and not requirement.is_optional
                if installed := self.resolve_package(parent.directory, requirement.name):
                    (required_queue if is_required else optional_queue).append(installed)
                elif is_required:
                    self.missing_dependencies.append((parent, requirement))

    def find_packages(self, name: str) -> list[InstalledPackage]:
        """`name` may contain a backslash, if it comes from a Windows path."""
        name = name.replace("\\", "/")
        return [installed for installed in self.packages if installed.name == name]

    def find_nearest_package(self, name: str) -> InstalledPackage | None:
        return next(iter(self.find_packages(name)), None)

    def _load_package(self, modules_directory: str, name: str) -> InstalledPackage | None:
        path = f"{modules_directory}{os.sep}{name}"
        if path not in self._by_path:
            # realpath dominates the time on a large tree, so call it only for parents and symlinks.
            directory = self._resolve_real_path(os.path.dirname(path))
            target = f"{directory}{os.sep}{name.rpartition('/')[2]}"
            if os.path.islink(target) or os.name == "nt":
                target = self._resolve_real_path(target)
            if target not in self._by_target:
                package = read_package_directory(target)
                self._by_target[target] = InstalledPackage(target, package) if package else None
            self._by_path[path] = self._by_target[target]
        return self._by_path[path]


def read_package_directory(directory: str) -> PackageJson | None:
    """Parse `directory`/package.json with few system calls, because a tree has thousands."""
    path = f"{directory}/package.json"
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_MANIFEST_BYTES:
            return None
        with open(path, "rb", buffering=0) as file:
            return PackageJson(parse_package_json(file.read(status.st_size)).document)
    except OSError, ValueError:
        return None
