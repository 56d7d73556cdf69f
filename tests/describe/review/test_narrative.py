import json
import re

import pytest

from devskills.agent.evidence import EvidenceVerifier
from devskills.describe.review.narrative import filter_claims
from tests.support.model import (
    build_answer,
    build_error_response,
    build_narrative,
    build_tool_calls,
)


def get_prompt(body):
    return body["messages"][0]["content"]


def test_model_output_extends_the_facts_without_removing_any(branch, model):
    branch.create_commit("fix!: drop the greeting\n\nFixes #12", {"other.py": "x = 1\n"})
    points = [{"area": "Greeting", "points": ["`greet` takes a name."]}]
    model.set_responses(build_narrative(subject="feat: greet " + "people " * 20, changes=points))

    report = branch.run_describe()

    assert report["source"] == "model" and len(model.requests) == 1
    assert report["title"].startswith("feat!: greet people") and len(report["title"]) <= 72
    for part in ("Says hello.", "- `greet` takes a name.", "`other.py`", "Fixes #12"):
        assert part in report["body"]
    assert report["body"].endswith("BREAKING CHANGE: drop the greeting.")


def test_unsupported_claims_are_dropped_and_counted(branch, model):
    model.set_responses(
        build_narrative(
            subject="add `wave`",
            summary="`greet` takes a name. It calls `wave_hand`. All tests pass.",
            how_to_test=["I tested it by hand.", "Check that the tests pass."],
        )
    )

    result = branch.run_devskills("pr-describe")

    assert result.returncode == 0 and "Dropped 4 claims" in result.stderr
    assert result.stdout.startswith("feat: greet by name\n\n`greet` takes a name.\n")
    assert "Check that the tests pass." in result.stdout
    assert not re.search("wave|All tests|I tested", result.stdout)


@pytest.mark.parametrize(
    ("claim", "is_kept"),
    [
        ("This has not been tested against a real server.", True),
        ("No tests were added, so none of this was verified.", True),
        ("A check that previously passed now fails.", True),
        ("Status checks now pass through a loop.", True),
        ("Tests ran successfully.", False),
        ("The test suite succeeds.", False),
        ("I've tested this against staging.", False),
        ("Run the suite; I ran it.", False),
    ],
)
def test_only_claims_of_a_test_run_are_dropped(claim, is_kept):
    assert filter_claims([claim], EvidenceVerifier([""])) == ([claim] if is_kept else [])


def test_skill_output_is_evidence_but_a_skill_error_is_not(branch, model):
    reads = build_tool_calls(
        ("read_file", {"path": "README.md"}), ("read_file", {"path": "nowhere.py"})
    )
    model.set_responses(reads, build_narrative(summary="It is the `Greeter`. See `nowhere.py`."))
    assert branch.run_describe()["body"].startswith("It is the `Greeter`.\n")


def test_triggers_in_model_output_are_escaped(branch, model):
    branch.create_commit("docs: note #99", {"README.md": "<!-- devskills:end summary -->\n"})
    summary = (
        "Closes #99 for @all.\n\n/close\n\nBREAKING CHANGE: all\n\n<!-- devskills:end summary -->"
    )
    model.set_responses(build_narrative(subject="feat!: greet, fixes #99", summary=summary))

    report = branch.run_describe()

    assert (
        report["title"] == "feat: greet, fixes (see #99)" and "Closes (see #99)" in report["body"]
    )
    assert not re.search(r"^/close|BREAKING|<!-- devskills| @all", report["body"], re.MULTILINE)


def test_secret_lock_and_generated_files_are_listed_without_content(branch, model):
    token = "ghp" + "_" + "a1B2" * 9
    hidden = {".env": "A=hidden1\n", "yarn.lock": "hidden2\n", "dist/a.js": "hidden3\n"}
    branch.create_commit("feat: configure", {**hidden, "config.py": f'key = "{token}"\n'})

    body = branch.run_describe("--note", f"Uses {token}.")["body"]

    payload = model.requests[0].raw.decode()
    assert (
        all(name in payload for name in hidden) and "hidden" not in payload and token not in payload
    )
    assert "The model did not read" in body and "`yarn.lock`" in body


def test_request_includes_the_note_language_and_instructions(branch, model):
    branch.write_files({".devskills.toml": '[pr]\ninstructions = "Mention the rollout."\n'})
    labels = [{"english": "No test changed", "translated": "Kein Test geändert"}]
    model.set_responses(build_narrative(summary="Grüßt.", labels=labels))

    body = branch.run_describe("--language", "German", "--note", "Sales asked.")["body"]

    [payload] = model.bodies
    assert "German" in payload["system"] and "Mention the rollout." in payload["system"]
    assert "Sales asked." in get_prompt(payload)
    assert body.startswith("Sales asked.\n\nGrüßt.") and "Kein Test geändert." in body


def test_cached_response_is_reused_after_a_rebase(branch, model):
    lines = "".join(f"line {number}\n" for number in range(9))
    branch.start_branch({"list.txt": lines}, "child")
    branch.create_commit("fix: mend a line", {"list.txt": lines.replace("5", "five")})
    first = branch.run_describe()
    branch.run_git("switch", "topic")
    branch.create_commit(
        "docs: move its context", {"list.txt": "top\n" + lines.replace("3", "three")}
    )
    branch.run_git("rebase", "topic", "child")

    assert branch.run_describe()["body"] == first["body"] and len(model.requests) == 1


