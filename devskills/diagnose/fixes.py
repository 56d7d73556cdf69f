"""--fix: confirm each fix, run it, and repeat the checks."""

from collections.abc import Callable, Sequence
from pathlib import Path

from devskills.errors import InputError
from devskills.progress import ProgressReporter
from devskills.reports.model import Finding, Fix, FixStep, Report, Severity
from devskills.workspace import processes, system

Confirm = Callable[[Finding, Fix], bool]


def apply_fixes(
    report: Report,
    check: Callable[[], Report],
    root: Path,
    confirm: Confirm,
    progress: ProgressReporter,
) -> Report:
    """Call `check` after each fix, because one fix can change the remaining findings."""
    proposed_steps: list[Sequence[FixStep]] = []
    while candidate := _find_next_fix(report, proposed_steps):
        finding, fix = candidate
        proposed_steps.append(fix.steps)
        if not confirm(finding, fix):
            continue
        progress.show_notice(f"Running: {fix.command}")
        has_succeeded = all(_run_step(step, root, progress) for step in fix.steps)
        report = check()
        remaining = {(other.code, other.message) for other in report.findings}
        outcome = "Fixed"
        if (finding.code, finding.message) in remaining:
            outcome = "Not fixed" if has_succeeded else "The fix failed"
        progress.show_notice(f"{outcome}: {finding.message}")
    return report


def _find_next_fix(
    report: Report, proposed_steps: list[Sequence[FixStep]]
) -> tuple[Finding, Fix] | None:
    for finding in report.findings:
        fix = finding.fix if finding.severity != Severity.INFO else None
        if fix and fix.steps and fix.steps not in proposed_steps:
            return finding, fix
    return None


def _run_step(step: FixStep, root: Path, progress: ProgressReporter) -> bool:
    name, directory = step.argv[0], root / step.directory
    program = system.resolve_program(str(directory / name) if "/" in name else name)
    try:
        if program:
            return not processes.run_interactively([program, *step.argv[1:]], cwd=directory)
        progress.show_notice(f"`{name}` was not found.")
    except InputError as error:
        progress.show_notice(str(error))
    return False
