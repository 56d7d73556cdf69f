"""The subset of GitHub's runner that is needed to run the last step of `action.yml`."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import yaml

from tests.support.tools import PROJECT

ACTION = yaml.safe_load((PROJECT / "action.yml").read_text())


@dataclass
class ActionResult:
    status: int
    log: str
    summary: str
    outputs: dict

    @property
    def commands(self):
        """The workflow commands that the runner would execute, as (name, properties, text)."""
        commands, stop_token = [], None
        for line in re.split(r"[\r\n]", self.log):
            command = re.match(r"\s*::(\S+?)(?: (.*?))?::(.*)", line)
            if stop_token:
                stop_token = None if command and command[1] == stop_token else stop_token
            elif command and command[1] == "stop-commands":
                stop_token = command[3]
            elif command:
                pairs = (pair.split("=", 1) for pair in (command[2] or "").split(",") if pair)
                commands.append(
                    (command[1], {k: unquote(v) for k, v in pairs}, unquote(command[3]))
                )
            else:
                assert "##[" not in line  # the older form is recognized anywhere in a line
        return commands


def run_action(directory, temp, event, **overrides):
    inputs = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
    inputs |= {
        "github-token": "job-token",
        **{k.replace("_", "-"): v for k, v in overrides.items()},
    }
    expressions = {f"inputs.{name}": value for name, value in inputs.items()}
    expressions["steps.install.outputs.python"] = sys.executable
    step = ACTION["runs"]["steps"][-1]
    files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for file in files.values():
        file.write_text("")
    (temp / "event.json").write_text(json.dumps(event))
    env = {
        **os.environ,
        **{name: expressions[value.strip("${} ")] for name, value in step["env"].items()},
        **files,
        "GITHUB_ACTIONS": "true",
        "GITHUB_EVENT_PATH": temp / "event.json",
        "GITHUB_SERVER_URL": "http://github.localhost",
        "RUNNER_TEMP": temp,
    }
    if pull := event.get("pull_request"):
        env["GITHUB_REF"] = f"refs/pull/{pull['number']}/merge"
        env |= {"GITHUB_HEAD_REF": pull["head"]["ref"], "GITHUB_BASE_REF": pull["base"]["ref"]}
    result = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=Path(directory, inputs["working-directory"]),
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
    )
    assert not result.stderr, result.stderr
    outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    return ActionResult(
        result.returncode, result.stdout, files["GITHUB_STEP_SUMMARY"].read_text(), outputs
    )
