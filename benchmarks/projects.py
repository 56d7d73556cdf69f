"""A project with generated Python and Node packages, in the layout that pip and npm install."""

import json
import venv
from collections.abc import Iterator

from tests.support.pushing import Clone

OUTDATED_PACKAGES = ("oldlib", "oldmodule")
"""One Python and one Node package are installed in an outdated version."""
_PYTHON_PACKAGES, _NODE_PACKAGES, _FILES = 50, 300, 2000


def generate_project(repo: Clone, scale: float) -> str:
    """Write the project, and return a label for its size."""
    python, node, files = (round(n * scale) for n in (_PYTHON_PACKAGES, _NODE_PACKAGES, _FILES))
    venv.create(repo.path / ".venv", symlinks=True)
    sources = {
        f"src/part{n // 100}/file{n}.{('py', 'ts')[n % 2]}": f"value = {n}\n" * 20
        for n in range(files)
    }
    site = str(next(repo.path.glob(".venv/lib/*/site-packages")))
    repo.write_files(
        sources | dict(_iter_python_files(site, python)) | dict(_iter_node_files(node))
    )
    repo.write_files({".gitignore": ".venv\nnode_modules\n"})
    repo.run_git("add", "--all")
    repo.run_git("commit", "--message", "chore: set up the project")
    repo.run_git("switch", "--create", "topic")
    repo.run_git("commit", "--allow-empty", "--message", "chore: push something")
    return f"{python:,} Python and {node:,} Node packages, {files:,} files"


def _iter_python_files(site: str, count: int) -> Iterator[tuple[str, str]]:
    names = ["oldlib", *(f"lib{n}" for n in range(1, count))]
    requirements = json.dumps([f"{name}>=1" for name in names])
    yield (
        "pyproject.toml",
        f'[project]\nname = "shop"\nversion = "1"\ndependencies = {requirements}\n',
    )
    for n, name in enumerate(names):
        version = "1.0" if n else "0.9"
        dependencies = "".join(f"Requires-Dist: {other}>=1\n" for other in names[max(n - 3, 0) : n])
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{dependencies}\n"
        record = "".join(f"{name}/m{m}.py,,\n" for m in range(100)) + f"{name}/__init__.py,,\n"
        directory = f"{site}/{name}-{version}.dist-info"
        yield f"{site}/{name}/__init__.py", ""
        yield f"{directory}/METADATA", metadata + "Words.\n" * 500
        yield f"{directory}/RECORD", record
        yield f"{directory}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _iter_node_files(count: int) -> Iterator[tuple[str, str]]:
    """Every tenth package is a direct dependency, and depends on the next nine."""
    names = ["oldmodule", *(f"lib{n}" for n in range(1, count))]
    manifest = {"name": "web", "dependencies": dict.fromkeys(names[::10], "^1.0.0")}
    locked, installed = {"": manifest}, {}
    for n, name in enumerate(names):
        dependencies = dict.fromkeys(names[n + 1 : n // 10 * 10 + 10][:3], "^1.0.0")
        directory, package = (
            f"node_modules/{name}",
            {"version": "1.0.0", "dependencies": dependencies},
        )
        locked[directory] = package
        installed[directory] = package if n else package | {"version": "0.9.0"}
        yield f"{directory}/package.json", json.dumps({"name": name, **installed[directory]})
    yield "package.json", json.dumps(manifest)
    for prefix, packages in (("", locked), ("node_modules/.", installed)):
        lock = {"lockfileVersion": 3, "packages": packages}
        yield f"{prefix}package-lock.json", json.dumps(lock, indent=2)
