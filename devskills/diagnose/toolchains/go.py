"""Go: its version, its environment variables, and the consistency of its module files."""

import os
import platform
import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose import manifests
from devskills.diagnose.host import Host, join_path
from devskills.diagnose.host.programs import build_install_fix, get_tool_directory
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, format_names, get_severity
from devskills.diagnose.toolchain import Check, CheckResult, Toolchain
from devskills.diagnose.versions import (
    Version,
    build_path_order_fix,
    format_version,
    is_older,
    is_shim,
    parse_version,
)
from devskills.formats.go_mod import parse_go_mod
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_TOOLCHAIN_SWITCHING_VERSION = (1, 21)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MAX_MODULES = 100
# Other verbs are accepted, as newer releases of Go may add some.
_ARGUMENT_COUNTS = {"module": [1], "go": [1], "require": [2], "exclude": [2], "replace": [3, 4, 5]}
_VERSION_ERROR = (
    r"requires go|invalid go version|unknown directive|toolchain"
    r"|not in (?:GOROOT|std)|undefined: "
)


class ModuleFile:
    """A `go.mod` or a `go.work`."""

    def __init__(self, host: Host, path: str) -> None:
        self.path = path
        self.is_external = Path(path).is_absolute()
        self.directives = list(parse_go_mod(host.read_text(path) or ""))
        self.go_version = next((parse_version(args[0]) for args in self.list_arguments("go")), ())

    def list_arguments(self, verb: str) -> list[Sequence[str]]:
        return [words[1:] for _, words, _ in self.directives if words[0] == verb and words[1:]]

    def locate_word(self, word: str) -> Location:
        lines = (line for line, words, _ in self.directives if word in words)
        return Location(self.path, next(lines, None))

    def resolve_path(self, path: str) -> str:
        return posixpath.normpath(join_path(get_parent_directory(self.path), path))


class GoProject(NamedTuple):
    host: Host
    modules: Sequence[ModuleFile]
    env: Mapping[str, str]
    """The process environment, over the values that `go env -w` saved."""


class _VariableError(NamedTuple):
    name: str
    problem: str
    log_pattern: str = ""
    severity: Severity | None = Severity.ERROR
    """The severity when the log does not show the error. None omits the finding."""


def check_installation(project: GoProject) -> Iterator[CheckResult]:
    host = project.host
    if not (program := host.find_program("go")):
        yield manifests.report_missing_toolchain(host, "go", project.modules[0].path, "Go")
        return
    version = parse_version(host.read_text(Path(program).resolve().parent.parent / "VERSION"))
    if not version and not is_shim(program):
        version = parse_version(host.start_probe("go", "version").result())
    yield from _check_variables(project, version)
    yield from _check_version(project, version)
    yield CheckSummary(
        f"Go {format_version(version) or 'of unknown version'}, and its module files"
    )


def _build_reset_fix(host: Host, name: str) -> Fix:
    if host.environ.get(name):
        return host.build_unset_fix(name)
    return host.build_fix("Unset its `go env -w` value.", FixStep(["go", "env", "-u", name]))


def _check_version(project: GoProject, installed: Version) -> Iterator[Finding]:
    host, modules, env = project
    selector = env.get("GOTOOLCHAIN", "auto")
    can_switch = not is_older(installed, _TOOLCHAIN_SWITCHING_VERSION)
    actual = (parse_version(selector) if can_switch else ()) or installed
    unmet = [file for file in modules if is_older(actual, file.go_version) and not file.is_external]
    if not unmet:
        return
    module = max(unmet, key=lambda file: (manifests.is_primary(host, file.path), file.go_version))
    matches_log, required = host.log.has_match(_VERSION_ERROR), format_version(module.go_version)
    can_download = can_switch and selector.endswith("auto") and env.get("GOPROXY") != "off"
    fix = build_path_order_fix(host, ("go", "version"), module.go_version)
    evidence = "Go downloads that release itself." if can_download else ""
    if can_switch and not selector.endswith("auto"):
        evidence = f"`GOTOOLCHAIN` is `{selector}`, so Go does not fetch a newer release."
        fix = fix or _build_reset_fix(host, "GOTOOLCHAIN")
    is_error = matches_log or (can_switch and manifests.is_primary(host, module.path))
    yield build_finding(
        "toolchain.go-version",
        f"`{module.path}` needs Go {required} or later, and `go` is {format_version(actual)}.",
        fix or Fix(f"Install Go {required} or later from https://go.dev/dl/."),
        severity=Severity.INFO if can_download and not matches_log else get_severity(is_error),
        evidence=evidence,
        location=module.locate_word("go"),
        matches_log=matches_log,
    )


