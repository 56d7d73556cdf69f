"""Setup procedures that real projects document, and their failure modes."""

import base64
import hashlib
import shutil

import pytest

BUILD = '[build-system]\nrequires = ["hatchling"]\n'
GROUP = '[dependency-groups]\ndev = ["pytest", "rich"]\n'
LOCK = 'version = 1\n[[package]]\nname = "click"\nversion = "8.0"\n'


def test_pip_may_install_a_project_that_also_keeps_a_uv_lock(host):
    host.write_pyproject("click", extra_toml=BUILD + GROUP)
    host.write_files({"uv.lock": LOCK})
    venv = host.create_venv().add_package("click", "8.1")
    assert "package-missing" in host.list_codes()
    venv.add_package("shop", editable=host.path)
    assert host.list_codes() == []


def test_a_hatch_environment_is_used_without_activation(host):
    host.write_pyproject("shop-core", extra_toml=BUILD)
    host.set_variables(HATCH_DATA_DIR=host.parent_directory / "hatch")
    path_hash = base64.urlsafe_b64encode(hashlib.sha256(bytes(host.path)).digest()).decode()[:8]
    environments = host.parent_directory / "hatch/env/virtual/shop" / path_hash
    host.create_venv(environments / "lint", active=False).add_package("ruff")
    assert host.list_codes() == ["not-installed"]
    host.create_venv(environments / "test", active=False).add_package(
        "shop", editable=host.path
    ).add_package("shop-core")
    assert host.list_codes() == []


def test_the_dedicated_environment_is_selected_if_the_active_one_has_fewer_packages(host):
    groups = "[tool.poetry.group.dev.dependencies]\na = '*'\nb = '*'\nc = '*'\n"
    host.write_pyproject(extra_toml=groups)
    host.create_venv(active=False).add_package("a").add_package("b")
    host.create_venv(host.parent_directory / "other").add_package("a")
    [missing] = [
        finding for finding in host.list_findings() if finding["code"] == "python.package-missing"
    ]
    assert missing["message"].startswith("`c` is not") and "`.venv`" in missing["message"]


@pytest.mark.parametrize(
    ("pip", "expected_suffix"), [("24.0", " pytest rich"), ("25.1", " --group=dev")]
)
def test_the_fix_for_one_missing_package_installs_its_group(host, pip, expected_suffix):
    host.write_pyproject(extra_toml=BUILD + GROUP)
    host.create_venv().add_package("pip", pip)
    finding = host.get_only_finding("import-optional", *host.write_log("No module named 'rich'"))
    assert finding["message"].startswith("`rich` is declared in `dev`")
    assert finding["fix"]["command"].replace("'", "").endswith(expected_suffix)


@pytest.mark.parametrize(
    ("dependent", "dependency", "is_incompatible"),
    [
        ("flask 2.2.3", "werkzeug 3.0.0", True),
        ("flask 2.2.4", "werkzeug 3.0.0", False),
        ("openai 1.55.2", "httpx 0.28.0", True),
        ("openai 0.28.1", "httpx 0.28.0", False),
        ("starlette 0.20.4", "httpx 0.28.0", False),
        ("pyopenssl 22.0.0", "cryptography 39.0.0", True),
    ],
)
def test_an_incompatibility_is_reported_only_for_affected_releases(
    host, dependent, dependency, is_incompatible
):
    host.write_pyproject(dependent.split()[0], dependency.split()[0])
    host.create_venv().add_package(*dependent.split()).add_package(*dependency.split())
    assert host.list_codes() == (["package-incompatible"] if is_incompatible else [])


def test_a_version_mismatch_suppresses_a_known_incompatibility(host):
    host.write_pyproject("jinja2>=3")
    host.create_venv().add_package("jinja2", "2.11.3").add_package("markupsafe", "3.0")
    host.get_only_finding("version-mismatch")


def test_a_missing_system_library_is_one_finding(host):
    log = host.write_log("ImportError: libodd.so.2: cannot open shared object file")
    [finding] = host.repo.run_diagnose(*log)["findings"]
    assert finding["code"] == "python.library-missing"


def test_a_shadowed_package_gets_no_api_finding(host):
    host.write_pyproject("click")
    host.create_venv().add_package("click")
    host.write_files({"click.py": ""})
    log = host.write_log("AttributeError: module 'click' has no attribute 'ParamType'")
    assert host.get_only_finding("shadowed-module", *log)["symptoms"] == []


def test_a_moved_environment_explains_a_command_that_poetry_cannot_find(host):
    host.write_pyproject(extra_toml="[tool.poetry.group.dev.dependencies]\n")
    host.create_venv("old", active=False)
    (host.path / "old").rename(host.path / ".venv")
    host.write_files({".venv/bin/pytest": ""})
    moved = host.repo.run_diagnose(*host.write_log("Command not found: pytest"))["findings"][0]
    assert moved["code"] == "python.environment-moved"
    assert moved["fix"]["command"].endswith("--clear .venv && poetry install")
    assert "shell.command-not-found" in [finding["code"] for finding in moved["symptoms"]]


@pytest.mark.parametrize(
    ("error", "command"),
    [
        ("django.db.utils.OperationalError: no such table: shop_book", "migrate"),
        ("ValueError: Missing staticfiles manifest entry for 'a.css'", "collectstatic"),
    ],
)
def test_a_missing_django_setup_step_is_reported(host, error, command):
    host.write_files({"manage.py": ""})
    finding = host.get_only_finding(
        "step-missing", *host.write_log(f"Traceback (most recent call last):\n{error}")
    )
    assert finding["fix"]["command"] == f"python manage.py {command}"


@pytest.mark.parametrize(
    ("extra_toml", "files", "is_reported"),
    [
        ("", {}, True),
        ("", {".git_archival.txt": "describe-name: $Format:%(describe)$\n"}, True),
        ("", {".git_archival.txt": "describe-name: v1.2-3-gabcdef0\n"}, False),
        ("", {"PKG-INFO": "Version: 1.0\n"}, False),
        ('version = "1.0"\n', {}, False),
        ('[tool.setuptools_scm]\nfallback_version = "0.1"\n', {}, False),
    ],
)
def test_an_archive_that_cannot_be_installed_is_the_cause(host, extra_toml, files, is_reported):
    build = '[build-system]\nrequires = ["setuptools-scm"]\n'
    project = '[project]\nname = "shop"\ndependencies = ["flask"]\n'
    host.write_files({"pyproject.toml": build + project + extra_toml, **files})
    host.create_venv()
    shutil.rmtree(host.path / ".git")
    [finding] = host.repo.run_diagnose()["findings"]
    assert finding["code"] == ("checkout.not-a-clone" if is_reported else "python.package-missing")
    assert ("setuptools-scm" in finding["evidence"]) == is_reported
