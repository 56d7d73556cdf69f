"""The lines of PEM private keys. Kingfisher matches only whole blocks, not truncated ones."""

import re
import string
from collections.abc import Iterator

from devskills.text import compile_lazily
from devskills.workspace.secrets.values import Span

PRIVATE_KEY = compile_lazily(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----((?:(?!-----).){1,20000})(?=-+END|\Z)",
    re.DOTALL,
)
KEY_MATERIAL = compile_lazily(r"[A-Za-z0-9+/]{40,}")
_BASE64_ALPHABET = f"{string.ascii_letters}{string.digits}+/".encode()
_BASE64 = compile_lazily(r"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/]{15,}=*|[A-Za-z0-9+/]{2,}=+(?=\s|\\n|$)")
# Without the header, a key's lines are recognized by their fixed width.
_KEY_LINE = compile_lazily(
    r"""(?:^|(?<=[\s:"']))[+-]?((?:[A-Za-z0-9+/]{64})(?:[A-Za-z0-9+/]{6})?)
    (?=(?:\\n)?["', +\\]{0,4}$)""",
    re.VERBOSE | re.MULTILINE,
)
_BASE64_TO_A = bytes.maketrans(_BASE64_ALPHABET, b"a" * 64)
_LAST_LINE = compile_lazily(
    r"[A-Za-z0-9+/=]{8,70}(?=\n[^\n]{0,200}?-----END [A-Z ]{0,20}PRIVATE KEY)"
)


def find_key_blocks(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" not in text:
        return
    for block in PRIVATE_KEY.finditer(text):
        if KEY_MATERIAL.search(block[1]):  # otherwise it is code that mentions the header
            yield from (line.span() for line in _BASE64.finditer(text, *block.span(1)))
    yield from (line.span() for line in _LAST_LINE.finditer(text) if not line[0].isalpha())


def find_key_lines(text: str) -> Iterator[Span]:
    if b"a" * 64 not in text.encode(errors="replace").translate(_BASE64_TO_A):  # 50 times faster
        return
    for match in _KEY_LINE.finditer(text):
        line = match[1]
        is_mixed_case = min(sum(map(str.isupper, line)), sum(map(str.islower, line))) >= 10
        if is_mixed_case and not line.isalpha():
            yield match.span(1)