def _check_variables(project: GoProject, version: Version) -> Iterator[Finding]:
    host, env, code = project.host, project.env, "toolchain.go-variable"
    errors = (*_iter_path_errors(project, version), *_iter_build_errors(project))
    for name, problem, log_pattern, severity in errors:
        message = f"`{name}` {problem}."
        if host.log.has_word(name) or host.log.has_match(log_pattern):
            yield build_finding(code, message, _build_reset_fix(host, name), matches_log=True)
        elif severity:
            yield build_finding(code, message, _build_reset_fix(host, name), severity=severity)
    is_refused = host.log.has_match(r"terminal prompts disabled|/lookup/\S+: 4(?:04|10)")
    if is_refused and not env.get("GOPRIVATE"):
        message = "`GOPRIVATE` is not set, so Go queries public services for a private module."
        fix = Fix("Set it to the module's prefix, and give git access to that host.")
        yield build_finding(code, message, fix, severity=Severity.WARNING, matches_log=True)
    compiler = (env.get("CC", "").split() or ["cc"])[0]
    needs_cgo = host.log.has_match(r"requires cgo|build constraints exclude all|C compiler")
    if needs_cgo and not any(map(host.find_program, (compiler, "gcc", "clang"))):
        yield build_finding(
            "toolchain.compiler-missing",
            "cgo needs a C compiler, and `gcc` is not on PATH.",
            build_install_fix(host, "gcc"),
            explains=[COMMAND_NOT_FOUND],
            matches_log=True,
        )


def _iter_path_errors(project: GoProject, version: Version) -> Iterator[_VariableError]:
    host, env = project.host, project.env
    if goroot := env.get("GOROOT"):
        root_version = parse_version(host.read_text(Path(goroot, "VERSION")))
        if not os.access(Path(goroot, "src"), os.F_OK) and not root_version:
            yield _VariableError(
                "GOROOT", f"is `{goroot}`, where Go is not installed", "not in std"
            )
        elif root_version and version and root_version != version:
            problem = f"is Go {format_version(root_version)} in `{goroot}`, "
            problem += f"but `go` on PATH is {format_version(version)}"
            yield _VariableError(
                "GOROOT", problem, "does not match go tool|no such tool|not in std"
            )
    if env.get("GO111MODULE") == "off":
        problem = "is `off`, so Go ignores `go.mod`"
        yield _VariableError("GO111MODULE", problem, "cannot find package", Severity.WARNING)
    gopath = env.get("GOPATH", "").split(os.pathsep)[0]
    if gopath and not Path(gopath).is_absolute():
        yield _VariableError("GOPATH", f"is `{gopath}`, which is not an absolute path")
    elif gopath and Path(gopath) == host.start_path:
        yield _VariableError("GOPATH", "is the project's own directory, so Go ignores its `go.mod`")


def _iter_build_errors(project: GoProject) -> Iterator[_VariableError]:
    host, env = project.host, project.env
    flags = env.get("GOFLAGS", "")
    has_vendor = (host.root / "vendor").is_dir() or (host.start_path / "vendor").is_dir()
    if "-mod=vendor" in flags and not has_vendor:
        problem = "has `-mod=vendor`, and there is no `vendor` directory"
        yield _VariableError("GOFLAGS", problem, "vendor", Severity.WARNING)
    elif not re.search("['\"]", flags) and not all(word[0] == "-" for word in flags.split()):
        yield _VariableError("GOFLAGS", "has a word that is not of the form `-flag=value`")
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine().lower())
    for name, native in (("GOOS", platform.system().lower()), ("GOARCH", architecture)):
        if env.get(name, native) != native:
            problem = f"is `{env[name]}`, so Go builds programs for another platform"
            pattern = "exec format error|build constraints"
            yield _VariableError(name, problem, pattern, Severity.WARNING)
    workspace = env.get("GOWORK", "off")
    if workspace not in ("off", "auto") and not os.access(workspace, os.F_OK):
        yield _VariableError("GOWORK", f"is `{workspace}`, which does not exist", r"go\.work")
    if env.get("GOPROXY") == "off":
        yield _VariableError("GOPROXY", "is `off`, so Go downloads no module", severity=None)
    if env.get("CGO_ENABLED") == "0":
        problem = "is 0, and the project needs cgo"
        yield _VariableError("CGO_ENABLED", problem, "cgo|build constraints", severity=None)


def check_modules(project: GoProject) -> Iterator[Finding]:
    host, modules, env = project
    workspaces = (file for file in modules if file.path == "go.work" or file.is_external)
    workspace = None if env.get("GOWORK") else next(workspaces, None)
    for module in (file for file in modules if not file.is_external):
        if lines := [
            line for line, words, _ in module.directives if not _is_valid_directive(words)
        ]:
            location = Location(module.path, lines[0])
            yield manifests.report_malformed_file(host, location, "a directive is incomplete")
        elif missing := _find_missing_modules(host, module):
            yield manifests.report_missing_modules(host, module.locate_word(missing[0]), missing)
        elif module.path.endswith("go.mod") and manifests.is_primary(host, module.path):
            if workspace:
                yield from _check_workspace(host, module, workspace)
            elif "-mod=mod" not in env.get("GOFLAGS", ""):
                yield from _check_requirements(host, module)


