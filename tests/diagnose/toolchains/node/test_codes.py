"""A failing and a healthy project for every finding code, from the TOML files in `cases/`.

| key | meaning |
| --- | --- |
| `locked`, `is_installed`, `manifest` | arguments of `NodeEnvironment.create_project` |
| `installed` | manifests to write under `node_modules`, by package name |
| `files` | contents by path; `false` deletes the file |
| `programs` | paths of executable files to create |
| `stubs` | versions of programs on PATH, by name; `""` removes the program |
| `env`, `log` | environment variables, and the text for `--error` |
| `expected` | the only finding of the failing project |
| `healthy` | replacements for the keys above, with which there is no finding; `files` is merged |
"""

import tomllib
from pathlib import Path

import pytest

from devskills.diagnose.toolchains.node import TOOLCHAIN

CASES = {
    name: scenario
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for name, scenario in tomllib.loads(path.read_text("utf-8")).items()
}


def diagnose_scenario(node_env, monkeypatch, scenario):
    node_env.create_project(
        scenario.get("locked", {}),
        is_installed=scenario.get("is_installed", True),
        **scenario.get("manifest", {}),
    )
    for name, fields in scenario.get("installed", {}).items():
        node_env.install_package(name, **fields)
    for path, content in scenario.get("files", {}).items():
        if content is False:
            (node_env.repo.path / path).unlink(missing_ok=True)
        else:
            is_binary = path.endswith(".node")
            node_env.write_files({path: content.encode("latin-1") if is_binary else content})
    node_env.write_files(dict.fromkeys(scenario.get("programs", ()), "#!/bin/sh\n"))
    for name, version in scenario.get("stubs", {}).items():
        if version:
            node_env.create_stub(name, version)
        else:
            (node_env.bin_directory / name).unlink()
    for name, value in scenario.get("env", {}).items():
        monkeypatch.setenv(name, value)
    return node_env.list_findings(scenario.get("log"))


def flatten_finding(finding, bin_directory):
    """Return the non-empty fields of `finding` in the format of `expected`."""
    location = finding["location"] or {}
    fields = {
        "code": finding["code"],
        "severity": finding["severity"],
        "message": finding["message"],
        "evidence": finding["evidence"].replace(str(bin_directory), "BIN"),
        "path": location.get("path"),
        "line": location.get("line"),
        "fix_summary": finding["fix"]["summary"],
        "fix_command": finding["fix"]["command"],
        "symptoms": [symptom["code"] for symptom in finding["symptoms"]],
    }
    return {key: value for key, value in fields.items() if value}


@pytest.mark.parametrize("scenario", CASES.values(), ids=CASES)
def test_failing_project_has_expected_finding(node_env, monkeypatch, scenario):
    findings = diagnose_scenario(node_env, monkeypatch, scenario)

    actual = [flatten_finding(finding, node_env.bin_directory) for finding in findings]

    assert actual == [scenario["expected"]]


@pytest.mark.parametrize("scenario", CASES.values(), ids=CASES)
def test_healthy_project_has_no_finding(node_env, monkeypatch, scenario):
    files = scenario.get("files", {}) | scenario["healthy"].get("files", {})
    healthy_scenario = scenario | scenario["healthy"] | {"files": files}
    assert diagnose_scenario(node_env, monkeypatch, healthy_scenario) == []


def test_every_declared_code_has_a_case():
    assert {scenario["expected"]["code"] for scenario in CASES.values()} == set(TOOLCHAIN.codes)
