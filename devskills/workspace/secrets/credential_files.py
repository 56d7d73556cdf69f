"""Detecting credentials in secret files. A committed `.env` often contains only defaults."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from devskills.text import clean_text, compile_lazily, decode_text
from devskills.workspace.secret_files import strip_backup_suffix
from devskills.workspace.secrets.labeled_values import find_labeled_values
from devskills.workspace.secrets.positional_values import find_positional_values
from devskills.workspace.secrets.values import Span, is_placeholder, is_random, is_sample, is_words

_KEY_STORE_SUFFIXES = (".p12", ".pfx", ".jks", ".keystore", ".kdbx")
_GIT_CRYPT_HEADER = b"\0GITCRYPT"
_ENCRYPTED_MARKERS = (b"$ANSIBLE_VAULT", b"ENC[AES256_GCM", b"kind: SealedSecret")
_WHOLE_FILE_SECRET = compile_lazily(r"\A\s*([\w+/=.-]{24,})\s*\Z")
# Formats in which a value has no name, by the end of the file name.
_FILE_PATTERNS = {
    ".pgpass": compile_lazily(r"^(?:[^:\n#]+:){4}(.+)$", re.MULTILINE),
    ".htpasswd": compile_lazily(r"^[^:\n#]+:\W?(.+)$", re.MULTILINE),
    "netrc": compile_lazily(r"\bpassword\s+(\S+)"),
    ".ppk": compile_lazily(r"Encryption: none\n.*Private-Lines: \d+\n(\S+)", re.DOTALL),
    ".tfstate": compile_lazily(r'"result": ?"([^"]+)"'),  # of `random_password`
    ".key": _WHOLE_FILE_SECRET,
    ".vault-token": _WHOLE_FILE_SECRET,
}
# Bundlers publish these variables to the browser.
_PUBLIC_VARIABLE = compile_lazily(r"[\s#]*(?:export )?(?:\w*PUBLIC|VITE|REACT_APP|VUE_APP|GATSBY)_")
_DEFAULT_PASSWORD = compile_lazily(
    r"change|replace|insecure|default|passw|p[@a4]ssw|pass\d|admin|root|postgres|mysql|minio|local"
    r"|dev|demo|random|generate|here|todo|token|key|1234",
    re.IGNORECASE,
)


class Credential(NamedTuple):
    value: str
    line: int


def find_credentials(path: str, data: bytes) -> Iterator[Credential]:
    """Find the passwords and keys in the secret file `path`, apart from PEM private keys."""
    name = strip_backup_suffix(path.rpartition("/")[2].lower())
    if data.startswith(_GIT_CRYPT_HEADER) or any(marker in data for marker in _ENCRYPTED_MARKERS):
        return
    if name.endswith(_KEY_STORE_SUFFIXES):
        # Android's debug key is public, and a trust store holds only certificates.
        if b"\0" in data and not re.search(r"debug|trust|cacerts", name):
            yield Credential(data[-200:].hex(), line=1)
        return
    text = clean_text(decode_text(data))
    line, position = 1, 0
    for start, end in sorted(_find_spans(name, text)):
        line, position = line + text.count("\n", position, start), start
        is_public = _PUBLIC_VARIABLE.match(text, text.rfind("\n", 0, start) + 1)
        if not is_public and _is_live_credential(text[start:end]):
            yield Credential(text[start:end], line)


def _find_spans(name: str, text: str) -> Iterator[Span]:
    yield from find_labeled_values(text)
    yield from find_positional_values(text)
    for suffix, pattern in _FILE_PATTERNS.items():
        if name.endswith(suffix) and not re.search(r"pub(?:lic)?\b", name):
            yield from (match.span(1) for match in pattern.finditer(text))


def _is_live_credential(value: str) -> bool:
    if len(value) < 7 or is_placeholder(value) or is_sample(value):
        return False
    if is_random(value) and len(value) >= 12:
        return True
    return not _DEFAULT_PASSWORD.search(value) and (len(value) >= 14 or not is_words(value))
