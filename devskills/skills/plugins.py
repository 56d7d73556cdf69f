"""Loading plugin skills from the user's skills directory and from installed packages."""

import contextlib
import importlib.metadata
import os
import site
import sys
import threading
import traceback
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from devskills.concurrency import run_in_background
from devskills.errors import InputError
from devskills.settings import get_user_settings_path
from devskills.settings.model import SkillSettings
from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.definition import Effect, Skill, find_definition_error
from devskills.skills.permissions import UnavailableSkill
from devskills.text import collapse_whitespace
from devskills.workspace.files import get_fingerprint
from devskills.workspace.masking import find_random_values
from devskills.workspace.root import Workspace

ENTRY_POINT_GROUP = "devskills.skills"
_LOAD_TIMEOUT = 10
_USER_PACKAGE = "devskills_user_skills"
_load_lock = threading.Lock()


@dataclass
class Plugins:
    skills: list[Skill[Any]] = field(default_factory=list)
    broken: list[UnavailableSkill] = field(default_factory=list)


@dataclass(frozen=True)
class _Plugin:
    name: str
    source: str
    load: Callable[[], object]


def get_skills_directory() -> Path:
    return get_user_settings_path().parent / "skills"


def load_plugins(
    workspace: Workspace, settings: SkillSettings, reserved_names: Container[str]
) -> Plugins:
    """A name's precedence is `reserved_names`, then the skills directory, then packages."""
    plugin_files = _list_plugin_files(get_skills_directory())
    search_paths = _list_trusted_paths(workspace.root)
    cache_key = (*map(get_fingerprint, plugin_files), *map(get_fingerprint, search_paths))
    with _load_lock:
        loaded = _load_cached(plugin_files, search_paths, cache_key, settings.plugin_timeout)
    plugins = Plugins(broken=list(loaded.broken))
    for skill in loaded.skills:
        if skill.name in reserved_names:
            reason = "its name is reserved by devskills"
            plugins.broken.append(UnavailableSkill(skill.name, skill.source, reason))
        else:
            plugins.skills.append(skill)
    names = {name for skill in plugins.skills for name in skill.needs_variables}
    if secrets := list(find_random_values({name: os.environ.get(name) for name in names})):
        workspace.masker.add_values(secrets)
    return plugins


@lru_cache(maxsize=1)  # a server calls this for every request; `_key` invalidates the cache
def _load_cached(
    plugin_files: tuple[str, ...], search_paths: tuple[Path, ...], _key: object, timeout: float
) -> Plugins:
    plugins = Plugins()
    sources: dict[str, str] = {}
    seen = {id(skill): skill for skill in BUILTIN_SKILLS}
    directory_plugins = _iter_directory_plugins(map(Path, plugin_files))
    for plugin in (*directory_plugins, *_iter_installed_plugins(search_paths)):
        for skill in _load_skills(plugin, timeout, plugins.broken):
            if id(skill) in seen:  # the plugin imported it from another module
                continue
            seen[id(skill)] = skill
            owner = sources.get(skill.name)
            reason = f"its name is used by {owner}" if owner else find_definition_error(skill)
            if reason:
                plugins.broken.append(UnavailableSkill(skill.name, plugin.source, reason))
            else:
                sources[skill.name] = plugin.source
                plugins.skills.append(_wrap_skill(skill, plugin.source, timeout))
    return plugins


def _list_plugin_files(directory: Path) -> tuple[str, ...]:
    """Paths are strings, because pathlib would dominate a server's time per request."""
    try:
        entries = list(os.scandir(directory)) if directory.is_absolute() else []
    except OSError:
        return ()
    modules = [entry.path for entry in entries if entry.name.endswith(".py")]
    packages = [Path(entry, "__init__.py") for entry in entries if entry.is_dir()]
    return tuple(sorted([*modules, *map(str, filter(os.path.isfile, packages))]))


def _iter_directory_plugins(files: Iterable[Path]) -> Iterator[_Plugin]:
    # The files form one package, so they can share a `_helpers.py` and shadow no other module.
    for name in [name for name in list(sys.modules) if name.startswith(_USER_PACKAGE)]:
        del sys.modules[name]
    package = sys.modules[_USER_PACKAGE] = ModuleType(_USER_PACKAGE)
    package.__path__ = [str(directory := get_skills_directory())]
    importlib.invalidate_caches()
    for path in files:
        name = path.stem if path.parent == directory else path.parent.name
        if not name.startswith(("_", ".")):
            yield _Plugin(name, str(path), partial(_import_plugin, name))


def _import_plugin(name: str) -> ModuleType:
    if "." in name:
        raise ImportError("its name contains a dot; rename the file")
    return importlib.import_module(f"{_USER_PACKAGE}.{name}")


def _list_trusted_paths(root: Path) -> tuple[Path, ...]:
    """Exclude the repository, which `python -m` or PYTHONPATH can put on `sys.path`."""
    site_paths = (*site.getsitepackages(), site.getusersitepackages())
    sites = {Path(path).resolve() for path in site_paths}
    paths = dict.fromkeys(Path(entry).resolve() for entry in sys.path)
    return tuple(path for path in paths if path in sites or not path.is_relative_to(root))


def _iter_installed_plugins(search_paths: Iterable[Path]) -> Iterator[_Plugin]:
    plugins = []
    for package in importlib.metadata.distributions(path=list(map(str, search_paths))):
        with contextlib.suppress(Exception):  # any package's metadata may be corrupt
            plugins += [
                _Plugin(entry_point.name, f"{package.name} {package.version}", entry_point.load)
                for entry_point in package.entry_points.select(group=ENTRY_POINT_GROUP)
            ]
    yield from sorted(plugins, key=lambda plugin: (plugin.source, plugin.name))


def _load_skills(
    plugin: _Plugin, timeout: float, broken: list[UnavailableSkill]
) -> list[Skill[Any]]:
    future = run_in_background(plugin.load)
    try:
        error = future.exception(min(_LOAD_TIMEOUT, timeout))
    except TimeoutError:
        error = TimeoutError("it did not finish; do slow work inside the skill")
    if error:
        location = _format_error_location(error)
        reason = collapse_whitespace(
            f"loading it failed{location}: {type(error).__name__}: {error}"
        )
    elif skills := [member for member in _iter_members(future.result()) if type(member) is Skill]:
        return skills
    else:
        reason = "it contains no function with @skill"
    broken.append(UnavailableSkill(plugin.name, plugin.source, reason.rstrip(".")))
    return []


def _iter_members(loaded: Any) -> Iterator[object]:
    """`loaded` is a skill, a list of skills, or a module that contains either."""
    for member in list(vars(loaded).values()) if isinstance(loaded, ModuleType) else [loaded]:
        yield from member if type(member) in (list, tuple) else [member]


def _format_error_location(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    top_level = [frame for frame in frames if frame.name == "<module>"]
    return f" at {Path(top_level[0].filename).name}:{top_level[0].lineno}" if top_level else ""


def _wrap_skill(skill: Skill[Any], source: str, timeout: float) -> Skill[Any]:
    def run_with_timeout(workspace: Workspace, args: Any) -> str:
        future = run_in_background(lambda: skill.run(workspace, args))
        try:
            future.exception(timeout)
        except TimeoutError:
            raise InputError(
                f"{skill.name} did not finish in {timeout:g} s.",
                hint="Request less output. The user can raise `skills.plugin_timeout`.",
            ) from None
        return future.result()

    # A timed-out thread keeps running, so a skill with side effects gets no timeout.
    return replace(
        skill, source=source, run=run_with_timeout if skill.effect is Effect.READ else skill.run
    )
