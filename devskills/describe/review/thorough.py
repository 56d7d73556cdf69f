"""`--thorough`: the patches are partitioned, and a sub-agent summarizes each part."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from devskills.agent.agent import Agent
from devskills.agent.evidence import EvidenceVerifier
from devskills.agent.loop import UnusableAnswerError
from devskills.agent.task import Task
from devskills.concurrency import map_concurrently
from devskills.describe.facts.change import ChangedFile
from devskills.describe.review.narrative import filter_claims
from devskills.describe.review.prompt import format_file_line, has_patch
from devskills.describe.store import DescriptionStore, compute_digest
from devskills.errors import InputError
from devskills.skills.definition import Schema
from devskills.text import compile_lazily, filter_git_output, truncate_text
from devskills.workspace.root import Workspace

_MAX_PARTS = 200
_MAX_CONCURRENCY = 6
_LINE_NUMBERS = compile_lazily(r"^@@ .*", re.MULTILINE)
_INSTRUCTIONS = """\
You read one part of a large pull request, and report to the colleague who writes its description \
and will not see these patches. Report what behaves differently, the most important first, and \
name the files. Merge routine edits into one point. Give at most 12 points and 4 concerns."""


class PartReport(Schema):
    summary: str = Field(description="What this part does, in a sentence or two.")
    points: list[str] = Field(description="One sentence each.")
    concerns: list[str] = Field(description="Risks, and behaviour that may break users.")


@dataclass
class _Part:
    paths: list[str] = field(default_factory=list)
    patches: list[str] = field(default_factory=list)
    size: int = 0


@dataclass(frozen=True)
class PatchReports:
    reports: Sequence[str] = ()
    read_paths: frozenset[str] = frozenset()


def review_all_patches(
    workspace: Workspace,
    files: Sequence[ChangedFile],
    agent: Agent,
    store: DescriptionStore,
    *,
    part_bytes: int,
    refresh: bool,
) -> PatchReports:
    """Each report is cached on arrival, so a rerun requests only the parts that failed."""
    readable = [file for file in files if has_patch(file) and file.raw_hunks]

    def summarize_part(part: _Part) -> PartReport | None:
        text = "\n".join(part.patches)
        task = Task(agent.settings.cheap_model, _INSTRUCTIONS, text, PartReport)
        key = compute_digest(task.model, task.instructions, _LINE_NUMBERS.sub("", text))
        if not refresh and (cached_report := store.load_response(key, PartReport)):
            return cached_report
        if not all(isinstance(failure, UnusableAnswerError) for failure in agent.failures):
            return None  # do not send more requests after an API error
        result = agent.run_task(task, _verify_report)
        if result:
            store.save_response(key, result.output)
        return result.output if result else None

    parts = _partition_patches(workspace, sorted(readable, key=lambda file: file.path), part_bytes)
    agent.start_client()
    reports = map_concurrently(summarize_part, parts, max_workers=_MAX_CONCURRENCY)
    failed_parts = (part for part, report in zip(parts, reports, strict=True) if not report)
    unread_paths = {path for part in failed_parts for path in part.paths}
    return PatchReports(
        [_format_report(report) for report in reports if report],
        frozenset(file.path for file in readable) - unread_paths,
    )


def _partition_patches(
    workspace: Workspace, files: Sequence[ChangedFile], part_bytes: int
) -> list[_Part]:
    if sum(len(file.raw_hunks) for file in files) > _MAX_PARTS * part_bytes:
        raise InputError(
            f"The patches exceed {_MAX_PARTS * part_bytes / 1e6:.0f} MB, the limit of --thorough.",
            hint="Run without it, or mark generated files `linguist-generated` in .gitattributes.",
        )
    parts: list[_Part] = []
    for file in files:
        heading = f"=== {workspace.presentable(format_file_line(file))}\n"
        for chunk in _split_text(filter_git_output(file.hunks, workspace.presentable), part_bytes):
            size = len((heading + chunk).encode())
            if not parts or parts[-1].size + size > part_bytes:
                parts.append(_Part())
            parts[-1].paths.append(file.path)
            parts[-1].patches.append(heading + chunk)
            parts[-1].size += size
    return parts


def _split_text(text: str, max_bytes: int) -> Iterator[str]:
    while text:
        chunk = truncate_text(text, max_bytes) or text[0]
        yield chunk
        text = text[len(chunk) :]


def _verify_report(report: PartReport, verifier: EvidenceVerifier) -> PartReport:
    return PartReport(
        summary="".join(filter_claims([report.summary], verifier)),
        points=filter_claims(report.points, verifier),
        concerns=filter_claims(report.concerns, verifier),
    )


def _format_report(report: PartReport) -> str:
    concerns = (f"Concern: {concern}" for concern in report.concerns)
    return "\n- ".join([report.summary, *concerns, *report.points])
