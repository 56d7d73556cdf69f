"""Scripts and binaries that cannot start: line endings, modes, formats and interpreters."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from devskills.diagnose.host import Host
from devskills.diagnose.host.programs import build_install_fix, describe_missing_program
from devskills.diagnose.messages import (
    COMMAND_NOT_FOUND,
    build_finding,
    format_evidence,
    format_names,
    get_severity,
)
from devskills.diagnose.toolchains.git import executables
from devskills.diagnose.toolchains.git.executables import Script
from devskills.diagnose.toolchains.git.hooks import resolve_hooks_directory
from devskills.diagnose.toolchains.git.worktree import EXECUTABLE_MODE, Worktree
from devskills.reports.model import Finding, Fix, Location
from devskills.text import get_parent_directory

_MAX_SCRIPTS = 1000
_CRLF_ERROR = r"\^M|\\r\b(?!\\n)|^'?: (?:No such file|(?:command )?not found|invalid option)"
_EXEC_ERROR = (
    r"bad interpreter|required file not found|no such file or directory|: not found"
    r"|syntax error|illegal option|invalid option|exec format error|cannot execute|bad CPU"
)
_PERMISSION_ERROR = r"permission denied|EACCES|not executable"
_BASH_SYNTAX_ERROR = (
    r"Bad substitution|\[\[: not found|source: not found|Illegal option -o|\"\(\" unexpected"
)
_SCRIPT_DIRECTORY = r"(?:\.?(?:bin|scripts?|tools|hack|dev))?"
_SYSTEMS_BY_MAGIC = {
    b"\x7fELF": "Linux",
    b"\xcf\xfa\xed\xfe": "macOS",
    b"\xca\xfe\xba\xbe": "macOS",
    b"MZ": "Windows",
}
_ELF_MACHINES = {0x3E: "x86_64", 0xB7: "aarch64", 0x28: "arm", 0x03: "i386"}


class _ScriptInventory(NamedTuple):
    scripts: Sequence[Script]
    call_sites: Mapping[str, Location]
    logged_paths: Sequence[str]

    def is_executed(self, script: Script) -> bool:
        return bool(script.shebang) and (script.is_executable or script.path in self.call_sites)


def check_scripts(tree: Worktree) -> Iterator[Finding]:
    host, inventory = tree.host, _collect_scripts(tree)
    yield from _check_line_endings(tree, inventory)
    yield from _check_binary_formats(host, inventory)
    yield from _check_makefile_indentation(host)
    if os.name != "nt":
        yield from _check_modes(tree, inventory)
        yield from _check_interpreters(host, inventory)
        yield from _check_shebangs(host, inventory)


def _collect_scripts(tree: Worktree) -> _ScriptInventory:
    host = tree.host
    call_sites, logged_paths = executables.find_call_sites(host), _find_logged_paths(host)
    executable_paths = tree.list_paths(EXECUTABLE_MODE)
    candidates = [
        *logged_paths,
        *call_sites,
        *host.find_files("*.sh", "*.bash", "*.zsh"),
        *(path for path in executable_paths if host.is_in_scope(get_parent_directory(path))),
        *(path for path in host.files if path.startswith(("bin/", "script/", "scripts/"))),
    ]
    hooks_prefix = f"{host.format_path(resolve_hooks_directory(tree))}/"
    paths = [path for path in dict.fromkeys(candidates) if not path.startswith(hooks_prefix)]
    scripts = (executables.read_script(host, path) for path in paths[:_MAX_SCRIPTS])
    return _ScriptInventory(list(filter(None, scripts)), call_sites, logged_paths)


def _find_logged_paths(host: Host) -> list[str]:
    """Return the files that the log's error lines name, including ignored files."""
    pattern = f"{_CRLF_ERROR}|{_EXEC_ERROR}|{_PERMISSION_ERROR}|{_BASH_SYNTAX_ERROR}|^\\$ "
    lines = host.log.filter_lines(pattern)[:50]
    paths = []
    for word in dict.fromkeys(word for line in lines for word in re.findall(r"[\w./+-]+", line)):
        if (file := host.start_path / word).is_file():
            path = os.path.relpath(file, host.root).replace(os.sep, "/")
            paths += [] if path.startswith("../") else [path]
        elif "/" in word or word.endswith(".sh"):  # a path in a container or another directory
            paths += [
                path
                for path in host.find_files(word.rpartition("/")[2])
                if path.endswith((".sh", word.lstrip("./"))) or "entrypoint" in path
            ][:3]
    return paths


