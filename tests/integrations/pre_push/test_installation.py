import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from devskills.integrations.pre_push.installation import CALL_LINE
from tests.support.terminal import run_on_terminal
from tests.workspace.fake_secrets import generate_github_token

PROJECT = Path(__file__).parents[3]
LEAK = {"config.py": generate_github_token()}
# Like a dispatcher, it depends on its own name, a sibling file and its directory depth.
EXISTING_HOOK = '#!/bin/sh\n. "$(dirname "$0")/.shared"\n'
SHARED = 'echo "$(basename "$0") $1 $(cat)" > "$(dirname "$0")/../../seen"; exit $EXIT_CODE\n'


def read_hooks(directory):
    return {path: (path.read_bytes(), path.lstat().st_mode) for path in directory.glob("hooks*/*")}


def require_tool(tool):
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def test_installing_is_idempotent_and_describes_the_hook(clone):
    assert "not installed" in clone.run_devskills("hook", "status").stdout
    output = clone.install_hook()
    assert "stops a push for a secret" in output and "sends nothing to a model" in output
    before = clone.hook.stat()
    assert "Already installed" in clone.install_hook()
    assert (clone.hook.stat().st_ino, clone.hook.stat().st_mtime_ns) == (
        before.st_ino,
        before.st_mtime_ns,
    )
    copy = (PROJECT / "hooks/pre-push").read_text()
    assert clone.hook.read_text().replace(sys.executable, "''") == copy
    checks = json.loads(clone.run_devskills("status", "--format", "json").stdout)["checks"]
    assert {"name": "hook", "state": "ok", "detail": f"installed in {clone.hook}"} in checks


def test_the_installer_asks_before_anything_may_be_sent(clone):
    with run_on_terminal(clone, "hook", "install") as screen:
        assert "patches" in screen.wait_for_text("Let Claude do that? [y/N]")
        screen.send_line("y")
        assert screen.wait_for_exit()[0] == 0
    assert "With your consent" in clone.install_hook()
    assert "sends nothing" in clone.install_hook("--without-model")


@pytest.mark.parametrize("is_link", [False, True])
def test_an_existing_hook_keeps_its_input_and_exit_code_and_is_restored(clone, is_link):
    name = "dispatch" if is_link else "pre-push"
    clone.write_files({f".git/hooks/{name}": EXISTING_HOOK, ".git/hooks/.shared": SHARED})
    if is_link:
        clone.hook.symlink_to("dispatch")
    before = read_hooks(clone.path / ".git")
    clone.install_hook(), clone.install_hook()

    result = clone.run_push("origin", "topic", EXIT_CODE="0" if is_link else "3")

    assert (result.returncode == 0) == is_link == bool(clone.get_remote_commit("topic"))
    ref = f"refs/heads/topic {clone.run_git('rev-parse', 'HEAD')} refs/heads/topic {'0' * 40}"
    assert (clone.path / "seen").read_text() == f"pre-push origin {ref}\n"
    clone.write_files({".devskills.toml": "[broken"})
    assert "was restored" in clone.run_devskills("hook", "uninstall").stdout
    assert read_hooks(clone.path / ".git") == before


def test_no_hook_and_no_added_line_is_lost(clone):
    clone.write_files({".git/hooks/pre-push": "#!/bin/sh\necho first\n"})
    clone.install_hook()
    script = clone.hook.read_text() + "echo mine\n"
    clone.hook.write_text("#!/bin/sh\necho second\n")
    assert (
        clone.run_devskills("hook", "install").returncode == 2
        and "second" in clone.hook.read_text()
    )

    clone.hook.write_text(script)
    clone.install_hook()
    clone.run_devskills("hook", "uninstall")
    assert "first" in clone.hook.read_text()
    assert [path.read_text() for path in clone.hook.parent.glob("*.edited-*")] == [script]


@pytest.mark.parametrize(
    ("scope", "directory", "flags"), [("--local", ".hooks", []), ("--global", "~/hooks", ["--yes"])]
)
def test_core_hookspath_is_used_and_a_shared_directory_needs_confirmation(
    clone, scope, directory, flags
):
    clone.run_git("config", scope, "core.hooksPath", directory)
    clone.create_commit("chore: configure", LEAK)
    assert clone.run_devskills("hook", "install").returncode == (2 if flags else 0)
    clone.install_hook(*flags)
    assert "push stopped" in clone.run_push().stdout and not clone.hook.exists()


