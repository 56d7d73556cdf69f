import pytest

MODULE = {"go.mod": "module example.com/store\n\ngo 1.21\n"}

BREAKING = [
    ("type conn struct{}\nfunc Dial() (*conn, error)\nfunc (*conn) Ping()", "type conn struct{}\nfunc Dial() (*conn, error)\n", "Dial().Ping: the method was removed"),
    ("type codec struct{}\nvar JSON = &codec{}\nfunc (*codec) Name()", "type codec struct{}\nvar JSON = &codec{}\nfunc (*codec) Name(a int)", "JSON.Name: required parameter `a` was added"),
    ("var D = &A{}", "var D = &B{}", "D: its type changed from `*A` to `*B`"),
    ("func F(a any)", "func F(a io.Reader)", "F: parameter `a` changed from `any` to `io.Reader`"),
    ("func F(a int)", "func F(a other.ID)", "F: parameter `a` changed from `int` to `other.ID`"),
    ("type L = List[int]", "type L = List[int64]", "L: its type changed from `List[int]` to `List[int64]`"),
    ("func F[T any](a T)", "func F[T comparable](a T)", "F: it now requires `comparable`"),
    ("func F() {}", "func f() {}", "F: the function was removed"),
    ("func F(a int) {}", "func F(ctx context.Context, a int) {}", "F: required parameter `ctx` was added"),
    ("func F(a int) {}", "func F(a int64) {}", "F: parameter `a` changed from `int` to `int64`"),
    ("func F(a []int) {}", "func F(a ...int) {}", "F: parameter `a` changed from `[]int` to `int`"),
    ("func F() int", "func F() (int, error)", "F: the result changed from `int` to `(int, error)`"),
    ("type T struct{ A, B int }", "type T struct{ A int }", "T.B: the field was removed"),
    ("type T struct{ A int }", "type T struct{ A *int }", "T.A: its type changed from `int` to `*int`"),
    ("type I interface{ A() }", "type I interface{ A(); B() }", "I: required method `B` was added"),
    ("type I interface{ A() }", "type I interface{ A(x ...int) }", "I.A: parameter `x` was added"),
    ("type H func(int)", "type H func(int) error", "H: the result changed from `()` to `error`"),
    ("type N int", "type N string", "N: its type changed from `int` to `string`"),
    ("const (\nA = iota\nB\n)", "const (\nA = iota\n)", "B: the constant was removed"),
    ("type T struct{ b }\ntype b struct{}\nfunc (b) M() {}", "type T struct{ b }\ntype b struct{}", "T.M: the method was removed"),
    ("func F() error {}", "func F()  {}", "F: the result changed from `error` to `()`"),
    ("func F() error {}", "func F() (int, error) {}", "F: the result changed from `error` to `(int, error)`"),
    ("func F() any {}", "func F() (any, error) {}", "F: the result changed from `any` to `(any, error)`"),
    ("const A = 1", 'const A = "a"', "A: its type changed from `number` to `string`"),
    ("var A = 1", "const A = 1", "A: it changed from a variable to a constant"),
    ("type S[T any] struct{}", "type S[T comparable] struct{}", "S: it now requires `comparable`"),
    ("func F(a io.Reader) {}", "func F(a io.ReadSeeker) {}", "F: parameter `a` changed from `io.Reader` to `io.ReadSeeker`"),
    ("type T int", "type T struct{ a int }", "T: it changed from `int` to a struct"),
    ("type T func()", "type T interface{ A() }", "T: it changed from a function type to an interface"),
]  # fmt: skip
COMPATIBLE = [
    (
        "type conn struct{}\nfunc Dial() (*conn, error)\nfunc (*conn) ping()",
        "type conn struct{}\nfunc Dial() (*conn, error)\n",
    ),
    (
        "type conn struct{}\nfunc Dial() (*conn, error)\nfunc (*conn) Ping()",
        "type link struct{}\nfunc Dial() (*link, error)\nfunc (*link) Ping()",
    ),
    (
        "type conn struct{}\nfunc Dial() (*conn, error)\nfunc (*conn) Ping()",
        "type Conn struct{}\nfunc Dial() (*Conn, error)\nfunc (*Conn) Ping()",
    ),
    ("type codec struct{}\nvar JSON = &codec{}\nfunc (*codec) Name()", "var JSON = other.New()"),
    ("var D = &A{}", "var D *A = newA()"),
    ("func F(a io.ReadCloser)", "func F(a io.Reader)"),
    ("type T struct{ A int }", "type T = other.T"),
    ("type N int", "type N = other.N"),
    ("func F(a, b interface{}) (n byte)", "func F(x any, y any) uint8"),
    ("func F(f func(a int))", "func F(f func(int), more ...string)"),
    ("func F(f func())", "type H func()\nfunc F(f H)"),
    ("func F(f *os.File)", "func F(f io.Reader)"),
    ("func F(a int)", "func F[T any](a T)"),
    ('import "io"\nfunc F() []io.Reader', 'import stdio "io"\nfunc F() []stdio.Reader'),
    ("type A struct{}\nfunc F() *A", "type B struct{}\ntype A = B\nfunc F() *B"),
    ("type O func(*options)", "type O func(*config)"),
    ("type T struct{ A int }", 'type T struct{ A int `json:"a"`; B, c int }'),
    ("type T struct{ A int }", "type T struct{ base }\ntype base struct{ A int }"),
    ("type I interface{ a() }", "type I interface{ a(); B() }"),
    ("type I interface{ Close() error }", "type I interface{ io.Closer }"),
    ("type t struct{}\nfunc (t) M() {}", "type t struct{}"),
    ("const A = 1", "const A int = 1"),
    ('const A = "a"', 'var A = "a"'),
    ("func F(a []int) {}", "func F[T any](a []T) {}"),
]


