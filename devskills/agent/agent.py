"""Running a task with the model, and loading the SDK only when a request is certain."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from devskills.agent.credentials import Credential
from devskills.agent.evidence import EvidenceVerifier
from devskills.agent.loop import Conversation, parse_output
from devskills.agent.response import Response, ToolCall, Usage
from devskills.agent.task import Task, wrap_untrusted
from devskills.concurrency import run_in_background
from devskills.errors import ServiceError
from devskills.progress import ProgressReporter
from devskills.settings import Settings
from devskills.skills.definition import Schema
from devskills.skills.registry import Registry
from devskills.text import format_count
lazy from devskills.agent.client import ModelClient


def enable_lazy_sdk_imports() -> None:
    """Make the SDK's imports lazy, so that a request loads only the modules that it uses.

    The import mode is global to the process and must stay on, so only `cli/` may call this.
    """
    # The filter also governs explicit `lazy` imports, so it has to accept those of devskills.
    sys.set_lazy_imports_filter(
        lambda importer, *_: (importer or "").partition(".")[0] in ("anthropic", "devskills")
    )
    sys.set_lazy_imports("all")


@dataclass(frozen=True)
class AgentResult[Output: Schema]:
    output: Output
    """Without the claims that verification dropped."""
    tool_outputs: Sequence[tuple[ToolCall, str]]


class Agent:
    def __init__(
        self,
        settings: Settings,
        credential: Credential,
        registry: Registry,
        progress: ProgressReporter,
        before_sdk_import: Callable[[], None] = lambda: None,
    ) -> None:
        self.settings = settings
        self.usage: list[Usage] = []
        self.failures: list[ServiceError] = []
        self._credential = credential
        self._registry = registry
        self._progress = progress
        self._before_sdk_import = before_sdk_import
        self._client: Future[ModelClient] | None = None

    def start_client(self) -> Future[ModelClient]:
        """Import the SDK in a background thread. Call this as soon as a request is certain."""
        if not self._client:
            self._before_sdk_import()
            self._client = run_in_background(
                lambda: ModelClient(self.settings, self._credential, self._progress)
            )
        return self._client

    def run_task[Output: Schema](
        self, task: Task[Output], verify_output: Callable[[Output, EvidenceVerifier], Output]
    ) -> AgentResult[Output] | None:
        """Return the verified output, or None after appending the error to `failures`."""
        try:
            self._progress.show_progress(f"Asking {task.model}")
            self.start_client().result()
            registry = self._registry.copy_with_skills(task.skills)
            conversation = Conversation(
                task.request_config, registry, self.settings, self._progress
            )
            text = conversation.run_turn(wrap_untrusted(task.evidence), self.send_request)
            output = parse_output(task, text)
        except ServiceError as failure:
            self.failures.append(failure)
            return None
        tool_outputs = conversation.tool_outputs
        verifier = EvidenceVerifier([task.evidence, *(text for _, text in tool_outputs)])
        output = verify_output(output, verifier)
        if claims := verifier.dropped_claims:
            examples = ", ".join(f"`{claim[:60]}`" for claim in claims[:3])
            self._progress.show_notice(
                f"Dropped {format_count(len(claims), 'claim')} by the model that the "
                f"evidence does not support: {examples}."
            )
        return AgentResult(output, tool_outputs)

    def send_request(self, request: Mapping[str, Any], deadline: float) -> Response:
        response = self.start_client().result().send_request(request, deadline)
        self.usage.append(response.usage)
        return response
