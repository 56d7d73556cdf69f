"""Parsers and staleness checks for the lock files of uv, Poetry, PDM and Pipenv."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from devskills.formats.documents import (
    FormatError,
    get_list,
    get_mapping,
    get_string,
    get_strings,
    load_document,
)
from devskills.formats.python.declarations import ProjectMetadata, RequirementRole
from devskills.formats.python.pyproject import PIPFILE_SETTINGS
from devskills.formats.python.versions import (
    VersionConstraint,
    build_series_constraint,
    parse_pep440_constraint,
    parse_version,
)

_POETRY_KEYS = ("dependencies", "source", "extras", "dev-dependencies")
_PROJECT_KEYS = ("requires-python", "dependencies", "optional-dependencies")
# Download URLs are most of a lock file. They are unused, and removing them speeds up parsing.
_DOWNLOADS = re.compile(rb'^ +\{ ?(?:url|file) = "[^\n]*\},\r?$|^sdist = \{[^\n]*\}\r?$', re.M)


@dataclass(frozen=True)
class PythonLock:
    versions: dict[str, set[str]] = field(default_factory=dict)
    """By package name. A package can have a different version per platform."""
    members: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """uv's entries for local projects, by directory relative to the lock file."""
    content_hash: str = ""
    requires_python: str = ""


def parse_lock(name: str, data: bytes) -> PythonLock:
    if name == "Pipfile.lock":
        return _parse_pipfile_lock(get_mapping(load_document(".json", data)))
    document = load_document(".toml", _DOWNLOADS.sub(b"", data))
    metadata = get_mapping(document, "metadata")
    if not (metadata or "version" in document):
        raise FormatError("it is empty or truncated")
    lock = PythonLock(
        content_hash=get_string(metadata.get("content-hash", metadata.get("content_hash"))) or "",
        requires_python=get_string(document.get("requires-python")) or "",
    )
    for package in map(get_mapping, get_list(document.get("package"))):
        source = get_mapping(package, "source")
        if directory := get_string(source.get("editable", source.get("virtual"))):
            lock.members[posixpath.normpath(directory)] = package
        elif source.get("type") != "directory" and "directory" not in source:
            versions = lock.versions.setdefault(canonicalize_name(str(package.get("name"))), set())
            versions.add(str(package.get("version", "")))
    return lock


def _parse_pipfile_lock(document: Mapping[str, Any]) -> PythonLock:
    content_hash = get_string(get_mapping(document, "_meta", "hash").get("sha256"))
    lock = PythonLock(content_hash=content_hash or "")
    for category in document.keys() - {"_meta"}:
        for name, details in get_mapping(document[category]).items():
            if version := get_string(get_mapping(details).get("version")):
                lock.versions.setdefault(canonicalize_name(name), set()).add(version.lstrip("="))
    return lock


def list_stale_reasons(
    tool: str, lock: PythonLock, project: ProjectMetadata, member: str = "."
) -> list[str]:
    """Return [] if `lock` is up to date. The hash of any release of `tool` is accepted."""
    if tool == "uv":
        return list(_iter_uv_differences(lock, project, member))
    iter_hashes = {
        "poetry": _iter_poetry_hashes,
        "pdm": _iter_pdm_hashes,
        "pipenv": _iter_pipenv_hashes,
    }[tool]
    recorded = lock.content_hash.removeprefix("sha256:")
    # The hash then includes inputs that are not known here: a default source, or PDM's members.
    is_unknown = tool == "pipenv" and "source" not in project.document
    is_unknown = is_unknown or "workspace" in get_mapping(project.document, "tool", "pdm")
    if recorded in iter_hashes(project.document) or not recorded:
        return []
    reasons = list(_iter_unlocked_requirements(lock, project))
    return reasons or ([] if is_unknown else ["Its content hash does not match the dependencies."])


def _iter_unlocked_requirements(lock: PythonLock, project: ProjectMetadata) -> Iterator[str]:
    for requirement in project.requirements:
        locked = lock.versions.get(requirement.name, set())
        is_unconditional = requirement.role is RequirementRole.REQUIRED and not requirement.marker
        is_locked = any(map(requirement.constraint.allows_version, locked))
        if is_unconditional and requirement.is_from_index and not is_locked:
            versions = ", ".join(sorted(locked)) or "none"
            yield f"`{requirement}` is declared; the lock has {versions}."


def _hash_json(content: Any, **options: Any) -> str:
    text = json.dumps(content, sort_keys=True, default=str, **options)
    return hashlib.sha256(text.encode()).hexdigest()


