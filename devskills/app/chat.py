"""Answering free-form questions about a repository with the agent loop."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from devskills.agent.agent import Agent
from devskills.agent.citations import Citation, CitationVerifier
from devskills.agent.credentials import Credential, find_credential, format_missing_key_hint
from devskills.agent.loop import Conversation
from devskills.agent.task import RequestConfig, wrap_untrusted
from devskills.concurrency import map_concurrently
from devskills.diagnose.excerpts import build_excerpt
from devskills.errors import InputError
from devskills.pipeline import Context, Request
from devskills.progress import ProgressReporter
from devskills.settings import Settings
from devskills.skills.registry import Registry
from devskills.workspace.root import Workspace

_INSTRUCTIONS = """\
You answer a developer's questions about the repository that your tools work on, and their machine.

Look before you answer, making independent calls together. The tools that analyse a branch, a \
release, the machine or an API give exact facts, so start with them when they fit. Say what you \
did not check. You cannot run tests unless a tool does it.

Cite what each claim rests on as `path:line` or `path:first-last`, with the path from the \
repository's root. Cite only lines that you were shown: code checks each one, and marks the rest.

Change something only when asked to. If the user declines a change, do not try it another way.

Your text goes to a terminal as it is. Give the answer first and keep it short, in plain \
paragraphs or `-` lists, with backticks around code, and no headings, tables or emphasis."""

MAX_CONTEXT_LENGTH = 100_000
_MAX_QUERY_LINES = 100
_MAX_QUERY_LINE_LENGTH = 200
_GIT_QUERIES = (
    ("status", "--short", "--branch"),
    ("log", "-5", "--date=short", "--format=%h %ad%d %s"),
    ("ls-tree", "--name-only", "HEAD"),
)
_OFFLINE_COMMANDS_HINT = (
    "These work without one: pr-describe, release-summary, diagnose, api-check, `skills run` "
    "and mcp."
)


@dataclass(frozen=True)
class Answer:
    text: str
    citations: Sequence[Citation]


class Chat:
    """A conversation with history. It remains usable after an error or Ctrl-C."""

    def __init__(
        self, agent: Agent, registry: Registry, reporter: ProgressReporter, directory: Path
    ) -> None:
        self._agent = agent
        self._registry = registry
        self._directory = directory
        self._conversation = _create_conversation(registry, agent.settings, reporter)

    def ask(self, question: str, context: str = "") -> Answer:
        """`context` is data, such as a log. It is marked as untrusted for the model."""
        workspace, conversation = self._registry.workspace, self._conversation
        message = _build_message(workspace, question, context)
        client_future = self._agent.start_client()
        if not conversation.messages:
            message = _prepend_overview(message, self._registry, self._directory)
        client_future.result()  # the SDK's import must not count towards the turn's timeout
        response_text = conversation.run_turn(message, self._agent.send_request)
        verifier = CitationVerifier(workspace.root, conversation.messages)
        return Answer(*verifier.verify_citations(workspace.presentable(response_text).strip()))


def require_credential(context: Context) -> Credential:
    """Raise `InputError` if `offline` is set or there is no API key."""
    if context.settings.offline:
        hint = f"`devskills status` shows where it is set. {_OFFLINE_COMMANDS_HINT}"
        raise InputError("A question needs a model, and `offline` is set.", hint=hint)
    if not (credential := find_credential(context.settings)):
        hint = f"{format_missing_key_hint(context.workspace)} {_OFFLINE_COMMANDS_HINT}"
        raise InputError("A question needs an API key, and there is none.", hint=hint)
    return credential


def build_first_request(context: Context, registry: Registry, question: str, data: str) -> Request:
    """Return the request that `Chat.ask(question, data)` would send first."""
    message = _build_message(context.workspace, question, data)
    conversation = _create_conversation(registry, context.settings, context.reporter)
    return conversation.build_first_request(_prepend_overview(message, registry, context.directory))


def _create_conversation(
    registry: Registry, settings: Settings, reporter: ProgressReporter
) -> Conversation:
    return Conversation(RequestConfig(settings.model, _INSTRUCTIONS), registry, settings, reporter)


def _build_message(workspace: Workspace, question: str, data: str) -> str:
    """`data` is masked before it is truncated, because a truncated secret matches no rule."""
    workspace.refresh_secrets()
    if not (question := workspace.presentable(question).strip()):
        raise InputError("The question is empty.", hint="Put it in quotes after `devskills ask`.")
    lines = workspace.presentable(data).strip("\n").split("\n")
    excerpt = build_excerpt(lines, MAX_CONTEXT_LENGTH)
    return f"{wrap_untrusted(excerpt)}\n\n{question}" if excerpt else question


def _prepend_overview(message: str, registry: Registry, directory: Path) -> str:
    """Add the date, the directory and git's state, which saves the model one request."""
    root, directory = registry.workspace.root, directory.resolve()
    location = root.name
    if directory != root:
        location += f", in its folder {directory.relative_to(root).as_posix()}"
    header = f"On {date.today()}, on {platform.system()}, the user is in {location}."

    def run_query(args: tuple[str, ...]) -> str:
        # As a skill call, it is subject to the user's permissions and recorded in the audit log.
        result = registry.call_skill("run_git", {"args": args})
        lines = [line[:_MAX_QUERY_LINE_LENGTH] for line in result.output.split("\n")]
        if len(lines) > _MAX_QUERY_LINES:
            lines[_MAX_QUERY_LINES:] = [f"[and {len(lines) - _MAX_QUERY_LINES:,} more]"]
        return "\n".join([f"$ git {' '.join(args)}", *lines]) if result.status == "ok" else ""

    parts = [registry.workspace.presentable(header)]
    if "run_git" in registry.skills and registry.is_read_only_call("run_git"):
        parts += filter(None, map_concurrently(run_query, _GIT_QUERIES, max_workers=3))
    return f"{wrap_untrusted('\n\n'.join(parts))}\n\n{message}"
