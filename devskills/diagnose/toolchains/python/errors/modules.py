"""Explain why a module was not found."""

import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from devskills.diagnose.host.filesystem import list_directory
from devskills.diagnose.messages import format_names
from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.errors.tracebacks import (
    find_failing_package,
    find_project_location,
)
from devskills.diagnose.toolchains.python.project import PythonProject, describe_requirement
from devskills.diagnose.toolchains.python.sources import load_source_index
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.reports.model import Finding, Fix, FixStep, Location
from devskills.text import get_parent_directory

# A finding's code, message and fix.
type _Explanation = tuple[str, str, Fix]

_MAX_MODULES = 5
_NAMESPACE_PACKAGES = ("google", "azure")
_MODULE_NOT_FOUND = re.compile(
    r"No module named '?([A-Za-z_][\w.]*\w)|Error loading (psycopg2|MySQLdb) module"
    r"|[Ss]tandard library module '(\w+)'"  # Python 3.15, instead of "No module named"
    r"|(ensurepip) is not\s+available|the (ssl) module in Python is not available"
    r"|No package metadata was found for ([\w.-]+)|The '([\w.-]+)[^']*' distribution was not found"
    r"|Missing optional dependency '(\w+)'|requires \"([\w-]+)\" to be installed"
    r"|(email-validator) is not",
)


def explain_missing_modules(project: PythonProject) -> list[Finding]:
    matches = _MODULE_NOT_FOUND.finditer(project.log.text)
    offsets = {match[match.lastindex or 0]: match.start() for match in matches}
    plugins = load_package_data().pytest_plugins
    offsets |= {name: 0 for name, pattern in plugins.items() if project.log.find_match(pattern)}
    return [
        _explain_module(project, "_ssl" if name == "ssl" else name.replace("-", "_"), offset)
        for name, offset in list(offsets.items())[-_MAX_MODULES:]
        if name != "encodings"
    ]


def _explain_module(project: PythonProject, module: str, offset: int) -> Finding:
    top_module, location = module.partition(".")[0], find_project_location(project, offset)
    importer = find_failing_package(project, offset)
    if finding := _explain_installed_module(project, module, importer):
        return replace(finding, location=location)
    if not _find_uninstalled_requirement(project, module):
        paths = load_source_index(project.host).module_paths
        if top_module not in paths:
            for path in (paths[name] for name in paths if name.lower() == top_module.lower()):
                message = f"`{top_module}` is imported, but `{path}` differs in case."
                fix = Fix("Change the import to match the case of the file name.")
                return project.create_finding("import-case", message, fix, location=location)
        elif top_module not in sys.stdlib_module_names:
            return replace(
                _explain_local_module(project, module, paths[top_module]), location=location
            )
    return explain_uninstalled_module(project, module, location, importer, matches_log=True)


def _explain_installed_module(
    project: PythonProject, module: str, importer: Distribution | None
) -> Finding | None:
    if not (environment := project.environment):
        return None
    top_module, name = module.partition(".")[0], canonicalize_name(module)
    package = environment.packages.get(name)
    if package and not package.origin and project.log.find_match(re.escape(f"named '{module}'")):
        modules = sorted(provided for provided in package.modules if provided[0] != "_")
        if modules and top_module not in modules:
            actual = format_names(modules)
            message = f"`{package}` is installed, but its module is {actual}, not `{module}`."
            fix = Fix("Import it by that name, or pin a release that has the imported name.")
            return project.create_finding("import-misnamed", message, fix)
    is_local = top_module in load_source_index(project.host).module_paths
    is_generic = top_module in load_package_data().generic_modules
    is_installed = package or (top_module in environment.modules and not (is_local and is_generic))
    if not is_installed or any(
        requirement.name == name for requirement in _list_uninstalled(project)
    ):
        return None
    if module == top_module:
        return _explain_wrong_interpreter(project, environment, module)
    if top_module in _NAMESPACE_PACKAGES or not (provider := environment.find_provider(top_module)):
        return None
    fix = Fix(f"Pin a release of `{provider.name}` that has it, or update the import.")
    if importer is provider:
        fix = fixes.build_reinstall_fix(project, [provider.name])
    requirement = project.find_requirement(provider.name)
    evidence = [describe_requirement(requirement)] if requirement else []
    if importer:
        evidence.append(f"{importer} imports it")
    message = f"The installed `{provider}` has no module `{module}`."
    return project.create_finding("import-submodule", message, fix, evidence=evidence)


