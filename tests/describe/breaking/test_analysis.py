"""Package roles, and malformed or unusual file content."""

import pytest

PYPROJECT = '[project]\nname = "shop"\n'
PYTHON = {"pyproject.toml": PYPROJECT, "shop/__init__.py": "", "shop/a.py": "def f(): ..."}
NODE = {"package.json": '{"name": "shop", "main": "index.ts"}', "index.ts": "export const f = 1"}
GO = {"go.mod": "module a.io/shop", "pkg/a.go": "package pkg\nfunc F() {}"}
RUST = {"Cargo.toml": '[package]\nname = "shop"\n', "src/lib.rs": "pub fn f() {}"}
OPENAPI = {"openapi.yaml": "openapi: 3.0.0\npaths: {/a: {get: {}}}"}
BOMB = "openapi: 3.0.0\na0: &a0 [x]\n" + "".join(
    f"a{level}: &a{level} [{f'*a{level - 1}, ' * 9}]\n" for level in range(1, 12)
)


def make_empty_change(project):
    path = list(project)[-1]
    return {path: "package pkg" if path.endswith(".go") else ""}


@pytest.mark.parametrize(
    ("project", "markers"),
    [
        (PYTHON, {"manage.py": ""}),
        (PYTHON, {"shop/main.py": "app = FastAPI()"}),
        (PYTHON, {"pyproject.toml": PYPROJECT + 'scripts.shop = "shop.cli:main"'}),
        (PYTHON, {"pyproject.toml": PYPROJECT + "[tool.uv]\npackage = false"}),
        (PYTHON, {"pyproject.toml": "[tool.ruff]"}),
        (NODE, {"package.json": '{"name": "shop", "main": "index.ts", "private": true}'}),
        (NODE, {"package.json": '{"name": "shop", "main": "index.ts", "scripts": {"start": "x"}}'}),
        (GO, {"main.go": "package main"}),
        (GO, {"cmd/shop/main.go": "package main", "Dockerfile": ""}),
        (RUST, {"src/main.rs": "fn main() {}"}),
    ],
)
def test_the_symbols_of_an_application_are_not_compared(compare_trees, project, markers):
    report = compare_trees(project | markers, make_empty_change(project))

    assert (report.breaks, report.notes) == ((), ())


@pytest.mark.parametrize("project", [PYTHON, NODE, GO, RUST])
def test_a_package_without_application_markers_is_a_library(format_breaks, project):
    assert format_breaks(project, make_empty_change(project)).endswith("was removed")


def test_an_unclear_role_gives_one_note_that_names_the_setting(compare_trees):
    report = compare_trees(GO | {"cmd/shop/main.go": "package main"}, make_empty_change(GO))

    assert not report.breaks
    assert ["[pr.packages]" in note.text for note in report.notes] == [True]


@pytest.mark.parametrize(
    ("roles", "paths"),
    [
        ({}, ["libs/shop/shop/a.py"]),
        ({"libs/shop": "application", "./web/": "library"}, ["web/shop/a.py"]),
        ({"shop": "application"}, []),
    ],
)
def test_each_package_of_a_monorepo_is_classified_separately(compare_trees, roles, paths):
    before = {
        f"{directory}/{path}": text
        for directory in ("libs/shop", "web")
        for path, text in PYTHON.items()
    }
    changes = {"libs/shop/shop/a.py": "", "web/shop/a.py": ""}

    report = compare_trees(before | {"web/manage.py": ""}, changes, roles)

    assert [break_.path for break_ in report.breaks] == paths


@pytest.mark.parametrize("project", [PYTHON, NODE, GO, RUST, OPENAPI])
@pytest.mark.parametrize(
    "content",
    [b"\0\1\2\xff", "}{ ) def <<<<<<< : [", "x = " + "[" * 50_000, " " * 32_000_001],
    ids=["binary", "syntax error", "deep", "huge"],
)
def test_an_unreadable_file_is_a_note_and_never_a_break(compare_trees, project, content):
    path = list(project)[-1]

    report = compare_trees(project, {path: content})

    assert not report.breaks
    assert [(note.path, note.text[:12]) for note in report.notes] == [(path, "Not analysed")]


@pytest.mark.parametrize(
    "content",
    [BOMB, "openapi: 3.0.0\na: &a [*a]", "openapi: 3.0.0\npaths: 7"],
    ids=["bomb", "loop", "number"],
)
def test_a_malicious_document_is_a_note(compare_trees, content):
    report = compare_trees(OPENAPI, {"openapi.yaml": content})

    assert (len(report.breaks), len(report.notes)) == (0, 1)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_other_encodings_and_line_endings_are_read(format_breaks, encoding):
    changed = "# café\r\ndef f(a): ...\r\n".encode(encoding)

    assert (
        format_breaks(PYTHON, {"shop/a.py": changed})
        == "shop.a.f: required parameter `a` was added"
    )


@pytest.mark.parametrize(
    ("project", "cyclic"),
    [
        (PYTHON, "from .a import *\nfrom .a import g\nclass A(A): ...\nclass B(C): ...\nclass C(B): ...\nx = y\ny = x"),
        (NODE, "export * from './index'; export type A = A | B; type B = A[] & B\nexport class C extends D {}; class D extends C {}\nexport interface I extends I {}; export const x = y, y = x"),
        (GO, "package pkg\ntype A = B\ntype B = A\ntype C struct{ *C }\ntype D func(D) D\ntype E interface{ E }"),
        (RUST, "pub use self::*; pub use self::a as b; pub use self::b as a; pub type A = A; pub trait T: T {} pub mod m { pub use super::*; }"),
    ],
)  # fmt: skip
def test_cycles_do_not_hide_a_break(format_breaks, project, cyclic):
    path, original = list(project.items())[-1]
    declaration = original.splitlines()[-1]
    other = {
        "py": "\nclass Z: ...",
        "ts": "\nexport class Z {}",
        "go": "\ntype Z int",
        "rs": "pub struct Z;",
    }

    break_lines = format_breaks(
        project | {path: f"{cyclic}\n{declaration}"}, {path: cyclic + other[path[-2:]]}
    )

    assert break_lines.lower().endswith(
        ("f: the function was removed", "f: the constant was removed")
    )


@pytest.mark.parametrize(
    "manifest", ["{", "[]", '{"name": 1, "bin": 2, "exports": 3, "engines": []}']
)
def test_a_malformed_manifest_is_compatible(format_breaks, manifest):
    assert format_breaks(NODE, {"package.json": manifest}) == ""
