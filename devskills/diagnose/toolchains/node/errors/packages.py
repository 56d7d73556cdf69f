"""Explain errors from installed packages and from the project's scripts."""

from collections.abc import Iterator

from devskills.diagnose.host.packages import build_package_fix, find_system_package
from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.toolchains.node.dependency_tree import InstalledPackage
from devskills.diagnose.toolchains.node.fixes import build_rebuild_fix
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.semver import excludes_version, parse_major
from devskills.diagnose.toolchains.node.tables import load_table
from devskills.diagnose.toolchains.node.unresolved_imports import (
    PACKAGE_IN_PATH,
    parse_package_name,
)
from devskills.reports.model import Finding, Fix

_MISSING_EXPORT_PATTERNS = (
    r"requested module '(?P<module>[^']+)' does not provide an export named '(?P<export>\w+)'",
    r"""Module '"(?P<module>[^"]+)"' has no exported member (?:named )?'(?P<export>\w+)'""",
    r"'(?P<export>\w+)'.* (?:is not exported from|was not found in) '(?P<module>[^']+)'",
)
_THROWN_IN_PACKAGE = rf"^\S*{PACKAGE_IN_PATH}(?!\S*node_modules)\S*:\d+$"
_ADDON_IN_PATH = rf"{PACKAGE_IN_PATH}[/\\](?:(?!node_modules)\S)*\.node\b"
_ADDON_ERROR = r"NODE_MODULE_VERSION \d+|invalid ELF header|did not self-register|ERR_DLOPEN_FAILED"
_INSTALL_SCRIPT_ERROR = r"(Electron|esbuild):? [fF]ailed to install correctly"
_MANIFEST_ERROR = (
    r"ENOENT.*package\.json|NO_(?:IMPORTER_MANIFEST|PKG_MANIFEST)|find a package\.json"
)


def explain_missing_step(project: NodeProject) -> Iterator[Finding]:
    # Playwright for Python prints the same errors, so require installed Node packages.
    has_packages = project.tree.packages or project.uses_pnp
    for step in load_table("packages")["setup_step"] if has_packages else ():
        if evidence := project.log.quote_line(step["pattern"]):
            command = step["command"]
            fix = project.build_fix(f"Run `{command}`.", f"{project.manager.exec_args} {command}")
            yield project.build_finding("step-missing", step["message"], fix, evidence=evidence)
    if match := project.log.find_match(_INSTALL_SCRIPT_ERROR):
        cause, fix = build_rebuild_fix(project, name := match[1].lower())
        message = f"The install script of `{name}` did not finish{cause}."
        evidence = project.log.quote_line(_INSTALL_SCRIPT_ERROR)
        yield project.build_finding("step-missing", message, fix, evidence=evidence)


def explain_breaking_release(project: NodeProject) -> Iterator[Finding]:
    for installed, pattern, change, pin_target in _iter_breaking_releases(project):
        dependency = project.find_dependency(installed.name)
        yield project.build_finding(
            "package-release",
            f"{installed} is installed, which {change}."
            + (f" It is declared as `{dependency.requirement.spec}`." if dependency else ""),
            Fix(f"Pin `{installed.name}` to {pin_target}, or migrate the project to this version."),
            evidence=project.log.quote_line(pattern),
            location=project.locate_dependency(installed.name),
        )
        return


def explain_runtime_peer_conflict(project: NodeProject) -> Iterator[Finding]:
    """Report an unsupported version of a peer of the package that threw the exception."""
    match = project.log.find_match(_THROWN_IN_PACKAGE)
    for dependent in project.tree.find_packages(match[1]) if match else ():
        for name, peer_range in dependent.package.get_section("peerDependencies").items():
            peer = project.tree.resolve_package(dependent.directory, name)
            if peer and excludes_version(peer_range, peer.version):
                yield project.build_finding(
                    "peer-conflict",
                    f"{dependent} failed. It requires the peer `{name}` `{peer_range}`, "
                    f"but resolves {peer.version}.",
                    Fix(f"Choose compatible versions of `{dependent.name}` and `{name}`."),
                    location=project.locate_dependency(name),
                )
                return


