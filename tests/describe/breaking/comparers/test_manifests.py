import json

import pytest

PYPROJECT, CARGO = '[project]\nname = "lib"\n', '[package]\nname = "lib"\n'
GUARDED = CARGO + 'publish = false\ndescription = "Codecs"\ncategories = ["encoding"]\n'
POETRY = '[tool.poetry]\nname = "lib"\n[tool.poetry.dependencies]\n'


def build_package_json(**fields):
    return json.dumps({"name": "lib", "main": "index.js", **fields})


def build_peer_manifest(version_range):
    return build_package_json(peerDependencies={"react": version_range})


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("package.json", build_package_json(version="1.4.2"), build_package_json(version="2.0.0"), "major version"),
        ("package.json", build_package_json(version="0.4.2"), build_package_json(version="0.5.0"), None),
        ("package.json", build_package_json(version="2023.1"), build_package_json(version="2024.1"), None),
        ("package.json", build_package_json(), build_package_json(name="other"), "renamed to `other`"),
        ("package.json", build_package_json(), build_package_json(type="module"), "ES module only"),
        ("package.json", build_package_json(bin="cli.js"), build_package_json(), "the command was removed"),
        ("package.json", build_package_json(engines={"node": "^16 || >=18"}), build_package_json(engines={"node": ">=18"}), "was raised"),
        ("package.json", build_package_json(engines={"node": ">=18"}), build_package_json(engines={"node": ">= 18.0.0 <30"}), None),
        ("package.json", build_peer_manifest("^17 || ^18"), build_peer_manifest("^18 || ^19"), "`react` was narrowed"),
        ("package.json", build_peer_manifest("^17 || ^18"), build_peer_manifest(">=17"), None),
        ("pyproject.toml", POETRY + 'python = "^3.9"', POETRY + 'python = "^3.10"', "was raised"),
        ("pyproject.toml", POETRY + 'python = "^3.9"', PYPROJECT + 'requires-python = ">=3.9,<4"', None),
        ("pyproject.toml", PYPROJECT + "optional-dependencies.http2 = []", PYPROJECT, "the extra was removed"),
        ("pyproject.toml", PYPROJECT + "optional-dependencies.dev = []", PYPROJECT, None),
        ("pyproject.toml", PYPROJECT + 'scripts.a = "m:f"', PYPROJECT + 'scripts.b = "m:f"', "renamed to `b`"),
        ("pyproject.toml", PYPROJECT + 'scripts.a = "m:f"', PYPROJECT + 'dynamic = ["scripts"]', None),
        ("setup.py", "setup(python_requires='>=3.8')", "setup(python_requires='>=3.9')", "was raised"),
        ("setup.py", "K = {'python_requires': '>=3.8'}\nsetup(**K)", "K = dict(python_requires='>=3.9')\nsetup(**K)", "was raised"),
        ("Cargo.toml", GUARDED + "[features]\nstd = []", GUARDED, "the feature was removed"),
        ("Cargo.toml", CARGO + "publish = false\n[features]\nstd = []", CARGO + "publish = false", None),
        ("go.mod", "module a.io/m\ngo 1.21", "module a.io/m/v2\ngo 1.21", "renamed to `a.io/m/v2`"),
        ("go.mod", "module a.io/m\ngo 1.21", "module a.io/m\ngo 1.22", "`go` was raised"),
        ("go.mod", "module a.io/m\ngo 1.21", "module a.io/m\ngo 1.21.0", None),
        ("Cargo.toml", CARGO + 'rust-version = "1.70"', CARGO + 'rust-version = "1.74"', "was raised"),
        ("Cargo.toml", CARGO + "[features]\nstd = []", CARGO, "the feature was removed"),
        ("Cargo.toml", CARGO + "[features]\nstd = []\ndefault = ['std']", CARGO + "[features]\nstd = []", "no longer on by default"),
        ("Cargo.toml", CARGO + "[features]\n__internal = []", CARGO, None),
    ],
)  # fmt: skip
def test_a_manifest_change_reports_the_expected_break(compare_trees, path, old, new, expected):
    report = compare_trees({path: old}, {path: new})

    assert [expected in break_.reason for break_ in report.breaks] == ([True] if expected else [])


def test_moving_from_setup_cfg_to_pyproject_changes_nothing(compare_trees):
    old = "[metadata]\nname = Lib\n[options]\ninstall_requires =\n  idna >= 2\n[options.entry_points]\nconsole_scripts =\n  a = m:f"
    new = PYPROJECT + 'dependencies = ["idna>=2"]\nscripts.a = "m:f"'

    report = compare_trees({"setup.cfg": old}, {"setup.cfg": None, "pyproject.toml": new})

    assert (report.breaks, report.dependencies, report.additions) == ((), (), ())


def test_direct_dependency_changes_are_listed(compare_trees):
    before = {
        "go.mod": "module m\nrequire (\n a v1\n b v1 // indirect\n)",
        "requirements-dev.txt": "Ruff==1",
    }
    after = {
        "go.mod": "module m\nrequire a v2\nrequire c v1",
        "requirements-dev.txt": "-r base.txt",
    }

    changes = compare_trees(before, after).dependencies

    assert [
        (dependency.name, dependency.old, dependency.new, dependency.development)
        for dependency in changes
    ] == [
        ("a", "v1", "v2", False),
        ("c", None, "v1", False),
        ("ruff", "==1", None, True),
    ]
