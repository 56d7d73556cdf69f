"""Check package.json: its syntax, the consistency of its dependencies, and its scripts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host import join_path
from devskills.diagnose.messages import format_evidence
from devskills.diagnose.toolchains.node.fixes import INSTALL_SYMPTOMS, build_add_fix, build_peer_fix
from devskills.diagnose.toolchains.node.package_managers import NPM, PNPM, YARN
from devskills.diagnose.toolchains.node.project import Dependency, NodeProject
from devskills.diagnose.toolchains.node.semver import excludes_version, parse_major
from devskills.diagnose.toolchains.node.tables import find_command_package
from devskills.reports.model import Finding, Fix, Location

_PARSE_ERROR = (
    r"EJSONPARSE|JSON\.parse|in JSON at|valid JSON|INVALID_PACKAGE_CONFIG|LOCKFILE|YAML|lockfile"
)
_PEER_ERROR = r"ERESOLVE (?:unable|could not)|[iI]ncompatible|mismatch"
_SKEW_ERROR = r"exact same version|version mismatch|don't match"
_SHELL_ERROR = r"not found|not recogni[sz]ed|Illegal option|ERR_OSSL"
# Two packages, and the first major version in which their versions must be equal.
_SAME_VERSION_PACKAGES = (
    ("react", "react-dom", 19),
    ("vue", "vue-template-compiler", 2),
    ("prisma", "@prisma/client", 2),
)
_UNSUPPORTED_PROTOCOLS = frozendict(
    {NPM: ("workspace", "catalog", "link", "patch", "portal"), YARN: ("workspace", "catalog")}
)
_PATCH_NAME = r"((?:@[\w.-]+\+)?\w[\w.-]*)\+(\d[\w.-]*?)(?:\+.*|\.dev)?\.patch$"
_COMMON_SCRIPTS = ("start", "dev", "build", "test", "serve", "prepare", "postinstall")
_COMMAND_NAME = r"(?:^|&&|\|\||[;|&])\s*(?:cross-env\s+)?(?:\w+=\S*\s+)*([\w.-]+)(?=\s|$)"
_COMMAND_START = r"(?:^|&&?|;|\|\|)\s*"
_CMD_SYNTAX = (
    r"((?i:set) \"?\w+=[^&\s]*|(?:\.|node_modules)\\[\w.]\S*"
    r"|(?:xcopy|rmdir|rd|del) (?:\S+ )*/[a-zA-Z]\b)"
)
_POSIX_SYNTAX = r"((?:export )?\w+=\S*|rm -\w+|\./\S+)"
_BASH_SYNTAX = r"(source \S+|\[\[ |set -\w*o pipefail)"


def check_syntax(project: NodeProject) -> Iterator[Finding]:
    _ = project.lock, project.config  # loading these populates parse_errors
    for path, error in list(project.reader.parse_errors.items()):
        fix = Fix(f"Correct `{path}`, or restore it from git.")
        if path.rpartition("/")[2] == project.lockfile_name and "conflict" in str(error):
            summary = f"Let {project.manager.name} resolve the merge conflict."
            fix = project.build_fix(summary, project.manager.install_args)
        yield project.build_finding(
            "malformed-file",
            f"`{path}` cannot be read: {error}.",
            fix,
            location=None if Path(path).is_absolute() else Location(path, error.line),
            explains=("node.lock-outdated", "node.not-installed", "node.dependency-unavailable"),
            matches_log=bool(project.log.find_match(_PARSE_ERROR)),
        )


def check_local_dependencies(project: NodeProject) -> Iterator[Finding]:
    for dependency in project.dependencies:
        name, requirement = dependency.name, dependency.requirement
        if name in project.overridden_names or requirement.is_optional:
            continue
        if explanation := _explain_unavailable_dependency(project, dependency):
            cause, fix_summary = explanation
            yield project.build_finding(
                "dependency-unavailable",
                f"`{name}` is declared as `{requirement.spec}`, but {cause}.",
                Fix(fix_summary),
                location=dependency.location,
                explains=("node.lock-outdated", *INSTALL_SYMPTOMS),
                matches_log=project.is_logged(name) or "EUNSUPPORTEDPROTOCOL" in project.log.text,
            )
            return


def check_peers(project: NodeProject) -> Iterator[Finding]:
    """Only npm fails an install on a peer conflict. Other managers warn."""
    is_disabled = any(map(project.config.match_setting, ("legacy-peer-deps", "force")))
    if project.manager is not NPM or is_disabled:
        return
    if conflicts := list(_iter_peer_conflicts(project)):
        dependent, peer, description = conflicts[0]
        lines = (f"{left.location} and {right.location}: {text}" for left, right, text in conflicts)
        yield project.build_finding(
            "peer-conflict",
            f"{description}: this peer conflict fails `npm install` with `ERESOLVE`.",
            build_peer_fix(project, dependent.name, peer.name),
            is_error=False,
            evidence=format_evidence(lines),
            location=dependent.location,
            matches_log=bool(project.log.find_match(_PEER_ERROR)),
        )


def check_version_skew(project: NodeProject) -> Iterator[Finding]:
    for first_name, second_name, min_major in _SAME_VERSION_PACKAGES:
        primary, secondary = map(project.find_dependency, (first_name, second_name))
        if not (primary and secondary and primary.member is secondary.member):
            continue
        first, second = map(project.resolve_dependency, (primary, secondary))
        if not (first and second and first.version != second.version):
            continue
        if parse_major(first.version) == parse_major(second.version) >= min_major:
            args = project.manager.add_args, f"{second_name}@{first.version}"
            yield project.build_finding(
                "version-skew",
                f"{first} and {second} are installed, but their versions must be equal.",
                project.build_fix("Use the same version of both.", *args, member=secondary.member),
                is_error=False,
                location=secondary.location,
                explains=("node.peer-conflict",),
                matches_log=bool(project.log.find_match(_SKEW_ERROR)),
            )


def check_patches(project: NodeProject) -> Iterator[Finding]:
    """patch-package names each file `PACKAGE+VERSION.patch`."""
    if not project.find_dependency("patch-package"):
        return
    directory = join_path(project.directory, "patches")
    for name in sorted(project.tree.list_directory(project.get_absolute_path(directory))):
        match = re.match(_PATCH_NAME, name)
        installed = match and project.resolve_package(project.root, match[1].replace("+", "/"))
        if match and installed and installed.version != match[2]:
            yield project.build_finding(
                "patch-outdated",
                f"`patches/{name}` targets version {match[2]}, but {installed} is installed.",
                Fix(
                    f"Redo the change and run `patch-package {installed.name}`, or pin {match[2]}."
                ),
                is_error=False,
                location=Location(join_path(directory, name)),
                matches_log="Failed to apply patch" in project.log.text,
            )


def check_script_commands(project: NodeProject) -> Iterator[Finding]:
    """Report scripts that depend on a globally installed package."""
    declared_names = {dependency.name for dependency in project.dependencies}
    if project.uses_pnp or (declared_names and not project.has_install):
        return
    for member, name, script in project.iter_scripts():
        commands = re.findall(_COMMAND_NAME, script)
        if script.startswith("cross-env "):
            commands.append("cross-env")
        for command in commands:
            matches_log = command in project.log.missing_commands
            package = (matches_log or name in _COMMON_SCRIPTS) and find_command_package(command)
            if not package or package in declared_names:
                continue
            if re.search(r"\b(?:cd|install|npm i) ", script.partition(command)[0]):
                continue  # the script installs the command, or runs it in another directory
            if project.find_command_path(member, command) or project.host.find_program(command):
                continue
            declared_names.add(package)
            yield project.build_finding(
                "command-undeclared",
                f"The script `{name}` runs `{command}`, which is neither a dependency nor on PATH.",
                build_add_fix(project, member, package, is_dev=True),
                is_error=False,
                location=member.locate_key("scripts", name),
                matches_log=matches_log,
            )


def check_script_syntax(project: NodeProject) -> Iterator[Finding]:
    """Scripts run in cmd.exe on Windows and in sh otherwise, regardless of the user's shell."""
    config = project.config
    has_custom_shell = config.get_setting("script-shell") or config.match_setting("shell-emulator")
    if has_custom_shell or project.manager not in (NPM, PNPM, YARN):
        return
    patterns = {"a POSIX shell": _POSIX_SYNTAX} if os.name == "nt" else {"Windows": _CMD_SYNTAX}
    if os.path.realpath("/bin/sh").endswith("dash"):
        patterns["bash"] = _BASH_SYNTAX
    for member, name, script in project.iter_scripts():
        matches_log = script in project.log.text and bool(project.log.find_match(_SHELL_ERROR))
        # A script with `||` may have one branch for each operating system.
        if not matches_log and (name not in _COMMON_SCRIPTS or "||" in script):
            continue
        for shell, pattern in patterns.items():
            if match := re.search(_COMMAND_START + pattern, script):
                yield project.build_finding(
                    "script-syntax",
                    f"The script `{name}` is written for {shell}: "
                    f"`{match[1].strip()}` does not work on this host.",
                    Fix("Make it portable: use `cross-env` for variables, and `/` in paths."),
                    is_error=False,
                    location=member.locate_key("scripts", name),
                    matches_log=matches_log,
                )
                return


