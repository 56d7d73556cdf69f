import pytest

from devskills.skills.registry import MAX_OUTPUT_BYTES
from tests.workspace.fake_secrets import generate_github_token


def build_git_step(*args, save_as=""):
    return {"skill": "run_git", "args": {"args": list(args)}, "save_as": save_as}


def build_write_step(path, content="x"):
    return {"skill": "write_file", "args": {"path": path, "content": content}}


def test_step_uses_saved_output(branch, call_skill):
    steps = [
        build_git_step("merge-base", "main", "HEAD", save_as="base"),
        build_git_step("diff", "{{base}}..HEAD"),
    ]
    output = call_skill("run_steps", steps=steps)
    assert output.startswith(
        f"[step 1: run_git: ok]\n{branch.run_git('rev-parse', 'main')}\n\n[step 2"
    )
    assert '+def greet(name=""):' in output


def test_output_lines_become_list_items(branch, call_skill):
    branch.create_commit(
        "docs: add notes", {"a b.md": "one\n", "c.md": "two\n", "d.txt": "three\n"}
    )
    list_step = {"skill": "list_files", "args": {"pattern": "*.md"}, "save_as": "pages"}
    output = call_skill("run_steps", steps=[list_step, build_git_step("show", "--", "{{pages}}")])
    assert "+one" in output and "+two" in output and "+three" not in output


def test_stops_at_first_failure_and_reports_completed_steps(branch, call_skill):
    steps = [build_write_step("a"), build_git_step("push"), build_write_step("b")]
    output = call_skill("run_steps", "denied", confirm=lambda *_: True, steps=steps)
    assert "Wrote 1 byte to a" in output and output.endswith("[stopped at step 2 of 3]")
    assert (branch.path / "a").exists() and not (branch.path / "b").exists()


@pytest.mark.parametrize("injected", ["--output=stolen", "../outside", "HEAD:.env"])
def test_substituted_output_is_checked_by_guards(branch, call_skill, injected):
    branch.create_commit("chore: plant", {"note": injected, ".env": "A=b\n"})
    steps = [build_git_step("show", "HEAD:note", save_as="it"), build_git_step("show", "{{it}}")]
    assert "[step 2: run_git: denied]" in call_skill("run_steps", "denied", steps=steps)


def test_confirmation_previews_substituted_arguments(branch, call_skill):
    confirmations = []
    steps = [
        build_git_step("branch", "--show-current", save_as="b"),
        build_write_step("a", "{{b}} {{ jinja }}\n"),
    ]
    call_skill(
        "run_steps",
        "denied",
        confirm=lambda *arguments: confirmations.append(arguments),
        steps=steps,
    )
    [(name, preview)] = confirmations
    assert name == "write_file" and "+topic {{ jinja }}" in preview


@pytest.mark.parametrize(
    "first",
    [
        build_git_step("grep", "nowhere"),
        build_git_step("diff"),
        build_git_step("show", "HEAD:token.txt"),
        {"skill": "list_files", "args": {"pattern": "*.none"}},
        {"skill": "read_file", "args": {"path": "app.py", "max_lines": 1}},
    ],
)
def test_empty_truncated_or_masked_output_is_not_substituted(branch, call_skill, first):
    branch.create_commit("chore: leak", {"token.txt": generate_github_token()})
    steps = [{**first, "save_as": "it"}, build_write_step("a", "{{it}}")]
    assert "Not run" in call_skill("run_steps", "error", confirm=lambda *_: True, steps=steps)
    assert not (branch.path / "a").exists()


@pytest.mark.parametrize(
    ("later_steps", "expected"),
    [
        ([build_git_step("show", "{{x}}", save_as="x")], "step 2 uses x before it is saved"),
        ([{"skill": "run_steps"}], "itself a chain"),
        ([build_git_step("status")] * 8, "at most 8"),
        (
            [build_git_step("status", save_as="x"), build_write_step("b", "{{x}}" * 51)],
            "more than 50 times",
        ),
    ],
)
def test_invalid_chain_runs_no_step(branch, call_skill, later_steps, expected):
    steps = [build_write_step("a"), *later_steps]
    assert expected in call_skill("run_steps", "error", confirm=lambda *_: True, steps=steps)
    assert not (branch.path / "a").exists()


def test_long_outputs_are_truncated_to_keep_last_step(repo, call_skill):
    repo.write_files({"big.txt": ("é" * 60 + "\n") * 400})
    big = {"skill": "read_file", "args": {"path": "big.txt"}}
    output = call_skill("run_steps", "denied", steps=[big, big, big, build_git_step("push")])
    assert len(output.encode()) <= MAX_OUTPUT_BYTES and "`git push` is not allowed" in output
    assert output.count("the step ran whole") == 3
