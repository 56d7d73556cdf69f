"""Describing a difference between the document and the service, with masked quotations."""

import json
import tomllib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from devskills.apicheck.http.messages import Request, Response
from devskills.apicheck.names import is_secret
from devskills.apicheck.spec.schemas import SchemaView, get_json_type, get_schema_name
from devskills.apicheck.validation.schema_walker import Mismatch, MismatchKind
from devskills.apicheck.validation.spec_patches import SpecPatch, contains_secret
from devskills.formats.openapi import Node
from devskills.reports.model import Severity
from devskills.text import collapse_whitespace
from devskills.workspace.masking import MASK

ERROR, WARNING, INFO = Severity.ERROR, Severity.WARNING, Severity.INFO

_VALUE_LENGTH = 80
_EXCERPT_LENGTH = 240
_MAX_NAMES = 12
_STRICT_FORMATS = ("date", "date-time", "uuid", "int32", "int64")


class Violation(NamedTuple):
    """An entry of violations.toml. `message`, `hint` and `expected` are format strings."""

    code: str
    severity: Severity
    message: str
    hint: str
    expected: str = "success"


class Drift(NamedTuple):
    code: str
    severity: Severity
    message: str
    """Names no operation, so that findings with one cause can be grouped."""
    hint: str
    expected: str
    actual: str
    node: Node
    subject: str
    """Distinguishes drifts of one code and operation. Baselines store it, so it must not change."""
    patch: SpecPatch | None
    request: Request | None = None


class CoverageGap(NamedTuple):
    """The reason that an operation was not fully checked."""

    reason: str
    needs_values: bool = False


@cache
def load_violations() -> frozendict[str, Violation]:
    table = tomllib.loads(Path(__file__).with_name("violations.toml").read_text("utf-8"))
    return frozendict(
        (key, Violation(f"api.{key.partition(':')[0]}", Severity(entry.pop("severity")), **entry))
        for key, entry in table.items()
    )


def build_drift(
    key: str,
    node: Node,
    actual: str,
    *,
    subject: str = "",
    patch: SpecPatch | None = None,
    is_minor: bool = False,
    **details: Any,
) -> Drift:
    """Fill the violation `key` with `details`. `is_minor` makes it a warning."""
    code, severity, *templates = load_violations()[key]
    message, hint, expected = (template.format_map(details) for template in templates)
    severity = WARNING if is_minor else severity
    return Drift(code, severity, message, hint, expected, actual, node, subject, patch)


class Quoter(NamedTuple):
    """Masks secrets before truncating, which could split a secret."""

    mask: Callable[[str], str]

    def quote_value(self, value: Any, name: str = "") -> str:
        if isinstance(value, dict):
            names = ", ".join([*value][:_MAX_NAMES]) + (", ..." if len(value) > _MAX_NAMES else "")
            return self._shorten_text(f"an object with {names or 'no field'}", 2 * _VALUE_LENGTH)
        if isinstance(value, list):
            return f"an array of {len(value)}"
        if is_secret(name) and value is not None:
            return _describe_hidden_value(value)
        return self._shorten_text(json.dumps(value, ensure_ascii=False))

    def quote_response(self, response: Response) -> str:
        """Quote only an error body, because a success body contains the service's data."""
        status, body = response.status, response.json
        if response.headers.get("location"):
            return f"{status}, to {self._shorten_text(response.location)}"
        if status in (200, 204, 405) and (methods := response.headers.get("allow")):
            return f"{status}, allowing {self._shorten_text(methods)}"
        if status < 400 or not response.body or "html" in response.media_type:
            return f"{status} {response.media_type}".strip()
        text = response.text_prefix if body is None else json.dumps(_mask_secrets(body))
        return f"{status} {self._shorten_text(text, _EXCERPT_LENGTH)}"

    def _shorten_text(self, text: str, length: int = _VALUE_LENGTH) -> str:
        text = collapse_whitespace(self.mask(text[:20_000]))
        return text if len(text) <= length else text[: length - 3] + "..."


def _add_article(type_name: str) -> str:
    article = "an" if type_name[:1] in "aeiou" else "a"
    return type_name if type_name == "null" else f"{article} {type_name}"


def _describe_hidden_value(value: Any) -> str:
    return f"{_add_article(get_json_type(value))}, not shown"