def _explain_wrong_interpreter(
    project: PythonProject, environment: Environment, module: str
) -> Finding:
    fix = Fix("Run it with `python -m`, or select this interpreter in your editor or notebook.")
    if not environment.has_same_prefix(project.path_environment):
        fix = fixes.build_activate_fix(project, environment)
    match = project.log.find_match(r"""([^\s"']+)[/\\](?:site|dist)-packages""")
    other_path = match[1] if match and str(environment.prefix) not in match[1] else ""
    return project.create_finding(
        "import-elsewhere",
        f"`{module}` is installed for {environment}, so the failed command ran another Python.",
        fix,
        evidence=[f"The log shows `{other_path}`"] if other_path else [],
    )


def _explain_local_module(project: PythonProject, module: str, path: str) -> Finding:
    host, config, parent = project.host, project.config, get_parent_directory(path)
    target = host.root.joinpath(path, *module.split(".")[1:])
    if "." in module and not (target.exists() or Path(f"{target}.py").exists()):
        stem = f"{module.rpartition('.')[2]}."
        artifacts = (name for name in list_directory(target.parent) if name.startswith(stem))
        extensions = [name for name in artifacts if name.endswith((".so", ".pyd"))]
        return project.create_finding(
            "import-unbuilt",
            f"`{path}` has no `{module}`: it is generated, compiled, misspelled or not committed.",
            fixes.build_editable_fix(project)
            if config.is_package
            else Fix("Generate or restore it."),
            evidence=[f"`{name}` was built for another Python" for name in extensions],
        )
    is_packaged = (config.name or config.is_package) and parent in config.source_roots
    if is_packaged and project.isolated_environment:
        fix = fixes.build_editable_fix(project)
    else:
        summary = (
            f"Run it with `python -m` from `{parent or '.'}`, or add that directory to PYTHONPATH."
        )
        fix = host.build_fix(summary, SetVariable("PYTHONPATH", str(host.root / parent)))
    message = f"`{module}` is the project's `{path}`, but `{parent or '.'}` is not on `sys.path`."
    evidence = ["PYTHONSAFEPATH is set"] if host.environ.get("PYTHONSAFEPATH") else []
    return project.create_finding("import-local", message, fix, evidence=evidence)


def explain_uninstalled_module(
    project: PythonProject,
    module: str,
    location: Location | None,
    importer: Distribution | None = None,
    *,
    matches_log: bool,
) -> Finding:
    """Explain a `module` that is neither installed nor in the repository.

    It is imported by the package `importer`, or else by the code at `location`.
    """
    create_finding = partial(project.create_finding, location=location, matches_log=matches_log)
    subject = f"`{importer}`" if importer else f"`{location.path}`" if location else "The code"
    if explanation := _explain_stdlib_module(project, module, subject):
        return create_finding(*explanation)
    if not (requirement := _find_uninstalled_requirement(project, module)):
        return create_finding(*_explain_undeclared_module(project, module, subject))
    code, state = "import-missing", f"is not installed for {project.python_label}"
    if requirement.role is Role.OPTIONAL:
        source = requirement.group or requirement.path
        code, state = "import-optional", f"is declared in `{source}`, and not installed by default"
    return create_finding(
        code,
        f"{_describe_module(module, requirement.name)} {state}.",
        fixes.build_install_fix(project, [requirement]),
        evidence=[describe_requirement(requirement)],
        location=requirement,
    )


