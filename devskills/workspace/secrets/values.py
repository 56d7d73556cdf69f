"""Predicates that classify a value: random, plain words, code or a placeholder."""

import re
from itertools import pairwise

from devskills.text import compile_lazily

MASK = "[masked]"

type Span = tuple[int, int]

_CLASS_TRANSITION = compile_lazily(r"[a-z](?=[A-Z](?![a-z]{2}))|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_LETTER_RUN = compile_lazily(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|[A-Z]")
_PRONOUNCEABLE = compile_lazily(r"(?!.*[^aeiouy]{6})(?=.*[aeiouy])...", re.IGNORECASE)
_WORDS = compile_lazily(r"[_.]*+[^\W\d_]++(?:[-_.:/' ]++[^\W\d_]++)*+[-_.:?! ]*+")
_IDENTIFIER = r"[A-Za-z_$#@][\w$]*+"
_EXPRESSION = compile_lazily(
    rf"""[&*!(\[{{:~+-]{{0,3}}{_IDENTIFIER}
    (?P<members>(?:[?!]?(?:\.|::|->){_IDENTIFIER})*+)[?!]?
    (?:(?P<call>(?:::)?[(\[<{{])|(?P<end>[,;)\]}}>:|?\\"'`]|$))""",
    re.VERBOSE,
)
_TERM_WITH_DIGITS = compile_lazily(
    r"(?i)(?:base|b|utf|sha|md|oauth|u?int|x|argon|pbkdf|pkcs|ed)(?:25519|509|512|256|64|32|16|[12578])(?!\d)"
)
_SECRET_IDENTIFIER = compile_lazily(
    r"(?:[\w.]+[a-z](?:Key|Token|Secret|Password)|\w*password\d)\W?"
)
_PLACEHOLDER = compile_lazily(
    r"""\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d+)\W*$|\$[({\[]|\$env:|%[(\w]\w*[)%]\w?$  # a variable
    |.*(?:\$\{|\$\(|\{\{|\#\{|<%|\{%|\{[a-z\d_][\w.\[\]'"!]*\}|\\\(|%[sv]\b)  # a template
    |(?:.*\W)?\{\w*\}(?:\W.*)?$                                                   # a format field
    |[<\[].*[>\]]$|<[\w-]+$|@[\w.]+@$|__\w+__$|\.\.\.|.*\.\.\.$                   # a placeholder
    |(?P<repeated>.)(?P=repeated)+$|.*(?:\*{3}|[xX]{4}|\[masked)                  # redacted
    |(?:~|\.{0,2})/[\w.@-]{1,24}(?:/|$)|[A-Z]:\\|[\w+]+://|arn:|classpath:|file:  # a location
    |[~^>=<v]*\d+(?:\.[\dx*]+){1,2}(?:$|[-+, ])|\#[0-9a-fA-F]{6}$                 # version, color
    |\d{4}-\d\d-\d\d|!\d\b                                                        # date, minified
    |[a-z_]+(?:\|[a-z_]+(?::[\w,]+)?)+$                                           # validation rules
    |ENC[\[(]|encrypted:|\{cipher\}|![A-Za-z]+$|[&*][a-z_-]+$                     # YAML, encrypted
    """,
    re.VERBOSE,
)
_SAMPLE_WORDS = "example sample dummy fake mock test your placeholder redacted secret invalid xxxx"
_SAMPLE_MARKERS = (
    *(case(word) for word in _SAMPLE_WORDS.split() for case in (str.lower, str.upper, str.title)),
    # From the documentation of GitHub, Stripe and Azure's storage emulator.
    "16C7e42F292c6912E7710c838347Ae178B4a",
    "1B4a2e77838347a7E420ce178F2E7c6912E1",
    "4eC39HqLyjWDarjtT1zdp7dc",
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1",
)


def count_transitions(value: str) -> int:
    """Count the changes between digits and letter cases that camel case does not explain."""
    return len(_CLASS_TRANSITION.findall(value))


def is_random(value: str) -> bool:
    """Return whether `value` has the character statistics of generated text, not of a name."""
    if len(value) < 8:
        return False
    runs = _LETTER_RUN.findall(value)
    letter_count = sum(map(len, runs))
    word_letter_count = sum(len(run) for run in runs if _PRONOUNCEABLE.match(run))
    word_ratio = word_letter_count / max(sum(map(str.isalnum, value)), 1)
    transition_count = count_transitions(value)
    if transition_count >= max(3, len(value) * 0.18) and word_ratio < 0.75:
        return True
    if letter_count >= 20 and letter_count < len(runs) * 3.4 and word_ratio < 0.75:
        return True  # letters only; a name's words are longer
    is_one_run = len(runs) == 1 and letter_count >= 16
    return word_ratio < 0.4 and (transition_count >= 2 or is_one_run) and letter_count >= 3


def is_words(value: str) -> bool:
    """Return whether `value` is only words and separators, such as `same-origin`."""
    return bool(_WORDS.fullmatch(value)) and not is_random(value)


def is_expression(value: str) -> bool:
    """Return whether unquoted `value` starts with an identifier, a member access or a call."""
    if not (match := _EXPRESSION.match(value)):
        return False
    if is_secret_identifier(match[0]):
        return True
    if is_random(match[0]) or (not match["members"] and _has_random_tail(value, match)):
        return False
    return bool(match["members"] or match["call"] or not re.search(r"\d{3}\w?\W*$|.[@#]", match[0]))


def has_unexplained_digit(value: str) -> bool:
    """Return whether `value` has a digit outside terms such as `base64`, as `Kiwi4Tea` does."""
    return any(map(str.isdigit, _TERM_WITH_DIGITS.sub("", value)))


def is_secret_identifier(value: str) -> bool:
    """Return whether `value` names a secret in code, as `Ed25519PrivateKey` or `password2`."""
    return bool(_SECRET_IDENTIFIER.fullmatch(value))


def _has_random_tail(value: str, match: re.Match[str]) -> bool:
    """A generated password such as `ab(9Xk2Qz` starts as a call does."""
    return match.end() < len(value) and len(match[0]) < 7 and is_random(value)


def is_placeholder(value: str) -> bool:
    """Return whether `value` is a placeholder, or is a path, a URL or a version."""
    return bool(_PLACEHOLDER.match(value))


def is_sample(value: str) -> bool:
    """Return whether `value` is an example from documentation or a test."""
    return any(marker in value for marker in _SAMPLE_MARKERS) or is_sequence(value)


def is_sequence(value: str) -> bool:
    """Return whether `value` repeats or increments, like `aaaa`, `abcd`, `a1b2c3` or `abcabc`."""
    codes = [ord(character) for character in value.lower()]
    adjacent_count = sum(0 <= second - first <= 1 for first, second in pairwise(codes))
    alternate_count = sum(
        0 <= third - first <= 1 for first, third in zip(codes, codes[2:], strict=False)
    )
    trigrams = {value[index : index + 3] for index in range(len(value) - 2)}
    is_incrementing = max(adjacent_count, alternate_count) > max(len(value) * 0.4, 6)
    return is_incrementing or len(trigrams) < min(len(value) * 0.6, 1000)
