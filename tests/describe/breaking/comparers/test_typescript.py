import json

import pytest

INDEX = "src/index.ts"
TAKES_O = "export function f(o: O) {}\n"
RETURNS_R = "export declare function f(): R\n"


def build_package(**fields):
    fields = fields or {"main": "./dist/cjs/index.js", "types": "dist/types/index.d.ts"}
    return {"package.json": json.dumps({"name": "lib", **fields})}


BREAKING = [
    ("export interface A extends NodeJS.EventEmitter { [key: string]: any }", "export interface A { [key: string]: any }", "A: it no longer extends `NodeJS.EventEmitter`"),
    ("export interface A extends EventTarget { a: 1 }", "export interface A { a: 1 }", "A: it no longer extends `EventTarget`"),
    ("export function make() { const View = (props: { a?: 1; b: 1 }) => {}; return { View } }", "export function make() { const View = (props: { b: 1 }) => {}; return { View } }", "make().View(props).a: the property was removed"),
    ("export function make() { function go(a: 1) {}; return { run: go } }", "export function make() { function go(a: 1, b: 2) {}; return { run: go } }", "make().run: required parameter `b` was added"),
    ("export const make = () => (a: 1) => {}", "export const make = () => (a: 1, b: 2) => {}", "make(): required parameter `b` was added"),
    ("class Job { stop() {}; wait() {} }\nexport declare function run(): Promise<Job>", "class Job { wait() {} }\nexport declare function run(): Promise<Job>", "run().stop: the method was removed"),
    ("const MODES = ['a', 'b'] as const; export type Mode = (typeof MODES)[number]", "const MODES = ['a'] as const; export type Mode = (typeof MODES)[number]", "Mode: its type no longer accepts `'b'`"),
    ("const sizes = { s: 1, m: 2 }; export type Size = keyof typeof sizes", "const sizes = { s: 1 }; export type Size = keyof typeof sizes", "Size: its type no longer accepts `'m'`"),
    ("export class C {}", "class C {}; export type { C }", "C: it is now exported only as a type"),
    ("export class C { static m() {} }", "export class C { m() {} }", "C.m: it is no longer static"),
    ("export type A<T> = T", "export type A<T extends string> = T", "A: type parameter `T` is now constrained"),
    ("export function f(a: A, b: B) {}", "export function f(b: B, a: A) {}", "f: parameter `a` moved from position 1 to 2"),
    ("export const a = 1", "const a = 1", "a: the constant was removed"),
    ("export function f(a: string) {}", "export function f(a: string, b: number) {}", "f: required parameter `b` was added"),
    ("export const f = (a?: string) => 1", "export const f = (a: string) => 1", "f: parameter `a` is now required"),
    ("export function f(a: string | number) {}", "export function f(a: string) {}", "f: parameter `a` no longer accepts `number`"),
    ("export declare function f(): string", "export declare function f(): string | null", "f: the result may now be `null`"),
    ("export function f() { return 1 }", "export async function f() { return 1 }", "f: it is now async"),
    ("export type M = 'a' | 'b'", "export type M = 'a'", "M: its type no longer accepts `'b'`"),
    ("export interface A { x: 1; y: 2 }", "export interface A { x: 1 }", "A.y: the property was removed"),
    ("export type A<T, U> = T", "export type A<T> = T", "A: its type parameters changed from 2 to 1"),
    ("export enum E { A, B }", "export enum E { A }", "E.B: it was removed"),
    ("export class C { m() {} }", "export class C { private m() {} }", "C.m: the method was removed"),
    ("export class C { m() {} }", "export class C { get m(): string {} }", "C.m: it changed from a method to a property"),
    ("export class C {}", "export class C { constructor(a: string) {} }", "C.constructor: required parameter `a` was added"),
    ("export namespace N { export const a = 1 }", "export namespace N {}", "N.a: the constant was removed"),
    (TAKES_O + "type O = { a?: 1 }", TAKES_O + "type O = { a?: 1; b: 2 }", "f(o): required property `b` was added"),
    (TAKES_O + "type O = Pick<P, 'a' | 'b'>; type P = { a: 1; b: 2 }", TAKES_O + "type O = Pick<P, 'a'>; type P = { a: 1; b: 2 }", "f(o).b: the property was removed"),
    (RETURNS_R + "interface R { a: 1 }", RETURNS_R + "interface R { a?: 1 }", "f().a: it may now be absent"),
    ("export interface F {\n <T>(a: T): T\n /** @deprecated */\n <T>(a: T[]): T\n}", "export interface F {\n <T>(a: T): T\n}", "F: the overload `(a: T[]): T` was removed"),
    ("export function f(a: any) {}", "export function f(a: string) {}", "f: parameter `a` changed from `any` to `string`"),
    ("export function f(a: unknown) {}", "export function f(a: Error) {}", "f: parameter `a` changed from `unknown` to `Error`"),
    ("export declare function f(): Promise<any>", "export declare function f(): Promise<unknown>", "f: the result changed from `Promise<any>` to `Promise<unknown>`"),
    ("export interface R<T = any> { data: T }", "export interface R<T = unknown> { data: T }", "R: the default of `T` changed from `any` to `unknown`"),
    ("export declare function f<T>(a: T): T", "export declare function f<T>(a: T): T | undefined", "f: the result may now be `undefined`"),
    ("export declare function f<T>(a: T): T", "export declare function f<T>(a: T): T[]", "f: the result changed from `T` to `T[]`"),
    ("export interface A<T extends string | number> { a: T }", "export interface A<T extends string> { a: T }", "A: the constraint of `T` no longer accepts `number`"),
    ("export interface A<S, T> { a: S; b: T }", "export interface A<T, S> { a: S; b: T }", "A: its type parameters were reordered"),
    ("export interface M { (): (next: () => string) => void }", "export interface M { (): (next: () => number) => void }", "M()(next): the result changed from `string` to `number`"),
    ("export interface Middleware<D extends () => string> { (): (next: D) => void }", "export interface Middleware<D extends () => string> { (): (next: () => unknown) => void }", "Middleware()(next): the result changed from `string` to `unknown`"),
    ("interface A { k: 'a' }; interface B { k: 'b' }; export type U = A | B", "interface A { k: 'a' }; interface B { k: 'b' }; export type U = A", "U: its type no longer accepts `B`"),
    ("export function f(a: Record<string, string | number>) {}", "export function f(a: Record<string, string>) {}", "f: parameter `a` changed from `Record<string, string | number>` to `Record<string, string>`"),
    ("export function f(a: string | object) {}", "export function f(a: string) {}", "f: parameter `a` no longer accepts `object`"),
    ("import { X } from 'x'; export declare function f(): X", "import { X } from 'x'; export declare function f(): X | undefined", "f: the result may now be `undefined`"),
    ("import { X } from 'x'; export declare function f(): X", "import { X } from 'x'; export declare function f(): void", "f: the result changed from `X` to `void`"),
    ("export declare function f(): [string, number]", "export declare function f(): [string]", "f: the result changed from `[string, number]` to `[string]`"),
    ("export declare function f(): Map<string, 1>", "export declare function f(): { a: string }", "f: the result changed from `Map<string, 1>` to `{ a: string }`"),
    ("export function f() { const api = { a: 1, b: 2 }; return api }", "export function f() { const api = { a: 1 }; return api }", "f().b: it was removed"),
    ("export const f = () => ({ a: 1, b() {} })", "export const f = () => ({ a: 1 })", "f().b: it was removed"),
    ("class C { a() {}; b() {} }; export const c = new C()", "class C { a() {};  }; export const c = new C()", "c.b: the method was removed"),
    ("interface I { (): 1; again(): I; b: 2 }; function make(): I {}; export const i = make()", "interface I { (): 1; again(): I;  }; function make(): I {}; export const i = make()", "i.b: the property was removed"),
    ("export const f = Object.assign(() => 1, { a: 1, b: 2 })", "export const f = Object.assign(() => 1, { a: 1 })", "f.b: the constant was removed"),
    ("interface O { a: 1, b: 2 }; export function f(k: keyof O) {}", "interface O { a: 1 }; export function f(k: keyof O) {}", "f: parameter `k` no longer accepts `'b'`"),
    ("interface O { a: 1 | 2 }; export function f(k: O['a']) {}", "interface O { a: 1 }; export function f(k: O['a']) {}", "f: parameter `k` no longer accepts `2`"),
    ("export type H = Record<'a' | 'b', string>", "export type H = Record<'a', string>", "H.b: the property was removed"),
    ("type O = { a?: 1, z?: 1 } & ({ b: 1 } | { c: 1 }); export function f(o: O) {}", "type O = { a?: 1 } & ({ b: 1 } | { c: 1 }); export function f(o: O) {}", "f(o).z: the property was removed"),
    ("export type O = Simplify<{ a: 1, b: 1 }>", "export type O = Simplify<{ a: 1 }>", "O.b: the property was removed"),
    ("import { Box } from 'x'; export declare function f(): Box<string>", "import { Box } from 'x'; export declare function f(): Box<number>", "f: the result changed from `Box<string>` to `Box<number>`"),
    ("declare namespace n { interface A { a: 1 }; interface B {} }; declare const n: n.A; export = n", "declare namespace n { interface A { a: 1 };  }; declare const n: n.A; export = n", "B: the interface was removed"),
    ("export class C { m(a: unknown) {} }", "export class C { m<T extends string>(a: T) {} }", "C.m: parameter `a` changed from `unknown` to `T`"),
    ("export class C { a: string }", "export class C { a?: string }", "C.a: its type may now be `undefined`"),
    ("export class C extends EventEmitter { m() {} }", "export class C extends EventEmitter {  }", "C.m: the method was removed"),
    ("export const A = 1", "export type A = 1", "A: it changed from a constant to a type"),
    ("export function f(a: DeepPartial<O>) {}; interface O { a: 1; b: 1 }", "export function f(a: DeepPartial<O>) {}; interface O { a: 1;  }", "f(a).b: the property was removed"),
    ("export declare class C { m<U>(a: string): U; m<U>(a: number): U }", "export declare class C { m(a: string): this; m(a: number): this }", "C.m: its type parameters changed from 1 to 0"),
    ("export declare class C { m<U>(a: string): U }", "export declare class C { m(a: string): this; m(a: number): this }", "C.m: its type parameters changed from 1 to 0"),
    ("export interface I { m<U>(a: string): void }", "export interface I { m(a: string): void }", "I.m: its type parameters changed from 1 to 0"),
    ("export interface I { m<U>(a: U): void }", "export interface I { m<U extends string>(a: U): void }", "I.m: type parameter `U` is now constrained"),
    ("export const f = <T, U>(a: T): void => {}", "export const f = <T>(a: T): void => {}", "f: its type parameters changed from 2 to 1"),
    ("export interface I { new (a: 1): I }", "export interface I { new (a: 1, b: 1): I }", "I.new: required parameter `b` was added"),
]  # fmt: skip
COMPATIBLE = [
    ("export interface A extends NodeJS.EventEmitter { a: 1 }", "export interface A extends Emitter { a: 1 }"),
    ("export interface A extends EventTarget {}", "export interface A { addEventListener(): void; removeEventListener(): void; dispatchEvent(): void }"),
    ("export declare class C { m<U>(a: U): U }", "export declare class C { m(a: string): string; m<U>(a: U): U }"),
    ("export interface I { m(a: string): void; m(a: number): void }", "export interface I { m<U = 1>(a: string): void; m(a: number): void }"),
    ("export function f(go: <T>(a: string) => void) {}", "export function f(go: (a: string) => void) {}"),
    ("export function make() { const View = (props: { a?: 1; b: 1 }) => {}; return { View } }", "export function make() { const View = (props: { a?: 1; b?: 1 }) => {}; return { View } }"),
    ("export function make() { return { go(a: 1) {} } }", "export function make() { const go: Go = (a, b) => {}; return { go } }"),
    ("class Job { private stop() {}; wait() {} }\nexport declare function run(): Promise<Job>", "class Job { wait() {} }\nexport declare function run(): Promise<Job>"),
    ("class Job { stop() {} }\nexport function run(job: Job) {}", "class Job {}\nexport function run(job: Job) {}"),
    ("const MODES = ['a', 'b'] as const; export type Mode = (typeof MODES)[number]", "const MODES = ['a', 'b', 'c'] as const; export type Mode = (typeof MODES)[number]"),
    ("const sizes = { s: 1, m: 2 }; export type Size = keyof typeof sizes", "const sizes = { s: 1, ...more }; export type Size = keyof typeof sizes"),
    (RETURNS_R + "export function g(r: R) {}; type R = {a: 1}", RETURNS_R + "export function g(r: R) {}; type R = {a?: 1}"),
    ("export declare function f(): never", "export declare function f(): string"),
    ("interface I {}; export { I }", "interface I {}; export type { I }"),
    ("export interface A extends On<E> { b?: 1 }; type On<T> = { [K in keyof T]: 1 }; type E = {}", "export interface A extends On<E> {}; type On<T> = { [K in keyof T]: 1 }; type E = {\n b: 1 }"),
    ("export interface A extends Merge<B> { a: 1 }", "export interface A extends Merge<C> {}"),
    ("export function f(a: string) {}", "export const f = (renamed: string | number, b = 1) => {}"),
    ("export function f(a: 'x') {}", 'type X = "x"; export function f(a: X) {}'),
    ("export function f(a: string | number) {}", "export function f(a: string): void; export function f(a: number): void; export function f(a: any) {}"),
    ("export function f() { return load() }", "export async function f() { return load() }"),
    ("export declare function f(): void", "export declare function f(): number"),
    ("export interface A { x: 1 }", "export type A = { x: 1; y?: 2 }"),
    ("export interface A { x: 1 }", "interface B { x: 1 }; export interface A extends B {}"),
    ("export interface A { x: 1 }", "import { B } from 'other'; export interface A extends B {}"),
    ("export type M = 'a'", "export type M = 'a' | 'b'"),
    (RETURNS_R + "export interface R { a(): 1 }", RETURNS_R + "export interface R { a(): 1; b(): 2 }"),
    (RETURNS_R + "export function g(r: R) {}; type R = {a: 1}", RETURNS_R + "export function g(r: R) {}; type R = {a: 1; b: 2}"),
    ("export type Hook = (a: 1) => void", "export type Hook = (a: 1, b: 2) => void"),
    (TAKES_O + "type O = { on?(): void }", TAKES_O + "type O = { on?(event: 1): void | Promise<void> }"),
    ("export function f(o: Partial<AOptions>) {}; export type AOptions = {a: 1}", "export function f(o: Partial<AOptions>) {}; export type AOptions = {a: 1; b: 2}"),
    ("export class C { private a() {}; #b = 1; _c() {} }", "export class C {}"),
    ("export class C { m() {} }", "class B { m() {} }; export class C extends B {}"),
    ("/** @internal */\nexport const a = 1", ""),
    ("export const a = 1", "export * from 'other'"),
    ("export function f(a: string): string {}", "export function f<T extends string>(a: T): T {}"),
    ("export function f(a: any): any {}", "export function f<T>(a: T): T {}"),
    ("export function f<T>(a: T): T {}", "export function f<U>(a: U): U {}"),
    ("export function f<T extends string>(a: T): T {}", "export function f<T extends string | number>(a: T): T {}"),
    ("export function f<T>(a: T): T | undefined {}", "export function f<T>(a: T): T {}"),
    ("export function f(a: Record<string, any>) {}", "export function f(a: Record<string, unknown>) {}"),
    ("export declare function f(): unknown", "export declare function f(): string"),
    ("export interface R { a: string }", "export interface R<T = string> { a: T }"),
    ("export function f(cb: () => any) {}", "export function f(cb: () => unknown) {}"),
    ("export function f(a: string[]) {}", "export function f(a: { length: number }) {}"),
    ("export function f(a: [string]) {}", "export function f(a: string[]) {}"),
    ("export function f() { const api = { a: 1, b: 2 }; return api }", "export function f() { const api = { a: 1 }; api.b = 2; return api }"),
    ("export function f() { return { a: 1, b: 2 } }", "export function f() { return { a: 1, ...rest } }"),
    ("export function f(a: { k: 'a' } | { k: 'b' }) {}", "export function f(a: { k: 'a' | 'b' }) {}"),
    ("import { Box } from 'x'; export function f(a: Box<'a'>) {}", "import { Box } from 'x'; export function f(a: Box<'a' | 'b'>) {}"),
    ("export declare function f(): [string]", "export declare function f(): [string, number]"),
    ("type K = 'a'; export function f(a: Record<K, 1> | Record<string, 1>) {}", "type K = 'a' | 'b'; export function f(a: Record<K, 1> | Record<string, 1>) {}"),
    ("export class C extends EventEmitter { emit() {} }", "export class C extends EventEmitter {  }"),
    ("export class C { a?: string }", "export class C { a: string | undefined }"),
    ("export function f(a: DeepPartial<O>) {}; interface O { a: { b: 1 } }", "export function f(a: DeepPartial<O>) {}; interface O { a: { b: 1; c: 1 } }"),
    ("export const A = 1; ", "export const A = 1; export type A = 1"),
    ("export type A<T extends O> = T; interface O { a?: 1; b?: 1 }", "export type A<T extends O> = T; interface O { a?: 1;  }"),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "expected"), BREAKING)
