"""Each automatic fix runs the real installer, with local wheels."""

import re
import shutil

import pytest

pytestmark = pytest.mark.slow

# A build backend without dependencies, which returns a wheel that the test built.
BACKEND = """\
import os, shutil
def build_editable(output_directory, *args, **options):
    name = "shop-1.0-py3-none-any.whl"
    shutil.copy(os.path.join(os.environ["PIP_FIND_LINKS"], name), output_directory)
    return name
build_wheel = build_editable
"""
BUILD = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def test_a_fresh_clone_gets_an_environment_with_its_packages(host):
    host.write_files({"requirements.txt": "alpha-kit\n", "app.py": "import alpha_kit\n"})
    host.build_wheel("alpha-kit")
    assert host.get_only_finding("not-installed")["severity"] == "error"

    assert host.apply_fixes() == ["environment-inactive"]
    assert host.run_command(".venv/bin/python", "app.py").returncode == 0


def test_missing_mismatched_and_incomplete_packages_are_installed(host):
    host.write_files({"requirements.txt": "alpha>=2\nbeta\ngamma\n"})
    venv = host.create_venv().add_pip().add_package("alpha", "1.0").add_package("gamma")
    shutil.rmtree(venv.site_directory / "gamma")
    for name, version in (("alpha", "2.0"), ("beta", "1.0"), ("gamma", "1.0")):
        host.build_wheel(name, version)
    assert host.list_codes() == ["package-missing", "version-mismatch", "package-damaged"]

    assert host.apply_fixes() == []


def test_the_project_is_installed_as_editable(host):
    host.write_pyproject(extra_toml=BUILD)
    host.write_files({"backend.py": BACKEND, "src/shop/__init__.py": ""})
    host.build_wheel("shop", files={"shop.pth": f"{host.path}/src\n"})
    host.create_venv().add_pip()
    assert host.list_codes() == ["project-not-installed"]

    assert host.apply_fixes() == []
    assert host.run_command("python", "-c", "import shop").returncode == 0


def test_pip_is_installed_into_the_environment(host):
    host.write_files({"requirements.txt": "alpha\n", "../bin/pip": "#!/usr/bin/python3\n"})
    host.create_venv().add_package("alpha")
    assert host.list_codes() == ["pip-mismatch"]

    assert host.apply_fixes() == []


def test_another_projects_environment_is_not_modified(host):
    host.write_files({"requirements.txt": "alpha\n"})
    host.build_wheel("alpha")
    host.create_venv(host.parent_directory / "billing").add_pip()

    assert host.apply_fixes() == ["package-missing"]


def test_a_symlinked_environment_is_not_modified(host):
    host.write_files({"requirements.txt": "alpha\n"})
    host.build_wheel("alpha")
    shared = host.create_venv(host.parent_directory / "shared").add_pip()
    (host.path / ".venv").symlink_to(shared.prefix)

    assert host.apply_fixes() == ["package-missing"]


def test_pip_is_not_run_where_it_could_reset_a_clone(host):
    host.write_files({"requirements.txt": "alpha\n", ".venv/src/beta/edited.py": ""})
    host.build_wheel("alpha")
    host.create_venv().add_pip()

    assert host.apply_fixes() == ["package-missing"]


def test_pip_is_not_run_when_pip_target_is_set(host):
    host.write_files({"requirements.txt": "alpha\n"})
    host.build_wheel("alpha")
    host.set_variables(PIP_TARGET=host.parent_directory / "elsewhere")

    assert "not-installed" in host.apply_fixes()
    assert not (host.parent_directory / "elsewhere").exists()


@pytest.mark.parametrize("is_in_repository", [True, False])
def test_a_missing_pip_is_installed_only_into_the_projects_environment(host, is_in_repository):
    host.write_files({"requirements.txt": "alpha\n"})
    venv = host.create_venv(
        ".venv" if is_in_repository else host.parent_directory / "billing"
    ).add_package("alpha")
    error = host.write_log(host.run_command("python", "-m", "pip").stderr)
    assert host.list_codes(*error) == ["pip-missing"]

    host.apply_fixes(*error)
    assert (venv.site_directory / "pip").is_dir() == is_in_repository


