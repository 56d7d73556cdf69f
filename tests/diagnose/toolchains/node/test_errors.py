"""Explanations of an error log, beyond the single-project cases of test_codes.py."""

import json

import pytest


@pytest.mark.parametrize(
    "log", ["ReferenceError: fetch is not defined", "curl: Could not resolve host: a.invalid"]
)
def test_unrelated_error_has_no_node_finding(node_env, log):
    node_env.create_project({})
    assert node_env.list_codes(log) == []


@pytest.mark.parametrize(
    ("source", "code", "fix_field", "expected"),
    [
        ("require('left-pad')", "import-undeclared", "command", "npm install left-pad"),
        (
            "require('./config')",
            "import-missing-file",
            "command",
            "cp ./config.example.js ./config.js",
        ),
        ("require('./dist/server')", "not-built", "command", "npm run build"),
        ("import('./util')", "import-extension", "summary", "Add `.js` to the import."),
    ],
)
def test_import_error_from_real_node_is_explained(node_env, source, code, fix_field, expected):
    node_env.link_real_programs("node")
    node_env.create_project({}, scripts={"build": "node build.js"})
    node_env.write_files({"app.js": f"\n{source}", "config.example.js": "", "util.js": ""})
    log = node_env.run_command("node", "app.js").stderr

    finding = node_env.get_only_finding(f"node.{code}", log)

    assert finding["fix"][fix_field] == expected
    assert finding["location"] == {"path": "app.js", "line": 2}


def test_missing_command_is_a_symptom_of_missing_install(node_env):
    node_env.create_project({"typescript": "5.0.0"}, is_installed=False, scripts={"build": "tsc"})
    findings = node_env.run_diagnose("> tsc\nsh: 1: tsc: not found\n")["findings"]
    assert [finding["code"] for finding in findings] == ["node.not-installed"]


def test_registry_finding_locates_setting_and_omits_password(node_env):
    node_env.create_project({"zod": "3.0.0"}, is_installed=False)
    node_env.write_files({".npmrc": "registry=https://me:opensesame@npm.invalid/\n"})
    log = "npm error request to https://me:opensesame@npm.invalid/zod failed: ENOTFOUND"

    finding = node_env.get_only_finding("node.registry", log)

    assert finding["location"] == {"path": ".npmrc", "line": 1}
    assert "opensesame" not in json.dumps(finding)


def test_path_alias_is_not_parsed_as_a_package(node_env):
    node_env.create_project({})
    node_env.write_files({"tsconfig.json": {"compilerOptions": {"paths": {"@ui/*": ["src/*"]}}}})
    node_env.write_files({"src/Button.tsx": ""})
    assert node_env.list_codes(log="Cannot find module '@ui/button'") == ["node.import-case"]


def test_unbuilt_workspace_is_built_in_its_directory(node_env):
    node_env.create_project({}, workspaces=["cart"])
    manifest = {"name": "cart", "main": "dist/index.js", "scripts": {"build": "node build.js"}}
    node_env.write_files({"cart/package.json": manifest, "node_modules/.package-lock.json": {}})
    (node_env.repo.path / "node_modules/cart").symlink_to("../cart")

    finding = node_env.get_only_finding("node.not-built", "Error: Cannot find module 'cart'")

    assert finding["message"] == "The workspace `cart` is not built: it has no `dist/index.js`."
    assert finding["fix"] == {"summary": "Build it.", "command": "(cd cart && npm run build)"}


def test_signature_is_located_in_the_logged_subproject(node_env):
    node_env.create_project({})
    node_env.create_project({"zod": "3.0.0"}, "client", is_installed=False)
    log = "/app/client/package.json\nError: Cannot find matching keyid"

    finding = node_env.get_only_finding("node.install-failed", log)

    assert finding["location"] == {"path": "client/package.json", "line": None}
    assert finding["fix"]["command"] == "npm install --global corepack@latest"
    assert [symptom["code"] for symptom in finding["symptoms"]] == ["node.not-installed"]
