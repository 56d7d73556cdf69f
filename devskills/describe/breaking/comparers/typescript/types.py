"""TypeScript types and signatures, to the extent that they resolve without a type checker."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from tree_sitter import Node

from devskills.describe.breaking.assignability import (
    TUPLE_PREFIX,
    get_single_shape,
    list_alternatives,
)
from devskills.describe.breaking.comparers.typescript.builtin_types import (
    DEEP_PARTIALS,
    add_undefined,
    build_global_type,
    evaluate_indexed_access,
    evaluate_keyof,
    parse_simple_type,
)
from devskills.describe.breaking.comparers.typescript.inference import (
    build_instance,
    evaluate_typeof,
    infer_return_type,
    is_async,
)
from devskills.describe.breaking.comparers.typescript.outline import (
    Scope,
    get_leading_comment,
    group_by_name,
    has_header_errors,
    is_accessor,
    is_public,
    is_typescript,
)
from devskills.describe.breaking.model import (
    OBJECT,
    Member,
    Parameter,
    Signature,
    Symbol,
    Type,
    TypeKind,
    Variance,
    make_unknown_symbol,
    match_any_name,
)
from devskills.describe.breaking.syntax import (
    count_type_parameters,
    find_child,
    get_field,
    get_field_text,
    get_text,
    has_token,
    list_children,
    split_words,
)

_WRAPPERS = ("type_annotation", "parenthesized_type", "readonly_type")
# Conventional names of `{ [K in keyof T]: T[K] }`.
_IDENTITY_TYPES = ("Simplify", "Prettify")
_METHODS = ("method_signature", "construct_signature")
_MERGEABLE = (TypeKind.SHAPE, TypeKind.OPAQUE, TypeKind.VARIABLE, TypeKind.ABSTRACT)


class TypeReader:
    """Reads the types in one module."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._is_unchanged = cache(lambda text: scope.changed_types.isdisjoint(split_words(text)))

    def read_type(self, node: Node | None) -> Type | None:
        if node is None or node.type in _WRAPPERS:
            return self.read_type(find_child(node)) if node else None
        text = get_text(node)
        type_ = Type(TypeKind.REFERENCE, text, is_unchanged=self._is_unchanged(text))
        type_.expand = partial(self._expand_type, node, text)
        type_.load_arguments = partial(self._read_arguments, node)
        return type_

    def _read_arguments(self, node: Node) -> list[Type]:
        return self._read_operands(get_field(node, "type_arguments"))

    def read_signature(self, node: Node) -> Signature:
        parameter_list = get_field(node, "parameters")
        nodes = list_children(parameter_list) if parameter_list else [get_field(node, "parameter")]
        is_typed = is_typescript(self._scope.path)
        parameters = [self._read_parameter(child, is_typed) for child in nodes if child]
        result = get_field(node, "type" if node.type == "construct_signature" else "return_type")
        signature = Signature(
            [parameter for parameter in parameters if parameter.name != "this"],
            self.read_type(result) if result else infer_return_type(node, self, self._scope.path),
            is_async=is_async(node, get_text(find_child(result))),
            checks_arity=is_typed,
            text=get_text(parameter_list) + get_text(result),
            deprecated="@deprecated" in get_leading_comment(node),
        )
        if not is_typed:
            return signature
        generics = Symbol("function", "", self._scope.path, [signature])
        self.read_type_parameters(node, generics)
        return signature._replace(generics=generics)

    def read_type_parameters(self, node: Node, symbol: Symbol) -> None:
        parameters = list_children(get_field(node, "type_parameters"))
        declared = {get_field_text(parameter, "name"): parameter for parameter in parameters}
        symbol.type_parameters = count_type_parameters(list(declared.values()), "value")
        constraints, defaults = {}, {}
        for name, parameter in declared.items():
            if constraint := self._read_constraint(parameter):
                constraints[name] = constraint
            if default := self.read_type(find_child(get_field(parameter, "value"))):
                defaults[name] = default
        symbol.constraints, symbol.defaults = constraints, defaults
        symbol.constrained = {name: name in constraints for name in declared}

    def read_object_type(
        self, name: str, bodies: Sequence[Node], bases: Sequence[Type] = ()
    ) -> Type:
        """Return an object type with the members in `bodies` and those of `bases`."""
        nodes = [node for body in bodies for node in list_children(body)]
        calls = [self.read_signature(node) for node in nodes if node.type == "call_signature"]
        symbol = Symbol(OBJECT, name, self._scope.path, calls)
        get_bases = cache(lambda: [(base, get_single_shape(base)) for base in bases])
        symbol.load_members = partial(self._load_members, symbol, nodes, get_bases)
        symbol.load_external_bases = lambda: frozenset(
            base_name
            for base, shape in get_bases()
            for base_name in (shape.external_bases if shape else ["".join(base.text.split())])
        )
        indexes = [node for node in nodes if node.type == "index_signature"]
        if any(find_child(node, "mapped_type_clause") for node in indexes):
            return Type(TypeKind.OPAQUE, name)

        def may_inherit_member(key: str) -> bool:
            return any(
                shape.may_have_member(key) if shape else self._may_compute_property(base, key)
                for base, shape in get_bases()
            )

        symbol.member_predicate = match_any_name if indexes else may_inherit_member
        return Type(TypeKind.SHAPE, name, "function" if calls else OBJECT, shape=symbol)

    def _may_compute_property(self, base: Type, name: str) -> bool:
        """Return whether a `base` such as `Handlers<Events>` may derive `name` from this file."""
        is_local = self._scope.resolve_name(base.text.partition("<")[0]).kind == "type"
        return is_local and self._scope.has_property(name)

    def _load_members(
        self,
        owner: Symbol,
        nodes: list[Node],
        get_bases: Callable[[], list[tuple[Type, Symbol | None]]],
    ) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for _, shape in get_bases():
            for name, member in shape.members.items() if shape else ():
                # A property of an intersection is required if any operand requires it.
                previous = members.get(name)
                if not previous or member.symbol.required or not previous.symbol.required:
                    members[name] = member
        for name, group in group_by_name(nodes).items():
            read = partial(self._read_property, owner, name, group)
            members[name] = Member(read, is_public(name, group))
        return members

    def _read_property(self, owner: Symbol, name: str, nodes: list[Node]) -> Symbol:
        node, label = nodes[0], f"{owner.name}.{name}"
        if any(map(has_header_errors, nodes)):
            return make_unknown_symbol(label, self._scope.path)
        is_optional = has_token(node, "?")
        type_ = self.read_type(get_field(node, "type"))
        if is_accessor(node):
            type_ = self.read_type(get_field(node, "return_type"))
        elif node.type in _METHODS:
            type_ = self.read_function_type(label, nodes)
        is_function = node.type in _METHODS or bool(
            type_ and [option.key for option in list_alternatives(type_)] == ["function"]
        )
        symbol = Symbol("property", label, self._scope.path, required=not is_optional)
        symbol.type = add_undefined(type_) if is_optional else type_
        # An optional function is a callback that users implement; a required one is a method.
        function_variance = Variance.IN if is_optional else Variance.OUT
        symbol.variance = function_variance if is_function else Variance.EITHER
        return symbol

    def read_function_type(self, name: str, nodes: Sequence[Node]) -> Type:
        shape = Symbol(OBJECT, name, self._scope.path, list(map(self.read_signature, nodes)))
        return Type(TypeKind.SHAPE, name, "function", shape=shape)

    def _read_parameter(self, node: Node, is_typed: bool) -> Parameter:
        pattern = get_field(node, "pattern") or get_field(node, "left") or node
        is_named = pattern.type in ("identifier", "this", "rest_pattern")
        name = get_text(pattern) if is_named else "options"
        has_default = get_field(node, "value") is not None
        type_ = self.read_type(get_field(node, "type"))
        is_optional = not is_typed or has_default or node.type == "optional_parameter"
        if pattern.type == "rest_pattern":
            element = self.read_type(find_child(find_child(get_field(node, "type"), "array_type")))
            is_untyped = element is None or element.text == "any"
            return Parameter(name, None if is_untyped else element, variadic=True)
        return Parameter(name, add_undefined(type_) if is_optional else type_, is_optional)

    def _expand_type(self, node: Node, text: str) -> Type:
        match node.type:
            case "predefined_type" | "literal_type":
                return parse_simple_type(text)
            case "union_type":
                return Type(TypeKind.UNION, text, parts=self._read_operands(node))
            case "intersection_type":
                return self._build_intersection(text, self._read_operands(node))
            case "array_type":
                return Type(TypeKind.CONTAINER, text, "array", self._read_operands(node))
            case "object_type" if list_children(node):
                return self.read_object_type(text, [node])
            case "function_type":
                return self.read_function_type(text, [node])
            case "type_identifier" | "nested_type_identifier":
                named = self._resolve_named_type(text, text, [])
                is_unresolved = named.kind is TypeKind.OPAQUE
                return (self._find_type_variable(node, text) if is_unresolved else None) or named
            case "generic_type":
                name = get_field_text(node, "name")
                return self._resolve_named_type(text, name, self._read_arguments(node))
            case "tuple_type" if "?" not in text and "..." not in text:
                return Type(TypeKind.NOMINAL, text, f"{TUPLE_PREFIX}{len(list_children(node))}")
        return self._evaluate_operator(node, text)

    def _evaluate_operator(self, node: Node, text: str) -> Type:
        match node.type:
            case "type_query":
                scope = self._scope
                return evaluate_typeof(text, get_text(find_child(node)), scope.outline, scope.path)
            case "index_type_query":
                return evaluate_keyof(text, *self._read_operands(node))
            case "lookup_type" if len(operands := list_children(node)) == 2:
                return evaluate_indexed_access(text, *filter(None, map(self.read_type, operands)))
        return Type(TypeKind.OPAQUE, text)

    def _read_constraint(self, type_parameter: Node) -> Type | None:
        bound = self.read_type(find_child(get_field(type_parameter, "constraint")))
        return bound if bound and bound.text not in ("any", "unknown") else None

    def _find_type_variable(self, node: Node, name: str) -> Type | None:
        """Return the type parameter `name` of the nearest declaration that encloses `node`."""
        ancestor = node.parent
        while ancestor:
            for declared in list_children(get_field(ancestor, "type_parameters")):
                if get_field_text(declared, "name") == name:
                    bounds = list(filter(None, [self._read_constraint(declared)]))
                    variable = Type(TypeKind.VARIABLE, name, f"<{name}>", bounds)
                    variable.is_per_call = get_field(ancestor, "parameters") is not None
                    return variable
            ancestor = ancestor.parent
        return None

    def _read_operands(self, node: Node | None) -> list[Type]:
        operands, pending = [], list_children(node)[::-1]
        while pending:
            part = pending.pop()
            if node and part.type == node.type and node.type != "array_type":
                pending += list_children(part)[::-1]
            elif type_ := self.read_type(part):
                operands.append(type_)
        return operands

    def _build_intersection(self, text: str, operands: list[Type]) -> Type:
        options = [option for operand in operands for option in list_alternatives(operand)]
        is_mergeable = all(option.kind in _MERGEABLE for option in options)
        shapes = list(filter(None, map(get_single_shape, operands)))
        if not is_mergeable or not shapes:
            return Type(TypeKind.OPAQUE, text)
        merged = self.read_object_type(text, [], operands)
        if merged.shape and (calls := [call for shape in shapes for call in shape.signatures]):
            merged.shape.signatures, merged.key = calls, "function"
        return merged

    def _resolve_named_type(self, text: str, name: str, arguments: list[Type]) -> Type:
        declared = self._scope.resolve_name(name)
        if name in _IDENTITY_TYPES and len(arguments) == 1:
            return arguments[0]
        if declared.kind in ("interface", "type") and declared.type and name not in DEEP_PARTIALS:
            return declared.type
        if declared.kind == "class":
            instance = build_instance(declared, "class", declared.name, declared.path)
            return Type(TypeKind.ABSTRACT, text, declared.name, shape=instance)
        return build_global_type(text, name, arguments, self._scope.path)
