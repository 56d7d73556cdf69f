import re
import shutil

import pytest

from devskills.diagnose.host import Host
from devskills.diagnose.host.packages import SystemPackage, load_package_tables
from devskills.workspace.root import Workspace

DIRECTORIES = (
    "",
    "api/",
    "web/",
    "web/ui/",
    "tests/fixtures/a/",
    "examples/b/",
    "node_modules/c/",
    "env/",
)


@pytest.fixture(params=["git", "no git"])
def project(request, repo):
    repo.write_files(
        {"env/pyvenv.cfg": "", **{f"{directory}package.json": "{}" for directory in DIRECTORIES}}
    )
    if request.param == "no git":
        shutil.rmtree(repo.path / ".git")
    return repo.path


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("", ["", "api/", "web/", "web/ui/"]),
        ("web", ["", "web/", "web/ui/"]),
        ("examples/b", ["", "examples/b/"]),
    ],
)
def test_a_run_covers_its_own_subprojects_and_the_root(project, start, expected):
    host = Host(Workspace(project), project / start)
    assert host.find_files("package.json") == [f"{directory}package.json" for directory in expected]


def test_a_program_of_the_repository_is_not_probed(repo, monkeypatch):
    repo.write_files({"tool": "#!/bin/sh\necho 1\n"})
    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("PATH", ".", prepend=":")
    assert Host(Workspace(repo.path), repo.path).start_probe("tool").result() is None
    monkeypatch.setenv("PATH", str(repo.path), prepend=":")
    assert Host(Workspace(repo.path), repo.path).start_probe("tool").result() == "1"


OVERSIZED_NUMBER = "7" * 5000
CARGO = {"Cargo.toml": "[package]\n", "bin/cargo": "#!/bin/sh\n"}


@pytest.mark.parametrize(
    "files",
    [
        {".gitmodules": '[submodule "a"]\n path = a\0b\n'},
        {**CARGO, ".cargo/config.toml": '[build]\nrustc-wrapper = "a\\u0000b"\n'},
        {"requirements.txt": f"a=={OVERSIZED_NUMBER}\na>=1\n"},
        {"requirements.txt": "a\n", ".python-version": f"3.{OVERSIZED_NUMBER}\n"},
        {
            "package.json": f'{{"engines": {{"node": ">={OVERSIZED_NUMBER}"}}}}',
            "bin/node": "#!/bin/sh\necho v20.0.0\n",
        },
    ],
)
def test_a_nul_or_an_oversized_number_skips_no_check(repo, monkeypatch, files):
    repo.write_files(files)
    shutil.rmtree(repo.path / ".git")
    monkeypatch.setenv("PATH", str(repo.path / "bin"), prepend=":")
    assert [text for text in repo.run_diagnose()["skipped"] if "bug" in text] == []


def test_the_package_tables_are_valid():
    tables = load_package_tables()
    for package in (SystemPackage(**entry) for entry in tables["package"]):
        assert re.compile(package.pattern) and package.purpose and package.apt and package.dnf
    names = [*tables["programs"]["same_name"], *tables["pinned_tools"].values()]
    names += [*tables["programs"]["apt-get"].values(), *tables["programs"]["brew"].values()]
    assert all(re.fullmatch(r"\w[\w.+-]*", name) for name in names)
    assert all(url.startswith("https://") for url in tables["download_urls"].values())
