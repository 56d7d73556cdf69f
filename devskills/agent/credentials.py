"""Finding the API key without importing the SDK, which is slow."""

import os
from dataclasses import dataclass

from devskills.errors import ServiceError
from devskills.settings import Settings, get_user_settings_path
from devskills.settings.model import Provider
from devskills.workspace.processes import run_secret_command
from devskills.workspace.root import Workspace

_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


@dataclass(frozen=True)
class CloudProvider:
    name: str
    key_variable: str
    sign_in_hint: str


CLOUD_PROVIDERS: dict[Provider, CloudProvider] = {
    "bedrock": CloudProvider(
        "Amazon Bedrock",
        "AWS_BEARER_TOKEN_BEDROCK",
        "Run `aws sso login` or `aws configure`, check `cloud.profile`, or set "
        "AWS_BEARER_TOKEN_BEDROCK.",
    ),
    "vertex": CloudProvider(
        "Google Vertex AI",
        "",
        "Run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS.",
    ),
    "foundry": CloudProvider(
        "Microsoft Foundry",
        "ANTHROPIC_FOUNDRY_API_KEY",
        "Run `az login`, or put the resource's key in ANTHROPIC_FOUNDRY_API_KEY.",
    ),
}


@dataclass(frozen=True)
class Credential:
    source: str
    command: tuple[str, ...] = ()

    @property
    def is_token(self) -> bool:
        return self.source == "ANTHROPIC_AUTH_TOKEN"

    def read_key(self) -> str:
        """Return the key. `command` runs only now, when a request is certain."""
        if not self.command:
            return validate_key(os.environ[self.source].strip(), self.source)
        path = get_user_settings_path()
        hint = f"Check `api_key_command` in {path}: it must print the key without prompting."
        return validate_key(run_secret_command(self.command, hint=hint), self.source)


def validate_key(value: str, source: str) -> str:
    if not (value.isascii() and value.isprintable()) or value[0] in "\"'":
        raise ServiceError(
            f"The key from {source} contains a quote or an invalid character.",
            hint="Copy it again, without surrounding characters.",
        )
    return value


def find_credential(settings: Settings) -> Credential | None:
    if settings.cloud.provider:  # the cloud client authenticates; no Anthropic key is sent
        return Credential(CLOUD_PROVIDERS[settings.cloud.provider].name)
    for name in _KEY_VARIABLES:
        if os.environ.get(name, "").strip():
            return Credential(name)
    if settings.api_key_command:
        return Credential("api_key_command", tuple(settings.api_key_command))
    return None


def format_missing_key_hint(workspace: Workspace) -> str:
    for file, variables in workspace.env_files.items():
        for name in _KEY_VARIABLES:
            if variables.get(name):
                return (
                    f"{file} contains {name}, but a repository's {file} is never loaded. Export "
                    f"it in your shell, or set `api_key_command` in {get_user_settings_path()}."
                )
    return "Set ANTHROPIC_API_KEY to use Claude."
