"""Version constraints in the syntax of PEP 440, Poetry and conda."""

import re
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]=?=?)?\s*v?([\d*][\w.*+!-]*)")


@dataclass(frozen=True)
class VersionConstraint:
    text: str = ""
    alternatives: tuple[SpecifierSet, ...] = (SpecifierSet(),)

    def allows_version(self, version: str) -> bool:
        """Return True also if `version` cannot be parsed."""
        parsed = parse_version(version)
        return parsed is None or any(
            specifier.contains(parsed, prereleases=True) for specifier in self.alternatives
        )

    def overlaps_constraint(self, other: VersionConstraint) -> bool:
        return any(
            not (left & right).is_unsatisfiable()
            for left in self.alternatives
            for right in other.alternatives
        )

    def __str__(self) -> str:
        return "" if self.text == "*" else self.text


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:  # also for a number too long for `int`
        return None


def parse_pep440_constraint(text: str) -> VersionConstraint | None:
    try:
        return VersionConstraint(text.strip(), (SpecifierSet(text),))
    except InvalidSpecifier:
        return None


def build_series_constraint(version: str) -> VersionConstraint:
    """Return a constraint for every patch release of `version`, such as `3.12`."""
    return VersionConstraint(version, (SpecifierSet(f"=={version}.*"),))


def parse_poetry_constraint(text: str) -> VersionConstraint | None:
    return _translate_constraint(text, is_bare_exact=True)


def parse_conda_constraint(text: str) -> VersionConstraint | None:
    return _translate_constraint(text, is_bare_exact=False)


def _translate_constraint(text: str, *, is_bare_exact: bool) -> VersionConstraint | None:
    alternatives = []
    for part in re.split(r"\|\|?", text):
        if _CLAUSE.sub("", part).strip(", "):
            return None
        try:
            clauses = (_translate_clause(match, is_bare_exact) for match in _CLAUSE.finditer(part))
            alternatives.append(SpecifierSet(",".join(filter(None, clauses))))
        except ValueError:
            return None
    return VersionConstraint(text.strip(), tuple(alternatives))


def _translate_clause(clause: re.Match[str], is_bare_exact: bool) -> str:
    operator, version = clause.groups("")
    stem = re.sub(r"(?:\.?[*xX])+$", "", version)
    if not stem:
        return ""
    if operator in ("^", "~"):
        release = Version(stem).release
        nonzero_indexes = (index for index, part in enumerate(release) if part)
        last = len(release) - 1
        index = next(nonzero_indexes, last) if operator == "^" else min(1, last)
        upper_bound = ".".join(map(str, (*release[:index], release[index] + 1)))
        return f">={stem},<{upper_bound}"
    if operator in ("", "="):
        return f"=={stem}" if is_bare_exact and stem == version else f"=={stem}.*"
    return f"{operator}{stem}{'.*' if stem != version and operator in ('==', '!=') else ''}"
