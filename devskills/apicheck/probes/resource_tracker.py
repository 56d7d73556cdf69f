"""The records that this run created, which are the only ones that it may update or delete."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple
from urllib.parse import unquote

from devskills.apicheck.http.messages import Response
from devskills.apicheck.requests.encoding import PathValues
from devskills.apicheck.requests.records import (
    Binding,
    Fields,
    Record,
    RecordStore,
    extract_record,
    find_key,
    parse_resource_noun,
)
from devskills.apicheck.requests.roles import OperationRole, RouteTable, is_query
from devskills.apicheck.requests.values import MARKER
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.validation.exchange import Exchange
from devskills.text import format_count

_GENERATED_NAME = re.compile(rf"{MARKER}[0-9a-f]{{8}}")

type RouteCaller = Callable[[str, str, PathValues], Response]
"""See `ProbeContext.call_route`."""


class CreatedResource(NamedTuple):
    route: str
    values: PathValues
    path: str


class ResourceTracker:
    def __init__(self, routes: RouteTable, records: RecordStore, call_route: RouteCaller) -> None:
        self._routes = routes
        self._records = records
        self._call_route = call_route
        self._created: dict[str, dict[PathValues, CreatedResource]] = defaultdict(dict)
        self._deleted_paths: set[str] = set()
        self._untracked_counts: Counter[str] = Counter()
        self._candidates: dict[Endpoint, list[CreatedResource]] = defaultdict(list)
        self._verified_creators: set[Endpoint] = set()
        self._verified_keys: set[tuple[str, str]] = set()

    def list_routes(self) -> list[str]:
        return [*self._created]

    def list_bindings(self, route: str) -> list[Binding]:
        """Return the bindings in which the last parameter of `route` is a created record."""
        record_route = "".join(route.rpartition("{}")[:2])
        return [Binding(resource.values) for resource in self._list_resources([record_route])]

    def list_live_records(self) -> list[str]:
        remaining = [resource.path for resource in self._list_resources(self.list_routes())]
        for name, count in (+self._untracked_counts).items():
            remaining.append(f"what {format_count(count, 'call')} of {name} may have created")
        return remaining

    def track_request(self, endpoint: Endpoint) -> None:
        """A POST counts as having created a record until its response shows otherwise."""
        if endpoint.method == "POST" and not is_query(endpoint):
            self._untracked_counts[endpoint.name] += 1

    def track_response(self, exchange: Exchange, role: OperationRole, values: PathValues) -> None:
        endpoint, status = exchange.endpoint, exchange.status
        is_deleted = role is OperationRole.DELETE and endpoint.is_item and 200 <= status < 300
        if is_deleted and (resource := self._created.get(endpoint.route, {}).get(values)):
            self._deleted_paths.add(resource.path)
        if endpoint.method != "POST" or is_query(endpoint):
            return
        is_update = role is OperationRole.UPDATE and status in (200, 204)
        if is_update or exchange.is_denied or 400 <= status < 500:
            self._untracked_counts[endpoint.name] -= 1
        elif role is OperationRole.CREATE and exchange.is_accepted:
            self._track_creation(exchange, values)

    def has_candidates(self, endpoint: Endpoint) -> bool:
        return bool(self._candidates[endpoint])

    def verify_candidates(self, repeated: Exchange) -> None:
        """A `repeated` creation returns the same id if the service only finds or replaces."""
        keys = {resource.path for resource in self._candidates[repeated.endpoint][-2:]}
        if repeated.status in (400, 409, 422) or (repeated.is_accepted and len(keys) == 2):
            self._verified_creators.add(repeated.endpoint)
            self._accept_candidates(repeated.endpoint)

    def add_resource(self, resource: CreatedResource) -> None:
        self._created[resource.route].setdefault(resource.values, resource)
        self._deleted_paths.discard(resource.path)  # some databases reuse ids
        self._records.add_created_key(resource.route, resource.values)

    def delete_resources(self, routes: Iterable[str]) -> None:
        """Delete the newest first, so that children precede their parents."""
        for route, values, path in self._list_resources(routes)[::-1]:
            response = self._call_route("DELETE", route, values)
            # After a 404, a GET distinguishes a missing record from a missing DELETE route.
            if response.is_success or (
                response.status in (404, 410)
                and self._call_route("GET", route, values).status in (404, 410)
            ):
                self._deleted_paths.add(path)

    def _list_resources(self, routes: Iterable[str]) -> list[CreatedResource]:
        """Omit deleted records and their descendants."""
        return [
            resource
            for route in routes
            for resource in [*self._created.get(route, {}).values()]
            if self._deleted_paths.isdisjoint(accumulate(resource.path.split("/"), "{}/{}".format))
        ]

    def _accept_candidates(self, endpoint: Endpoint) -> None:
        for resource in self._candidates.pop(endpoint, ()):
            self._untracked_counts[endpoint.name] -= 1
            self.add_resource(resource)

    def _track_creation(self, exchange: Exchange, parents: PathValues) -> None:
        endpoint, location = exchange.endpoint, exchange.response.location.rstrip("/")
        record = Record(extract_record(exchange.response.json, endpoint.route), parents)
        self._records.add_record(endpoint.route, record)
        for route, values in self._routes.match_path(location):
            self._records.confirm_path(route, values)
        if not self._routes.get_item_methods(endpoint.route):
            return
        collection = exchange.request.path.rstrip("/")
        parent_path, _, last = location.rpartition("/")
        is_item_location = last.strip(".") and parent_path.endswith(collection)
        key = unquote(last) if is_item_location else self._find_verified_key(exchange, record)
        if key is not None and not self._records.was_listed(endpoint.route, key):
            resource = CreatedResource(endpoint.item_route, (*parents, key), f"{collection}/{key}")
            self._candidates[endpoint].append(resource)
            if endpoint in self._verified_creators:
                self._accept_candidates(endpoint)

    def _find_verified_key(self, exchange: Exchange, record: Record) -> Any:
        """Return the value that identifies `record` in its path, or None if that is uncertain."""
        route, request, response = exchange.endpoint.item_route, exchange.request, exchange.response
        parameter = next(iter(self._routes.get_methods(route).values())).path_parameters[-1]
        key = find_key(record.fields, parameter.name, parameter.schema, parse_resource_noun(route))
        if not key:
            return None
        sent_text = request.body or " ".join(part.text for part in request.parts)
        names = [name.encode() for name in _GENERATED_NAME.findall(sent_text)]
        is_record = response.status == 201 or any(name in response.body for name in names)
        # The id in a 202, or with a `Location` of another route, often identifies a job.
        may_be_job = response.status == 202 or "location" in response.headers
        is_certain = is_record and key.is_certain and not may_be_job
        if is_certain or (route, key.field) in self._verified_keys:
            return key.value
        # An issue has an `id` and a `number`, and the wrong one identifies another issue.
        stored = self._call_route("GET", route, (*record.parents, key.value))
        if stored.status == 200 and _is_same_record(stored, route, record.fields, names):
            self._verified_keys.add((route, key.field))
            return key.value
        return None


def _is_same_record(stored: Response, route: str, fields: Fields, names: list[bytes]) -> bool:
    """Compare by the generated `names` or, if none was sent, by at least two common `fields`."""
    if names:
        return any(name in stored.body for name in names)
    stored_fields = extract_record(stored.json, route)
    common = fields.keys() & stored_fields.keys()
    return len(common) > 1 and all(fields[name] == stored_fields[name] for name in common)
