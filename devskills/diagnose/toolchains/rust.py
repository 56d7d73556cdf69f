"""Rust: Cargo's files, and the toolchain that would build them."""

import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.host.programs import (
    build_install_fix,
    describe_missing_program,
    get_tool_directory,
    is_program,
)
from devskills.diagnose.manifests import (
    is_primary,
    read_document,
    report_missing_modules,
    report_missing_toolchain,
)
from devskills.diagnose.messages import (
    COMMAND_NOT_FOUND,
    build_finding,
    find_line_number,
    format_names,
    get_severity,
)
from devskills.diagnose.shells import PrependPath
from devskills.diagnose.toolchain import Check, CheckResult, Toolchain
from devskills.diagnose.versions import (
    Version,
    build_path_order_fix,
    format_version,
    is_older,
    is_shim,
    parse_version,
)
from devskills.formats.cargo import iter_dependencies
from devskills.formats.documents import get_mapping, get_string, get_string_mapping, get_strings
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location, Severity
from devskills.text import get_parent_directory

_VERSIONS_BY_EDITION = {"2018": (1, 31), "2021": (1, 56), "2024": (1, 85)}
_VERSIONS_BY_LOCK_FORMAT = {b"3": (1, 53), b"4": (1, 78)}
_MAX_MANIFESTS = 100
_VERSION_ERROR = r"requires rustc|edition.?20|lock file version|E0658|rustc [\d.]+ is not supported"
_IDENTIFIER = r"\w[\w.-]*"


class CargoProject:
    def __init__(self, host: Host) -> None:
        self.host = host
        paths = host.find_files("Cargo.toml")[:_MAX_MANIFESTS]
        self.root_manifest = paths[0]
        self.documents = {path: read_document(host, path) for path in paths}
        self.cargo_home = get_tool_directory(host, "CARGO_HOME", "~/.cargo")

    def get_table(self, path: str, *keys: str) -> dict[str, Any]:
        return get_mapping(self.documents[path].content, *keys)

    def locate_pattern(self, path: str, pattern: str) -> Location:
        return Location(path, find_line_number(self.host.read_text(path) or "", pattern))

    def iter_minimum_versions(self) -> Iterator[tuple[Version, Location]]:
        for path in self.documents:
            for keys in (["package"], ["workspace", "package"]):
                package = self.get_table(path, *keys)
                version = parse_version(get_string(package.get("rust-version")))
                yield version, self.locate_pattern(path, r"^rust-version\s*=")
                version = _VERSIONS_BY_EDITION.get(str(package.get("edition")), ())
                yield version, self.locate_pattern(path, r"^edition\s*=")
            lock_path = join_path(get_parent_directory(path), "Cargo.lock")
            head = self.host.read_bytes(lock_path, 300) or b""
            if match := re.search(rb"(?m)^version = (\d)\r?$", head):
                yield _VERSIONS_BY_LOCK_FORMAT.get(match[1], ()), Location(lock_path, 3)
        for text in re.findall(r"requires rustc (\d[\d.]+)", self.host.log.text):
            yield parse_version(text), Location(self.root_manifest)


def check_syntax(project: CargoProject) -> Iterator[Finding]:
    for path, document in project.documents.items():
        if document.errors and "{{" not in (project.host.read_text(path) or ""):  # a template
            yield from document.errors


def check_local_crates(project: CargoProject) -> Iterator[Finding]:
    host = project.host
    for path in project.documents:
        entries = [dependency.details for dependency in iter_dependencies(project.get_table(path))]
        for patches in project.get_table(path, "patch").values():
            entries += map(get_mapping, get_mapping(patches).values())
        crates = get_strings([entry.get("path") for entry in entries])
        crates += get_strings(project.get_table(path, "workspace").get("members"))
        manifests = {
            crate: posixpath.normpath(join_path(get_parent_directory(path), f"{crate}/Cargo.toml"))
            for crate in crates
            if not re.search(r"[*?[]", crate)
        }
        if missing := [crate for crate in manifests if not host.is_readable(manifests[crate])]:
            location = project.locate_pattern(path, re.escape(f'"{missing[0]}"'))
            yield report_missing_modules(host, location, missing)


