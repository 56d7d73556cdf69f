"""Parsers for pyproject.toml (with Poetry, PDM and uv tables) and for Pipfile."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

lazy from packaging.markers import InvalidMarker, Marker
lazy from packaging.specifiers import SpecifierSet
lazy from packaging.utils import InvalidName, canonicalize_name

from devskills.formats.documents import FormatError, get_list, get_mapping, get_string, get_strings
from devskills.formats.python.declarations import (
    ManifestSource,
    ProjectMetadata,
    Requirement,
    RequirementRole,
    RequirementScope,
)
lazy from devskills.formats.python.versions import (
    VersionConstraint,
    parse_conda_constraint,
    parse_pep440_constraint,
    parse_poetry_constraint,
)

PIPFILE_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile")
_NOT_FROM_INDEX = frozenset({"git", "path", "url", "file", "hg", "svn", "bzr"})
_MARKER_KEYS = ("sys_platform", "platform_system", "platform_machine", "os_name", "python_version")


def parse_pyproject(data: bytes) -> ProjectMetadata:
    source = ManifestSource(data)
    document = source.parse_document(".toml")
    project, tool = get_mapping(document, "project"), get_mapping(document, "tool")
    poetry = get_mapping(tool, "poetry")
    metadata = ProjectMetadata(
        name=get_string(project.get("name", poetry.get("name"))) or "",
        version=get_string(project.get("version", poetry.get("version"))) or "",
        commands=[*get_mapping(project, "scripts"), *get_mapping(poetry, "scripts")],
        is_package=_is_package(document),
        is_dynamic=any("dependencies" in key for key in get_strings(project.get("dynamic"))),
        document=document,
    )
    for texts, scope in iter_requirement_lists(document):
        for text in texts:
            if not text.startswith("-e"):  # an editable path of PDM
                metadata.add_requirement(text, source.find_line(text), **scope._asdict())
    uv_sources = set(map(canonicalize_name, get_mapping(tool, "uv", "sources")))
    metadata.requirements = [
        replace(requirement, is_from_index=False) if requirement.name in uv_sources else requirement
        for requirement in metadata.requirements
    ]
    for section, scope in iter_poetry_tables(poetry):
        # If `project.dependencies` exists, Poetry's main table only annotates it.
        if scope.role is not RequirementRole.REQUIRED or not project.get("dependencies"):
            _add_table(metadata, source, section, scope)
    if specifier := get_string(project.get("requires-python")):
        line = source.find_line("requires-python")
        _set_requires_python(metadata, parse_pep440_constraint(specifier), line)
    elif specifier := get_string(get_mapping(poetry, "dependencies").get("python")):
        line = source.find_line("python", specifier)
        _set_requires_python(metadata, parse_poetry_constraint(specifier), line)
    return metadata


def parse_pipfile(data: bytes) -> ProjectMetadata:
    source = ManifestSource(data)
    metadata = ProjectMetadata(document=source.parse_document(".toml"))
    for name, section in metadata.document.items():
        if name not in PIPFILE_SETTINGS:
            optional = RequirementScope(RequirementRole.OPTIONAL, name)
            scope = RequirementScope() if name == "packages" else optional
            _add_table(metadata, source, get_mapping(section), scope)
    for key in ("python_version", "python_full_version"):
        if text := get_string(get_mapping(metadata.document, "requires").get(key)):
            _set_requires_python(metadata, parse_conda_constraint(text), source.find_line(key))
    return metadata


def extract_setup_arguments(document: Any) -> dict[str, Any]:
    """Map a pyproject.toml's metadata to arguments of `setup()`. A dynamic value becomes None."""
    project, poetry = get_mapping(document, "project"), get_mapping(document, "tool", "poetry")
    entry_points = {
        **get_mapping(poetry, "plugins"),
        **get_mapping(project, "entry-points"),
        "console_scripts": get_mapping(poetry, "scripts") | get_mapping(project, "scripts"),
        "gui_scripts": get_mapping(project, "gui-scripts"),
    }
    dynamic = set(get_strings(project.get("dynamic")))
    is_static = isinstance(project.get("scripts", {}), dict) and (
        bool(poetry) or dynamic.isdisjoint({"scripts", "gui-scripts", "entry-points"})
    )
    extras = project.get("optional-dependencies", get_mapping(poetry, "extras"))
    poetry_python = get_mapping(poetry, "dependencies").get("python")
    return {
        **{key: project.get(key, poetry.get(key)) for key in ("name", "version", "classifiers")},
        "python_requires": project.get("requires-python", poetry_python),
        "extras_require": None if "optional-dependencies" in dynamic else extras,
        "entry_points": entry_points if is_static else None,
    }


def _is_package(document: Mapping[str, Any]) -> bool:
    tool = get_mapping(document, "tool")
    flags = (("poetry", "package-mode"), ("uv", "package"), ("pdm", "distribution"))
    return "build-system" in document and not any(
        get_mapping(tool, name).get(key) is False for name, key in flags
    )