def test_an_incompatible_declaration_is_a_break(format_breaks, old, new, expected):
    assert format_breaks({**build_package(), INDEX: old}, {INDEX: new}) == f"lib.{expected}"


@pytest.mark.parametrize(("old", "new"), COMPATIBLE)
def test_a_compatible_declaration_is_not_a_break(format_breaks, old, new):
    assert format_breaks({**build_package(), INDEX: old}, {INDEX: new}) == ""


@pytest.mark.parametrize(
    "index",
    [
        "export * from './barrel'",
        "export type * from './a.js'",
        "export { f } from '@/barrel'",
        "import { f as g } from './a'\nexport { g as f }",
    ],
)
def test_re_exports_are_followed(format_breaks, index):
    source = "export function f(a: 1) {}"
    files = {INDEX: index, "src/barrel/index.ts": "export * from '../a'", "src/a.ts": source}

    break_lines = format_breaks(
        {**build_package(), **files}, {"src/a.ts": "export function f() {}"}
    )

    assert break_lines == "lib.f: parameter `a` was removed"


def test_a_file_that_no_entry_point_exports_is_private(format_breaks):
    files = {
        INDEX: "import { f } from './a'\nexport const g = () => f()",
        "src/a.ts": "export const f = 1",
    }

    assert format_breaks({**build_package(), **files}, {"src/a.ts": ""}) == ""


