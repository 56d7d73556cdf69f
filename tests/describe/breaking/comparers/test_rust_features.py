import pytest

MANIFEST = '[package]\nname = "c"\n[features]\ndefault = ["std"]\nstd = []\nio = []\nfs = []\nnet = ["io"]\n'
IO, FS, NET, STD = (f'#[cfg(feature = "{name}")]' for name in ("io", "fs", "net", "std"))
NO_IO = '#[cfg(not(feature = "io"))]'
NEEDS_IO = "now needs the `io` feature"

# `@` marks the position of the attribute that changes.
BREAKING = [
    ("macro_rules! if_unix { ($($i:item)*) => { $(#[cfg(unix)] $i)* } } if_unix! { pub use m::{S}; mod m { pub struct S; impl S { @ pub fn f() {} } } }", "", IO, f"S::f: it {NEEDS_IO}"),
    ("#[cfg(not(windows))] pub mod m { pub struct S; impl S { @ pub fn f() {} } }", "", IO, f"m::S::f: it {NEEDS_IO}"),
    ("pub struct S; @ impl S { pub fn f() {} }", "", IO, f"S::f: it {NEEDS_IO}"),
    ("pub struct S; @ mod m { impl super::S { pub fn f() {} } }", "", IO, f"S::f: it {NEEDS_IO}"),
    ("@ pub fn f() {}", STD, IO, f"f: it {NEEDS_IO}"),
    ("@ pub fn f() {}", FS, IO, f"f: it {NEEDS_IO}"),
    ("@ pub fn f() {}", "", '#[cfg(all(feature = "io", not(windows)))]', f"f: it {NEEDS_IO}"),
    ("@ pub fn f() {}", "", '#[cfg(any(test, feature = "io"))]', f"f: it {NEEDS_IO}"),
    ("@ pub fn f() {}", "", '#[cfg(any(feature = "io", feature = "fs"))]', "f: it now needs the `fs` or `io` feature"),
    ("pub enum E { A, @ B }", "", IO, f"E::B: it {NEEDS_IO}"),
    ("pub struct S { @ pub a: u8 }", "", IO, f"S::a: it {NEEDS_IO}"),
    ("pub trait T { @ fn f() {} }", "", IO, f"T::f: it {NEEDS_IO}"),
    ("@ pub mod m { @ pub fn f() {} }", "", IO, f"m: it {NEEDS_IO}"),
    ("pub mod m { @ pub fn f() {} }", "", '#![cfg(feature = "io")]', f"m: it {NEEDS_IO}"),
    ("@ pub struct S; @ impl S { pub fn f() {} } @ impl Clone for S {}", "", IO, f"S: it {NEEDS_IO}"),
    ("mod m { pub fn f() {} } @ pub use m::f;", "", IO, f"f: it {NEEDS_IO}"),
    ("mod m { pub fn f() {} } @ pub use m::*;", "", IO, f"f: it {NEEDS_IO}"),
    ("pub struct S; @ impl Read for S {}", "", IO, f"S: its `impl Read` {NEEDS_IO}"),
    ("@ pub struct S;", "#[derive(Hash)]", '#[cfg_attr(feature = "io", derive(Hash))]', f"S: its `impl Hash` {NEEDS_IO}"),
]  # fmt: skip
COMPATIBLE = [
    ("@ pub fn f() {}", "", STD),
    ("@ pub fn f() {}", NET, IO),
    ("@ pub fn f() {}", "", '#[cfg(any(unix, feature = "io"))]'),
    ("@ pub fn f() {}", "", '#[cfg_attr(docsrs, doc(cfg(feature = "io")))]'),
    ("@ pub fn f() {}", IO, '#[cfg(any(feature = "io", feature = "fs"))]'),
    ("pub struct S; impl S { @ pub fn f() {} }", "", f"{NO_IO} pub fn f() {{}} {IO}"),
    ("pub struct S; @ impl Read for S {}", "", f"{NO_IO} impl Read for S {{}} {IO}"),
    ("@ pub mod m { pub fn f() {} }", "", f"{IO} pub mod m {{ pub fn f() {{}} }} {NO_IO}"),
    ("@ pub struct S;", "", f"{NO_IO} pub use other::S; {IO}"),
    ("mod a { pub fn f() {} } mod b { pub fn f() {} } @ pub use a::*;", "", f"{NO_IO} pub use b::*; {IO}"),
    (f"mod m {{ pub struct S; impl S {{ @ pub fn f() {{}} }} }} {IO} pub use m::S;", "", IO),
    ("@ pub fn f() {} }", 'pub mod m { #![cfg(feature = "io")]', f"{IO} pub mod m {{"),
]  # fmt: skip


@pytest.fixture
def change_condition(format_breaks):
    def replace_attribute(source, old, new):
        before = {"Cargo.toml": MANIFEST, "src/lib.rs": source.replace("@", old)}
        return format_breaks(before, {"src/lib.rs": source.replace("@", new)})

    return replace_attribute


@pytest.mark.parametrize(("source", "old", "new", "expected"), BREAKING)
def test_a_newly_required_feature_is_a_break(change_condition, source, old, new, expected):
    assert change_condition(source, old, new) == f"c::{expected}"


@pytest.mark.parametrize(("source", "old", "new"), COMPATIBLE)
def test_a_condition_that_users_already_meet_is_compatible(change_condition, source, old, new):
    assert change_condition(source, old, new) == ""


@pytest.mark.parametrize(
    ("features", "expected"),
    [("tls = []\n", "c::f: it now needs the `tls` feature"), ('tls = []\nweb = ["tls"]\n', "")],
)
def test_an_opaque_condition_does_not_imply_an_unrelated_new_feature(
    format_breaks, features, expected
):
    source = "cfg_web! { @ pub fn f() {} }"
    old_features = "web = []\n" if "web" in features else ""
    before = {"Cargo.toml": MANIFEST + old_features, "src/lib.rs": source.replace("@", "")}
    conditional = source.replace("@", '#[cfg(feature = "tls")]')

    assert (
        format_breaks(before, {"Cargo.toml": MANIFEST + features, "src/lib.rs": conditional})
        == expected
    )
