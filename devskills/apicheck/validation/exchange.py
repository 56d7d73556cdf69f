"""A request to a documented operation with its response, and the response's classification."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from devskills.apicheck.http.messages import Request, Response
from devskills.apicheck.names import is_mentioned_in
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.formats.documents import get_mapping

_LOGIN_PATH = re.compile(r"log[-_]?[io]n|sign[-_]?in|\bsso\b|oauth|saml|\bauth(?:orize)?\b", re.I)
_ECHOED_FIELDS = ("input", "url", "path", "instance", "timestamp", "type", "request", "ctx")
_ERROR_FIELDS = ("code", "message", "msg", "detail", "title", "status", "error", "errors", "loc")


@dataclass(frozen=True)
class Exchange:
    endpoint: Endpoint
    request: Request
    response: Response

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def is_documented(self) -> bool:
        """Whether the operation documents a response for this status."""
        return bool(self.endpoint.find_response(self.status))

    @property
    def is_accepted(self) -> bool:
        return 200 <= self.status < 400 and not self.is_login_redirect

    @property
    def is_rejected(self) -> bool:
        return self.status in (400, 422)

    @property
    def is_not_found(self) -> bool:
        return self.status in (404, 410)

    @property
    def is_unavailable(self) -> bool:
        return self.response.timed_out or self.status in (429, 502, 503, 504)

    @property
    def is_unauthenticated(self) -> bool:
        return self.status == 401 or self.is_login_redirect

    @property
    def is_denied(self) -> bool:
        return self.status == 403 or self.is_unauthenticated

    @cached_property
    def is_login_redirect(self) -> bool:
        location = self.response.location
        is_other_path = self.request.path.rstrip("/") not in location
        is_redirect = 300 <= self.status < 400 and not self.is_documented
        return is_redirect and is_other_path and bool(_LOGIN_PATH.search(location))

    @property
    def has_error_body(self) -> bool:
        """Whether the body reports an error although the status is a success."""
        body = get_mapping(self.response.json) if self.is_accepted else {}
        has_failed = body.get("ok") is False or body.get("success") is False
        return has_failed or bool(body.get("error") or body.get("errors"))

    @cached_property
    def error_text(self) -> str:
        """The text of an error body, without the fields that echo the request."""
        body = self.response.json
        return self.response.text_prefix if body is None else " ".join(_iter_error_strings(body))

    def is_named_in_error(self, name: str) -> bool:
        return is_mentioned_in(name, self.error_text)


def _iter_error_strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and depth < 6:
        for item in value[:20]:
            yield from _iter_error_strings(item, depth + 1)
    elif isinstance(value, dict) and depth < 6:
        for key, item in value.items():
            if key in _ECHOED_FIELDS:
                continue
            # `name` is the error's type, unless it lists the errors of a field called `name`.
            if key not in _ERROR_FIELDS and (key != "name" or isinstance(item, list)):
                yield key
            yield from _iter_error_strings(item, depth + 1)
