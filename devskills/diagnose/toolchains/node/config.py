"""Read a package manager's settings from the environment and its files, under npm's key names."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.toolchains.node.package_managers import BERRY, PNPM, YARN, PackageManager
from devskills.formats.documents import (
    FormatError,
    decode_source,
    find_key_line,
    parse_yaml_mapping,
)
from devskills.formats.node.rc_files import parse_npmrc, parse_yarnrc
from devskills.reports.model import Fix, Location
from devskills.text import detect_encoding

type _RcParser = Callable[[bytes], Iterable[tuple[str, str, int]]]


class FileReader:
    """Parses project files, and collects their syntax errors in `parse_errors`, by path."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.parse_errors: dict[str, FormatError] = {}

    def parse_file[Value](self, path: str, parse: Callable[[bytes], Value]) -> Value | None:
        if (data := self.host.read_bytes(path)) is None:
            return None
        if path.endswith(".json") and detect_encoding(data) == "utf-16":
            self.parse_errors[path] = FormatError("it is UTF-16, and Node requires UTF-8", 1)
        try:
            return parse(data)
        except FormatError as error:
            self.parse_errors[path] = error
            return None

    def parse_yaml(self, path: str) -> dict[str, Any]:
        return self.parse_file(path, lambda data: parse_yaml_mapping(decode_source(data))) or {}


@dataclass(frozen=True)
class Setting:
    key: str
    value: str
    """May be a secret."""
    origin: str
    """The name of an environment variable, or `path:line`."""
    location: Location | None = None
    is_variable: bool = False


class NpmConfig:
    def __init__(self, reader: FileReader, directory: str, manager: PackageManager) -> None:
        self._reader = reader
        self._host = host = reader.host
        self.settings: list[Setting] = []
        """In descending order of precedence."""
        home = Path(host.environ.get("HOME") or host.environ.get("USERPROFILE") or "/")
        if manager is BERRY:
            self._load_variables("yarn_")
            self._load_yaml_file(join_path(directory, ".yarnrc.yml"))
            self._load_yaml_file(str(home / ".yarnrc.yml"))
            return
        self._load_variables("npm_config_")
        if manager is PNPM:
            self._load_variables("pnpm_config_")
            self._load_yaml_file(join_path(directory, "pnpm-workspace.yaml"))
        if manager is YARN:
            self._load_variables("yarn_")
            self._load_rc_file(join_path(directory, ".yarnrc"), parse_yarnrc)
        user_config = self.get_setting("userconfig")
        self._load_rc_file(join_path(directory, ".npmrc"), parse_npmrc)
        self._load_rc_file(user_config.value if user_config else str(home / ".npmrc"), parse_npmrc)

    def get_setting(self, key: str) -> Setting | None:
        return next((setting for setting in self.settings if setting.key == key), None)

    def match_setting(self, key: str, *values: str) -> Setting | None:
        """Return `key` if its highest-precedence source gives it one of `values` (default true)."""
        settings = [setting for setting in self.settings if setting.key == key]
        for setting in settings:
            is_effective = setting.origin.partition(":")[0] == settings[0].origin.partition(":")[0]
            tokens = set(re.split(r"[\s,]+", setting.value))
            if is_effective and tokens.intersection(values or ("true", "1")):
                return setting
        return None

    def build_removal_fix(self, setting: Setting) -> Fix:
        if setting.is_variable:
            return self._host.build_unset_fix(setting.origin)
        return Fix(f"Remove or correct `{setting.key}` at `{setting.origin}`.")

    def _load_variables(self, prefix: str) -> None:
        for name, value in self._host.environ.items():
            if value and name.lower().startswith(prefix):
                key = name[len(prefix) :].lower().replace("_", "-")
                self.settings.append(Setting(key, value, name, is_variable=True))

    def _load_rc_file(self, path: str, parse: _RcParser) -> None:
        entries = self._reader.parse_file(path, lambda data: list(parse(data))) or []
        for key, value, line in reversed(entries):
            self._add_file_setting(key, value, Location(path, line))

    def _load_yaml_file(self, path: str) -> None:
        text = self._host.read_text(path) or ""
        for keys, value in _iter_leaves(self._reader.parse_yaml(path), ()):
            if keys[0] not in ("packages", "catalog", "catalogs", "overrides"):
                key = re.sub("(?<=[a-z])(?=[A-Z])", "-", ".".join(keys)).lower()
                self._add_file_setting(key, value, Location(path, find_key_line(text, *keys)))

    def _add_file_setting(self, key: str, value: str, location: Location) -> None:
        is_external = Path(location.path).is_absolute()
        self.settings.append(Setting(key, value, str(location), None if is_external else location))


def _iter_leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, Mapping):
        for key, child in value.items():
            yield from _iter_leaves(child, (*keys, key))
    elif isinstance(value, list):
        for child in value:
            yield from _iter_leaves(child, keys)
    else:
        yield keys, str(value).lower() if isinstance(value, bool) else str(value)
