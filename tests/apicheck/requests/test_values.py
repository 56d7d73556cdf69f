import re

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.apicheck.requests.encoding import ABSENT
from devskills.apicheck.requests.patterns import generate_match
from devskills.apicheck.requests.values import ValueGenerator
from devskills.apicheck.spec.schemas import SchemaRegistry
from devskills.apicheck.validation.schema_walker import is_valid
from devskills.formats.openapi import OpenApiDocument

NAMES = st.sampled_from(["a", "b", "c"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
TYPES = st.sampled_from(["null", "boolean", "integer", "string", "array", "object"])
SCHEMAS = st.recursive(
    st.fixed_dictionaries(
        {}, optional={"type": TYPES, "minimum": st.integers(0, 2), "const": NAMES}
    ),
    lambda inner: (
        st.fixed_dictionaries({"items": inner}, optional={"minItems": st.just(1)})
        | st.fixed_dictionaries(
            {"properties": st.dictionaries(NAMES, inner)},
            optional={"required": st.lists(NAMES, unique=True)},
        )
        | st.dictionaries(
            st.sampled_from(["allOf", "anyOf"]), st.lists(inner, min_size=1, max_size=2)
        )
        | st.fixed_dictionaries({"not": inner})
    ),
    max_leaves=5,
)


def build_schema(value):
    document = OpenApiDocument("api", lambda _: {"openapi": "3.1.0", "schema": value})
    return SchemaRegistry(document).get_schema(document.root["schema"])


@given(SCHEMAS, VALUES)
def test_schema_walker_agrees_with_jsonschema_rs(schema, value):
    assert is_valid(value, build_schema(schema)) == jsonschema_rs.is_valid(schema, value)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "maximum": -5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "string", "minLength": 40},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": r"^[A-Z]{2}-\d{6}$"},
        {"type": "string", "pattern": "^[a-z]+$", "minLength": 30, "maxLength": 31},
        {"type": "string", "format": "date", "example": "yesterday"},
        *(
            {"type": "string", "format": name}
            for name in ("uuid", "email", "uri", "ipv6", "date-time")
        ),
        {"type": "array", "items": {"type": "integer"}, "minItems": 3, "uniqueItems": True},
        {"type": "object", "minProperties": 1, "additionalProperties": {"type": "integer"}},
        {"anyOf": [{"type": "null"}, {"type": "object", "required": ["a"]}]},
    ],
    ids=str,
)
@pytest.mark.parametrize("keys", [(), ("id",)], ids=["read", "write"])
def test_generated_value_is_valid(schema, keys):
    value = ValueGenerator(lambda *_: ABSENT, keys).generate_value(build_schema(schema), "field")
    assert jsonschema_rs.is_valid(schema, value, validate_formats=True), value


@pytest.mark.parametrize("pattern", [r"^(ab|c)+\.\w{2,}$", r"^[^\d\s]\S?[-_]$", r"^\+?[1-9]\d{7}$"])
@given(repeat_count=st.integers(0, 9), variant=st.integers(0, 2**32))
def test_pattern_is_matched(pattern, repeat_count, variant):
    assert re.search(pattern, generate_match(pattern, repeat_count, variant))


def test_pattern_that_requires_a_huge_string_yields_empty():
    assert generate_match("((a{1000}){1000}){1000}") == ""
