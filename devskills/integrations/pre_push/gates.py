"""The gates' rejection messages. Each function returns no lines if the gate passes."""

from collections.abc import Sequence
from pathlib import Path

from devskills.concurrency import run_in_background
from devskills.errors import DevskillsError, InputError
from devskills.integrations.pre_push.leaks import Leak
from devskills.memory_limit import explain_exhaustion
from devskills.pipeline import NoticeBuffer, load_context, run_pipeline
from devskills.text import collapse_whitespace, format_count
lazy from devskills.apicheck.command import ApiCheckCommand
lazy from devskills.apicheck.options import Options
lazy from devskills.diagnose.command import DiagnoseCommand
lazy from devskills.reports.model import Finding, Severity

TIMEOUT = 120
_MAX_ITEMS = 10
_NOT_CHECKED_CODES = ("api.nothing-checked", "api.credentials-needed")
# These replace the commands' hints, which name options that a push cannot pass.
_HINTS = frozendict(
    {
        "diagnose": "See `devskills diagnose`.",
        "api-check": "The service must run at the setting `api.url`, and require no login.",
    }
)


def format_error(error: Exception) -> str:
    """Format `error` as one line."""
    error = explain_exhaustion(error) or error
    if isinstance(error, DevskillsError):
        return collapse_whitespace(f"{error} {error.hint}")
    return collapse_whitespace(f"{type(error).__name__}: {error}")


def format_leaks(leaks: Sequence[Leak]) -> list[str]:
    locations = [
        f"{leak.object_name}, {collapse_whitespace(leak.path)}:{leak.line}: {leak.kind}"
        if leak.path
        else f"{leak.object_name}, line {leak.line} of its text: {leak.kind}"
        for leak in leaks
    ]
    fix = (
        "A later commit does not remove a secret from the history. Remove it from the commit\n"
        "that is named, with `git commit --amend` or `git rebase -i`."
    )
    return _format_rejection(f"it would send {format_count(len(leaks), 'secret')}.", locations, fix)


def format_breaking_changes(changes: Sequence[str]) -> list[str]:
    fix = (
        "Declare it with `!` after a commit's type or with a `BREAKING CHANGE:` footer,\n"
        "or override it with a `Not-Breaking: NAME` footer."
    )
    return _format_rejection("no commit declares this breaking change.", changes, fix)


def check_command(name: str, root: Path) -> list[str]:
    """Run diagnose or api-check offline, and reject the push if it reports an error."""
    findings = _run_command(name, root)
    errors = [
        ": ".join(map(str, filter(None, (finding.location, finding.operation, finding.message))))
        for finding in findings
        if finding.severity is Severity.ERROR
    ]
    unchecked_findings = [finding for finding in findings if finding.code in _NOT_CHECKED_CODES]
    if unchecked_findings and not errors:
        raise InputError(unchecked_findings[0].message, hint=_HINTS[name])
    heading = f"{name} found {format_count(len(errors), 'error')}."
    lines = [*map(collapse_whitespace, errors)]
    return _format_rejection(heading, lines, f"`devskills {name}` shows the fixes.")


def _run_command(name: str, root: Path) -> Sequence[Finding]:
    context = load_context(root, NoticeBuffer())
    command = DiagnoseCommand() if name == "diagnose" else ApiCheckCommand(Options())
    future = run_in_background(lambda: run_pipeline(command, context, offline=True))
    try:
        return future.result(TIMEOUT).result.findings
    except TimeoutError:
        raise InputError(f"It timed out after {TIMEOUT} s.", hint=_HINTS[name]) from None
    except Exception as error:  # only this `context` can mask the API's credentials
        message = str(error) if isinstance(error, DevskillsError) else format_error(error)
        raise InputError(context.workspace.presentable(message), hint=_HINTS[name]) from error


def _format_rejection(heading: str, items: Sequence[str], fix: str) -> list[str]:
    lines = [f"  {item}" for item in items[:_MAX_ITEMS]]
    if len(items) > _MAX_ITEMS:
        lines.append(f"  and {len(items) - _MAX_ITEMS:,} more")
    return [heading, *lines, fix] if items else []
