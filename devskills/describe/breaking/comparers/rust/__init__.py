"""Rust: the public items of a library crate."""

from collections.abc import Iterator

from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.packages import Language, Package, PackageRole
from devskills.describe.breaking.report import ApiFinding
from devskills.formats.documents import get_list, get_mapping
lazy from devskills.describe.breaking.comparers.rust.library import iter_crate_pairs


class Rust(Language):
    suffixes = frozenset({".rs"})
    manifest_names = ("Cargo.toml",)
    separator = "::"

    def classify_package(self, package: Package) -> PackageRole:
        document, has_main = package.manifest.document, package.has_file("src/main.rs")
        metadata = get_mapping(document, "package")
        # Some published crates set `publish = false` between releases, but keep their metadata.
        is_listed = isinstance(metadata.get("description"), str) and any(
            isinstance(metadata.get(key), str | list) for key in ("documentation", "categories")
        )
        if package.manifest.is_private and (has_main or not is_listed):
            return PackageRole.APPLICATION
        binaries = get_list(document.get("bin"))
        is_optional = any("required-features" in get_mapping(binary) for binary in binaries)
        if not has_main or is_optional or "docs" in get_mapping(metadata, "metadata"):
            return PackageRole.LIBRARY
        # crates.io rejects a crate without a description.
        has_library = package.has_file("src/lib.rs") or "lib" in document
        is_importable = "description" in metadata and has_library
        return PackageRole.UNCLEAR if is_importable else PackageRole.APPLICATION

    def iter_symbol_pairs(self, package: Package) -> Iterator[SymbolPair | ApiFinding]:
        return iter_crate_pairs(package)
