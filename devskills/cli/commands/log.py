"""`devskills log`."""

from typing import Annotated

import typer

from devskills.cli.options import TextOrJson
from devskills.cli.terminal import Terminal
from devskills.errors import InputError
from devskills.text import escape_invisible, format_count
lazy from devskills.app import audit_views as views
lazy from devskills.workspace.audit_log import get_log_directory

app = typer.Typer()


@app.command("log")
def show_log(
    invocation: typer.Context,
    run: Annotated[
        str | None, typer.Argument(help="A run's id, or its prefix. The default is the last run.")
    ] = None,
    runs: Annotated[bool, typer.Option("--runs", help="List the runs.")] = False,
    stats: Annotated[
        bool,
        typer.Option(
            "--stats",
            help="Sum each skill's calls, failures, time and tokens, in all or in RUN.",
        ),
    ] = False,
    output_format: TextOrJson = "text",
) -> None:
    """Show a run's skill calls and model requests, from the audit log."""
    terminal: Terminal = invocation.obj
    if runs and stats:
        raise InputError("--runs and --stats are mutually exclusive.", hint="Pass one of them.")
    directory = get_log_directory()
    entries, unreadable_count = views.read_entries(directory)
    if unreadable_count:
        lines = format_count(unreadable_count, "line")
        terminal.show_notice(f"Skipped {lines} in {directory}: corrupt, or from a later release.")
    if not views.is_writable(directory):
        terminal.show_notice(f"Nothing is being recorded, as {directory} cannot be written.")
    elif not entries:
        terminal.show_notice(f"Nothing is recorded yet in {directory}.")
    if run or not (runs or stats):
        entries = views.select_run(entries, run)
    render = views.render_stats if stats else views.render_runs if runs else views.render_calls
    rows, text = render(entries)
    if output_format == "json":
        terminal.print_json(rows)
    elif entries:
        terminal.print_result(escape_invisible(text))
