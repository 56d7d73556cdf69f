"""Errors from code that is incompatible with the interpreter, a package or the system."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from devskills.diagnose.host.packages import build_package_fix, find_system_package
from devskills.diagnose.toolchains.python import fixes
from devskills.diagnose.toolchains.python.errors.tracebacks import (
    find_failing_package,
    find_project_location,
    parse_frames,
)
from devskills.diagnose.toolchains.python.project import PythonProject, describe_requirement
from devskills.diagnose.toolchains.python.sources import load_source_index
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.reports.model import Finding, Fix
from devskills.text import get_parent_directory

_MISSING_NAME = re.compile(
    r"cannot import name '(?P<name>\w+)' from '(?P<source>[\w.]+)'"
    r"|(?<!initialized )module '(?P<module>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
)
_CHANGED_API = (
    r"unexpected keyword argument '\w+'|has been (?:re)?moved|was removed in|no longer supported"
    r"|Descriptors cannot (?:not )?be created directly|APIRemovedInV1|PydanticImportError"
)
_ABI_ERROR = (
    r"numpy\.dtype size changed|compiled using NumPy 1|multiarray failed to import|undefined symbol"
    r"|incompatible architecture|wrong ELF class|invalid ELF header|Symbol not found"
    r"|DLL load failed|GLIBC(?:XX)?_[\d.]+' not found|compiled against API version"
    r"|only supports OpenSSL"
)
# Errors from macOS and from packages that load a library themselves. `ErrorLog` parses the rest.
_LIBRARY_LOOKUP_ERROR = (
    r"Library not loaded: \S*?(lib[\w+-]+)[.\d]*dylib|failed to find (libmagic)"
    r"|no (pq) wrapper available|(?:load library|library called) ['\"]([\w-]+)"
)


def explain_runtime_errors(project: PythonProject) -> Iterator[Finding]:
    incompatibility = (
        _explain_python_version(project)
        or _explain_shared_library(project)
        or _explain_abi_error(project)
        or _explain_api_error(project)
        or _explain_import_failure(project)
    )
    if incompatibility:
        yield incompatibility
    if finding := _explain_startup_error(project):
        yield replace(finding, location=find_project_location(project))
    for script in project.host.find_files("manage.py")[:1]:
        if finding := project.match_signature("django-command", get_parent_directory(script)):
            yield finding


def _explain_startup_error(project: PythonProject) -> Finding | None:
    finding = project.match_signature("startup")
    if not finding and "DJANGO_SETTINGS_MODULE" not in project.host.environ:
        finding = project.match_signature("django-settings")
    if not finding and project.log.find_match(r"No module named '?encodings"):
        message = "Python cannot find its standard library: it was moved, or PYTHONHOME is wrong."
        fix = fixes.build_recreate_fix(project, project.environment)
        return project.create_finding("cannot-start", message, fix)
    return finding


def _explain_python_version(project: PythonProject) -> Finding | None:
    log, python, active = project.log, project.python, project.path_environment
    logged_version = log.find_match(r"/python(3\.\d+)/")  # identifies the interpreter that ran
    if not logged_version and active and active.version.startswith("2."):
        message = f"`python` is {active}, and the code is written for Python 3."
        fix = Fix("Use `python3`, or create a virtual environment with it.")
        finding = project.create_finding("too-old", message, fix, matches_log=True)
        return finding if log.find_match("SyntaxError") else None
    if not logged_version and active and active.version and project.config.manager == "pip":
        python = active
    if not (version := logged_version[1] if logged_version else python and python.minor_version):
        return None
    label = str(python) if python and python.minor_version == version else f"Python {version}"
    minor, data = int(version.partition(".")[2]), load_package_data()
    features = [feature for feature in data.added_features if minor < feature["minor"]]
    features += [feature for feature in data.removed_features if minor >= feature["minor"]]
    for feature in features:
        if match := log.find_match(feature["pattern"]):
            boundary = f"3.{feature['minor']}" if feature["minor"] else "3"
            return _report_version_error(
                project, match.end(), boundary, label, minor < feature["minor"]
            )
    return None


def _report_version_error(
    project: PythonProject, offset: int, boundary: str, actual: str, is_too_old: bool
) -> Finding:
    """Report a feature that Python `boundary` added or removed, in code that ran on `actual`."""
    package = find_failing_package(project, offset)
    subject = f"`{package}`" if package else "The code"
    if is_too_old:
        message = f"{subject} requires Python {boundary} or later, but ran on {actual}."
        summary = f"Recreate the environment with Python {boundary} or later."
    else:
        message = f"{subject} uses a feature that Python {boundary} removed, and ran on {actual}."
        summary = f"{'Upgrade' if package else 'Update'} it, or use a Python before {boundary}."
    requirement = project.find_requirement(package.name) if package else None
    return project.create_finding(
        "too-old" if is_too_old else "too-new",
        message,
        Fix(summary),
        evidence=[project.log.get_line_at(offset)],
        location=requirement or find_project_location(project, offset),
        matches_log=True,
    )


def _explain_shared_library(project: PythonProject) -> Finding | None:
    libraries = [
        (library.position, library.name)
        for library in project.log.missing_libraries
        if library.name.startswith("lib")
    ]
    if match := project.log.find_match(_LIBRARY_LOOKUP_ERROR):
        libraries.append((match.start(), match[match.lastindex or 0]))
    if not libraries:
        return None
    offset, name = min(libraries)
    subject = f"`{package}`" if (package := find_failing_package(project, offset)) else "Python"
    return project.create_finding(
        "library-missing",
        f"{subject} requires the system library `{name}`, which cannot be loaded.",
        build_package_fix(project.host, find_system_package(name), f"`{name}`"),
        evidence=[project.log.get_line_at(offset)],
    )


def _explain_abi_error(project: PythonProject) -> Finding | None:
    if not (match := project.log.find_match(_ABI_ERROR)):
        return None
    line = project.log.get_line_at(match.start())
    package = find_failing_package(project, match.start())
    subject = f"`{package}`" if package else "A compiled module"
    message = f"{subject} was built for another Python, architecture or system library."
    if "numpy" in line.lower():
        numpy = project.packages.get("numpy") or "the installed one"
        message = f"{subject} was compiled for another version of NumPy than `{numpy}`."
        fix = fixes.build_add_fix(project, "numpy<2", f"Upgrade {subject}, or downgrade NumPy.")
    elif "OpenSSL" in line:
        message = "This Python's OpenSSL is too old for urllib3 2."
        summary = "Use a Python with a newer OpenSSL, or an older urllib3."
        fix = fixes.build_add_fix(project, "urllib3<2", summary)
    elif package:
        fix = fixes.build_reinstall_fix(project, [package.name])
    elif "ImportError" in line:
        fix = fixes.build_recreate_fix(project, project.environment)
    else:
        return None
    return project.create_finding("import-abi", message, fix, evidence=[line])


def _explain_api_error(project: PythonProject) -> Finding | None:
    log = project.log
    name_errors = [*_MISSING_NAME.finditer(log.text)]
    match = name_errors[-1] if name_errors else log.find_match(_CHANGED_API)
    if not (project.environment and match):
        return None
    offset, line = match.start(), log.get_line_at(match.start())
    caller = find_failing_package(project, offset)
    if name_errors:
        module, name = match["source"] or match["module"], match["name"] or match["attribute"]
        top_module, detail = module.partition(".")[0], f"has no `{name}` in `{module}`"
        local_modules = load_source_index(project.host).list_modules(project.directory)
        is_shadowed = top_module in sys.stdlib_module_names or top_module in local_modules
        provider = None if is_shadowed else project.find_provider(top_module)
    else:
        words = re.findall(r"[a-z][\w-]+", line.lower())
        provider = caller or next(filter(None, map(project.resolution.packages.get, words)), None)
        detail = "has an incompatible API"
    if not provider or provider.name == project.config.name:
        return None
    if caller is provider:
        stack = (
            project.find_provider(frame.installed_module) for frame in parse_frames(log, offset)
        )
        caller = next((package for package in stack if package and package is not provider), None)
    requirement = project.find_requirement(provider.name)
    subject = f"`{caller}`" if caller else "the code"
    unpinned = f"The project does not pin {provider.name}"
    return project.create_finding(
        "import-api",
        f"The installed `{provider}` {detail}: {subject} was written for another release of it.",
        Fix(f"Pin `{provider.name}` to a release that {subject} supports, or update {subject}."),
        evidence=[line, describe_requirement(requirement) if requirement else unpinned],
        location=requirement or find_project_location(project, offset),
    )


def _explain_import_failure(project: PythonProject) -> Finding | None:
    """An error in a package's module-level code does not depend on the project's code."""
    package = find_failing_package(project)
    frames = takewhile(lambda frame: frame.is_library, parse_frames(project.log))
    is_importing = any(
        frame.is_module_level and not frame.path.endswith("__main__.py") for frame in frames
    )
    if not (package and is_importing) or project.log.find_match("No module named"):
        return None
    errors = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .*", project.log.text)
    return project.create_finding(
        "import-api",
        f"The installed `{package}` raises an error on import.",
        Fix("Install what the error requires, or a release that supports this environment."),
        evidence=[line[:300] for line in errors[-1:]],
        location=project.find_requirement(package.name),
    )
