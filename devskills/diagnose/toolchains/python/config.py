"""The requirements and the lock of one project, independent of file format."""

import posixpath
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from packaging.utils import canonicalize_name

from devskills.diagnose.host import join_path
from devskills.formats.documents import FormatError, get_mapping
from devskills.formats.python.declarations import ProjectMetadata, Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.formats.python.locks import PythonLock
from devskills.formats.python.versions import VersionConstraint
from devskills.text import get_parent_directory

LOCK_FILES = frozendict(uv="uv.lock", poetry="poetry.lock", pdm="pdm.lock", pipenv="Pipfile.lock")
CONDA_FILES = ("environment.yml", "environment.yaml")
_MANAGERS_WITH_DEFAULT_GROUPS = ("uv", "poetry", "pdm")


@dataclass
class ProjectConfig:
    directory: str
    files: dict[str, ProjectMetadata] = field(default_factory=dict)
    """The manifests and the files that they include, by path."""
    parse_errors: list[tuple[str, FormatError]] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    manager: str = "pip"
    requirements_file: str = ""
    """The path of the main requirements file."""
    lock: PythonLock | None = None
    lock_directory: str = ""
    """The workspace root for a workspace member, otherwise `directory`."""

    def join_path(self, name: str) -> str:
        return join_path(self.directory, name)

    def get_metadata(self, name: str) -> ProjectMetadata:
        return self.files.get(self.join_path(name)) or ProjectMetadata()

    def get_tool_settings(self, tool: str) -> dict[str, Any]:
        return get_mapping(self.pyproject.document, "tool", tool)

    def filter_requirements(self, role: Role) -> list[Requirement]:
        return [requirement for requirement in self.requirements if requirement.role is role]

    def collect_names(self, role: Role) -> set[str]:
        return {requirement.name for requirement in self.filter_requirements(role)}

    def uses_file(self, path: str) -> bool:
        """Return whether `manager` reads the manifest at `path`."""
        name = posixpath.basename(path)
        if name == "Pipfile" or name in CONDA_FILES:
            return self.manager == ("pipenv" if name == "Pipfile" else "conda")
        return name == "pyproject.toml" or self.manager in ("pip", "conda")

    @property
    def path_prefix(self) -> str:
        return f"{self.directory}/" if self.directory else ""

    @property
    def source_roots(self) -> tuple[str, str]:
        return self.directory, self.join_path("src")

    @property
    def pyproject(self) -> ProjectMetadata:
        return self.get_metadata("pyproject.toml")

    @property
    def package_metadata(self) -> list[ProjectMetadata]:
        return [self.get_metadata(name) for name in ("pyproject.toml", "setup.cfg", "setup.py")]

    @property
    def name(self) -> str:
        names = (metadata.name for metadata in self.package_metadata)
        return canonicalize_name(next(filter(None, names), ""))

    @property
    def module_name(self) -> str:
        return self.name.replace("-", "_")

    @property
    def is_package(self) -> bool:
        return any(metadata.is_package for metadata in self.package_metadata)

    @property
    def is_workspace_member(self) -> bool:
        return self.lock_directory != self.directory

    @property
    def conda_file(self) -> str:
        names = [name for name in CONDA_FILES if self.get_metadata(name).requirements]
        names += [name for name in CONDA_FILES if self.get_metadata(name).requires_python]
        return names[0] if names else ""

    @property
    def lock_path(self) -> str:
        return join_path(self.lock_directory, LOCK_FILES.get(self.manager, ""))

    @property
    def locked_versions(self) -> Mapping[str, Set[str]]:
        return self.lock.versions if self.lock else {}

    @property
    def python_requirements(self) -> list[Requirement]:
        return [
            replace(metadata.requires_python, path=path)
            for path, metadata in self.files.items()
            if metadata.requires_python and self.uses_file(path)
        ]


def is_requirements_file(path: str) -> bool:
    return path.endswith((".txt", ".in", ".pip", ".lock"))


def resolve_reference(path: str, target: str) -> str:
    """Return the path of `target`, which is relative to the file at `path`."""
    return posixpath.normpath(posixpath.join(get_parent_directory(path), target))


def collect_included_files(config: ProjectConfig, path: str) -> dict[str, Role]:
    """Map `path`, and each file that it includes transitively, to the role of its requirements."""
    roles, queue = {path: Role.REQUIRED}, [path]
    for current_path in queue:
        for include in config.files.get(current_path, ProjectMetadata()).includes:
            if (target := resolve_reference(current_path, include.target)) not in roles:
                is_constraint = roles[current_path] is Role.CONSTRAINT
                roles[target] = Role.CONSTRAINT if is_constraint else include.role
                queue.append(target)
    return roles


def collect_requirements(
    config: ProjectConfig, names_by_directory: Mapping[str, str]
) -> list[Requirement]:
    """List the requirements of all files. Those not installed by default become optional.

    `names_by_directory` has the names of the repository's projects, for path requirements.
    """
    file_roles = _collect_default_files(config)
    requirements, requested_extras = [], set[str]()
    for path, metadata in config.files.items():
        local_requirements = _iter_local_requirements(config, metadata, names_by_directory)
        for requirement in (*metadata.requirements, *local_requirements):
            if requirement.name != config.name:
                role = file_roles.get(path) or _get_default_role(config, path, requirement.role)
                requirements.append(replace(requirement, path=path, role=role))
            elif path in file_roles:
                requested_extras |= requirement.extras
    return [
        replace(requirement, role=Role.DEVELOPMENT)
        if requirement.is_extra and requirement.group in requested_extras
        else requirement
        for requirement in requirements
    ]


def _collect_default_files(config: ProjectConfig) -> dict[str, Role]:
    if config.manager in LOCK_FILES:
        return {}
    is_conda = config.manager == "conda"
    entry_path = config.join_path(config.conda_file) if is_conda else config.requirements_file
    roles = collect_included_files(config, entry_path)
    package_requirements = chain.from_iterable(
        metadata.requirements for metadata in config.package_metadata
    )
    if any(requirement.role is Role.REQUIRED for requirement in package_requirements):
        # If a package declares its own dependencies, its requirements files are for development.
        for path, role in roles.items():
            if role is Role.REQUIRED and is_requirements_file(path):
                roles[path] = Role.DEVELOPMENT
    return roles


def _get_default_role(config: ProjectConfig, path: str, role: Role) -> Role:
    if role is Role.DEVELOPMENT and config.manager not in _MANAGERS_WITH_DEFAULT_GROUPS:
        return Role.OPTIONAL
    return Role.OPTIONAL if is_requirements_file(path) or not config.uses_file(path) else role


def _iter_local_requirements(
    config: ProjectConfig, metadata: ProjectMetadata, names_by_directory: Mapping[str, str]
) -> Iterator[Requirement]:
    for reference in metadata.local_packages:
        if name := names_by_directory.get(posixpath.normpath(config.join_path(reference.target))):
            extras, line = reference.extras, reference.line
            yield Requirement(name, VersionConstraint(), extras, is_from_index=False, line=line)
