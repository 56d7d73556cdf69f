"""Converts the modules of an npm package to symbols, and resolves imports and re-exports."""

import re
from dataclasses import replace
from functools import cache, cached_property, partial

from devskills.describe.breaking.comparers.typescript.declarations import DeclarationReader
from devskills.describe.breaking.comparers.typescript.entry_points import resolve_import
from devskills.describe.breaking.comparers.typescript.impact import ChangeImpact
from devskills.describe.breaking.comparers.typescript.outline import (
    NAMESPACES,
    WILDCARD,
    ImportedName,
    Outline,
    Target,
    build_outline,
    parse_outline,
)
from devskills.describe.breaking.model import (
    UNKNOWN,
    ApiChange,
    Member,
    Symbol,
    make_unknown_symbol,
)
from devskills.describe.breaking.revisions import Revision
from devskills.describe.breaking.syntax import get_field

_VALUE_KINDS = ("class", "enum", "function", "constant")
_TYPE_ONLY = {"type": ApiChange("it is now exported only as a type", "Stop using it as a value.")}


class ModuleIndex:
    """The modules of one revision of a package."""

    def __init__(self, revision: Revision, directory: str, impact: ChangeImpact) -> None:
        self.revision = revision
        self.impact = impact
        self._directory = directory
        self.load_module = cache(lambda path: Module(self, path))

    def find_module(self, specifier: str, importer: str) -> Module | None:
        path = resolve_import(self.revision, self._directory, specifier, importer)
        return self.load_module(path) if path else None


