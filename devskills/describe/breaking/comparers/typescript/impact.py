"""Determines which files a change can affect, so that the others are never parsed."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from tree_sitter import Node

from devskills.describe.breaking.comparers.typescript.entry_points import resolve_import
from devskills.describe.breaking.comparers.typescript.inference import (
    find_returned_expression,
    read_public_entries,
)
from devskills.describe.breaking.comparers.typescript.outline import (
    CLASSES,
    FUNCTIONS,
    NAMESPACES,
    TYPE_DECLARATIONS,
    Outline,
    Target,
    group_by_name,
    is_public,
    parse_outline,
)
from devskills.describe.breaking.revisions import RevisionPair
from devskills.describe.breaking.syntax import (
    PARSE_ERROR_REASON,
    get_field,
    get_text,
    list_children,
    split_words,
)
from devskills.text import collapse_whitespace, compile_lazily, decode_text

# Each pattern starts with a literal, which `re` finds much faster than `^` or an alternation.
_IMPORT_OR_EXPORT = compile_lazily(r"""\n(import|export)\s+([^'"();=]*?)\s*from\s*['"]([^'"]+)""")
_LOCAL_EXPORT = compile_lazily(
    r"export(?:\s*(?:type\s*)?\{([^}]*)\}(?!\s*from)| default \{([^}]*)"
    r"| (?:const \w+ =|default|=) (?:new )?([\w.]+)(?:;?$|\())",
    re.MULTILINE,
)
_FACTORY_CALL = compile_lazily(r"\nconst (\w+) = (?:new )?(\w+)\(")
_MAX_CACHED_TREES = 500
_COMMENT = compile_lazily(r"(?m)^\s*(?://|/?\*).*")
_MAY_HAVE_BODY = compile_lazily(rb"\{|=>")
_PRIVATE = (b"#", b"private ")
_PARTIAL = compile_lazily(rb"Partial<(\w+)")
_TYPE_OF = compile_lazily(r"typeof ([\w$]+)")
_SUBCLASS = compile_lazily(r"class [^{]*extends ([\w$]+)")


class ChangeImpact:
    def __init__(self, paths: Sequence[str], directory: str, revisions: RevisionPair) -> None:
        self.changed_paths = revisions.changed_paths
        self.affected_paths: set[str] = set()
        """The files whose exports changed outside function bodies."""
        self._revisions = revisions
        self._head = revisions.head
        self._error_paths: set[str] = set()
        self._types: set[str] = set()
        self._directory = directory
        self._references: dict[str, set[str]] = {}
        for path in revisions.parse_concurrently(paths, parse_outline):
            old, new = (side.try_parse_file(path, parse_outline) for side in revisions.sides)
            if not (isinstance(old, Outline) and isinstance(new, Outline)):
                self.affected_paths.add(path)
                if isinstance(old, Outline):
                    self._record_changed_types(old, Outline())
                continue
            if list(map(get_text, old.error_nodes)) != list(map(get_text, new.error_nodes)):
                self._error_paths.add(path)
            if path in self._error_paths or _has_different_exports(old, new):
                self.affected_paths.add(path)
            self._record_changed_types(old, new)
            if len(paths) > _MAX_CACHED_TREES and path not in self.affected_paths:
                revisions.discard_parsed(path, parse_outline)
        while dependents := {
            name
            for name, references in self._references.items()
            if name not in self._types and references & self._types
        }:
            self._types |= dependents
        self.changed_types = frozenset(self._types)
        """The redefined types, and the types in changed files that refer to them."""
        data = b" ".join(revisions.head.read_file(path) for path in self.affected_paths)
        self.partial_types = frozenset(map(decode_text, _PARTIAL.findall(data)))
        """The types that are used as `Partial<T>`."""
        self._get_dependencies = cache(self._find_dependencies)
        self.is_unaffected = cache(self._is_unaffected)

    def report_parse_errors(self, path: str) -> None:
        """Called only for files that are reachable from an entry point."""
        if path in self._error_paths:
            self._revisions.mark_skipped(path, PARSE_ERROR_REASON)

    def _record_changed_types(self, old: Outline, new: Outline) -> None:
        def is_changed(name: str) -> bool:
            before, after = old.declarations.get(name, ()), new.declarations.get(name, ())
            return _has_different_headers(before, after)

        for name, nodes in old.declarations.items():
            if any(node.type in TYPE_DECLARATIONS for node in nodes):
                text = " ".join(map(get_text, nodes))
                self._references[name] = split_words(text)
                self._types.update(filter(is_changed, [name, *_TYPE_OF.findall(text)]))
            elif _has_removed_member(nodes[0], new.declarations.get(name)):
                self._types.add(name)

    def _is_unaffected(self, path: str) -> bool:
        """Return whether the exports of `path` are provably equal in both revisions."""
        paths, seen = [path] if self.affected_paths else [], {path}
        for current in paths:
            if current in self.affected_paths:
                return False
            if (dependencies := self._get_dependencies(current)) is None:
                return False
            paths += dependencies - seen
            seen |= dependencies
        return True

    def _find_dependencies(self, path: str) -> set[str] | None:
        """Return the files that `path` re-exports or extends, or None if it must be parsed."""
        source = decode_text(self._head.read_file(path))
        if not source or ("require(" in source and "export" in source):
            return None
        clauses = [*map("".join, _LOCAL_EXPORT.findall(source)), *_SUBCLASS.findall(source)]
        referenced = split_words(" ".join(clauses)) - {"type", "as"}
        calls = _FACTORY_CALL.findall(source) if referenced else ()
        referenced |= {factory for name, factory in calls if name in referenced}
        paths = set()
        for keyword, clause, specifier in _IMPORT_OR_EXPORT.findall(f"\n{source}"):
            names = split_words(clause) if keyword == "import" else set()
            if not names.isdisjoint(self.changed_types):
                return None
            if keyword == "export" or not names.isdisjoint(referenced):
                paths.add(resolve_import(self._head, self._directory, specifier, path))
        return {dependency for dependency in paths if dependency}


def _has_different_exports(old: Outline, new: Outline) -> bool:
    headers: dict[bytes | None, str] = {}  # shared, since most declarations are unchanged
    return _summarize_exports(old, headers) != _summarize_exports(new, headers)


def _summarize_exports(outline: Outline, headers: dict[bytes | None, str]) -> dict[str, object]:
    """Return the headers of the exports, and of the declarations and imports they refer to."""

    def get_cached_header(target: Target) -> str:
        if not isinstance(target, Node):
            return str(target)
        if (source := target.text) not in headers:
            headers[source] = _build_header(target)
        return headers[source]

    summary: dict[str, object] = {
        "*": (outline.star_exports, outline.hidden, outline.type_only, outline.unparsed_words)
    }
    pending: list[tuple[str, Sequence[Target]]] = [
        (f"export {name}", [target]) for name, target in outline.exports.items()
    ]
    if outline.export_assignment:
        pending.append(("export =", [outline.export_assignment]))
    unvisited = outline.declarations.keys() | outline.imports.keys()
    for key, targets in pending:
        summary[key] = text = " ".join(map(get_cached_header, targets))
        for name in split_words(text) & unvisited:
            unvisited.remove(name)
            properties = outline.assigned_properties.get(name, {})
            declarations: Sequence[Target] = outline.declarations.get(name, [])
            declarations = declarations or [outline.imports[name]]
            pending.append((name, [*declarations, *properties, *properties.values()]))
    return summary


def _has_different_headers(old: Sequence[Node], new: Sequence[Node]) -> bool:
    if [node.text for node in old] == [node.text for node in new]:
        return False
    return list(map(_build_header, old)) != list(map(_build_header, new))


def _has_removed_member(old: Node, new: Sequence[Node] | None) -> bool:
    if old.type not in CLASSES or not new or old.text == new[0].text:
        return False
    before = group_by_name(list_children(get_field(old, "body")))
    after = group_by_name(list_children(get_field(new[0], "body")))
    return any(is_public(name, before[name]) for name in before.keys() - after.keys())


def _build_header(node: Node) -> str:
    """Return the text of `node` without comments, private members and function bodies."""
    return collapse_whitespace(_COMMENT.sub("", decode_text(b" ".join(_iter_header_tokens(node)))))


def _iter_header_tokens(node: Node) -> Iterator[bytes]:
    source = node.text or b""
    if not _MAY_HAVE_BODY.search(source) or node.type in TYPE_DECLARATIONS or node.child_count == 0:
        yield source
        return
    result = get_field(node, "body") if node.type == "arrow_function" else None
    for child in node.children:
        is_block = child.type == "statement_block" and node.type not in NAMESPACES
        is_private = node.type == "class_body" and (child.text or b"").startswith(_PRIVATE)
        if is_block or child == result:
            yield from _iter_result_tokens(find_returned_expression(node))
        elif not (child.is_extra or is_private):
            yield from _iter_header_tokens(child)


def _iter_result_tokens(result: Node | None) -> Iterator[bytes]:
    if result and result.type in FUNCTIONS:
        yield from _iter_header_tokens(result)
    for key, function in read_public_entries(result).items():
        yield key.encode()
        yield from _iter_header_tokens(function) if function else ()
