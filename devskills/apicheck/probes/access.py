"""Checking that an operation requires the documented credentials, and no others."""

import math
from collections.abc import Sequence

from devskills.apicheck.http.credentials import (
    CredentialSet,
    Keyring,
    build_invalid_credential,
    format_credential_names,
)
from devskills.apicheck.http.messages import Credential
from devskills.apicheck.names import is_secret
from devskills.apicheck.probes.context import ProbeExchange
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.requests.encoding import Draft
from devskills.apicheck.requests.records import Binding
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.responses import VALID_REQUEST
from devskills.apicheck.validation.spec_patches import SpecPatch

_SAMPLE_SIZE = 3


def drop_refused_credentials(keyring: Keyring, probes: Sequence[Probe]) -> list[ProbeExchange]:
    """Remove refused credentials before they can lock an account, and return the refusals."""
    probes_by_set: dict[CredentialSet, list[Probe]] = {}
    for probe in probes:
        if probe.endpoint.method == "GET" and not probe.endpoint.path_parameters:
            for credentials in probe.credential_sets:
                probes_by_set.setdefault(credentials, []).append(probe)
    refusals, accepted = [], set[Credential]()
    for credentials, candidates in probes_by_set.items():
        sample = candidates[:: math.ceil(len(candidates) / _SAMPLE_SIZE)]
        for probe in sample:
            if not (refusal := _find_refusal(probe, credentials)):
                accepted.update(credentials)
                break
        if refusal and len(sample) > 1:  # a single refusal may be that operation's drift
            refusals.append(refusal)
    refused = {item for refusal in refusals for item in refusal.draft.credentials} - accepted
    keyring.credentials = [item for item in keyring.credentials if item not in refused]
    return [refusal for refusal in refusals if refused.intersection(refusal.draft.credentials)]


def _find_refusal(probe: Probe, credentials: CredentialSet) -> ProbeExchange | None:
    if not probe.stop_reason:
        with probe.watch_state():
            draft = probe.planner.build_draft(Binding(()))._replace(credentials=credentials)
            if (exchange := probe.send_draft(draft)).is_unauthenticated:
                return exchange
    return None


def send_authenticated(probe: Probe, draft: Draft) -> ProbeExchange:
    """Send with the documented credentials and, if they are refused, with the user's others."""
    preferred, *others = probe.context.list_credential_sets(probe.endpoint)
    first = probe.send_draft(draft._replace(credentials=preferred))
    if first.is_unauthenticated:
        for credentials in dict.fromkeys([*others, probe.context.keyring.list_credentials()]):
            if set(credentials) != set(preferred):
                exchange = probe.send_draft(draft._replace(credentials=credentials))
                if exchange.is_accepted:
                    _report_refusal(probe, first)
                    return exchange
    return first


def check_access(probe: Probe, draft: Draft, initial: Exchange | None) -> ProbeExchange | None:
    """Return the request that was served without valid credentials, if any.

    `initial` is None for a deletion, which succeeds only once and so is checked beforehand.
    """
    endpoint = probe.endpoint
    if _uses_client_certificate(probe):
        return None
    if not draft.credentials:
        if initial and endpoint.needs_credentials and _is_served(initial, None):
            probe.report_violation("auth-not-enforced", initial)
        return None
    anonymous = _try_credentials(probe, draft, (), "a request with no credentials")
    probe.verified_credentials = draft.credentials if initial and anonymous.is_denied else ()
    if not endpoint.needs_credentials:
        if anonymous.is_denied and not _has_secret_input(probe):
            _report_undocumented_auth(probe, anonymous, draft.credentials)
        return anonymous if anonymous.is_accepted else None
    if _is_served(anonymous, initial):
        probe.report_violation("auth-not-enforced", anonymous)
        return anonymous
    is_unexpected = anonymous.is_accepted or (anonymous.is_denied and not anonymous.is_documented)
    if is_unexpected and "401" in endpoint.responses:  # a 403 alone is for authenticated callers
        probe.report_violation("auth-status", anonymous)
    if initial:
        _check_other_schemes(probe, draft, initial)
    return _try_invalid_credentials(probe, draft, initial)


def explain_denial(probe: Probe, exchange: ProbeExchange) -> bool:
    """Return False if a generated input, such as a token, may have caused the denial."""
    endpoint, draft, is_forbidden = probe.endpoint, exchange.draft, exchange.status == 403
    if not endpoint.needs_credentials and _has_secret_input(probe):
        return False
    if is_forbidden and not probe.context.keyring.schemes and draft.values.get("query"):
        return False
    probe.validate_exchange(exchange)
    if is_forbidden and (draft.credentials or not endpoint.needs_credentials):
        probe.add_gap("it returned 403; pass credentials with permission to call it")
        return True
    if not (endpoint.needs_credentials or draft.credentials or exchange.is_login_redirect):
        _report_undocumented_auth(probe, exchange, ())
    probe.denial = exchange
    if _has_expected_credentials(probe, draft):
        probe.add_gap("it refused the credentials")
    else:
        schemes = " or ".join(" and ".join(names) for names in endpoint.security if names) or "them"
        probe.add_gap(f"it needs credentials; pass {schemes} with --header or --auth")
    return True


