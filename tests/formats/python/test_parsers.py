import pytest

from devskills.formats.documents import FormatError
from devskills.formats.python.declarations import RequirementRole
from devskills.formats.python.locks import parse_lock
from devskills.formats.python.pyproject import parse_pipfile, parse_pyproject
from devskills.formats.python.requirements import parse_conda_environment, parse_requirements
from devskills.formats.python.setuptools import parse_setup_cfg, parse_setup_py
from devskills.formats.python.versions import (
    parse_conda_constraint,
    parse_poetry_constraint,
)


def list_requirement_lines(metadata):
    return [(str(requirement), requirement.line) for requirement in metadata.requirements]


@pytest.mark.parametrize(
    ("parse", "text", "allowed", "rejected"),
    [
        (parse_poetry_constraint, "^1.2", "1.9", "2.0"),
        (parse_poetry_constraint, "^0.2.3", "0.2.9", "0.3"),
        (parse_poetry_constraint, "^0", "0.9", "1.0"),
        (parse_poetry_constraint, "~1.2.3", "1.2.9", "1.3"),
        (parse_poetry_constraint, "1.2", "1.2.0", "1.2.1"),
        (parse_poetry_constraint, ">= 1 <2 || 3.*", "3.4", "2.5"),
        (parse_conda_constraint, "=1.26", "1.26.4", "1.27"),
        (parse_conda_constraint, ">=1,<2|3.1*", "3.1.2", "2.1"),
    ],
)
def test_constraint_allows_only_versions_in_range(parse, text, allowed, rejected):
    assert (parse(text).allows_version(allowed), parse(text).allows_version(rejected)) == (
        True,
        False,
    )


def test_requirements_file_with_options_hashes_and_locations():
    metadata = parse_requirements(
        b"--index-url https://host.invalid\n-rbase.txt\n--constraint=pins.txt\n"
        b"A_b==1 \\\n  --hash=sha256:00\n-e .[dev]\ngit+https://host.invalid/c.git#egg=c\n"
    )

    assert list_requirement_lines(metadata) == [("a-b==1", 4), ("c", 7)]
    assert [(reference.target, reference.role) for reference in metadata.includes] == [
        ("base.txt", RequirementRole.REQUIRED),
        ("pins.txt", RequirementRole.CONSTRAINT),
    ]
    assert ([reference.target for reference in metadata.local_packages], metadata.parse_errors) == (
        ["."],
        [],
    )


def test_only_default_and_included_groups_have_the_development_role():
    metadata = parse_pyproject(
        b'[dependency-groups]\ndev = [{include-group = "test"}]\ntest = ["a"]\ndocs = ["b"]\n'
    )

    assert [requirement.role for requirement in metadata.requirements] == [
        RequirementRole.DEVELOPMENT,
        RequirementRole.OPTIONAL,
    ]


def test_poetry_conditions_become_markers():
    old, new = parse_pyproject(
        b'[tool.poetry.dependencies]\na = [{version = "1", python = "<3.9"},\n'
        b'{version = "2", python = "^3.9"}]\n'
    ).requirements

    assert [
        requirement.matches_environment({"python_version": "3.8"}) for requirement in (old, new)
    ] == [True, False]


def test_pipfile_requirements_are_parsed():
    metadata = parse_pipfile(b'[packages]\nA = "*"\nb = {version = ">=2", extras = ["x"]}\n')

    assert list_requirement_lines(metadata) == [("a", 2), ("b[x]>=2", 3)]


def test_conda_channels_builds_and_pip_entries_are_parsed():
    metadata = parse_conda_environment(
        b"dependencies:\n- python=3.11\n- forge::numpy=1.26=py311_0\n- scipy >=1\n- r 4.3\n"
        b"- pip:\n  - a==1\n"
    )

    assert list_requirement_lines(metadata) == [
        ("numpy=1.26", 3),
        ("scipy>=1", 4),
        ("r 4.3", 5),
        ("a==1", 7),
    ]
    assert metadata.requires_python.constraint.allows_version("3.11.9")


def test_setuptools_lists_are_parsed_unless_mutated():
    assert list_requirement_lines(parse_setup_cfg(b"[options]\ninstall_requires =\n  a>=1\n")) == [
        ("a>=1", 3)
    ]
    assert list_requirement_lines(parse_setup_py(b'R = ["a"]\nsetup(install_requires=R)')) == [
        ("a", 1)
    ]
    assert (
        list_requirement_lines(parse_setup_py(b'R = ["a"]\nR.pop()\nsetup(install_requires=R)'))
        == []
    )


@pytest.mark.parametrize(
    ("parse", "data"),
    [
        (parse_pyproject, b"[project]\nname = shop\n"),
        (parse_conda_environment, b"name: a\n\tdependencies:\n"),
        (lambda data: parse_lock("Pipfile.lock", data), b"{\n,}"),
    ],
)
def test_syntax_error_has_its_line(parse, data):
    with pytest.raises(FormatError) as raised:
        parse(data)

    assert raised.value.line == 2
