"""The names that are reachable from the root of a library crate, in each revision."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain

from tree_sitter import Node

from devskills.describe.breaking.comparers.rust.crate import Item, Module
from devskills.describe.breaking.comparers.rust.features import CfgReader
from devskills.describe.breaking.comparers.rust.items import ItemReader
from devskills.describe.breaking.comparers.rust.outline import (
    Use,
    iter_entries,
    parse_outline,
    split_path,
)
from devskills.describe.breaking.comparers.rust.types import (
    Alias,
    RustRules,
    TypeReader,
    list_type_parameters,
)
from devskills.describe.breaking.model import (
    FeatureCondition,
    Member,
    Symbol,
    SymbolPair,
    make_member,
    make_unknown_member,
    make_unknown_symbol,
    match_any_name,
    require_all,
    require_any,
)
from devskills.describe.breaking.packages import Package
from devskills.describe.breaking.report import ApiFinding, Note, SkippedFile
from devskills.describe.breaking.revisions import Revision
from devskills.describe.breaking.syntax import (
    PARSE_ERROR_REASON,
    get_field,
    get_field_text,
    get_text,
    has_parse_errors,
    list_children,
    split_words,
)
from devskills.formats.documents import get_mapping, get_string
from devskills.formats.manifests import Manifest
from devskills.git_paths import join_path
from devskills.text import get_parent_directory

_REEXPORT = re.compile(rb"\bpub\s+(?:use|mod)\b")
_ALIAS = re.compile(
    rb"^(?:pub(?:\([^)]*\))? )?(?:type|(?:struct|enum|trait)(?= \w+<[^>]*=)) (\w+)"
    rb"|\w as ([A-Z]\w*)[,;}]",
    re.MULTILINE,
)
_DECLARED_TYPE = re.compile(rb"\bpub (?:struct|enum|union) (\w+)")


class CrateSurface:
    def __init__(self, revision: Revision, root: str, paths: Sequence[str], cfg: CfgReader) -> None:
        self._revision = revision
        self._cfg = cfg
        self._changed_paths = frozenset(paths)
        self.root = Module(revision, root, get_parent_directory(root), None, None)
        files = (self.root.find_by_path(path) for path in paths if path in revision.files)
        self.changed_modules = [
            module for file in files if file for module in file.iter_inline_modules()
        ]
        self.impl_targets: set[str] = set()
        """The types that have an `impl` in a changed file, in either revision."""
        self.changed_macro_words: set[str] = set()
        """The words in new and edited macros, which may generate a missing `impl`."""
        self.added_macro_words: set[str] = set()
        """The words that occur in macros more often than at the base: possible generated names."""
        self._items = ItemReader(
            self.changed_modules, lambda name: name in self.changed_macro_words, self._is_alias, cfg
        )
        self.get_symbol = cache(self._read_module)
        self.find_alias = cache(self._find_alias)
        self._is_unaffected = cache(self._check_unaffected)

    def find_impl_targets(self) -> set[str]:
        impls = (entry.node for module in self.changed_modules for entry in module.outline.impls)
        return {name for node in impls for name in split_path(get_field(node, "type"))[-1:]}

    def list_macro_sources(self) -> list[str]:
        """Return the text of the unexpanded macros and parse errors in the changed files."""
        outlines = [module.outline for module in self.changed_modules]
        nodes = [node for outline in outlines for node in outline.unexpanded]
        bodies = (get_field(impl.node, "body") for outline in outlines for impl in outline.impls)
        nodes += [node for body in bodies for node in list_children(body, "macro_invocation")]
        expanded = [node for outline in outlines for node in outline.expanded.values()]
        texts = [_strip_comments(node) for node in nodes if node not in expanded]
        return texts + self.list_invoked_definitions(texts)

    def list_invoked_definitions(self, macros: Sequence[str]) -> list[str]:
        """Return the expanded macro definitions that the texts `macros` also invoke."""
        invoked = set(re.findall(r"(\w+)!", " ".join(macros)))
        expanded = (module.outline.expanded.items() for module in self.changed_modules)
        return [_strip_comments(node) for name, node in chain(*expanded) if name in invoked]

    def _check_unaffected(self, path: str) -> bool:
        """Return whether the items of `path` are equal in both revisions, without parsing it."""
        source = self._revision.read_file(path)
        if path in self._changed_paths or _REEXPORT.search(source):
            return False
        return self.impl_targets.isdisjoint(map(bytes.decode, _DECLARED_TYPE.findall(source)))

    def _read_module(self, module: Module) -> Symbol:
        symbol = Symbol("module", module.name, module.path, is_incidental=module.is_unstable)
        symbol.load_members = partial(self._load_members, module)
        symbol.member_predicate = partial(self._may_have_dynamic_member, module)
        symbol.load_external_bases = lambda: frozenset(
            "::".join(glob.path)
            for glob in module.outline.globs
            if glob.entry.is_pub and module.resolve_path(glob.path, prefer_module=True) is None
        )
        return symbol

    def _may_have_dynamic_member(self, module: Module, name: str) -> bool:
        identifier = name.rstrip("()!")
        if not module.is_readable:
            return True
        if name[-1] == ")" and identifier in self.get_symbol(module).members:
            return True
        if name[-1] == "!":
            return identifier in module.outline.uses
        is_readable = all(changed.is_readable for changed in self.changed_modules)
        return identifier in self.added_macro_words or not is_readable

    def _load_members(self, module: Module) -> dict[str, Member]:
        outline = module.outline
        members = {}
        glob_conditions: defaultdict[str, list[FeatureCondition]] = defaultdict(list)
        for glob in (glob for glob in outline.globs if glob.entry.is_pub):
            for name, member in self._iter_glob_members(module, glob):
                members[name] = member.limit_visibility(not glob.entry.is_hidden)
                condition = self._cfg.read_item_condition(module, glob.entry)
                glob_conditions[name].append(require_all([member.condition, condition]))
        for name in outline.generated_names:
            members[name] = make_unknown_member(name, module.path)
        for name, uses in outline.uses.items():
            if use := next((candidate for candidate in uses if candidate.entry.is_pub), None):
                read = partial(self._resolve_reexport, module, use)
                members[name] = Member(read, not use.entry.is_hidden)
        for name, declared in outline.items.items():
            if any(entry.is_pub for entry in declared):
                read = partial(self._items.get_symbol, module.get_item(name))
                is_changed = module.path in self._changed_paths or name in self.impl_targets
                fingerprint = None if is_changed else module.path
                members[name] = Member(read, not declared[0].is_hidden, fingerprint)
        for name, entry in outline.modules.items():
            if entry.is_pub:
                if name in members:  # a function may share its name with a module
                    members[f"{name}()"] = members[name]
                read = partial(self._read_target, module.get_child(name))
                members[name] = Member(read, not entry.is_hidden)
        for name, member in members.items():
            conditions = [*glob_conditions[name], *self._list_declared_conditions(module, name)]
            members[name] = member.add_condition(require_any(conditions)) if conditions else member
        members.update(self._iter_exported_macros() if module is self.root else ())
        return {
            name: member.limit_visibility(not name.startswith("__") and not outline.is_hidden)
            for name, member in members.items()
        }

    def _list_declared_conditions(self, module: Module, name: str) -> list[FeatureCondition]:
        declared = [entry for entry in module.outline.list_declarations(name) if entry.is_pub]
        if len(declared) == 1 and declared[0].node.type == "mod_item":
            child = module.get_child(name)
            if child.entry == declared[0] and child.path in self._changed_paths:
                return [self._cfg.read_item_condition(child)]
        return [self._cfg.read_item_condition(module, *declared)] if declared else []

    def _iter_exported_macros(self) -> Iterator[tuple[str, Member]]:
        for module in self.changed_modules:
            for name, entry in module.outline.macros.items():
                yield name, make_member(Symbol("macro", name, module.path), not entry.is_hidden)

    def _iter_glob_members(self, module: Module, glob: Use) -> Iterator[tuple[str, Member]]:
        source = module.resolve_path(glob.path, prefer_module=True)
        if isinstance(source, Module):
            yield from self.get_symbol(source).members.items()
        elif source:
            for variant, _ in iter_entries(get_field(source.entry.node, "body")):
                name = get_field_text(variant, "name")
                yield name, make_unknown_member(name, module.path)

    def _resolve_reexport(self, module: Module, use: Use) -> Symbol:
        parent = module.resolve_parent(use.path)
        is_unaffected = parent is not None and self._is_unaffected(parent.path)
        target = None if is_unaffected else module.resolve_path(use.path)
        if not target or (isinstance(target, Item) and self._is_unaffected(target.module.path)):
            return make_unknown_symbol(use.path[-1], module.path)
        return self._read_target(target)

    def _read_target(self, target: Item | Module) -> Symbol:
        if isinstance(target, Item):
            return self._items.get_symbol(target)
        if self._is_unaffected(target.path):
            return Symbol("module", target.path, target.path, member_predicate=match_any_name)
        return self.get_symbol(target)

    @cached_property
    def _alias_files(self) -> dict[str, str]:
        """The file of each type alias. Reads the whole crate, so only a type mismatch uses it."""
        directory, files = get_parent_directory(self.root.path), self._revision.files
        paths = (path for path in files if path.startswith(directory) and path.endswith(".rs"))
        return {
            (alias or rename).decode(): path
            for path in sorted(paths, key=lambda path: path in self._changed_paths)
            for alias, rename in _ALIAS.findall(self._revision.read_file(path))
        }

    def _is_alias(self, name: str) -> bool:
        alias = self.find_alias(name)
        return bool(alias and alias.key)

    def _find_alias(self, name: str) -> Alias | None:
        path = self._alias_files.get(name)
        outline = self._revision.parse_file(path, parse_outline) if path else None
        if outline is None:
            return None
        for node, _ in outline.items.get(name, ()):
            types = TypeReader(outline, [node], keep_variables=True)
            declared = list_type_parameters(node)
            defaults = (get_field(parameter, "default_type") for parameter in declared)
            target = get_field(node, "type") if node.type == "type_item" else None
            return Alias(
                types.build_key(target) if target else "",
                [get_field_text(parameter, "name") for parameter in declared],
                [types.build_key(default) for default in defaults if default],
            )
        renames = (use for use in outline.uses.get(name, ()) if use.entry.is_pub)
        return next((Alias(use.path[-1]) for use in renames), None)


def iter_crate_pairs(package: Package) -> Iterator[SymbolPair | ApiFinding]:
    base, head = package.revisions.sides
    old_root = _find_crate_root(package.directory, package.old, base)
    new_root = _find_crate_root(package.directory, package.new, head)
    if not old_root or not package.old:
        return
    library = get_mapping(package.old.document, "lib")
    name = get_string(library.get("name")) or (package.old.name or "crate").replace("-", "_")
    if not new_root:
        yield Note(old_root, f"The library `{name}` is no longer in this directory.")
        return
    roots = (get_parent_directory(old_root), get_parent_directory(new_root))
    source_paths = (path for path in package.changed_paths if path.endswith(".rs"))
    paths = [path for path in source_paths if path.startswith(roots)]
    if not paths or library.get("proc-macro") is True:
        return
    old = CrateSurface(base, old_root, paths, CfgReader(package.new, base=package.old))
    new = CrateSurface(head, new_root, paths, CfgReader(package.new))
    for path, _ in _collect_parse_errors(old) ^ _collect_parse_errors(new):
        yield SkippedFile(path, PARSE_ERROR_REASON)
    old.impl_targets = new.impl_targets = old.find_impl_targets() | new.find_impl_targets()
    old_macros, new_macros = old.list_macro_sources(), new.list_macro_sources()
    # A macro that was expanded at the base may generate the same items from another file.
    new_macros += old.list_invoked_definitions(list(set(new_macros) - set(old_macros)))
    new.changed_macro_words = split_words(" ".join(set(new_macros) - set(old_macros)))
    old_counts = Counter(re.findall(r"\w+", " ".join(old_macros)))
    new.added_macro_words = set(Counter(re.findall(r"\w+", " ".join(new_macros))) - old_counts)
    rules = RustRules(lambda alias: new.find_alias(alias) or old.find_alias(alias))
    yield SymbolPair(name, old.get_symbol(old.root), new.get_symbol(new.root), rules=rules)


def _strip_comments(node: Node) -> str:
    return re.sub(r"//.*", "", get_text(node))


def _collect_parse_errors(crate: CrateSurface) -> set[tuple[str, bytes | None]]:
    return {
        (module.path, node.text)
        for module in crate.changed_modules
        for node in module.outline.unexpanded
        if has_parse_errors(node, ("block", "token_tree"))
    }


def _find_crate_root(directory: str, manifest: Manifest | None, revision: Revision) -> str | None:
    declared = get_string(get_mapping(manifest.document, "lib").get("path")) if manifest else None
    path = join_path(directory, (declared or "src/lib.rs").removeprefix("./"))
    return path if path in revision.files else None
