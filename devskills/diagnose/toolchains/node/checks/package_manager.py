"""Check the package manager's presence and version, and its lockfile against package.json."""

from collections.abc import Iterator
from typing import NamedTuple

from devskills.diagnose.host import join_path
from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.toolchains.node.fixes import (
    INSTALL_SYMPTOMS,
    PACKAGE_SYMPTOMS,
    build_lockfile_fix,
)
from devskills.diagnose.toolchains.node.package_managers import (
    BERRY,
    BUN,
    NPM,
    PNPM,
    YARN,
    find_lockfiles,
    parse_declared_manager,
)
from devskills.diagnose.toolchains.node.project import Dependency, NodeProject
from devskills.diagnose.toolchains.node.runtime import find_executable
from devskills.diagnose.toolchains.node.semver import choose_version, excludes_version, parse_major
from devskills.formats.documents import get_mapping
from devskills.formats.node.lock_files import NodeLock, PnpmLock
from devskills.reports.model import Finding, Fix, FixStep, Location

# The versions that install from a lockfile format without discarding or rewriting it.
_VERSIONS_BY_LOCKFILE_FORMAT = {
    ("npm", "3"): ">=7",
    ("pnpm", "5.3"): "6 || 7 || 8",
    ("pnpm", "5.4"): "7 || 8",
    ("pnpm", "6.0"): "^7.24 || 8 || 9",
    ("pnpm", "9.0"): ">=9",
    ("yarn", "berry"): "^4 || >=2",
}
_MANAGER_ERROR = (
    r"BAD_PM_VERSION|UNSUPPORTED_ENGINE|LOCKFILE_BREAKING_CHANGE|not compatible lockfile"
    r"|current global version of Yarn|engine \"yarn\" is incompatible|ERR_PNPM_NO_LOCKFILE"
    r"|Cannot read propert\w+ '@?[\w/.-]+' of undefined|Your lockfile needs to be updated"
    r"|EBAD\w*ENGINE"
)
OUTDATED_LOCKFILE_ERROR = (
    r"are (?:not )?in sync|OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|lockfile needs to be updated"
    r"|lockfile would have been modified|seem to be present in your lockfile|lockfile had changes"
)
type _Difference = tuple[str, Location, str]  # package name, declaration, description


class _Constraint(NamedTuple):
    range: str
    source: str
    location: Location
    is_enforced: bool


def check_manager(project: NodeProject) -> Iterator[Finding]:
    name = project.manager.name
    if not (executable := find_executable(project.host, name)):
        yield from _check_missing_manager(project)
        return
    # Every Yarn version delegates to yarnPath, so manager_version is None when it is set.
    yarn_path = project.config.get_setting("yarn-path")
    if yarn_path and not project.has_file(yarn_path.value):
        yield project.build_finding(
            "manager-missing",
            f"Yarn is configured to run `{yarn_path.value}`, which does not exist.",
            Fix("Restore it from git, or remove `yarnPath` and run `yarn set version berry`."),
            location=yarn_path.location,
            explains=INSTALL_SYMPTOMS,
            matches_log=project.is_logged(yarn_path.value.rpartition("/")[2]),
        )
    version = project.manager_version
    for constraint in _iter_constraints(project):
        if excludes_version(constraint.range, version):
            yield project.build_finding(
                "manager-version",
                f"{constraint.source} requires {name} `{constraint.range}`, "
                f"but this shell runs {name} {version}.",
                _build_manager_install_fix(project, constraint.range),
                is_error=constraint.is_enforced,
                evidence=f"{name} is {executable.path}",
                location=constraint.location,
                explains=("node.not-installed",),
                matches_log=bool(project.log.find_match(_MANAGER_ERROR)),
            )
            return


def check_lockfile_conflict(project: NodeProject) -> Iterator[Finding]:
    lockfiles, name = find_lockfiles(project.host, project.directory), project.manager.name
    if not (other_files := [file for manager, file in lockfiles.items() if manager != name]):
        return
    yield project.build_finding(
        "lock-conflict",
        f"There are lockfiles of different package managers, {format_names(lockfiles.values())}, "
        "so the installed versions depend on which manager you run."
        if len(lockfiles) > 1
        else f"The project uses {name}, which does not use `{other_files[0]}`.",
        Fix(
            f"Use {name} only, and delete {format_names(other_files)} unless a deployment needs it."
        ),
        is_error=False,
        location=Location(join_path(project.directory, other_files[0])),
    )


def check_lockfile_outdated(project: NodeProject) -> Iterator[Finding]:
    if not project.lock or project.has_pnpmfile:
        return
    if not (differences := list(_iter_differences(project, project.lock))):
        return
    consequence = f"`{project.manager.name} install` fails with a frozen lockfile, as in CI"
    yield project.build_finding(
        "lock-outdated",
        f"`{project.lockfile_path}` does not match `package.json` for "
        f"{format_names(name for name, _, _ in differences)}, "
        f"so {'`npm ci` fails' if project.manager is NPM else consequence}.",
        build_lockfile_fix(project),
        evidence=format_evidence(f"{location}: {text}" for _, location, text in differences),
        location=differences[0][1],
        explains=PACKAGE_SYMPTOMS,
        matches_log=bool(project.log.find_match(OUTDATED_LOCKFILE_ERROR)),
    )


