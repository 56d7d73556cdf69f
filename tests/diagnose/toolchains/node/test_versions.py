"""Versions of Node and of the package manager."""

import codecs

import nodesemver
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.diagnose.toolchains.node.semver import excludes_version

PNPM_LOCK = "lockfileVersion: '9.0'\n\nimporters:\n\n  .: {}\n"
VERSION_PARTS = st.integers(0, 2).map(str)


@given(
    st.sampled_from(["", "^", "~", ">=", "<"]),
    st.lists(VERSION_PARTS, min_size=1, max_size=3).map(".".join),
    st.lists(VERSION_PARTS, min_size=3, max_size=3).map(".".join),
)
def test_fast_path_for_simple_ranges_matches_nodesemver(operator, bound, version):
    assert excludes_version(operator + bound, version) != nodesemver.satisfies(
        version, operator + bound
    )


def test_engines_mismatch_is_an_error_only_with_engine_strict(node_env):
    node_env.create_project({}, engines={"node": "^18 || >=22"})
    finding = node_env.get_only_finding("node.version-mismatch")
    assert (finding["severity"], finding["location"]["line"]) == ("warning", 5)

    node_env.write_files({".npmrc": "engine-strict = true ; as in CI\r\n"})
    assert node_env.get_only_finding("node.version-mismatch")["severity"] == "error"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".nvmrc", "# for the build\nv18\n"),
        (".nvmrc", "lts/hydrogen"),
        (".node-version", "18\r\n".encode("utf-16")),
        (".node-version", codecs.BOM_UTF8 + b"18"),
        (".tool-versions", "nodejs 18 # old\n"),
        ("mise.toml", '[tools]\nnode = "18"\n'),
        (".mise.toml", '[tools]\nnode = { version = "18" }\n'),
        (".prototools", 'node = "18"\n'),
    ],
)
def test_pin_mismatch_is_fixed_with_installed_version_manager(node_env, name, content):
    node_env.create_project({})
    node_env.create_stub("fnm", "1.0.0")
    node_env.write_files({name: content})

    finding = node_env.get_only_finding("node.version-mismatch")

    assert finding["location"]["path"] == name
    assert finding["fix"]["command"] == "fnm use --install-if-missing 18"


@pytest.mark.parametrize("pin", ["20", "v20.9.0", "lts/*", "node", "lts/iron"])
def test_satisfied_or_floating_pin_has_no_finding(node_env, pin):
    node_env.create_project({})
    node_env.write_files({".nvmrc": pin})
    assert node_env.list_codes() == []


def test_pin_conflict_evidence_has_both_locations(node_env):
    node_env.create_project({}, engines={"node": ">=20"})
    node_env.write_files({".nvmrc": "18"})
    findings = {finding["code"]: finding for finding in node_env.list_findings()}
    assert findings["node.version-conflict"]["evidence"] == ".nvmrc:1: 18\npackage.json:5: >=20"


def test_shim_version_is_resolved_from_project_pin(node_env, home, monkeypatch):
    node_env.create_project({}, engines={"node": ">=22"})
    node_env.write_files({".node-version": "22.3.0"})
    node_env.create_stub("node", "v16.0.0", home / ".nodenv/shims")
    monkeypatch.setenv("PATH", f"{home}/.nodenv/shims:{node_env.bin_directory}")
    assert (
        node_env.get_only_finding("node.runtime-missing")["fix"]["command"]
        == "nodenv install 22.3.0"
    )

    (home / ".nodenv/versions/22.3.0").mkdir(parents=True)
    assert node_env.list_codes() == []


def test_missing_install_is_a_symptom_of_missing_node(node_env):
    node_env.create_project({"zod": "3.0.0"}, is_installed=False)
    (node_env.bin_directory / "node").unlink()
    finding = node_env.get_only_finding("node.runtime-missing")
    assert [symptom["code"] for symptom in finding["symptoms"]] == ["node.not-installed"]


def test_direct_dependency_requires_newer_node(node_env):
    node_env.create_project({"vite": "7.0.0"})
    node_env.install_package("vite", "7.0.0", engines={"node": "^20.19.0 || >=22.12.0"})
    assert (
        "`vite` 7.0.0 requires Node"
        in node_env.get_only_finding("node.dependency-engine")["message"]
    )


def test_old_webpack_warns_unless_script_sets_legacy_provider(node_env):
    node_env.create_project({"webpack": "4.46.0"}, scripts={"build": "webpack"})
    assert node_env.list_codes() == ["node.openssl"]

    script = "NODE_OPTIONS=--openssl-legacy-provider webpack"
    node_env.create_project({"webpack": "4.46.0"}, scripts={"build": script})
    assert node_env.list_codes() == []


def test_pnpm_must_be_on_path_and_support_lockfile_format(node_env):
    node_env.write_files({"package.json": {}, "pnpm-lock.yaml": PNPM_LOCK})
    assert "pnpm@9" in node_env.get_only_finding("node.manager-missing")["fix"]["command"]

    node_env.create_stub("pnpm", "8.15.9")
    assert node_env.get_only_finding("node.manager-version")["severity"] == "error"

    node_env.create_stub("pnpm", "10.1.0")
    assert node_env.list_codes() == []


def test_berry_project_requires_corepack_or_yarn_path(node_env):
    node_env.write_files({"package.json": {"packageManager": "yarn@4.4.1+sha512.abc"}})
    node_env.create_stub("yarn", "1.22.22")
    assert "corepack enable" in node_env.get_only_finding("node.manager-version")["fix"]["command"]

    node_env.write_files({".yarnrc.yml": "yarnPath: .yarn/yarn.cjs\n"})
    assert node_env.get_only_finding("node.manager-missing")["location"]["path"] == ".yarnrc.yml"

    node_env.write_files({".yarn/yarn.cjs": ""})
    assert node_env.list_codes() == []


def test_version_pinned_for_asdf_must_be_installed(node_env, home, monkeypatch):
    node_env.create_project({})
    node_env.write_files({".tool-versions": "nodejs 22.3.0\n"})
    node_env.create_stub("node", "v16.0.0", home / ".asdf/shims")
    monkeypatch.setenv("PATH", f"{home}/.asdf/shims:{node_env.bin_directory}")

    finding = node_env.get_only_finding("node.runtime-missing")

    assert finding["message"] == "`.tool-versions` pins Node 22.3.0, which asdf has not installed."
    assert finding["fix"] == {"summary": "Install it.", "command": "asdf install nodejs 22.3.0"}
    (home / ".asdf/installs/nodejs/22.3.0").mkdir(parents=True)
    assert node_env.list_codes() == []
