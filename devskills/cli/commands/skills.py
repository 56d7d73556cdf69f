"""`devskills skills`: list the skills, run one as a model would, and explain a call."""

import json
from typing import Annotated, Any

import typer

from devskills.cli.options import TextOrJson
from devskills.cli.terminal import Terminal, reserve_stdout
from devskills.errors import DevskillsError, InputError
from devskills.text import escape_invisible
lazy from devskills.app.registry import build_registry, find_unmatched_rules, list_skills
lazy from devskills.cli.context import create_context
lazy from devskills.skills.definition import BUILT_IN_SOURCE
lazy from devskills.skills.registry import Registry, explain_call
lazy from devskills.skills.result import SkillResult

app = typer.Typer()
_group = typer.Typer(
    no_args_is_help=True, help="List, run or explain the tools that a model may call."
)
app.add_typer(_group, name="skills")

SkillName = Annotated[str, typer.Argument(help="As in `devskills skills list`.")]
_ARGS_OPTION = typer.Option(metavar="JSON", help="An object of arguments.")


@_group.command("list")
def print_skills(invocation: typer.Context, output_format: TextOrJson = "text") -> None:
    """List the skills, with the reason for each unavailable one."""
    terminal: Terminal = invocation.obj
    registry = _load_registry(invocation)
    entries = list_skills(registry)
    if output_format == "json":
        terminal.print_json(entries)
    else:
        terminal.print_result(
            terminal.wrap_text(escape_invisible("\n\n".join(map(_format_skill, entries))), width=80)
        )
    for notice in find_unmatched_rules(registry):
        terminal.show_notice(notice)


@_group.command("run")
def run_skill(
    invocation: typer.Context,
    name: SkillName,
    args: Annotated[str, _ARGS_OPTION] = "{}",
    yes: Annotated[bool, typer.Option("--yes", help="Confirm the call without asking.")] = False,
    output_format: TextOrJson = "text",
) -> None:
    """Run one skill, through the same guards as a model's call."""
    terminal: Terminal = invocation.obj
    try:
        registry = _load_registry(invocation, name, yes=yes)
        if (skill := registry.all_skills.get(name)) and skill.replaced_by in registry.skills:
            terminal.show_notice(f"{name} is replaced by {skill.replaced_by}.")
        result = registry.copy_with_cache().call_skill(name, _parse_arguments(args))
    except DevskillsError as error:
        result = SkillResult.from_error(error)
    if output_format == "json":
        terminal.print_json(vars(result))
    elif result.status == "ok":
        terminal.print_result(result.output)
    else:
        terminal.show_notice(f"{result.status}: {result.output}")
    raise typer.Exit(0 if result.status == "ok" else 1)


@_group.command("explain")
def explain_skill(
    invocation: typer.Context,
    name: SkillName,
    args: Annotated[str | None, _ARGS_OPTION] = None,
    output_format: TextOrJson = "text",
) -> None:
    """Explain why a call would be allowed or refused, without making it."""
    terminal: Terminal = invocation.obj
    arguments = None if args is None else _parse_arguments(args)
    explanation = explain_call(_load_registry(invocation, name), name, arguments)
    if output_format == "json":
        terminal.print_json(vars(explanation))
    else:
        reasons = (f"- {reason}".replace("\n", "\n    ") for reason in explanation.reasons)
        terminal.print_lines([explanation.outcome, *reasons])
    raise typer.Exit(1 if explanation.outcome == "refused" else 0)


def _load_registry(
    invocation: typer.Context, only_skill: str | None = None, *, yes: bool = False
) -> Registry:
    reserve_stdout()
    context = create_context(invocation)
    confirm = (lambda *_: True) if yes else context.confirm
    return build_registry(
        context.workspace,
        context.settings,
        confirm=confirm,
        command=context.command_name,
        only_skill=only_skill,
    )


def _parse_arguments(args: str) -> object:
    try:
        return json.loads(args)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"--args is not valid JSON: {error}.", hint="""Write it like '{"path": "README.md"}'."""
        ) from error


def _format_skill(entry: dict[str, Any]) -> str:
    header = entry["name"]
    if entry["effect"]:
        header += f"({', '.join(entry['input_schema'].get('properties', {}))}) [{entry['effect']}]"
    if entry["permission"] == "ask" and entry["offered"]:
        header += ", asks first"
    if entry["source"] != BUILT_IN_SOURCE:
        header += f", from {entry['source']}"
    text = entry["description"] if entry["offered"] else f"Not offered: {entry['reason']}."
    return f"{header}\n    {text}"
