"""The model's review: the likely root cause, the order of fixes, and additional findings."""

import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from pydantic import Field

from devskills.agent.evidence import EvidenceVerifier, locate_quote, split_sentences
from devskills.agent.task import Task
from devskills.diagnose.excerpts import build_excerpt
from devskills.diagnose.failures import Failure
from devskills.diagnose.host import Host, filesystem
from devskills.diagnose.messages import CONFIGURATION_CHANGED
from devskills.errors import InputError
from devskills.reports.model import Finding, Fix, Report, Severity
from devskills.reports.renderers.text import iter_detail_lines
from devskills.skills.definition import Schema
from devskills.text import collapse_whitespace, decode_text, filter_git_output, truncate_text

MODEL_FINDING = "model.finding"
_MAX_FINDINGS = 60
_MAX_MODEL_FINDINGS = 5
_MAX_SECTION_BYTES = 20_000
_MAX_NAMES = 200
_MIN_QUOTE_LENGTH = 8
_FRAME = r'(?:  File "[^"\n]*(?:-packages|/lib/python|<frozen).*\n(?:    .*\n)*)'
_LIBRARY_FRAMES = rf"(?m)^{_FRAME}{{3,}}(?={_FRAME}{{2}})"
_INSTRUCTIONS = """\
You help a developer find out why a repository does not work on their machine. Code has checked \
the checkout, the shell, the toolchains and the installed packages, and its findings are facts.

Name the likeliest root cause of the error or symptom, and say so when you are unsure. Add a \
finding only for a fault that the checks missed and that you can quote evidence for, such as an \
uncommitted change to configuration that would break the application. Do not repeat a finding. \
You can change nothing, and you never ask for the value of a secret. Write plain sentences."""


class FurtherFinding(Schema):
    message: str = Field(description="What is wrong, and what it breaks.")
    quote: str = Field(description="The line that shows it, copied exactly.")
    path: str = Field(description="The file that holds the quote, or empty.")
    advice: str = Field(description="What to do about it, in a sentence.")


class Review(Schema):
    summary: str = Field(description="The likely root cause, in one to three sentences.")
    order: list[int] = Field(description="The findings' numbers, in the order to fix them.")
    further_findings: list[FurtherFinding]


def build_review_task(
    host: Host, report: Report, failure: Failure, note: str, model: str
) -> Task[Review]:
    findings = starmap(_format_finding, enumerate(report.findings[:_MAX_FINDINGS], 1))
    checks = (f"Skipped: {line.text}" if line.was_skipped else line.text for line in report.checks)
    log = _shorten_log(host.workspace.presentable(failure.log), report)
    installed = (
        f"{environment}: {', '.join(dict.fromkeys(map(str, packages)))}"
        for environment, packages in sorted(host.installed_packages.items())
        if packages
    )
    directory = f"`{host.start_directory}`" if host.start_directory else "the root directory"
    sections = {
        "The machine": f"{platform.system()} on {platform.machine()}, with {host.shell.name}. "
        f"The developer is in {directory}.",
        "What was checked": "\n".join(checks),
        "The root directory, with what git ignores": " ".join(_list_root_entries(host)),
        "Installed packages": truncate_text("\n".join(installed), _MAX_SECTION_BYTES // 2),
        "Findings": "\n".join(findings) or "None.",
        "The developer's note": note,
        "The error": f"{failure.outcome}\n{log}".strip(),
        "Uncommitted changes to configuration": _read_configuration_patch(host, report.findings),
    }
    text = "\n\n".join(f"# {title}\n{body}" for title, body in sections.items() if body)
    return Task(model, _INSTRUCTIONS, host.workspace.presentable(text), Review)


def verify_review(review: Review, verifier: EvidenceVerifier) -> Review:
    verified = []
    for finding in review.further_findings[:_MAX_MODEL_FINDINGS]:
        quote = finding.quote
        if len(quote.strip()) < _MIN_QUOTE_LENGTH or not verifier.contains_quote(quote):
            verifier.dropped_claims.append(quote)
        elif messages := verifier.filter_claims([finding.message]):
            hint = "".join(verifier.filter_claims([finding.advice]))
            verified.append(finding.model_copy(update={"message": messages[0], "advice": hint}))
    summary = " ".join(verifier.filter_claims(split_sentences(review.summary)))
    return Review(summary=summary, order=review.order, further_findings=verified)


def apply_review(host: Host, report: Report, review: Review) -> Report:
    ranks = {number: rank for rank, number in reversed(list(enumerate(review.order)))}
    numbers = range(1, len(report.findings) + 1)
    order = sorted(numbers, key=lambda number: ranks.get(number, len(review.order)))
    findings = [report.findings[number - 1] for number in order]
    findings += (_convert_finding(host, finding) for finding in review.further_findings)
    return replace(report, summary=review.summary, findings=findings)


def _format_finding(number: int, finding: Finding) -> str:
    header = f"{number}. {finding.severity} {finding.code} {finding.location or ''}"
    return "\n  ".join([f"{header}: {finding.message}", *iter_detail_lines(finding)])


def _shorten_log(log: str, report: Report) -> str:
    """Library frames are dropped first, so that a deep traceback keeps the project's frames."""
    if len(log) > _MAX_SECTION_BYTES:
        log = re.sub(_LIBRARY_FRAMES, "  [frames in libraries]\n", log)
    findings = (finding for finding in report.findings[:_MAX_FINDINGS] if finding.matches_log)
    evidence = (line.strip() for finding in findings for line in finding.evidence.split("\n"))
    quotes = [line for line in evidence if len(line) >= _MIN_QUOTE_LENGTH and line in log]
    return build_excerpt(log.split("\n"), _MAX_SECTION_BYTES, quotes)


def _list_root_entries(host: Host) -> list[str]:
    """Include ignored entries, such as build output, which the skills do not list."""
    names = filter(host.workspace.paths.is_allowed, filesystem.list_directory(host.root))
    return [f"{name}/" if (host.root / name).is_dir() else name for name in names][:_MAX_NAMES]


def _read_configuration_patch(host: Host, findings: Sequence[Finding]) -> str:
    locations = (finding.location for finding in findings if finding.code == CONFIGURATION_CHANGED)
    if not (paths := [f"./{location.path}" for location in locations if location]):
        return ""
    try:
        patch = decode_text(host.workspace.run_git(["diff", "HEAD", "--", *paths[:50]]).stdout)
    except InputError:
        return ""
    return truncate_text(filter_git_output(patch, host.workspace.presentable), _MAX_SECTION_BYTES)


def _convert_finding(host: Host, finding: FurtherFinding) -> Finding:
    """The fix has no command, because the model's text is never executed."""
    quote = re.sub(r"(?m)^\+", "", finding.quote)  # the prefix of a patch's added line
    return Finding(
        code=MODEL_FINDING,
        severity=Severity.WARNING,
        message=finding.message,
        evidence=collapse_whitespace(quote),
        location=locate_quote(host.workspace, finding.path, quote),
        fix=Fix(finding.advice) if finding.advice else None,
        is_from_model=True,
    )
