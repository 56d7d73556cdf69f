"""Validating the document's own examples against its schemas."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from devskills.apicheck.http.messages import is_json, serialize_value
from devskills.apicheck.spec.endpoints import Content, Endpoint, iter_examples
from devskills.apicheck.spec.schemas import SchemaView
from devskills.apicheck.validation.drift import Drift, Quoter, build_drift, describe_mismatch
from devskills.apicheck.validation.responses import is_valid_text
from devskills.apicheck.validation.schema_walker import Mismatch, SchemaWalker, TooComplexError
from devskills.formats.documents import get_mapping
from devskills.formats.openapi import Node

_MAX_DEPTH = 3


class ExampleValidator:
    def __init__(self, quoter: Quoter) -> None:
        self._quoter = quoter
        self._example_cache: dict[tuple[int, SchemaView, bool], list[Drift]] = {}
        self._schema_cache: dict[tuple[SchemaView, bool, int], list[Drift]] = {}

    def validate_examples(self, endpoint: Endpoint) -> Iterator[Drift]:
        for parameter in endpoint.parameters:
            schema = parameter.schema
            examples = iter_examples(parameter.node, schema.registry)
            for example in (*examples, *schema.iter_examples()):
                is_text = not (isinstance(example.value, dict | list) or parameter.media_type)
                if not (is_text and is_valid_text(serialize_value(example.value), schema)):
                    yield from self._validate_example(example, schema, is_request=True)
        for content in endpoint.bodies:
            yield from self._validate_content(content, is_request=True)
        for response in endpoint.responses.values():
            for content in response.contents:
                yield from self._validate_content(content, is_request=False)

    def _validate_content(self, content: Content, is_request: bool) -> Iterator[Drift]:
        if is_json(content.media_type):
            for example in iter_examples(content.node, content.schema.registry, content.media_type):
                yield from self._validate_example(example, content.schema, is_request)
            yield from self._validate_schema(content.schema, is_request, _MAX_DEPTH)

    def _validate_schema(self, schema: SchemaView, is_request: bool, depth: int) -> list[Drift]:
        key = (schema, is_request, depth)
        if key not in self._schema_cache:
            drifts: list[Drift] = []
            for example in schema.iter_examples():
                drifts += self._validate_example(example, _find_owner(example, schema), is_request)
            fields = map(schema.get_field, schema.properties)
            for child in filter(None, (*fields, schema.item_schema)) if depth else ():
                drifts += self._validate_schema(child, is_request, depth - 1)
            self._schema_cache[key] = [*{drift.subject: drift for drift in drifts}.values()]
        return self._schema_cache[key]

    def _validate_example(self, example: Node, schema: SchemaView, is_request: bool) -> list[Drift]:
        key = (id(example.value), schema, is_request)
        if key not in self._example_cache:
            mismatch = _find_first_error(example.value, schema, is_request)
            self._example_cache[key] = [self._describe_error(example, mismatch)] if mismatch else []
        return self._example_cache[key]

    def _describe_error(self, example: Node, mismatch: Mismatch) -> Drift:
        drift = describe_mismatch(mismatch, 0, self._quoter)
        reason, expected = drift.message.replace("The body", "it", 1), drift.expected
        subject = "/".join(map(str, example.pointer))
        return build_drift(
            "example", example, drift.actual, subject=subject, reason=reason, expected=expected
        )


def _find_owner(example: Node, schema: SchemaView) -> SchemaView:
    """Return the layer that declares `example`, which need not match a schema that extends it."""
    parent = example.parent
    owner = parent if isinstance(example.key, str) else parent and parent.parent
    return schema.registry.get_schema(owner) if owner else schema


def _find_first_error(value: Any, schema: SchemaView, is_request: bool) -> Mismatch | None:
    with contextlib.suppress(RecursionError, TooComplexError):
        if isinstance(value, str) and schema.is_container:  # authors often write JSON as a string
            with contextlib.suppress(ValueError):
                value = json.loads(value)
        for mismatch in SchemaWalker(is_request=is_request).find_mismatches(value, schema):
            # OpenAPI does not allow a `$ref` inside an example, but most tools resolve it.
            if mismatch.kind.is_error and "$ref" not in get_mapping(mismatch.value):
                return mismatch
    return None
