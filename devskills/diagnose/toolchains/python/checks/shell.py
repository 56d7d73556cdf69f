"""Checks of the shell: the programs on PATH, and the variables and settings for Python and pip."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host.filesystem import expand_user, is_same_path, list_directory
from devskills.diagnose.messages import format_names
from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.config import LOCK_FILES
from devskills.diagnose.toolchains.python.environments import (
    Environment,
    is_environment,
    read_pip_settings,
    read_shebang_interpreter,
)
from devskills.diagnose.toolchains.python.interpreters import (
    find_path_python,
    is_version,
    matches_series,
)
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.diagnose.toolchains.python.resolution import resolve_requirements
from devskills.formats.python.versions import build_series_constraint
from devskills.reports.model import Finding, Fix, FixStep

# These programs import the project, so they must be installed in its environment.
_IMPORTING_TOOLS = ("pytest", "uvicorn", "gunicorn", "flask", "celery", "alembic", "streamlit")
_FALSE_VALUES = ("", "0", "false", "no", "off")


def _check_activation(project: PythonProject) -> Iterator[Finding]:
    expected, actual = project.dedicated_environment, project.path_environment
    if (
        not expected
        or expected.has_same_prefix(actual)
        or not expected.has_same_prefix(project.environment)
    ):
        return
    other_prefix = actual.prefix if actual and actual.is_isolated else None
    missing = [
        unmet for unmet in resolve_requirements(project.config, actual).unmet if unmet.is_mandatory
    ]
    if project.config.manager in LOCK_FILES or expected.is_hatch:
        # `uv run` and its equivalents work without activation.
        if not (other_prefix and missing):
            return
    elif actual and not missing and not other_prefix:
        return
    path = expected.display_path
    if expected.is_activated:
        message = f"`{path}` was activated, but another Python precedes it on PATH."
    elif other_prefix:
        message = f"A different environment, `{other_prefix}`, is active instead of `{path}`."
    else:
        message = f"The project's environment `{path}` is not active in this shell."
    evidence = [f"`python` runs {actual or 'nothing'}"]
    evidence += [f"which is missing {unmet.requirement}" for unmet in missing[:3]]
    fix = fixes.build_activate_fix(project, expected)
    yield project.create_finding("environment-inactive", message, fix, evidence=evidence)


def _check_virtual_env_variable(project: PythonProject) -> Iterator[Finding]:
    prefix = project.host.environ.get("VIRTUAL_ENV")
    # Some container images set VIRTUAL_ENV to the prefix of a system installation.
    if prefix and not is_environment(Path(prefix)) and not Path(prefix, "bin/python").exists():
        yield project.create_finding(
            "environment-gone",
            f"VIRTUAL_ENV is set to `{prefix}`, which is not a virtual environment.",
            project.host.build_fix(
                "Unset it, or open a new shell.", SetVariable("VIRTUAL_ENV", None)
            ),
            log_pattern=re.escape(prefix),
        )


def _check_program_locations(project: PythonProject) -> Iterator[Finding]:
    environment = project.environment
    if environment and environment.has_same_prefix(project.path_environment):
        yield from _check_pip_location(project, environment)
        yield from _check_tool_locations(project, environment)


def _uses_pip(project: PythonProject) -> bool:
    return project.config.manager == "pip" and bool(project.config.files or project.log)


def _check_pip_location(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    host = project.host
    uses_uv_pip = environment.is_uv and host.find_program("uv")
    if not _uses_pip(project) or (uses_uv_pip and not (project.log and project.resolution.unmet)):
        return
    pip = "pip" if host.find_program("pip") else "pip3"
    if description := _describe_external_program(pip, environment):
        python = (find_path_python(host) or environment.executable).name
        fix = Fix(f"Install packages with `{python} -m pip`.")
        if environment.is_venv and "pip" not in environment.packages:
            step = FixStep((python, "-m", "ensurepip", "--default-pip"), host.start_directory)
            is_safe = fixes.is_repository_venv(project, environment)
            fix = host.build_fix("Install pip into the environment.", step, is_safe=is_safe)
        message = f"`{pip}` belongs to a different Python than `{python}`, and installs there."
        evidence = [f"`{pip}` is {description}", f"`{python}` is {environment}"]
        yield project.create_finding("pip-mismatch", message, fix, evidence=evidence)


def _check_tool_locations(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    for tool in _IMPORTING_TOOLS if environment.is_isolated else ():
        requirement = project.find_requirement(tool)
        is_used = requirement or project.log.find_match(rf"\b_?{tool}\b")
        is_run_directly = project.config.manager not in LOCK_FILES or project.log.find_match(tool)
        if (
            is_used
            and is_run_directly
            and (description := _describe_external_program(tool, environment))
        ):
            if tool in environment.packages:
                fix = fixes.build_activate_fix(project, environment)
            elif requirement:
                fix = fixes.build_install_fix(project, [requirement])
            else:
                fix = fixes.build_add_fix(project, tool, f"Install {tool} into the environment.")
            message = (
                f"`{tool}` runs outside the active environment, and cannot import its packages."
            )
            evidence = [f"`{tool}` is {description}", f"`python` is {environment}"]
            yield project.create_finding(
                "tool-outside-environment", message, fix, evidence=evidence
            )


def _describe_external_program(name: str, environment: Environment) -> str:
    """Return the path of the program `name` if it runs outside `environment`, otherwise ""."""
    if not (program := environment.host.find_program(name)):
        return ""
    directory, path_python = Path(program).parent, find_path_python(environment.host)
    if path_python and is_same_path(directory, path_python.parent):  # both may be shims
        return ""
    if environment.is_isolated:
        is_inside = directory.resolve().is_relative_to(environment.prefix.resolve())
        return "" if is_inside else f"`{program}`"
    python = read_shebang_interpreter(environment.host, program)
    if python is None or (path_python and path_python.parent.name == "shims"):
        return ""
    if is_same_path(python, environment.executable) and not is_environment(python.parent.parent):
        return ""
    return f"`{program}`, for `{python}`"


def _check_python_home(project: PythonProject) -> Iterator[Finding]:
    value, python = project.host.environ.get("PYTHONHOME"), project.python
    if not (value and python):
        return
    home, minor = Path(value.split(os.pathsep)[0]), python.minor_version
    libraries = (f"lib/python{minor}", f"lib64/python{minor}", "Lib")
    is_fatal = bool(minor) and not any((home / library / "os.py").exists() for library in libraries)
    if is_fatal or not (python.is_venv or is_same_path(home, python.prefix)):
        detail = f"has no standard library for Python {minor}" if is_fatal else "is another Python"
        message = f"PYTHONHOME is set to `{home}`, which {detail}."
        fix = project.host.build_unset_fix("PYTHONHOME")
        yield project.create_finding("home-variable", message, fix, is_error=is_fatal)


def _check_python_path(project: PythonProject) -> Iterator[Finding]:
    host, environment = project.host, project.environment
    if not (environment and host.environ.get("PYTHONPATH")):
        return
    modules = {project.config.module_name} - {""}
    modules = modules.union(*(package.modules for package in project.resolution.packages.values()))
    for root in (host.root / root for root in project.config.source_roots):
        modules |= {name for name in list_directory(root) if (root / name / "__init__.py").exists()}
    for entry in host.environ["PYTHONPATH"].split(os.pathsep):
        path = host.root / host.start_directory / entry
        is_site_directory = any(is_same_path(path, site) for site in environment.site_directories)
        if is_site_directory or path.resolve().is_relative_to(host.root):
            continue
        names = {name.removesuffix(".py") for name in list_directory(path)} - {"tests", "test"}
        shadowed = sorted(name for name in modules & names if _is_module(path, name))
        version = re.search(r"python(\d\.\d+)", entry)
        if shadowed or (names and version and version[1] != environment.minor_version):
            detail = (
                f"shadows {format_names(shadowed)}" if shadowed else "is for another Python version"
            )
            yield project.create_finding(
                "path-variable",
                f"PYTHONPATH contains `{entry}`, which {detail}.",
                host.build_unset_fix("PYTHONPATH"),
                evidence=[f"The project uses {environment}"],
                log_pattern="|".join([re.escape(entry), *(rf"'{name}[.']" for name in shadowed)]),
            )


def _is_module(directory: Path, name: str) -> bool:
    return (directory / name / "__init__.py").exists() or (directory / f"{name}.py").exists()


def _check_version_variable(project: PythonProject) -> Iterator[Finding]:
    name = "UV_PYTHON" if project.config.manager == "uv" else "PYENV_VERSION"
    value, active = project.host.environ.get(name, ""), project.path_environment
    if not is_version(value) or (name == "PYENV_VERSION" and active and active.is_venv):
        return
    constraints = [requirement.constraint for requirement in project.config.python_requirements]
    if len(pins := project.pinned_versions) == 1:
        constraints.append(build_series_constraint(".".join(pins[0].split(".")[:2])))
    if violated := [
        constraint for constraint in constraints if not matches_series(constraint, value)
    ]:
        message = f"{name} selects Python {value}, but the project requires {violated[0]}."
        fix = project.host.build_unset_fix(name)
        yield project.create_finding("version-variable", message, fix, log_pattern=re.escape(value))


def _check_pip_settings(project: PythonProject) -> Iterator[Finding]:
    host, log = project.host, project.log
    settings = read_pip_settings(host, project.environment) if _uses_pip(project) else {}
    values = {
        key: setting.value
        for key, setting in settings.items()
        if setting.value.lower() not in _FALSE_VALUES
    }
    is_venv = bool(project.environment and project.environment.is_venv)

    def report_setting(key: str, effect: str, log_pattern: str, *symptoms: str) -> Finding:
        setting = settings[key]
        fix = host.build_unset_fix(setting.name)
        if setting.file:
            step = FixStep(("python3", "-m", "pip", "config", "unset", setting.name))
            fix = host.build_fix(f"Remove it from `{setting.file}`.", step)
        return project.create_finding(
            "pip-setting", f"{setting} {effect}.", fix, log_pattern=log_pattern, explains=symptoms
        )

    symptoms = ("package-missing", "import-missing")
    if "user" in values and is_venv:
        effect = "enables `--user` installs, which pip rejects in a virtual environment"
        yield report_setting("user", effect, "--user", *symptoms)
    for key in filter(values.get, ("target", "prefix", "root")):
        effect = f"makes pip install into `{values[key]}`, which is not on `sys.path`"
        yield report_setting(key, effect, "Target directory|Cannot set --home", *symptoms)
    if "require-virtualenv" in values and not is_venv and log.find_match("activated virtualenv"):
        effect = "forbids installs outside a virtual environment"
        yield report_setting("require-virtualenv", effect, "activated virtualenv")
    if "no-index" in values and ("find-links" not in values or log.find_match("No matching")):
        yield report_setting(
            "no-index", "disables all package indexes", "No matching", "no-distribution"
        )
    for key in filter(values.get, ("cert", "client-cert", "constraint", "requirement")):
        value = values[key]
        paths = (host.root / expand_user(path) for path in (value, *value.split()))
        if "://" not in value and not any(map(Path.exists, paths)):
            effect = f"is set to `{value}`, which does not exist"
            yield report_setting(key, effect, re.escape(value), "install-failed")


VARIABLE_CHECKS = (
    _check_python_home,
    _check_python_path,
    _check_version_variable,
    _check_pip_settings,
)
PATH_CHECKS = (_check_activation, _check_virtual_env_variable, _check_program_locations)
