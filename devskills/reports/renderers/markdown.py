"""The Markdown format."""

from collections.abc import Iterator

from devskills.reports.markdown import escape_inline, format_code, format_code_block, format_prose
from devskills.reports.model import Finding, Report
from devskills.reports.renderers.text import (
    format_message,
    format_totals,
    group_by_cause,
    iter_symptom_lines,
)


def render_markdown(report: Report) -> str:
    checks = "\n".join(
        f"- {'Skipped' if check.was_skipped else 'Checked'}: {escape_inline(check.text)}"
        for check in report.checks
    )
    findings = group_by_cause(report.findings)
    blocks = [
        f"## devskills {report.command}",
        format_totals(report),
        format_prose(f"Claude: {report.summary}") if report.summary else "",
        *(block for finding in findings for block in _iter_blocks(finding)),
        f"### What was checked\n\n{checks}" if checks else "",
    ]
    return "\n\n".join(filter(None, blocks))


def _iter_blocks(finding: Finding) -> Iterator[str]:
    yield f"### {finding.severity.capitalize()}: {format_code(finding.code)}"
    position = f" ({format_code(str(finding.location))})" if finding.location else ""
    yield escape_inline(format_message(finding)) + position
    yield f"In {format_code(finding.operation)}" if finding.operation else ""
    yield from map(format_code_block, filter(None, (finding.evidence, finding.reproduce)))
    yield escape_inline(f"Claude: {finding.model_comment}") if finding.model_comment else ""
    yield "\n".join(f"- {escape_inline(line)}" for line in iter_symptom_lines(finding))
    if finding.fix:
        yield f"**Fix:** {escape_inline(finding.fix.summary)}"
        yield format_code_block(finding.fix.command) if finding.fix.command else ""
