"""Maps the entry points of a package from their build output to their source files."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from devskills.describe.breaking.comparers.typescript.outline import is_declaration_file
from devskills.describe.breaking.revisions import Revision
from devskills.describe.file_kinds import FileKind, classify_file
from devskills.formats.documents import get_list, get_mapping, get_string
from devskills.formats.manifests import Manifest
from devskills.git_paths import get_relative_path, join_path
from devskills.text import compile_lazily, get_parent_directory

_SOURCE_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".d.ts", ".js", ".jsx", ".mjs", ".cjs")
_SUFFIX = compile_lazily(r"(?:\.d)?\.[cm]?[jt]sx?$")
_OUTPUT_DIRECTORY = compile_lazily(
    r"\.?(?:dist(?:ribution|-\w+)?|lib|build|out(?:put)?|es[m\d]*|cjs|mjs|umd|commonjs|module"
    r"|types|typings|dts|src)/"
)
_SOURCE_ROOTS = ("src", "source", "lib", "")
_CONDITIONS = ("source", "types", "typings", "import", "module", "default", "require", "main")


def _find_source_file(revision: Revision, stem: str) -> str | None:
    base_path = _SUFFIX.sub("", stem)
    # An import in TypeScript names the output file; one in JavaScript names the source file.
    if stem != base_path and stem in revision.files:
        return stem
    prefixes = (base_path, join_path(base_path, "index"))
    candidates = (prefix + suffix for prefix in prefixes for suffix in _SOURCE_SUFFIXES)
    return next((path for path in candidates if path in revision.files), None)


def resolve_import(revision: Revision, package: str, specifier: str, importer: str) -> str | None:
    """Return the file that `specifier` in `importer` refers to; None for another package."""
    if specifier.startswith("."):
        stem = posixpath.normpath(posixpath.join(get_parent_directory(importer), specifier))
    elif specifier.startswith(("@/", "~/", "src/")):
        stem = join_path(package, f"src/{specifier.partition('/')[2]}")
    else:
        return None
    stem = "" if stem == "." else stem
    # In TypeScript, an import of `a.js` resolves to `a.ts` or `a.d.ts` first.
    typed = re.sub(r"\.[cm]?js$", "", stem) if importer.endswith("ts") else stem
    return _find_source_file(revision, typed) or _find_source_file(revision, stem)


class EntryPoints:
    def __init__(self, revision: Revision, directory: str, manifest: Manifest) -> None:
        self._revision = revision
        self._directory = directory
        fields = manifest.published_fields
        exports = fields.get("exports")
        exports = exports if isinstance(exports, str | list | dict) else None
        self.is_encapsulated = exports is not None
        if not any(key.startswith(".") for key in get_mapping(exports)):
            legacy = {key: fields[key] for key in _CONDITIONS if get_string(fields.get(key))}
            # TypeScript falls back to `index.d.ts` if the manifest names no declarations.
            is_untyped = legacy and not legacy.keys() & {"types", "typings"}
            if is_untyped and join_path(directory, "index.d.ts") in revision.files:
                legacy["types"] = "index.d.ts"
            exports = {".": exports or legacy or "index.js"}
        exports = get_mapping(exports)
        self._targets = {key: list(_iter_targets(value)) for key, value in exports.items()}
        patterns = (key for key in self._targets if "*" in key)
        self._patterns = sorted(patterns, key=lambda key: (-key.find("*"), -len(key)))
        # All builds of one entry point map to the same stem.
        self._get_source_by_stem = cache(self._find_source_by_stem)
        self._get_sources = cache(self._find_sources)

    def is_declared(self, subpath: str) -> bool:
        return bool(self._resolve_targets(subpath))

    def iter_subpaths(self) -> Iterator[str]:
        for key, targets in self._targets.items():
            if "*" not in key:
                if targets:
                    yield key
                continue
            for wildcard in dict.fromkeys(
                value
                for target in targets
                if _SUFFIX.search(target) or not target.endswith("./*")
                for value in self._iter_wildcard_values(target)
            ):
                if self.is_declared(key.replace("*", wildcard)):
                    yield key.replace("*", wildcard)

    def is_incidental(self, subpath: str) -> bool:
        """Return whether only `./*` matches the nested `subpath`, which may never be emitted."""
        patterns = [key for key in self._patterns if _match_wildcard(key, subpath)]
        return patterns == ["./*"] and subpath.count("/") > 1 and subpath not in self._targets

    def is_listed(self, subpath: str) -> bool:
        return bool(self._targets.get(subpath))

    def list_files(self, subpath: str) -> list[str]:
        """Return the source of `subpath`; for a declaration file, also its JavaScript file."""
        candidates = [*self._get_sources(subpath)]
        if None in candidates and self.is_listed(subpath):
            # A bundler's output name is arbitrary, so the source name is derived from `subpath`.
            names = ["index", "main", "mod"] if subpath == "." else [subpath[2:]]
            index = candidates.index(None)
            candidates[index:index] = map(self._get_source_by_stem, names)
        paths = [path for path in candidates if path]
        if paths and is_declaration_file(paths[0]):
            return paths[:1] + [path for path in paths if path.endswith("js")][:1]
        if paths and (declaration_path := _SUFFIX.sub(".d.ts", paths[0])) in self._revision.files:
            return [declaration_path, paths[0]]
        return paths[:1]

    def list_commonjs_files(self, subpath: str) -> list[str]:
        """Return the source file for `require`, if `import` resolves to an `.mjs` file."""
        scripts = [path for path in self._get_sources(subpath) if path and path.endswith("js")]
        if not scripts or not scripts[0].endswith(".mjs"):
            return []
        return [path for path in scripts if not path.endswith(".mjs")][:1]

    def _find_sources(self, subpath: str) -> list[str | None]:
        return list(map(self._find_source, filter(self._is_code, self._resolve_targets(subpath))))

    def _is_code(self, target: str) -> bool:
        return bool(_SUFFIX.search(target)) or "." not in posixpath.basename(target)

    def _resolve_targets(self, subpath: str) -> list[str]:
        if subpath in self._targets:
            return self._targets[subpath]
        # Node.js selects the pattern with the longest prefix.
        for key in self._patterns:
            if (wildcard := _match_wildcard(key, subpath)) is not None:
                return [target.replace("*", wildcard) for target in self._targets[key]]
        return []

    def _find_source(self, target: str) -> str | None:
        path = join_path(self._directory, posixpath.normpath(target))
        if path in self._revision.files and self._classify_file(path) is not FileKind.GENERATED:
            return path
        return next(filter(None, map(self._get_source_by_stem, _iter_source_stems(target))), None)

    def _classify_file(self, path: str) -> FileKind:
        return classify_file(get_relative_path(path, self._directory))

    def _find_source_by_stem(self, stem: str) -> str | None:
        stems = (join_path(self._directory, join_path(root, stem)) for root in _SOURCE_ROOTS)
        return next(filter(None, (_find_source_file(self._revision, path) for path in stems)), None)

    def _iter_wildcard_values(self, target: str) -> Iterator[str]:
        """Yield the values of `*` for which `target` has a source file."""
        for stem in _iter_source_stems(target):
            for source_root in _SOURCE_ROOTS:
                pattern = join_path(self._directory, join_path(source_root, stem))
                prefix = pattern.partition("*")[0]
                wildcards = [
                    wildcard
                    for path in self._revision.files
                    if path.startswith(prefix) and _SUFFIX.search(path)
                    if (wildcard := _match_wildcard(pattern, _SUFFIX.sub("", path)))
                    and self._classify_file(path) is FileKind.SOURCE
                ]
                if wildcards:
                    yield from wildcards
                    return


def _iter_targets(value: Any) -> Iterator[str]:
    """Yield the paths in the `exports` value `value`, in the order of `_CONDITIONS`."""
    if isinstance(value, str):
        yield value
    conditions = get_mapping(value)
    order = sorted(conditions, key=lambda key: (*_CONDITIONS, key).index(key))
    for inner in (*get_list(value), *(conditions[key] for key in order)):
        yield from _iter_targets(inner)


def _iter_source_stems(target: str) -> Iterator[str]:
    """For `dist/esm/a.js`, yield `a` and then `esm/a`."""
    stems = [_SUFFIX.sub("", posixpath.normpath(target))]
    while match := _OUTPUT_DIRECTORY.match(stems[-1]):
        stems.append(stems[-1][match.end() :])
    yield from (stem for stem in reversed(stems) if not stem.startswith("dist"))


def _match_wildcard(pattern: str, path: str) -> str | None:
    prefix, wildcard, suffix = pattern.partition("*")
    is_match = wildcard and path.startswith(prefix) and path[len(prefix) :].endswith(suffix)
    return path[len(prefix) : len(path) - len(suffix)] if is_match else None
