"""The SDK clients for Bedrock, Vertex and Foundry, and their differences in request format."""

import importlib
import json
import logging
import os
from collections.abc import Mapping
from typing import Any

lazy from anthropic import AnthropicBedrock, AnthropicFoundry, AnthropicVertex

from devskills.agent.credentials import CLOUD_PROVIDERS, validate_key
from devskills.errors import ServiceError
from devskills.settings import get_user_settings_path
from devskills.settings.model import CloudSettings, Provider

type Client = AnthropicBedrock | AnthropicFoundry | AnthropicVertex

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GEOGRAPHIES = ("us-gov", "us", "eu")


def create_client(provider: Provider, cloud: CloudSettings, key: str, **options: Any) -> Client:
    """If `key` is empty, the provider's library resolves the user's default credentials."""
    if provider == "vertex":
        return _create_vertex_client(cloud, base_url=cloud.base_url, **options)
    create = _create_bedrock_client if provider == "bedrock" else _create_foundry_client
    return create(cloud, key or None, base_url=cloud.base_url, **options)


def read_provider_key(provider: Provider) -> str:
    variable = CLOUD_PROVIDERS[provider].key_variable
    value = os.environ.get(variable, "").strip() if variable else ""
    return value and validate_key(value, variable)


def resolve_model_id(cloud: CloudSettings, client: object, model: str) -> str:
    if model in cloud.models or cloud.provider != "bedrock" or not model.startswith("claude-"):
        return cloud.models.get(model, model)
    region: str = getattr(client, "aws_region", "")
    # `global` always works, but routing code to another geography must be the user's choice.
    matching = (name for name in _GEOGRAPHIES if region.startswith(f"{name}-"))
    if not (geography := cloud.geography or next(matching, None)):
        example = f'where requests from {region} may run, such as "global"'
        raise _build_missing_setting_error("geography", example)
    return f"{geography}.anthropic.{model}"


def move_cache_control_to_block(request: Mapping[str, Any]) -> dict[str, Any]:
    """Some providers reject a top-level `cache_control`. All accept it on a content block."""
    result = dict(request)
    *earlier_messages, last = request["messages"]
    if (cache_control := result.pop("cache_control", None)) and last["role"] == "user":
        content = last["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else [*content]
        blocks[-1] = {**blocks[-1], "cache_control": cache_control}
        result["messages"] = [*earlier_messages, {**last, "content": blocks}]
    return result


def move_schema_to_prompt(request: Mapping[str, Any]) -> dict[str, Any]:
    """For a model without structured output on its provider. The output is still validated."""
    result = dict(request)
    output = dict(result.pop("output_config", {}))
    if output_format := output.pop("format", None):
        result["system"] += (
            "\n\nYour final answer is one JSON object of this schema, with no code fence and no "
            f"other text around it:\n{json.dumps(output_format['schema'])}"
        )
    return {**result, "output_config": output} if output else result


def _create_bedrock_client(cloud: CloudSettings, key: str | None, **options: Any) -> Client:
    region = cloud.region or _read_first_variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if not (key and region):
        session = _import_extra("boto3", "bedrock").Session(profile_name=cloud.profile)
        if not (region := region or session.region_name):
            raise _build_missing_setting_error("region", 'such as "us-east-1"')
    client = AnthropicBedrock(aws_region=region, **options)
    # Set afterwards: the SDK rejects a profile if the key variable is set, even to "".
    client.aws_profile, client.api_key = cloud.profile, None if cloud.profile else key
    return client


def _create_vertex_client(cloud: CloudSettings, **options: Any) -> Client:
    _import_extra("google.auth.transport.requests", "vertex")
    if not (region := cloud.region or _read_first_variable("CLOUD_ML_REGION")):
        raise _build_missing_setting_error("region", 'such as "global", "eu" or "us-east5"')
    variables = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if not (project := cloud.project or _read_first_variable(*variables)):
        raise _build_missing_setting_error("project", "the id of your Google Cloud project")
    return AnthropicVertex(region=region, project_id=project, **options)


def _create_foundry_client(cloud: CloudSettings, key: str | None, **options: Any) -> Client:
    if cloud.resource and not cloud.base_url:  # `base_url` overrides the SDK's variables
        options["base_url"] = f"https://{cloud.resource}.services.ai.azure.com/anthropic/"
    variables = ("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL")
    if not (options["base_url"] or _read_first_variable(*variables)):
        raise _build_missing_setting_error("resource", "the name of your Foundry resource")
    if key:
        return AnthropicFoundry(api_key=key, **options)
    identity = _import_extra("azure.identity", "foundry")
    logging.getLogger("azure").addHandler(logging.NullHandler())  # it logs errors that it raises
    credential = identity.DefaultAzureCredential()
    token_provider = identity.get_bearer_token_provider(credential, _AZURE_SCOPE)
    return AnthropicFoundry(azure_ad_token_provider=token_provider, **options)


def _import_extra(module: str, provider: Provider) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ServiceError(
            f"Signing in to {CLOUD_PROVIDERS[provider].name} needs the `{provider}` extra.",
            hint=f"Install devskills again with it: `pip install '.[{provider}]'` in its checkout.",
        ) from error


def _read_first_variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _build_missing_setting_error(key: str, example: str) -> ServiceError:
    return ServiceError(
        f"The cloud's {key} is not set.",
        hint=f"Under `[cloud]` in {get_user_settings_path()}, set `{key}`: {example}.",
    )
