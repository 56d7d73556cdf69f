"""HTTP requests and responses, and the curl command that reproduces a request."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn
from urllib.parse import quote

from devskills.apicheck.http.target import Target
from devskills.text import decode_text

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
DEFAULT_METHODS = ("GET", "HEAD")
"""OPTIONS is excluded, because it runs a handler that ignores the method."""
READ_METHODS = (*DEFAULT_METHODS, "OPTIONS")
UPLOAD_FILE_NAME = "devskills.txt"


@dataclass(frozen=True)
class Credential:
    location: str
    """`header`, `query` or `cookie`."""
    name: str
    value: str = field(repr=False)
    placeholder: str
    """Replaces `value` in a curl command, inside double quotes."""
    schemes: frozenset[str] = frozenset()
    login: str = ""
    """For HTTP Basic, the placeholder for `user:password`."""


class FormPart(NamedTuple):
    name: str
    text: str
    media_type: str = ""
    is_file: bool = False


class Request(NamedTuple):
    method: str
    path: str
    query: str = ""
    headers: Sequence[tuple[str, str]] = ()
    body: str | None = None
    parts: Sequence[FormPart] = ()
    credentials: Sequence[Credential] = ()


@dataclass(frozen=True)
class Response:
    status: int
    """0 if no response was received."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Keyed by lower-case name."""
    body: bytes = b""
    is_complete: bool = True
    failure: str = ""
    """The network error or timeout that prevented or truncated the response."""
    timed_out: bool = False

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def location(self) -> str:
        """The `Location` header without its query."""
        return self.headers.get("location", "").partition("?")[0]

    @property
    def media_type(self) -> str:
        return parse_media_type(self.headers.get("content-type", ""))

    @cached_property
    def text_prefix(self) -> str:
        return decode_text(self.body[:4000])

    @property
    def json(self) -> Any:
        """The parsed body, or None if `json_error` is set."""
        return self._parsed[0]

    @property
    def json_error(self) -> str:
        return self._parsed[1]

    @cached_property
    def _parsed(self) -> tuple[Any, str]:
        try:
            return json.loads(self.body, parse_constant=_reject_constant), ""
        except (ValueError, RecursionError) as error:
            return None, str(error)


def _reject_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def parse_media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))


def serialize_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def format_curl_command(request: Request, target: Target, variables: Mapping[str, str]) -> str:
    """Format for a POSIX shell. `variables` maps secret headers to shell variables."""
    method = {"GET": [], "HEAD": ["-I"]}.get(request.method, ["-X", request.method])
    url = shlex.quote(f"{target.origin}{request.path}?{request.query}".removesuffix("?"))
    arguments = ["curl", "-i", *method, url, *_format_headers(request, variables)]
    if request.body is not None:
        arguments += ["--data-raw", shlex.quote(request.body)]
    for part in request.parts:
        arguments += _format_form_field(part)
    files = {"--cacert": target.ca_file, "--cert": target.client_cert, "--key": target.client_key}
    arguments += (f"{option} {shlex.quote(file)}" for option, file in files.items() if file)
    # A newline occurs only inside single quotes, and must not start a line of the report.
    return " ".join(arguments).replace("\n", r"'$'\n''")


def _format_headers(request: Request, variables: Mapping[str, str]) -> Iterator[str]:
    cookies = [_escape_text(value) for name, value in request.headers if name.lower() == "cookie"]
    for name, value in request.headers:
        if name in variables:
            yield f'-H "{_escape_text(name)}: ${variables[name]}"'
        elif name.lower() != "cookie" and (name, value) != ("Accept", "*/*"):
            yield "-H " + shlex.quote(f"{name}: {value}" if value else f"{name};")
    for credential in request.credentials:
        if credential.login:
            yield f'-u "{credential.login}"'
        elif credential.location == "query":
            yield f'--url-query "{quote(credential.name)}={credential.placeholder}"'
        elif credential.location == "cookie":
            cookies.append(f"{_escape_text(credential.name)}={credential.placeholder}")
        elif credential.name.lower() == "cookie":
            cookies.append(credential.placeholder)
        elif credential.location == "header":
            prefix, dollar, variable = credential.placeholder.rpartition("$")
            yield f'-H "{_escape_text(credential.name)}: {_escape_text(prefix)}{dollar}{variable}"'
    if cookies:
        yield '-H "Cookie: ' + "; ".join(cookies) + '"'


def _format_form_field(part: FormPart) -> tuple[str, str]:
    if not (part.is_file or part.media_type):
        return "--form-string", shlex.quote(f"{part.name}={part.text}")
    # Quoted, a value that starts with @ or < cannot make curl read a file.
    text = re.sub(r'["\\]', r"\\\g<0>", part.text)
    file_name = f";filename={UPLOAD_FILE_NAME}" if part.is_file else ""
    media_type = f";type={part.media_type}" if part.media_type else ""
    return "-F", shlex.quote(f'{part.name.replace("=", "%3D")}="{text}"{file_name}{media_type}')


def _escape_text(text: str) -> str:
    """Escape `text` for double quotes. `!` is single-quoted, to prevent history expansion."""
    return re.sub(r'[$`"\\]', r"\\\g<0>", text).replace("!", "\"'!'\"")
