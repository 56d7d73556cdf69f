import pytest

MANIFEST = '[package]\nname = "my-codec"\n'
CRATE, LIB = {"Cargo.toml": MANIFEST}, "src/lib.rs"
SEALED = "mod p { pub trait Marker {} }\n"


def build_method(signature):
    return f"pub struct S; impl S {{ pub {signature} {{}} }}"


BREAKING = [
    ("pub fn f<A: Send>(a: A) {}", "pub fn f<A: Send + 'static>(a: A) {}", "f: it now requires `'static`"),
    ("pub trait T {} macro_rules! m { ($($t:ty),* $(,)?) => { $(impl T for $t {})* } } m!(u8, Map<u8, u8>,);", "pub trait T {} macro_rules! m { ($($t:ty),* $(,)?) => { $(impl T for $t {})* } } m!(u8);", "T: it is no longer implemented for `Map<u8, u8>`"),
    ("pub trait T {} impl<A, const N: usize> T for [A; N] {} macro_rules! m { () => {}; ($t:ty) => { impl T for [$t] {} }; ($t:ty, $($r:ty,)*) => { m!($t); m!($($r,)*); }; } m!(u8, bool,);", "pub trait T {} impl<A, const N: usize> T for [A; N] {} macro_rules! m { () => {}; ($t:ty) => { impl T for [$t] {} }; ($t:ty, $($r:ty,)*) => { m!($t); m!($($r,)*); }; } m!(u8,);", "T: it is no longer implemented for `[bool]`"),
    ("macro_rules! m { ($v:vis $n:ident: $t:ty) => { $v fn $n(a: $t) {} } } m!(pub f: u8);", "macro_rules! m { ($v:vis $n:ident: $t:ty) => { $v fn $n(a: $t) {} } } m!(pub f: u16);", "f: parameter `a` changed from `u8` to `u16`"),
    ("pub fn f<A: Clone>(a: A) {}", "pub fn f<A: Copy>(a: A) {}", "f: it now requires `Copy`"),
    ("pub fn f(a: impl FnMut()) {}", "pub fn f(a: impl Fn()) {}", "f: it now requires `Fn()`"),
    ("pub fn f<R>(a: R) {}", "pub fn f<R>(a: &mut R) {}", "f: parameter `a` changed from `R` to `&mut R`"),
    ("pub struct S; impl Iterator for S { type Item = u8; }", "pub struct S; impl Iterator for S { type Item = u16; }", "S::Iterator::Item: its type changed from `u8` to `u16`"),
    ("pub struct S; impl Iterator for S { type Item = u8; }", "pub struct S;", "S: it no longer implements `Iterator`"),
    ("pub trait T {} impl T for u8 {}", "pub trait T {}", "T: it is no longer implemented for `u8`"),
    ("pub struct S; impl From<S> for u8 {}", "pub struct S;", "S: it no longer implements `Into<u8>`"),
    ("type R = N<-5, 5>; pub fn f() {}", "type R = N<-5, 5>;", "f: the function was removed"),
    ("pub fn f() {}", "pub(crate) fn f() {}", "f: the function was removed"),
    ("pub mod m { pub fn a() {} pub fn b() {} }", "mod m {}", "m: the module was removed"),
    ("pub fn f(a: u8) {}", "pub fn f(a: u16) {}", "f: parameter `a` changed from `u8` to `u16`"),
    ("pub fn f<T>(a: T) {}", "pub fn f<T>(a: T) where T: Send {}", "f: it now requires `Send`"),
    ("pub fn f() {}", "pub unsafe fn f() {}", "f: it is now `unsafe`"),
    (build_method("const fn m()"), build_method("fn m()"), "S::m: it is no longer `const`"),
    (build_method("fn m(&self)"), build_method("fn m(&mut self)"), "S::m: parameter `self` changed from `&self` to `&mut self`"),
    ("pub enum E { A }", "pub enum E { A, B }", "E: variant `B` was added to an exhaustive enum"),
    ("pub enum E { A }", "#[non_exhaustive] pub enum E { A }", "E: it is now non-exhaustive"),
    ("pub enum E { A(u8) }", "pub enum E { A(u8, u8) }", "E::A: required field `1` was added"),
    ("pub struct S { pub a: u8 }", "pub struct S { pub a: u8, b: u8 }", "S: it can no longer be built with a literal"),
    ("pub struct S(u8);", "pub struct S<'a>(&'a u8);", "S: its lifetime parameters changed"),
    ("#[derive(Clone, Copy)] pub struct S;", "#[derive(Clone)] pub struct S;", "S: it no longer implements `Copy`"),
    ("pub struct S; impl From<u8> for S {}", "pub struct S;", "S: it no longer implements `From<u8>`"),
    ("pub trait T {}", "pub trait T { fn m(&self); }", "T: required method `m` was added"),
    ("pub trait T { fn m() {} }", "pub trait T { fn m(); }", "T::m: it is now required"),
    (SEALED + "pub trait T {}", SEALED + "pub trait T: p::Marker {}", "T: it is now sealed"),
    ("#[macro_export] macro_rules! m { () => {} }", "", "m!: the macro was removed"),
    ("cfg_net! { pub fn f() {} }", "cfg_net! { pub(crate) fn f() {} }", "f: the function was removed"),
    ("pub fn f() -> impl Iterator<Item = u8> {}", "pub fn f() -> impl Iterator<Item = u16> {}", "f: the result changed from `impl Iterator<Item = u8>` to `impl Iterator<Item = u16>`"),
    ("pub fn f<F: Fn(u8)>(a: F) {}", "pub fn f<F: Fn(u8, u8)>(a: F) {}", "f: it now requires `Fn(u8, u8)`"),
    ("pub fn f(a: Box<dyn Error>) {}", "pub fn f(a: Box<dyn Error + Send>) {}", "f: parameter `a` changed from `Box<dyn Error>` to `Box<dyn Error + Send>`"),
    ("pub fn f<T>(a: &T) {}", "pub fn f<T>(a: &mut T) {}", "f: parameter `a` changed from `&T` to `&mut T`"),
    ("pub fn f<T>(a: &[T]) {}", "pub fn f<T>(a: Vec<T>) {}", "f: parameter `a` changed from `&[T]` to `Vec<T>`"),
    ("bitflags! { pub struct F: u8 { const A = 1; const B = 2; } }", "bitflags! { pub struct F: u8 { const A = 1;  } }", "F::B: the constant was removed"),
    ("make! { pub struct F; }", "", "F: it was removed"),
    ("#[doc(hidden)] #[deprecated] pub fn f() {}", "", "f: the function was removed"),
    ("pub fn f() {} macro_rules! m { () => { x.f(1) } }", " macro_rules! m { () => { x.f(2) } }", "f: the function was removed"),
]  # fmt: skip
COMPATIBLE = [
    ("pub struct S; struct P; impl From<Box<[P]>> for S {}", "pub struct S;"),
    ("pub fn f<A: Any>(a: A) {}", "pub fn f<A: Any + 'static>(a: A) {}"),
    ("pub trait T {} macro_rules! m { ($($t:ty),* $(,)?) => { $(impl T for $t {})* } } m!(u8, u16);", "pub trait T {} impl T for u8 {} impl T for u16 {}"),
    ("pub trait T {} macro_rules! m { ($($t:ty),* $(,)?) => { $(impl T for $t {})* } } m!(u8, u16);", "pub trait T {} m!(u8, u16);"),
    ("pub trait T {} macro_rules! m { ($($t:ty),* $(,)?) => { $(impl T for $t {})* } } m!(Vec<u8>);", "pub trait T {} impl<A> T for Vec<A> {}"),
    ("macro_rules! m { ($v:vis $n:ident: $t:ty) => { $v fn $n(a: $t) {} } } m!(pub f: u8);", "pub fn f(a: u8) {}"),
    ("macro_rules! m { ($v:vis $n:ident: $t:ty) => { $v fn $n(a: $t) {} } } m!(pub(crate) f: u8);", ""),
    ("macro_rules! m { ($($t:tt)*) => { m!($($t)* $($t)*); } } m!(a);", ""),
    ("pub fn f<A: Copy>(a: A) {}", "pub fn f<A: Clone>(a: A) {}"),
    ("pub fn f<A: Ord>(a: A) {}", "pub fn f<A: Ord + Eq>(a: A) {}"),
    ("pub fn f<A: Shape>(a: A) {}", "pub fn f<A: Clone>(a: A) {}"),
    ("pub struct S; pub struct A; impl From<A> for S {}", "pub struct S; pub struct B;\npub type A = B; impl From<B> for S {}"),
    ("pub fn f() -> u8 {}", "pub fn f() -> <A as T>::Out {}"),
    ("pub struct S; impl S { pub fn m() {} }", "pub struct S<F = D>; impl<F: Hook> S<F> { pub fn m() {} }"),
    ("pub struct S; impl Add<S> for S {}", "#[doc(hidden)] pub struct S; impl Add<S> for S {}"),
    ("pub fn f() -> NonZeroU8 {}", "pub fn f() -> NonZero<u8> {}"),
    ("pub fn f(a: &mut impl Write) {}", "pub fn f(a: &mut (impl Write + ?Sized)) {}"),
    ("pub trait T {} impl T for u8 {}", "pub trait T {} impl<A: Copy> T for A {}"),
    ("mod m { pub fn f() {} }", "mod m {}"),
    ("#[doc(hidden)] pub fn f() {}", ""),
    ("#[cfg(test)] pub mod tests { pub fn f() {} }", ""),
    ('#[cfg(feature = "unstable-x")] pub fn f() {}', ""),
    ("pub fn f() {}", "mod m { pub fn f() {} } pub use m::*;"),
    ("pub struct A; pub fn f() -> A {}", "pub struct B;\npub type A = B; pub fn f() -> B {}"),
    ("pub fn f(a: &String, b: String) {}", "pub fn f(x: &str, y: impl Into<String>) {}"),
    ("pub fn f<T: Read + Send>(a: T) {}", "pub fn f(a: impl io::Read + Send) {}"),
    ("pub fn f<'a>(a: &'a str) -> Cow<'a, str> {}", "pub fn f(a: &str) -> std::borrow::Cow<'_, str> {}"),
    ("pub fn f() -> io::Result<u8> {}", "use std::io::Error; pub fn f() -> Result<u8, Error> {}"),
    ("pub fn f() -> Result<u8, E> {}", "type Result<T> = std::result::Result<T, E>; pub fn f() -> Result<u8> {}"),
    ("pub struct S; pub fn f() -> S {}", "pub struct S<T = u8>; pub fn f() -> S<u8> {}"),
    ("pub fn f() -> impl Future<Output = u8> {}", "pub async fn f() -> u8 {}"),
    (build_method("fn m(&mut self) -> S"), build_method("const fn m(&self) -> Self")),
    ("#[non_exhaustive] pub enum E { A }", "#[non_exhaustive] pub enum E { A, B }"),
    ("pub struct S { a: u8 }", "pub struct S { b: u8, pub c: u8 }"),
    ("#[derive(Clone)] pub struct S;", "pub struct S; impl Clone for S {}"),
    ("pub struct S; impl From<u8> for S {}", "pub struct S; impl<T: Into<u8>> From<T> for S {}"),
    ("pub struct S; impl Add for S {}", "pub struct S; impl_add!(S);"),
    ("pub struct S; struct P; impl From<P> for S {}", "pub struct S;"),
    ("pub trait T {}", "pub trait T { fn m(&self) {} }"),
    (SEALED + "pub trait T: p::Marker {}", SEALED + "pub trait T: p::Marker { fn m(); }"),
    ("pub fn f(a: Box<dyn Error + Send>) {}", "pub fn f(a: Box<dyn Error>) {}"),
    ("pub fn f() -> impl Iterator<Item = u8> {}", "pub fn f() -> impl Iterator<Item = u8> + Send {}"),
    ("pub fn f<T>(a: &Vec<T>) {}", "pub fn f<T>(a: &[T]) {}"),
    ("pub fn f<F: Fn(u8)>(a: F) {}", "pub fn f<F: FnMut(u8)>(a: F) {}"),
    ("pub fn f<K>(a: HashSet<K>) {}", "pub fn f<K, S>(a: HashSet<K, S>) {}"),
    ("make! { pub struct F; }", "pub struct F;"),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "expected"), BREAKING)