def _check_missing_manager(project: NodeProject) -> Iterator[Finding]:
    name = project.manager.name
    matches_log = name in project.log.missing_commands
    is_explicit = project.lockfile_name or parse_declared_manager(project.root.package)[0]
    if is_explicit or matches_log or (project.dependencies and not project.has_install):
        constraint = next(_iter_constraints(project), None)
        yield project.build_finding(
            "manager-missing",
            f"The project is installed with {name}, but `{name}` is not on PATH.",
            _build_manager_install_fix(project, constraint.range if constraint else ""),
            is_error=project.is_primary and not project.has_install,
            location=constraint.location if constraint else Location(project.lockfile_path),
            explains=("node.not-installed",),
            matches_log=matches_log,
        )


def _iter_constraints(project: NodeProject) -> Iterator[_Constraint]:
    root, manager = project.root, project.manager
    name, version = parse_declared_manager(root.package)
    if required_range := root.package.get_section("engines").get(manager.name):
        is_enforced = manager in (PNPM, YARN) or bool(project.config.match_setting("engine-strict"))
        location = root.locate_key("engines", manager.name)
        yield _Constraint(required_range, f"`engines.{manager.name}`", location, is_enforced)
    engine = root.package.get_dev_engine("packageManager")
    if engine.get("name") == manager.name and engine.get("onFail", "error") == "error":
        location = root.locate_key("devEngines", "packageManager")
        yield _Constraint(engine.get("version", "*"), "`devEngines`", location, manager is NPM)
    location = root.locate_key("packageManager")
    if version and manager is BERRY:
        yield _Constraint(">=2", f"`packageManager` ({name}@{version})", location, is_enforced=True)
    lockfile_format = project.lock.format if project.lock else ""
    if required_range := _VERSIONS_BY_LOCKFILE_FORMAT.get((manager.name, lockfile_format)):
        source = f"The format of `{project.lockfile_name}`"
        yield _Constraint(required_range, source, Location(project.lockfile_path), is_enforced=True)
    if version and manager not in (NPM, BUN):
        major_range = f"{parse_major(version)}.x"
        yield _Constraint(major_range, "`packageManager`", location, is_enforced=False)


def _build_manager_install_fix(project: NodeProject, required_range: str) -> Fix:
    """Never automatic: a global install affects every project on the host."""
    host, manager = project.host, project.manager
    if manager is NPM and not host.find_program("npm"):
        return Fix("Install npm, which ships with Node.js but is a separate package on Linux.")
    declared = parse_declared_manager(project.root.package)[1]
    is_compatible = declared and not excludes_version(required_range, declared)
    version = declared if is_compatible else choose_version(required_range)
    descriptor = f"{manager.name}@{version}" if version else manager.name
    has_corepack, directory = host.find_program("corepack"), host.start_directory
    steps = [FixStep(["npm", "install", "--global", descriptor], directory)]
    if manager is BERRY or (version == declared and manager in (PNPM, YARN) and has_corepack):
        steps = [FixStep(["corepack", "enable"], directory)]
        if not has_corepack:
            steps.insert(0, FixStep(["npm", "install", "--global", "corepack"], directory))
        if not declared:
            steps.append(FixStep(["corepack", "use", "yarn@stable"], project.directory))
    if not project.has_install:
        steps.append(project.build_step("install"))
    return host.build_fix(f"Install {manager.name} {version or ''}".strip() + ".", *steps)


def _iter_differences(project: NodeProject, lock: NodeLock) -> Iterator[_Difference]:
    for dependency in project.dependencies:
        name, spec = dependency.name, dependency.requirement.spec
        is_overridden = name in project.overridden_names
        if not is_overridden and (text := _describe_difference(project, dependency)):
            yield name, dependency.location, f"requires {name} {spec}, but the lockfile {text}"
    for member in project.members:
        declared = {*member.package.dependencies, *member.package.get_section("peerDependencies")}
        recorded = lock.list_recorded_names(project.get_relative_directory(member))
        for name in sorted(recorded - declared - {"node"}):
            yield name, member.locate_key(), f"no longer requires {name}, which the lockfile has"
    if isinstance(lock, PnpmLock):
        yield from _iter_changed_overrides(project, lock)


def _describe_difference(project: NodeProject, dependency: Dependency) -> str | None:
    requirement, manager = dependency.requirement, project.manager
    if not (entry := project.find_lock_entry(dependency)):
        is_exempt = manager is YARN and dependency.name in project.workspace_names
        is_exempt |= manager in (NPM, YARN) and requirement.is_optional
        is_exempt |= manager is not NPM and requirement.spec.startswith(("link:", "file:"))
        return None if is_exempt else "has no entry for it"
    if entry.spec is None:
        is_excluded = excludes_version(requirement.range, entry.version)
        return f"has {entry.version}" if is_excluded else None
    spec = requirement.spec
    specs = (spec, dependency.raw_requirement.spec, spec.removeprefix("npm:"))
    return None if entry.spec in specs or requirement.range is None else f"records {entry.spec}"


def _iter_changed_overrides(project: NodeProject, lock: PnpmLock) -> Iterator[_Difference]:
    package = project.root.package
    locked = get_mapping(lock.header, "overrides")
    declared = get_mapping(project.workspace_file, "overrides")
    # pnpm 11 and later read overrides only from pnpm-workspace.yaml.
    if not declared and 0 < parse_major(project.manager_version) < 11:
        declared = package.get_section("resolutions") | package.get_section("pnpm", "overrides")
    for name, spec in declared.items():
        is_reference = str(spec).startswith(("$", "catalog:", "link:", "file:"))
        if name not in locked or not (is_reference or str(locked[name]) == str(spec)):
            text = f"the override of {name} differs from the lockfile"
            yield name, project.root.locate_key("overrides"), text
