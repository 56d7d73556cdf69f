"""The HTTP client: the method allowlist, rate limiting, retries and outage detection.

It uses httpx's connection pool directly, which has no cookies, redirects or .netrc and halves the
time per request. httpx itself is loaded only for multipart and compressed bodies.
"""

import ssl
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit
lazy from email.utils import parsedate_to_datetime
lazy from urllib.request import getproxies, proxy_bypass

import httpcore2
lazy import httpx2

from devskills import __version__
from devskills.apicheck.http.messages import (
    DEFAULT_METHODS,
    READ_METHODS,
    UPLOAD_FILE_NAME,
    Request,
    Response,
    is_json,
    parse_media_type,
)
from devskills.apicheck.http.target import Target
from devskills.errors import DeniedError, InputError, ServiceError

_MAX_ATTEMPTS = 3
_MAX_RETRY_DELAY = 60
_MAX_CONSECUTIVE_FAILURES = 3
_MAX_JSON_BYTES = 20_000_000
_MAX_OTHER_BYTES = 1_000_000
_CONNECT_TIMEOUT = 5
_UNAVAILABLE_STATUSES = (0, 429)
_STREAM_TYPES = (
    "text/event-stream",
    "application/x-ndjson",
    "application/jsonl",
    "application/json-seq",
)
_CONNECTION_ERRORS = (httpcore2.NetworkError, httpcore2.ProtocolError, ssl.SSLError)

_request_state = threading.local()


class Client:
    def __init__(self, target: Target) -> None:
        self.request_count = 0
        self._target = target
        self._lock = threading.Lock()
        self._next_request_time = 0.0
        self._failure_count = 0
        self._health_request: Request | None = None
        self._outage_error: ServiceError | None = None
        ssl_context, proxy = _create_tls_context(target), _find_proxy(target)
        self._pool = httpcore2.ConnectionPool(
            ssl_context, proxy, max_connections=None, network_backend=_DeadlineBackend()
        )

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def send_request(self, request: Request, *, max_bytes: int = 0, timeout: float = 0) -> Response:
        """Raise `ServiceError` once the service is down; other errors set `Response.failure`.

        `max_bytes` defaults to a limit per media type, and `timeout` to the target's.
        """
        if not (request.method in DEFAULT_METHODS or self._target.allows_writes):
            raise DeniedError(f"{request.method} is not sent.", hint="It requires --allow-writes.")
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            response = self._send_once(request, timeout or self._target.timeout, max_bytes)
            # A server may close an idle connection just as it is reused.
            was_dropped = attempt == 1 and not response.status and not response.timed_out
            if response.status == 429:
                self._schedule_retry(response, attempt)
            elif not (was_dropped and request.method in READ_METHODS):
                break
        self._update_health(request, response)
        return response

    def reset_health_check(self) -> None:
        """Discard the request that is repeated to detect an outage."""
        self._health_request = None

    def mark_unavailable(self, reason: str) -> ServiceError:
        """Return the error that every later request raises."""
        hint = "Start the service, or check --url."
        if "WRONG_VERSION_NUMBER" in reason or "RECORD_LAYER" in reason:
            hint = "That port does not use TLS. Try http://."
        elif "CERTIFICATE" in reason.upper():
            hint = "Pass your CA with --ca-file, and a client certificate with --client-cert."
        message = f"{self._target.origin} does not respond: {reason.rstrip('.')}."
        self._outage_error = self._outage_error or ServiceError(message, hint=hint)
        return self._outage_error

    def _update_health(self, request: Request, response: Response) -> None:
        """After consecutive failures, repeat a successful GET to confirm an outage."""
        if response.status not in _UNAVAILABLE_STATUSES:
            self._failure_count = 0
            if not self._health_request and request.method == "GET":
                self._health_request = request
            return
        self._failure_count += 1
        if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
            retry, timeout = self._health_request, self._target.timeout
            if not retry or self._send_once(retry, timeout).status in _UNAVAILABLE_STATUSES:
                raise self.mark_unavailable(response.failure or "it returns only 429")
            self._failure_count = 0

    def _wait_for_rate_limit(self) -> None:
        while not self._outage_error:
            with self._lock:
                now = time.monotonic()
                if (delay := self._next_request_time - now) <= 0:
                    self._next_request_time = now + self._target.request_interval
                    self.request_count += 1
                    return
            time.sleep(delay)
        raise self._outage_error

    def _schedule_retry(self, response: Response, attempt: int) -> None:
        """Delay all requests by the `Retry-After` of a 429 `response`."""
        delay = _parse_retry_after(response.headers.get("retry-after", ""), default=attempt)
        if delay > _MAX_RETRY_DELAY:
            self._outage_error = ServiceError(
                f"{self._target.origin} is rate limited, with a Retry-After of {delay:.0f} s.",
                hint="Retry later, with a lower --rate or fewer operations.",
            )
            raise self._outage_error
        if attempt < _MAX_ATTEMPTS:
            with self._lock:
                self._next_request_time = max(self._next_request_time, time.monotonic() + delay)

    def _send_once(self, request: Request, timeout: float, max_bytes: int = 0) -> Response:
        self._wait_for_rate_limit()
        _request_state.deadline = time.monotonic() + timeout
        url, (headers, body) = _build_url(self._target, request), _encode_request(request)
        extensions = {"timeout": {"connect": _CONNECT_TIMEOUT, "write": timeout}}
        try:
            with self._pool.stream(
                request.method, url, headers=headers, content=body, extensions=extensions
            ) as response:
                return _read_response(response, max_bytes)
        except httpcore2.ReadTimeout, httpcore2.WriteTimeout:
            return Response(0, failure=f"no response within {timeout:g} s", timed_out=True)
        except (httpcore2.ConnectError, httpcore2.ConnectTimeout, httpcore2.ProxyError) as error:
            raise self.mark_unavailable(str(error) or "the connection timed out") from error
        except _CONNECTION_ERRORS as error:
            return Response(0, failure=str(error).rstrip(".") or type(error).__name__)


