import json
import shutil

import pytest

from tests.support.python_host import MINOR_VERSION


def test_a_healthy_project_prints_a_check_summary(host):
    host.write_files({"requirements.txt": "Web_Kit>=1\nwinonly; sys_platform == 'win32'\n"})
    host.create_venv().add_package("web-kit", "1.2", "docs-theme; extra == 'docs'")

    assert host.list_codes() == []
    assert "in `.venv`, with 1 package" in host.repo.run_devskills("diagnose").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_missing_package_has_its_line_number_in_any_encoding(host, encoding):
    host.write_files({"requirements.txt": "# web\r\nalpha  # why\r\nbeta==2\r\n".encode(encoding)})
    host.create_venv().add_package("alpha")

    finding = host.get_only_finding("package-missing")

    assert (finding["severity"], finding["location"]["line"]) == ("error", 3)
    assert finding["fix"]["command"].endswith("-m pip install -r requirements.txt")


def test_the_dependencies_of_a_requested_extra_are_required(host):
    host.write_files({"requirements.txt": "alpha[fast]\n"})
    host.create_venv().add_package(
        "alpha", "1.0", "speedup; extra == 'fast'", "other; extra == 'slow'"
    )

    assert host.get_only_finding("package-missing")["message"].startswith("`speedup` is not")


def test_conflicting_pins_get_no_install_command(host):
    host.write_files({"requirements.txt": "alpha\nbeta==2.0\n"})
    host.create_venv().add_package("alpha", "1.0", "beta<2").add_package("beta", "2.0")

    finding = host.get_only_finding("dependency-conflict")

    assert "requirements.txt:2" in finding["evidence"]
    assert finding["fix"]["command"] is None


def test_development_requirements_are_checked_once_half_are_installed(host):
    host.write_files({"requirements.txt": "alpha\n", "requirements-dev.txt": "lint\ncheck\nnew\n"})
    venv = host.create_venv().add_package("alpha")
    assert host.list_codes() == []

    venv.add_package("lint").add_package("check")
    assert host.get_only_finding("package-missing")["severity"] == "warning"


def test_a_conflict_between_files_cites_both_locations(host):
    poetry = '[tool.poetry.dependencies]\nalpha = "^5.0"\n'
    host.write_files({"pyproject.toml": poetry, "requirements.txt": "\nalpha==4.2\n"})
    host.create_venv().add_package("alpha", "4.2")

    evidence = host.get_only_finding("requirement-conflict")["evidence"]

    assert "pyproject.toml:2" in evidence
    assert "requirements.txt:2" in evidence


def test_separately_installed_files_may_conflict(host):
    host.write_files({"requirements.txt": "alpha==2\n", "requirements-oldest.txt": "alpha==1\n"})
    host.write_files({"docs/requirements.txt": "sphinx\n", "tests/old/requirements.txt": "x=1\n"})
    host.create_venv().add_package("alpha", "2")

    assert host.list_codes() == []


def test_a_malformed_line_is_redacted_and_other_checks_still_run(host):
    host.write_files({"requirements.txt": "alpha\nbeta = https://me:hunter2@host.invalid/b\n"})
    host.create_venv()

    malformed, missing = host.list_findings()

    assert (malformed["code"], malformed["location"]["line"]) == ("python.malformed-file", 2)
    assert missing["code"] == "python.package-missing"
    assert "hunter2" not in json.dumps(malformed)


@pytest.mark.parametrize("line", ["-r gone.txt", "-e ./libs/gone", "a @ file:///gone/work"])
def test_a_requirements_file_that_refers_to_a_missing_path(host, line):
    host.write_files({"requirements.txt": f"{line}\n"})
    host.create_venv().add_package("a")

    assert "gone" in host.get_only_finding("missing-file")["message"]


def test_a_compiled_file_without_a_new_requirement_is_stale(host):
    host.write_files({"requirements.in": "alpha\nbeta\n", "requirements.txt": "alpha==1.0\n"})
    host.create_venv().add_package("alpha")

    assert "`beta`" in host.get_only_finding("lock-stale")["message"]


def test_a_package_that_differs_from_the_lock(host):
    lock = '[[package]]\nname = "alpha"\nversion = "1.5"\n[metadata]\nlock-version = "2.0"\n'
    host.write_files(
        {"pyproject.toml": '[tool.poetry.dependencies]\nalpha = "^1"', "poetry.lock": lock}
    )
    host.create_venv().add_package("alpha", "1.0")

    assert host.get_only_finding("lock-drift")["fix"]["command"] == "poetry install"


def test_an_extension_for_another_python_is_foreign_and_abi3_is_not(host):
    host.write_files({"requirements.txt": "old\nstable\n"})
    venv = host.create_venv().add_package("stable", files={"stable/a.so": ""}, tag="cp37-abi3-any")
    venv.add_package(
        "old", files={"old/a.so": ""}, tag=f"cp3{MINOR_VERSION - 1}-cp3{MINOR_VERSION - 1}-any"
    )

    assert host.get_only_finding("foreign-package")["message"].startswith("`old` cannot")


