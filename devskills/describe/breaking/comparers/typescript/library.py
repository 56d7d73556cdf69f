"""Pairs the entry points of an npm package between two revisions."""

from collections.abc import Iterator
from itertools import chain

from devskills.describe.breaking.comparers.typescript.entry_points import EntryPoints
from devskills.describe.breaking.comparers.typescript.impact import ChangeImpact
from devskills.describe.breaking.comparers.typescript.modules import ModuleIndex
from devskills.describe.breaking.model import Symbol, SymbolPair
from devskills.describe.breaking.packages import Package
from devskills.describe.breaking.report import ApiFinding, LocatedChange, Note
from devskills.describe.file_kinds import FileKind, classify_file
from devskills.git_paths import get_basename, get_relative_path
from devskills.text import compile_lazily, get_parent_directory

_INTERNAL = compile_lazily(r"/(?:_|internals?\b|unsafe/)")
_UNSHIPPED = (FileKind.TEST, FileKind.EXAMPLE, FileKind.DOCS, FileKind.GENERATED, FileKind.CI)


def iter_entry_point_pairs(package: Package) -> Iterator[SymbolPair | ApiFinding]:
    paths = [
        path
        for path in package.changed_paths
        if classify_file(get_relative_path(path, package.directory)) not in _UNSHIPPED
    ]
    if paths and package.old and package.new:
        before = EntryPoints(package.revisions.base, package.directory, package.old)
        after = EntryPoints(package.revisions.head, package.directory, package.new)
        yield from _match_entry_points(package, before, after, paths)
    elif paths and package.old:
        yield Note(paths[0], f"The package `{package.old.name}` is no longer in this directory.")


def _match_entry_points(
    package: Package, before: EntryPoints, after: EntryPoints, paths: list[str]
) -> Iterator[SymbolPair | ApiFinding]:
    revisions, directory = package.revisions, package.directory
    old_entries = {subpath: before.list_files(subpath) for subpath in before.iter_subpaths()}
    new_entries = {subpath: after.list_files(subpath) for subpath in after.iter_subpaths()}
    entry_files = list(chain(*old_entries.values(), *new_entries.values()))
    impact = ChangeImpact(_filter_source_paths(entry_files, paths, directory), directory, revisions)
    base, head = (ModuleIndex(revision, directory, impact) for revision in revisions.sides)
    manifest = package.manifest_paths[0]
    if after.is_encapsulated and not before.is_encapsulated:
        yield Note(manifest, "With the new `exports`, files that it omits cannot be imported.")
    for subpath in sorted(key for key in old_entries | new_entries if not _INTERNAL.search(key)):
        subject = f"{package.manifest.name}{subpath[1:]}"
        is_incidental = before.is_incidental(subpath)
        entry = Symbol("entry point", subject, manifest)
        old_files = old_entries.get(subpath) or before.list_files(subpath)
        new_files = new_entries.get(subpath) or after.list_files(subpath)
        if subpath not in new_entries and not new_files:
            matches_pattern = after.is_declared(subpath) and before.is_listed(subpath)
            if after.is_encapsulated and not matches_pattern:
                yield SymbolPair(subject, entry, None, is_incidental)
        elif subpath not in old_entries and not old_files:
            yield SymbolPair(subject, None, entry, is_incidental)
        elif old_files and not new_files:
            yield Note(old_files[0], f"The source of `{subject}` can no longer be found.")
        commonjs_files = before.list_commonjs_files(subpath), after.list_commonjs_files(subpath)
        for files in ((old_files, new_files), commonjs_files):
            for old_file, new_file in _iter_comparable_files(*files, impact):
                old, new = base.load_module(old_file), head.load_module(new_file)
                if change := old.collapse_instance_removal(new):
                    change = change._replace(is_proven=not is_incidental)
                    yield LocatedChange(subject, old_file, change)
                yield SymbolPair(subject, old, new, is_incidental)


def _filter_source_paths(entry_files: list[str], changed: list[str], directory: str) -> list[str]:
    """Keep the `changed` code in the top-level directories that contain `entry_files`."""
    parents = (get_parent_directory(get_relative_path(path, directory)) for path in entry_files)
    source_roots = {parent.partition("/")[0] for parent in parents} | {"src", "source", "lib"}
    code_paths = (path for path in changed if get_basename(path) != "package.json")
    return [
        path
        for path in code_paths
        if "" in source_roots
        or get_parent_directory(path) == directory
        or get_relative_path(path, directory).partition("/")[0] in source_roots
    ]


def _iter_comparable_files(
    old: list[str], new: list[str], impact: ChangeImpact
) -> Iterator[tuple[str, str]]:
    for old_file, new_file in zip(old, new, strict=False):
        # Comparing TypeScript with JavaScript would report every type as removed.
        is_comparable = old_file.endswith("js") or not new_file.endswith("js")
        if is_comparable and (old_file != new_file or not impact.is_unaffected(new_file)):
            yield old_file, new_file
