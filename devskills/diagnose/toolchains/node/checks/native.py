"""Check that native addons and platform packages match the host's platform and Node's ABI."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.toolchains.node.dependency_tree import InstalledPackage
from devskills.diagnose.toolchains.node.fixes import (
    build_install_fix,
    build_rebuild_fix,
    build_repair_fix,
)
from devskills.diagnose.toolchains.node.package_managers import BUN, NPM
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.runtime import Platform
from devskills.formats.documents import get_mapping, get_strings
from devskills.formats.node.addons import parse_addon
from devskills.reports.model import Finding, Fix
from devskills.text import compile_lazily
from devskills.workspace.files import walk_files

_PLATFORM_NAME = compile_lazily(
    r"(?:^|[-/_.])(?P<system>linux|darwin|win32|windows|android|freebsd)(?P<musl>musl)?"
    r"[-_](?P<cpu>x64|arm64|ia32|arm|64|32|universal)(?![a-z0-9])(?:[-_](?P<libc>gnu|glibc|musl))?"
)
_PLATFORM_ALIASES = frozendict({"windows": "win32", "64": "x64", "32": "ia32", "gnu": "glibc"})
_PLATFORM_ERROR = (
    r"native binding|for another platform|optional dependenc|runtime\b|SWC binary|No prebuild"
)
_ADDON_ERROR = (
    r"NODE_MODULE_VERSION|ERR_DLOPEN_FAILED|invalid ELF header|not a mach-o|valid Win32"
    r"|did not self-register|incompatible architecture|Exec format error|Error loading shared"
)
_UNBUILT_ERROR = (
    r"locate the bindings file|Cannot find module '[^']*(?:\.node|/Release/\w+)'|Missing binding"
    r"|No native build"
)
_MAX_FILES_IN_PACKAGE = 3000


def check_platform_packages(project: NodeProject) -> Iterator[Finding]:
    """Packages such as esbuild and Rollup load their binary from an optional dependency."""
    if not (missing := list(_iter_missing_platform_packages(project))):
        return
    owner, name, other_variants = max(missing, key=lambda entry: project.is_logged(entry[1]))
    cause, fix = _explain_missing_platform_package(project, owner, name)
    if other_variants and not cause:
        cause = f": `node_modules` has `{other_variants[0]}`, for another platform"
    has_platform_error = project.is_logged(owner.name) and project.log.find_match(_PLATFORM_ERROR)
    yield project.build_finding(
        "platform-package-missing",
        f"{owner} requires `{name}` on {project.platform}, which is not installed{cause}.",
        fix,
        is_error=bool(other_variants) or not owner.package.has_install_script,
        evidence=format_evidence(f"{owner} is missing {name}" for owner, name, _ in missing),
        location=project.locate_dependency(owner.name),
        matches_log=project.is_logged(name) or bool(has_platform_error),
    )


def check_addons(project: NodeProject) -> Iterator[Finding]:
    unbuilt_names = []
    for installed in filter(_may_have_addon, project.tree.packages):
        mismatches = [_check_addon(project, installed, path) for path in _iter_addons(installed)]
        if all(mismatches):
            yield from filter(None, mismatches[:1])
        if not mismatches and _is_unbuilt(project, installed):
            unbuilt_names.append(installed.name)
    if unbuilt_names:
        cause, fix = build_rebuild_fix(project, *unbuilt_names)
        evidence = project.log.quote_line(_UNBUILT_ERROR)
        yield project.build_finding(
            "addon-not-built",
            f"The native addon of {format_names(unbuilt_names)} was never built{cause}.",
            fix,
            is_error=False,
            evidence=evidence,
            location=project.locate_dependency(unbuilt_names[0]),
            matches_log=bool(evidence),
        )


def _iter_missing_platform_packages(
    project: NodeProject,
) -> Iterator[tuple[InstalledPackage, str, list[str]]]:
    """Yield an owner, its missing package for this platform, and its other installed variants."""
    tree = project.tree
    for owner in tree.packages:
        is_optional = owner.directory in tree.optional_directories
        if is_optional or "optionalDependencies" not in owner.package.document:
            continue
        variants = {
            name: match
            for name, requirement in owner.package.runtime_dependencies.items()
            if requirement.is_optional and (match := _PLATFORM_NAME.search(name))
        }
        if len(variants) < 2:
            continue
        expected = [
            name for name in variants if _matches_platform(variants[name], project.platform)
        ]
        installed = [name for name in variants if tree.resolve_package(owner.directory, name)]
        is_satisfied = {*installed, *project.overridden_names}.intersection(expected)
        if expected and not is_satisfied and not _has_binary(owner):
            yield owner, min(expected, key=len), installed


def _matches_platform(match: re.Match[str], platform: Platform) -> bool:
    parts = match.group("system", "cpu", "libc")
    system, cpu, libc = (_PLATFORM_ALIASES.get(part, part) for part in parts)
    matches_libc = (match["musl"] or libc) in (None, platform.libc)
    return system == platform.system and cpu in (platform.cpu, "universal") and matches_libc


def _explain_missing_platform_package(
    project: NodeProject, owner: InstalledPackage, name: str
) -> tuple[str, Fix]:
    """Return `: CAUSE` or "" for why `name` was not installed, and the fix."""
    config, manager, summary = project.config, project.manager, "Reinstall on this host."
    setting = config.match_setting("omit", "optional") or config.match_setting("optional", "false")
    if setting := setting or config.match_setting("ignore-optional"):
        cause = f": `{setting.origin}` omits optional dependencies"
        if manager is not NPM:
            return cause, config.build_removal_fix(setting)
        return cause, build_install_fix(project, summary, "ci --include=optional")
    if not project.lock or name in project.lock.versions:
        return "", build_repair_fix(project, summary)
    summary = (
        f"Delete `node_modules` and `{project.lockfile_name}`, install, and commit the new "
        "lockfile. For this host only, add the package."
    )
    descriptor = f"{name}@{owner.package.runtime_dependencies[name].range or ''}"
    args = "install --no-save" if manager is NPM else manager.add_args
    cause = f": `{project.lockfile_name}` was created on another platform, and has no entry for it"
    return cause, project.build_fix(summary, args, descriptor)


def _check_addon(project: NodeProject, owner: InstalledPackage, path: Path) -> Finding | None:
    host, platform = project.host, project.platform
    build_settings = host.read_bytes(f"{owner.directory}/build/config.gypi") or b""
    addon = parse_addon(host.read_bytes(path) or b"", build_settings)
    addon_fields = (addon.system, addon.cpu, addon.libc)
    pairs = zip(addon_fields, (platform.system, platform.cpu, platform.libc), strict=True)
    has_other_runtime = project.manager is BUN or project.tree.find_packages("electron")
    is_abi_known = project.node_version and addon.abi and platform.abi and not has_other_runtime
    if any(actual and actual != expected for actual, expected in pairs):
        target = "-".join(filter(None, addon_fields))
        code, clause = "addon-platform", f"{target}, but this host is {platform}"
        fix = build_repair_fix(project, "Reinstall on this host.")
    elif is_abi_known and addon.abi != platform.abi:
        code, fix = "addon-abi", build_rebuild_fix(project, owner.name)[1]
        clause = f"`NODE_MODULE_VERSION` {addon.abi}"
        clause += f", but Node {project.node_version} requires {platform.abi}"
    else:
        return None
    return project.build_finding(
        code,
        f"{owner} was compiled for {clause}.",
        fix,
        is_error=owner.directory not in project.tree.optional_directories,
        evidence=project.format_path(path),
        location=project.locate_dependency(owner.name),
        matches_log=bool(project.log.find_match(_ADDON_ERROR)),
    )


def _is_unbuilt(project: NodeProject, installed: InstalledPackage) -> bool:
    name = installed.name
    if project.is_logged(name) and project.log.find_match(_UNBUILT_ERROR):
        return True
    is_build_disabled = any(
        name in get_strings(source.get(key))
        or get_mapping(source, "allowBuilds").get(name) is False
        for source in (project.workspace_file, get_mapping(project.root.package.document, "pnpm"))
        for key in ("ignoredBuiltDependencies", "neverBuiltDependencies")
    )
    # Only a required direct dependency is certain to be loaded. Platform packages are prebuilt.
    requirements = (dependency.requirement for dependency in project.dependencies)
    return (
        not is_build_disabled
        and installed.has_file("binding.gyp")
        and any(direct.name == name and not direct.is_optional for direct in requirements)
        and not any(map(_PLATFORM_NAME.search, installed.package.runtime_dependencies))
        and not _has_binary(installed)
    )


def _may_have_addon(installed: InstalledPackage) -> bool:
    is_declared = installed.package.has_install_script or installed.package.document.get("gypfile")
    return bool(is_declared) or installed.has_file("binding.gyp")


def _iter_addons(installed: InstalledPackage) -> Iterator[Path]:
    for directory in filter(installed.has_file, ("build/Release", "lib/binding")):
        for pattern in ("*.node", "*/*.node"):
            yield from Path(installed.directory, directory).glob(pattern)


def _has_binary(installed: InstalledPackage) -> bool:
    """Return whether the package contains a compiled, bundled or downloaded binary."""
    directory = Path(installed.directory)
    paths = walk_files(directory, should_skip=lambda path: path.name == "node_modules")
    return any(
        path.suffix == ".node" or path.name.startswith("downloaded-")
        for path in islice(paths, _MAX_FILES_IN_PACKAGE)
    )
