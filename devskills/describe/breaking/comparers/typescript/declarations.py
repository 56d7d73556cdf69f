"""Converts TypeScript and JavaScript declarations and expressions to symbols."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

from tree_sitter import Node

from devskills.describe.breaking.assignability import list_alternatives
from devskills.describe.breaking.comparers.typescript.builtin_types import (
    list_platform_members,
    parse_simple_type,
)
from devskills.describe.breaking.comparers.typescript.inference import build_instance
from devskills.describe.breaking.comparers.typescript.outline import (
    CLASSES,
    FUNCTIONS,
    NAMESPACES,
    Scope,
    get_entry_key,
    get_require_specifier,
    get_unquoted_text,
    group_by_name,
    has_header_errors,
    is_accessor,
    is_public,
    is_typescript,
)
from devskills.describe.breaking.comparers.typescript.types import TypeReader
from devskills.describe.breaking.model import (
    UNKNOWN,
    WRITABLE,
    ApiChange,
    Member,
    Signature,
    Symbol,
    Type,
    TypeKind,
    Variance,
    make_member,
    make_unknown_member,
    make_unknown_symbol,
    match_any_name,
)
from devskills.describe.breaking.syntax import (
    find_child,
    get_field,
    get_field_text,
    get_text,
    has_token,
    list_children,
    split_words,
)
from devskills.text import compile_lazily

_INPUT_TYPE_NAME = compile_lazily(
    r"(?<!Resolved)(?<!Normalized)(?:Options|Opts|Config|Props|Init)$"
)
_CALLBACK_SUFFIXES = ("Hook", "Handler", "Callback", "Listener", "Middleware", "Interceptor")
_INHERITED_BY_ALL = ("toString", "valueOf", "name", "message", "stack", "cause")
_NON_CALLABLE_KINDS = (TypeKind.PRIMITIVE, TypeKind.LITERAL, TypeKind.CONTAINER, TypeKind.NOMINAL)
_ABSTRACT = {"abstract": ApiChange("it is now abstract", "Extend it instead of constructing it.")}
_STATIC = {"static": ApiChange("it is no longer static", "Call it on an instance.")}
_INSTANCE = {"instance": ApiChange("it is now static", "Call it on the class.")}
_PROTECTED = {"protected": ApiChange("it is now protected", "Use it only from a subclass.")}


class DeclarationReader:
    """Reads the declarations of one module."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._path = scope.path
        self._types = TypeReader(scope)

    def read_symbol(self, name: str, nodes: Sequence[Node]) -> Symbol:
        """`nodes` all declare `name`: overloads, or merged declarations."""

        def filter_nodes(*kinds: str) -> list[Node]:
            return [node for node in nodes if node.type in kinds]

        if any(has_header_errors(node) for node in nodes if node.type not in CLASSES):
            return make_unknown_symbol(name, self._path)
        interfaces = filter_nodes("interface_declaration")
        if matches := filter_nodes(*CLASSES):
            return self._read_class(name, matches[0], interfaces)
        if matches := filter_nodes(*FUNCTIONS):
            return self._read_function("function", name, matches)
        if matches := interfaces or filter_nodes("type_alias_declaration"):
            symbol = self._read_type(name, matches)
            if filter_nodes("variable_declarator"):
                symbol.kind = "value and type"
            return symbol
        if matches := filter_nodes("enum_declaration"):
            return self._read_enum(name, matches)
        if matches := filter_nodes("variable_declarator"):
            return self._read_variable("constant", name, matches[0])
        return make_unknown_symbol(name, self._path)

    def compute_fingerprint(self, nodes: Sequence[Node]) -> str | None:
        """Return the text of `nodes`, or None if their meaning also depends on changed code."""
        for node in nodes:
            value = get_field(node, "value") if node.type != "type_alias_declaration" else None
            is_alias = value is not None and value.type not in (*FUNCTIONS, "string", "number")
            if (is_alias and not get_field(node, "type")) or node.type in (*CLASSES, *NAMESPACES):
                return None
        text = "\n".join(map(get_text, nodes))
        return text if text and self._scope.changed_types.isdisjoint(split_words(text)) else None

    def read_value(self, name: str, node: Node | None) -> Symbol:
        if node is None:
            return make_unknown_symbol(name, self._path)
        if specifier := get_require_specifier(node):
            return self._scope.resolve_require(specifier)
        match node.type:
            case kind if kind == "class" or (kind in FUNCTIONS and not has_header_errors(node)):
                return self.read_symbol(name, [node])
            case "identifier" | "shorthand_property_identifier" | "member_expression":
                return self._scope.resolve_name(get_text(node))
            case "object":
                return self._read_object(name, node)
            case "assignment_expression":
                return self.read_value(name, get_field(node, "right"))
            case "as_expression" if len(operands := list_children(node)) == 2:
                return self._build_symbol("constant", name, self._types.read_type(operands[1]))
            case "parenthesized_expression" | "satisfies_expression" | "as_expression":
                return self.read_value(name, find_child(node))
            case "call_expression" if symbol := self._read_call(name, node):
                return symbol
            case "new_expression":
                constructor = self._scope.resolve_name(get_field_text(node, "constructor"))
                if constructor.kind == "class":
                    return build_instance(constructor, "constant", name, self._path)
        return Symbol("constant", name, self._path, member_predicate=match_any_name)

    def _read_call(self, name: str, call: Node) -> Symbol | None:
        callee = get_field_text(call, "function")
        arguments = list_children(get_field(call, "arguments"))
        if callee in ("Object.freeze", "Object.assign") and arguments:
            return _merge_values([self.read_value(name, argument) for argument in arguments])
        signatures = self._scope.resolve_name(callee).signatures if callee.isidentifier() else ()
        # The return type of a generic function depends on its arguments.
        if len(signatures) != 1 or not (result := signatures[0].returns) or "<" in result.text:
            return None
        return self._build_symbol("constant", name, result)

    def _read_object(self, name: str, node: Node) -> Symbol:
        members = {}
        for entry in list_children(node):
            if entry.type != "spread_element":
                key = get_entry_key(entry)
                value = None if is_accessor(entry) else get_field(entry, "value") or entry
                read = partial(self.read_value, f"{name}.{key}", value)
                members[key] = Member(read, is_public(key, [entry]))
        spreads = frozenset(map(get_text, list_children(node, "spread_element")))
        symbol = Symbol("constant", name, self._path, load_members=lambda: members)
        symbol.load_external_bases = lambda: spreads
        return symbol

    def _read_variable(self, kind: str, name: str, node: Node) -> Symbol:
        if annotation := get_field(node, "type"):
            return self._build_symbol(kind, name, self._types.read_type(annotation))
        return self.read_value(name, get_field(node, "value"))

    def _build_symbol(self, kind: str, name: str, type_: Type | None) -> Symbol:
        options = list_alternatives(type_) if type_ else []
        if len(options) == 1 and (shape := options[0].shape) and shape.signatures:
            kind = "method" if kind == "property" else "function"
            return replace(
                shape, kind=kind, variance=Variance.OUT, load_members=lambda: shape.members
            )
        may_be_callable = any(option.kind not in _NON_CALLABLE_KINDS for option in options)
        kind = "member" if kind == "property" and (may_be_callable or not options) else kind
        return Symbol(kind, name, self._path, type=type_, member_predicate=match_any_name)

    def _read_function(self, kind: str, name: str, nodes: Sequence[Node]) -> Symbol:
        # Overload signatures hide the implementation's signature from callers.
        nodes = [node for node in nodes if not get_field(node, "body")] or nodes[-1:]
        signatures = [self._types.read_signature(node) for node in nodes]
        return Symbol(kind, name, self._path, signatures)

    def _read_type(self, name: str, nodes: list[Node]) -> Symbol:
        is_input = bool(_INPUT_TYPE_NAME.search(name)) and name not in self._scope.partial_types
        if nodes[0].type == "interface_declaration":
            kind, type_ = "interface", self._read_interface(name, nodes)
        else:
            body = get_field(nodes[0], "value")
            if body and body.type == "object_type" and list_children(body):
                type_ = self._types.read_object_type(name, [body])
            elif body and body.type == "function_type":
                type_, is_input = self._types.read_function_type(name, [body]), False
            else:
                type_ = self._types.read_type(body) or Type(TypeKind.OPAQUE, name)
            kind = "type"
        if type_.shape:
            is_input = is_input or (type_.key == "function" and name.endswith(_CALLBACK_SUFFIXES))
            type_.shape.closed = is_input
        symbol = Symbol(kind, name, self._path, type=type_, member_predicate=match_any_name)
        symbol.variance = Variance.IN if is_input else Variance.EITHER
        self._types.read_type_parameters(nodes[0], symbol)
        return symbol

    def _read_interface(self, name: str, nodes: Sequence[Node]) -> Type:
        bodies = [body for node in nodes if (body := get_field(node, "body"))]
        clauses = (find_child(node, "extends_type_clause") for node in nodes)
        base_nodes = (base for clause in clauses for base in list_children(clause))
        bases = list(filter(None, map(self._types.read_type, base_nodes)))
        type_ = self._types.read_object_type(name, bodies, bases)
        if type_.shape:
            type_.shape.describe_removed_base = self._describe_removed_base
        return type_

    def _describe_removed_base(self, base_text: str, new: Symbol) -> ApiChange | None:
        # An index signature in `new` is ignored: it satisfies no required member of the base.
        base = base_text.partition("<")[0]
        inherited = list_platform_members(base)
        is_redeclared = bool(inherited) and all(name in new.members for name in inherited)
        if is_redeclared or self._scope.resolve_name(base).kind != UNKNOWN:
            return None
        migration = f"Stop using it as `{base}`."
        return ApiChange(f"it no longer extends `{base}`", migration, is_proven=bool(inherited))

    def _read_enum(self, name: str, nodes: Sequence[Node]) -> Symbol:
        entries = (entry for node in nodes for entry in list_children(get_field(node, "body")))
        names = [get_unquoted_text(get_field(entry, "name") or entry) for entry in entries]
        members = {key: make_member(Symbol("member", f"{name}.{key}", self._path)) for key in names}
        return Symbol("enum", name, self._path, load_members=lambda: members)

    def _read_class(self, name: str, node: Node, merged: Sequence[Node]) -> Symbol:
        heritage = find_child(node, "class_heritage")
        extends = get_text(heritage).removeprefix("extends ")
        if clause := find_child(heritage, "extends_clause"):
            extends = get_field_text(clause, "value")
        extends = "" if extends.startswith("implements") else extends
        get_base = cache(lambda: self._scope.resolve_name(extends) if extends else None)
        symbol = Symbol("class", name, self._path, closed=True)
        self._types.read_type_parameters(node, symbol)
        symbol.requirements = _ABSTRACT if node.type.startswith("abstract") else {}

        def list_platform_names() -> list[str]:
            parent = get_base()
            return list_platform_members(extends) if parent and parent.kind != "class" else []

        def load_members() -> dict[str, Member]:
            keys = list_platform_names()
            inherited = {key: make_unknown_member(f"{name}.{key}", self._path) for key in keys}
            return inherited | self._load_class_members(name, node, merged, get_base())

        def load_external_bases() -> frozenset[str]:
            parent = get_base()
            if parent is None or extends.endswith("Error") or list_platform_names():
                return frozenset()
            return parent.external_bases if parent.kind == "class" else frozenset({extends})

        def may_have_member(key: str) -> bool:
            text = get_text(node)
            is_assigned = not self._path.endswith("ts") and f"this.{key} =" in text
            is_unparsed = has_header_errors(node) and key in text
            return key in _INHERITED_BY_ALL or is_assigned or is_unparsed

        symbol.load_members, symbol.load_external_bases = load_members, load_external_bases
        symbol.member_predicate = may_have_member
        symbol.describe_removed_base = self._describe_removed_base
        return symbol

    def _load_class_members(
        self, owner: str, node: Node, merged: Sequence[Node], parent: Symbol | None
    ) -> dict[str, Member]:
        members = dict(parent.members) if parent and parent.kind == "class" else {}
        if parent is None:
            signature = Signature([], checks_arity=is_typescript(self._path))
            implicit = Symbol("constructor", owner, self._path, [signature])
            members["constructor"] = make_member(implicit)
        members.setdefault("constructor", make_unknown_member(owner, self._path))
        if merged and (shape := self._read_interface(owner, merged).shape):
            members |= shape.members
        groups = group_by_name(list_children(get_field(node, "body")))
        for constructor in groups.get("constructor", ()):
            for parameter in list_children(get_field(constructor, "parameters")):
                modifier = find_child(parameter, "accessibility_modifier")
                if modifier or has_token(parameter, "readonly"):
                    groups[get_field_text(parameter, "pattern")] = [parameter]
        for name, group in groups.items():
            read = partial(self._read_class_member, f"{owner}.{name}", group)
            if (public := is_public(name, group)) or name.startswith("_"):
                members[name] = Member(read, public, self.compute_fingerprint(group))
            else:
                members.pop(name, None)
        return members

    def _read_class_member(self, name: str, nodes: list[Node]) -> Symbol:
        node = nodes[0]
        if any(map(has_header_errors, nodes)):
            return make_unknown_symbol(name, self._path)
        if is_accessor(node):
            return_types = filter(None, (get_field(accessor, "return_type") for accessor in nodes))
            type_ = self._types.read_type(next(return_types, None))
            symbol = self._build_symbol("property", name, type_)
            has_setter = any(has_token(accessor, "set") for accessor in nodes)
            symbol.capabilities = WRITABLE if has_setter else {}
        elif node.type in FUNCTIONS:
            kind = "constructor" if name.endswith(".constructor") else "method"
            symbol = self._read_function(kind, name, nodes)
        else:
            symbol = copy(self._read_variable("property", name, node))
            symbol.kind = {"function": "method", "constant": "member"}.get(symbol.kind, symbol.kind)
            if symbol.type and has_token(node, "?"):
                options = [symbol.type, parse_simple_type("undefined")]
                symbol.type = Type(TypeKind.UNION, f"{symbol.type.text} | undefined", parts=options)
            is_writable = not has_token(node, "readonly") and not symbol.signatures
            symbol.capabilities = WRITABLE if is_writable else {}
        symbol.required = has_token(node, "abstract")
        if symbol.kind == "method":
            symbol.capabilities = _STATIC if has_token(node, "static") else _INSTANCE
        if get_text(find_child(node, "accessibility_modifier")) == "protected":
            symbol.is_incidental, symbol.requirements = not symbol.required, _PROTECTED
        return symbol


def _merge_values(values: list[Symbol]) -> Symbol | None:
    """Return the first of `values`, with the properties of all, as `Object.assign` does."""
    if values[0].kind in (UNKNOWN, "module", "namespace", "class"):
        return None
    return replace(
        values[0],
        load_members=lambda: dict(item for value in values for item in value.members.items()),
        load_external_bases=lambda: frozenset().union(*(value.external_bases for value in values)),
        member_predicate=lambda name: any(value.may_have_member(name) for value in values),
    )
