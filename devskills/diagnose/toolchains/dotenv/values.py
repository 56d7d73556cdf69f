"""`.env` values that are malformed, ambiguous, overridden, or secret and tracked by git."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from devskills.diagnose.env_files import (
    EnvFile,
    EnvFiles,
    EnvVariable,
    iter_references,
    parse_env_file,
)
from devskills.diagnose.host import Host
from devskills.diagnose.messages import (
    COMMAND_NOT_FOUND,
    build_finding,
    format_names,
    format_operand,
)
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity
from devskills.text import detect_encoding, format_count, get_parent_directory
from devskills.workspace.masking import find_secret_values
from devskills.workspace.secrets.credential_files import find_credentials

URL_ERROR = (
    r"invalid.?(?:port|url|uri|dsn|connection string|database (?:url|string))|parse.*\bURL"
    r"|port could not be cast|must be escaped|invalid literal for int|bad URI|invalid scheme"
)
_SHELL_VARIABLE = r"PATH|HOME|USER(?:NAME)?|LANG|LC_\w+|TZ|SHELL|TERM|PWD|EDITOR|CI|PYTHON\w+"
_SECRET_FILE_GLOBS = (
    *(".env", ".env.local", ".env.*.local", ".env.prod*", ".env.staging", ".dev.vars"),
    *("*.pem", "*.key", "id_rsa", "id_ecdsa", "id_ed25519", ".npmrc", ".pypirc", ".netrc"),
    *("credentials", "credentials.json", "secrets.*", "*service?account*.json", "*.tfstate"),
)
_TEST_PATH = r"(?i)test|spec|e2e|dev|local|dummy|fake|snakeoil|cert|ssl|tls|docs?/"
_MAX_SECRET_FILES = 200


def check_values(env: EnvFiles) -> Iterator[Finding]:
    variables = [variable for file in env.files for variable in file.variables]
    yield from _check_quoting(env.host, variables)
    if invalid := [variable for variable in variables if _is_invalid_url(variable.value)]:
        yield build_finding(
            "settings.bad-url",
            f"The URL in {format_names(variable.key for variable in invalid)} is not valid.",
            Fix("Correct the port, and percent-encode the password."),
            evidence="Its port is not a number, or its password has `#`, `/` or `?`.",
            location=invalid[0].location,
            explains=["service.not-listening"],
            matches_log=env.host.log.has_match(URL_ERROR),
        )


def _check_quoting(host: Host, variables: Sequence[EnvVariable]) -> Iterator[Finding]:
    """Loaders differ in how they parse quotes, comments, `#` and `$`."""
    has_auth_error = host.log.has_match(r"authenticat|access denied|\b401\b|variable is not set")
    defined_keys = {variable.key for variable in variables} | host.environ.keys()
    groups: dict[tuple[str, str], list[EnvVariable]] = {}
    for variable in variables:
        is_secret = bool(re.search("PASS|SECRET|KEY|TOKEN", variable.key))
        references = iter_references(variable.raw_value)
        has_undefined = any(not (operator or name in defined_keys) for name, operator in references)
        is_expanded = has_undefined and variable.raw_value[0] != "'" and "$" in variable.value
        if _is_raw_value_logged(host.log.text, variable):
            error = "keeps its quotes or its comment", "Write only the value after `=`."
        elif is_secret and re.match(r"[^'\"#\s]+#", variable.raw_value):
            error = "has a `#`, at which some loaders truncate it", "Put it in quotes."
        elif is_expanded and (is_secret or has_auth_error):
            error = "has a `$` that loaders expand to nothing", "Put it in single quotes."
        else:
            continue
        groups.setdefault(error, []).append(variable)
    for (problem, summary), group in groups.items():
        yield build_finding(
            "settings.value-misread",
            f"The value of {format_names(variable.key for variable in group)} {problem}.",
            Fix(summary),
            severity=Severity.WARNING,
            location=group[0].location,
            matches_log=has_auth_error or _is_raw_value_logged(host.log.text, group[0]),
        )


def _is_raw_value_logged(log_text: str, variable: EnvVariable) -> bool:
    """`docker run --env-file` and make keep quotes and comments as part of the value."""
    text = variable.raw_value
    if " #" in f" {text}" and " #" not in f" {variable.value}":
        return len(text) > 3 and text in log_text
    # An error message quotes or escapes the value again.
    forms = (f"'{text}'", f'"{text}"', text.replace('"', '\\"'), text.replace('"', "%22"))
    return text.startswith('"') and len(text) > 3 and any(form in log_text for form in forms)


def _is_invalid_url(value: str) -> bool:
    """Templates, host lists and driver-specific DSNs are not validated."""
    if (
        not re.match(r"[a-z][\w+]*://", value)
        or re.search(r"[{<\[]|\$[A-Z]|[,; *][^@]*$", re.sub("://.*@", "", value))
        or re.search(r"\$\{|://:memory:|[@/](?:tcp|unix)\(", value)
    ):
        return False
    try:
        _ = urlsplit(value).port
    except ValueError:
        return True
    return False


def check_files(env: EnvFiles) -> Iterator[Finding]:
    for file in env.files:
        yield from _check_syntax(env.host, file)
        yield from _check_duplicates(env.host, file)
        yield from _check_overrides(env, file)


def _check_syntax(host: Host, file: EnvFile) -> Iterator[Finding]:
    log, data = host.log, host.read_bytes(file.path, 1_000_000) or b""
    matches_log = log.has_file_name(file.path) or log.has_match("dotenv")
    shell_error = log.find_match(rf"{re.escape(file.path)}:(?: line)? ?(\d+): ")
    if b"\0" in data and detect_encoding(data) != "utf-16":
        line, problem, summary = 1, "is binary or wrongly encoded", "Save it as UTF-8."
    elif matches_log and data[:1] > b"\x7f" and log.has_match("decode|unexpected character|null"):
        line, problem = 1, "starts with a byte-order mark, which the program that loads it rejects"
        summary = "Save it as UTF-8 without a byte-order mark."
    elif file.invalid_lines:
        line, count = file.invalid_lines[0], format_count(len(file.invalid_lines), "line")
        problem = f"is malformed: {count} cannot be read as a setting"
        summary = "Write each line as `KEY=value`, and close every quote."
    elif shell_error and b"\r\n" not in data and log.has_match("not found|syntax error"):
        line, problem = int(shell_error[1]), "has a line that a shell cannot load"
        summary = "Put no spaces around `=`, and quote a value that has spaces or `&<>()`."
    else:
        return
    yield build_finding(
        "settings.malformed",
        f"`{file.path}` {problem}.",
        Fix(summary),
        location=Location(file.path, line),
        project=get_parent_directory(file.path),
        explains=["settings.key-missing", *([COMMAND_NOT_FOUND] if shell_error else [])],
        matches_log=matches_log,
    )


def _check_duplicates(host: Host, file: EnvFile) -> Iterator[Finding]:
    effective = {variable.key: variable for variable in file.variables}
    duplicates = [
        variable
        for variable in file.variables
        if variable.value not in ("", effective[variable.key].value)
        and "$" not in effective[variable.key].value
    ]
    if keys := [variable.key for variable in duplicates]:
        yield build_finding(
            "settings.duplicate-key",
            f"`{file.path}` sets {format_names(keys)} to two values.",
            Fix("Keep one of the lines."),
            severity=Severity.WARNING,
            evidence=f"{duplicates[0].location} is overridden by {effective[keys[0]].location}.",
            location=duplicates[0].location,
            matches_log=any(map(host.log.has_word, keys)),
        )


def _check_overrides(env: EnvFiles, file: EnvFile) -> Iterator[Finding]:
    host, merged = env.host, env.merge_files(get_parent_directory(file.path))
    keys = [
        key
        for key, variable in {variable.key: variable for variable in file.variables}.items()
        if merged[key] is variable
        and variable.value not in ("", host.environ.get(key, variable.value))
        and "$" not in variable.value
        and not re.fullmatch(_SHELL_VARIABLE, key)
    ]
    if keys and file.path not in host.files:  # committed defaults are meant to be overridden
        evidence = "Loaders of `.env` files do not change a variable that is already set."
        if any(host.environ[key].endswith("\r") for key in keys):
            evidence = "It ends in a carriage return, as when a file with CRLF endings is sourced."
        yield build_finding(
            "settings.overridden",
            f"The shell exports another value of {format_names(keys)}, "
            f"which overrides `{file.path}`.",
            host.build_unset_fix(*keys),
            severity=Severity.WARNING,
            evidence=evidence,
            location=merged[keys[0]].location,
            matches_log=any(map(host.log.has_word, keys)),
        )


def check_tracked_secrets(env: EnvFiles) -> Iterator[Finding]:
    host = env.host
    candidates = [
        path for path in host.find_files(*_SECRET_FILE_GLOBS) if _may_be_secret(host, path)
    ]
    tracked = host.filter_tracked(candidates[:_MAX_SECRET_FILES])
    ignored = host.filter_tracked(tracked, "--ignored", "--exclude-standard")
    if paths := [path for path in tracked if _has_secret(host, path, is_ignored=path in ignored)]:
        evidence = "`.gitignore` does not apply to a file that is already tracked."
        yield build_finding(
            "settings.secret-tracked",
            f"git tracks {format_names(paths)}, which contains a secret.",
            host.build_fix(
                "Stop tracking it, have git ignore it, and replace any secret that was pushed.",
                FixStep(["git", "rm", "--cached", "--", *map(format_operand, paths)]),
            ),
            evidence=evidence if paths[0] in ignored else "",
            location=Location(paths[0]),
        )


def _may_be_secret(host: Host, path: str) -> bool:
    is_secret = path in host.workspace.secret_files or path.endswith(".json")
    context = path if path.endswith((".pem", ".key")) else get_parent_directory(path)
    return is_secret and not re.search(_TEST_PATH, context)


def _has_secret(host: Host, path: str, *, is_ignored: bool) -> bool:
    text = host.read_text(path) or ""
    if "PRIVATE KEY" in text or any(find_credentials(path, text.encode())):
        return True
    # A default password is acceptable only in a file that is committed intentionally.
    variables = parse_env_file(path, text).variables if is_ignored else []
    return any(find_secret_values({variable.key: variable.value for variable in variables}))
