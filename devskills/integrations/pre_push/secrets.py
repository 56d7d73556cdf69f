"""Detecting the secrets that stop a push.

A false positive blocks the user's work, so the rules are stricter than those for masking: only
private keys and tokens that a vendor issued count, but not samples or public keys.
"""

import base64
import binascii
import contextlib
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from devskills.describe.file_kinds import FileKind, classify_file
from devskills.text import clean_text, compile_lazily, decode_text, detect_encoding
from devskills.workspace.secrets.credential_files import find_credentials
from devskills.workspace.secrets.private_keys import KEY_MATERIAL, PRIVATE_KEY
from devskills.workspace.secrets.values import count_transitions, is_random, is_sample, is_sequence
from devskills.workspace.secrets.vendor_tokens import VendorToken, find_vendor_tokens

_PRIVATE_KEY_KIND = "private key"
_CREDENTIAL_KIND = "credential in a secret file"
_UNLISTED_RULE = "API token"
# These can be generated for a test or a manual, or are published deliberately.
_SELF_ISSUED_KINDS = frozenset(
    {_PRIVATE_KEY_KIND, _CREDENTIAL_KIND, _UNLISTED_RULE}
    | {"gcp-api-key", "stripe-webhook-secret", "age-secret-key"}
)
_DOC_COMMENT = compile_lazily(r"\r?\n[ \t]*(?:\*|//[/!]) ")
_FIXTURE_NAME = compile_lazily(
    r"(?<![a-z])(?:test(?:s|ing|data|certs?|keys?)?|specs?|fixtures?|mocks?|dummy\w*|fake|snakeoil"
    r"|e2e|(?:example|sample)(?!.*/)|localhost)(?![a-z])|\.env\.ci$"
    r"|(?:readme[^/]*|(?:^|/)docs?/.*)\.(?:mdx?|rst|adoc)$",
    re.IGNORECASE,
)
_IGNORED_RULE = compile_lazily(
    # Not specific to a vendor, and nearly always fixtures.
    r"^(?:jwt-|generic-|curl-|gcp-service-account$)"
    # Public by design.
    r"|-id$|-public-key|-pub-|-test-|-sdk-key|-browser-|^posthog-project|^mapbox-|^algolia-"
)
_CLIENT_SIDE_GOOGLE_KEY = compile_lazily(
    rb"(?i)firebase|authDomain|google_app_id|mobilesdk|/maps/(?:api/js|embed)"
)
_SIGNED_URL_PARAMETERS = (b"Credential=", b"Credential%3D", b"AWSAccessKeyId=")
_NESTED_VALUE = compile_lazily(
    rb"""(?:(?:[Aa](?:pi|pp|uth|ccess)[_-]?[Kk]ey|API_KEY|[Tt]oken|[Ss]ecret)"?[ ]?[:=]|Bearer)
    [ ]?["']?([\w-]{24,})""",
    re.VERBOSE,
)
_PREFIXED_CREDENTIAL = compile_lazily(
    rb"""(?:[Aa](?:pi|uth|ccess)[_-]?(?:[Kk]ey|[Tt]oken)|_(?:API_KEY|TOKEN|SECRET_KEY)|Bearer|auth=)
    (?:\("\w+",)?[\\"'`:=>, ]{1,8}((?:[a-z]{2,10}[_-]){1,3}([A-Za-z0-9]{32,200}))\b""",
    re.VERBOSE,
)
_PUBLIC_PREFIX = compile_lazily(
    rb"\b(?:pk|pub\w*|phc|client)[_-]|[_-](?:test|sandbox|pub|public)[_-]"
)
_SECTION_NAME = compile_lazily(rb"""(\w{3,30})["']?(?:\]|:[ ]*\r?$|[ =:]*\{)""", re.MULTILINE)
_VENDOR_HOST = compile_lazily(rb"(?://api\.|image: )(\w{3,30})[./]")
_SECTION_DISTANCE_BYTES = 300
_MAX_NESTED_VALUES = 200
_CONTEXT_LINE_COUNT = 8
_MAX_CLEAN_LINES = 1_000_000


class Secret(NamedTuple):
    kind: str
    value: str
    line: int

    def is_reportable(self, path: str) -> bool:
        if self.kind not in _SELF_ISSUED_KINDS:
            return True
        is_fixture = classify_file(path) in (FileKind.TEST, FileKind.EXAMPLE, FileKind.VENDORED)
        return not (is_fixture or _FIXTURE_NAME.search(path))


def find_secrets(scanner: TokenScanner, data: bytes) -> list[Secret]:
    """Find the vendor tokens and private keys in the content of any file."""
    if detect_encoding(data) == "utf-16" or (b"\x1b[" in data and b"\0" not in data):
        data = clean_text(decode_text(data)).encode()
    secrets, line, position = list[Secret](), 1, 0
    matches = [*_iter_token_secrets(scanner, data), *_find_private_keys(data)]
    for start, kind, value in sorted(matches, key=lambda match: match[0]):
        if not (secrets and start == position):  # several rules may match one token
            line, position = line + data.count(b"\n", position, start), start
            secrets.append(Secret(kind, value, line))
    return secrets


def find_file_credentials(path: str, data: bytes) -> list[Secret]:
    """Find the passwords and keys in the content of the secret file `path`."""
    return [Secret(_CREDENTIAL_KIND, *credential) for credential in find_credentials(path, data)]


