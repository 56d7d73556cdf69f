"""The `Skill` type, the decorator that creates one, and validation of a plugin's definition."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError

from devskills.errors import InputError
from devskills.text import collapse_whitespace, compile_lazily
from devskills.workspace.root import Workspace

BUILT_IN_SOURCE = "built in"
_SKILL_NAME = compile_lazily(r"(?!tool_search_tool)[\w-]{1,64}", re.ASCII)
_ARGUMENT_NAME = compile_lazily(r"[\w.-]{1,64}", re.ASCII)


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"
    """Has local or remote side effects, and requires the user's confirmation."""


class Schema(BaseModel):
    """The base class of skill arguments and of structured model output."""

    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        # Titles repeat the field names, and cost tokens.
        json_schema_extra=lambda schema: _drop_titles(schema),
    )


type SkillFunction[Arguments: Schema] = Callable[[Workspace, Arguments], str]


@dataclass(frozen=True)
class Skill[Arguments: Schema]:
    """Create instances with the `skill` decorator."""

    name: str
    description: str
    effect: Effect
    arguments: type[Arguments]
    run: SkillFunction[Arguments]
    preview: SkillFunction[Arguments] | None = None
    examples: Sequence[Mapping[str, Any]] = ()
    needs_programs: Sequence[str] = ()
    needs_variables: Sequence[str] = ()
    replaced_by: str | None = None
    cacheable: bool = False
    source: str = BUILT_IN_SOURCE
    """The file or package of a plugin skill."""

    @property
    def is_plugin(self) -> bool:
        return self.source != BUILT_IN_SOURCE

    def build_definition(self) -> dict[str, Any]:
        """Return the tool definition for the Messages API."""
        schema = self.arguments.model_json_schema()
        tool = {"name": self.name, "description": self.description, "input_schema": schema}
        return tool | {"input_examples": list(self.examples)} if self.examples else tool

    def validate_arguments(self, arguments: object) -> Arguments:
        try:
            return self.arguments.model_validate(arguments)
        except ValidationError as error:
            raise InputError(
                f"Invalid arguments for {self.name}: {format_validation_errors(error)}.",
                hint=f"It takes an object with: {', '.join(self.arguments.model_fields)}.",
            ) from error


def skill[Arguments: Schema](
    effect: Effect,
    *,
    preview: SkillFunction[Any] | None = None,
    examples: Sequence[Mapping[str, Any]] = (),
    needs_programs: Sequence[str] = (),
    needs_variables: Sequence[str] = (),
    replaced_by: str | None = None,
    cacheable: bool = False,
) -> Callable[[SkillFunction[Arguments]], Skill[Arguments]]:
    """Create a skill from `function(workspace, args)`.

    Its docstring is the description, and the annotation of `args` is the input schema.

    `preview` describes a call without side effects, or raises if the call would be denied.
    `examples` are valid arguments. The skill is unavailable if one of `needs_programs` or
    `needs_variables` is missing, or if the skill `replaced_by` is available. Set `cacheable` for a
    read whose result changes only after a write.
    """
    if not isinstance(effect, Effect):
        raise TypeError("Write @skill(Effect.READ) or @skill(Effect.WRITE).")

    def create_skill(function: SkillFunction[Arguments]) -> Skill[Arguments]:
        return Skill(
            name=function.__name__,
            description=collapse_whitespace(inspect.getdoc(function) or ""),
            effect=effect,
            arguments=_get_arguments_type(function),
            run=function,
            preview=preview,
            examples=_coerce_tuple(examples),
            needs_programs=_coerce_tuple(needs_programs),
            needs_variables=_coerce_tuple(needs_variables),
            replaced_by=replaced_by,
            cacheable=cacheable,
        )

    return create_skill


def format_validation_errors(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}".removeprefix(": ")
        for detail in error.errors()[:5]
    )


def _get_arguments_type[Arguments: Schema](function: SkillFunction[Arguments]) -> Any:
    names = list(inspect.signature(function).parameters)
    model = get_type_hints(function).get(names[1]) if len(names) == 2 else None
    is_schema = isinstance(model, type) and issubclass(model, BaseModel)
    if not is_schema or inspect.iscoroutinefunction(function):
        raise TypeError(
            f"Write `def {function.__name__}(workspace: Workspace, args: Args) -> str`, "
            "where Args is a subclass of Schema."
        )
    return model


def _coerce_tuple(value: Any) -> tuple[Any, ...]:
    """Accept a single name or example instead of a sequence."""
    return (value,) if isinstance(value, str | Mapping) else tuple(value)


def _drop_titles(schema: dict[str, Any]) -> None:
    for part in (schema, *schema.get("properties", {}).values()):
        part.pop("title", None)


def find_definition_error(skill: Skill[Any]) -> str | None:
    """Return why `skill` is unusable or would make the API reject every request, or None."""
    if not _SKILL_NAME.fullmatch(skill.name):
        return "its name must be up to 64 ASCII letters, digits, `_` or `-`"
    if not skill.description:
        return "it has no docstring, which a model needs as its description"
    if not all(isinstance(name, str) for name in (*skill.needs_programs, *skill.needs_variables)):
        return "`needs_programs` and `needs_variables` must contain names"
    if skill.replaced_by == skill.name or not isinstance(skill.replaced_by, str | None):
        return "`replaced_by` must be the name of another skill"
    try:
        definition = skill.build_definition()
        json.dumps(definition, ensure_ascii=False, allow_nan=False).encode()
        for example in skill.examples:  # strict, because the API validates them against the schema
            skill.validate_arguments(example)
            skill.arguments.model_validate_json(json.dumps(example), strict=True)
    except Exception as error:  # pydantic runs the plugin's validators
        detail = collapse_whitespace(str(error))[:300].rstrip(".")
        return f"its schema or an example is invalid: {detail}"
    schema = definition["input_schema"]
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "allOf", "oneOf"}:
        return "its arguments must be a plain object, which is not recursive"
    if not all(map(_ARGUMENT_NAME.fullmatch, schema.get("properties", {}))):
        return "its arguments' names must be up to 64 ASCII letters, digits, `_`, `.` or `-`"
    return None
