"""The pr-describe command."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

from devskills.concurrency import run_in_background
from devskills.describe.commit_range.base import BaseOptions
from devskills.describe.commit_range.resolution import (
    CommitRange,
    resolve_commit_range,
    resolve_head,
)
from devskills.pipeline import CacheEntry, Command, Context, Redact, ReviewTask
lazy from devskills.agent.agent import Agent
lazy from devskills.describe.description import Description
lazy from devskills.describe.pull_request import PullRequest
lazy from devskills.describe.review import request


@dataclass(frozen=True)
class DescribeCommand(Command["PullRequest", "request.CachedReview", "Description"]):
    resolve_range: Callable[[], CommitRange]
    note: str = ""
    thorough: bool = False
    use_saved_edit: bool = False
    """Whether the user's earlier edit of this description replaces the generated text."""
    lock_commit: Callable[[str], AbstractContextManager[object]] = nullcontext

    def analyze(self, context: Context, resources: ExitStack) -> PullRequest:
        range_future = run_in_background(self.resolve_range)
        create_pull_request = PullRequest  # resolves the lazy import while git runs
        pull_request = create_pull_request(context, range_future.result(), self.note, self.thorough)
        if self.use_saved_edit and not context.refresh:
            pull_request.load_saved_edit(self.note)
        return pull_request

    def needs_review(self, facts: PullRequest) -> bool:
        return not facts.edited_text

    def get_cache_entry(
        self, context: Context, facts: PullRequest
    ) -> CacheEntry[request.CachedReview]:
        def load_review() -> request.CachedReview | None:
            if review := request.load_review(context, facts):
                context.reporter.show_notice(
                    "Using the model's saved answer; --refresh requests a new one."
                )
            return review

        return CacheEntry(
            load=load_review,
            save=lambda review: request.save_review(context, facts, review),
            # The check avoids importing the review's schemas.
            load_newest=lambda: (
                request.load_newest_review(context, facts) if facts.store.has_responses else None
            ),
            lock=lambda: self.lock_commit(facts.commit_range.head.commit),
        )

    def build_task(
        self, context: Context, facts: PullRequest, agent: Agent | None
    ) -> ReviewTask[Any, request.CachedReview]:
        return request.build_review_task(context, facts, agent)

    def build_result(
        self, context: Context, facts: PullRequest, review: request.CachedReview | None
    ) -> Description:
        if facts.edited_text:
            review = request.load_review(context, facts)
        model_text = request.build_model_text(review, facts) if review else None
        description = facts.build_description(model_text)
        return description.apply_edit(facts.edited_text) if facts.edited_text else description

    def redact_result(self, result: Description, redact: Redact) -> Description:
        """Generated text is redacted before the title is truncated. Edited text stays verbatim."""
        return result


def create_describe_command(context: Context, base: str | None, head: str) -> DescribeCommand:
    """Describe `head` against `base`, without saved edits or requests to the hosting service."""
    history, base_options = context.history, BaseOptions(base, context.settings.pr.base)
    return DescribeCommand(
        lambda: resolve_commit_range(history, resolve_head(history, head), base_options)
    )
