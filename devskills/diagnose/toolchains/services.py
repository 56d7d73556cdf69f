"""Local services that the settings name, and ports that are closed or in use."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.compose_files import PortMapping, load_compose_files, parse_port
from devskills.diagnose.env_files import EnvVariable, Variables, expand_references, load_env_files
from devskills.diagnose.host import Host, ports
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import build_finding, format_names
from devskills.diagnose.toolchain import CheckResult, HostToolchain
from devskills.reports.model import CheckSummary, Finding, Fix, FixStep, Location, Severity
from devskills.text import format_count, get_parent_directory

_DEFAULT_PORTS = frozendict(
    postgres=5432, pg=5432, mysql=3306, mariadb=3306, redis=6379, valkey=6379, mongo=27017,
    amqp=5672, rabbit=5672, memcache=11211, elastic=9200, opensearch=9200, kafka=9092, nats=4222,
    bolt=7687, neo4j=7687, mssql=1433, sqlserver=1433, ollama=11434, minio=9000,
)  # fmt: skip
_URL = (
    r"(?:jdbc:)?(?:(?P<scheme>[a-z][\w+]*)://(?:.*@)?)?\[?(?P<host>::1|[\w.-]+)\]?"
    r"(?::(?P<port>\d{1,5}))?(?:[/?;,][^@]*)?"
)
# Other addresses usually belong to the application itself, which is not running yet.
_BACKING_SERVICE_KEY = (
    rf"(?i)(?:^|_)(?:DB|DATABASE|BROKER|CACHE|QUEUE|S3|MEILI\w*|QDRANT|{'|'.join(_DEFAULT_PORTS)})"
)
_STORE_KEY = "(?:CACHE|QUEUE|SESSION)_(?:DRIVER|STORE|CONNECTION)"
_APPLICATION_PORT_KEY = "(?:APP_|SERVER_|FLASK_RUN_)?PORT"
_PORT_FORWARDER = "docker|rootless|podman|slirp|pasta|containerd|conmon|ssh"
_REFUSED_ERROR = (
    r"refused|can't (?:reach|connect)|could not connect|failed to connect|couldn't connect"
)
_DNS_ERROR = (
    r"translate host name|ENOTFOUND|EAI_AGAIN|getaddrinfo|no such host|not known|name resolution"
    r"|unknown (?:mysql )?server host|resolve host|can't reach"
)
_IN_USE_ERROR = r"already in use|EADDRINUSE|already allocated|is in use"
_LOGGED_PORT = (
    r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1?\]?|(?<= )(?=:))"
    r"(?:[`'\")]*:`?|[^\n]{0,25}?port[ =]|', )(\d{2,5})\b|\bport (\d{2,5}) (?:is|was)"
)
_MAX_ADDRESSES = 20
_MAX_PORTS_IN_USE = 3


class _Address(NamedTuple):
    variable: EnvVariable
    hostname: str
    port: int
    is_backing_service: bool


def check_services(host: Host) -> Iterator[CheckResult]:
    mappings = [mapping for file in load_compose_files(host) for mapping in file.iter_ports()]
    addresses = _list_addresses(host)
    refused_ports = _find_logged_ports(host.log, _REFUSED_ERROR)
    local_addresses = [
        address
        for address in addresses
        if address.hostname in ports.LOOPBACK_HOSTS
        and (address.is_backing_service or address.port in refused_ports)
    ][:_MAX_ADDRESSES]
    local_ports = {address.port for address in local_addresses}
    if closed := [address for address in local_addresses if not _is_listening(address)]:
        yield _report_closed_addresses(host, closed, mappings, refused_ports)
    elif local_addresses:
        yield CheckSummary(f"{format_count(len(local_ports), 'local service')}, listening")
    for port in refused_ports:
        if all(address.port != port for address in closed):
            yield from _check_refused_port(host, port, local_addresses, mappings)
    yield from _check_container_names(host, addresses, mappings)
    yield from _check_unix_socket(host.log)
    # A port that the settings name as a service is expected to be in use.
    other_mappings = [mapping for mapping in mappings if mapping.host_port not in local_ports]
    yield from _check_ports_in_use(host, other_mappings)


def _list_addresses(host: Host) -> list[_Address]:
    env, addresses = load_env_files(host), {}
    for directory in env.directories:
        variables = env.get_effective_variables(directory)
        paths = [file.path for file in env.list_local_files(directory)]
        paths += (path for path in env.templates if get_parent_directory(path) == directory)
        for key in dict.fromkeys(entry.key for path in paths for entry in env.list_variables(path)):
            if key in variables and (address := _parse_address(variables[key], variables)):
                addresses[key, address.hostname, address.port] = address
    return list(addresses.values())


def _parse_address(variable: EnvVariable, variables: Variables) -> _Address | None:
    if not (url := re.fullmatch(_URL, expand_references(variable.value[:2000], variables).strip())):
        return None
    key, scheme, port_text = variable.key, url["scheme"], url["port"]
    if not (scheme or port_text):
        if not (match := re.fullmatch(r"(.*?)(?:HOST(?:NAME)?|SERVER)", key)):
            return None
        port_variable = variables.get(f"{match[1]}PORT")
        port_text = port_variable and expand_references(port_variable.value, variables)
    kind = scheme or key.lower()
    default = next((port for name, port in _DEFAULT_PORTS.items() if name in kind), 0)
    port = default if (explicit := parse_port(port_text or "")) is None else explicit
    if not 0 < port < 65536:
        return None
    is_backing = bool(default or re.search(_BACKING_SERVICE_KEY, key)) and _is_used(key, variables)
    return _Address(variable, url["host"].lower().rstrip("."), port, is_backing)


def _is_used(key: str, variables: Variables) -> bool:
    """A template lists every supported service, and other variables select among them."""
    service = key.partition("_")[0]
    values = {name: variable.value.lower() for name, variable in variables.items()}
    if "TEST" in key or values.get(f"{service}_ENABLED") in ("false", "0", "no"):
        return False
    if service in ("REDIS", "MEMCACHED"):
        stores = [value for name, value in values.items() if re.fullmatch(_STORE_KEY, name)]
        return not stores or any(service.lower() in store for store in stores)
    suffixes = ("CLIENT", "CONNECTION", "DIALECT", "DRIVER", "ENGINE", "TYPE")
    return not any("sqlite" in values.get(f"{service}_{suffix}", "") for suffix in suffixes)


def _is_listening(address: _Address) -> bool:
    ips = {"localhost": ("127.0.0.1", "::1"), "::1": ("::1",)}.get(address.hostname, ("127.0.0.1",))
    return any(ports.can_connect(ip, address.port) for ip in ips)


def _find_logged_ports(log: ErrorLog, error_pattern: str) -> list[int]:
    """Return the local ports in each line that matches `error_pattern` and in the next two."""
    if not log.has_match(error_pattern):
        return []
    text = "\n".join(
        " ".join(log.lines[index : index + 3])
        for index, line in enumerate(log.lines)
        if re.search(error_pattern, line, re.IGNORECASE)
    )
    matches = re.findall(_LOGGED_PORT, text, re.IGNORECASE)
    return list(dict.fromkeys(int("".join(groups)) for groups in matches))[:_MAX_ADDRESSES]


def _report_closed_addresses(
    host: Host, closed: list[_Address], mappings: Sequence[PortMapping], refused: list[int]
) -> Finding:
    closed = sorted(closed, key=lambda address: address.port not in refused)
    variable, port = closed[0].variable, closed[0].port
    evidence = [
        f"Connecting to port {address.port} of this host (`{address.variable.key}`) is refused."
        for address in closed
    ]
    fix = _build_start_fix(host, [address.port for address in closed], mappings)
    remapped = next((mapping for mapping in mappings if mapping.container_port == port), None)
    if remapped and all(mapping.host_port != port for mapping in mappings):
        target = f"port {remapped.host_port}" if remapped.host_port else "no fixed port"
        evidence.append(f"`{remapped.compose_path}` publishes `{remapped.service}` on {target}.")
        fix = Fix(f"Use the same port in `{variable.key}` and `{remapped.compose_path}`.")
    keys = format_names(address.variable.key for address in closed)
    return build_finding(
        "service.not-listening",
        f"Nothing is listening at the local address in {keys}.",
        fix,
        evidence="\n".join(evidence),
        location=variable.location,
        matches_log=port in refused if refused else host.log.has_match(_REFUSED_ERROR),
    )


def _build_start_fix(host: Host, host_ports: list[int], mappings: Sequence[PortMapping]) -> Fix:
    if not (providers := [mapping for mapping in mappings if mapping.host_port in host_ports]):
        return Fix("Start the service, or correct its address.")
    path = providers[0].compose_path
    names = dict.fromkeys(mapping.service for mapping in providers if mapping.compose_path == path)
    step = FixStep(["docker", "compose", "up", "-d", "--", *names], get_parent_directory(path))
    return host.build_fix("Start it.", step)


def _check_refused_port(
    host: Host, port: int, addresses: Sequence[_Address], mappings: Sequence[PortMapping]
) -> Iterator[Finding]:
    """`port` comes from the log, so it is looked up in the kernel's table, not connected to."""
    listening = ports.read_listening_ports()
    address = next((address for address in addresses if address.port == port), None)
    is_open = address or (listening and port in listening)
    is_ipv6 = host.log.has_match(rf"::1\]?:{port}") and f"127.0.0.1:{port}" not in host.log.text
    if is_open and is_ipv6:
        yield build_finding(
            "service.ipv6",
            f"Port {port} is listening, but the program resolved `localhost` to IPv6's `::1`.",
            Fix("Write `127.0.0.1` in place of `localhost`."),
            severity=Severity.WARNING,
            location=address.variable.location if address else None,
            matches_log=True,
        )
    elif not is_open and listening is not None:
        label = next((f" ({name})" for name in _DEFAULT_PORTS if _DEFAULT_PORTS[name] == port), "")
        message = f"Nothing is listening on port {port}{label} of this host."
        fix = _build_start_fix(host, [port], mappings)
        yield build_finding("service.connection-refused", message, fix, matches_log=True)


