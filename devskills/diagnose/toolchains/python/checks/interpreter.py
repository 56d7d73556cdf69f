"""Checks for an interpreter or package manager that is missing, broken or of the wrong version."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host.filesystem import is_same_path, list_directory
from devskills.diagnose.messages import COMMAND_NOT_FOUND
from devskills.diagnose.toolchains.python import fixes, interpreters
from devskills.diagnose.toolchains.python.config import LOCK_FILES, ProjectConfig
from devskills.diagnose.toolchains.python.environments import Environment, read_shebang_interpreter
from devskills.diagnose.toolchains.python.interpreters import is_version, matches_series
from devskills.diagnose.toolchains.python.project import PythonProject, get_location
from devskills.diagnose.toolchains.python.tables import load_code_table
from devskills.formats.documents import get_string
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.versions import build_series_constraint, parse_pep440_constraint
from devskills.reports.model import Finding, Fix, FixStep, Location

_ACTIVATED_PREFIX = re.compile(r"""^\s*(?:export )?VIRTUAL_ENV=["']?(/[^"'\n]*)""", re.M)


def _check_interpreter(project: PythonProject) -> Iterator[Finding]:
    config, dedicated = project.config, project.dedicated_environment
    if finding := _check_pyenv_version(project):
        yield finding
        if not dedicated:  # the shim fails, so there is no version to check
            return
    if dedicated and dedicated.is_venv and not config.is_workspace_member:
        yield from _check_venv(project, dedicated)
    if environment := project.environment or _find_fallback_environment(project):
        if environment.version:
            yield from _check_python_version(project, environment)
            yield from _check_version_pin(project, environment)
    elif (
        config.manager == "pip"
        and config.requirements
        and not interpreters.find_path_python(project.host)
    ):
        version = fixes.find_compatible_python(project)[0] or "3"
        yield project.create_finding(
            "interpreter-missing",
            "This is a Python project, and neither `python` nor `python3` is on PATH.",
            Fix(f"Install Python {version}, and add it to PATH."),
            explains=[COMMAND_NOT_FOUND, "runtime-missing"]
            if project.log.find_match("python")
            else [],
        )


def _check_pyenv_version(project: PythonProject) -> Finding | None:
    root, pin = interpreters.find_pyenv_root(project.host), project.version_pin
    if not (root and pin) or project.host.environ.get("PYENV_VERSION") or "system" in pin.versions:
        return None
    uses_uv, version = project.config.manager == "uv", pin.versions[0]
    if interpreters.find_pyenv_prefix(root, pin.versions) or (
        uses_uv and project.dedicated_environment
    ):
        return None
    steps = [FixStep(("pyenv", "install", version))] if version[0].isalnum() else []
    return project.create_finding(
        "pin-not-installed",
        f"`{pin.location.path}` pins Python {version}, which pyenv has not installed.",
        project.host.build_fix("Install that version.", *steps),
        is_error=not uses_uv,
        evidence=[f"pyenv has {', '.join(list_directory(root / 'versions')) or 'no version'}"],
        location=pin.location,
    )


def _check_venv(project: PythonProject, venv: Environment) -> Iterator[Finding]:
    scripts = list_directory(venv.executable.parent)
    subject = f"The virtual environment `{venv.display_path}`"
    is_script_in_log = any(command in scripts for command in project.host.log.missing_commands)
    symptoms = [COMMAND_NOT_FOUND] if is_script_in_log else []
    if reason := _explain_broken_venv(venv):
        yield project.create_finding(
            "environment-broken",
            f"{subject} is broken: {reason}.",
            fixes.build_recreate_fix(project, venv),
            is_error=venv.has_same_prefix(project.environment),
            explains=symptoms,
        )
    elif original_prefix := _find_original_prefix(venv):
        yield project.create_finding(
            "environment-moved",
            f"{subject} was moved or copied from `{original_prefix}`.",
            fixes.build_recreate_fix(project, venv),
            evidence=["Its scripts still use the old path."],
            explains=symptoms,
        )


def _explain_broken_venv(venv: Environment) -> str:
    executable, home = venv.executable, (venv.venv_config or {}).get("home", "")
    if executable.is_symlink() and not executable.exists():
        return f"its interpreter, `{os.path.realpath(executable)}`, no longer exists"
    if not executable.exists():
        has_other_layout = (venv.prefix / ("bin" if os.name == "nt" else "Scripts")).is_dir()
        return (
            "it was created on another system" if has_other_layout else "its interpreter is missing"
        )
    if not os.access(executable, os.X_OK):
        return "its interpreter is not executable"
    if home and not executable.is_symlink() and not Path(home).is_dir():
        return f"its base interpreter, in `{home}`, no longer exists"
    expected = venv.minor_version
    actual = re.fullmatch(r"python(3\.\d+)", executable.resolve().name)
    if actual and expected and actual[1] != expected:
        return f"it was created for Python {expected}, and its interpreter is now {actual[1]}"
    return ""


def _find_original_prefix(venv: Environment) -> str:
    script = venv.host.read_text(venv.prefix / "bin" / "activate") or ""
    is_escaped = re.search(r"""['"$\\]""", str(venv.prefix))  # the script escapes these characters
    prefixes: list[str] = [] if is_escaped else _ACTIVATED_PREFIX.findall(script)
    if prefixes and not any(is_same_path(Path(prefix), venv.prefix) for prefix in prefixes):
        return prefixes[0]
    python = read_shebang_interpreter(venv.host, venv.prefix / "bin" / "pip")
    if python and not is_same_path(python.parent, venv.executable.parent):
        return str(python.parent.parent)
    return ""


def _find_fallback_environment(project: PythonProject) -> Environment | None:
    """uv and conda download a compatible Python. Poetry, PDM and Pipenv search for one."""
    manager = project.config.manager
    if manager in ("uv", "conda") or (
        manager != "pip" and fixes.find_compatible_python(project)[1]
    ):
        return None
    return project.path_environment


def _check_python_version(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    for requirement in project.config.python_requirements:
        if not matches_series(constraint := requirement.constraint, environment.version):
            yield project.create_finding(
                "interpreter-version",
                f"The project requires Python {constraint}, but uses {environment}.",
                fixes.build_recreate_fix(project, environment),
                is_error=not requirement.path.endswith(("Pipfile", ".yml", ".yaml")),
                evidence=[f"{get_location(requirement)} requires Python {constraint}"],
                location=requirement,
            )
            return


def _check_version_pin(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    if not (pin := project.version_pin):
        return
    versions = [re.sub(r"^c?python[-@]?", "", version) for version in pin.versions]
    if not all(map(is_version, versions)):
        return
    path, uses_uv = pin.location.path, project.config.manager == "uv"
    for requirement in project.config.python_requirements:
        constraint = requirement.constraint
        if not any(matches_series(constraint, version) for version in versions):
            yield project.create_finding(
                "pin-conflict",
                f"`{path}` pins Python {versions[0]}, but {requirement.path} needs {constraint}.",
                Fix(f"Pin a version that satisfies {constraint} in `{path}`."),
                is_error=uses_uv and path == project.config.join_path(".python-version"),
                location=pin.location,
            )
            return
    # Only uv rejects a different patch release.
    pinned = (".".join(version.split(".")[: 3 if uses_uv else 2]) for version in versions)
    actual = build_series_constraint(environment.version)
    if not any(matches_series(actual, version) for version in pinned):
        yield project.create_finding(
            "pin-mismatch",
            f"`{path}` pins Python {versions[0]}, but the project uses {environment}.",
            fixes.build_recreate_fix(project, environment),
            location=pin.location,
            # `uv sync` would replace the environment, so `--fix` must not run it for a symptom.
            explains=load_code_table()["interpreter-version"].explains if uses_uv else (),
        )


def _check_manager(project: PythonProject) -> Iterator[Finding]:
    config, manager = project.config, project.config.manager
    if manager not in LOCK_FILES or config.is_workspace_member:
        return
    if not (program := project.host.find_program(manager)):
        is_in_log = project.log.find_match(manager)
        if project.environment is None or project.resolution.unmet or is_in_log:
            yield project.create_finding(
                "manager-missing",
                f"The project is managed with `{manager}`, which is not on PATH.",
                fixes.build_pipx_fix(project, f"Install {manager}.", "install", manager),
                location=Location(config.lock_path) if config.lock else None,
                log_pattern=rf"{manager}: (?:command )?not found|not found: {manager}",
                explains=[COMMAND_NOT_FOUND, "runtime-missing"] if is_in_log else [],
            )
    elif (python := read_shebang_interpreter(project.host, program)) and not python.exists():
        message = f"`{program}` cannot start: its interpreter, `{python}`, no longer exists."
        fix = fixes.build_pipx_fix(project, f"Reinstall {manager}.", "reinstall", manager)
        yield project.create_finding("manager-broken", message, fix)
    elif requirement := _parse_manager_requirement(config):
        version = interpreters.read_manager_version(project.host, manager)
        if version and not requirement.constraint.allows_version(version):
            message = f"The project requires {requirement}, but `{program}` is {version}."
            summary = f"Install a compatible version of {manager}."
            fix = fixes.build_pipx_fix(project, summary, "install", "--force", str(requirement))
            yield project.create_finding("manager-version", message, fix, location=requirement)


def _parse_manager_requirement(config: ProjectConfig) -> Requirement | None:
    settings = config.get_tool_settings(config.manager)
    text = get_string(settings.get("required-version", settings.get("requires-poetry"))) or ""
    if config.manager == "poetry" and not text and "name" not in settings:
        if "project" in config.pyproject.document and "dependencies" not in settings:
            text = ">=2"
        elif "package-mode" in settings:
            text = ">=1.8"
    if text and (constraint := parse_pep440_constraint(f"=={text}" if text[0].isdigit() else text)):
        return Requirement(config.manager, constraint, path=config.join_path("pyproject.toml"))
    return None


CHECKS = (_check_interpreter, _check_manager)
