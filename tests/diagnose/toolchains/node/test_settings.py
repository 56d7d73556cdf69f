"""Checks of environment variables and package manager settings."""

import json

import pytest


def test_unset_variable_finding_omits_setting_values(node_env, home, monkeypatch):
    node_env.create_project({})
    node_env.write_files(
        {".npmrc": "; ${UNUSED}\n//a.invalid/:_authToken=${TEAM_TOKEN}\nb=${MAYBE?}\n"}
    )
    (home / ".npmrc").write_text("//b.invalid/:_authToken=opensesame${SUFFIX}\n")

    finding = node_env.get_only_finding("node.variable-unset")

    assert "`TEAM_TOKEN` and `SUFFIX`" in finding["message"]
    assert finding["location"] == {"path": ".npmrc", "line": 2}
    assert "opensesame" not in json.dumps(finding)
    monkeypatch.setenv("TEAM_TOKEN", "a")
    monkeypatch.setenv("SUFFIX", "b")
    assert node_env.list_codes() == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("npm_config_global", "true"),
        ("NPM_CONFIG_SCRIPT_SHELL", "/missing"),
        ("npm_config_os", "aix"),
    ],
)
def test_harmful_variable_is_fixed_with_unset(node_env, monkeypatch, name, value):
    node_env.create_project({})
    monkeypatch.setenv(name, value)
    assert node_env.get_only_finding("node.setting")["fix"]["command"] == f"unset {name}"


def test_node_options_are_checked_without_executing_preloads(node_env, monkeypatch):
    node_env.link_real_programs("node")
    node_env.create_project({})
    node_env.write_files(
        {"hook.js": f"require('fs').writeFileSync('{node_env.bin_directory}/ran', '')"}
    )
    monkeypatch.setenv("NODE_OPTIONS", "-r ./hook.js --max_old_space_size=4096 --no-warnings")
    assert node_env.list_codes() == []
    assert not (node_env.bin_directory / "ran").exists()

    monkeypatch.setenv("NODE_OPTIONS", "--require ./missing.js --no-such-flag")
    preload, flag = node_env.list_findings()
    assert "`./missing.js`" in preload["message"]
    assert "`--no-such-flag`" in flag["message"]