def test_disabled_hooks_are_reported(clone):
    clone.run_git("config", "core.hooksPath", os.devnull)
    assert "git runs no hooks here" in clone.run_devskills("hook", "install").stderr


def test_a_tracked_hook_is_unmodified_and_keeps_its_input_after_the_printed_lines(clone):
    clone.run_git("config", "core.hooksPath", ".githooks")
    clone.create_commit("chore: add a hook", {".githooks/pre-push": "#!/bin/sh\ncat > seen\n"})
    lines = clone.install_hook().rpartition("\n\n")[2]
    assert clone.run_git("status", "--porcelain") == ""
    clone.write_files({".githooks/pre-push": f"#!/bin/sh\n{lines}cat > seen\n"})
    assert "topic: feat: add a cart" in clone.run_push().stdout
    assert "refs/heads/topic" in (clone.path / "seen").read_text()


def test_the_husky_line_runs_only_where_the_hook_is_installed(clone):
    clone.run_git("config", "core.hooksPath", ".husky/_")
    clone.create_commit("chore: configure", LEAK)
    clone.write_files({".husky/_/pre-push": '#!/bin/sh\nsh -e .husky/pre-push "$@"\n'})
    assert clone.install_hook().endswith(
        f".husky/pre-push, before its other commands:\n\n{CALL_LINE}\n"
    )
    assert "not called by husky yet" in clone.run_devskills("hook", "status").stdout
    clone.write_files({".husky/pre-push": f"{CALL_LINE}\ntrue\n"})
    assert "push stopped" in clone.run_push().stdout and not clone.get_remote_commit("topic")
    clone.run_devskills("hook", "uninstall")
    assert clone.run_push().returncode == 0


def test_the_real_lefthook_runs_it_though_the_commits_cancel_out(clone):
    clone.run_git("config", "alias.lefthook", f"!{require_tool('lefthook')}")
    clone.create_commit("chore: add lefthook", {"lefthook.yml": ""})
    line, _, settings = clone.install_hook().split("\n\n")[-3:]
    clone.create_commit(
        "chore", {"lefthook.yml": settings, ".lefthook/pre-push/devskills.sh": line}
    )
    clone.run_git("push", "--set-upstream", "origin", "topic")
    clone.run_git("lefthook", "install")
    clone.create_commit("add", LEAK), clone.create_commit("remove", {"config.py": None})
    result = clone.run_push()
    assert result.returncode and "config.py:1" in result.stdout


@pytest.fixture
def pre_commit(clone):
    """The real pre-commit, with the manifest's hook. Building its environment needs a network."""
    clone.run_git("config", "alias.pre-commit", f"!{require_tool('pre-commit')}")
    manifest = PROJECT / ".pre-commit-hooks.yaml"
    clone.run_git("pre-commit", "validate-manifest", str(manifest))
    [hook] = yaml.safe_load(manifest.read_text())
    hook |= {"language": "system", "entry": hook["entry"].replace("python", sys.executable, 1)}
    del hook["language_version"]  # a system hook may not have one
    settings = yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})
    clone.create_commit("chore: add pre-commit", {".pre-commit-config.yaml": settings})
    clone.run_git("pre-commit", "install", "--hook-type=pre-push")


def test_the_real_pre_commit_describes_a_push_and_stops_a_first_one(clone, pre_commit):
    result = clone.run_push()
    assert result.returncode == 0 and "topic: feat: add a cart" in result.stdout
    clone.create_commit("add", LEAK), clone.create_commit("remove", {"config.py": None})
    clone.add_bare_remote("fresh")
    result = clone.run_push("fresh", "topic")
    assert result.returncode and "config.py:1" in result.stdout


def test_with_pre_commit_it_runs_once_and_survives_a_reinstall(clone, pre_commit):
    pre_commit_script = clone.hook.read_text()
    clone.install_hook()
    clone.run_git("pre-commit", "install", "--hook-type=pre-push")
    result = clone.run_push()
    assert result.returncode == 0 and result.stdout.count("feat: add a cart") == 1
    clone.run_devskills("hook", "uninstall")
    assert [path.read_text() for path in clone.hook.parent.iterdir()] == [pre_commit_script]
