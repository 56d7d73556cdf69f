"""A root package and its workspaces, which are installed as one unit. Properties load lazily."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from devskills.diagnose.host import Host, is_within, join_path
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, get_severity
from devskills.diagnose.toolchains.node import package_managers, runtime
from devskills.diagnose.toolchains.node.config import FileReader, NpmConfig, Setting
from devskills.diagnose.toolchains.node.dependency_tree import DependencyTree, InstalledPackage
from devskills.diagnose.toolchains.node.package_managers import BERRY, PNPM, YARN
from devskills.diagnose.toolchains.node.semver import parse_major
from devskills.diagnose.toolchains.node.unresolved_imports import UnresolvedImport
from devskills.formats.documents import get_mapping
from devskills.formats.node import lock_files
from devskills.formats.node.package import NodeDependency, PackageJson, find_overridden_names
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity

_LOCKFILE_PARSERS: Mapping[str, Callable[[bytes], lock_files.NodeLock]] = frozendict(
    bun=lock_files.parse_bun_lock,
    npm=lock_files.parse_npm_lock,
    pnpm=lock_files.parse_pnpm_lock,
    yarn=lock_files.parse_yarn_lock,
)


@dataclass(frozen=True)
class Member:
    """The root package or a workspace."""

    directory: str
    package: PackageJson

    @property
    def path(self) -> str:
        return join_path(self.directory, "package.json")

    @property
    def scripts(self) -> dict[str, str]:
        return self.package.get_section("scripts")

    def locate_key(self, *keys: str) -> Location:
        return Location(self.path, self.package.find_line(*keys))


@dataclass(frozen=True)
class Dependency:
    """A direct dependency of `member`."""

    member: Member
    requirement: NodeDependency
    """`raw_requirement` with a `catalog:` reference resolved."""
    raw_requirement: NodeDependency

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def location(self) -> Location:
        return self.member.locate_key(self.requirement.group, self.name)

    def __str__(self) -> str:
        return f"{self.location}: {self.name} {self.requirement.spec}"


@dataclass
class NodeProject:
    host: Host
    reader: FileReader
    unresolved_imports: Sequence[UnresolvedImport]
    root: Member
    workspace_file: Mapping[str, Any]
    """The contents of pnpm-workspace.yaml."""
    members: list[Member] = field(default_factory=list)
    """`root`, and the workspaces in the scope of this run."""
    workspace_names: set[str] = field(default_factory=set)
    """The names of `root` and of all workspaces, in scope or not."""
    is_primary: bool = True
    """Whether development requires this project, unlike a documentation site or a linter."""
    is_active: bool = True
    """Whether to run the checks."""

    @property
    def directory(self) -> str:
        return self.root.directory

    @property
    def directory_suffix(self) -> str:
        return f" in `{self.directory}`" if self.directory else ""

    @property
    def log(self) -> ErrorLog:
        return self.host.log

    @cached_property
    def unresolved_packages(self) -> set[str]:
        return {unresolved.package for unresolved in self.unresolved_imports if unresolved.package}

    @property
    def is_directory_logged(self) -> bool:
        return bool(self.directory) and f"/{self.directory}/" in self.log.text.replace("\\", "/")

    def is_logged(self, name: str) -> bool:
        """Return whether the log mentions `name`, also as in `glob.sync` or `tsc.js`."""
        return self.log.has_word(name, allow_suffix=True)

    @cached_property
    def dependencies(self) -> Sequence[Dependency]:
        return [
            Dependency(member, self._resolve_catalog_reference(requirement), requirement)
            for member in self.members
            for requirement in member.package.dependencies.values()
        ]

    @cached_property
    def installed_dependencies(self) -> Sequence[tuple[Dependency, InstalledPackage]]:
        pairs = ((direct, self.resolve_dependency(direct)) for direct in self.dependencies)
        return [(dependency, installed) for dependency, installed in pairs if installed]

    @cached_property
    def overridden_names(self) -> set[str]:
        document = self.root.package.document
        sources = (document, get_mapping(document, "pnpm"), self.workspace_file)
        sections = (source.get(key) for source in sources for key in ("overrides", "resolutions"))
        return set().union(*map(find_overridden_names, sections))

    @cached_property
    def has_pnpmfile(self) -> bool:
        """Whether a pnpm hook can rewrite any package's dependencies during an install."""
        has_default = self.has_file(".pnpmfile.cjs") or self.has_file(".pnpmfile.mjs")
        return has_default or self.config.get_setting("pnpmfile") is not None

    def find_owning_member(self, path: str) -> Member:
        owners = (member for member in self.members if is_within(path, member.directory))
        return max(owners, key=lambda member: len(member.directory), default=self.root)

    def find_dependency(self, name: str) -> Dependency | None:
        return next((direct for direct in self.dependencies if direct.name == name), None)

    def locate_dependency(self, name: str) -> Location:
        """Return the declaration of `name`, or the root package.json if there is none."""
        dependency = self.find_dependency(name)
        return dependency.location if dependency else self.root.locate_key()

    def iter_scripts(self) -> Iterator[tuple[Member, str, str]]:
        for member in self.members:
            for name, script in member.scripts.items():
                yield member, name, script

    @cached_property
    def manager(self) -> package_managers.PackageManager:
        return package_managers.detect_manager(self.host, self.directory, self.root.package)

    @cached_property
    def manager_version(self) -> str | None:
        """The version that an install would run, or None if it cannot be determined."""
        program = runtime.find_executable(self.host, self.manager.name)
        has_yarn_path = self.config.get_setting("yarn-path")
        if not program or program.shim not in (None, "corepack") or has_yarn_path:
            return None
        is_self_managed = self.manager is PNPM and parse_major(program.version) >= 10
        is_self_managed &= not self.config.match_setting("manage-package-manager-versions", "false")
        declared = package_managers.parse_declared_manager(self.root.package)[1]
        return declared if declared and (program.shim or is_self_managed) else program.version

    @cached_property
    def config(self) -> NpmConfig:
        return NpmConfig(self.reader, self.directory, self.manager)

    @cached_property
    def omit_dev_setting(self) -> Setting | None:
        """The setting that makes an install omit devDependencies, if any."""
        match_setting = self.config.match_setting
        is_included = match_setting("include", "dev") or match_setting("production", "false")
        if is_included or not self.manager.include_dev_flag:
            return None
        setting = match_setting("omit", "dev") or match_setting("production")
        setting = setting or match_setting("only", "prod", "production")
        if setting or self.host.environ.get("NODE_ENV") != "production":
            return setting
        if self.manager is PNPM and not 0 < parse_major(self.manager_version) < 10:
            return None  # pnpm 10 and later ignore NODE_ENV
        return Setting("NODE_ENV", "production", "NODE_ENV", is_variable=True)

    @cached_property
    def lockfile_name(self) -> str | None:
        if any(self.config.match_setting(key, "false") for key in ("package-lock", "lockfile")):
            return None
        return package_managers.find_lockfiles(self.host, self.directory).get(self.manager.name)

    @property
    def lockfile_path(self) -> str:
        """The path of the lockfile, or of package.json if there is no lockfile."""
        return join_path(self.directory, self.lockfile_name or "package.json")

    @cached_property
    def lock(self) -> lock_files.NodeLock | None:
        if not self.lockfile_name or self.lockfile_name == "bun.lockb":
            return None
        return self.reader.parse_file(self.lockfile_path, _LOCKFILE_PARSERS[self.manager.name])

    def find_lock_entry(self, dependency: Dependency) -> lock_files.LockEntry | None:
        directory = self.get_relative_directory(dependency.member)
        return self.lock.find_entry(directory, dependency.raw_requirement) if self.lock else None

    def get_relative_directory(self, member: Member) -> str:
        return member.directory[len(self.directory) :].lstrip("/")

    @cached_property
    def uses_pnp(self) -> bool:
        if self.manager is not BERRY:
            return self.manager is YARN and self.has_file(".pnp.js")
        linker = self.config.get_setting("node-linker")
        return not linker or linker.value == "pnp"

    @cached_property
    def pnp_map(self) -> Mapping[str, Mapping[str, lock_files.PnpPackage]] | None:
        """Empty if no Plug'n'Play file exists, and None if none can be parsed."""
        names = [*filter(self.has_file, (".pnp.cjs", ".pnp.js", ".pnp.data.json"))]
        paths = (join_path(self.directory, name) for name in names)
        pnp_maps = (self.reader.parse_file(path, lock_files.parse_pnp) for path in paths)
        return next(filter(None, pnp_maps), None) if names else {}

    @cached_property
    def tree(self) -> DependencyTree:
        tree = DependencyTree()
        if not self.uses_pnp:
            tree.walk_dependencies(
                (self.get_absolute_path(dependency.member.directory), dependency.requirement)
                for dependency in self.dependencies
            )
        return tree

    def resolve_package(self, member: Member, name: str) -> InstalledPackage | None:
        return self.tree.resolve_package(self.get_absolute_path(member.directory), name)

    def resolve_dependency(self, dependency: Dependency) -> InstalledPackage | None:
        return self.resolve_package(dependency.member, dependency.name)

    @cached_property
    def has_install(self) -> bool:
        if self.uses_pnp:
            return self.pnp_map != {}
        directories = (member.directory for member in self.members)
        paths = (self.get_absolute_path(directory, "node_modules") for directory in directories)
        names = (name for path in paths for name in self.tree.list_directory(path))
        return any(not name.startswith(".") or name == ".pnpm" for name in names)

    def get_search_path(self, member: Member) -> list[str]:
        return self.tree.get_search_path(self.get_absolute_path(member.directory))

    def find_command_path(self, member: Member, command: str) -> str | None:
        """Return the `.bin` entry, possibly a broken symlink, that a script of `member` runs."""
        for directory in self.get_search_path(member):
            if {command, f"{command}.exe"} & self.tree.list_directory(f"{directory}/.bin"):
                return f"{directory}/.bin/{command}"
        return None

    @cached_property
    def version_pins(self) -> Sequence[runtime.VersionConstraint]:
        start = self.host.start_directory
        is_member = any(member.directory == start for member in self.members)
        pins = list(runtime.iter_file_pins(self.host, start if is_member else self.directory))
        if version := self.root.package.get_section("volta").get("node"):
            location = self.root.locate_key("volta", "node")
            pins.insert(0, runtime.VersionConstraint(version, "volta.node", location, is_pin=True))
        return pins

    @cached_property
    def node_version(self) -> str | None:
        """None if Node is missing, or if a manager selects a version that cannot be determined."""
        node = runtime.find_executable(self.host, "node")
        is_downloaded = self.root.package.get_dev_engine("runtime").get("onFail") == "download"
        is_downloaded |= "node" in self.root.package.dependencies
        if not node or is_downloaded or self.config.get_setting("use-node-version"):
            return None
        if node.shim and (pin := runtime.find_shim_pin(node.shim, self.version_pins)):
            return runtime.resolve_shim_version(node, pin)
        pin_files = runtime.iter_pin_files(self.host, self.directory)
        return None if node.shim not in (None, "", "volta") and any(pin_files) else node.version

    @cached_property
    def platform(self) -> runtime.Platform:
        return runtime.detect_platform(self.host)

    def get_absolute_path(self, *parts: str) -> str:
        return os.path.normpath(os.path.join(self.host.root, *parts))  # noqa: PTH118 - faster

    def has_file(self, path: str, directory: str | None = None) -> bool:
        """Return whether `path` exists relative to `directory`, by default the project's."""
        directory = self.directory if directory is None else directory
        return Path(self.get_absolute_path(directory, path)).exists()

    def format_path(self, path: str | os.PathLike[str]) -> str:
        return os.fspath(path).removeprefix(f"{self.host.root}{os.sep}").replace(os.sep, "/")

    def build_step(self, args: str, *operands: str, member: Member | None = None) -> FixStep:
        """Return a step that runs the package manager in `member`, by default the root."""
        argv = [self.manager.name, *args.split(), *operands]
        return FixStep(argv, (member or self.root).directory)

    def build_fix(
        self, summary: str, args: str, *operands: str, member: Member | None = None
    ) -> Fix:
        return self.host.build_fix(summary, self.build_step(args, *operands, member=member))

    def build_finding(
        self, code: str, message: str, fix: Fix, *, is_error: bool = True, **fields: Any
    ) -> Finding:
        """`code` has no `node.` prefix. `fields` are keyword arguments of `Finding`."""
        fields |= {"severity": get_severity(is_error), "project": self.directory}
        finding = build_finding(f"node.{code}", message, fix, **fields)
        return confirm_finding(finding) if finding.matches_log else finding

    def _resolve_catalog_reference(self, requirement: NodeDependency) -> NodeDependency:
        if not requirement.spec.startswith("catalog:"):
            return requirement
        name = requirement.spec.removeprefix("catalog:") or "default"
        catalog = get_mapping(self.workspace_file, "catalogs", name)
        if name == "default":
            catalog = catalog or get_mapping(self.workspace_file, "catalog")
        spec = catalog.get(requirement.name, requirement.spec)
        return NodeDependency(requirement.name, str(spec), requirement.group)


def confirm_finding(finding: Finding, *symptom_codes: str) -> Finding:
    """Return `finding` as an error that the log confirms, which also explains `symptom_codes`."""
    explains = [*finding.explains, *symptom_codes]
    is_about_command = finding.code.startswith(("node.command-", "node.script-"))
    if is_about_command or finding.code.endswith(("-missing", "not-installed")):
        explains.append(COMMAND_NOT_FOUND)
    return replace(finding, severity=Severity.ERROR, explains=explains, matches_log=True)
