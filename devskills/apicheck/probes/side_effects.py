"""Detecting a read that changes data, by comparing state before and after it."""

import re
import time
from dataclasses import dataclass, field
from itertools import pairwise

from devskills.apicheck.http.messages import Request, Response
from devskills.apicheck.names import is_secret
from devskills.apicheck.probes.context import ProbeContext, ProbeExchange
from devskills.apicheck.probes.snapshots import Difference, compare_snapshots, has_state
from devskills.apicheck.requests.encoding import Draft
from devskills.apicheck.requests.planner import is_flag_or_enum, is_selector
from devskills.apicheck.requests.records import extract_records, select_key_fields
from devskills.apicheck.spec.endpoints import Endpoint, Parameter
from devskills.apicheck.validation.drift import Quoter
from devskills.apicheck.validation.exchange import Exchange
from devskills.formats.documents import get_mapping

# The sum exceeds a second, so that a timestamp with that resolution changes.
_CONTROL_DELAYS_SECONDS = (0, 0.02, 0.05, 0.1, 0.15, 0.3, 0.5)
_MAX_QUOTED_DIFFERENCES = 3
_MIN_SEQUENCE_LENGTH = 6
_MIN_TIMESTAMP_LENGTH = 8
_SEQUENTIAL_KEY = re.compile(r"\D*(\d{1,20})")


class SideEffectError(Exception):
    """Stops the probing of one operation. The message describes the change."""

    def __init__(self, message: str, exchange: ProbeExchange, *, is_confirmed: bool) -> None:
        super().__init__(message)
        self.exchange = exchange
        self.is_confirmed = is_confirmed


@dataclass
class _Watch:
    """A request that shows state, and its latest response."""

    endpoint: Endpoint
    request: Request
    snapshot: Response
    volatile: set[tuple[str, str]] = field(default_factory=set)
    """The signatures of changes that are not side effects."""

    def filter_changes(self, changes: list[Difference]) -> list[Difference]:
        return [change for change in changes if change.signature not in self.volatile]


class StateMonitor:
    """Monitors one operation. No other operation with the same views may run concurrently."""

    def __init__(self, context: ProbeContext, endpoint: Endpoint) -> None:
        self._context = context
        self._send_request = context.client.send_request
        self._endpoint = endpoint
        self._views = context.views.find_related_views(endpoint)
        self._watches: dict[str, _Watch] = {}
        self._active_watches: list[_Watch] = []
        self._self_watch: _Watch | None = None
        self._parameters = [*filter(self._may_change_effect, endpoint.parameters)]
        self._mode_parameters = [
            item
            for item in self._parameters
            if item.location == "path" or is_flag_or_enum(item.schema)
        ]
        self._seen_calls: set[str] = set()
        self._seen_modes: set[str] = set()
        self._pending_exchange: ProbeExchange | None = None

    def take_snapshots(self, draft: Draft) -> None:
        """Take the snapshots that are missing for the path values in `draft`."""
        values, requests = draft.get_path_values(self._endpoint), []
        for endpoint, view_draft in self._views:
            bound_draft = view_draft.replace_path_values(endpoint, values)
            requests.append((endpoint, self._context.build_request(endpoint, bound_draft)))
        paths = [request.path for _, request in requests]
        if paths != [watch.request.path for watch in self._active_watches]:
            self.verify_state()
        for endpoint, request in requests:
            if request.path not in self._watches:
                self._watches[request.path] = _Watch(endpoint, request, self._send_request(request))
        self._active_watches = [self._watches[path] for path in paths]

    def record_exchange(self, exchange: ProbeExchange) -> None:
        """Compare immediately after a new record, flag or enum value; otherwise, at the end."""
        request, response, get_value = exchange.request, exchange.response, exchange.draft.get_value
        call = repr([get_value(parameter.key) for parameter in self._parameters])
        if 400 <= response.status < 500 or call in self._seen_calls:
            return
        is_new_path = not self._self_watch or self._self_watch.request.path != request.path
        may_be_list = is_new_path and not self._endpoint.is_item and has_state(response)
        if may_be_list and extract_records(response.json):
            self._self_watch = _Watch(self._endpoint, request, response)
        self._seen_calls.add(call)
        self._pending_exchange = exchange
        mode = repr([get_value(parameter.key) for parameter in self._mode_parameters])
        if mode not in self._seen_modes:
            self._seen_modes.add(mode)
            self.verify_state()

    def verify_state(self) -> None:
        """Raise `SideEffectError` if a request since the last comparison changed state."""
        exchange, self._pending_exchange = self._pending_exchange, None
        if not exchange:
            return
        for watch in self._active_watches:
            self._verify_watch(watch, exchange)
        if self._self_watch and self._self_watch.request.path == exchange.request.path:
            self._verify_watch(self._self_watch, exchange)

    def _may_change_effect(self, parameter: Parameter) -> bool:
        """Whether a new value of `parameter` requires a new comparison."""
        if self._views or parameter.location == "path":
            return True
        return not is_selector(self._endpoint, parameter.name, parameter.schema.resolved)

    def _verify_watch(self, watch: _Watch, exchange: ProbeExchange) -> None:
        previous, changes = watch.snapshot, self._refresh_snapshot(watch)
        if watch is not self._self_watch:
            changes = [change for change in changes if not _is_unrelated(change, watch, exchange)]
        elif previous is exchange.response and _is_replaced(previous, changes):
            self._verify_replacement(watch, exchange, changes)
            return
        changes = self._drop_background_changes(watch, exchange, changes)
        if changes and all(map(_may_track_access, changes)):
            changes = self._drop_recurring_changes(watch, exchange, changes)
        if changes:
            message = self._describe_changes(watch, changes)
            raise SideEffectError(message, exchange, is_confirmed=True)

    def _verify_replacement(
        self, watch: _Watch, exchange: ProbeExchange, changes: list[Difference]
    ) -> None:
        """No record was returned twice. Decide without a control read, which may consume more."""
        removed = [change.key for change in changes if change.kind == "removed"]
        added = [change.key for change in changes if change.kind == "added"]
        sizes = (change for change in changes if change.kind == "resized")
        has_shrunk = not added or any(size.before - size.after == len(removed) for size in sizes)
        matches = [_SEQUENTIAL_KEY.fullmatch(str(key)) for key in (*removed, *added)]
        numbers = [int(match[1]) for match in matches if match]
        is_numbered = len(numbers) == len(matches)
        is_monotonic = len({left < right for left, right in pairwise(numbers)}) == 1
        if has_shrunk or is_monotonic or not is_numbered:
            is_confirmed = has_shrunk or (is_numbered and len(numbers) >= _MIN_SEQUENCE_LENGTH)
            message = self._describe_changes(watch, changes)
            raise SideEffectError(message, exchange, is_confirmed=is_confirmed)
        # A random sample or a newest-first feed: a queue would continue its sequence.
        watch.volatile.update(change.signature for change in changes)

    def _drop_background_changes(
        self, watch: _Watch, exchange: ProbeExchange, changes: list[Difference]
    ) -> list[Difference]:
        """Read `watch` repeatedly without calling the operation, and drop what still changes."""
        is_self = watch is self._self_watch
        for delay in _CONTROL_DELAYS_SECONDS:
            if not changes:
                break
            time.sleep(delay)
            control = self._refresh_snapshot(watch)
            if is_self and _is_consumed_per_read(changes, control):
                return changes
            watch.volatile.update(change.signature for change in control)
            if any(change.kind != "changed" for change in control):  # other clients are writing
                watch.volatile.update({("added", ""), ("removed", "")})
                if is_self:
                    return []
                changes = [change for change in changes if _is_requested_record(change, exchange)]
            changes = watch.filter_changes(changes)
        return changes

    def _drop_recurring_changes(
        self, watch: _Watch, exchange: Exchange, changes: list[Difference]
    ) -> list[Difference]:
        """A view counter changes again when the call is repeated; a `read_at` does not."""
        self._send_request(exchange.request)
        repeated = {(change.key, change.field) for change in self._refresh_snapshot(watch)}
        recurring = (change for change in changes if (change.key, change.field) in repeated)
        watch.volatile.update(change.signature for change in recurring)
        return watch.filter_changes(changes)

    def _refresh_snapshot(self, watch: _Watch) -> list[Difference]:
        response = self._send_request(watch.request)
        changes = compare_snapshots(watch.snapshot, response, is_item=watch.endpoint.is_item)
        if changes or has_state(response):
            watch.snapshot = response
        return watch.filter_changes(changes)

    def _describe_changes(self, watch: _Watch, changes: list[Difference]) -> str:
        quoted = changes[:_MAX_QUOTED_DIFFERENCES]
        parts = [_describe_change(change, self._context.quoter) for change in quoted]
        if omitted_count := len(changes) - len(quoted):
            parts.append(f"and {omitted_count:,} more")
        return f"in {watch.endpoint.name}, {', '.join(parts)}"


