"""A failing and a healthy state for each finding code.

A scenario is a generator that starts from a healthy project, which requires `alpha` and has it in
an active `.venv`. It yields twice: in the failing state and in the healthy state, each time with
the arguments for `diagnose`, if any.
`expected_findings.toml` has every field of the finding for the failing state.
"""

import platform
import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from devskills.diagnose.toolchains.python import TOOLCHAIN
from tests.support.python_host import MINOR_VERSION, write_files

EXPECTED_FINDINGS = tomllib.loads(Path(__file__).with_name("expected_findings.toml").read_text())
RUN_APP = ("--", "python", "-B", "app.py")
TRACEBACK = 'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n'
POETRY_MANIFEST = '[tool.poetry.dependencies]\nalpha = "^1"\n'
POETRY_LOCK = '[[package]]\nname = "alpha"\nversion = "%s"\n[metadata]\nlock-version = "2.0"\n'
PIP_SUCCESS = "Collecting alpha\nBuilding wheels for alpha\nSuccessfully installed alpha-1.0"
SCENARIOS = {}


def register_scenario(code):
    return lambda scenario: SCENARIOS.setdefault(code, scenario)


def replace_file(host, path, failing_text, healthy_text, args=()):
    for text in (failing_text, healthy_text):
        host.write_files({path: text})
        yield args


def replace_log(host, failing_log, healthy_log):
    for log in (failing_log, healthy_log):
        yield host.write_log(log)


def replace_variable(host, name, failing_value, healthy_value=None, args=()):
    for value in (failing_value, healthy_value):
        host.set_variables(**{name: value})
        yield args


def reset_activation(host):
    host.set_variables(PATH=host.bin_directory, VIRTUAL_ENV=None)


def write_poetry_project(host, locked_version="1.0"):
    files = {"pyproject.toml": POETRY_MANIFEST, "poetry.lock": POETRY_LOCK % locked_version}
    host.write_files({**files, "requirements.txt": None})


def write_src_project(host):
    host.write_pyproject("alpha", extra_toml="[build-system]\n")
    host.write_files({"src/shop/__init__.py": "", "requirements.txt": None})


def install_editable(host, venv, source, pth_directory):
    venv.add_package("shop", editable=source, files={"shop.pth": f"{pth_directory}\n"})


# Manifests and lock files


@register_scenario("malformed-file")
def simulate_malformed_file(host, venv):
    yield from replace_file(host, "requirements.txt", "alpha\nbeta=1\n", "alpha\n")


@register_scenario("missing-file")
def simulate_missing_file(host, venv):
    host.write_files({"requirements.txt": "alpha\n-r base.txt\n"})
    yield
    host.write_files({"base.txt": ""})
    yield


@register_scenario("requirement-conflict")
def simulate_requirement_conflict(host, venv):
    yield from replace_file(host, "requirements.txt", "alpha==1\nalpha>=2\n", "alpha==1\nalpha<2\n")


@register_scenario("requirement-uninstallable")
def simulate_requirement_uninstallable(host, venv):
    yield from replace_file(host, "requirements.txt", "alpha\nsqlite3\n", "alpha\nargparse\n")


@register_scenario("extra-unknown")
def simulate_extra_unknown(host, venv):
    venv.add_package("alpha", headers=["Provides-Extra: fast"])
    yield from replace_file(host, "requirements.txt", "alpha[fats]\n", "alpha[fast]\n")


@register_scenario("lock-stale")
def simulate_lock_stale(host, venv):
    yield from replace_file(host, "requirements.in", "alpha\nbeta\n", "alpha\n")


@register_scenario("export-stale")
def simulate_export_stale(host, venv):
    write_poetry_project(host)
    host.write_files({"../bin/poetry": "#!/bin/sh\necho 2.1.0\n"})
    yield from replace_file(host, "requirements.txt", "alpha==1.2\n", "alpha==1.0\n")


