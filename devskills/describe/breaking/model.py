"""The language-independent model of a public API: symbols, types and signatures."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import product
from typing import NamedTuple


class FeatureCondition(NamedTuple):
    """The optional features that must be enabled for a name to exist."""

    clauses: frozenset[frozenset[str]] = frozenset()
    """Conjunctive normal form: one feature of each clause must be enabled."""
    assumed: frozenset[str] = frozenset()
    """The features that existing users are assumed to have enabled."""

    def iter_unmet_clauses(self, enabled: frozenset[str]) -> Iterator[list[str]]:
        enabled |= self.assumed
        unmet = {clause for clause in self.clauses if clause and clause.isdisjoint(enabled)}
        minimal = (clause for clause in unmet if not any(other < clause for other in unmet))
        return iter(sorted(map(sorted, minimal)))

    @property
    def features(self) -> frozenset[str]:
        return self.assumed.union(*self.clauses)


UNCONDITIONAL = FeatureCondition()


def require_all(conditions: Iterable[FeatureCondition]) -> FeatureCondition:
    clauses, assumed = UNCONDITIONAL
    for condition in conditions:
        clauses, assumed = clauses | condition.clauses, assumed | condition.assumed
    return FeatureCondition(clauses, assumed)


def require_any(conditions: Iterable[FeatureCondition]) -> FeatureCondition:
    clauses, assumed = frozenset({frozenset[str]()}), UNCONDITIONAL.assumed
    for condition in conditions:
        clauses = frozenset(clause | other for clause, other in product(clauses, condition.clauses))
        assumed |= condition.assumed
    return FeatureCondition(clauses, assumed)


class Variance(Enum):
    """Which side produces the values of a type, and so whether it may widen or narrow."""

    IN = auto()
    """Contravariant: users produce them, as with an argument or a request."""
    OUT = auto()
    """Covariant: the project produces them, as with a return value or a response."""
    EITHER = auto()

    @property
    def inverse(self) -> Variance:
        return {Variance.IN: Variance.OUT, Variance.OUT: Variance.IN}.get(self, self)


class TypeKind(Enum):
    ANY = auto()
    OPAQUE = auto()
    """Unresolved: no assignability can be proved or disproved."""
    NOMINAL = auto()
    """Equal to another type only when their keys are equal."""
    ABSTRACT = auto()
    """Nominal, but other types may satisfy it: those with the members of its `shape`, if known."""
    PRIMITIVE = auto()
    LITERAL = auto()
    """One value of the primitive in `parts`."""
    UNION = auto()
    CONTAINER = auto()
    """An array or a promise, depending on `key`, with its element type in `parts`."""
    SHAPE = auto()
    """An object or a function, described by `shape`."""
    VARIABLE = auto()
    """A type parameter, with its constraint in `parts`."""
    REFERENCE = auto()
    """A name for the type that `expand` returns."""


@dataclass(eq=False, repr=False)
class Type:
    """A type expression, with its resolved structure where that is known."""

    kind: TypeKind
    text: str
    key: str = ""
    """`text` normalized for comparison, without spacing or parameter names."""
    parts: Sequence[Type] = ()
    shape: Symbol | None = None
    expand: Callable[[], Type] | None = None
    load_arguments: Callable[[], Sequence[Type]] = tuple
    underlying: str = ""
    """The key of an unnamed type that is assignable to this one."""
    is_advisory: bool = False
    """True if no compiler enforces the type, so that a change is only a note."""
    is_per_call: bool = False
    """True for a type parameter of a function, False for one of a type."""
    is_unchanged: bool = False
    """True if `text` refers to no changed declaration, so that equal text means an equal type."""
    cached_alternatives: list[Type] | None = field(default=None, init=False)

    @cached_property
    def resolved(self) -> Type | None:
        return self.expand() if self.expand else None


class Parameter(NamedTuple):
    name: str
    type: Type | None = None
    optional: bool = False
    positional: bool = True
    keyword: bool = False
    variadic: bool = False
    default: str | None = None
    """The source text of a literal default value."""


class Signature(NamedTuple):
    parameters: Sequence[Parameter]
    returns: Type | None = None
    is_async: bool | None = None
    """None if unknown, or if `returns` expresses it."""
    checks_arity: bool = True
    """False if a call may pass any number of arguments."""
    is_invariant: bool = False
    """True if users implement the signature, and must match it exactly."""
    wrappers: frozenset[str] = frozenset()
    """Decorators that may accept more than the declaration does."""
    text: str = ""
    """Identifies an overload."""
    deprecated: bool = False
    reads_keyword: Callable[[str], bool] | None = None
    """Tests whether the function body refers to a keyword of this name."""
    load_keywords: Callable[[], Iterable[str]] = tuple
    """Returns the names that the function provably reads from its variadic keyword parameter."""
    generics: Symbol | None = None
    """Holds the type parameters of this overload."""


class ApiChange(NamedTuple):
    reason: str
    migration: str
    is_proven: bool = True


@dataclass(eq=False, repr=False)
class Symbol:
    """A declaration. All names that resolve to it share one instance."""

    kind: str
    name: str
    path: str
    signatures: Sequence[Signature] = ()
    type: Type | None = None
    variance: Variance = Variance.OUT
    required: bool | None = False
    """True if code that constructs, implements or matches the parent needs it; None if implied."""
    closed: bool = False
    """True if users construct, implement or match it, so a new required member breaks them."""
    is_incidental: bool = False
    """True if reachable but probably not intended as API, so that its changes are only notes."""
    deprecated: bool = False
    capabilities: Mapping[str, ApiChange] = frozendict()
    """Supported operations, each with the change to report if it is removed."""
    requirements: Mapping[str, ApiChange] = frozendict()
    """Preconditions of its use, each with the change to report if it is added."""
    capability_conditions: Mapping[str, FeatureCondition] = frozendict()
    """The feature condition of each key of `capabilities`."""
    bounds: frozenset[str] = frozenset()
    type_parameters: tuple[int, int] | None = None
    """The minimum and maximum number of type arguments."""
    constrained: Mapping[str, bool] = frozendict()
    """Its type parameters, and whether each is known to have a constraint."""
    constraints: Mapping[str, Type] = frozendict()
    defaults: Mapping[str, Type] = frozendict()
    """The default of each type parameter that has one."""
    instance_class: Symbol | None = None
    load_members: Callable[[], Mapping[str, Member]] = dict
    member_predicate: Callable[[str], bool] | None = None
    """Tests whether a name that is not in `members` may still exist at run time."""
    load_external_bases: Callable[[], frozenset[str]] = frozenset
    """Returns the unresolved sources of members, such as a base class from another package."""
    describe_removed_base: Callable[[str, Symbol], ApiChange | None] | None = None
    """Takes a removed name of `external_bases` and the new symbol, and returns the change."""

    @cached_property
    def members(self) -> Mapping[str, Member]:
        self.__dict__["members"] = {}  # Terminates a cycle of bases or re-exports.
        return self.load_members()

    @cached_property
    def external_bases(self) -> frozenset[str]:
        self.__dict__["external_bases"] = frozenset()
        return self.load_external_bases()

    def may_have_member(self, name: str) -> bool:
        return self.member_predicate is not None and self.member_predicate(name)


@dataclass(eq=False, repr=False, slots=True)
class Member:
    """A name in a namespace. It is resolved lazily, since that may require parsing a file."""

    read: Callable[[], Symbol]
    public: bool = True
    """False for a name that is accessible but not exported, such as a module's own import."""
    fingerprint: Hashable = None
    """If equal in both revisions and not None, the member is unchanged and is not resolved."""
    requirements: Mapping[str, ApiChange] = frozendict()
    """Restrictions on the use of the name, each with the change to report if it is added."""
    condition: FeatureCondition = UNCONDITIONAL
    _symbol: Symbol | None = None

    @property
    def symbol(self) -> Symbol:
        self._symbol = self._symbol or self.read()
        return self._symbol

    def add_condition(self, condition: FeatureCondition) -> Member:
        return replace(self, read=lambda: self.symbol, condition=condition)

    def limit_visibility(self, public: bool) -> Member:
        return self if public else Member(lambda: self.symbol, public=False)


