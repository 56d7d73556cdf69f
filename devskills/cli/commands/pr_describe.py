"""`devskills pr-describe`."""

from functools import partial
from typing import Annotated

import typer

from devskills.cli import options
from devskills.cli.options import define_flag, define_option
from devskills.cli.terminal import Terminal
lazy from devskills.cli.context import create_context, finish_command, run_command
lazy from devskills.describe.command import DescribeCommand
lazy from devskills.integrations.delivery import Delivery, DeliveryOptions
lazy from devskills.integrations.pre_push.store import HookStore

app = typer.Typer()


@app.command("pr-describe")
def describe_pull_request(
    invocation: typer.Context,
    base: Annotated[
        str | None,
        define_option("--base", "REF", "The target. By default, the nearest likely branch."),
    ] = None,
    head: Annotated[
        str, define_option("--head", "REF", "What to describe. By default, HEAD.")
    ] = "HEAD",
    note: Annotated[str, define_option("--note", "TEXT", "Why you made the change.")] = "",
    not_breaking: options.NotBreaking = None,
    template: Annotated[
        str | None, define_option("--template", "PATH", "The template to fill, or `none`.")
    ] = None,
    language: options.Language = None,
    offline: options.Offline = False,
    model: options.Model = None,
    thorough: Annotated[
        bool, define_flag("--thorough", "Have sub-agents read every patch.")
    ] = False,
    refresh: options.Refresh = False,
    show_request: options.ShowRequest = False,
    edit: Annotated[bool, define_flag("--edit", "Open the text in your editor first.")] = False,
    copy: Annotated[bool, define_flag("--copy", "Also put it on the clipboard.")] = False,
    output: Annotated[str | None, define_option("--output", "FILE", "Write it to a file.")] = None,
    publish: Annotated[
        bool, define_flag("--publish", "Create or update the pull request, through gh or glab.")
    ] = False,
    draft: Annotated[bool, define_flag("--draft", "With --publish, create it as a draft.")] = False,
    yes: Annotated[bool, define_flag("--yes", "Publish without asking.")] = False,
    overwrite: Annotated[
        bool, define_flag("--overwrite", "Let --output and --publish replace text that was edited.")
    ] = False,
    output_format: options.MarkdownOrJson = "markdown",
) -> None:
    """Write the title and description of a pull request."""
    terminal: Terminal = invocation.obj
    overrides = {"offline": offline, "model": model, "pr.base": base or None}
    overrides |= {"pr.language": language, "pr.template": template}
    context = create_context(
        invocation, {**overrides, "pr.not_breaking": not_breaking}, refresh=refresh
    )
    flags = DeliveryOptions(output_format, edit, copy, output, publish, draft, yes, overwrite)
    delivery = Delivery(context, terminal, DeliveryOptions() if show_request else flags)
    command = DescribeCommand(
        partial(delivery.resolve_range, head, may_fetch=not show_request),
        note,
        thorough,
        use_saved_edit=not show_request,
        # The hook's background worker may be requesting the same review.
        lock_commit=lambda commit: HookStore(context.history.common_directory).lock_commit(
            commit, terminal
        ),
    )
    outcome = run_command(command, context, terminal, show_request)
    description = outcome.result
    is_local = not (description.is_model_written or description.is_edited or outcome.failures)
    if is_local and (language or thorough):
        terminal.show_notice("--language and --thorough need a model, so they had no effect.")
    delivery.send_description(description, has_model_failed=bool(outcome.failures))
    finish_command(terminal, outcome)
