"""Explain why a module in the log cannot be resolved."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from devskills.diagnose.messages import find_line_number
from devskills.diagnose.toolchains.node.dependency_tree import InstalledPackage
from devskills.diagnose.toolchains.node.fixes import build_add_fix, build_repair_fix
from devskills.diagnose.toolchains.node.project import Member, NodeProject
from devskills.diagnose.toolchains.node.tables import load_table
from devskills.diagnose.toolchains.node.unresolved_imports import UnresolvedImport
from devskills.reports.model import Finding, Fix, FixStep, Location
from devskills.text import compile_lazily, get_parent_directory

_MAX_IMPORTS = 3
_MAX_TSCONFIG_FILES = 50
_IMPORTER = (
    r"Require stack:\n- (.+)|^(?:ERROR in )?(\./\S+?\.\w+)\b|^ *([\w./-]+\.[cm]?[jt]sx?)[(:]\d"
)
_GLOBAL_PACKAGE = (
    r"(?:/usr|/usr/local|/homebrew|/v[\d.]+)/lib/node_modules/((?:@[\w.-]+/)?[\w.-]+)/"
)
_EXTENSIONS = ("", ".js", ".jsx", ".ts", ".tsx", ".mjs", ".cjs", ".json", ".vue", ".svelte")
_MODULE_SUFFIXES = (*_EXTENSIONS, *(f"/index{extension}" for extension in _EXTENSIONS[1:5]))
_BUILD_DIRECTORY = r"(?:^|/)(?:dist|build|lib|out|\.next|\.output|generated)(?:/|$)"
_TEMPLATE_INFIX = compile_lazily(r"[._-](?:example|sample|template|dist|default)\b")


def explain_imports(project: NodeProject) -> Iterator[Finding]:
    findings: dict[str, Finding] = {}
    for unresolved in project.unresolved_imports[:_MAX_IMPORTS]:
        if finding := _ImportExplainer(project, unresolved).explain_import():
            findings.setdefault(finding.message, finding)
    yield from findings.values()


class _ImportExplainer:
    def __init__(self, project: NodeProject, unresolved: UnresolvedImport) -> None:
        unresolved = _normalize_import(project, unresolved)
        self.project, self.host = project, project.host
        self.specifier, self.package = unresolved.specifier, unresolved.package
        self.evidence = unresolved.log_text
        self.path_suffix = _extract_path_suffix(project, unresolved)
        self.logged_importer = _parse_importer(project, unresolved)
        self.importer = _resolve_importer(project, self.logged_importer)
        """The importing file's path in the repository, or "" if it is unknown."""
        self.target = ""
        """The imported path in the repository, if `specifier` is relative to `importer`."""
        if self.importer and self.specifier.startswith("."):
            directory = get_parent_directory(self.importer)
            self.target = posixpath.normpath(posixpath.join(directory, self.specifier))

    def explain_import(self) -> Finding | None:
        if finding := self._explain_global_install() or self._explain_case_mismatch():
            return finding
        return self._explain_package(self.package) if self.package else self._explain_file()

    def _explain_global_install(self) -> Finding | None:
        match = re.search(_GLOBAL_PACKAGE, f"{self.specifier}\n{self.logged_importer}")
        if not match or self.project.find_dependency(self.package or ""):
            return None
        message = f"The global install of `{match[1]}` is missing `{self.specifier}`."
        fix = Fix(f"Reinstall `{match[1]}`, or make it a dependency of the project.")
        return self._build_finding("import-unresolved", message, fix)

    def _explain_case_mismatch(self) -> Finding | None:
        """Such an import resolves on the case-insensitive file systems of macOS and Windows."""
        suffix, package = self.path_suffix, self.package
        if not suffix or (package and ("/" not in suffix or self.project.find_dependency(package))):
            return None
        stem = re.sub(r"\.[cm]?js$", "", suffix)
        candidates = (f"/{suffix}", *(f"/{stem}{extension}" for extension in _MODULE_SUFFIXES))
        lowercase_candidates = tuple(map(str.lower, candidates))
        prefix = self.target.lower().removesuffix(".js")
        paths = [
            path
            for path in self.host.files
            if f"/{path}".lower().endswith(lowercase_candidates) and path.lower().startswith(prefix)
        ]
        if not paths or any(f"/{path}".endswith(candidates) for path in paths):
            return None
        finding = self._build_finding(
            "import-case",
            f"`{self.project.format_path(self.specifier)}` differs only in case from the file "
            f"`{paths[0]}`, and this file system is case-sensitive.",
            Fix(f"Match the case of `{paths[0]}` in the import, or rename the file with `git mv`."),
        )
        return replace(finding, location=finding.location or Location(paths[0]))

    def _explain_package(self, name: str) -> Finding | None:
        project = self.project
        if name in load_table("node_releases")["built_in_modules"]:
            message = (
                f"`{name}` is built into Node, and the bundler has no browser polyfill for it."
            )
            fix = Fix("Remove the import from browser code, or set webpack's `resolve.fallback`.")
            return self._build_finding("import-built-in", message, fix)
        member = project.find_owning_member(self.importer or self.host.start_directory)
        if installed := project.resolve_package(member, name):
            return self._explain_incomplete_package(installed)
        is_directory = any(f"/{name}/" in f"/{path}" for path in self.host.files)
        if is_directory and name not in project.workspace_names:
            return self._explain_file()  # `name` is a path alias of a project directory
        if name not in member.package.dependencies:
            return self._explain_undeclared_package(member, name)
        message = f"`{name}` is declared, but Node cannot resolve it."
        fix = build_repair_fix(project)
        if project.uses_pnp:
            message += " With Plug'n'Play, only processes that Yarn starts can resolve packages."
            fix = Fix("Run `yarn node` or `yarn run` instead of `node`.")
        return self._build_finding("import-unresolved", message, fix)

    def _explain_undeclared_package(self, member: Member, name: str) -> Finding:
        message = f"`{name}` is required, but `{member.path}` does not declare it."
        for installed in self.project.tree.packages:
            if name in installed.package.get_section("peerDependencies"):
                message += f" It is a peer dependency of {installed}."
                break
        else:
            if self.project.tree.find_packages(name):
                message += " It is installed only as a transitive dependency."
        fix = build_add_fix(self.project, member, name, is_dev=name.startswith("@types/"))
        return self._build_finding("import-undeclared", message, fix)

    def _explain_incomplete_package(self, installed: InstalledPackage) -> Finding | None:
        entry = self.specifier.replace("\\", "/").rpartition(f"{self.package}/")[2]
        if is_main_entry := entry == self.specifier:
            entry = str(installed.package.document.get("main", "index.js"))
        if any(installed.has_file(entry + suffix) for suffix in _MODULE_SUFFIXES):
            return self._explain_missing_extension(f"{installed.directory}/{entry}")
        if installed.is_linked:
            member = Member(self.project.format_path(installed.directory), installed.package)
            message = f"The workspace `{self.package}` is not built: it has no `{entry}`."
            return self._build_not_built_finding(message, member)
        fix = Fix(f"Use a release of `{self.package}` that has it, or change the import.")
        if is_main_entry or "node_modules" in self.specifier:
            fix = build_repair_fix(self.project, "Reinstall it: its files are incomplete.")
        message = f"{installed} is installed, but has no `{entry}`."
        return self._build_finding("import-unresolved", message, fix)

    def _explain_file(self) -> Finding:
        project, path = self.project, self.target or self.path_suffix
        is_internal = self.specifier.startswith(".") and "node_modules" in self.logged_importer
        if is_internal or not self.path_suffix:
            message = f"An installed package is missing its file `{self.specifier}`."
            fix = build_repair_fix(
                project, "Reinstall the dependencies: `node_modules` is corrupt."
            )
            return self._build_finding("import-unresolved", message, fix)
        if finding := self._explain_missing_extension(project.get_absolute_path(path)):
            return finding
        member = project.find_owning_member(path)
        is_build_output = re.search(_BUILD_DIRECTORY, path) and "build" in member.scripts
        if is_build_output and not project.has_file(path, directory=""):
            message = f"`{path}` does not exist, because the project is not built."
            return self._build_not_built_finding(message, member)
        return self._explain_missing_file(path)

    def _explain_missing_file(self, path: str) -> Finding:
        project, files = self.project, self.host.files
        candidates = tuple(f"/{self.path_suffix}{suffix}" for suffix in _MODULE_SUFFIXES)
        for template in filter(_TEMPLATE_INFIX.search, files):
            copy = _TEMPLATE_INFIX.sub("", template)
            if f"/{copy}".endswith(candidates) and not project.has_file(copy, directory=""):
                message = (
                    f"`{copy}` does not exist. The repository has only its template, `{template}`."
                )
                step = FixStep(["cp", f"./{template}", f"./{copy}"])
                fix = self.host.build_fix("Copy the template, and fill it in.", step)
                return self._build_finding("import-missing-file", message, fix)
        matching_files = (file for file in files if f"/{file}".endswith(candidates))
        if any(project.has_file(file, directory="") for file in matching_files):
            specifier = project.format_path(self.specifier)
            message = f"`{specifier}` does not resolve, though the repository has such a file."
            fix = Fix("Check the working directory, the import's path, and any path alias.")
            return self._build_finding("import-unresolved", message, fix)
        fix = Fix(
            "Correct the path, or check whether the file is generated, ignored or uncommitted."
        )
        return self._build_finding("import-missing-file", f"`{path}` is not in this checkout.", fix)

    def _explain_missing_extension(self, path: str) -> Finding | None:
        is_es_module = self.project.log.find_match("ERR_MODULE_NOT_FOUND|fully specified")
        for suffix in (".js", ".mjs", "/index.js") if is_es_module else ():
            if Path(path + suffix).exists():
                file = self.project.format_path(path + suffix)
                message = f"An ES module must import `{file}` with its file extension."
                fix = Fix(f"Add `{suffix}` to the import.")
                return self._build_finding("import-extension", message, fix)
        return None

    def _build_not_built_finding(self, message: str, member: Member) -> Finding:
        fix = Fix(f"Build `{member.directory}` as the project's documentation describes.")
        builder = member if "build" in member.scripts else self.project.root
        if "build" in builder.scripts:
            fix = self.project.build_fix("Build it.", "run build", member=builder)
        return self._build_finding("not-built", message, fix)

    def _build_finding(self, code: str, message: str, fix: Fix) -> Finding:
        location = None
        if self.importer:
            name = re.escape(self.package or self.specifier.rpartition("/")[2])
            text = self.host.read_text(self.importer) or ""
            location = Location(self.importer, find_line_number(text, rf"['\"/]{name}['\"/]"))
        return self.project.build_finding(
            code, message, fix, evidence=self.evidence, location=location
        )


