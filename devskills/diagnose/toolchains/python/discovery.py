"""Find the Python projects, and select the package manager and the environment of each."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import PurePath

from devskills.diagnose.host import Host, has_oversized_number, is_within
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.toolchains.python import interpreters
from devskills.diagnose.toolchains.python.config import (
    CONDA_FILES,
    LOCK_FILES,
    ProjectConfig,
    collect_requirements,
    is_requirements_file,
    resolve_reference,
)
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.project import PythonProject, is_auxiliary_directory
from devskills.diagnose.toolchains.python.resolution import Resolution, resolve_requirements
from devskills.formats.documents import FormatError, get_mapping
from devskills.formats.python.declarations import ProjectMetadata
from devskills.formats.python.locks import parse_lock
from devskills.formats.python.pyproject import parse_pipfile, parse_pyproject
from devskills.formats.python.requirements import parse_conda_environment, parse_requirements
from devskills.text import get_parent_directory
lazy from devskills.formats.python.setuptools import parse_setup_cfg, parse_setup_py

_IN_REQUIREMENTS_DIRECTORY = re.compile(r"(?:^|/)requirements/[^/]+\.(?:txt|in)$")
_MAIN_REQUIREMENTS_FILES = ["requirements.txt"] + [
    f"requirements{separator}{name}.txt"
    for name in ("base", "common", "main", "default", "requirements", "prod", "production")
    for separator in "/-_"
]


def find_projects(host: Host, manifest_globs: Sequence[str], log: ErrorLog) -> list[PythonProject]:
    """List the projects, those in use first. `log` is assigned to the most relevant project."""
    configs = _find_configs(host, manifest_globs)
    enclosing = [config for config in configs if is_within(host.start_directory, config.directory)]
    are_all_auxiliary = all(is_auxiliary_directory(config.directory) for config in configs)
    if not enclosing and (not configs or (log and are_all_auxiliary)):
        configs.insert(0, ProjectConfig(host.start_directory))
        enclosing = configs[:1]
    projects: list[PythonProject] = []
    for config in configs:
        active = interpreters.find_path_environment(host, config.directory)
        dedicated = interpreters.find_dedicated_environment(host, config)
        for parent in reversed(projects):
            if not (dedicated or config.lock) and is_within(config.directory, parent.directory):
                dedicated = parent.dedicated_environment
        selected = _select_environment(config, dedicated, active)
        is_current = bool(enclosing) and config is enclosing[-1]
        projects.append(PythonProject(host, config, active, dedicated, selected, is_current))
    if log:
        max(projects, key=lambda project: _rank_log_relevance(project, log)).log = log
    return sorted(projects, key=lambda project: not project.is_in_use)


def _select_environment(
    config: ProjectConfig, dedicated: Environment | None, active: Environment | None
) -> Environment | None:
    """Prefer `dedicated`, unless `active`, the environment on PATH, has the required packages."""
    if not active or active.has_same_prefix(dedicated) or (dedicated and config.manager == "uv"):
        return dedicated
    resolution = resolve_requirements(config, active)
    if dedicated:
        is_complete = not any(unmet.is_mandatory for unmet in resolution.missing)
        if not (
            resolution.packages and is_complete and config.manager in ("pip", "conda", "poetry")
        ):
            return dedicated
        is_better = _count_unmet(resolution) < _count_unmet(resolve_requirements(config, dedicated))
        return active if is_better else dedicated
    if config.manager == "pip" or (config.manager != "uv" and active.is_isolated):
        return active
    return active if len(resolution.packages) > 2 * len(resolution.missing) else None


def _count_unmet(resolution: Resolution) -> tuple[int, int]:
    return sum(unmet.is_mandatory for unmet in resolution.unmet), len(resolution.unmet)


def _rank_log_relevance(project: PythonProject, log: ErrorLog) -> tuple[bool, ...]:
    directory, is_primary = project.directory, not is_auxiliary_directory(project.directory)
    is_subproject = is_primary and not is_within(project.host.start_directory, directory)
    is_in_log = is_subproject and bool(log.find_match(rf"""(?:^|[\s"'/]){re.escape(directory)}/"""))
    return is_in_log, project.is_current, is_primary, project.dedicated_environment is not None


def _find_configs(host: Host, manifest_globs: Sequence[str]) -> list[ProjectConfig]:
    """List the directories that declare a project, parents first."""
    directories = {path: get_parent_directory(path) for path in host.find_files(*manifest_globs)}
    for path in host.files:
        is_nested = "requirements/" in path and _IN_REQUIREMENTS_DIRECTORY.search(path)
        if is_nested and host.is_in_scope(parent := get_parent_directory(path)):
            directories[path] = get_parent_directory(parent)
    candidates: dict[str, ProjectConfig] = {}
    for path, directory in directories.items():
        _read_manifest(host, candidates.setdefault(directory, ProjectConfig(directory)), path)
    configs: list[ProjectConfig] = []
    for directory in sorted(candidates, key=lambda directory: (len(directory), directory)):
        if _has_declarations(config := candidates[directory]):
            _select_manager(host, config, configs)
            configs.append(config)
    names_by_directory = {config.directory or ".": config.name for config in configs}
    for config in configs:
        config.requirements = collect_requirements(config, names_by_directory)
    return configs


