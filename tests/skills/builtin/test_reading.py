import os
import shutil

import pytest

from tests.workspace.fake_secrets import CANARY, generate_github_token, generate_private_key

TREE = ["a.ts", "app/[id]/page.js", "latest_a.py", "src/b.py", "src/deep/test_c.py"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_and_searches_any_supported_encoding(repo, call_skill, encoding):
    repo.write_files({"a.py": "if café:\r\n\t  pass \r\n\r\n".encode(encoding)})
    assert call_skill("read_file", path="a.py") == "1\tif café:\n2\t\t  pass \n3\t"
    assert call_skill("search_files", pattern="^if café:$") == "a.py:1:if café:"


def test_line_range_inside_private_key_is_masked(repo, call_skill):
    repo.write_files({"a.txt": "\n".join(generate_private_key(width=48))})
    assert call_skill("read_file", path="a.txt", start_line=3, max_lines=1) == (
        "3\t[masked]\n[more follows; go on with start_line=4]"
    )


@pytest.mark.parametrize(
    ("path", "status", "expected"),
    [
        ("absent.py", "error", "absent.py: No such file"),
        ("src", "error", "Use list_files"),
        ("src/logo.png", "error", "binary"),
        ("pipe", "error", "not a regular file"),
        (".env", "denied", "secret file"),
        (".git/config", "denied", "Use run_git"),
        ("../outside", "denied", "outside the repository"),
    ],
)
def test_unreadable_path_reports_cause(repo, call_skill, path, status, expected):
    repo.write_files({"src/logo.png": b"\x89PNG\0", ".env": CANARY, "../outside": CANARY})
    os.mkfifo(repo.path / "pipe")
    assert expected in call_skill("read_file", status, path=path)
    if path != "src":
        assert expected in call_skill("search_files", status, path=path, pattern=".")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", TREE),
        ("*.py", TREE[2:]),
        ("*.{js,ts}", TREE[:2]),
        ("**/test_*.py", ["src/deep/test_c.py"]),
        ("./src/*.py", ["src/b.py"]),
        ("src/**/*.py", TREE[3:]),
        ("src/", TREE[3:]),
        ("{app,src}/**", [TREE[1], *TREE[3:]]),
        ("app/[id]/*", [TREE[1]]),
        ("../*", ["[no file matches]"]),
    ],
)
def test_glob_selects_expected_files(repo, call_skill, pattern, expected):
    repo.write_files(dict.fromkeys(TREE, ""))
    assert sorted(call_skill("list_files", pattern=pattern).split("\n")) == expected


def test_glob_may_be_relative_to_path_argument(repo, call_skill):
    repo.write_files(dict.fromkeys(TREE, "word"))
    output = call_skill("search_files", pattern="word", path="src", glob="deep/*")
    assert output == "src/deep/test_c.py:1:word"


def test_brace_expansion_is_limited(call_skill):
    assert "too many" in call_skill("list_files", "error", pattern="{a,b}" * 40)


def test_ignored_files_are_skipped_unless_directory_is_named(repo, call_skill):
    repo.write_files({".gitignore": "build/\n*.log\n", "build/a.js": "", "a.log": "", "a.py": ""})
    assert call_skill("list_files") == ".gitignore\na.py"
    assert call_skill("list_files", path="build") == "build/a.js"


def test_lists_files_outside_repository(repo, call_skill):
    shutil.rmtree(repo.path / ".git")
    repo.write_files({"a.py": ""})
    assert call_skill("list_files") == "a.py"
    assert "not in a git repository" in call_skill("run_git", "error", args=["log"])


def test_search_skips_secrets_symlinks_fifos_and_binaries(repo, call_skill):
    repo.write_files(dict.fromkeys([".env", ".ssh/config", ".git/notes", "../outside/a"], CANARY))
    repo.write_files({"data": f"\0{CANARY}", "open.txt": "no canary"})
    for name, target in {"file": "../outside/a", "folder": "../outside", "alias": ".env"}.items():
        (repo.path / name).symlink_to(target)
    os.mkfifo(repo.path / "pipe")
    assert call_skill("search_files", pattern="canary") == "open.txt:1:no canary"


def test_search_does_not_match_masked_secret(repo, call_skill):
    repo.write_files({"a.py": f"login({generate_github_token()})"})
    assert call_skill("search_files", pattern="login") == "a.py:1:login([masked])"
    assert call_skill("search_files", pattern=generate_github_token()[:8]) == "[no line matches]"


def test_search_runs_in_linear_time(repo, call_skill):
    repo.write_files({"a.txt": "a" * 5000 + "!"})
    assert call_skill("search_files", pattern="^(a+)+$") == "[no line matches]"
    assert "look-around" in call_skill("search_files", "error", pattern="(?<=a)b")
