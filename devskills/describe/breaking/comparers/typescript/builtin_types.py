"""The built-in types and type operators of TypeScript."""

from collections.abc import Iterator
from dataclasses import replace

from devskills.describe.breaking.assignability import get_single_shape, list_alternatives
from devskills.describe.breaking.model import (
    OBJECT,
    Member,
    Symbol,
    Type,
    TypeKind,
    Variance,
    make_member,
    match_any_name,
)
from devskills.describe.breaking.syntax import split_words

_PRIMITIVES = {
    name: Type(TypeKind.PRIMITIVE, name, name)
    for name in ("string", "number", "bigint", "symbol", "null", "undefined", "void")
}
_PRIMITIVES["undefined"].parts = [_PRIMITIVES["void"]]
_BOOLEANS = [Type(TypeKind.LITERAL, name, name) for name in ("true", "false")]
_GLOBAL_CLASSES = split_words(
    "Request Response Headers URL URLSearchParams FormData Date RegExp Map Set ArrayBuffer "
    "Uint8Array ReadableStream WritableStream AbortSignal AbortController"
)
_CONTAINERS = {"Array": "array", "ReadonlyArray": "array", "Promise": "promise"}
DEEP_PARTIALS = ("DeepPartial", "PartialDeep")
_MAPPED_TYPES = (*DEEP_PARTIALS, "Partial", "Required", "Readonly", "Omit", "Except", "Pick")
_PLATFORM_MEMBERS = {
    "EventEmitter": "on once off emit addListener removeListener removeAllListeners listeners "
    "rawListeners listenerCount eventNames prependListener prependOnceListener "
    "getMaxListeners setMaxListeners",
    "EventTarget": "addEventListener removeEventListener dispatchEvent",
    "Map": "get set has delete clear size keys values entries forEach",
    "Set": "add has delete clear size keys values entries forEach",
}
_COLLECTIONS = ("Record", "Map", "Set")
_OBJECTS = ("object", "Function", "Error")


def build_global_type(text: str, name: str, arguments: list[Type], path: str) -> Type:
    """Return the type for a `name` that the package does not declare."""
    if name in _CONTAINERS and arguments:
        return Type(TypeKind.CONTAINER, text, _CONTAINERS[name], arguments)
    if name in _MAPPED_TYPES and arguments and (shape := get_single_shape(arguments[0])):
        return _build_mapped_type(text, name, shape, arguments[1:])
    if name == "Record" and len(arguments) == 2 and (names := _list_literals(arguments[0])):
        return _build_record_type(text, names, arguments[1], path)
    element_types = arguments[-1:] if name in _COLLECTIONS else []
    if name in _GLOBAL_CLASSES:
        return Type(TypeKind.NOMINAL, text, name, element_types)
    if element_types or name in _OBJECTS:
        return Type(TypeKind.ABSTRACT, text, f"any {name}", element_types)
    return Type(TypeKind.OPAQUE, text, name)


def list_platform_members(base: str) -> list[str]:
    """Return the members of the platform class `base`; empty if it is not a known one."""
    return _PLATFORM_MEMBERS.get(base.removeprefix("NodeJS.").removeprefix("events."), "").split()


def evaluate_keyof(text: str, operand: Type) -> Type:
    shape = get_single_shape(operand)
    is_open = shape and (shape.external_bases or shape.member_predicate is match_any_name)
    if shape is None or is_open or not shape.members:
        return Type(TypeKind.OPAQUE, text)
    keys = [parse_simple_type(f"'{name}'") for name in shape.members]
    return Type(TypeKind.UNION, text, parts=keys)


def evaluate_indexed_access(text: str, owner: Type, key: Type) -> Type:
    if key.text == "number" and (array := owner.resolved) and array.kind is TypeKind.OPAQUE:
        return next(iter(array.parts), Type(TypeKind.OPAQUE, text))
    shape, keys = get_single_shape(owner), list_alternatives(key)
    member = shape.members.get(keys[0].key.strip('"')) if shape and len(keys) == 1 else None
    return (member.symbol.type if member else None) or Type(TypeKind.OPAQUE, text)


def build_object_type(text: str, members: dict[str, Member], path: str) -> Type:
    shape = Symbol(OBJECT, text, path, load_members=lambda: members)
    return Type(TypeKind.SHAPE, text, OBJECT, shape=shape)


def add_undefined(type_: Type | None) -> Type | None:
    if type_ is None:
        return None
    # Its text is empty, since a change between required and optional has its own message.
    parts = [type_, replace(_PRIMITIVES["undefined"], text="")]
    return Type(TypeKind.UNION, type_.text, parts=parts, is_unchanged=type_.is_unchanged)


def parse_simple_type(text: str) -> Type:
    if text in _PRIMITIVES:
        return _PRIMITIVES[text]
    if text in ("boolean", "never"):
        return Type(TypeKind.UNION, text, parts=_BOOLEANS if text == "boolean" else [])
    if text in ("any", "unknown"):
        return Type(TypeKind.ANY, text, text)
    if text in ("object", "unique symbol"):
        return build_global_type(text, text, [], "")
    if text[0] in "'\"`":
        return Type(TypeKind.LITERAL, text, f'"{text[1:-1]}"', [_PRIMITIVES["string"]])
    bases = [] if text in ("true", "false") else [_PRIMITIVES["number"]]
    return Type(TypeKind.LITERAL, text, text, bases)


def _list_literals(keys: Type) -> list[str] | None:
    options = list_alternatives(keys)
    are_literals = all(option.kind is TypeKind.LITERAL for option in options)
    return [option.key.strip('"') for option in options] if are_literals else None


def _build_record_type(text: str, names: list[str], value: Type, path: str) -> Type:
    """The keys are optional, since the type is often intersected with `Record<string, ...>`."""
    members = {
        name: make_member(Symbol("property", name, path, type=value, variance=Variance.EITHER))
        for name in names
    }
    return build_object_type(text, members, path)


def _build_mapped_type(text: str, mapper: str, shape: Symbol, arguments: list[Type]) -> Type:
    names = _list_literals(arguments[0]) if arguments else []
    if names is None:
        return Type(TypeKind.OPAQUE, text)

    def iter_members() -> Iterator[tuple[str, Member]]:
        for name, member in shape.members.items():
            if mapper in ("Partial", "Required", *DEEP_PARTIALS):
                symbol = member.symbol
                keeps_type = mapper == "Partial" or (mapper == "Required" and symbol.required)
                type_ = symbol.type if keeps_type else None
                symbol = replace(symbol, required=mapper == "Required", type=type_)
                member = make_member(symbol, member.public)
            if not arguments or (name in names) == (mapper == "Pick"):
                yield name, member

    mapped = replace(shape, load_members=lambda: dict(iter_members()), signatures=())
    return Type(TypeKind.SHAPE, text, OBJECT, shape=mapped)
