import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.formats.manifests import parse_manifest


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "pyproject.toml",
            '[project]\nname = "a"\nversion = "1.0"\ndependencies = ["b[x] >=2; os_name"]',
        ),
        (
            "pyproject.toml",
            '[tool.poetry]\nname = "a"\nversion = "1.0"\ndependencies.B.version = ">=2"',
        ),
        ("setup.cfg", "[metadata]\nname = a\nversion = 1.0\n[options]\ninstall_requires = b>=2"),
        ("setup.py", "V = '1.0'\nsetup(name='a', version=V, install_requires=['b>=2'])"),
        ("package.json", '{"name": "a", "version": "1.0", "dependencies": {"b": ">=2"}}'),
        ("Cargo.toml", '[package]\nname = "a"\nversion = "1.0"\n[dependencies]\nb.version = ">=2"'),
    ],
)
def test_every_format_yields_the_same_manifest(name, content):
    manifest = parse_manifest(name, content.encode())

    assert (manifest.name, manifest.version) == ("a", "1.0")
    assert list(manifest.dependencies) == [("b", ">=2", False)]


def test_python_specifier_is_verbatim_and_constraints_are_not_dependencies():
    content = b"""
    project.dependencies = ["B >=2, <3"]
    project.optional-dependencies = { cli = ["c"], test = ["d"] }
    tool.uv.constraint-dependencies = ["e<2"]
    tool.poetry.group.docs.dependencies.f = "^1"
    """
    dependencies = parse_manifest("pyproject.toml", content).dependencies

    assert dependencies == [
        ("b", ">=2,<3", False),
        ("c", "*", False),
        ("d", "*", True),
        ("f", "^1", True),
    ]


def test_parsing_a_manifest_does_not_import_packaging():
    """Importing `packaging` would slow down every `pr-describe` run."""
    script = (
        "import sys; from devskills.formats.manifests import parse_manifest\n"
        "for name in ('pyproject.toml', 'setup.cfg', 'setup.py', 'requirements.txt'):\n"
        "    assert parse_manifest(name, b'')\n"
        "print('packaging' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_setup_py_is_not_executed():
    manifest = parse_manifest("setup.py", b"raise SystemExit\nsetup(name='a', version=read())")

    assert (manifest.name, manifest.version) == ("a", None)


@pytest.mark.parametrize(
    "name", ["pyproject.toml", "setup.cfg", "setup.py", "package.json", "README"]
)
def test_malformed_or_unknown_manifest_is_none(name):
    assert parse_manifest(name, b"((") is None


KEYS = st.sampled_from(["name", "version", "bin", "scripts", "engines", "dependencies", "node"])
VALUES = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES))
def test_values_of_the_wrong_type_are_ignored(document):
    manifest = parse_manifest("package.json", json.dumps(document).encode())

    assert isinstance(manifest.name, str | None)
    assert all(isinstance(script, str) for script in manifest.scripts.values())
