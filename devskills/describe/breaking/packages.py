"""The `Language` protocol, and the grouping of changed files into packages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, reduce
from typing import Protocol

from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.report import ApiFinding
from devskills.describe.breaking.revisions import Revision, RevisionPair
from devskills.describe.file_kinds import is_shipped
from devskills.formats.documents import FormatError
from devskills.formats.manifests import Manifest, parse_manifest
from devskills.git_paths import iter_ancestors, join_path

DEPLOYMENT_FILES = (
    "Procfile",
    "fly.toml",
    "app.yaml",
    "serverless.yml",
    "render.yaml",
    "manage.py",
)
CONTAINER_FILES = (
    "Dockerfile",
    "Containerfile",
    "docker-compose.yml",
    "compose.yaml",
    "compose.yml",
)


class PackageRole(StrEnum):
    LIBRARY = "library"
    APPLICATION = "application"
    UNCLEAR = "unclear"
    """It builds an executable, but could also be imported."""


class Language(Protocol):
    """The descriptor of a language. It imports its parser with `lazy from`."""

    suffixes: frozenset[str]
    manifest_names: tuple[str, ...]
    separator: str = "."
    """Joins the segments of a qualified name."""

    def classify_package(self, package: Package) -> PackageRole: ...

    def iter_symbol_pairs(self, package: Package) -> Iterator[SymbolPair | ApiFinding]:
        """Yield the top-level symbols that may differ, and findings that concern no symbol."""

    def is_package_root(self, revision: Revision, manifest_path: str) -> bool:
        # A manifest with no name and no dependencies only configures the enclosing package.
        manifest = revision.parse_file(manifest_path, require_manifest)
        return manifest is None or bool(manifest.name or manifest.dependencies)

    def normalize_package_name(self, name: str) -> str:
        return name


@dataclass(frozen=True)
class Package:
    language: Language
    directory: str
    changed_paths: list[str]
    revisions: RevisionPair

    @cached_property
    def old(self) -> Manifest | None:
        return self._read_manifest(self.revisions.base)

    @cached_property
    def new(self) -> Manifest | None:
        return self._read_manifest(self.revisions.head)

    @property
    def manifest(self) -> Manifest:
        """The base's manifest if there is one, since existing users depend on that version."""
        return self.old or self.new or Manifest()

    @property
    def revision(self) -> Revision:
        """The revision that `manifest` is from."""
        return self.revisions.head if self.new and not self.old else self.revisions.base

    @property
    def manifest_paths(self) -> list[str]:
        return [join_path(self.directory, name) for name in self.language.manifest_names]

    @property
    def is_readable(self) -> bool:
        return all(
            revision.parse_file(path, require_manifest)
            for revision in self.revisions.sides
            for path in self.manifest_paths
            if path in revision.files and path in self.revisions.changed_paths
        )

    @cached_property
    def role(self) -> PackageRole:
        for key, role in self.revisions.package_roles.items():
            directory = key.removeprefix("./").strip("/") or "."
            if directory == (self.directory or ".") or key == self.manifest.name:
                return PackageRole(role)
        if not is_shipped(self.directory):
            return PackageRole.APPLICATION
        return self.language.classify_package(self)

    def has_file(self, *names: str) -> bool:
        """Return whether any of `names`, relative to `directory`, exists."""
        return any(join_path(self.directory, name) in self.revision.files for name in names)

    def search_file(self, path: str, pattern: bytes) -> bool:
        return bool(re.search(pattern, self.revision.read_file(path), re.MULTILINE))

    def _read_manifest(self, revision: Revision) -> Manifest | None:
        parsed = (revision.parse_file(path, require_manifest) for path in self.manifest_paths)
        manifests = [manifest for manifest in parsed if manifest]
        return reduce(_merge_manifests, manifests) if manifests else None


def require_manifest(path: str, data: bytes) -> Manifest:
    if manifest := parse_manifest(path, data):
        return manifest
    raise FormatError("it is malformed")


def group_by_package(language: Language, paths: Sequence[str], pair: RevisionPair) -> list[Package]:
    """Group `paths` by their nearest manifest. Those with none belong to the repository root."""
    names = language.manifest_names
    directories = {directory for path in paths for directory in ("", *iter_ancestors(path))}
    pair.prefetch_files(join_path(directory, name) for directory in directories for name in names)

    def is_root(directory: str) -> bool:
        for revision in pair.sides:
            for path in (join_path(directory, name) for name in names):
                if path in revision.files:
                    return language.is_package_root(revision, path)
        return False

    groups = defaultdict(list)
    for path in paths:
        groups[next(filter(is_root, iter_ancestors(path)), "")].append(path)
    return [Package(language, directory, groups[directory], pair) for directory in sorted(groups)]


def _merge_manifests(first: Manifest, second: Manifest) -> Manifest:
    """Combine two manifests of one package. `first` takes precedence."""
    capabilities = {}
    for kind, targets in first.capabilities.items():
        others = second.capabilities.get(kind)
        capabilities[kind] = None if targets is None or others is None else {**others, **targets}
    return replace(
        first,
        name=first.name or second.name,
        version=first.version or second.version,
        runtimes={**second.runtimes, **first.runtimes},
        capabilities=capabilities,
        dependencies=[*first.dependencies, *second.dependencies],
        classifiers=[*first.classifiers, *second.classifiers],
    )
