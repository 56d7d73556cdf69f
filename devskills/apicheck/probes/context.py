"""The state that all probes of a run share."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from devskills.apicheck.http.client import Client
from devskills.apicheck.http.credentials import CredentialSet, Keyring
from devskills.apicheck.http.messages import Request, Response
from devskills.apicheck.http.target import Target
from devskills.apicheck.probes.resource_tracker import ResourceTracker
from devskills.apicheck.probes.snapshots import StateViews
from devskills.apicheck.requests.encoding import Draft, PathValues, encode_request
from devskills.apicheck.requests.records import RecordStore
from devskills.apicheck.requests.roles import RouteTable
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.validation.drift import Quoter
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.responses import ResponseValidator
from devskills.concurrency import map_concurrently
from devskills.errors import ServiceError

_LOOPBACK_CONCURRENCY, _REMOTE_CONCURRENCY = 8, 4
_DRAIN_TIMEOUT = 2


@dataclass(frozen=True)
class ProbeExchange(Exchange):
    """An exchange with the draft of its request, from which a probe derives variations."""

    draft: Draft

    @property
    def path_values(self) -> PathValues:
        return self.draft.get_path_values(self.endpoint)


class WriteLimiter:
    """Allows concurrent writes until `is_concurrent` is set to False."""

    def __init__(self) -> None:
        self.is_concurrent = True
        self._condition = threading.Condition()
        self._active_count = 0
        self._is_stopped = False

    @contextlib.contextmanager
    def acquire_permit(self) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: self.is_concurrent or not self._active_count)
            if self._is_stopped:
                raise ServiceError("The run has been stopped.", hint="Start it again.")
            self._active_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._active_count -= 1
                self._condition.notify_all()

    def stop_writes(self) -> None:
        """Refuse new writes and wait for active ones, so that none races with the cleanup."""
        with self._condition:
            self._is_stopped = True
            self._condition.wait_for(lambda: not self._active_count, _DRAIN_TIMEOUT)


@dataclass
class ProbeContext:
    target: Target
    client: Client
    keyring: Keyring
    endpoints: Sequence[Endpoint]
    """All operations of the document."""
    allowed: set[Endpoint]
    """The `endpoints` that are not excluded, less any read that is skipped or has a side effect."""
    mask: Callable[[str], str]
    params: Mapping[str, str]
    """The user's values, keyed by `[SCOPE:]NAME`."""

    def __post_init__(self) -> None:
        self.routes = RouteTable(self.endpoints)
        self.records = RecordStore()
        self.views = StateViews(self.endpoints)
        self.write_limiter = WriteLimiter()
        self.quoter = Quoter(self.mask)
        self.validator = ResponseValidator(self.quoter)
        self.tracker = ResourceTracker(self.routes, self.records, self.call_route)

    def build_request(self, endpoint: Endpoint, draft: Draft) -> Request:
        base_path = self.target.resolve_base_path(endpoint.base_path)
        return encode_request(endpoint, draft, base_path, self.keyring.plain_headers)

    def call_route(self, method: str, route: str, values: PathValues) -> Response:
        """Send only the path `values` and credentials. The status is 0 if that is not allowed."""
        endpoint = self.routes.get_methods(route).get(method)
        if not endpoint or endpoint not in self.allowed:
            return Response(0)
        draft = Draft({}, credentials=self.list_credential_sets(endpoint)[0])
        request = self.build_request(endpoint, draft.replace_path_values(endpoint, values))
        return self.client.send_request(request)

    def list_credential_sets(self, endpoint: Endpoint) -> list[CredentialSet]:
        """Return each set that satisfies the document or, if none does, all credentials."""
        keyring = self.keyring
        return keyring.find_credential_sets(endpoint.security) or [keyring.list_credentials()]

    def delete_created(self) -> None:
        tracker = self.tracker
        self.run_concurrently(tracker.delete_resources, group_by_resource(tracker.list_routes()))
        tracker.delete_resources(tracker.list_routes())  # a reference may have blocked a deletion

    def run_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        max_workers = _LOOPBACK_CONCURRENCY if self.target.is_loopback else _REMOTE_CONCURRENCY
        return map_concurrently(function, items, max_workers=max_workers)


def group_by_resource[Item](
    items: Iterable[Item], get_route: Callable[[Item], str] = str
) -> list[list[Item]]:
    """Group `items` so that writes in different groups affect different records."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(get_route(item).partition("/{}")[0], []).append(item)
    return [*groups.values()]
