"""Values that a name such as `password` labels as secret, in code, configuration and logs.

The text may be a patch or a log, so its file type is unknown. Each syntax is therefore matched
after the name, and the value is classified as a secret, code or prose.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from devskills.text import compile_lazily
from devskills.workspace.secrets.labels import KEYWORDS, Label, classify_name
from devskills.workspace.secrets.values import (
    Span,
    has_unexplained_digit,
    is_expression,
    is_placeholder,
    is_random,
    is_secret_identifier,
    is_words,
)

_CONTEXT_LENGTH = 200
_MAX_BARE_LENGTH = 100  # as in `_BARE`; a longer value is classified by its start
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_NAME_END = compile_lazily(rf"(?:{'|'.join(KEYWORDS)})[a-z0-9_.-]{{0,60}}+")

_QUOTE = r"""(?:\\{0,3}["'`]|&quot;)"""
_NAME_VALUE_GAP = r"""(?:</\w+>)?[\s,+\\-]{1,60}"""
_SYNTAX = compile_lazily(
    rf"""
      (?P<element>(?:{_QUOTE})?(?:[ ][^<>\n]{{0,100}})?>\s{{0,40}}(?:<!\[CDATA\[)?
        (?=[^<>\n]{{1,500}}(?:\]\]>)?\s{{0,40}}</))
    | (?P<pair>{_QUOTE}?(?:{_NAME_VALUE_GAP}|</\w+>)
        (?:<(?i:value|string)>
          |(?:{_QUOTE})?(?:[Pp]arameter)?(?i:value|default){_QUOTE}?[ ]*[:=][ ]*)
      | "[ ]\{{(?:[^{{}}]{{0,300}}?\s)?default[ ]*=[ ]*)
    | (?P<fallback>{_QUOTE}?[\])]{{0,2}}
        (?:\s{{0,20}}(?:\|\||\?\?|\?:|\bor\b)\s{{1,20}}
          |\.(?:unwrap_or|orElse|getOrElse)\w*\((?:\|_?\|[ ])?
          |[ ]\{{[ ])(?=["'`]))
    | (?P<assignment>(?:{_QUOTE}|\*\*)?\]?(?:\[\d*\])?
        (?::[ ]?[\w&'.\[\]<>?]{{1,30}}(?:[ ]\|[ ]\w+)?(?=[ ]=)|[ ](?:string|As[ ]String)(?=[ ]=))?
        [ \t]{{0,40}}(?P<operator>[:?+]=|=>|\|\|=|<-|[=!]==?(?=[ ]?["'])|=(?![=~])|:(?![:?+/]))
        (?:\*\*(?=[ ]))?[ \t]{{0,40}}(?P<wrapped>(?:[|>]-?|\()?\n[ \t+-]{{2,40}})?
        (?P<constructor>(?:new[ ])?[\w.:\[\]]{{0,20}}(?i:str|string|secret|some|field|byte|from)
          \((?:default=)?(?=b?["']))?)
    | (?P<argument>{_QUOTE},\s{{0,40}}(?=\w?{_QUOTE})|\((?=["']))
    | (?P<symbol_argument>,[ ](?=["']))
    | (?P<space>{_QUOTE}?[ \t]{{1,20}}(?:(?:is|was|to):?[ ]|\|[ ]+)?)
    """,
    re.VERBOSE,
)
_QUOTED = compile_lazily(
    rf"""[bruBRULN@]{{0,2}}(?P<quote>\"\"\"|'''|{_QUOTE})
    (?P<value>(?:(?!(?P=quote))(?:\\.|[^\n])){{0,8000}}+)(?P=quote)""",
    re.VERBOSE,
)
_BARE = compile_lazily(
    r"""(?:(?![&;,][\w .-]{2,30}=|[;,]\S?$|\\[nr"]|</|\]\]>)\S){1,100}+""", re.MULTILINE
)
_REST_OF_WORD = compile_lazily(r"\S*")
_REST_OF_LINE = compile_lazily(r"(?P<value>[^\n]{0,200}?)(?:[ \t]+#.*|[ \t]*)$", re.MULTILINE)
_ELEMENT_TEXT = compile_lazily(r"[^<>\n]*?(?=\s*(?:\]\]>|<))")
_LINE_PREFIX = compile_lazily(r"(?:\d+\t)?[\s#+-]*(?:(?:export|ENV|ARG|set) )?")
_SECRET_KEYWORD = compile_lazily(
    r"pass(?:w|phrase|code|\b)|pwd|secret|token|key|credential|user_?name", re.IGNORECASE
)
_RESERVED_WORD = compile_lazily(
    r"string|number|boolean|object|bytes|unknown|undefined|required|optional|enabled|disabled"
    r"|inherit|default|prompt|masked|hidden|hashed|false|true|null|none",
)
_REGULAR_EXPRESSION = compile_lazily(r"\[\^?[^\]]*\w-\w[^\]]*\]|\\[dswb]|\\u\w{4}-|\(\?[:=!P<]")
_PASSPHRASE = compile_lazily(
    r"(?!.*\b(?:or|and|if|not|is|await|new|be|the|a|to|of|for|in)\b)[a-z0-9]+(?: [a-z0-9]+){2,}"
)
_RANDOM_WORD = compile_lazily(r"[A-Za-z0-9+/_-]{20,}=*")
_SINGLE_WORD = compile_lazily(r"[^\s._,=()\[\]<>{}]{8,}")
_TYPE_NAME = compile_lazily(r".*_.*|[A-Z][a-z]+(?:[A-Z][a-z]*)+")
_PASSWORD_WORD = compile_lazily(r"[A-Za-z]\d|\d[A-Za-z]|\w[@#$%^&*!]\w")


class _Candidate(NamedTuple):
    name: str
    label: Label
    line_prefix: str
    """What precedes the name on its line."""
    syntax: re.Match[str]


def find_labeled_values(text: str) -> Iterator[Span]:
    # Searching lowercase text is several times faster than IGNORECASE. U+0130 is the one letter
    # whose lowercase form is longer, which would shift the offsets.
    masked_end = 0
    for match in _NAME_END.finditer(text.replace("\u0130", "I").lower()):
        if match.start() < masked_end or not (candidate := _read_candidate(text, match)):
            continue
        if span := _find_value(text, candidate):
            masked_end = span[1]
            yield span


def _read_candidate(text: str, match: re.Match[str]) -> _Candidate | None:
    context = text[max(match.start() - _CONTEXT_LENGTH, 0) : match.start()].rpartition("\n")[2]
    line_prefix = context.rstrip(_NAME_CHARACTERS)
    name = text[match.start() - len(context) + len(line_prefix) : match.end()]
    if not ((label := classify_name(name)) and (syntax := _SYNTAX.match(text, match.end()))):
        return None
    is_path = line_prefix.endswith("/") and not line_prefix.endswith("//") and syntax[0] != "="
    if is_path or (syntax["symbol_argument"] and not line_prefix.endswith(":")):  # Ruby's `:name,`
        return None
    return _Candidate(name, label, line_prefix, syntax)


def _find_value(text: str, candidate: _Candidate) -> Span | None:
    syntax, start = candidate.syntax, candidate.syntax.end()
    if syntax["element"] or (syntax["pair"] or "").endswith(">"):
        content = _ELEMENT_TEXT.match(text, start)
        is_message = content and " " in content[0] and content[0][0].isupper()
        is_secret = content and _is_secret(content[0], candidate.label, allow_words=not is_message)
        return content.span() if content and is_secret else None
    if candidate.line_prefix.endswith("${") and syntax["operator"] in (":", ":="):
        return _find_default_value(text, start, candidate.label)
    if (quoted := _QUOTED.match(text, start)) and not _is_closing_quote(candidate, quoted["quote"]):
        return quoted.span("value") if _is_quoted_secret(quoted, candidate) else None
    if syntax["assignment"] or syntax["pair"] or syntax["space"]:
        return _find_bare_value(text, candidate)
    return None


def _find_default_value(text: str, start: int, label: Label) -> Span | None:
    """Find the default in `${NAME:-default}` or `${name:default}`."""
    start += text.startswith("-", start)
    end = text.find("}", start, start + _CONTEXT_LENGTH)
    value = text[start:end] if end > 0 else ""
    return (
        (start, end) if "\n" not in value and _is_secret(value, label, allow_words=True) else None
    )


def _is_closing_quote(candidate: _Candidate, quote: str) -> bool:
    """In `"password: " + name + "!"`, the quote after the name ends a string."""
    before = candidate.line_prefix + candidate.syntax[0]
    return len(quote) == 1 and len(before) < _CONTEXT_LENGTH and before.count(quote) % 2 == 1


def _is_quoted_secret(quoted: re.Match[str], candidate: _Candidate) -> bool:
    name, label, line_prefix, syntax = candidate
    value = quoted["value"]
    if quoted["quote"] == "`" or syntax["constructor"] or syntax["wrapped"]:
        allow_words = False
    elif syntax["argument"] or syntax["symbol_argument"] or syntax["space"]:
        # `getenv("DB_PASSWORD", "swordfish")` and SQL, but not `["password", "email"]` or prose.
        is_call = line_prefix.rstrip("\"'").endswith("(") or not syntax["argument"]
        allow_words = (name.isupper() and is_call) or name.startswith("--")
    else:
        # With a colon, a capitalized phrase is a message: `"password": "Mot de passe"`.
        is_message = value[:1].isupper() and syntax["operator"] in (":", "=>")
        allow_words = not is_message or name.isupper() or "phrase" in name.lower()
    return _is_secret(value, label, allow_words=allow_words)


def _find_bare_value(text: str, candidate: _Candidate) -> Span | None:
    name, label, line_prefix, syntax = candidate
    start = syntax.end()
    if not (bare := _BARE.match(text, start)):
        return None
    value = _strip_delimiters(bare[0], line_prefix)
    line = _REST_OF_LINE.match(text, start)
    line_value = line["value"] if line else ""
    if (syntax["wrapped"] or "").startswith(("\n", "(")) and not _RANDOM_WORD.fullmatch(line_value):
        return None  # the value is empty, and the next line is another statement
    starts_line = bool(_LINE_PREFIX.fullmatch(line_prefix))
    operator = syntax["operator"]
    is_yaml = bool(syntax["pair"]) or (starts_line and operator == ":" and not syntax["wrapped"])
    is_variable = syntax[0] == "=" and (name.isupper() or "." in name or name.startswith("--"))
    if (is_yaml or starts_line) and _is_passphrase(line_value, candidate):
        return start, start + len(line_value)
    if is_yaml or (is_variable and starts_line):
        if re.fullmatch(r"[^\s()]+", line_value) and line_value[len(value) :].startswith(
            (";", "&")
        ):
            value = line_value.rstrip(";")  # on a line of its own, `;` separates no other pair
        is_literal = value == line_value
    else:
        in_connection_string = syntax[0] == "=" and line_prefix.endswith((";", "?", "&"))
        is_literal = is_variable or in_connection_string or _is_option(candidate, line_value)
    # Where code is possible, only values such as `swordfish` or `red.Fox42` count as literals.
    is_literal = is_literal and bool(re.fullmatch(r"[\w-]+|[\w.-]+\d", value))
    is_password = label in (Label.PASSWORD, Label.ABBREVIATED_PASSWORD) and name != "PASS"
    if (
        is_password
        and _SINGLE_WORD.fullmatch(value.replace("=", ""))
        and has_unexplained_digit(value)
    ):
        is_literal = is_literal or not _is_prose(value, syntax)
    if not is_literal and (is_expression(bare[0]) or _is_prose(value, syntax)):
        return None
    is_annotation = is_yaml and not name.isupper() and _TYPE_NAME.fullmatch(value)
    if not _is_secret(value, label, allow_words=is_literal and not is_annotation):
        return None
    rest = _REST_OF_WORD.match(text, start)
    return start, rest.end() if rest and len(bare[0]) == _MAX_BARE_LENGTH else start + len(value)


def _strip_delimiters(value: str, line_prefix: str) -> str:
    """Drop the quote or bracket that encloses the whole assignment, and what follows it."""
    for quote in "\"'`":
        if line_prefix.count(quote) % 2:
            value = value.partition(quote)[0]
    for opener, closer in ("()", "[]", "{}"):
        if line_prefix.count(opener) > line_prefix.count(closer):
            value = value.rstrip(closer + ",;")
    return value


def _is_option(candidate: _Candidate, line_value: str) -> bool:
    """Distinguish `--user ci --password swordfish` from "the --password option is required"."""
    is_last_word = bool(re.fullmatch(r"\S+(?: [-\\].*)?", line_value))
    return candidate.name.startswith("--") and " -" in candidate.line_prefix and is_last_word


def _is_passphrase(line_value: str, candidate: _Candidate) -> bool:
    operator = candidate.syntax["operator"]
    is_setting = operator == "=" or (operator == ":" and not candidate.name.istitle())
    is_phrase = _PASSPHRASE.fullmatch(line_value)
    return bool(is_setting and is_phrase) and _is_secret(
        line_value, candidate.label, allow_words=True
    )


def _is_prose(value: str, syntax: re.Match[str]) -> bool:
    """With only a space after the name, the value needs both letters and digits."""
    return bool(syntax["space"]) and not (len(value) >= 8 and _PASSWORD_WORD.search(value))


def _is_secret(value: str, label: Label, *, allow_words: bool) -> bool:
    """Classify `value` alone. `allow_words` means that the syntax proves it is a literal."""
    if len(value) < 5 or value != value.strip() or is_placeholder(value):
        return False
    has_space = " " in value
    if not has_space and is_random(value) and not _REGULAR_EXPRESSION.search(value):
        return label is not Label.AMBIGUOUS or len(value) >= 16
    if label is Label.AMBIGUOUS or _REGULAR_EXPRESSION.search(value):
        return False
    if label is Label.TOKEN:
        is_name = re.fullmatch(r"[A-Za-z_.:/-]+\d{0,2}[A-Za-z_.:/-]*|[A-Z_]+_\d{3,5}", value)
        has_digit = any(map(str.isdigit, value))
        return len(value) >= 8 and has_digit and not (has_space or is_name or is_expression(value))
    if label is Label.ABBREVIATED_PASSWORD and not has_unexplained_digit(value):
        allow_words = allow_words and value.count(" ") >= 2
        if not has_space and not _PASSWORD_WORD.search(value):
            return False
    if is_words(value) or (has_space and not _PASSWORD_WORD.search(value)):
        is_name = _SECRET_KEYWORD.search(value) or _RESERVED_WORD.fullmatch(value)
        return allow_words and value.isascii() and not (is_name or value.isupper())
    if is_secret_identifier(value):
        return False
    return any(map(str.isalnum, value)) and not (has_space and _SECRET_KEYWORD.search(value))
