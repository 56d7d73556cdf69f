"""One model of a package manifest, derived from the parser of each format."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from devskills.formats.documents import (
    FormatError,
    decode_document,
    get_list,
    get_mapping,
    get_string,
    get_string_mapping,
    get_strings,
    load_document,
)
from devskills.text import compile_lazily
lazy from devskills.formats import cargo
lazy from devskills.formats.go_mod import parse_go_mod
lazy from devskills.formats.node.package import parse_package_json
lazy from devskills.formats.python import pyproject, requirements, setuptools
lazy from devskills.formats.python.declarations import RequirementRole, RequirementScope

MANIFEST_NAMES = ("pyproject.toml", "setup.cfg", "setup.py", "package.json", "go.mod", "Cargo.toml")

_REQUIREMENTS_PATH = compile_lazily(
    r"(?:^|/)(?:(?:[^/]*[-_.])?requirements[^/]*|requirements/[^/]+)\.(?:txt|in)$"
)
_NODE_SECTIONS = ("dependencies", "optionalDependencies", "peerDependencies", "devDependencies")
_NODE_RUNTIMES = ("node", "bun", "deno", "vscode")
# `packaging` would reorder the specifier, which descriptions quote verbatim.
_NAME_AND_SPECIFIER = compile_lazily(
    r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*(?=[(<>=!~@;#\\]|$)([^;#\\]*)"
)
_DEVELOPMENT_GROUP = compile_lazily(
    r"(?:^|[-_.])(?:dev(?:el(?:op(?:ment)?)?)?|test(?:s|ing)?|docs?|lint(?:ing)?|typing|mypy|ci"
    r"|build|release|bench(?:marks?)?|cov(?:erage)?|style)(?:$|[-_.])"
)
_COMMAND_GROUPS = ("console_scripts", "gui_scripts")


class Dependency(NamedTuple):
    name: str
    specifier: str
    """The version range or the source, verbatim. `*` if unconstrained."""
    is_development: bool = False


@dataclass(frozen=True)
class Manifest:
    name: str | None = None
    version: str | None = None
    is_private: bool = False
    """Whether the manifest disables publishing."""
    scripts: Mapping[str, str] = frozendict()
    runtimes: Mapping[str, str] = frozendict()
    """Version ranges by setting name: `requires-python`, `engines.node`."""
    capabilities: Mapping[str, Mapping[str, str] | None] = frozendict()
    """Targets by name, under the keys `command`, `entry point`, `extra` and `feature`.

    A value is None if it is computed at build time.
    """
    dependencies: Sequence[Dependency] = ()
    peer_dependencies: Mapping[str, str] = frozendict()
    classifiers: Sequence[str] = ()
    document: Mapping[str, Any] = frozendict()
    """The parsed document of a JSON or TOML manifest."""

    @property
    def commands(self) -> Mapping[str, str]:
        return self.capabilities.get("command") or {}

    @property
    def features(self) -> Mapping[str, str]:
        return self.capabilities.get("feature") or {}

    @property
    def published_fields(self) -> dict[str, Any]:
        """The fields of a package.json, with the overrides in `publishConfig` applied."""
        return {**self.document, **get_mapping(self.document.get("publishConfig"))}


def parse_manifest(name: str, data: bytes) -> Manifest | None:
    """Return None if the file name or path `name` is not a manifest, or `data` is malformed."""
    try:
        match name.rpartition("/")[2]:
            case "package.json":
                return _build_node_manifest(data)
            case "go.mod":
                return _build_go_manifest(data)
            case "Cargo.toml":
                return _build_cargo_manifest(load_document(name, data))
            case "pyproject.toml":
                return _build_pyproject_manifest(load_document(name, data))
            case "setup.cfg":
                return _build_setup_manifest(setuptools.parse_setup_cfg_arguments(data))
            case "setup.py":
                arguments = setuptools.parse_setup_py_arguments(data, constants_only=False)
                return _build_setup_manifest(arguments or {})
            case file_name if is_requirements_file(name):
                texts = (text for _, text in requirements.iter_logical_lines(data))
                is_development = is_development_group(file_name)
                return Manifest(dependencies=[*_split_requirements(texts, is_development)])
    except FormatError, RecursionError:
        return None
    return None


def is_requirements_file(path: str) -> bool:
    return path.endswith((".txt", ".in")) and bool(_REQUIREMENTS_PATH.search(path))


def is_development_group(group: str) -> bool:
    """Return whether `group`, the name of an extra or requirements file, denotes dev tools."""
    return bool(_DEVELOPMENT_GROUP.search(group))


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _build_cargo_manifest(document: dict[str, Any]) -> Manifest:
    package = get_mapping(document, "package")
    inherited = get_mapping(document, "workspace", "package")
    version, rust_version = (
        get_string(package.get(key)) or get_string(inherited.get(key))
        for key in ("version", "rust-version")
    )
    binaries = [get_mapping(binary).get("name") for binary in get_list(document.get("bin"))]
    return Manifest(
        name=get_string(package.get("name")),
        version=version,
        is_private=package.get("publish") in (False, []),
        runtimes={"rust-version": rust_version} if rust_version else {},
        capabilities={
            "feature": cargo.collect_features(document),
            "command": {name: "" for name in get_strings(binaries) if name},
        },
        dependencies=[
            Dependency(entry.name, entry.specifier, entry.section == "dev-dependencies")
            for entry in cargo.iter_all_dependencies(document)
        ],
        document=document,
    )


def _build_go_manifest(data: bytes) -> Manifest:
    parsed = parse_go_mod(decode_document(data))
    directives = [words for _, words, is_indirect in parsed if not is_indirect]
    settings = {words[0]: words[1] for words in directives if len(words) == 2}
    return Manifest(
        name=settings.get("module"),
        runtimes={"go": settings["go"]} if "go" in settings else {},
        dependencies=[
            Dependency(words[1], words[2])
            for words in directives
            if len(words) == 3 and words[0] == "require"
        ],
    )


def _build_node_manifest(data: bytes) -> Manifest:
    package = parse_package_json(data)
    document, engines = package.document, package.get_section("engines")
    has_static_commands = isinstance(document.get("bin", ""), str | dict)
    has_static_commands &= "bin" not in get_mapping(document, "directories")
    return Manifest(
        name=get_string(document.get("name")),
        version=get_string(document.get("version")),
        is_private=document.get("private") in (True, "true"),
        scripts=package.get_section("scripts"),
        runtimes={f"engines.{key}": engines[key] for key in _NODE_RUNTIMES if key in engines},
        capabilities={"command": package.commands if has_static_commands else None},
        dependencies=[
            Dependency(name, specifier or "*", section == "devDependencies")
            for section in _NODE_SECTIONS
            for name, specifier in package.get_section(section).items()
        ],
        peer_dependencies=package.get_section("peerDependencies"),
        document=document,
    )


def _build_pyproject_manifest(document: dict[str, Any]) -> Manifest:
    dependencies = [*_iter_python_dependencies(pyproject.iter_requirement_lists(document))]
    for table, scope in pyproject.iter_poetry_tables(get_mapping(document, "tool", "poetry")):
        is_development = scope.role is not RequirementRole.REQUIRED
        for name, value in table.items():
            if name != "python":
                specifier = get_string(get_mapping(value).get("version", value)) or "*"
                dependencies.append(Dependency(normalize_name(name), specifier, is_development))
    arguments = pyproject.extract_setup_arguments(document)
    return _build_python_manifest(arguments, dependencies, document)


def _build_setup_manifest(arguments: dict[str, Any]) -> Manifest:
    dependencies = [*_iter_python_dependencies(setuptools.iter_requirement_lists(arguments))]
    return _build_python_manifest(arguments, dependencies, {})


def _build_python_manifest(
    arguments: dict[str, Any], dependencies: list[Dependency], document: dict[str, Any]
) -> Manifest:
    extras, groups = arguments.get("extras_require", {}), arguments.get("entry_points", {})
    commands: dict[str, str] = {}
    plugins: dict[str, str] = {}
    for group, entries in get_mapping(groups).items():
        for name, target in _parse_entry_points(entries).items():
            if group in _COMMAND_GROUPS:
                commands[name] = target
            else:
                plugins[f"{group}:{name}"] = target
    extra_names = {normalize_name(str(key).partition(":")[0]): "" for key in get_mapping(extras)}
    requires_python = get_string(arguments.get("python_requires"))
    return Manifest(
        name=get_string(arguments.get("name")),
        version=get_string(arguments.get("version")),
        is_private=get_mapping(document, "tool", "poetry").get("package-mode") is False
        or get_mapping(document, "tool", "uv").get("package") is False,
        runtimes={"requires-python": requires_python} if requires_python else {},
        capabilities={
            "command": commands if isinstance(groups, dict) else None,
            "entry point": plugins if isinstance(groups, dict) else None,
            "extra": extra_names if isinstance(extras, dict) else None,
        },
        dependencies=dependencies,
        classifiers=setuptools.split_list(arguments.get("classifiers")),
        document=document,
    )


def _iter_python_dependencies(
    requirement_lists: Iterable[tuple[list[str], RequirementScope]],
) -> Iterator[Dependency]:
    for texts, (role, group, is_extra) in requirement_lists:
        if role not in (RequirementRole.CONSTRAINT, RequirementRole.OVERRIDE):
            is_development = is_development_group(group) if is_extra else bool(group)
            yield from _split_requirements(texts, is_development)


def _split_requirements(texts: Iterable[str], is_development: bool) -> Iterator[Dependency]:
    for match in filter(None, map(_NAME_AND_SPECIFIER.match, texts)):
        specifier = re.sub(r"[\s()]|--.*", "", match[2]) or "*"
        yield Dependency(normalize_name(match[1]), specifier, is_development)


def _parse_entry_points(entries: Any) -> dict[str, str]:
    if isinstance(entries, dict):
        return dict.fromkeys(entries, "") | get_string_mapping(entries)
    pairs = (line.partition("=") for line in setuptools.split_list(entries))
    return {name.strip(): target.strip() for name, equals, target in pairs if equals}
