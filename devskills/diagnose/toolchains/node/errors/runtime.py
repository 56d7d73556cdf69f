"""Explain errors from Node itself: its version, its module systems and its heap limit."""

import re
from collections.abc import Iterator

from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchains.node.fixes import build_node_switch_fix
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.semver import excludes_version, parse_major, parse_version
from devskills.diagnose.toolchains.node.tables import load_table
from devskills.diagnose.toolchains.node.unresolved_imports import PACKAGE_IN_PATH
from devskills.reports.model import Finding, Fix

_REQUIRED_VERSION = (
    r"(?i)(?:requires?|Expected(?: version)?:?|Wanted:|required: \{ node:) ?"
    r"(?:a minimum )?(?:Node(?:\.js)?)? ?"
    r"(?:version )?(?:of )?['\"]?(?P<range>[>^~v]?=? ?\d[\d.x ^|<>=]*)"
)
_REQUIRING_PACKAGE = (
    r"(?:^error |package: '|compatible with your version of node/npm: )(\S+@[\w.-]+)"
)
_INNERMOST_PACKAGE = rf"{PACKAGE_IN_PATH}(?![^\s:]*node_modules)"
_COMMONJS_GLOBAL = r"(?:require|module|exports|__dirname|__filename) is not defined in ES module"
_ESM_SYNTAX = r"Cannot use import statement outside a module|Unexpected token 'export'"


def explain_version(project: NodeProject) -> Iterator[Finding]:
    logged_version = project.log.find_match(r"^Node\.js v([\d.]+)")
    if not (version := project.node_version or (logged_version and logged_version[1])):
        return
    for code, pattern, clause, required_range in _iter_version_errors(project, version):
        message = f"{clause}, but this shell runs {version}."
        fix = build_node_switch_fix(project, required_range)
        yield project.build_finding(code, message, fix, evidence=project.log.quote_line(pattern))
        return


def explain_module_system(project: NodeProject) -> Iterator[Finding]:
    log, node = project.log, f"Node {project.node_version}" if project.node_version else "this Node"
    verb = "sets" if project.root.package.document.get("type") == "module" else "does not set"
    type_clause = f'`{project.root.path}` {verb} `"type": "module"`'
    if evidence := log.quote_line(r"ERR_REQUIRE_ESM|require\(\) of ES Module"):
        subject = _describe_package(project, "The required file", r"ES Module:? \S*?")
        message = f"{subject} is an ES module, which {node} cannot `require()` (`ERR_REQUIRE_ESM`)."
        summary = (
            "Load it with `import()`, pin its last CommonJS release, "
            "or use Node 20.19, 22.12 or later."
        )
    elif evidence := log.quote_line(_COMMONJS_GLOBAL):
        message = f"A CommonJS file is run as an ES module: {type_clause}."
        summary = "Rename the file to `.cjs`, or write it with `import` and `export`."
    elif evidence := log.quote_line(_ESM_SYNTAX):
        message = f"An ES module is run as CommonJS: {type_clause}."
        summary = 'Rename the file to `.mjs`, set `"type": "module"`, or compile it first.'
    elif evidence := log.quote_line(r'Unknown file extension:? "\.[cm]?tsx?"'):
        message = f"TypeScript cannot be run directly by {node}, and {type_clause}."
        summary = "Run it with `tsx`, compile it first, or use Node 22.18 or later."
    elif evidence := log.quote_line(r"ERR_PACKAGE_PATH_NOT_EXPORTED|ERR_UNSUPPORTED_DIR_IMPORT"):
        match = log.find_match(r"(?:subpath|Directory import) '([^']+)'")
        message = f"{_describe_package(project)} does not export `{match[1] if match else '.'}`."
        summary = "Import a file that it exports, or use the version that the importer requires."
    else:
        return
    fix, location = Fix(summary), project.root.locate_key("type")
    yield project.build_finding("module-kind", message, fix, evidence=evidence, location=location)


def explain_memory(project: NodeProject) -> Iterator[Finding]:
    if evidence := project.log.quote_line("JavaScript heap out of memory"):
        step = SetVariable("NODE_OPTIONS", "--max-old-space-size=8192")
        message = "Node ran out of heap memory."
        fix = project.host.build_fix("Raise the heap limit.", step)
        yield project.build_finding("out-of-memory", message, fix, evidence=evidence)


def _iter_version_errors(project: NodeProject, version: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield the code, the matching pattern, the problem, and a Node range that fixes it."""
    log, actual, table = project.log, parse_version(version), load_table("node_releases")
    for group in table["added"]:
        for name, added in group["versions"].items():
            pattern = group["pattern"].format(name=name)
            if actual < parse_version(added) and log.find_match(pattern):
                feature = group["feature"].format(name=name)
                clause = f"{_describe_package(project)} uses {feature}, added in Node {added}"
                major = parse_major(added)  # only even major versions have long-term support
                yield "runtime-too-old", pattern, clause, f">={major + 1 if major % 2 else added}"
    for entry in table["removed"]:
        if actual >= (major := entry["major"],) and log.find_match(entry["pattern"]):
            feature = entry["feature"]
            clause = f"{_describe_package(project)} uses {feature}, removed in Node {major}"
            yield "runtime-too-new", entry["pattern"], clause, str((major - 1) // 2 * 2)
    for line in log.filter_lines(r"node(?:\.js)?\b(?!_)"):
        if match := re.search(_REQUIRED_VERSION, line[:500]):
            required_range = match["range"].strip(" .|")
            if not re.search(r"[<>^~|x]", required_range):
                required_range = f">={required_range}"
            if excludes_version(required_range, version):
                package = log.find_match(_REQUIRING_PACKAGE)
                subject = f"`{package[1]}`" if package else "The failing program"
                clause = f"{subject} requires Node `{required_range}`"
                yield "version-mismatch", re.escape(match[0]), clause, required_range


def _describe_package(project: NodeProject, default: str = "The project", prefix: str = "") -> str:
    """Name the package of the first `node_modules` path that follows the pattern `prefix`."""
    match = project.log.find_match(prefix + _INNERMOST_PACKAGE)
    return str(project.tree.find_nearest_package(match[1]) or f"`{match[1]}`") if match else default
