"""Checks that compare the declared, locked, installed and active state of a project."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from devskills.diagnose.host import is_within
from devskills.diagnose.messages import format_names
from devskills.diagnose.toolchain import Check
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.checks import (
    declarations,
    imports,
    installs,
    interpreter,
    packages,
    shell,
)
from devskills.diagnose.toolchains.python.project import PythonProject, is_auxiliary_directory
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.reports.model import CheckSummary, Finding
from devskills.text import format_count

_MAX_SUMMARIES = 8


def list_checks(project: PythonProject) -> Sequence[Check[PythonProject]]:
    """List the checks that apply to `project`, with causes before their symptoms."""
    if not project.is_in_use:
        return () if is_auxiliary_directory(project.directory) else declarations.CHECKS
    uses_this_shell = project.is_current or project.log
    return (
        *(shell.VARIABLE_CHECKS if uses_this_shell else ()),
        *declarations.CHECKS,
        *interpreter.CHECKS,
        *(shell.PATH_CHECKS if uses_this_shell else ()),
        *packages.CHECKS,
        *installs.CHECKS,
        *imports.CHECKS,
    )


def summarize_projects(projects: Sequence[PythonProject]) -> Iterator[Finding | CheckSummary]:
    """Also records each environment's packages in `host.installed_packages`, for the review."""
    used = [project for project in projects if project.is_in_use]
    unused = [project for project in projects if not project.is_in_use]
    for project in used:
        if environment := project.environment:
            installed = project.packages if environment.is_isolated else project.resolution.packages
            project.host.installed_packages[str(environment)] = [*installed.values()]
    current = (project for project in used if project.is_current)
    if not any(project.resolution.packages or project.dedicated_environment for project in current):
        yield from _check_unused_projects(unused)
    lines = [_summarize_project(project) for project in used if project.config.files]
    yield from map(CheckSummary, lines[:_MAX_SUMMARIES])
    if omitted := lines[_MAX_SUMMARIES:]:
        yield CheckSummary(format_count(len(omitted), "more Python project"))
    if unused:
        names = format_names(project.directory or "." for project in unused)
        yield CheckSummary(f"The Python packages of {names}: not installed here", was_skipped=True)


def _check_unused_projects(projects: Sequence[PythonProject]) -> Iterator[Finding]:
    uninstalled = [
        project
        for project in projects
        if project.config.filter_requirements(Role.REQUIRED)
        and not is_auxiliary_directory(project.directory)
        and not is_within(project.host.start_directory, project.directory)
        and not (project.config.is_workspace_member and project.environment)
    ]
    if uninstalled:
        names = format_names(project.directory for project in uninstalled)
        project = uninstalled[0]
        requirement = project.config.filter_requirements(Role.REQUIRED)[0]
        yield project.create_finding(
            "not-installed",
            f"The Python dependencies of {names} are not installed in any environment.",
            fixes.build_install_fix(replace(project, dedicated_environment=None, environment=None)),
            evidence=[f"{requirement.path} requires {requirement}"],
            location=requirement,
        )


def _summarize_project(project: PythonProject) -> str:
    prefix = f"`{project.directory}`: " if project.directory else ""
    manager = project.config.manager
    if project.environment is None:
        return f"{prefix}Python requirements ({manager}), with no environment"
    package_count = format_count(len(project.packages), "package")
    return f"{prefix}{project.environment}, with {package_count} ({manager})"
