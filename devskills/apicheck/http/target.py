"""The only service that a run may contact, with its connection settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from devskills.errors import InputError
from devskills.settings.model import SecretSource, is_loopback

_REMOTE_REQUESTS_PER_SECOND = 10
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Target:
    origin: str
    path: str = ""
    """The base path. If empty, the document's is used."""
    headers: Sequence[tuple[str, str]] = ()
    credentials: Mapping[str, SecretSource] = frozendict()
    """Keyed by security scheme name."""
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    rate: float | None = None
    timeout: float = 10
    """Seconds for one response."""
    allows_writes: bool = False

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.origin)

    @property
    def request_interval(self) -> float:
        if self.rate:
            return 1 / self.rate
        return 0 if self.is_loopback else 1 / _REMOTE_REQUESTS_PER_SECOND

    def resolve_base_path(self, documented_path: str) -> str:
        if self.path:
            return self.path.removesuffix("/.")
        return "/" + documented_path.lstrip("./") if documented_path.strip("./") else ""


def parse_origin(url: str) -> str:
    """Return the scheme, host and port. Errors omit `url`, which may contain a password."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = f":{parts.port}" if parts.port else ""
    except ValueError as error:
        raise InputError("The URL's host or port is invalid.", hint="Correct it.") from error
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:%-]+", host):
        raise InputError(
            "The URL does not start with http:// or https:// and a host.",
            hint="Pass an absolute URL, such as http://localhost:8000.",
        )
    if parts.username or parts.password:
        raise InputError(
            "The URL contains a user name or a password.",
            hint="Put `user:password` in a variable, and pass --auth SCHEME=VARIABLE.",
        )
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}{port}"


def parse_header(line: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in line.partition(":"))
    if not (colon and is_valid_header(name, value)):
        raise InputError(
            "A --header is not a name, a colon and one line of ASCII text.",
            hint="Use the form --header 'Name: value'.",
        )
    if name.lower() in ("content-length", "content-type", "transfer-encoding"):
        raise InputError(f"{name} depends on each request's body.", hint="Omit that header.")
    if not value or (name.lower() == "authorization" and value.lower() in ("bearer", "basic")):
        raise InputError(f"The header {name} is empty.", hint="Check that its variable is set.")
    return name, value


def is_valid_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and value.isascii() and value.isprintable()
