"""The Messages API client. Import this module lazily, because it imports the SDK."""

import random
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import anthropic
import httpx2

from devskills.agent import api_errors, providers
from devskills.agent.credentials import Credential
from devskills.agent.response import Response, Usage
from devskills.concurrency import run_in_background
from devskills.errors import ServiceError
from devskills.memory_limit import explain_exhaustion
from devskills.progress import ProgressReporter
from devskills.settings import Settings

_MAX_ATTEMPTS = 3
_INITIAL_RETRY_DELAY = 0.5
_MAX_RETRY_DELAY = 60
_CONNECT_TIMEOUT = 5


class ModelClient:
    def __init__(
        self, settings: Settings, credential: Credential, progress: ProgressReporter
    ) -> None:
        self._settings = settings
        self._credential = credential
        self._progress = progress
        self._provider = provider = settings.cloud.provider
        self._key = providers.read_provider_key(provider) if provider else credential.read_key()
        self._models_without_structured_output: set[str] = set()
        # The SDK's deprecation warning prints a source line; `status` reports the date instead.
        warnings.filterwarnings("ignore", "The model ", DeprecationWarning)
        try:
            self._sdk = self._create_sdk_client()
            self._messages_api = self._sdk.messages  # imported now, while local analysis runs
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise explain_exhaustion(error) or ServiceError(
                f"The connection could not be set up ({error}).",
                hint="Check ANTHROPIC_BASE_URL, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
            ) from error
        except Exception as error:
            if provider and api_errors.is_sign_in_error(error):
                raise api_errors.translate_sign_in_error(error, provider) from error
            raise

    def send_request(self, request: Mapping[str, Any], deadline: float) -> Response:
        model = request["model"]
        return self._call_with_retries(
            lambda: _convert_message(self._create_message(request), model), model, deadline
        )

    def fetch_retirement_date(self, model: str, deadline: float) -> str | None:
        """Verify the key and `model`, and return the model's retirement date if it has one."""

        def probe_model() -> str | None:
            models = getattr(self._sdk, "models", None)  # the cloud clients have no Models API
            try:
                model_info = models and models.retrieve(model)
            except anthropic.NotFoundError:
                model_info = None  # compatible servers often implement only the Messages API
            if model_info is None or model_info.lifecycle == "retired":
                messages = [{"role": "user", "content": "Hello"}]
                self._create_message({"model": model, "max_tokens": 1, "messages": messages})
            date = model_info and model_info.retires_at
            return f"{date:%Y-%m-%d}" if date else None

        return self._call_with_retries(probe_model, model, deadline)

    def _create_sdk_client(self) -> anthropic.Anthropic | providers.Client:
        settings, is_token = self._settings, self._credential.is_token
        options: dict[str, Any] = {
            "max_retries": 0,  # the SDK's retries accept any Retry-After delay
            "timeout": anthropic.Timeout(settings.timeout + 1, connect=_CONNECT_TIMEOUT),
        }
        if self._provider:
            return providers.create_client(self._provider, settings.cloud, self._key, **options)
        return anthropic.Anthropic(
            api_key=None if is_token else self._key,
            auth_token=self._key if is_token else None,
            base_url=settings.base_url,
            **options,
        )

    def _create_message(self, request: Mapping[str, Any]) -> anthropic.types.Message:
        create: Callable[..., anthropic.types.Message] = self._messages_api.create
        if not self._provider:
            return create(**request)
        model = providers.resolve_model_id(self._settings.cloud, self._sdk, request["model"])
        request = providers.move_cache_control_to_block({**request, "model": model})
        if model not in self._models_without_structured_output:
            try:
                return create(**request)
            except anthropic.BadRequestError as error:
                if not api_errors.is_schema_unsupported(error):
                    raise
                self._models_without_structured_output.add(model)
        return create(**providers.move_schema_to_prompt(request))

    def _call_with_retries[Result](
        self, request: Callable[[], Result], model: str, deadline: float
    ) -> Result:
        attempt = 1
        while True:
            try:
                # The SDK's timeout applies per read, so a slow stream of bytes would exceed it.
                return run_in_background(request).result(max(deadline - time.monotonic(), 0))
            except TimeoutError as error:
                raise ServiceError(
                    f"{model} did not finish in time.",
                    hint="Try again, or increase the timeout with DEVSKILLS_TIMEOUT.",
                ) from error
            # The SDK does not validate responses, so a non-API body raises any of these.
            except (anthropic.AnthropicError, ValueError, TypeError, AttributeError) as error:
                delay = api_errors.parse_retry_after(error) or _compute_backoff(attempt)
                can_wait = delay < min(deadline - time.monotonic(), _MAX_RETRY_DELAY)
                if not (attempt < _MAX_ATTEMPTS and can_wait and api_errors.is_retryable(error)):
                    raise self._translate_error(error, model) from error
            except Exception as error:
                if self._provider and api_errors.is_sign_in_error(error):
                    raise self._translate_error(error, model) from error
                raise
            self._progress.show_progress(f"The request failed; trying again in {delay:.0f} s")
            time.sleep(delay)
            attempt += 1

    def _translate_error(self, error: Exception, model: str) -> ServiceError:
        base_url, source = str(self._sdk.base_url), self._credential.source
        if self._provider:
            model = providers.resolve_model_id(self._settings.cloud, self._sdk, model)
            failure = api_errors.translate_cloud_error(error, self._provider, model, base_url)
        else:
            failure = api_errors.translate_api_error(error, model, base_url, source)
        # A server may echo the key. A dummy key of under 8 characters would match ordinary words.
        message = str(failure).replace(self._key, "[masked]") if self._key[7:] else str(failure)
        return ServiceError(message, hint=failure.hint)


def _compute_backoff(attempt: int) -> float:
    return _INITIAL_RETRY_DELAY * 2.0 ** (attempt - 1) * random.uniform(0.75, 1)


def _convert_message(message: anthropic.types.Message, model: str) -> Response:
    names = ("input", "cache_creation_input", "cache_read_input", "output")
    token_counts = (int(getattr(message.usage, f"{name}_tokens", 0) or 0) for name in names)
    return Response(
        message=dict(message.to_param()),
        stop_reason=message.stop_reason,
        text="".join(block.text for block in message.content if block.type == "text"),
        tool_calls=[
            (block.id, str(block.name), block.input)
            for block in message.content
            if block.type == "tool_use"
        ],
        usage=Usage(model, *token_counts),
    )
