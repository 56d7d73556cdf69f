"""The `run_steps` skill: sequential calls, where a step can use an earlier step's output."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field, model_validator

from devskills.errors import DeniedError, InputError
from devskills.skills.definition import Effect, Schema, Skill
from devskills.skills.result import PAGE_BYTES, SkillResult
from devskills.text import compile_lazily, truncate_text
from devskills.workspace.masking import MASK

CHAIN_SKILL_NAME = "run_steps"
_MAX_STEPS = 8
_MAX_REFERENCES = 50
_REFERENCE = compile_lazily(r"\{\{ ?(\w+) ?\}\}", re.ASCII)
# The markers that skills print for empty or truncated output.
_STATUS_MARKER = compile_lazily(
    r"^\[(?:no|more|output cut|exit status|the (?:file|output|search))\b.*\]\Z|\[line cut; ",
    re.MULTILINE,
)
_DESCRIPTION = f"""\
Run up to {_MAX_STEPS} tool calls in order, when a later one needs the output of an earlier one. \
Give a step `save_as`, and write {{{{that_name}}}} in a later step's arguments: it becomes the \
output, trimmed; as a whole list item it becomes one item per line. For example, run_git \
["merge-base", "main", "HEAD"] saved as base, then run_git ["diff", "{{{{base}}}}"]. It stops at \
the first failure, and shows what was done. Make calls that are independent separately."""

type _CallSkill = Callable[[str, object], SkillResult]


class Step(Schema):
    skill: str = Field(max_length=128, description="A tool's name.")
    args: dict[str, Any] = Field(default_factory=dict)
    save_as: str = Field(default="", pattern=r"^[A-Za-z0-9_]{0,40}$")

    @property
    def referenced_names(self) -> list[str]:
        return [name for text in _iter_strings(self.args) for name in _REFERENCE.findall(text)]


class Steps(Schema):
    steps: list[Step] = Field(min_length=1, max_length=_MAX_STEPS, repr=False)

    @model_validator(mode="after")
    def _validate_references(self) -> Steps:
        """A `{{name}}` that no step saves is literal text."""
        names = [step.save_as for step in self.steps]
        for index, step in enumerate(self.steps):
            references = [name for name in step.referenced_names if name in names]
            if step.skill == CHAIN_SKILL_NAME:
                raise ValueError(f"step {index + 1} is itself a chain")
            if undefined := set(references) - set(names[:index]):
                raise ValueError(f"step {index + 1} uses {min(undefined)} before it is saved")
            if len(references) > _MAX_REFERENCES:
                raise ValueError(f"step {index + 1} uses outputs more than {_MAX_REFERENCES} times")
        return self


def create_chain_skill(call: _CallSkill, effect: Effect) -> Skill[Steps]:
    return Skill(
        CHAIN_SKILL_NAME, _DESCRIPTION, effect, Steps, lambda _, args: _run_steps(args.steps, call)
    )


def _run_steps(steps: Sequence[Step], call: _CallSkill) -> str:
    saved: dict[str, str] = {}
    results: list[SkillResult] = []
    for step in steps:
        results.append(result := _run_step(step, saved, call))
        if result.status != "ok":
            error_type = DeniedError if result.status == "denied" else InputError
            hint = f"[stopped at step {len(results)} of {len(steps)}]"
            raise error_type(_format_results(steps, results), hint=hint)
        saved[step.save_as] = result.output.strip()
    return _format_results(steps, results)


def _run_step(step: Step, saved: Mapping[str, str], call: _CallSkill) -> SkillResult:
    for name in filter(saved.__contains__, step.referenced_names):
        if _STATUS_MARKER.search(saved[name]) or MASK in saved[name]:
            message = f"Not run: the output saved as {name} is empty, truncated or masked."
            return SkillResult("error", message)
    return call(step.skill, _substitute_outputs(step.args, saved))


def _substitute_outputs(value: object, saved: Mapping[str, str]) -> object:
    if isinstance(value, str):
        return _REFERENCE.sub(lambda reference: saved.get(reference[1], reference[0]), value)
    if isinstance(value, dict):
        return {key: _substitute_outputs(item, saved) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded for item in value for expanded in _expand_item(item, saved)]
    return value


def _expand_item(item: object, saved: Mapping[str, str]) -> Sequence[object]:
    if isinstance(item, str) and (match := _REFERENCE.fullmatch(item)) and match[1] in saved:
        return saved[match[1]].split("\n")
    return [_substitute_outputs(item, saved)]


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def _format_results(steps: Sequence[Step], results: Sequence[SkillResult]) -> str:
    size_limit = _compute_size_limit([len(result.output.encode()) for result in results])
    parts = []
    for number, (step, result) in enumerate(zip(steps, results, strict=False), 1):
        output = truncate_text(result.output, size_limit)
        if output != result.output:
            output += "\n[output cut; the step ran whole, and alone it would show more]"
        parts.append(f"[step {number}: {step.skill}: {result.status}]\n{output}")
    return "\n\n".join(parts)


def _compute_size_limit(sizes: Sequence[int]) -> int:
    """Return the byte limit per output. Long outputs share the bytes that short ones do not use."""
    remaining_bytes = PAGE_BYTES + 1000  # one full page and a few short outputs
    for index, size in enumerate(sorted(sizes)):
        if size > (size_limit := remaining_bytes // (len(sizes) - index)):
            return size_limit
        remaining_bytes -= size
    return max(sizes)
