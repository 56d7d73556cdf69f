"""Selects the importable packages of a Go module in which a declaration changed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from devskills.describe.breaking.comparers.go.outline import File, parse_outline
from devskills.describe.breaking.comparers.go.package import GoModule, is_source
from devskills.describe.breaking.model import SymbolPair, TypeRules
from devskills.describe.breaking.packages import Package
from devskills.describe.breaking.report import ApiFinding, SkippedFile
from devskills.describe.breaking.revisions import RevisionPair
from devskills.describe.breaking.syntax import PARSE_ERROR_REASON, get_header
from devskills.describe.file_kinds import is_shipped
from devskills.git_paths import get_relative_path
from devskills.text import get_parent_directory

_MAX_ALIAS_DEPTH = 4
_UNIMPORTABLE = re.compile(r"(?:^|/)(?:internal|testdata|vendor|cmd|[._][^/]*)(?:/|$)")


class _GoRules(TypeRules):
    def __init__(self) -> None:
        self.aliases: dict[str, str] = {}

    def expand_aliases(self, key: str) -> str:
        for _ in range(_MAX_ALIAS_DEPTH):
            key = " ".join(self.aliases.get(token, token) for token in key.split())
        return key


def iter_package_pairs(package: Package) -> Iterator[SymbolPair | ApiFinding]:
    by_directory = defaultdict(list)
    for path in filter(is_source, package.changed_paths):
        relative_path = get_relative_path(get_parent_directory(path), package.directory)
        if is_shipped(relative_path) and not _UNIMPORTABLE.search(relative_path):
            by_directory[get_parent_directory(path)].append(path)
    base = GoModule(package.revisions.base, package.directory, package.old)
    head = GoModule(package.revisions.head, package.directory, package.new)
    rules = _GoRules()
    for directory, paths in by_directory.items():
        if not _has_changed_declarations(paths, package.revisions):
            continue
        old, new = base.load_package(directory), head.load_package(directory)
        if not (old.is_readable and new.is_readable):
            yield SkippedFile(paths[0], "a file of its package could not be parsed")
            continue
        rules.aliases |= old.aliases | new.aliases
        name = next((file.package for file in old.files + new.files), "")
        subject = get_relative_path(directory, package.directory) or name
        yield SymbolPair(subject, old.build_symbol(), new.build_symbol(), rules=rules)


def _has_changed_declarations(paths: list[str], revisions: RevisionPair) -> bool:
    outlines, parse_errors = [], []
    for revision in revisions.sides:
        files = [file for path in paths if (file := revision.parse_file(path, parse_outline))]
        outlines.append({header for file in files for header in _list_headers(file)})
        parse_errors.append({(file.path, word) for file in files for word in file.unparsed_words})
    for path, _ in parse_errors[0] ^ parse_errors[1]:
        revisions.mark_skipped(path, PARSE_ERROR_REASON)
    return outlines[0] != outlines[1]


def _list_headers(file: File) -> list[bytes]:
    """Return the node type and text of each declaration in `file`, up to its body."""
    methods = [method for by_name in file.methods.values() for method in by_name.values()]
    nodes = [declaration.node for declaration in (*file.names.values(), *methods)]
    return [file.package.encode(), *(node.type.encode() + get_header(node) for node in nodes)]
