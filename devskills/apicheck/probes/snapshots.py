"""Selecting the reads that show an operation's state, and comparing their responses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from devskills.apicheck.http.messages import Response
from devskills.apicheck.names import IDENTIFIER_WORDS, normalize_name, singularize_noun, split_words
from devskills.apicheck.requests.encoding import Draft
from devskills.apicheck.requests.records import (
    Fields,
    extract_records,
    parse_resource_noun,
    select_key_fields,
)
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.formats.documents import get_mapping

_MAX_DEPTH = 8
_MAX_ANCESTORS = 3
_MAX_OTHER_LISTS = 3
_SIZE_WORDS = frozenset({"total", "count", "remaining"})
_DELETED_STATUSES = (204, 404, 410)

type RecordList = Sequence[Fields]


class Difference(NamedTuple):
    kind: Literal["added", "removed", "changed", "resized"]
    """`resized` is a change of the record count in a list's envelope."""
    key_field: str = ""
    """Empty when the response is one record, or its records have no key."""
    key: Any = None
    field: str = ""
    before: Any = None
    after: Any = None

    @property
    def signature(self) -> tuple[str, str]:
        """Identifies the change, independently of the record."""
        return self.kind, self.field


def compare_snapshots(before: Response, after: Response, *, is_item: bool) -> list[Difference]:
    """Ignore order. The result is empty if a request failed, because an error shows no state."""
    if not has_state(before):
        return []
    if after.status in _DELETED_STATUSES:
        return [Difference("removed")]
    if not has_state(after) or before.body == after.body:
        return []
    old, new = ([] if is_item else extract_records(response.json) for response in (before, after))
    if not (old or new):
        return [*_compare_fields(before.json, after.json)]
    return [*_compare_records(old, new), *_compare_sizes(before.json, after.json)]


def has_state(response: Response) -> bool:
    return response.is_success and isinstance(response.json, dict | list)


def _compare_records(old: RecordList, new: RecordList) -> Iterator[Difference]:
    if not (key_field := _find_key_field(old, new)):
        if len(old) == len(new):
            yield from _compare_fields(old, new)
        kind: Literal["added", "removed"] = "added" if len(new) > len(old) else "removed"
        yield from [Difference(kind)] * abs(len(new) - len(old))
        return
    old_by_key = {record[key_field]: record for record in old}
    new_by_key = {record[key_field]: record for record in new}
    for key, record in old_by_key.items():
        if key not in new_by_key:
            yield Difference("removed", key_field, key)
        elif record != new_by_key[key]:
            for difference in _compare_fields(record, new_by_key[key]):
                yield difference._replace(key_field=key_field, key=key)
    yield from (Difference("added", key_field, key) for key in new_by_key if key not in old_by_key)


def _find_key_field(old: RecordList, new: RecordList) -> str:
    """Return the unique field that matches the most records, which excludes a per-request id."""
    ranks = {}
    first_record = (old or new)[0]
    known_keys = select_key_fields(first_record)
    for name, value in first_record.items():
        old_keys, new_keys = (
            {record[name] for record in records if isinstance(record.get(name), int | str)}
            for records in (old, new)
        )
        is_stable_text = isinstance(value, str) and len(old) > 1 and old_keys == new_keys
        is_unique = (len(old_keys), len(new_keys)) == (len(old), len(new))
        if is_unique and (name in known_keys or is_stable_text):
            ranks[name] = len(old_keys & new_keys), normalize_name(name) in IDENTIFIER_WORDS
    return max(ranks, key=ranks.__getitem__, default="")


def _compare_fields(old: Any, new: Any) -> Iterator[Difference]:
    old_fields, new_fields = _flatten_fields(old), _flatten_fields(new)
    for field in old_fields | new_fields:
        if (before := old_fields.get(field)) != (after := new_fields.get(field)):
            yield Difference("changed", field=field, before=before, after=after)


def _compare_sizes(old: Any, new: Any) -> Iterator[Difference]:
    """Compare only the counts in two envelopes; their other fields describe the request."""
    envelopes = (
        {name: value for name, value in get_mapping(body).items() if not isinstance(value, list)}
        for body in (old, new)
    )
    for difference in _compare_fields(*envelopes):
        is_integer = type(difference.before) is type(difference.after) is int
        if is_integer and not _SIZE_WORDS.isdisjoint(split_words(difference.field)):
            yield difference._replace(kind="resized")