def test_a_parameter_type_of_an_unchanged_function_is_compared(format_breaks):
    files = {
        INDEX: "import type { O } from './o'\n" + TAKES_O,
        "src/o.ts": "export type O = {a: 1, b: 2}",
    }

    break_lines = format_breaks(
        {**build_package(), **files}, {"src/o.ts": "export type O = {a: 1}"}
    )

    assert break_lines == "lib.f(o).b: the property was removed"


def test_the_base_of_an_unchanged_subclass_is_compared(format_breaks):
    subclass = "import { A as Base } from './a'\nexport class C extends Base {}"
    files = {INDEX: subclass, "src/a.ts": "export class A { m() {} }"}

    break_lines = format_breaks({**build_package(), **files}, {"src/a.ts": "export class A {}"})

    assert break_lines == "lib.C.m: the method was removed"


def test_export_paths_and_patterns_are_entry_points(format_breaks):
    exports = {"./utils/*": {"import": "./dist/utils/*.js"}}
    before = build_package(exports={**exports, "./old": "./dist/old.js"})
    before |= {"src/old.ts": "export const a = 1", "src/utils/url.ts": "export const b = 1"}

    break_lines = format_breaks(before, {**build_package(exports=exports), "src/utils/url.ts": ""})

    assert break_lines.splitlines() == [
        "lib/old: the entry point was removed",
        "lib/utils/url.b: the constant was removed",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("module.exports = { a, b() {} }", "module.exports = { a }", "lib.b: the function was removed"),
        ("exports.a = 1; exports.b = 2", "exports.a = 1", "lib.b: the constant was removed"),
        ("exports = module.exports = f; function f() {}; f.b = 1", "module.exports = f; function f() {}", "lib.b: the constant was removed"),
        ("exports.f = (a, b) => 1", "exports.f = (b) => 1", "lib.f: parameter `a` was removed"),
        ("exports.f = (a) => 1", "exports.f = (a, b) => 1", ""),
        ("exports.a = 1", "module.exports = { a: 1 }", ""),
        ("exports.a = 1", "for (const key of keys) exports[key] = 1", ""),
    ],
)  # fmt: skip
def test_commonjs_exports_are_compared(format_breaks, old, new, expected):
    assert (
        format_breaks({**build_package(main="index.js"), "index.js": old}, {"index.js": new})
        == expected
    )


