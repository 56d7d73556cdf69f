"""Fixes that use the project's package manager, and the conditions for `--fix` to run them."""

import os
import posixpath
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from devskills.diagnose.host.filesystem import list_directory
from devskills.diagnose.messages import format_names
from devskills.diagnose.shells import Activate, Step
from devskills.diagnose.toolchains.python import interpreters
from devskills.diagnose.toolchains.python.config import is_requirements_file
from devskills.diagnose.toolchains.python.environments import (
    Environment,
    find_executable,
    read_pip_settings,
)
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.diagnose.versions import parse_version
from devskills.formats.documents import get_mapping
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.formats.python.versions import build_series_constraint
from devskills.reports.model import Fix, FixStep

_SYNC_COMMANDS = frozendict(
    uv=("uv", "sync", "--inexact"),  # --inexact keeps manually installed packages
    poetry=("poetry", "install"),
    pdm=("pdm", "install"),
    pipenv=("pipenv", "install"),
)
_GROUP_OPTIONS = frozendict(uv="--group", poetry="--with", pdm="--group", pipenv="--categories")
_EXTRA_OPTIONS = frozendict(uv="--extra", poetry="--extras", pdm="--group")


def build_install_fix(project: PythonProject, requirements: Sequence[Requirement] = ()) -> Fix:
    """Install the dependencies, with the files, extras and groups that declare `requirements`."""
    optional = [requirement for requirement in requirements if requirement.role is Role.OPTIONAL]
    steps = _build_install_steps(project, requirements, optional)
    if project.config.manager == "pip" and not project.isolated_environment:
        prefix = _get_default_prefix(project)
        return project.host.build_fix(
            "Create a virtual environment and install the dependencies into it. Then activate it.",
            _build_venv_step(project, prefix),
            *steps,
            is_safe=not (os.path.lexists(prefix) or _is_pip_redirected(project)),
        )
    groups = format_names(requirement.group for requirement in optional if requirement.group)
    summary = f"Install the project's dependencies{f', with {groups}' if groups else ''}."
    return project.host.build_fix(summary, *steps, is_safe=_is_install_safe(project, steps[-1]))


def build_recreate_fix(project: PythonProject, environment: Environment | None) -> Fix:
    """Never automatic, because `environment` may contain manually installed packages."""
    config, manager, build_step = project.config, project.config.manager, project.build_step
    version, executable = find_compatible_python(project)
    python = str(executable or f"python{version}")
    steps: list[Step]
    if manager == "uv":
        options = ("--python", version) if version and not project.version_pin else ()
        steps = [FixStep(("uv", "venv", "--clear", *options), config.lock_directory)]
    elif (
        manager == "poetry" and environment and environment.prefix.is_relative_to(project.host.root)
    ):
        steps = [_build_venv_step(project, environment.prefix)]
    elif manager == "poetry":
        steps = [build_step("poetry", "env", "use", python)]
    elif manager == "pdm":
        steps = [build_step("pdm", "venv", "create", "--force", python)]
    elif manager == "pipenv":
        steps = [build_step("pipenv", "--python", python)]
    elif manager == "conda":
        steps = [_build_conda_step(project)]
    else:
        prefix = _get_default_prefix(project)
        if (
            environment
            and environment.is_venv
            and environment.has_same_prefix(project.dedicated_environment)
        ):
            prefix = environment.prefix
        install_step = _build_pip_step(project, (), _build_venv_pip_command(project, prefix))
        steps = [_build_venv_step(project, prefix), install_step, Activate(prefix)]
    if manager in _SYNC_COMMANDS:
        steps.append(build_step(*_SYNC_COMMANDS[manager][:2]))
    is_python_missing = version and not executable and manager not in ("uv", "conda")
    action = f"Install Python {version}. Then recreate" if is_python_missing else "Recreate"
    summary = f"{action} the environment, and install the dependencies."
    return project.host.build_fix(summary, *steps)


