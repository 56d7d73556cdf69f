"""The model shared by the parsers of Python manifests."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

lazy from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
lazy from packaging.requirements import Requirement as Pep508Requirement
lazy from packaging.utils import canonicalize_name

from devskills.formats.documents import FormatError, decode_lines, get_mapping, load_document
lazy from devskills.formats.python.versions import VersionConstraint

# `dataclass` evaluates annotations, but not aliases. Importing `packaging` takes about 10 ms.
type _Constraint = VersionConstraint
type _Marker = Marker

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s#]*=\S*")
_NAME_AT_START = re.compile(r"""(?:^[\s-]*["']?|[\[,=]\s*["'])([A-Za-z0-9][\w.-]*)""")


class RequirementRole(Enum):
    REQUIRED = auto()
    DEVELOPMENT = auto()
    """Installed by default, but not required at run time."""
    OPTIONAL = auto()
    CONSTRAINT = auto()
    """Restricts the version without requiring installation."""
    OVERRIDE = auto()
    """Replaces every other requirement for the package."""


class RequirementScope(NamedTuple):
    """The fields of `Requirement` that depend on the list or table that declares it."""

    role: RequirementRole = RequirementRole.REQUIRED
    group: str = ""
    is_extra: bool = False


@dataclass(frozen=True)
class Requirement:
    name: str
    """In canonical form (PEP 503)."""
    constraint: _Constraint
    extras: frozenset[str] = frozenset()
    marker: _Marker | None = None
    is_from_index: bool = True
    is_conda: bool = False
    role: RequirementRole = RequirementRole.REQUIRED
    group: str = ""
    """The extra or dependency group that declares it."""
    is_extra: bool = False
    path: str = ""
    line: int | None = None

    def matches_environment(self, markers: Mapping[str, str], extras: Iterable[str] = ()) -> bool:
        try:
            return self.marker is None or any(
                self.marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)
            )
        except UndefinedComparison, UndefinedEnvironmentName, ValueError, KeyError:
            return False

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        space = " " if self.constraint.text[:1].isdigit() else ""
        return f"{self.name}{extras}{space}{self.constraint}"


@dataclass(frozen=True)
class PathReference:
    """A file or directory that a requirements file references."""

    target: str
    line: int
    role: RequirementRole = RequirementRole.REQUIRED
    extras: frozenset[str] = frozenset()


@dataclass
class ProjectMetadata:
    name: str = ""
    version: str = ""
    requirements: list[Requirement] = field(default_factory=list)
    requires_python: Requirement | None = None
    includes: list[PathReference] = field(default_factory=list)
    local_packages: list[PathReference] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    is_package: bool = False
    is_dynamic: bool = False
    """Whether the build backend computes some of the requirements."""
    document: Mapping[str, Any] = field(default_factory=dict)
    parse_errors: list[FormatError] = field(default_factory=list)

    def add_requirement(self, text: str, line: int | None, **fields: Any) -> None:
        if requirement := parse_requirement(text, line=line, **fields):
            self.requirements.append(requirement)
        else:
            self.add_parse_error(f"`{text[:200]}` is not a requirement", line)

    def add_parse_error(self, reason: str, line: int | None) -> None:
        self.parse_errors.append(FormatError(strip_credentials(reason), line))


def parse_requirement(text: str, **fields: Any) -> Requirement | None:
    try:
        parsed = Pep508Requirement(text)
        constraint = VersionConstraint(str(parsed.specifier), (parsed.specifier,))
    except ValueError, RecursionError:
        return None
    return Requirement(
        canonicalize_name(parsed.name),
        constraint,
        frozenset(map(canonicalize_name, parsed.extras)),
        parsed.marker,
        is_from_index=not parsed.url,
        **fields,
    )


def strip_credentials(text: str) -> str:
    return _URL_CREDENTIALS.sub("", text)


class ManifestSource:
    """The text of a manifest, indexed to find the line of each declaration."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.lines = decode_lines(data)

    def parse_document(self, suffix: str) -> dict[str, Any]:
        return get_mapping(load_document(suffix, self.data))

    def find_line(self, text: str, substring: str = "") -> int | None:
        """Return a line that declares the name at the start of `text`.

        Prefer the first line that contains `substring`, which defaults to `text`.
        """
        name = re.split(r"[^\w.-]", text.strip(), maxsplit=1)[0]
        numbers = self._lines_by_name.get(canonicalize_name(name), [])
        exact = (number for number in numbers if (substring or text) in self.lines[number - 1])
        return next(exact, numbers[0] if numbers else None)

    @cached_property
    def _lines_by_name(self) -> dict[str, list[int]]:
        line_numbers: dict[str, list[int]] = {}
        section = ""
        for number, line in enumerate(self.lines, 1):
            section = line.strip() if line.startswith("[") else section
            is_skipped = line.lstrip().startswith("#") or section == "[build-system]"
            for name in () if is_skipped else _NAME_AT_START.findall(line):
                line_numbers.setdefault(canonicalize_name(name), []).append(number)
        return line_numbers
