"""Dependencies and features of a parsed Cargo.toml."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from devskills.formats.documents import get_mapping, get_string, get_strings

IMPLICIT_FEATURE = "implied"
"""The value of a feature that an optional dependency defines and another feature enables."""

_SECTIONS = ("dependencies", "build-dependencies", "dev-dependencies")


class CargoDependency(NamedTuple):
    name: str
    section: str
    details: dict[str, Any]
    """The dependency's table. The shorthand `a = "1"` is expanded to `{"version": "1"}`."""

    @property
    def specifier(self) -> str:
        sources = (get_string(self.details.get(key)) for key in ("version", "git", "path"))
        return next(filter(None, sources), "workspace")


def iter_dependencies(table: Any) -> Iterator[CargoDependency]:
    """Yield the dependencies directly under `table`: the document, a workspace or a target."""
    for section in _SECTIONS:
        for name, value in get_mapping(table, section).items():
            details = value if isinstance(value, dict) else {"version": value}
            yield CargoDependency(name, section, details)


def iter_all_dependencies(document: Any) -> Iterator[CargoDependency]:
    targets = get_mapping(document, "target").values()
    for table in (document, get_mapping(document, "workspace"), *targets):
        yield from iter_dependencies(table)


def expand_feature(features: Mapping[str, str], feature: str) -> frozenset[str]:
    """Return `feature` and the names that it enables, transitively."""
    enabled = [feature]
    for name in enabled:
        entries = (entry.partition("/")[0] for entry in features.get(name, "").split())
        enabled += [entry for entry in entries if entry not in enabled]
    return frozenset(enabled)


def find_default_features(features: Mapping[str, str]) -> frozenset[str]:
    return expand_feature(features, "default").intersection(features)


def collect_features(document: Any) -> dict[str, str] | None:
    """Map each feature to the space-separated names that it enables. None if malformed."""
    if not isinstance(table := document.get("features", {}), dict):
        return None
    features = {name: get_strings(entries) for name, entries in table.items()}
    enabled = {entry.partition("/")[0] for entries in features.values() for entry in entries}
    # An optional dependency defines a feature, unless it is referenced as `dep:name`.
    implicit = {
        name: IMPLICIT_FEATURE if enabled & {name, f"{name}?"} else ""
        for name, _, details in iter_all_dependencies(document)
        if details.get("optional") is True and f"dep:{name}" not in enabled
    }
    return implicit | {name: " ".join(entries) for name, entries in features.items()}
