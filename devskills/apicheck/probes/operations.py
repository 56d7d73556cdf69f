"""The sequence of requests for one read, one creation, or one update or deletion."""

import random
from collections.abc import Iterator, Sequence

from devskills.apicheck.probes.access import check_access
from devskills.apicheck.probes.context import ProbeExchange
from devskills.apicheck.probes.initial_request import send_initial_request
from devskills.apicheck.probes.inputs import check_inputs
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.probes.resource_tracker import CreatedResource
from devskills.apicheck.requests.encoding import ABSENT, Draft
from devskills.apicheck.requests.records import Binding, build_next_page, is_empty_list
from devskills.apicheck.requests.roles import OperationRole, is_query
from devskills.apicheck.requests.values import generate_strings
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.schema_walker import find_valid_value

_EMPTY_LIST_REASON = "the list was empty, so its items were not validated; add a record"
_NOT_CREATED_REASON = "it would change a record that this run did not create"
_MAX_EXTRA_RECORDS = 2
_MAX_EXTRA_PAGES = 2


def list_untried_bindings(probe: Probe) -> list[Binding]:
    """Return the bindings for a read that has not succeeded, or that returned an empty list."""
    if probe.stop_reason or (probe.denial and not probe.initial):
        return []
    if not probe.initial:
        bindings = probe.planner.list_bindings()
        return [binding for binding in bindings if repr(binding.values) not in probe.tried_bindings]
    if all(gap.reason != _EMPTY_LIST_REASON for gap in probe.gaps):
        return []
    created = probe.context.tracker.list_bindings(probe.endpoint.item_route)
    return [Binding(binding.values[:-1]) for binding in created[:1]]


def probe_read(probe: Probe, bindings: Sequence[Binding]) -> list[ProbeExchange]:
    """Return one successful exchange for each path, as a source of identifiers."""
    endpoint, routes = probe.endpoint, probe.context.routes
    bindings = [binding for binding in bindings if not routes.is_shadowed(endpoint, binding.values)]
    if routes.get_methods(endpoint.route).get("GET", endpoint) not in probe.context.allowed:
        probe.add_gap("it would run the handler of a GET that is not sent")
    elif not bindings:
        probe.add_gap("its values produce the path of another operation", needs_values=True)
    else:
        with probe.watch_state():
            return _send_reads(probe, bindings)
    return []


def _send_reads(probe: Probe, bindings: Sequence[Binding]) -> list[ProbeExchange]:
    is_first_success, probe.gaps, probe.not_found = not probe.initial, [], None
    if not (initial := send_initial_request(probe, bindings)):
        return []
    probe.initial, others = initial, []
    if probe.is_reported and (initial.is_documented or initial.status < 300):
        if is_first_success:
            check_access(probe, initial.draft, initial)
        others += [*_read_extra_pages(probe, initial), *check_inputs(probe, initial)]
    others += _read_extra_records(probe, initial, bindings)
    served = [initial, *(exchange for exchange in others if exchange.response.is_success)]
    if not (non_empty := [exchange for exchange in served if not _has_empty_list(exchange)]):
        probe.add_gap(_EMPTY_LIST_REASON)
    known_values = [initial.path_values, *(binding.values for binding in bindings)]
    by_path = {exchange.request.path: exchange for exchange in reversed(non_empty or [initial])}
    return [item for item in reversed(by_path.values()) if item.path_values in known_values]


def _read_extra_pages(probe: Probe, exchange: ProbeExchange) -> Iterator[ProbeExchange]:
    parameters, protected = probe.endpoint.parameters, probe.planner.protected_keys
    query = (parameter for parameter in parameters if parameter.location == "query")
    names = [parameter.name for parameter in query if parameter.key not in protected]
    for _ in range(_MAX_EXTRA_PAGES):
        draft = build_next_page(names, exchange.draft, exchange.response)
        if not draft or draft.values == exchange.draft.values:
            return
        exchange = probe.send_draft(draft)
        if exchange.is_accepted or exchange.status >= 500:  # the page may not exist
            probe.validate_exchange(exchange, "a request for the next page")
        yield exchange


def _read_extra_records(
    probe: Probe, initial: ProbeExchange, bindings: Sequence[Binding]
) -> Iterator[ProbeExchange]:
    """Another record may have other fields, and another parent may have a non-empty list."""
    observed = (binding for binding in bindings if not binding.is_guess)
    untried = [binding for binding in observed if repr(binding.values) not in probe.tried_bindings]
    for binding in untried if _has_empty_list(initial) else untried[:_MAX_EXTRA_RECORDS]:
        probe.tried_bindings.add(repr(binding.values))
        draft = initial.draft.replace_path_values(probe.endpoint, binding.values)
        exchange = probe.send_draft(draft)
        if binding.is_known or exchange.is_accepted:
            probe.validate_exchange(exchange)
        yield exchange