class TypeRules:
    """The rules for comparing type keys and bounds. A language overrides those that differ."""

    def expand_aliases(self, key: str) -> str:
        return key

    def is_mismatch(self, source: str, target: str) -> bool:
        """Return whether the key `source` provably does not match the abstract key `target`."""
        # Whatever a type parameter `_` is bound to, the tokens before it must match.
        prefix = re.split(r"(?<!\S)[_<](?!\S)", target)[0]
        return "_" in target.split() and not f"{source} ".startswith(prefix)

    def is_stricter(self, old: frozenset[str], new: frozenset[str], added: list[str]) -> bool:
        """Return whether the bounds `new`, with `added`, provably accept less than `old`."""
        return old <= new


class SymbolPair(NamedTuple):
    """A top-level symbol, such as a module, at the base and at the head. None means absent."""

    subject: str
    old: Symbol | None
    new: Symbol | None
    is_incidental: bool = False
    rules: TypeRules = TypeRules()


WRITABLE = {"assignment": ApiChange("it is now read-only", "Stop assigning to it.")}
BASIC = "basic"
"""The kind of the shape of a built-in type, which implements no interface."""
RESULTS = "results"
"""The kind of the shape of zero or several return values, which match no single type."""
OBJECT = "object"
"""The kind of a structural type. Its members inherit its variance."""
UNKNOWN = "name"
"""The kind of a symbol whose declaration is not available."""


def match_any_name(_name: str) -> bool:
    return True


def make_member(symbol: Symbol, public: bool = True) -> Member:
    return Member(lambda: symbol, public)


def make_unknown_symbol(name: str, path: str) -> Symbol:
    return Symbol(UNKNOWN, name, path, member_predicate=match_any_name)


def make_unknown_member(name: str, path: str, public: bool = True) -> Member:
    return make_member(make_unknown_symbol(name, path), public)
