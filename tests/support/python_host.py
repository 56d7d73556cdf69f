"""A repository with real virtual environments, an isolated PATH, and wheels to install offline."""

import ensurepip
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

MINOR_VERSION = sys.version_info.minor
_PYTHON_VARIABLE = re.compile(
    r"(PYTHON|PIP|UV|POETRY|PDM|PIPENV|CONDA|PYENV|VIRTUAL_ENV|WORKON|DJANGO).*"
)


def build_package_files(name, version, requires=(), files=None, tag="py3-none-any", headers=()):
    """Return the name of the `.dist-info` directory, and the package's files by path."""
    module = name.replace("-", "_")
    dist_info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *headers]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    content = {
        **({f"{module}/__init__.py": ""} if files is None else files),
        f"{dist_info}/METADATA": "\n".join(metadata) + "\n",
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = "".join(f"{path},,\n" for path in (*content, f"{dist_info}/RECORD"))
    return dist_info, {**content, f"{dist_info}/RECORD": record}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def prepare_base_python(prefix):
    """Return the base interpreter, linked into `prefix` if its own prefix has `conda-meta`."""
    executable = Path(sys._base_executable).resolve()
    if not Path(sys.base_prefix, "conda-meta").exists():
        return executable
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    try:
        (prefix / "bin" / executable.name).hardlink_to(executable)
    except OSError:
        shutil.copy(executable, prefix / "bin")
    return prefix / "bin" / executable.name


class Venv:
    def __init__(self, prefix):
        venv.create(prefix, symlinks=True)
        self.prefix = prefix
        self.site_directory = prefix / "lib" / f"python3.{MINOR_VERSION}" / "site-packages"

    def add_package(self, name, version="1.0", *requires, editable=None, **options):
        """Write the files that pip would write. Running pip takes about a second."""
        dist_info, files = build_package_files(name, version, requires, **options)
        files[f"{dist_info}/INSTALLER"] = "pip\n"
        files[f"{dist_info}/RECORD"] += f"{dist_info}/INSTALLER,,\n"
        if editable:
            origin = f'{{"url": "{editable.as_uri()}", "dir_info": {{"editable": true}}}}'
            files[f"{dist_info}/direct_url.json"] = origin
        write_files(self.site_directory, files)
        return self

    def remove_package(self, name):
        for pattern in (name, f"{name}-*.dist-info"):
            for directory in self.site_directory.glob(pattern):
                shutil.rmtree(directory)
        return self

    def add_pip(self):
        bundled = Path(ensurepip.__file__).parent / "_bundled"
        directories = (bundled, Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled))
        wheels = (path for directory in directories for path in directory.glob("pip-*.whl"))
        with zipfile.ZipFile(next(wheels)) as archive:
            archive.extractall(self.site_directory)
        return self


class PythonHost:
    def __init__(self, repo, monkeypatch):
        self.repo, self.path, self.write_files = repo, repo.path, repo.write_files
        self._monkeypatch = monkeypatch
        self._original_path = os.environ["PATH"]
        self.parent_directory = repo.path.parent
        self.bin_directory = self.parent_directory / "bin"
        self.wheel_directory = self.parent_directory / "wheels"
        self.bin_directory.mkdir()
        self.wheel_directory.mkdir()
        for name in ("git", "env", "sh"):
            self.link_program(name)
        base_python = prepare_base_python(self.parent_directory / "base")
        (self.bin_directory / "python3").symlink_to(base_python)
        for name in filter(_PYTHON_VARIABLE.fullmatch, list(os.environ)):
            monkeypatch.delenv(name)
        self.set_variables(
            PATH=self.bin_directory,
            PIP_CONFIG_FILE=os.devnull,
            PIP_DISABLE_PIP_VERSION_CHECK=1,
            PIP_NO_INDEX=1,
            PIP_FIND_LINKS=self.wheel_directory,
            PIP_NO_COMPILE=0,
            UV_OFFLINE=1,
            UV_PYTHON_DOWNLOADS="never",
        )
        self.write_files({".gitignore": ".venv/\n"})

    def set_variables(self, **variables):
        """Set environment variables. A value of None unsets the variable."""
        for name, value in variables.items():
            if value is None:
                self._monkeypatch.delenv(name)
            else:
                self._monkeypatch.setenv(name, str(value))

    def link_program(self, name):
        """Put the real program `name` on PATH, or skip the test if it is not installed."""
        program = shutil.which(name, path=self._original_path)
        if not program or Path(program).parent.name == "shims":
            pytest.skip(f"{name} is not installed")
        (self.bin_directory / name).symlink_to(program)

    def create_venv(self, path=".venv", *, active=True):
        environment = Venv(self.path / path)
        if active:
            self.activate_venv(environment)
        return environment

    def activate_venv(self, environment):
        search_path = f"{environment.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.set_variables(VIRTUAL_ENV=environment.prefix, PATH=search_path)

    def build_wheel(self, name, version="1.0", *requires, **options):
        file = self.wheel_directory / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(file, "w") as archive:
            for path, text in build_package_files(name, version, requires, **options)[1].items():
                archive.writestr(path, text)

    def write_pyproject(self, *dependencies, extra_toml=""):
        table = f'[project]\nname = "shop"\nversion = "1.0"\ndependencies = {list(dependencies)}\n'
        self.write_files({"pyproject.toml": table + extra_toml})

    def write_log(self, text):
        """Write `text` to a log file, and return the arguments that pass it to `diagnose`."""
        (self.parent_directory / "error.log").write_text(text)
        return "--error", str(self.parent_directory / "error.log")

    def run_command(self, *argv):
        return subprocess.run(argv, cwd=self.path, capture_output=True, text=True, timeout=120)

    def list_findings(self, *args):
        findings = self.repo.run_diagnose(*args)["findings"]
        return [finding for finding in findings if finding["code"].startswith("python.")]

    def list_codes(self, *args):
        return [finding["code"].removeprefix("python.") for finding in self.list_findings(*args)]

    def get_only_finding(self, code, *args):
        findings = self.list_findings(*args)
        assert [finding["code"] for finding in findings] == [f"python.{code}"], findings
        assert findings[0]["fix"]["summary"]
        return findings[0]

    def apply_fixes(self, *args):
        """Run `diagnose --fix`, and return the codes that are still reported."""
        self.repo.run_subprocess("diagnose", "--fix", "--yes", *args)
        return self.list_codes()
