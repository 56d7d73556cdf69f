"""Each parser in devskills with a sample input, and random mutations of the sample."""

import contextlib
import re
from functools import partial

from devskills import text
from devskills.diagnose import env_files
from devskills.formats.documents import FormatError, load_document
from devskills.formats.manifests import parse_manifest
from devskills.formats.node import lock_files, package, rc_files
from devskills.formats.openapi import OpenApiDocument, find_yaml_lines, is_openapi
from devskills.formats.python import locks, pyproject, requirements, setuptools, versions
from devskills.integrations.hosting import markers
from devskills.workspace.git import diffs
from devskills.workspace.masking import Masker

PYPROJECT = """\
[project]
name = "shop"
version = "1.0"
requires-python = ">=3.11"
dynamic = ["readme"]
dependencies = ["rich[jupyter]>=13,<15; python_version >= '3.9'", "a @ file:///a"]
optional-dependencies = { cli = ["typer", "shop[web]"] }
scripts = { shop = "shop.cli:main" }
[dependency-groups]
dev = ["pytest==8.*", { include-group = "lint" }]
[tool.uv]
sources = { a = { path = "../a" } }
workspace = { members = ["packages/*"] }
[tool.poetry.dependencies]
python = "^3.11 || ~2.7"
b = [{ version = "~1.2", python = "<3.12", markers = "os_name == 'nt'", extras = ["x"] }]
"""
SETUP_CFG = """\
[metadata]
name = shop
[options]
python_requires = >=3.9
install_requires =
    rich>=13; os_name == "nt"
[options.extras_require]
cli = typer
[options.entry_points]
console_scripts =
    shop = shop:main
"""
SETUP_PY = """\
needs = ["rich>=13"]
setup(name="shop", install_requires=needs, extras_require={"cli": ["typer"]},
      python_requires=">=3.9", entry_points={"console_scripts": ["shop = shop:main"]})
"""
REQUIREMENTS = """\
-r base.txt
-e ./local[cli]  # ours
rich[jupyter]==13.0 ; python_version < "3.12" \\
    --hash=sha256:00
git+https://example.invalid/a.git#egg=a-1.0
"""
PACKAGE = """\
{"name": "@shop/cart", "version": "1.0.0", "bin": {"cart": "cli.js"}, "engines": {"node": ">=18"},
 "dependencies": {"a": "^1.0.0", "b": "npm:c@2"}, "workspaces": ["packages/*"],
 "overrides": {"a": {"b": "1"}}, "packageManager": "pnpm@9.0.0", "scripts": {"test": "jest"}}
"""
OPENAPI = """\
openapi: 3.0.3
paths:
  /items/{id}:
    parameters: [{name: id, in: path, schema: {$ref: "#/components/schemas/Id"}}]
    get:
      responses: &usual
        200: {description: "ok", content: {application/json: {schema: {type: "object"}}}}
    put: {responses: {<<: *usual}, requestBody: {$ref: "#/paths/0"}}
components: {schemas: {Id: {type: integer, maximum: 1e3}}}
"""
PATCH = 'diff --git a/a "b/\\303\\244 b"\n--- a/a\n+++ b/b\n@@ -1 +1 @@\n-old\n+new\n'
BODY = """\
<!-- devskills:state title=0a by=model sections=summary -->
<!-- devskills:begin summary 0b edited -->
Text
<!-- devskills:end summary -->
"""
LOG = (
    '\x1b[31mError\x1b[0m \x1b]8;;link\x07 10%\r100%\npassword = "hunter2hunter2"\n'
    "postgres://user:secret@host/db Authorization: Bearer abc.def\n-----BEGIN PRIVATE KEY-----\n"
)


def _parse_openapi(data):
    if is_openapi(value := load_document("openapi.yaml", data)):
        [*OpenApiDocument("openapi.yaml", lambda _: value).iter_operations()]
    find_yaml_lines(text.decode_text(data), [("paths", "/items/{id}", "get")])


def _parse_versions(data):
    for read in (
        versions.parse_pep440_constraint,
        versions.parse_poetry_constraint,
        versions.parse_conda_constraint,
    ):
        read(text.decode_text(data))


def _parse_log(data):
    cleaned = text.clean_text(decoded := text.decode_text(data))
    assert text.filter_git_output(decoded, text.clean_text).count("\n") == decoded.count("\n")
    assert "\x1b" not in cleaned + text.escape_invisible(decoded)
    Masker().mask_text(cleaned)


def _parse_patch(data):
    [*diffs.split_file_sections(data)]
    diffs.redact_secret_hunks(data, lambda path: "b" in path)


def _parse_body(data):
    markers.is_model_written(markers.strip_markers(text.decode_text(data)))


