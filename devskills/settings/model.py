"""All settings tables, with their defaults and validators."""

import re
import shlex
from typing import Annotated, Literal
from urllib.parse import urlsplit
lazy import ipaddress

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import to_json

from devskills.settings.fields import Count, Seconds, Table, Text, TextList


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _require_loopback(url: str) -> str:
    if not is_loopback(url):
        raise ValueError(
            "Use a loopback URL, such as http://localhost:8000. Put any other URL "
            "under `[api.targets.NAME]` in your user settings"
        )
    return url


def _coerce_string(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


StringMap = dict[str, Annotated[str, BeforeValidator(_coerce_string)]]


class SecretSource(Table):
    env: Text | None = None
    command: list[Text] = []

    @model_validator(mode="after")
    def _require_one_source(self) -> SecretSource:
        if bool(self.env) == bool(self.command):
            raise ValueError('Set either `env = "VARIABLE"` or `command = ["program", ...]`')
        return self


class TargetSettings(Table):
    url: Text
    spec: Text | None = None
    headers: StringMap = {}
    credentials: dict[str, SecretSource] = {}
    params: StringMap = {}
    ca_file: Text | None = None
    client_cert: Text | None = None
    client_key: Text | None = None
    rate: Annotated[float, Field(gt=0)] | None = None


class ApiSettings(Table):
    repository_keys = ("url", "spec", "params", "exclude", "ignore", "baseline")
    additive_keys = ("exclude", "ignore")

    url: Annotated[Text, AfterValidator(_require_loopback)] | None = None
    spec: Text | None = None
    params: StringMap = {}
    exclude: TextList = []
    ignore: TextList = []
    baseline: Text = ".devskills-baseline.json"
    targets: dict[str, TargetSettings] = {}


Provider = Literal["bedrock", "vertex", "foundry"]


def _validate_dns_label(text: str) -> str:
    if not (text.isascii() and text.replace("-", "").isalnum()):  # it becomes part of a hostname
        raise ValueError('Use only letters, digits and hyphens, such as "eu-west-1"')
    return text.lower()


def _validate_url(text: str) -> str:
    if not text.startswith(("https://", "http://")):
        raise ValueError("Use a URL that starts with https:// or http://")
    return text


DnsLabel = Annotated[str, AfterValidator(_validate_dns_label)]


class CloudSettings(Table):
    """Selects the host that receives code, so it has no `repository_keys`."""

    provider: Provider | None = None
    region: DnsLabel | None = None
    geography: DnsLabel | None = None
    profile: Text | None = None
    project: Text | None = None
    resource: DnsLabel | None = None
    base_url: Annotated[Text, AfterValidator(_validate_url)] | None = None
    models: dict[str, Text] = {}


GATES = ("secrets", "breaking", "diagnose", "api-check")


def _validate_gates(names: list[str]) -> list[str]:
    if not {*names} <= {*GATES}:
        raise ValueError(f"The gates are: {', '.join(GATES)}")
    return names


Gates = Annotated[TextList, AfterValidator(_validate_gates)]


class HookSettings(Table):
    repository_keys = additive_keys = ("gates",)

    gates: Gates = []
    skip: Gates = []
    daily_runs: Count = 20
    deadline: Seconds = 600

    @property
    def active_gates(self) -> list[str]:
        enabled = {"secrets", *self.gates} - {*self.skip}
        return [gate for gate in GATES if gate in enabled]


_SHELL_SYNTAX = re.compile(r"&&?|\|\|?|\d?[<>].*|.*;|\$[\w{(].*")


def _validate_command_pattern(line: str) -> str:
    program = next(iter(shlex.split(line)), "")
    if program in ("", "NAME", "PATH") or "=" in program:
        raise ValueError("Start each command with its program; list variables in `pass_variables`")
    if any(map(_SHELL_SYNTAX.fullmatch, shlex.split(line, posix=False))) or program == "cd":
        raise ValueError("No shell runs these commands; move shell syntax into a script")
    return line


def _validate_skill_patterns(value: object) -> object:
    for name in value if isinstance(value, list) else [value]:
        # A pattern that cannot match any skill name would be silently ineffective.
        if isinstance(name, str) and not re.fullmatch(r"[\w*?-]+", name.strip(), re.ASCII):
            raise ValueError('Use a list of skill names or globs, such as ["jira_*"]')
    return value


SkillPatterns = Annotated[TextList, BeforeValidator(_validate_skill_patterns)]
CommandPattern = Annotated[Text, AfterValidator(_validate_command_pattern)]


class SkillSettings(Table):
    repository_keys = additive_keys = ("deny",)

    allow: SkillPatterns = []
    ask: SkillPatterns = []
    deny: SkillPatterns = []
    commands: Annotated[
        list[CommandPattern],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    ] = []
    command_timeout: Seconds = 600
    pass_variables: TextList = []
    plugin_timeout: Seconds = 60
    search_above: Count = 30
    audit: bool = True


class PullRequestSettings(Table):
    repository_keys = ("base", "language", "instructions", "template", "not_breaking", "packages")
    additive_keys = ("not_breaking",)

    base: Text | None = None
    language: Text | None = None
    instructions: str = ""
    template: Text | None = None
    not_breaking: TextList = []
    packages: dict[str, Literal["library", "application"]] = {}


class DiagnoseSettings(Table):
    repository_keys = additive_keys = ("ignore",)

    ignore: TextList = []


class GeneralSettings(Table):
    """The top-level keys."""

    repository_keys = ("offline", "secret_paths")
    additive_keys = ("secret_paths",)

    model: Text = "claude-sonnet-5-6"
    cheap_model: Text = "claude-haiku-5-5"
    effort: Literal["low", "medium", "high", "xhigh", "max"] = "medium"
    base_url: Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")] = "https://api.anthropic.com"
    api_key_command: list[Annotated[str, Field(min_length=1)]] = []
    offline: bool = False
    max_steps: Count = 10
    max_tokens: Count = 400_000
    timeout: Seconds = 180
    secret_paths: TextList = []


class Settings(GeneralSettings):
    pr: PullRequestSettings = PullRequestSettings.model_construct()
    diagnose: DiagnoseSettings = DiagnoseSettings.model_construct()
    api: ApiSettings = ApiSettings.model_construct()
    hook: HookSettings = HookSettings.model_construct()
    skills: SkillSettings = SkillSettings.model_construct()
    cloud: CloudSettings = CloudSettings.model_construct()

    def build_cache_key(self) -> str:
        """Serialize the settings that can change the model's response."""
        unrelated = ("api_key_command", "timeout", *TABLES)
        general = {name: value for name, value in self if name not in unrelated}
        pr = {name: value for name, value in self.pr if name not in ("base", "template")}
        return to_json({**general, "pr": pr}).decode()


TABLES: dict[str, type[Table]] = {
    name: type(field.default)
    for name, field in Settings.model_fields.items()
    if isinstance(field.default, Table)
}
_SECTIONS: dict[str, type[Table]] = {"": GeneralSettings, **TABLES}
_FIELDS = {
    f"{prefix}.{name}".lstrip("."): (table, name)
    for prefix, table in _SECTIONS.items()
    for name in table.model_fields
}
KEYS = tuple(_FIELDS)
REPOSITORY_KEYS = {key for key, (table, name) in _FIELDS.items() if name in table.repository_keys}
ADDITIVE_KEYS = {key for key, (table, name) in _FIELDS.items() if name in table.additive_keys}
