"""The adapter between a typer invocation and the pipeline."""

import time
from collections.abc import Mapping
from typing import Any, NoReturn

import typer

from devskills.cli.terminal import Terminal
from devskills.errors import ServiceError
from devskills.pipeline import Command, Context, Outcome, load_context, run_pipeline
from devskills.text import format_count
lazy from devskills.agent.agent import enable_lazy_sdk_imports
lazy from devskills.reports.model import Report


def create_context(
    invocation: typer.Context, overrides: Mapping[str, Any] | None = None, *, refresh: bool = False
) -> Context:
    """`overrides` are settings by dotted key. Values of None or False are ignored."""
    terminal: Terminal = invocation.obj
    context = load_context(
        invocation.meta["directory"],
        terminal,
        {key: value for key, value in (overrides or {}).items() if value is not False},
        command_name=invocation.command_path.partition(" ")[2],
        confirm=lambda skill, preview: terminal.ask_confirmation(f"Let {skill} do this?", preview),
        refresh=refresh,
        before_sdk_import=lambda: enable_lazy_sdk_imports(),
    )
    terminal.mask = context.workspace.masker.mask_text
    for notice in context.configuration.notices:
        terminal.show_notice(notice)
    return context


def run_command[Result](
    command: Command[Any, Any, Result], context: Context, terminal: Terminal, show_request: bool
) -> Outcome[Result]:
    """Run the pipeline. With `show_request`, print the model request and exit."""
    outcome = run_pipeline(command, context, show_request=show_request)
    if isinstance(outcome, Outcome):
        return outcome
    terminal.print_json(outcome)
    raise typer.Exit


def finish_command(terminal: Terminal, outcome: Outcome[Any], exit_code: int = 0) -> NoReturn:
    """Print the model's usage and errors, and exit. A model error overrides `exit_code`."""
    if (usage := outcome.usage) and terminal.is_interactive:
        costs = [item.cost_usd for item in usage]
        cost = "" if None in costs else f", about ${sum(filter(None, costs)):.3f}"
        terminal.show_notice(
            f"{format_count(len(usage), 'request')},"
            f" {sum(item.input_tokens for item in usage):,} tokens in"
            f" and {sum(item.output_tokens for item in usage):,} out{cost},"
            f" {time.monotonic() - terminal.start_time:.1f} s"
        )
    for failure in {str(failure): failure for failure in outcome.failures}.values():
        terminal.print_error(failure)
    if outcome.failures:
        terminal.show_notice("Where the model failed, the result is the local analysis.")
    raise typer.Exit(ServiceError.exit_code if outcome.failures else exit_code)


def finish_report(terminal: Terminal, outcome: Outcome[Report], output_format: str) -> NoReturn:
    terminal.print_report(outcome.result, output_format)
    finish_command(terminal, outcome, int(outcome.result.has_errors))