def _has_empty_list(exchange: Exchange) -> bool:
    return is_empty_list(exchange.response.json, exchange.endpoint.route)


def probe_creation(probe: Probe) -> None:
    endpoint, planner, tracker = probe.endpoint, probe.planner, probe.context.tracker
    is_supplied = all(parameter.name in planner.supplied for parameter in endpoint.path_parameters)
    existing = planner.list_bindings() if planner.may_reference_existing or is_supplied else []
    if not (bindings := [*tracker.list_bindings(endpoint.route)[:1], *existing]):
        probe.add_gap(f"{_NOT_CREATED_REASON}; name one that it may change with --param")
        return
    probe.gaps, probe.not_found = [], None
    probe.initial = initial = send_initial_request(probe, bindings)
    if initial and is_query(endpoint):
        probe.context.records.add_response(endpoint, initial.path_values, initial.response.json)
    elif initial and tracker.has_candidates(endpoint):
        tracker.verify_candidates(probe.repeat_draft(initial.draft))
    _check_write(probe)


def probe_modification(probe: Probe) -> None:
    endpoint, context = probe.endpoint, probe.context
    if not (bindings := context.tracker.list_bindings(endpoint.route) or _find_unused_path(probe)):
        probe.add_gap(_NOT_CREATED_REASON)
        return
    binding = bindings[-1 if probe.role is OperationRole.DELETE else 0]
    probe.planner.record_key = binding.values[-1]
    if probe.role is OperationRole.DELETE:
        credentials = context.list_credential_sets(endpoint)[0]
        draft = probe.planner.build_draft(binding)._replace(credentials=credentials)
        probe.initial = check_access(probe, draft, None) or send_initial_request(probe, [binding])
        return
    probe.initial = send_initial_request(probe, [binding])
    if probe.initial and not binding.is_known:
        path = probe.initial.request.path
        context.tracker.add_resource(CreatedResource(endpoint.route, binding.values, path))
    _check_write(probe)


def _check_write(probe: Probe) -> None:
    if (initial := probe.initial) and (initial.is_documented or initial.status < 300):
        check_access(probe, initial.draft, initial)
        check_inputs(probe, initial)


def _find_unused_path(probe: Probe) -> list[Binding]:
    """Generate a key under which a PUT may create a record, and verify that GET returns 404."""
    endpoint, context = probe.endpoint, probe.context
    *parents, last = endpoint.path_parameters
    if endpoint.method != "PUT" or not endpoint.is_item or last.schema.resolved.enum_values:
        return []
    parent_route = endpoint.route.removesuffix("{}")
    candidates = generate_strings(last.schema.resolved, last.name, random.getrandbits(32))
    key = find_valid_value(candidates, last.schema, ABSENT)
    for parent in context.tracker.list_bindings(parent_route)[:1] if parents else [Binding(())]:
        values = (*parent.values, key)
        if key is not ABSENT and context.call_route("GET", endpoint.route, values).status == 404:
            return [Binding(values, is_known=False)]
    return []


def check_allow_header(probe: Probe) -> None:
    """Send OPTIONS without credentials to the path of a PUT or PATCH that would overwrite data.

    OPTIONS runs a handler that ignores the method. So the caller must have seen the service refuse
    anonymous requests, and each write on the path must require both credentials and a body.
    """
    endpoint, context, routes = probe.endpoint, probe.context, probe.context.routes
    if probe.role is not OperationRole.OVERWRITE or endpoint.method not in ("PUT", "PATCH"):
        return
    if context.target.client_cert or not all(
        other in context.allowed and other.needs_credentials and (other.is_read or other.needs_body)
        for other in routes.get_methods(endpoint.route).values()
    ):
        return
    request = context.build_request(endpoint, Draft({}))._replace(method="OPTIONS")
    response = context.client.send_request(request)
    methods = {method.strip().upper() for method in response.headers.get("allow", "").split(",")}
    methods -= {"", "HEAD", "OPTIONS"}
    # With a 405, some frameworks list the methods of only the first matching handler.
    documented = (routes.get_methods(route) for route, _ in routes.match_path(request.path))
    is_complete = response.status < 300 or methods.difference(*documented)
    if methods and is_complete and endpoint.method not in methods:
        exchange = Exchange(endpoint, request, response)
        probe.report_violation("method-not-allowed", exchange, is_minor=response.status >= 300)
