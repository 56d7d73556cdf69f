"""Reduce a log of any length to the lines that can explain a failure."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain

from devskills.text import compile_lazily

OMISSION_MARKER = "[...]"
# These only rank the lines of a log that is too long. Other unique lines rank last.
ERROR_PATTERN = compile_lazily(
    r"""(?:Error|Exception)\b|\b(?:error|fatal|panic)(?:\[\w+\]|\ [A-Z]+\d+)?:|panicked\ at
    |\b(?:ERROR|ERR|FATAL|CRITICAL|FAIL(?:ED|URE)?|Traceback|Killed)\b|\bERR_|\[error\]
    |\bE(?:NOENT|ACCES|PERM|ADDRINUSE|CONNREFUSED|NOSPC|MFILE|RESOLVE)\b
    |command\ not\ found|:\ not\ found|No\ such\ file|No\ space\ left|Segmentation\ fault
    |[Pp]ermission\ denied|[Cc]onnection\ refused|already\ in\ use|Cannot\ find\ module""",
    re.VERBOSE,
)
_POSSIBLE_ERROR = compile_lazily(
    r"\b(?:error|fail|fatal|not|no|cannot|can't|unable|missing|invalid|denied|refused|unknown"
    r"|unsupported|timed out|out of|too many|bad|conflict|incompatible)(?:ed|ure)?\b"
)
# Without its header, part of a private key would pass the masker.
_BASE64_LINE = compile_lazily(r"(?:^|\s)[A-Za-z0-9+/]{64,76}$")
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_CONTEXT_LINES = 12
_MAX_TEMPLATES = 200_000


class _Rank(IntEnum):
    QUOTED = 0
    ERROR = 1
    ERROR_CONTEXT = 2
    POSSIBLE_ERROR = 3
    POSSIBLE_ERROR_CONTEXT = 4
    UNIQUE = 5


def build_excerpt(lines: Iterable[str], max_characters: int, quotes: Sequence[str] = ()) -> str:
    """Return all of `lines` if they fit, else their start, their end and the errors between.

    Lines that contain one of `quotes` rank first. Memory is proportional to `max_characters`.
    """
    lines = iter(lines)
    buffered, size = [], 0
    for line in lines:
        buffered.append(line)
        if (size := size + len(line) + 1) > max_characters:
            break
    else:
        return "\n".join(buffered)
    selector = _LineSelector(max_characters, quotes)
    for index, line in enumerate(chain(buffered, lines)):
        selector.add_line(index, shorten_line(line, max_characters // 20))
    return "\n".join(selector.iter_lines())


def shorten_line(line: str, max_characters: int) -> str:
    """Keep both ends of a long `line`, and the text around the first error between them."""
    if len(line) <= max_characters:
        return line
    half = max_characters // 2
    middle = ""
    if match := ERROR_PATTERN.search(line, half, len(line) - half):
        middle = line[
            max(match.start() - half // 2, half) : min(match.end() + half, len(line) - half)
        ]
    return " ".join(filter(None, (line[:half], middle, line[-half:])))


class _LineSelector:
    """A fifth of the budget is for the start, and two fifths each for the middle and the end."""

    def __init__(self, max_characters: int, quotes: Sequence[str]) -> None:
        self._start_budget = max_characters // 5
        self._budget = max_characters * 2 // 5
        self._quotes = list(quotes)
        self._start: dict[int, str] = {}
        self._end: deque[tuple[int, str]] = deque()
        self._end_size = 0
        self._candidates: dict[_Rank, dict[int, str]] = {rank: {} for rank in _Rank}
        self._sizes = dict.fromkeys(_Rank, 0)
        self._templates: set[int] = set()
        self._previous: deque[tuple[int, str]] = deque(maxlen=_CONTEXT_LINES)
        self._context_ends = {_Rank.ERROR_CONTEXT: -1, _Rank.POSSIBLE_ERROR_CONTEXT: -1}

    def add_line(self, index: int, line: str) -> None:
        if self._start_budget > 0:
            self._start[index] = line
            self._start_budget -= len(line) + 1
            self._rank_line(line)
            return
        self._end.append((index, line))
        self._end_size += len(line) + 1
        while self._end_size > self._budget:
            self._end_size -= len(self._end.popleft()[1]) + 1
        if (rank := self._rank_line(line)) is not None:
            self._add_candidate(rank, index, line)
        if rank is not None and rank is not _Rank.UNIQUE:
            context = _Rank(max(rank + 1, _Rank.ERROR_CONTEXT))
            while self._previous:
                self._add_candidate(context, *self._previous.pop())
            self._context_ends[context] = index + _CONTEXT_LINES
        for context, last_index in self._context_ends.items():
            if index <= last_index:
                self._add_candidate(context, index, line)
        self._previous.append((index, line))

    def iter_lines(self) -> Iterator[str]:
        selected, budget = self._start | dict(self._end), self._budget
        for candidates in self._candidates.values():
            for index, line in candidates.items():
                size = len(line) + (1 if index - 1 in selected else len(OMISSION_MARKER) + 2)
                if index not in selected and size <= budget:
                    selected[index] = line
                    budget -= size
        for index in sorted(selected):
            if index and index - 1 not in selected:
                yield OMISSION_MARKER
            yield selected[index]

    def _rank_line(self, line: str) -> _Rank | None:
        """Return None for a line that differs from an earlier one only in its digits."""
        if self._quotes and any(quote in line for quote in self._quotes):
            self._quotes = [quote for quote in self._quotes if quote not in line]
            return _Rank.QUOTED
        if (template := hash(line.translate(_WITHOUT_DIGITS))) in self._templates:
            return None
        if len(self._templates) < _MAX_TEMPLATES:
            self._templates.add(template)
        if ERROR_PATTERN.search(line):
            return _Rank.ERROR
        return _Rank.POSSIBLE_ERROR if _POSSIBLE_ERROR.search(line.lower()) else _Rank.UNIQUE

    def _add_candidate(self, rank: _Rank, index: int, line: str) -> None:
        if self._sizes[rank] < self._budget and not _BASE64_LINE.search(line):
            self._candidates[rank][index] = line
            self._sizes[rank] += len(line) + 1
