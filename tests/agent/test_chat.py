import time

import pytest

from devskills.app.registry import build_registry
from devskills.errors import ServiceError
from devskills.settings import Settings
from devskills.workspace.root import Workspace
from tests.support.model import (
    build_error_response,
    build_message,
    build_text_block,
    build_thinking_block,
    build_tool_calls,
    start_chat,
)

README = ("read_file", {"path": "README.md"})
WRITE = ("write_file", {"path": "a.txt", "content": "a\n"})


def build_text_response(content):
    return build_message(build_thinking_block(), build_text_block(content))


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.fixture
def start_conversation(branch, model):
    def start_conversation(*steps, confirm=None, **limits):
        model.set_responses(*steps)
        settings = Settings(base_url=model.url, **limits)
        registry = build_registry(Workspace(branch.path), settings, confirm=confirm)
        return start_chat(registry, settings)

    return start_conversation


def test_later_turn_resends_earlier_messages_unchanged(start_conversation, model):
    run_turn = start_conversation(
        build_tool_calls(README), build_text_response("A greeter."), build_text_response("Yes.")
    )

    assert run_turn("What is it?") == "A greeter."
    assert run_turn("Sure?") == "Yes."

    first, second, third = model.bodies
    assert third["messages"][:3] == second["messages"]
    assert third["messages"][3]["content"][1] == build_text_block("A greeter.")
    assert "format" not in first["output_config"]


def test_each_turn_has_new_budget_and_read_cache(start_conversation, model, branch):
    run_turn = start_conversation(
        build_tool_calls(README),
        build_text_response("One."),
        build_tool_calls(README),
        build_text_response("Two."),
        max_steps=2,
    )
    run_turn("Read it.")
    branch.write_files({"README.md": "Edited\n"})

    assert run_turn("Again.") == "Two."

    assert ["tool_choice" in body for body in model.bodies] == [False, True, False, True]
    assert "Edited" in model.bodies[-1]["messages"][-1]["content"][0]["content"]


def test_interrupt_at_confirmation_leaves_result_for_every_call(start_conversation, model):
    response = build_tool_calls(README, WRITE, ("list_files", {}))
    run_turn = start_conversation(response, build_text_response("Fine."), confirm=raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_turn("Write it.")

    assert run_turn("Never mind.") == "Fine."

    *_, results, question = model.bodies[1]["messages"]
    assert [(item["tool_use_id"], item["is_error"]) for item in results["content"]] == [
        (block["id"], block["name"] != "read_file") for block in response.body["content"][1:]
    ]
    assert "was stopped" in question["content"]


@pytest.mark.parametrize(
    "final_response",
    [build_error_response(400), build_message(stop_reason="refusal"), build_message()],
)
@pytest.mark.parametrize(("call", "kept_count"), [(README, 0), (WRITE, 3)])
def test_failed_turn_is_dropped_unless_it_had_side_effects(
    start_conversation, model, final_response, call, kept_count
):
    run_turn = start_conversation(
        build_tool_calls(call),
        final_response,
        build_text_response("Fine."),
        confirm=lambda *_: True,
    )
    with pytest.raises(ServiceError):
        run_turn("First.")

    assert run_turn("Second.") == "Fine."
    assert len(model.bodies[-1]["messages"]) == kept_count + 1


def add_pending_search(call):
    search = {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_regex", "input": {}}
    reply = build_tool_calls(call)
    reply.body["content"].append(search)
    return reply


def test_only_tool_results_follow_pending_search(start_conversation, model):
    start_conversation(add_pending_search(README), build_text_response("Done."), max_steps=2)(
        "Read it."
    )
    last = model.bodies[1]
    assert [block["type"] for block in last["messages"][-1]["content"]] == ["tool_result"]
    assert last["tool_choice"] == {"type": "none"}


def test_interrupt_drops_step_with_pending_search(start_conversation, model):
    run_turn = start_conversation(
        add_pending_search(WRITE), build_text_response("Fine."), confirm=raise_interrupt
    )
    with pytest.raises(KeyboardInterrupt):
        run_turn("Write it.")
    run_turn("Never mind.")
    assert [item["role"] for item in model.bodies[1]["messages"]] == ["user", "user"]


def test_confirmation_time_is_excluded_from_timeout(start_conversation, model):
    run_turn = start_conversation(
        build_tool_calls(WRITE),
        build_text_response("Done."),
        confirm=lambda *_: time.sleep(1.1),
        timeout=1,
    )
    assert run_turn("Write it.") == "Done."
