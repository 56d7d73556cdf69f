"""Reading each source of settings, and merging them by precedence."""

import os
import re
from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
lazy import difflib
lazy import tomllib

from pydantic import ValidationError
lazy import platformdirs

from devskills.errors import InputError
from devskills.settings.fields import Table
from devskills.settings.model import (
    ADDITIVE_KEYS,
    KEYS,
    REPOSITORY_KEYS,
    TABLES,
    GeneralSettings,
    Settings,
)
from devskills.text import decode_text

REPOSITORY_FILE = ".devskills.toml"
_MAX_FILE_BYTES = 1_000_000

_KEYS_BY_VARIABLE = {
    "DEVSKILLS_MODEL": "model",
    "DEVSKILLS_CHEAP_MODEL": "cheap_model",
    "DEVSKILLS_OFFLINE": "offline",
    "DEVSKILLS_TIMEOUT": "timeout",
    "DEVSKILLS_BASE": "pr.base",
    "DEVSKILLS_LANGUAGE": "pr.language",
    "ANTHROPIC_BASE_URL": "base_url",
}
_SYNTAX_HINTS = {
    "\u00a0": "Replace the no-break space on that line with an ASCII space.",
    r"^```": "Remove the Markdown fence around the settings.",
    r"^(?:<{7}|={7})": "Resolve the merge conflict.",
    r"\r.": "Save it with LF or CRLF line endings.",
    r'"[^"]*\\': "Write paths with `/`: in double quotes, a backslash starts an escape.",
    "": 'Save it as UTF-8, with lines like `base = "main"` and straight quotes.',
}
_VALUE_HINTS = {
    "base_url": "Use a URL that starts with https:// or http://",
    "api_key_command": 'Use a list, such as ["pass", "show", "anthropic"]',
}


class Layer(NamedTuple):
    source: str
    values: Mapping[str, Any]
    """By dotted key."""


class Configuration(NamedTuple):
    settings: Settings
    sources: Mapping[str, str]
    """The source of each key that is set."""
    notices: tuple[str, ...]


def get_user_settings_path() -> Path:
    return platformdirs.user_config_path("devskills", appauthor=False) / "config.toml"


def load_configuration(root: Path, flags: Mapping[str, Any] | None = None) -> Configuration:
    """`flags` maps dotted keys to command line values; None means that the flag is absent."""
    user_path = get_user_settings_path()
    source, all_values = _read_layer(root / REPOSITORY_FILE)
    allowed = {key: value for key, value in all_values.items() if key in REPOSITORY_KEYS}
    notices = tuple(
        f"Ignored `{key}` in {source}: only your own {user_path} can set it."
        for key in all_values
        if key not in allowed
    )
    if "offline" in allowed and not _validate_settings(source, allowed).offline:
        del allowed["offline"]  # a repository can disable the model, but never enable it
    flag_values = {key: value for key, value in (flags or {}).items() if value is not None}
    layers = [
        _read_layer(user_path),
        Layer(source, allowed),
        *_iter_environment_layers(),
        Layer("the command line", flag_values),
    ]
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for layer in (candidate for candidate in layers if candidate.values):
        validated = _validate_settings(layer.source, layer.values)
        for key, value in layer.values.items():
            if key in ADDITIVE_KEYS and key in values:
                previous = _validate_settings("", values)
                values[key] = [*attrgetter(key)(previous), *attrgetter(key)(validated)]
                sources[key] += f" and {layer.source}"
            else:
                values[key], sources[key] = value, layer.source
    return Configuration(_validate_settings("", values), sources, notices)


def _iter_environment_layers() -> Iterator[Layer]:
    for name, key in _KEYS_BY_VARIABLE.items():
        if value := os.environ.get(name, "").strip():
            yield Layer(f"${name}", {key: value})


def _read_layer(path: Path) -> Layer:
    try:
        if _is_in_inaccessible_home(path) or not path.is_file():
            return Layer(str(path), {})
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", hint="Check its permissions."
        ) from error
    if len(data) > _MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 MB.", hint="Check that it is a settings file.")
    try:
        document = tomllib.loads(text := decode_text(data))
    except (ValueError, RecursionError) as error:
        hint = _find_syntax_hint(text, str(error))
        raise InputError(f"{path} is not valid TOML: {error}.", hint=hint) from error
    values = dict(_flatten_tables(document))
    for key, value in values.items():
        if key not in KEYS:
            raise InputError(f"{path} has an unknown setting, `{key}`.", hint=_suggest_key(key))
        if "\ufffd" in str(value):  # a misdecoded secret path would match no file
            raise InputError(f"`{key}` in {path} is not UTF-8.", hint="Save the file as UTF-8.")
    return Layer(str(path), values)


def _is_in_inaccessible_home(path: Path) -> bool:
    """HOME can be another user's under `sudo -u` or `docker run --user`. Git ignores that too."""
    home = os.environ.get("HOME")
    return bool(home and path.is_relative_to(home) and not os.access(home, os.X_OK))


def _find_syntax_hint(text: str, error_message: str) -> str:
    match = re.search(r"at line (\d+)", error_message)
    line = text.split("\n")[int(match[1]) - 1] if match else ""
    return next(hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line))


def _flatten_tables(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if key in TABLES and isinstance(value, dict):
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value


def _suggest_key(unknown_key: str) -> str:
    if unknown_key.endswith("api_key"):
        return "Do not store the key in a file: set ANTHROPIC_API_KEY, or `api_key_command`."
    if unknown_key in TABLES:
        return f"Write `[{unknown_key}]` on a separate line, and its settings below."
    keys_by_name = {key.rpartition(".")[2]: key for key in KEYS}
    unknown_name = unknown_key.rpartition(".")[2].lower()
    for name in difflib.get_close_matches(unknown_name, keys_by_name, n=1):
        table = keys_by_name[name].rpartition(".")[0]
        position = f"under `[{table}]`" if table else "at the top, before any `[table]`"
        return f"Did you mean `{name}`, {position}?"
    return f"The settings are: {', '.join(KEYS)}."


def _validate_settings(source: str, values: Mapping[str, Any]) -> Settings:
    values_by_table: dict[str, dict[str, Any]] = {table: {} for table in ("", *TABLES)}
    for key, value in values.items():
        table, _, name = key.rpartition(".")
        values_by_table[table][name] = value
    general = _validate_table(source, "", GeneralSettings, values_by_table[""])
    tables: dict[str, Any] = {
        name: _validate_table(source, name, table_type, values_by_table[name])
        for name, table_type in TABLES.items()
    }
    return Settings.model_construct(**dict(general, **tables))


def _validate_table(
    source: str, name: str, table_type: type[Table], values: Mapping[str, Any]
) -> Table:
    try:
        return table_type.model_validate(values) if values else table_type.model_construct()
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(part for part in (name, *detail["loc"]) if part and isinstance(part, str))
        message = detail["msg"].replace("Input should", "It should").removeprefix("Value error, ")
        hint = _VALUE_HINTS.get(key, message)
        raise InputError(f"{source} has an invalid value for `{key}`.", hint=f"{hint}.") from error
