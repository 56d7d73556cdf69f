"""Explain a failed install: a peer conflict, the registry, node-gyp or the package manager."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from devskills.diagnose.messages import find_line_number, format_names
from devskills.diagnose.signatures import match_signatures
from devskills.diagnose.toolchains.node.checks.package_manager import OUTDATED_LOCKFILE_ERROR
from devskills.diagnose.toolchains.node.config import Setting
from devskills.diagnose.toolchains.node.fixes import (
    build_install_fix,
    build_lockfile_fix,
    build_peer_fix,
    build_repair_fix,
)
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.unresolved_imports import PACKAGE_IN_PATH
from devskills.formats.node.package import split_descriptor
from devskills.reports.model import Finding, Fix, FixStep, Location

_SIGNATURES_PATH = Path(__file__).parent.with_name("signatures.toml")
_PEER = r"peer(?:Optional)? (\S+)@\"([^\"]+)\" from (\S+)"
_INSTALL_LOG = r"npm (?:ERR!|error)|ERR_PNPM|yarn install|YN00\d\d|^error "
_REQUEST_LOG = r"request to|GET |network|registry|[aA]uthenticat"
_VERSION_ERROR = r"No matching version found for (\S+?)\.?(?:\s|$)|find any versions for \"([^\"]+)"
_TLS_ERROR = r"SELF_SIGNED_CERT|UNABLE_TO_(?:GET_ISSUER|VERIFY_LEAF)|CERT_HAS_EXPIRED"
_NETWORK_ERROR = r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTCACHED|NO_OFFLINE_"
_ACCESS_ERROR = r"\bE40[134]\b|FETCH_40[134]|ENEEDAUTH|40[134] (?:Unauthorized|Forbidden|Not Found)"
# A pattern, the problem, and the fix summary.
_REGISTRY_ERRORS = (
    (_TLS_ERROR, "has an untrusted certificate", "Set `NODE_EXTRA_CA_CERTS` to your CA file."),
    (_NETWORK_ERROR, "cannot be reached", "Check the network, the VPN and any proxy."),
    (
        _ACCESS_ERROR,
        "denies access to a package, or does not have it",
        "Check the package name, its scope's registry, and your token.",
    ),
)
_NETWORK_KEYS = ("registry", "npm-registry-server", "proxy", "offline", "cafile")
_BUILD_TOOLS = (("make",), ("g++", "clang++", "c++"), ("python3", "python"))
_MANAGER_ERROR = (
    r'configured to use \w+|Use "\w+(?: install)?" for installation|current global version of Yarn'
    r"|EUNSUPPORTEDPROTOCOL|Cannot read properties of null \(reading 'matches'"
)
_CHECKSUM_MISMATCH = r"EINTEGRITY|TARBALL_INTEGRITY|[iI]ntegrity check failed|YN0018"
_PLATFORM_ERROR = (
    r"Unsupported platform for (@?[\w./-]+)@|error (@?[\w./-]+)@\S+ The (?:platform|CPU)"
)


def explain_peers(project: NodeProject) -> Iterator[Finding]:
    log = project.log
    match = log.find_match(rf"Could not resolve dependency:\n.*{_PEER}") or log.find_match(_PEER)
    if not (match and log.find_match("ERESOLVE (?:unable|could not)")):
        return
    peer, peer_range, dependent = match.groups()
    actual, name = log.find_match(r"Found: (\S+)"), split_descriptor(dependent)[0]
    lines = (str(direct) for direct in project.dependencies if direct.name in (name, peer))
    yield project.build_finding(
        "peer-conflict",
        f"`{dependent}` requires the peer `{peer}` `{peer_range}`, but the project resolves "
        f"`{actual[1] if actual else 'another version'}` (`ERESOLVE`).",
        build_peer_fix(project, name, peer),
        evidence="\n".join(lines),
        location=project.locate_dependency(name),
    )


def explain_registry(project: NodeProject) -> Iterator[Finding]:
    log = project.log
    if not log.find_match(_INSTALL_LOG):
        return
    if match := log.find_match(_VERSION_ERROR):
        descriptor = match[1] or match[2]
        fix = Fix("Require a published version, or check which registry is configured.")
        location = project.locate_dependency(split_descriptor(descriptor)[0])
        message = f"The registry has no version that matches `{descriptor}`."
        yield project.build_finding("registry", message, fix, evidence=match[0], location=location)
        return
    for pattern, problem, summary in _REGISTRY_ERRORS:
        if log.find_match(pattern) and log.find_match(_REQUEST_LOG):
            yield _build_registry_finding(project, pattern, problem, summary)
            return


def explain_compilation(project: NodeProject) -> Iterator[Finding]:
    log, host = project.log, project.host
    if not (evidence := log.quote_line(r"gyp ERR!|Node Sass does not yet support")):
        return
    match = log.find_match(rf"(?:path|cwd|error) \S*{PACKAGE_IN_PATH}:?(?:\s|$)")
    name = "node-sass" if log.find_match("Node Sass") else match[1] if match else "a native addon"
    missing_tools = [names[0] for names in _BUILD_TOOLS if not any(map(host.find_program, names))]
    if name == "node-sass":
        cause = f"it is no longer maintained, and has no binary for Node {project.node_version}"
        add_step = project.build_step(project.manager.add_args, "-D", "sass")
        remove_step = project.build_step("remove", name)
        fix = host.build_fix("Replace it with `sass`.", remove_step, add_step)
    elif log.find_match("No module named 'distutils'"):
        cause = "its node-gyp requires `distutils`, which Python 3.12 removed"
        step = FixStep(["python3", "-m", "pip", "install", "setuptools"], host.start_directory)
        fix = host.build_fix("Install setuptools, or upgrade to node-gyp 10.", step)
    elif missing_tools or log.find_match(r"find (?:VS|Python)|No Xcode|not found: make"):
        cause = f"node-gyp cannot find {format_names(missing_tools) or 'its build tools'}"
        fix = Fix("Install Python 3 and a C++ toolchain: build-essential, Xcode or Visual Studio.")
    else:
        cause = f"node-gyp failed under Node {project.node_version}"
        fix = Fix(f"Use a release of `{name}` with a binary for this Node, or a Node it supports.")
    message, location = f"`{name}` cannot be compiled: {cause}.", project.locate_dependency(name)
    yield project.build_finding("addon-build", message, fix, evidence=evidence, location=location)


def explain_manager_error(project: NodeProject) -> Iterator[Finding]:
    for finding in islice(_iter_manager_errors(project), 1):
        yield replace(finding, project=project.directory, location=project.root.locate_key())


def _iter_manager_errors(project: NodeProject) -> Iterator[Finding]:
    """Yield a finding for each error in the log, in order of precedence."""
    host, start = project.host, project.host.start_directory
    yield from match_signatures(host, _SIGNATURES_PATH, group="corepack", project=start)
    for evidence, message, fix in _iter_project_errors(project):
        yield project.build_finding("install-failed", message, fix, evidence=evidence)
    yield from match_signatures(host, _SIGNATURES_PATH, group="install")


def _iter_project_errors(project: NodeProject) -> Iterator[tuple[str, str, Fix]]:
    """Yield the evidence, message and fix of the errors whose explanation needs project state."""
    log, name, lockfile = project.log, project.manager.name, project.lockfile_name
    if evidence := log.quote_line(_MANAGER_ERROR):
        match = log.find_match(r"because (\S+package\.json) has")
        if match and "packageManager" not in project.root.package.document:
            message = f"`packageManager` in `{match[1]}`, outside the project, forbids {name}."
            fix = Fix("Remove that field, or set `packageManager` in this project.")
            yield evidence, message, fix
        message = f"The project is installed with {name}, and the command used another manager."
        yield evidence, message, project.build_fix(f"Use {name}.", "install")
    if evidence := log.quote_line(r"can only install with an existing|ERR_PNPM_NO_LOCKFILE"):
        state = f"this project's is `{lockfile}`" if lockfile else "there is none"
        message = f"A frozen install requires its manager's lockfile, and {state}."
        yield evidence, message, build_install_fix(project, f"Install with {name}.")
    if evidence := log.quote_line(OUTDATED_LOCKFILE_ERROR):
        message = f"`{lockfile or 'The lockfile'}` differs from what this {name} would write."
        yield evidence, message, build_lockfile_fix(project)
    if evidence := log.quote_line(_CHECKSUM_MISMATCH):
        source = f"`{lockfile}`" if lockfile else "the lockfile"
        message = f"A download does not match the checksum in {source} (`EINTEGRITY`)."
        summary = "Restore the lockfile from git and clear the cache."
        summary += " If the error persists, find out why the package changed."
        yield evidence, message, Fix(summary)
    if match := log.find_match(_PLATFORM_ERROR):
        message = f"`{match[1] or match[2]}` is required, but does not support {project.platform}."
        fix = Fix("Move it to `optionalDependencies`, or remove it.")
        yield log.quote_line(_PLATFORM_ERROR), message, fix
    if evidence := log.quote_line(r"UNEXPECTED_STORE|MODULES_BREAKING_CHANGE"):
        message = "`node_modules` was created with another version or store of pnpm."
        yield evidence, message, build_repair_fix(project)


def _build_registry_finding(
    project: NodeProject, pattern: str, problem: str, summary: str
) -> Finding:
    """Name the setting or the lockfile line that selected the registry, if there is one."""
    log, config = project.log, project.config
    match = log.find_match(r"(?:request to|GET|error) \"?\w+://(?:[^/\s]*@)?([\w.:-]+)")
    message = f"The registry at `{match[1]}` {problem}." if match else f"The registry {problem}."
    settings = [setting for setting in config.settings if setting.key.endswith(_NETWORK_KEYS)]
    if pattern == _ACCESS_ERROR:
        settings += [setting for setting in config.settings if "_auth" in setting.key]
    location = None
    if causes := [setting for setting in settings if _is_implicated(setting, project, pattern)]:
        location = causes[0].location
        message += f" `{causes[0].origin}` sets `{causes[0].key}`."
        summary = f"{config.build_removal_fix(causes[0]).summary} {summary}"
    elif match and project.lockfile_name:
        text = project.host.read_text(project.lockfile_path) or ""
        if line := find_line_number(text, re.escape(f"//{match[1]}/")):
            location = Location(project.lockfile_path, line)
            message += f" `{project.lockfile_name}` contains its URL."
    log_line = log.quote_line(r"request to|GET ") or log.quote_line(pattern)
    evidence = re.sub(r"//[^/\s]*@", "//", log_line)  # removes the URL's credentials
    return project.build_finding(
        "registry", message, Fix(summary), evidence=evidence, location=location
    )


def _is_implicated(setting: Setting, project: NodeProject, pattern: str) -> bool:
    if setting.key.endswith("offline"):
        return setting.key == "offline" and setting.value == "true"
    if "_auth" in setting.key:
        return bool(project.log.find_match(r"E401|FETCH_401|Unauthorized"))
    if setting.key == "cafile":
        return pattern == _TLS_ERROR
    match = re.search(r"//(?:[^/]*@)?([\w.-]+)", setting.value)
    return match is not None and (setting.key.endswith("proxy") or match[1] in project.log.text)
