"""Parsers for JSON, YAML and TOML, and type-checked accessors for the values that they return."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
lazy import tomllib

lazy import yaml

from devskills.text import compile_lazily, decode_text

MAX_DEPTH = 200
MAX_VALUES = 5_000_000

_YAML_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = compile_lazily(r"[-+]?[0-9]+")
_PREFIXED_INTEGER = compile_lazily(r"0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = compile_lazily(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_SPECIAL_FLOAT = compile_lazily(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_CONFLICT_MARKER = compile_lazily(r"^<{7} ", re.MULTILINE)
_INVALID_SYNTAX = "its syntax is not valid"


class FormatError(ValueError):
    """A file does not parse. `reason` is a clause whose subject is the file ("it is ...").

    `detail` is the JSON or YAML library's message, which may quote the file's content.
    """

    def __init__(self, reason: str, line: int | None = None, detail: str = "") -> None:
        super().__init__(reason)
        self.line = line
        self.detail = detail

    @property
    def detailed_message(self) -> str:
        return f"{self}, at line {self.line} ({self.detail})" if self.detail else str(self)


def decode_document(data: bytes) -> str:
    text = decode_text(data)
    if "\0" in text:
        raise FormatError("it is binary or wrongly encoded")
    return text


def decode_lines(data: bytes) -> list[str]:
    """Split on LF, CRLF and CR, like Python's universal newlines."""
    return re.split(r"\r\n?|\n", decode_document(data))


def load_document(name: str, data: bytes) -> Any:
    """Parse `data` as JSON or TOML if `name` has that suffix, and otherwise as YAML."""
    text = decode_document(data)
    try:
        if name.endswith(".json"):
            return json.loads(text)
        return _load_toml(text) if name.endswith(".toml") else _load_yaml(text)
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        raise FormatError(_INVALID_SYNTAX, error.lineno, error.msg) from error
    except RecursionError as error:
        raise FormatError("it is nested too deeply") from error
    except ValueError as error:
        raise FormatError(_INVALID_SYNTAX) from error


def decode_source(data: bytes) -> str:
    """Decode `data` with LF line endings. Reject binary content and merge conflict markers."""
    text = decode_text(data).replace("\r\n", "\n")
    if "\0" in text:
        raise FormatError("it is binary or wrongly encoded", 1)
    if "<<<<<<< " in text and (conflict := _CONFLICT_MARKER.search(text)):
        raise FormatError("it has merge conflict markers", get_line_number(text, conflict.start()))
    return text


def parse_json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise FormatError(f"it is not valid JSON ({error.msg})", error.lineno) from error
    except (RecursionError, ValueError) as error:
        raise FormatError("it is nested too deeply, or a number is too long") from error
    if not isinstance(value, dict):
        raise FormatError("its top-level value is not an object", 1)
    return value


def parse_yaml_mapping(text: str) -> dict[str, Any]:
    value = load_document(".yaml", text.encode()) or {}
    if not isinstance(value, dict):
        raise FormatError("its top-level value is not a mapping")
    return value


def get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def find_key_line(text: str, *keys: str) -> int | None:
    """Return the line of the deepest of the nested `keys` that the JSON or YAML `text` has."""
    offset = None
    for key in keys:
        pattern = re.compile(rf"""(?<![\w@/.-])["']?{re.escape(key)}["']?\s*:""")
        if not (match := pattern.search(text, offset or 0)):
            break
        offset = match.end()
    return None if offset is None else get_line_number(text, offset)


def get_mapping(value: Any, *keys: str) -> dict[str, Any]:
    """Return the mapping under the nested `keys`, or {} if it is missing or has another type."""
    for key in keys:
        value = get_mapping(value).get(key)
    return value if isinstance(value, dict) else {}


def get_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def get_string(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def get_strings(value: Any) -> list[str]:
    return [item for item in get_list(value) if isinstance(item, str)]


def get_string_mapping(value: Any) -> dict[str, str]:
    return {key: item for key, item in get_mapping(value).items() if isinstance(item, str)}


@dataclass
class _Collection:
    is_mapping: bool
    anchor: str | None
    start_count: int
    children: list[Any] = field(default_factory=list)

    def build_value(self) -> Any:
        if not self.is_mapping:
            return self.children
        mapping = dict(zip(map(str, self.children[::2]), self.children[1::2], strict=True))
        merged = mapping.pop("<<", None)
        for defaults in get_list(merged) or [merged]:
            mapping = {**get_mapping(defaults), **mapping}
        return mapping


def parse_yaml_events(text: str) -> Iterable[Any]:
    events: Iterable[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return events


def _load_toml(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise FormatError(_INVALID_SYNTAX, error.lineno) from error


def _load_yaml(text: str) -> Any:
    # PyYAML's constructor resolves `no` and `12:30` by YAML 1.1, and can overflow the C stack.
    try:
        return _build_document(parse_yaml_events(text))
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
            raise FormatError(_INVALID_SYNTAX, mark.line + 1, error.problem or "") from error
        raise FormatError(_INVALID_SYNTAX) from error


def _build_document(events: Iterable[Any]) -> Any:
    """Build the first document in `events`. Mapping keys are always strings, as in JSON."""
    stack: list[_Collection] = []
    anchors: dict[str | None, tuple[Any, int]] = {}
    value_count, document = 0, None
    for event in events:
        match type(event).__name__:
            case "ScalarEvent":
                parent = stack[-1] if stack else None
                is_key = parent and parent.is_mapping and len(parent.children) % 2 == 0
                is_plain = event.implicit[0] and not is_key
                value = _parse_scalar(event.value) if is_plain else event.value
                anchors[event.anchor] = value, 1
                value_count += 1
            case "AliasEvent" if event.anchor in anchors:
                value, size = anchors[event.anchor]
                value_count += size
            case "AliasEvent":
                raise FormatError("an alias is undefined or contains itself")
            case "MappingStartEvent" | "SequenceStartEvent" as kind:
                stack.append(_Collection(kind == "MappingStartEvent", event.anchor, value_count))
                value_count += 1
                if len(stack) > MAX_DEPTH:
                    raise FormatError("it is nested too deeply")
                continue
            case "MappingEndEvent" | "SequenceEndEvent":
                collection = stack.pop()
                value = collection.build_value()
                anchors[collection.anchor] = value, value_count - collection.start_count
            # Not at DocumentEndEvent, which can precede the report of a syntax error.
            case "DocumentStartEvent" if value_count:
                break
            case _:
                continue
        if value_count > MAX_VALUES:
            raise FormatError("it expands to too many values")
        if stack:
            stack[-1].children.append(value)
        else:
            document = value
    return document


def _parse_scalar(text: str) -> Any:
    """Resolve a plain scalar with the YAML 1.2 core schema."""
    if text in _YAML_CONSTANTS:
        return _YAML_CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _PREFIXED_INTEGER.fullmatch(text):
        return int(text, 0)
    if _SPECIAL_FLOAT.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _FLOAT.fullmatch(text) else text
