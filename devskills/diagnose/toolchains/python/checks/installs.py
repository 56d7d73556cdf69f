"""Checks for installs that have the required version but cannot work, including the project's."""

import platform
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from devskills.diagnose.host.filesystem import list_directory
from devskills.diagnose.messages import format_names, format_subject
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.diagnose.toolchains.python.sources import load_source_index
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.formats.python.versions import parse_pep440_constraint
from devskills.reports.model import Finding, Fix

_PLATFORM_TAGS = frozendict(linux="linux", darwin="macosx", win32="win")
_ARCHITECTURES = frozendict(x86_64="x86_64", amd64="x86_64", aarch64="arm64", arm64="arm64")


def _check_installs(project: PythonProject) -> Iterator[Finding]:
    if environment := project.environment:
        resolved = project.resolution.packages.values()
        wheels = [package for package in resolved if package.is_from_wheel_installer]
        yield from _check_wheel_compatibility(project, environment, wheels)
        yield from _check_missing_files(project, wheels)
        yield from _check_duplicates(project, environment)
        yield from _check_interrupted_installs(project, environment)
        yield from _check_module_collisions(project)
        yield from _check_editable_sources(project, wheels)
        yield from _check_project_install(project, environment)


def _check_wheel_compatibility(
    project: PythonProject, environment: Environment, wheels: list[Distribution]
) -> Iterator[Finding]:
    reasons = {
        wheel.name: reason
        for wheel in wheels
        if (reason := _explain_incompatibility(wheel, environment))
    }
    if not reasons:
        return
    first_name, first_reason = next(iter(reasons.items()))
    if "requires Python" in first_reason:
        fix = fixes.build_recreate_fix(project, environment)
    else:
        fix = fixes.build_reinstall_fix(project, [*reasons])
    yield project.create_finding(
        "foreign-package",
        f"{format_names(reasons)} cannot run on {environment}: {first_reason}.",
        fix,
        evidence=[f"{environment.packages[name]}: {reason}" for name, reason in reasons.items()],
        location=project.find_requirement(first_name),
        matches_log=project.is_package_in_log(reasons),
    )


def _explain_incompatibility(package: Distribution, environment: Environment) -> str:
    tags = [tag.split("-") for tag in package.tags if tag.count("-") == 2]
    minor = environment.minor_version
    if tags and not any(_matches_platform(tag[2]) for tag in tags) and package.has_compiled_code:
        return f"it was built for the platform {tags[0][2]}"
    if not environment.version:
        return ""
    abi_minors = {match[1] for tag in tags if (match := re.match(r"cp3(\d+)", tag[1]))}
    if abi_minors and minor[2:] not in abi_minors and package.has_compiled_code:
        return f"it was built for Python 3.{min(abi_minors)}"
    # uv ignores the upper bound of Requires-Python, so only the lower bound is checked.
    required = parse_pep440_constraint(package.get_header("Requires-Python"))
    available = parse_pep440_constraint(f"<{minor}.999")
    if required and available and not required.overlaps_constraint(available):
        return f"it requires Python {required}"
    return ""


def _matches_platform(tag: str) -> bool:
    system = _PLATFORM_TAGS.get(sys.platform)
    if tag == "any" or system is None:
        return True
    targets = {architecture for name, architecture in _ARCHITECTURES.items() if name in tag}
    # macOS and Windows often emulate another architecture.
    actual = _ARCHITECTURES.get(platform.machine().lower()) if system == "linux" else None
    return system in tag and (not targets or not actual or actual in targets)


def _check_missing_files(project: PythonProject, wheels: list[Distribution]) -> Iterator[Finding]:
    if missing := {wheel.name: paths for wheel in wheels if (paths := wheel.list_missing_files())}:
        yield project.create_finding(
            "package-damaged",
            f"{format_subject(missing, 'is', 'are')} recorded as installed, but files are missing.",
            fixes.build_reinstall_fix(project, [*missing]),
            is_error=any(path.count("/") < 2 for paths in missing.values() for path in paths),
            evidence=[f"{name} is missing {paths[0]}" for name, paths in missing.items()],
            matches_log=project.is_package_in_log(missing),
        )


