"""Splitting and classifying the names of fields and parameters."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SECRET = re.compile(
    r"""pass(?:word|wd|phrase|code)|pwd|secret|credential|(?:token|salt)(?:hash|digest)?$
    |(?:api|private|access|signing|encryption)key$|^(?:ssn|cvv|cvc|otp|jwt|authorization|cookie)$
    |cardnumber$|socialsecurity|sessionid$""",
    re.VERBOSE,
)
_SECRET_METADATA = re.compile(
    r"page|next|prev|cursor|continuation|sync|^(?:has|is)|(?:edat|date|url|uri|type|name|count)$"
)
_NATURAL_KEY_WORDS = ("login", "slug", "title", "key", "sku", "handle", "host", "domain")
IDENTIFIER_WORDS = ("id", "uuid", "guid", "uid")


@lru_cache(maxsize=10_000)
def split_words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def normalize_name(name: str) -> str:
    """Return `dockcount` for `dockCount`, `dock_count` and `Dock-Count`."""
    return "".join(split_words(name))


def singularize_noun(noun: str) -> str:
    if noun.endswith("ies"):
        return noun[:-3] + "y"
    if noun.endswith(("sses", "xes", "ches", "shes", "tuses")):
        return noun[:-2]
    return noun if noun.endswith(("ss", "us")) else noun.removesuffix("s")


def is_plural(noun: str) -> bool:
    return singularize_noun(noun) != noun


def is_identifier(name: str) -> bool:
    return bool(split_words(name)) and split_words(name)[-1] in IDENTIFIER_WORDS


def is_natural_key(name: str) -> bool:
    """Whether the field `name` may identify a record, so that reusing its value is an upsert."""
    return normalize_name(name) in _NATURAL_KEY_WORDS or normalize_name(name).endswith("name")


def is_secret(name: str) -> bool:
    normalized = normalize_name(name)
    return bool(_SECRET.search(normalized)) and not _SECRET_METADATA.search(normalized)


def is_mentioned_in(name: str, text: str) -> bool:
    pattern = r"[\s_.-]?".join(split_words(name)) or re.escape(name)
    return bool(re.search(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", text, re.IGNORECASE))
