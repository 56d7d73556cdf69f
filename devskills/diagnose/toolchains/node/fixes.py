"""Build the fixes that several checks and log explainers share."""

import re
from pathlib import Path

from devskills.diagnose.toolchains.node.package_managers import NPM, PNPM, YARN
from devskills.diagnose.toolchains.node.project import Member, NodeProject
from devskills.diagnose.toolchains.node.runtime import find_executable
from devskills.diagnose.toolchains.node.semver import choose_version, excludes_version, pad_version
from devskills.reports.model import Fix, FixStep

# The codes that a missing or faulty install causes.
PACKAGE_SYMPTOMS = ("node.not-installed", "node.package-*", "node.command-*")
_NATIVE_SYMPTOMS = ("node.platform-package-missing", "node.addon-*")
_RANGE_SYMPTOMS = ("node.peer-conflict", "node.dependency-engine")
INSTALL_SYMPTOMS = (*PACKAGE_SYMPTOMS, *_NATIVE_SYMPTOMS, *_RANGE_SYMPTOMS)


def build_install_fix(project: NodeProject, summary: str, args: str | None = None) -> Fix:
    """`args` defaults to a frozen install. The fix is automatic if the manager is on PATH."""
    host, manager = project.host, project.manager
    args = args or manager.sync_args
    if not project.lockfile_name and (args == manager.sync_args or manager is NPM):
        args = "install"
    if project.omit_dev_setting:
        args += f" {manager.include_dev_flag}"
    # An install replaces `node_modules`, and would delete any project files in it.
    has_vendored_modules = any("node_modules/" in path for path in host.files)
    is_safe = bool(host.find_program(manager.name)) and not has_vendored_modules
    return host.build_fix(summary, project.build_step(args), is_safe=is_safe)


def build_repair_fix(project: NodeProject, summary: str = "Reinstall the dependencies.") -> Fix:
    return build_install_fix(project, summary, project.manager.repair_args)


def build_lockfile_fix(project: NodeProject) -> Fix:
    summary = "Update the lockfile, then commit it."
    return build_install_fix(project, summary, project.manager.install_args)


def build_add_fix(project: NodeProject, member: Member, name: str, *, is_dev: bool) -> Fix:
    """Never automatic: `name` is inferred, and anyone can publish under an unregistered name."""
    flags = ["-D"] if is_dev else []
    if member is project.root and len(project.members) > 1:
        flags += {PNPM: ["-w"], YARN: ["-W"]}.get(project.manager, [])
    summary = f"Add `{name}` to `{member.path}`, if that is the intended package."
    return project.build_fix(summary, project.manager.add_args, *flags, name, member=member)


def build_peer_fix(project: NodeProject, dependent: str, peer: str) -> Fix:
    summary = f"Choose compatible versions of `{dependent}` and `{peer}`."
    return project.build_fix(f"{summary} Until then, skip the check.", "install --legacy-peer-deps")


def build_rebuild_fix(project: NodeProject, *names: str) -> tuple[str, Fix]:
    """Return `: CAUSE` or "" for why the install scripts of `names` did not run, and the fix."""
    config, manager = project.config, project.manager
    operands = names if manager.rebuild_args.startswith("rebuild") else ()
    setting = config.match_setting("ignore-scripts")
    if setting := setting or config.match_setting("enable-scripts", "false"):
        cause = f": `{setting.key}` at `{setting.origin}` disables install scripts"
        summary = "Run the install script, if you trust it."
        if manager is NPM:
            return cause, project.build_fix(summary, "rebuild --ignore-scripts=false", *names)
        summary = f"{config.build_removal_fix(setting).summary} {summary}"
        return cause, project.build_fix(summary, manager.rebuild_args, *operands)
    state_path = project.get_absolute_path(project.directory, "node_modules/.modules.yaml")
    state = project.host.read_text(state_path) or ""
    ignored = re.search(r'(?s)ignoredBuilds"?:(.*?)\n *"?\w+"?:', state)
    if ignored and any(name in ignored[1] for name in names):
        cause = ": pnpm runs only approved install scripts"
        return cause, project.build_fix("Approve its install script.", "approve-builds")
    step = project.build_step(manager.rebuild_args, *operands)
    return "", project.host.build_fix("Rebuild it on this host.", step, is_safe=True)


def build_node_switch_fix(project: NodeProject, required_range: str, alternative: str = "") -> Fix:
    """Use the installed version manager, and the project's pin if it is in `required_range`."""
    host = project.host
    pins = (pin.range for pin in project.version_pins)
    compatible = (pin for pin in pins if not excludes_version(required_range, pad_version(pin)))
    version = next(compatible, None) or choose_version(required_range)
    summary = f"Switch to Node {version or required_range}{alternative}."
    if not version:
        return Fix(summary)
    commands = {
        "nvm": [["nvm", "install", version], ["nvm", "use", version]],
        "fnm": [["fnm", "use", "--install-if-missing", version]],
        "volta": [["volta", "install", f"node@{version}"]],
        "mise": [["mise", "use", f"node@{version}"]],
        "n": [["n", version]],
    }
    nvm_directory = Path(f"{host.environ.get('HOME', '')}/.nvm")
    if (node := find_executable(host, "node")) and node.shim:
        manager = node.shim
    elif {"NVM_DIR", "NVM_HOME"} & {*host.environ} or nvm_directory.exists():
        manager = "nvm"
    else:
        manager = next(filter(host.find_program, ("fnm", "volta", "mise", "n")), "")
    if manager not in commands:
        subject = manager or "A version manager such as fnm or nvm"
        return Fix(f"{summary} {subject} can install several versions.")
    steps = (FixStep(argv, host.start_directory) for argv in commands[manager])
    return host.build_fix(summary, *steps)
