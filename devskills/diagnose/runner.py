"""Run every toolchain, isolate its failures, deduplicate findings and group their symptoms."""

import fnmatch
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from devskills.concurrency import run_in_background
from devskills.diagnose.host import Host, is_within
from devskills.diagnose.messages import CONFIGURATION_CHANGED
from devskills.diagnose.signatures import match_signatures
from devskills.diagnose.toolchain import CheckResult, Toolchain
from devskills.diagnose.toolchains import TOOLCHAINS
from devskills.errors import DevskillsError
from devskills.memory_limit import explain_exhaustion
from devskills.reports.model import CheckSummary, Finding, Report, Severity

_SEVERITIES = list(Severity)


def run_checks(host: Host, ignore: Sequence[str]) -> Report:
    """Return the findings, without those whose code matches a glob in `ignore`."""
    futures = [
        run_in_background(partial(run_toolchain, toolchain, host)) for toolchain in TOOLCHAINS
    ]
    host.register_secrets()
    results = [result for future in futures for result in future.result()]
    findings = [result for result in results if isinstance(result, Finding)]
    reported = [finding for finding in findings if not _matches_globs(finding.code, ignore)]
    return Report(
        command="diagnose",
        findings=sorted(group_symptoms(reported), key=_get_sort_key),
        checks=[result for result in results if isinstance(result, CheckSummary)],
        ignored_count=len(findings) - len(reported),
    )


def run_toolchain[Project](toolchain: Toolchain[Project], host: Host) -> list[CheckResult]:
    """Return the distinct results. An exception ends this toolchain only, as a skipped check."""
    is_debug = bool(os.environ.get("DEVSKILLS_DEBUG"))
    results: dict[Hashable, CheckResult] = {}
    skip_reason = ""
    try:
        for result in _iter_results(toolchain, host, results.values()):
            if isinstance(result, CheckSummary):
                results[result] = result
            elif is_debug and result.code not in toolchain.codes:
                raise ValueError(f"{result.code!r} is not in the codes of {toolchain.name!r}")
            else:  # subprojects that share an environment report the same finding
                results.setdefault((result.code, result.message, result.location), result)
    except DevskillsError as error:
        skip_reason = f": {error} {error.hint}"
    except Exception as error:
        if is_debug or explain_exhaustion(error):
            raise
        skip_reason = f", because of a bug in devskills ({type(error).__name__}: {error})"
    skipped = CheckSummary(f"Some {toolchain.name} checks{skip_reason}", was_skipped=True)
    return [*results.values(), skipped] if skip_reason else [*results.values()]


def _iter_results[Project](
    toolchain: Toolchain[Project], host: Host, collected: Iterable[CheckResult]
) -> Iterator[CheckResult]:
    """`collected` is a live view of the distinct results that were yielded so far."""
    if not toolchain.is_applicable(host):
        return
    projects = toolchain.find_projects(host)
    for project in projects:
        for check in toolchain.list_checks(project):
            yield from check(project)
    if toolchain.signatures_path:
        yield from match_signatures(host, toolchain.signatures_path)
    if host.log and projects:
        findings = [result for result in collected if isinstance(result, Finding)]
        yield from toolchain.explain_log(projects, findings)
    yield from toolchain.summarize_projects(projects)


def needs_review(report: Report) -> bool:
    return any(
        finding.severity is not Severity.INFO or finding.code == CONFIGURATION_CHANGED
        for finding in report.findings
    )


def group_symptoms(findings: Sequence[Finding]) -> list[Finding]:
    """Move each symptom under its cause, which takes the highest severity of the group."""
    symptoms: dict[int, list[Finding]] = {index: [] for index in range(len(findings))}
    for index, root_cause in enumerate(findings):
        causes = [root_cause] if index in symptoms else []
        for cause in (cause for cause in causes if cause.explains):  # `causes` grows in the loop
            for other_index in [*symptoms]:
                finding = findings[other_index]
                if finding.code != root_cause.code and _is_symptom(finding, cause):
                    causes.append(finding)
                    symptoms[index] += [finding, *symptoms.pop(other_index)]
    return [_attach_symptoms(findings[index], group) for index, group in symptoms.items()]


def _attach_symptoms(cause: Finding, symptoms: Sequence[Finding]) -> Finding:
    group = [cause, *symptoms]
    return replace(
        cause,
        symptoms=[*cause.symptoms, *symptoms],
        severity=min((finding.severity for finding in group), key=_SEVERITIES.index),
        matches_log=any(finding.matches_log for finding in group),
    )


def _is_symptom(finding: Finding, cause: Finding) -> bool:
    if finding.code == cause.code:
        return False
    if cause.project != finding.project and finding.code.split(".")[0] == cause.code.split(".")[0]:
        return False  # within one code prefix, a cause explains only its own subproject
    is_same_error = cause.matches_log and finding.matches_log
    is_related = is_same_error or is_within(finding.project, cause.project)
    return is_related and _matches_globs(finding.code, cause.explains)


def _matches_globs(code: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(code, glob) for glob in globs)


def _get_sort_key(finding: Finding) -> tuple[bool, int]:
    return not finding.matches_log, _SEVERITIES.index(finding.severity)
