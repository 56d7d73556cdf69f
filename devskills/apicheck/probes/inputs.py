"""Checking that an operation accepts the documented inputs, and only those."""

import re
from typing import Any

from devskills.apicheck.http.messages import serialize_value
from devskills.apicheck.names import normalize_name
from devskills.apicheck.probes.context import ProbeExchange
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.requests.encoding import ABSENT, BODY, Draft, can_encode
from devskills.apicheck.requests.records import LIMIT_PARAMETERS, extract_records
from devskills.apicheck.requests.variations import Mutation, Slot, Variation, list_variations
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.spec_patches import SpecPatch
from devskills.formats.documents import get_list, get_mapping

_MAX_READS = 60
_MAX_WRITES = 30
_MAX_MEDIA_TYPES = 4
_LIMIT_TOLERANCE = 4  # extra items may be a header row, or belong to another list in the body
_FORMAT_ERROR = re.compile(
    r"\b(?:integer|number|boolean|string|array|timestamp|format|type|pars\w+|one of)\b", re.I
)
_INVALID_ERROR = re.compile(r"invalid(?!.*range)", re.IGNORECASE)
# Baselines store these as the subject of an `api.server-error`, so they must not change.
_CAUSES = {
    Mutation.DOCUMENTED: "a documented value of the {label}",
    Mutation.OPTIONAL: "the optional {label}",
    Mutation.OMITTED: "a request without the {label}",
    Mutation.INVALID: "an invalid {label}",
    Mutation.UNKNOWN: "the value `{value}` for the {label}",
}

type Attempt = tuple[Variation, ProbeExchange]


def check_inputs(probe: Probe, initial: ProbeExchange) -> list[ProbeExchange]:
    endpoint, variations = probe.endpoint, list_variations(probe.planner, initial.draft)
    if not probe.can_repeat:
        variations = [item for item in variations if item.mutation is Mutation.OMITTED]
    attempts: list[Attempt] = []
    for variation in variations[: _MAX_READS if endpoint.is_read else _MAX_WRITES]:
        draft = variation.build_draft(probe.planner, initial.draft)
        if probe.context.routes.is_shadowed(endpoint, draft.get_path_values(endpoint)):
            continue
        attempts.append((variation, exchange := probe.send_draft(draft)))
        if exchange.is_unavailable and not exchange.is_documented:
            break
    for variation, exchange in attempts:
        if _check_rejection(probe, initial.draft, (variation, exchange), attempts):
            continue
        value = "" if variation.value is ABSENT else serialize_value(variation.value)
        cause = _CAUSES[variation.mutation].format(label=variation.slot.label, value=value)
        probe.validate_exchange(exchange, cause)
        if exchange.is_accepted and exchange.status // 100 == initial.status // 100:
            _check_acceptance(probe, variation, exchange)
    exchanges = [exchange for _, exchange in attempts]
    # Swagger 2 lists media types for the whole API, and few operations support them all.
    if probe.can_repeat and not endpoint.registry.is_swagger:
        _check_request_media_types(probe, initial)
        _check_response_media_types(probe, initial, exchanges)
    return exchanges


def _check_acceptance(probe: Probe, variation: Variation, exchange: Exchange) -> None:
    slot, mutation, value, keyword = variation
    if mutation is Mutation.OMITTED:
        patch = slot.build_patch(is_required=False)
        probe.report_violation("required-not-enforced", exchange, slot, patch=patch)
    elif mutation is Mutation.INVALID:
        probe.report_violation("constraint-not-enforced", exchange, slot, keyword=keyword)
    elif normalize_name(slot.name) in LIMIT_PARAMETERS and type(value) is int:
        record_count = len(extract_records(exchange.response.json))
        if 0 < value < record_count - _LIMIT_TOLERANCE:
            probe.report_violation("limit-ignored", exchange, slot)


def _check_rejection(probe: Probe, base: Draft, attempt: Attempt, attempts: list[Attempt]) -> bool:
    """Report a rejection that the value itself caused, and return whether one was reported."""
    variation, exchange = attempt
    slot, mutation, _, keyword = variation
    if not (exchange.is_rejected and mutation.is_valid):
        return False
    is_named = any(map(exchange.is_named_in_error, slot.path[1:]))
    is_write, is_bound = not probe.endpoint.is_read, keyword in ("minimum", "maximum")
    has_control = base.has_value(slot.path) or any(
        other.slot == slot and other.mutation.is_valid and result.is_accepted
        for other, result in attempts
    )
    if mutation is Mutation.OPTIONAL:
        text = exchange.error_text
        is_format_error = _FORMAT_ERROR.search(text) or (is_named and _INVALID_ERROR.search(text))
        is_drift = bool(is_format_error) and _must_accept_all_values(slot.schema)
    elif is_write and is_bound:
        is_drift = is_named  # a business limit, such as the stock, may be inside the bounds
    else:
        is_drift = has_control or (is_named and keyword != "style")
    if not is_drift or any(map(exchange.is_named_in_error, _list_other_names(variation, attempts))):
        return False
    if is_write and not probe.repeat_draft(base).is_accepted:
        return False
    is_guaranteed = keyword == "enum" or (is_bound and not is_write)
    _report_rejection(probe, attempt, is_certain=is_guaranteed and has_control and is_named)
    return True


