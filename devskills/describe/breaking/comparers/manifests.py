"""Package manifests: names, versions, runtime requirements, capabilities and dependencies."""

import re
from collections.abc import Iterator, Sequence

lazy import nodesemver

from devskills.describe.breaking.comparer import Comparer
from devskills.describe.breaking.model import ApiChange
from devskills.describe.breaking.packages import (
    Language,
    Package,
    PackageRole,
    group_by_package,
    require_manifest,
)
from devskills.describe.breaking.report import (
    Addition,
    ApiFinding,
    DependencyChange,
    LocatedChange,
    Rank,
)
from devskills.describe.breaking.revisions import RevisionPair
from devskills.describe.file_kinds import is_shipped
from devskills.formats.cargo import IMPLICIT_FEATURE, find_default_features
from devskills.formats.documents import get_mapping
from devskills.formats.manifests import (
    Dependency,
    Manifest,
    is_development_group,
    is_requirements_file,
)
from devskills.git_paths import get_basename, join_path

_LOWER_BOUND = r"(?:^|[\s,])(>=|>|~=|===?|\^|~|=|)\s*v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?"
_NOT_LOWER_BOUND = r"(?:<=?|!=|\s-\s)\s*v?[\d.*x]+"


class ManifestComparer(Comparer):
    def __init__(self, languages: Sequence[Language]) -> None:
        self._languages = {name: item for item in languages for name in item.manifest_names}

    def matches_path(self, path: str) -> bool:
        return get_basename(path) in self._languages or is_requirements_file(path)

    def compare_files(self, paths: Sequence[str], revisions: RevisionPair) -> Iterator[ApiFinding]:
        manifest_paths: dict[Language, list[str]] = {}
        for path in paths:
            if language := self._languages.get(get_basename(path)):
                manifest_paths.setdefault(language, []).append(path)
            else:
                yield from _compare_requirements_file(path, revisions)
        for language, group in manifest_paths.items():
            for package in group_by_package(language, group, revisions):
                yield from _compare_package(package)


def _compare_package(package: Package) -> Iterator[ApiFinding]:
    path = next((path for path in package.manifest_paths if path in package.changed_paths), None)
    if path is None or not package.is_readable:
        return
    old, new = package.old, package.new
    yield from _compare_dependencies(path, old, new)
    if old is None or new is None or not is_shipped(package.directory):
        return
    is_importable = package.role is not PackageRole.APPLICATION
    is_installable = is_importable or (bool(old.commands) and not old.is_private)
    changes = [*_compare_major_versions(old, new)] if is_installable or not old.is_private else []
    if is_installable:
        changes += _compare_names(old, new, package.language)
        changes += _compare_runtime_versions(old, new)
    if is_importable:
        changes += _compare_peer_dependencies(old, new)
        changes += _compare_module_formats(old, new, package)
        changes += _compare_default_features(old, new)
    yield from (LocatedChange(old.name or path, path, change, Rank.PACKAGE) for change in changes)
    for kind in old.capabilities:
        if is_importable or kind == "command":
            yield from _compare_capabilities(kind, package, path)


def _compare_requirements_file(path: str, revisions: RevisionPair) -> Iterator[ApiFinding]:
    # pip-compile generates `NAME.txt`, with all transitive dependencies, from `NAME.in`.
    if path.endswith(".txt") and f"{path[:-4]}.in" in revisions.head.files:
        return
    old, new = (revision.parse_file(path, require_manifest) for revision in revisions.sides)
    if (old or path not in revisions.base.files) and (new or path not in revisions.head.files):
        yield from _compare_dependencies(path, old, new)


def _compare_dependencies(
    path: str, old: Manifest | None, new: Manifest | None
) -> Iterator[DependencyChange]:
    before, after = _index_dependencies(old), _index_dependencies(new)
    for name in before.keys() | after.keys():
        old_range = before[name].specifier if name in before else None
        new_range = after[name].specifier if name in after else None
        if old_range != new_range:
            development = (after.get(name) or before[name]).is_development or not is_shipped(path)
            yield DependencyChange(name, path, old_range, new_range, development)


def _index_dependencies(manifest: Manifest | None) -> dict[str, Dependency]:
    """For a name that is listed twice, the runtime dependency takes precedence."""
    dependencies = manifest.dependencies if manifest else ()
    ordered = sorted(dependencies, key=lambda dependency: not dependency.is_development)
    return {dependency.name: dependency for dependency in ordered}


def _compare_major_versions(old: Manifest, new: Manifest) -> Iterator[ApiChange]:
    before, after = (re.match(r"v?(\d{1,9})\b", manifest.version or "") for manifest in (old, new))
    # A first component of 1000 or more is a calendar version, which implies no break.
    if before and after and int(before[1]) < int(after[1]) < 1000:
        yield ApiChange(
            f"the major version went from {old.version} to {new.version}",
            f"Allow version {after[1]} in your requirement, and read its release notes.",
        )


def _compare_names(old: Manifest, new: Manifest, language: Language) -> Iterator[ApiChange]:
    normalize = language.normalize_package_name
    if old.name and new.name and normalize(old.name) != normalize(new.name):
        yield ApiChange(f"it was renamed to `{new.name}`", f"Depend on and import `{new.name}`.")