def _is_valid_directive(words: Sequence[str]) -> bool:
    counts = _ARGUMENT_COUNTS.get(words[0])
    return len(words) - 1 in counts if counts else words[0].isalpha()


def _find_missing_modules(host: Host, module: ModuleFile) -> list[str]:
    """Return the local paths in `replace` and `use` directives that have no `go.mod`."""
    required = {args[0] for args in module.list_arguments("require")}
    targets = (args[-1] for args in module.list_arguments("replace") if args[0] in required)
    paths = [target for target in targets if target.startswith((".", "/"))]
    paths += (args[0] for args in module.list_arguments("use"))
    return [path for path in paths if not host.is_readable(module.resolve_path(f"{path}/go.mod"))]


def _check_workspace(host: Host, module: ModuleFile, workspace: ModuleFile) -> Iterator[Finding]:
    members = (workspace.resolve_path(args[0]) for args in workspace.list_arguments("use"))
    if host.root / module.resolve_path(".") not in map(host.root.joinpath, members):
        step = FixStep(["go", "work", "use", "."], get_parent_directory(module.path))
        yield build_finding(
            "toolchain.go-workspace",
            f"`{workspace.path}` does not use `{module.path}`, so Go refuses to build it.",
            host.build_fix("Add it, or set `GOWORK=off`.", step),
            location=Location(module.path),
            matches_log=host.log.has_match(r"go\.work|workspace|does not contain"),
        )


def _check_requirements(host: Host, module: ModuleFile) -> Iterator[Finding]:
    """Compare the `require` directives with `vendor/modules.txt`, or else with `go.sum`."""
    directory = get_parent_directory(module.path)
    replaced = {args[0] for args in module.list_arguments("replace")}
    required = {args[0]: args[1] for args in module.list_arguments("require")}
    path, command = module.resolve_path("vendor/modules.txt"), "vendor"
    if (vendor_text := host.read_text(path)) is not None:
        recorded = set(re.findall(r"(?m)^# (\S+) (\S+)", vendor_text))
    else:
        path, command = module.resolve_path("go.sum"), "tidy"
        recorded = set(re.findall(r"(?m)^(\S+) ([^\s/]+)", host.read_text(path) or ""))
    missing = [
        pair for pair in required.items() if pair not in recorded and pair[0] not in replaced
    ]
    if missing:
        names = format_names(map(" ".join, missing))
        matches_log = host.log.has_match(r"go\.sum|inconsistent vendoring")
        yield build_finding(
            "toolchain.go-vendor-stale" if vendor_text else "toolchain.go-sum-stale",
            f"`{path}` is missing {names}, which `{module.path}` requires.",
            host.build_fix("Regenerate it.", FixStep(["go", "mod", command], directory)),
            severity=get_severity(matches_log or vendor_text),
            location=module.locate_word(missing[0][0]),
            project=directory,
            matches_log=matches_log,
        )


def _read_go_env(host: Host) -> dict[str, str]:
    defaults = {"darwin": "~/Library/Application Support", "win32": "~/AppData/Roaming"}
    directory = get_tool_directory(host, "XDG_CONFIG_HOME", defaults.get(sys.platform, "~/.config"))
    text = host.read_text(host.environ.get("GOENV") or directory / "go/env") or ""
    saved = dict(re.findall(r"(?m)^(\w+)=(.*?)\r?$", text))
    return saved | {name: value for name, value in host.environ.items() if value}


class GoToolchain(Toolchain[GoProject]):
    name = "go"
    manifest_globs = ("go.mod", "go.work")
    codes = (
        *("toolchain.go-missing", "toolchain.go-version", "toolchain.go-variable"),
        *("toolchain.go-workspace", "toolchain.go-sum-stale", "toolchain.go-vendor-stale"),
        *("toolchain.malformed", "toolchain.path-missing", "toolchain.compiler-missing"),
    )

    def find_projects(self, host: Host) -> Sequence[GoProject]:
        paths = host.find_files(*self.manifest_globs)[:_MAX_MODULES]
        if "go.work" not in paths:  # git often ignores it, and Go searches every ancestor
            candidates = ("go.work", *(str(parent / "go.work") for parent in host.root.parents))
            paths += list(filter(host.is_readable, candidates))[:1]
        return [GoProject(host, [ModuleFile(host, path) for path in paths], _read_go_env(host))]

    def list_checks(self, project: GoProject) -> Sequence[Check[GoProject]]:
        return check_installation, check_modules


TOOLCHAIN = GoToolchain()
