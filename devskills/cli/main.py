"""The entry point of the CLI: process setup, the root command and the top-level error handler."""

import contextlib
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn
lazy from pathlib import Path

lazy import typer

from devskills import __version__, signals
from devskills.cli.terminal import Terminal, prepare_streams
from devskills.environment import set_private_variable
from devskills.errors import DevskillsError, InputError
from devskills.memory_limit import adapt_to_address_space_limit, explain_exhaustion
lazy from devskills.cli.commands import (
    api_check,
    ask,
    diagnose,
    hook,
    log,
    mcp,
    pr_describe,
    release_summary,
    shortcut,
    skills,
    status,
)
lazy from devskills.workspace.secrets.vendor_tokens import preload_rules

_EXIT_INTERNAL_ERROR, _EXIT_INTERRUPTED = 70, 130
_GC_THRESHOLD = 1_000_000
# The lambdas defer each import, so that a run imports only its own command.
_COMMANDS: frozendict[str, Callable[[], typer.Typer]] = frozendict(
    {
        "pr-describe": lambda: pr_describe.app,
        "release-summary": lambda: release_summary.app,
        "diagnose": lambda: diagnose.app,
        "status": lambda: status.app,
        "api-check": lambda: api_check.app,
        "ask": lambda: ask.app,
        "hook": lambda: hook.app,
        "shortcut": lambda: shortcut.app,
        "mcp": lambda: mcp.app,
        "log": lambda: log.app,
        "skills": lambda: skills.app,
    }
)


def main() -> NoReturn:
    gc.set_threshold(_GC_THRESHOLD)  # a short run allocates many objects and creates few cycles
    prepare_streams()
    _ensure_home_variable()
    # Plugins would see our data, and finding them reads every installed package's metadata.
    set_private_variable("PYDANTIC_DISABLE_PLUGINS", "__all__")
    terminal, exit_code = Terminal(), _EXIT_INTERRUPTED
    try:
        try:
            signals.install_handlers()
            exit_code = run_cli(sys.argv[1:], terminal)
        finally:
            signals.begin_shutdown()
    finally:
        _exit_process(terminal, exit_code)


def _ensure_home_variable() -> None:
    """A container's user may have no home directory, which makes `Path.home` raise."""
    if os.environ.get("HOME") == "":
        del os.environ["HOME"]
    if not os.path.isabs(os.path.expanduser("~")):  # noqa: PTH111, PTH117
        os.environ["HOME"] = "/nonexistent"


def _exit_process(terminal: Terminal, exit_code: int) -> NoReturn:
    signals.begin_shutdown()  # again, in case a signal interrupted the first call
    if processes := sys.modules.get("devskills.workspace.processes"):
        processes.kill_all_processes()
    signals.restore_default_handlers()
    with contextlib.suppress(Exception):  # the terminal may be closed
        terminal.stop_spinner()
    if not signals.get_exit_status():  # after a signal, a full pipe must not block the exit
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError):
                stream.flush()
    # Finalizing the SDK's modules would take about 0.2 s.
    os._exit(signals.get_exit_status() or exit_code)


def run_cli(args: list[str], terminal: Terminal) -> int:
    try:
        adapt_to_address_space_limit()
        if args[:2] == ["hook", "run"]:
            preload_rules()  # the hook's slowest step, so it starts before any other import
        build_app(args)(args, prog_name="devskills", obj=terminal)
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception as error:
        # A library that a signal interrupts may raise anything.
        return signals.get_exit_status() or _report_error(error, terminal)
    return 0


def build_app(args: list[str]) -> typer.Typer:
    """Register only the command that `args` name, or all commands if they name none."""
    app = typer.Typer(
        callback=_parse_global_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    first_word = args[2:3] if args[:1] == ["-C"] else args[:1]
    for name in [name for name in first_word if name in _COMMANDS] or _COMMANDS:
        app.add_typer(_COMMANDS[name]())
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"devskills {__version__}")
        raise typer.Exit


def _parse_global_options(
    invocation: typer.Context,
    directory: Annotated[
        str, typer.Option("-C", metavar="DIR", help="Work on the repository that contains DIR.")
    ] = ".",
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Developer chores, with facts from code and judgement from Claude.

    Every command works without a key. Set ANTHROPIC_API_KEY to use Claude.
    """
    invocation.meta["directory"] = Path(directory)


def _report_error(error: Exception, terminal: Terminal) -> int:
    while isinstance(error, ExceptionGroup):  # as the MCP SDK raises
        error = error.exceptions[0]
    error = explain_exhaustion(error) or error
    if isinstance(error, OSError):
        prefix = f"{error.filename}: " if error.filename else ""
        hint = "Check the path, its permissions and the free disk space."
        error = InputError(f"{prefix}{error.strerror or error}.", hint=hint)
    if isinstance(error, DevskillsError):
        terminal.print_error(error)
        return error.exit_code
    if os.environ.get("DEVSKILLS_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    message = f"This is a bug in devskills: {type(error).__name__}: {error}"
    terminal.print_error(DevskillsError(message, hint="DEVSKILLS_DEBUG=1 prints the traceback."))
    return _EXIT_INTERNAL_ERROR
