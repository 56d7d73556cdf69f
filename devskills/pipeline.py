"""The pipeline that every analysis command runs: analyze, review, verify, build the result, redact.

The CLI, the pre-push hook, the GitHub Action, MCP and the Python API all call `run_pipeline`.
"""

from __future__ import annotations  # else a field's annotation resolves its lazy import

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, overload

from devskills.errors import ServiceError
from devskills.progress import ProgressReporter
from devskills.settings import Settings, load_configuration
from devskills.settings.loading import Configuration
from devskills.workspace.git.history import History
from devskills.workspace.paths import find_root
from devskills.workspace.root import Workspace
lazy from devskills.agent.agent import Agent, AgentResult
lazy from devskills.agent.credentials import Credential, find_credential, format_missing_key_hint
lazy from devskills.agent.evidence import EvidenceVerifier
lazy from devskills.agent.loop import Conversation
lazy from devskills.agent.response import Usage
lazy from devskills.agent.task import Task, wrap_untrusted
lazy from devskills.skills.builtin import READ_SKILLS, REPOSITORY_READ_SKILLS
lazy from devskills.skills.definition import Schema
lazy from devskills.skills.registry import Confirm, Registry

type Redact = Callable[[str], str]
type OptionalConfirm = Confirm | None  # `dataclass` looks up the first name of an annotation
type Request = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Context:
    """The repository, the settings and the callbacks of one run."""

    workspace: Workspace
    history: History
    configuration: Configuration
    reporter: ProgressReporter
    directory: Path
    """The working directory, against which the user's relative paths are resolved."""
    command_name: str = "python"
    """Identifies the run in the audit log."""
    confirm: OptionalConfirm = None
    refresh: bool = False
    """Whether to ignore cached reviews and saved edits."""
    before_sdk_import: Callable[[], None] = lambda: None

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    def create_agent(self, credential: Credential, registry: Registry) -> Agent:
        return Agent(self.settings, credential, registry, self.reporter, self.before_sdk_import)


def load_context(
    directory: Path,
    reporter: ProgressReporter,
    overrides: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Context:
    """Open the repository that contains `directory`. `overrides` are settings by dotted key."""
    root = find_root(directory)
    configuration = load_configuration(root, overrides)
    workspace = Workspace(root, configuration.settings.secret_paths)
    return Context(
        workspace=workspace,
        history=History(workspace.git),
        configuration=configuration,
        reporter=reporter,
        directory=directory,
        **fields,
    )


class NoticeBuffer(list[str]):
    """A `ProgressReporter` that collects notices and discards progress messages."""

    def show_notice(self, text: str) -> None:
        self.append(text)

    def show_progress(self, activity: str) -> None:
        pass


class ReviewTask[Output: Schema, Review](NamedTuple):
    task: Task[Output]
    verify_output: Callable[[Output, EvidenceVerifier], Output]
    """Removes the claims that the evidence does not support."""
    build_review: Callable[[AgentResult[Output]], Review]


class CacheEntry[Review](NamedTuple):
    """Accessors for the cached review of one set of facts. The defaults cache nothing."""

    load: Callable[[], Review | None] = lambda: None
    save: Callable[[Review], None] = lambda _: None
    load_newest: Callable[[], Review | None] = lambda: None
    """Ignores the model settings, which a run without an API key may not have."""
    lock: Callable[[], AbstractContextManager[object]] = nullcontext
    """Held from `load` to `save`, so that concurrent processes send one request."""


class Command[Facts, Review, Result](Protocol):
    """The steps that differ between commands. An instance holds the command's options."""

    inspects_host: bool = False
    """Whether the model also gets the skills that query the host's toolchains."""

    def analyze(self, context: Context, resources: ExitStack) -> Facts:
        """Run the local analysis. `resources` is closed after the result has been built."""

    def needs_review(self, facts: Facts) -> bool: ...

    def get_cache_entry(self, context: Context, facts: Facts) -> CacheEntry[Review]:
        return CacheEntry()

    def build_task(
        self, context: Context, facts: Facts, agent: Agent | None
    ) -> ReviewTask[Any, Review]:
        """`agent` can run preliminary tasks. It is None if the request is only shown."""

    def build_result(self, context: Context, facts: Facts, review: Review | None) -> Result:
        """`review` is None if the model was not called, or failed."""

    def redact_result(self, result: Result, redact: Redact) -> Result: ...


class Outcome[Result](NamedTuple):
    result: Result
    usage: Sequence[Usage] = ()
    """One item per model response."""
    failures: Sequence[ServiceError] = ()
    """The model errors, after which `result` falls back to the local analysis."""


@overload
def run_pipeline[Result](
    command: Command[Any, Any, Result], context: Context, *, offline: bool = False
) -> Outcome[Result]: ...
@overload
def run_pipeline[Result](
    command: Command[Any, Any, Result], context: Context, *, show_request: bool
) -> Outcome[Result] | Request: ...
def run_pipeline[Facts, Review, Result](
    command: Command[Facts, Review, Result],
    context: Context,
    *,
    offline: bool = False,
    show_request: bool = False,
) -> Outcome[Result] | Request:
    """Run `command`. With `show_request`, return the first model request without sending it.

    `offline`, like the setting of that name, skips the review.
    """
    with ExitStack() as resources:
        facts = command.analyze(context, resources)
        if show_request:
            return _build_request(command, context, facts)
        review, agent = None, None
        if command.needs_review(facts) and not (offline or context.settings.offline):
            cache = command.get_cache_entry(context, facts)
            if credential := find_credential(context.settings):
                agent = context.create_agent(credential, _build_registry(command, context))
                review = _request_review(command, context, facts, cache, agent)
            else:
                review = _load_review_without_key(context, cache)
        result = command.build_result(context, facts, review)
    result = command.redact_result(result, context.workspace.presentable)
    return Outcome(result, agent.usage, agent.failures) if agent else Outcome(result)


def _request_review[Facts, Review](
    command: Command[Facts, Review, Any],
    context: Context,
    facts: Facts,
    cache: CacheEntry[Review],
    agent: Agent,
) -> Review | None:
    with cache.lock():
        if not context.refresh and (review := cache.load()):
            return review
        agent.start_client()  # imports the SDK while the task is built
        review_task = command.build_task(context, facts, agent)
        if not (agent_result := agent.run_task(review_task.task, review_task.verify_output)):
            return None
        review = review_task.build_review(agent_result)
        if not agent.failures:  # after a preliminary task failed, the next run must retry it
            cache.save(review)
        return review


def _load_review_without_key[Review](context: Context, cache: CacheEntry[Review]) -> Review | None:
    if not context.refresh and (review := cache.load_newest()):
        context.reporter.show_notice("No API key, so this uses the model's saved answer.")
        return review
    hint = format_missing_key_hint(context.workspace)
    context.reporter.show_notice(f"No API key, so this is the local analysis alone. {hint}")
    return None


def _build_request[Facts](
    command: Command[Facts, Any, Any], context: Context, facts: Facts
) -> Request:
    task = command.build_task(context, facts, None).task
    registry = _build_registry(command, context).copy_with_skills(task.skills)
    conversation = Conversation(task.request_config, registry, context.settings, context.reporter)
    return conversation.build_first_request(wrap_untrusted(task.evidence))


def _build_registry(command: Command[Any, Any, Any], context: Context) -> Registry:
    return Registry(
        context.workspace,
        READ_SKILLS if command.inspects_host else REPOSITORY_READ_SKILLS,
        context.confirm,
        settings=context.settings.skills,
        command=context.command_name,
    )
