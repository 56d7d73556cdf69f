"""Parser for go.mod and go.work."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Directive(NamedTuple):
    line: int
    words: list[str]
    """The verb, then its arguments. Inside a block, the verb is the block's."""
    is_indirect: bool


def parse_go_mod(text: str) -> Iterator[Directive]:
    """Yield every directive, without validating its verb or its argument count."""
    block: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        code, _, comment = line.partition("//")
        words = [word.strip('"`') for word in re.findall(r'"[^"]*"|[()]|[^\s()]+', code)]
        if words[-1:] in (["("], [")"]):
            block = words[:-1] if words[-1] == "(" else []
        elif words:
            yield Directive(number, block + words, comment.strip().startswith("indirect"))