class _DeadlineBackend(httpcore2.SyncBackend):
    def connect_tcp(self, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        return _DeadlineStream(super().connect_tcp(*args, **options))


class _DeadlineStream(httpcore2.NetworkStream):
    """Enforces one deadline per response. The library's timeout restarts with each read."""

    def __init__(self, stream: httpcore2.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if (remaining_seconds := _request_state.deadline - time.monotonic()) <= 0:
            raise httpcore2.ReadTimeout
        return self._stream.read(max_bytes, remaining_seconds)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, timeout)

    def close(self) -> None:
        self._stream.close()

    def start_tls(self, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        return _DeadlineStream(self._stream.start_tls(*args, **options))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _build_url(target: Target, request: Request) -> httpcore2.URL:
    origin, pairs = urlsplit(target.origin), [request.query]
    for credential in request.credentials:
        if credential.location == "query":
            pairs.append(f"{quote(credential.name)}={quote(credential.value, safe='')}")
    path = f"/{request.path.removeprefix('/')}?{'&'.join(filter(None, pairs))}".removesuffix("?")
    host = origin.hostname or ""
    return httpcore2.URL(scheme=origin.scheme, host=host, port=origin.port, target=path)


def _encode_request(request: Request) -> tuple[list[tuple[bytes | str, bytes | str]], bytes | None]:
    headers = [("User-Agent", f"devskills/{__version__}"), *request.headers]
    for credential in request.credentials:
        if credential.location == "cookie":
            headers.append(("Cookie", f"{credential.name}={credential.value}"))
        elif credential.location == "header":
            headers.append((credential.name, credential.value))
    if cookies := [value for name, value in headers if name.lower() == "cookie"]:
        headers.append(("Cookie", "; ".join(cookies)))
    body = None if request.body is None else request.body.encode(errors="replace")
    if request.parts:
        files = []
        for name, text, media_type, is_file in request.parts:
            file_name = UPLOAD_FILE_NAME if is_file else None
            files.append((name, (file_name, text.encode(errors="replace"), media_type or None)))
        encoded = httpx2.Request(request.method, "/", files=files)
        body = encoded.read()
        headers.append(("Content-Type", encoded.headers["content-type"]))
    elif request.method in ("POST", "PUT", "PATCH"):
        body = body or b""  # servers require a Content-Length for these methods
    return [*{name.lower(): (name, value) for name, value in headers}.values()], body


def _read_response(response: httpcore2.Response, max_bytes: int) -> Response:
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.headers:
        name, value = raw_name.decode().lower(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    media_type = parse_media_type(headers.get("content-type", ""))
    if media_type in _STREAM_TYPES:
        return Response(response.status, headers, is_complete=False)
    limit = max_bytes or (_MAX_JSON_BYTES if is_json(media_type) else _MAX_OTHER_BYTES)
    body, is_complete, failure = bytearray(), False, ""
    try:
        for chunk in _decompress_chunks(response.iter_stream(), headers.get("content-encoding")):
            body += chunk
            if len(body) > limit:
                break
        else:
            is_complete = True
    except httpcore2.ReadTimeout:
        pass
    except _CONNECTION_ERRORS as error:
        failure = str(error) or type(error).__name__
    return Response(response.status, headers, bytes(body), is_complete, failure)


def _decompress_chunks(chunks: Iterable[bytes], encoding: str | None) -> Iterable[bytes]:
    """Some services compress a response although no Accept-Encoding was sent."""
    if not encoding:
        yield from chunks
        return
    try:
        response = httpx2.Response(200, headers={"content-encoding": encoding}, content=chunks)
        yield from response.iter_bytes()
    except httpx2.DecodingError as error:
        raise httpcore2.RemoteProtocolError(error) from error


def _find_proxy(target: Target) -> httpcore2.Proxy | None:
    if target.is_loopback:
        return None
    origin, proxies = urlsplit(target.origin), getproxies()
    address = proxies.get(origin.scheme) or proxies.get("all")
    if not address or proxy_bypass(origin.netloc):
        return None
    parts = urlsplit(address if "://" in address else f"http://{address}")
    if parts.scheme not in ("http", "https"):
        raise InputError("Only HTTP proxies are supported.", hint="Set HTTPS_PROXY to one.")
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return httpcore2.Proxy(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", login)


def _create_tls_context(target: Target) -> ssl.SSLContext | None:
    """Return None if `target` uses only the system's certificates."""
    files = (target.ca_file, target.client_cert, target.client_key)
    if not any(files):
        return None
    ca_file, cert, key = (name and Path(name).expanduser() for name in files)
    try:
        if ca_file:
            context = ssl.create_default_context(cafile=ca_file)
        else:
            context = httpcore2.default_ssl_context()
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InputError(
            f"The certificates ({', '.join(filter(None, files))}) cannot be loaded: {error}.",
            hint="Pass PEM files, and an unencrypted key.",
        ) from error
    return context


def _parse_retry_after(retry_after: str, default: float) -> float:
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return default
