"""The checks and the settings that `devskills status` reports."""

import time
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from devskills.agent.credentials import find_credential, format_missing_key_hint
from devskills.errors import InputError, ServiceError
from devskills.pipeline import Context
from devskills.settings import KEYS
lazy from devskills.agent.client import ModelClient

_MODEL_TIMEOUT = 20


class Check(NamedTuple):
    name: str
    state: Literal["ok", "off", "failed"]
    detail: str


def check_git(context: Context) -> Check:
    git = context.workspace.git
    try:
        if not git.has_repository:
            return Check("git", "off", f"{git.executable}; {git.root} is not in a repository")
        return Check("git", "ok", f"{git.query_value('version')}, in {git.root}")
    except InputError as error:
        return Check("git", "failed", f"{error} {error.hint}")


def check_model(context: Context) -> list[Check]:
    """Check the API key and, with a request, the model."""
    settings = context.settings
    if not (credential := find_credential(settings)):
        return [Check("key", "off", format_missing_key_hint(context.workspace))]
    if settings.offline:
        return [Check("key", "off", f"from {credential.source}; not verified, as offline is set")]
    context.reporter.show_progress(f"Checking {settings.model}")
    context.before_sdk_import()
    try:
        client = ModelClient(settings, credential, context.reporter)
        deadline = time.monotonic() + min(_MODEL_TIMEOUT, settings.timeout)
        retirement_date = client.fetch_retirement_date(settings.model, deadline)
    except ServiceError as error:
        return [Check("model", "failed", context.workspace.presentable(f"{error} {error.hint}"))]
    suffix = f", which retires on {retirement_date}" if retirement_date else ""
    return [
        Check("key", "ok", f"from {credential.source}"),
        Check("model", "ok", settings.model + suffix),
    ]


def list_settings(context: Context) -> list[dict[str, Any]]:
    sources = context.configuration.sources
    return [
        {"key": key, "value": _redact_setting(context, key), "source": sources.get(key, "default")}
        for key in KEYS
    ]


def _redact_setting(context: Context, key: str) -> object:
    value = attrgetter(key)(context.settings)
    if key == "api_key_command" and len(value) > 1:  # its arguments may contain the key
        return [value[0], "..."]
    return context.workspace.presentable(value) if isinstance(value, str) else value