def _flatten_fields(value: Any) -> dict[str, Any]:
    """Map dotted paths to scalars. Those in arrays are sorted, so that their order is ignored."""
    columns = defaultdict(list)
    pending: list[tuple[tuple[str, ...], Any]] = [((), value)]
    while pending:
        path, current = pending.pop()
        if isinstance(current, list):
            pending += [(path, element) for element in current]
        elif not isinstance(current, dict):
            columns[".".join(path)].append(current)
        elif len(path) < _MAX_DEPTH:
            pending += [((*path, name), child) for name, child in reversed(current.items())]
    return {
        key: items[0] if len(items) == 1 else sorted(items, key=repr)
        for key, items in columns.items()
    }


class StateView(NamedTuple):
    """A GET that was checked without a side effect, and the request that it accepted."""

    endpoint: Endpoint
    draft: Draft


class StateViews:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        reads = (endpoint for endpoint in endpoints if endpoint.method == "GET")
        lists = (read for read in reads if not read.path_parameters and read.element_schema)
        self._list_counts = Counter(map(_get_record_fields, lists))
        self._by_route: dict[str, StateView] = {}
        self._lists_by_noun: dict[str, list[StateView]] = defaultdict(list)
        self._lists_by_parent: dict[str, list[StateView]] = defaultdict(list)
        self._lists_by_fields: dict[frozenset[str], list[StateView]] = defaultdict(list)

    def add_view(self, view: StateView) -> None:
        route, record = view.endpoint.route, view.endpoint.element_schema
        if route in self._by_route:
            return
        self._by_route[route] = view
        if record and (parent := route.rpartition("/")[0]):
            self._lists_by_parent[parent].append(view)
        if record and not view.endpoint.path_parameters:
            self._lists_by_noun[parse_resource_noun(route)].append(view)
            self._lists_by_fields[_get_record_fields(view.endpoint)].append(view)

    def is_independent(self, endpoint: Endpoint) -> bool:
        return not (self.find_related_views(endpoint) or self._has_equivalent_list(endpoint))

    def _has_equivalent_list(self, endpoint: Endpoint) -> bool:
        """Whether another list has the same record schema, and so may show the same records."""
        fields = _get_record_fields(endpoint)
        return len(fields) > 1 and 1 < self._list_counts[fields] <= _MAX_OTHER_LISTS

    def find_related_views(self, endpoint: Endpoint) -> list[StateView]:
        """The path parameters of each result are a prefix of those of `endpoint`."""
        routes = (endpoint.route, *list_ancestor_routes(endpoint.route))
        ancestors = [self._by_route[route] for route in routes if route in self._by_route]
        others = [*self._find_other_lists(endpoint)][:_MAX_OTHER_LISTS]
        related = {view.endpoint: view for view in (*ancestors[:_MAX_ANCESTORS], *others)}
        return [view for view in related.values() if view.endpoint is not endpoint]

    def _find_other_lists(self, endpoint: Endpoint) -> Iterator[StateView]:
        """Yield `/jobs` for `/next-job`, and `/queue/items` for `/queue/next`."""
        names = [parameter.name for parameter in endpoint.parameters if parameter.required]
        words = (word for name in (endpoint.route, *names) for word in reversed(split_words(name)))
        for noun in dict.fromkeys(map(singularize_noun, words)):
            yield from self._lists_by_noun.get(noun, [])[:1]
        if self._has_equivalent_list(endpoint):
            yield from self._lists_by_fields.get(_get_record_fields(endpoint), [])
        if endpoint.element_schema or endpoint.is_item:
            return
        groups = [self._lists_by_parent.get(endpoint.route.rpartition("/")[0], [])]
        field_sets = (frozenset(schema.properties) for schema in endpoint.response_schemas)
        groups += [self._lists_by_fields.get(fields, []) for fields in field_sets if fields]
        # A large group shares only a prefix such as `/api`, or a generic schema.
        yield from (view for group in groups if len(group) <= _MAX_OTHER_LISTS for view in group)


def list_ancestor_routes(route: str) -> list[str]:
    """Return the nearest first."""
    segments = route.split("/")
    return ["/".join(segments[:length]) for length in range(len(segments) - 1, 1, -1)]


def _get_record_fields(endpoint: Endpoint) -> frozenset[str]:
    return frozenset(endpoint.element_schema.properties if endpoint.element_schema else ())
