import pytest

from tests.workspace.fake_secrets import generate_github_token


@pytest.fixture
def previews():
    return []


@pytest.fixture
def write_file(call_skill, previews):
    def confirm_change(_, change):
        previews.append(change)
        return True

    return lambda path, content, status="ok": call_skill(
        "write_file", status, confirm_change, path=path, content=content
    )


@pytest.mark.parametrize("confirm", [None, lambda *_: False], ids=["nobody", "no"])
def test_writes_nothing_without_confirmation(repo, call_skill, confirm):
    assert "confirmation" in call_skill(
        "write_file", "denied", confirm, path="a/b.txt", content="x"
    )
    assert not (repo.path / "a").exists()


def test_creates_parent_directories(repo, write_file, previews):
    assert write_file("docs/a.md", "é\n") == "Wrote 3 bytes to docs/a.md."
    assert {path.name: path.read_bytes() for path in repo.path.glob("docs/*")} == {
        "a.md": "é\n".encode()
    }
    assert previews == ["--- /dev/null\n+++ docs/a.md\n@@ -0,0 +1 @@\n+é\n"]


def test_preview_resolves_symlink_and_escapes_control_characters(repo, write_file, previews):
    repo.write_files({"run.sh": "#!/bin/sh\nold\n"})
    (repo.path / "notes.txt").symlink_to("run.sh")
    write_file("notes.txt", "#!/bin/sh\nrm x\x1b[2K\rfine\n")
    assert "+++ run.sh" in previews[0]
    assert "-old\n+rm x\\x1b[2K\\rfine\n" in previews[0]
    assert (repo.path / "run.sh").stat().st_mode & 0o777 == 0o755


def test_preserves_line_endings_and_byte_order_mark(repo, write_file, previews):
    repo.write_files({"a.cs": "one\r\ntwo\r\n".encode("utf-8-sig")})
    write_file("a.cs", "one\n2\n")
    assert (repo.path / "a.cs").read_bytes() == "one\r\n2\r\n".encode("utf-8-sig")
    assert previews[0].endswith(" \\ufeffone\\r\n-two\\r\n+2\\r\n")


@pytest.mark.parametrize("data", [b"\0\1", "café".encode("latin-1"), "café".encode("utf-16")])
def test_non_utf8_file_is_not_replaced(repo, write_file, data):
    repo.write_files({"a": data})
    assert "not UTF-8" in write_file("a", "café", "error")
    assert (repo.path / "a").read_bytes() == data


def test_secret_is_not_replaced_by_mask(repo, write_file):
    repo.write_files({"a.py": f"login('{generate_github_token()}')\n"})
    assert "replace a secret" in write_file("a.py", "login('[masked]')\nmore()\n", "denied")


@pytest.mark.parametrize("path", ["../a", "out/a", ".git/hooks/pre-push", ".env", "b/.git/config"])
def test_forbidden_path_is_denied_before_confirmation(repo, write_file, previews, path):
    (repo.path / "out").symlink_to("..")
    write_file(path, "x", "denied")
    assert not previews
    assert not (repo.path / path).exists()


def test_repository_settings_are_not_overwritten(repo, write_file):
    write_file(".devskills.toml", 'secret_paths = ["plans.md"]')
    assert "own settings" in write_file(".devskills.toml", "", "denied")


@pytest.fixture
def replace_text(call_skill):
    return lambda old, new, status="ok", path="a.cs": call_skill(
        "write_file", status, lambda *_: True, path=path, old_text=old, content=new
    )


def test_partial_replacement_preserves_line_endings(repo, replace_text):
    repo.write_files({"a.cs": "one\r\ntwo\r\nthree\r\n".encode("utf-8-sig")})
    replace_text("two\nthree", "2\n3")
    assert (repo.path / "a.cs").read_bytes() == "one\r\n2\r\n3\r\n".encode("utf-8-sig")


def test_old_text_must_occur_exactly_once(repo, replace_text):
    repo.write_files({"a.cs": "one\none\n"})
    assert "2 times" in replace_text("one", "1", "error") and "0 times" in replace_text(
        "two", "2", "error"
    )
    assert "0 times" in replace_text("one", "1", "error", path="b.cs")
    assert (repo.path / "a.cs").read_text() == "one\none\n" and not (repo.path / "b.cs").exists()


def test_old_text_cannot_probe_secret(repo, replace_text):
    repo.write_files({"a.cs": f"login('{generate_github_token()}')\n"})
    assert replace_text(generate_github_token()[:6], "", "denied") == replace_text(
        "ghp_!", "", "denied"
    )
