"""The files and commands of each package manager, and detection of a project's manager."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.toolchains.node.semver import parse_major
from devskills.formats.node.package import PackageJson
from devskills.text import get_parent_directory

# Excludes `install NAME`, which a library's README addresses to users, not to developers.
_DEVELOPMENT_SUBCOMMAND = r"(?:(?:run|ci|start|test|dev|build)\b|(?:install|i)[ \t\r]*(?:$|`|&&))"


@dataclass(frozen=True)
class PackageManager:
    name: str
    lockfile_names: Sequence[str]
    marker_files: Sequence[str]
    """The state files that it writes to `node_modules`."""
    install_args: str = "install"
    """Installs, and updates the lockfile."""
    sync_args: str = "install --frozen-lockfile"
    repair_args: str = "install --force"
    """Installs without reusing the contents of `node_modules`."""
    rebuild_args: str = "rebuild"
    include_dev_flag: str = ""
    add_args: str = "add"
    exec_args: str = "exec"


NPM = PackageManager(
    "npm",
    ("npm-shrinkwrap.json", "package-lock.json"),
    (".package-lock.json",),
    sync_args="ci",
    repair_args="ci",
    include_dev_flag="--include=dev",
    add_args="install",
    exec_args="exec --",
)
PNPM = PackageManager(
    "pnpm",
    ("pnpm-lock.yaml",),
    (".modules.yaml",),
    install_args="install --no-frozen-lockfile",
    rebuild_args="rebuild --recursive",
    include_dev_flag="--prod=false",
)
YARN = PackageManager(
    "yarn",
    ("yarn.lock",),
    (".yarn-integrity", ".yarn-state.yml"),
    sync_args="install --frozen-lockfile --check-files",
    rebuild_args="install --force",
    include_dev_flag="--production=false",
    exec_args="run",
)
BERRY = replace(
    YARN,
    install_args="install --no-immutable",
    sync_args="install",
    repair_args="install",
    rebuild_args="rebuild",
    include_dev_flag="",
)
BUN = PackageManager(
    "bun", ("bun.lock", "bun.lockb"), (), rebuild_args="install --force", exec_args="run"
)
MANAGERS = frozendict({manager.name: manager for manager in (PNPM, YARN, BUN, NPM)})


def parse_declared_manager(package: PackageJson) -> tuple[str, str]:
    """Return the name and version in `packageManager`, or two empty strings."""
    match = re.match(r"(\w+)@(\d[\w.-]*)?", str(package.document.get("packageManager")))
    return (match[1], match[2] or "") if match and match[1] in MANAGERS else ("", "")


def find_lockfiles(host: Host, directory: str) -> dict[str, str]:
    """Return the names of the lockfiles in `directory`, by manager name."""
    return {
        manager.name: name
        for manager in MANAGERS.values()
        for name in reversed(manager.lockfile_names)
        if (host.root / directory / name).exists()
    }


def find_installers(host: Host, directory: str) -> list[str]:
    """Return the names of the managers that have a marker file in `directory`/node_modules."""
    modules_directory = host.root / directory / "node_modules"
    return [
        name
        for name, manager in MANAGERS.items()
        if any((modules_directory / file).exists() for file in manager.marker_files)
    ]


def detect_manager(host: Host, directory: str, package: PackageJson) -> PackageManager:
    """Prefer a declaration in `package`, then a committed lockfile, then a marker file."""
    declared_name, version = parse_declared_manager(package)
    installers = find_installers(host, directory)
    lockfile_managers = _rank_lockfile_managers(host, directory, package)
    candidates = [
        declared_name,
        package.get_dev_engine("packageManager").get("name", ""),
        *re.findall(r"only-allow (\w+)", package.get_section("scripts").get("preinstall", "")),
        *(name for name in installers if name in lockfile_managers),
        *lockfile_managers,
        "pnpm" if (host.root / directory / "pnpm-workspace.yaml").exists() else "",
        *installers,
        *(name for name in MANAGERS if name in package.get_section("engines")),
    ]
    manager = next((MANAGERS[name] for name in candidates if name in MANAGERS), NPM)
    if manager is not YARN:
        return manager
    if version:
        return BERRY if parse_major(version) > 1 else YARN
    if lockfile_header := host.read_bytes(join_path(directory, "yarn.lock"), 400):
        return BERRY if b"__metadata:" in lockfile_header else YARN
    return BERRY if (host.root / directory / ".yarnrc.yml").exists() else YARN


def _rank_lockfile_managers(host: Host, directory: str, package: PackageJson) -> list[str]:
    """Prefer tracked lockfiles, then the manager that the scripts and README invoke most often."""
    lockfiles = find_lockfiles(host, directory)
    if len(lockfiles) < 2:
        return list(lockfiles)
    paths = {name: join_path(directory, file) for name, file in lockfiles.items()}
    tracked_paths = host.filter_tracked([*paths.values()])
    names = [name for name in paths if paths[name] in tracked_paths] or list(paths)
    texts = list(package.get_section("scripts").values())
    for path in host.find_files("[Rr][Ee][Aa][Dd][Mm][Ee]*"):
        if get_parent_directory(path) == directory:
            texts.append(host.read_text(path) or "")
    invocations = re.findall(rf"(?m)\b(\w+) (?={_DEVELOPMENT_SUBCOMMAND})", "\n".join(texts))
    return sorted(names, key=invocations.count, reverse=True)