@register_scenario("several-locks")
def simulate_several_locks(host, venv):
    write_poetry_project(host)
    yield from replace_file(host, "pdm.lock", "", None)


# Installed packages


@register_scenario("not-installed")
def simulate_not_installed(host, venv):
    reset_activation(host)
    shutil.rmtree(venv.prefix)
    yield
    host.create_venv().add_package("alpha")
    yield


@register_scenario("package-missing")
def simulate_package_missing(host, venv):
    venv.add_package("alpha", "1.0", "beta>=1")
    yield
    venv.add_package("beta")
    yield


@register_scenario("version-mismatch")
def simulate_version_mismatch(host, venv):
    yield from replace_file(host, "requirements.txt", "alpha>=2\n", "alpha>=1\n")


@register_scenario("lock-drift")
def simulate_lock_drift(host, venv):
    write_poetry_project(host, "1.5")
    yield
    venv.remove_package("alpha").add_package("alpha", "1.5")
    yield


@register_scenario("dependency-conflict")
def simulate_dependency_conflict(host, venv):
    venv.add_package("alpha", "1.0", "beta<2").add_package("beta", "2.0")
    yield
    venv.remove_package("beta").add_package("beta", "1.9")
    yield


@register_scenario("package-incompatible")
def simulate_package_incompatible(host, venv):
    host.write_files({"requirements.txt": "alpha\nflask\n"})
    venv.add_package("flask", "2.2.2", "werkzeug").add_package("werkzeug", "3.0.1")
    yield
    venv.remove_package("werkzeug").add_package("werkzeug", "2.3.8")
    yield


@register_scenario("package-collision")
def simulate_package_collision(host, venv):
    host.write_files({"requirements.txt": "alpha\npyjwt\n"})
    venv.add_package("pyjwt", files={"jwt/__init__.py": ""}).add_package("jwt")
    yield
    shutil.rmtree(venv.site_directory / "jwt-1.0.dist-info")
    yield


@register_scenario("package-damaged")
def simulate_deleted_package_file(host, venv):
    (venv.site_directory / "alpha/__init__.py").unlink()
    yield
    venv.add_package("alpha")
    yield


@register_scenario("foreign-package")
def simulate_foreign_package(host, venv):
    for tag in ("cp38-cp38-any", "cp38-abi3-any"):
        venv.add_package("alpha", files={"alpha/core.so": ""}, tag=tag)
        yield


@register_scenario("package-duplicated")
def simulate_package_duplicated(host, venv):
    venv.add_package("alpha", "2.0")
    yield
    shutil.rmtree(venv.site_directory / "alpha-1.0.dist-info")
    yield


@register_scenario("install-interrupted")
def simulate_install_interrupted(host, venv):
    (venv.site_directory / "~lpha").mkdir()
    yield
    (venv.site_directory / "~lpha").rmdir()
    yield


@register_scenario("editable-gone")
def simulate_deleted_editable_source(host, venv):
    venv.add_package("alpha", editable=host.parent_directory / "alpha")
    yield
    (host.parent_directory / "alpha").mkdir()
    yield


@register_scenario("project-not-installed")
def simulate_project_not_installed(host, venv):
    write_src_project(host)
    yield
    install_editable(host, venv, host.path, host.path / "src")
    yield


@register_scenario("project-copy-stale")
def simulate_project_copy_stale(host, venv):
    write_src_project(host)
    venv.add_package("shop")
    yield from replace_file(host, "src/shop/__init__.py", "LIMIT = 1\n", "")


@register_scenario("editable-elsewhere")
def simulate_editable_of_another_clone(host, venv):
    write_src_project(host)
    write_files(host.parent_directory, {"clone/src/shop/__init__.py": ""})
    for source in (host.parent_directory / "clone", host.path):
        install_editable(host, venv, source, source / "src")
        yield


@register_scenario("editable-stale")
def simulate_editable_stale(host, venv):
    write_src_project(host)
    for pth_directory in (host.path, host.path / "src"):
        install_editable(host, venv, host.path, pth_directory)
        yield


