"""The model's review of a pull request: its task, its cache key and its text."""

import json
from collections.abc import Sequence

from pydantic import BaseModel

from devskills.agent.agent import Agent, AgentResult
from devskills.agent.response import ToolCall
from devskills.agent.task import Task
from devskills.describe.facts.change import ChangeSet
from devskills.describe.file_kinds import MACHINE_WRITTEN_KINDS
from devskills.describe.markdown.changes import group_by_directory
from devskills.describe.markdown.sections import ModelSections
from devskills.describe.pull_request import ModelText, PullRequest
from devskills.describe.review.narrative import Narrative, build_instructions, verify_narrative
from devskills.describe.review.prompt import Prompt, build_prompt, compute_prompt_budget, has_patch
from devskills.describe.review.thorough import PatchReports, review_all_patches
from devskills.describe.store import compute_cache_prefix, compute_digest
from devskills.pipeline import Context, ReviewTask
from devskills.reports.markdown import format_code, format_code_list, format_list
from devskills.text import format_count, truncate_text

# Increment it when the evidence or its verification changes. The instructions are in the key.
_PROMPT_VERSION = "2"


class CachedReview(BaseModel):
    narrative: Narrative
    not_read: list[str]


def load_review(context: Context, pull_request: PullRequest) -> CachedReview | None:
    return pull_request.store.load_response(_compute_key(context, pull_request), CachedReview)


def load_newest_review(context: Context, pull_request: PullRequest) -> CachedReview | None:
    prefix = compute_cache_prefix(pull_request.change, pull_request.note, context.settings.pr)
    key = pull_request.store.find_newest_key(prefix)
    return pull_request.store.load_response(key, CachedReview) if key else None


def save_review(context: Context, pull_request: PullRequest, review: CachedReview) -> None:
    pull_request.store.save_response(_compute_key(context, pull_request), review)


def build_review_task(
    context: Context, pull_request: PullRequest, agent: Agent | None
) -> ReviewTask[Narrative, CachedReview]:
    """With --thorough, `agent` first summarizes the patches that exceed the prompt's budget."""
    settings = context.settings
    prompt, patch_reports = _build_prompt(context, pull_request), PatchReports()
    if agent and pull_request.thorough and prompt.unread_paths:
        patch_reports = review_all_patches(
            context.workspace,
            pull_request.change.files,
            agent,
            pull_request.store,
            part_bytes=compute_prompt_budget(settings.max_tokens),
            refresh=context.refresh,
        )
        prompt = _build_prompt(context, pull_request, patch_reports.reports)

    def build_review(result: AgentResult[Narrative]) -> CachedReview:
        read_paths = patch_reports.read_paths | _find_fetched_patches(result.tool_outputs)
        unread_paths = [path for path in prompt.unread_paths if path not in read_paths]
        if unread_paths and not pull_request.thorough:
            context.reporter.show_notice("Some patches exceed the prompt; --thorough reads all.")
        return CachedReview(narrative=result.output, not_read=unread_paths)

    instructions = context.workspace.presentable(build_instructions(settings.pr))
    task = Task(settings.model, instructions, prompt.text, Narrative)
    return ReviewTask(task, verify_narrative, build_review)


def build_model_text(review: CachedReview, pull_request: PullRequest) -> ModelText:
    narrative = review.narrative
    sections = ModelSections(
        summary=narrative.summary,
        changes=[(entry.area, entry.points) for entry in narrative.changes],
        impact=narrative.impact,
        review=narrative.review_notes,
        testing=narrative.how_to_test,
        translations={entry.english: entry.translated for entry in narrative.labels},
        coverage=_format_coverage(review.not_read, pull_request.change),
    )
    title_parts = (narrative.type, narrative.scope, narrative.subject)
    return ModelText(sections, title_parts if narrative.subject else None, review.not_read)


def _compute_key(context: Context, pull_request: PullRequest) -> str:
    settings = context.settings
    prefix = compute_cache_prefix(pull_request.change, pull_request.note, settings.pr)
    output_schema = json.dumps([Narrative.model_json_schema(), pull_request.thorough])
    request_digest = compute_digest(
        _PROMPT_VERSION, build_instructions(settings.pr), settings.build_cache_key(), output_schema
    )
    return f"{prefix}-{request_digest}"


def _build_prompt(
    context: Context, pull_request: PullRequest, reports: Sequence[str] = ()
) -> Prompt:
    facts, commit_range, note = pull_request.facts, pull_request.commit_range, pull_request.note
    header = [
        f"# The pull request\nFrom {commit_range.head.name} into {commit_range.base.name}.",
        *(f"A test command: {command}" for command in pull_request.test_commands),
    ]
    budget = compute_prompt_budget(context.settings.max_tokens)
    extra_sections = [f"# The author's note\n{note}"] if note else []
    if reports:
        max_report_bytes = budget * 2 // len(reports)
        text = "\n\n".join(truncate_text(report, max_report_bytes) for report in reports)
        extra_sections.append(f"# Reports of sub-agents that read the patches\n{text}")
        budget = max(budget, len(text.encode()) + budget // 2)
    return build_prompt(context.workspace, facts, "\n".join(header), budget, extra_sections)


def _find_fetched_patches(tool_outputs: Sequence[tuple[ToolCall, str]]) -> set[str]:
    """Return the paths whose patch a skill returned without truncation."""
    paths = set()
    for (_, skill, _), output in tool_outputs:
        shows_patches = skill in ("run_git", "run_steps")
        sections = f"\n{output}".split("\ndiff --git ")[1:] if shows_patches else []
        for section in sections:
            if "\n[output cut" not in section and "\n@@" in section:
                paths.add(section.partition("\n")[0].rpartition(" b/")[2])
    return paths


def _format_coverage(unread_paths: Sequence[str], change: ChangeSet) -> str:
    unread_files = list(filter(None, map(change.files_by_path.get, unread_paths)))
    skipped = [file.path for file in change.files_by_weight if file.kind in MACHINE_WRITTEN_KINDS]
    sentences = []
    if unread_files:
        locations = [
            format_code(area.files[0].path)
            if len(area.files) == 1
            else f"{len(area.files):,} in {format_code(area.directory or './')}"
            for area in group_by_directory(unread_files, 6)
        ]
        total = format_count(sum(map(has_patch, change.files)), "patch")
        sentences.append(
            f"Of {total}, the model saw {len(unread_files):,} only in part or by name: "
            f"{format_list(locations, 6)}."
        )
    if skipped:
        sentences.append(
            f"The model did not read {format_code_list(skipped, 2)} (lock, generated or vendored)."
        )
    return " ".join(sentences)
