"""`devskills hook`."""

import contextlib
import sys
from typing import Annotated

import typer

from devskills.errors import ServiceError
lazy from devskills.cli.context import create_context
lazy from devskills.integrations.pre_push import background, runner, setup
lazy from devskills.integrations.pre_push.installation import EXIT_REJECTED

app = typer.Typer()
_group = typer.Typer(no_args_is_help=True, help="Check and describe each push.")
app.add_typer(_group, name="hook")


@_group.command("install")
def install_hook(
    invocation: typer.Context,
    with_model: Annotated[
        bool | None,
        typer.Option(
            "--with-model/--without-model",
            help="Whether Claude describes pushed branches in the background. By default, ask.",
        ),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Write to a shared hooks directory without asking.")
    ] = False,
) -> None:
    """Install the pre-push hook. An existing hook keeps running."""
    hook_setup = setup.HookSetup(create_context(invocation), invocation.obj)
    invocation.obj.print_lines(hook_setup.install_hook(with_model=with_model, yes=yes))


@_group.command("uninstall")
def uninstall_hook(invocation: typer.Context) -> None:
    """Remove the hook, and restore the previous one."""
    invocation.obj.print_lines(setup.uninstall_hook(invocation.meta["directory"]))


@_group.command("status")
def show_status(invocation: typer.Context) -> None:
    """Show whether the hook works, what it sends and what can stop a push."""
    hook_setup = setup.HookSetup(create_context(invocation), invocation.obj)
    check = hook_setup.check_hook()
    invocation.obj.print_lines(hook_setup.format_status(check))
    if check.state == "failed":
        raise typer.Exit(ServiceError.exit_code)


@_group.command("run", hidden=True)
def run_hook(
    invocation: typer.Context,
    remote: Annotated[str | None, typer.Argument()] = None,
    url: Annotated[str | None, typer.Argument()] = None,
) -> None:
    """Check a push. Installed scripts call this with git's arguments and input."""
    directory, terminal = invocation.meta["directory"], invocation.obj
    with contextlib.redirect_stderr(sys.stdout):  # the script discards stderr
        if not runner.check_push(
            directory, terminal, lambda: create_context(invocation), remote, url
        ):
            raise typer.Exit(EXIT_REJECTED)


@_group.command("refine", hidden=True)
def run_worker(invocation: typer.Context, remote: str, updates: list[str]) -> None:
    """Request the model's review after a push. The hook starts this in the background."""
    background.run_worker(create_context(invocation), remote, updates)