# Interpreters, environments and package managers


@register_scenario("interpreter-missing")
def simulate_interpreter_missing(host, venv):
    reset_activation(host)
    shutil.rmtree(venv.prefix)
    (host.bin_directory / "python3").unlink()
    yield
    host.create_venv().add_package("alpha")
    yield


@register_scenario("interpreter-version")
def simulate_interpreter_version(host, venv):
    for specifier in ("==3.5.*", ">=3.5"):
        host.write_pyproject("alpha", extra_toml=f'requires-python = "{specifier}"\n')
        yield


@register_scenario("pin-mismatch")
def simulate_pin_mismatch(host, venv):
    yield from replace_file(host, ".python-version", "3.5\n", f"3.{MINOR_VERSION}\n")


@register_scenario("pin-conflict")
def simulate_pin_conflict(host, venv):
    host.write_pyproject("alpha", extra_toml='requires-python = ">=3.9"\n')
    yield from replace_file(host, ".python-version", "3.5\n", f"3.{MINOR_VERSION}\n")


@register_scenario("pin-not-installed")
def simulate_pin_not_installed(host, venv):
    shutil.rmtree(venv.prefix)
    reset_activation(host)
    host.write_files({"../pyenv/shims/python": "#!/bin/sh\n", "requirements.txt": None})
    host.write_files({"../pyenv/versions/3.9.1/bin/python": "", "app.py": ""})
    host.set_variables(PATH=f"{host.parent_directory}/pyenv/shims:{host.bin_directory}")
    yield from replace_file(host, ".python-version", "3.10\n", "3.9\n")


@register_scenario("environment-broken")
def simulate_environment_broken(host, venv):
    (venv.prefix / "bin/python").unlink()
    (venv.prefix / "bin/python").symlink_to(host.parent_directory / "python")
    (venv.prefix / "bin/python3").unlink()
    yield
    (host.parent_directory / "python").symlink_to(sys._base_executable)
    yield


@register_scenario("environment-moved")
def simulate_environment_moved(host, venv):
    script = "export VIRTUAL_ENV=%s\n"
    old_script, new_script = script % "/old/.venv", script % venv.prefix
    yield from replace_file(host, ".venv/bin/activate", old_script, new_script)


@register_scenario("environment-inactive")
def simulate_environment_inactive(host, venv):
    reset_activation(host)
    yield
    host.activate_venv(venv)
    yield


@register_scenario("environment-gone")
def simulate_deleted_active_venv(host, venv):
    yield from replace_variable(host, "VIRTUAL_ENV", "/deleted/.venv", venv.prefix)


@register_scenario("pip-mismatch")
def simulate_pip_mismatch(host, venv):
    host.write_files({"../bin/pip": "#!/bin/sh\n"})
    yield
    host.write_files({".venv/bin/pip": "#!/bin/sh\n"})
    yield


@register_scenario("pip-missing")
def simulate_pip_missing(host, venv):
    yield "--", "python", "-m", "pip", "--version"
    venv.add_package("pip", files={"pip/__init__.py": "", "pip/__main__.py": ""})
    yield "--", "python", "-m", "pip", "--version"


@register_scenario("tool-outside-environment")
def simulate_tool_outside_environment(host, venv):
    host.write_files({"requirements-dev.txt": "pytest\n", "../bin/pytest": "#!/bin/sh\n"})
    yield
    venv.add_package("pytest")
    host.write_files({".venv/bin/pytest": "#!/bin/sh\n"})
    yield


@register_scenario("manager-missing")
def simulate_manager_missing(host, venv):
    write_poetry_project(host)
    yield "--", "poetry", "install"
    host.write_files({"../bin/poetry": "#!/bin/sh\necho 2.1.0\n"})
    yield "--", "poetry", "install"


