"""One run of the pre-push hook: the gates, then a summary of each pushed branch."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

from devskills.concurrency import run_in_background
from devskills.errors import InputError
from devskills.integrations import Console
from devskills.integrations.pre_push import gates
from devskills.integrations.pre_push.installation import find_hook_location
from devskills.integrations.pre_push.leaks import find_leaks
from devskills.integrations.pre_push.push import (
    BareGit,
    Push,
    find_source_repository,
    parse_git_input,
    parse_pre_commit_variables,
)
from devskills.pipeline import Context
from devskills.settings import get_user_settings_path, load_configuration
from devskills.settings.model import HookSettings
from devskills.workspace.git.history import History
from devskills.workspace.secret_files import SecretFiles
lazy from devskills.integrations.pre_push import background, branches

_SKIP_VARIABLE = "DEVSKILLS_HOOK_SKIP"
_SUMMARY_TIMEOUT = 5


def check_push(
    directory: Path,
    console: Console,
    load_context: Callable[[], Context],
    remote: str | None,
    url: str | None,
) -> bool:
    """Return whether the push may proceed. An internal error is reported, and rejects nothing."""
    hook = None
    with _report_errors(console, "this push was not fully checked"):
        history = History(find_source_repository(directory))
        if (push := _read_push(history, remote, url)) and push.updates:
            hook = _Hook(console, load_context, history, push)
            hook.run_checks()
    console.stop_spinner()
    return not (hook and hook.is_rejected)


def _read_push(history: History, remote: str | None, url: str | None) -> Push | None:
    if remote is not None:
        lines = os.fsdecode(sys.stdin.buffer.read()).split("\n")
        return parse_git_input(remote, url or remote, lines)
    if not os.environ.get("PRE_COMMIT"):
        raise InputError("git's arguments are missing.", hint='Forward them with "$@".')
    if find_hook_location(history).is_installed:
        return None  # pre-commit has already run the installed script, with every ref
    return parse_pre_commit_variables(history, os.environ)


@contextlib.contextmanager
def _report_errors(console: Console, consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        console.show_notice(f"devskills: {consequence}: {gates.format_error(error)}")


class _Hook:
    def __init__(
        self, console: Console, load_context: Callable[[], Context], history: History, push: Push
    ) -> None:
        self.is_rejected = False
        self._console, self._history, self._push = console, history, push
        self._summaries: list[branches.BranchSummary] = []
        self._context: Context | None = None
        if not isinstance(history.git, BareGit):  # only the secret scan works without a work tree
            with _report_errors(console, "only the secret scan runs"):
                self._context = load_context()
        settings, secret_paths = HookSettings(), list[str]()
        with contextlib.suppress(InputError):  # an invalid repository file must not disable a gate
            source = self._context or load_configuration(get_user_settings_path().parent)
            settings, secret_paths = source.settings.hook, source.settings.secret_paths
        self._secret_files = SecretFiles(secret_paths)
        skipped = os.environ.get(_SKIP_VARIABLE, "").replace(",", " ").split()
        self._gates = [gate for gate in settings.active_gates if gate not in skipped]

    def run_checks(self) -> None:
        scan = partial(find_leaks, self._history, self._push, self._secret_files)
        leaks_future = run_in_background(lambda: scan() if "secrets" in self._gates else [])
        summary_future = run_in_background(self._summarize_branches)
        deadline = time.monotonic() + _SUMMARY_TIMEOUT
        self._run_gate("secrets", lambda: gates.format_leaks(leaks_future.result()))
        if not (context := self._context):
            return
        self._run_gate("breaking", partial(self._check_breaking_changes, summary_future))
        for name in ("diagnose", "api-check"):
            self._run_gate(name, partial(gates.check_command, name, self._history.git.root))
        if self.is_rejected:
            return
        with _report_errors(self._console, "not every branch was described"):
            is_complete = wait([summary_future], max(deadline - time.monotonic(), 0)).done
            updates = branches.report_summaries(context, [*self._summaries])
            if updates and (status := background.start_worker(context, self._push, updates)):
                self._console.show_notice(f"  {status}")
            if not is_complete:
                raise InputError("The analysis timed out.", hint="Run `devskills pr-describe`.")
            summary_future.result()

    def _summarize_branches(self) -> None:
        for update in self._push.updates:
            if self._context and (summary := branches.summarize_branch(self._context, update)):
                self._summaries.append(summary)

    def _check_breaking_changes(self, summary_future: Future[None]) -> list[str]:
        summary_future.result(gates.TIMEOUT)
        changes = [
            f"{summary.name}: {line}"
            for summary in self._summaries
            for line in summary.undeclared_breaks
        ]
        if not changes and (errors := [item.error for item in self._summaries if item.error]):
            raise InputError(errors[0], hint="")
        return gates.format_breaking_changes(changes)

    def _run_gate(self, name: str, check: Callable[[], Sequence[str]]) -> None:
        """`check` returns the lines of a rejection message, or none if the gate passes."""
        if name not in self._gates or self.is_rejected:
            return
        self._console.show_progress(f"devskills: checking ({name})")
        with _report_errors(self._console, f"the `{name}` gate could not check this push"):
            if lines := check():
                self.is_rejected = True
                self._console.stop_spinner()
                skipped = ",".join(filter(None, [os.environ.get(_SKIP_VARIABLE), name]))
                hint = f"To skip this gate once, push again with {_SKIP_VARIABLE}={skipped} set."
                self._console.show_notice("devskills: push stopped: " + "\n".join([*lines, hint]))