def _is_requested_record(change: Difference, exchange: ProbeExchange) -> bool:
    """Whether `change` is in a record that the request identifies, or the response contains."""
    body, keys = exchange.response.json, set(map(str, exchange.path_values))
    for record in (body, *get_mapping(body).values(), *extract_records(body)):
        keys.update(map(str, select_key_fields(get_mapping(record)).values()))
    return not change.key_field or str(change.key) in keys


def _is_unrelated(change: Difference, watch: _Watch, exchange: ProbeExchange) -> bool:
    """A request for one record does not explain a changed field in another."""
    names_record = len(exchange.endpoint.path_parameters) > len(watch.endpoint.path_parameters)
    is_ancestor = exchange.endpoint.route.startswith(f"{watch.endpoint.route}/")
    is_field_change = names_record and is_ancestor and change.kind == "changed"
    return is_field_change and not _is_requested_record(change, exchange)


def _is_replaced(previous: Response, changes: list[Difference]) -> bool:
    removed_count = sum(change.kind == "removed" for change in changes)
    return removed_count == len(extract_records(previous.json))


def _is_consumed_per_read(changes: list[Difference], control: list[Difference]) -> bool:
    """Whether both reads only removed records, and equally many."""
    first, second = (
        [change.kind for change in group if change.kind in ("added", "removed")]
        for group in (changes, control)
    )
    return first == second and set(first) == {"removed"}


def _may_track_access(change: Difference) -> bool:
    """Whether `change` resembles a counter, a timestamp or an ETag, and not a state or secret."""
    before, after = change.before or 0, change.after
    if change.kind != "changed" or is_secret(change.field):
        return False
    if isinstance(after, str):
        return len(after) >= _MIN_TIMESTAMP_LENGTH and any(map(str.isdigit, after))
    return {type(before), type(after)} <= {int, float} and after > before


def _describe_change(change: Difference, quoter: Quoter) -> str:
    kind, key_field, key, name, before, after = change
    record = key_field and f"the record with `{key_field}` {quoter.quote_value(key, key_field)}"
    if kind in ("added", "removed"):
        return f"{record or 'a record'} was {kind}"
    owner = f" of {record}" if record else ""
    old, new = quoter.quote_value(before, name), quoter.quote_value(after, name)
    return f"`{name}`{owner} changed from {old} to {new}"