def _has_declarations(config: ProjectConfig) -> bool:
    return bool(config.parse_errors or config.get_tool_settings("uv").get("workspace")) or any(
        metadata.requirements
        or metadata.requires_python
        or metadata.name
        or metadata.is_package
        or metadata.includes
        or metadata.local_packages
        for metadata in config.files.values()
    )


def _select_parser(name: str) -> Callable[[bytes], ProjectMetadata]:
    if name in ("setup.py", "setup.cfg"):
        return parse_setup_py if name == "setup.py" else parse_setup_cfg
    if name in ("pyproject.toml", "Pipfile"):
        return parse_pipfile if name == "Pipfile" else parse_pyproject
    return parse_conda_environment if name in CONDA_FILES else parse_requirements


def _parse_file[Parsed](
    host: Host, config: ProjectConfig, path: str, parse: Callable[[bytes], Parsed]
) -> Parsed | None:
    try:
        if (data := host.read_bytes(path)) and has_oversized_number(data):
            raise FormatError("a number in it is too long")
        return None if data is None else parse(data)
    except FormatError as error:
        config.parse_errors.append((path, error))
        return None


def _read_manifest(host: Host, config: ProjectConfig, path: str) -> None:
    # Findings quote manifest lines, so a symlink or include must not reach a file with secrets.
    real_path = (host.root / path).resolve()
    is_manifest = real_path.is_relative_to(host.root) and real_path.suffix == PurePath(path).suffix
    if path in config.files or not is_manifest:
        return
    if metadata := _parse_file(host, config, path, _select_parser(posixpath.basename(path))):
        config.files[path] = metadata
        config.parse_errors += [(path, error) for error in metadata.parse_errors[:1]]
        for include in metadata.includes:
            if is_requirements_file(target := resolve_reference(path, include.target)):
                _read_manifest(host, config, target)


def _select_manager(host: Host, config: ProjectConfig, workspaces: list[ProjectConfig]) -> None:
    """Set `manager`, `lock`, `lock_directory` and `requirements_file` on `config`."""
    config.lock_directory = config.directory
    candidate_paths = map(config.join_path, _MAIN_REQUIREMENTS_FILES)
    config.requirements_file = next((path for path in candidate_paths if path in config.files), "")
    directory = host.root / config.directory
    managers = [manager for manager, name in LOCK_FILES.items() if (directory / name).is_file()]
    for workspace in () if managers else workspaces:
        member = posixpath.relpath(config.directory or ".", workspace.lock_directory or ".")
        if workspace.lock and member in workspace.lock.members:
            config.manager, config.lock = workspace.manager, workspace.lock
            config.lock_directory = workspace.lock_directory
            return
    managers += _iter_configured_managers(host, config)
    installed = [manager for manager in managers if host.find_program(manager)]
    if config.conda_file and not installed and _should_use_conda(host, config):
        config.manager = "conda"
    elif installed or (managers and not config.requirements_file):
        config.manager = (installed or managers)[0]
        if config.manager == "uv" and _was_installed_by_pip(host, config):
            config.manager = "pip"
            return
        parse = partial(parse_lock, LOCK_FILES[config.manager])
        config.lock = _parse_file(host, config, config.lock_path, parse)


def _iter_configured_managers(host: Host, config: ProjectConfig) -> Iterator[str]:
    backend = str(get_mapping(config.pyproject.document, "build-system").get("build-backend"))
    has_poetry_tables = config.get_tool_settings("poetry").keys() & {"dependencies", "group"}
    if has_poetry_tables or (backend.startswith("poetry") and host.find_program("poetry")):
        yield "poetry"
    if config.join_path("Pipfile") in config.files or config.get_tool_settings("pipenv"):
        yield "pipenv"
    if config.get_tool_settings("uv") and host.find_program("uv"):
        yield "uv"


def _was_installed_by_pip(host: Host, config: ProjectConfig) -> bool:
    """Many projects commit a `uv.lock` and also support `pip install -e .`."""
    environment = interpreters.find_dedicated_environment(host, config)
    package = (
        environment.packages.get(config.name) if environment and not environment.is_uv else None
    )
    return package is not None and package.installer == "pip"


def _should_use_conda(host: Host, config: ProjectConfig) -> bool:
    if not (config.requirements_file or config.name):
        return True
    has_conda = host.environ.get("CONDA_PREFIX") or host.find_program("conda")
    return bool(has_conda) and not host.environ.get("VIRTUAL_ENV")