def _explain_stdlib_module(
    project: PythonProject, module: str, subject: str
) -> _Explanation | None:
    """Explain a module that some Python versions or builds have. `subject` names its importer."""
    name = module.partition(".")[0]
    python = project.python
    label = project.python_label
    data = load_package_data()
    if library := data.optional_modules.get(name):
        suffix = "" if library.startswith("python") else ", then rebuild or reinstall Python"
        fix = Fix(f"Install `{library}` (its name on Debian and Ubuntu){suffix}.")
        return "interpreter-incomplete", f"{label} was installed without `{name}`.", fix
    removal = data.removed_modules.get(name)
    if removal and (not python or python.is_at_least(removal["minor"])):
        version = f"3.{removal['minor']}" if removal["minor"] else "3"
        summary = f"Update {subject}, or use a Python before {version}"
        fix = Fix(f"{summary}.")
        if backport := removal["backport"]:
            fix = fixes.build_add_fix(project, backport, f"{summary}, or add `{backport}`.")
        message = f"{subject} imports `{name}`, which Python {version} removed; this is {label}."
        return "import-removed", message, fix
    if minor := data.added_modules.get(name):
        message = f"{subject} imports `{name}`, which Python 3.{minor} added; this is {label}."
        return "too-old", message, Fix(f"Recreate the environment with Python 3.{minor} or later.")
    if name in sys.stdlib_module_names and not removal:
        message = f"`{module}` is not in the standard library of {label} on this platform."
        return "import-platform", message, Fix("Run the project on a platform that it supports.")
    if name == "pip":
        step = FixStep((str(python.executable if python else "python3"), "-m", "ensurepip"))
        is_safe = fixes.is_repository_venv(project, python)
        fix = project.host.build_fix("Install pip.", step, is_safe=is_safe)
        return "pip-missing", f"pip is not installed for {label}.", fix
    return None


def _explain_undeclared_module(project: PythonProject, module: str, subject: str) -> _Explanation:
    for unmet in project.resolution.missing:
        if _could_provide(unmet.requirement.name, module):
            message = f"{_describe_module(module, unmet.requirement.name)} is not installed."
            return "import-missing", message, fixes.build_install_fix(project)
    name, is_known = _infer_distribution(module)
    summary = f"Add `{name}`." if is_known else f"Verify that `{name}` is the package, and add it."
    fix = fixes.build_add_fix(project, name, summary)
    if module == "pkg_resources":
        installed = project.packages.get("setuptools")
        state = f"{installed} no longer has" if installed else "requires setuptools to be installed"
        return "import-removed", f"{subject} imports `pkg_resources`, which {state}.", fix
    is_project_uninstalled = project.config.requirements and not project.resolution.packages
    code = "import-missing" if is_project_uninstalled and not is_known else "import-undeclared"
    source = f"It is provided by `{name}`, which" if is_known else "It"
    return code, f"{subject} imports `{module}`. {source} is neither installed nor declared.", fix


def _describe_module(module: str, package: str) -> str:
    has_same_name = canonicalize_name(module) == package
    return f"`{module}`" if has_same_name else f"`{module}` is provided by `{package}`, which"


def _infer_distribution(module: str) -> tuple[str, bool]:
    """Return the name of the distribution for `module`, and whether `packages.toml` confirms it."""
    parts, distributions = module.split("."), load_package_data().distributions
    known_name = distributions.get(".".join(parts[:2])) or distributions.get(parts[0])
    inferred_name = "-".join(parts[:3]) if parts[0] in _NAMESPACE_PACKAGES else parts[0]
    return known_name or inferred_name.strip("_").replace("_", "-"), bool(known_name)


def _could_provide(distribution: str, module: str) -> bool:
    name = canonicalize_name(re.split(r"[<>]", _infer_distribution(module)[0])[0])
    candidates = (name, canonicalize_name(module.partition(".")[0]))
    affixes = r"^(?:python-?|py-?|django-)|-(?:python|py|binary|headless|[cg]pu)\b"
    is_variant = re.sub(affixes, "", distribution) in candidates
    return distribution in candidates or is_variant or distribution.startswith(f"{name}-headless")


def _list_uninstalled(project: PythonProject) -> list[Requirement]:
    return [
        requirement
        for requirement in project.requirements
        if requirement.name not in project.packages
        and requirement.role not in (Role.CONSTRAINT, Role.OVERRIDE)
    ]


def _find_uninstalled_requirement(project: PythonProject, module: str) -> Requirement | None:
    matches = (
        requirement
        for requirement in _list_uninstalled(project)
        if requirement.name == canonicalize_name(module) or _could_provide(requirement.name, module)
    )
    return min(matches, key=lambda requirement: requirement.role.value, default=None)
