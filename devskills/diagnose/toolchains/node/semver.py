"""Evaluate npm's semver ranges."""

import re
from functools import cache

lazy import nodesemver

from devskills.text import compile_lazily

_SIMPLE_RANGE = compile_lazily(r"(\^|~|>=|)\s*v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?")
_RELEASE_VERSION = compile_lazily(r"\d+\.\d+\.\d+")


@cache
def excludes_version(version_range: str | None, version: str | None) -> bool:
    """Return False if either argument is empty or invalid."""
    if not version_range or not version or _matches_simple_range(version_range, version):
        return False
    try:
        allowed = nodesemver.make_range(version_range, loose=True)
        parsed = nodesemver.parse(version, loose=True)
        is_valid = bool(parsed and any(allowed.set))
        return is_valid and not allowed.test(parsed, include_prerelease=True)
    except ValueError, TypeError, AttributeError:
        return False


def parse_version(version: str | None) -> tuple[int, ...]:
    """Return an empty tuple if `version` does not start with a number."""
    match = re.match(r"v?(\d{1,9}(?:\.\d{1,9}){0,2})", version or "")
    return tuple(map(int, match[1].split("."))) if match else ()


def parse_major(version: str | None) -> int:
    return next(iter(parse_version(version)), 0)


def pad_version(version: str) -> str:
    """Return the highest release that a partial `version` matches: `20` becomes `20.999.999`."""
    return version + ".999" * (2 - version.count("."))


def choose_version(version_range: str) -> str | None:
    """Return a version to install: the highest major that `version_range` names and allows."""
    if _RELEASE_VERSION.fullmatch(exact := version_range.strip().lstrip("v=")):
        return exact
    majors = set(map(int, re.findall(r"(?<![\d.])\d{1,3}", version_range)))
    adjacent_majors = [major + offset for major in majors for offset in (-2, -1, 1)]
    for major in sorted(majors, reverse=True) + adjacent_majors:
        if major > 0 and not excludes_version(version_range, f"{major}.999.0"):
            return str(major)
    return next(iter(re.findall(r"\d+\.\d+", version_range)), None)


def _matches_simple_range(version_range: str, version: str) -> bool:
    """A fast path for most ranges, because nodesemver is slow to import and to call."""
    if not _RELEASE_VERSION.fullmatch(version):
        return False
    actual = parse_version(version)
    for clause in version_range.split("||"):
        if match := _SIMPLE_RANGE.fullmatch(clause.strip()):
            lower_bound = tuple(int(part) for part in match.groups()[1:] if part)
            fixed_count = {">=": 0, "~": 2, "^": 1 if lower_bound[0] else 3, "": 3}[match[1]]
            prefix = lower_bound[:fixed_count]
            if actual >= lower_bound and actual[: len(prefix)] == prefix:
                return True
    return version_range == "*"
