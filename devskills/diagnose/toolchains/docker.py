"""Docker's client, its configuration and build contexts. The daemon is never connected to."""

import fnmatch
import os
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.compose_files import load_compose_files
from devskills.diagnose.host import Host, join_path, ports
from devskills.diagnose.host.programs import (
    build_install_fix,
    describe_missing_program,
    get_tool_directory,
)
from devskills.diagnose.manifests import read_document
from devskills.diagnose.messages import COMMAND_NOT_FOUND, build_finding, format_names
from devskills.diagnose.toolchain import CheckResult, HostToolchain
from devskills.formats.documents import get_mapping, get_string, get_strings
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location

_DOCKER_ERROR = "docker|failed to solve|COPY failed"
_DAEMON_ERROR = r"connect to the docker|docker daemon|docker\.sock|fetching server API version"
_PLUGIN_ERROR = r"'compose' is not a docker command|unknown command: docker compose|shorthand flag"
_COPY_ERROR = "failed to compute cache key|failed to calculate checksum|COPY failed"
_NAME = r"\"?(\w[\w.-]*)\"?"
_EXTERNAL_ERROR = (
    rf"(?i)(network|volume) {_NAME} declared as external|external (volume) {_NAME} not found"
)
_PLUGIN_PREFIXES = ("/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec")
_COPY_INSTRUCTION = r"(?im)^[ \t]*(?:COPY|ADD)((?:[ \t]+--\S+)*)[ \t]+([\w./ \t-]+?)[ \t]+\S+\s*$"


def check_docker(host: Host) -> Iterator[CheckResult]:
    files = load_compose_files(host)
    if not (files or host.log.has_match(_DOCKER_ERROR)):
        return
    if files and (match := host.log.find_match(_EXTERNAL_ERROR)):
        kind, name = (match[1] or match[3]).lower(), match[2] or match[4]
        yield build_finding(
            "toolchain.docker-external",
            f"`{files[0].path}` expects the {kind} `{name}`, which this Docker does not have.",
            host.build_fix("Create it.", FixStep(["docker", kind, "create", name])),
            location=files[0].locate_text("external"),
            matches_log=True,
        )
    contexts = dict(build for file in files for build in file.iter_builds())
    if host.log.has_match(_COPY_ERROR):
        contexts.setdefault(join_path(host.start_directory, "Dockerfile"), host.start_directory)
    for dockerfile, context in contexts.items():
        yield from _check_build_context(host, dockerfile, context)
    if host.find_program("docker"):
        yield from _check_client(host)
        if files:
            yield CheckSummary(f"Docker's client, and {format_names(file.path for file in files)}")
    elif files and not any(map(host.find_program, ("podman", "nerdctl"))):
        matches_log = host.log.has_match(r"docker(?:-compose)?\W.*(?:not found|no such file)")
        yield build_finding(
            "toolchain.docker-missing",
            f"`{files[0].path}` needs Docker, which is not on PATH.",
            build_install_fix(host, "docker"),
            evidence=describe_missing_program(host, "docker"),
            location=Location(files[0].path),
            explains=[COMMAND_NOT_FOUND] if matches_log else [],
            matches_log=matches_log,
        )


def _check_build_context(host: Host, dockerfile: str, context: str) -> Iterator[Finding]:
    """Report the first source of a COPY or an ADD that `context` does not provide."""
    text = host.read_text(dockerfile) or ""
    ignore_paths = (f"{dockerfile}.dockerignore", join_path(context, ".dockerignore"))
    ignore_rules = next(filter(None, map(host.read_text, ignore_paths)), "")
    for match in re.finditer(_COPY_INSTRUCTION, text):
        for argument in match[2].split() if "--from" not in match[1] else ():
            source = posixpath.normpath(argument.lstrip("/") or ".")
            if not os.path.lexists(host.root / context / source):
                problem = "does not exist"
                summary = "Create or build it first, or correct the path."
            elif source != "." and _is_ignored(source, ignore_rules):
                problem, summary = "`.dockerignore` excludes", "Remove it from `.dockerignore`."
            else:
                continue
            yield build_finding(
                "toolchain.docker-copy",
                f"`{dockerfile}` copies `{source}`, which {problem}.",
                Fix(summary),
                location=Location(dockerfile, text.count("\n", 0, match.start()) + 1),
                matches_log=host.log.has_word(source),
            )
            return


