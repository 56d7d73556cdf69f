"""Checks of package.json, the lockfile and `node_modules`, with stub executables."""

import codecs
import json

import pytest

MACH_O_ARM64 = b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"
ELF_X64 = b"\x7fELF" + bytes(14) + b"\x3e\x00"
BUN_LOCK = """{
  "lockfileVersion": 1,
  "workspaces": {
    "": {
      "dependencies": {
        "ms": "^2.0.0",
      },
    },
  },
  "packages": {
    "ms": ["ms@2.1.3", "", {}, "sha512-x"],
  }
}
"""
BINARIES = {"@fast/linux-x64": "1.0.0", "@fast/darwin-arm64": "1.0.0"}


def test_workspace_is_checked_against_root_lockfile_and_install(node_env):
    node_env.create_project({"zod": "3.0.0"}, workspaces=["packages/*", "!packages/old"])
    for name in ("cart", "old"):
        node_env.write_files({f"packages/{name}/package.json": {"dependencies": {"zod": "^4.0.0"}}})

    finding = node_env.get_only_finding("node.lock-outdated")

    assert finding["evidence"] == (
        "packages/cart/package.json:3: requires zod ^4.0.0, but the lockfile has 3.0.0"
    )
    assert [symptom["code"] for symptom in finding["symptoms"]] == ["node.package-stale"]


def test_unlocked_version_in_range_is_a_warning(node_env):
    node_env.create_project({"zod": "3.0.0"})
    node_env.install_package("zod", "3.1.0")
    assert node_env.get_only_finding("node.package-stale")["severity"] == "warning"


def test_missing_transitive_dependency_is_reported_unless_overridden(node_env):
    node_env.create_project({"debug": "4.0.0", "ms": "2.0.0"}, is_installed=False)
    node_env.write_files({"package.json": {"dependencies": {"debug": "^4"}}})
    node_env.install_package(
        "debug", "4.0.0", dependencies={"ms": "^2"}, optionalDependencies={"x": "1"}
    )
    finding = node_env.get_only_finding("node.package-missing")
    assert finding["evidence"] == "`debug` 4.0.0 requires ms ^2"

    node_env.write_files(
        {"package.json": {"dependencies": {"debug": "^4"}, "overrides": {"ms": "-"}}}
    )
    assert node_env.list_codes() == []


def test_broken_symlink_is_in_evidence(node_env):
    node_env.create_project({"zod": "3.0.0", "ms": "2.0.0"}, is_installed=False)
    node_env.install_package("ms", "2.0.0")
    (node_env.repo.path / "node_modules/zod").symlink_to("../missing")
    assert (
        node_env.get_only_finding("node.package-missing")["evidence"]
        == "node_modules/zod is a broken link"
    )


def test_malformed_manifest_is_located_and_other_projects_are_checked(node_env):
    node_env.write_files({"api/package.json": '{\n  "name": "api"\n  "private": true\n}'})
    node_env.create_project({"zod": "3.0.0"}, "web", is_installed=False)
    malformed, other = node_env.list_findings()
    assert malformed["location"] == {"path": "api/package.json", "line": 3}
    assert other["code"] == "node.not-installed"


def test_manifest_may_have_utf_8_bom_but_not_utf_16(node_env):
    node_env.create_project({"zod": "3.0.0"})
    text = (node_env.repo.path / "package.json").read_text().replace("\n", "\r\n")
    node_env.write_files({"package.json": codecs.BOM_UTF8 + text.encode()})
    assert node_env.list_codes() == []

    node_env.write_files({"package.json": text.encode("utf-16")})
    assert "UTF-16" in node_env.get_only_finding("node.malformed-file")["message"]


@pytest.mark.parametrize("spec", ["file:../sibling", "workspace:*"])
def test_unresolvable_dependency_spec_is_reported(node_env, spec):
    node_env.write_files({"package.json": {"dependencies": {"shared": spec}}})
    assert spec in node_env.get_only_finding("node.dependency-unavailable")["message"]


def test_peer_conflict_is_reported_unless_legacy_peer_deps_is_set(node_env):
    node_env.create_project({"react": "18.0.0", "chart": "1.0.0"})
    node_env.install_package("chart", "1.0.0", peerDependencies={"react": "^16"})
    assert "`react` `^16`" in node_env.get_only_finding("node.peer-conflict")["message"]

    node_env.write_files({".npmrc": "legacy-peer-deps\n"})
    assert node_env.list_codes() == []


def test_only_patch_for_other_version_is_reported(node_env):
    node_env.create_project({"patch-package": "8.0.0", "@a/b": "2.0.0"})
    node_env.write_files({"patches/@a+b+1.0.0.patch": "", "patches/@a+b+2.0.0+001+fix.patch": ""})
    assert (
        node_env.get_only_finding("node.patch-outdated")["location"]["path"]
        == "patches/@a+b+1.0.0.patch"
    )