@register_scenario("manager-broken")
def simulate_manager_broken(host, venv):
    write_poetry_project(host)
    scripts = ("#!/deleted/bin/python\n", f"#!{venv.prefix}/bin/python\n")
    yield from replace_file(host, "../bin/poetry", *scripts)


@register_scenario("manager-version")
def simulate_manager_version(host, venv):
    write_poetry_project(host)
    manifest = f'[tool.poetry]\nrequires-poetry = ">=2"\n{POETRY_MANIFEST}'
    host.write_files({"pyproject.toml": manifest})
    script = "#!/bin/sh\necho %s\n"
    yield from replace_file(host, "../bin/poetry", script % "1.8.5", script % "2.1.0")


# Environment variables


@register_scenario("home-variable")
def simulate_home_variable(host, venv):
    yield from replace_variable(host, "PYTHONHOME", "/nonexistent")


@register_scenario("path-variable")
def simulate_path_variable(host, venv):
    write_files(host.parent_directory, {"old/alpha.py": "", "helpers/formatting.py": ""})
    directories = (host.parent_directory / "old", host.parent_directory / "helpers")
    yield from replace_variable(host, "PYTHONPATH", *directories)


@register_scenario("version-variable")
def simulate_version_variable(host, venv):
    host.write_pyproject("alpha", extra_toml='requires-python = ">=3.9"\n[tool.uv]\nmanaged = true')
    host.write_files({"../bin/uv": "#!/bin/sh\n", "requirements.txt": None})
    yield from replace_variable(host, "UV_PYTHON", "3.8", f"3.{MINOR_VERSION}")


@register_scenario("pip-setting")
def simulate_pip_setting(host, venv):
    yield from replace_variable(host, "PIP_USER", "1", "0")


@register_scenario("settings-variable")
def simulate_settings_variable(host, venv):
    source = "import os; __import__(os.environ['DJANGO_SETTINGS_MODULE'])"
    host.write_files({"app.py": source, "shop/settings.py": ""})
    modules = ("billing.settings", "shop.settings")
    yield from replace_variable(host, "DJANGO_SETTINGS_MODULE", *modules, RUN_APP)


# Imports and commands


@register_scenario("shadowed-module")
def simulate_shadowed_module(host, venv):
    yield from replace_file(host, "random.py", "", None)


@register_scenario("import-undeclared")
def simulate_import_undeclared(host, venv):
    yield from replace_file(host, "app.py", "import yaml\n", "import json\n")


@register_scenario("import-removed")
def simulate_import_removed(host, venv):
    yield from replace_file(host, "app.py", "import cgi\n", "import html\n")


@register_scenario("import-optional")
def simulate_import_optional(host, venv):
    host.write_files({"requirements-docs.txt": "PyYAML\n", "app.py": "import yaml\n"})
    yield
    venv.add_package("pyyaml", files={"yaml/__init__.py": ""})
    yield


@register_scenario("import-missing")
def simulate_import_missing(host, venv):
    venv.remove_package("alpha")
    yield RUN_APP
    venv.add_package("alpha")
    yield RUN_APP


@register_scenario("import-elsewhere")
def simulate_import_with_another_python(host, venv):
    yield "--", str(host.bin_directory / "python3"), "app.py"
    yield RUN_APP


@register_scenario("import-local")
def simulate_import_local(host, venv):
    host.write_files({"app.py": "import shop\n", "lib/shop/__init__.py": ""})
    yield RUN_APP
    host.set_variables(PYTHONPATH=host.path / "lib")
    yield RUN_APP


@register_scenario("import-case")
def simulate_import_case(host, venv):
    host.write_files({"app.py": "import Models\n", "models.py": ""})
    yield host.write_log(f"{TRACEBACK}ModuleNotFoundError: No module named 'Models'")
    host.write_files({"app.py": "import models\n"})
    yield RUN_APP


@register_scenario("import-unbuilt")
def simulate_import_unbuilt(host, venv):
    host.write_files({"app.py": "import shop.core\n", "shop/__init__.py": ""})
    host.write_files({"shop/core.cpython-38-x86_64-linux-gnu.so": ""})
    yield RUN_APP
    host.write_files({"shop/core.py": ""})
    yield RUN_APP


