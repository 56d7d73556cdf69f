"""Generating a short string that matches a regular expression. The caller validates it."""

import re
import warnings
from re import _parser  # type: ignore[attr-defined]
from typing import Any

_MAX_LENGTH = 2000
_CANDIDATES = "a1A_-. /:@"
_CHARACTER_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def generate_match(pattern: str, repeat_count: int = 0, variant: int = 0) -> str:
    """`repeat_count` is the preferred count for quantifiers; `variant` selects the characters."""
    portable = re.sub(r"\(\?<(?=\w)", "(?P<", re.sub(r"\\p\{L\w*\}", "a", pattern))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _MatchGenerator(repeat_count, variant).generate_sequence(_parser.parse(portable))
    except re.error, RecursionError, OverflowError:
        return ""


class _MatchGenerator:
    def __init__(self, repeat_count: int, variant: int) -> None:
        self._repeat_count = repeat_count
        self._variant = variant
        self._step_count = 0

    def generate_sequence(self, parts: Any) -> str:
        self._step_count += 1
        if self._step_count > _MAX_LENGTH:
            raise OverflowError
        return "".join(self._generate_node(str(opcode), argument) for opcode, argument in parts)

    def _generate_node(self, opcode: str, argument: Any) -> str:
        match opcode:
            case "LITERAL":
                return chr(argument)
            case "ANY":
                return self._choose_character([("RANGE", (ord("a"), ord("z")))])
            case "NOT_LITERAL":
                return "b" if chr(argument) == "a" else "a"
            case "IN":
                return self._choose_character([(str(name), value) for name, value in argument])
            case "BRANCH":
                return self.generate_sequence(argument[1][0])
            case "SUBPATTERN":
                return self.generate_sequence(argument[-1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                minimum, maximum, inner = argument
                count = min(maximum, max(minimum, self._repeat_count))
                return "".join(self.generate_sequence(inner) for _ in range(count))
        return ""

    def _choose_character(self, members: list[tuple[str, Any]]) -> str:
        ranges = [value for name, value in members if name == "RANGE"]
        if members[0][0] != "NEGATE" and ranges:
            low, high = ranges[0]
            self._variant, offset = divmod(self._variant, high - low + 1)
            return chr(low + offset)
        if members[0] == ("CATEGORY", _parser.CATEGORY_DIGIT):
            self._variant, offset = divmod(self._variant, 9)
            return str(1 + offset)
        is_negated = members[0][0] == "NEGATE"
        literals = (chr(value) for name, value in members if name == "LITERAL")
        for character in (*_CANDIDATES, *literals):
            if _contains_character(members, character) != is_negated:
                return character
        return ""


def _contains_character(members: list[tuple[str, Any]], character: str) -> bool:
    for name, value in members:
        if name == "CATEGORY":
            category = str(value)
            matches = bool(re.match(_CHARACTER_CLASSES[category.rpartition("_")[2]], character))
            if matches != ("NOT" in category):
                return True
        elif name != "NEGATE":
            low, high = value if name == "RANGE" else (value, value)
            if low <= ord(character) <= high:
                return True
    return False
