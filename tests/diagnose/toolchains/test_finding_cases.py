"""Each finding code has a case in `cases/`: a broken state, its finding, and a repair.

A state has any of `files`, `programs` (their output, by name), `env`, `script` (bash) and `log`.
`patch` names an entry of `PATCHES`, for a state of the real host. A `repair` with `run_fix`
runs the finding's own command. The log of the broken state is kept unless the repair replaces it.
"""

import json
import os
import platform
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from devskills.diagnose.toolchains import TOOLCHAINS

CASES = {
    path.stem: tomllib.loads(path.read_text("utf-8"))["case"]
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml"))
}
REAL_ACCESS = os.access
PATCHES = {
    "noexec": (
        "os.statvfs",
        lambda path: os.statvfs_result([4096] * 2 + [10**6] * 6 + [os.ST_NOEXEC, 255]),
    ),
    "no_system_plugins": ("devskills.diagnose.toolchains.docker._PLUGIN_PREFIXES", ()),
    "disk_full": ("shutil.disk_usage", lambda path: SimpleNamespace(free=0)),
    "read_only": (
        "os.access",
        lambda path, mode: (
            REAL_ACCESS(path, mode) and not (mode & os.W_OK and "locked" in str(path))
        ),
    ),
}


def substitute_placeholders(value, placeholders):
    text = json.dumps(value)
    for name, replacement in placeholders.items():
        text = text.replace(f"<{name}>", json.dumps(str(replacement))[1:-1])
    return json.loads(text)


def apply_state(workstation, state):
    workstation.repo.write_files(state.get("files", {}))
    for name, output in state.get("programs", {}).items():
        workstation.install_program(name, output)
    if script := state.get("script"):
        result = workstation.run_shell(f"set -e\n{script}")
        assert result.returncode == 0, result.stdout
    for name, value in state.get("env", {}).items():
        workstation.set_variable(name, value)


def flatten_finding(finding):
    """Return the fields as a case writes them, without the empty ones."""
    location, fix = finding["location"] or {}, finding["fix"] or {}
    fields = {
        "severity": finding["severity"],
        "message": finding["message"],
        "evidence": finding["evidence"],
        "path": location.get("path"),
        "line": location.get("line"),
        "fix": fix.get("summary"),
        "command": fix.get("command"),
        "symptoms": [symptom["code"] for symptom in finding["symptoms"]],
    }
    return {name: value for name, value in fields.items() if value}


@pytest.mark.skipif(sys.platform != "linux", reason="the expected fixes and /proc are Linux's")
@pytest.mark.parametrize(
    "test_case",
    [
        pytest.param(test_case, id=test_case["code"])
        for cases in CASES.values()
        for test_case in cases
    ],
)
def test_a_broken_state_is_reported_and_its_repair_is_not(workstation, monkeypatch, test_case):
    placeholders = {
        "root": workstation.repo.path,
        "tmp": workstation.directory,
        "git": Path(shutil.which("git")).resolve(),
        "machine": platform.machine(),
        "pid": os.getpid(),
        "uid": os.getuid(),
        "process": Path("/proc/self/comm").read_text().strip(),
        "max_watches": Path("/proc/sys/fs/inotify/max_user_watches").read_text().strip(),
        "open_port": workstation.allocate_port(is_listening=True),
        "closed_port": workstation.allocate_port(is_listening=False),
    }
    test_case = substitute_placeholders(test_case, placeholders)
    apply_state(workstation, test_case)
    with monkeypatch.context() as patch:
        if "patch" in test_case:
            patch.setattr(*PATCHES[test_case["patch"]])
        finding = workstation.expect_finding(test_case["code"], test_case.get("log"))

    assert flatten_finding(finding) == test_case["expected"]

    repair = test_case["repair"]
    if repair.get("run_fix"):
        apply_state(workstation, {"script": finding["fix"]["command"]})
    apply_state(workstation, repair)
    assert workstation.list_findings(repair.get("log", test_case.get("log"))) == []


def test_every_code_has_a_case():
    # The Python and Node toolchains have their own cases.
    toolchains = [toolchain for toolchain in TOOLCHAINS if toolchain.name not in ("python", "node")]
    declared_codes = {code for toolchain in toolchains for code in toolchain.codes}
    assert {test_case["code"] for cases in CASES.values() for test_case in cases} == declared_codes
