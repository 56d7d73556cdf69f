"""A model response, its token usage and its cost, in types that do not import the SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# USD per million input tokens, and per million output tokens.
_PRICES = {
    "claude-sonnet-5-6": (2.0, 10.0),
    "claude-opus-5-6": (4.0, 20.0),
    "claude-fable-5-2": (8.0, 40.0),
    "claude-haiku-5-5": (0.1, 0.5),
    "claude-haiku-4-5": (1.0, 5.0),
}
_LONG_PROMPT_TOKENS = 100_000
_LONG_PROMPT_FACTORS = {"claude-haiku-5-5": 5}
_CACHE_WRITE_FACTOR = 1.25
_CACHE_READ_FACTOR = 0.1


@dataclass(frozen=True)
class Usage:
    """The token counts of one request."""

    model: str
    uncached_tokens: int
    cache_write_tokens: int
    cache_read_tokens: int
    output_tokens: int

    @property
    def input_tokens(self) -> int:
        return self.uncached_tokens + self.cache_write_tokens + self.cache_read_tokens

    @property
    def cost_usd(self) -> float | None:
        """The cost at list prices, or None if `model` has no known price."""
        if self.model not in _PRICES:
            return None
        input_price, output_price = _PRICES[self.model]
        billed_tokens = (
            self.uncached_tokens
            + self.cache_write_tokens * _CACHE_WRITE_FACTOR
            + self.cache_read_tokens * _CACHE_READ_FACTOR
        )
        cost = (billed_tokens * input_price + self.output_tokens * output_price) / 1_000_000
        is_long = self.input_tokens > _LONG_PROMPT_TOKENS
        return cost * _LONG_PROMPT_FACTORS.get(self.model, 1) if is_long else cost


type ToolCall = tuple[str, str, object]
"""The `tool_use` id, the skill name and the arguments."""


@dataclass(frozen=True)
class Response:
    message: Mapping[str, Any]
    """Must be sent back unchanged, because thinking blocks are signed."""
    stop_reason: str | None
    text: str
    tool_calls: Sequence[ToolCall]
    usage: Usage
