"""Environment variables that break tools: paths, locales, options, proxies and certificates."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from devskills.diagnose.host import Host, ports
from devskills.diagnose.host.filesystem import expand_user
from devskills.diagnose.host.programs import is_program
from devskills.diagnose.messages import (
    COMMAND_NOT_FOUND,
    build_finding,
    format_names,
    format_subject,
)
from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchain import HostToolchain
from devskills.reports.model import Finding, Fix, Severity


class _PathRule(NamedTuple):
    names: str
    kind: str
    log_pattern: str = ""


_TLS_ERROR = r"certificate|\bSSL|\bTLS|x509|CAfile"
_CA_BUNDLES = "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO"
_PATH_RULES = (
    _PathRule(f"{_CA_BUNDLES} AWS_CA_BUNDLE CARGO_HTTP_CAINFO", "certificate file", _TLS_ERROR),
    _PathRule("SSL_CERT_DIR GIT_SSL_CAPATH DOCKER_CERT_PATH", "directory", _TLS_ERROR),
    _PathRule("TMPDIR GOTMPDIR", "writable directory", r"mktemp|temp(orary)? (dir|file)|work dir"),
    _PathRule("HOME ANDROID_HOME ANDROID_SDK_ROOT DOTNET_ROOT M2_HOME GIT_EXEC_PATH", "directory"),
    _PathRule("JAVA_HOME", "Java installation"),
    _PathRule("GOOGLE_APPLICATION_CREDENTIALS", "file", "DefaultCredentialsError"),
    _PathRule("CC CXX RUSTC RUSTC_WRAPPER GIT_SSH GIT_SSH_COMMAND", "program"),
)
_EDITOR_ERROR = "problem with the editor|unable to start editor"
# These affect few commands, so they are reported only when the log shows the error.
_LOG_ONLY_PATH_RULES = (
    _PathRule("SSH_AUTH_SOCK", "socket", r"publickey|connecting to agent|authentication agent"),
    _PathRule("KUBECONFIG", "file", r"localhost:8080 was refused|kubeconfig"),
    _PathRule("GIT_EDITOR VISUAL EDITOR", "program", _EDITOR_ERROR),
    _PathRule("GIT_ASKPASS SSH_ASKPASS", "program", "askpass"),
    _PathRule("LD_PRELOAD", "file"),
)
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_ENCODING_ERROR = r"'(ascii|latin-1)' codec|US-ASCII|use ASCII|unmappable character|UTF-8 locale"
_OPTION_VARIABLES = (
    *("GOFLAGS", "RUSTFLAGS", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CGO_CFLAGS"),
    *("CGO_LDFLAGS", "MAKEFLAGS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "MAVEN_OPTS"),
    *("GRADLE_OPTS", "RUBYOPT", "TAR_OPTIONS", "GREP_OPTIONS"),
)
_OPTION_ERROR = (
    r"unrecogni[sz]ed|unknown|invalid|illegal|not supported|unsupported|not defined|only accepted"
    r"|cannot (?:find|load)|no such|implied by"
)
# The pattern of the harmful value, its effect, and the pattern of the resulting error.
_SIDE_EFFECTS = {
    "CDPATH": (".+", "makes `cd` print, which breaks `$(cd ... && pwd)`", r"(/\S+)\n\1/|cd: "),
    "DOCKER_BUILDKIT": ("0", "disables BuildKit", "requires BuildKit|unknown flag: (mount|link)"),
    "DOCKER_API_VERSION": (".+", "pins Docker's API version", "client version .* is too"),
    "DOCKER_DEFAULT_PLATFORM": (".+", "selects another platform", "platform|exec format error"),
    "DOCKER_TLS_VERIFY": (".+", "makes Docker require certificates", r"ca\.pem"),
    "COMPOSE_FILE": (".+", "selects another Compose file", r"no such service|ya?ml: no such file"),
    "CARGO_NET_OFFLINE": ("true", "keeps Cargo offline", "offline"),
    "CARGO_BUILD_TARGET": (".+", "builds for another target", "target may not be|exec format"),
    "GIT_LFS_SKIP_SMUDGE": ("1|true", "leaves LFS pointers in place of files", r"git-lfs\.github"),
    "GIT_ALLOW_PROTOCOL": (".*", "limits how git may fetch", "transport '.*' not allowed"),
    "POSIXLY_CORRECT": (".*", "changes how programs read options", "invalid option|syntax error"),
    "LD_LIBRARY_PATH": (".+", "loads other libraries first", r"version `.*' not found|symbol look"),
    "DYLD_LIBRARY_PATH": (".+", "loads other libraries first", "Symbol not found"),
}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")
_PROXY_ERROR = (
    r"ProxyError|proxyconnect|tunneling socket|tunnel (?:connection )?failed|resolve proxy"
    r"|connect to proxy|Proxy Authentication|SOCKS|proxy (?:URL|syntax|scheme)"
)
_UNTRUSTED_CERTIFICATE_ERROR = (
    r"certificate.verify.failed|unable to get local issuer|unknown authority|self.signed cert"
    r"|certificate verification failed|UnknownIssuer"
)
_MIN_BUNDLE_CERTIFICATES = 5


def check_paths(host: Host) -> Iterator[Finding]:
    for rule in (*_PATH_RULES, *_LOG_ONLY_PATH_RULES):
        values = {name: host.environ[name] for name in filter(host.environ.get, rule.names.split())}
        invalid = {
            name: value for name, value in values.items() if not _is_valid(host, value, rule)
        }
        if not invalid:
            continue
        is_logged = any(map(host.log.has_word, [*invalid, *invalid.values()]))
        matches_log = is_logged or host.log.has_match(rule.log_pattern)
        if matches_log or rule in _PATH_RULES:
            yield build_finding(
                "shell.variable-points-nowhere",
                f"{format_subject(invalid, 'does', 'do')} not name a {rule.kind} that exists here.",
                host.build_unset_fix(*invalid),
                evidence="\n".join(_describe_value(*pair, rule) for pair in invalid.items()),
                explains=[COMMAND_NOT_FOUND] if matches_log else [],
                matches_log=matches_log,
            )


def _is_valid(host: Host, value: str, rule: _PathRule) -> bool:
    path = host.start_path / value
    match rule.kind:
        case "program":
            name = _parse_program(value)
            return is_program(host.root / name) or bool(host.find_program(name))
        case "Java installation":
            return is_program(path / "bin/java") or is_program(path / "bin/java.exe")
        case "certificate file":
            return path.is_dir() or b"CERTIFICATE-----" in (host.read_bytes(path) or b"")
        case "writable directory":
            return os.access(path, os.W_OK | os.X_OK)
    return any(os.access(host.start_path / part, os.F_OK) for part in value.split(os.pathsep))


def _describe_value(name: str, value: str, rule: _PathRule) -> str:
    """Quote `value` only if it looks like a path, since it may be the credential itself."""
    path = _parse_program(value) if rule.kind == "program" else value
    is_path = re.fullmatch(r"[\w ./\\:~$@'\"()+-]{1,200}", path) and "://" not in path
    return f"`{name}` is `{path}`." if is_path else f"`{name}` is not a path."


def _parse_program(command: str) -> str:
    try:
        words = [command] if is_program(command) else shlex.split(command, posix=os.name != "nt")
    except ValueError:
        return command
    return expand_user(next((word for word in words if "=" not in word), command))


def check_git_locations(host: Host) -> Iterator[Finding]:
    """git also sets these variables for hooks, with paths inside this repository."""
    pointer = (host.read_text(".git") or "").removeprefix("gitdir:").strip()
    git_directories = [host.root / ".git", (host.root / (pointer or ".git")).resolve()]
    names = []
    for name in filter(host.environ.get, _GIT_LOCATIONS):
        path = Path(os.path.realpath(host.start_path / host.environ[name]))
        if not (path == host.root or any(map(path.is_relative_to, git_directories))):
            names.append(name)
    if names:
        yield build_finding(
            "shell.git-redirected",
            f"{format_subject(names, 'makes', 'make')} git work outside this repository.",
            host.build_unset_fix(*names),
            severity=Severity.ERROR,
            evidence="\n".join(f"`{name}` is `{host.environ[name]}`." for name in names),
            matches_log=host.log.has_match(r"^fatal: |\bgit\b"),
        )


def check_locale(host: Host) -> Iterator[Finding]:
    names = list(filter(host.environ.get, ("LC_ALL", "LC_CTYPE", "LANG")))
    if sys.flags.utf8_mode and host.environ.get("LC_CTYPE") == "C.UTF-8":
        names.remove("LC_CTYPE")  # set by Python's locale coercion, not by the user
    name = names[0] if names else "LANG"
    value = host.environ.get(name, "C")
    if not _is_locale_installed(host, value):
        message = f"`{name}` selects the locale `{value}`, which is not installed."
        matches_log = host.log.has_match(r"locale|'ascii' codec")
    elif matches_log := "utf" not in value.lower() and host.log.has_match(_ENCODING_ERROR):
        message = f"The locale is `{value}` (`{name}`), so programs do not read text as UTF-8."
    else:
        return
    step = SetVariable(name, "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
    fix = host.build_fix("Use a UTF-8 locale that is installed.", step)
    yield build_finding("shell.locale", message, fix, matches_log=matches_log)


def _is_locale_installed(host: Host, locale: str) -> bool:
    normalized = re.sub("[-_]", "", locale.lower())
    if sys.platform != "linux" or normalized in ("c", "posix", "c.utf8"):
        return True
    output = host.start_probe(host.find_program("locale") or "/usr/bin/locale", "-a").result()
    return output is None or normalized in re.sub("[-_]", "", output.lower()).split()


def check_side_effects(host: Host) -> Iterator[Finding]:
    effects = dict.fromkeys(_iter_rejected_options(host), "passes an option that the error rejects")
    for name, (value_pattern, effect, log_pattern) in _SIDE_EFFECTS.items():
        is_set = name in host.environ and re.fullmatch(value_pattern, host.environ[name])
        if is_set and host.log.has_match(log_pattern):
            effects[name] = effect
    for name, effect in effects.items():
        message, fix = f"`{name}` {effect}.", host.build_unset_fix(name)
        yield build_finding("shell.variable-interferes", message, fix, matches_log=True)
    separator = host.environ.get("COMPOSE_PATH_SEPARATOR") or os.pathsep
    paths = filter(None, host.environ.get("COMPOSE_FILE", "").split(separator))
    is_missing = not all(host.is_readable(host.start_path / path) for path in paths)
    if is_missing and "COMPOSE_FILE" not in effects:
        message = "`COMPOSE_FILE` names a file that does not exist."
        fix = host.build_unset_fix("COMPOSE_FILE")
        yield build_finding("shell.variable-points-nowhere", message, fix)


def _iter_rejected_options(host: Host) -> Iterator[str]:
    """Yield each variable with an option that the log reports as invalid."""
    errors = "\n".join(host.log.filter_lines(_OPTION_ERROR))
    for name in filter(host.environ.get, _OPTION_VARIABLES):
        options = re.findall(r"(?<!\S)-+(?:XX:[+-]?)?([A-Za-z][\w-]*)", host.environ[name])
        if any(option.startswith("Z") for option in options):
            options.append("`Z")  # rustc reports `-Zname` as `Z`
        if any(re.search(rf"(?:[-'\"`]|(?=`)){re.escape(word)}\b", errors) for word in options):
            yield name


def check_proxies(host: Host) -> Iterator[Finding]:
    """Proxy addresses are never printed or connected to."""
    names = [
        name for name in host.environ if name.lower() in _PROXY_VARIABLES and host.environ[name]
    ]
    if not names:
        return
    has_failed = host.log.has_match(_PROXY_ERROR)
    if errors := {name: error for name in names if (error := _validate_proxy(host.environ[name]))}:
        yield build_finding(
            "shell.proxy",
            f"The proxy in {format_names(errors, 6)} {next(iter(errors.values()))}.",
            host.build_unset_fix(*errors),
            explains=["service.connection-refused"],
            matches_log=has_failed or host.log.has_match("proxy|refused|Failed to connect"),
        )
        return
    bypass = host.environ.get("no_proxy") or host.environ.get("NO_PROXY", "")
    proxied = [name for name in ("localhost", "127.0.0.1") if name not in bypass and bypass != "*"]
    is_local = any(hostname in host.log.text for hostname in proxied)
    if is_local and (has_failed or host.log.has_match(r"\b(?:403|407|50[234])\b|squid")):
        value = ",".join(filter(None, (bypass, *proxied)))
        steps = SetVariable("no_proxy", value), SetVariable("NO_PROXY", value)
        yield build_finding(
            "shell.proxy",
            f"Requests to this host go to the proxy in {format_names(names)}.",
            host.build_fix("Exempt this host from the proxy.", *steps),
            evidence=f"`NO_PROXY` does not include {format_names(proxied)}.",
            matches_log=True,
        )
    elif has_failed:
        message = f"Requests go through the proxy in {format_names(names)}, which fails."
        yield build_finding("shell.proxy", message, host.build_unset_fix(*names), matches_log=True)


def _validate_proxy(value: str) -> str | None:
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        port = url.port
    except ValueError:
        return "is not a valid URL"
    if not url.hostname or re.search(r"[\s\"']", value):
        return "is not a valid URL"
    if url.scheme not in _PROXY_SCHEMES:
        return "has a scheme that most tools reject"
    if port and url.hostname in ports.LOOPBACK_HOSTS:
        listening = ports.read_listening_ports()
        if listening is not None and port not in listening:
            return "is on this host, and nothing listens on its port"
    return None


def check_certificate_bundles(host: Host) -> Iterator[Finding]:
    if not host.log.has_match(_UNTRUSTED_CERTIFICATE_ERROR):
        return
    counts = {
        name: (host.read_bytes(host.environ[name]) or b"").count(b"BEGIN CERTIFICATE")
        for name in filter(host.environ.get, _CA_BUNDLES.split())
    }
    if names := [name for name, count in counts.items() if 0 < count < _MIN_BUNDLE_CERTIFICATES]:
        message = f"{format_names(names)} replaces the system's CA bundle with a partial one."
        fix = Fix("Use a bundle with the system's CA certificates and yours, or unset it.")
        yield build_finding("shell.certificates-replaced", message, fix, matches_log=True)


TOOLCHAIN = HostToolchain(
    name="environment variable",
    codes=(
        *("shell.variable-points-nowhere", "shell.git-redirected", "shell.locale"),
        *("shell.variable-interferes", "shell.proxy", "shell.certificates-replaced"),
    ),
    checks=(
        check_paths,
        check_git_locations,
        check_locale,
        check_side_effects,
        check_proxies,
        check_certificate_bundles,
    ),
)
