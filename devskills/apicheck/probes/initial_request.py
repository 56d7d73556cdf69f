"""Getting one valid request accepted, or explaining why none is."""

import re
import shlex
from collections.abc import Sequence

from devskills.apicheck.names import is_identifier, is_mentioned_in
from devskills.apicheck.probes.access import explain_denial, send_authenticated
from devskills.apicheck.probes.context import ProbeExchange
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.requests.encoding import ABSENT, BODY, Draft
from devskills.apicheck.requests.records import Binding
from devskills.apicheck.requests.variations import Slot, iter_slots
from devskills.apicheck.validation.exchange import Exchange

_MISSING_INPUT_ERROR = re.compile(r"required|missing|must be (?:provided|present|given)", re.I)
_MAX_BINDINGS = 3
_MAX_OPTIONAL_SLOTS = 20
_MAX_NAMED_SLOTS = 4


def send_initial_request(probe: Probe, bindings: Sequence[Binding]) -> ProbeExchange | None:
    failures = []
    for binding in bindings[:_MAX_BINDINGS]:
        probe.tried_bindings.add(repr(binding.values))
        exchange = send_authenticated(probe, probe.planner.build_draft(binding))
        probe.first_exchange = probe.first_exchange or exchange
        if exchange.is_rejected and binding.is_known:
            exchange = _retry_with_optional_inputs(probe, binding, exchange)
        if exchange.is_accepted:
            probe.validate_exchange(exchange)
            return exchange
        failures.append((exchange, binding.is_known))
        if not (exchange.is_not_found or exchange.is_rejected or exchange.status == 403):
            break
    if failures:
        _explain_failure(probe, *failures[0])
    return None


def _skip_for_missing_values(probe: Probe, exchange: ProbeExchange) -> None:
    """Skip an operation whose failure may be caused by generated values."""
    probe.validate_exchange(exchange)
    endpoint, context = probe.endpoint, probe.context
    guessed = _list_guessed_names(probe, exchange.draft)
    unconfirmed = context.records.list_unconfirmed_parameters(endpoint, exchange.path_values)
    names = [*filter(exchange.is_named_in_error, guessed)]
    names = names or [parameter.name for parameter in unconfirmed] or guessed
    scope = "" if endpoint.is_read else f"{endpoint.name}:"
    flags = [f"--param {shlex.quote(f'{scope}{name}=...')}" for name in names[:_MAX_NAMED_SLOTS]]
    quote_response = context.quoter.quote_response
    actual = exchange.status if exchange.is_not_found else quote_response(exchange.response)
    hint = "; pass credentials with --header" if exchange.is_denied else ""
    hint = f"; pass real values with {' '.join(flags)}" if flags else hint
    probe.add_gap(f"it returned {actual}{hint}", needs_values=True)


def _list_guessed_names(probe: Probe, draft: Draft) -> list[str]:
    """Return the inputs outside the path whose value the document does not determine."""
    return [
        slot.name
        for slot in iter_slots(probe.planner, draft)
        if slot.location != "path"
        and (value := draft.get_value(slot.path)) is not ABSENT
        and not isinstance(value, bool)
        and not (isinstance(value, dict) and slot.schema.resolved.properties)
        and not slot.schema.resolved.enum_values
    ]


def _retry_with_optional_inputs(
    probe: Probe, binding: Binding, rejected: ProbeExchange
) -> ProbeExchange:
    """Try each input that the error names, then the document's example, then all inputs."""
    planner, base = probe.planner, rejected.draft
    slots = iter_slots(planner, base, include_headers=True)
    absent = [slot for slot in slots if not base.has_value(slot.path)]
    named = [slot for slot in absent if rejected.is_named_in_error(slot.name)]
    for slot in named[:_MAX_NAMED_SLOTS]:
        draft = planner.refresh_draft(base).replace_value(slot.path, slot.generate_value(planner))
        if (exchange := probe.send_draft(draft)).is_accepted:
            if len(named) == 1:  # if the error names two alternatives, neither is required
                _report_required(probe, named, rejected)
            return exchange
    drafts = [*planner.iter_example_drafts(base)]
    if absent:
        full_draft = planner.build_draft(binding, full=True)
        drafts.append(full_draft._replace(credentials=base.credentials))
    exchange = rejected
    for draft in drafts:
        if (exchange := probe.send_draft(draft)).is_accepted:
            probe.validate_exchange(exchange)
            added = [slot for slot in absent if draft.has_value(slot.path)]
            can_reduce = added and probe.can_repeat
            return _reduce_request(probe, exchange, added) if can_reduce else exchange
    needs_unknown_input = exchange.is_rejected and _requires_unknown_input(probe, exchange)
    return exchange if needs_unknown_input else rejected


