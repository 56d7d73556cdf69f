import pytest

from devskills.formats.documents import FormatError
from devskills.formats.node.lock_files import (
    LockEntry,
    parse_bun_lock,
    parse_npm_lock,
    parse_pnpm_lock,
    parse_yarn_lock,
)
from devskills.formats.node.package import NodeDependency, find_overridden_names, parse_package_json

PNPM_9 = """\
---
lockfileVersion: '9.0'
importers:
  .: {}
---
lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      '@a/b':
        specifier: ^1.0.0
        version: 1.2.0(react@18.0.0)
packages:
  '@a/b@1.2.0':
    resolution: {integrity: sha512-a}
"""
PNPM_5 = """\
lockfileVersion: 5.4
specifiers:
  '@a/b': ^1.0.0
dependencies:
  '@a/b': 1.2.0_react@18.0.0
packages:
  /@a/b/1.2.0_react@18.0.0:
    dev: false
"""
YARN_1 = '# yarn lockfile v1\n\n"@a/b@^1.0.0", "@a/b@^1.1.0":\n  version "1.2.0"\n'
BERRY = """\
__metadata:
  version: 8

"@a/b@npm:^1.0.0, @a/b@npm:^1.1.0":
  version: 1.2.0

"shop@workspace:.":
  version: 0.0.0-use.local
  resolution: "shop@workspace:."
  dependencies:
    "@a/b": "npm:^1.0.0"
"""
BUN = '{"lockfileVersion": 1, "packages": {"@a/b": ["@a/b@1.2.0", "", {}],},}'
NPM_1 = '{"dependencies": {\n"@a/b": {"version": "1.2.0"}}}'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("parse", "text", "spec"),
    [
        (parse_pnpm_lock, PNPM_9, "^1.0.0"),
        (parse_pnpm_lock, PNPM_5, "^1.0.0"),
        (parse_yarn_lock, BERRY, "^1.0.0"),
        (parse_yarn_lock, YARN_1, None),
        (parse_npm_lock, NPM_1, None),
        (parse_bun_lock, BUN, None),
    ],
    ids=["pnpm 9", "pnpm 5", "berry", "yarn 1", "npm 1", "bun"],
)
def test_every_lock_format_implements_the_protocol(parse, text, spec, encoding):
    lock = parse(text.replace("\n", "\r\n").encode(encoding))

    assert lock.find_entry("", NodeDependency("@a/b", "^1.0.0", "dependencies")) == LockEntry(
        "1.2.0", spec
    )
    assert lock.find_entry("", NodeDependency("c", "^1.0.0", "dependencies")) is None
    assert lock.versions == {"@a/b": {"1.2.0"}}


@pytest.mark.parametrize(
    ("parse", "text", "line"),
    [
        (parse_package_json, '{\n"a": 1\n"b": 2}', 3),
        (parse_package_json, "[]", 1),
        (parse_pnpm_lock, "a: 1\n---\nlockfileVersion: 9\nb: c: d\n", 4),
        (parse_yarn_lock, YARN_1 + "<<<<<<< ours\n", 5),
        (parse_yarn_lock, YARN_1 + "\nc@^1\n", 6),
    ],
)
def test_parse_error_has_its_line(parse, text, line):
    with pytest.raises(FormatError) as raised:
        parse(text.encode())
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("^1", "^1"), ("npm:@a/b@~2", "~2"), ("latest", None), ("a/b#v1", None), ("file:1", None)],
)
def test_range_is_none_for_other_specifiers(spec, expected):
    assert NodeDependency("a", spec, "dependencies").range == expected


def test_invalid_package_names_are_not_dependencies():
    package = parse_package_json(b'{"dependencies": {"--global": "1", "../a": "1", "@a/b": "1"}}')
    assert list(package.dependencies) == ["@a/b"]


def test_overridden_names_are_parsed_for_every_manager():
    overrides = {"a": {"b@1": "2"}, "c@>1>@d/e": "-", "**/f": "1", "g@npm:^1": "2"}
    assert find_overridden_names(overrides) == {"a", "b", "c", "@d/e", "f", "g"}