def _set_requires_python(
    metadata: ProjectMetadata, constraint: VersionConstraint | None, line: int | None
) -> None:
    if constraint is None:
        metadata.add_parse_error("the Python version is not a valid range", line)
    else:
        metadata.requires_python = Requirement("python", constraint, line=line)


def iter_requirement_lists(document: Any) -> Iterator[tuple[list[str], RequirementScope]]:
    """Yield each list of PEP 508 strings in a pyproject.toml."""
    project = get_mapping(document, "project")
    uv, pdm = get_mapping(document, "tool", "uv"), get_mapping(document, "tool", "pdm")
    yield get_strings(project.get("dependencies")), RequirementScope()
    for extra, texts in get_mapping(project, "optional-dependencies").items():
        yield get_strings(texts), RequirementScope(RequirementRole.OPTIONAL, extra, is_extra=True)
    groups = get_mapping(document, "dependency-groups")
    default_groups = _list_default_groups(groups, uv.get("default-groups", ["dev"]))
    for name, texts in (
        *groups.items(),
        *get_mapping(pdm, "dev-dependencies").items(),
        ("dev", uv.get("dev-dependencies")),
    ):
        role = RequirementRole.DEVELOPMENT if name in default_groups else RequirementRole.OPTIONAL
        yield get_strings(texts), RequirementScope(role, name)
    constraints = get_strings(uv.get("constraint-dependencies"))
    yield constraints, RequirementScope(RequirementRole.CONSTRAINT)
    for texts in (
        uv.get("override-dependencies"),
        uv.get("exclude-dependencies"),
        list(get_mapping(pdm, "resolution", "overrides")),
        get_mapping(pdm, "resolution").get("excludes"),
    ):
        yield get_strings(texts), RequirementScope(RequirementRole.OVERRIDE)


def _list_default_groups(groups: Mapping[str, Any], setting: Any) -> list[str]:
    """Expand uv's `default-groups` with the groups that they include, transitively."""
    names = list(groups) if setting == "all" else get_strings(setting)
    for name in names:
        included = [get_mapping(item).get("include-group") for item in get_list(groups.get(name))]
        names += [group for group in get_strings(included) if group not in names]
    return names


def iter_poetry_tables(poetry: Any) -> Iterator[tuple[dict[str, Any], RequirementScope]]:
    """Yield each dependency table under `tool.poetry`."""
    development, optional = RequirementRole.DEVELOPMENT, RequirementRole.OPTIONAL
    yield get_mapping(poetry, "dependencies"), RequirementScope()
    yield get_mapping(poetry, "dev-dependencies"), RequirementScope(development, "dev")
    for name, group in get_mapping(poetry, "group").items():
        role = optional if get_mapping(group).get("optional") else development
        yield get_mapping(group, "dependencies"), RequirementScope(role, name)


def _add_table(
    metadata: ProjectMetadata, source: ManifestSource, section: Any, scope: RequirementScope
) -> None:
    extras = get_mapping(metadata.document, "tool", "poetry", "extras")
    for name, value in section.items():
        for entry in (get_list(value) or [value]) if name != "python" else ():
            details = get_mapping(entry) if isinstance(entry, dict) else {"version": entry}
            text = get_string(details.get("version")) or "*"
            line = source.find_line(name, text)
            fields = {**scope._asdict(), "line": line}
            if details.get("optional"):
                extra = next((key for key in extras if name in get_strings(extras[key])), "")
                fields |= {"role": RequirementRole.OPTIONAL, "group": extra, "is_extra": True}
            try:
                requirement = _parse_table_requirement(name, text, details, **fields)
                metadata.requirements.append(requirement)
            except InvalidMarker, InvalidName, FormatError:
                metadata.add_parse_error(f"`{name} = {text[:200]}` is not a requirement", line)


def _parse_table_requirement(
    name: str, text: str, details: Mapping[str, Any], **fields: Any
) -> Requirement:
    if (constraint := parse_poetry_constraint(text)) is None:
        raise FormatError(text)
    conditions = [f"{key} {details[key]}" for key in _MARKER_KEYS if key in details]
    conditions += [details["markers"]] if get_string(details.get("markers")) else []
    conditions += [f"sys_platform == '{details['platform']}'"] if "platform" in details else []
    python_constraint = parse_poetry_constraint(get_string(details.get("python")) or "*")
    if python_constraint and all(python_constraint.alternatives):
        conditions.append(" or ".join(map(_format_python_marker, python_constraint.alternatives)))
    return Requirement(
        canonicalize_name(name, validate=True),
        constraint,
        frozenset(map(canonicalize_name, get_strings(details.get("extras")))),
        Marker(" and ".join(f"({clause})" for clause in conditions)) if conditions else None,
        is_from_index=_NOT_FROM_INDEX.isdisjoint(details),
        **fields,
    )


def _format_python_marker(specifiers: SpecifierSet) -> str:
    clauses = []
    for specifier in specifiers:
        variable = "python_full_version" if specifier.version.count(".") > 1 else "python_version"
        clauses.append(f"{variable} {specifier.operator} '{specifier.version}'")
    return " and ".join(clauses)