def _iter_token_secrets(scanner: TokenScanner, data: bytes) -> Iterator[tuple[int, str, str]]:
    for token in scanner.scan_data(data):
        if token.rule != "private-key":
            yield token.start, token.rule, token.value
        elif not data.startswith(b"-----", token.start):  # in base 64, as in a Kubernetes Secret
            keys = _find_private_keys(token.value.encode())
            yield from ((token.start, kind, value) for _, kind, value in keys)


def _find_private_keys(data: bytes) -> Iterator[tuple[int, str, str]]:
    if b"PRIVATE KEY" not in data:
        return
    text = data.decode("latin-1")  # keeps the byte offsets
    for block in PRIVATE_KEY.finditer(text):
        is_incomplete = "..." in block[1] or block.end() == len(text)
        if is_incomplete or "ENCRYPTED" in block[0] or _DOC_COMMENT.match(block[1]):
            continue
        material = "".join(KEY_MATERIAL.findall(re.sub(r"\\[rn]", "\n", block[1])))
        # The shortest key, Ed25519's, has 64 characters.
        if len(material) >= 64 and not is_sequence(material):
            yield block.start(), _PRIVATE_KEY_KIND, material


class TokenScanner:
    """Scans the objects of one push, most of which are other versions of the same files."""

    def __init__(self) -> None:
        self._clean_lines: set[int] = set()
        """The hashes of the scanned lines that contain no token."""

    def scan_data(self, data: bytes) -> list[VendorToken]:
        lines = data.split(b"\n")
        line_hashes = list(map(hash, lines))
        new_hashes = set(line_hashes) - self._clean_lines
        if len(new_hashes) * _CONTEXT_LINE_COUNT < len(lines):
            indexes = [index for index, key in enumerate(line_hashes) if key in new_hashes]
            has_token = bool(_find_tokens(_join_with_context(lines, indexes)))
            tokens = _find_tokens(data) if has_token else []
        else:
            tokens = _find_tokens(data)
        if len(self._clean_lines) > _MAX_CLEAN_LINES:
            self._clean_lines.clear()
        token_lines, line_index, position = set(), 0, 0
        for token in tokens:
            line_index += data.count(b"\n", position, token.start)
            position = token.start
            token_lines.add(line_hashes[line_index])
        self._clean_lines |= new_hashes - token_lines
        return [token for token in tokens if _is_issued(token, data)]


def _join_with_context(lines: list[bytes], indexes: list[int]) -> bytes:
    """Some rules need a keyword or a second credential in the lines before the token."""
    selected_indexes = {
        index for last in indexes for index in range(max(last - _CONTEXT_LINE_COUNT, 0), last + 1)
    }
    return b"\n".join(lines[index] for index in sorted(selected_indexes))


def _find_tokens(data: bytes) -> list[VendorToken]:
    tokens = (*find_vendor_tokens(data), *_find_nested_tokens(data), *_find_unlisted_tokens(data))
    relevant_tokens = (
        token for token in tokens if not (token.is_component or _IGNORED_RULE.search(token.rule))
    )
    return sorted(relevant_tokens, key=lambda token: token.start)


def _find_nested_tokens(data: bytes) -> Iterator[VendorToken]:
    """Find `apiKey: VALUE` under `datadog:`. Rules expect the vendor's name on the same line."""
    for match in islice(_NESTED_VALUE.finditer(data), _MAX_NESTED_VALUES):
        start, end = match.span(1)
        context_start = max(start - _SECTION_DISTANCE_BYTES, 0)
        sections = _SECTION_NAME.findall(data, context_start, start)
        sections += _VENDOR_HOST.findall(data, context_start, end + _SECTION_DISTANCE_BYTES)
        assignments = b"".join(b'%s_api_key = "%s"\n' % (name, match[1]) for name in sections)
        for token in find_vendor_tokens(assignments):
            yield token._replace(start=start, end=end)


def _find_unlisted_tokens(data: bytes) -> Iterator[VendorToken]:
    """Find a value that is labeled as a credential and has the common format `prefix_RANDOM`."""
    for match in _PREFIXED_CREDENTIAL.finditer(data):
        if is_random(match[2].decode()) and not _PUBLIC_PREFIX.search(match[0]):
            yield VendorToken(_UNLISTED_RULE, match[1].decode(), *match.span(1), is_component=False)


def _is_issued(token: VendorToken, data: bytes) -> bool:
    if token.rule == "private-key":
        return True
    if token.rule == "jwt":
        return _is_service_key(token.value)
    # A prefix, as in `AGE-SECRET-KEY-1...`, may contain a word that marks samples.
    if is_sample(token.value.removeprefix("AGE-SECRET-KEY-")) or data.endswith(
        _SIGNED_URL_PARAMETERS, 0, token.start
    ):
        return False
    if token.rule == "gcp-api-key" and _CLIENT_SIDE_GOOGLE_KEY.search(data):
        return False
    if token.rule.startswith("aws-access"):  # base 32, which can be all letters
        return token.value.startswith("AKIA")  # `ASIA` keys expire within hours
    return count_transitions(token.value) >= min(len(token.value) // 14, 3)


def _is_service_key(jwt: str) -> bool:
    """Most JWTs in a repository are expired fixtures. Supabase's grants access for years."""
    with contextlib.suppress(binascii.Error):
        claims = base64.urlsafe_b64decode(jwt.split(".")[1] + "==")
        return b'"service_role"' in claims and b'"supabase"' in claims
    return False
