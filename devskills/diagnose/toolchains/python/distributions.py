"""Installed distributions, read from their metadata without importing them."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from devskills.diagnose.host import Host
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.formats.documents import get_mapping, get_string
from devskills.formats.python.declarations import Requirement, parse_requirement

_MAX_METADATA_BYTES = 200_000
_MODULE = re.compile(r"^([A-Za-z_]\w*)(?:/[^,\n]*\.py|\.py|[^,\n]*\.(?:so|pyd)),", re.M)
_PACKAGE_FILE = re.compile(r"^(\w+(?:/\w+)?/__init__\.py|\w+\.py),", re.M)
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']+)""")


class LocalOrigin(NamedTuple):
    directory: Path
    is_editable: bool


class Distribution:
    """The distribution whose `.dist-info` or `.egg-info` is at `metadata_path`."""

    def __init__(self, host: Host, metadata_path: Path) -> None:
        self._host = host
        self.metadata_path = metadata_path
        self.site_directory = metadata_path.parent
        name, _, version = metadata_path.stem.partition("-")
        self.name: str = canonicalize_name(name)
        self.version = version.partition("-")[0] or self.get_header("Version")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def get_header(self, name: str) -> str:
        return next(iter(self.list_header_values(name)), "")

    def list_header_values(self, name: str) -> list[str]:
        return re.findall(rf"^{name}: *(.*\S)", self._headers, re.M)

    def iter_requirements(self, extras: frozenset[str]) -> Iterator[Requirement]:
        """Lines for extras outside `extras` are skipped before parsing, which is slow."""
        for line in self.list_header_values("Requires-Dist"):
            line_extras = set(map(canonicalize_name, _EXTRA.findall(line)))
            if (not line_extras or extras & line_extras) and (parsed := parse_requirement(line)):
                yield parsed

    def list_pth_directories(self) -> list[Path]:
        names = re.findall(r"^[^/,]+\.pth(?=,)", self._record_text, re.M)
        return read_pth_files(self._host, [self.site_directory / name for name in names])

    def list_missing_files(self) -> list[str]:
        return [
            path
            for path in _PACKAGE_FILE.findall(self._record_text)
            if path.split("/")[0] not in load_package_data().generic_modules
            and not os.path.lexists(f"{self.site_directory}/{path}")
        ]

    @cached_property
    def tags(self) -> list[str]:
        return re.findall(r"^Tag: *(\S+)", self._read_file("WHEEL"), re.M)

    @cached_property
    def installer(self) -> str:
        return self._read_file("INSTALLER").strip().lower()

    @property
    def is_from_wheel_installer(self) -> bool:
        """conda and system package managers do not follow the distribution's metadata."""
        return self.installer.startswith(("pip", "uv", "poetry", "pdm"))

    @property
    def is_from_index(self) -> bool:
        return not (self.metadata_path / "direct_url.json").exists()

    @cached_property
    def modules(self) -> set[str]:
        return set(_MODULE.findall(self._record_text) or self._read_file("top_level.txt").split())

    @cached_property
    def has_compiled_code(self) -> bool:
        return ".so," in self._record_text or ".pyd," in self._record_text

    @cached_property
    def origin(self) -> LocalOrigin | None:
        """The local directory that the distribution was installed from."""
        directory = self.site_directory
        if self.metadata_path.suffix == ".egg-info" and not directory.name.endswith("-packages"):
            # `setup.py develop` writes the metadata into the source tree.
            root = directory.parent if directory.name in ("src", "lib") else directory
            return LocalOrigin(root, is_editable=True)
        with contextlib.suppress(ValueError):
            direct_url = get_mapping(json.loads(self._read_file("direct_url.json") or "{}"))
            url = urlsplit(get_string(direct_url.get("url")) or "")
            if "dir_info" in direct_url and url.scheme == "file":
                path = Path(re.sub(r"^/(?=[A-Za-z]:)", "", unquote(url.path)))
                return LocalOrigin(path, bool(get_mapping(direct_url, "dir_info").get("editable")))
        return None

    @cached_property
    def _record_text(self) -> str:
        return self._read_file("RECORD")

    @cached_property
    def _headers(self) -> str:
        # An `.egg-info` can be a single file, which the empty name selects.
        paths = (self.metadata_path / name for name in ("METADATA", "PKG-INFO", ""))
        texts = (self._host.read_text(path, _MAX_METADATA_BYTES) for path in paths)
        return next(filter(None, texts), "").replace("\r\n", "\n").partition("\n\n")[0]

    def _read_file(self, name: str) -> str:
        return self._host.read_text(self.metadata_path / name) or ""


def read_pth_files(host: Host, files: list[Path]) -> list[Path]:
    """List the directories that the `.pth` files in `files` add to `sys.path`."""
    return [
        file.parent / line
        for file in files
        for line in map(str.strip, (host.read_text(file) or "").split("\n"))
        if line and not line.startswith(("#", "import"))
    ]
