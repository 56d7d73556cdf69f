"""The model's review: which side of each drift is wrong, and values for skipped operations."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from devskills.agent.evidence import EvidenceVerifier, locate_quote, split_sentences
from devskills.agent.task import Task
from devskills.apicheck.probes.probe import Probe
from devskills.apicheck.requests.records import extract_records, select_key_fields
from devskills.apicheck.run import ApiCheckRun
from devskills.apicheck.validation.drift import INFO
from devskills.errors import DeniedError, InputError
from devskills.formats.documents import get_mapping
from devskills.reports.model import Report
from devskills.reports.renderers.text import group_by_cause
from devskills.skills.definition import Effect, Schema, Skill, skill
from devskills.text import decode_text, truncate_text
from devskills.workspace.root import Workspace

_MAX_CAUSES = 40
_MAX_SKIPPED = 30
_MAX_CALLS = 40
_MAX_HINT_BYTES = 12_000
_MIN_QUOTE_LENGTH = 6
_SEGMENT = re.compile(r"[\w-]{3,}")
_NON_SOURCE_SUFFIXES = ("json", "yaml", "yml", "md", "lock", "html", "min.js")
_INSTRUCTIONS = """\
Code has compared an OpenAPI document with the live service, and its findings are facts. For each \
finding, look in the repository for the code that serves the operation, and say whether the \
document or the code is wrong. Missing authentication and leaked secrets are defects of the code \
unless the code clearly intends them. History often shows which side changed last: `git log -S` or \
`git blame` on the line, through run_git. Say `unsure` when the handler is not in the repository.

Some operations were skipped for lack of real values. Where seed data, fixtures, tests or the \
service's own lists show such values, call the operation with http_request. Code validates its \
responses, and adds what it finds to the report. Write plain sentences."""


class Verdict(Schema):
    finding: int = Field(description="Its number.")
    wrong: Literal["document", "code", "unsure"]
    reason: str = Field(description="Why, and what to change, in one or two sentences.")
    path: str = Field(description="The source file of the handler or model, or empty.")
    line: int = Field(description="The number of the quoted line, or 0.")
    quote: str = Field(description="The line of that file that shows it, copied exactly.")


class Review(Schema):
    summary: str = Field(description="What to fix first and why, in one to three sentences.")
    verdicts: list[Verdict]


class HttpRequestArgs(Schema):
    operation: str = Field(description="As the document has it, such as `GET /users/{id}`.")
    values: dict[str, str] = Field(default={}, description="By the name of a parameter or field.")


type FindingNumbers = dict[tuple[str, str], int]
"""Keyed by code and message. Findings from the model's own requests are appended."""


def build_review_task(
    workspace: Workspace, run: ApiCheckRun, report: Report, model: str, numbers: FindingNumbers
) -> Task[Review]:
    drifts = (item for item in report.findings if item.operation and item.severity is not INFO)
    skipped = run.scheduler.probes_needing_values[:_MAX_SKIPPED]
    operations, lines = {probe.endpoint.name for probe in skipped}, []
    for number, finding in enumerate(group_by_cause(drifts)[:_MAX_CAUSES], 1):
        numbers[finding.code, finding.message] = number
        operations.add(finding.operation.partition(",")[0])
        title = f"{finding.severity} {finding.code} in {finding.operation} ({finding.location})"
        lines += [f"{number}. {title}: {finding.message}", finding.evidence]
    reasons = (f"{probe.endpoint.name}: {probe.gaps[0].reason}" for probe in skipped)
    root_names = sorted(path.name for path in workspace.root.glob("[!.]*"))
    routes = [endpoint.route for endpoint in run.context.endpoints if endpoint.name in operations]
    sections = {
        "The document": run.spec_files.name,
        "Findings": "\n".join(lines) or "None.",
        "Skipped for lack of values": "\n".join(reasons),
        "The root directory": " ".join(root_names[:200]),
        "Recent commits": _run_git(workspace, "log", "-8", "--format=%h %s", "--name-only")[:3000],
        "Code that mentions these routes": _search_routes(workspace, routes),
    }
    text = "\n\n".join(f"# {title}\n{body}" for title, body in sections.items() if body)
    skills = [_build_http_skill(run, numbers)]
    return Task(model, _INSTRUCTIONS, workspace.presentable(text), Review, skills)


def apply_review(report: Report, review: Review, numbers: FindingNumbers) -> Report:
    comments = {verdict.finding: _format_verdict(verdict) for verdict in review.verdicts}
    findings = []
    for finding in report.findings:
        number = numbers.get((finding.code, finding.message), 0)
        findings.append(replace(finding, model_comment=comments.get(number, "")))
    return replace(report, summary=review.summary, findings=findings)


