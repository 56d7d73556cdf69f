"""The operating system's packages, from `packages.toml`."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib

from devskills.diagnose.host import Host
from devskills.reports.model import Fix, FixStep


class SystemPackage(NamedTuple):
    pattern: str
    """Matches the name of a file or a tool that the package provides."""
    purpose: str
    apt: str
    dnf: str
    brew: str = ""


@cache
def load_package_tables() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("packages.toml").read_text("utf-8"))


def find_system_package(text: str) -> SystemPackage | None:
    packages = (SystemPackage(**entry) for entry in load_package_tables()["package"])
    return next((package for package in packages if re.search(package.pattern, text)), None)


def build_package_fix(host: Host, package: SystemPackage | None, fallback: str) -> Fix:
    """`fallback` names what to install when `package` is None."""
    name = package.purpose if package else fallback
    summary = f"Install {name} with the system's package manager."
    if not package:
        return Fix(summary)
    for manager, names in ("apt-get", package.apt), ("dnf", package.dnf), ("brew", package.brew):
        if names and host.find_program(manager):
            return host.build_fix(summary, build_install_step(host, manager, *names.split()))
    return Fix(f"{summary} On Debian: {package.apt}.")


def build_install_step(host: Host, manager: str, *packages: str) -> FixStep:
    sudo = ["sudo"] if manager != "brew" and host.find_program("sudo") else []
    return FixStep([*sudo, manager, "install", *packages], host.start_directory)
