"""The command's options, and the target and document that they resolve to."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from devskills.apicheck.http.target import Target, parse_header, parse_origin
from devskills.apicheck.requests.planner import matches_input
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.spec.loading import is_url
from devskills.errors import InputError
from devskills.settings import get_user_settings_path
from devskills.settings.model import ApiSettings, SecretSource, TargetSettings
from devskills.workspace.root import Workspace


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name."""

    spec: str | None = None
    url: str | None = None
    target: str | None = None
    headers: Sequence[str] = ()
    auth: Mapping[str, str] = frozendict()
    params: Mapping[str, str] = frozendict()
    paths: Sequence[str] = ()
    tags: Sequence[str] = ()
    methods: Sequence[str] = ()
    exclude: Sequence[str] = ()
    force: Sequence[str] = ()
    allow_writes: bool = False
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    rate: float | None = None
    timeout: float = 10
    baseline: Path | None = None

    def matches_filters(self, endpoint: Endpoint) -> bool:
        return (
            (not self.paths or matches_patterns(endpoint, self.paths))
            and (not self.tags or bool(_split_names(self.tags) & _split_names(endpoint.tags)))
            and (not self.methods or endpoint.method.lower() in _split_names(self.methods))
        )


def matches_patterns(endpoint: Endpoint, patterns: Sequence[str]) -> bool:
    """A pattern is an optional method, followed by a path prefix or a glob."""
    for pattern in filter(None, map(str.strip, ",".join(patterns).split(","))):
        method, _, path = pattern.rpartition(" ")
        path = path if path.startswith("*") else "/" + path.lstrip("/")
        if method.strip().upper() in ("", endpoint.method) and any(
            f"{name}/".startswith(f"{path.rstrip('/')}/") or fnmatch.fnmatchcase(name, path)
            for name in (endpoint.path, endpoint.base_path + endpoint.path)
        ):
            return True
    return False


def validate_options(options: Options, endpoints: Sequence[Endpoint]) -> None:
    """Reject an option that matches nothing: a misspelled --exclude would exclude nothing."""
    if not endpoints:
        raise InputError("The document has no operation to check.", hint="Check its `paths`.")
    flags = {"--path": options.paths, "--exclude": options.exclude, "--force": options.force}
    for flag, arguments in flags.items():
        for pattern in (part for argument in arguments for part in argument.split(",")):
            if not any(matches_patterns(endpoint, [pattern]) for endpoint in endpoints):
                hint = f"Use a path from the document, such as {endpoints[0].path}."
                raise InputError(f"{flag} {pattern} matches no operation.", hint=hint)
    for key in options.params:
        if not any(matches_input(key, endpoint) for endpoint in endpoints):
            hint = "Use the name from the document. It is case-sensitive."
            raise InputError(f"--param {key} matches no parameter or field.", hint=hint)


def find_saved_target(options: Options, settings: ApiSettings) -> TargetSettings | None:
    if options.target is None:
        return None
    if options.url:
        raise InputError("Both --target and --url were passed.", hint="Pass only one.")
    if options.target not in settings.targets:
        target_list = f"It has: {', '.join(settings.targets)}. " if settings.targets else ""
        raise InputError(
            f"{get_user_settings_path()} has no target `{options.target}`.",
            hint=f"{target_list}Add one under `[api.targets.NAME]`, with its `url`.",
        )
    return settings.targets[options.target]


def build_target(options: Options, settings: ApiSettings) -> Target:
    saved = find_saved_target(options, settings)
    saved = saved or TargetSettings(url=_resolve_url(options, settings))
    origin, parts = parse_origin(saved.url), urlsplit(saved.url.strip())
    if parts.query or parts.fragment:
        raise InputError(
            "The service's URL has a query or a fragment.",
            hint="Pass only the base URL, and pass an API key with --auth.",
        )
    lines = [*(f"{name}: {value}" for name, value in saved.headers.items()), *options.headers]
    headers = {name.lower(): (name, value) for name, value in map(parse_header, lines)}
    credentials = {scheme: SecretSource(env=variable) for scheme, variable in options.auth.items()}
    return Target(
        origin,
        parts.path.rstrip("/"),
        headers=[*headers.values()],
        credentials={**saved.credentials, **credentials},
        ca_file=options.ca_file or saved.ca_file,
        client_cert=options.client_cert or saved.client_cert,
        client_key=options.client_key or saved.client_key,
        rate=options.rate or saved.rate,
        timeout=options.timeout,
        allows_writes=options.allow_writes,
    )


def resolve_spec(options: Options, settings: ApiSettings, workspace: Workspace) -> str:
    """Return a URL, an absolute path, or empty if the document must be discovered."""
    saved = find_saved_target(options, settings)
    if spec := options.spec or (saved and saved.spec):
        return spec if is_url(spec) else str(workspace.root / Path(spec).expanduser())
    if settings.spec and is_url(settings.spec):
        raise InputError(
            "`api.spec` is a URL, but must be a path in the repository.",
            hint="Remove it, and the well-known paths on the service are tried.",
        )
    return str(workspace.paths.usable(settings.spec)) if settings.spec else ""


def _resolve_url(options: Options, settings: ApiSettings) -> str:
    if options.url:
        return options.url
    if options.spec and is_url(options.spec):
        return parse_origin(options.spec)
    if not settings.url:
        hint = "Pass --url, such as http://localhost:8000."
        raise InputError("No service URL is set.", hint=hint)
    if options.headers or options.auth or options.client_cert:
        raise InputError(
            "Credentials are not sent to `api.url`, which a repository can set.",
            hint=f"To send them there, also pass --url {settings.url}.",
        )
    return settings.url


def _split_names(arguments: Sequence[str]) -> set[str]:
    return {name.strip().lower() for text in arguments for name in (text, *text.split(","))}