def _search_routes(workspace: Workspace, routes: Sequence[str]) -> str:
    """Find the declarations of `routes`, so that the model rarely needs its own search."""
    segments = ([*filter(_SEGMENT.fullmatch, route.split("/"))] for route in routes)
    if not (words := "|".join(sorted({names[-1] for names in segments if names}))):
        return ""
    pattern = f"""["'`]([^"'` ]*/({words})|({words})/)[^"'` ]*["'`]"""
    pathspecs = [".", *(f":!*.{suffix}" for suffix in _NON_SOURCE_SUFFIXES)]
    output = _run_git(workspace, "grep", "-nIE", "-B2", "-A8", "-e", pattern, "--", *pathspecs)
    return truncate_text("\n".join(line[:200] for line in output.split("\n")), _MAX_HINT_BYTES)


def _run_git(workspace: Workspace, *args: str) -> str:
    try:
        return workspace.presentable(decode_text(workspace.run_git(args).stdout))
    except InputError:  # there may be no repository
        return ""


def _build_http_skill(run: ApiCheckRun, numbers: FindingNumbers) -> Skill[Any]:
    probes = {probe.endpoint.name: probe for probe in run.scheduler.reported}
    lock, call_budget = threading.Lock(), iter(range(_MAX_CALLS))

    @skill(Effect.READ)  # it creates records only if the user passed --allow-writes
    def http_request(workspace: Workspace, args: HttpRequestArgs) -> str:
        """Call one documented operation of the service with these values, and check it again.
        Credentials and the other inputs are filled in. You get the status, the findings, and the
        identifiers in the response, but not its body.
        """
        if not (probe := probes.get(args.operation)):
            raise InputError(f"{args.operation} is not being checked.", hint="Copy its name.")
        if not probe.planner.may_reference_existing:
            raise DeniedError(f"{args.operation} could change existing data.", hint="Skip it.")
        if reason := run.scheduler.find_skip_reason(probe):
            raise DeniedError(f"{args.operation} is not sent: {reason}.", hint="Skip it.")
        planner = probe.create_planner(args.values)
        for parameter in (item for item in planner.parameters if item.name in args.values):
            if parameter.key in planner.protected_keys or planner.is_action_parameter(parameter):
                message = f"This value of `{parameter.name}` could change existing data."
                raise DeniedError(message, hint="Omit that parameter.")
        with lock:
            if next(call_budget, None) is None:
                raise DeniedError(f"{_MAX_CALLS} calls were made.", hint="Give your answer.")
            run.scheduler.retry_probe(probe, args.values)
            return "\n".join(_describe_probe(probe, numbers))

    return http_request


def _describe_probe(probe: Probe, numbers: FindingNumbers) -> Iterator[str]:
    if probe.initial:
        quoter, response = probe.context.quoter, probe.initial.response
        yield quoter.quote_response(response)
        for record in (extract_records(response.json) or [get_mapping(response.json)])[:5]:
            keys = [*select_key_fields(record).items()][:6]
            yield ", ".join(f"{name}: {quoter.quote_value(value, name)}" for name, value in keys)
    yield from (f"skipped: {gap.reason}" for gap in probe.gaps[:1])
    for drift in [*probe.drifts.values()][:10]:
        number = numbers.setdefault((drift.code, drift.message), len(numbers) + 1)
        yield f"{number}. {drift.severity} {drift.code}: {drift.message}"


def verify_review(review: Review, verifier: EvidenceVerifier, workspace: Workspace) -> Review:
    verdicts = []
    for verdict in review.verdicts:
        path, quote = verdict.path, verdict.quote
        is_quoted = len(quote.strip()) >= _MIN_QUOTE_LENGTH and verifier.contains_quote(quote)
        location = locate_quote(workspace, path, quote, verdict.line) if is_quoted else None
        if path and not (location or (is_quoted and verifier.contains_quote(path))):
            verifier.dropped_claims.append(quote or path)
        elif reason := " ".join(verifier.filter_claims(split_sentences(verdict.reason))):
            fields = vars(location) if location else {"path": ""}  # the line may be only in history
            verdicts.append(verdict.model_copy(update={"reason": reason, **fields}))
    summary = " ".join(verifier.filter_claims(split_sentences(review.summary)))
    return Review(summary=summary, verdicts=verdicts)


def _format_verdict(verdict: Verdict) -> str:
    is_unsure = verdict.wrong == "unsure"
    side = "It is unclear which is wrong" if is_unsure else f"The {verdict.wrong} is wrong"
    location = f" (see `{verdict.path}:{verdict.line}`)" if verdict.path else ""
    return f"{side}{location}. {verdict.reason}"