def _check_line_endings(tree: Worktree, inventory: _ScriptInventory) -> Iterator[Finding]:
    has_crlf_error = tree.host.log.has_match(_CRLF_ERROR)
    confirmed_paths = inventory.logged_paths if has_crlf_error else ()
    scripts = [
        script
        for script in inventory.scripts
        if script.has_crlf
        and (script.is_shell or inventory.is_executed(script) or script.path in confirmed_paths)
    ]
    if not (paths := [script.path for script in scripts]):
        return
    matches_log = has_crlf_error or paths[0] in inventory.logged_paths
    is_executed = os.name != "nt" and any(map(inventory.is_executed, scripts))
    evidence = "The carriage return becomes part of the interpreter's name and of each command."
    if tree.is_enabled("core.autocrlf"):
        evidence += " `core.autocrlf` is true, so git adds it on checkout."
    yield build_finding(
        "checkout.crlf",
        f"Windows line endings (CRLF) keep {format_names(paths)} from running.",
        executables.build_crlf_fix(tree, paths),
        severity=get_severity(matches_log or is_executed),
        evidence=evidence,
        location=Location(paths[0], 1),
        matches_log=matches_log,
    )


def _check_binary_formats(host: Host, inventory: _ScriptInventory) -> Iterator[Finding]:
    if not host.log.has_match("exec format error|cannot execute|bad CPU type"):
        return
    systems = {"darwin": "macOS", "win32": "Windows"}
    host_platform = systems.get(sys.platform, f"Linux {platform.machine()}")
    for path, head, _ in inventory.scripts:
        targets = (name for magic, name in _SYSTEMS_BY_MAGIC.items() if head.startswith(magic))
        if (target := next(targets, host_platform)) == "Linux":
            target += f" {_ELF_MACHINES.get(int.from_bytes(head[18:20], 'little'), '')}"
        if target != host_platform and path in inventory.logged_paths:
            yield build_finding(
                "checkout.foreign-binary",
                f"`{path}` is built for {target.strip()}, and this host is {host_platform}.",
                Fix("Build it here, or download a build for this host."),
                location=Location(path),
                matches_log=True,
            )


def _check_makefile_indentation(host: Host) -> Iterator[Finding]:
    if not (match := host.log.find_match(r"([\w.-]{1,40}):(\d{1,9}): \*\*\* missing separator")):
        return
    line_number = int(match[2])
    for path in host.find_files(match[1]):
        lines = (host.read_text(path) or "").split("\n")
        if "".join(lines[line_number - 1 : line_number]).startswith(" "):
            yield build_finding(
                "checkout.makefile-spaces",
                f"A recipe in `{path}` is indented with spaces, and make needs a tab.",
                Fix("Indent it with a tab."),
                location=Location(path, line_number),
                matches_log=True,
            )


def _check_modes(tree: Worktree, inventory: _ScriptInventory) -> Iterator[Finding]:
    host = tree.host
    denied_paths = inventory.logged_paths if host.log.has_match(_PERMISSION_ERROR) else ()
    reasons = {}
    for script in inventory.scripts:
        path, call_site = script.path, inventory.call_sites.get(script.path)
        if script.is_executable:
            continue
        is_program = script.shebang or script.is_shell or script.head[:4] == b"\x7fELF"
        if not is_program or (host.root / path).stat().st_mode & 0o100:  # a `noexec` mount
            continue
        if path in denied_paths:
            reasons[path] = f"The error shows that `{path}` was started."
        elif call_site and call_site.path == path:
            reasons[path] = f"`{path}` is the project's build command."
        elif call_site:
            reasons[path] = f"{call_site} starts `{path}` directly."
        elif path in tree.index and tree.index[path].mode == EXECUTABLE_MODE:
            reasons[path] = f"git records `{path}` as executable."
    if paths := list(reasons):
        yield build_finding(
            "checkout.not-executable",
            f"The executable bit is missing from {format_names(paths)}.",
            executables.build_chmod_fix(host, paths),
            evidence=format_evidence(reasons.values()),
            location=Location(paths[0]),
            explains=["shell.permission-denied"],
            matches_log=paths[0] in denied_paths,
        )