def build_activate_fix(project: PythonProject, environment: Environment) -> Fix:
    host, summary = project.host, "Activate the project's environment"
    if environment.is_conda:
        argv = (_find_conda_program(project), "activate", str(environment.prefix))
        return host.build_fix(f"{summary}.", FixStep(argv, host.start_directory))
    manager = "hatch" if environment.is_hatch else project.config.manager
    if manager in (*_SYNC_COMMANDS, "hatch"):
        summary += f", or run commands with `{manager} run`"
    return host.build_fix(f"{summary}.", Activate(environment.prefix))


def build_add_fix(project: PythonProject, specifier: str, summary: str) -> Fix:
    """Never automatic, because `specifier` may be inferred and the fix changes the dependencies."""
    config = project.config
    if config.manager in _SYNC_COMMANDS:
        command: Sequence[str] = (
            config.manager,
            "install" if config.manager == "pipenv" else "add",
        )
    else:
        command = build_pip_command(project)
        path = config.requirements_file or next(iter(config.files), "the project's requirements")
        summary += f" Declare the change in {path}."
    return project.host.build_fix(summary, project.build_step(*command, specifier))


def build_reinstall_fix(project: PythonProject, names: Sequence[str]) -> Fix:
    """Reinstall the packages in `names` at their installed versions."""
    packages = project.packages
    pins = [f"{name}=={packages[name].version}" for name in names if name[:1].isalnum()]
    step = project.build_step(*build_pip_command(project), "--force-reinstall", "--no-deps", *pins)
    is_safe = all(packages[name].is_from_index for name in names) and _is_pip_install_safe(project)
    return project.host.build_fix(f"Reinstall {format_names(names)}.", step, is_safe=is_safe)


def build_editable_fix(project: PythonProject) -> Fix:
    if project.config.manager in _SYNC_COMMANDS:
        return build_install_fix(project)
    step = project.build_step(*build_pip_command(project), "-e", ".")
    summary = "Install this checkout as an editable package."
    return project.host.build_fix(summary, step, is_safe=_is_pip_install_safe(project))


def build_lock_fix(project: PythonProject) -> Fix:
    host, manager = project.host, project.config.manager
    options = ["--update-reuse"] if manager == "pdm" else []
    is_safe = manager == "uv" and bool(host.find_program("uv"))
    if manager == "poetry":
        version = parse_version(interpreters.read_manager_version(host, manager))
        options = ["--no-update"] if version[:1] == (1,) else []
        # `poetry lock` also replaces a broken environment.
        environment = project.dedicated_environment
        is_intact = environment.executable.exists() if environment else not _has_dot_venv(project)
        is_safe = is_intact and version >= (1,)
    step = FixStep((manager, "lock", *options), project.config.lock_directory)
    return host.build_fix("Update the lock file, and commit it.", step, is_safe=is_safe)


def build_pipx_fix(project: PythonProject, summary: str, *arguments: str) -> Fix:
    return project.host.build_fix(summary, FixStep(("pipx", *arguments)))


def build_pip_command(project: PythonProject) -> tuple[str, ...]:
    """Return the `pip install` command for the project's environment, without requirements."""
    if not (environment := project.isolated_environment):
        return (_find_base_python(project), "-m", "pip", "install")
    if "pip" not in environment.packages and project.host.find_program("uv"):
        return ("uv", "pip", "install", "--python", _format_path(project, environment.executable))
    return _build_venv_pip_command(project, environment.prefix)


def find_compatible_python(project: PythonProject) -> tuple[str, Path | None]:
    """Return a Python version that the project supports, and its executable if it is installed."""
    ranges = [requirement.constraint for requirement in project.config.python_requirements]
    pinned = [build_series_constraint(version) for version in project.pinned_versions[:1]]
    if ranges or pinned:
        candidates: list[tuple[str, Path | None]] = [
            *interpreters.list_installed_pythons(project.host)
        ]
        candidates += [(f"3.{minor}", None) for minor in (*range(12, 30), *range(11, 4, -1))]
        for constraints, (version, executable) in product((ranges + pinned, ranges), candidates):
            if all(interpreters.matches_series(constraint, version) for constraint in constraints):
                return version, executable
    return "", Path(_find_base_python(project))