def _check_container_names(
    host: Host, addresses: Sequence[_Address], mappings: Sequence[PortMapping]
) -> Iterator[Finding]:
    names = {mapping.service for mapping in mappings} | {"host.docker.internal"}
    logged_names = set(filter(host.log.has_word, names))
    variables = [address.variable for address in addresses if address.hostname in logged_names]
    if variables and host.log.has_match(_DNS_ERROR):
        yield build_finding(
            "service.container-host",
            f"The host in {format_names(variable.key for variable in variables)} has a name "
            "that resolves only inside Docker Compose's network.",
            Fix("Outside a container, use `localhost` and the published port."),
            location=variables[0].location,
            matches_log=True,
        )


def _check_unix_socket(log: ErrorLog) -> Iterator[Finding]:
    match = log.find_match(r"socket ['\"](/[\w./-]+)['\"]")
    if match and "docker" not in match[1] and not os.path.lexists(match[1]):
        message = f"No server is running at the socket `{match[1]}`, which does not exist."
        fix = Fix("Start the server. If it is in a container, connect to `127.0.0.1`.")
        yield build_finding("service.connection-refused", message, fix, matches_log=True)


def _check_ports_in_use(host: Host, mappings: Sequence[PortMapping]) -> Iterator[Finding]:
    variables = load_env_files(host).get_effective_variables(host.start_directory)
    application_ports = {
        port: variable.location
        for key, variable in variables.items()
        if re.fullmatch(_APPLICATION_PORT_KEY, key) and (port := parse_port(variable.value))
    }
    locations = application_ports | {
        port: Location(mapping.compose_path) for mapping in mappings if (port := mapping.host_port)
    }
    candidates = list(locations)
    if matches_log := host.log.has_match(_IN_USE_ERROR):
        candidates = _find_logged_ports(host.log, _IN_USE_ERROR) or [  # Python's error has no port
            *map(int, host.log.find_captures(r"(?:port[ =]+|:)(\d{4,5})\b")),
            *application_ports,
            *([8000] if host.log.has_match(r"runserver|uvicorn|http\.server") else []),
        ]
    inodes = (ports.read_listening_ports() if candidates else None) or {}
    for port in [port for port in dict.fromkeys(candidates) if port in inodes][:_MAX_PORTS_IN_USE]:
        process = ports.find_socket_owner(inodes[port])
        if not matches_log and (not process or _may_belong_to_project(host, process)):
            continue
        owner = f"`{process.name}` (process {process.pid})" if process else "another user's process"
        steps = [FixStep(["kill", process.pid])] if process else []
        yield build_finding(
            "service.port-in-use",
            f"Port {port} is already in use by {owner}.",
            host.build_fix("Stop it if you do not need it, or choose another port.", *steps),
            location=locations.get(port),
            matches_log=matches_log,
        )


def _may_belong_to_project(host: Host, process: ports.Process) -> bool:
    directory = Path(os.path.realpath(f"/proc/{process.pid}/cwd"))
    return bool(re.search(_PORT_FORWARDER, process.name)) or directory.is_relative_to(host.root)


TOOLCHAIN = HostToolchain(
    name="service",
    codes=(
        *("service.not-listening", "service.connection-refused", "service.ipv6"),
        *("service.container-host", "service.port-in-use"),
    ),
    checks=[check_services],
)
