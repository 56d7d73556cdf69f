"""Check the installed packages against package.json and the lockfile."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.toolchains.node.fixes import (
    INSTALL_SYMPTOMS,
    build_install_fix,
    build_repair_fix,
)
from devskills.diagnose.toolchains.node.package_managers import PNPM, find_installers
from devskills.diagnose.toolchains.node.project import Dependency, NodeProject
from devskills.diagnose.toolchains.node.semver import excludes_version
from devskills.diagnose.toolchains.node.tables import find_command_package
from devskills.formats.node.lock_files import PnpPackage
from devskills.reports.model import Finding, Location

_HEADER_BYTES = 2000
_NOT_INSTALLED_ERROR = (
    r"node_modules missing|find the node_modules state file|doesn't seem to have been installed"
)
_API_ERROR = r"is not a (?:function|constructor)|provide an export|NOT_EXPORTED|no exported member"


class _Problem(NamedTuple):
    name: str
    evidence: str
    dependency: Dependency | None = None
    is_error: bool = True


def check_installer(project: NodeProject) -> Iterator[Finding]:
    installers, name = find_installers(project.host, project.directory), project.manager.name
    if installers and name not in installers and project.lockfile_name and project.has_install:
        yield project.build_finding(
            "wrong-installer",
            f"`node_modules`{project.directory_suffix} was installed by {installers[0]}, "
            f"but the project uses {name} and `{project.lockfile_name}`.",
            build_repair_fix(project, f"Reinstall with {name}."),
            is_error=False,
            location=Location(project.lockfile_path),
            explains=INSTALL_SYMPTOMS,
        )


def check_installed_packages(project: NodeProject) -> Iterator[Finding]:
    if project.uses_pnp and project.pnp_map is None:
        return
    missing = [
        _Problem(dependency.name, evidence, dependency)
        for dependency in project.dependencies
        if not dependency.requirement.is_optional
        and (evidence := _describe_missing_package(project, dependency))
    ]
    if missing and not project.has_install:
        yield _build_not_installed_finding(project, missing)
        return
    if missing := [*missing, *_iter_missing_packages(project)]:
        template = "{} should be installed, but cannot be found"
        yield _build_package_finding(project, "package-missing", template, missing)
    if stale := list(_iter_stale_dependencies(project)) or list(_iter_stale_packages(project)):
        template = "The wrong version of {} is installed"
        yield _build_package_finding(project, "package-stale", template, stale)


def check_commands(project: NodeProject) -> Iterator[Finding]:
    """Copying or extracting `node_modules` can drop the symlinks and file modes in `.bin`."""
    if os.name == "nt" or project.uses_pnp:
        return
    problems = []
    for dependency, installed in project.installed_dependencies:
        for command, file in () if installed.is_linked else installed.package.commands.items():
            path = project.find_command_path(dependency.member, command)
            if text := _describe_command_problem(project, path, f"{installed.directory}/{file}"):
                problems.append(_Problem(command, f"{command} {text}", dependency))
    if names := [problem.name for problem in problems]:
        yield project.build_finding(
            "command-broken",
            f"`node_modules/.bin`{project.directory_suffix} has no working {format_names(names)}.",
            build_repair_fix(project, "Reinstall to recreate the links."),
            is_error=any(name in script for name in names for *_, script in project.iter_scripts()),
            evidence=format_evidence(problem.evidence for problem in problems),
            location=_locate_problems(project, problems),
            matches_log=any(map(project.is_logged, names)),
        )


def _locate_problems(project: NodeProject, problems: list[_Problem]) -> Location:
    locations = (problem.dependency.location for problem in problems if problem.dependency)
    return next(locations, project.root.locate_key())


def _build_not_installed_finding(project: NodeProject, missing: list[_Problem]) -> Finding:
    names = [problem.name for problem in missing]
    script_tokens = " ".join(script for _, _, script in project.iter_scripts()).split()
    is_logged = project.unresolved_packages.intersection(names) or any(
        command in script_tokens and (command in names or find_command_package(command))
        for command in project.log.missing_commands
    )
    return project.build_finding(
        "not-installed",
        f"The Node dependencies{project.directory_suffix} are not installed: there is no "
        f"`{'.pnp.cjs' if project.uses_pnp else 'node_modules'}` with {format_names(names)}.",
        build_install_fix(project, "Install them."),
        is_error=project.is_primary,
        location=_locate_problems(project, missing),
        matches_log=bool(is_logged or project.log.find_match(_NOT_INSTALLED_ERROR)),
    )


def _build_package_finding(
    project: NodeProject, code: str, template: str, problems: list[_Problem]
) -> Finding:
    commands = project.log.missing_commands
    logged_names = {*project.unresolved_packages, *commands, *map(find_command_package, commands)}
    if code == "package-stale" and project.log.find_match(_API_ERROR):
        logged_names |= {problem.name for problem in problems if project.is_logged(problem.name)}
    problems = sorted(problems, key=lambda problem: problem.name not in logged_names)
    # pnpm does not reinstall a transitive dependency while its state file matches the lockfile.
    is_pnpm_incomplete = project.manager is PNPM and project.tree.missing_dependencies
    needs_repair = code == "package-missing" and is_pnpm_incomplete
    summary = f"Install the {'locked' if project.lockfile_name else 'declared'} versions."
    return project.build_finding(
        code,
        template.format(format_names(problem.name for problem in problems))
        + f"{project.directory_suffix}.",
        build_repair_fix(project, summary) if needs_repair else build_install_fix(project, summary),
        is_error=any(problem.is_error for problem in problems),
        evidence=format_evidence(problem.evidence for problem in problems),
        location=_locate_problems(project, problems),
        matches_log=problems[0].name in logged_names,
    )


def _find_pnp_package(project: NodeProject, dependency: Dependency) -> PnpPackage | None:
    directory = project.get_relative_directory(dependency.member)
    return (project.pnp_map or {}).get(directory, {}).get(dependency.name)


def _describe_missing_package(project: NodeProject, dependency: Dependency) -> str | None:
    """Return a line of evidence, or None if `dependency` is installed."""
    name = dependency.name
    if project.uses_pnp:
        if not (package := _find_pnp_package(project, dependency)):
            return str(dependency)
        stem, separator, _ = package.location.partition(".zip/")
        is_evicted = separator and "__virtual__" not in stem and not project.has_file(f"{stem}.zip")
        return f"{stem}.zip is missing from Yarn's cache" if is_evicted else None
    is_overridden = name in project.overridden_names and project.has_install
    if project.resolve_dependency(dependency) or is_overridden:
        return None
    paths = [Path(directory, name) for directory in project.get_search_path(dependency.member)]
    for path in paths:
        if path.is_symlink() and not path.exists():
            return f"{project.format_path(path)} is a broken link"
    # A dependency on a directory needs no package.json.
    is_plain_directory = dependency.requirement.range is None and any(map(Path.exists, paths))
    return None if is_plain_directory else str(dependency)


def _iter_stale_dependencies(project: NodeProject) -> Iterator[_Problem]:
    for dependency in project.dependencies:
        name, requirement = dependency.name, dependency.requirement
        if project.uses_pnp:
            package = _find_pnp_package(project, dependency)
            version = package.version if package else None
        else:
            installed = project.resolve_dependency(dependency)
            version = installed.version if installed and not installed.is_linked else None
        if not version or requirement.range is None:
            continue
        prefix = f"{name} {version} is installed, and"
        is_overridden = name in project.overridden_names or project.has_pnpmfile
        entry = project.find_lock_entry(dependency)
        if not is_overridden and excludes_version(requirement.range, version):
            evidence = f"{prefix} {dependency.location} requires {requirement.spec}"
            yield _Problem(name, evidence, dependency)
        elif entry and entry.version and entry.version != version:
            evidence = f"{prefix} {project.lockfile_name} has {entry.version}"
            yield _Problem(name, evidence, dependency, is_error=False)


def _iter_missing_packages(project: NodeProject) -> Iterator[_Problem]:
    for parent, requirement in project.tree.missing_dependencies:
        name = requirement.name
        is_overridden = name in project.overridden_names or project.has_pnpmfile
        is_peer = name in parent.package.get_section("peerDependencies")
        if is_overridden or is_peer or requirement.range is None:
            continue
        is_locked = bool(project.lock and name in project.lock.versions)
        if is_locked or not project.lock or name in project.unresolved_packages:
            yield _Problem(name, f"{parent} requires {name} {requirement.spec}", is_error=is_locked)


def _iter_stale_packages(project: NodeProject) -> Iterator[_Problem]:
    for installed in project.tree.packages:
        locked = project.lock.versions.get(installed.name) if project.lock else None
        if locked and installed.version not in locked and "" not in locked:
            versions = ", ".join(sorted(locked))
            evidence = f"{installed} is installed, and {project.lockfile_name} has {versions}"
            yield _Problem(installed.name, evidence, is_error=False)


def _describe_command_problem(project: NodeProject, path: str | None, target: str) -> str | None:
    if not path:  # no package manager creates a link to a missing `target`
        return "is missing" if Path(target).exists() else None
    if not Path(path).exists():
        return "is a broken link"
    if not os.access(path, os.X_OK):
        return "is not executable"
    if Path(path).is_symlink():
        return None
    header = project.host.read_bytes(path, _HEADER_BYTES) or b""
    is_copy = b"./" in header and header == project.host.read_bytes(target, _HEADER_BYTES)
    return "is a copy, not a link" if is_copy else None