def _mask_secrets(value: Any, name: str = "", depth: int = 0) -> Any:
    if depth > 8 or (is_secret(name) and isinstance(value, str)):
        return MASK
    if isinstance(value, dict):
        return {key: _mask_secrets(item, key, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_mask_secrets(item, name, depth + 1) for item in value[:5]]
    return value


def describe_mismatch(mismatch: Mismatch, status: int, quoter: Quoter) -> Drift:
    """`status` is 0 for an example."""
    quoted_value = quoter.quote_value(mismatch.value, mismatch.name)
    actual = f"{quoted_value} at ${mismatch.format_path('[{}]')}"
    status_text = str(status) if status >= 300 else ""
    keyword = mismatch.detail if mismatch.kind is MismatchKind.RULE else ""
    subject = " ".join(filter(None, (status_text, mismatch.field_path, keyword)))
    label = _format_label(mismatch) + (f" of the {status} response" if status_text else "")
    build = partial(build_drift, actual=actual, subject=subject, label=label)
    if mismatch.kind.is_parent_error or mismatch.kind is MismatchKind.WRONG_DIRECTION:
        return _describe_field_mismatch(mismatch, build, quoter)
    return _describe_value_mismatch(mismatch, build)


def _describe_value_mismatch(mismatch: Mismatch, build: Callable[..., Drift]) -> Drift:
    kind, schema, layer, value, keyword, _ = mismatch
    if value is None and kind is not MismatchKind.NO_BRANCH:
        key = "body-null:outdated" if schema.get("nullable") is True else "body-null"
        return build(key, schema.node, expected=_format_types(schema))
    if kind is MismatchKind.TYPE:
        actual_type, expected = _add_article(get_json_type(value)), _format_types(schema)
        return build("body-type", schema.node, actual_type=actual_type, expected=expected)
    if kind is not MismatchKind.RULE:
        key = "body-choice" if kind is MismatchKind.NO_BRANCH else "body-choice:ambiguous"
        keyword = "oneOf" if layer.get("oneOf") else "anyOf"
        return build(key, layer[keyword], keyword=keyword)
    node, argument = layer[keyword], layer.get(keyword)
    expected = f"{keyword}: {json.dumps(argument, ensure_ascii=False)[:200]}"
    if layer.get(f"exclusive{keyword.capitalize()}") is True:
        expected += ", exclusive"
    if keyword == "format":
        is_minor = argument not in _STRICT_FORMATS
        return build("body-format", node, is_minor=is_minor, format=argument, expected=expected)
    key = "body-enum" if keyword in ("enum", "const") else "body-constraint"
    return build(key, node, keyword=keyword, expected=expected)


def _describe_field_mismatch(
    mismatch: Mismatch, build: Callable[..., Drift], quoter: Quoter
) -> Drift:
    kind, schema, layer, value, other_name, _ = mismatch
    if kind is MismatchKind.MISSING:
        node = schema.properties.get(mismatch.name, [layer["required"]])[0]
        key, actual = "field-renamed" if other_name else "field-missing", quoter.quote_value(value)
        return build(key, node, actual=actual, name=mismatch.name, actual_name=other_name)
    if kind is MismatchKind.RENAMED:
        return build("field-renamed:optional", schema.properties[other_name][0], name=other_name)
    if kind is MismatchKind.WRONG_DIRECTION or contains_secret(mismatch.name, value):
        key = "field-leaked:write-only" if kind is MismatchKind.WRONG_DIRECTION else "field-leaked"
        is_masked = isinstance(value, str) and not value.strip("*")
        actual = quoter.quote_value(value) if is_masked else _describe_hidden_value(value)
        return build(key, layer, actual=actual, is_minor=is_masked)
    is_forbidden = kind is MismatchKind.FORBIDDEN
    return build("field-undocumented:forbidden" if is_forbidden else "field-undocumented", layer)


def _format_label(mismatch: Mismatch) -> str:
    """Name the field by its shared schema, if any, so that all operations get the same label."""
    node: Node | None = mismatch.layer if mismatch.kind.is_parent_error else mismatch.schema.node
    steps = [f".{mismatch.name}"] if mismatch.kind.is_parent_error else []
    while node and node.parent and not get_schema_name(node):
        if node.parent.key == "properties":
            steps.append(f".{node.key}")
            node = node.parent
        elif node.key in ("items", "additionalProperties"):
            steps.append("[]" if node.key == "items" else ".*")
        node = node.parent
    if node and get_schema_name(node):
        return f"`{get_schema_name(node)}{''.join(reversed(steps))}`"
    return f"`{mismatch.field_path}`" if mismatch.path else "The body"


def _format_types(schema: SchemaView) -> str:
    names: set[str] = set()
    choice, get_schema = schema.choice, schema.registry.get_schema
    for branch in map(get_schema, choice.branches) if choice else [schema]:
        names.update(branch.typed_layers[0][1] if branch.typed_layers else [branch.type_name])
    return " or ".join(map(_add_article, sorted(names - {""}) or [schema.type_name or "value"]))