def _check_interpreters(host: Host, inventory: _ScriptInventory) -> Iterator[Finding]:
    paths_by_interpreter: dict[str, list[str]] = {}
    for script in inventory.scripts:
        name, path = script.interpreter, script.path
        is_logged = path in inventory.logged_paths or name in host.log.missing_commands
        if (
            (is_logged or _should_run(host, inventory, script))
            and not re.search(r"(?:^|/)\.?(?:venv|node_modules)/", path)
            and executables.is_interpreter_missing(host, script)
        ):
            paths_by_interpreter.setdefault(name, []).append(path)
    for name, paths in paths_by_interpreter.items():
        program = name.rpartition("/")[2]
        evidence, fix = describe_missing_program(host, program), build_install_fix(host, program)
        alternative = program if "/" in name else "python3" if program == "python" else ""
        if alternative and (alternative_path := host.find_program(alternative)):
            evidence = f"This host has `{alternative_path}` instead."
            fix = Fix(f"Change the first line to `#!/usr/bin/env {alternative}`.")
        is_logged = name in host.log.missing_commands
        yield build_finding(
            "checkout.interpreter-missing",
            f"The interpreter `{name}` is not found, "
            f"and {format_names(paths)} cannot start without it.",
            fix,
            evidence=evidence,
            location=Location(paths[0], 1),
            explains=[COMMAND_NOT_FOUND] if is_logged else [],
            matches_log=is_logged or paths[0] in inventory.logged_paths,
        )


def _should_run(host: Host, inventory: _ScriptInventory, script: Script) -> bool:
    """Return whether `script` is expected to run here, with an interpreter of this host."""
    name, path = script.interpreter, script.path
    is_tool = script.is_executable and re.fullmatch(_SCRIPT_DIRECTORY, get_parent_directory(path))
    is_called = is_tool or path in inventory.call_sites
    if not is_called or re.search("macos|darwin|osx|windows|freebsd", path):
        return False
    # A virtual environment, an image or a package manager may provide the interpreter.
    if name == "python":
        return not ((host.root / ".venv").is_dir() or host.find_files("uv.lock", "poetry.lock"))
    if "/" in name:
        return "entrypoint" not in path and "with-contenv" not in name
    return name != "pwsh" and f'"{name}"' not in (host.read_text("package.json") or "")


def _check_shebangs(host: Host, inventory: _ScriptInventory) -> Iterator[Finding]:
    has_format_error = host.log.has_match("exec format error")
    for script in inventory.scripts:
        is_logged = script.path in inventory.logged_paths
        if script.has_byte_order_mark and script.shebang and (script.is_executable or is_logged):
            problem = "has a byte-order mark before its shebang, which hides the interpreter"
            summary = "Save it as UTF-8 without a byte-order mark."
        elif is_logged and script.is_shell and host.log.has_match(_BASH_SYNTAX_ERROR):
            problem = "uses bash's syntax, and was run by `sh`, which is not bash here"
            summary = "Run it with `bash`, and start it with `#!/usr/bin/env bash`."
        elif is_logged and script.is_shell and has_format_error and not script.shebang:
            problem = "has no shebang on its first line"
            summary = "Start it with `#!/usr/bin/env bash`."
        else:
            continue
        yield build_finding(
            "checkout.bad-shebang",
            f"`{script.path}` {problem}.",
            Fix(summary),
            location=Location(script.path, 1),
            matches_log=is_logged,
        )
