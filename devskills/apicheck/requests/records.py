"""Records, identifiers and page cursors extracted from the service's responses."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from devskills.apicheck.http.messages import Response
from devskills.apicheck.names import (
    IDENTIFIER_WORDS,
    is_identifier,
    is_secret,
    normalize_name,
    singularize_noun,
    split_words,
)
from devskills.apicheck.requests.encoding import ABSENT, Draft, PathValues
from devskills.apicheck.spec.endpoints import PLACEHOLDER, Endpoint, Parameter, normalize_route
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.schema_walker import find_valid_value
from devskills.formats.documents import get_list, get_mapping, get_string

LIMIT_PARAMETERS = ("limit", "perpage", "pagesize", "maxresults")
_PAGE_PARAMETERS, _OFFSET_PARAMETERS = ("page", "pagenumber"), ("offset", "skip")
PAGING_PARAMETERS = (*LIMIT_PARAMETERS, *_PAGE_PARAMETERS, *_OFFSET_PARAMETERS)

_MAX_RECORDS = 20
_NAME_FIELDS = ("slug", "login", "username", "name", "key", "code", "sha", "number")
_LISTING_WORDS = ("search", "list", "all", "query", "filter", "find", "paginate")
_RECORD_ENVELOPE_FIELDS = ("data", "result", "item")
_LIST_ENVELOPE_FIELDS = (*_RECORD_ENVELOPE_FIELDS, "record", "content", "value")
_NEXT_LINK = re.compile(r'<([^>]*)>[^,<]*rel="?next\b')
_NEXT_PAGE_FIELD = re.compile(r"^next|^(?:end)?cursor$|^continuation|^after$")
_CURSOR_PARAMETER = re.compile(r"cursor|token|after|marker|continu")

type Fields = Mapping[str, Any]


class Record(NamedTuple):
    fields: Fields
    parents: PathValues
    """The path values of the request that returned it."""


class RecordKey(NamedTuple):
    value: Any
    field: str
    is_certain: bool


class Binding(NamedTuple):
    """Values for the parameters of a path."""

    values: PathValues
    is_known: bool = True
    """Whether `values` are known to identify a record."""
    is_guess: bool = False
    """Whether `values` appeared in no response."""


class RecordStore:
    def __init__(self) -> None:
        self.unique_fields: dict[str, set[str]] = defaultdict(set)
        self._by_collection: dict[str, list[Record]] = defaultdict(list)
        self._by_noun: dict[str, list[Record]] = defaultdict(list)
        self._by_field: dict[str, Any] = {}
        self._confirmed: dict[str, list[PathValues]] = defaultdict(list)
        self._link_values: dict[tuple[str, str], Any] = {}
        self._identifiers: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._created_keys: dict[str, Any] = {}

    def add_response(self, endpoint: Endpoint, values: PathValues, body: Any) -> None:
        """Index the `body` of a successful read whose path had `values`."""
        route, records = endpoint.route, [] if endpoint.is_item else extract_records(body)
        self.confirm_path(route, values)
        self._add_link_values(endpoint, body)
        for fields in records:
            for name, value in select_key_fields(fields).items():
                self._identifiers[route].add((normalize_name(name), str(value)))
        self.unique_fields[route].update(_find_natural_keys(records))
        for fields in records[:_MAX_RECORDS]:
            self.add_record(route, Record(fields, values))
        if not records and isinstance(body, dict):
            self._index_record(route, Record(body, values))

    def add_record(self, collection: str, record: Record) -> None:
        self._by_collection[collection].append(record)
        self._index_record(collection, record)

    def add_created_key(self, route: str, values: PathValues) -> None:
        self.confirm_path(route, values)
        self._created_keys.setdefault(parse_resource_noun(route), values[-1])

    def confirm_path(self, route: str, values: PathValues) -> None:
        if values not in self._confirmed[route]:
            self._confirmed[route].append(values)

    def list_unconfirmed_parameters(
        self, endpoint: Endpoint, values: PathValues
    ) -> list[Parameter]:
        """Return the path parameters after the longest prefix of `values` known to exist."""
        routes = enumerate(_list_item_routes(endpoint), 1)
        counts = (count for count, route in routes if values[:count] in self._confirmed[route])
        return endpoint.path_parameters[max(counts, default=0) :]

    def was_listed(self, collection: str, key: Any) -> bool:
        noun = parse_resource_noun(collection)
        names = (*IDENTIFIER_WORDS, *_NAME_FIELDS, *(noun + name for name in IDENTIFIER_WORDS))
        return any((name, str(key)) in self._identifiers[collection] for name in names)

    def find_created_reference(self, name: str, schema: SchemaView) -> Any:
        """Like `find_reference`, but only for records that this run created."""
        noun = _parse_referenced_noun(name)
        return coerce_value(self._created_keys.get(noun), schema) if noun else ABSENT

    def find_reference(self, name: str, schema: SchemaView, unused_in: str | None = None) -> Any:
        """Return an id for a field such as `customerId`, absent from the collection `unused_in`."""
        if not (noun := _parse_referenced_noun(name)):
            return ABSENT
        normalized = normalize_name(name)
        keys = (find_key(record.fields, name, schema, noun) for record in self._by_noun[noun])
        fallback = coerce_value(self._by_field.get(normalized), schema)
        values = chain((key.value for key in keys if key), [fallback])
        used = self._identifiers[unused_in] if unused_in else ()
        return next((value for value in values if (normalized, str(value)) not in used), ABSENT)

    def get_link_value(self, endpoint: Endpoint, name: str) -> Any:
        return self._link_values.get((endpoint.operation_id, name), ABSENT)

    def iter_bindings(
        self, endpoint: Endpoint, count: int, guess_value: Callable[[Parameter], Any]
    ) -> Iterator[Binding]:
        """Yield values for the first `count` path parameters, the most reliable first."""
        if not count:
            yield Binding(())
            return
        parameters, route = endpoint.path_parameters[:count], _list_item_routes(endpoint)[count - 1]
        collection, last = route.removesuffix("{}").rstrip("/"), parameters[-1]
        noun = parse_resource_noun(collection)
        yield from map(Binding, self._confirmed[route][:_MAX_RECORDS])
        for record in self._by_collection[collection]:
            if key := find_key(record.fields, last.name, last.schema, noun):
                # A value with a slash is often a path of which only one segment is the key.
                is_known = key.is_certain and "/" not in str(key.value)
                yield Binding((*record.parents, key.value), is_known)
        # In `/repos/{owner}/{repo}`, one record must supply both values.
        group_size = min(count, 1 + collection.count("/") - collection.rstrip("{}/").count("/"))
        for parent in islice(self.iter_bindings(endpoint, count - group_size, guess_value), 1):
            for values in self._find_keys_by_noun(parameters[-group_size:], noun):
                yield Binding((*parent.values, *values), is_known=False, is_guess=parent.is_guess)
        for parent in islice(self.iter_bindings(endpoint, count - 1, guess_value), 1):
            yield Binding((*parent.values, guess_value(last)), is_known=False, is_guess=True)

    def _find_keys_by_noun(self, parameters: list[Parameter], noun: str) -> Iterator[list[Any]]:
        for fields, _ in self._by_noun[noun][:2]:
            keys = [find_key(fields, item.name, item.schema, noun) for item in parameters]
            if all(keys):
                yield [key.value for key in keys if key]
        first, *others = parameters
        if not others and (value := self.find_reference(first.name, first.schema)) is not ABSENT:
            yield [value]

    def _index_record(self, route: str, record: Record) -> None:
        self._by_noun[parse_resource_noun(route)].append(record)
        for name, value in record.fields.items():
            if is_identifier(name) and not is_secret(name) and _is_key_value(value):
                self._by_field.setdefault(normalize_name(name), value)

    def _add_link_values(self, endpoint: Endpoint, body: Any) -> None:
        for response in endpoint.success_responses:
            nodes = response.node["links"].get_properties().values()
            for link in map(endpoint.registry.document.resolve_node, nodes):
                for name, expression in get_mapping(link.get("parameters")).items():
                    value = _evaluate_link_expression(str(expression), body)
                    if _is_key_value(value) and (target := get_string(link.get("operationId"))):
                        self._link_values[target, name.rpartition(".")[2]] = value


def extract_records(body: Any, depth: int = 0) -> list[Fields]:
    """Return the items of a list, which may be inside two levels of envelopes."""
    if isinstance(body, list):
        return [{"name": item} if _is_key_value(item) else get_mapping(item) for item in body]
    payloads = _unwrap_envelope(body, id_fields=IDENTIFIER_WORDS) if depth < 2 else []
    lists = (extract_records(payload, depth + 1) for payload in payloads)
    return max(lists, key=_rank_record_list, default=[])


def extract_record(body: Any, route: str) -> Fields:
    """Return the single record in `body`, which may be inside an envelope."""
    payloads = _unwrap_envelope(body, (*_RECORD_ENVELOPE_FIELDS, parse_resource_noun(route)))
    return next(filter(None, map(get_mapping, payloads)), get_mapping(body))


def is_empty_list(body: Any, route: str) -> bool:
    payloads = _unwrap_envelope(body, (*_LIST_ENVELOPE_FIELDS, parse_resource_noun(route)))
    return [] in (body, *payloads) and not extract_records(body)


def _unwrap_envelope(
    body: Any, nouns: Sequence[str] = (), id_fields: Sequence[str] = ("id",)
) -> list[Any]:
    """Return the fields of `body` named by `nouns` (default: all), unless it is itself a record."""
    fields = get_mapping(body)
    if any(name in fields for name in id_fields):
        return []
    if not nouns:
        return [*fields.values()]
    return [fields[name] for name in fields if singularize_noun(normalize_name(name)) in nouns]


def select_key_fields(fields: Fields) -> dict[str, Any]:
    """Return the fields that may identify a record."""
    names = (name for name in fields if is_identifier(name) or normalize_name(name) in _NAME_FIELDS)
    return {name: fields[name] for name in names if _is_key_value(fields[name])}


def find_key(fields: Fields, name: str, schema: SchemaView, noun: str) -> RecordKey | None:
    """Find the value in `fields`, a record of type `noun`, for the parameter `name`."""
    field_names = {normalize_name(field): field for field in fields if not is_secret(field)}
    expected, is_id = normalize_name(name), is_identifier(name)
    exact_names = [expected, expected.removeprefix(noun), noun + expected]
    likely_names = IDENTIFIER_WORDS + _NAME_FIELDS if is_id else _NAME_FIELDS + IDENTIFIER_WORDS
    number_names = ["number"] if schema.resolved.type_name == "integer" and not is_id else []
    for candidate in (*exact_names, *number_names, *likely_names):
        value = fields.get(field_names.get(candidate, ""))
        if isinstance(value, dict) and candidate == expected:  # the `owner` of a repository
            key = find_key(value, "name", schema, "")
            name_values = (value[field] for field in _NAME_FIELDS if field in value)
            value = next(name_values, key and key.value)
        if (value := coerce_value(value, schema)) is not ABSENT:
            key_count = len(field_names.keys() & {*IDENTIFIER_WORDS, "slug", "number", "key"})
            is_exact = candidate in exact_names or (is_id and candidate in IDENTIFIER_WORDS)
            is_ambiguous = candidate == "id" and key_count > 1
            return RecordKey(value, field_names[candidate], is_exact and not is_ambiguous)
    return None


def coerce_value(value: Any, schema: SchemaView) -> Any:
    """Convert `value` to the type of `schema`, since a URL does not distinguish 17 from "17"."""
    if not _is_key_value(value):
        return ABSENT
    is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 100
    return find_valid_value((value, int(value) if is_digits else str(value)), schema, ABSENT)


def parse_resource_noun(route: str) -> str:
    """Return `user` for `/users/{}` and `/users/search`."""
    names = (name for name in map(normalize_name, route.split("/")[::-1]) if name)
    return singularize_noun(next((name for name in names if name not in _LISTING_WORDS), ""))


def build_next_page(names: Sequence[str], draft: Draft, response: Response) -> Draft | None:
    """Change only the query parameters in `names`. A link's host and path are ignored."""
    if not (record_count := len(extract_records(response.json))):
        return None
    links = _NEXT_LINK.findall(response.headers.get("link", ""))
    cursor_names = [name for name in names if _CURSOR_PARAMETER.search(normalize_name(name))]
    for cursor in filter(None, (*links, *_find_cursors(response.json))):
        _, is_url, query = cursor.partition("?")
        pairs = parse_qsl(query) if is_url else [(name, cursor) for name in cursor_names]
        if changes := {name: value for name, value in pairs if name in names}:
            return draft.replace_value(("query",), draft.values.get("query", {}) | changes)
    for name in names:
        current = draft.get_value(("query", name))
        if normalize_name(name) in _PAGE_PARAMETERS and current in (ABSENT, 0, 1):
            return draft.replace_value(("query", name), 2)
        if normalize_name(name) in _OFFSET_PARAMETERS and current in (ABSENT, 0):
            return draft.replace_value(("query", name), record_count)
    return None


