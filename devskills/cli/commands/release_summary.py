"""`devskills release-summary`."""

from typing import Annotated

import typer

from devskills.cli import options
from devskills.cli.terminal import Terminal
lazy from devskills.cli.context import create_context, finish_command, run_command
lazy from devskills.describe.release.command import ReleaseCommand

app = typer.Typer()


@app.command("release-summary")
def summarize_release(
    invocation: typer.Context,
    since: Annotated[
        str | None, typer.Option("--from", metavar="REF", help="By default, the last release tag.")
    ] = None,
    until: Annotated[str, typer.Option("--to", metavar="REF", help="What to release.")] = "HEAD",
    version: Annotated[
        str | None, typer.Option(metavar="X", help="Use this instead of the suggested version.")
    ] = None,
    path: Annotated[
        str | None, typer.Option(metavar="DIR", help="Cover one package of a monorepo.")
    ] = None,
    tag_prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What precedes the version in its tags.")
    ] = None,
    not_breaking: options.NotBreaking = None,
    language: options.Language = None,
    offline: options.Offline = False,
    model: options.Model = None,
    refresh: options.Refresh = False,
    show_request: options.ShowRequest = False,
    output_format: options.MarkdownOrJson = "markdown",
) -> None:
    """Write release notes, and suggest the next version."""
    terminal: Terminal = invocation.obj
    overrides = {"offline": offline, "model": model, "pr.language": language}
    context = create_context(
        invocation, {**overrides, "pr.not_breaking": not_breaking}, refresh=refresh
    )
    if path and path.partition("/")[0] in (".", "..") and (context.directory / path).is_dir():
        path = str((context.directory / path).resolve())
    command = ReleaseCommand(since, until, path, tag_prefix, version)
    outcome = run_command(command, context, terminal, show_request)
    if output_format == "json":
        terminal.print_json(outcome.result.release.as_json(outcome.result.notes.body))
    else:
        terminal.print_result(outcome.result.render_text())
    finish_command(terminal, outcome)
