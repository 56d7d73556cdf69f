"""Find the Node projects and their workspaces, select those to check, and summarize them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from devskills.diagnose.host import Host, is_within, join_path
from devskills.diagnose.messages import format_names
from devskills.diagnose.toolchains.node.config import FileReader
from devskills.diagnose.toolchains.node.dependency_tree import read_package_directory
from devskills.diagnose.toolchains.node.package_managers import (
    PNPM,
    find_installers,
    find_lockfiles,
)
from devskills.diagnose.toolchains.node.project import Member, NodeProject
from devskills.diagnose.toolchains.node.unresolved_imports import (
    UnresolvedImport,
    find_unresolved_imports,
)
from devskills.formats.documents import get_strings
from devskills.formats.node.package import PackageJson, parse_package_json
from devskills.reports.model import CheckSummary
from devskills.text import format_count, get_parent_directory

_APPLICATION_DIRECTORY = (
    r"(?i)(?:(?:apps|services|packages|src)/)?(?:[^/]*[-_])?"
    r"(?:client|server|front-?end|back-?end|web|webapp|app|api|ui)"
)
_AUXILIARY_DIRECTORY = (
    r"(?:^|/)(?:\.[^/]+|docs?|documentation|website|site|scripts|tools|e2e)(?:/|$)"
)
_NODE_KEYWORDS = r"\b(?:node|node_modules|np[mx]|pnpm|yarn|bun)\b|Node\.js|package\.json"
# More siblings than this are a collection of independent projects, not parts of one application.
_MAX_SIBLING_PROJECTS = 3
_OTHER_MANIFESTS = ("pyproject.toml", "setup.py", "go.mod", "Cargo.toml", "Gemfile", "pom.xml")
_GLOB_PATTERNS = {"**/": "(?:.*/)?", "/**": "(?:/.*)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GLOB_PATTERNS |= {"{": "(?:", ",": "|", "}": ")"}


def find_projects(host: Host) -> list[NodeProject]:
    """Return ancestors first. Without any package.json, the start directory is the project."""
    unresolved_imports = find_unresolved_imports(host.log)
    paths = [path for path in host.find_files("package.json") if (host.root / path).exists()]
    projects: list[NodeProject] = []
    siblings: list[NodeProject] = []
    member_directories: set[str] = set()
    for directory in [get_parent_directory(path) for path in paths] or [host.start_directory]:
        if directory in member_directories or _is_deno_project(host, directory):
            continue
        project = _load_project(host, directory, unresolved_imports)
        member_directories.update(member.directory for member in project.members)
        ancestors = [other for other in projects if is_within(directory, other.directory)]
        project.is_primary = _is_primary_project(project, ancestors)
        project.is_active = project.is_primary or _is_secondary_project_active(project)
        is_excluded = project.is_active or ancestors or re.search(_AUXILIARY_DIRECTORY, directory)
        if not paths:
            project.is_active = bool(project.version_pins or host.log.find_match(r"\bnode\b"))
        elif directory and not is_excluded and ("/" not in directory or project.lockfile_name):
            siblings.append(project)
        projects.append(project)
    for project in siblings if len(siblings) <= _MAX_SIBLING_PROJECTS else ():
        project.is_active = True
    return projects


def summarize_projects(projects: Sequence[NodeProject]) -> Iterator[CheckSummary]:
    """Also record each active project's direct dependencies on the host, for the model."""
    skipped_paths = []
    for project in projects:
        if project.is_active:
            packages = [installed for _, installed in project.installed_dependencies]
            project.host.installed_packages[f"For `{project.root.path}`"] = packages
            yield CheckSummary(_describe_project(project))
        elif project.dependencies:
            skipped_paths.append(project.root.path)
    if skipped_paths:
        text = f"The Node packages of {format_names(skipped_paths)}: not installed here"
        yield CheckSummary(text, was_skipped=True)


def _describe_project(project: NodeProject) -> str:
    parts = [f"Node {project.node_version or ''}".strip(), project.manager.name]
    if len(project.members) > 1:
        parts.append(format_count(len(project.members) - 1, "workspace"))
    if project.lock:
        parts.append(f"`{project.lockfile_name}`")
    if project.tree.packages:
        parts.append(format_count(len(project.tree.packages), "installed package"))
    if project.directory:
        parts.append(f"in `{project.directory}`")
    return ", ".join(parts)


