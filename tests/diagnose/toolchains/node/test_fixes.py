"""Automatic fixes, run by the real package managers against a registry on loopback."""

import shutil

import pytest

from tests.support.node_environment import NpmRegistry

pytestmark = pytest.mark.slow

TOOL_FILES = {"cli.js": "#!/usr/bin/env node\n"}
ADDON_FILES = {
    "binding.gyp": "",
    "build.js": "fs = require('fs'); fs.mkdirSync('build/Release', {recursive: true});"
    "fs.writeFileSync('build/Release/db.node', '')",
}
FROZEN_INSTALL_ARGS = {
    "npm": ("ci",),
    "pnpm": ("install", "--frozen-lockfile"),
    "yarn": ("--frozen-lockfile",),
}


@pytest.fixture
def registry(node_env, home, monkeypatch):
    with NpmRegistry(home / "registry") as server:
        npmrc = "audit=false\nfund=false\nupdate-notifier=false\n"
        (home / ".npmrc").write_text(f"registry={server.url}/\n{npmrc}")
        (home / ".yarnrc").write_text(f'registry "{server.url}/"\ndisable-self-update-check true\n')
        monkeypatch.setenv("YARN_CACHE_FOLDER", str(home / "cache"))
        monkeypatch.setenv("COREPACK_ENABLE_NETWORK", "0")
        server.publish_package("ms", "1.0.0")
        server.publish_package("ms", "2.0.0")
        server.publish_package("tool", "1.0.0", TOOL_FILES, bin="cli.js", dependencies={"ms": "^1"})
        yield server


def install_project(node_env, manager, manifest):
    node_env.link_real_programs("node", manager)
    if manager != "npm":
        version = node_env.run_command(manager, "--version").stdout
        if not version or (manager == "yarn" and not version.startswith("1.")):
            pytest.skip(f"there is no {manager} that works without the network")
    node_env.write_files({"package.json": {"private": True, **manifest}})
    result = node_env.run_command(manager, "install")
    assert result.returncode == 0, result.stdout + result.stderr
    assert node_env.list_codes() == []


def assert_fixed(node_env, code):
    assert node_env.list_codes() == [code]
    result = node_env.repo.run_subprocess("diagnose", "--offline", "--fix", "--yes")
    assert "Fixed:" in result.stderr, result.stderr
    assert node_env.list_codes() == []


@pytest.mark.parametrize("manager", FROZEN_INSTALL_ARGS)
def test_outdated_lockfile_is_updated_then_installed(node_env, registry, manager):
    install_project(node_env, manager, {"dependencies": {"ms": "^1"}})
    node_env.write_files({"package.json": {"dependencies": {"ms": "^2"}}})
    assert node_env.run_command(manager, *FROZEN_INSTALL_ARGS[manager]).returncode != 0
    assert_fixed(node_env, "node.lock-outdated")

    shutil.rmtree(node_env.repo.path / "node_modules")
    assert_fixed(node_env, "node.not-installed")


@pytest.mark.parametrize("manager", FROZEN_INSTALL_ARGS)
def test_incomplete_install_is_repaired(node_env, registry, manager):
    install_project(node_env, manager, {"dependencies": {"tool": "^1"}})
    modules = node_env.repo.path / "node_modules"
    shutil.rmtree(next(path for path in modules.rglob("ms") if not path.is_symlink()))
    assert_fixed(node_env, "node.package-missing")

    shutil.rmtree(modules / ".bin")
    assert_fixed(node_env, "node.command-broken")


def test_stale_install_and_wrong_installer_are_fixed(node_env, registry):
    install_project(node_env, "npm", {"dependencies": {"ms": "^2"}})
    node_env.install_package("ms", "1.0.0")
    assert_fixed(node_env, "node.package-stale")

    node_env.write_files(
        {"node_modules/.package-lock.json": None, "node_modules/.yarn-integrity": {}}
    )
    assert_fixed(node_env, "node.wrong-installer")


def test_dev_dependencies_are_installed_despite_node_env(node_env, registry, monkeypatch):
    install_project(
        node_env, "npm", {"dependencies": {"ms": "^1"}, "devDependencies": {"tool": "^1"}}
    )
    monkeypatch.setenv("NODE_ENV", "production")
    node_env.run_command("npm", "ci")
    assert node_env.get_only_finding("node.dev-omitted")["severity"] == "error"

    node_env.repo.run_subprocess("diagnose", "--offline", "--fix", "--yes")

    assert node_env.get_only_finding("node.dev-omitted")["severity"] == "warning"
    assert (node_env.repo.path / "node_modules/tool").is_dir()


def test_missing_platform_package_is_installed(node_env, registry):
    node_env.link_real_programs("node")
    system, cpu = node_env.run_command(
        "node", "-p", "process.platform + ' ' + process.arch"
    ).stdout.split()
    registry.publish_package(f"fast-{system}-{cpu}", "1.0.0", os=[system])
    registry.publish_package("fast-android-arm", "1.0.0", os=["android"])
    binaries = {f"fast-{system}-{cpu}": "1.0.0", "fast-android-arm": "1.0.0"}
    registry.publish_package("fast", "1.0.0", optionalDependencies=binaries)
    install_project(node_env, "npm", {"dependencies": {"fast": "^1"}})

    shutil.rmtree(node_env.repo.path / f"node_modules/fast-{system}-{cpu}")

    assert_fixed(node_env, "node.platform-package-missing")


def test_addon_with_wrong_abi_is_rebuilt(node_env, registry):
    registry.publish_package("db", "1.0.0", ADDON_FILES, scripts={"install": "node build.js"})
    install_project(node_env, "npm", {"dependencies": {"db": "^1"}, "allowScripts": {"db": True}})
    node_env.write_files({"node_modules/db/build/Release/db.node": b"node_register_module_v1"})
    assert_fixed(node_env, "node.addon-abi")