def _check_duplicates(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    installed = environment.distributions if environment.is_venv else []
    wheels = [package for package in installed if package.metadata_path.suffix == ".dist-info"]
    counts = Counter((wheel.name, wheel.site_directory) for wheel in wheels)
    if duplicates := [wheel for wheel in wheels if counts[wheel.name, wheel.site_directory] > 1]:
        names = [wheel.name for wheel in duplicates]
        yield project.create_finding(
            "package-duplicated",
            f"{format_subject(names, 'is', 'are')} installed twice, so two versions are mixed.",
            fixes.build_recreate_fix(project, environment),
            evidence=[project.host.format_path(wheel.metadata_path) for wheel in duplicates],
            matches_log=project.is_package_in_log(names),
        )


def _check_interrupted_installs(
    project: PythonProject, environment: Environment
) -> Iterator[Finding]:
    for site in environment.site_directories[:1] if environment.is_isolated else ():
        if names := [name for name in list_directory(site) if name.startswith("~")]:
            path = project.host.format_path(site)
            yield project.create_finding(
                "install-interrupted",
                f"An interrupted install did not remove {format_names(names)}.",
                Fix(f"Delete the entries that start with `~` in `{path}`, and install again."),
            )


def _check_module_collisions(project: PythonProject) -> Iterator[Finding]:
    for name, collision in load_package_data().module_collisions.items():
        if not (package := project.packages.get(name)):
            continue
        module, expected = collision["module"], collision["expected"]
        matches_log = bool(project.log.find_match(rf"""["'/\\]{module}["'./\\]"""))
        if matches_log or expected in project.resolution.packages:
            install = fixes.build_pip_command(project)
            uninstall = ["uninstall" if argument == "install" else argument for argument in install]
            steps = [project.build_step(*uninstall, name)]
            if expected:
                steps.append(project.build_step(*install, "--force-reinstall", expected))
            source = f"`{expected}`" if expected else "the standard library"
            yield project.create_finding(
                "package-collision",
                f"`{package}` installs a module `{module}` that replaces the one from {source}.",
                project.host.build_fix(
                    f"Uninstall `{name}`, and remove it from the requirements.", *steps
                ),
                location=project.find_requirement(name),
                matches_log=matches_log,
            )


def _check_editable_sources(
    project: PythonProject, wheels: list[Distribution]
) -> Iterator[Finding]:
    for wheel in wheels:
        source, is_editable = wheel.origin or (None, False)
        if source and is_editable and not source.is_dir():
            yield project.create_finding(
                "editable-gone",
                f"`{wheel.name}` is an editable install of `{source}`, which no longer exists.",
                fixes.build_recreate_fix(project, project.environment),
                matches_log=project.is_package_in_log([wheel.name]),
            )


def _check_project_install(project: PythonProject, environment: Environment) -> Iterator[Finding]:
    """Check that importing the project loads this checkout."""
    config, name, module = project.config, project.config.name, project.config.module_name
    is_src_layout = module in _list_module_names([project.host.root / config.directory / "src"])
    if not (package := environment.packages.get(name)):
        is_on_path = module in environment.modules or "PYTHONPATH" in project.host.environ
        is_on_path = is_on_path or "pythonpath" in str(config.get_tool_settings("pytest"))
        if config.is_package and is_src_layout and environment.is_isolated and not is_on_path:
            message = f"`{name}` itself is not installed, so `import {module}` fails."
            yield project.create_finding(
                "project-not-installed", message, fixes.build_editable_fix(project)
            )
        return
    source, is_editable = package.origin or (None, False)
    if source and is_editable and not _is_in_checkout(project, source):
        code = "editable-elsewhere"
        message = f"`{name}` is an editable install of `{source}`, not of this checkout."
        evidence = (
            "Edits here have no effect." if source.is_dir() else "That directory was deleted."
        )
    elif not is_editable and (path := _find_changed_file(project, package, is_src_layout)):
        code, evidence = "project-copy-stale", f"{path} differs from the installed file"
        message = f"`{package}` is installed as a copy, which differs from this checkout."
    else:
        if is_editable and environment.is_venv:
            yield from _check_editable_install(project, environment, package, is_src_layout)
        return
    fix, matches_log = fixes.build_editable_fix(project), project.is_package_in_log([name, module])
    yield project.create_finding(code, message, fix, evidence=[evidence], matches_log=matches_log)


def _list_module_names(directories: Iterable[Path]) -> set[str]:
    return {name.removesuffix(".py") for path in directories for name in list_directory(path)}


def _is_in_checkout(project: PythonProject, source: Path) -> bool:
    """Another clone can be under the root too, but its files are not in `host.files`."""
    source, root = source.resolve(), project.host.root
    if source == root / project.directory or not source.is_relative_to(root):
        return source == root / project.directory
    prefix = f"{source.relative_to(root).as_posix()}/".removeprefix("./")
    return any(path.startswith(prefix) for path in load_source_index(project.host).paths)


def _find_changed_file(project: PythonProject, package: Distribution, is_src_layout: bool) -> str:
    host, site, module = project.host, package.site_directory, project.config.module_name
    prefix = project.config.path_prefix + ("src/" if is_src_layout else "")
    if not (site / module).is_dir() or site.is_relative_to(host.root / prefix / module):
        return ""
    for path in host.files:
        is_source = path.startswith(f"{prefix}{module}/") and path.endswith(".py")
        is_packaged = is_source and "/test" not in path and "version" not in path
        if is_packaged and host.read_bytes(path) != host.read_bytes(site / path[len(prefix) :]):
            return path
    return ""


def _check_editable_install(
    project: PythonProject, environment: Environment, package: Distribution, is_src_layout: bool
) -> Iterator[Finding]:
    """An editable install tracks changes to the code, but not to the layout or the entry points."""
    programs = {name.removesuffix(".exe") for name in list_directory(environment.executable.parent)}
    module, directories = project.config.module_name, package.list_pth_directories()
    modules = _list_module_names(directories)
    if directories and module not in modules and (is_src_layout or not modules):
        detail = f"points to `{project.host.format_path(directories[0])}`"
        pattern = f"named '{module}"
    elif commands := [name for name in project.config.pyproject.commands if name not in programs]:
        detail, pattern = f"is missing {format_names(commands)}", "not found"
    else:
        return
    message = f"The editable install of `{package.name}` is older than this checkout: it {detail}."
    fix = fixes.build_editable_fix(project)
    yield project.create_finding("editable-stale", message, fix, log_pattern=pattern)


CHECKS = (_check_installs,)
