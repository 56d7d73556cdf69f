"""Compose files: the variables and files that `docker compose up` requires."""

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from devskills.diagnose.compose_files import COMPOSE_GLOB, ComposeFile, load_compose_files
from devskills.diagnose.env_files import build_copy_step, expand_references, iter_references
from devskills.diagnose.host import Host, join_path
from devskills.diagnose.messages import build_finding, format_names
from devskills.diagnose.toolchain import Check, Toolchain
from devskills.formats.documents import get_list, get_mapping, get_string
from devskills.reports.model import Finding, Fix

_MOUNTED_FILE = r"\./[^$]*\.(?:conf|cnf|ini|json|toml|ya?ml|sql|sh|env)"
_DATABASE_PASSWORD = r"((?:POSTGRES|MYSQL|MARIADB)(?:_ROOT)?_PASSWORD)(?:': '?|=)([^',}]*\}?)"


def check_syntax(compose: ComposeFile) -> Sequence[Finding]:
    return compose.errors


def check_env_files(compose: ComposeFile) -> Iterator[Finding]:
    host = compose.host
    values = (service.get("env_file") for service in compose.default_services)
    names = (
        get_string(entry) or get_string(get_mapping(entry).get("path"))
        for value in values
        for entry in get_list(value) or [value]
        if get_mapping(entry).get("required", True)
    )
    names_by_path = {compose.resolve_path(name): name for name in names if name}
    if not (missing := [path for path in names_by_path if not compose.env.load_file(path)]):
        return
    steps = [
        build_copy_step(path + suffix, path)
        for path in missing
        for suffix in (".example", ".sample", ".template", ".dist")
        if path + suffix in host.files and not os.path.lexists(host.root / path)
    ]
    yield build_finding(
        "settings.compose-env-file",
        f"`{compose.path}` needs the env file {format_names(missing)}, which does not exist.",
        host.build_fix("Create it, with your own values.", *steps, is_safe=True),
        location=compose.locate_text(names_by_path[missing[0]]),
        explains=["settings.compose-variable"],
        matches_log=host.log.has_match("env file"),
    )


def check_variables(compose: ComposeFile) -> Iterator[Finding]:
    log = compose.host.log
    required, unset = [], []
    for name, operator in iter_references(repr(compose.services)):
        variable = compose.variables.get(name)
        if "?" in operator and (not variable or (operator == ":?" and not variable.value)):
            required.append(name)
        elif not (operator or variable) and name != "PWD":
            unset.append(name)
    # An empty string is valid in an optional setting, but not in these fields.
    keys = ("image", "ports", "volumes", "user")
    fields = [service.get(key) for service in compose.default_services for key in keys]
    critical = {name for name, _ in iter_references(repr(fields))}
    if names := required or [
        name for name in unset if name in critical or "PASSWORD" in name or log.has_word(name)
    ]:
        yield build_finding(
            "settings.compose-variable",
            f"`{compose.path}` needs {format_names(names, 6)}, which is not set or is empty.",
            Fix(f"Set it in `{join_path(compose.directory, '.env')}`."),
            evidence=f"Compose {'refuses to start' if required else 'uses an empty string'}.",
            location=compose.locate_text("${" + names[0]),
            matches_log=any(map(log.has_word, names)),
        )


def check_paths(compose: ComposeFile) -> Iterator[Finding]:
    host = compose.host
    missing = {
        path: "build"
        for path, _ in compose.iter_builds()
        if not any(map(host.is_readable, (path, path.replace("Dock", "dock"))))
    }
    for service in compose.default_services:
        for volume in get_list(service.get("volumes")):
            path = compose.resolve_path(source := str(volume).partition(":")[0])
            if re.fullmatch(_MOUNTED_FILE, source) and not host.is_readable(path):
                missing[path] = source
    if missing:
        yield build_finding(
            "toolchain.path-missing",
            f"`{compose.path}` builds from or mounts {format_names(missing)}, "
            "and there is no such file.",
            Fix("Create the file, or correct the path."),
            evidence="In place of a missing mounted file, Docker creates an empty directory.",
            location=compose.locate_text(next(iter(missing.values()))),
            matches_log=any(map(host.log.has_file_name, missing)),
        )


def check_passwords(compose: ComposeFile) -> Iterator[Finding]:
    """Compare the database's password with the one that the application sends."""
    if not compose.host.log.has_match("password authentication failed|Access denied for user"):
        return
    keys_by_password = {
        expand_references(value, compose.variables).rstrip("}"): key
        for key, value in re.findall(_DATABASE_PASSWORD, repr(compose.services))
    }
    if not (key := next(iter(keys_by_password.values()), None)):
        return
    for variable in compose.env.get_effective_variables(compose.directory).values():
        value = expand_references(variable.value, compose.variables)
        url = re.match(r"(?:postgres|mysql|mariadb)[\w+]*://[^:/]*:(.*)@", value)
        is_password = re.fullmatch(r"(?:DB|DATABASE)_PASS(?:WORD)?|PGPASSWORD", variable.key)
        if (url or is_password) and (unquote(url[1]) if url else value) not in keys_by_password:
            yield build_finding(
                "settings.password-differs",
                f"The password in `{variable.key}` differs from `{key}` in `{compose.path}`.",
                Fix("Use the same password in both. A database keeps its first password."),
                location=variable.location or compose.locate_text(key),
                matches_log=True,
            )


class ComposeToolchain(Toolchain[ComposeFile]):
    name = "compose"
    manifest_globs = (COMPOSE_GLOB,)
    codes = (
        *("settings.compose-env-file", "settings.compose-variable", "settings.password-differs"),
        *("toolchain.malformed", "toolchain.path-missing"),
    )

    def find_projects(self, host: Host) -> Sequence[ComposeFile]:
        return load_compose_files(host)

    def list_checks(self, project: ComposeFile) -> Sequence[Check[ComposeFile]]:
        return check_syntax, check_env_files, check_variables, check_paths, check_passwords


TOOLCHAIN = ComposeToolchain()