def check_lock_file(project: CargoProject) -> Iterator[Finding]:
    """A stale lock file is an error only with `--locked`, because Cargo updates it otherwise."""
    host, path = project.host, project.root_manifest
    lock_path = join_path(get_parent_directory(path), "Cargo.lock")
    locked = set(re.findall(r'(?m)^name = "(.*)"', host.read_text(lock_path) or ""))
    declared = (
        str(details.get("package", name))
        for name, _, details in iter_dependencies(project.get_table(path))
        if not details.get("workspace")
    )
    missing = [name for name in declared if name not in locked]
    matches_log = host.log.has_match("--locked was passed|--frozen was passed")
    if matches_log or (locked and missing and lock_path in host.files):
        step = FixStep(["cargo", "update", "--workspace"], get_parent_directory(path))
        yield build_finding(
            "toolchain.cargo-lock-stale",
            f"`{lock_path}` is out of date with `{path}`.",
            host.build_fix("Lock the new dependencies.", step),
            evidence=f"It is missing {format_names(missing)}." if missing else "",
            location=Location(path),
            matches_log=matches_log,
        )


def check_build_programs(project: CargoProject) -> Iterator[Finding]:
    """Check the compiler wrapper and the linkers in Cargo's configuration."""
    host = project.host
    if not host.find_program("cargo"):
        return
    for path in (".cargo/config.toml", str(project.cargo_home / "config.toml")):
        config, errors = read_document(host, path)
        yield from errors
        wrappers = get_strings([get_mapping(config, "build").get("rustc-wrapper")])
        # A linker may be for another target, so it is checked only if it is in the log.
        linkers = re.findall(r'(?:linker\s*=\s*"|-fuse-ld=)([\w.+-]+)', host.read_text(path) or "")
        for name in [*wrappers, *filter(host.log.has_word, linkers)]:
            if "/" not in name and not any(map(host.find_program, (name, f"ld.{name}"))):
                yield build_finding(
                    "toolchain.compiler-missing",
                    f"`{path}` makes Cargo run `{name}`, which is not on PATH.",
                    build_install_fix(host, name),
                    severity=Severity.ERROR,
                    evidence=describe_missing_program(host, name),
                    explains=[COMMAND_NOT_FOUND] if host.log.has_word(name) else [],
                    matches_log=host.log.has_word(name),
                )


class _ToolchainFile(NamedTuple):
    channel: str
    location: Location
    targets: Sequence[str] = ()


class _Rustup:
    """The toolchain that rustup selects, read from its files: running it could start a download."""

    def __init__(self, host: Host, pin: _ToolchainFile | None) -> None:
        self.host = host
        home = get_tool_directory(host, "RUSTUP_HOME", "~/.rustup")
        settings = get_mapping(read_document(host, str(home / "settings.toml")).content)
        overrides = get_string_mapping(settings.get("overrides"))
        variable = host.environ.get("RUSTUP_TOOLCHAIN")
        override = variable or overrides.get(str(host.start_path)) or overrides.get(str(host.root))
        self.override_source = override and ("RUSTUP_TOOLCHAIN" if variable else "rustup override")
        default = pin.channel if pin else get_string(settings.get("default_toolchain"))
        self.channel = override or default or ""
        pattern = rf"{re.escape(self.channel)}(?:-[a-z].*)?"
        directories = sorted((home / "toolchains").glob("*")) if self.channel else []
        self.directory = next(
            (path for path in directories if re.fullmatch(pattern, path.name)), None
        )

    def read_version(self) -> Version:
        if not self.directory:
            return parse_version(self.channel)
        data = self.host.read_bytes(self.directory / "lib/rustlib/multirust-channel-manifest.toml")
        match = re.search(rb'\[pkg\.rustc\]\s*version = "([\d.]+)', data or b"")
        return parse_version(match[1].decode() if match else self.directory.name)

    def build_override_fix(self) -> Fix:
        if self.override_source == "RUSTUP_TOOLCHAIN":
            return self.host.build_unset_fix(self.override_source)
        return self.host.build_fix("Remove the override.", FixStep(["rustup", "override", "unset"]))


