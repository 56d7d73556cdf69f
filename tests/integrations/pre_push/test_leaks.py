import pytest

from devskills.integrations.pre_push import leaks
from devskills.integrations.pre_push.push import parse_git_input
from devskills.workspace.git import objects
from devskills.workspace.git.history import History
from devskills.workspace.git.runner import Git
from devskills.workspace.secret_files import SecretFiles
from tests.support.pushing import Clone, create_clone
from tests.workspace.fake_secrets import (
    generate_github_token,
    generate_private_key,
    generate_random_text,
)

LEAKED_SOURCE = f"import os\n\nTOKEN = '{generate_github_token()}'\n"


def scan_push(clone, ref="refs/heads/topic", remote="origin"):
    """Return the leaks for the input that git would pass to the hook."""
    is_named = remote in clone.run_git("remote").split()
    url = clone.run_git("remote", "get-url", "--push", remote) if is_named else remote
    old = clone.run_git("ls-remote", url, ref).partition("\t")[0] or "0" * 40
    push = parse_git_input(remote, url, [f"{ref} {clone.run_git('rev-parse', ref)} {ref} {old}"])
    results = leaks.find_leaks(History(Git(clone.path)), push, SecretFiles())
    return [(leak.object_name, leak.path, leak.line) for leak in results]


def expect_leak(commit, path="a.py", line=3):
    return [(f"commit {commit[:10]}", path, line)]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_removed_secret_is_reported_once_at_its_first_commit(tmp_path, object_format):
    clone = create_clone(tmp_path / "clone", f"--object-format={object_format}")
    commit = clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.create_commit("move", {"a.py": None, "b.py": f"# Moved.\n{LEAKED_SOURCE}"})
    clone.create_commit("remove", {"b.py": None})
    assert scan_push(clone) == expect_leak(commit)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("hidden.dat", LEAKED_SOURCE),
        ("binary", b"\0\xff" + LEAKED_SOURCE.encode()),
        ("wide.ps1", LEAKED_SOURCE.encode("utf-16")),
        ("windows.py", LEAKED_SOURCE.replace("\n", "\r\n")),
        (':é "a"\tb\n-c*.py', LEAKED_SOURCE),
        ("a" * 40, LEAKED_SOURCE),
    ],
)
def test_no_attribute_encoding_or_name_hides_a_secret(clone, path, content):
    commit = clone.create_commit("add", {".gitattributes": "*.dat binary\n", path: content})
    assert scan_push(clone) == expect_leak(commit, path)


def test_a_large_file_is_read_to_its_end(clone, monkeypatch):
    monkeypatch.setattr(objects, "CHUNK_BYTES", 50_000)
    commit = clone.create_commit(
        "add", {"a.py": "1234\n" * 19_994 + LEAKED_SOURCE + "1234\n" * 20_000}
    )
    assert scan_push(clone) == expect_leak(commit, line=19_997)


def test_a_secret_introduced_by_a_merge_is_found(clone):
    clone.run_git("switch", "--create", "side", "main")
    clone.create_commit("side", {"side.txt": "1"})
    clone.run_git("switch", "topic")
    clone.run_git("merge", "--no-commit", "side")
    commit = clone.create_commit("merge", {"a.py": LEAKED_SOURCE})
    assert scan_push(clone) == expect_leak(commit)


def test_a_side_branch_is_scanned_even_if_its_merge_drops_it(clone):
    clone.run_git("switch", "--create", "side", "main")
    commit = clone.create_commit("side", {"a.py": LEAKED_SOURCE})
    clone.run_git("switch", "topic")
    clone.run_git("merge", "--strategy=ours", "--no-edit", "side")
    assert scan_push(clone) == expect_leak(commit)


def test_a_secret_on_the_remote_is_ignored_when_merged_edited_or_renamed(clone):
    clone.run_git("switch", "main")
    clone.create_commit("old", {"a.py": LEAKED_SOURCE})
    clone.run_git("push", "origin", "main")
    clone.run_git("switch", "topic")
    clone.run_git("merge", "--no-edit", "main")
    clone.create_commit("edit", {"a.py": LEAKED_SOURCE.replace("TOKEN", "KEY")})
    clone.create_commit("rename", {"a.py": None, "b.py": f"{LEAKED_SOURCE}x = 1\n"})
    assert scan_push(clone) == []


def test_a_commit_that_only_another_remote_has_is_checked(clone):
    commit = clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    private = clone.add_bare_remote("private")
    clone.run_git("push", "private", "topic")
    clone.create_commit("more")
    assert scan_push(clone) == expect_leak(commit)
    assert scan_push(clone, remote="private") == scan_push(clone, remote=str(private)) == []


