import pytest

from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.definition import Effect, Schema, skill
from devskills.skills.registry import MAX_OUTPUT_BYTES, Registry, SkillResult
from devskills.workspace.root import Workspace
from tests.workspace.fake_secrets import generate_github_token


class TextArgs(Schema):
    text: str


@skill(Effect.READ)
def echo_text(workspace: Workspace, args: TextArgs) -> str:
    """Say it
    again."""
    return args.text


@skill(Effect.READ)
def raise_error(workspace: Workspace, args: TextArgs) -> str:
    """Fail."""
    raise RuntimeError(args.text)


@pytest.fixture
def registry(tmp_path):
    return Registry(Workspace(tmp_path), [echo_text, raise_error, *BUILTIN_SKILLS])


def test_decorator_derives_name_description_and_schema():
    assert echo_text.build_definition() == {
        "name": "echo_text",
        "description": "Say it again.",
        "input_schema": {
            "type": "object",
            "properties": {"text": {"type": "string"}},
            "required": ["text"],
            "additionalProperties": False,
        },
    }


def test_only_write_file_has_side_effects(registry):
    assert [name for name in registry.skills if not registry.is_read_only_call(name)] == [
        "write_file"
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("ecko", {}, "Use one of: echo_text"),
        ("echo_text", {}, "text: Field required"),
        ("echo_text", ["text"], "It takes an object with: text"),
        ("run_git", {"args": "log -3"}, "args: Input should be a valid list"),
        ("run_command", {"argv": []}, "at least 1 item"),
        ("write_file", {"path": "a", "content": "", "yes": True}, "yes: Extra inputs"),
    ],
)
def test_invalid_call_reports_expected_arguments(registry, name, arguments, expected):
    result = registry.call_skill(name, arguments)
    assert result.status == "error"
    assert expected in result.output


def test_results_and_errors_are_cleaned_and_masked(registry):
    arguments = {"text": f"  \x1b[31m{generate_github_token()}\r\n"}
    assert registry.call_skill("echo_text", arguments) == SkillResult("ok", "  [masked]\n")
    assert registry.call_skill("raise_error", arguments) == SkillResult(
        "error", "raise_error failed: RuntimeError:   [masked]\n"
    )


def test_output_is_truncated_and_never_empty(registry):
    output, note = registry.call_skill("echo_text", {"text": "é" * MAX_OUTPUT_BYTES}).output.split(
        "\n"
    )
    assert len(output.encode()) == MAX_OUTPUT_BYTES
    assert "ask for a smaller part" in note
    assert registry.call_skill("echo_text", {"text": ""}).output == "[no output]"
