"""Go: the exported names of the packages of a module."""

import re
from collections.abc import Iterator

from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.packages import (
    CONTAINER_FILES,
    DEPLOYMENT_FILES,
    Language,
    Package,
    PackageRole,
)
from devskills.describe.breaking.report import ApiFinding
from devskills.git_paths import get_relative_path
lazy from devskills.describe.breaking.comparers.go.library import iter_package_pairs

_COMMAND_DIRECTORY = r"(?:cmd|app|server)(?:/[^/]+)?"
_IGNORED_BUILD_TAG = rb"^//(?:go:| \+)build .*\b(?:ignore|tools|mage|generate)\b"


class Go(Language):
    suffixes = frozenset({".go"})
    manifest_names = ("go.mod",)

    def classify_package(self, package: Package) -> PackageRole:
        if root_role := _classify_directory(package, package.directory):
            return root_role
        command_roles = (
            _classify_directory(package, directory)
            for directory in package.revision.directories
            if directory.startswith(package.directory)
            and re.fullmatch(_COMMAND_DIRECTORY, get_relative_path(directory, package.directory))
        )
        if PackageRole.APPLICATION not in command_roles:
            return PackageRole.LIBRARY
        # A module path without a host cannot be fetched.
        is_fetchable = "." in (package.manifest.name or "").partition("/")[0]
        is_deployed = package.has_file(*DEPLOYMENT_FILES, *CONTAINER_FILES)
        return PackageRole.UNCLEAR if is_fetchable and not is_deployed else PackageRole.APPLICATION

    def iter_symbol_pairs(self, package: Package) -> Iterator[SymbolPair | ApiFinding]:
        return iter_package_pairs(package)


def _classify_directory(package: Package, directory: str) -> PackageRole | None:
    for path in package.revision.directories.get(directory, ()):
        is_source = path.endswith(".go") and not path.endswith("_test.go")
        if is_source and not package.search_file(path, _IGNORED_BUILD_TAG):
            is_main = package.search_file(path, rb"^package main\b")
            return PackageRole.APPLICATION if is_main else PackageRole.LIBRARY
    return None