class Module(Symbol):
    def __init__(
        self,
        modules: ModuleIndex,
        path: str,
        body: Outline | None = None,
        outer: Module | None = None,
    ) -> None:
        """For a namespace, `body` is its outline and `outer` the enclosing module."""
        super().__init__("namespace" if outer else "module", path, path)
        self.load_members = self._load_members
        self.member_predicate = self._may_have_dynamic_member
        self.load_external_bases = self._load_external_bases
        self.partial_types = modules.impact.partial_types
        self.changed_types = modules.impact.changed_types
        self._modules = modules
        self._body = body
        self._outer = outer
        self._declarations = DeclarationReader(self)
        self._locals: dict[str, Symbol] = {}
        self._exports: dict[str, Symbol] = {}

    @cached_property
    def outline(self) -> Outline:
        parsed = self._body or self._modules.revision.parse_file(self.path, parse_outline)
        self._modules.impact.report_parse_errors(self.path)
        return parsed or Outline(unparsed_words={WILDCARD})

    def resolve_name(self, name: str) -> Symbol:
        """Resolve the identifier or dotted path `name` in the scope of this module."""
        first, *rest = name.split(".")
        if first not in self._locals:
            # The placeholder terminates a cycle.
            self._locals[first] = make_unknown_symbol(first, self.path)
            self._locals[first] = self._read_local(first)
        symbol = self._locals[first]
        for segment in rest:
            if isinstance(symbol, Module):
                symbol = symbol.resolve_export(segment)
            elif member := symbol.members.get(segment):
                symbol = member.symbol
            else:
                symbol = make_unknown_symbol(segment, self.path)
        return symbol

    def has_property(self, name: str) -> bool:
        pattern = rf"(?m)^\s*{re.escape(name)}\??:".encode()
        return bool(re.search(pattern, self._modules.revision.read_file(self.path)))

    def resolve_require(self, specifier: str) -> Symbol:
        return self._resolve_target(ImportedName(specifier, WILDCARD), WILDCARD)

    def resolve_export(self, name: str) -> Symbol:
        if name not in self._exports:
            self._exports[name] = make_unknown_symbol(name, self.path)
            self._exports[name] = self._read_export(name) or self._exports[name]
        return self._exports[name]

    def _read_export(self, name: str) -> Symbol | None:
        if name in self.outline.exports:
            return self._resolve_target(self.outline.exports[name], name)
        if self._export_value and name == "default":
            return self._export_value
        for source in self._star_sources:
            if name in source.members:
                return source.resolve_export(name)
        member = self._export_value.members.get(name) if self._export_value else None
        return member.symbol if member else None

    def collapse_instance_removal(self, new: Module) -> ApiChange | None:
        """If the export is no longer an instance, replace the member removals with one change."""
        value = self._export_value
        if not (value and value.instance_class):
            return None
        if new._export_value and new._export_value.instance_class:
            return None
        names = [name for name, member in value.members.items() if member.public]
        removed = {name for name in names if not (name in new.members or new.may_have_member(name))}
        if len(removed) <= max(1, len(names) / 2) or new.external_bases - self.external_bases:
            return None
        self.members = {name: self.members[name] for name in self.members if name not in removed}
        return ApiChange(
            f"the module is no longer an instance of `{value.instance_class.name}`",
            f"Use the members of a `{value.instance_class.name}` that you import or construct.",
        )

    def _resolve_changed_export(self, name: str) -> Symbol:
        """Like `resolve_export`, but does not parse a file that the change cannot affect."""
        target = self.outline.exports.get(name)
        target = self.outline.imports.get(target, target) if isinstance(target, str) else target
        if isinstance(target, ImportedName):
            source = self._modules.find_module(target.specifier, self.path)
            if source and self._modules.impact.is_unaffected(source.path):
                return make_unknown_symbol(name, self.path)
        return self.resolve_export(name)

    def _load_members(self) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for source in self._star_sources:
            members |= {name: source.members[name] for name in source.members if name != "default"}
        if export_value := self._export_value:
            if export_value.kind != "class":
                members |= export_value.members
            if export_value.signatures or export_value.kind == "class":
                members["default"] = Member(partial(self.resolve_export, "default"))
        for name, target in self.outline.exports.items():
            is_public = name not in self.outline.hidden and not name.startswith(("__", "INTERNAL_"))
            is_local = isinstance(target, str) and target not in self.outline.assigned_properties
            nodes = self.outline.declarations.get(str(target), []) if is_local else []
            members[name] = Member(
                partial(self._resolve_changed_export, name),
                is_public,
                self._declarations.compute_fingerprint(nodes),
                _TYPE_ONLY if self._is_type_only_value(name) else {},
            )
        return members

    def _is_type_only_value(self, name: str) -> bool:
        if name not in self.outline.type_only:
            return False
        is_affected = self.path in self._modules.impact.affected_paths
        return is_affected and self.resolve_export(name).kind in _VALUE_KINDS

    @cached_property
    def _star_sources(self) -> list[Module]:
        specifiers = self.outline.star_exports
        modules = (self._modules.find_module(specifier, self.path) for specifier in specifiers)
        return [module for module in modules if module]

    @cached_property
    def _export_value(self) -> Symbol | None:
        self.__dict__["_export_value"] = None  # Terminates a cycle of `require` calls.
        target = self.outline.export_assignment
        return self._resolve_target(target, "default") if target else None

    def _list_star_closure(self) -> list[Module]:
        modules = [self]
        for module in modules:
            modules += [source for source in module._star_sources if source not in modules]
        return modules

    def _load_external_bases(self) -> frozenset[str]:
        external = [
            specifier
            for module in self._list_star_closure()
            for specifier in module.outline.star_exports
            if not self._modules.find_module(specifier, module.path)
        ]
        inherited = self._export_value.external_bases if self._export_value else ()
        return frozenset(external).union(inherited)

    def _may_have_dynamic_member(self, name: str) -> bool:
        modules = self._list_star_closure()
        if any({name, WILDCARD} & module.outline.unparsed_words for module in modules):
            return True
        value = self._export_value
        if value and value is not self and (name == "default" or value.may_have_member(name)):
            return True
        # `name` may have moved to a sibling package that is re-exported with `export *`.
        pattern = re.compile(rf"export [\w ]*\b{re.escape(name)}\b".encode())
        paths = self._modules.impact.changed_paths if self.external_bases else ()
        return any(pattern.search(self._modules.revision.read_file(path)) for path in paths)

    def _resolve_target(self, target: Target, name: str) -> Symbol:
        if isinstance(target, str):
            return self.resolve_name(target)
        if not isinstance(target, ImportedName):
            return self._declarations.read_value(name, target)
        source = self._modules.find_module(target.specifier, self.path)
        if source is None:
            return make_unknown_symbol(name, self.path)
        if target.name == WILDCARD:
            return source._export_value or source
        return source.resolve_export(target.name)

    def _read_local(self, name: str) -> Symbol:
        if name in self.outline.imports:
            return self._resolve_target(self.outline.imports[name], name)
        nodes = self.outline.declarations.get(name)
        if not nodes and self._outer:
            return self._outer.resolve_name(name)
        if not nodes:
            return make_unknown_symbol(name, self.path)
        is_ambient = ".d." in self.path or any(
            node.parent and node.parent.type == "ambient_declaration" for node in nodes
        )
        bodies = [get_field(node, "body") for node in nodes if node.type in NAMESPACES]
        outlines = [build_outline(body, is_ambient) for body in bodies if body]
        namespaces = [Module(self._modules, self.path, outline, self) for outline in outlines]
        if len(nodes) == len(namespaces) == 1:
            return namespaces[0]
        if namespaces:
            self._locals[name] = namespaces[0]  # It may contain types that the declaration uses.
        symbol = self._declarations.read_symbol(name, nodes)
        read_value = self._declarations.read_value
        added_members = {
            key: Member(partial(read_value, f"{name}.{key}", value), key[0] != "_")
            for key, value in self.outline.assigned_properties.get(name, {}).items()
            if key
        }
        if not (added_members or namespaces) or isinstance(symbol, Module):
            return symbol
        for namespace in namespaces:
            added_members |= namespace.members
        merged = replace(symbol, load_members=lambda: {**symbol.members, **added_members})
        if namespaces and symbol.kind != UNKNOWN:
            # A value may have any property, but a type must be declared in a namespace.
            merged.member_predicate = lambda key: (
                any(namespace.may_have_member(key) for namespace in namespaces)
                or (symbol.may_have_member(key) and (key[0].islower() or self.has_property(key)))
            )
        return merged
