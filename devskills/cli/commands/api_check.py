"""`devskills api-check`."""

from typing import Annotated, Any

import typer

from devskills.cli import options
from devskills.cli.options import define_option
from devskills.errors import InputError
lazy from devskills.apicheck.command import ApiCheckCommand
lazy from devskills.apicheck.options import Options
lazy from devskills.apicheck.spec.loading import is_url
lazy from devskills.cli.context import create_context, finish_report, run_command

app = typer.Typer()

Strings = list[str] | None


def _define_file_option(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=help_text)


@app.command("api-check")
def check_api(
    invocation: typer.Context,
    spec: Annotated[
        str | None,
        typer.Argument(
            metavar="[SPEC]", help="The document's path or URL. By default it is found."
        ),
    ] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="The service.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="A service named in your settings.")
    ] = None,
    headers: Annotated[
        Strings, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A header to send.")
    ] = None,
    auth: Annotated[
        Strings, define_option("--auth", "SCHEME=VARIABLE", "A credential from the environment.")
    ] = None,
    params: Annotated[
        Strings, define_option("--param", "[SCOPE:]NAME=VALUE", "A real value for an input.")
    ] = None,
    allow_writes: Annotated[
        bool,
        typer.Option("--allow-writes", help="Also create records, and change and delete those."),
    ] = False,
    paths: Annotated[
        Strings, define_option("--path", "PATH", "Only this path and those below, or a glob.")
    ] = None,
    tags: Annotated[
        Strings, define_option("--tag", "TAG", "Only operations with this tag.")
    ] = None,
    methods: Annotated[
        Strings, define_option("--method", "METHOD", "Only operations with this method.")
    ] = None,
    exclude: Annotated[Strings, define_option("--exclude", "PATH", "Never call these.")] = None,
    force: Annotated[
        Strings,
        define_option("--force", "PATH", "Call these, even if their names suggest side effects."),
    ] = None,
    ignore: Annotated[
        Strings, define_option("--ignore", "CODE", "Ignore findings by code. A glob.")
    ] = None,
    baseline: Annotated[str | None, _define_file_option("Known drifts, which are ignored.")] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Accept the drifts found as known.")
    ] = False,
    overlay: Annotated[
        str | None, _define_file_option("Write an Overlay that corrects the document.")
    ] = None,
    ca_file: Annotated[str | None, _define_file_option("The certificates to trust.")] = None,
    client_cert: Annotated[str | None, _define_file_option("A client certificate.")] = None,
    client_key: Annotated[
        str | None, _define_file_option("Its key, if that is in a separate file.")
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="N", min=0.01, help="Requests per second; 10 off loopback."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.01, max=3600, help="For one response.")
    ] = 10,
    offline: Annotated[bool, typer.Option("--offline", help="Use no model.")] = False,
    model: options.Model = None,
    show_request: Annotated[
        bool, typer.Option("--show-request", help="Check, and print what the model would get.")
    ] = False,
    output_format: options.ReportFormat = "text",
) -> None:
    """Find where an OpenAPI document and the live service disagree."""
    context = create_context(invocation, {"offline": offline, "model": model, "api.ignore": ignore})

    def resolve_path(name: str | None) -> Any:
        return name and (context.directory / name).absolute()

    check_options = Options(
        spec=spec if not spec or is_url(spec) else str(resolve_path(spec)),
        url=url,
        target=target,
        headers=headers or (),
        auth=_parse_pairs(auth, "--auth SCHEME=VARIABLE"),
        params=_parse_pairs(params, "--param NAME=VALUE"),
        paths=paths or (),
        tags=tags or (),
        methods=methods or (),
        exclude=exclude or (),
        force=force or (),
        allow_writes=allow_writes,
        ca_file=ca_file and str(resolve_path(ca_file)),
        client_cert=client_cert and str(resolve_path(client_cert)),
        client_key=client_key and str(resolve_path(client_key)),
        rate=rate,
        timeout=timeout,
        baseline=resolve_path(baseline),
    )
    command = ApiCheckCommand(check_options, resolve_path(overlay), update_baseline)
    outcome = run_command(command, context, invocation.obj, show_request)
    finish_report(invocation.obj, outcome, output_format)


def _parse_pairs(values: Strings, syntax: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in values or ()]
    if not all(name.strip() and value for name, _, value in pairs):
        raise InputError(f"A {syntax.split()[0]} has no name or no value.", hint=f"Write {syntax}.")
    return {name.strip(): value for name, _, value in pairs}
