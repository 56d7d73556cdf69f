"""Python: the names that can be imported from a distribution."""

import re
from collections.abc import Iterator

from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.packages import (
    CONTAINER_FILES,
    DEPLOYMENT_FILES,
    Language,
    Package,
    PackageRole,
)
from devskills.describe.breaking.report import ApiFinding
from devskills.describe.breaking.revisions import Revision
from devskills.describe.file_kinds import is_shipped
from devskills.formats.manifests import normalize_name
from devskills.git_paths import get_basename, join_path
from devskills.text import get_parent_directory
lazy from devskills.describe.breaking.comparers.python.library import iter_module_pairs

_SERVERS = frozenset({"uvicorn", "gunicorn", "hypercorn", "daphne", "waitress", "uwsgi"})
_FRAMEWORKS = frozenset(
    {"fastapi", "flask", "django", "litestar", "starlette", "sanic", "quart", "celery", "streamlit"}
)
_APP_FILES = ("main.py", "app.py", "server.py", "api.py", "wsgi.py", "asgi.py", "__init__.py")
_APP_CREATION = (
    rb"^\w+(?:: *[\w.]+)? *= *(?:\w+\.)?"
    rb"(?:FastAPI|Flask|Litestar|Starlette|Sanic|Quart|create_app|get_[aw]sgi_application)\("
    rb"|^def create_app\("
)
_EXPORT = rb"^(?:from (?!__future__|importlib|\S*version)|def |class )"
_COMMAND_MODULE = r"\b_*(?:cli|main|app|console|cmd|commands?|run)_*\b"


class Python(Language):
    suffixes = frozenset({".py", ".pyi"})
    manifest_names = ("pyproject.toml", "setup.cfg", "setup.py")

    def classify_package(self, package: Package) -> PackageRole:
        manifest, files = package.manifest, package.revision.files
        if manifest.is_private or not (manifest.name or package.has_file("setup.py")):
            return PackageRole.APPLICATION
        if any("Libraries" in classifier for classifier in manifest.classifiers):
            return PackageRole.LIBRARY
        roots = [package.directory, join_path(package.directory, "src")]
        top_packages = [
            path
            for path in package.revision.directories
            if path and get_parent_directory(path) in roots and is_shipped(get_basename(path))
        ]
        is_typed = any(join_path(path, "py.typed") in files for path in top_packages)
        init_paths = (join_path(path, "__init__.py") for path in top_packages)
        has_exports = any(package.search_file(path, _EXPORT) for path in init_paths)
        dependencies = {item.name for item in manifest.dependencies if not item.is_development}
        may_be_server = bool(dependencies & _FRAMEWORKS) or not dependencies
        app_paths = (join_path(path, name) for path in roots + top_packages for name in _APP_FILES)
        if may_be_server and any(package.search_file(path, _APP_CREATION) for path in app_paths):
            return PackageRole.UNCLEAR if is_typed and has_exports else PackageRole.APPLICATION
        if is_typed or has_exports:
            return PackageRole.LIBRARY
        is_service = package.has_file(*CONTAINER_FILES) and dependencies & (_FRAMEWORKS | _SERVERS)
        is_plugin = any(name.startswith("Framework ::") for name in manifest.classifiers)
        if (is_service or package.has_file(*DEPLOYMENT_FILES)) and not is_plugin:
            return PackageRole.APPLICATION
        is_tool = any(re.search(_COMMAND_MODULE, target) for target in manifest.commands.values())
        return PackageRole.APPLICATION if is_tool else PackageRole.LIBRARY

    def is_package_root(self, revision: Revision, manifest_path: str) -> bool:
        # Next to `__init__.py`, `setup.py` is an ordinary module.
        init_path = join_path(get_parent_directory(manifest_path), "__init__.py")
        return manifest_path.endswith("pyproject.toml") or init_path not in revision.files

    def normalize_package_name(self, name: str) -> str:
        return normalize_name(name)

    def iter_symbol_pairs(self, package: Package) -> Iterator[SymbolPair | ApiFinding]:
        return iter_module_pairs(package)
