"""Validating the status, headers, media type and body of an exchange."""

import fnmatch
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from devskills.apicheck.http.messages import Response, is_json
from devskills.apicheck.spec.endpoints import Content, Parameter, ResponseSpec
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.drift import (
    ERROR,
    INFO,
    WARNING,
    CoverageGap,
    Drift,
    Quoter,
    build_drift,
    describe_mismatch,
)
from devskills.apicheck.validation.exchange import Exchange
from devskills.apicheck.validation.schema_walker import (
    MismatchKind,
    SchemaWalker,
    TooComplexError,
    is_valid,
)
from devskills.apicheck.validation.spec_patches import (
    build_mismatch_patch,
    build_required_patch,
    build_response_patch,
)
from devskills.formats.openapi import Node

VALID_REQUEST = "a valid request"

type Result = Drift | CoverageGap


class ResponseValidator:
    def __init__(self, quoter: Quoter) -> None:
        self._quoter = quoter
        self._matched_schemas: set[SchemaView] = set()
        self._body_cache: dict[tuple[SchemaView, int, int], list[Result]] = {}

    def validate_exchange(self, exchange: Exchange, cause: str = VALID_REQUEST) -> Iterator[Result]:
        """`cause` describes the request, and is the subject of an `api.server-error`."""
        response, status = exchange.response, exchange.status
        is_explicit = str(status) in exchange.endpoint.responses
        describe_error = partial(self.describe_exchange, subject=cause, cause=cause)
        if response.failure and not response.timed_out:
            yield describe_error("server-error:connection", exchange)
        elif exchange.is_unavailable and not is_explicit:
            yield CoverageGap(response.failure or f"it returned {status}; retry later")
        elif status == 500 or (status > 500 and not is_explicit):
            yield describe_error("server-error", exchange, is_minor=is_explicit)
        elif documented := exchange.endpoint.find_response(status):
            for header in documented.headers:
                yield from self._validate_header(header, response)
            yield from self._validate_content(exchange, documented)
        elif not exchange.is_denied:  # a security scheme implies 401 and 403
            yield from self._describe_undocumented_status(exchange)

    def describe_exchange(
        self,
        key: str,
        exchange: Exchange,
        node: Node | None = None,
        actual: str = "",
        **details: Any,
    ) -> Drift:
        """Call `build_drift`. `node` defaults to the operation, and `actual` to the response."""
        node, response = node or exchange.endpoint.node, exchange.response
        actual = actual or response.failure or self._quoter.quote_response(response)
        return build_drift(key, node, actual, status=exchange.status, **details)

    def _describe_undocumented_status(self, exchange: Exchange) -> Iterator[Result]:
        endpoint, response = exchange.endpoint, exchange.response
        statuses = endpoint.responses
        drift = self.describe_exchange(
            "status-undocumented",
            exchange,
            endpoint.node["responses"],
            subject=str(response.status),
            patch=build_response_patch(endpoint, response),
            statuses=" or ".join(statuses).lower(),
        )
        location = response.headers.get("location", "").rstrip("/")
        if not exchange.is_accepted:
            # A document need not list errors, but if it lists some, clients expect all.
            lists_errors = any(status.startswith("4") for status in statuses)
            drift = drift._replace(severity=WARNING if lists_errors else INFO)
        elif location.endswith(exchange.request.path.rstrip("/") or "?"):
            drift = drift._replace(severity=WARNING)  # clients follow a trailing-slash redirect
        yield drift
        has_success_body = response.status < 300 and response.body
        for documented in endpoint.success_responses if has_success_body else ():
            if documented.status.startswith("2") and documented.contents:
                yield from self._validate_content(exchange, documented)
                return

    def _validate_header(self, header: Parameter, response: Response) -> Iterator[Drift]:
        name, node, schema = header.name, header.node, header.schema
        text = response.headers.get(name.lower())
        build = partial(build_drift, subject=name, name=name)
        if text is None and header.required:
            patch = build_required_patch(node, "", is_required=False)
            yield build("header-missing", node, "none", patch=patch)
        elif text is None and schema.registry.is_swagger and name.lower() == "location":
            # Swagger 2 cannot mark a header as required, but clients rely on `Location`.
            yield build("header-missing:location", node, "none")
        elif text is not None and not is_valid_text(text, schema):
            expected = json.dumps(schema.layers[0].value)[:200]
            actual = self._quoter.quote_value(text, name)
            yield build("header-value", node, actual, expected=expected)

    def _validate_content(self, exchange: Exchange, documented: ResponseSpec) -> Iterator[Result]:
        response, contents, status = exchange.response, documented.contents, exchange.status
        media_type = response.media_type
        if exchange.endpoint.method == "HEAD" or status in (204, 205, 304):
            return
        if not contents:
            if status < 300 and is_json(media_type) and response.json:
                yield build_drift("body-undocumented", documented.node, media_type)
            return
        content = _find_content(contents, media_type)
        if exchange.endpoint.registry.is_swagger and status >= 400 and is_json(media_type):
            content = contents[0]  # `produces` covers all statuses, but describes the successes
        if response.is_complete and not response.body:
            yield from _check_empty_body(content or contents[0], status)
        elif not content:
            yield _describe_wrong_media_type(contents, response)
            if is_json(contents[0].media_type) and not response.json_error:
                yield from self._validate_body(contents[0], response)
        elif is_json(media_type):
            yield from self._validate_body(content, response)
        elif content.schema.is_container and status < 300:
            yield CoverageGap(f"its body is {media_type or 'untyped'}, and only JSON is validated")

    def _validate_body(self, content: Content, response: Response) -> list[Result]:
        key = (content.schema, response.status, hash((response.body, response.is_complete)))
        if key not in self._body_cache:  # most variations of a request get the same response
            self._body_cache[key] = [*self._validate_json(content, response)]
        return self._body_cache[key]

    def _validate_json(self, content: Content, response: Response) -> Iterator[Result]:
        schema, status = content.schema, response.status
        if not response.is_complete:
            yield CoverageGap("its body exceeds the size limit or the timeout")
            return
        if error := response.json_error:
            if schema.get("format") != "binary" and schema.get("type") != "file":
                yield _describe_response("body-syntax", content.node, error[:100], status)
            return
        walker = SchemaWalker(is_request=False, matched=self._matched_schemas)
        try:
            mismatches = walker.find_mismatches(response.json, schema)
        except RecursionError, TooComplexError:
            yield CoverageGap("its body or its schema is too complex to validate")
            return
        for mismatch in mismatches:
            if mismatch.kind is MismatchKind.UNRESOLVED:
                yield CoverageGap(f"the `$ref` to `{mismatch.detail}` is unresolved")
                continue
            drift = describe_mismatch(mismatch, status, self._quoter)
            if status < 400 or drift.severity is ERROR:  # error bodies are extensible (RFC 9457)
                yield drift._replace(patch=build_mismatch_patch(mismatch, self._matched_schemas))