def explain_addon(project: NodeProject) -> Iterator[Finding]:
    log = project.log
    if (evidence := log.quote_line(_ADDON_ERROR)) and (match := log.find_match(_ADDON_IN_PATH)):
        name = match[1].replace("\\", "/")
        abis = [match[1] for match in log.iter_matches(r"NODE_MODULE_VERSION (\d+)")]
        detail = f": it has `NODE_MODULE_VERSION` {abis[0]}, not {abis[1]}" if abis[1:] else ""
        fix = build_rebuild_fix(project, name)[1]
        if project.tree.find_packages("electron"):
            fix = Fix(
                "Rebuild it for the runtime that loads it, with `electron-rebuild` for Electron."
            )
        message = f"`{name}` was compiled for another Node version or platform{detail}."
        location = project.locate_dependency(name)
        yield project.build_finding("addon-abi", message, fix, evidence=evidence, location=location)
    elif log.missing_libraries and log.find_match("ERR_DLOPEN"):
        library = log.missing_libraries[0]
        yield project.build_finding(
            "addon-library",
            f"A native addon requires the system library `{library.path}`, which is not installed.",
            build_package_fix(project.host, find_system_package(library.path), f"`{library.path}`"),
            evidence=library.text,
            explains=["toolchain.library-missing"],
        )


def explain_script(project: NodeProject) -> Iterator[Finding]:
    log, manager = project.log, project.manager
    member = project.find_owning_member(project.host.start_directory)
    if match := log.find_match(r"[mM]issing script: \"?([\w:.-]+)|find a script named \"([^\"]+)"):
        name = match[1] or match[2]
        fix = Fix("Add the script.")
        if owner := next((other for other in project.members if name in other.scripts), None):
            summary = f"Run it in `{owner.directory or '.'}`."
            fix = project.build_fix(summary, "run", name, member=owner)
        elif member.scripts:
            fix = Fix(f"Run one of its scripts: {format_names(member.scripts, 10)}.")
        message, location = f"`{member.path}` has no script `{name}`.", member.locate_key("scripts")
        yield project.build_finding("script-missing", message, fix, location=location)
    elif evidence := log.quote_line(_MANIFEST_ERROR):
        manifest = f"`{project.root.path}`" if project.root.package.text else "the project"
        message = "The command was run in a directory with no `package.json`."
        fix = Fix(f"Run it in the directory of {manifest}.")
        yield project.build_finding("wrong-folder", message, fix, evidence=evidence)
    for command in sorted(log.missing_commands):
        if project.find_command_path(member, command) and not project.host.find_program(command):
            message = f"`{command}` is in `node_modules/.bin`, which only scripts have on PATH."
            summary = f"Run it through {manager.name}."
            fix = project.build_fix(summary, manager.exec_args, command, member=member)
            yield project.build_finding("command-local", message, fix)


def explain_duplicate(project: NodeProject) -> Iterator[Finding]:
    for name, pattern in load_table("packages")["singletons"].items():
        if not project.log.find_match(pattern):
            continue
        directories = (installed.directory for _, installed in project.installed_dependencies)
        resolved = (project.tree.resolve_package(directory, name) for directory in directories)
        packages = filter(None, (*project.tree.find_packages(name), *resolved))
        copies = {package.directory: package for package in packages}
        if len(copies) > 1:
            lines = (f"{copy} in {project.format_path(path)}" for path, copy in copies.items())
            yield project.build_finding(
                "duplicate",
                f"{len(copies)} copies of `{name}` are installed, but it must be a singleton.",
                project.build_fix("Deduplicate the package.", "dedupe"),
                evidence=format_evidence(lines),
                location=project.locate_dependency(name),
            )


def _iter_breaking_releases(
    project: NodeProject,
) -> Iterator[tuple[InstalledPackage, str, str, str]]:
    """Yield the package, the matching pattern, the breaking change, and the release to pin."""
    log = project.log
    for entry in load_table("packages")["breaking_release"]:
        installed = project.tree.find_nearest_package(entry["name"])
        major, pattern = entry["major"], entry["pattern"]
        if installed and parse_major(installed.version) >= major and log.find_match(pattern):
            yield installed, pattern, entry["change"], f"version {major - 1}"
    for pattern in _MISSING_EXPORT_PATTERNS:
        match = log.find_match(pattern)
        name = match and parse_package_name(match["module"])
        if match and (installed := project.tree.find_nearest_package(name or "")):
            yield installed, pattern, f"has no export `{match['export']}`", "a release that has it"