def _iter_poetry_hashes(document: Mapping[str, Any]) -> Iterator[str]:
    poetry, project = get_mapping(document, "tool", "poetry"), get_mapping(document, "project")
    poetry_fields = {key: poetry[key] for key in (*_POETRY_KEYS, "group") if key in poetry}
    project_fields = {key: project[key] for key in _PROJECT_KEYS if key in project}
    content = {"project": project_fields} if project_fields else {}
    if not project_fields or "dependencies" in poetry:
        yield _hash_json(dict.fromkeys(_POETRY_KEYS) | poetry_fields)
    yield _hash_json(content | {"tool": {"poetry": poetry_fields}})
    groups = {"dependency-groups": get_mapping(document, "dependency-groups")}
    yield _hash_json(content | groups | {"tool": {"poetry": poetry_fields}})


def _iter_pdm_hashes(document: Mapping[str, Any]) -> Iterator[str]:
    pdm, project = get_mapping(document, "tool", "pdm"), get_mapping(document, "project")
    groups: dict[str, list[Any]] = {}
    dev_dependencies = get_mapping(pdm, "dev-dependencies")
    for section in (get_mapping(document, "dependency-groups"), dev_dependencies):
        for name, lines in section.items():
            groups.setdefault(canonicalize_name(name), []).extend(get_list(lines))
    resolution = get_mapping(pdm, "resolution")
    for development in (groups, dev_dependencies):
        content = {
            "sources": pdm.get("source", []),
            "dependencies": project.get("dependencies", []),
            "dev-dependencies": development,
            "optional-dependencies": project.get("optional-dependencies", {}),
            "requires-python": project.get("requires-python", ""),
        }
        yield _hash_json(content | {"resolution": resolution})
        yield _hash_json(content | {"overrides": resolution.get("overrides", {})})


def _iter_pipenv_hashes(document: Mapping[str, Any]) -> Iterator[str]:
    renamed = {"packages": "default", "dev-packages": "develop"}
    meta = {"sources": document.get("source", {}), "requires": document.get("requires", {})}
    for normalize in (str, canonicalize_name):
        content: dict[str, Any] = {"_meta": meta, "default": {}, "develop": {}}
        for name in document.keys() - set(PIPFILE_SETTINGS):
            section = {normalize(key): value for key, value in get_mapping(document[name]).items()}
            content[renamed.get(name, name)] = section
        yield _hash_json(content, separators=(",", ":"))


def _match_minor_versions(constraint: VersionConstraint) -> list[bool]:
    """uv normalizes upper bounds, so constraints are compared by the minor versions they allow."""
    series = (build_series_constraint(f"3.{minor}") for minor in range(6, 20))
    return list(map(constraint.overlaps_constraint, series))


def _iter_uv_differences(lock: PythonLock, project: ProjectMetadata, member: str) -> Iterator[str]:
    if (package := lock.members.get(member)) is None:
        if "project" in project.document:
            yield "It does not list this project."
        return
    locked_version = parse_version(get_string(package.get("version")) or "")
    if locked_version and parse_version(project.version) not in (None, locked_version):
        yield f"The project's version is {project.version}; the lock has {locked_version}."
    locked = parse_pep440_constraint(lock.requires_python)
    # A workspace's lock has the intersection of its members' constraints.
    if locked and project.requires_python and len(lock.members) == 1:
        declared = project.requires_python.constraint
        if _match_minor_versions(locked) != _match_minor_versions(declared):
            yield f"Python {declared} is declared; the lock is for {locked}."
    has_metadata = get_mapping(package, "metadata") or not package.get("dependencies")
    if has_metadata and not project.is_dynamic:
        yield from _compare_uv_requirements(package, project)


def _compare_uv_requirements(package: Mapping[str, Any], project: ProjectMetadata) -> Iterator[str]:
    ignored_roles = (RequirementRole.CONSTRAINT, RequirementRole.OVERRIDE)
    requirements = [item for item in project.requirements if item.role not in ignored_roles]
    unversioned = {item.name for item in requirements if not item.is_from_index}

    def build_key(is_group: bool, name: str, version: VersionConstraint, extras: object) -> object:
        return is_group, name, None if name in unversioned else version.alternatives, extras

    declared, locked = {}, {}
    for item in requirements:
        if item.name != package.get("name"):
            is_group = bool(item.group and not item.is_extra)
            declared[build_key(is_group, item.name, item.constraint, item.extras)] = str(item)
    metadata = get_mapping(package, "metadata")
    requirement_lists = [(False, metadata.get("requires-dist"))]
    requirement_lists += [(True, group) for group in get_mapping(metadata, "requires-dev").values()]
    for is_group, entries in requirement_lists:
        for entry in map(get_mapping, get_list(entries)):
            name, extras = str(entry.get("name")), frozenset(get_strings(entry.get("extras")))
            specifier = get_string(entry.get("specifier")) or ""
            constraint = parse_pep440_constraint(specifier) or VersionConstraint()
            if name != package.get("name"):
                locked[build_key(is_group, name, constraint, extras)] = f"{name}{constraint}"
    for key, text in declared.items():
        if key not in locked:
            yield f"`{text}` is declared, but not locked."
    for key, text in locked.items():
        if key not in declared:
            yield f"`{text}` is locked, but not declared."
