"""PATH, and commands that are missing or too old."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.host.filesystem import expand_user
from devskills.diagnose.host.programs import build_install_fix, describe_missing_program, is_program
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, find_line_number
from devskills.diagnose.shells import PrependPath
from devskills.diagnose.versions import format_version, is_older, is_shim, parse_version
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity

# Reported by the Python and Node toolchains, when the project has one of `_MANIFESTS`.
_RUNTIME_COMMAND = r"python[\d.]*|pip[\d.]*|uv|poetry|pdm|pipenv|conda|node|np[mx]|pnpm|yarn"
_MANIFESTS = ("package.json", "pyproject.toml", "requirements*.txt", "Pipfile")
_PROJECT_BIN_DIRECTORIES = ("node_modules/.bin", ".venv/bin", "venv/bin")
_MAX_COMMANDS = 5
# The version that scripts commonly require, the error of an older one, and the fix.
_MINIMUM_VERSIONS = {
    "bash": (
        (4, 0),
        r"declare: -[Ang]: invalid|(?:mapfile|readarray): command not|bad substitution|globstar",
        "Install a newer one, such as Homebrew's, and put it first on PATH.",
    ),
    "make": (
        (4, 0),
        r"^make(?:\[\d+\])?: \*\*\*.*\n?|missing separator",
        "Install a newer one. Homebrew's is called `gmake`.",
    ),
    "docker-compose": (
        (2, 0),
        r"Unsupported config option|Compose file .* is invalid|Version in .* is unsupported"
        r"|'ContainerConfig'|URL scheme http\+docker",
        "Use `docker compose`, from the package `docker-compose-plugin`.",
    ),
}


def check_search_path(host: Host) -> Iterator[Finding]:
    if os.name == "nt":
        return
    missing = host.log.missing_commands[:_MAX_COMMANDS]
    entries = host.environ.get("PATH", "").split(os.pathsep)
    for entry in dict.fromkeys(entries):
        expanded = Path(expand_user(os.path.expandvars(entry.strip("\"' \r"))))
        is_unexpanded = expanded != Path(entry) and str(expanded) not in entries
        if is_unexpanded and expanded.is_absolute() and os.access(expanded, os.X_OK):
            matches_log = any(is_program(expanded / name) for name in missing)
            yield build_finding(
                "shell.path-unexpanded",
                f"PATH has the literal text `{entry}`, which programs do not expand.",
                host.build_fix("Write the absolute path where PATH is set.", PrependPath(expanded)),
                explains=[COMMAND_NOT_FOUND] if matches_log else [],
                matches_log=matches_log,
            )
    yield from _check_shadowed_commands(host, entries)
    missing_count = sum(not host.find_program(name) for name in ("sh", "ls", "env"))
    if missing_count > 1 and is_program("/bin/sh"):
        matches_log = any(is_program(f"/usr/bin/{name}") for name in missing)
        steps = PrependPath(Path("/bin")), PrependPath(Path("/usr/bin"))
        yield build_finding(
            "shell.path-incomplete",
            "PATH is missing the system's directories, as when it is set without `$PATH`.",
            host.build_fix("Add them, and correct your shell's start-up file.", *steps),
            explains=["checkout.git-missing", *([COMMAND_NOT_FOUND] if matches_log else [])],
            matches_log=matches_log,
        )


def _check_shadowed_commands(host: Host, entries: Sequence[str]) -> Iterator[Finding]:
    """With `.` or an empty entry on PATH, a file in the start directory can shadow a command."""
    index = next((index for index, entry in enumerate(entries) if entry in ("", ".")), None)
    if index is None:
        return
    for file in sorted(filter(is_program, host.start_path.glob("*"))):
        program = host.find_program(file.name)
        if program and str(Path(program).parent) in entries[index:] and Path(program) != file:
            yield build_finding(
                "shell.path-order",
                f"`{file.name}` in this directory runs instead of `{program}`, "
                "because `.` is on PATH.",
                Fix("Remove `.` and empty entries from PATH."),
                severity=Severity.WARNING,
                matches_log=host.log.has_word(file.name),
            )


def check_missing_commands(host: Host) -> Iterator[Finding]:
    for name in host.log.missing_commands[:_MAX_COMMANDS]:
        is_env_line = name.isupper() or name == "source"  # a shell runs `KEY = value` as `KEY`
        if is_env_line or host.find_program(name) or _is_project_command(host, name):
            continue
        evidence, fix = describe_missing_program(host, name), build_install_fix(host, name)
        if is_program(host.start_path / name):
            evidence = "It is in this directory, which the shell does not search."
            step = FixStep([f"./{name}"], host.start_directory)
            fix = host.build_fix("Start it by its path.", step)
        elif name == "docker-compose" and host.find_program("docker"):
            evidence = "Compose is now part of `docker`, which is installed."
            fix = Fix("Write `docker compose` in place of `docker-compose`.")
        message, location = f"The command `{name}` is not on PATH.", _find_call_site(host, name)
        yield build_finding(
            COMMAND_NOT_FOUND, message, fix, evidence=evidence, location=location, matches_log=True
        )


def _find_call_site(host: Host, name: str) -> Location | None:
    pattern = rf"^[ \t@]*{re.escape(name)}(?:\s|$)"
    for path in host.find_files("Makefile", "*.sh")[:100]:
        is_caller = path.endswith("Makefile") or host.log.has_file_name(path)
        if is_caller and (line := find_line_number(host.read_text(path) or "", pattern)):
            return Location(path, line)
    return None


def _is_project_command(host: Host, name: str) -> bool:
    manifests = host.find_files(*_MANIFESTS)[:50]
    if manifests and re.fullmatch(_RUNTIME_COMMAND, name):
        return True
    roots = (host.root, host.start_path)
    if any(is_program(root / path / name) for root in roots for path in _PROJECT_BIN_DIRECTORIES):
        return True
    declaration = rf"""(?im)(?:^|["']){re.escape(name)}(?:["']\s*[:,\]]|\s*[=<>~\[]|\s*$)"""
    return any(re.search(declaration, host.read_text(path) or "") for path in manifests)


def check_tool_versions(host: Host) -> Iterator[Finding]:
    for program, (required, log_pattern, summary) in _MINIMUM_VERSIONS.items():
        if not host.log.has_match(log_pattern):
            continue
        actual = parse_version(host.start_probe(program, "--version").result())
        if is_older(actual, required):
            yield build_finding(
                "toolchain.tool-too-old",
                f"`{program}` is {format_version(actual)}, "
                f"and many projects need {format_version(required)}.",
                Fix(summary),
                severity=Severity.WARNING,
                evidence=f"PATH resolves to `{host.find_program(program)}`.",
                explains=[COMMAND_NOT_FOUND, "checkout.bad-shebang"] if program == "bash" else [],
                matches_log=True,
            )


def check_word_splitting(host: Host) -> Iterator[Finding]:
    """An unquoted path that contains a space appears in the log split at that space."""
    for path in (str(host.root), *host.environ.get("PATH", "").split(os.pathsep)):
        prefix, suffix = path.partition(" ")[0], path.rpartition(" ")[2]
        pattern = rf"{re.escape(prefix)}(?::|['\u2019]|$)|(?:^|: |['\u2018]){re.escape(suffix)}[:/]"
        if " " in path and prefix and suffix and host.log.find_match(pattern):
            subject, alternative = "An entry of PATH", "remove that entry from PATH"
            if path == str(host.root):
                subject, alternative = "The project's path", "move the project"
            yield build_finding(
                "shell.space-in-path",
                f"{subject} has a space, at which a script splits it.",
                Fix(f"Quote the path in the script, or {alternative}."),
                evidence=f"It is `{path}`.",
                matches_log=True,
            )
            return


def check_shims(host: Host) -> Iterator[Finding]:
    match = host.log.find_match(r"No (?:preset )?version .*for (?:command|shim):? ([\w.-]+)")
    if match and (program := host.find_program(match[1])) and is_shim(program):
        yield build_finding(
            "toolchain.shim-without-version",
            f"`{match[1]}` is a version manager's shim, which has no version to run here.",
            Fix("Pin an installed version in `.tool-versions`."),
            evidence=f"PATH resolves to `{program}`.",
            matches_log=True,
        )