def test_hand_written_declarations_are_compared(format_breaks):
    before = {**build_package(main="index.js"), "index.js": "", "index.d.ts": "export type A = 1"}

    assert format_breaks(before, {"index.d.ts": ""}) == "lib.A: the type was removed"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("declare module 'lib' { export function a(): void }", "lib.b: the function was removed"),
        ("export function a(): void; export function b(): void", ""),
    ],
)
def test_declarations_wrapped_in_a_module_are_compared(format_breaks, new, expected):
    old = "declare module 'lib' { export function a(): void; export function b(): void }"
    before = {**build_package(main="index.js"), "index.js": "", "index.d.ts": old}

    assert format_breaks(before, {"index.d.ts": new}) == expected


def test_a_nested_file_exported_only_by_a_wildcard_is_a_note(compare_trees):
    before = {
        **build_package(exports={"./*": "./esm/*.mjs"}),
        "src/core/a.ts": "export const a = 1",
    }

    report = compare_trees(before, {"src/core/a.ts": ""})

    assert (len(report.breaks), len(report.notes)) == (0, 1)


def test_a_parse_error_in_an_unexported_file_is_not_reported(compare_trees):
    assert (
        compare_trees({**build_package(), INDEX: "export const a = 1"}, {"tools/a.js": "}{"}).notes
        == ()
    )


