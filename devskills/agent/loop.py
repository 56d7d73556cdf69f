"""The agent loop: send a request, run the model's tool calls, and validate its output."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from devskills.agent.budget import BYTES_PER_TOKEN, Budget
from devskills.agent.response import Response, ToolCall
from devskills.agent.task import (
    RequestConfig,
    Task,
    build_tool_set,
    has_pending_search,
    wrap_untrusted,
)
from devskills.concurrency import map_concurrently
from devskills.errors import ServiceError
from devskills.progress import ProgressReporter
from devskills.settings import Settings
from devskills.skills.definition import Schema, format_validation_errors
from devskills.skills.registry import Registry, SkillResult
from devskills.workspace import processes

type SendRequest = Callable[[Mapping[str, Any], float], Response]

_MAX_CALLS_PER_STEP = 16
_MAX_WORKERS = 4
_MAX_IDLE_STEPS = 2
_FINAL_ANSWER_PROMPT = (
    "This turn allows no more tool calls. Give your final answer now, from what you have."
)
_INTERRUPTED_TURN_PROMPT = "[The turn above was stopped before you answered.]"
_INTERRUPTED = SkillResult("error", "The user stopped the turn. This call may or may not have run.")
_TOO_MANY_CALLS = SkillResult("error", f"Not run: the limit is {_MAX_CALLS_PER_STEP} calls a step.")
_TOO_LARGE = SkillResult("error", "The result does not fit in the remaining tokens.")
_USABLE_STOP_REASONS = ("end_turn", "stop_sequence", "tool_use", "pause_turn")
_STOP_REASON_MESSAGES = {
    "max_tokens": "was truncated at the output limit",
    "model_context_window_exceeded": "was truncated because the context window is full",
    "schema_enforcement_failed": "did not match the schema",
    "refusal": "was a refusal",
    "tool_use": "is missing: the model kept calling skills",
    "pause_turn": "is missing: the last response was paused",
}


class UnusableAnswerError(ServiceError):
    """The API responded, but the conversation produced no usable output."""

    def __init__(self, model: str, problem: str) -> None:
        super().__init__(
            f"The answer of {model} {problem}.", hint="Try again, or try another --model."
        )


class Conversation:
    """An append-only message history that stays valid for the API however a turn ends."""

    def __init__(
        self,
        config: RequestConfig,
        registry: Registry,
        settings: Settings,
        progress: ProgressReporter,
    ) -> None:
        tools = build_tool_set(registry)
        instructions = f"{config.instructions}\n\n{tools.instructions}".rstrip()
        self._config = replace(config, instructions=instructions)
        self._registry = registry
        self._settings = settings
        self._progress = progress
        self._tools = tools.definitions
        self._messages: list[Mapping[str, Any]] = []
        empty_request = self._config.build_request([], tools.eager_definitions, settings)
        self._token_count = _estimate_tokens(empty_request)
        self.tool_outputs: list[tuple[ToolCall, str]] = []
        """The successful calls of all turns, each with the output that the model received."""

    @property
    def messages(self) -> Sequence[Mapping[str, Any]]:
        return self._messages

    def build_first_request(self, prompt: str) -> dict[str, Any]:
        return self._build_request([{"role": "user", "content": prompt}], self._create_turn(prompt))

    def run_turn(self, prompt: str, send: SendRequest) -> str:
        """Run one turn with a new budget, and return the text of the final response."""
        start_index, turn = len(self._messages), self._create_turn(prompt)
        if self._messages and self._messages[-1]["role"] == "user":
            prompt = f"{_INTERRUPTED_TURN_PROMPT}\n\n{prompt}"
        try:
            self._messages.append({"role": "user", "content": prompt})
            return self._run_steps(turn, send)
        except KeyboardInterrupt:
            processes.kill_all_processes()
            self._drop_incomplete_messages(start_index)
            raise
        except ServiceError:
            # Resending the turn would fail again, so it is kept only if it had side effects.
            if not turn.had_side_effects:
                del self._messages[start_index:]
            self._drop_incomplete_messages(start_index)
            raise
        finally:
            if len(self._messages) > start_index:
                self._token_count = turn.budget.next_request_tokens

    def _build_request(self, messages: Sequence[Mapping[str, Any]], turn: _Turn) -> dict[str, Any]:
        return self._config.build_request(messages, self._tools, self._settings, turn.is_last)

    def _create_turn(self, prompt: str) -> _Turn:
        budget = Budget(self._settings, self._token_count + _estimate_tokens(prompt))
        return _Turn(self._registry.copy_with_cache(), budget, self._progress)

    def _run_steps(self, turn: _Turn, send: SendRequest) -> str:
        model = self._config.model
        while True:
            turn.budget.check_token_limit()
            self._progress.show_progress(f"Asking {model}")
            request = self._build_request(self._messages, turn)
            response = self._send_and_record(send, request, turn.budget.deadline)
            turn.budget.record_usage(response.usage)
            reason = response.stop_reason
            if reason in ("end_turn", "stop_sequence", "tool_use") and not response.tool_calls:
                if not (self._config.output_type or response.text.strip()):
                    raise UnusableAnswerError(model, "is empty")
                self._messages.append(response.message)
                return response.text
            if turn.is_last or reason not in ("tool_use", "end_turn", "pause_turn"):
                problem = _STOP_REASON_MESSAGES.get(str(reason), f"is incomplete ({reason})")
                raise UnusableAnswerError(model, problem)
            self._append_tool_results(response, turn)

    def _send_and_record(
        self, send: SendRequest, request: Mapping[str, Any], deadline: float
    ) -> Response:
        with self._registry.audit_logger.record_model_request(self._config.model) as entry:
            response = send(request, deadline)
            entry.stop_reason, usage = str(response.stop_reason), response.usage
            entry.status = "ok" if response.stop_reason in _USABLE_STOP_REASONS else "error"
            entry.tokens_in, entry.tokens_out = usage.input_tokens, usage.output_tokens
            entry.tokens_cached = usage.cache_read_tokens
        return response

    def _append_tool_results(self, response: Response, turn: _Turn) -> None:
        results: list[SkillResult] = []
        try:
            for result in turn.run_calls(response.tool_calls):
                results.append(result)
        finally:  # the API requires a result for every call, even after Ctrl-C
            results += [_INTERRUPTED] * (len(response.tool_calls) - len(results))
            blocks = list(map(self._build_result_block, response.tool_calls, results, strict=True))
            if turn.is_last and not has_pending_search([*self._messages, response.message]):
                blocks.append({"type": "text", "text": _FINAL_ANSWER_PROMPT})
            # A paused response has no calls, and is sent back unchanged.
            self._messages.append(response.message)
            if blocks:
                self._messages.append({"role": "user", "content": blocks})

    def _build_result_block(self, call: ToolCall, result: SkillResult) -> dict[str, Any]:
        if result.status == "ok":
            self.tool_outputs.append((call, result.output))
        is_trusted = result in (_TOO_MANY_CALLS, _TOO_LARGE, _INTERRUPTED)
        return {
            "type": "tool_result",
            "tool_use_id": call[0],
            "content": result.output if is_trusted else wrap_untrusted(result.output),
            "is_error": result.status != "ok",
        }

    def _drop_incomplete_messages(self, start_index: int) -> None:
        """The API rejects a user prompt after a paused response or a pending tool search."""
        while len(self._messages) > start_index and (
            self._messages[-1]["role"] == "assistant" or has_pending_search(self._messages)
        ):
            self._messages.pop()


class _Turn:
    """Runs the tool calls of one turn, and sets `is_last` when no further step is allowed."""

    def __init__(self, registry: Registry, budget: Budget, progress: ProgressReporter) -> None:
        self.budget = budget
        self.is_last = budget.allows_only_one_request
        self.had_side_effects = False
        self._registry = registry
        self._progress = progress
        self._seen_calls: set[str] = set()
        self._idle_step_count = 0

    def run_calls(self, calls: Sequence[ToolCall]) -> Iterator[SkillResult]:
        previous_call_count = len(self._seen_calls)
        for result in self._run_in_order(calls[:_MAX_CALLS_PER_STEP]):
            yield result if self.budget.try_add_output(result.output) else _TOO_LARGE
        yield from [_TOO_MANY_CALLS] * (len(calls) - _MAX_CALLS_PER_STEP)
        self._idle_step_count += len(self._seen_calls) == previous_call_count
        is_idle = self._idle_step_count >= _MAX_IDLE_STEPS
        self.is_last = is_idle or self.budget.allows_only_one_request

    def _run_in_order(self, calls: Sequence[ToolCall]) -> Iterator[SkillResult]:
        """Run consecutive read-only calls concurrently, and every other call sequentially."""
        for is_read_only, group in itertools.groupby(
            calls, key=lambda call: self._registry.is_read_only_call(*call[1:])
        ):
            batch = list(group)
            self._seen_calls |= {json.dumps(call[1:], sort_keys=True) for call in batch}
            if is_read_only:
                yield from map_concurrently(self._run_call, batch, max_workers=_MAX_WORKERS)
                continue
            self.had_side_effects = True
            with self.budget.pause_deadline():
                # In this thread, so that Ctrl-C also interrupts a confirmation prompt.
                yield from map(self._run_call, batch)
            # After a write, a repeated read may give a new result.
            self._seen_calls = {f"stale {call}" for call in self._seen_calls}

    def _run_call(self, call: ToolCall) -> SkillResult:
        _, name, arguments = call
        self._progress.show_progress(f"{name} {json.dumps(arguments, ensure_ascii=False)}")
        return self._registry.call_skill(name, arguments)


def parse_output[Output: Schema](task: Task[Output], text: str) -> Output:
    try:
        return task.output_type.model_validate_json(text)
    except ValidationError as error:
        problem = f"does not match the output schema ({format_validation_errors(error)})"
        raise UnusableAnswerError(task.model, problem) from error


def _estimate_tokens(payload: object) -> int:
    return len(json.dumps(payload, ensure_ascii=False)) // BYTES_PER_TOKEN
