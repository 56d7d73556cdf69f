"""Findings and reports. Messages put paths, names and commands in backticks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import Any, Literal

from devskills.text import escape_surrogates


class Severity(StrEnum):
    ERROR = "error"
    """Provably broken."""
    WARNING = "warning"
    """Not provably broken, but the user should act."""
    INFO = "info"
    """No action is required."""


@dataclass(frozen=True)
class Location:
    path: str
    """Relative to the repository root, with forward slashes."""
    line: int | None = None

    def __str__(self) -> str:
        path = escape_surrogates(self.path)
        return f"{path}:{self.line}" if self.line else path

    def as_json(self) -> dict[str, Any]:
        return {"path": escape_surrogates(self.path), "line": self.line}


@dataclass(frozen=True)
class FixStep:
    argv: Sequence[str]
    directory: str = ""
    """Relative to the repository root."""


@dataclass(frozen=True)
class Fix:
    summary: str
    command: str | None = None
    """In the syntax of the user's shell, relative to the analyzed directory."""
    steps: Sequence[FixStep] = ()
    """The equivalent of `command`, if devskills may execute it."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: str
    severity: Severity
    message: str
    evidence: str = ""
    location: Location | None = None
    fix: Fix | None = None
    project: str = ""
    """The directory of the affected subproject."""
    explains: Sequence[str] = ()
    """Globs of the codes that are symptoms of this finding in the same project.

    Codes of another ecosystem (the prefix of a code) also match in nested projects.
    """
    matches_log: bool = False
    """Whether the error log that the user supplied shows this problem."""
    is_from_model: bool = False
    symptoms: Sequence[Finding] = ()
    operation: str = ""
    """The API operation, such as `GET /users/{id}`."""
    reproduce: str = ""
    """A command that reproduces the finding. The caller redacts it; masking would corrupt it."""
    model_comment: str = ""
    """Its JSON key is `opinion`."""

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "evidence": self.evidence,
            "location": self.location and self.location.as_json(),
            "fix": self.fix and {"summary": self.fix.summary, "command": self.fix.command},
            "source": "model" if self.is_from_model else "local",
            "symptoms": [symptom.as_json() for symptom in self.symptoms],
        }


@dataclass(frozen=True)
class CheckSummary:
    """One line on what was checked, such as "Python 3.12.1 in `.venv`, with 41 packages"."""

    text: str
    was_skipped: bool = False


@dataclass(frozen=True)
class OperationResult:
    operation: str
    status: Literal["passed", "failed", "skipped"]
    reason: str


@dataclass(frozen=True)
class Coverage:
    """The requests and operations that `api-check` covered."""

    requests: int
    operations: Sequence[OperationResult]
    remaining: Sequence[str]
    """The resources that the run created and could not delete."""


@dataclass(frozen=True)
class Report:
    command: str
    findings: Sequence[Finding]
    checks: Sequence[CheckSummary] = ()
    summary: str = ""
    """Written by the model."""
    ignored_count: int = 0
    coverage: Coverage | None = None

    @property
    def has_errors(self) -> bool:
        return any(finding.severity is Severity.ERROR for finding in self.findings)


def sanitize_report(
    report: Report,
    sanitize: Callable[[str], str],
    rewrite_command: Callable[[str], str | None] = lambda _: None,
) -> Report:
    """Apply `sanitize` to every text in `report`.

    A sanitized fix command could name another file, so a command that `sanitize` would change is
    replaced with the result of `rewrite_command`.
    """
    sanitize = cache(sanitize)  # many findings repeat the same text

    def sanitize_command(command: str) -> str | None:
        return command if sanitize(command) == command else rewrite_command(command)

    def sanitize_finding(finding: Finding) -> Finding:
        fix = finding.fix and replace(
            finding.fix,
            summary=sanitize(finding.fix.summary),
            command=finding.fix.command and sanitize_command(finding.fix.command),
        )
        return replace(
            finding,
            message=sanitize(finding.message),
            evidence=sanitize(finding.evidence),
            fix=fix,
            model_comment=sanitize(finding.model_comment),
            symptoms=[*map(sanitize_finding, finding.symptoms)],
        )

    if coverage := report.coverage:
        results = [replace(item, reason=sanitize(item.reason)) for item in coverage.operations]
        remaining = [*map(sanitize, coverage.remaining)]
        coverage = replace(coverage, operations=results, remaining=remaining)
    return replace(
        report,
        coverage=coverage,
        findings=[*map(sanitize_finding, report.findings)],
        checks=[replace(check, text=sanitize(check.text)) for check in report.checks],
        summary=sanitize(report.summary),
    )
