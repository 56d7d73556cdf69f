"""`devskills diagnose`."""

from typing import Annotated

import typer

from devskills.cli import options
from devskills.cli.terminal import Terminal
from devskills.errors import InputError
lazy from devskills.cli.context import create_context, finish_report, run_command
lazy from devskills.diagnose.command import DiagnoseCommand
lazy from devskills.reports.model import Finding, Fix

app = typer.Typer()


@app.command("diagnose")
def diagnose_repository(
    invocation: typer.Context,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Run this, and explain its failure."),
    ] = None,
    error: Annotated[
        str | None, typer.Option(metavar="FILE", help="A log to explain; - is standard input.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A symptom, for the model.")] = "",
    should_fix: Annotated[
        bool, typer.Option("--fix", help="Offer each fix, run it, check again.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --fix, do not ask.")] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Ignore findings by code. A glob.")
    ] = None,
    offline: options.Offline = False,
    model: options.Model = None,
    show_request: options.ShowRequest = False,
    output_format: options.ReportFormat = "text",
) -> None:
    """Say why this repository does not work on this machine."""
    terminal: Terminal = invocation.obj
    if command and error:
        raise InputError("Both a command and --error were given.", hint="Give one of them.")
    overrides = {"offline": offline, "model": model, "diagnose.ignore": ignore}
    context = create_context(invocation, overrides)
    if should_fix and not (yes or (terminal.can_prompt and error != "-")):
        raise InputError(
            "--fix asks before each fix, and has no terminal to ask on.",
            hint="Pass --yes to run them all.",
        )

    def confirm_fix(finding: Finding, fix: Fix) -> bool:
        terminal.stop_spinner()
        preview = f"{terminal.mask(finding.message)}\n{fix.summary}\n  {fix.command}"
        return yes or terminal.ask_confirmation("Run it?", preview)

    diagnose_command = DiagnoseCommand(
        argv=command or (),
        log_file=error,
        note=note,
        echo_output=terminal.echo_output,
        confirm_fix=confirm_fix if should_fix and not show_request else None,
    )
    outcome = run_command(diagnose_command, context, terminal, show_request)
    finish_report(terminal, outcome, output_format)
