"""Tools that version managers pin, other than Python and Node, which have their own toolchains."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.host.packages import load_package_tables
from devskills.diagnose.host.programs import get_tool_directory
from devskills.diagnose.manifests import is_primary, read_document, report_malformed_file
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, format_names
from devskills.diagnose.shells import PrependPath
from devskills.diagnose.toolchain import CheckResult, HostToolchain
from devskills.diagnose.versions import (
    VersionPin,
    format_version,
    is_shim,
    parse_version,
    read_version_pins,
)
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_PIN_FILES = (".tool-versions", "mise.toml", ".mise.toml", ".ruby-version", ".terraform-version")
_EXCLUDED_TOOLS = ("python", "node", "nodejs")
# An allowlist, because a repository must not choose which program runs.
_VERSION_ARGUMENTS = {
    "go": "version",
    **dict.fromkeys(("ruby", "rustc", "php", "deno", "bun", "jq", "just", "psql"), "--version"),
    **dict.fromkeys(("terraform", "tofu", "protoc", "cmake", "golangci-lint", "uv"), "--version"),
    "java": "-version",
}
# The variable that overrides the manager's root, the default root, and the path of the versions.
_MANAGERS = {
    "mise": ("MISE_DATA_DIR", "~/.local/share/mise", "installs/{tool}"),
    "asdf": ("ASDF_DATA_DIR", "~/.asdf", "installs/{tool}"),
    "rbenv": ("RBENV_ROOT", "~/.rbenv", "versions"),
}
_MANAGERS_BY_FILE = {".tool-versions": ("mise", "asdf"), ".ruby-version": ("rbenv", "mise")}
_TOOL_ALIASES = {"golang": "go", "go": "golang"}
_NOT_INSTALLED_ERROR = r"No (?:preset )?version (?:is )?(?:set|installed)|not installed"


def check_pins(host: Host) -> Iterator[CheckResult]:
    paths = [path for path in host.find_files(*_PIN_FILES) if is_primary(host, path)]
    pins: dict[str, VersionPin] = {}
    for path in paths:
        valid_pins, errors = _read_pin_file(host, path)
        yield from errors
        pins |= {_get_program(pin): pin for pin in valid_pins}
    probes = {name: _start_version_probe(host, name) for name in pins}
    missing = []
    for name, pin in pins.items():
        program = host.find_program(name)
        if not _is_available(host, pin, program):
            missing.append(pin)
        elif program and (probe := probes[name]):
            yield from _check_version(host, pin, program, probe.result())
    if missing:
        yield _report_missing_tools(host, missing)
    if pins:
        yield CheckSummary(f"The tools that {format_names(paths)} pins")


def _read_pin_file(host: Host, path: str) -> tuple[list[VersionPin], Sequence[Finding]]:
    """Return the pins to check, and the file's syntax errors."""
    pins = read_version_pins(host, path)
    if path.endswith(".toml"):
        errors = read_document(host, path).errors
    elif "\ufffd" in (host.read_text(path) or "") and b"\0" in (host.read_bytes(path) or b""):
        reason = "it is binary or wrongly encoded"
        return [], [report_malformed_file(host, Location(path, 1), reason)]
    else:
        locations = (pin.location for pin in pins if not pin.versions)
        errors = [report_malformed_file(host, line, "a tool has no version") for line in locations]
    return list(filter(_should_check, pins)), errors


def _should_check(pin: VersionPin) -> bool:
    is_excluded = pin.is_os_specific or pin.tool in _EXCLUDED_TOOLS
    return bool(pin.versions and not is_excluded and re.fullmatch(r"\w[\w.-]{0,60}", pin.tool))


def _get_program(pin: VersionPin) -> str:
    return str(load_package_tables()["pinned_tools"].get(pin.tool, pin.tool))


def _start_version_probe(host: Host, name: str) -> Future[str | None] | None:
    program = host.find_program(name)
    if not program or is_shim(program) or name not in _VERSION_ARGUMENTS:
        return None
    return host.start_probe(name, _VERSION_ARGUMENTS[name])