def is_repository_venv(project: PythonProject, environment: Environment | None) -> bool:
    """True for a working virtual environment under the root. Others may be shared by projects."""
    if not (environment and environment.is_venv and environment.executable.exists()):
        return False
    return environment.prefix.resolve().is_relative_to(project.host.root.resolve())


def _is_install_safe(project: PythonProject, step: FixStep) -> bool:
    """False for PDM, Pipenv and conda, which select the target environment themselves."""
    host, environment = project.host, project.environment
    match tuple(step.argv[:2]):
        case ("uv", "sync"):
            # uv replaces an existing environment if its Python differs or was upgraded.
            is_new = not (_has_dot_venv(project) or host.environ.get("UV_PROJECT_ENVIRONMENT"))
            return is_new and bool(host.find_program("uv"))
        case ("poetry", "install"):
            # Poetry installs into any active environment, or into the system Python.
            # Poetry 1 also uninstalls the extras that the command does not name.
            return (
                bool(environment and environment.is_activated)
                and is_repository_venv(project, environment)
                and parse_version(interpreters.read_manager_version(host, "poetry")) >= (2,)
                and not _has_vcs_checkouts(project)
            )
    return "pip" in step.argv[1:3] and _is_pip_install_safe(project)


def _is_pip_install_safe(project: PythonProject) -> bool:
    is_unsafe = _is_pip_redirected(project) or _has_vcs_checkouts(project)
    return is_repository_venv(project, project.environment) and not is_unsafe


def _is_pip_redirected(project: PythonProject) -> bool:
    settings = read_pip_settings(project.host, project.environment)
    return not settings.keys().isdisjoint(("target", "prefix", "root", "python"))


def _has_vcs_checkouts(project: PythonProject) -> bool:
    """Installers reset the clones in an environment's `src` directory, which discards edits."""
    return bool(project.environment and list_directory(project.environment.prefix / "src"))


def _has_dot_venv(project: PythonProject) -> bool:
    return os.path.lexists(project.host.root / project.config.lock_directory / ".venv")


def _build_install_steps(
    project: PythonProject, requirements: Sequence[Requirement], optional: Sequence[Requirement]
) -> list[FixStep]:
    config, manager = project.config, project.config.manager
    if manager == "conda" and not optional:
        return [_build_conda_step(project)]
    # Pipenv has no option that selects an extra, so pip installs it.
    needs_pip = any(
        not config.uses_file(member.path) or (member.is_extra and manager == "pipenv")
        for member in optional
    )
    if manager in _SYNC_COMMANDS and not needs_pip:
        options = dict.fromkeys(
            f"{(_EXTRA_OPTIONS if member.is_extra else _GROUP_OPTIONS)[manager]}={member.group}"
            for member in optional
            if member.group
        )
        return [project.build_step(*_SYNC_COMMANDS[manager], *options)]
    if not project.isolated_environment:
        command = _build_venv_pip_command(project, _get_default_prefix(project))
        return [_build_pip_step(project, requirements, command)]
    command = build_pip_command(project)
    has_installer = command[0] == "uv" or "pip" in project.packages
    steps = [] if has_installer else [project.build_step(command[0], "-m", "ensurepip")]
    return [*steps, _build_pip_step(project, requirements, command)]


