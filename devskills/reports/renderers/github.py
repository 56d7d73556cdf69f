"""GitHub Actions workflow commands, which the runner shows as annotations."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from devskills.reports.model import Location, Report, Severity
from devskills.reports.renderers.text import group_by_cause, iter_detail_lines
from devskills.text import escape_invisible

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def render_github(report: Report) -> str:
    return "\n".join(iter_annotations(report))


def iter_annotations(report: Report) -> Iterator[str]:
    for finding in group_by_cause(report.findings):
        title = f"{finding.code} (from Claude)" if finding.is_from_model else finding.code
        text = "\n".join([finding.message, *iter_detail_lines(finding)])
        is_local_file = finding.location and "://" not in finding.location.path
        location = finding.location if is_local_file else None
        yield format_annotation(finding.severity, title, text, location)


def format_annotation(
    severity: Severity, title: str, text: str, location: Location | None = None
) -> str:
    position = {"file": location.path, "line": location.line} if location else {}
    properties = ",".join(
        f"{name}={_escape_value(str(value), ':,')}"
        for name, value in {"title": title, **position}.items()
        if value
    )
    return f"::{_LEVELS[severity]} {properties}::{_escape_value(text)}"


def _escape_value(text: str, separators: str = "") -> str:
    return re.sub(f"[%\n{separators}]", lambda match: quote(match[0]), escape_invisible(text))
