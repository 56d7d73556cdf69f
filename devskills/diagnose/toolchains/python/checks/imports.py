"""Checks for imports that resolve to the wrong module, or to no module."""

import re
import sys
from collections.abc import Iterator

from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.diagnose.toolchains.python.sources import load_source_index
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.reports.model import Finding, Fix, Location
from devskills.text import get_parent_directory
lazy from devskills.diagnose.toolchains.python.errors.modules import explain_uninstalled_module


def _check_shadowed_modules(project: PythonProject) -> Iterator[Finding]:
    sources = load_source_index(project.host)
    common_modules = load_package_data().common_stdlib_modules
    for directory in _iter_script_directories(project):
        for name, path in sources.list_modules(directory).items():
            if not (shadowed := _describe_shadowed_module(project, name)):
                continue
            is_package = path.endswith("/__init__.py")
            matches_log = _is_shadowing_in_log(
                project, name, "/__init__.py" if is_package else ".py"
            )
            is_commonly_imported = name in common_modules or not _is_shadowable_stdlib(name)
            is_likely = is_commonly_imported and directory in project.config.source_roots
            imported = (module.partition(".")[0] for module, _, _ in sources.iter_imports(path))
            if matches_log or is_likely or (not is_package and name in imported):
                yield project.create_finding(
                    "shadowed-module",
                    f"`{path}` shadows {shadowed}: `import {name}` loads it instead.",
                    Fix(f"Rename `{path.removesuffix('/__init__.py')}`, and update its imports."),
                    location=Location(path),
                    explains=["import-*"] if matches_log else [],
                    matches_log=matches_log,
                )


def _iter_script_directories(project: PythonProject) -> Iterator[str]:
    """Yield the directories that Python may put first on `sys.path` when it runs a script."""
    config, names_by_directory = project.config, load_source_index(project.host).names_by_directory
    match = project.log.find_match(r'File "([^"<]*)[/\\][^"/\\]*"')
    logged_directory = f"/{match[1]}".replace("\\", "/") if match else ""
    for directory in dict.fromkeys([*config.source_roots, *names_by_directory]):
        is_package = "__init__.py" in names_by_directory.get(directory, ())
        is_child = get_parent_directory(directory) == config.directory
        if (
            directory == config.directory
            or (directory and logged_directory.endswith(f"/{directory}"))
            or (
                is_child
                and not is_package
                and (directory in config.source_roots or project.host.is_in_scope(directory))
            )
        ):
            yield directory


def _is_shadowing_in_log(project: PythonProject, name: str, suffix: str) -> bool:
    pattern = (
        rf"module '{name}' has no|'{name}' is not a package|No module named '{name}\."
        rf"|from (?:partially initialized module )?'{name}'"
        rf"|(?<!packages/)(?<!python3\.\d/)(?<!python3\.\d\d/)\b{re.escape(name + suffix)}[)']"
    )
    return bool(project.log.find_match(pattern))


def _is_shadowable_stdlib(name: str) -> bool:
    # `math` is built in to some builds of Python only.
    is_preloaded = name in sys.builtin_module_names or name in load_package_data().preloaded_modules
    return name == "math" or (name in sys.stdlib_module_names and not is_preloaded)


def _describe_shadowed_module(project: PythonProject, name: str) -> str:
    config = project.config
    if (
        name in load_package_data().generic_modules
        or name.startswith("_")
        or name == config.module_name
    ):
        return ""
    if _is_shadowable_stdlib(name):
        return f"the standard library's `{name}`"
    provider = project.find_provider(name)
    if not provider or provider.name == config.name or provider.origin:
        return ""
    is_required = provider.name in project.resolution.packages or not config.requirements
    is_primary = name.lower().replace("_", "-") in provider.name or len(provider.modules) < 3
    return (
        f"the installed package `{provider.name}`"
        if is_primary and (is_required or project.log)
        else ""
    )


def _check_unavailable_imports(project: PythonProject) -> Iterator[Finding]:
    """Skipped while declared packages are missing, because they may provide the modules."""
    environment, config, data = project.environment, project.config, load_package_data()
    if (
        not (environment and environment.version)
        or project.resolution.missing
        or config.parse_errors
    ):
        return
    if not (environment.is_isolated or project.resolution.packages):
        return
    for module, location in load_source_index(project.host).find_external_imports(config).items():
        if module in data.removed_modules:
            is_in_stdlib = not environment.is_at_least(data.removed_modules[module]["minor"])
        elif module in data.added_modules:
            is_in_stdlib = environment.is_at_least(data.added_modules[module])
        else:
            is_in_stdlib = module in sys.stdlib_module_names
        if is_in_stdlib or module in environment.modules or module[0] == "_":
            continue
        if not (
            project.log.find_match(f"named '{module}")
            or _has_other_provider(project, environment, module)
        ):
            yield explain_uninstalled_module(project, module, location, matches_log=False)


def _has_other_provider(project: PythonProject, environment: Environment, module: str) -> bool:
    host = project.host
    return (
        bool(host.environ.get("PYTHONPATH"))
        or any(
            "editable" in name and module.lower() in name.lower() for name in environment.modules
        )
        # Generated code is usually ignored by git, so it is not in `host.files`.
        or any(any((host.root / root).glob(f"{module}*")) for root in project.config.source_roots)
        or (module == "distutils" and "setuptools" in environment.packages)
    )


CHECKS = (_check_shadowed_modules, _check_unavailable_imports)
