"""Check the environment variables and settings that break Node's start-up or an install."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.messages import COMMAND_NOT_FOUND, format_evidence, format_names
from devskills.diagnose.toolchains.node.config import Setting
from devskills.diagnose.toolchains.node.fixes import INSTALL_SYMPTOMS, build_install_fix
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.unresolved_imports import parse_package_name
from devskills.reports.model import Finding, Fix

_PRELOAD_FLAGS = ("-r", "--require", "--import", "--loader", "--experimental-loader")
_LIST_REJECTED_FLAGS_SCRIPT = (
    "process.argv.slice(1).filter(f => !process.allowedNodeEnvironmentFlags.has(f)).join()"
)
_MIN_HEAP_MEGABYTES = 128
_AUTH_ERROR = (
    r"Failed to replace env|Environment variable not found|\bE40[13]\b|FETCH_40[13]|ENEEDAUTH"
)
# A key, its value, and the effect.
_INSTALL_BREAKING_SETTINGS = (
    ("global", "true", "packages are installed globally, not in the project"),
    ("location", "global", "packages are installed globally, not in the project"),
    ("dry-run", "true", "an install changes nothing"),
    ("package-lock-only", "true", "an install writes only the lockfile"),
    ("offline", "true", "an install fails for any package that is not in the cache"),
    ("bin-links", "false", "scripts cannot find the commands of packages"),
)


def check_node_options(project: NodeProject) -> Iterator[Finding]:
    value = project.host.environ.get("NODE_OPTIONS", "")
    variable = Setting("NODE_OPTIONS", value, "NODE_OPTIONS", is_variable=True)
    for setting in filter(None, (variable, project.config.get_setting("node-options"))):
        for log_substring, problem, is_fatal in _iter_option_problems(project, setting.value):
            yield project.build_finding(
                "options",
                f"`{setting.key}` {problem}.",
                project.config.build_removal_fix(setting),
                is_error=is_fatal,
                location=setting.location,
                matches_log=log_substring in project.log.text,
            )


def check_unset_variables(project: NodeProject) -> Iterator[Finding]:
    """On an unset `${NAME}`, Yarn fails, pnpm drops the setting, and npm keeps it literally."""
    references = [
        (name, setting)
        for setting in project.config.settings
        for name in re.findall(r"(?<!\\)\$\{(\w+)\}", f"{setting.key} {setting.value}")
        if name not in project.host.environ and not setting.is_variable
    ]
    if not references:
        return
    names, first = format_names(name for name, _ in references), references[0][1]
    path = first.origin.rpartition(":")[0] or first.origin
    yield project.build_finding(
        "variable-unset",
        f"`{path}` uses {names}, which this shell does not set.",
        Fix(f"Export {names} before you run {project.manager.name}, which does not read `.env`."),
        is_error=project.manager.name == "yarn",
        evidence=format_evidence(f"{setting.origin}: ${{{name}}}" for name, setting in references),
        location=first.location,
        explains=("node.not-installed",),
        matches_log=bool(project.log.find_match(_AUTH_ERROR)),
    )


def check_install_settings(project: NodeProject) -> Iterator[Finding]:
    for setting, effect in _iter_breaking_settings(project):
        yield project.build_finding(
            "setting",
            f"`{setting.origin}` sets `{setting.key}` to `{setting.value}`: {effect}.",
            project.config.build_removal_fix(setting),
            is_error=setting.key == "script-shell",
            location=setting.location,
            explains=() if setting.key in ("script-shell", "prefix") else INSTALL_SYMPTOMS,
            # A short value such as `true` or `global` occurs in unrelated logs.
            matches_log=len(setting.value) > len("global") and project.is_logged(setting.value),
        )
    for name in ("NODE_EXTRA_CA_CERTS", "ESBUILD_BINARY_PATH"):
        if (path := project.host.environ.get(name)) and not project.has_file(path, directory=""):
            yield project.build_finding(
                "setting",
                f"`{name}` names a file that does not exist.",
                project.host.build_unset_fix(name),
                is_error=False,
                matches_log=path in project.log.text,
            )


def check_dev_omitted(project: NodeProject) -> Iterator[Finding]:
    dev_dependencies = [direct for direct in project.dependencies if direct.requirement.is_dev]
    if not (dev_dependencies and (setting := project.omit_dev_setting)):
        return
    missing = [direct for direct in dev_dependencies if not project.resolve_dependency(direct)]
    message = f"`{setting.key}={setting.value}` at `{setting.origin}`"
    if setting.is_variable:
        message = f"`{setting.origin}={setting.value}`"
    message += f" makes {project.manager.name} omit devDependencies"
    fix, explains = project.config.build_removal_fix(setting), ["node.package-missing"]
    if is_root_cause := bool(missing) and project.has_install:
        message += f", so it did not install {format_names(direct.name for direct in missing)}"
        fix = build_install_fix(project, f"Install them too. {fix.summary}")
        explains.append(COMMAND_NOT_FOUND)
    yield project.build_finding(
        "dev-omitted",
        f"{message}.",
        fix,
        is_error=is_root_cause,
        location=setting.location or (missing or dev_dependencies)[0].location,
        explains=explains,
        matches_log="not supported in production builds" in project.log.text,
    )


def _iter_option_problems(project: NodeProject, options: str) -> Iterator[tuple[str, str, bool]]:
    """Yield the substring that the log would contain, the problem, and whether Node exits."""
    try:
        args = shlex.split(options.replace("\\", "/"))
    except ValueError:
        yield "NODE_OPTIONS", "has an unterminated quote", True
        return
    flags, is_out_of_memory = [], project.log.find_match("heap out of memory")
    for argument, next_argument in zip(args, [*args[1:], ""], strict=False):
        flag, _, value = argument.partition("=")
        value = value or next_argument
        if re.fullmatch(r"--?\w[\w-]*", flag):
            flags.append(flag)
        if flag in _PRELOAD_FLAGS and not _can_load_module(project, value):
            problem = f"loads `{value}`, which does not exist, so Node cannot start"
            yield value.removeprefix("./"), problem, True
        is_heap_limit = flag.replace("_", "-") == "--max-old-space-size"
        is_heap_limit &= bool(re.fullmatch(r"\d{1,9}", value))
        if is_heap_limit and (0 < int(value) < _MIN_HEAP_MEGABYTES or is_out_of_memory):
            yield "heap out of memory", f"limits the heap to {value} MB", False
        if flag == "--inspect-brk":
            yield "Debugger listening", "has `--inspect-brk`, so Node waits for a debugger", False
    if flags and project.node_version:
        # Pass `flags` as script arguments: as options, they would execute the preloaded modules.
        probe = project.host.start_probe("node", "-p", _LIST_REJECTED_FLAGS_SCRIPT, "--", *flags)
        for flag in sorted(set((probe.result() or "").split(",")) & set(flags)):
            yield flag, f"has `{flag}`, with which Node {project.node_version} does not start", True


def _can_load_module(project: NodeProject, specifier: str) -> bool:
    specifier, directory = specifier.removeprefix("file://"), project.host.start_directory
    if specifier.startswith(".") or Path(specifier).is_absolute():
        paths = (specifier + suffix for suffix in ("", ".js", ".json"))
        return any(project.has_file(path, directory) for path in paths)
    name = parse_package_name(specifier)
    if not name or project.uses_pnp or "NODE_PATH" in project.host.environ:
        return True
    return project.tree.resolve_package(project.get_absolute_path(directory), name) is not None


def _iter_breaking_settings(project: NodeProject) -> Iterator[tuple[Setting, str]]:
    config, host = project.config, project.host
    for key, value, effect in _INSTALL_BREAKING_SETTINGS:
        setting = config.match_setting(key, value)
        if setting and not (key == "offline" and project.has_install):
            yield setting, effect
    shell = config.get_setting("script-shell")
    is_literal = shell and "${" not in shell.value and shell.value != "null"
    exists = shell and (host.find_program(shell.value) or project.has_file(shell.value))
    if shell and is_literal and not exists:
        yield shell, "there is no such program, so no script can run"
    if "NVM_DIR" in host.environ and (prefix := config.get_setting("prefix")):
        yield prefix, "nvm refuses to switch versions while it is set"
    for setting in filter(None, map(config.get_setting, ("os", "cpu"))):
        if setting.value not in (project.platform.system, project.platform.cpu):
            yield setting, f"it installs binaries that do not run on {project.platform}"
