import pytest

from devskills.agent.citations import UNVERIFIED, CitationVerifier
from devskills.agent.task import wrap_untrusted

PATCH = "diff --git a/src/db.go b/src/db.go\n--- a/src/db.go\n+++ b/src/db.go\n@@ -8,2 +10,5 @@\n"
LOG = r"""File "/srv/web/views.py", line 31, in get
refused: db.example.dk:5432
    pool_test.go:60: expected
    Makefile:7: failed
tests\test_b.py:3: in test_b"""
CALLS = [
    ("read_file", {"path": "src/app.py", "start_line": 10}, "10\tx = 40\n11\ty\n12\tz"),
    ("read_file", {"path": "Makefile"}, "1\tall:"),
    ("read_file", {"path": "my docs/é.md"}, "1\tHello"),
    ("read_file", {"path": "app/(shop)/[id]/page.tsx"}, "1\tHello"),
    ("search_files", {"pattern": "x"}, "lib/a.ts:7:x\nlib/b.ts:90:x"),
    ("search_files", {"pattern": "lib/ghost.py"}, "[no line matches]"),
    ("run_git", {"args": ["diff"]}, PATCH),
    ("run_git", {"args": ["show", "v1:old/gone.rs"]}, "one\ntwo"),
    ("run_git", {"args": ["blame", "-L5,5", "x.c"]}, "^1234abc (Al 2024-01-01 +0000  5) int x;"),
    ("read_file", {"path": "src/lost.py"}, "Error: src/lost.py: No such file."),
    ("run_git", {"args": ["show", "v1:src/lost.py"]}, "error: no such path"),
    ("run_project_command", {"argv": ["pytest"]}, "tests/test_a.py:12: AssertionError"),
    ("run_git", {"args": ["blame", "-s", "y.c"]}, "1234abcd 6) f(x 7);"),
    ("write_file", {"path": "new.py", "content": "a\nb\n"}, "Wrote 4 bytes to new.py."),
    ("write_file", {"path": "no.py", "content": "a\n"}, "Error: it needs confirmation."),
    ("list_files", {}, "docs/listed.md"),
]


@pytest.fixture
def verifier(repo):
    repo.write_files({"Makefile": "all:\n", "my docs/é.md": "Hello\n"})
    repo.write_files(dict.fromkeys(["db/pool_test.go", "db/Makefile", "other/a.ts"], ""))
    messages = [{"role": "user", "content": LOG}]
    for name, arguments, output in CALLS:
        call = {"type": "tool_use", "id": "1", "name": name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": "1", "content": wrap_untrusted(output)}
        result["is_error"] = "error" in output.lower()
        messages += [{"content": [call]}, {"content": [result]}]
    return CitationVerifier(repo.path, messages)


@pytest.mark.parametrize(
    "reference",
    [
        *("`src/app.py:10`", "src/app.py:10-12", "`./src/app.py:11:4`", "`app.py:12`"),
        *("`src/app.py`", "`Makefile:1`", "`my docs/é.md:1`", "`lib/a.ts:7`", "`src/db.go:10-14`"),
        *("`old/gone.rs:2`", "`x.c:5`", "`web/views.py:31`", "`docs/listed.md`"),
        *("`app/(shop)/[id]/page.tsx:1`", "`tests/test_a.py:12`", "`db/pool_test.go:60`"),
        *("`tests/test_b.py:3`", "`y.c:6`", "`new.py:1-2`", "`db/Makefile`"),
    ],
)
def test_a_citation_of_the_models_input_is_verified(verifier, reference):
    text, (citation,) = verifier.verify_citations(f"See ({reference}).")
    assert text == f"See ({reference})." and citation.is_verified


@pytest.mark.parametrize(
    "reference",
    [
        *("`src/app.py:40`", "src/app.py:9", "`src/app.py:10\u201313`", "`src/app.py:0`"),
        *("`lib/a.ts:90`", "`lib/ghost.py`", "`ghost.py:10`", "`pp.py:10`", "`src/db.go:15`"),
        *("`old/gone.rs:3`", "`Makefile:2`", "`docs/listed.md:1`", "`other/app.py:10`"),
        *("`src/app.py:10,40`", "`src/app.py:10, 11-40`", "`src/lost.py`", "`src/lost.py:1`"),
        *("`ghost/pool_test.go:60`", "`db/Makefile:7`", "`other/a.ts:7`", "`y.c:7`"),
        *("`new.py:3`", "`no.py:1`"),
    ],
)
def test_a_citation_outside_the_models_input_is_marked(verifier, reference):
    assert (
        verifier.verify_citations(f"No: {reference}, twice.")[0]
        == f"No: {reference}{UNVERIFIED}, twice."
    )


@pytest.mark.parametrize(
    "text",
    [
        "At 12:30, `localhost:8080`, 127.0.0.1:80, example.com:443 and `node:20` use `os.path`.",
        "See https://example.dk:8080/a/b.py:3, `db.example.dk:5432`, and/or `src/**/*.py`.",
        "Add `setup.py`, or run `pytest tests/new.py:3`.\n```sh\ncat new/file.py:3\n```",
        "`encoding/json.Marshal` and `gopkg.in/yaml.v3` read `/etc/app/config.toml`.",
        "Use `python:3.12` on `release/v1.x`, or `origin/main..HEAD`.",
    ],
)
def test_text_without_a_citation_is_unchanged(verifier, text):
    assert verifier.verify_citations(text)[0] == text