def test_an_incompatible_declaration_is_a_break(format_breaks, old, new, expected):
    assert format_breaks({**CRATE, LIB: old}, {LIB: new}) == f"my_codec::{expected}"


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_compatible_declaration_is_not_a_break(format_breaks, old, new):
    assert format_breaks({**CRATE, LIB: old}, {LIB: new}) == ""


def test_an_impl_in_another_module_is_compared(format_breaks):
    files = {
        LIB: "mod a; mod b; pub use self::a::S as Renamed;",
        "src/a/mod.rs": "pub struct S;",
        "src/b.rs": "use crate::a::S; impl S { pub fn m() {} }",
    }

    break_lines = format_breaks({**CRATE, **files}, {"src/b.rs": ""})

    assert break_lines == "my_codec::Renamed::m: the method was removed"


@pytest.mark.parametrize(
    ("default", "expected"), [("", "my_codec::f: it now needs the `io` feature"), ('"io"', "")]
)
def test_a_new_feature_condition_is_a_break_unless_enabled_by_default(
    format_breaks, default, expected
):
    manifest = f"{MANIFEST}[features]\ndefault = [{default}]\nio = []\n"
    changes = {"Cargo.toml": manifest, LIB: '#[cfg(feature = "io")]\npub fn f() {}'}

    assert format_breaks({**CRATE, LIB: "pub fn f() {}"}, changes) == expected


@pytest.mark.parametrize(
    ("old", "is_break"),
    [
        ("pub struct S; impl S { pub fn m() {} }", True),
        ('#[cfg(feature = "io")] pub struct S; impl S { pub fn m() {} }', False),
        ("pub struct S; cfg_io! { impl S { pub fn m() {} } }", False),
        ("pub struct S; #[cfg(has_io)] impl S { pub fn m() {} }", False),
    ],
)
def test_an_existing_feature_breaks_only_unconditional_items(format_breaks, old, is_break):
    before = {"Cargo.toml": f"{MANIFEST}[features]\nio = []\n", LIB: old}
    new = old.replace("pub fn", '#[cfg(feature = "io")] pub fn')

    assert bool(format_breaks(before, {LIB: new})) is is_break