def _find_cursors(body: Any, depth: int = 0) -> Iterator[str]:
    for name, value in get_mapping(body).items():
        cursor = get_mapping(value).get("href", value)
        if _NEXT_PAGE_FIELD.search(normalize_name(name)) and isinstance(cursor, str):
            yield cursor
        elif depth < 2:
            yield from _find_cursors(value, depth + 1)


def _list_item_routes(endpoint: Endpoint) -> list[str]:
    """Return the route up to each path parameter."""
    path = endpoint.path
    return [normalize_route(path[: match.end()]) for match in PLACEHOLDER.finditer(path)]


def _evaluate_link_expression(expression: str, body: Any) -> Any:
    source, _, pointer = expression.partition("#/")
    value = body if source == "$response.body" else None
    for step in pointer.split("/"):
        by_index = {str(index): item for index, item in enumerate(get_list(value))}
        value = (by_index or get_mapping(value)).get(step)
    return value


def _find_natural_keys(records: Sequence[Fields]) -> Iterator[str]:
    """If `records` have no id, any string field with distinct values may be their key."""
    if records and not any(map(is_identifier, records[0])):
        for name in (name for name, value in records[0].items() if isinstance(value, str)):
            if len({str(record.get(name)) for record in records}) == len(records):
                yield normalize_name(name)


def _parse_referenced_noun(name: str) -> str:
    """Return `customer` for `customerId`."""
    return "".join(split_words(name)[:-1]) if is_identifier(name) else ""


def _is_key_value(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and bool(value.strip(". ")))


def _rank_record_list(records: list[Fields]) -> tuple[bool, int]:
    """Prefer a list of objects to a list of scalars, and then the longer list."""
    return any(len(fields) > 1 or "name" not in fields for fields in records[:1]), len(records)