@pytest.mark.parametrize("options", [[], ["--push"]])
def test_a_changed_remote_url_invalidates_the_fetched_refs(clone, options):
    commit = clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.run_git("push", "origin", "topic:other")
    clone.install_hook()
    clone.run_git("remote", "set-url", *options, "origin", str(clone.add_bare_remote("public")))
    assert scan_push(clone) == scan_push(clone) == expect_leak(commit)


def test_a_partial_clone_is_checked_when_the_remote_is_ahead(clone, tmp_path):
    remote = ("-C", str(tmp_path / "origin.git"))
    clone.run_git(*remote, "config", "uploadpack.allowFilter", "true")
    url = (tmp_path / "origin.git").as_uri()
    clone.run_git("clone", "--filter=blob:none", "--sparse", "--branch=main", url, "../partial")
    partial = Clone(tmp_path / "partial")
    unknown = clone.run_git(*remote, "commit-tree", "-p", "main", "-m", "later", "main^{tree}")
    clone.run_git(*remote, "update-ref", "refs/heads/main", unknown)
    partial.run_git("update-index", "--force-remove", "shop/__init__.py")
    partial.write_files({"a.py": LEAKED_SOURCE})
    partial.run_git("add", "a.py")
    partial.run_git("-c", "diff.renames=false", "commit", "--quiet", "--message=add")
    assert scan_push(partial, "refs/heads/main") == expect_leak(
        partial.run_git("rev-parse", "HEAD")
    )


def test_the_remote_is_queried_before_a_push_is_stopped(clone):
    clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.run_git("push", "origin", "topic:refs/tags/v1")
    clone.create_commit("more")
    assert scan_push(clone) == []


def test_pushed_history_is_ignored_when_a_deleted_branch_is_pushed_again(clone):
    clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.run_git("push", "origin", "topic", "topic:main")
    remote = ("-C", "../origin.git")
    unknown = clone.run_git(*remote, "commit-tree", "-p", "main", "-m", "later", "main^{tree}")
    clone.run_git(*remote, "update-ref", "refs/heads/main", unknown)
    clone.run_git(*remote, "update-ref", "-d", "refs/heads/topic")
    clone.create_commit("more")
    assert scan_push(clone) == []


def test_a_tags_commit_blob_and_message_are_scanned(clone):
    commit = clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.run_git("tag", "--annotate", "--message=Release", "v1")
    clone.run_git("tag", "file", "HEAD:a.py")
    clone.run_git("tag", "--annotate", f"--message={LEAKED_SOURCE}", "annotated", "main")
    assert scan_push(clone, "refs/tags/v1") == expect_leak(commit)
    for name, kind in (("file", "blob"), ("annotated", "tag")):
        object_name = f"{kind} {clone.run_git('rev-parse', name)[:10]}"
        assert scan_push(clone, f"refs/tags/{name}") == [(object_name, None, 3)]


def test_a_commit_message_is_checked(clone):
    commit = clone.create_commit(LEAKED_SOURCE)
    assert scan_push(clone) == expect_leak(commit, None)


def test_a_replace_ref_does_not_hide_the_sent_objects(clone):
    commit = clone.create_commit("add", {"a.py": LEAKED_SOURCE})
    clone.run_git("replace", commit, "HEAD~1")
    assert scan_push(clone) == expect_leak(commit)


def test_a_private_key_passes_only_in_a_test_directory(clone):
    key = "\n".join(generate_private_key())
    clone.create_commit("test", {"tests/server.key": key})
    assert scan_push(clone) == []
    commit = clone.create_commit("use", {"deploy/server.key": key})
    assert scan_push(clone) == expect_leak(commit, "deploy/server.key", 1)


@pytest.mark.parametrize("path", [".env", "src/main/resources/com/example/prod.env~"])
def test_finds_credential_in_a_secret_file_once(clone, path):
    content = f"PORT=1\nDATABASE_URL=postgres://shop:{generate_random_text(16)}@db/shop\n"
    commit = clone.create_commit(
        "add", {path: content, "tests/.env": content + "#", "a.txt": content * 2}
    )
    assert scan_push(clone) == expect_leak(commit, path, line=2)
    clone.run_git("push", "--no-verify", "origin", "topic")
    clone.create_commit("edit", {path: content + "DEBUG=1\n"})
    assert scan_push(clone) == []
