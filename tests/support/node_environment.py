"""A Node project on a host whose PATH contains only the programs that a test adds."""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

_BASE_PROGRAMS = ("git", "env", "sh", "sed", "dirname", "uname", "readlink")


class NodeEnvironment:
    def __init__(self, repo, monkeypatch):
        self.repo = repo
        self.bin_directory = repo.path.parent / "bin"
        self.bin_directory.mkdir()
        names = (*_BASE_PROGRAMS, "node", "npm", "pnpm", "yarn")
        self._real_paths = {name: shutil.which(name) for name in names}
        self.link_real_programs(*filter(self._real_paths.get, _BASE_PROGRAMS))
        monkeypatch.setenv("PATH", str(self.bin_directory))
        self.create_stub("node", "v20.11.0")
        self.create_stub("npm", "10.2.4")
        repo.write_files({".gitignore": "node_modules\n"})

    def link_real_programs(self, *names):
        for name in names:
            if not self._real_paths[name]:
                pytest.skip(f"{name} is not installed")
            (self.bin_directory / name).unlink(missing_ok=True)
            (self.bin_directory / name).symlink_to(self._real_paths[name])

    def create_stub(self, name, version, directory=None):
        """Create a program that prints `version`, or with `-p` the platform linux-x64, ABI 115."""
        path = (directory or self.bin_directory) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(f'#!/bin/sh\n[ "$1" = -p ] && echo linux x64 115 || echo {version}\n')
        path.chmod(0o755)

    def write_files(self, files):
        """Like `TempRepo.write_files`, but a dict is serialized as JSON."""
        self.repo.write_files(
            {
                path: json.dumps(content, indent=2) if isinstance(content, dict) else content
                for path, content in files.items()
            }
        )

    def install_package(self, name, version, directory=".", **fields):
        prefix = f"{directory}/node_modules/{name}"
        manifest = {"name": name, "version": version, **fields}
        self.write_files({f"{prefix}/package.json": manifest, f"{prefix}/index.js": ""})

    def create_project(self, versions, directory=".", *, is_installed=True, **fields):
        """Create an npm project that locks `versions` and declares a caret range for each."""
        ranges = {name: f"^{version}" for name, version in versions.items()}
        locked = {f"node_modules/{name}": {"version": versions[name]} for name in versions}
        self.write_files(
            {
                f"{directory}/package.json": {"name": "shop", "dependencies": ranges, **fields},
                f"{directory}/package-lock.json": {"lockfileVersion": 3, "packages": locked},
            }
        )
        for name, version in versions.items() if is_installed else ():
            self.install_package(name, version, directory)

    def run_command(self, *argv):
        return subprocess.run(argv, cwd=self.repo.path, capture_output=True, text=True, timeout=60)

    def run_diagnose(self, log=None):
        if not log:
            return self.repo.run_diagnose("--offline")
        log_path = self.bin_directory.parent / "error.log"
        log_path.write_text(log)
        return self.repo.run_diagnose("--offline", "--error", str(log_path))

    def list_findings(self, log=None):
        findings = self.run_diagnose(log)["findings"]
        return [finding for finding in findings if finding["code"].startswith("node.")]

    def list_codes(self, log=None):
        return [finding["code"] for finding in self.list_findings(log)]

    def get_only_finding(self, code, log=None):
        findings = self.list_findings(log)
        assert [finding["code"] for finding in findings] == [code], findings
        return findings[0]


class NpmRegistry:
    """An npm registry on loopback that serves the files in `directory`."""

    def __init__(self, directory):
        self._directory = directory
        self._versions = {}
        directory.mkdir()
        self._server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(_QuietFileHandler, directory=directory)
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish_package(self, name, version, files=None, **fields):
        manifest = {"name": name, "version": version, **fields}
        contents = {"package.json": json.dumps(manifest), "index.js": "", **(files or {})}
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for file, text in contents.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        (self._directory / f"{name}-{version}.tgz").write_bytes(buffer.getvalue())
        digest = base64.b64encode(hashlib.sha512(buffer.getvalue()).digest()).decode()
        dist = {"tarball": f"{self.url}/{name}-{version}.tgz", "integrity": f"sha512-{digest}"}
        versions = self._versions.setdefault(name, {})
        versions[version] = {**manifest, "dist": dist}
        packument = {"name": name, "versions": versions, "dist-tags": {"latest": version}}
        (self._directory / name).write_text(json.dumps(packument))


class _QuietFileHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass
