"""The steps of every skill call: authorize, validate, confirm, run, mask, truncate and record."""

import copy
import difflib
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from devskills.errors import DeniedError, DevskillsError, InputError
from devskills.memory_limit import explain_exhaustion
from devskills.settings.model import SkillSettings
from devskills.skills.audit import AuditLogger
from devskills.skills.chains import CHAIN_SKILL_NAME, Step, create_chain_skill
from devskills.skills.definition import Effect, Schema, Skill
from devskills.skills.permissions import (
    Permission,
    UnavailableSkill,
    find_missing_requirements,
    resolve_permission,
)
from devskills.skills.result import SkillResult as SkillResult
from devskills.text import escape_invisible, truncate_text
from devskills.workspace.audit_log import Entry
from devskills.workspace.root import Workspace

MAX_OUTPUT_BYTES = 40_000
_MAX_NAMES_IN_HINT = 20

Confirm = Callable[[str, str], bool]
"""Takes a skill name and the call's preview, and returns whether the user confirms."""


class Registry:
    skills: Mapping[str, Skill[Any]]
    """The available skills: not denied, not replaced, and with all requirements met."""
    all_skills: Mapping[str, Skill[Any]]

    def __init__(
        self,
        workspace: Workspace,
        skills: Iterable[Skill[Any]],
        confirm: Confirm | None = None,
        *,
        settings: SkillSettings | None = None,
        read_only: bool = False,
        command: str = "python",
    ) -> None:
        """`command` labels the run in the audit log."""
        self.workspace = workspace
        self.settings = settings or SkillSettings()
        self.unavailable: tuple[UnavailableSkill, ...] = ()
        self.audit_logger = AuditLogger(workspace, command, is_enabled=self.settings.audit)
        self._confirm = confirm
        self._confirmation_lock = threading.Lock()
        self._read_only = read_only
        self._cache: dict[str, str] | None = None
        self._register_skills(skills)

    def copy_with_skills(
        self, skills: Iterable[Skill[Any]], unavailable: Iterable[UnavailableSkill] = ()
    ) -> Registry:
        registry = copy.copy(self)
        registry.unavailable += tuple(unavailable)
        registry._register_skills((*self.all_skills.values(), *skills))
        return registry

    def copy_with_cache(self) -> Registry:
        """Return a copy that caches `cacheable` reads until a write goes through it.

        It cannot detect external writes, so use it for at most one conversation turn.
        """
        registry = self.copy_with_skills(())
        registry._cache = {}
        return registry

    def build_definitions(self) -> list[dict[str, Any]]:
        return [skill.build_definition() for skill in self.skills.values()]

    def get_permission(self, skill: Skill[Any]) -> Permission:
        if self._read_only and skill.effect is not Effect.READ:
            return Permission("deny", "it has side effects, and this run is read-only")
        return resolve_permission(skill, self.settings)

    def is_read_only_call(self, name: str, arguments: object = None) -> bool:
        """Return whether the call has no side effects and needs no confirmation."""
        name, arguments = self.route_call(name, arguments)
        if not (skill := self.all_skills.get(name)):
            return True
        if (decision := self.get_permission(skill).decision) != "allow":
            return decision == "deny"
        if name != CHAIN_SKILL_NAME:
            return skill.effect is Effect.READ
        try:
            steps = skill.validate_arguments(arguments).steps
        except InputError:
            return True
        return all(self.is_read_only_call(step.skill, step.args) for step in steps)

    def route_call(self, name: str, arguments: object) -> tuple[str, object]:
        """Route git from run_command to run_git, so that the rules for run_git apply."""
        match arguments:
            case {"argv": ["git", *args], **rest} if name == "run_command" and name in self.skills:
                return "run_git", {**rest, "args": args}
        return name, arguments

    def require_skill(self, name: str) -> Skill[Any]:
        """Return the skill `name`. Raise if it is unknown, denied or missing a requirement."""
        if not (skill := self.all_skills.get(name)):
            raise self._build_unknown_skill_error(name)
        if (permission := self.get_permission(skill)).decision == "deny":
            raise DeniedError(
                f"{name} is refused: {permission.reason}.", hint="Only the user can change that."
            )
        if missing := find_missing_requirements(skill):
            raise InputError(f"{name} cannot run: {missing}.", hint="The user must provide that.")
        return skill

    def preview_call(self, skill: Skill[Any], args: Schema) -> str:
        if skill.preview:
            return skill.preview(self.workspace, args)
        return args.model_dump_json(indent=2)

    def call_skill(self, name: str, arguments: object, *, is_step: bool = False) -> SkillResult:
        name, arguments = self.route_call(name, arguments)
        self.workspace.refresh_secrets()
        skill = self.all_skills.get(name)
        with self.audit_logger.record_skill_call(name, arguments, skill) as entry:
            entry.in_chain = is_step
            result = self.capture_result(name, lambda: self._run_skill(name, arguments, entry))
            entry.status, entry.output_bytes = result.status, len(result.output.encode())
            if result.status != "ok" and name != CHAIN_SKILL_NAME:  # its step logs the error
                entry.error = result.output
        return result

    def capture_result(self, name: str, function: Callable[[], str]) -> SkillResult:
        """Return the output or the exception of `function` as a masked, truncated result."""
        try:
            result = SkillResult("ok", function())
        except DevskillsError as error:
            result = SkillResult.from_error(error)
        except (Exception, SystemExit) as error:  # a faulty skill must not end the conversation
            if isinstance(error, SystemExit) and _is_signal_exit(error):
                raise
            if exhaustion := explain_exhaustion(error):
                result = SkillResult.from_error(exhaustion)
            else:
                result = SkillResult("error", self._format_exception(name, error))
        output = self.workspace.presentable(result.output)
        truncated = truncate_text(output, MAX_OUTPUT_BYTES)
        if truncated != output:
            truncated += "\n[output cut at the size limit; ask for a smaller part to see the rest]"
        return SkillResult(result.status, truncated if truncated.strip() else "[no output]")

    def _register_skills(self, skills: Iterable[Skill[Any]]) -> None:
        all_skills = {skill.name: skill for skill in skills if skill.name != CHAIN_SKILL_NAME}
        usable = {name: skill for name, skill in all_skills.items() if self._is_usable(skill)}
        if usable:
            has_side_effects = any(skill.effect is not Effect.READ for skill in usable.values())
            effect = Effect.WRITE if has_side_effects else Effect.READ
            chain = create_chain_skill(partial(self.call_skill, is_step=True), effect)
            all_skills[chain.name] = chain
            if self._is_usable(chain):
                usable[chain.name] = chain
        self.all_skills = all_skills
        self.skills = {
            key: skill for key, skill in usable.items() if skill.replaced_by not in usable
        }

    def _is_usable(self, skill: Skill[Any]) -> bool:
        is_denied = self.get_permission(skill).decision == "deny"
        return not (is_denied or find_missing_requirements(skill))

    def _run_skill(self, name: str, arguments: object, entry: Entry) -> str:
        skill = self.require_skill(name)
        args = skill.validate_arguments(arguments)
        if name == CHAIN_SKILL_NAME and self.get_permission(skill).decision == "allow":
            return skill.run(self.workspace, args)
        if not self.is_read_only_call(name):
            # The preview runs the guards, so it is required even when no confirmation is.
            preview = escape_invisible(self.preview_call(skill, args))
            self._require_confirmation(skill, preview, entry)
        cache = self._cache if skill.cacheable and self.is_read_only_call(name) else None
        key = f"{name} {args.model_dump()}" if cache is not None else ""
        if cache and key in cache:
            entry.from_memory = True
            return cache[key]
        output = skill.run(self.workspace, args)
        if not isinstance(output, str):
            raise TypeError(f"it returned {type(output).__name__}, and a skill must return str")
        if cache is not None:
            cache[key] = output
        return output

    def _require_confirmation(self, skill: Skill[Any], preview: str, entry: Entry) -> None:
        if self._cache:  # the user may edit files during the prompt, even if they decline
            self._cache.clear()
        if self.get_permission(skill).decision == "allow":
            return
        start_time = time.monotonic()
        with self._confirmation_lock:
            entry.confirmed = bool(self._confirm and self._confirm(skill.name, preview))
        entry.ms -= (time.monotonic() - start_time) * 1000  # exclude the time at the prompt
        if not entry.confirmed:
            raise DeniedError(
                f"{skill.name} needs the user's confirmation, and did not get it.",
                hint="Nothing was changed. Confirm on a terminal, or use `skills run --yes`.",
            )

    def _build_unknown_skill_error(self, name: str) -> InputError:
        for plugin in self.unavailable:
            if plugin.name == name:
                message = f"{name} cannot run: {plugin.reason}."
                return InputError(message, hint=f"See {plugin.source}.")
        names = list(self.skills)
        if len(names) > _MAX_NAMES_IN_HINT:
            names = difflib.get_close_matches(name[:128], names, n=5, cutoff=0)
        # The skill may be in a plugin that failed to load, whose skill names are unknown.
        notes = [
            f"The plugin {plugin.name} is broken: {plugin.reason}."
            for plugin in self.unavailable[:3]
        ]
        hint = " ".join([*notes, f"Use one of: {', '.join(names)}."])
        return InputError(f"There is no skill named {name!r}.", hint=hint)

    def _format_exception(self, name: str, error: BaseException) -> str:
        if isinstance(error, OSError) and error.filename:
            path = str(error.filename).removeprefix(f"{self.workspace.root}/")
            return f"{path}: {error.strerror}. Check it with list_files."
        return f"{name} failed: {type(error).__name__}: {error}"


def _is_signal_exit(error: SystemExit) -> bool:
    """A stop signal exits with a status above 128. Any other `sys.exit` in a skill is a bug."""
    return isinstance(error.code, int) and error.code > 128


@dataclass
class Explanation:
    outcome: Literal["allowed", "asks", "refused"] = "allowed"
    reasons: list[str] = field(default_factory=list)


def explain_call(registry: Registry, name: str, arguments: object | None) -> Explanation:
    """Run the checks of a call without the call. With `arguments` None, only the permission."""
    name, arguments = registry.route_call(name, arguments)
    explanation = Explanation()
    evaluate = partial(_evaluate_call, registry, name, arguments, explanation)
    result = registry.capture_result(name, evaluate)
    outcome = explanation.outcome if result.status == "ok" else "refused"
    return Explanation(outcome, [*explanation.reasons, result.output])


def _evaluate_call(
    registry: Registry, name: str, arguments: object | None, explanation: Explanation
) -> str:
    skill = registry.require_skill(name)
    permission = registry.get_permission(skill)
    if permission.decision == "ask":
        explanation.outcome = "asks"
    requirement = "needs confirmation" if permission.decision == "ask" else "needs no confirmation"
    explanation.reasons.append(f"{name} ({skill.source}) {requirement}: {permission.reason}.")
    if name not in registry.skills:
        explanation.reasons.append(f"A model gets {skill.replaced_by} instead.")
    if arguments is None:
        return "No arguments were checked."
    args = skill.validate_arguments(arguments)
    if name == CHAIN_SKILL_NAME:
        return _evaluate_steps(registry, args.steps, explanation)
    if not skill.preview:
        return "The arguments are valid. The skill's own code may still reject them."
    return f"The arguments pass the guards:\n{registry.preview_call(skill, args).rstrip()}"


def _evaluate_steps(registry: Registry, steps: list[Step], explanation: Explanation) -> str:
    saved = {step.save_as for step in steps}
    for number, step in enumerate(steps, 1):
        arguments = step.args if saved.isdisjoint(step.referenced_names) else None
        result = explain_call(registry, step.skill, arguments)
        explanation.reasons += [f"Step {number}: {reason}" for reason in result.reasons]
        if result.outcome != "allowed":
            explanation.outcome = result.outcome
        if result.outcome == "refused":
            return f"The chain would stop at step {number}."
    return "Arguments that use an earlier output are checked when their step runs."
