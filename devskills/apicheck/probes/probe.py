"""The requests to one operation, and their results."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from devskills.apicheck.http.credentials import CredentialSet
from devskills.apicheck.http.messages import Credential, Request
from devskills.apicheck.probes.context import ProbeContext, ProbeExchange
from devskills.apicheck.probes.side_effects import SideEffectError, StateMonitor
from devskills.apicheck.requests.encoding import Draft
from devskills.apicheck.requests.planner import Planner, select_supplied_values
from devskills.apicheck.requests.roles import OperationRole
from devskills.apicheck.requests.variations import Slot
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.validation.drift import CoverageGap, Drift
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.responses import VALID_REQUEST


class Probe:
    def __init__(
        self, context: ProbeContext, endpoint: Endpoint, *, is_reported: bool = True
    ) -> None:
        """If not `is_reported`, the probe only reads a list to identify existing records."""
        self.context = context
        self.endpoint = endpoint
        self.is_reported = is_reported
        self.role = context.routes.classify_endpoint(endpoint)
        self.planner = self.create_planner({})
        self.drifts: dict[tuple[str, str], Drift] = {}
        self.patchable: dict[tuple[str, str, str], Drift] = {}
        """Two values missing from an enum are one drift, but need two patches."""
        self.gaps: list[CoverageGap] = []
        self.tried_bindings: set[str] = set()
        """The `repr` of each `Binding.values` that was sent."""
        self.first_exchange: ProbeExchange | None = None
        self.initial: ProbeExchange | None = None
        """The accepted request from which variations are derived."""
        self.not_found: tuple[ProbeExchange, bool] | None = None
        """A 404 that is not yet explained, and whether its ids were known to exist."""
        self.denial: ProbeExchange | None = None
        self.verified_credentials: Sequence[Credential] = ()
        """The credentials of an accepted request that was denied without them."""
        self.is_forced = False
        """Whether --force names the operation, which accepts its side effects."""
        self.stop_reason = ""
        """Set once the operation must not be sent again."""
        self._monitor: StateMonitor | None = None

    @property
    def can_repeat(self) -> bool:
        """A deletion, or an action such as `cancel`, succeeds only once per record."""
        is_idempotent = self.endpoint.method in ("PUT", "PATCH")
        return is_idempotent or self.role in (OperationRole.READ, OperationRole.CREATE)

    @property
    def credential_sets(self) -> list[CredentialSet]:
        """The user's credentials for each security requirement that they satisfy."""
        return self.context.keyring.find_credential_sets(self.endpoint.security)

    def create_planner(self, values: Mapping[str, str]) -> Planner:
        context, endpoint = self.context, self.endpoint
        supplied = {**select_supplied_values(context.params, endpoint), **values}
        return Planner(endpoint, context.routes, context.records, supplied, context.keyring.names)

    @contextlib.contextmanager
    def watch_state(self) -> Iterator[None]:
        """Exit the block, and stop this operation, when one of its requests changes data."""
        if self.is_forced:
            yield
            return
        self._monitor = monitor = StateMonitor(self.context, self.endpoint)
        try:
            yield
            monitor.verify_state()
        except SideEffectError as error:
            self._stop_after_side_effect(error)
        finally:
            self._monitor = None

    def _stop_after_side_effect(self, error: SideEffectError) -> None:
        self.context.allowed.discard(self.endpoint)
        self.context.client.reset_health_check()
        self.first_exchange = self.first_exchange or error.exchange
        self.initial = self.initial or error.exchange
        self.validate_exchange(error.exchange)
        if error.is_confirmed:
            self.report_violation("side-effect", error.exchange, actual=str(error))
            self.stop_reason = "it changes data"
        else:
            self.stop_reason = (
                "two reads returned no common record, so it may consume them; "
                "--force PATH sends it anyway"
            )
        self.gaps.insert(0, CoverageGap(self.stop_reason))

    def send_draft(self, draft: Draft) -> ProbeExchange:
        if monitor := self._monitor:
            monitor.take_snapshots(draft)
            exchange = self._send_request(draft)
            monitor.record_exchange(exchange)
            return exchange
        if self.endpoint.is_read:
            return self._send_request(draft)
        limiter = self.context.write_limiter
        with limiter.acquire_permit():
            was_concurrent = limiter.is_concurrent
            exchange = self._send_request(draft)
        if was_concurrent and (exchange.status >= 500 or exchange.status == 423):
            limiter.is_concurrent = False  # a database such as SQLite rejects a second writer
            return self.send_draft(draft)
        return exchange

    def repeat_draft(self, draft: Draft) -> ProbeExchange:
        """Send `draft` with new values for the body fields that must be unique."""
        return self.send_draft(self.planner.refresh_draft(draft))

    def _send_request(self, draft: Draft) -> ProbeExchange:
        context, endpoint = self.context, self.endpoint
        request = context.build_request(endpoint, draft)
        context.tracker.track_request(endpoint)
        exchange = ProbeExchange(endpoint, request, context.client.send_request(request), draft)
        context.tracker.track_response(exchange, self.role, exchange.path_values)
        return exchange

    def validate_exchange(self, exchange: Exchange, cause: str = VALID_REQUEST) -> None:
        """`cause` describes the request. Baselines store it, so its text must not change."""
        results = self.context.validator.validate_exchange(exchange, cause)
        self.add_results(results, exchange.request)

    def report_violation(
        self, key: str, exchange: Exchange, slot: Slot | None = None, **details: Any
    ) -> None:
        """Add the violation `key`. `slot` supplies the default `node`, `subject` and `label`."""
        if slot:
            details = {"node": slot.node, "subject": slot.subject, "label": slot.label} | details
        drift = self.context.validator.describe_exchange(key, exchange, **details)
        self.add_results([drift], exchange.request)

    def add_results(self, results: Iterable[Drift | CoverageGap], request: Request | None) -> None:
        for result in results:
            if isinstance(result, CoverageGap):
                self.gaps.append(result)
                continue
            drift = result._replace(request=request)
            self.drifts.setdefault((drift.code, drift.subject), drift)
            if drift.patch:
                self.patchable.setdefault((drift.code, drift.subject, drift.actual), drift)

    def add_gap(self, reason: str, *, needs_values: bool = False) -> None:
        self.gaps.append(CoverageGap(reason, needs_values))
