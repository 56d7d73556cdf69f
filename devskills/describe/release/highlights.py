"""The model's summary at the top of the release notes."""

from pydantic import Field

from devskills.agent.evidence import EvidenceVerifier
from devskills.agent.task import Task
from devskills.describe.release.summary import Release
from devskills.describe.review.narrative import extend_instructions, filter_sentences
from devskills.describe.review.prompt import build_prompt, compute_prompt_budget
from devskills.describe.store import compute_digest, compute_fingerprint
from devskills.settings import Settings
from devskills.skills.definition import Schema
from devskills.workspace.root import Workspace

_INSTRUCTIONS = """\
You write the opening of a release's notes, for the people who use the project. Say what they \
gain from this release and what they must do before upgrading. Code lists every commit and \
breaking change below your text, so choose what matters most. Write plain sentences with no \
Markdown other than backticks, and no praise."""


class Highlights(Schema):
    summary: str = Field(description="Two to six sentences.")


def build_highlights_task(
    workspace: Workspace, release: Release, settings: Settings
) -> Task[Highlights]:
    header = f"# The release\n{release.tag}, after {release.scope.start_name or 'no other'}."
    budget = compute_prompt_budget(settings.max_tokens)
    prompt = build_prompt(workspace, release.facts, header, budget)
    return Task(settings.model, _build_instructions(workspace, settings), prompt.text, Highlights)


def compute_highlights_key(workspace: Workspace, release: Release, settings: Settings) -> str:
    return compute_digest(
        _build_instructions(workspace, settings),
        release.tag,
        compute_fingerprint(release.facts.change),
        settings.build_cache_key(),
    )


def _build_instructions(workspace: Workspace, settings: Settings) -> str:
    return workspace.presentable(extend_instructions(_INSTRUCTIONS, settings.pr))


def verify_highlights(highlights: Highlights, verifier: EvidenceVerifier) -> Highlights:
    return Highlights(summary=filter_sentences(highlights.summary, verifier))
