"""Errors about a missing command, an optional dependency, or a module that a variable names."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.config import LOCK_FILES
from devskills.diagnose.toolchains.python.errors.tracebacks import find_failing_package
from devskills.diagnose.toolchains.python.project import PythonProject, describe_requirement
from devskills.reports.model import Finding, Fix

_INSTALL_HINT = (
    r"""^[\w.]+(?:Error|Exception|Configured): .*\bpip3? install (?:-\S+ )*["']?"""
    r"""([A-Za-z][\w.-]*\w(?:\[[\w,-]+\])?)"""
    r"|FeatureNotFound: .* you requested: (lxml|html5lib)"
)
_MINIMUM_VERSION_ERROR = (
    r"'minversion' requires (pytest)-([\d.]*\d)"
    r"|Error: .*requires version '([\d.]+)' or newer of '([\w.-]+)'"
)
_MODULE_VARIABLES = (
    "DJANGO_SETTINGS_MODULE",
    "FLASK_APP",
    "CELERY_CONFIG_MODULE",
    "PYTEST_PLUGINS",
)


def explain_missing_command(project: PythonProject) -> Iterator[Finding]:
    command = next(iter(project.log.missing_commands), "")
    if not command or project.host.find_program(command):
        return
    environment = project.isolated_environment
    requirement = project.find_requirement(canonicalize_name(command))
    if environment and (environment.executable.parent / command).exists():
        message = f"`{command}` is in `{environment.display_path}`, which is not active."
        fix = fixes.build_activate_fix(project, environment)
        yield project.create_finding("command-elsewhere", message, fix)
    elif requirement and requirement.name not in project.packages:
        yield project.create_finding(
            "command-missing",
            f"`{command}` is provided by a Python package that is declared, but not installed.",
            fixes.build_install_fix(project, [requirement]),
            evidence=[describe_requirement(requirement)],
            location=requirement,
        )
    elif command in project.config.pyproject.commands:
        message = f"`{command}` is an entry point of the project, which is not installed."
        build_fix = (
            fixes.build_editable_fix if project.dedicated_environment else fixes.build_install_fix
        )
        yield project.create_finding("command-missing", message, build_fix(project))
    elif project.config.files and (runtime_fix := _build_runtime_fix(project, command)):
        message = f"The command `{command}` is not on PATH."
        yield project.create_finding("runtime-missing", message, runtime_fix)


def _build_runtime_fix(project: PythonProject, command: str) -> Fix | None:
    if command in LOCK_FILES:
        return fixes.build_pipx_fix(project, f"Install {command}.", "install", command)
    if command in ("conda", "mamba"):
        return Fix("Install conda, or run `conda init` to configure this shell.")
    if re.fullmatch(r"python3\.\d+", command):
        return Fix(f"Install Python {command.removeprefix('python')}.")
    if command in ("python", "pip", "pip3") and project.host.find_program("python3"):
        alternative = "python3" if command == "python" else "python3 -m pip"
        return Fix(
            f"Use `{alternative}`, or activate a virtual environment, which has `{command}`."
        )
    return None


def explain_module_variables(project: PythonProject) -> Iterator[Finding]:
    """A variable that was set for another project can name a module of that project."""
    host = project.host
    missing = project.log.find_captures(r"(?-i:No module named|Could not import) '([\w.]+)'")
    for name in _MODULE_VARIABLES:
        value = re.split(r"[:,]", host.environ.get(name, ""))[0].removesuffix(".py")
        stem = value.replace(".", "/")
        is_missing = any(f"{value}.".startswith(f"{module}.") for module in missing)
        suffixes = (f"/{stem}.py", f"/{stem}/__init__.py")
        if is_missing and not any(f"/{path}".endswith(suffixes) for path in host.files):
            yield project.create_finding(
                "settings-variable",
                f"{name} names a module that this project does not have.",
                host.build_fix(
                    "Unset it, or set it to this project's module.", SetVariable(name, None)
                ),
                explains=["import-*"],
            )


def explain_install_hint(project: PythonProject) -> Iterator[Finding]:
    """Explain an error in which a library names the package or version that it requires."""
    if match := project.log.find_match(_INSTALL_HINT):
        specifier = match[1] or match[2]
    elif match := project.log.find_match(_MINIMUM_VERSION_ERROR):
        specifier = f"{match[1] or match[4]}>={match[2] or match[3]}"
    else:
        return
    package = find_failing_package(project, match.start())
    requirement = project.find_requirement(canonicalize_name(re.split(r"[\[>]", specifier)[0]))
    if requirement and project.environment and requirement.name not in project.packages:
        code, fix = "import-missing", fixes.build_install_fix(project, [requirement])
    else:
        code = "import-undeclared"
        fix = fixes.build_add_fix(project, specifier, f"Add `{specifier}`.")
    subject = f"`{package}`" if package else "The command"
    yield project.create_finding(
        code,
        f"{subject} requires `{specifier}`, which is not installed.",
        fix,
        evidence=[project.log.get_line_at(match.start())],
        location=requirement,
        matches_log=True,
    )
