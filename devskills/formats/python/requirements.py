"""Parsers for pip requirements files and for conda's environment.yml."""

import re
from collections.abc import Iterable, Iterator

lazy from packaging.utils import canonicalize_name

from devskills.formats.documents import decode_lines, get_list, get_mapping, get_string, get_strings
from devskills.formats.python.declarations import (
    ManifestSource,
    PathReference,
    ProjectMetadata,
    Requirement,
    RequirementRole,
)
lazy from devskills.formats.python.versions import VersionConstraint, parse_conda_constraint

_COMMENT = re.compile(r"(?:^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_INCLUDES = {
    **dict.fromkeys(("-r", "--requirement"), RequirementRole.REQUIRED),
    **dict.fromkeys(("-c", "--constraint"), RequirementRole.CONSTRAINT),
}
_URL = re.compile(r"[a-z][a-z+]*://|git\+|git@")
_EGG = re.compile(r"[#&]egg=([A-Za-z0-9][\w.-]*?)(?:-\d[\w.]*)?(?:$|[&\[\s;=])")
_PATH = re.compile(r"[./~]|file:|[A-Za-z]:[\\/]|[\w.-]+[/\\]|[\w.+-]+\.(?:whl|zip|tar\.gz)\b")
_NAMED_FILE = re.compile(r"[\w.\[\],-]+\s*@\s*(file:[^\s;]+)$")
# [channel::]name[ versions[=build]]
_CONDA_PACKAGE = re.compile(r"(?:\S+::)?(\w[\w.-]*)\s*(.*?)(?:(?<=[\w*])[= ][\w*.]+)?")


def parse_requirements(data: bytes) -> ProjectMetadata:
    metadata = ProjectMetadata()
    _add_lines(metadata, iter_logical_lines(data))
    return metadata


def _add_lines(metadata: ProjectMetadata, lines: Iterable[tuple[int, str]]) -> None:
    for number, line in lines:
        if option := _OPTION.fullmatch(line):
            flag, value = option[1], option[2].strip("\"'")
            if flag in _INCLUDES and not _URL.match(value) and "${" not in value:
                metadata.includes.append(PathReference(value, number, _INCLUDES[flag]))
            elif flag in ("-e", "--editable"):
                _add_location(metadata, value, number)
        elif _URL.match(line) or _PATH.match(line):
            _add_location(metadata, line, number)
        elif "${" not in line or "://" in line:
            metadata.add_requirement(re.split(r"\s+--[a-z]", line)[0], number)
            if match := _NAMED_FILE.match(line):
                _add_location(metadata, match[1], number)


def _add_location(metadata: ProjectMetadata, location: str, number: int) -> None:
    if ";" in location:  # the marker may exclude this platform
        return
    if location.startswith("file:") or not (_URL.match(location) or "://" in location):
        target = re.split(r"[\[#]|\s+--", re.sub(r"^file:(?://)?", "", location))[0].strip()
        if "$" not in target and "@" not in target:
            extras = frozenset(re.findall(r"[\w.-]+", location.partition("[")[2].partition("]")[0]))
            metadata.local_packages.append(PathReference(target, number, extras=extras))
    elif egg := _EGG.search(location):
        metadata.add_requirement(f"{egg[1]} @ vcs:", number)


def iter_logical_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Yield (line number, text), with comments removed and continuation lines joined."""
    start, pending = 0, ""
    for number, line in enumerate([*decode_lines(data), ""], 1):
        start = start if pending else number
        line = _COMMENT.sub("", line).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield start, pending.strip()
            pending = ""


def parse_conda_environment(data: bytes) -> ProjectMetadata:
    source = ManifestSource(data)
    document = source.parse_document(".yml")
    metadata = ProjectMetadata(name=get_string(document.get("name")) or "", document=document)
    for entry in get_list(document.get("dependencies")):
        pip_lines = get_strings(get_mapping(entry).get("pip"))
        _add_lines(metadata, ((source.find_line(text) or 1, text) for text in pip_lines))
        if not (match := _CONDA_PACKAGE.fullmatch(get_string(entry) or "")):
            continue
        line = source.find_line(entry)
        if line and re.search(r"#\s*\[", source.lines[line - 1]):  # a platform selector
            continue
        text = match[2] or entry.partition(match[1])[2]
        constraint = parse_conda_constraint(text) or VersionConstraint()
        requirement = Requirement(canonicalize_name(match[1]), constraint, is_conda=True, line=line)
        if requirement.name == "python":
            metadata.requires_python = requirement
        else:
            metadata.requirements.append(requirement)
    return metadata
