"""TypeScript and JavaScript: what the entry points of an npm package export."""

from collections.abc import Iterator

from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.packages import DEPLOYMENT_FILES, Language, Package, PackageRole
from devskills.describe.breaking.report import ApiFinding
lazy from devskills.describe.breaking.comparers.typescript.library import iter_entry_point_pairs

_PUBLISHING_FIELDS = {"files", "publishConfig", "peerDependencies"}


class TypeScript(Language):
    suffixes = frozenset({".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs"})
    manifest_names = ("package.json",)

    def classify_package(self, package: Package) -> PackageRole:
        manifest = package.manifest
        fields = manifest.document.keys()
        has_entries = bool(fields & {"exports", "types", "typings", "module"})
        if manifest.is_private:
            # Some projects mark the root as private, and publish a copy from `dist`.
            is_copied = not package.directory and has_entries and fields & _PUBLISHING_FIELDS
            return PackageRole.LIBRARY if is_copied else PackageRole.APPLICATION
        if not manifest.name or "engines.vscode" in manifest.runtimes:
            return PackageRole.APPLICATION
        if has_entries or manifest.peer_dependencies:
            return PackageRole.LIBRARY
        main = str(manifest.document.get("main")).removeprefix("./")
        is_command = any(main == path.removeprefix("./") for path in manifest.commands.values())
        is_service = "start" in manifest.scripts or package.has_file(*DEPLOYMENT_FILES)
        is_application = is_command or (is_service and "files" not in fields)
        return PackageRole.APPLICATION if is_application else PackageRole.LIBRARY

    def iter_symbol_pairs(self, package: Package) -> Iterator[SymbolPair | ApiFinding]:
        return iter_entry_point_pairs(package)
