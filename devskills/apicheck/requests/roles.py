"""Classifying an operation's effect on the service's records, from its names and its routes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from devskills.apicheck.names import (
    is_natural_key,
    is_plural,
    is_secret,
    normalize_name,
    singularize_noun,
    split_words,
)
from devskills.apicheck.requests.records import parse_resource_noun
from devskills.apicheck.spec.endpoints import Endpoint


def _parse_word_list(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Matched anywhere in a name.
_DESTRUCTIVE_VERBS = _parse_word_list(
    """
    logout signout logoff signoff delete remove destroy erase wipe purge flush clear truncate reset
    revoke invalidate unsubscribe shutdown restart reboot kill terminate anonymize anonymise
    deactivate cancel evict prune cleanup dequeue
    """
)
# Matched only in a verb's position.
_ACTION_VERBS = _DESTRUCTIVE_VERBS | _parse_word_list(
    """
    login signin authenticate drop pop empty expire subscribe reload stop trigger execute exec send
    resend activate enable disable approve reject accept decline confirm publish unpublish ban unban
    block unblock lock unlock suspend restore rollback migrate reindex rebuild regenerate rotate
    refresh sync seed pay refund reverse toggle impersonate create add update modify increment
    decrement mark consume redeem unlink disconnect follow unfollow
    lease allocate reserve claim acquire ack
    """
)
# Side-effect detection sends one request, whose effect these verbs make irreversible.
_IRREVERSIBLE_VERBS = _DESTRUCTIVE_VERBS | _parse_word_list(
    "send resend trigger execute approve pay refund consume pop"
)
# Also common as nouns: a run, a deploy, a merge.
_AMBIGUOUS_VERBS = _parse_word_list(
    """
    run start notify deploy merge import apply change edit upsert replace overwrite move rename
    transfer charge upgrade install bulk batch archive close
    """
)
_CREATION_VERBS = _parse_word_list("create add send subscribe")
# Creating one of these modifies the record that it references.
_ACTION_NOUNS = _parse_word_list(
    """
    refund chargeback reversal cancellation transfer payment payout charge capture withdrawal
    deposit transaction approval rejection merge deployment ban suspension transition dispatch
    redemption revocation deletion removal return adjustment assignment
    status rollback restore reset
    """
)
_EXCLUSIVE_WORDS = _parse_word_list("default primary main current preferred featured live")
_POSITION_NAMES = _parse_word_list("position index rank order sortorder displayorder ordinal")
_REPORT_NOUNS = ("status", "history", "count", "info")
_DETERMINERS = ("a", "an", "the", "all", "every", "this", "it", "them")
_QUERY_WORDS = _parse_word_list(
    "search list query filter find paginate count lookup validate preview calculate estimate render"
)
_SINGLETON_NAMES = _parse_word_list(
    """
    me self user account profile admin auth password credentials
    settings preferences config configuration options permissions token
    """
)


def find_action_word(endpoint: Endpoint) -> str:
    """Return the word that suggests a side effect of `endpoint`, such as `logout`, or empty."""
    segments = [*filter(None, map(split_words, re.split("[/?]", endpoint.route)))]
    route_words = [word for segment in segments for word in segment]
    if endpoint.is_read and route_words[1:] and route_words[-1] in _REPORT_NOUNS:
        return ""
    last = segments[-1] if segments else ()
    if endpoint.is_read:
        summary = split_words(str(endpoint.node.get("summary") or ""))
        verbs, unsafe = [*last[:1], *split_words(endpoint.operation_id)[:1]], _IRREVERSIBLE_VERBS
        verbs += map(singularize_noun, summary[:1] if summary[1:] else ())  # "Removes every item"
    else:
        verbs = [*_add_bigrams(last[:2]), *last[-1:]]
        unsafe = (_ACTION_VERBS | _AMBIGUOUS_VERBS) - _CREATION_VERBS
    words = (word for segment in segments for word in _add_bigrams(segment))
    destructive_word = next((word for word in words if word in _DESTRUCTIVE_VERBS), "")
    return destructive_word or next((verb for verb in verbs if verb in unsafe), "")


def is_action_resource(endpoint: Endpoint) -> bool:
    """Whether a creation modifies the record that it references, as `POST /refunds` does."""
    last = split_words(endpoint.route.rpartition("/")[2])[-1:]
    verb = _find_summary_verb(endpoint)
    return singularize_noun("".join(last)) in _ACTION_NOUNS or verb not in ("", *_CREATION_VERBS)


def is_action_value(value: object) -> bool:
    """Whether `value` is a command, such as the `delete` of `?action=delete`."""
    if isinstance(value, list):
        return any(map(is_action_value, value))
    if not isinstance(value, str):
        return False
    words = split_words(value)
    return "".join(words) in _ACTION_VERBS or not _DESTRUCTIVE_VERBS.isdisjoint(words)


def is_action_flag(name: str) -> bool:
    """Whether `name` starts with a verb, such as `markAsRead`."""
    return "".join(split_words(name)[:1]) in _ACTION_VERBS


def find_password_parameter(endpoint: Endpoint) -> str:
    """A generated password with a real user name could lock that account."""
    names = (parameter.name for parameter in endpoint.parameters if parameter.required)
    return next((name for name in names if is_secret(name) and "pass" in normalize_name(name)), "")


def is_position_field(name: str) -> bool:
    """A new record at an occupied position moves the other records."""
    return normalize_name(name) in _POSITION_NAMES


def is_exclusive_value(name: str, value: object) -> bool:
    """Whether only one record can have `value`, such as `isDefault: true`."""
    if value is True:
        return not _EXCLUSIVE_WORDS.isdisjoint(split_words(name))
    return isinstance(value, str) and normalize_name(value) in _EXCLUSIVE_WORDS


def _find_summary_verb(endpoint: Endpoint) -> str:
    """Return the verb of "Run the jobs" or "Returns it and marks it", but not of "Run details"."""
    texts = (str(endpoint.node.get(key) or "")[:300] for key in ("summary", "description"))
    first_sentences = "\n".join(re.split(r"[.\n]", text.strip())[0] for text in texts)
    for clause in re.split(r"\n|\b(?:and|then|also)\b", first_sentences):
        first, second, *_ = (*split_words(clause), "", "")
        # "Enables an app to find..." describes only the caller.
        for verb in (first, singularize_noun(first)) if first != "enables" else ():
            is_verb = second in _DETERMINERS or (verb != first and second and verb in _ACTION_VERBS)
            if verb in _DESTRUCTIVE_VERBS or (is_verb and verb in _ACTION_VERBS | _AMBIGUOUS_VERBS):
                return verb
    return ""


def _add_bigrams(words: tuple[str, ...]) -> list[str]:
    """Append each pair of adjacent `words`, so that `log-out` matches `logout`."""
    return [*words, *(first + second for first, second in pairwise(words))]


class OperationRole(Enum):
    READ = auto()
    CREATE = auto()
    UPDATE = auto()
    """Modifies the record that its path identifies."""
    DELETE = auto()
    OVERWRITE = auto()
    """Modifies existing data, whatever its inputs."""


class RouteTable:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._by_route: dict[str, dict[str, Endpoint]] = defaultdict(dict)
        for endpoint in endpoints:
            self._by_route[endpoint.route][endpoint.method] = endpoint
        self._prefixes = {route[:end] for route in self._by_route for end in range(len(route) + 1)}

    def get_methods(self, route: str) -> dict[str, Endpoint]:
        return self._by_route.get(route, {})

    def get_item_methods(self, collection: str) -> dict[str, Endpoint]:
        return self.get_methods(f"{collection}/{{}}")

    def match_path(self, path: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Yield each route that matches the end of `path`, with its parameter values."""
        for route in self._by_route:
            literals = route.split("{}")
            if not route or literals[0] not in path:
                continue
            if match := re.search("([^/]+)".join(map(re.escape, literals)) + "/?$", path):
                yield route, tuple(map(unquote, match.groups()))

    def is_shadowed(self, endpoint: Endpoint, values: Sequence[Any]) -> bool:
        """Whether `values` produce the path of another route, as `next` does in `/jobs/{id}`."""
        literals, routes = endpoint.route.split("{}"), [""]
        for literal, value in zip(literals, values, strict=False):
            prefixes = (route + literal + step for route in routes for step in ("{}", str(value)))
            routes = [prefix for prefix in prefixes if prefix in self._prefixes]
        others = {route + literals[-1] for route in routes} - {endpoint.route}
        return not others.isdisjoint(self._by_route)

    def classify_endpoint(self, endpoint: Endpoint) -> OperationRole:
        if endpoint.is_read:
            return OperationRole.READ
        if is_query(endpoint) or (endpoint.method == "POST" and self._is_creation(endpoint)):
            return OperationRole.CREATE
        if not endpoint.path_parameters:
            return OperationRole.OVERWRITE
        return OperationRole.DELETE if endpoint.method == "DELETE" else OperationRole.UPDATE

    def may_reference_existing(self, endpoint: Endpoint) -> bool:
        """Whether a request to `endpoint` may contain the id of an existing record."""
        if endpoint.is_read or is_query(endpoint):
            return True
        return (
            self.classify_endpoint(endpoint) is OperationRole.CREATE
            and not is_action_resource(endpoint)
            and [response.status for response in endpoint.success_responses] == ["201"]
            and "DELETE" in self.get_item_methods(endpoint.route)
        )

    def get_key_names(self, endpoint: Endpoint) -> set[str]:
        """Return the normalized names of the body fields that may identify a record."""
        collection = endpoint.route.removesuffix("/{}")
        noun, items = parse_resource_noun(collection), self.get_item_methods(collection).values()
        names = {normalize_name(key.name) for item in items for key in item.path_parameters[-1:]}
        return {"id", f"{noun}id", *names, *(name.removeprefix(noun) for name in names)} - {""}

    def _is_creation(self, endpoint: Endpoint) -> bool:
        route, (parent, _, last) = endpoint.route, endpoint.route.rpartition("/")
        if "{}" in last or not split_words(last) or self._has_enum_key(endpoint):
            return False
        if self.get_item_methods(route):
            return True
        if self._is_singleton(route) or "PUT" in self.get_methods(route):
            return False
        is_collection = is_plural(normalize_name(last))
        is_declared = bool(endpoint.responses.keys() & {"201", "202"}) or self._is_list_route(route)
        if endpoint.path_parameters or self._is_singleton(parent) or self.get_methods(parent):
            return is_collection and is_declared
        return is_declared or is_collection or bool(endpoint.bodies)

    def _has_enum_key(self, endpoint: Endpoint) -> bool:
        """No new key can be generated for a record whose key is an enum."""
        keys = self.get_key_names(endpoint)
        return any(
            body.schema.resolved.get_field(name).resolved.enum_values
            for body in endpoint.bodies[:1]
            for name in body.schema.resolved.required
            if is_natural_key(name) or normalize_name(name) in keys
        )

    def _is_singleton(self, route: str) -> bool:
        """Whether `route` is a single resource, such as `/settings`."""
        has_get = bool(route) and "GET" in self.get_methods(route)
        has_singleton_name = route.rpartition("/")[2] in _SINGLETON_NAMES
        return (has_get or has_singleton_name) and not self._is_list_route(route)

    def _is_list_route(self, route: str) -> bool:
        reader = self.get_methods(route).get("GET")
        schemas = reader.response_schemas if reader else []
        fields = (schema.get_field(name) for schema in schemas for name in schema.properties)
        items = (field.resolved.item_schema for field in fields)
        has_records = any(item and item.resolved.type_name == "object" for item in items)
        return has_records or any(schema.type_name == "array" for schema in schemas)


def is_query(endpoint: Endpoint) -> bool:
    """Whether `endpoint` only reads although it has a body, as `POST /orders/search` does."""
    last = split_words(endpoint.route.rpartition("/")[2])
    # The whole segment must match, because `/mailing-list` and `/spam-filter` are resources.
    has_query_name = last[-1:] == ("search",) or "".join(last) in _QUERY_WORDS
    is_post_query = endpoint.method == "POST" and has_query_name and "201" not in endpoint.responses
    return is_post_query or endpoint.method == "QUERY"
