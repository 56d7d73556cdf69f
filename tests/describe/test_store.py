"""Stored edits and pull request markers contain these hashes, so their values must not change."""

from types import SimpleNamespace

from devskills.describe.store import compute_digest, compute_fingerprint


def make_file(changed_lines=b"", churn=0, is_binary=False):
    return SimpleNamespace(
        status="modified",
        old_path="a",
        path="a",
        blob="b1",
        changed_lines=changed_lines,
        churn=churn,
        is_binary=is_binary,
    )


def test_digest_matches_the_released_version():
    assert compute_digest("a", b"\xff") == "5cb1af7abc4c639412509248"


def test_fingerprint_matches_the_released_version():
    files = [make_file(b"+x", churn=1), make_file(churn=9), make_file(is_binary=True), make_file()]
    change = SimpleNamespace(messages=[SimpleNamespace(text="fix: x")], files=files)

    assert compute_fingerprint(change) == "ec1bb0a35e1b707c613f2471"
