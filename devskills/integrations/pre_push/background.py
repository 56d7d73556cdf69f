"""The background worker, which requests the model's review after a push has succeeded."""

import sys
import time
from collections.abc import Sequence
from functools import partial

from devskills.agent.credentials import find_credential
from devskills.concurrency import run_in_background
from devskills.integrations.pre_push.branches import describe_branch, save_draft
from devskills.integrations.pre_push.gates import format_error
from devskills.integrations.pre_push.installation import MODULE_ARGS
from devskills.integrations.pre_push.push import Push, RefUpdate, parse_git_input
from devskills.integrations.pre_push.store import HookStore, count_runs_today, reserve_run
from devskills.pipeline import Context
from devskills.workspace import processes

_LIMIT_REACHED = "the daily run limit is reached (`hook.daily_runs`)"


def start_worker(context: Context, push: Push, updates: Sequence[RefUpdate]) -> str:
    """Start the worker if the user consented, and return a status message."""
    settings, git, remote = context.settings, context.history.git, push.remote
    if settings.offline or not HookStore(context.history.common_directory).uses_model:
        return ""
    if not find_credential(settings):
        return "Claude is not called, as no API key is set; `api_key_command` can supply one."
    if count_runs_today() >= settings.hook.daily_runs:
        return f"Claude is not called, as {_LIMIT_REACHED}."
    refspecs = (git.query_value("config", "--get-all", f"remote.{remote}.fetch") or "") + "\n"
    lines = [
        f"{update.source} {update.new_id} {update.target} 0"
        for update in updates
        if any(f":refs/remotes/{remote}/{name}\n" in refspecs for name in ("*", update.branch))
    ]
    if not lines:
        return "Claude is not called, as git keeps no record of whether this push succeeds."
    argv = [sys.executable, *MODULE_ARGS, "hook", "refine", "--", remote, *lines]
    processes.start_daemon(argv, cwd=context.workspace.root)
    return "After the push succeeds, Claude improves the description in the background."


def run_worker(context: Context, remote: str, lines: Sequence[str]) -> None:
    """`lines` are ref updates in the format of the pre-push hook's stdin."""
    store, timeout = HookStore(context.history.common_directory), context.settings.hook.deadline
    push, deadline = parse_git_input(remote, remote, lines), time.monotonic() + timeout
    interval = 0.05
    while not _list_accepted_updates(context, push) and time.monotonic() + interval < deadline:
        time.sleep(interval)
        interval = min(interval * 1.2, 3)
    for update in _list_accepted_updates(context, push):
        future = run_in_background(partial(_request_review, context, store, push, update))
        try:
            status = future.result(deadline - time.monotonic())
        except TimeoutError:
            store.record_run(f"{update.branch}: timed out after {timeout:g} s (`hook.deadline`)")
            return
        except Exception as error:
            status = format_error(error)
        store.record_run(context.workspace.presentable(f"{update.branch}: {status}"))


def _list_accepted_updates(context: Context, push: Push) -> list[RefUpdate]:
    """git updates a remote-tracking ref only if no hook and no server rejected the push."""
    prefix, format_option = f"refs/remotes/{push.remote}/", "--format=%(refname) %(objectname)"
    output = context.history.git.query_value("for-each-ref", format_option, prefix)
    rows = (output or "").split("\n")
    return [update for update in push.updates if f"{prefix}{update.branch} {update.new_id}" in rows]


def _request_review(context: Context, store: HookStore, push: Push, update: RefUpdate) -> str:
    with store.lock_commit(update.new_id, context.reporter):
        if context.settings.offline or not find_credential(context.settings):
            return "there was no API key, or `offline` was set"
        if not (reservation := reserve_run(context.settings.hook.daily_runs)):
            return _LIMIT_REACHED
        description, usage, failures = describe_branch(context, update, offline=False)
        if failures:
            raise failures[0]
        if not usage:  # a cache hit does not count towards the limit
            reservation.unlink(missing_ok=True)
        if update not in _list_accepted_updates(context, push):
            return "a newer push superseded it"
        return f"described in {save_draft(context, str(update.branch), description)}"
