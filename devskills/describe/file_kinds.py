"""Classification of files by path."""

import re
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path
lazy import tomllib

from devskills.text import compile_lazily


class FileKind(StrEnum):
    """Ordered by importance to a reviewer."""

    MIGRATION = "migration"
    SOURCE = "source"
    BUILD = "build"
    CONFIG = "config"
    CI = "ci"
    TEST = "test"
    DOCS = "docs"
    EXAMPLE = "example"
    ASSET = "asset"
    GENERATED = "generated"
    VENDORED = "vendored"
    LOCK = "lock"


PRODUCTION_KINDS = frozenset({FileKind.SOURCE, FileKind.MIGRATION})
MACHINE_WRITTEN_KINDS = frozenset({FileKind.GENERATED, FileKind.VENDORED, FileKind.LOCK})
_UNSHIPPED_KINDS = frozenset(
    {FileKind.TEST, FileKind.EXAMPLE, FileKind.DOCS, FileKind.VENDORED, FileKind.CI}
)

_NO_MATCH = "(?!)"
_JVM_FILE = r"[^/]*\.(?:java|kts?|scala|groovy|aidl)$"
_DOMAIN = r"(?:com|org|net|edu|gov|dev|app|[a-z]{2})"
# Each match ends where the package directories start. The first matching pattern is used.
_JVM_SOURCE_ROOTS = [
    # Maven, Gradle, sbt, Android and Kotlin Multiplatform
    compile_lazily(r"(?:^|/)src/(?:[^/]+/)?(?:java|kotlin|scala|groovy|aidl)(?:-?\d[^/]*)?/"),
    compile_lazily(rf"(?:^|/)src/[^/]+/(?:resources|proto)/(?=(?!js/|ui/){_DOMAIN}/)"),
    # Ant, Eclipse, Mill, Bazel and Play
    compile_lazily(rf"(?:^|/)src/(?:(?:tests?|it)/)?(?=(?:.*/)?{_JVM_FILE})"),
    compile_lazily(rf"(?:^|/)(?=(?:com|org|net|edu|io)/(?:.*/)?{_JVM_FILE})"),
    compile_lazily(r"(?:^|/)(?=(?:com|org)/example/)|(?:^|/)(?:src|java)/(?=com/)"),
]
_JVM_PATH_HINT = compile_lazily(
    r"java|kotlin|scala|groovy|aidl|\.kts?$|(?:resources|proto|com|org)/"
)
_JVM_TEST_ROOT = compile_lazily(
    r"(?:^|/)(?:src/(?:it|test[A-Z]\w*|\w+Test(?:[A-Z]\w*)?)|javatests)/"
)
_MEANINGFUL_PACKAGE = compile_lazily(r"migrations?|generated")


@lru_cache(maxsize=100_000)
def classify_file(path: str) -> FileKind:
    directory, slash, name = _strip_jvm_package(path).lower().rpartition("/")
    for kind, directory_pattern, name_pattern in _load_rules():
        if name_pattern.fullmatch(name) or directory_pattern.search(directory + slash):
            return kind
    return FileKind.CONFIG


@cache
def _load_rules() -> list[tuple[FileKind, re.Pattern[str], re.Pattern[str]]]:
    """Return (kind, directory pattern, file name pattern) tuples, in order of precedence."""
    rules = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [
        (
            FileKind(kind),
            re.compile(rf"(?:^|/)(?:{rule.get('directories', _NO_MATCH)})/", re.VERBOSE),
            re.compile(rule.get("names", _NO_MATCH), re.VERBOSE),
        )
        for kind, rule in rules.items()
    ]


def _strip_jvm_package(path: str) -> str:
    """Remove package directories such as `com/example/`, which do not determine the kind."""
    if not _JVM_PATH_HINT.search(path):  # avoids compiling the other patterns
        return path
    matches = (pattern.search(path) for pattern in _JVM_SOURCE_ROOTS)
    if not (root := next(filter(None, matches), None)):
        return path
    *packages, name = path[root.end() :].split("/")
    source_root = _JVM_TEST_ROOT.sub("/test/", path[: root.end()])
    return source_root + "/".join([*filter(_MEANINGFUL_PACKAGE.fullmatch, packages), name])


def is_shipped(directory: str) -> bool:
    """Return False if `directory` contains tests, examples, docs, CI or vendored code."""
    return classify_file(f"{directory}/file.c") not in _UNSHIPPED_KINDS