def _iter_peer_conflicts(project: NodeProject) -> Iterator[tuple[Dependency, Dependency, str]]:
    packages = {
        (dependency.member.directory, dependency.name): (dependency, installed)
        for dependency, installed in project.installed_dependencies
        if dependency.name not in project.overridden_names
    }
    for dependency, dependent in packages.values():
        for name, peer_range in dependent.package.get_section("peerDependencies").items():
            if dependent.is_linked or (dependency.member.directory, name) not in packages:
                continue
            peer_dependency, peer = packages[dependency.member.directory, name]
            if excludes_version(peer_range, peer.version):
                text = f"{dependent} requires `{name}` `{peer_range}`"
                yield dependency, peer_dependency, f"{text}, but {peer.version} is installed"


def _explain_unavailable_dependency(
    project: NodeProject, dependency: Dependency
) -> tuple[str, str] | None:
    """Return the cause and the fix summary, if the spec of `dependency` cannot be resolved."""
    protocol, _, target = dependency.requirement.spec.partition(":")
    is_unsupported = target and protocol in _UNSUPPORTED_PROTOCOLS.get(project.manager, ())
    if is_unsupported and (project.lockfile_name or not project.has_install):
        cause = f"this project's {project.manager.name} does not support that protocol"
        return cause, "Install with the project's intended manager: pnpm, or Yarn 2 and later."
    if protocol == "catalog" and project.manager is PNPM:
        return "that catalog has no such entry", "Add it to the catalog in `pnpm-workspace.yaml`."
    is_by_name = protocol == "workspace" and not re.search(r"[/@]|^\.", target)
    is_workspace = dependency.name in project.workspace_names
    if is_by_name and not is_workspace and not project.resolve_dependency(dependency):
        summary = "Correct the name, or list its directory as a workspace."
        return "no workspace has that name", summary
    is_path = protocol in ("file", "portal") and not target.startswith("~")
    if is_path and not project.has_file(target, dependency.member.directory):
        return "that path does not exist", f"Clone or build it at `{target}`, or correct the path."
    return None
