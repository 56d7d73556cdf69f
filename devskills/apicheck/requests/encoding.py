"""Encoding values as a request, in the documented styles and media types."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from devskills.apicheck.http.messages import (
    FORM,
    JSON,
    MULTIPART,
    Credential,
    FormPart,
    Request,
    is_json,
    serialize_value,
)
from devskills.apicheck.http.target import is_valid_header
from devskills.apicheck.spec.endpoints import PLACEHOLDER, Content, Endpoint, Parameter
from devskills.formats.documents import get_mapping, get_string

ABSENT: Any = sentinel("ABSENT")
BODY = ("body",)

type InputPath = tuple[str, ...]
"""`BODY` or a `Parameter.key`, followed by field names."""
type PathValues = tuple[Any, ...]

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
_PATH_SAFE_CHARACTERS = "/%:@!$&'()*+,;=~"


class RawBody(str):
    """A body that is sent without serialization."""


class Draft(NamedTuple):
    """A request before encoding."""

    values: Mapping[str, Any]
    content: Content | None = None
    credentials: Sequence[Credential] = ()
    accept: str = ""

    def get_value(self, path: InputPath) -> Any:
        value: Any = self.values
        for step in path:
            value = get_mapping(value).get(step, ABSENT)
        return value

    def has_value(self, path: InputPath) -> bool:
        return self.get_value(path) is not ABSENT

    def replace_value(self, path: InputPath, value: Any) -> Draft:
        return self._replace(values=_replace_nested(self.values, path, value))

    def get_path_values(self, endpoint: Endpoint) -> PathValues:
        return tuple(self.get_value(parameter.key) for parameter in endpoint.path_parameters)

    def replace_path_values(self, endpoint: Endpoint, values: Sequence[Any]) -> Draft:
        """Ignore any `values` beyond the path parameters of `endpoint`."""
        names = (parameter.name for parameter in endpoint.path_parameters)
        return self.replace_value(("path",), dict(zip(names, values, strict=False)))


def can_encode(content: Content) -> bool:
    media_type = content.media_type
    is_structured = is_json(media_type) or media_type in (FORM, MULTIPART, "*/*")
    is_text = content.schema.resolved.type_name in ("string", "") and "xml" not in media_type
    return is_valid_header("Content-Type", media_type) and (is_structured or is_text)


def encode_request(
    endpoint: Endpoint, draft: Draft, base_path: str, extra_headers: Sequence[tuple[str, str]]
) -> Request:
    template, _, fixed_query = endpoint.path.partition("#")[0].partition("?")
    query = [quote(fixed_query, safe="=&%")] if fixed_query else []
    headers = {"Accept": draft.accept or _format_accept_header(endpoint)}
    path_texts, cookies = {}, list[str]()
    for parameter in endpoint.parameters:
        if (raw_value := draft.get_value(parameter.key)) is ABSENT:
            continue
        value = json.dumps(raw_value) if is_json(parameter.media_type) else raw_value
        name, explode = parameter.name, parameter.explode
        match parameter.location:
            case "path":
                path_texts[name] = _encode_path_value(parameter, value)
            case "header":
                headers[name] = ",".join(_encode_elements(value, explode, serialize_value))
            case "querystring":
                is_form = parameter.media_type == FORM
                query.append(_encode_form(value, {}) if is_form else _quote_value(value))
            case location:
                pairs = _encode_pairs(name, value, parameter.style, explode)
                (query if location == "query" else cookies).extend(pairs)
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    path = "".join(
        path_texts.get(part, "") if index % 2 else quote(part, safe=_PATH_SAFE_CHARACTERS)
        for index, part in enumerate(PLACEHOLDER.split(base_path + template))
    )
    overridden = {name.lower() for name, _ in extra_headers} - {"cookie"}
    request_headers = [
        (name, text.strip())
        for name, text in headers.items()
        if is_valid_header(name, text) and name.lower() not in overridden
    ]
    request = Request(endpoint.method, path, "&".join(query), [*request_headers, *extra_headers])
    if draft.content and draft.has_value(BODY):
        request = _attach_body(request, draft.content, draft.get_value(BODY))
    return request._replace(credentials=draft.credentials)


def _format_accept_header(endpoint: Endpoint) -> str:
    """Also accept any other type, because errors often have their own."""
    preferred = next(iter(endpoint.response_media_types), "*/*")
    return preferred if preferred == "*/*" else f"{preferred}, */*;q=0.1"


def _replace_nested(values: Mapping[str, Any], path: InputPath, value: Any) -> dict[str, Any]:
    name, subpath = path[0], path[1:]
    value = _replace_nested(get_mapping(values.get(name)), subpath, value) if subpath else value
    return {key: item for key, item in {**values, name: value}.items() if item is not ABSENT}


def _quote_value(value: Any) -> str:
    return quote(serialize_value(value), safe="", errors="replace")


def _encode_elements(value: Any, explode: bool, encode: Any = _quote_value) -> list[str]:
    if isinstance(value, dict):
        separator = "=" if explode else ","
        return [f"{encode(key)}{separator}{encode(item)}" for key, item in value.items()]
    return [*map(encode, value if isinstance(value, list) else [value])]


def _encode_path_value(parameter: Parameter, value: Any) -> str:
    style, explode = parameter.style, parameter.explode
    if style == "matrix":
        return "".join(f";{pair}" for pair in _encode_pairs(parameter.name, value, "form", explode))
    if style == "label":
        return "." + ("." if explode else ",").join(_encode_elements(value, explode))
    text = _DELIMITERS.get(style, ",").join(_encode_elements(value, explode))
    return text if text.strip(".") else text.replace(".", "%2E")  # `..` would escape the route


def _encode_pairs(name: str, value: Any, style: str, explode: bool) -> Iterator[str]:
    if style == "deepObject" and isinstance(value, dict):
        for key, item in value.items():
            yield from _encode_pairs(f"{name}[{key}]", item, style, explode=True)
    elif explode and isinstance(value, dict):
        for key, item in value.items():
            elements = item if isinstance(item, list) else serialize_value(item)
            yield from _encode_pairs(key, elements, "form", explode=True)
    else:
        texts = _encode_elements(value, explode)
        for text in texts if explode else [_DELIMITERS.get(style, ",").join(texts)]:
            yield f"{_quote_value(name)}={text}"


def _encode_form(value: Any, encodings: Mapping[str, Any]) -> str:
    pairs: list[str] = []
    for name, item in get_mapping(value).items():
        encoding = get_mapping(encodings.get(name))
        if isinstance(item, dict) and not encoding.keys() & {"style", "explode"}:
            pairs.append(urlencode({name: serialize_value(item)}))
        else:
            style = get_string(encoding.get("style")) or "form"
            explode = bool(encoding.get("explode", style == "form"))
            pairs += _encode_pairs(name, item, style, explode)
    return "&".join(pairs)


def _attach_body(request: Request, content: Content, value: Any) -> Request:
    if content.media_type == MULTIPART:
        return request._replace(parts=[*_encode_parts(content, get_mapping(value))])
    media_type = JSON if content.media_type in ("*/*", "application/*+json") else content.media_type
    if media_type == FORM:
        body = _encode_form(value, get_mapping(content.node.value, "encoding"))
    elif is_json(media_type) and type(value) is not RawBody:
        body = json.dumps(value)
    else:
        body = serialize_value(value)
    media_type = {"text/*": "text/plain", "image/*": "image/png"}.get(media_type, media_type)
    return request._replace(body=body, headers=[*request.headers, ("Content-Type", media_type)])


def _encode_parts(content: Content, fields: Mapping[str, Any]) -> Iterator[FormPart]:
    for name, value in fields.items():
        schema = content.schema.resolved.get_field(name).resolved
        schema = schema.item_schema or schema
        is_file = schema.get("format") == "binary" or schema.get("type") == "file"
        is_file = is_file or schema.get("contentMediaType") is not None
        encoding = get_mapping(content.node.value, "encoding", name)
        media_type = (get_string(encoding.get("contentType")) or "").partition(",")[0]
        if {"*", ";"} & set(media_type) or not is_valid_header("Content-Type", media_type):
            media_type = ""
        for item in value if isinstance(value, list) else [value]:
            default_type = "text/plain" if is_file else JSON if isinstance(item, dict) else ""
            yield FormPart(name, serialize_value(item), media_type or default_type, is_file)
