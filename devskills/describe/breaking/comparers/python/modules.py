"""Converts Python modules to symbols, and resolves their imports."""

import ast
import re
import sys
from collections.abc import Sequence
from functools import cached_property, partial

from devskills.describe.breaking.comparers.python.classes import Class
from devskills.describe.breaking.comparers.python.functions import build_function_symbol
from devskills.describe.breaking.comparers.python.outline import (
    Function,
    Import,
    Scope,
    is_getattr_exhaustive,
    list_getattr_names,
    parse_module,
)
from devskills.describe.breaking.model import (
    UNKNOWN,
    Member,
    Symbol,
    make_unknown_symbol,
    match_any_name,
)
from devskills.describe.breaking.revisions import Revision
from devskills.formats.python_source import get_dotted_name, get_unqualified_name
from devskills.git_paths import join_path
from devskills.text import decode_text

_API_PAGE = re.compile(r"(?:^|/)docs?/(?:.*/)?(?:api|reference)\b.*\.(?:rst|md)$")
_DIRECTIVE = re.compile(
    r"^(?:\.\. (?:py:)?(?:auto|current)?(module|function|class|exception|data)::|:::) +([\w.]+)",
    re.MULTILINE,
)
_INTERNAL_FACTORIES = frozenset({"TypeVar", "ParamSpec", "TypeVarTuple", "getLogger", "get_logger"})
_NEVER_REEXPORTED = sys.stdlib_module_names | {"typing_extensions", "six"}
_EXTENSION_SUFFIXES = (".pyx", ".c", ".cpp", ".so")
_WRITES_GLOBALS = rb"globals\(\)\s*(?:\[[^\]\n]*\]\s*=[^=]|\.update)|sys\.modules\[__name__\]"


class ModuleIndex:
    def __init__(self, revision: Revision, roots: Sequence[str]) -> None:
        """`roots` are the directories that would be on `sys.path`."""
        self.revision = revision
        self._roots = roots
        self._cache: dict[str, Module | None] = {}

    @cached_property
    def documented_names(self) -> frozenset[str]:
        """The dotted names in Sphinx and mkdocstrings directives."""
        names: set[str] = set()
        pages = (path for path in self.revision.files if "doc" in path and _API_PAGE.search(path))
        for path in pages:
            module = ""
            for kind, name in _DIRECTIVE.findall(decode_text(self.revision.read_file(path))):
                if kind == "module":
                    module = name
                else:
                    names |= {name, f"{module}.{name}"}
        return frozenset(names)

    def find_module(self, name: str) -> Module | None:
        if name not in self._cache:
            stems = [join_path(root, name.replace(".", "/")) for root in self._roots]
            suffixes = ("/__init__.py", ".py", "/__init__.pyi", ".pyi", *_EXTENSION_SUFFIXES)
            paths = (stem + suffix for stem in stems for suffix in suffixes)
            path = next((path for path in paths if path in self.revision.files), None)
            self._cache[name] = Module(self, name, path) if path else None
        return self._cache[name]

    def is_namespace(self, name: str) -> bool:
        """Return whether `name` is importable as a namespace package, with no `__init__.py`."""
        stems = (join_path(root, name.replace(".", "/")) for root in self._roots)
        paths = (path for stem in stems for path in self.revision.directories.get(stem, ()))
        return any(path.endswith(".py") for path in paths)