@pytest.mark.parametrize("has_uv", [True, False])
def test_packages_are_installed_into_an_environment_without_pip(host, has_uv):
    if has_uv:
        host.link_program("uv")
        host.set_variables(UV_FIND_LINKS=host.wheel_directory)
    host.write_files({"requirements.txt": "alpha\n"})
    host.build_wheel("alpha")
    venv = host.create_venv().add_package("manual")
    assert host.list_codes() == ["package-missing"]

    assert host.apply_fixes() == []
    assert (venv.site_directory / "manual").is_dir()
    assert (venv.site_directory / "pip").is_dir() != has_uv


def write_uv_project(host, *names):
    for name in names:
        host.build_wheel(name)
    host.write_pyproject(
        *names, extra_toml=f'[tool.uv]\nno-index = true\nfind-links = ["{host.wheel_directory}"]\n'
    )


def test_uv_creates_the_environment(host):
    host.link_program("uv")
    write_uv_project(host, "alpha")
    assert host.run_command("uv", "lock").returncode == 0
    assert host.list_codes() == ["not-installed"]

    assert host.apply_fixes() == []
    assert host.run_command(".venv/bin/python", "-c", "import alpha").returncode == 0


def test_uv_updates_the_lock_and_does_not_sync_an_existing_environment(host):
    host.link_program("uv")
    write_uv_project(host, "alpha")
    venv = host.create_venv(active=False)
    assert host.run_command("uv", "sync").returncode == 0
    venv.add_package("manual")
    settings = venv.prefix / "pyvenv.cfg"  # simulate a patch upgrade of the interpreter
    settings.write_text(re.sub(r"(version = 3\.\d+)\.\d+", r"\1.99", settings.read_text()))
    write_uv_project(host, "alpha", "beta")
    assert host.list_codes() == ["package-missing", "lock-stale"]

    assert host.apply_fixes() == ["package-missing"]
    assert (venv.site_directory / "manual").is_dir()


def write_poetry_project(host):
    host.link_program("poetry")
    host.build_wheel("alpha")
    wheel = host.wheel_directory / "alpha-1.0-py3-none-any.whl"
    manifest = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.9"\n'
    host.write_files({"pyproject.toml": f'{manifest}alpha = {{ path = "{wheel}" }}\n'})
    assert host.run_command("poetry", "lock").returncode == 0


def test_poetry_2_installs_and_keeps_manually_installed_packages(host):
    venv = host.create_venv().add_package("manual")
    write_poetry_project(host)
    is_poetry_1 = "version 1." in host.run_command("poetry", "--version").stdout
    assert host.list_codes() == ["package-missing"]

    assert host.apply_fixes() == (["package-missing"] if is_poetry_1 else [])
    assert (venv.site_directory / "alpha").is_dir() != is_poetry_1
    assert (venv.site_directory / "manual").is_dir()


def test_poetry_is_not_run_while_another_environment_is_active(host):
    host.create_venv(active=False)
    other = host.create_venv(host.parent_directory / "billing")
    write_poetry_project(host)

    assert "package-missing" in host.apply_fixes()
    assert not (other.site_directory / "alpha").exists()


@pytest.mark.parametrize(
    ("tool", "files"),
    [
        ("pipenv", {"Pipfile": '[packages]\nalpha = "*"\n'}),
        ("conda", {"environment.yml": "name: shop\ndependencies:\n  - pip:\n    - alpha\n"}),
        (
            "pdm",
            {
                "pyproject.toml": '[project]\nname = "a"\ndependencies = ["alpha"]\n[tool.pdm]\n',
                "pdm.lock": '[metadata]\ngroups = ["default"]\ncontent_hash = "sha256:00"\n',
            },
        ),
    ],
)
def test_the_commands_of_other_managers_are_only_printed(host, tool, files):
    marker_file = host.parent_directory / "ran"
    (host.bin_directory / tool).write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || : > "{marker_file}"\n'
    )
    (host.bin_directory / tool).chmod(0o755)
    host.write_files(files)
    host.create_venv()
    assert any(
        f"{tool} " in (finding["fix"].get("command") or "") for finding in host.list_findings()
    )

    host.apply_fixes()
    assert not marker_file.exists()


def test_poetry_updates_the_lock(host):
    host.link_program("poetry")
    host.create_venv()
    manifest = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.%d"\n'
    host.write_files({"pyproject.toml": manifest % 9})
    assert host.run_command("poetry", "lock").returncode == 0
    assert host.list_codes() == []

    host.write_files({"pyproject.toml": manifest % 10})
    assert host.list_codes() == ["lock-stale"]

    assert host.apply_fixes() == []