@register_scenario("import-misnamed")
def simulate_import_misnamed(host, venv):
    venv.add_package("pillow", files={"PIL/__init__.py": ""})
    yield from replace_file(host, "app.py", "import pillow\n", "import PIL\n", RUN_APP)


@register_scenario("import-api")
def simulate_import_api(host, venv):
    host.write_files({"app.py": "from alpha import Client\n"})
    yield RUN_APP
    venv.add_package("alpha", files={"alpha/__init__.py": "Client = object\n"})
    yield RUN_APP


@register_scenario("import-submodule")
def simulate_import_submodule(host, venv):
    yield from replace_file(host, "app.py", "import alpha.legacy\n", "import alpha\n", RUN_APP)


@register_scenario("import-abi")
def simulate_import_abi(host, venv):
    host.write_files({"app.py": "import alpha\n"})
    for source in ("raise ImportError('core.so: undefined symbol: PyFoo')", ""):
        venv.add_package("alpha", files={"alpha/__init__.py": source})
        yield RUN_APP


@register_scenario("import-platform")
def simulate_import_platform(host, venv):
    yield from replace_file(host, "app.py", "import winreg\n", "import posix\n", RUN_APP)


@register_scenario("too-old")
def simulate_too_old(host, venv):
    log = "/usr/lib/python%s/typing.py\nTypeError: 'type' object is not subscriptable"
    yield from replace_log(host, log % "3.8", log % "3.9")


@register_scenario("too-new")
def simulate_too_new(host, venv):
    sources = ("from collections import Mapping\n", "from collections.abc import Mapping\n")
    yield from replace_file(host, "app.py", *sources, RUN_APP)


@register_scenario("run-as-script")
def simulate_run_as_script(host, venv):
    host.write_files({"shop/cli.py": "from . import db\n", "shop/db.py": ""})
    yield "--", "python", "shop/cli.py"
    yield "--", "python", "-m", "shop.cli"


@register_scenario("stale-bytecode")
def simulate_stale_bytecode(host, venv):
    host.write_files({"legacy.pyc": b"\x01" * 32, "app.py": "__import__('legacy')\n"})
    yield RUN_APP
    host.write_files({"legacy.pyc": None, "legacy.py": ""})
    yield RUN_APP


@register_scenario("step-missing")
def simulate_step_missing(host, venv):
    log = f"{TRACEBACK}django.db.utils.OperationalError: no such table: shop_book"
    yield from replace_file(host, "manage.py", "", None, host.write_log(log))


@register_scenario("command-missing")
def simulate_command_missing(host, venv):
    host.write_files({"requirements-dev.txt": "black\n"})
    yield "--", "black"
    venv.add_package("black")
    host.write_files({".venv/bin/black": "#!/bin/sh\n"})
    yield "--", "black"


@register_scenario("command-elsewhere")
def simulate_command_in_inactive_venv(host, venv):
    host.write_files({".venv/bin/black": "#!/bin/sh\n"})
    reset_activation(host)
    yield "--", "black"
    host.activate_venv(venv)
    yield "--", "black"


@register_scenario("runtime-missing")
def simulate_runtime_missing(host, venv):
    yield "--", "python3.5", "app.py"
    yield RUN_APP


@register_scenario("interpreter-incomplete")
def simulate_interpreter_incomplete(host, venv):
    log = f"{TRACEBACK}ModuleNotFoundError: No module named '_ssl'"
    yield from replace_log(host, log, f"{TRACEBACK}ValueError: _ssl.c: empty certificate")


@register_scenario("library-missing")
def simulate_library_missing(host, venv):
    log = f"{TRACEBACK}ImportError: libodd.so.2: cannot open shared object file"
    yield from replace_log(host, log, f"{TRACEBACK}ValueError: libodd.so.2 rejected the input")