class Module(Symbol):
    def __init__(self, modules: ModuleIndex, name: str, path: str) -> None:
        super().__init__("module", name, path, load_members=self._load_members)
        self.member_predicate = self._may_have_dynamic_member
        self._modules = modules
        self._is_package = path.endswith(("/__init__.py", "/__init__.pyi"))
        self._symbols: dict[str, Symbol] = {}

    @cached_property
    def scope(self) -> Scope | None:
        if self.path.endswith(_EXTENSION_SUFFIXES):
            return None
        return self._modules.revision.parse_file(self.path, parse_module)

    def get_symbol(self, name: str) -> Symbol:
        if name not in self._symbols:
            # The placeholder terminates an import cycle.
            self._symbols[name] = make_unknown_symbol(name, self.path)
            symbol = self._read_symbol(name)
            self._symbols[name] = symbol or self._symbols[name]
            if isinstance(symbol, Class) and symbol.path == self.path:
                symbol.record_exception_bases()
        return self._symbols[name]

    def _load_members(self) -> dict[str, Member]:
        scope = self.scope
        if scope is None:
            return {}
        visibility = {
            name: self._is_package
            for source in self._star_sources
            if source
            for name, member in source.members.items()
            if member.public
        }
        visibility |= {name: self._is_exported(name, scope) for name in scope.names}
        if scope.exported is not None:
            visibility = {
                name: public and (scope.has_computed_exports or self._is_documented(name))
                for name, public in visibility.items()
            }
            visibility |= dict.fromkeys(sorted(scope.exported), True)
        visibility |= dict.fromkeys(list_getattr_names(scope), True)
        return {
            name: Member(partial(self._resolve_export, name), public and not self._is_private(name))
            for name, public in visibility.items()
        }

    def _is_documented(self, name: str) -> bool:
        qualified_name = f"{self.name}.{name}"
        return not self._is_private(name) and qualified_name in self._modules.documented_names

    def _is_private(self, name: str) -> bool:
        return name.startswith("_") and not (name == "__version__" and "." not in self.name)

    def _resolve_export(self, name: str) -> Symbol:
        symbol = self.get_symbol(name)
        # A changed module is compared under its own name.
        return make_unknown_symbol(name, self.path) if isinstance(symbol, Module) else symbol

    def _is_exported(self, name: str, scope: Scope) -> bool:
        declarations = scope.names[name]
        if name in scope.typing_only and "__getattr__" not in scope.names:
            return False
        if imports := [node for node in declarations if isinstance(node, Import)]:
            is_reexport = imports[-1].is_explicit or self._is_submodule_reexport(imports[-1])
            return is_reexport or self._is_unused_reexport(name, imports[-1])
        value = getattr(declarations[-1], "value", None)
        callee = get_unqualified_name(value) if isinstance(value, ast.Call) else ""
        return callee not in _INTERNAL_FACTORIES

    def _is_submodule_reexport(self, declaration: Import) -> bool:
        """A package re-exports what it imports from a submodule or from a private module."""
        source = f"{self._resolve_import_name(declaration.module)}."
        is_private = source.startswith(f"{self.name.partition('.')[0]}.") and "._" in source
        is_submodule = source.startswith(f"{self.name}.") or is_private
        return self._is_package and is_submodule and declaration.name is not None

    def _is_unused_reexport(self, name: str, declaration: Import) -> bool:
        """An unused import is a re-export if it is in `__init__.py` or has a `noqa` comment."""
        is_standard = declaration.module.partition(".")[0] in _NEVER_REEXPORTED
        if is_standard or not declaration.name or not (self._is_package or declaration.has_noqa):
            return False
        source = self._modules.revision.read_file(self.path)
        return len(re.findall(rf"\b{name}\b".encode(), source)) == 1

    @cached_property
    def _star_sources(self) -> list[Module | None]:
        names = self.scope.star_imports if self.scope else []
        return [self._modules.find_module(self._resolve_import_name(name)) for name in names]

    def _resolve_import_name(self, module: str) -> str:
        name = module.lstrip(".")
        if not (level := len(module) - len(name)):
            return name
        parts = self.name.split(".")
        return ".".join(filter(None, [*parts[: len(parts) - level + self._is_package], name]))

    def _read_symbol(self, name: str) -> Symbol | None:
        scope = self.scope
        if scope is None or name not in scope.names:
            for source in reversed(self._star_sources):
                if source and name in source.members:
                    return source.get_symbol(name)
            return self._modules.find_module(f"{self.name}.{name}")
        last = scope.names[name][-1]
        if isinstance(last, Import):
            return self._resolve_import(last)
        if isinstance(last, Function):
            functions = [node for node in scope.names[name] if isinstance(node, Function)]
            return build_function_symbol(functions, name, self.path, "")
        if isinstance(last, ast.ClassDef):
            return Class(last, self.path, self._resolve_name)
        return self._read_variable(name, last.value, scope)

    def _resolve_import(self, declaration: Import) -> Symbol | None:
        target = self._resolve_import_name(declaration.module)
        source = self._modules.find_module(target)
        if declaration.name is None:
            return source
        if source is None or source is self:
            submodule = self._modules.find_module(f"{target}.{declaration.name}")
            return submodule or make_unknown_symbol(declaration.name, self.path)
        return source.get_symbol(declaration.name)

    def _read_variable(self, name: str, value: ast.expr | None, scope: Scope) -> Symbol:
        if isinstance(value, ast.Name | ast.Attribute):
            original = self._resolve_name(get_dotted_name(value))
            if original.kind in ("class", "function"):
                return original
        is_listed = name in (scope.exported or ())
        is_pattern = isinstance(value, ast.Call) and get_unqualified_name(value) == "compile"
        is_temporary = name in scope.conditional or is_pattern
        symbol = Symbol("value", name, self.path, member_predicate=match_any_name)
        symbol.is_incidental = is_temporary and not is_listed
        return symbol

    def _resolve_name(self, dotted_name: str) -> Symbol:
        first, *rest = dotted_name.split(".")
        symbol = self.get_symbol(first)
        for name in rest:
            if isinstance(symbol, Module):
                symbol = symbol.get_symbol(name)
            else:
                symbol = make_unknown_symbol(name, self.path)
        if symbol.kind != UNKNOWN:
            return symbol
        last = self.scope.names.get(first, [None])[-1] if self.scope else None
        if isinstance(last, Import) and last.module.partition(".")[0] in sys.stdlib_module_names:
            qualified_name = ".".join(filter(None, [last.module, last.name, *rest]))
            return make_unknown_symbol(qualified_name, self.path)
        return make_unknown_symbol(rest[-1], self.path) if rest else symbol

    def _may_have_dynamic_member(self, name: str) -> bool:
        return self._may_define_dynamically(name) or any(
            source is None or source._may_define_dynamically(name) for source in self._star_sources
        )

    def _may_define_dynamically(self, name: str) -> bool:
        if self.scope is None or self._modules.find_module(f"{self.name}.{name}"):
            return True
        source = self._modules.revision.read_file(self.path)
        definitions = self.scope.names.get("__getattr__", [])
        if not definitions:
            return bool(re.search(_WRITES_GLOBALS, source))
        # A `__getattr__` that compares its argument with literals provides only those names.
        is_literal = isinstance(definitions[-1], Function) and any(
            isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.In | ast.NotEq)
            for node in ast.walk(definitions[-1])
        )
        is_named = re.search(rf"""["'_]{re.escape(name)}\b""".encode(), source)
        return bool(is_named) or not (is_literal or is_getattr_exhaustive(self.scope))
