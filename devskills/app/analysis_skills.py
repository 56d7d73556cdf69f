"""The analysis commands as skills. They run offline, for the agent and for MCP clients."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from devskills.pipeline import Context, NoticeBuffer, run_pipeline
from devskills.settings import Settings
from devskills.settings.loading import Configuration
from devskills.skills.definition import Effect, Schema, Skill, skill
from devskills.workspace.git.history import History
from devskills.workspace.root import Workspace
lazy from devskills.apicheck.command import ApiCheckCommand
lazy from devskills.apicheck.options import Options
lazy from devskills.describe.command import create_describe_command
lazy from devskills.describe.description import Description
lazy from devskills.describe.markdown import fact_lines
lazy from devskills.describe.release.command import ReleaseCommand
lazy from devskills.diagnose.command import DiagnoseCommand
lazy from devskills.reports.markdown import format_bullets, format_code
lazy from devskills.reports.renderers.text import render_text

_MAX_LIST_ITEMS = 60


class DescribeChangesArgs(Schema):
    base: str = Field(default="", description="The target. By default, the nearest likely branch.")
    head: str = Field(default="HEAD", description="The branch or commit to describe.")


class SummariseReleaseArgs(Schema):
    since: str = Field(default="", description="By default, the last release tag.")
    until: str = "HEAD"
    path: str = Field(default="", description="The folder of one package in a monorepo.")
    tag_prefix: str = Field(default="", description="What precedes the version in its tags.")


class DiagnoseArgs(Schema):
    path: str = Field(default=".", description="The folder of one subproject.")


class CheckApiArgs(Schema):
    target: str = Field(max_length=200, description="A target's name, never an address.")


def build_analysis_skills(settings: Settings, log: str = "") -> list[Skill[Any]]:
    """`log` comes from the user, and is the input of the diagnose skill."""

    def create_context(workspace: Workspace, notices: NoticeBuffer) -> Context:
        return Context(
            workspace=workspace,
            history=History(workspace.git),
            configuration=Configuration(settings, {}, ()),
            reporter=notices,
            directory=workspace.root,
        )

    @skill(Effect.READ, cacheable=True)
    def describe_changes(workspace: Workspace, args: DescribeChangesArgs) -> str:
        """Analyse a branch's commits against its base, as a pull request: what changed, breaking
        changes to public interfaces (found by parsing both versions), dependencies, migrations
        and missing tests. Use it before reading patches. Uncommitted work is left out.
        """
        context = create_context(workspace, notices := NoticeBuffer())
        command = create_describe_command(context, args.base or None, args.head)
        description = run_pipeline(command, context, offline=True).result
        return "\n".join([*notices, _render_for_model(description)])

    @skill(Effect.READ, cacheable=True)
    def summarise_release(workspace: Workspace, args: SummariseReleaseArgs) -> str:
        """Analyse everything since the last release tag: breaking changes, features, fixes,
        uncommitted files, and the next version with its reason. Use it to judge whether something
        is ready to release; for a branch against its base use describe_changes.
        """
        context = create_context(workspace, NoticeBuffer())
        command = ReleaseCommand(
            args.since or None, args.until, args.path or None, args.tag_prefix or None
        )
        return run_pipeline(command, context, offline=True).result.render_text()

    @skill(Effect.READ)
    def diagnose(workspace: Workspace, args: DiagnoseArgs) -> str:
        """Find why the repository does not work on this machine: wrong toolchain versions, missing
        or conflicting packages, stale lock files, unset variables, stopped local services. Each
        finding has its place and a fix. It runs none of the repository's code, and no fix.
        """
        context = create_context(workspace, NoticeBuffer())
        command = DiagnoseCommand(path=args.path, log=log)
        return render_text(run_pipeline(command, context, offline=True).result)

    @skill(Effect.READ)
    def check_api(workspace: Workspace, args: CheckApiArgs) -> str:
        """Find where a live service and its OpenAPI document disagree, with requests that only
        read. It can reach only a target that the user has put under `[api.targets.NAME]` in their
        settings.
        """
        context = create_context(workspace, notices := NoticeBuffer())
        command = ApiCheckCommand(Options(target=args.target))
        report = run_pipeline(command, context, offline=True).result
        return "\n".join([*notices, render_text(report)])

    targets = ", ".join(settings.api.targets) or "none yet"
    api_skill = replace(check_api, description=f"{check_api.description} The targets: {targets}.")
    return [describe_changes, summarise_release, diagnose, api_skill]


def _render_for_model(description: Description) -> str:
    """Include commit ids and paths for follow-up calls, which the description's body omits."""
    facts, change = description.facts, description.facts.change
    lists = {
        "Breaking changes": [
            fact_lines.format_break(item) + (f" In {format_code(item.path)}." if item.path else "")
            for item in facts.breaks
        ],
        "Impact": [*fact_lines.iter_impact_lines(facts, str)],
        "Review notes": [*fact_lines.iter_review_lines(facts, str)],
        "Commits": [
            f"{commit.id[:12]} {commit.message.splitlines()[0]}"
            for commit in description.commit_range.commits
            if commit.message
        ],
        "Files": [
            f"{format_code(file.path)}: {file.status}, +{file.added} -{file.deleted}"
            for file in change.files_by_weight
        ],
    }
    lines = [
        f"Title: {description.title}",
        f"The patches: git diff {change.start[:12]} {change.end[:12]}",
    ]
    if not facts.breaks:
        lines.append("No breaking change was found.")
    for title, items in lists.items():
        if items:
            lines.append(f"\n{title}:\n{format_bullets(items, _MAX_LIST_ITEMS)}")
    lines += (f"\nTests:\n{part.text}" for part in description.sections if part.name == "testing")
    return "\n".join(lines)
