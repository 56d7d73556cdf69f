"""Build findings, and format the text in them."""

import re
from collections.abc import Iterable, Sequence

from devskills.reports.model import Finding, Fix, Location, Severity

COMMAND_NOT_FOUND = "shell.command-not-found"
CONFIGURATION_CHANGED = "checkout.configuration-changed"
_MAX_EVIDENCE_LINES = 8


def build_finding(
    code: str,
    message: str,
    fix: Fix | None,
    *,
    severity: Severity | None = None,
    evidence: str = "",
    location: Location | None = None,
    project: str = "",
    explains: Sequence[str] = (),
    matches_log: bool = False,
) -> Finding:
    """`severity` defaults to ERROR if `matches_log` is true, and to WARNING otherwise."""
    return Finding(
        code=code,
        severity=severity or get_severity(matches_log),
        message=message,
        evidence=evidence,
        location=location,
        fix=fix,
        project=project,
        explains=explains,
        matches_log=matches_log,
    )


def get_severity(is_error: object) -> Severity:
    return Severity.ERROR if is_error else Severity.WARNING


def format_names(names: Iterable[str], limit: int = 3) -> str:
    """Join the distinct `names`. Two or more past `limit` are replaced by their count."""
    parts = [f"`{name}`" for name in dict.fromkeys(names)]
    if len(parts) > limit + 1:
        parts[limit:] = [f"{len(parts) - limit:,} more"]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def format_subject(names: Iterable[str], singular: str, plural: str, limit: int = 3) -> str:
    """Join `names`, and append `singular` or `plural` according to their count."""
    distinct_names = list(dict.fromkeys(names))
    return f"{format_names(distinct_names, limit)} {plural if distinct_names[1:] else singular}"


def format_evidence(lines: Iterable[str]) -> str:
    distinct_lines = list(dict.fromkeys(filter(None, lines)))
    if (excess_count := len(distinct_lines) - _MAX_EVIDENCE_LINES) > 1:
        distinct_lines[_MAX_EVIDENCE_LINES:] = [f"and {excess_count:,} more"]
    return "\n".join(distinct_lines)


def format_operand(path: str) -> str:
    """Prefix a relative `path` with `./`, so that no program parses it as an option."""
    return path if path.startswith("/") else f"./{path}"


def find_line_number(text: str, pattern: str) -> int | None:
    match = re.search(pattern, text, re.MULTILINE)
    return text.count("\n", 0, match.start()) + 1 if match else None
