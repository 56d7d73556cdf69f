"""The module tree of a crate, and path resolution in it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

from devskills.describe.breaking.comparers.rust.outline import (
    Entry,
    Outline,
    build_outline,
    parse_outline,
)
from devskills.describe.breaking.revisions import Revision
from devskills.describe.breaking.syntax import get_field, get_field_text
from devskills.git_paths import get_relative_path, join_path
from devskills.text import get_parent_directory

_PATH_ATTRIBUTE = re.compile(r'#\[path="([^"]+)"')


@dataclass(eq=False)
class Item:
    name: str
    entry: Entry
    module: Module


class Module:
    def __init__(
        self,
        revision: Revision,
        path: str,
        directory: str,
        parent: Module | None,
        entry: Entry | None,
    ) -> None:
        """`directory` contains the files of the submodules, and `entry` is the `mod` item."""
        self.path = path
        self.parent = parent
        self.entry = entry
        self.name = get_field_text(entry.node, "name").removeprefix("r#") if entry else "crate"
        self.root: Module = parent.root if parent else self
        is_unstable = parent and entry and (parent.is_unstable or entry.is_unstable)
        self.is_unstable: bool = bool(is_unstable)
        self._revision = revision
        self._directory = directory
        self._body = get_field(entry.node, "body") if entry else None
        self._resolving: set[str] = set()
        self.get_child = cache(self._load_child)
        self.get_item = cache(lambda name: Item(name, self.outline.items[name][0], self))

    @cached_property
    def _parsed(self) -> Outline | None:
        if self._body:
            return build_outline(self._body)
        return self._revision.parse_file(self.path, parse_outline)

    @property
    def is_readable(self) -> bool:
        return self._parsed is not None

    @cached_property
    def outline(self) -> Outline:
        return self._parsed or Outline()

    def _load_child(self, name: str) -> Module:
        entry, directory = self.outline.modules[name], join_path(self._directory, name)
        if get_field(entry.node, "body"):
            return Module(self._revision, self.path, directory, self, entry)
        path = f"{directory}.rs"
        if path not in self._revision.files:
            path = f"{directory}/mod.rs"
        if match := _PATH_ATTRIBUTE.search(entry.attributes):
            path = posixpath.normpath(join_path(get_parent_directory(self.path), match[1]))
            directory = get_parent_directory(path)
        return Module(self._revision, path, directory, self, entry)

    def find_by_path(self, path: str) -> Module | None:
        """Return this module or the descendant that the file `path` defines."""
        module = self
        stem = get_relative_path(path, self._directory).removesuffix(".rs").removesuffix("/mod")
        for segment in stem.split("/") if path != self.path else ():
            if segment not in module.outline.modules:
                return None
            module = module.get_child(segment)
        return module

    def iter_inline_modules(self) -> Iterator[Module]:
        yield self
        for name, entry in self.outline.modules.items():
            if get_field(entry.node, "body"):
                yield from self.get_child(name).iter_inline_modules()

    def resolve_path(
        self, path: Sequence[str], prefer_module: bool = False
    ) -> Item | Module | None:
        """Return None if `path` is outside the crate or unresolved."""
        if not path:
            return None
        if len(path) == 1:
            return self._resolve_name(path[0], prefer_module)
        parent = self.resolve_parent(path)
        return parent._resolve_name(path[-1], prefer_module) if parent else None

    def resolve_parent(self, path: Sequence[str]) -> Module | None:
        """Return the module that contains the last segment of `path`."""
        parent = self.resolve_path(path[:-1], prefer_module=True)
        if parent is None and path[0] in self.root.outline.modules and self is not self.root:
            # In the 2015 edition, imports start at the root.
            parent = self.root.resolve_path(path[:-1], prefer_module=True)
        return parent if isinstance(parent, Module) else None

    def _resolve_name(self, name: str, prefer_module: bool) -> Item | Module | None:
        if name in ("crate", "self", "super"):
            return {"crate": self.root, "self": self, "super": self.parent}[name]
        outline = self.outline
        if name in outline.modules and prefer_module:
            return self.get_child(name)
        if name in outline.items:
            return self.get_item(name)
        target = None
        if name not in self._resolving:
            self._resolving.add(name)
            target = self._resolve_import(name, prefer_module)
            self._resolving.discard(name)
        return target or (self.get_child(name) if name in outline.modules else None)

    def _resolve_import(self, name: str, prefer_module: bool) -> Item | Module | None:
        if uses := self.outline.uses.get(name):
            return self.resolve_path(uses[0].path, prefer_module)
        if name in self.outline.modules:
            return None
        for glob in self.outline.globs:
            source = self.resolve_path(glob.path, prefer_module=True)
            if isinstance(source, Module) and (target := source._resolve_name(name, prefer_module)):
                return target
        return None


def is_nameable(item: Item) -> bool:
    """Return whether other crates can name `item`, through `pub` modules or a re-export."""
    if not item.entry.is_pub or item.entry.is_hidden:
        return False
    module, is_visible = item.module, True
    while module.parent and module.entry:
        is_public = module.entry.is_pub and not module.entry.is_hidden
        outline = module.parent.outline
        uses = (use for use in chain(*outline.uses.values()) if use.path[-1] == item.name)
        is_reexported = any(use.entry.is_pub for use in (*uses, *outline.globs))
        module, is_visible = module.parent, (is_visible and is_public) or is_reexported
    return is_visible