def _must_accept_all_values(schema: SchemaView, *, is_field: bool = False) -> bool:
    """Whether every valid value should be accepted, unlike for a name or a cursor."""
    schema = schema.resolved
    if schema.properties and not is_field:
        fields = map(schema.get_field, schema.properties)
        return all(_must_accept_all_values(field, is_field=True) for field in fields)
    is_date = schema.get("format") in ("date", "date-time")
    is_scalar = schema.type_name in ("boolean", "integer", "number")
    return is_date or is_scalar or bool(schema.enum_values)


def _list_other_names(variation: Variation, attempts: list[Attempt]) -> set[str]:
    """An error that names one of these concerns another input, or a generated value."""
    slot = variation.slot
    if variation.keyword == "choice":
        branches = slot.schema.alternatives
        return {
            name
            for name, value in get_mapping(variation.value).items()
            if not any(value in branch.get_field(name).enum_values for branch in branches)
        }
    excluded = {*slot.path, "body", *map(str, slot.schema.resolved.enum_values)}
    return {other.slot.name for other, _ in attempts} - excluded


def _report_rejection(probe: Probe, attempt: Attempt, *, is_certain: bool) -> None:
    (slot, _, value, keyword), exchange = attempt
    quoted = probe.context.quoter.quote_value(value[0] if get_list(value) else value)
    descriptions = dict.fromkeys(("", "enum", "null"), f"the value {quoted}")
    descriptions |= {"style": "two values in its documented style", "choice": quoted}
    probe.report_violation(
        "valid-input-rejected:value",
        exchange,
        slot,
        value=descriptions.get(keyword, f"its `{keyword}`"),
        is_minor=not is_certain,
        subject=f"{slot.subject} {quoted if keyword == 'enum' else keyword}".strip(),
        patch=_build_enum_patch(slot, value) if is_certain and keyword == "enum" else None,
    )


def _build_enum_patch(slot: Slot, value: Any) -> SpecPatch | None:
    """Remove `value` only from a parameter's inline enum: responses may use a shared one."""

    def remove_value(mapping: dict[str, Any]) -> None:
        mapping["enum"] = [member for member in mapping.get("enum", []) if member != value]

    if slot.schema.resolved.name or slot.location == "body" or isinstance(value, list):
        return None
    return SpecPatch(slot.schema.resolved.find_layer("enum"), remove_value)


def _check_request_media_types(probe: Probe, initial: ProbeExchange) -> None:
    others = (content for content in probe.endpoint.bodies if content is not initial.draft.content)
    for content in [*filter(can_encode, others)][:_MAX_MEDIA_TYPES]:
        media_type, node, schema = content
        body = probe.planner.body_generator.generate_value(schema, "")
        draft = initial.draft._replace(content=content).replace_value(BODY, body)
        if (exchange := probe.send_draft(draft)).status == 415:
            details: Any = {"node": node, "subject": media_type, "media_type": media_type}
            probe.report_violation("request-media-type", exchange, **details)
        else:
            probe.validate_exchange(exchange, f"a body of type `{media_type}`")


def _check_response_media_types(
    probe: Probe, initial: ProbeExchange, exchanges: list[ProbeExchange]
) -> None:
    documented = probe.endpoint.find_response(initial.status)
    if not (documented and probe.endpoint.is_read and len(documented.contents) > 1):
        return
    seen = {exchange.response.media_type for exchange in (initial, *exchanges)}
    concrete = (content for content in documented.contents if "*" not in content.media_type)
    unseen = [content for content in concrete if content.media_type not in seen]
    for media_type, node, _ in unseen[:_MAX_MEDIA_TYPES]:
        exchange = probe.send_draft(initial.draft._replace(accept=media_type))
        # With an id in the path, the record may determine the type, as a file does.
        is_ignored = exchange.is_accepted and exchange.response.media_type != media_type
        if exchange.status == 406 or (is_ignored and not probe.endpoint.path_parameters):
            details: Any = {"node": node, "subject": media_type, "media_type": media_type}
            probe.report_violation("media-type:accept", exchange, is_minor=True, **details)
        else:
            probe.validate_exchange(exchange, f"a request for `{media_type}`")