PARSERS = {
    **{
        f"manifest {name}": (partial(parse_manifest, name), sample)
        for name, sample in {
            "pyproject.toml": PYPROJECT,
            "setup.cfg": SETUP_CFG,
            "setup.py": SETUP_PY,
            "requirements.txt": REQUIREMENTS,
            "package.json": PACKAGE,
            "go.mod": "module shop\ngo 1.22\nrequire (\n\ta.b/c v1.0.0 // indirect\n)\n",
            "Cargo.toml": '[package]\nname = "shop"\npublish = false\n[features]\nx = ["dep:a"]\n'
            '[dependencies]\na = { version = "1", optional = true }\n',
        }.items()
    },
    "pyproject.toml": (pyproject.parse_pyproject, PYPROJECT),
    "Pipfile": (
        pyproject.parse_pipfile,
        '[packages]\na = "*"\nb = { version = ">=1", extras = ["x"], os_name = "== \'nt\'" }\n'
        '[requires]\npython_version = "3.11"\n',
    ),
    "setup.cfg": (setuptools.parse_setup_cfg, SETUP_CFG),
    "setup.py": (setuptools.parse_setup_py, SETUP_PY),
    "requirements.txt": (requirements.parse_requirements, REQUIREMENTS),
    "environment.yml": (
        requirements.parse_conda_environment,
        "name: shop\ndependencies:\n- python=3.11\n- forge::a >=1,<2|3.* build\n- pip: [rich]\n",
    ),
    "uv.lock": (
        partial(locks.parse_lock, "uv.lock"),
        'version = 1\n[[package]]\nname = "a"\nversion = "1.0"\nsource = { editable = "." }\n',
    ),
    "Pipfile.lock": (
        partial(locks.parse_lock, "Pipfile.lock"),
        '{"_meta": {"hash": {"sha256": "0"}}, "default": {"a": {"version": "==1.0"}}}',
    ),
    "versions": (_parse_versions, "^1.2.3, !=1.4.* || ~2.0rc1"),
    "package.json": (lambda data: package.parse_package_json(data).dependencies, PACKAGE),
    "package-lock.json": (
        lock_files.parse_npm_lock,
        '{"lockfileVersion": 3, "packages": {"": {"dependencies": {"a": "^1"}},'
        ' "node_modules/a": {"version": "1.0.0"}}}',
    ),
    ".npmrc": (
        lambda data: [*rc_files.parse_npmrc(data)],
        '; note\nengine-strict = "true" # on\n',
    ),
    "pnpm-lock.yaml": (
        lock_files.parse_pnpm_lock,
        'lockfileVersion: "9.0"\nimporters:\n  .:\n    dependencies:\n'
        '      a: {specifier: "^1", version: "1.0.0(b@2)"}\npackages:\n  a@1.0.0: {}\n',
    ),
    "yarn.lock": (
        lock_files.parse_yarn_lock,
        '# yarn lockfile v1\n"a@^1", a@~1.0:\n  version "1.0.0"\n',
    ),
    ".pnp.data.json": (
        lock_files.parse_pnp,
        '{"packageRegistryData": [["a", [["npm:1.0.0", {"packageLocation": "./a/",'
        ' "packageDependencies": [["b", "npm:2"], ["c", ["d", "npm:3"]]]}]]]]}',
    ),
    ".env": (
        lambda data: env_files.parse_env_file(".env", text.decode_text(data)),
        "# optional\nexport A=\"b ${C:-d}\" # note\nE='f\ng'\nH\n",
    ),
    "openapi.yaml": (_parse_openapi, OPENAPI),
    "log": (_parse_log, LOG),
    "patch": (_parse_patch, PATCH),
    "body": (_parse_body, BODY),
}
_TOKEN = re.compile(rb"\w+|.", re.DOTALL)
_VALUE = re.compile(rb'"[^"\n]*"|\[[^][\n]*\]|\{[^{}\n]*\}')
_VALUES = [b'""', b"[]", b"{}", b"0", b"true", b"null", b"[[1]]", b"[{}]", b"1e999", b'"\\ud800"']
_PIECES = [
    *(bytes([byte]) for byte in b"\0\r\n\t \"'\\#%$*.,:;=@^~<>!|&?-+/()[]{}\xff\x1b"),
    *(string.encode() for string in ("²", "٣", "İ", "\u2028", "\ufeff", "\xa0", "9" * 5000)),
]


def create_mutation(sample, random):
    data = sample.encode()
    for _ in range(random.randint(1, 3)):
        pattern, replacements = random.choice(
            [(_TOKEN, _PIECES), (_VALUE, _VALUES), (_TOKEN, [b""])]
        )
        if matches := [*pattern.finditer(data)]:
            start, end = random.choice(matches).span()
            new = random.choice([*replacements, random.choice(matches)[0]])
            data = data[:start] + new + data[random.choice([start, end, end, end]) :]
    return data


def run_parser(name, data):
    """Run the parser `name`. It may raise FormatError, but no other exception."""
    with contextlib.suppress(FormatError):
        PARSERS[name][0](data)
