import json
import shlex
import sys

import pytest

from devskills.describe.store import DescriptionStore


@pytest.fixture
def editor(monkeypatch):
    def set_editor(expression, status=0):
        program = (
            "import sys, pathlib; file = pathlib.Path(sys.argv[1]); text = file.read_text(); "
            f"file.write_bytes(({expression}).encode()); sys.exit({status})"
        )
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", program]))

    return set_editor


def test_output_replaces_its_own_file_but_not_an_edited_one(branch):
    file = branch.path / "pr.md"
    assert branch.run_devskills("pr-describe", "--output", "pr.md").stdout == ""
    branch.run_devskills("pr-describe", "--output", "pr.md", "--note", "Because.")
    assert file.read_text().startswith("feat: greet by name\n") and "Because." in file.read_text()

    file.write_text("My own words")
    rejected = branch.run_devskills("pr-describe", "--output", "pr.md")

    assert (rejected.returncode, file.read_text()) == (2, "My own words")
    branch.run_devskills("pr-describe", "--output", "pr.md", "--overwrite", "--format", "json")
    assert json.loads(file.read_text())["base"] == "main"


def test_a_large_output_is_recognized_until_its_end_is_edited(tmp_path):
    store, file, text = DescriptionStore(tmp_path), tmp_path / "pr.json", "é" * 1_000_000
    file.write_text(text, encoding="utf-8")
    store.record_output(file, text)
    assert store.is_recorded_output(file)

    file.write_text(text + "mine", encoding="utf-8")
    assert not store.is_recorded_output(file)


def test_output_can_be_a_pipe(branch):
    assert branch.run_subprocess("pr-describe", "--output", "/dev/stdout").stdout.startswith(
        "feat: "
    )


def test_edited_text_is_reused_and_kept_after_new_commits(branch, editor):
    editor(r"'\ufefffeat: mine\r\n\r\nMy words.\r\n'")
    assert branch.run_subprocess("pr-describe", "--edit").stdout == "feat: mine\n\nMy words.\n"
    assert branch.run_describe()["body"] == "My words."
    assert branch.run_describe("--refresh")["source"] == "local"
    assert branch.run_describe("--note", "A new reason.")["body"].startswith("A new reason.")

    branch.create_commit("docs: explain", {"README.md": "More\n"})
    result = branch.run_devskills("pr-describe")

    [saved_edit] = (branch.path / ".git/devskills/edits").iterdir()
    assert str(saved_edit) in result.stderr and "My words." in saved_edit.read_text()
    assert result.stdout.startswith("feat: greet by name")


def test_an_unchanged_edit_is_not_saved(branch, editor):
    editor("text")
    assert branch.run_subprocess("pr-describe", "--edit").returncode == 0
    assert branch.run_describe()["source"] == "local"


@pytest.mark.parametrize(("expression", "status"), [("''", 0), ("text", 1)])
def test_an_empty_text_or_a_failing_editor_cancels(branch, editor, expression, status):
    editor(expression, status)
    result = branch.run_subprocess("pr-describe", "--edit")
    assert (result.returncode, result.stdout) == (2, "") and "nothing was done" in result.stderr


def test_the_repository_cannot_choose_the_editor(branch):
    branch.run_git("config", "core.editor", "touch started")
    result = branch.run_subprocess("pr-describe", "--edit")
    assert result.returncode == 2 and "EDITOR" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="uses a fake xclip")
def test_copy_uses_the_clipboard_and_always_prints(branch, monkeypatch, tmp_path):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.delenv("DISPLAY", raising=False)
    headless = branch.run_subprocess("pr-describe", "--copy")
    assert "No clipboard" in headless.stderr and headless.stdout.startswith("feat: ")

    xclip = tmp_path / "xclip"
    xclip.write_text(f"#!/bin/sh\ncat > {tmp_path}/copied\n")
    xclip.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("DISPLAY", ":9")

    assert (
        branch.run_subprocess("pr-describe", "--copy").stdout == (tmp_path / "copied").read_text()
    )
