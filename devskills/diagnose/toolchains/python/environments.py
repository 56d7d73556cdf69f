"""Python environments (virtual, conda or system) and their pip settings."""

import configparser
import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import platformdirs
from packaging.utils import canonicalize_name

from devskills.diagnose.host import Host
from devskills.diagnose.host.filesystem import is_same_path, list_directory
from devskills.diagnose.toolchains.python.distributions import Distribution, read_pth_files
from devskills.formats.documents import get_mapping, get_strings

_PROBE_SCRIPT = (
    "import json,platform,site,sys;print(json.dumps({'version':platform.python_version(),"
    "'prefix':sys.prefix,'program':sys.executable,"
    "'sites':[site.getusersitepackages()]+site.getsitepackages()}))"
)
_SHEBANG = re.compile(
    r"""\A#! ?(/\S*python[\d.]*)\s|^'''exec' ["']?(/[^"'\n]*python[\d.]*)""", re.M
)
_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")


@dataclass
class Environment:
    host: Host
    prefix: Path
    executable: Path
    version: str
    """Empty if unknown."""
    site_directories: list[Path]
    venv_config: dict[str, str] | None = None
    """The keys of `pyvenv.cfg`, for a virtual environment."""

    def __str__(self) -> str:
        path = self.host.format_path(self.prefix if self.is_isolated else self.executable)
        return f"Python {self.version or 'of unknown version'} in `{path}`"

    def is_at_least(self, minor: int) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.minor_version))) >= (3, minor)

    def has_same_prefix(self, other: Environment | None) -> bool:
        return other is not None and is_same_path(self.prefix, other.prefix)

    def find_provider(self, module: str) -> Distribution | None:
        """Return the distribution that installed the top-level `module`."""
        if module not in self.modules:
            return None
        candidates = filter(
            None, [self.packages.get(canonicalize_name(module)), *self.distributions]
        )
        return next((package for package in candidates if module in package.modules), None)

    @property
    def display_path(self) -> str:
        return self.host.format_path(self.prefix)

    @property
    def is_venv(self) -> bool:
        return self.venv_config is not None

    @cached_property
    def is_conda(self) -> bool:
        return (self.prefix / "conda-meta").is_dir()

    @property
    def is_hatch(self) -> bool:
        return self.prefix.parts[-5:-3] == ("env", "virtual")

    @property
    def is_uv(self) -> bool:
        return "uv" in (self.venv_config or {})

    @property
    def is_isolated(self) -> bool:
        """True for a virtual environment, and for a conda environment other than `base`."""
        return self.is_venv or (self.is_conda and not (self.prefix / "condabin").is_dir())

    @property
    def is_activated(self) -> bool:
        return is_same_path(Path(self.host.environ.get("VIRTUAL_ENV") or os.devnull), self.prefix)

    @property
    def minor_version(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @cached_property
    def markers(self) -> dict[str, str]:
        """The environment markers that can differ from those of the current process."""
        if not self.version:
            return {}
        full_version = self.version if self.version.count(".") > 1 else f"{self.version}.0"
        return {"python_version": self.minor_version, "python_full_version": full_version}

    @cached_property
    def import_path(self) -> list[Path]:
        """The site directories, followed by the directories that their `.pth` files add."""
        sites = self.site_directories
        files = [
            site / name for site in sites for name in list_directory(site) if name.endswith(".pth")
        ]
        return sites + read_pth_files(self.host, files)

    @cached_property
    def distributions(self) -> list[Distribution]:
        return [
            Distribution(self.host, directory / name)
            for directory in self.import_path
            for name in list_directory(directory)
            if name.endswith((".dist-info", ".egg-info", ".egg")) and not name.startswith("~")
        ]

    @cached_property
    def packages(self) -> dict[str, Distribution]:
        """The first distribution of each name on `import_path`."""
        packages: dict[str, Distribution] = {}
        for distribution in self.distributions:
            packages.setdefault(distribution.name, distribution)
        return packages

    @cached_property
    def conda_packages(self) -> dict[str, str]:
        records = (name.rsplit("-", 2) for name in list_directory(self.prefix / "conda-meta"))
        return {canonicalize_name(record[0]): record[1] for record in records if len(record) == 3}

    @cached_property
    def modules(self) -> set[str]:
        return {
            name.partition(".")[0] for path in self.import_path for name in list_directory(path)
        }


def is_environment(prefix: Path) -> bool:
    return (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir()


def find_executable(prefix: Path) -> Path:
    is_windows = os.name == "nt"
    names = ("Scripts/python.exe", "python.exe") if is_windows else ("bin/python", "bin/python3")
    return next((prefix / name for name in names if (prefix / name).exists()), prefix / names[0])


def read_shebang_interpreter(host: Host, script: str | Path) -> Path | None:
    match = _SHEBANG.search(host.read_text(script, 1000) or "")
    return Path(match[1] or match[2]) if match else None


def read_environment(host: Host, prefix: Path) -> Environment:
    """Read the environment at `prefix` without running it. The result is cached on `host`."""
    return host.run_once(("python", prefix), lambda: _load_environment(host, prefix)).result()


def inspect_interpreter(host: Host, executable: Path) -> Environment | None:
    """`executable` must be on PATH. It is run only if no file identifies its environment."""
    for prefix in (executable.parent.parent, executable.parent):
        if is_environment(prefix):
            return read_environment(host, prefix)
    if match := re.fullmatch(r"python(2\.\d)", executable.resolve().name):  # Python 2 has no -I
        return Environment(host, executable.resolve().parent.parent, executable, match[1], [])
    try:
        output = host.start_probe(str(executable), "-I", "-S", "-c", _PROBE_SCRIPT).result()
        probe = get_mapping(json.loads(output or ""))
    except ValueError:
        return None
    if is_environment(prefix := Path(str(probe.get("program"))).parent.parent):
        return read_environment(host, prefix)  # `executable` is a wrapper script
    sites = [Path(site) for site in get_strings(probe.get("sites"))]
    version = _find_version([str(probe.get("version"))])
    return Environment(host, Path(str(probe.get("prefix"))), executable, version, sites)


def _find_version(texts: Iterable[str | None]) -> str:
    return next((match[0] for text in texts if (match := _VERSION.search(text or ""))), "")


def _load_environment(host: Host, prefix: Path) -> Environment:
    text = host.read_text(prefix / "pyvenv.cfg")
    pairs = (line.partition("=") for line in (text or "").split("\n"))
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    sites, venv_config = [*_iter_site_directories(prefix)], None if text is None else settings
    environment = Environment(host, prefix, find_executable(prefix), "", sites, venv_config)
    version_sources = (
        settings.get("version") or settings.get("version_info"),
        environment.conda_packages.get("python"),
        prefix.name if prefix.parent.name == "versions" else "",
        *(site.parent.name for site in sites),
    )
    environment.version = _find_version(version_sources)
    minor = environment.minor_version
    environment.site_directories = [site for site in sites if minor in site.parent.name] or sites
    if settings.get("include-system-site-packages", "").lower() == "true":
        base = Path(settings.get("home", "")).parent
        for site in (*_iter_site_directories(base), *_iter_site_directories(base / "local")):
            if site.parent.name in (f"python{minor}", "python3"):
                environment.site_directories.append(site)
    return environment


def _iter_site_directories(prefix: Path) -> Iterator[Path]:
    libraries = [
        directory / name
        for directory in (prefix / "lib", prefix / "lib64")
        if not directory.is_symlink()
        for name in list_directory(directory)
        if name.startswith(("python", "pypy")) and not (directory / name).is_symlink()
    ]
    for library in (*libraries, prefix / "Lib"):
        yield from filter(Path.is_dir, (library / "site-packages", library / "dist-packages"))


@dataclass(frozen=True)
class PipSetting:
    name: str
    value: str
    """May contain a password, so `__str__` omits it."""
    file: Path | None = None

    def __str__(self) -> str:
        return f"`{self.name}` in `{self.file}`" if self.file else self.name


def read_pip_settings(host: Host, environment: Environment | None) -> dict[str, PipSetting]:
    """Read pip's configuration files and the PIP_* variables, by option name."""
    directories = [
        platformdirs.site_config_path("pip", appauthor=False),
        Path("/etc"),
        Path.home() / ".pip",
        Path.home() / ".config" / "pip",
        platformdirs.user_config_path("pip", appauthor=False, roaming=True),
        *([environment.prefix] if environment else []),
    ]
    files = [
        directory / ("pip.ini" if os.name == "nt" else "pip.conf") for directory in directories
    ]
    if config_file := host.environ.get("PIP_CONFIG_FILE"):
        files = [] if config_file == os.devnull else [*files, Path(config_file)]
    settings: dict[str, PipSetting] = {}
    for file in files:
        parser = configparser.RawConfigParser(strict=False)
        with contextlib.suppress(configparser.Error):
            parser.read_string(host.read_text(file) or "")
        for section in filter(parser.has_section, ("global", "install")):
            for key, value in parser.items(section):
                settings[key.replace("_", "-")] = PipSetting(f"{section}.{key}", value, file)
    for variable, value in host.environ.items():
        if variable.startswith("PIP_"):
            settings[variable[4:].lower().replace("_", "-")] = PipSetting(variable, value)
    return settings
