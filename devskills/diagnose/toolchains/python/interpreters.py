"""Locate the Python on PATH, other installed Pythons, and a project's dedicated environment."""

import base64
import hashlib
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.host.filesystem import expand_user, is_same_path, list_directory
from devskills.diagnose.toolchains.python.config import ProjectConfig
from devskills.diagnose.toolchains.python.environments import (
    Environment,
    inspect_interpreter,
    is_environment,
    read_environment,
    read_shebang_interpreter,
)
from devskills.diagnose.versions import VersionPin, read_version_pins
from devskills.formats.python.versions import VersionConstraint, build_series_constraint
from devskills.text import get_parent_directory
from devskills.workspace import system

_DEFAULT_VENV_NAMES = (".venv", "venv", "env", ".env")


def is_version(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(?:\.[0-9]+){0,2}", text))


def matches_series(constraint: VersionConstraint, version: str) -> bool:
    """Return whether `constraint` allows a release that starts with `version`, such as 3.12."""
    return constraint.overlaps_constraint(build_series_constraint(version))


def find_version_pin(host: Host, directory: str) -> VersionPin | None:
    """Read the `.python-version` in `directory` or its nearest parent."""
    if pins := read_version_pins(host, join_path(directory, ".python-version")):
        return pins[0]
    return find_version_pin(host, get_parent_directory(directory)) if directory else None


def find_path_python(host: Host) -> Path | None:
    executable = host.find_program("python") or host.find_program("python3")
    return Path(executable) if executable else None


def find_pyenv_root(host: Host) -> Path | None:
    """Return pyenv's root directory, if the Python on PATH is a pyenv shim."""
    python = find_path_python(host)
    if python and python.parent.name == "shims" and (python.parent.parent / "versions").is_dir():
        return python.parent.parent
    return None


def find_pyenv_prefix(root: Path, names: Sequence[str]) -> Path | None:
    """Resolve the first installed version in `names`, reading `3.12` as the latest 3.12.x."""
    installed = list_directory(root / "versions")
    for name in (name.removeprefix("python-") for name in names):
        if name in installed:
            return root / "versions" / name
        if patches := [*filter(re.compile(rf"{re.escape(name)}\.[.\d]*").fullmatch, installed)]:
            return root / "versions" / max(patches, key=lambda version: (len(version), version))
    return None


def find_path_environment(host: Host, directory: str) -> Environment | None:
    """Return the environment that `python` runs in `directory`."""
    if root := find_pyenv_root(host):
        pin = find_version_pin(host, directory)
        names = pin.versions if pin else (host.read_text(root / "version") or "").split()
        names = host.environ.get("PYENV_VERSION", "").replace(":", " ").split() or names
        if prefix := find_pyenv_prefix(root, names):
            return read_environment(host, prefix)
    executable = find_path_python(host)
    return inspect_interpreter(host, executable) if executable else None


def list_installed_pythons(host: Host) -> list[tuple[str, Path]]:
    """List versions and executables, newest first. Each version is read from a file name."""
    executables: dict[str, Path] = {}
    pyenv_versions = Path(host.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    for name in list_directory(pyenv_versions):
        if re.fullmatch(r"3\.\d+\.\d+", name):
            executables[name] = pyenv_versions / name / "bin" / "python"
    for minor in range(6, 20):
        for executable in map(Path, system.iter_program_paths(f"python3.{minor}")):
            if executable.parent.name != "shims" and not is_environment(executable.parent.parent):
                executables.setdefault(f"3.{minor}", executable)
    return sorted(executables.items(), key=lambda entry: -int(entry[0].split(".")[1]))


def read_manager_version(host: Host, manager: str) -> str:
    """Return the version of `manager`, or "" if it is not installed or the version is unknown."""
    if not (program := host.find_program(manager)):
        return ""
    if python := read_shebang_interpreter(host, program):  # `poetry --version` takes a second
        package = read_environment(host, python.parent.parent).packages.get(manager)
        return package.version if package else ""
    match = re.search(r"\d+\.\d+\.\d+", host.start_probe(manager, "--version").result() or "")
    return match[0] if match else ""


def find_dedicated_environment(host: Host, config: ProjectConfig) -> Environment | None:
    """Return the environment that was created for the project, preferring an active one."""
    prefixes = [*filter(is_environment, _iter_candidate_prefixes(host, config))]
    if config.manager != "uv" and (python := find_path_python(host)):
        prefixes.sort(key=lambda prefix: not is_same_path(prefix, python.parent.parent))
    return read_environment(host, prefixes[0]) if prefixes else None


def _iter_candidate_prefixes(host: Host, config: ProjectConfig) -> Iterator[Path]:
    directory = host.root / config.lock_directory
    if config.manager == "uv" and (path := host.environ.get("UV_PROJECT_ENVIRONMENT")):
        yield directory / path
    if config.manager == "pdm" and (path := host.read_text(directory / ".pdm-python")):
        yield Path(path.strip()).parent.parent
    if config.manager == "conda" and (name := config.get_metadata(config.conda_file).name):
        yield from _iter_conda_prefixes(host, name)
    yield directory / ".venv"
    if config.manager == "poetry":
        yield from _iter_poetry_prefixes(host, directory)
    if config.manager == "pipenv":
        yield from _iter_pipenv_prefixes(host, directory)
    yield from (directory / name for name in (*_DEFAULT_VENV_NAMES, *list_directory(directory)))
    yield directory / ".pixi" / "envs" / "default"
    if config.manager == "pip" and config.name:
        yield from _iter_hatch_prefixes(host, config.name, directory)


def _iter_pipenv_prefixes(host: Host, directory: Path) -> Iterator[Path]:
    default = Path.home() / (".virtualenvs" if os.name == "nt" else ".local/share/virtualenvs")
    parent = Path(expand_user(host.environ.get("WORKON_HOME") or default))
    hashes = [_hash_path(str(directory / name)) for name in ("Pipfile", "pyproject.toml")]
    for name in list_directory(parent):
        yield from (parent / name for path_hash in hashes if f"-{path_hash}" in name)


def _iter_poetry_prefixes(host: Host, directory: Path) -> Iterator[Path]:
    default_config = platformdirs.user_config_dir("pypoetry", appauthor=False, roaming=True)
    user_config = Path(host.environ.get("POETRY_CONFIG_DIR") or default_config, "config.toml")
    text = f"{host.read_text(directory / 'poetry.toml')}\n{host.read_text(user_config)}"
    settings = dict(re.findall(r"""^(path|cache-dir) *= *["'](.*)["']""", text, re.M)[::-1])
    cache = host.environ.get("POETRY_CACHE_DIR") or settings.get("cache-dir")
    cache = cache or platformdirs.user_cache_dir("pypoetry", appauthor=False)
    venvs_path = host.environ.get("POETRY_VIRTUALENVS_PATH") or settings.get("path")
    venvs_path = (venvs_path or posixpath.join(cache, "virtualenvs")).replace("{cache-dir}", cache)
    parent = directory / expand_user(venvs_path)
    path_hash = _hash_path(os.path.normcase(os.path.realpath(directory)))
    active_pattern = rf'-{re.escape(path_hash)}"?\]\s*minor = "(.*)"'
    active = re.search(active_pattern, host.read_text(parent / "envs.toml") or "")
    suffix = f"-{path_hash}-py{active[1] if active else ''}"
    return (parent / name for name in reversed(list_directory(parent)) if suffix in name)


def _iter_hatch_prefixes(host: Host, project_name: str, directory: Path) -> Iterator[Path]:
    """Skip the environments that do not contain the project, such as those for linters."""
    data_path = host.environ.get("HATCH_DATA_DIR") or platformdirs.user_data_dir("hatch", False)
    path_hash = _hash_path(str(directory) if sys.platform == "linux" else str(directory).casefold())
    parent = Path(data_path, "env", "virtual", project_name, path_hash)
    for name in sorted(list_directory(parent), key=lambda name: name != project_name):
        if project_name in read_environment(host, parent / name).packages:
            yield parent / name


def _iter_conda_prefixes(host: Host, name: str) -> Iterator[Path]:
    registry = host.read_text(Path.home() / ".conda" / "environments.txt") or ""
    prefixes = [host.environ.get("CONDA_PREFIX", ""), *registry.splitlines()]
    yield from (Path(prefix) for prefix in prefixes if Path(prefix).name == name)
    roots = [*prefixes, host.environ.get("MAMBA_ROOT_PREFIX", "")]
    yield from (Path(root, "envs", name) for root in roots if root)


def _hash_path(path: str) -> str:
    """Compute the hash that Poetry, Pipenv and Hatch put in an environment's directory name."""
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest()).decode()[:8]
