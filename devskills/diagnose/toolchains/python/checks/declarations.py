"""Checks for malformed manifests, missing includes, conflicting requirements and stale locks."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain, combinations

from devskills.diagnose.host.filesystem import expand_user
from devskills.diagnose.messages import format_names
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.config import (
    LOCK_FILES,
    ProjectConfig,
    collect_included_files,
    is_requirements_file,
    resolve_reference,
)
from devskills.diagnose.toolchains.python.project import PythonProject, get_location
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.formats.python.locks import list_stale_reasons
from devskills.reports.model import Finding, Fix, FixStep, Location

type _Conflict = tuple[Requirement, Requirement]

_MAX_CONFLICTS = 5
_STALE_LOCK_ERROR = (
    r"lock ?file.*(?:needs to be updated|out of date|is not up to date|doesn't match)"
    r"|changed significantly|Pipfile\.lock.*out.of.date|Lockfile hash doesn't match"
)


def _is_read_by_default(config: ProjectConfig, path: str) -> bool:
    if path == config.lock_path:
        return True
    default_files = collect_included_files(config, config.requirements_file or path)
    return config.uses_file(path) and (not is_requirements_file(path) or path in default_files)


def _check_parse_errors(project: PythonProject) -> Iterator[Finding]:
    config = project.config
    for path, error in config.parse_errors:
        if re.search(r"`[\w.-]+=[\w.]+=\w+`", str(error)):
            summary = f"This is a conda package list: install it with `conda create --file {path}`."
        elif path == config.lock_path:
            summary = f"Restore it from git, or delete it and run `{config.manager} lock`."
        else:
            summary = "Correct that line." if error.line else "Correct it, and save it as UTF-8."
        name_pattern = re.escape(posixpath.basename(path))
        yield project.create_finding(
            "malformed-file",
            f"`{path}` cannot be read: {error}.",
            Fix(summary),
            is_error=_is_read_by_default(config, path),
            location=Location(path, error.line),
            log_pattern=rf"(?i)Invalid requirement|TOML|(?:parse|invalid|read).*{name_pattern}",
        )


def _check_missing_files(project: PythonProject) -> Iterator[Finding]:
    config, root = project.config, project.host.root
    is_active = project.is_current or bool(project.dedicated_environment)
    for path, metadata in config.files.items():
        for reference in (*metadata.includes, *metadata.local_packages):
            # pip resolves a package path against the working directory, which is unknown.
            bases = [path] if reference in metadata.includes else [path, config.join_path("-"), "-"]
            target = expand_user(reference.target)
            if not any((root / resolve_reference(base, target)).exists() for base in bases):
                yield project.create_finding(
                    "missing-file",
                    f"`{path}` refers to `{reference.target}`, which does not exist.",
                    Fix("Correct the path, or specify the package by name and version instead."),
                    is_error=is_active and _is_read_by_default(config, path),
                    location=Location(path, reference.line),
                    log_pattern=re.escape(posixpath.basename(target.rstrip("/"))),
                )
                break


def _check_conflicts(project: PythonProject) -> Iterator[Finding]:
    default_files = collect_included_files(project.config, project.config.requirements_file)
    mandatory, optional = list[_Conflict](), list[_Conflict]()
    for first, second in _iter_conflicts(project, default_files):
        is_one_install = (
            first.path == second.path or {first.path, second.path} <= default_files.keys()
        )
        is_mandatory = is_one_install and Role.OPTIONAL not in (first.role, second.role)
        (mandatory if is_mandatory else optional).append((first, second))
    for conflict in mandatory[:_MAX_CONFLICTS]:
        yield _report_conflicts(project, [conflict], is_error=True)
    if optional:
        yield _report_conflicts(project, optional, is_error=False)


def _iter_conflicts(project: PythonProject, default_files: dict[str, Role]) -> Iterator[_Conflict]:
    """Yield at most one conflict per package. `>2,<1` conflicts with itself."""
    overridden = project.config.collect_names(Role.OVERRIDE)
    by_name: dict[str, list[Requirement]] = {}
    for requirement in project.requirements:
        if requirement.name not in overridden and requirement.constraint.text:
            by_name.setdefault(requirement.name, []).append(requirement)
    include_sets = [collect_included_files(project.config, path) for path in project.config.files]

    def must_be_compatible(first: Requirement, second: Requirement) -> bool:
        """Files and groups that are never installed together may conflict intentionally."""
        if first.path == second.path and first.group != second.group:
            return (
                not (first.group and second.group) or first.role is second.role is Role.DEVELOPMENT
            )
        return any(first.path in files and second.path in files for files in include_sets) or all(
            not member.group and (member.role is not Role.OPTIONAL or member.path in default_files)
            for member in (first, second)
        )

    for requirements in by_name.values():
        pairs = [(member, member) for member in requirements if "," in member.constraint.text]
        for first, second in combinations(requirements, 2):
            if first.constraint.text != second.constraint.text:
                pairs.append((first, second))
        for first, second in pairs:
            if must_be_compatible(first, second) and not first.constraint.overlaps_constraint(
                second.constraint
            ):
                yield first, second
                break


def _report_conflicts(
    project: PythonProject, conflicts: list[_Conflict], *, is_error: bool
) -> Finding:
    first, second = conflicts[0]
    message = f"`{first}` in {first.path} conflicts with `{second}` in {second.path}"
    if len(conflicts) > 1:
        message += f"; {len(conflicts)} packages have such a conflict"
    mismatched_names = {unmet.requirement.name for unmet in project.resolution.mismatched}
    explains_mismatches = mismatched_names <= {conflict[0].name for conflict in conflicts}
    return project.create_finding(
        "requirement-conflict",
        f"No version satisfies `{first}`." if first is second else f"{message}.",
        Fix("Change one of the conflicting requirements, and install again."),
        is_error=is_error,
        evidence=[f"{get_location(member)}: {member}" for member in chain(*conflicts)],
        location=second,
        log_pattern=rf"(?is)(?:conflict|unsatisfiable|Double requirement).*{first.name}",
        explains=["version-mismatch"] if explains_mismatches else [],
    )


def _check_stale_lock(project: PythonProject) -> Iterator[Finding]:
    config, manager = project.config, project.config.manager
    path = config.join_path("Pipfile" if manager == "pipenv" else "pyproject.toml")
    if not config.lock or path not in config.files or config.parse_errors:
        return
    member = posixpath.relpath(config.directory or ".", config.lock_directory or ".")
    if reasons := list_stale_reasons(manager, config.lock, config.files[path], member):
        yield project.create_finding(
            "lock-stale",
            f"`{config.lock_path}` is out of date: `{path}` changed after it was generated.",
            fixes.build_lock_fix(project),
            is_error=manager == "poetry",  # the other managers update the lock automatically
            evidence=reasons,
            location=Location(config.lock_path),
            log_pattern=_STALE_LOCK_ERROR,
            explains=["lock-drift"],
        )


def _check_compiled_requirements(project: PythonProject) -> Iterator[Finding]:
    for path, source in project.config.files.items():
        output = path.removesuffix(".in") + ".txt"
        compiled = project.config.files.get(output) if path.endswith(".in") else None
        if not compiled or compiled.includes:
            continue
        pins = {requirement.name: requirement.constraint for requirement in compiled.requirements}
        missing = [
            requirement
            for requirement in source.requirements
            if requirement.is_from_index
            and not requirement.marker
            and requirement.name not in ("pip", "setuptools", "wheel", "distribute")
            and not (
                requirement.name in pins
                and pins[requirement.name].overlaps_constraint(requirement.constraint)
            )
        ]
        if missing:
            is_from_uv = "uv pip compile" in (project.host.read_text(output) or "")
            command = ("uv", "pip", "compile") if is_from_uv else ("pip-compile",)
            step = FixStep((*command, f"./{path}", "-o", f"./{output}"))
            names = format_names(map(str, missing))
            yield project.create_finding(
                "lock-stale",
                f"`{output}` is out of date: it omits {names} of `{path}`.",
                project.host.build_fix(f"Recompile `{output}`.", step),
                location=Location(path, missing[0].line),
            )


def _check_stale_export(project: PythonProject) -> Iterator[Finding]:
    config, path = project.config, project.config.requirements_file
    stale, evidence = [], []
    for requirement in project.requirements:
        versions = (
            config.locked_versions.get(requirement.name) if requirement.path == path else None
        )
        if versions is not None and not any(map(requirement.constraint.allows_version, versions)):
            stale.append(requirement)
            evidence.append(f"{requirement}; locked: {', '.join(sorted(versions))}")
    if stale:
        names = format_names(requirement.name for requirement in stale)
        yield project.create_finding(
            "export-stale",
            f"`{path}` and `{config.lock_path}` specify different versions of {names}.",
            Fix(f"Export `{path}` from the lock file again, or delete it."),
            evidence=evidence,
            location=stale[0],
        )


def _check_multiple_locks(project: PythonProject) -> Iterator[Finding]:
    candidates = map(project.config.join_path, LOCK_FILES.values())
    if len(paths := [path for path in candidates if (project.host.root / path).is_file()]) > 1:
        yield project.create_finding(
            "several-locks",
            f"{format_names(paths)} lock the same project, and can install different versions.",
            Fix("Keep the lock file of the project's package manager, and delete the other."),
            location=Location(paths[-1]),
        )


CHECKS = (
    _check_parse_errors,
    _check_missing_files,
    _check_conflicts,
    _check_stale_lock,
    _check_compiled_requirements,
    _check_stale_export,
    _check_multiple_locks,
)
