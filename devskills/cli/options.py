"""Options that several commands share."""

from typing import Annotated, Literal

import typer

from devskills.reports.renderers import RENDERERS

Offline = Annotated[bool, typer.Option("--offline", help="Use no model and no network.")]
Model = Annotated[str | None, typer.Option(metavar="ID", help="The Claude model to use.")]
Language = Annotated[
    str | None, typer.Option(metavar="NAME", help="The language in which the model writes.")
]
Refresh = Annotated[bool, typer.Option("--refresh", help="Ignore saved answers and edits.")]
ShowRequest = Annotated[
    bool, typer.Option("--show-request", help="Print the request to the model, and send nothing.")
]
NotBreaking = Annotated[
    list[str] | None,
    typer.Option(metavar="SUBJECT", help="Override a breaking change. A glob; may be repeated."),
]
MarkdownOrJson = Annotated[Literal["markdown", "json"], typer.Option("--format")]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--format")]
ReportFormat = Annotated[Literal[*RENDERERS], typer.Option("--format")]  # type: ignore[valid-type]


def define_option(name: str, metavar: str, help_text: str) -> object:
    return typer.Option(name, metavar=metavar, help=help_text, show_default=False)


def define_flag(name: str, help_text: str) -> object:
    return typer.Option(name, help=help_text)