def resolve_refusals(probes: Sequence[Probe]) -> list[ProbeExchange]:
    """Report refusals of credentials that another operation accepts; return the first other one."""
    accepted = {credential for probe in probes for credential in probe.verified_credentials}
    unexplained = []
    for probe in probes:
        if probe.denial and _has_expected_credentials(probe, probe.denial.draft):
            if accepted.issuperset(probe.denial.draft.credentials):
                _report_refusal(probe, probe.denial, is_minor=True)
            else:
                unexplained.append(probe.denial)
    return unexplained[:1]


def _has_expected_credentials(probe: Probe, draft: Draft) -> bool:
    return bool(probe.credential_sets) or any(not item.schemes for item in draft.credentials)


def _check_other_schemes(probe: Probe, draft: Draft, initial: Exchange) -> None:
    credential_sets = probe.credential_sets
    for credentials in credential_sets:
        if set(credentials) != set(draft.credentials):
            exchange = _try_credentials(probe, draft, credentials, VALID_REQUEST)
            if exchange.is_unauthenticated:
                _report_refusal(probe, exchange)
    documented = {name for requirement in probe.endpoint.security for name in requirement}
    values = {credential.value for credentials in credential_sets for credential in credentials}
    for other in probe.context.keyring.credentials if credential_sets else ():
        if other.schemes and not other.schemes & documented and other.value not in values:
            exchange = _try_credentials(probe, draft, (other,), "a request with other credentials")
            if _is_served(exchange, initial):
                key, names = "auth-scheme-undocumented", format_credential_names([other])
                probe.report_violation(key, exchange, names=names, subject=other.name)


def _try_invalid_credentials(
    probe: Probe, draft: Draft, initial: Exchange | None
) -> ProbeExchange | None:
    """Replace each necessary credential with an invalid one."""
    credential_sets = probe.credential_sets
    for credentials in credential_sets or [tuple(draft.credentials)]:
        for credential in [item for item in credentials if item.schemes] or credentials:
            others = [other for other in credentials if other is not credential]
            if any(map(set(others).issuperset, credential_sets)):
                continue
            invalid = (*others, build_invalid_credential(credential))
            exchange = _try_credentials(probe, draft, invalid, "a request with a wrong credential")
            if _is_served(exchange, initial):
                names = format_credential_names([credential])
                probe.report_violation("auth-not-verified", exchange, names=names, subject=names)
                return exchange
    return None


def _try_credentials(
    probe: Probe, draft: Draft, credentials: CredentialSet, cause: str
) -> ProbeExchange:
    exchange = probe.repeat_draft(draft._replace(credentials=credentials))
    # An undocumented 404, a login page or an error body is an acceptable refusal.
    is_html = exchange.is_accepted and "html" in exchange.response.media_type
    is_refusal = not exchange.is_documented or is_html or exchange.has_error_body
    if exchange.status >= 500 or not is_refusal:
        probe.validate_exchange(exchange, cause)
    return exchange


def _is_served(exchange: Exchange, initial: Exchange | None) -> bool:
    """Some services refuse with a 200 that has a login page or an `error` field."""
    headers, media_type = exchange.response.headers, exchange.response.media_type
    has_new_error = exchange.has_error_body and not (initial and initial.has_error_body)
    if has_new_error or not exchange.is_accepted:
        return False
    if not initial:
        is_html = "html" in media_type and media_type not in exchange.endpoint.response_media_types
        return exchange.status < 300 and not is_html
    is_same_target = headers.get("location") == initial.response.headers.get("location")
    return media_type == initial.response.media_type and (exchange.status < 300 or is_same_target)


def _uses_client_certificate(probe: Probe) -> bool:
    """A client certificate applies to every connection, so no request is anonymous."""
    schemes = probe.context.keyring.schemes
    required = (schemes.get(name) for names in probe.endpoint.security for name in names)
    requires_certificate = any(scheme and not scheme.location for scheme in required)
    return requires_certificate and bool(probe.context.target.client_cert)


def _has_secret_input(probe: Probe) -> bool:
    """Whether the operation documents a credential as an input instead of a security scheme."""
    endpoint = probe.endpoint
    supplied = {credential.name.lower() for credential in probe.context.keyring.credentials}
    names = [parameter.name for parameter in endpoint.parameters]
    if "401" in endpoint.responses:
        names += [name for body in endpoint.bodies for name in body.schema.resolved.required]
    return any(is_secret(name) or name.lower() in supplied for name in names)


def _report_undocumented_auth(
    probe: Probe, exchange: Exchange, credentials: Sequence[Credential]
) -> None:
    security = [{min(item.schemes): list[str]()} for item in credentials if item.schemes]
    patch = None
    if len(security) == 1:
        patch = SpecPatch(probe.endpoint.node, lambda mapping: mapping.update(security=security))
    is_implied = "401" in probe.endpoint.responses and not probe.context.keyring.schemes
    probe.report_violation("auth-undocumented", exchange, is_minor=is_implied, patch=patch)


def _report_refusal(probe: Probe, exchange: Exchange, *, is_minor: bool = False) -> None:
    key, names = "auth-scheme-refused", format_credential_names(exchange.request.credentials)
    probe.report_violation(key, exchange, is_minor=is_minor, names=names, subject=names)
