"""The repository's Python modules and their imports, read without running any code."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.toolchains.python.config import ProjectConfig
from devskills.reports.model import Location
from devskills.text import get_parent_directory

_MAX_VISITED_FILES = 150
_TRIPLE_QUOTED_STRING = re.compile(r'"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'')
# An import without indentation is unconditional.
_IMPORT = re.compile(r"^(?:from +([\w.]+) +import +\(?\s*([\w, ]*)|import +([\w., ]+))", re.M)
_ENTRY_POINT = re.compile(r"(?:main|app|manage|run|server|wsgi|asgi|bot|cli|api|__main__)\.py")


class SourceIndex:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.paths = {path for path in host.files if path.endswith(".py")}

    @cached_property
    def names_by_directory(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for path in sorted(self.paths):
            directory, _, name = path.rpartition("/")
            names.setdefault(directory, []).append(name)
        return names

    @cached_property
    def module_paths(self) -> dict[str, str]:
        """The shallowest path for each name that could be a module or a package."""
        paths: dict[str, str] = {}
        for directory in sorted(self.names_by_directory, key=lambda path: path.count("/")):
            parts = directory.split("/")
            for depth, part in enumerate(parts):
                paths.setdefault(part, "/".join(parts[: depth + 1]))
            for name in self.names_by_directory[directory]:
                paths.setdefault(name[:-3], f"{directory}/{name}".lstrip("/"))
        return paths

    def list_modules(self, directory: str) -> dict[str, str]:
        """Map the modules in `directory` to their paths, omitting namespace packages."""
        names = self.names_by_directory.get(directory, ())
        modules = {name[:-3]: join_path(directory, name) for name in names}
        for package in self._packages_by_parent.get(directory, ()):
            modules[package.rpartition("/")[2]] = f"{package}/__init__.py"
        return modules

    def iter_imports(self, path: str) -> Iterator[tuple[str, list[str], int]]:
        """Yield the module, the imported names and the line number of each import in `path`."""
        text = self._host.read_text(path) or ""
        text = _TRIPLE_QUOTED_STRING.sub(lambda match: "\n" * match[0].count("\n"), text)
        for match in _IMPORT.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            clauses = (match[2] or match[3] or "").split(",")
            names = [clause.split()[0] for clause in clauses if clause.strip()]
            if match[1]:
                yield match[1], names, line
            else:
                yield from ((name, [], line) for name in names)

    def find_external_imports(self, config: ProjectConfig) -> dict[str, Location]:
        """Find the modules outside the repository that the entry points always import."""
        queue = self._list_entry_points(config)
        locations: dict[str, Location] = {}
        for path in queue:
            for module, names, line in self.iter_imports(path):
                files = self._iter_module_files(module, names, path, config.source_roots)
                unvisited = [file for file in files if file not in queue]
                queue += unvisited[: max(_MAX_VISITED_FILES - len(queue), 0)]
                if (top_module := module.partition(".")[0]) and top_module not in self.module_paths:
                    locations.setdefault(top_module, Location(path, line))
        return locations

    def _list_entry_points(self, config: ProjectConfig) -> list[str]:
        package, roots = config.module_name if config.is_package else "", config.source_roots
        directories = [*roots, *(join_path(root, package or "app") for root in roots)]
        paths = [
            join_path(directory, name)
            for directory in directories
            if not package or directory not in roots
            for name in self.names_by_directory.get(directory, ())
            if _ENTRY_POINT.fullmatch(name) or (name == "__init__.py" and directory not in roots)
        ]
        if not package and len(scripts := self.names_by_directory.get(config.directory, [])) == 1:
            paths += [config.join_path(name) for name in scripts if name != "setup.py"]
        return paths

    def _iter_module_files(
        self, module: str, names: list[str], importer: str, roots: Sequence[str]
    ) -> Iterator[str]:
        parts = [part for part in module.split(".") if part]
        if level := len(module) - len(module.lstrip(".")):
            roots = ["/".join(importer.split("/")[:-level])]
        stems = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        stems += ["/".join([*parts, name]) for name in names]
        for root, stem, suffix in product(roots, stems, (".py", "/__init__.py")):
            if (path := join_path(root, stem + suffix)) in self.paths:
                yield path

    @cached_property
    def _packages_by_parent(self) -> dict[str, list[str]]:
        packages: dict[str, list[str]] = {}
        for directory, names in self.names_by_directory.items():
            if directory and "__init__.py" in names:
                packages.setdefault(get_parent_directory(directory), []).append(directory)
        return packages


def load_source_index(host: Host) -> SourceIndex:
    return host.run_once("python sources", lambda: SourceIndex(host)).result()