def test_a_known_incompatibility_that_the_metadata_allows(host):
    host.write_files({"requirements.txt": "flask==2.2.2\n"})
    host.create_venv().add_package("flask", "2.2.2", "werkzeug>=2.2.2").add_package(
        "werkzeug", "3.0.1"
    )

    assert "werkzeug<3" in host.get_only_finding("package-incompatible")["fix"]["command"]


def test_two_packages_that_share_a_module(host):
    host.write_files({"requirements.txt": "pyjwt\n"})
    host.create_venv().add_package("pyjwt", files={"jwt/__init__.py": ""}).add_package("jwt")

    assert "uninstall jwt" in host.get_only_finding("package-collision")["fix"]["command"]


def test_two_versions_of_one_package(host):
    host.write_files({"requirements.txt": "alpha\n"})
    host.create_venv().add_package("alpha", "1.0").add_package("alpha", "2.0")

    assert "alpha-2.0.dist-info" in host.get_only_finding("package-duplicated")["evidence"]


def test_an_editable_install_of_another_clone(host):
    host.write_pyproject()
    other = shutil.copytree(host.path, host.parent_directory / "review")
    host.create_venv().add_package("shop", editable=other)

    assert str(other) in host.get_only_finding("editable-elsewhere")["message"]


def test_an_outdated_installed_copy_of_the_project(host):
    host.write_pyproject("alpha")
    host.write_files({"src/shop/__init__.py": ""})
    host.create_venv().add_package("shop").add_package("alpha")
    assert host.list_codes() == []

    host.write_files({"src/shop/__init__.py": "NEW = 1\n"})
    assert "src/shop/__init__.py" in host.get_only_finding("project-copy-stale")["evidence"]


def test_each_subproject_is_checked_against_its_own_environment(host):
    host.write_files({"api/requirements.txt": "alpha\n", "worker/requirements.txt": "beta\n"})
    host.create_venv("api/.venv", active=False).add_package("alpha")
    host.create_venv("worker/.venv", active=False).add_package("alpha")

    assert host.get_only_finding("package-missing")["fix"]["command"].startswith("(cd worker && ")
    assert "beta" not in host.repo.run_subprocess("diagnose", cwd=host.path / "api").stdout


def test_a_conda_environment_is_found_by_its_name(host, home):
    host.write_files({"environment.yml": "name: lab\ndependencies:\n  - numpy=1.26\n  - scipy\n"})
    prefix = host.parent_directory / "conda" / "envs" / "lab"
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "conda-meta" / "numpy-1.26.4-py312_0.json").touch()
    (home / ".conda").mkdir()
    (home / ".conda" / "environments.txt").write_text(f"{prefix}\n")

    findings = {finding["code"]: finding for finding in host.list_findings()}

    assert findings["python.package-missing"]["message"].startswith("`scipy` is")
    assert findings["python.environment-inactive"]["fix"]["command"] == f"conda activate {prefix}"


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [("sklearn", "scikit-learn"), ("pywin32==306", "operating system"), ("numpy==1.19", "wheel")],
)
def test_an_uninstallable_requirement(host, line, expected_text):
    host.write_files({"requirements.txt": line})
    host.create_venv()

    assert expected_text in host.get_only_finding("requirement-uninstallable")["message"]


def test_a_self_reference_with_an_extra_requires_that_extra(host):
    host.write_pyproject(
        extra_toml='[project.optional-dependencies]\nfast = ["beta"]\nslow = ["gamma"]\n'
    )
    host.write_files({"requirements.txt": "-e .[fast]\n"})
    host.create_venv()

    assert host.get_only_finding("package-missing")["message"].startswith("`beta` is not")


def test_dependencies_that_setup_py_computes_are_known_from_the_install(host):
    host.write_files({"setup.py": 'setup(name="shop", install_requires=read())\n'})
    host.create_venv().add_package("shop", "1.0", "alpha", editable=host.path, files={})

    assert host.get_only_finding("package-missing")["message"].startswith("`alpha` is not")


def test_an_editable_install_from_before_the_code_moved_to_src(host):
    host.write_pyproject()
    host.write_files({"src/shop/__init__.py": ""})
    host.create_venv().add_package("shop", editable=host.path, files={"shop.pth": f"{host.path}\n"})

    assert "-e ." in host.get_only_finding("editable-stale")["fix"]["command"]


def test_an_include_or_symlink_does_not_leak_another_file_into_the_report(host):
    host.write_files({"requirements-dev.txt": "-r notes.cfg\n", "notes.cfg": "my private words\n"})
    (host.path / "requirements.txt").symlink_to("notes.cfg")

    assert "private words" not in host.repo.run_devskills("diagnose").stdout