def _load_project(host: Host, directory: str, imports: Sequence[UnresolvedImport]) -> NodeProject:
    reader = FileReader(host)
    root = _read_member(reader, directory)
    workspace_file = reader.parse_yaml(join_path(directory, "pnpm-workspace.yaml"))
    project = NodeProject(host, reader, imports, root, workspace_file, [root], {root.package.name})
    globs = get_strings(workspace_file.get("packages")) if project.manager is PNPM else []
    for workspace in _iter_workspace_directories(host, directory, globs or root.package.workspaces):
        is_separate_project = (
            project.manager is PNPM
            and "pnpm" in find_lockfiles(host, workspace)
            and project.config.match_setting("shared-workspace-lockfile", "false")
        )
        has_manifest = project.has_file("package.json", workspace)
        if host.is_in_scope(workspace) and has_manifest and not is_separate_project:
            project.members.append(member := _read_member(reader, workspace))
            project.workspace_names.add(member.package.name)
        elif package := read_package_directory(project.get_absolute_path(workspace)):
            project.workspace_names.add(package.name)
    return project


def _read_member(reader: FileReader, directory: str) -> Member:
    package = reader.parse_file(join_path(directory, "package.json"), parse_package_json)
    return Member(directory, package or PackageJson({}))


def _iter_workspace_directories(host: Host, directory: str, globs: Sequence[str]) -> Iterator[str]:
    prefix = f"{directory}/" if directory else ""
    includes = [_compile_glob(glob) for glob in globs if not glob.startswith("!")]
    excludes = [_compile_glob(glob[1:]) for glob in globs if glob.startswith("!")]
    for path in host.files if globs else ():
        if path.endswith("/package.json") and path.startswith(prefix):
            relative_path = get_parent_directory(path)[len(prefix) :]
            is_included = relative_path and any(glob.fullmatch(relative_path) for glob in includes)
            if is_included and not any(glob.fullmatch(relative_path) for glob in excludes):
                yield prefix + relative_path


@cache
def _compile_glob(glob: str) -> re.Pattern[str]:
    tokens = re.findall(r"\*\*/|/\*\*$|\*+|.", glob.removeprefix("./").rstrip("/"))
    pattern = "".join(_GLOB_PATTERNS.get(token) or re.escape(token) for token in tokens)
    try:
        return re.compile(pattern)
    except re.error:
        return re.compile(re.escape(glob))


def _is_deno_project(host: Host, directory: str) -> bool:
    return (host.root / directory / "deno.lock").exists() and not find_lockfiles(host, directory)


def _is_primary_project(project: NodeProject, ancestors: Sequence[NodeProject]) -> bool:
    directory, package = project.directory, project.root.package
    if not package.text and not project.reader.parse_errors:
        return False
    if not directory:
        is_application = package.get_section("dependencies") and _has_run_script(project)
        has_other_manifest = any(map(project.has_file, _OTHER_MANIFESTS))
        return not has_other_manifest or bool(is_application or package.workspaces)
    if is_within(project.host.start_directory, directory):
        return True
    is_outside_workspaces = any(len(ancestor.members) > 1 for ancestor in ancestors)
    if is_outside_workspaces or re.search(_AUXILIARY_DIRECTORY, directory):
        return False
    cd_pattern = rf"(?:cd|--prefix|--cwd|--dir|-C)[ =](?:\./)?{re.escape(directory)}(?![\w-])"
    return bool(re.fullmatch(_APPLICATION_DIRECTORY, directory)) or any(
        name in ("start", "dev", "postinstall") and re.search(cd_pattern, script)
        for ancestor in ancestors
        for _, name, script in ancestor.iter_scripts()
    )


def _has_run_script(project: NodeProject) -> bool:
    names = (name for _, name, _ in project.iter_scripts())
    return any(re.match(r"(?:start|dev|serve|build|watch)\b", name) for name in names)


def _is_secondary_project_active(project: NodeProject) -> bool:
    """Return whether `project` is installed, or the log refers to it."""
    if project.directory:
        # A test fixture may have a node_modules directory that no package manager created.
        is_managed = project.lockfile_name or find_installers(project.host, project.directory)
        return bool(is_managed and project.has_install) or project.is_directory_logged
    # The root package.json only declares tools for a project in another language.
    names = (*project.log.missing_commands, *project.unresolved_packages)
    is_logged = project.log.find_match(_NODE_KEYWORDS) or any(map(project.find_dependency, names))
    is_used = project.has_install or _has_run_script(project)
    return bool(is_used or is_logged or project.reader.parse_errors)
