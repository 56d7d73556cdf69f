"""Finding and loading the document: from a path, a URL, the repository or the service."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from devskills.apicheck.http.client import Client
from devskills.apicheck.http.credentials import Keyring
from devskills.apicheck.http.messages import Request
from devskills.apicheck.http.target import Target, parse_origin
from devskills.errors import DeniedError, InputError, ServiceError
from devskills.formats.documents import FormatError, decode_document, load_document
from devskills.formats.openapi import (
    JsonPointer,
    Node,
    OpenApiDocument,
    find_json_lines,
    find_yaml_lines,
    is_openapi,
)
from devskills.reports.model import Location
from devskills.text import decode_text
from devskills.workspace import files
from devskills.workspace.root import Workspace

_MAX_BYTES = 100_000_000
_MAX_FILES = 10_000
_PREFIX_BYTES = 4000
_DOWNLOAD_TIMEOUT = 60
_SYNTAX_HINTS = {
    r"^```": "Remove the Markdown code fence.",
    r"^(?:<{7}|={7})": "Resolve the merge conflict.",
    "\u00a0": "Replace the no-break space with an ASCII space.",
    r"^\s*(?://|/\*)": "Remove the comment: JSON allows none.",
    r",\s*[}\]]": "Remove the trailing comma.",
    r"^ *\t+[^\s\"{}\[\]]": "Indent with spaces: YAML allows no tabs.",
}
_VERSION_FIELD = re.compile(r"""(?:^|["'])(?:openapi|swagger)["']?\s*:\s*["']?[23]""", re.MULTILINE)
_SPEC_FILE_NAME = re.compile(r"openapi|swagger|api[-_.]?(?:docs?|spec)", re.IGNORECASE)
_VENDORED_PATH = re.compile(r"(?:^|/)(?:node_modules|vendor|third_party|\.venv|venv)/")
_SAMPLE_PATH = re.compile(r"(?:^|/)(?:tests?|__tests__|testdata|fixtures?|examples?|samples?)/")


class SpecFiles:
    def __init__(self, file: str, read_file: Callable[[str], bytes], origin: str = "") -> None:
        """`origin` is the scheme and host of a downloaded document.

        `read_file` returns at most `_MAX_BYTES + 1` bytes, or raises `InputError`.
        """
        self.name = origin + file
        self.read_errors: dict[str, str] = {}
        """The error for each referenced file that could not be loaded."""
        self._origin = origin
        self._read_file = read_file
        self._data: dict[str, bytes] = {}
        self._values = {file: self._parse_file(file)}
        if not is_openapi(self._values[file]):
            actual = "an HTML page, " if self._data[file].lstrip().startswith(b"<") else ""
            raise InputError(
                f"{self.name} is {actual}not an OpenAPI document.",
                hint="Pass the JSON or YAML file with a top-level `openapi` or `swagger` field.",
            )
        self.document = OpenApiDocument(file, self._load_file)

    def locate_nodes(self, nodes: Iterable[Node]) -> dict[Node, Location]:
        by_file: dict[str, dict[Node, JsonPointer]] = defaultdict(dict)
        for node in nodes:
            by_file[node.file][node] = node.pointer
        locations: dict[Node, Location] = {}
        for file, pointers in by_file.items():
            text = decode_document(self._data.get(file, b""))
            find_lines = find_json_lines if _is_json_file(file, text) else find_yaml_lines
            lines = find_lines(text, set(pointers.values()))
            for node, pointer in pointers.items():
                locations[node] = Location(self._origin + file, lines[pointer])
        return locations

    def _load_file(self, file: str) -> Any:
        if file not in self._values:
            try:
                self._values[file] = self._parse_file(file)
            except InputError as error:
                self.read_errors[file] = str(error)
                self._values[file] = None
        return self._values[file]

    def _parse_file(self, file: str) -> Any:
        name = self._origin + file
        if len(self._data) >= _MAX_FILES:
            message = f"{name} exceeds the limit of {_MAX_FILES:,} files."
            raise InputError(message, hint="Bundle it.")
        data = self._read_file(file)
        if len(data) + sum(map(len, self._data.values())) > _MAX_BYTES:
            raise InputError(
                f"{name} exceeds the limit of {_MAX_BYTES // 10**6} MB.",
                hint="Pass a document that shares its schemas through `$ref`.",
            )
        self._data[file] = data
        try:
            text = decode_document(data)
            if text.lstrip().startswith("<") and not text.lstrip().startswith("<<"):
                return None
            return load_document(".json" if _is_json_file(file, text) else ".yaml", data)
        except FormatError as error:
            message = f"{name} cannot be read: {error.detailed_message}."
            raise InputError(message, hint=_find_syntax_hint(error, data)) from error


def read_spec(path: Path, workspace: Workspace) -> SpecFiles:
    """A `$ref` may name a repository file or, if `path` is outside it, a file in its directory."""
    root, path = workspace.root, Path(os.path.realpath(path))
    is_inside = path.is_relative_to(root)

    def read_file(file: str) -> bytes:
        if not file.isprintable():
            raise InputError(f"{file!r} is not a valid path.", hint="Correct it.")
        real_path = Path(os.path.realpath(root / file))
        if real_path != path and (is_inside or not real_path.is_relative_to(path.parent)):
            real_path = workspace.paths.usable(file)
        if real_path.is_dir():
            raise InputError(f"{file} is a directory.", hint="Pass the path of the document.")
        try:
            with files.open_regular_file(real_path) as stream:
                return stream.read(min(real_path.stat().st_size, _MAX_BYTES) + 1)
        except OSError as error:
            message = f"Cannot read {file}: {error.strerror}."
            raise InputError(message, hint="Check the path of the document.") from error

    return SpecFiles((path.relative_to(root) if is_inside else path).as_posix(), read_file)


def _is_json_file(file: str, text: str) -> bool:
    return not file.lower().endswith((".yaml", ".yml")) and text[:1000].lstrip().startswith("{")


def _find_syntax_hint(error: FormatError, data: bytes) -> str:
    line = error.line or 0
    excerpt = "\n".join(decode_text(data).split("\n")[max(line - 2, 0) : line])
    for pattern, hint in _SYNTAX_HINTS.items():
        if re.search(pattern, excerpt, re.MULTILINE):
            return hint
    return "Fix the syntax error, and save the file as JSON or YAML in UTF-8."


def is_url(spec: str) -> bool:
    return spec.lower().startswith(("http://", "https://"))


def load_spec(spec: str, target: Target, client: Client, workspace: Workspace) -> SpecFiles:
    if is_url(spec):
        if parse_origin(spec) != target.origin:  # another host gets none of the target's secrets
            spec_target = Target(parse_origin(spec), ca_file=target.ca_file, rate=target.rate)
            with Client(spec_target) as spec_client:
                return _download_spec(spec, spec_client, Keyring(spec_target, {}))
        return _download_spec(spec, client, Keyring.build_from_headers(target))
    if spec:
        return read_spec(Path(spec), workspace)
    return _find_repository_spec(workspace) or _find_served_spec(target, client)


def _find_repository_spec(workspace: Workspace) -> SpecFiles | None:
    paths = sorted(_iter_spec_paths(workspace))
    # A JSON file is often generated from the YAML file with the same stem.
    stems = {os.path.splitext(path)[0]: path for path in paths}  # noqa: PTH122
    if len(stems) > 1:
        raise InputError(
            f"The repository has several OpenAPI documents: {', '.join(paths[:8])}.",
            hint="Pass one as SPEC, or set `spec` under `[api]` in .devskills.toml.",
        )
    return read_spec(workspace.root / paths[-1], workspace) if paths else None


def _iter_spec_paths(workspace: Workspace) -> Iterator[str]:
    for path in workspace.walk(workspace.root):
        if path.suffix.lower() not in (".json", ".yaml", ".yml"):
            continue
        name = workspace.paths.make_relative(path)
        if _VENDORED_PATH.search(name) or _SAMPLE_PATH.search(name):
            continue
        # Generators that sort keys write the version field last.
        max_bytes = _MAX_BYTES if _SPEC_FILE_NAME.search(path.name) else _PREFIX_BYTES
        try:
            with files.open_regular_file(path) as file:
                prefix = file.read(max_bytes)
        except OSError, InputError:
            continue
        if _VERSION_FIELD.search(decode_text(prefix)) and workspace.paths.is_allowed(name):
            yield name


def _find_served_spec(target: Target, client: Client) -> SpecFiles:
    keyring = Keyring.build_from_headers(target)
    denied: DeniedError | None = None
    table = tomllib.loads(Path(__file__).with_name("well_known_paths.toml").read_text("utf-8"))
    for base in dict.fromkeys((target.path, "")):
        for path in table["paths"]:
            try:
                return _download_spec(target.origin + base + path, client, keyring)
            except DeniedError as error:
                denied = denied or error
            except InputError:
                continue
    raise denied or InputError(
        f"No OpenAPI document was found in the repository or at {target.origin}.",
        hint="Pass its path or URL: devskills api-check SPEC --url URL",
    )


def _download_spec(url: str, client: Client, keyring: Keyring) -> SpecFiles:
    origin, parts = parse_origin(url), urlsplit(url)

    def read_file(file: str) -> bytes:
        query = parts.query if file == parts.path else ""
        headers = (("Accept", "application/json, application/yaml, */*"), *keyring.plain_headers)
        path, query = (quote(part, safe="%/=&:@,+") for part in (file, query))
        request = Request("GET", path, query, headers, credentials=keyring.credentials)
        response = client.send_request(request, max_bytes=_MAX_BYTES, timeout=_DOWNLOAD_TIMEOUT)
        location = response.headers.get("location", "")
        message = f"{origin}{file} returned {response.status}"
        if response.failure:
            raise ServiceError(f"{origin}{file}: {response.failure}.", hint="Check the service.")
        if response.status in (401, 403) or "login" in location.lower():
            hint = "Pass its credential with --header, or save the document and pass its path."
            raise DeniedError(f"{message}.", hint=hint)
        if response.status != 200:
            hint = "Pass the document's final URL (redirects are not followed), or save it."
            raise InputError(f"{message}, to {location}." if location else f"{message}.", hint=hint)
        return response.body

    return SpecFiles(parts.path, read_file, origin)