def build_source(body):
    return f"package store\n\n{body}\n"


@pytest.mark.parametrize(("old", "new", "expected"), BREAKING)
def test_an_incompatible_declaration_is_a_break(format_breaks, old, new, expected):
    assert (
        format_breaks({**MODULE, "a.go": build_source(old)}, {"a.go": build_source(new)})
        == f"store.{expected}"
    )


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_compatible_declaration_is_not_a_break(format_breaks, old, new):
    assert format_breaks({**MODULE, "a.go": build_source(old)}, {"a.go": build_source(new)}) == ""


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("internal/disk/a.go", "package disk"),
        ("tool/main.go", "package main"),
        ("a_test.go", "package store"),
        ("gen.go", "//go:build ignore\n\npackage store"),
        ("examples/shop/a.go", "package shop"),
    ],
)
def test_an_unimportable_package_is_not_compared(format_breaks, path, header):
    before = {**MODULE, "a.go": build_source(""), path: f"{header}\nfunc F() {{}}"}

    assert format_breaks(before, {path: header}) == ""


def test_the_files_of_a_package_are_compared_as_one_unit(format_breaks):
    before = {**MODULE, "a.go": build_source("func F() {}")}

    assert format_breaks(before, {"a.go": None, "b.go": build_source("func F() {}")}) == ""


def test_a_removed_package_is_reported_once(format_breaks):
    before = {**MODULE, "x/disk/a.go": "package disk\nfunc A() {}\nfunc B() {}"}

    assert format_breaks(before, {"x/disk/a.go": None}) == "x/disk: the package was removed"


@pytest.mark.parametrize(("type_name", "is_break"), [("Closer", False), ("Config", True)])
def test_types_of_the_same_module_are_looked_up(format_breaks, type_name, is_break):
    types = "type Conn struct{}\nfunc (*Conn) Close()\ntype Closer interface{ Close() }\ntype Config struct{}"
    function = build_source('import "example.com/store/db"\nfunc F(a *db.Conn)')
    before = {**MODULE, "db/db.go": f"package db\n{types}", "a.go": function}

    assert (
        bool(format_breaks(before, {"a.go": function.replace("*db.Conn", f"db.{type_name}")}))
        is is_break
    )