def test_a_value_has_the_return_type_of_its_imported_factory(format_breaks):
    files = {
        INDEX: "import { make } from './make'\nconst api = make()\nexport default api",
        "src/make.ts": "export function make(): { a: 1; b: 2 } {}",
    }

    break_lines = format_breaks(
        {**build_package(), **files}, {"src/make.ts": "export function make(): { a: 1 } {}"}
    )

    assert break_lines == "lib.default.b: the property was removed"


def test_root_declarations_are_compared_when_the_manifest_has_no_types(format_breaks):
    before = {
        **build_package(main="source"),
        "source/index.js": "",
        "index.d.ts": "export type A = 1",
    }

    assert format_breaks(before, {"index.d.ts": ""}) == "lib.A: the type was removed"


@pytest.mark.parametrize("kind", ["class", "interface"])
def test_removing_a_base_with_unknown_members_is_a_note(compare_trees, kind):
    old = f"import {{ Base }} from 'other'\nexport {kind} A extends Base {{ a: 1 }}"

    report = compare_trees({**build_package(), INDEX: old}, {INDEX: f"export {kind} A {{ a: 1 }}"})

    assert not report.breaks
    assert [note.text for note in report.notes] == ["`lib.A`: it no longer extends `Base`."]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("exports.app = new App()", "lib.run: the method was removed"),
        ("module.exports = { run() {}, app: new App() }", ""),
    ],
)
def test_the_commonjs_entry_of_a_dual_package_is_compared(format_breaks, new, expected):
    app = "class App { run() {} }\n"
    before = build_package(exports={"import": "./esm.mjs", "require": "./index.js"})
    before |= {"esm.mjs": "export const a = 1", "index.js": app + "module.exports = new App()"}

    assert format_breaks(before, {"index.js": app + new}) == expected


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("module.exports = App", "lib: the module is no longer an instance of `App`"),
        (
            "module.exports = { app: new App(), stop() {} }",
            "lib: the module is no longer an instance of `App`",
        ),
        ("module.exports = { run() {}, use() {} }", "lib.stop: the method was removed"),
        ("const app = new App()\nmodule.exports = app", ""),
    ],
)
def test_a_module_that_stops_being_an_instance_is_one_break(format_breaks, new, expected):
    app = "class App { run() {} use() {} stop() {} }\n"
    before = {**build_package(main="index.js"), "index.js": app + "module.exports = new App()"}

    assert format_breaks(before, {"index.js": app + new}) == expected


def test_every_file_of_a_large_change_is_compared(compare_trees):
    def build_files(parameters):
        return {
            f"src/m{index}.ts": f"export function f{index}({parameters}) {{}}"
            for index in range(140)
        }

    report = compare_trees(
        {**build_package(exports={"./*": "./src/*.ts"}), **build_files("")}, build_files("a: 1")
    )

    assert {break_.subject for break_ in report.breaks} == {
        f"lib/m{index}.f{index}" for index in range(140)
    }
