"""The plain text format, and the grouping and detail lines that the other formats reuse."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from devskills.reports.markdown import format_list
from devskills.reports.model import Finding, Report, Severity
from devskills.text import collapse_whitespace, escape_invisible, format_count

_MAX_OPERATIONS = 4
_MAX_SYMPTOMS = 3


def render_text(report: Report) -> str:
    """Each finding starts with `path:line:column: severity:`, which editors can parse."""
    checks = "\n".join(
        f"{'skipped' if check.was_skipped else 'checked'}: {check.text}" for check in report.checks
    )
    blocks = [
        f"Claude: {report.summary}" if report.summary else "",
        *_iter_blocks(group_by_cause(report.findings)),
        checks,
        format_totals(report),
    ]
    return escape_invisible("\n\n".join(filter(None, blocks)))


def group_by_cause(findings: Iterable[Finding]) -> list[Finding]:
    """Merge API findings with equal code, severity and message, listing all their operations."""
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        key = (finding.code, finding.severity, finding.message) if finding.operation else index
        groups.setdefault(key, []).append(finding)
    return [replace(group[0], operation=_format_operations(group)) for group in groups.values()]


def format_totals(report: Report) -> str:
    problems = [finding for finding in report.findings if finding.severity is not Severity.INFO]
    counts = Counter(finding.severity for finding in problems)
    text = " and ".join(
        format_count(counts[severity], severity) for severity in Severity if counts[severity]
    )
    text = text or ("The checks found no problem" if report.summary else "No problem found")
    if (cause_count := len(group_by_cause(problems))) < len(problems):
        text += f", from {format_count(cause_count, 'cause')}"
    if report.ignored_count:
        text += f". {format_count(report.ignored_count, 'finding')} ignored"
    return f"{text}."


def format_message(finding: Finding) -> str:
    message = collapse_whitespace(finding.message)
    return f"(from Claude) {message}" if finding.is_from_model else message


def iter_detail_lines(finding: Finding) -> Iterator[str]:
    if finding.operation:
        yield f"in: {collapse_whitespace(finding.operation)}"
    yield from finding.evidence.splitlines()
    if finding.reproduce:
        yield f"reproduce: {finding.reproduce}"
    if finding.model_comment:
        yield f"Claude: {finding.model_comment}"
    yield from iter_symptom_lines(finding)
    if finding.fix:
        yield f"fix: {finding.fix.summary}"
        yield from (f"  {line}" for line in (finding.fix.command or "").splitlines())


def iter_symptom_lines(finding: Finding) -> Iterator[str]:
    for symptom in finding.symptoms[:_MAX_SYMPTOMS]:
        yield f"as a result: {collapse_whitespace(symptom.message)}"
    if omitted := finding.symptoms[_MAX_SYMPTOMS:]:
        yield f"as a result: {len(omitted):,} more"


def _format_operations(group: list[Finding]) -> str:
    return format_list([*dict.fromkeys(finding.operation for finding in group)], _MAX_OPERATIONS)


def _iter_blocks(findings: Sequence[Finding]) -> Iterator[str]:
    """Adjacent findings with the same code and request share a block, without duplicate lines."""
    for _, group in groupby(
        findings,
        lambda finding: (finding.code, finding.reproduce or id(finding), finding.operation),
    ):
        lines = (line for finding in group for line in enumerate(_iter_lines(finding)))
        yield "\n".join(line for _, line in dict.fromkeys(lines))


def _iter_lines(finding: Finding) -> Iterator[str]:
    location = finding.location
    position = f"{collapse_whitespace(location.path)}:{location.line or 1}:1: " if location else ""
    yield f"{position}{finding.severity}: {format_message(finding)} [{finding.code}]"
    yield from (f"    {line}" for line in iter_detail_lines(finding))
