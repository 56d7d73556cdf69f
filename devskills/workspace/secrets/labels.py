"""Classifying the names that label a secret."""

from enum import Enum, auto
from functools import lru_cache

from devskills.text import compile_lazily

# Every label contains one of these, so only their occurrences are examined.
KEYWORDS = (
    *("pass", "pw", "psk", "secret", "token", "cred", "key"),
    *("auth", "salt", "pepper", "hmac"),
)

_SEGMENT = compile_lazily(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ENVIRONMENT_SUFFIX = compile_lazily(
    r"(?:_(?:prod|production|live|staging|stage|dev|development|test|qa|uat|local|sandbox"
    r"|old|new|backup|value|plain|admin|root|base|b|v|hex|raw))+$"
)


class Label(Enum):
    PASSWORD = auto()
    """A user chooses the value, so it may be plain words."""
    ABBREVIATED_PASSWORD = auto()
    """The name is also an ordinary word, so the value must not be a single word."""
    TOKEN = auto()
    """The name is also common in code, so the value must have digits or be random."""
    AMBIGUOUS = auto()
    """The value must be long and random."""


_LABEL_PATTERNS = {
    Label.PASSWORD: compile_lazily(
        r"(?:pass_?(?:word|phrase|code)|passwd|secret|(?:require|store|key|db)pass|rootpw|bindpw"
        r"|masterauth|(?:api|secret|access|private|account|signing|encryption|master)_?key"
        r"|(?:db|user|admin|root|smtp|mail|mysql|redis|default|auth|ftp|ssh)_(?:pass|pwd|pw))$"
    ),
    Label.ABBREVIATED_PASSWORD: compile_lazily(r"(?:^|_)(?:pass|pwd|pw|psk)$"),
    Label.TOKEN: compile_lazily(r"(?:token|credentials?|authorization|(?:^|_)creds)$"),
    Label.AMBIGUOUS: compile_lazily(
        r"password|passwd|secret|token|credential|api_?key"
        r"|(?:^|_)(?:keys?|auth|salt|pepper|hmac|key_data)$"
    ),
}
_NOT_SECRET = compile_lazily(
    r"(?:^|_)(?:pub|public|publishable|idempotency|cache|site)_?key|(?:existing|pull|tls)_secret$|secrets_id"
)


@lru_cache(maxsize=4096)
def classify_name(name: str) -> Label | None:
    """Classify a name in any case style, such as `DB_PASSWORD_PROD` or `clientSecret`."""
    normalized = "_".join(_SEGMENT.findall(name)).lower()
    if _NOT_SECRET.search(normalized):
        return None
    normalized = _ENVIRONMENT_SUFFIX.sub("", normalized)
    return next(
        (label for label, pattern in _LABEL_PATTERNS.items() if pattern.search(normalized)), None
    )