def _compare_module_formats(old: Manifest, new: Manifest, package: Package) -> Iterator[ApiChange]:
    was_module, is_module = (manifest.document.get("type") == "module" for manifest in (old, new))
    is_import_only = is_module and not re.search(r"require|cjs", _format_entry_fields(new))
    if is_import_only and not was_module:
        had_entry = bool(old.document.keys() & {"main", "exports"}) or package.has_file("index.js")
        migration = "Load it with `import` instead of `require`."
        yield ApiChange("it is now an ES module only", migration, is_proven=had_entry)
    elif is_import_only and "'require'" in _format_entry_fields(old):
        yield ApiChange("its CommonJS build was removed", "Load it with `import`.")


def _format_entry_fields(manifest: Manifest) -> str:
    fields = manifest.published_fields
    return str(fields.get("exports") or fields.get("main"))


def _compare_runtime_versions(old: Manifest, new: Manifest) -> Iterator[ApiChange]:
    for setting, required in new.runtimes.items():
        migration = (
            f"Upgrade to a version that meets `{required}`, or stay on the previous release."
        )
        if (previous := old.runtimes.get(setting)) is None:
            yield ApiChange(f"it now declares `{setting}` `{required}`", migration, is_proven=False)
            continue
        before, after = _parse_lower_bound(previous), _parse_lower_bound(required)
        if before is not None and after is not None and after > before:
            # The `go` command downloads a newer patch release of its toolchain automatically.
            is_proven = setting != "go" or after[:2] > before[:2]
            reason = f"`{setting}` was raised from `{previous}` to `{required}`"
            yield ApiChange(reason, migration, is_proven)


def _parse_lower_bound(version_range: str) -> tuple[int, ...] | None:
    """Return the lowest version that `version_range` allows, in PEP 440 or semver syntax."""
    if version_range.strip() in ("", "*"):
        return (0, 0, 0)
    lower_bounds = []
    for option in version_range.split("||"):
        bounds = re.findall(_LOWER_BOUND, re.sub(_NOT_LOWER_BOUND, "", option))
        versions = [tuple(int(part or 0) for part in parts) for _, *parts in bounds]
        if not versions:
            return None
        lower_bounds.append(max(versions))
    return min(lower_bounds)


def _compare_default_features(old: Manifest, new: Manifest) -> Iterator[ApiChange]:
    disabled = find_default_features(old.features) - find_default_features(new.features)
    for name in sorted(new.features.keys() & disabled):
        if _is_public("feature", name, old.features[name]):
            yield ApiChange(f"the feature `{name}` is no longer on by default", f"Enable `{name}`.")


def _compare_peer_dependencies(old: Manifest, new: Manifest) -> Iterator[ApiChange]:
    for name, after in new.peer_dependencies.items():
        before = old.peer_dependencies.get(name)
        is_optional = get_mapping(new.document, "peerDependenciesMeta", name).get("optional")
        migration = f"Install a version of `{name}` that meets `{after}`."
        if before is None and not is_optional:
            yield ApiChange(f"`{name}` is now a peer dependency", migration, is_proven=False)
        elif before and before != after and _is_range_narrowed(before, after):
            # The packages of a monorepo that share one version pin each other.
            is_lockstep = bool(new.version) and after.lstrip("^~=>") == new.version
            reason = f"the peer dependency `{name}` was narrowed from `{before}` to `{after}`"
            yield ApiChange(reason, migration, is_proven=not is_lockstep)


def _is_range_narrowed(old_range: str, new_range: str) -> bool:
    lower_bounds = (_parse_lower_bound(option) for option in old_range.split("||"))
    versions = [".".join(map(str, bound)) for bound in lower_bounds if bound is not None]
    return _parse_lower_bound(new_range) is not None and any(
        nodesemver.satisfies(version, old_range) and not nodesemver.satisfies(version, new_range)
        for version in versions
    )


def _compare_capabilities(kind: str, package: Package, path: str) -> Iterator[ApiFinding]:
    before = package.old.capabilities.get(kind) if package.old else None
    after = package.new.capabilities.get(kind) if package.new else None
    if before is None or after is None:
        return
    added = {name: after[name] for name in after if name not in before}
    yield from (Addition(name, kind, path) for name in added if _is_public(kind, name, added[name]))
    for name, target in before.items():
        if name in after or not _is_public(kind, name, target) or _is_implicit_bin(name, package):
            continue
        reason, migration = f"the {kind} was removed", f"Stop using the `{name}` {kind}."
        if new_name := next((new for new in added if target and added[new] == target), None):
            reason = f"the {kind} was renamed to `{new_name}`"
            migration = f"Use `{new_name}` instead."
        is_unstable = kind == "feature" and re.search(r"unstable|nightly|experimental", name)
        yield LocatedChange(name, path, ApiChange(reason, migration, not is_unstable), Rank.PACKAGE)


def _is_public(kind: str, name: str, target: str) -> bool:
    if kind == "feature":
        return target != IMPLICIT_FEATURE and not re.search(r"^_|internal|^default$", name)
    return kind != "extra" or (bool(name) and not is_development_group(name))


def _is_implicit_bin(name: str, package: Package) -> bool:
    """Return whether Cargo discovers the binary `name` without a `[[bin]]` table."""
    files = [f"src/bin/{name}.rs", f"src/bin/{name}/main.rs"]
    if name == get_basename(package.manifest.name or ""):
        files.append("src/main.rs")
    return any(join_path(package.directory, file) in package.revisions.head.files for file in files)