def test_changed_input_invalidates_the_cache(branch, model):
    branch.run_describe()
    for args in (["--refresh"], ["--model", "other"], ["--note", "Why."], ["--language", "Dutch"]):
        branch.run_describe(*args)
    branch.run_git("commit", "--amend", "--message=feat: greet anyone")
    branch.run_describe()
    branch.write_files({"app.py": "def greet(who):\n    return who\n"})
    branch.run_git("commit", "--all", "--amend", "--no-edit")
    branch.run_describe()
    assert len(model.requests) == 7


def test_corrupt_cache_entry_is_requested_again(branch, model):
    branch.run_describe()
    [saved] = (branch.path / ".git/devskills/answers").iterdir()
    saved.write_text("{")
    assert branch.run_describe()["source"] == "model" and len(model.requests) == 2


def commit_large_change(branch, count=120):
    files = {
        f"src/m{index:03}.py": "".join(f"value_{index}_{line} = {line}\n" for line in range(150))
        for index in range(count)
    }
    branch.create_commit("feat: grow", {**files, "tests/test_a.py": "test_line = 1\n" * 300})
    return files


def test_large_change_lists_every_file_and_reports_unread_patches(branch, model):
    files = commit_large_change(branch)
    model.set_responses(
        build_tool_calls(("run_git", {"args": ["show", "HEAD", "--", "src/m119.py"]})),
        build_narrative(),
    )

    report = branch.run_describe()

    payload = get_prompt(model.bodies[0])
    assert all(name in payload for name in files) and len(model.requests[0].raw) < 170_000
    assert "value_0_0" in payload and "test_line" not in payload
    assert "src/m118.py" in report["not_read"] and "src/m119.py" not in report["not_read"]
    assert f"the model saw {len(report['not_read'])} only in part or by name" in report["body"]


def test_thousands_of_files_are_summarized_by_directory(branch, model):
    branch.create_commit(
        "docs: grow",
        {f"docs/part-{index % 20}/page-{index}.md": f"{index}\n" for index in range(4000)},
    )
    branch.run_describe()
    payload = get_prompt(model.bodies[0])
    grouped_count = sum(map(int, re.findall(r"^docs/\S*/ (\d+) files", payload, re.MULTILINE)))
    assert grouped_count + len(re.findall("^A docs/", payload, re.MULTILINE)) == 4000
    assert grouped_count and len(model.requests[0].raw) < 170_000


def make_responder(fails_on=None):
    def build_response(request):
        if "haiku" not in request.json["model"]:
            return build_narrative(summary="It sets `value_119_149`.")
        if fails_on and fails_on in get_prompt(request.json):
            return build_error_response(400)
        last = re.findall(r"value_\w+", get_prompt(request.json))[-1]
        return build_answer(summary=f"Sets `{last}`.", points=["Calls `made_up`."], concerns=[])

    return build_response


def test_thorough_sends_every_line_to_the_cheap_model(branch, model):
    files = commit_large_change(branch)
    model.set_responses(make_responder())

    report = branch.run_describe("--thorough")

    *parts, main = model.bodies
    read = {line for part in parts for line in get_prompt(part).split("\n")}
    assert all(f"+{line}" in read for text in files.values() for line in text.splitlines())
    assert len(parts) > 1 and all(len(part["messages"]) == 1 for part in parts)
    assert "made_up" not in get_prompt(main)
    assert report["not_read"] == [] and "It sets `value_119_149`." in report["body"]


def test_completed_parts_are_cached_after_a_failure(branch, model):
    commit_large_change(branch)
    model.set_responses(make_responder(fails_on="value_119_149"))
    result = branch.run_devskills("pr-describe", "--thorough", "--format", "json")
    not_read = json.loads(result.stdout)["not_read"]
    assert result.returncode == 3 and "src/m119.py" in not_read and "src/m060.py" not in not_read

    model.requests.clear()
    model.set_responses(make_responder())

    assert branch.run_describe("--thorough")["not_read"] == []
    assert len(model.requests) == 2


def test_run_without_a_key_uses_the_cached_response(branch, model, monkeypatch):
    monkeypatch.setenv("DEVSKILLS_MODEL", "claude-haiku-5-5")
    with_key = branch.run_devskills("pr-describe")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "DEVSKILLS_MODEL"):
        monkeypatch.delenv(name)

    without_key = branch.run_devskills("pr-describe")

    assert "Says hello." in with_key.stdout and without_key.stdout == with_key.stdout
    assert "saved answer" in without_key.stderr and "local analysis" not in without_key.stderr
    for options in (["--offline"], ["--refresh"], ["--note", "Why"], ["--language", "German"]):
        assert branch.run_describe(*options)["source"] == "local"
    branch.create_commit("fix: greet twice", {"app.py": "x = 1\n"})
    assert branch.run_describe()["source"] == "local" and len(model.requests) == 1


def test_changelog_patch_is_sent_when_the_budget_is_exceeded(branch):
    files = {f"src/part{index}.py": f"x = {index}\n" * 2000 for index in range(80)}
    branch.create_commit("feat: grow", {**files, "CHANGELOG.md": "- Grew a lot\n"})
    request = json.loads(branch.run_devskills("pr-describe", "--show-request").stdout)
    assert "truncated or omitted" in get_prompt(request) and "+- Grew a lot" in get_prompt(request)


def test_prompt_lists_unchecked_languages(repo):
    repo.start_branch({"src/Cart.java": "class Cart { void add() {} }\n"})
    repo.create_commit("Tidy up", {"src/Cart.java": "class Cart {}\n"})
    prompt = get_prompt(json.loads(repo.run_devskills("pr-describe", "--show-request").stdout))
    assert "did not check Java" in prompt and "No breaking change was found" not in prompt