def _find_installations(host: Host, pin: VersionPin) -> dict[Path, Path]:
    """Return the directory of the pinned version, by the root of each manager that has it."""
    installations = {}
    for manager, (variable, default, layout) in _MANAGERS.items():
        root = get_tool_directory(host, variable, default)
        for tool in (pin.tool, _TOOL_ALIASES.get(pin.tool, pin.tool)):
            if (manager != "rbenv" or tool == "ruby") and (
                directory := _find_version_directory(pin, root / layout.format(tool=tool))
            ):
                installations[root] = directory
    return installations


def _find_version_directory(pin: VersionPin, parent: Path) -> Path | None:
    directories = sorted(parent.glob("*"), reverse=True)
    for version in pin.versions:
        for directory in directories:
            if not parse_version(f"{version}.0") or f"{directory.name}.".startswith(f"{version}."):
                return directory
    return None


def _is_available(host: Host, pin: VersionPin, program: str | None) -> bool:
    if not program:  # a tool's programs may have other names, so search PATH for its directory
        search_path = host.environ.get("PATH", "")
        return any(
            str(root / "shims") in search_path or str(directory) in search_path
            for root, directory in _find_installations(host, pin).items()
        )
    root = Path(program).parent.parent
    manager_roots = [get_tool_directory(host, *manager[:2]) for manager in _MANAGERS.values()]
    is_managed = is_shim(program) and root in manager_roots and "system" not in pin.versions
    return not is_managed or root in _find_installations(host, pin)


def _check_version(
    host: Host, pin: VersionPin, program: str, output: str | None
) -> Iterator[Finding]:
    actual = parse_version(output)
    allowed = [parse_version(text) or parse_version(f"{text}.0")[:1] for text in pin.versions]
    if not actual or any(actual[: len(version)] == version for version in allowed):
        return
    matches_log = host.log.has_word(pin.versions[0])
    # Only Bundler rejects another patch release.
    is_compatible = any(actual[:2] == version[:2] for version in allowed) and pin.tool != "ruby"
    yield build_finding(
        "toolchain.pin-version",
        f"`{pin.location.path}` pins {pin.tool} {pin.versions[0]}, "
        f"and `{_get_program(pin)}` is {format_version(actual)}.",
        _build_pin_fix(host, [pin]),
        severity=Severity.INFO if is_compatible and not matches_log else None,
        evidence=f"PATH resolves to `{program}` first, not to a version manager's shim.",
        location=pin.location,
        matches_log=matches_log,
    )


def _report_missing_tools(host: Host, pins: Sequence[VersionPin]) -> Finding:
    programs = set(map(_get_program, pins))
    is_logged = not programs.isdisjoint(host.log.missing_commands)
    explains = ["toolchain.go-missing"] if "go" in programs else []
    if matches_log := is_logged or host.log.has_match(_NOT_INSTALLED_ERROR):
        explains += [COMMAND_NOT_FOUND, "toolchain.shim-without-version"]
    names = format_names((f"{pin.tool} {pin.versions[0]}" for pin in pins), 6)
    return build_finding(
        "toolchain.pin-missing",
        f"`{pins[0].location.path}` pins {names}, which this shell cannot run.",
        _build_pin_fix(host, pins),
        evidence="It is not installed, or its version manager is not on PATH.",
        location=pins[0].location,
        explains=explains,
        matches_log=matches_log,
    )


def _build_pin_fix(host: Host, pins: Sequence[VersionPin]) -> Fix:
    if all(_find_installations(host, pin) for pin in pins):
        shims = next(iter(_find_installations(host, pins[0]))) / "shims"
        return host.build_fix("It is installed. Put the shims first on PATH.", PrependPath(shims))
    path = pins[0].location.path
    managers = _MANAGERS_BY_FILE.get(path.rpartition("/")[2], ["mise"])
    if manager := next(filter(host.find_program, managers), None):
        step = FixStep([manager, "install"], get_parent_directory(path))
        return host.build_fix("Install the pinned tools.", step)
    return Fix("Install the pinned tools, manually or with mise (https://mise.jdx.dev).")


TOOLCHAIN = HostToolchain(
    name="pinned tool",
    manifest_globs=_PIN_FILES,
    codes=("toolchain.pin-missing", "toolchain.pin-version", "toolchain.malformed"),
    checks=[check_pins],
)
