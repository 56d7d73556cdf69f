"""The diagnose command."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.failures import (
    Failure,
    add_unexplained_error,
    prepare_log,
    read_log,
    run_command,
)
from devskills.diagnose.host import Host
from devskills.diagnose.runner import needs_review, run_checks
from devskills.errors import InputError
from devskills.pipeline import Command, Context, Redact, ReviewTask
from devskills.reports.model import Finding, Fix, Report, sanitize_report
lazy from devskills.agent.agent import Agent
lazy from devskills.diagnose.fixes import apply_fixes
lazy from devskills.diagnose.review import Review, apply_review, build_review_task, verify_review


class Diagnosis(NamedTuple):
    host: Host
    failure: Failure
    report: Report


@dataclass(frozen=True, kw_only=True)
class DiagnoseCommand(Command[Diagnosis, "Review", Report]):
    """The checks follow paths in the log outside the root, so a model must never supply it."""

    inspects_host = True

    path: str | None = None
    """The subproject's directory, relative to the root. The default is `Context.directory`."""
    log: str = ""
    log_file: str | None = None
    argv: Sequence[str] = ()
    """A command to run. Its output is the log if it fails."""
    note: str = ""
    echo_output: Callable[[str], None] = lambda _: None
    confirm_fix: Callable[[Finding, Fix], bool] | None = None
    """With None, no fix runs."""

    def analyze(self, context: Context, resources: ExitStack) -> Diagnosis:
        context.workspace.masker.add_credentials(shlex.join(self.argv))
        failure = Failure(prepare_log([self.log]), self.argv)
        if self.log_file:
            failure = read_log(self.log_file, context.directory)
        diagnosis = self._run_checks(context, failure)

        def rerun_checks() -> Report:
            nonlocal diagnosis
            diagnosis = self._run_checks(context, Failure(command=self.argv))  # the log is stale
            return diagnosis.report

        if self.confirm_fix:
            root = context.workspace.root
            apply_fixes(diagnosis.report, rerun_checks, root, self.confirm_fix, context.reporter)
        return diagnosis

    def needs_review(self, facts: Diagnosis) -> bool:
        return needs_review(facts.report) or bool(self.note)

    def build_task(
        self, context: Context, facts: Diagnosis, agent: Agent | None
    ) -> ReviewTask[Review, Review]:
        host, failure, report = facts
        task = build_review_task(host, report, failure, self.note, context.settings.model)
        return ReviewTask(task, verify_review, lambda result: result.output)

    def build_result(self, context: Context, facts: Diagnosis, review: Review | None) -> Report:
        return apply_review(facts.host, facts.report, review) if review else facts.report

    def redact_result(self, result: Report, redact: Redact) -> Report:
        return sanitize_report(result, redact)

    def _run_checks(self, context: Context, failure: Failure) -> Diagnosis:
        directory = self._resolve_directory(context)
        if self.argv:
            failure = run_command(self.argv, directory, self.echo_output)
        context.reporter.show_progress("Checking")
        host = Host(context.workspace, directory, failure.log)
        report = run_checks(host, context.settings.diagnose.ignore)
        if self.log:
            failure = Failure(context.workspace.presentable(failure.log))
        return Diagnosis(host, failure, add_unexplained_error(report, failure))

    def _resolve_directory(self, context: Context) -> Path:
        if self.path is None:
            return context.directory
        if not (directory := context.workspace.paths.inside(self.path)).is_dir():
            hint = "Give a subproject's directory, or `.`."
            raise InputError(f"{self.path} is not a directory.", hint=hint)
        return directory