def is_valid_text(text: str, schema: SchemaView) -> bool:
    """Whether any parse of `text`, a URL parameter or a header, is valid against `schema`."""
    # Headers have their own date format.
    if schema.resolved.type_name == "object" or schema.get("format") == "date-time":
        return True
    elements = [element.strip() for element in text.split(",")]
    candidates = (text, _parse_literal(text), elements, [*map(_parse_literal, elements)])
    return any(is_valid(candidate, schema) for candidate in candidates)


def _parse_literal(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError, RecursionError:
        return text


def _find_content(contents: list[Content], media_type: str) -> Content | None:
    """Return the most specific of `contents` that matches `media_type`."""
    for content in sorted(contents, key=lambda content: content.media_type.count("*")):
        pattern = content.media_type
        if pattern in ("*/*", media_type) or fnmatch.fnmatchcase(media_type, pattern):
            return content
    return None


def _check_empty_body(content: Content, status: int) -> Iterator[Drift]:
    media_type, node, schema = content
    if schema.is_container and not 300 <= status < 400:
        expected = f"{media_type} ({schema.name or schema.resolved.type_name})"
        details = {"expected": expected, "is_minor": status >= 300}
        yield _describe_response("body-missing", node, f"{status} with no body", status, **details)


def _describe_wrong_media_type(contents: list[Content], response: Response) -> Drift:
    expected_types = [content.media_type for content in contents]
    are_both_json = is_json(response.media_type) and any(map(is_json, expected_types))
    return _describe_response(
        "media-type",
        contents[0].node,
        f"Content-Type: {response.headers.get('content-type', '')[:100]}",
        response.status,
        is_minor=response.status >= 300 or are_both_json,
        media_type=response.media_type or "none",
        expected=" or ".join(expected_types),
    )


def _describe_response(key: str, node: Node, actual: str, status: int, **details: Any) -> Drift:
    subject = str(status) if status >= 300 else ""
    label = f"The {subject} response" if subject else "The response"
    return build_drift(key, node, actual, subject=subject, label=label, **details)
