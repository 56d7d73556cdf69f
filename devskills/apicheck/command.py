"""The api-check command."""

from __future__ import annotations  # else a field's annotation resolves its lazy import

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from devskills.apicheck.options import Options
from devskills.apicheck.report import build_baseline_entry
from devskills.apicheck.run import ApiCheckRun, open_run
from devskills.errors import InputError
from devskills.pipeline import Command, Context, Redact, ReviewTask
from devskills.reports.model import Report, Severity, sanitize_report
from devskills.text import format_count
lazy from devskills.agent.agent import Agent
lazy from devskills.apicheck.overlay import build_actions, check_overlay_path, write_overlay
lazy from devskills.apicheck.review import (
    FindingNumbers,
    Review,
    apply_review,
    build_review_task,
    verify_review,
)


@dataclass
class ApiFacts:
    run: ApiCheckRun
    report: Report
    finding_numbers: FindingNumbers = field(default_factory=dict)
    is_stale: bool = False
    """Whether the model may have sent requests since `report` was built."""


@dataclass(frozen=True)
class ApiCheckCommand(Command[ApiFacts, "Review", Report]):
    options: Options
    overlay_path: Path | None = None
    update_baseline: bool = False

    def analyze(self, context: Context, resources: ExitStack) -> ApiFacts:
        baseline_path = self.options.baseline
        if baseline_path and not (baseline_path.exists() or self.update_baseline):
            hint = "--update-baseline creates it."
            raise InputError(f"{baseline_path} does not exist.", hint=hint)
        if self.overlay_path:
            check_overlay_path(self.overlay_path)
        run = resources.enter_context(
            open_run(context.workspace, context.settings.api, self.options, context.reporter)
        )
        if self.update_baseline:
            context.reporter.show_notice(_update_baseline(run))
        return ApiFacts(run, run.build_report())

    def needs_review(self, facts: ApiFacts) -> bool:
        return bool(facts.run.scheduler.probes_needing_values) or any(
            finding.operation and finding.severity is not Severity.INFO
            for finding in facts.report.findings
        )

    def build_task(
        self, context: Context, facts: ApiFacts, agent: Agent | None
    ) -> ReviewTask[Review, Review]:
        facts.is_stale = True
        workspace, model = context.workspace, context.settings.model
        task = build_review_task(workspace, facts.run, facts.report, model, facts.finding_numbers)
        verify_output = partial(verify_review, workspace=workspace)
        return ReviewTask(task, verify_output, lambda result: result.output)

    def build_result(self, context: Context, facts: ApiFacts, review: Review | None) -> Report:
        report = facts.report
        if facts.is_stale:
            facts.run.context.delete_created()
            report = facts.run.build_report()
        if self.overlay_path:
            context.reporter.show_notice(_write_overlay(facts.run, self.overlay_path))
        return apply_review(report, review, facts.finding_numbers) if review else report

    def redact_result(self, result: Report, redact: Redact) -> Report:
        return sanitize_report(result, redact)


def _update_baseline(run: ApiCheckRun) -> str:
    """Record the drifts of `run` as known, and return a notice."""
    probes = run.scheduler.reported
    run.baseline.update_entries(
        entries=(
            build_baseline_entry(probe, drift)
            for probe in probes
            for drift in probe.drifts.values()
        ),
        complete={probe.endpoint.name for probe in probes if not probe.gaps},
        documented={endpoint.name for endpoint in run.context.endpoints},
    )
    drifts = format_count(len(run.baseline.entries), "known drift")
    return f"Wrote {run.baseline.path}, with {drifts}."


def _write_overlay(run: ApiCheckRun, path: Path) -> str:
    """Write the fixes for the document to `path`, and return a notice."""
    probes = run.scheduler.reported
    patchable_drifts = [drift for probe in probes for drift in probe.patchable.values()]
    document, secrets = run.spec_files.document.root, run.context.keyring.secrets
    actions, fixed_ids = build_actions(document, patchable_drifts, secrets)
    if not actions:
        return f"No drift has a safe fix in the document, so {path} was not written."
    write_overlay(path, actions)
    fixed_drifts = {
        (id(probe), drift.code, drift.subject)
        for probe in probes
        for drift in probe.patchable.values()
        if id(drift) in fixed_ids
    }
    total = format_count(sum(len(probe.drifts) for probe in probes), "drift")
    return f"Wrote {path}, which fixes {len(fixed_drifts):,} of {total}."
