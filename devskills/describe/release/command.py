"""The release-summary command."""

from __future__ import annotations  # else a field's annotation resolves its lazy import

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from devskills.pipeline import CacheEntry, Command, Context, Redact, ReviewTask
lazy from devskills.agent.agent import Agent
lazy from devskills.describe.release import highlights
lazy from devskills.describe.release.notes import render_notes, render_status
lazy from devskills.describe.release.scope import find_release_scope
lazy from devskills.describe.release.summary import Release, summarize_release
lazy from devskills.describe.store import DescriptionStore


@dataclass(frozen=True)
class ReleaseNotes:
    version: str
    bump: str
    status: str
    body: str


class ReleaseSummary(NamedTuple):
    release: Release
    notes: ReleaseNotes

    def render_text(self) -> str:
        return f"{self.notes.status}\n\n{self.notes.body}"


@dataclass(frozen=True)
class ReleaseCommand(Command["Release", "highlights.Highlights", ReleaseSummary]):
    since: str | None = None
    until: str = "HEAD"
    path: str | None = None
    tag_prefix: str | None = None
    version: str | None = None

    def analyze(self, context: Context, resources: ExitStack) -> Release:
        workspace, history = context.workspace, context.history
        context.reporter.show_progress("Analysing the changes")
        options: dict[str, Any] = {"until": self.until, "tag_prefix": self.tag_prefix}
        scope = find_release_scope(workspace, history, since=self.since, path=self.path, **options)
        return summarize_release(
            workspace, history, scope, context.settings.pr, version=self.version, **options
        )

    def needs_review(self, facts: Release) -> bool:
        return facts.bump != "none"

    def get_cache_entry(
        self, context: Context, facts: Release
    ) -> CacheEntry[highlights.Highlights]:
        def compute_key() -> str:
            return highlights.compute_highlights_key(context.workspace, facts, context.settings)

        store = DescriptionStore(context.history.common_directory)
        return CacheEntry(
            load=lambda: store.load_response(compute_key(), highlights.Highlights),
            save=lambda review: store.save_response(compute_key(), review),
        )

    def build_task(
        self, context: Context, facts: Release, agent: Agent | None
    ) -> ReviewTask[highlights.Highlights, highlights.Highlights]:
        task = highlights.build_highlights_task(context.workspace, facts, context.settings)
        return ReviewTask(task, highlights.verify_highlights, lambda result: result.output)

    def build_result(
        self, context: Context, facts: Release, review: highlights.Highlights | None
    ) -> ReleaseSummary:
        show_notice = context.reporter.show_notice
        version, suggested = facts.version, facts.suggested_version
        if self.version and version.strip_prerelease().sort_key < suggested.sort_key:
            show_notice(f"These changes call for {suggested}, not {version}.")
        is_unreleased = facts.bump != "none" and not facts.scope.end_tag
        if is_unreleased and facts.tag in context.history.list_tags():
            show_notice(f"The tag {facts.tag} already exists; choose another with --version.")
        body = render_notes(facts, review.summary if review else "")
        notes = ReleaseNotes(str(version), facts.bump, render_status(facts), body)
        return ReleaseSummary(facts, notes)

    def redact_result(self, result: ReleaseSummary, redact: Redact) -> ReleaseSummary:
        status, body = redact(result.notes.status), redact(result.notes.body)
        return result._replace(notes=replace(result.notes, status=status, body=body))
