"""The field types of settings, and the base class of their tables."""

import re
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _coerce_list(value: object) -> object:
    if isinstance(value, str) and "," in value:
        raise ValueError('Use a list, such as ["first", "second"]')
    return [value] if isinstance(value, str) else value


def _validate_text(text: str) -> str:
    if not text:
        raise ValueError("Set a value, or remove the key")
    if re.search(r"[\x00-\x1f]", text):  # in TOML, "config\new" contains a newline
        raise ValueError("It contains a control character; write paths with `/`")
    return text


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):  # pydantic would read `true` as 1
        raise ValueError("It should be a number")
    return value


Text = Annotated[str, AfterValidator(_validate_text)]
TextList = Annotated[list[Text], BeforeValidator(_coerce_list)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_reject_boolean)]
Seconds = Annotated[float, Field(gt=0, le=86_400), BeforeValidator(_reject_boolean)]


class Table(BaseModel):
    # Building a validator is slow, and most runs set nothing in most tables.
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True
    )

    repository_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that a repository's file, which is untrusted, may set."""
    additive_keys: ClassVar[tuple[str, ...]] = ()
    """The list keys whose sources are concatenated, so that no source can remove a restriction."""
