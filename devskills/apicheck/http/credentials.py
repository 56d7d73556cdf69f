"""The user's credentials, matched with the document's security schemes."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

from devskills.apicheck.http.messages import Credential
from devskills.apicheck.http.target import Target, is_valid_header
from devskills.apicheck.names import is_secret, split_words
from devskills.errors import InputError
from devskills.formats.openapi import OpenApiDocument
from devskills.settings.model import SecretSource
from devskills.workspace.processes import run_secret_command

_INVALID_SECRET = "devskills-wrong-credential"
_INVALID_LOGIN = f"devskills-no-such-user:{_INVALID_SECRET}"
_MIN_SECRET_LENGTH = 4
_NON_SECRET_VALUE = re.compile(
    r"[a-z]{0,10}|[\w.-]{1,7}|[\d.-]{1,10}|[a-z]+/[a-z.+-]+|[a-z]{1,12}(?:[ .-][a-z]{1,12})+"
)
_CREDENTIAL_WORDS = {"auth", "authentication", "key", "session", "signature"}

type CredentialSet = tuple[Credential, ...]


class SecurityScheme(NamedTuple):
    location: str
    """Empty for a client certificate."""
    name: str = "Authorization"
    prefix: str = ""

    def matches_header(self, name: str, value: str) -> bool:
        if self.location == "cookie":
            return name.lower() == "cookie" and f" {self.name}=" in f" {value}".replace(";", " ")
        is_same = self.location == "header" and name.lower() == self.name.lower()
        return is_same and value.lower().startswith(self.prefix.lower())


def parse_schemes(document: OpenApiDocument) -> dict[str, SecurityScheme]:
    swagger_nodes = document.root["securityDefinitions"].get_properties()
    nodes = swagger_nodes | document.root["components"]["securitySchemes"].get_properties()
    schemes = {}
    for name, node in nodes.items():
        node = document.resolve_node(node)
        match str(node.get("type")).lower():
            case "apikey":
                schemes[name] = SecurityScheme(str(node.get("in")), str(node.get("name")))
            case "mutualtls":
                schemes[name] = SecurityScheme("")
            case "http" | "basic":
                auth_scheme = str(node.get("scheme") or "basic").capitalize()
                schemes[name] = SecurityScheme("header", prefix=f"{auth_scheme} ")
            case _:
                schemes[name] = SecurityScheme("header", prefix="Bearer ")
    return schemes


class Keyring:
    def __init__(self, target: Target, schemes: Mapping[str, SecurityScheme]) -> None:
        self.schemes = schemes
        self.plain_headers: list[tuple[str, str]] = []
        """The user's other headers. They are sent with anonymous requests too."""
        self.credentials = [self._load_credential(*entry) for entry in target.credentials.items()]
        self.variables: dict[str, str] = {}
        """The shell variable for each plain header whose value may be a secret."""
        for name, value in target.headers:
            matched = frozenset(key for key in schemes if schemes[key].matches_header(name, value))
            variable = _format_variable_name(name)
            if matched or is_secret(name) or _CREDENTIAL_WORDS & set(split_words(name)):
                self.credentials.append(Credential("header", name, value, f"${variable}", matched))
            else:
                self.plain_headers.append((name, value))
                if not _NON_SECRET_VALUE.fullmatch(value):
                    self.variables[name] = variable
        self.secrets: set[str] = set()
        values = [credential.value for credential in self.credentials]
        values += (value for name, value in self.plain_headers if name in self.variables)
        self.add_secrets(secret for value in values for secret in _extract_secrets(value))
        names = [*dict(self.plain_headers), *(credential.name for credential in self.credentials)]
        names += (scheme.name for scheme in schemes.values())
        self.names = {name.lower() for name in names}
        """The parameters that the user's headers and credentials supply."""

    @classmethod
    def build_from_headers(cls, target: Target) -> Keyring:
        """For use before the document, and so any security scheme, is loaded."""
        return cls(replace(target, credentials={}), {})

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Add each encoding in which a service may echo `secrets`."""
        for secret in secrets:
            if len(secret) >= _MIN_SECRET_LENGTH:
                json_text = json.dumps(secret)[1:-1]
                self.secrets |= {secret, quote(secret), quote(secret, safe=""), json_text}

    def find_credential_sets(self, security: Iterable[Sequence[str]]) -> list[CredentialSet]:
        """Return the credentials for each requirement in `security` that can be satisfied."""
        credentials = self.credentials[::-1]
        by_scheme = {name: credential for credential in credentials for name in credential.schemes}
        unmatched = [credential for credential in self.credentials if not credential.schemes]
        credential_sets = (
            (*dict.fromkeys(by_scheme[name] for name in requirement), *unmatched)
            for requirement in security
            if requirement and by_scheme.keys() >= set(requirement)
        )
        return [*dict.fromkeys(credential_sets)]

    def list_credentials(self) -> CredentialSet:
        """Return the first credential for each header or parameter."""
        by_name = {(item.location, item.name.lower()): item for item in reversed(self.credentials)}
        return tuple(by_name.values())

    def _load_credential(self, name: str, source: SecretSource) -> Credential:
        if not (scheme := self.schemes.get(name)) or not scheme.location:
            names = ", ".join(key for key in self.schemes if self.schemes[key].location)
            raise InputError(
                f"The document has no security scheme `{name}` that takes a credential.",
                hint=f"It has: {names}." if names else "Pass the credential with --header.",
            )
        secret = _read_secret(source, name).removeprefix(scheme.prefix)
        variable = f"${_format_variable_name(source.env or name)}"
        login = variable if scheme.prefix == "Basic " and ":" in secret else ""
        value = scheme.prefix + (_encode_base64(secret) if login else secret)
        if scheme.location != "query" and not is_valid_header(scheme.name, value):
            raise InputError(
                f"The credential for `{name}` is not one line of ASCII text.",
                hint="Copy it again, without surrounding text.",
            )
        placeholder, schemes = scheme.prefix + variable, frozenset([name])
        return Credential(scheme.location, scheme.name, value, placeholder, schemes, login)


def format_credential_names(credentials: Iterable[Credential]) -> str:
    names = (f"`{min(credential.schemes, default=credential.name)}`" for credential in credentials)
    return " and ".join(dict.fromkeys(names))


def build_invalid_credential(credential: Credential) -> Credential:
    """Keep the format of `credential` but none of its value, so that no account gets locked."""
    if credential.value.lower().startswith("basic "):
        value = f"Basic {_encode_base64(_INVALID_LOGIN)}"
        return replace(credential, value=value, login=_INVALID_LOGIN)
    if credential.name.lower() == "cookie":
        value = re.sub(r"=[^;]*", f"={_INVALID_SECRET}", credential.value)
    else:
        prefix = re.match(r"[A-Za-z-]{1,12} ", credential.value)
        value = (prefix[0] if prefix else "") + _INVALID_SECRET
    return replace(credential, value=value, placeholder=re.sub(r'[$`"\\!]', "", value))


def _read_secret(source: SecretSource, scheme: str) -> str:
    if source.command:
        hint = f"It must print the credential for `{scheme}`."
        return run_secret_command(source.command, hint=hint)
    if not (value := os.environ.get(source.env or "", "").strip()):
        # The message omits `source.env`, because users mistakenly pass the secret itself.
        raise InputError(
            f"The variable with the credential for `{scheme}` is not set.",
            hint="Pass the variable's name, not its value, and export it.",
        )
    return value


def _extract_secrets(value: str) -> Iterator[str]:
    prefix, _, token = value.rpartition(" ")
    yield token
    yield from (piece for piece in re.findall(r"=([^;]+)", value) if len(piece) >= 8)
    if prefix.lower() == "basic" and re.fullmatch(r"(?:[\w+/]{4})*[\w+/]{2}[\w+/=]=?", token):
        login = base64.urlsafe_b64decode(f"{token}==").decode(errors="replace")
        user, _, password = login.partition(":")
        yield login
        # A common name such as "admin" is not masked. Some services take a key as the user name.
        yield from (part for part in (user, password) if not _NON_SECRET_VALUE.fullmatch(part))


def _format_variable_name(name: str) -> str:
    upper_name = name if name.isupper() else "_".join(split_words(name)).upper()
    return re.sub(r"\W|^(?=\d)", "_", upper_name)


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
