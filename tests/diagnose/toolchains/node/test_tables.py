"""The structure of the TOML tables in `data/`."""

import re

import pytest

from devskills.diagnose.toolchains.node.tables import find_command_package, load_table
from devskills.formats.node.package import is_package_name


def assert_valid_pattern(pattern):
    assert not re.search(pattern, "Compiled successfully.")


@pytest.mark.parametrize(
    ("table", "key", "field_types"),
    [
        ("node_releases", "added", {"pattern": str, "feature": str, "versions": dict}),
        ("node_releases", "removed", {"pattern": str, "feature": str, "major": int}),
        ("packages", "setup_step", {"pattern": str, "message": str, "command": str}),
        (
            "packages",
            "breaking_release",
            {"name": str, "major": int, "pattern": str, "change": str},
        ),
    ],
)
def test_entries_have_expected_fields(table, key, field_types):
    entries = load_table(table)[key]
    assert entries
    for entry in entries:
        assert {name: type(value) for name, value in entry.items()} == field_types
        assert_valid_pattern(entry["pattern"])


def test_added_features_have_versions_and_valid_templates():
    for group in load_table("node_releases")["added"]:
        for name, version in group["versions"].items():
            assert re.fullmatch(r"\d+(\.\d+)?", version)
            assert name in group["feature"].format(name=name)
            assert_valid_pattern(group["pattern"].format(name=name))


def test_lts_codenames_map_to_consecutive_even_majors():
    majors = list(map(int, load_table("node_releases")["lts"].values()))
    assert majors == list(range(4, majors[-1] + 1, 2))


def test_package_names_are_valid():
    commands, singletons = load_table("commands"), load_table("packages")["singletons"]
    names = [*commands["same_name"], *commands["packages"].values(), *singletons]
    names += load_table("node_releases")["built_in_modules"]
    assert [name for name in names if not is_package_name(name)] == []
    for pattern in singletons.values():
        assert_valid_pattern(pattern)


@pytest.mark.parametrize(
    ("command", "expected"), [("vite", "vite"), ("tsc", "typescript"), ("docker", None)]
)
def test_command_maps_only_to_a_listed_package(command, expected):
    assert find_command_package(command) == expected
