"""The project's Compose files, parsed without Docker."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from devskills.diagnose.env_files import expand_references, load_env_files
from devskills.diagnose.host import Host, join_path
from devskills.diagnose.manifests import read_document
from devskills.diagnose.messages import find_line_number
from devskills.formats.documents import get_list, get_mapping, get_string
from devskills.reports.model import Location
from devskills.text import get_parent_directory

COMPOSE_GLOB = "*compose*.y*ml"
_DEFAULT_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")


class PortMapping(NamedTuple):
    service: str
    host_port: int | None
    container_port: int | None
    compose_path: str


class ComposeFile:
    def __init__(self, host: Host, path: str) -> None:
        self.host = host
        self.path = path
        self.directory = get_parent_directory(path)
        self.env = load_env_files(host)
        dotenv = self.env.list_variables(join_path(self.directory, ".env"))
        self.variables = {variable.key: variable for variable in dotenv} | self.env.exported
        content, self.errors = read_document(host, path)
        self.services = get_mapping(content, "services")

    @property
    def default_services(self) -> list[dict[str, Any]]:
        """The services that start when no profile is selected."""
        services = map(get_mapping, self.services.values())
        return [service for service in services if not service.get("profiles")]

    def iter_ports(self) -> Iterator[PortMapping]:
        """A service without ports yields one mapping whose ports are None."""
        for name, service in self.services.items():
            for port in get_list(get_mapping(service).get("ports")) or [""]:
                if isinstance(port, dict):
                    port = f"{port.get('published', '')}:{port.get('target', '')}"
                parts = expand_references(str(port), self.variables).partition("/")[0].split(":")
                host_port, container_port = map(parse_port, ["", *parts][-2:])
                yield PortMapping(name, host_port, container_port, self.path)

    def iter_builds(self) -> Iterator[tuple[str, str]]:
        """Yield the Dockerfile and the context of each service that is built from the checkout."""
        for build in filter(None, (service.get("build") for service in self.default_services)):
            options = get_mapping(build)
            context = get_string(build) or get_string(options.get("context")) or "."
            path = posixpath.join(context, get_string(options.get("dockerfile")) or "Dockerfile")
            if not re.search(r"://|^git@|\$", path) and "dockerfile_inline" not in options:
                yield self.resolve_path(path), self.resolve_path(context)

    def locate_text(self, text: str) -> Location:
        source = self.host.read_text(self.path) or ""
        return Location(self.path, find_line_number(source, rf"^[^#\n]*{re.escape(text)}"))

    def resolve_path(self, path: str) -> str:
        expanded_path = expand_references(path, self.variables)
        return posixpath.normpath(join_path(self.directory, expanded_path))


def load_compose_files(host: Host) -> Sequence[ComposeFile]:
    """Return the default files of the root and the start directory, and those in the log."""
    return host.run_once(ComposeFile, partial(_read_compose_files, host)).result()


def parse_port(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,5}", text) else None


def _read_compose_files(host: Host) -> list[ComposeFile]:
    directories = ("", host.start_directory)
    defaults = {join_path(directory, name) for directory in directories for name in _DEFAULT_NAMES}
    paths = host.find_files(COMPOSE_GLOB)
    return [
        ComposeFile(host, path) for path in paths if path in defaults or host.log.has_word(path)
    ]
