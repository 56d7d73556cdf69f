import os

import pytest

from tests.support.python_host import MINOR_VERSION, write_files


@pytest.fixture(autouse=True)
def app_files(host):
    host.write_files({"requirements.txt": "alpha\n", "app.py": "import alpha\n"})


def test_an_inactive_environment_is_the_cause_of_the_failed_import(host):
    host.create_venv(active=False).add_package("alpha")

    finding = host.get_only_finding("environment-inactive", "--", "python3", "app.py")

    assert (finding["severity"], finding["fix"]["command"]) == ("error", ". .venv/bin/activate")
    assert [finding["code"] for finding in finding["symptoms"]] == ["python.import-elsewhere"]


def test_another_projects_environment_is_active(host):
    host.create_venv(active=False).add_package("alpha")
    host.create_venv(host.parent_directory / "billing")

    assert "billing" in host.get_only_finding("environment-inactive")["message"]


def test_an_environment_outside_the_repository_is_accepted(host):
    host.create_venv(host.parent_directory / "shop").add_package("alpha")

    assert host.list_codes() == []


def test_an_environment_whose_interpreter_was_deleted(host):
    python = host.create_venv().prefix / "bin" / "python"
    for link in python.parent.glob("python*"):
        link.unlink()
        link.symlink_to(host.parent_directory / "removed" / "python")

    assert "no longer exists" in host.get_only_finding("environment-broken")["message"]


def test_a_moved_environment_is_never_rebuilt_automatically(host):
    host.create_venv(host.parent_directory / "before", active=False).prefix.rename(
        host.path / ".venv"
    )

    assert host.apply_fixes() == ["environment-moved"]


def test_a_python_that_the_project_does_not_support(host):
    host.write_pyproject(extra_toml=f'requires-python = ">=3.{MINOR_VERSION + 1}"\n')
    host.create_venv().add_package("alpha")

    assert host.get_only_finding("interpreter-version")["location"] == {
        "path": "pyproject.toml",
        "line": 5,
    }


@pytest.mark.parametrize(
    ("pin", "codes"),
    [
        (f"3.{MINOR_VERSION}.99", []),
        ("my-virtualenv", []),
        (f"# old\r\n3.{MINOR_VERSION - 1}\r\n", ["pin-mismatch"]),
    ],
)
def test_the_pinned_version(host, pin, codes):
    host.write_files({".python-version": pin})
    host.create_venv().add_package("alpha")

    assert host.list_codes() == codes


def test_a_pinned_version_that_pyenv_has_not_installed(host):
    write_files(
        host.parent_directory / "pyenv", {"shims/python": "", "versions/3.9.1/bin/python": ""}
    )
    (host.parent_directory / "pyenv/shims/python").chmod(0o755)
    host.set_variables(PATH=f"{host.parent_directory}/pyenv/shims:{os.environ['PATH']}")
    host.write_files({".python-version": "3.10\n"})

    assert host.get_only_finding("pin-not-installed")["fix"]["command"] == "pyenv install 3.10"


def test_an_inactive_environments_interpreter_is_not_executed(host):
    python = host.create_venv(active=False).add_package("alpha").prefix / "bin" / "python"
    python.unlink()
    host.write_files({".venv/bin/python": f"#!/bin/sh\n: > {host.parent_directory}/ran\n"})

    assert host.list_codes() == ["environment-inactive"]
    assert not (host.parent_directory / "ran").exists()


def test_a_test_runner_from_outside_the_environment(host):
    host.write_files({"requirements-dev.txt": "pytest\n", "../bin/pytest": "#!/usr/bin/python3\n"})
    host.create_venv().add_package("alpha")

    assert (
        "requirements-dev.txt"
        in host.get_only_finding("tool-outside-environment")["fix"]["command"]
    )


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("PYTHONHOME", "/nowhere", "home-variable"),
        ("PIP_USER", "1", "pip-setting"),
        ("PIP_TARGET", "/elsewhere", "pip-setting"),
        ("PIP_CONSTRAINT", "/gone.txt", "pip-setting"),
        ("VIRTUAL_ENV", "/gone", "environment-gone"),
    ],
)
def test_a_variable_that_breaks_python_or_pip(host, name, value, code):
    host.create_venv().add_package("alpha")
    host.set_variables(**{name: value})

    assert host.get_only_finding(code)["fix"]["command"] == f"unset {name}"


def test_pythonpath_is_reported_only_when_it_shadows_a_module(host):
    host.create_venv().add_package("alpha")
    write_files(host.parent_directory / "old", {"helper.py": ""})
    host.set_variables(PYTHONPATH=host.parent_directory / "old")
    assert host.list_codes() == []

    write_files(host.parent_directory / "old", {"alpha/__init__.py": ""})
    assert "shadows `alpha`" in host.get_only_finding("path-variable")["message"]


@pytest.mark.parametrize(
    ("path", "is_shadowing"),
    [("random.py", True), ("alpha.py", True), ("shop/random.py", False), ("alpha/notes.py", False)],
)
def test_a_file_that_shadows_a_module(host, path, is_shadowing):
    host.write_files({path: "", "shop/__init__.py": ""})
    host.create_venv().add_package("alpha")

    assert host.list_codes() == (["shadowed-module"] if is_shadowing else [])


def test_only_unconditional_imports_reachable_from_an_entry_point_are_checked(host):
    optional = 'try:\n    import ujson\nexcept ImportError:\n    pass\n"""\nimport prose\n"""\n'
    host.write_files({"app.py": "import shop.db\n", "shop/db.py": f"{optional}import yaml\n"})
    host.write_files({"shop/plugin.py": "import torch\n"})
    host.create_venv().add_package("alpha")

    finding = host.get_only_finding("import-undeclared")

    assert "PyYAML" in finding["message"]
    assert finding["location"] == {"path": "shop/db.py", "line": 8}
