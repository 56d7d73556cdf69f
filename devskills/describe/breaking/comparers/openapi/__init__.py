"""OpenAPI documents: operations, and the schemas of their requests and responses."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from devskills.describe.breaking.comparer import Comparer
from devskills.describe.breaking.report import ApiFinding, Note, SkippedFile
from devskills.describe.breaking.revisions import Revision, RevisionPair
from devskills.describe.file_kinds import FileKind, classify_file
from devskills.formats.documents import load_document
from devskills.formats.manifests import MANIFEST_NAMES
from devskills.git_paths import get_basename, iter_ancestors
from devskills.text import get_parent_directory
lazy from devskills.describe.breaking.comparers.openapi.operations import iter_operation_pairs
lazy from devskills.describe.breaking.comparison import compare_symbols
lazy from devskills.formats.openapi import OpenApiDocument, is_openapi

_MAX_BYTES = 32_000_000
_VERSION_KEY = rb"""(?m)(?:^|["'])(?:openapi|swagger)["']?\s*:\s*["']?[23]"""
_DOCUMENT_NAME = r"(?i)openapi|swagger|^(?:api|spec)\."
_SUFFIXES = (".json", ".yaml", ".yml")
_IGNORED_KINDS = {
    FileKind.TEST,
    FileKind.EXAMPLE,
    FileKind.VENDORED,
    FileKind.LOCK,
    FileKind.CI,
    FileKind.BUILD,
}


class OpenApiComparer(Comparer):
    def matches_path(self, path: str) -> bool:
        is_data = path.endswith(_SUFFIXES) and get_basename(path) not in MANIFEST_NAMES
        return is_data and classify_file(path) not in _IGNORED_KINDS

    def compare_files(self, paths: Sequence[str], revisions: RevisionPair) -> Iterator[ApiFinding]:
        base, head = revisions.sides
        candidates = sorted({*paths, *_iter_referrers(paths, head)})
        added = [path for path in candidates if path not in base.files and _is_spec(head, path)]
        for path in filter(partial(_is_spec, base), candidates):
            new_path = path if path in head.files else _find_rename_target(path, added)
            if new_path is None:
                yield Note(path, "The OpenAPI document was deleted; check that its API remains.")
                continue
            old = OpenApiDocument(path, partial(_load_document, base))
            new = OpenApiDocument(new_path, partial(_load_document, head))
            if is_openapi(old.root.value) and is_openapi(new.root.value):
                try:
                    yield from compare_symbols(iter_operation_pairs(old, new), ".")
                except RecursionError:
                    yield SkippedFile(path, "its schemas are nested too deeply")
            elif is_openapi(old.root.value):
                yield SkippedFile(new_path, "it is no longer an OpenAPI document")


def _iter_referrers(paths: Sequence[str], head: Revision) -> Iterator[str]:
    """Yield the documents in the ancestor directories of `paths` that `$ref` another file."""
    for directory in {directory for path in paths for directory in iter_ancestors(path)}:
        for path in head.directories.get(directory, ()):
            is_document = path.endswith(_SUFFIXES) and re.search(_DOCUMENT_NAME, get_basename(path))
            if is_document and re.search(rb"""\$ref["']?:\s*["']?[\w.]""", head.read_file(path)):
                yield path


def _is_spec(revision: Revision, path: str) -> bool:
    data = revision.read_file(path)
    if (b"openapi" in data or b"swagger" in data) and re.search(_VERSION_KEY, data):
        return True
    return b"\0" in data and bool(re.search(_DOCUMENT_NAME, get_basename(path)))


def _find_rename_target(path: str, added: Sequence[str]) -> str | None:
    """Return the document in `added` that the deleted `path` was moved or converted to."""
    stem, directory = get_basename(path).rpartition(".")[0], get_parent_directory(path)
    candidates = [new for new in added if get_basename(new).startswith(stem)]
    candidates = candidates or [new for new in added if get_parent_directory(new) == directory]
    return candidates[0] if len(candidates) == 1 else None


def _load_document(revision: Revision, path: str) -> Any:
    return revision.parse_file(path, load_document, _MAX_BYTES)