def _build_pip_step(
    project: PythonProject, requirements: Sequence[Requirement], command: Sequence[str]
) -> FixStep:
    config, arguments = project.config, list[str]()
    paths = [config.requirements_file] if config.requirements_file else []
    for requirement in requirements:
        if requirement.role is Role.OPTIONAL and is_requirements_file(requirement.path):
            paths.append(requirement.path)
    for path in dict.fromkeys(paths):
        arguments += ["-r", _format_path(project, project.host.root / path)]
    remaining = _select_manifest_requirements(project, requirements)
    if config.is_package and (remaining or not paths):
        extras = ",".join(dict.fromkeys(member.group for member in remaining if member.is_extra))
        arguments += ["-e", f".[{extras}]" if extras else "."]
        remaining = [member for member in remaining if member.group and not member.is_extra]
    if _supports_groups(project, command):
        standard_groups = get_mapping(config.pyproject.document, "dependency-groups")
        all_groups = dict.fromkeys(member.group for member in remaining if not member.is_extra)
        groups = [group for group in all_groups if group in standard_groups]
        arguments += [f"--group={group}" for group in groups]
        remaining = [member for member in remaining if member.group not in groups]
    for requirement in remaining:
        if requirement.is_from_index and requirement.matches_environment(project.markers):
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            arguments.append(f"{requirement.name}{extras}{requirement.constraint.alternatives[-1]}")
    return project.build_step(*command, *(arguments or ["-e", "."]))


def _select_manifest_requirements(
    project: PythonProject, requested: Sequence[Requirement]
) -> list[Requirement]:
    """Select the required entries of the package metadata, `requested`, and their groups."""
    groups = {
        (requirement.path, requirement.group) for requirement in requested if requirement.group
    }
    return [
        requirement
        for requirement in project.config.requirements
        if requirement.path.endswith((".toml", ".py", ".cfg")) and not requirement.is_conda
        if requirement.role is Role.REQUIRED
        or requirement in requested
        or (requirement.path, requirement.group) in groups
    ]


def _supports_groups(project: PythonProject, command: Sequence[str]) -> bool:
    """pip 25.1 added `--group`. The pip version of a new environment is unknown."""
    pip = project.packages.get("pip") if tuple(command) == build_pip_command(project) else None
    return command[0] == "uv" or (pip is not None and parse_version(pip.version) >= (25, 1))


def _build_conda_step(project: PythonProject) -> FixStep:
    conda = _find_conda_program(project)
    action = "update" if project.dedicated_environment else "create"
    return project.build_step(conda, "env", action, "--file", project.config.conda_file)


def _build_venv_step(project: PythonProject, prefix: Path) -> FixStep:
    version, executable = find_compatible_python(project)
    if (active := project.path_environment) and not (project.version_pin or active.is_venv):
        ranges = (requirement.constraint for requirement in project.config.python_requirements)
        if all(constraint.allows_version(active.version) for constraint in ranges):
            executable = Path(_find_base_python(project))
    python = str(executable or f"python{version}")
    options = ["--clear"] if (prefix / "pyvenv.cfg").exists() else []
    return project.build_step(python, "-m", "venv", *options, _format_path(project, prefix))


def _find_base_python(project: PythonProject) -> str:
    """Return a Python that still exists after the active virtual environment is cleared."""
    if (environment := project.path_environment) and environment.venv_config:
        base = Path(environment.venv_config.get("home", ""), "python3")
        if base.is_absolute() and base.exists() and not base.is_relative_to(project.host.root):
            return str(base)
    return "python3" if project.host.find_program("python3") else "python"


def _get_default_prefix(project: PythonProject) -> Path:
    return project.host.root / project.directory / ".venv"


def _build_venv_pip_command(project: PythonProject, prefix: Path) -> tuple[str, ...]:
    return (_format_path(project, find_executable(prefix)), "-m", "pip", "install")


def _format_path(project: PythonProject, path: Path) -> str:
    """Format `path` relative to the project, so that a command cannot parse it as an option."""
    root = project.host.root
    if not path.is_relative_to(root):
        return str(path)
    relative = posixpath.relpath(path.as_posix(), (root / project.directory).as_posix())
    return f"./{relative}" if relative.startswith("-") else relative


def _find_conda_program(project: PythonProject) -> str:
    return next(filter(project.host.find_program, ("conda", "mamba", "micromamba")), "conda")
