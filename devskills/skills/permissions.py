"""Deciding which skills are available, and which require confirmation."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from devskills.settings.model import SkillSettings
from devskills.skills.chains import CHAIN_SKILL_NAME
from devskills.skills.definition import Effect, Skill
from devskills.workspace import system

type Decision = Literal["allow", "ask", "deny"]
_STRICTEST_FIRST: tuple[Decision, ...] = ("deny", "ask", "allow")


@dataclass(frozen=True)
class Permission:
    decision: Decision
    reason: str


@dataclass(frozen=True)
class UnavailableSkill:
    """A skill that cannot be used, or a plugin that failed to load."""

    name: str
    source: str
    reason: str


def resolve_permission(skill: Skill[Any], settings: SkillSettings) -> Permission:
    """An exact name takes precedence over a glob. Otherwise the strictest rule applies."""
    rules = [
        (decision, rule)
        for decision in _STRICTEST_FIRST
        for rule in getattr(settings, decision)
        if matches_rule(rule, skill.name)
    ]
    if rules:
        decision, rule = min(rules, key=lambda pair: pair[1].lower() != skill.name.lower())
        return Permission(decision, f'`skills.{decision}` in the settings has "{rule}"')
    if skill.name == CHAIN_SKILL_NAME:
        return Permission("allow", "each of its steps is checked as a separate call")
    if skill.effect is Effect.READ:
        return Permission("allow", "it is read-only, and no rule matches it")
    return Permission("ask", "it has side effects, and no rule matches it")


def matches_rule(rule: str, name: str) -> bool:
    return fnmatchcase(name.lower(), rule.lower())


def find_missing_requirements(skill: Skill[Any]) -> str | None:
    programs = (name for name in skill.needs_programs if not system.resolve_program(name))
    missing = [f"the program {name}" for name in programs]
    missing += [f"the variable {name}" for name in skill.needs_variables if not os.getenv(name)]
    return f"it needs {' and '.join(missing)}" if missing else None