def _is_ignored(source: str, ignore_rules: str) -> bool:
    """The last matching rule applies. A negated rule for a descendant keeps the directory."""
    parts = source.split("/")
    is_ignored = False
    for line in filter(None, map(str.strip, ignore_rules.splitlines())):
        rule = posixpath.normpath(line.lstrip("!/") or ".").split("/")
        offsets = range(len(parts)) if rule[0] == "**" else [0]
        rule = rule[1:] if rule[0] == "**" and rule[1:] else rule
        for suffix in (parts[offset:] for offset in offsets):
            is_match = all(map(fnmatch.fnmatchcase, suffix, rule, strict=False))
            if is_match and (line[0] == "!" or len(rule) <= len(suffix)):
                is_ignored = line[0] != "!"
    return is_ignored


def _check_client(host: Host) -> Iterator[Finding]:
    config_path = get_tool_directory(host, "DOCKER_CONFIG", "~/.docker") / "config.json"
    config = get_mapping(read_document(host, str(config_path)).content)
    yield from _check_daemon(host, get_string(config.get("currentContext")))
    helper = f"docker-credential-{config.get('credsStore')}"
    if config.get("credsStore") and not host.find_program(helper):
        matches_log = host.log.has_match("docker-credential-")
        yield build_finding(
            "toolchain.docker-credentials",
            f"`credsStore` in `{config_path}` needs `{helper}`, which is not on PATH.",
            Fix("Remove `credsStore` from that file, or install the helper."),
            explains=[COMMAND_NOT_FOUND] if matches_log else [],
            matches_log=matches_log,
        )
    plugin_directories = [
        config_path.with_name("cli-plugins"),
        *(Path(prefix, "docker/cli-plugins") for prefix in _PLUGIN_PREFIXES),
        *map(Path, get_strings(config.get("cliPluginsExtraDirs"))),
    ]
    has_plugin = any(os.access(path / "docker-compose", os.X_OK) for path in plugin_directories)
    if host.log.has_match(_PLUGIN_ERROR) and not has_plugin:
        message = "Docker is installed without its Compose plugin."
        fix = Fix("Install the package `docker-compose-plugin`.")
        yield build_finding("toolchain.compose-missing", message, fix, matches_log=True)


def _check_daemon(host: Host, current_context: str | None) -> Iterator[Finding]:
    address = host.environ.get("DOCKER_HOST", "")
    context = host.environ.get("DOCKER_CONTEXT") or current_context or "default"
    matches_log = host.log.has_match(_DAEMON_ERROR)
    loopback = re.fullmatch(r"tcp://(?:localhost|127\.0\.0\.1):(\d+)", address)
    port = int(loopback[1]) if loopback else None
    is_closed = loopback and port not in (ports.read_listening_ports() or [port])
    if sys.platform == "win32" or not (address.startswith("unix://") or is_closed or matches_log):
        return  # many projects have a Compose file that their developers never use
    match = host.log.find_match(r"unix://(/[\w./-]*\w)")
    socket = address.removeprefix("unix://") or (match[1] if match else "/var/run/docker.sock")
    has_socket = "://" not in socket and os.access(socket, os.F_OK)
    if has_socket and not os.access(socket, os.W_OK):
        message = f"You have no permission to use Docker's socket `{socket}`."
        step = FixStep(["sudo", "usermod", "-aG", "docker", host.environ.get("USER", "USER")])
        fix = host.build_fix("Join the group `docker`, then log in again.", step)
    elif has_socket and not matches_log:
        return
    elif address:
        message = "`DOCKER_HOST` names a Docker daemon that is not running."
        fix = host.build_unset_fix("DOCKER_HOST")
    elif context != "default":
        message = f"The daemon of Docker's context `{context}` is not running."
        step = FixStep(["docker", "context", "use", "default"])
        fix = host.build_fix("Start it, or use the default context.", step)
    else:
        message = f"The Docker daemon is not running at `{socket}`."
        step = FixStep(["sudo", "systemctl", "start", "docker"])
        fix = host.build_fix("Start Docker.", *([step] if host.find_program("systemctl") else []))
    yield build_finding("toolchain.docker-daemon", message, fix, matches_log=matches_log)


TOOLCHAIN = HostToolchain(
    name="docker",
    codes=(
        *("toolchain.docker-missing", "toolchain.docker-daemon", "toolchain.docker-credentials"),
        *("toolchain.docker-copy", "toolchain.docker-external", "toolchain.compose-missing"),
    ),
    checks=[check_docker],
)
