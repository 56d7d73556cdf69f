"""Vendor tokens, found by Kingfisher's rule catalog.

Only `Rules` and `Scanner` are used. The SDK's validation and revocation contact vendors.
"""

import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

lazy import kingfisher_sdk

from devskills.text import compile_lazily
lazy from devskills.concurrency import run_in_background

_EXTRA_RULES_PATH = Path(__file__).with_name("extra_rules.yml")
_LOAD_LOCK = threading.Lock()
_COLOR_CODE = compile_lazily(rb"\[[0-9;]{1,12}m")
_ESCAPED_SEPARATORS = (rb"\n", rb"\r", rb"\t", b"%3D", b"%20", b"%22", b"%3A")
_PUNCTUATION_TO_SPACE = bytes(
    byte if bytes([byte]).isalnum() or byte in b"_-+/=.~" else ord(" ") for byte in range(256)
)
_RULE_AFFIXES = compile_lazily(r"^(?:betterleaks\.|devskills\.|veles\.secrets/)|\.\d+$")


class VendorToken(NamedTuple):
    rule: str
    """The rule's id without its namespace, such as `github-pat`."""
    value: str
    start: int
    end: int
    is_component: bool
    """Whether it only completes another credential, as an account name or an AWS secret key."""


def load_scanner() -> kingfisher_sdk.Scanner:
    """Load the rules once. This takes 0.4 s, or 4 s if Kingfisher's disk cache is empty."""
    with _LOAD_LOCK:
        return _create_scanner()


def preload_rules() -> None:
    """Start loading the rules in a thread. Kingfisher releases the GIL meanwhile."""
    run_in_background(load_scanner)


@cache
def _create_scanner() -> kingfisher_sdk.Scanner:
    # Without a `DetectionPolicy`, no comment in the scanned text can disable a rule.
    return kingfisher_sdk.Scanner(kingfisher_sdk.Rules([_EXTRA_RULES_PATH]))


def find_vendor_tokens(data: bytes) -> list[VendorToken]:
    """Return the tokens in `data` in order, with byte offsets. Matches of rules may overlap."""
    scanner = load_scanner()
    views = (_mark_assignments(data), _isolate_words(data))
    findings = [finding for view in views for finding in scanner.scan(view)]
    # The catalog's own namespace sorts first, so its rule names a token that several rules match.
    findings.sort(key=lambda finding: (finding.location["start_offset"], finding.rule_id))
    tokens = (
        VendorToken(
            _RULE_AFFIXES.sub("", finding.rule_id),
            finding.secret,
            finding.location["start_offset"],
            finding.location["end_offset"],
            is_component=not finding.visible,
        )
        for finding in findings
    )
    return list(dict.fromkeys(tokens))


def _mark_assignments(data: bytes) -> bytes:
    """Rules that need the vendor's name expect `name = "TOKEN"`, not a call or an XML element."""
    # Given NUL bytes, the scanner may decode `data` as UTF-16, which would shift the offsets.
    for old, new in ((b"\0", b" "), (b'("', b'="'), (b"('", b"='"), (b"</", b" /")):
        data = data.replace(old, new)
    return data


def _isolate_words(data: bytes) -> bytes:
    """Replace separators with spaces of the same length.

    Most rules need a quote or whitespace after a token, so they miss `<key>TOKEN</key>`.
    """
    data = _COLOR_CODE.sub(lambda match: b" " * len(match[0]), data)
    for separator in _ESCAPED_SEPARATORS:
        data = data.replace(separator, b" " * len(separator))
    return (data.translate(_PUNCTUATION_TO_SPACE) + b" ").replace(b". ", b"  ")