def check_compiler(project: CargoProject) -> Iterator[CheckResult]:
    host = project.host
    if not (program := host.find_program("cargo")):
        yield report_missing_toolchain(host, "cargo", project.root_manifest, "Rust")
        return
    pin, errors = _read_toolchain_file(project)
    yield from errors
    rustup = None
    version: Version = ()
    if any(Path(program).with_name(name).exists() for name in ("rustup", "rustup.exe")):
        rustup = _Rustup(host, pin)
        version = rustup.read_version()
        yield from _check_selection(rustup, pin)
    elif not is_shim(program):
        output = host.start_probe("rustc", "--version").result() or ""
        if (version := parse_version(output)) and pin and not _matches_channel(output, pin.channel):
            yield _report_ignored_pin(project, pin, version, program)
    yield from _check_minimum_version(project, version, rustup, pin)
    yield CheckSummary(f"Rust {format_version(version) or 'of unknown version'}, and its manifests")


def _read_toolchain_file(project: CargoProject) -> tuple[_ToolchainFile | None, Sequence[Finding]]:
    host = project.host
    paths = host.find_files("rust-toolchain", "rust-toolchain.toml")
    if not (path := next((path for path in reversed(paths) if is_primary(host, path)), None)):
        return None, ()
    if match := re.fullmatch(_IDENTIFIER, (host.read_text(path) or "").strip()):
        return _ToolchainFile(match[0], Location(path, 1)), ()
    document, errors = read_document(host, path, ".toml")
    table = get_mapping(document, "toolchain")
    if not (match := re.fullmatch(_IDENTIFIER, get_string(table.get("channel")) or "")):
        return None, errors
    location = project.locate_pattern(path, r"^[ \t]*channel")
    return _ToolchainFile(match[0], location, get_strings(table.get("targets"))), errors


def _matches_channel(version_output: str, channel: str) -> bool:
    if channel[0].isdigit():
        prefix = parse_version(channel)
        return parse_version(version_output)[: len(prefix)] == prefix
    return channel.startswith("stable") or channel.partition("-")[0] in version_output


def _report_ignored_pin(
    project: CargoProject, pin: _ToolchainFile, version: Version, program: str
) -> Finding:
    host, directory = project.host, project.cargo_home / "bin"
    return build_finding(
        "toolchain.rust-pin-ignored",
        f"`{pin.location.path}` pins Rust {pin.channel}, and `rustc` is {format_version(version)}.",
        host.build_fix("Put rustup's directory first on PATH.", PrependPath(directory))
        if is_program(directory / "rustup")
        else build_install_fix(host, "rustup"),
        evidence=f"Only rustup reads that file, and `{program}` is not rustup's.",
        location=pin.location,
        explains=["toolchain.rust-version"],
        matches_log=host.log.has_match(f"{_VERSION_ERROR}|E0554"),
    )


def _check_selection(rustup: _Rustup, pin: _ToolchainFile | None) -> Iterator[Finding]:
    host, channel, source = rustup.host, rustup.channel, rustup.override_source
    if source and pin and not channel.startswith(pin.channel):
        yield build_finding(
            "toolchain.rust-pin-ignored",
            f"`{source}` selects Rust {channel}; `{pin.location.path}` pins {pin.channel}.",
            rustup.build_override_fix(),
            severity=Severity.WARNING,
            location=pin.location,
            explains=["toolchain.rust-version"],
            matches_log=host.log.has_match(f"{_VERSION_ERROR}|E0554|not installed"),
        )
    elif not channel:
        yield build_finding(
            "toolchain.rust-missing",
            "rustup has no default toolchain, so `cargo` cannot run.",
            host.build_fix("Set a default toolchain.", FixStep(["rustup", "default", "stable"])),
            severity=Severity.ERROR,
            matches_log=host.log.has_match("rustup"),
        )
    elif rustup.directory:
        yield from _check_components(host, channel, rustup.directory, pin.targets if pin else ())
    elif re.fullmatch(_IDENTIFIER, channel):
        yield build_finding(
            "toolchain.rust-missing",
            f"The Rust toolchain `{channel}` is not installed.",
            host.build_fix("Install it.", FixStep(["rustup", "toolchain", "install", channel])),
            location=pin.location if pin else None,
            matches_log=host.log.has_match("toolchain .* is not installed"),
        )


