"""`devskills shortcut`, and the two hidden commands that its snippets call.

Users store those snippets in their own files, so every release must support both commands.
"""

import shlex
from functools import partial
from typing import Annotated, Any

import typer

from devskills.cli.terminal import Terminal
lazy from devskills.cli.context import create_context
lazy from devskills.integrations.editor import resolve_locations
lazy from devskills.integrations.shortcuts import find_executable, find_shortcut
lazy from devskills.settings import get_user_settings_path
lazy from devskills.workspace.paths import find_root

app = typer.Typer()

_SHORTCUT_NAMES = ("vscode", "zed", "neovim", "jetbrains", "bash", "zsh", "fish", "powershell")
_PASS_THROUGH = {"ignore_unknown_options": True, "allow_interspersed_args": False}


@app.command("shortcut")
def print_shortcut(
    invocation: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help=f"One of {', '.join(_SHORTCUT_NAMES)}. By default, your shell.",
            autocompletion=lambda: _SHORTCUT_NAMES,
        ),
    ] = None,
) -> None:
    """Print key bindings for an editor or a shell, with completion."""
    terminal: Terminal = invocation.obj
    shortcut, context = find_shortcut(name), create_context(invocation)
    terminal.print_result(shortcut.render_snippet(find_executable()))
    if shortcut.is_editor and not context.settings.api_key_command:
        terminal.show_notice(
            "An editor may not inherit a key that your shell exports. To use Claude there, name a"
            f" command that prints it in {get_user_settings_path()}:"
            ' api_key_command = ["pass", "show", "claude"]'
        )


@app.command("problems", hidden=True, add_help_option=False, context_settings=_PASS_THROUGH)
def print_problems(invocation: typer.Context, args: list[str]) -> None:
    """Run a command, and print its findings so that an editor can open them."""
    directory = invocation.meta["directory"]
    if args[0] == "diagnose":  # an editor's task never activates the virtual environment
        args.insert(1, "--ignore=python.environment-inactive")
    terminal = invocation.obj
    terminal.format_result = partial(resolve_locations, root=find_root(directory))
    invocation.find_root().command(["-C", str(directory), *args], "devskills", obj=terminal)


@app.command("complete", hidden=True)
def complete_line(invocation: typer.Context, line: str) -> None:
    """Print the completions of a command line's last word, each with a tab and its help."""
    # Typer's own scripts override Tab in PowerShell, and start the program twice in fish.
    _, *words = _split_line(f"{line}_")  # the suffix preserves an empty last word
    prefix = words.pop()[:-1] if words else line
    if prefix == "=" or (prefix.startswith("-") and "=" in prefix):
        option, _, prefix = prefix.partition("=")
        words += filter(None, [option])
    for item in _list_completions(invocation.find_root().command, invocation, words, prefix):
        typer.echo(f"{item.value}\t{item.help or ''}")


def _split_line(line: str) -> list[str]:
    """Split `line` as a shell does, closing a quote that is still open."""
    for suffix in ("", "'"):
        try:
            return shlex.split(line + suffix)
        except ValueError:
            continue
    return shlex.split(line + '"')


def _list_completions(
    command: Any, parent: typer.Context, words: list[str], prefix: str
) -> list[Any]:
    """`words` are the complete words that follow the name of `command`."""
    context = typer.Context(command, parent)
    params = command.get_params(context)
    options = {name: param for param in params for name in (*param.opts, *param.secondary_opts)}
    arguments = [param for param in params if param.param_type_name == "argument"]
    pending_option, used_options = None, []
    for index, word in enumerate(words):
        name, has_value, _ = word.partition("=")
        if pending_option:
            pending_option = None
        elif word.startswith("-"):
            if (option := options.get(name)) and not option.multiple:
                used_options.append(option)
            pending_option = option if option and not (option.is_flag or has_value) else None
        elif subcommand := getattr(command, "commands", {}).get(word):
            return _list_completions(subcommand, context, words[index + 1 :], prefix)
        elif arguments and arguments[0].nargs == 1:
            del arguments[0]
    parameter = pending_option or next(iter(arguments), None)
    if parameter and ("--" in words or not prefix.startswith("-")):
        return list(parameter.shell_complete(context, prefix))
    excluded = {name for name, option in options.items() if option in used_options}
    return [item for item in command.shell_complete(context, prefix) if item.value not in excluded]
