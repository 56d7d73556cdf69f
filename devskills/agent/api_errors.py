"""Translating SDK exceptions into a `ServiceError` with the cause and the fix."""

import re
import ssl
import urllib.request
from collections.abc import Iterator
from urllib.parse import urlsplit

import anthropic
import httpx2

from devskills.agent.credentials import CLOUD_PROVIDERS
from devskills.errors import ServiceError
from devskills.settings.model import Provider
from devskills.text import collapse_whitespace

_PROXY_HINT = "Check HTTPS_PROXY and its password, or list the host in NO_PROXY."
_OUTAGE_HINT = "This is a server error. Try again in a few minutes."
_CLOUD_LIBRARIES = ("botocore.", "google.", "azure.")
_CLOUD_MODEL_HINT = (
    "Enable or deploy it there, and check the region. If its id there differs, set `cloud.models`."
)


def is_retryable(error: Exception) -> bool:
    if isinstance(error, anthropic.APIStatusError):
        return error.status_code in (408, 409, 429) or error.status_code >= 500
    permanent_errors = (ssl.SSLCertVerificationError, httpx2.ProxyError, anthropic.APITimeoutError)
    return isinstance(error, anthropic.APIConnectionError) and not any(
        isinstance(cause, permanent_errors) for cause in _iter_causes(error)
    )


def parse_retry_after(error: Exception) -> float | None:
    if not isinstance(error, anthropic.APIStatusError):
        return None
    seconds = error.response.headers.get("retry-after", "")
    return float(seconds) if seconds.replace(".", "", 1).isdecimal() else None


def translate_api_error(error: Exception, model: str, base_url: str, source: str) -> ServiceError:
    """`source` names the origin of the API key, such as an environment variable."""
    host = urlsplit(base_url).netloc.rpartition("@")[2]
    if isinstance(error, anthropic.APIStatusError):
        message, hint = _describe_status_error(error, host, model, source)
    elif isinstance(error, anthropic.APIConnectionError):
        message, hint = _describe_connection_error(error, host, base_url)
    else:
        message = f"{host} did not answer as the Messages API does."
        hint = "Check ANTHROPIC_BASE_URL, and whether a proxy shows a login page."
    return ServiceError(message, hint=hint)


def is_schema_unsupported(error: anthropic.APIStatusError) -> bool:
    return bool(re.search(r"output_config\.format|structured.outputs?", str(error.body), re.I))


def is_sign_in_error(error: BaseException) -> bool:
    """Match the cloud libraries' errors, and the SDK's RuntimeError for missing credentials."""
    return type(error).__module__.startswith(_CLOUD_LIBRARIES) or type(error) is RuntimeError


def translate_sign_in_error(error: Exception, provider: Provider) -> ServiceError:
    cloud, detail = CLOUD_PROVIDERS[provider], collapse_whitespace(str(error))[:200].rstrip(".")
    return ServiceError(f"Could not sign in to {cloud.name} ({detail}).", hint=cloud.sign_in_hint)


def translate_cloud_error(
    error: Exception, provider: Provider, model: str, base_url: str
) -> ServiceError:
    cloud = CLOUD_PROVIDERS[provider]
    if any(map(is_sign_in_error, _iter_causes(error))):
        return translate_sign_in_error(error, provider)
    if isinstance(error, anthropic.APIStatusError):
        status, detail = error.status_code, _format_status(error)
        if status in (401, 403):
            hint = f"{cloud.sign_in_hint} The account also needs access to the model."
            return ServiceError(f"{cloud.name} denied access to {model} {detail}.", hint=hint)
        if status == 404 or (status == 400 and re.search("model (id|is)|deployment", detail, re.I)):
            return ServiceError(f"{cloud.name} has no {model} {detail}.", hint=_CLOUD_MODEL_HINT)
    failure = translate_api_error(error, model, base_url, cloud.name)
    hint = failure.hint.replace("ANTHROPIC_BASE_URL", "the `[cloud]` settings")
    return ServiceError(str(failure), hint=hint)


def _format_status(error: anthropic.APIStatusError) -> str:
    # Bedrock's message is a top-level key, and Vertex's body may be a list.
    body = error.body[0] if isinstance(error.body, list) and error.body else error.body
    fields = body.get("error", body) if isinstance(body, dict) else None
    message = fields.get("message") or fields.get("Message") if isinstance(fields, dict) else None
    detail = str(message or error.response.reason_phrase)[:300]
    return collapse_whitespace(f"({error.status_code}: {detail})")


def _describe_status_error(
    error: anthropic.APIStatusError, host: str, model: str, key_source: str
) -> tuple[str, str]:
    status, detail = error.status_code, _format_status(error)
    if status == 401:
        hint = f"Create a key in the Claude Console, and put it in {key_source}."
        return f"{host} rejected the key from {key_source} {detail}.", hint
    if status == 402 or "credit balance" in detail:
        return f"The account is out of credit {detail}.", "Add credit in the Claude Console."
    if status == 407 or (status == 403 and not error.api_message):
        return f"A proxy or firewall blocked the request to {host} {detail}.", _PROXY_HINT
    if status == 403:
        return f"This key may not use {model} {detail}.", "Use another key, or another --model."
    if status == 404 and error.api_message:
        hint = "Set a current model with --model or DEVSKILLS_MODEL, or upgrade devskills."
        return f"The model {model} is retired or unknown {detail}.", hint
    if status == 404:
        return f"{host} has no Messages API {detail}.", "Set ANTHROPIC_BASE_URL without /v1."
    if status == 429:
        delay = parse_retry_after(error)
        hint = f"Try again in {delay:.0f} s." if delay else "Try again in a minute."
        return f"The key's rate limit was reached {detail}.", hint
    if status >= 500:
        return f"{host} is down or overloaded {detail}.", _OUTAGE_HINT
    if status == 413 or "too long" in detail or "context" in detail:
        hint = "Lower `max_tokens` in your settings, to send less input, or use another --model."
        return f"The request is too large for {model} {detail}.", hint
    return f"{host} rejected the request {detail}.", "Check --model and ANTHROPIC_BASE_URL."


def _describe_connection_error(error: Exception, host: str, base_url: str) -> tuple[str, str]:
    causes = list(_iter_causes(error))
    detail = collapse_whitespace(str(causes[-1]))[:200].rstrip(".") or type(causes[-1]).__name__
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return (
            f"The certificate of {host} is not trusted ({detail}).",
            "Behind a company proxy, set SSL_CERT_FILE to the file of its root certificate.",
        )
    if _uses_proxy(base_url):
        return f"Could not reach {host} through the proxy ({detail}).", _PROXY_HINT
    return (
        f"Could not reach {host} ({detail}).",
        "Check the network and ANTHROPIC_BASE_URL. Behind a company proxy, set HTTPS_PROXY.",
    )


def _uses_proxy(base_url: str) -> bool:
    url = urlsplit(base_url)
    has_proxy = not urllib.request.getproxies().keys().isdisjoint((url.scheme, "all"))
    return has_proxy and not urllib.request.proxy_bypass(url.hostname or "")


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
