"""Checks for packages that are missing, or whose versions violate a requirement or the lock."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from devskills.diagnose.messages import format_names, format_subject
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.project import (
    PythonProject,
    describe_requirement,
    get_location,
)
from devskills.diagnose.toolchains.python.resolution import UnmetRequirement, explain_uninstallable
from devskills.diagnose.toolchains.python.tables import load_code_table, load_package_data
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.formats.python.versions import parse_pep440_constraint, parse_version
from devskills.reports.model import Finding, Fix, Location

_ALTERNATIVE_SETUP_FILES = (
    *("Dockerfile", "package.json", "Cargo.toml", "go.mod"),
    *("pixi.toml", "hatch.toml", ".tox", ".nox"),
)


def _check_packages(project: PythonProject) -> Iterator[Finding]:
    environment, resolution = project.environment, project.resolution
    required = [
        requirement for requirement in project.requirements if requirement.role is Role.REQUIRED
    ]
    if environment:
        missing = [unmet.requirement for unmet in resolution.missing if not unmet.required_by]
    else:
        missing = required = required or project.config.filter_requirements(Role.DEVELOPMENT)
    yield from _check_uninstallable(project, missing)
    yield from _check_extras(project)
    if required and not project.isolated_environment and 2 * len(missing) > len(required):
        yield _report_not_installed(project, missing)
    elif environment:
        if resolution.missing:
            yield _report_missing(project, resolution.missing)
        if direct := [unmet for unmet in resolution.mismatched if not unmet.required_by]:
            yield _report_version_mismatch(project, environment, direct)
        if transitive := [unmet for unmet in resolution.mismatched if unmet.required_by]:
            yield _report_dependency_conflict(project, transitive)
        if drifted := _find_lock_drift(project):
            yield _report_lock_drift(project, environment, drifted)
        reported_names = {unmet.requirement.name for unmet in resolution.unmet} | drifted.keys()
        yield from _check_known_incompatibilities(project, reported_names)


def _is_run_on_host(project: PythonProject) -> bool:
    """False if a container or a tool may set the project up, or it is in another language."""
    config, host = project.config, project.host
    if (
        config.manager == "uv"
        or "envs" in config.get_tool_settings("hatch")
        or config.get_tool_settings("pixi")
    ):
        return False
    if any((host.root / config.join_path(name)).exists() for name in _ALTERNATIVE_SETUP_FILES):
        return False
    return any(path.endswith(".py") and path.startswith(config.path_prefix) for path in host.files)


def _is_blocking(project: PythonProject, violations: Sequence[UnmetRequirement]) -> bool:
    is_mandatory = any(unmet.is_mandatory for unmet in violations)
    return is_mandatory and (bool(project.dedicated_environment) or _is_run_on_host(project))


def _report_not_installed(project: PythonProject, missing: Sequence[Requirement]) -> Finding:
    names = format_names(requirement.name for requirement in missing)
    return project.create_finding(
        "not-installed",
        f"The project has no virtual environment, and is missing {names}.",
        fixes.build_install_fix(project),
        is_error=missing[0].role is Role.REQUIRED and _is_run_on_host(project),
        evidence=[f"`python` runs {project.path_environment}"] if project.path_environment else [],
        location=missing[0],
        explains=load_code_table()["package-missing"].explains,
    )


def _check_uninstallable(
    project: PythonProject, missing: Sequence[Requirement]
) -> Iterator[Finding]:
    python = project.python if project.config.manager == "pip" else project.environment
    for requirement in missing:
        if explanation := explain_uninstallable(requirement, python):
            reason, fix = explanation
            message = f"`{requirement}` {reason}."
            yield project.create_finding(
                "requirement-uninstallable", message, fix, location=requirement
            )


def _check_extras(project: PythonProject) -> Iterator[Finding]:
    for requirement in project.config.filter_requirements(Role.REQUIRED):
        package = project.resolution.packages.get(requirement.name) if requirement.extras else None
        if not (package and requirement.constraint.allows_version(package.version)):
            continue
        provided = sorted(map(canonicalize_name, package.list_header_values("Provides-Extra")))
        if provided and (unknown := format_names(sorted(requirement.extras.difference(provided)))):
            yield project.create_finding(
                "extra-unknown",
                f"`{package}` has no extra {unknown}, so nothing is installed for it.",
                Fix("Correct or remove the extra."),
                evidence=[f"Provided extras: {', '.join(provided)}"],
                location=requirement,
            )


def _describe_unmet(unmet: UnmetRequirement) -> str:
    if not unmet.required_by:
        return describe_requirement(unmet.requirement)
    origin = f"for {unmet.root}, {get_location(unmet.root)}"
    return f"{unmet.required_by} requires {unmet.requirement} ({origin})"


def _report_missing(project: PythonProject, missing: Sequence[UnmetRequirement]) -> Finding:
    names = [unmet.requirement.name for unmet in missing]
    return project.create_finding(
        "package-missing",
        f"{format_subject(names, 'is', 'are')} not installed for {project.environment}.",
        fixes.build_install_fix(project, [unmet.root for unmet in missing]),
        is_error=_is_blocking(project, missing),
        evidence=[*map(_describe_unmet, missing)],
        location=missing[0].root,
    )


def _report_version_mismatch(
    project: PythonProject, environment: Environment, mismatched: Sequence[UnmetRequirement]
) -> Finding:
    requirement, version = mismatched[0].requirement, mismatched[0].installed_version
    names, path = [unmet.requirement.name for unmet in mismatched], environment.display_path
    message = f"`{requirement.name}` {version} is installed, but `{requirement}` is required."
    if len(set(names)) > 1:
        message = f"The installed versions of {format_names(names)} violate the requirements."
    return project.create_finding(
        "version-mismatch",
        message,
        fixes.build_install_fix(project, [unmet.root for unmet in mismatched]),
        is_error=_is_blocking(project, mismatched),
        evidence=[
            f"{_describe_unmet(unmet)}; {path} has {unmet.installed_version}"
            for unmet in mismatched
        ],
        location=requirement,
        matches_log=project.is_package_in_log(names),
    )


def _report_dependency_conflict(
    project: PythonProject, conflicts: Sequence[UnmetRequirement]
) -> Finding:
    conflict = conflicts[0]
    dependency, version = conflict.requirement, conflict.installed_version
    fix = fixes.build_install_fix(project, [unmet.root for unmet in conflicts])
    evidence = [
        f"{_describe_unmet(unmet)}; {unmet.installed_version} is installed" for unmet in conflicts
    ]
    pin = project.find_requirement(dependency.name)
    if (
        pin
        and pin.role is not Role.OPTIONAL
        and not pin.constraint.overlaps_constraint(dependency.constraint)
    ):
        evidence.insert(0, describe_requirement(pin))
        fix = Fix(f"Change `{pin}` to satisfy `{dependency}`, or use another {conflict.root.name}.")
    return project.create_finding(
        "dependency-conflict",
        f"`{conflict.required_by}` requires `{dependency}`, but {version} is installed.",
        fix,
        is_error=_is_blocking(project, conflicts),
        evidence=evidence,
        location=conflict.root,
        matches_log=project.is_package_in_log([unmet.requirement.name for unmet in conflicts]),
    )


def _find_lock_drift(project: PythonProject) -> dict[str, Distribution]:
    locked = project.config.locked_versions
    return {
        name: package
        for name, package in project.resolution.packages.items()
        if name in locked
        and name not in ("pip", "setuptools", "wheel")
        and _parse_public_version(package.version) not in map(_parse_public_version, locked[name])
        and package.is_from_index
    }


def _parse_public_version(version: str) -> object:
    return parse_version(version.partition("+")[0]) or version


def _report_lock_drift(
    project: PythonProject, environment: Environment, drifted: dict[str, Distribution]
) -> Finding:
    path, locked = project.config.lock_path, project.config.locked_versions
    return project.create_finding(
        "lock-drift",
        f"`{environment.display_path}` differs from `{path}` in {format_names(drifted)}.",
        fixes.build_install_fix(project),
        evidence=[
            f"{drifted[name]} is installed; locked: {', '.join(sorted(locked[name]))}"
            for name in drifted
        ],
        location=Location(path),
        matches_log=project.is_package_in_log(drifted),
    )


def _check_known_incompatibilities(
    project: PythonProject, reported_names: set[str]
) -> Iterator[Finding]:
    """Skip `reported_names`, because installing their required versions may resolve the problem."""
    for entry in load_package_data().incompatibilities:
        names, fixed_version = (entry["dependent"], entry["dependency"]), entry["fixed_version"]
        dependent = project.resolution.packages.get(names[0])
        dependency = project.packages.get(names[1])
        if (
            dependent
            and dependency
            and dependent.is_from_wheel_installer
            and reported_names.isdisjoint(names)
            and _has_version(dependent, f">={entry['first_version']},<{fixed_version}")
            and _has_version(dependency, f">={entry['breaking_version']}")
        ):
            specifier = f"{dependency.name}<{entry['breaking_version']}"
            summary = f"Upgrade {dependent.name} to {fixed_version}, or use {specifier}."
            yield project.create_finding(
                "package-incompatible",
                f"`{dependent}` is incompatible with `{dependency}`: {entry['reason']}.",
                fixes.build_add_fix(project, specifier, summary),
                location=project.find_requirement(dependent.name),
                matches_log=all(project.is_package_in_log([name]) for name in names),
            )


def _has_version(package: Distribution, specifier: str) -> bool:
    constraint, version = parse_pep440_constraint(specifier), package.version
    return bool(constraint and parse_version(version) and constraint.allows_version(version))


CHECKS = (_check_packages,)
