import pytest

from tests.support.python_host import MINOR_VERSION

RUN_APP = ("--", "python", "app.py")


@pytest.fixture
def venv(host):
    host.write_files({"requirements.txt": "alpha\n"})
    return host.create_venv().add_package("alpha", "2.0")


@pytest.mark.parametrize(
    ("source", "code", "expected_text"),
    [
        ("import cv2", "import-undeclared", "opencv-python"),
        ("import alpha.legacy", "import-submodule", "alpha 2.0"),
        ("from alpha import removed", "import-api", "alpha 2.0"),
        ("import alpha; alpha.removed", "import-api", "`removed`"),
        ("import Alpha", "import-misnamed", "its module is `alpha`"),
        ("raise ImportError('Run `pip install alpha[socks]`')", "import-undeclared", "[socks]"),
        ("import urllib2", "import-removed", "Python 3 removed"),
        ("from collections import Mapping", "too-new", "3.10"),
        ("import winreg", "import-platform", "winreg"),
        ("import _scproxy", "import-platform", "_scproxy"),
        ("raise ModuleNotFoundError(name='_sqlite3')", "interpreter-incomplete", "`_sqlite3`"),
        ("import sre_parse", "import-removed", "Python 3.15 removed"),
        ("import shop", "import-local", "`lib`"),
        ("from . import x", "run-as-script", "script"),
    ],
)
def test_a_failing_command_is_explained(host, venv, source, code, expected_text):
    host.write_files({"app.py": source, "lib/shop/__init__.py": ""})

    finding = host.get_only_finding(code, *RUN_APP)

    assert finding["severity"] == "error"
    assert expected_text in finding["message"]


def test_a_module_of_an_extra_names_the_extra(host, venv):
    extra_toml = '[project.optional-dependencies]\nconfig = ["PyYAML"]\n[build-system]\n'
    host.write_pyproject(extra_toml=extra_toml)
    host.write_files({"app.py": "import yaml"})

    assert "'.[config]'" in host.get_only_finding("import-optional", *RUN_APP)["fix"]["command"]


def test_an_extra_of_a_pipenv_project_is_installed_with_pip(host, venv):
    extra_toml = '[project.optional-dependencies]\nconfig = ["PyYAML"]\n[build-system]\n'
    host.write_pyproject(extra_toml=extra_toml)
    host.write_files({"Pipfile": '[packages]\nalpha = "*"\n', "requirements.txt": None})
    host.write_files({"app.py": "import yaml", "../bin/pipenv": "#!/bin/sh\n"})

    command = host.get_only_finding("import-optional", *RUN_APP)["fix"]["command"]

    assert command.endswith(" && .venv/bin/python -m pip install -e '.[config]'")


def test_a_missing_package_does_not_explain_another_module(host, venv):
    host.write_files({"requirements.txt": "beta\n", "app.py": "import yaml"})

    assert host.list_codes(*RUN_APP) == ["import-undeclared", "package-missing"]


def test_a_shadowing_module_explains_the_import_error(host, venv):
    host.write_files({"app.py": "from alpha import Client", "alpha.py": ""})

    assert host.get_only_finding("shadowed-module", *RUN_APP)["severity"] == "error"


@pytest.mark.parametrize(
    ("log", "code", "field", "expected_text"),
    [
        (
            "error: externally-managed-environment",
            "externally-managed",
            "message",
            "virtual environment",
        ),
        (
            "ModuleNotFoundError: No module named '_ssl'",
            "interpreter-incomplete",
            "summary",
            "libssl-dev",
        ),
        (
            "pytest: error: unrecognized arguments: --cov=a",
            "import-undeclared",
            "command",
            "pytest-cov",
        ),
        (
            "Collecting psycopg2\nError: pg_config executable not found.",
            "build-failed",
            "summary",
            "psycopg2-binary",
        ),
        (
            "Collecting psycopg2\nError: pg_config executable not found.",
            "build-failed",
            "summary",
            "libpq",
        ),
        ("fatal error: Python.h: No such file or directory", "build-failed", "message", "header"),
        (
            "ERROR: No matching distribution found for cv2",
            "no-distribution",
            "message",
            "opencv-python",
        ),
        (
            "ERROR: No matching distribution found for sqlite3",
            "no-distribution",
            "message",
            "standard library",
        ),
        (
            "beta 1 depends on alpha<1\nERROR: ResolutionImpossible",
            "resolution-failed",
            "evidence",
            "requirements.txt:1",
        ),
        (
            "ImportError: libGL.so.1: cannot open shared object file",
            "library-missing",
            "summary",
            "libgl1",
        ),
        (
            "ImportError: Library not loaded: @rpath/libodd.5.dylib",
            "library-missing",
            "message",
            "`libodd`",
        ),
        ("a.py\nValueError: numpy.dtype size changed", "import-abi", "command", "numpy<2"),
        ("pip: CERTIFICATE_VERIFY_FAILED: /simple/a/", "index-unreachable", "summary", "PIP_CERT"),
        ("a.py: settings are not configured", "settings-variable", "message", "is not set"),
        (
            "/usr/lib/python3.8/a.py\nTypeError: 'type' object is not subscriptable",
            "too-old",
            "message",
            "3.9 or later",
        ),
    ],
)
def test_a_logged_error_is_explained(host, venv, log, code, field, expected_text):
    root_cause = host.list_findings(*host.write_log(log))[0]

    findings = {finding["code"]: finding for finding in (root_cause, *root_cause["symptoms"])}
    finding = findings[f"python.{code}"]
    assert expected_text in (finding | finding["fix"])[field]


def test_a_missing_package_explains_the_failed_import_of_its_module(host, venv):
    host.write_files({"requirements.txt": "beta\n", "app.py": "import beta"})

    [finding] = host.repo.run_diagnose(*RUN_APP)["findings"]

    assert finding["code"] == "python.package-missing"
    assert [symptom["code"] for symptom in finding["symptoms"]] == ["python.import-missing"]


@pytest.mark.parametrize(
    "source", ["1 / 0", "import json; json.nothing", f"raise SyntaxError('3.{MINOR_VERSION}')"]
)
def test_a_bug_in_the_code_produces_no_python_finding(host, venv, source):
    host.write_files({"app.py": source})

    assert host.list_codes(*RUN_APP) == []


def test_a_package_that_raises_on_import(host, venv):
    venv.add_package(
        "alpha", "2.0", files={"alpha/__init__.py": "raise RuntimeError('no backend')"}
    )
    host.write_files({"app.py": "import alpha"})

    assert "no backend" in host.get_only_finding("import-api", *RUN_APP)["evidence"]


def test_a_command_of_a_declared_package_that_is_not_installed(host, venv):
    host.write_files({"requirements-dev.txt": "black\n"})

    assert (
        "requirements-dev.txt"
        in host.get_only_finding("command-missing", "--", "black")["fix"]["command"]
    )


def test_python_is_missing_and_python3_is_on_path(host):
    host.write_pyproject()

    assert "`python3`" in host.get_only_finding("runtime-missing", *RUN_APP)["fix"]["summary"]


def test_a_settings_variable_that_names_another_projects_module(host, venv):
    host.set_variables(DJANGO_SETTINGS_MODULE="billing.settings")
    host.write_files({"app.py": "import os; __import__(os.environ['DJANGO_SETTINGS_MODULE'])"})

    assert (
        host.get_only_finding("settings-variable", *RUN_APP)["fix"]["command"]
        == "unset DJANGO_SETTINGS_MODULE"
    )
