"""Describing pushed branches with the same inputs as pr-describe, so that both share the cache."""

from __future__ import annotations  # else a field's annotation resolves its lazy import

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from devskills.describe.command import DescribeCommand
from devskills.describe.commit_range.base import BaseOptions, list_default_branch_names
from devskills.describe.commit_range.resolution import (
    CommitRange,
    Head,
    resolve_commit_range,
    resolve_head,
)
from devskills.describe.store import DescriptionStore
from devskills.errors import InputError
from devskills.integrations.delivery import build_base_options
from devskills.integrations.pre_push.push import RefUpdate
from devskills.integrations.pre_push.store import HookStore
from devskills.pipeline import Context, NoticeBuffer, Outcome, run_pipeline
from devskills.text import collapse_whitespace
from devskills.workspace.files import write_atomically
lazy from devskills.describe.description import Description

_MAX_BREAKS = 5
_MAX_DETAILED_BRANCHES = 3


class BranchSummary(NamedTuple):
    update: RefUpdate
    name: str
    description: Description | None = None
    error: str = ""
    is_direct: bool = False
    """Whether the target is a default branch, so that no pull request follows."""

    @property
    def breaks(self) -> list[str]:
        changes = self.description.facts.breaks if self.description else ()
        return [collapse_whitespace(f"{change.subject}: {change.reason}") for change in changes]

    @property
    def undeclared_breaks(self) -> list[str]:
        messages = self.description.facts.change.messages if self.description else ()
        return [] if any(message.declared_breaks for message in messages) else self.breaks


def summarize_branch(context: Context, update: RefUpdate) -> BranchSummary | None:
    """Return None if `update` is not a branch, or is the first push of a default branch."""
    if not (name := update.branch):
        return None
    is_direct = name in (*list_default_branch_names(context.history), context.settings.pr.base)
    if is_direct and not (update.old_id and context.history.resolve_commit(update.old_id)):
        return None
    try:
        outcome = describe_branch(context, update, offline=True, is_direct=is_direct)
    except InputError as error:
        return BranchSummary(update, name, error=str(error))
    return BranchSummary(update, name, outcome.result, is_direct=is_direct)


def describe_branch(
    context: Context, update: RefUpdate, *, offline: bool, is_direct: bool = False
) -> Outcome[Description]:
    def resolve_range() -> CommitRange:
        head = _resolve_pushed_head(context, update)
        # Querying the hosting service is too slow during a push, but not in the background.
        base_options = build_base_options(context, head, may_fetch=not offline)
        return resolve_commit_range(
            context.history, head, BaseOptions(update.old_id) if is_direct else base_options
        )

    command = DescribeCommand(resolve_range, use_saved_edit=True)
    return run_pipeline(command, replace(context, reporter=NoticeBuffer()), offline=offline)


def save_draft(context: Context, branch: str, description: Description) -> str:
    """Write the draft unless the user modified it, and return its path for display."""
    git_directory = context.history.common_directory
    path, store = HookStore(git_directory).get_draft_path(branch), DescriptionStore(git_directory)
    display_path = os.path.relpath(path, context.workspace.root)
    if path.exists() and not store.is_recorded_output(path):
        return f"{display_path} (you changed it, so it was not updated)"
    write_atomically(path, description.render_text().encode())
    store.record_output(path, description.render_text())
    return display_path


def report_summaries(context: Context, summaries: Sequence[BranchSummary]) -> list[RefUpdate]:
    """Print each summary and save its draft. Return the updates that the model may review."""
    show_notice, reviewable_updates = context.reporter.show_notice, []
    is_detailed = len(summaries) <= _MAX_DETAILED_BRANCHES
    for summary in summaries:
        if not (description := summary.description):
            show_notice(f"devskills: {summary.name} is not described: {summary.error}")
            continue
        show_notice(f"devskills: {summary.name}: {description.title}")
        for line in summary.breaks[:_MAX_BREAKS]:
            show_notice(f"  breaking: {line}")
        if omitted_breaks := summary.breaks[_MAX_BREAKS:]:
            show_notice(f"  breaking: and {len(omitted_breaks):,} more")
        if summary.is_direct:
            continue
        draft_path = save_draft(context, summary.name, description)
        if not description.is_edited:
            reviewable_updates.append(summary.update)
        if is_detailed:
            command = _format_describe_command(context, description.commit_range.head)
            show_notice(f"  draft: {draft_path}")
            show_notice(f"  See it with `{command}`; add --publish for a pull request.")
    if not is_detailed:
        show_notice("  See one with `devskills pr-describe --head BRANCH`.")
    return reviewable_updates


def _resolve_pushed_head(context: Context, update: RefUpdate) -> Head:
    head = resolve_head(context.history, update.source) if update.source else None
    if head and head.branch and head.commit == update.new_id:
        return head._replace(is_checked_out=False)  # uncommitted changes are not pushed
    return Head(update.new_id[:12], update.new_id, update.branch, is_checked_out=False)


def _format_describe_command(context: Context, head: Head) -> str:
    if head.name == context.history.git.query_value("branch", "--show-current"):
        return "devskills pr-describe"
    return f"devskills pr-describe --head {shlex.quote(head.name)}"
