"""Selects the public modules that a change can affect."""

import re
from collections.abc import Iterator
from itertools import chain

from devskills.describe.breaking.comparers.python.modules import Module, ModuleIndex
from devskills.describe.breaking.comparers.python.outline import (
    list_top_level_headers,
    strip_function_bodies,
)
from devskills.describe.breaking.model import SymbolPair
from devskills.describe.breaking.packages import Package
from devskills.describe.file_kinds import is_shipped
from devskills.git_paths import get_basename, get_relative_path, iter_ancestors, join_path
from devskills.text import get_parent_directory

_SOURCE_ROOTS = ("src", "lib", "python")
_NOT_PACKAGES = frozenset({"scripts", "tools", "bin", "tasks", "build", "hooks", "ci", "extra"})
_INTERNAL = re.compile(r"_.*|internals?|migrations|vendor(?:ed)?")
_TEST_FILE = re.compile(r"(?:^|/)(?:tests(?:/|\.py)|test_[^/]*$|conftest\.py)|_test\.py$")


def iter_module_pairs(package: Package) -> Iterator[SymbolPair]:
    revisions, paths = package.revisions, package.changed_paths
    locations = {path: location for path in paths if (location := _locate_module(path, package))}
    roots = sorted({root for root, _ in locations.values()})
    old, new = (ModuleIndex(revision, roots) for revision in revisions.sides)
    names: set[str] = set()
    parsers = (list_top_level_headers, strip_function_bodies)
    for path in chain.from_iterable(revisions.iter_batches([*locations])):
        if all(revisions.is_parsed_equal(path, parser) for parser in parsers):
            continue
        root, name = locations[path]
        names.update([name] if _is_public(name) else _iter_reexporting_modules(path, root, package))
    for name in sorted(names, key=lambda name: (name.count("."), name)):
        before, after = old.find_module(name), new.find_module(name)
        parent = name.rpartition(".")[0]
        if before and after:
            if before.scope and after.scope:
                yield SymbolPair(name, before, after)
                for origin in _iter_origin_modules(before, after, package):
                    yield SymbolPair(origin, old.find_module(origin), new.find_module(origin))
            continue
        # For an added or removed package, only the outermost module is reported.
        present, absent = (old, new) if before else (new, old)
        is_outermost = not parent or not present.find_module(parent) or absent.find_module(parent)
        if is_outermost and not absent.is_namespace(name):
            yield SymbolPair(name, before, after)


def _iter_origin_modules(old: Module, new: Module, package: Package) -> Iterator[str]:
    """Yield the unchanged public modules that declare a name that `new` no longer re-exports."""
    removed = (member for name, member in old.members.items() if name not in new.members)
    paths = {member.symbol.path for member in removed if member.public}
    for path in sorted(paths - package.revisions.changed_paths):
        location = _locate_module(path, package)
        if location and _is_public(name := location[1]):
            yield name


def _locate_module(path: str, package: Package) -> tuple[str, str] | None:
    """Return the import root and module name of `path`, or None if it is not distributed."""
    if not path.endswith((".py", ".pyi")):
        return None
    relative_path = get_relative_path(path, package.directory)
    sides = package.revisions.sides
    # `django.test` is public, but a `test` directory that contains tests is not.
    names = [relative_path]
    if "/test/" in f"/{relative_path}":
        names += map(get_basename, package.revision.directories.get(get_parent_directory(path), ()))
    if any(map(_TEST_FILE.search, names)):
        return None

    def is_package(directory: str) -> bool:
        return any(join_path(directory, "__init__.py") in revision.files for revision in sides)

    top_directory = join_path(package.directory, relative_path.partition("/")[0])
    has_source_root = get_basename(top_directory) in _SOURCE_ROOTS and not is_package(top_directory)
    root = top_directory if has_source_root else package.directory
    name = _get_module_name(path, root)
    top_package = name.partition(".")[0]
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    project = re.sub(r"[-.]", "_", package.manifest.name or "").lower()
    if top_package.lower() in (project, *project.split("_")):
        return root, name
    if not is_shipped(top_package) or top_package in _NOT_PACKAGES:
        return None
    parents = (parent for parent in iter_ancestors(path) if len(parent) > len(root))
    is_packaged = any(map(is_package, parents))
    is_included = has_source_root or (is_packaged and _is_included(top_package, project, package))
    return (root, name) if is_included else None


def _is_included(top_package: str, project: str, package: Package) -> bool:
    """If a package is named `project`, any other is distributed only if a manifest lists it."""
    if not package.has_file(f"{project}/__init__.py", f"src/{project}/__init__.py"):
        return True
    pattern = rf"""(?:packages|include)\W[^\]]*?["']{top_package}[*"']""".encode()
    return any(package.search_file(path, pattern) for path in package.manifest_paths)


def _get_module_name(path: str, root: str) -> str:
    stem = get_relative_path(path, root).rpartition(".")[0]
    return stem.removesuffix("/__init__").replace("/", ".")


def _is_public(module: str) -> bool:
    return not any(_INTERNAL.fullmatch(part) for part in module.split("."))


def _iter_reexporting_modules(path: str, root: str, package: Package) -> Iterator[str]:
    """Yield the public ancestors and siblings that may re-export from the private `path`."""
    parts = _get_module_name(path, root).split(".")
    private = next(part for part in parts if _INTERNAL.fullmatch(part))
    import_pattern = re.compile(rf"(?:from|import) [\w.]*\b{private}\b".encode())
    head = package.revisions.head
    parent_directory = join_path(root, "/".join(parts[: parts.index(private)]))
    for directory in (parent_directory, *iter_ancestors(parent_directory)):
        if len(directory) <= len(root):
            break
        yield _get_module_name(join_path(directory, "__init__.py"), root)
    siblings = {
        sibling: name
        for sibling in head.directories.get(parent_directory, ())
        if sibling.endswith(".py")
        and get_parent_directory(sibling) != root
        and _is_public(name := _get_module_name(sibling, root))
    }
    package.revisions.prefetch_files(siblings)
    for sibling, name in siblings.items():
        if import_pattern.search(head.read_file(sibling)):
            yield name
