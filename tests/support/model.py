"""A fake Messages API server. Only its responses are scripted: the SDK is the real one."""

import itertools
import json

from devskills.agent.agent import Agent
from devskills.agent.credentials import find_credential
from devskills.agent.loop import Conversation
from devskills.agent.task import RequestConfig
from devskills.cli.terminal import Terminal
from tests.support.servers import Reply, Server

KEY = "loopback-key-0001"
_ids = itertools.count(1)


class ModelServer(Server):
    """Responds with each of `steps` in order, and repeats the last. A step may be a function."""

    def __init__(self):
        super().__init__()
        self.steps = [build_narrative()]

    def set_responses(self, *steps):
        self.steps = list(steps)

    @property
    def bodies(self):
        return [request.json for request in self.requests if request.method == "POST"]

    def build_reply(self, request):
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        return step(request) if callable(step) else step


def start_chat(registry, settings):
    """Return a function that runs one plain text turn of a new conversation."""
    agent = Agent(settings, find_credential(settings), registry, Terminal())
    agent.start_client().result()
    conversation = Conversation(
        RequestConfig(settings.model, "Help."), registry, settings, Terminal()
    )
    return lambda prompt: conversation.run_turn(prompt, agent.send_request)


def build_message(*blocks, stop_reason="end_turn", tokens_in=1000):
    return Reply(
        {
            "id": f"msg_{next(_ids)}",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-5-6",
            "content": list(blocks),
            "stop_reason": stop_reason,
            "usage": {"input_tokens": tokens_in, "output_tokens": 100},
        }
    )


def build_answer(**fields):
    return build_message(build_thinking_block(), build_text_block(json.dumps(fields)))


def build_narrative(**fields):
    lists = ("changes", "impact", "review_notes", "how_to_test", "labels")
    defaults = {"type": "feat", "scope": "", "subject": "greet people", "summary": "Says hello."}
    return build_answer(**{**defaults, **{name: [] for name in lists}, **fields})


def build_tool_calls(*pairs, tokens_in=1000):
    blocks = (
        {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": arguments}
        for name, arguments in pairs
    )
    return build_message(
        build_thinking_block(), *blocks, stop_reason="tool_use", tokens_in=tokens_in
    )


def build_text_block(text):
    return {"type": "text", "text": text}


def build_thinking_block():
    return {"type": "thinking", "thinking": "", "signature": f"signed-{next(_ids)}"}


def build_error_response(status, error_message="scripted", **headers):
    body = {"type": "error", "error": {"type": "api_error", "message": error_message}}
    return Reply(body, status, {name.replace("_", "-"): value for name, value in headers.items()})
