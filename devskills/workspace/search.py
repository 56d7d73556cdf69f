"""Linear-time regular expressions, and the rule that stops a search from confirming a secret.

A search runs on masked text, but masking every file would be slow, so a fast pass over the raw
text selects the candidates. That pass must not decide the result: `a|GUESS` would select a file
only for a correct guess. So text with a secret is reported only if its visible part contains
one of the pattern's terms, and every text that contains a term is a candidate.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

lazy import re2  # `re` has no timeout

from devskills.errors import InputError
from devskills.text import compile_lazily
from devskills.workspace.masking import MASK

_NOT_LITERAL = compile_lazily(
    r"\\[A-Za-z]|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\(\?[\w<>-]*:?|[^|]?\\?(?:[?*]|\{[\d,]*\\?\})"
)
_LITERAL = compile_lazily(r"""[\w =:,/"'@#%&;-]+""", re.ASCII)


def compile_pattern(pattern: str) -> Any:
    """Compile `pattern` so that `^` and `$` match at each line."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(f"(?m){pattern}", options)
    except re2.error as error:
        problem = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise InputError(
            f"Invalid regular expression: {problem}.",
            hint="Escape special characters. RE2 has no look-around or back-references.",
        ) from error


@dataclass(frozen=True)
class SearchTerms:
    words: frozenset[str]
    """Lowercase ASCII. The empty string represents a pattern with no literal part."""

    @classmethod
    def from_patterns(cls, patterns: Iterable[str]) -> Self:
        """Take the longest literal of each alternative, in any syntax of regular expression."""
        simplified = (_NOT_LITERAL.sub(".", pattern) for pattern in patterns)
        alternatives = (text for pattern in simplified for text in re.split(r"[|\n]", pattern))
        literals = (max(_LITERAL.findall(text), key=len, default="") for text in alternatives)
        return cls(frozenset(map(str.lower, literals)))

    def matches_text(self, text: str) -> bool:
        visible = text.replace(MASK, "\n").lower()
        return any(word in visible for word in self.words)

    def format_regex(self) -> str:
        """Return a POSIX extended expression for any term in any letter case."""
        return "|".join(
            re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) or "^"
            for word in sorted(self.words)
        )
