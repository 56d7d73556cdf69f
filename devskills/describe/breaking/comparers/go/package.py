"""Converts a Go package to symbols, with promoted fields and methods."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial

from tree_sitter import Node

from devskills.describe.breaking.comparers.go.outline import (
    Declaration,
    get_receiver_type,
    parse_outline,
)
from devskills.describe.breaking.comparers.go.types import (
    TypeReader,
    build_value_symbol,
    get_type_node,
    list_result_types,
    load_standard_methods,
)
from devskills.describe.breaking.model import (
    UNKNOWN,
    ApiChange,
    Member,
    Symbol,
    Type,
    TypeKind,
    Variance,
    make_member,
    make_unknown_symbol,
    match_any_name,
)
from devskills.describe.breaking.revisions import Revision
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_header,
    get_text,
    has_token,
    list_children,
)
from devskills.formats.manifests import Manifest
from devskills.git_paths import get_basename, get_relative_path, join_path

_IMPLEMENTABLE = ApiChange("it now has an unexported method", "Embed it in your implementations.")
_VALUE_RECEIVER = {
    "value receiver": ApiChange(
        "it now has a pointer receiver, so values no longer have it", "Use a pointer.", False
    )
}
_DEFINED_TYPE_KINDS = ("struct", "interface", "type", "function type")
_PLATFORM = re.compile(r"_(?:windows|plan9|js|wasm|wasip1|appengine|other|stub)\.go$")


def is_source(path: str) -> bool:
    name = get_basename(path)
    return name.endswith(".go") and not name.endswith("_test.go") and name[0] not in "._"


class GoModule:
    def __init__(self, revision: Revision, directory: str, manifest: Manifest | None) -> None:
        self.revision = revision
        self.name = (manifest and manifest.name) or ""
        self._directory = directory
        self.load_package = cache(partial(GoPackage, self))

    def resolve_import(self, import_path: str) -> GoPackage | None:
        if not f"{import_path}/".startswith(f"{self.name}/"):
            return None
        relative_path = get_relative_path(import_path, self.name)
        return self.load_package(join_path(self._directory, relative_path))


class GoPackage:
    def __init__(self, module: GoModule, directory: str) -> None:
        revision = module.revision
        self._module = module
        # Files for the default platforms are read last, so that their declarations take precedence.
        paths = sorted(
            filter(is_source, revision.directories.get(directory, ())),
            key=lambda path: (not _PLATFORM.search(path), path),
        )
        parsed = [revision.parse_file(path, parse_outline) for path in paths]
        self.is_readable = None not in parsed
        self.files = [file for file in parsed if file and file.package not in ("", "main")]
        self._names = dict(item for file in self.files for item in file.names.items())
        self._symbols: dict[str, Symbol] = {}
        self._get_declared_members = cache(lambda owner: dict(self._iter_declared_members(owner)))

    def build_symbol(self) -> Symbol | None:
        if not self.files:
            return None
        members = {
            name: Member(partial(self._get_symbol, name), fingerprint=_get_fingerprint(declaration))
            for name, declaration in self._names.items()
            if _is_exported(name)
        }
        for name in list(members):
            results = list_result_types(self._names[name].node)
            if results and (type_name := self._get_unexported_name(results[0])):
                members[f"{name}()"] = Member(partial(self._build_instance, "result", type_name))
        symbol = Symbol("package", self.files[0].package, self.files[0].path)
        symbol.load_members, symbol.member_predicate = lambda: members, self._may_have_member
        return symbol

    def _get_unexported_name(self, type_: Node | None) -> str | None:
        """Return the name of `type_` if it is an unexported type of this package."""
        name = get_text(type_).removeprefix("*").partition("[")[0]
        declared = None if _is_exported(name) else self._names.get(name)
        return name if declared and declared.node.type == "type_spec" else None

    def _build_instance(self, kind: str, type_name: str) -> Symbol:
        type_symbol = self._get_symbol(type_name)
        return Symbol(
            kind,
            type_symbol.name,
            type_symbol.path,
            load_members=lambda: type_symbol.members,
            load_external_bases=lambda: type_symbol.external_bases,
            member_predicate=type_symbol.may_have_member,
        )

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {
            name: self._create_type_reader(declaration).build_key(target)
            for name, declaration in self._names.items()
            if declaration.node.type == "type_alias"
            and (target := get_field(declaration.node, "type"))
        }

    def _may_have_member(self, name: str) -> bool:
        # A removed `name()` member is reported as a change of the function's result.
        return name.endswith("()") or any(name in file.unparsed_words for file in self.files)

    def _create_type_reader(self, declaration: Declaration) -> TypeReader:
        return TypeReader(declaration, self._module.name, self._names.get, self._find_shape)

    def _find_shape(self, import_path: str, name: str) -> Symbol | None:
        package = self._module.resolve_import(import_path) if import_path else self
        symbol = package._get_symbol(name) if package and name in package._names else None
        return symbol if symbol and symbol.kind in _DEFINED_TYPE_KINDS else None

    def _get_symbol(self, name: str) -> Symbol:
        if name not in self._symbols:
            declaration = self._names[name]
            # The placeholder terminates the recursion for a self-referential type.
            self._symbols[name] = make_unknown_symbol(name, declaration.file.path)
            if not declaration.has_parse_errors:
                self._symbols[name] = self._read_declaration(name, declaration)
        return self._symbols[name]

    def _read_declaration(self, name: str, declaration: Declaration) -> Symbol:
        node, path = declaration.node, declaration.file.path
        types = self._create_type_reader(declaration)
        if node.type in ("const_spec", "var_spec"):
            symbol = build_value_symbol(name, declaration, types)
            if type_name := self._get_unexported_name(get_type_node(declaration)):
                instance = self._build_instance(symbol.kind, type_name)
                return replace(instance, name=name, type=symbol.type)
            return symbol
        if node.type == "function_declaration":
            signatures = [types.read_signature(node)]
            return Symbol("function", name, path, signatures, bounds=types.read_constraints(node))
        body = get_field(node, "type")
        if body is None:
            return make_unknown_symbol(name, path)
        if node.type == "type_alias" and body.type != "function_type":
            if get_text(body) in self._names:
                return self._get_symbol(get_text(body))
            symbol = Symbol("alias", name, path, member_predicate=match_any_name)
            symbol.type = Type(TypeKind.NOMINAL, get_text(body), types.build_key(body))
            symbol.variance = Variance.EITHER
            return symbol
        return self._read_defined_type(name, body, types)

    def _read_defined_type(self, name: str, body: Node, types: TypeReader) -> Symbol:
        node, path = self._names[name].node, self._names[name].file.path
        kind = {"struct_type": "struct", "interface_type": "interface"}.get(body.type, "type")
        symbol = Symbol(kind, name, path, member_predicate=self._may_have_member)
        symbol.type_parameters = len(types.parameters), len(types.parameters)
        symbol.bounds = types.read_constraints(node) if types.parameters else frozenset()
        symbol.load_members = partial(self._load_members, name)
        symbol.load_external_bases = lambda: frozenset(
            self._list_embedded_types(name)[1] - load_standard_methods().keys()
        )
        if kind == "interface":
            # Only its own package can implement an interface that has an unexported method.
            symbol.closed = all(map(_is_exported, self._list_method_names(name)))
            symbol.capabilities = {"implementing": _IMPLEMENTABLE} if symbol.closed else {}
        elif body.type == "function_type":
            symbol.kind = "function type"
            symbol.signatures = [types.read_signature(body, is_invariant=True)]
        elif kind == "type" and get_text(body) not in self._names:
            symbol.type, symbol.variance = types.read_type(body), Variance.EITHER
            symbol.load_external_bases = lambda: frozenset(re.findall(r"^\w+\.\w+", get_text(body)))
        elif kind == "type":
            symbol.member_predicate = lambda key: key in self._get_symbol(get_text(body)).members
        return symbol

    def _list_embedded_types(self, name: str) -> tuple[list[str], list[str]]:
        """Return `name` and its embedded types, breadth first: local ones, and external ones."""
        local, external = [name], []
        for current in local:
            for embedded_name in _iter_embedded_names(get_field(self._names[current].node, "type")):
                target = self.aliases.get(embedded_name, embedded_name)
                if target not in self._names:
                    external.append(target)
                elif target not in local:
                    local.append(target)
        return local, external

    def _list_method_names(self, name: str) -> list[str]:
        local, _ = self._list_embedded_types(name)
        bodies = (get_field(self._names[type_name].node, "type") for type_name in local)
        methods = (method for body in bodies for method in list_children(body, "method_elem"))
        return [get_field_text(method, "name") for method in methods]

    def _load_members(self, name: str) -> dict[str, Member]:
        local, external = self._list_embedded_types(name)
        owner_symbol = self._get_symbol(name)
        is_required = owner_symbol.kind == "interface"
        members = {
            method: make_member(Symbol(UNKNOWN, method, owner_symbol.path, required=is_required))
            for embedded in external
            for method in load_standard_methods().get(embedded, ())
        }
        for owner in reversed(local):
            members |= self._get_declared_members(owner)
        return members

    def _iter_declared_members(self, owner: str) -> Iterator[tuple[str, Member]]:
        declaration = self._names[owner]
        body = get_field(declaration.node, "type")
        for node in list_children(find_child(body, "field_declaration_list")):
            type_ = get_field(node, "type")
            names = [get_text(identifier) for identifier in list_children(node, "field_identifier")]
            for name in names or [re.sub(r".*\.|\[.*", "", get_text(type_))]:
                read = partial(self._read_field, f"{owner}.{name}", type_, declaration)
                yield name, Member(read, _is_exported(name), get_text(type_))
        methods = {
            get_field_text(node, "name"): declaration._replace(node=node)
            for node in list_children(body, "method_elem")
        }
        for file in self.files:
            methods |= file.methods.get(owner, {})
        for name, method in methods.items():
            scope = declaration if method.node.type == "method_elem" else method
            read = partial(self._read_method, f"{owner}.{name}", method, scope)
            yield name, Member(read, _is_exported(name), get_header(method.node))

    def _read_field(self, name: str, node: Node | None, owner: Declaration) -> Symbol:
        type_ = self._create_type_reader(owner).read_type(node) if node else None
        return Symbol("field", name, owner.file.path, type=type_, variance=Variance.EITHER)

    def _read_method(self, name: str, method: Declaration, scope: Declaration) -> Symbol:
        if method.has_parse_errors:
            return make_unknown_symbol(name, method.file.path)
        is_abstract = method.node.type == "method_elem"
        signature = self._create_type_reader(scope).read_signature(method.node, is_abstract)
        symbol = Symbol("method", name, method.file.path, [signature], required=is_abstract)
        if not is_abstract and "*" not in get_text(get_receiver_type(method.node)):
            symbol.capabilities = _VALUE_RECEIVER
        return symbol


def _get_fingerprint(declaration: Declaration) -> bytes | None:
    return get_header(declaration.node) if declaration.node.type == "function_declaration" else None


def _is_exported(name: str) -> bool:
    return name[:1].isupper()


def _iter_embedded_names(body: Node | None) -> Iterator[str]:
    for node in list_children(find_child(body, "field_declaration_list")):
        if not find_child(node, "field_identifier"):
            yield get_field_text(node, "type").partition("[")[0]
    for node in list_children(body, "type_elem"):
        if not has_token(node, "|"):
            yield get_text(node).partition("[")[0]