def _normalize_import(project: NodeProject, unresolved: UnresolvedImport) -> UnresolvedImport:
    """Detect a tsconfig path alias, and map a built-in module without types to `@types/node`."""
    host = project.host
    first_segment, _, subpath = unresolved.specifier.partition("/")
    if subpath and unresolved.package not in project.workspace_names:
        paths = host.find_files("tsconfig*.json", "jsconfig.json")[:_MAX_TSCONFIG_FILES]
        if any(f'"{first_segment}/*"' in (host.read_text(path) or "") for path in paths):
            unresolved = replace(unresolved, alias=first_segment)
    is_built_in = unresolved.package in load_table("node_releases")["built_in_modules"]
    is_type_error = f"{unresolved.log_text} or its corresponding type" in project.log.text
    if is_type_error and (is_built_in or unresolved.specifier.startswith("node:")):
        return replace(unresolved, specifier="@types/node")
    return unresolved


def _extract_path_suffix(project: NodeProject, unresolved: UnresolvedImport) -> str:
    """Return the longest suffix of the specifier that is known to be a path in the repository."""
    path = unresolved.specifier.removeprefix("file://").replace("\\", "/")
    if re.match(r"/|\w:/", path):
        return _map_to_checkout(project, path) or path.rpartition("/")[2]
    return re.sub(r"^(?:\.\.?/|[@~#]/)+|^\.\.?$", "", path.removeprefix(f"{unresolved.alias}/"))


def _map_to_checkout(project: NodeProject, path: str) -> str | None:
    """`path` may have a different root, if the log comes from a container or another checkout."""
    if (relative_path := project.format_path(path)) != path:
        return relative_path
    parts = path.strip("/").split("/")
    top_level_names = {file.partition("/")[0].lower() for file in project.host.files}
    for index in range(1, len(parts)):
        if parts[index].lower() in top_level_names | {"dist", "build"}:
            return "/".join(parts[index:])
    return None


def _parse_importer(project: NodeProject, unresolved: UnresolvedImport) -> str:
    path = unresolved.importer
    if "." not in path.rpartition("/")[2] and (match := project.log.find_match(_IMPORTER)):
        path = next(filter(None, match.groups()))
    return path.removeprefix("file://").replace("\\", "/")


def _resolve_importer(project: NodeProject, logged_path: str) -> str:
    mapped_path = _map_to_checkout(project, logged_path) or logged_path
    candidates = (posixpath.join(project.directory, logged_path), mapped_path)
    paths = (project.format_path(posixpath.normpath(path)) for path in candidates)
    return next((path for path in paths if path in project.host.files), "")
