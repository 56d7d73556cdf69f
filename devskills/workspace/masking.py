"""Masking secrets in text: known values, labeled values, private keys and vendor tokens.

Hashes and ids stay readable. Any other random string is masked if it is a whole string literal.
Masking never changes the number of lines, so line numbers and patches stay valid.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from devskills.text import compile_lazily
from devskills.workspace.secrets.labeled_values import find_labeled_values
from devskills.workspace.secrets.labels import KEYWORDS, Label, classify_name
from devskills.workspace.secrets.positional_values import URL_PASSWORD, find_positional_values
from devskills.workspace.secrets.private_keys import find_key_blocks, find_key_lines
from devskills.workspace.secrets.values import MASK as MASK
from devskills.workspace.secrets.values import Span, count_transitions, is_random, is_words
lazy from devskills.workspace.secrets.vendor_tokens import find_vendor_tokens

_LONG_WORD = compile_lazily(r"(?<!\\)\w[\w+=-]{17,}+", re.ASCII)
_PUBLIC_ID = compile_lazily(
    r"(?:[A-Za-z][\w-]{0,30}-)?g?[0-9a-f]{7,16}|I?[0-9a-f]{40}|[0-9a-f]{64}"
    r"|[0-9a-f]+(?:-[0-9a-f]{1,14}){2,}|GHSA-[\w-]{14}|\d+\+[\w-]+"  # UUID, advisory, GitHub user
)
_PREFIXED_TOKEN = compile_lazily(
    r"(?!sha\d)[A-Za-z]{2,10}(?:[_-][a-z]{1,8}\d{0,2}(?=[_-])){0,2}+[_-]([\w-]{28,})"
)
# Padded base64 is excluded, because it is usually data.
_RANDOM_LITERAL = compile_lazily(r"""["'`]([A-Za-z0-9][A-Za-z0-9+/]{31,99})["'`]""")
_PUBLIC_VALUE_NAME = compile_lazily(
    r"(?i)(?<![a-z])id|(?-i:I[Dd])|hash|sha|sum|digest|integrity|public|nonce|cursor|etag|base64"
)
_CREDENTIAL_ARGUMENT = compile_lazily(
    r"""(?:[Aa]uth|[Ll]ogin|[Ss]ign|[Vv]erify|[Cc]rypt|[Cc]ipher|[Hh]mac|Client|jwt\.|[Cc]redential)
    \w{0,20}[ =]{0,3}\([^\n]{0,200}?["'`]([\w+=-]{20,200})["'`]""",
    re.VERBOSE,
)
_RANDOM_VALUE = compile_lazily(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{14,}")
# `private_keys` and `positional_values` mask these line by line, and leave placeholders.
_REPLACED_RULES = frozenset({"private-key", "generic-credential-uri", "mongodb-connection-string"})


class Masker:
    def __init__(self, known_values: Iterable[str] = ()) -> None:
        self._known_values: list[str] = []
        self.add_values(known_values)

    def add_values(self, values: Iterable[str]) -> None:
        # Longest first, so that a value that contains another is masked entirely.
        self._known_values = sorted({*self._known_values, *values}, key=len, reverse=True)

    def add_credentials(self, text: str) -> None:
        """Mask the credentials in `text`, such as a command line, wherever they appear later."""
        values = (text[start:end] for start, end in _find_credential_spans(text))
        self.add_values(value for value in values if _should_mask("password", value))

    def mask_text(self, text: str) -> str:
        for value in self._known_values:
            text = text.replace(value, MASK)
        spans = [*_find_credential_spans(text), *find_key_blocks(text), *find_key_lines(text)]
        masked = _replace_spans(text, spans)
        if any(map(_may_be_token, _LONG_WORD.finditer(masked))):
            return _replace_spans(text, [*spans, *_find_token_spans(text)])
        return masked


def _find_credential_spans(text: str) -> Iterator[Span]:
    """Find the values that their name or position identifies as secret."""
    yield from find_labeled_values(text)
    yield from find_positional_values(text)


def _may_be_token(word: re.Match[str]) -> bool:
    """Loading the vendor rules doubles a short run's time, and most text has no random word."""
    if _PUBLIC_ID.fullmatch(word[0]):  # a rule matches these only as the value of an assignment
        return word.string.endswith(('"', "'", "= "), 0, word.start())
    return _has_random_part(word[0])


@lru_cache(maxsize=4096)  # long identifiers repeat
def _has_random_part(word: str) -> bool:
    is_base32 = word.isalnum() and word.isupper()  # which may have no digit
    return is_base32 or is_random(word) or count_transitions(word) >= 5


def _find_token_spans(text: str) -> Iterator[Span]:
    # One byte for each character makes the byte offsets valid in `text`.
    for token in find_vendor_tokens(text.encode("ascii", errors="replace")):
        is_identifier = token.is_component and not classify_name(token.rule)
        if token.rule not in _REPLACED_RULES and not is_identifier:
            yield token.start, token.end
    # The common token format, for vendors that have no rule yet. Object ids are shorter.
    for word in _LONG_WORD.finditer(text):
        match = _PREFIXED_TOKEN.fullmatch(word[0].rpartition("=")[2])
        if match and _is_base62_random(match[1]):
            yield word.end() - len(match[0]), word.end()
    for literal in _RANDOM_LITERAL.finditer(text):
        line_prefix = text[max(literal.start() - 40, 0) : literal.start()].rpartition("\n")[2]
        if _is_base62_random(literal[1]) and not _PUBLIC_VALUE_NAME.search(line_prefix):
            yield literal.span(1)
    for argument in _CREDENTIAL_ARGUMENT.finditer(text):
        if is_random(argument[1]) and not _PUBLIC_ID.fullmatch(argument[1]):
            yield argument.span(1)


def _is_base62_random(value: str) -> bool:
    is_mixed_case = min(sum(map(str.isupper, value)), sum(map(str.islower, value))) >= 5
    return is_mixed_case and is_random(value) and count_transitions(value) >= 6


def _replace_spans(text: str, spans: Iterable[Span]) -> str:
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], MASK]
        parts.append(f"\n{MASK}" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join([*parts, text[position:]])


def find_secret_values(variables: Mapping[str, str | None]) -> Iterator[str]:
    """Yield the values of `variables` that must be masked wherever they occur."""
    for name, value in variables.items():
        for line in map(str.strip, (value or "").splitlines()):
            if _should_mask(name, line):
                yield line
            for match in URL_PASSWORD.finditer(line) if "@" in line else ():
                if _should_mask("password", match[1]):
                    yield match[1]


def find_random_values(variables: Mapping[str, str | None]) -> Iterator[str]:
    """Yield the random substrings of a secret file's `variables`, whatever their name."""
    for value in variables.values():
        substrings = re.split(r"[^A-Za-z0-9+=]+", (value or "")[:2000])
        yield from filter(_RANDOM_VALUE.fullmatch, substrings)


def _should_mask(name: str, value: str) -> bool:
    if len(value) < 8 or value.startswith(("/", "-----")):
        return False
    if not any(keyword in name.lower() for keyword in KEYWORDS) or name == "PWD":
        return False
    if (label := classify_name(name)) is Label.AMBIGUOUS:  # MAILGUN_KEY, but not SORT_KEY
        return len(value) >= 16 and is_random(value) and "://" not in value
    # With PASSWORD=postgres, masking every "postgres" would make the text unreadable.
    return label is not None and (len(value) >= 16 or not is_words(value))