def _reduce_request(probe: Probe, accepted: ProbeExchange, optional: list[Slot]) -> ProbeExchange:
    """Find which `optional` inputs of `accepted` the service requires."""

    def send_without(slots: Sequence[Slot]) -> ProbeExchange:
        draft = probe.planner.refresh_draft(accepted.draft)
        for slot in slots:
            draft = draft.replace_value(slot.path, ABSENT)
        return probe.send_draft(draft)

    if not (stripped := send_without(optional)).is_rejected:
        return stripped if stripped.is_accepted else accepted
    required = [slot for slot in optional[:_MAX_OPTIONAL_SLOTS] if send_without([slot]).is_rejected]
    removable = [slot for slot in optional if slot not in required]
    if required and (minimal := send_without(removable)).is_accepted:
        _report_required(probe, required, stripped)
        return minimal
    return accepted


def _report_required(probe: Probe, slots: Sequence[Slot], rejected: Exchange) -> None:
    for slot in slots:
        patch = slot.build_patch(is_required=True)
        probe.report_violation("input-really-required", rejected, slot, patch=patch)


def _explain_failure(probe: Probe, exchange: ProbeExchange, is_known: bool) -> None:
    status, content = exchange.status, exchange.draft.content
    if exchange.is_denied and explain_denial(probe, exchange):
        return
    if exchange.is_not_found:
        probe.not_found = exchange, is_known and not _list_guessed_names(probe, exchange.draft)
    elif status == 405 and is_known and _is_method_error(exchange):
        probe.report_violation("method-not-allowed", exchange)
    elif status == 406 and (media_types := probe.endpoint.response_media_types):
        probe.report_violation("media-type:accept", exchange, media_type=media_types[0])
    elif status == 415 and content:
        media_type, node, _ = content
        probe.report_violation("request-media-type", exchange, node=node, media_type=media_type)
    elif exchange.is_rejected and is_known:
        _explain_rejection(probe, exchange)
    elif 400 <= status < 500 and status != 429:
        _skip_for_missing_values(probe, exchange)
    else:
        probe.validate_exchange(exchange)
        probe.add_gap(exchange.response.failure or f"it returned {status}")


def _is_method_error(exchange: Exchange) -> bool:
    """Some services also return 405 when a record's state forbids a call."""
    if (methods := exchange.response.headers.get("allow")) is not None:
        return not is_mentioned_in(exchange.endpoint.method, methods)
    return not exchange.endpoint.path_parameters or exchange.is_named_in_error("method")


def _explain_rejection(probe: Probe, exchange: ProbeExchange) -> None:
    has_guesses = bool(_list_guessed_names(probe, exchange.draft))
    if _requires_unknown_input(probe, exchange):
        probe.report_violation("input-undocumented", exchange, is_minor=has_guesses)
    elif has_guesses or probe.endpoint.path_parameters:  # a record's state may be the cause
        _skip_for_missing_values(probe, exchange)
    else:
        probe.report_violation("valid-input-rejected", exchange, is_minor=exchange.is_documented)


def _requires_unknown_input(probe: Probe, exchange: ProbeExchange) -> bool:
    names = [slot.name for slot in iter_slots(probe.planner, exchange.draft) if slot.path != BODY]
    names += [parameter.name for parameter in probe.endpoint.parameters]
    is_documented = any(map(exchange.is_named_in_error, names))
    return bool(_MISSING_INPUT_ERROR.search(exchange.error_text)) and not is_documented


def explain_not_found(probe: Probe) -> None:
    if not probe.not_found:
        return
    (exchange, is_known), endpoint = probe.not_found, probe.endpoint
    is_explicit, parameters = str(exchange.status) in endpoint.responses, endpoint.path_parameters
    if not is_known:
        _skip_for_missing_values(probe, exchange)
    elif not parameters and (not is_explicit or endpoint.element_schema):  # an empty list is a 200
        probe.report_violation("route-missing", exchange, is_minor=is_explicit)
    elif endpoint.is_read and endpoint.is_item and is_identifier(parameters[-1].name):
        probe.report_violation("route-missing:record", exchange)
    else:
        probe.validate_exchange(exchange)
        reason = f"it returned {exchange.status}, so no success was validated"
        probe.add_gap(reason, needs_values=bool(parameters))