def _check_components(
    host: Host, channel: str, directory: Path, pinned_targets: Sequence[str]
) -> Iterator[Finding]:
    """rustup installs `pinned_targets` on first use, so they are not reported."""
    config = read_document(host, ".cargo/config.toml").content
    logged_targets = re.findall(r"the `(\w[\w.-]+)` target may not be installed", host.log.text)
    config_targets = get_strings([get_mapping(config, "build").get("target")])
    if missing := [
        target
        for target in dict.fromkeys([*logged_targets, *config_targets])
        if re.fullmatch(_IDENTIFIER, target)
        and not (target.endswith(".json") or target in pinned_targets)
        and not (directory / "lib/rustlib" / target).is_dir()
    ]:
        message = f"The Rust target {format_names(missing)} is not installed."
        fix = host.build_fix("Add it.", FixStep(["rustup", "target", "add", *missing]))
        yield build_finding("toolchain.rust-target", message, fix, matches_log=bool(logged_targets))
    if match := host.log.find_match(r"'(?:cargo-)?(\w[\w-]*)' is not installed for the"):
        component = "rustfmt" if match[1] == "fmt" else match[1]
        message = f"The Rust toolchain `{channel}` is missing the component `{component}`."
        fix = host.build_fix("Add it.", FixStep(["rustup", "component", "add", component]))
        yield build_finding("toolchain.rust-component", message, fix, matches_log=True)
    if sys.platform == "linux" and not (host.find_program("cc") or "linker" in repr(config)):
        matches_log = host.log.has_match("linker `cc`")
        yield build_finding(
            "toolchain.compiler-missing",
            "Rust needs the linker `cc`, which is not on PATH.",
            build_install_fix(host, "cc"),
            explains=[COMMAND_NOT_FOUND] if matches_log else [],
            matches_log=matches_log,
        )
    if host.log.has_match("E0554") and "nightly" not in channel:
        message = f"The code uses nightly features, and the Rust toolchain is `{channel}`."
        fix = host.build_fix("Use nightly here.", FixStep(["rustup", "override", "set", "nightly"]))
        yield build_finding("toolchain.rust-version", message, fix, matches_log=True)


def _check_minimum_version(
    project: CargoProject, actual: Version, rustup: _Rustup | None, pin: _ToolchainFile | None
) -> Iterator[Finding]:
    host = project.host
    unmet = [minimum for minimum in project.iter_minimum_versions() if is_older(actual, minimum[0])]
    if not unmet:
        return
    required, location = max(unmet, key=lambda pair: (is_primary(host, pair[1].path), pair[0]))
    if not rustup:
        path_fix = build_path_order_fix(host, ("cargo", "--version"), required)
        fix = path_fix or build_install_fix(host, "rustup")
    elif rustup.override_source:
        fix = rustup.build_override_fix()
    elif pin and pin.channel != "stable":
        fix = Fix(f"Raise the channel in `{pin.location.path}`.")
    else:
        steps = FixStep(["rustup", "update", "stable"]), FixStep(["rustup", "default", "stable"])
        fix = host.build_fix("Use the latest stable Rust.", *steps)
    matches_log = host.log.has_match(_VERSION_ERROR)
    yield build_finding(
        "toolchain.rust-version",
        f"`{location.path}` needs Rust {format_version(required)} or later, "
        f"and `rustc` is {format_version(actual)}.",
        fix,
        severity=get_severity(matches_log or is_primary(host, location.path)),
        location=location,
        matches_log=matches_log,
    )


class RustToolchain(Toolchain[CargoProject]):
    name = "rust"
    manifest_globs = ("Cargo.toml",)
    codes = (
        *("toolchain.rust-missing", "toolchain.rust-version", "toolchain.rust-pin-ignored"),
        *("toolchain.rust-target", "toolchain.rust-component", "toolchain.cargo-lock-stale"),
        *("toolchain.malformed", "toolchain.path-missing", "toolchain.compiler-missing"),
    )

    def find_projects(self, host: Host) -> Sequence[CargoProject]:
        return [CargoProject(host)]

    def list_checks(self, project: CargoProject) -> Sequence[Check[CargoProject]]:
        return (
            check_syntax,
            check_local_crates,
            check_lock_file,
            check_compiler,
            check_build_programs,
        )


TOOLCHAIN = RustToolchain()
