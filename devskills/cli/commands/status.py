"""`devskills status`."""

import json

import typer

from devskills.cli import options
from devskills.cli.terminal import Terminal
from devskills.errors import InputError, ServiceError
lazy from devskills.app.status import Check, check_git, check_model, list_settings
lazy from devskills.cli.context import create_context
lazy from devskills.integrations.pre_push.setup import HookSetup
lazy from devskills.settings import get_user_settings_path

app = typer.Typer()


@app.command("status")
def show_status(
    invocation: typer.Context,
    offline: options.Offline = False,
    model: options.Model = None,
    output_format: options.TextOrJson = "text",
) -> None:
    """Check git, the key, the model and the hook, and show where each setting came from."""
    terminal: Terminal = invocation.obj
    context = create_context(invocation, {"offline": offline, "model": model})
    checks = [check_git(context), *check_model(context)]
    try:
        checks.append(HookSetup(context, terminal).check_hook())
    except InputError as error:
        checks.append(Check("hook", "off", str(error)))
    settings, path = list_settings(context), str(get_user_settings_path())
    if output_format == "json":
        rows = [check._asdict() for check in checks]
        terminal.print_json({"checks": rows, "settings": settings, "file": path})
    else:
        lines = [f"{check.name:6} {check.state:7} {check.detail}" for check in checks]
        lines.append(f"\nSettings (your own file is {path})")
        for setting in settings:
            value = json.dumps(setting["value"])
            lines.append(f"  {setting['key']} = {value}  # {setting['source']}")
        terminal.print_lines(lines)
    if any(check.state == "failed" for check in checks):
        raise typer.Exit(ServiceError.exit_code)
