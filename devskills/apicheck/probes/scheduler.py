"""Deciding which operations are sent, and in which order."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from devskills.apicheck.http.messages import DEFAULT_METHODS, is_json
from devskills.apicheck.names import is_identifier
from devskills.apicheck.options import matches_patterns
from devskills.apicheck.probes.access import drop_refused_credentials, resolve_refusals
from devskills.apicheck.probes.context import ProbeContext, ProbeExchange, group_by_resource
from devskills.apicheck.probes.initial_request import explain_not_found
from devskills.apicheck.probes.operations import (
    check_allow_header,
    list_untried_bindings,
    probe_creation,
    probe_modification,
    probe_read,
)
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.probes.snapshots import StateView, has_state, list_ancestor_routes
from devskills.apicheck.requests.records import Binding
from devskills.apicheck.requests.roles import (
    OperationRole,
    find_action_word,
    find_password_parameter,
)
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.validation.examples import ExampleValidator
from devskills.apicheck.validation.exchange import Exchange
from devskills.errors import InputError
from devskills.progress import ProgressReporter

_BAR_WIDTH = 20
_MIN_SAMPLE_SIZE = 3


class Scheduler:
    def __init__(
        self,
        context: ProbeContext,
        selected: Sequence[Endpoint],
        forced: Sequence[str],
        progress: ProgressReporter,
    ) -> None:
        self.reported = [Probe(context, endpoint) for endpoint in selected]
        lists = _list_parent_lists(context, selected) if context.target.allows_writes else []
        self.probes = [Probe(context, endpoint, is_reported=False) for endpoint in lists]
        self.probes += self.reported
        for probe in self.probes:
            probe.is_forced = matches_patterns(probe.endpoint, forced)
        self.refusals: list[ProbeExchange] = []
        """Refusals of credentials that no operation accepts."""
        self.context = context
        self._progress = progress
        self._started_probes: set[Probe] = set()

    @property
    def probes_needing_values(self) -> list[Probe]:
        return [probe for probe in self.reported if probe.gaps and probe.gaps[0].needs_values]

    def run_probes(self) -> None:
        context = self.context
        by_role: dict[OperationRole, list[Probe]] = defaultdict(list)
        for probe in sorted(self.probes, key=_get_dependency_depth):
            if reason := self.find_skip_reason(probe):
                probe.add_gap(reason)
                if probe.endpoint.is_read:
                    context.allowed.discard(probe.endpoint)
            else:
                by_role[probe.role].append(probe)
        reads, updates = by_role[OperationRole.READ], by_role[OperationRole.UPDATE]
        ordered_reads = sorted(reads, key=_get_read_order)
        self.refusals = drop_refused_credentials(context.keyring, ordered_reads)
        self._run_reads(reads)
        self._run_writes(probe_creation, by_role[OperationRole.CREATE])
        self._run_writes(probe_modification, [probe for probe in updates if probe.can_repeat])
        self._run_reads(reads)  # again, with the ids of created records
        # An action such as `cancel` may make a record unusable, so actions and deletions run last.
        self._run_writes(probe_modification, [probe for probe in updates if not probe.can_repeat])
        self._run_writes(probe_modification, by_role[OperationRole.DELETE][::-1])
        _check_base_url(context, self.probes, is_finished=True)
        self.refusals = self.refusals or resolve_refusals(self.probes)
        for probe in self.reported:
            explain_not_found(probe)
        enforces_auth = any(probe.verified_credentials for probe in self.probes)
        if context.target.allows_writes and enforces_auth:
            context.run_concurrently(check_allow_header, self.reported)
        validator = ExampleValidator(context.quoter)
        for probe in self.reported:
            probe.add_results(validator.validate_examples(probe.endpoint), None)

    def find_skip_reason(self, probe: Probe) -> str:
        endpoint, planner = probe.endpoint, probe.planner
        if reason := endpoint.spec_error or probe.stop_reason:
            return reason
        if probe.role is OperationRole.OVERWRITE:
            return "it would overwrite existing data"
        if not (endpoint.method in DEFAULT_METHODS or self.context.target.allows_writes):
            effect = "may run the handler of a write" if endpoint.is_read else "writes"
            return f"it {effect}; pass --allow-writes"
        if endpoint.needs_body and endpoint.bodies and not planner.content:
            return f"its body is {endpoint.bodies[0].media_type}, which is not supported"
        if probe.role not in (OperationRole.READ, OperationRole.CREATE) or probe.is_forced:
            return ""
        required = (parameter for parameter in planner.parameters if parameter.required)
        names = (parameter.name for parameter in required if planner.is_action_parameter(parameter))
        if word := find_action_word(endpoint) or next(names, ""):
            return f"`{word}` suggests a side effect; --force PATH sends it anyway"
        if (name := find_password_parameter(endpoint)) and name not in planner.supplied:
            return f"it takes a password; pass it with --param {name}=..."
        return ""

    def retry_probe(self, probe: Probe, values: Mapping[str, str]) -> None:
        """Repeat a read or a creation with `values` for its inputs."""
        probe.planner = probe.create_planner(values)
        if probe.role is OperationRole.READ:
            probe_read(probe, probe.planner.list_bindings()[:1])
        else:
            probe_creation(probe)
        explain_not_found(probe)

    def _run_reads(self, probes: Sequence[Probe]) -> None:
        for _, group in groupby(probes, _get_dependency_depth):
            untried = {probe: list_untried_bindings(probe) for probe in group}
            batch = {probe: bindings for probe, bindings in untried.items() if bindings}
            results = self._read_batch(batch)
            for probe in batch:  # in document order, so that every run uses the same ids
                for exchange in results[probe]:
                    values, body = exchange.path_values, exchange.response.json
                    self.context.records.add_response(probe.endpoint, values, body)
            _check_base_url(self.context, probes, is_finished=False)

    def _read_batch(self, batch: dict[Probe, list[Binding]]) -> dict[Probe, list[ProbeExchange]]:
        def run_read(probe: Probe) -> None:
            self._report_progress(probe)
            results[probe] = probe_read(probe, batch[probe])

        views = self.context.views
        results: dict[Probe, list[ProbeExchange]] = {}
        for _, group in groupby(sorted(batch, key=_get_read_order), _get_read_order):
            # Of two lists of the same records, the one with fewer parameters is the safer read.
            stage = sorted(group, key=lambda probe: len(probe.endpoint.parameters))
            independent = [probe for probe in stage if views.is_independent(probe.endpoint)]
            self.context.run_concurrently(run_read, independent)
            for probe in stage:
                if probe not in results:  # sequential, so that a change has one possible cause
                    run_read(probe)
                is_safe = probe.endpoint.method == "GET" and not probe.is_forced
                initial = None if probe.stop_reason else probe.initial
                if is_safe and initial and has_state(initial.response):
                    views.add_view(StateView(probe.endpoint, initial.draft))
        return results

    def _run_writes(self, run_probe: Callable[[Probe], None], probes: Sequence[Probe]) -> None:
        def run_group(group: list[Probe]) -> None:
            for probe in group:
                self._report_progress(probe)
                run_probe(probe)

        for _, batch in groupby(probes, _get_dependency_depth):
            groups = group_by_resource(batch, lambda probe: probe.endpoint.route)
            self.context.run_concurrently(run_group, groups)

    def _report_progress(self, probe: Probe) -> None:
        self._started_probes.add(probe)
        count, total = len(self._started_probes), len(self.probes)
        bar = ("#" * (_BAR_WIDTH * count // total)).ljust(_BAR_WIDTH, ".")
        self._progress.show_progress(f"[{bar}] {count}/{total} {probe.endpoint.name}")


def _list_parent_lists(context: ProbeContext, selected: Sequence[Endpoint]) -> list[Endpoint]:
    """Return the unselected lists that `selected` writes need, to recognize existing records."""
    routes = (endpoint.route for endpoint in selected if not endpoint.is_read)
    parents = {route[: match.start()] for route in routes for match in re.finditer("/{}", route)}
    lists = (context.routes.get_methods(route).get("GET") for route in sorted(parents))
    unselected = context.allowed.difference(selected)
    return [endpoint for endpoint in lists if endpoint in unselected]


def _get_dependency_depth(probe: Probe) -> tuple[int, bool, bool]:
    """Operations that return ids sort before those that require them."""
    parameters, bodies = probe.endpoint.parameters, probe.endpoint.bodies
    names = [item.name for item in parameters if item.required and item.location != "path"]
    names += [name for body in bodies[:1] for name in body.schema.resolved.required]
    id_count = len(probe.endpoint.path_parameters)
    return id_count, id_count > 0 and not probe.endpoint.is_item, any(map(is_identifier, names))


def _get_read_order(probe: Probe) -> tuple[bool, bool, int]:
    """Lists and ancestors sort first, because they show what the other reads change."""
    endpoint, routes = probe.endpoint, probe.context.routes
    ancestors = map(routes.get_methods, list_ancestor_routes(endpoint.route))
    ancestor_count = sum("GET" in methods for methods in ancestors)
    return endpoint.method != "GET", not endpoint.element_schema, ancestor_count


def _check_base_url(context: ProbeContext, probes: Sequence[Probe], *, is_finished: bool) -> None:
    """Raise one error if every operation failed in the same way."""
    exchanges = [probe.first_exchange for probe in probes if probe.first_exchange]
    if not exchanges or (len(exchanges) < _MIN_SAMPLE_SIZE and not is_finished):
        return
    if all(map(_is_outage, exchanges)):
        first = exchanges[0].response
        raise context.client.mark_unavailable(first.failure or f"it returns only {first.status}")
    static = [exchange for exchange in exchanges if not exchange.endpoint.path_parameters]
    if len(static) < _MIN_SAMPLE_SIZE:
        return
    symptom, *others = {_classify_routing_error(exchange) for exchange in exchanges}
    if symptom and not others:
        url = context.target.origin + static[0].request.path
        actual = context.quoter.quote_response(static[0].response)
        raise InputError(
            f"Every route {symptom}. {url} returns {actual}.",
            hint="Pass the API's full base URL with --url, including its path. `/.` is the root.",
        )


def _is_outage(exchange: Exchange) -> bool:
    is_unexpected = exchange.is_unavailable and not exchange.is_documented
    return is_unexpected or exchange.status in (0, 429, 502)


def _classify_routing_error(exchange: Exchange) -> str:
    is_html = exchange.status == 200 and exchange.response.media_type == "text/html"
    if is_html and any(map(is_json, exchange.endpoint.response_media_types)):
        return "returns an HTML page"
    if exchange.is_accepted and exchange.status >= 300 and not exchange.is_documented:
        return "redirects"
    return "returns 404" if exchange.status == 404 else ""