@pytest.mark.parametrize(
    ("script", "expected_codes"),
    [
        ("PORT=1 nodemon app.js", ["node.command-undeclared"]),
        ("set PORT=1 && node app.js", ["node.script-syntax"]),
        ("set -e; npx nodemon app.js && docker ps", []),
    ],
)
def test_dev_script_commands_and_syntax_are_checked(node_env, script, expected_codes):
    node_env.create_project({}, scripts={"dev": script})
    assert node_env.list_codes() == expected_codes


def test_lockfile_without_platform_package_is_reported(node_env):
    node_env.create_project({"fast": "1.0.0"})
    node_env.install_package("fast", "1.0.0", optionalDependencies=BINARIES)
    node_env.install_package("@fast/darwin-arm64", "1.0.0")
    assert (
        "created on another platform"
        in node_env.get_only_finding("node.platform-package-missing")["message"]
    )

    node_env.install_package("@fast/linux-x64", "1.0.0")
    assert node_env.list_codes() == []


@pytest.mark.parametrize(
    ("binary", "expected_codes"),
    [
        (MACH_O_ARM64, ["node.addon-platform"]),
        (ELF_X64 + b"node_register_module_v108", ["node.addon-abi"]),
        (ELF_X64 + b"node_register_module_v115", []),
        (ELF_X64 + b"napi_register_module_v1", []),
    ],
)
def test_addon_must_match_platform_and_abi(node_env, binary, expected_codes):
    node_env.create_project({"db": "1.0.0"})
    node_env.write_files(
        {"node_modules/db/binding.gyp": "", "node_modules/db/build/Release/a.node": binary}
    )
    assert node_env.list_codes() == expected_codes


def test_pnp_install_is_read_from_pnp_cjs(node_env):
    node_env.create_stub("yarn", "4.4.1")
    node_env.write_files(
        {"package.json": {"packageManager": "yarn@4.4.1", "dependencies": {"ms": "^2"}}}
    )
    assert ".pnp.cjs" in node_env.get_only_finding("node.not-installed")["message"]

    root = {"packageLocation": "./", "packageDependencies": [["ms", "npm:1.0.0"]]}
    archived = {"packageLocation": "./.yarn/cache/ms.zip/node_modules/ms/"}
    data = [["shop", [["workspace:.", root]]], ["ms", [["npm:1.0.0", archived]]]]
    state = json.dumps({"packageRegistryData": data}, indent=2).replace("\n", "\\\n")
    node_env.write_files({".pnp.cjs": f"const RAW_RUNTIME_STATE =\n'{state}';\n"})
    assert node_env.list_codes() == ["node.package-missing", "node.package-stale"]

    node_env.write_files({".yarn/cache/ms.zip": ""})
    assert node_env.list_codes() == ["node.package-stale"]


def test_password_in_dependency_url_is_redacted(node_env):
    node_env.create_project(
        {"zod": "3.0.0"}, dependencies={"a": "https://me:opensesame@a.invalid/a.tgz"}
    )
    assert "opensesame" not in json.dumps(node_env.get_only_finding("node.lock-outdated"))


@pytest.mark.parametrize("value", [None, 1, "", "\0[", [1, "{"], {"node": 1, "a": {"b": None}}])
def test_checks_tolerate_fields_of_wrong_type(node_env, value):
    fields = "name bin scripts engines devEngines volta workspaces packageManager overrides pnpm"
    invalid_fields = dict.fromkeys(
        [*fields.split(), "peerDependencies", "optionalDependencies"], value
    )
    node_env.create_project({"zod": "3.0.0"}, **invalid_fields)
    node_env.write_files({"node_modules/zod/package.json": {**invalid_fields, "version": "2.0.0"}})
    assert node_env.list_codes() == ["node.package-stale"]


@pytest.mark.parametrize(
    ("dependencies", "installed", "expected_codes"),
    [
        ({"ms": "^2.0.0"}, "2.1.3", []),
        ({"ms": "^2.0.0"}, "2.1.2", ["node.package-stale"]),
        ({"ms": "^3.0.0"}, "2.1.3", ["node.lock-outdated"]),
        ({"ms": "^2.0.0", "qs": "^6.0.0"}, "2.1.3", ["node.lock-outdated"]),
    ],
)
def test_bun_lockfile_is_compared_with_manifest_and_install(
    node_env, dependencies, installed, expected_codes
):
    node_env.create_stub("bun", "1.3.0")
    node_env.write_files({"package.json": {"dependencies": dependencies}, "bun.lock": BUN_LOCK})
    node_env.install_package("ms", installed)
    assert node_env.list_codes() == expected_codes


def test_bun_accepts_new_dependency_that_is_already_locked(node_env):
    node_env.create_stub("bun", "1.3.0")
    lock = BUN_LOCK.replace('"ms": "^2.0.0",', "")
    node_env.write_files({"package.json": {"dependencies": {"ms": "2.1.3"}}, "bun.lock": lock})
    node_env.install_package("ms", "2.1.3")
    assert node_env.list_codes() == []