@register_scenario("cannot-start")
def simulate_cannot_start(host, venv):
    log = "Fatal Python error: init_fs_encoding\nModuleNotFoundError: No module named 'encodings'"
    yield from replace_log(host, log, f"{TRACEBACK}LookupError: unknown encoding: utf-9")


# Installer errors


@register_scenario("externally-managed")
def simulate_externally_managed(host, venv):
    yield from replace_log(host, "error: externally-managed-environment", PIP_SUCCESS)


@register_scenario("permission-denied")
def simulate_permission_denied(host, venv):
    log = "ERROR: Could not install packages due to an OSError: [Errno %s]"
    yield from replace_log(host, log % 13, log % 22)


@register_scenario("build-failed")
def simulate_build_failed(host, venv):
    log = "Collecting alpha\nAttributeError: cython_sources\nERROR: Failed building wheel for alpha"
    yield from replace_log(host, log, PIP_SUCCESS)


@register_scenario("no-distribution")
def simulate_no_distribution(host, venv):
    log = "(from versions: 0.9, 1.0)\nERROR: No matching distribution found for alpha==9"
    host.set_variables(PIP_NO_INDEX=None)
    yield from replace_log(host, log, PIP_SUCCESS)


@register_scenario("resolution-failed")
def simulate_resolution_failed(host, venv):
    log = "beta 1.0 depends on alpha<1\nERROR: ResolutionImpossible"
    yield from replace_log(host, log, f"beta 1.0 depends on alpha\n{PIP_SUCCESS}")


@register_scenario("index-unreachable")
def simulate_index_unreachable(host, venv):
    host.set_variables(PIP_INDEX_URL="https://index.invalid/simple")
    log = "pip: CERTIFICATE_VERIFY_FAILED: /simple/alpha/"
    yield from replace_log(host, log, f"{TRACEBACK}SSLError: CERTIFICATE_VERIFY_FAILED: /users/")


@register_scenario("install-failed")
def simulate_install_failed(host, venv):
    log = "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE (pip)."
    yield from replace_log(host, log, PIP_SUCCESS)


def normalize_finding(host, finding):
    """Flatten `finding`, and replace host-specific paths and versions with placeholders."""
    location = finding["location"] or {}
    fields = {
        "severity": finding["severity"],
        "message": finding["message"],
        "evidence": finding["evidence"],
        "location": ":".join(str(part) for part in location.values() if part),
        "fix_summary": finding["fix"]["summary"],
        "fix_command": finding["fix"]["command"] or "",
    }
    base_python = Path(sys._base_executable).with_name("python3")
    placeholders = {
        f"{base_python} -m": "python3 -m",
        sysconfig.get_path("stdlib"): "$STDLIB",
        str(host.path): "$ROOT",
        str(host.parent_directory): "$PARENT",
        f"Python {platform.python_version()}": "Python $VERSION",
        f"3.{MINOR_VERSION}/": "$MINOR/",
        f"for Python 3.{MINOR_VERSION}.": "for Python $MINOR.",
    }
    for value, placeholder in placeholders.items():
        fields = {name: text.replace(value, placeholder) for name, text in fields.items()}
    return {name: text for name, text in fields.items() if text}


@pytest.mark.parametrize("code", [code.removeprefix("python.") for code in TOOLCHAIN.codes])
def test_code_is_reported_in_the_failing_state_only(host, code):
    host.write_files({"requirements.txt": "alpha\n", "app.py": "import alpha\n"})
    venv = host.create_venv().add_package("alpha")
    states = SCENARIOS[code](host, venv)

    [root_cause] = host.list_findings(*(next(states) or ()))

    findings = {finding["code"]: finding for finding in (root_cause, *root_cause["symptoms"])}
    actual = normalize_finding(host, findings[f"python.{code}"])
    assert actual == EXPECTED_FINDINGS[code]
    assert host.list_codes(*(next(states) or ())) == []
