"""Read a toolchain's manifests, and build the findings that several toolchains report on them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from devskills.diagnose.host import Host, is_within
from devskills.diagnose.host.programs import build_install_fix, describe_missing_program
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, format_names, get_severity
from devskills.formats.documents import FormatError, load_document
from devskills.reports.model import Finding, Fix, Location, Severity
from devskills.text import get_parent_directory


class Document(NamedTuple):
    content: Any
    errors: Sequence[Finding] = ()
    """One `toolchain.malformed` finding if the file cannot be parsed."""


def read_document(host: Host, path: str, suffix: str = "") -> Document:
    """Parse a TOML, YAML or JSON file. `suffix` selects the format if `path` does not."""
    data = host.read_bytes(path)
    try:
        return Document(load_document(path + suffix, data) if data else None)
    except FormatError as error:
        # Only the line number is used, because the parser's message may quote a secret.
        line_numbers = re.findall(r"\bline (\d+)", str(error.__cause__))
        location = Location(path, int(line_numbers[-1]) if line_numbers else 1)
        return Document(None, [report_malformed_file(host, location, str(error))])


def is_primary(host: Host, path: str) -> bool:
    """Return whether `path` is in the start directory or in one of its ancestors."""
    return is_within(host.start_directory, get_parent_directory(path))


def report_malformed_file(host: Host, location: Location, reason: str) -> Finding:
    return build_finding(
        "toolchain.malformed",
        f"`{location.path}` is malformed: {reason}.",
        Fix("Correct that line."),
        severity=Severity.ERROR,
        location=location,
        project=get_parent_directory(location.path),
        matches_log=host.log.has_file_name(location.path),
    )


def report_missing_toolchain(host: Host, program: str, manifest: str, language: str) -> Finding:
    matches_log = program in host.log.missing_commands
    return build_finding(
        f"toolchain.{language.lower()}-missing",
        f"`{manifest}` needs {language}, and `{program}` is not on PATH.",
        build_install_fix(host, program),
        severity=get_severity(matches_log or is_primary(host, manifest)),
        evidence=describe_missing_program(host, program),
        location=Location(manifest),
        explains=[COMMAND_NOT_FOUND] if matches_log else [],
        matches_log=matches_log,
    )


def report_missing_modules(host: Host, location: Location, paths: Sequence[str]) -> Finding:
    matches_log = any(map(host.log.has_file_name, paths))
    return build_finding(
        "toolchain.path-missing",
        f"`{location.path}` uses a module at {format_names(paths)}, and there is none.",
        Fix("Check it out at that path, or correct or remove the line."),
        severity=get_severity(matches_log or is_primary(host, location.path)),
        location=location,
        project=get_parent_directory(location.path),
        matches_log=matches_log,
    )
