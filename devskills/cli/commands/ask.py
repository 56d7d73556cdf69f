"""`devskills ask`."""

from typing import Annotated
lazy import contextlib
lazy import sys
lazy from collections.abc import Callable
lazy from dataclasses import asdict
lazy from pathlib import Path

import typer

from devskills.cli import options
from devskills.cli.terminal import Terminal, reserve_stdout
from devskills.errors import DevskillsError, InputError
from devskills.text import escape_invisible, format_count
lazy from devskills.app.chat import (
    MAX_CONTEXT_LENGTH,
    Chat,
    build_first_request,
    require_credential,
)
lazy from devskills.app.registry import build_registry
lazy from devskills.cli.context import create_context, finish_command
lazy from devskills.diagnose.failures import read_log
lazy from devskills.pipeline import Outcome

app = typer.Typer()

_EXIT_COMMANDS = ("exit", "quit", "/exit", "/quit")


@app.command("ask")
def ask_question(
    invocation: typer.Context,
    question: Annotated[
        list[str] | None,
        typer.Argument(metavar="QUESTION", help="Without one, a conversation starts."),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", hidden=True)] = False,
    model: options.Model = None,
    show_request: options.ShowRequest = False,
    output_format: options.TextOrJson = "text",
) -> None:
    """Ask Claude about this repository. Piped input is context."""
    terminal: Terminal = invocation.obj
    context = create_context(invocation, {"offline": offline, "model": model})
    reserve_stdout()
    if not show_request:
        require_credential(context)  # before stdin is read
    text, piped_input = " ".join(question or ()), _read_piped_input(terminal, context.directory)
    registry = build_registry(
        context.workspace, context.settings, log=piped_input, confirm=context.confirm, command="ask"
    )
    if show_request:
        terminal.print_json(build_first_request(context, registry, text, piped_input))
        return
    agent = context.create_agent(require_credential(context), registry)

    def create_chat() -> Chat:
        return Chat(agent, registry, terminal, context.directory)

    if question:
        _print_answer(terminal, create_chat(), text, piped_input, output_format)
    elif terminal.can_prompt:
        agent.start_client().result()  # a password manager may need the terminal first
        _run_conversation(terminal, create_chat, piped_input, output_format)
    else:
        raise InputError(
            "There is no question, and no terminal for a conversation.",
            hint='Give it as an argument: devskills ask "why does this fail?"',
        )
    finish_command(terminal, Outcome(None, agent.usage, agent.failures))


def _run_conversation(
    terminal: Terminal, create_chat: Callable[[], Chat], piped_input: str, output_format: str
) -> None:
    """`piped_input` is sent with each question until one turn succeeds."""
    chat = create_chat()
    terminal.show_notice("Ctrl-C stops an answer, /clear clears the history, and Ctrl-D exits.")
    while True:
        try:
            line = terminal.read_line("> ")
            if line is None or line.lower() in _EXIT_COMMANDS:
                return
            if line == "/clear":
                chat, piped_input = create_chat(), ""
            elif line:
                _print_answer(terminal, chat, line, piped_input, output_format)
                piped_input = ""
        except DevskillsError as error:
            terminal.print_error(error)
        except KeyboardInterrupt:
            terminal.show_notice("\nStopped. Ctrl-D exits.")


def _print_answer(
    terminal: Terminal, chat: Chat, question: str, piped_input: str, output_format: str
) -> None:
    try:
        terminal.show_progress("Connecting")
        answer = chat.ask(question, piped_input)
    finally:
        terminal.stop_spinner()
    if output_format == "json":
        terminal.print_json(asdict(answer))
    else:
        terminal.print_result(terminal.wrap_text(escape_invisible(answer.text)))
    if unverified_count := sum(not citation.is_verified for citation in answer.citations):
        terminal.show_notice(
            f"Marked {format_count(unverified_count, 'citation')} as unverified: the model was not"
            " shown that file or line."
        )


def _read_piped_input(terminal: Terminal, directory: Path) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    terminal.show_progress("Reading the piped input")
    text = ""
    with contextlib.suppress(InputError):  # scripts and hooks often pass an empty stdin
        text = read_log("-", directory, is_terminal_output=False).log
    terminal.stop_spinner()
    terminal.reopen_stdin()
    if len(text) > MAX_CONTEXT_LENGTH:
        terminal.show_notice("The piped input is long, so an excerpt is sent.")
    return text
