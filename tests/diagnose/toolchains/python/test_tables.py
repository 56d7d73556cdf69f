import fnmatch
import re
import tomllib
from dataclasses import asdict
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import TypeAdapter

from devskills.diagnose.toolchains import TOOLCHAINS
from devskills.diagnose.toolchains.python import TOOLCHAIN, tables


def assert_matches_schema(value):
    """The comparison detects the values that validation coerces, and the keys that it drops."""
    fields = asdict(value)
    assert asdict(TypeAdapter(type(value)).validate_python(fields)) == fields


def test_code_definitions_are_valid():
    all_codes = [code for toolchain in TOOLCHAINS for code in toolchain.codes]
    for definition in tables.load_code_table().values():
        assert_matches_schema(definition)
        assert re.compile(definition.log_pattern)
        for glob in definition.explains:
            assert fnmatch.filter(all_codes, glob if "." in glob else f"python.{glob}"), glob


def test_expected_findings_cover_exactly_the_declared_codes():
    expected = tomllib.loads(Path(__file__).with_name("expected_findings.toml").read_text())

    assert {f"python.{code}" for code in expected} == set(TOOLCHAIN.codes)


def test_package_data_matches_its_schema():
    assert_matches_schema(tables.load_package_data())


def test_package_data_patterns_compile_and_do_not_match_every_text():
    data = tables.load_package_data()
    features = (*data.added_features, *data.removed_features)
    patterns = [feature["pattern"] for feature in features]

    for pattern in (*patterns, *data.platforms, *data.pytest_plugins.values()):
        assert not re.search(pattern, ""), pattern


def test_package_data_names_are_canonical():
    data = tables.load_package_data()
    names = [*data.module_collisions, *data.first_wheels]
    names += [collision["expected"] for collision in data.module_collisions.values()]
    names += [entry[key] for entry in data.incompatibilities for key in ("dependent", "dependency")]

    assert names == [canonicalize_name(name) for name in names]
    assert all(Requirement(specifier).name for specifier in data.distributions.values())


def test_package_data_versions_are_ordered():
    data = tables.load_package_data()
    for entry in data.incompatibilities:
        assert Version(entry["first_version"]) < Version(entry["fixed_version"]), entry
        assert Version(entry["breaking_version"]) > Version("0"), entry
    for name, first_wheels in data.first_wheels.items():
        minors, versions = [*map(int, first_wheels)], [*map(Version, first_wheels.values())]
        assert minors == sorted(minors, reverse=True), name
        assert versions == sorted(versions, reverse=True), name
