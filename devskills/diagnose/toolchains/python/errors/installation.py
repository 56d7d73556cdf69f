"""Errors that pip, uv and other installers report."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name

from devskills.diagnose.host.packages import build_package_fix, find_system_package
from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.environments import read_pip_settings
from devskills.diagnose.toolchains.python.project import PythonProject, describe_requirement
from devskills.diagnose.toolchains.python.resolution import explain_uninstallable
from devskills.diagnose.toolchains.python.tables import load_code_table, load_package_data
from devskills.formats.python.declarations import Requirement, strip_credentials
from devskills.formats.python.versions import VersionConstraint
from devskills.reports.model import Finding, Fix

_BUILD_FAILED = re.compile(
    r"Failed (?:building wheel for|to (?:download and )?build) [`']?([A-Za-z][\w.-]*)"
    r"|Could not build wheels for ([\w.-]+)|problem with ([\w.-]+) \(.*PEP 517"
    r"|subprocess-exited-with-error|metadata-generation-failed|pg_config executable not found"
    r"|Python\.h: No such|Visual C\+\+ [\d.]+ or greater|Cannot import 'setuptools\.build_meta'"
)
_MISSING_DEPENDENCY = (
    r"not found|no such file|can ?n[o']t find|could not (?:find|be found)|is required"
    r"|must be installed|not installed|unable to execute|make sure"
)
_OUTDATED_SOURCE = (
    r"ImpImporter|cython_sources|longintrepr\.h|SafeConfigParser|use_2to3|setuptools\.build_meta'"
    r"|No module named '(?:distutils|imp|pkg_resources)|KeyError: '__version__'|newer than PyO3"
    r"|has no member named|too few arguments to function"
)
_NO_DISTRIBUTION = (
    r"No matching distribution found for (([\w.-]+)\S*)"
    r"|Unable to find installation candidates for (([\w.-]+))"
    r"|Because (?:there is no version of )?(([\w.-]+)\S*) (?:was not found|has no wheels|and)\b"
    r"|Distribution `(([\w.-]+)==[^ `]+).*can't be installed"
)


def explain_install_error(project: PythonProject) -> Finding | None:
    return (
        _explain_permission_error(project)
        or _explain_network_error(project)
        or project.match_signature("install")
        or _explain_build_error(project)
        or _explain_resolution_error(project)
        or _explain_missing_distribution(project)
    )


def _quote_lines(lines: Iterable[str]) -> list[str]:
    return [strip_credentials(line.strip()[:300]) for line in lines]


def _explain_permission_error(project: PythonProject) -> Finding | None:
    is_managed = project.log.find_match(r"externally.managed")
    if not (is_managed or project.log.find_match(r"Could not install packages.*Errno 13")):
        return None
    dedicated, actual = project.dedicated_environment, project.path_environment
    if dedicated and not is_managed and dedicated.has_same_prefix(actual):
        message = f"`{dedicated.display_path}` is not writable; it was probably created with sudo."
        fix = Fix("Change its owner to your user with `chown -R`, or recreate it.")
        return project.create_finding("permission-denied", message, fix)
    if dedicated:
        fix = fixes.build_activate_fix(project, dedicated)
    else:
        fix = fixes.build_install_fix(replace(project, environment=None))
    python = actual if actual and not actual.is_venv else "the system Python"
    return project.create_finding(
        "externally-managed" if is_managed else "permission-denied",
        f"pip may not install into {python}, which is externally managed by the system; "
        "the project needs a virtual environment.",
        fix,
        explains=[] if dedicated else ["not-installed", "package-missing"],
    )


def _describe_index_settings(project: PythonProject) -> list[str]:
    settings = read_pip_settings(project.host, project.environment)
    keys = ("index-url", "extra-index-url", "proxy", "cert", "only-binary", "constraint")
    names = [str(settings[key]) for key in keys if key in settings]
    names += filter(re.compile(r"UV_.*(INDEX.*|OFFLINE)").fullmatch, project.host.environ)
    return [f"{name} is set" for name in names]


def _explain_network_error(project: PythonProject) -> Finding | None:
    is_from_installer = project.log.find_match(r"/simple/|No matching distribution|pip\._vendor")
    if is_from_installer and (finding := project.match_signature("network")):
        return replace(finding, evidence=format_evidence(_describe_index_settings(project)))
    return None


def _explain_build_error(project: PythonProject) -> Finding | None:
    log = project.log
    if not (matches := [*_BUILD_FAILED.finditer(log.text)]):
        return None
    collected = re.findall(r"Collecting ([\w.-]+)", log.text[: matches[0].start()])
    names = [match[match.lastindex] for match in matches if match.lastindex]
    is_project_build = "file" in names or project.config.name in [*map(canonicalize_name, names)]
    names = [name for name in names if name not in ("installable", "file")]
    name = canonicalize_name(next(iter(names or collected[-1:]), ""))
    requirement = project.find_requirement(name)
    subject = f"`{requirement or name}`" if name else "A package"
    create_finding = partial(project.create_finding, "build-failed", location=requirement)
    if reason := explain_uninstallable(requirement or Requirement(name, VersionConstraint()), None):
        return create_finding(f"{subject} {reason[0]}.", reason[1])
    for line in () if log.find_match(_OUTDATED_SOURCE) else log.filter_lines(_MISSING_DEPENDENCY):
        if package := find_system_package(line):
            fix = build_package_fix(project.host, package, "")
            if name == "psycopg2":
                fix = replace(fix, summary=f"{fix.summary} Or use the prebuilt `psycopg2-binary`.")
            message = f"{subject} needs {package.purpose} to build from source, and it is missing."
            return create_finding(message, fix, evidence=_quote_lines([line]))
    match = log.find_match(r"No module named '(\w+)")
    if match and match[1] not in (*load_package_data().removed_modules, "pkg_resources"):
        target = "the project" if is_project_build else subject.lower()
        return create_finding(
            f"The build of {target} imports `{match[1]}`, which is not a build requirement.",
            Fix("Add it to `build-system.requires`, or install it and use `--no-build-isolation`."),
        )
    python = f"Python {project.python.version}" if project.python else "this Python"
    message = f"{subject} has no wheel for {python} on this platform, and fails to build."
    return create_finding(
        f"The project itself fails to build with {python}." if is_project_build else message,
        Fix("Use a Python version that the package supports, or a newer release of the package."),
        evidence=_quote_lines(re.findall(r"(?m)^.*(?:\wError|fatal error): .*", log.text)[-1:]),
    )


def _explain_resolution_error(project: PythonProject) -> Finding | None:
    log = project.log
    is_unsolvable = log.find_match(
        "No solution found|version solving failed"
    ) and not log.find_match(_NO_DISTRIBUTION)
    if not (is_unsolvable or log.find_match("ResolutionImpossible")):
        return None
    reasons = re.findall(r"(?m)^.*(?:depends on|user requested|requires Python).*$", log.text)
    names = map(canonicalize_name, re.findall(r"[A-Za-z][\w.-]*\w", " ".join(reasons)))
    requirements = [*filter(None, map(project.find_requirement, dict.fromkeys(names)))]
    return project.create_finding(
        "resolution-failed",
        f"No set of versions satisfies {format_names(map(str, requirements)) or 'the project'}.",
        Fix("Relax one of these requirements, or upgrade the package that constrains the other."),
        evidence=[*_quote_lines(reasons[:4]), *map(describe_requirement, requirements)],
        location=requirements[0] if requirements else None,
    )


def _explain_missing_distribution(project: PythonProject) -> Finding | None:
    log, python = project.log, project.python_label
    if match := log.find_match(r"Package '([\w.-]+)' requires a different Python: (.*)"):
        message = f"`{match[1]}` does not support {python}: {match[2][:100]}."
        fix = Fix("Recreate the environment with a Python version in that range.")
        return project.create_finding("no-distribution", message, fix)
    if not (match := log.find_match(_NO_DISTRIBUTION)):
        return None
    specifier, raw_name = [*filter(None, match.groups())][:2]
    requirement = project.find_requirement(name := canonicalize_name(raw_name))
    evidence = []
    if reason := explain_uninstallable(
        requirement or Requirement(name, VersionConstraint()), project.python
    ):
        message, fix = f"`{specifier}` {reason[0]}.", reason[1]
    elif "+" in specifier:
        message = f"`{specifier}` is a local version, which only its publisher's index provides."
        fix = Fix("Add that index with `--extra-index-url`, or remove the `+` suffix.")
    elif ranges := re.findall(r"Requires-Python ([<>=!~][^;\s]*)", log.text):
        message = f"`{specifier}` does not support {python}; some releases require {ranges[-1]}."
        fix = Fix("Use a Python version that it supports, or pin a release for this version.")
    else:
        message = f"The package index has no `{specifier}` for {python} on this platform."
        fix = Fix(
            "Check the name and version, the Python versions that it supports, and the index."
        )
        if latest := log.find_match(r"from versions: (?:.*, )?([^,)]+)\)"):
            evidence.append(f"The latest compatible release is {latest[1]}")
        evidence += _describe_index_settings(project)
    symptoms = load_code_table()["resolution-failed"].explains
    return project.create_finding(
        "no-distribution", message, fix, evidence=evidence, location=requirement, explains=symptoms
    )
