"""The schemas and loaders of `codes.toml` and `packages.toml`, whose comments describe the keys."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypedDict

SIGNATURES_PATH = Path(__file__).with_name("signatures.toml")


@dataclass(frozen=True)
class CodeDefinition:
    severity: Literal["error", "warning"] = "error"
    explains: Sequence[str] = ()
    log_pattern: str = ""
    is_from_log: bool = False


class ModuleCollision(TypedDict):
    module: str
    expected: str


class RemovedModule(TypedDict):
    minor: int
    backport: str


class FeatureError(TypedDict):
    minor: int
    pattern: str


class Incompatibility(TypedDict):
    dependent: str
    first_version: str
    fixed_version: str
    dependency: str
    breaking_version: str
    reason: str


@dataclass(frozen=True)
class PackageData:
    generic_modules: Sequence[str]
    preloaded_modules: Sequence[str]
    common_stdlib_modules: Sequence[str]
    installable_module_names: Sequence[str]
    distributions: Mapping[str, str]
    module_collisions: Mapping[str, ModuleCollision]
    removed_modules: Mapping[str, RemovedModule]
    added_modules: Mapping[str, int]
    optional_modules: Mapping[str, str]
    first_wheels: Mapping[str, Mapping[str, str]]
    platforms: Mapping[str, Sequence[str]]
    pytest_plugins: Mapping[str, str]
    added_features: Sequence[FeatureError]
    removed_features: Sequence[FeatureError]
    incompatibilities: Sequence[Incompatibility]


@cache
def load_code_table() -> Mapping[str, CodeDefinition]:
    return {code: CodeDefinition(**fields) for code, fields in _read_table("codes.toml").items()}


@cache
def load_package_data() -> PackageData:
    return PackageData(**_read_table("packages.toml"))


def _read_table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))
