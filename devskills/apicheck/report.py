"""Building the report of a run."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from devskills.apicheck.baseline import Baseline, BaselineEntry
from devskills.apicheck.http.credentials import format_credential_names
from devskills.apicheck.http.messages import Request, format_curl_command
from devskills.apicheck.probes.context import ProbeContext
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.probes.scheduler import Scheduler
from devskills.apicheck.requests.roles import OperationRole
from devskills.apicheck.spec.loading import SpecFiles
from devskills.apicheck.validation.drift import INFO, Drift, load_violations
from devskills.apicheck.validation.exchange import Exchange
from devskills.reports.markdown import format_list
from devskills.reports.model import (
    CheckSummary,
    Coverage,
    Finding,
    Fix,
    Location,
    OperationResult,
    Report,
    Severity,
)
from devskills.text import clean_text, collapse_whitespace, format_count
from devskills.workspace.masking import MASK

_MAX_REASONS = 12
_MAX_NAMES = 3


def build_report(
    spec_files: SpecFiles, scheduler: Scheduler, baseline: Baseline, ignored_codes: Sequence[str]
) -> Report:
    context, probes = scheduler.context, scheduler.reported
    patterns = ["api." + code.removeprefix("api.") for code in ignored_codes]
    new_drifts = {probe: [*_iter_new_drifts(probe, baseline, patterns)] for probe in probes}
    pairs = [(probe, drift) for probe, drifts in new_drifts.items() for drift in drifts]
    locations = spec_files.locate_nodes(drift.node for _, drift in pairs)
    findings = [_build_finding(probe, drift, locations[drift.node]) for probe, drift in pairs]
    findings.sort(key=lambda finding: (list(Severity).index(finding.severity), finding.code))
    results = [_build_result(probe, drifts) for probe, drifts in new_drifts.items()]
    coverage = Coverage(context.client.request_count, results, context.tracker.list_live_records())
    skips = (CheckSummary(text, was_skipped=True) for text in _describe_skips(spec_files, coverage))
    return Report(
        "api-check",
        [*_iter_run_findings(scheduler, results), *findings],
        [*skips, CheckSummary(_format_totals(spec_files, context, coverage))],
        ignored_count=sum(len(probe.drifts) for probe in probes) - len(findings),
        coverage=coverage,
    )


def build_baseline_entry(probe: Probe, drift: Drift) -> BaselineEntry:
    return probe.endpoint.name, drift.code, probe.context.mask(drift.subject)


def _iter_new_drifts(probe: Probe, baseline: Baseline, patterns: list[str]) -> Iterator[Drift]:
    for drift in probe.drifts.values():
        is_ignored = any(fnmatch.fnmatchcase(drift.code, pattern) for pattern in patterns)
        if not is_ignored and build_baseline_entry(probe, drift) not in baseline.entries:
            yield drift


def _build_finding(probe: Probe, drift: Drift, location: Location) -> Finding:
    evidence = {"expected": drift.expected, "actual": drift.actual}
    is_modification = probe.role in (OperationRole.UPDATE, OperationRole.DELETE)
    if is_modification and drift.request and probe.tried_bindings:
        evidence["note"] = "this run created that record and deletes it; substitute another id"
    if location.line == 1:  # a minified document
        evidence["at"] = " > ".join(map(str, drift.node.pointer))
    return Finding(
        code=drift.code,
        severity=drift.severity,
        message=drift.message,
        evidence="\n".join(f"{key}: {collapse_whitespace(text)}" for key, text in evidence.items()),
        location=location,
        fix=Fix(drift.hint),
        operation=probe.endpoint.name,
        reproduce=_format_reproduction(drift.request, probe.context) if drift.request else "",
    )


def _format_reproduction(request: Request, context: ProbeContext) -> str:
    """Mask only known secrets, because the command needs generated values that resemble one."""
    command = clean_text(format_curl_command(request, context.target, context.keyring.variables))
    for secret in sorted(context.keyring.secrets, key=len, reverse=True):
        command = command.replace(secret, MASK)
    return command


def _build_result(probe: Probe, drifts: Sequence[Drift]) -> OperationResult:
    name, failures = probe.endpoint.name, [drift for drift in drifts if drift.severity is not INFO]
    observed_codes = {drift.code for drift in failures if drift.request}
    if not probe.initial:  # an undocumented 404 for a guessed id does not exercise the operation
        observed_codes.discard("api.status-undocumented")
    if probe.gaps and not observed_codes:
        return OperationResult(name, "skipped", probe.gaps[0].reason)
    if codes := dict.fromkeys(drift.code for drift in failures):
        return OperationResult(name, "failed", ", ".join(codes))
    if not probe.initial:
        return OperationResult(name, "skipped", "a known drift prevents a successful call")
    reason = "apart from known drifts" if len(drifts) < len(probe.drifts) else ""
    return OperationResult(name, "passed", reason)


def _iter_run_findings(scheduler: Scheduler, results: list[OperationResult]) -> Iterator[Finding]:
    """Yield one finding for a cause that blocks any number of operations."""
    context, refusals = scheduler.context, scheduler.refusals
    denials = [probe.denial for probe in scheduler.reported if probe.denial]
    if refusals:
        credentials = (item for refusal in refusals for item in refusal.request.credentials)
        challenge = re.match(r"\w{1,20}", refusals[0].response.headers.get("www-authenticate", ""))
        prefix = f"the prefix `{challenge[0]}`" if challenge else "any required prefix"
        details = {"names": format_credential_names(credentials), "prefix": prefix}
        yield _build_run_finding("credentials-refused", details, refusals[0], context)
    elif denials and not context.keyring.credentials:
        is_redirect = denials[0].is_login_redirect
        symptom = "redirects to a login page" if is_redirect else "requires credentials"
        details = {"symptom": symptom, "operations": format_count(len(denials), "operation")}
        yield _build_run_finding("credentials-needed", details, denials[0], context)
    elif all(result.status == "skipped" for result in results):
        yield _build_run_finding("nothing-checked", {}, None, context)


def _build_run_finding(
    key: str, details: dict[str, str], exchange: Exchange | None, context: ProbeContext
) -> Finding:
    violation = load_violations()[key]
    return Finding(
        code=violation.code,
        severity=violation.severity,
        message=violation.message.format_map(details),
        evidence=f"actual: {context.quoter.quote_response(exchange.response)}" if exchange else "",
        fix=Fix(violation.hint.format_map(details)),
        reproduce=_format_reproduction(exchange.request, context) if exchange else "",
    )


def _describe_skips(spec_files: SpecFiles, coverage: Coverage) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for result in coverage.operations:
        if result.status == "skipped":
            by_reason.setdefault(result.reason, []).append(result.operation)
    groups = sorted(by_reason.items(), key=lambda pair: -len(pair[1]))
    listed, omitted = groups[:_MAX_REASONS], groups[_MAX_REASONS:]
    lines = [f"{format_list(names, _MAX_NAMES)}: {reason}" for reason, names in listed]
    if omitted_count := sum(len(names) for _, names in omitted):
        lines.append(f"{omitted_count:,} more; --format json lists their reasons")
    lines += [*spec_files.read_errors.values()][:_MAX_REASONS]
    if coverage.remaining:
        lines.append(f"deleting {format_list(coverage.remaining, 20)}")
    return lines


def _format_totals(spec_files: SpecFiles, context: ProbeContext, coverage: Coverage) -> str:
    counts = Counter(result.status for result in coverage.operations)
    return (
        f"{format_count(len(coverage.operations), 'operation')} of {spec_files.name} at "
        f"{context.target.origin}, in {format_count(coverage.requests, 'request')}: "
        + ", ".join(f"{counts[status]:,} {status}" for status in ("passed", "failed", "skipped"))
    )
