"""Building the complete skill registry, and listing its skills."""

from collections.abc import Iterable, Iterator
from typing import Any
lazy import difflib

from devskills.settings import Settings
from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.builtin.commands import (
    PROJECT_COMMAND_SKILL_NAME,
    create_project_command_skill,
)
from devskills.skills.chains import CHAIN_SKILL_NAME
from devskills.skills.definition import Skill
from devskills.skills.permissions import find_missing_requirements, matches_rule
from devskills.skills.registry import Confirm, Registry
from devskills.workspace.root import Workspace
lazy from devskills.app.analysis_skills import build_analysis_skills
lazy from devskills.skills.plugins import load_plugins


def build_registry(
    workspace: Workspace,
    settings: Settings,
    *,
    extra_skills: Iterable[Skill[Any]] = (),
    log: str = "",
    confirm: Confirm | None = None,
    read_only: bool = False,
    command: str = "python",
    only_skill: str | None = None,
) -> Registry:
    """Register the built-in skills, the analyses, `extra_skills` and the user's plugins.

    `log` is the input of the diagnose skill. Without `confirm`, calls that need confirmation are
    denied. `read_only` denies every skill with effects. `command` identifies the run in the audit
    log. `only_skill` names the one skill that will be called, which avoids importing the others.
    """
    skills = [*BUILTIN_SKILLS]
    if settings.skills.commands:
        skills.append(create_project_command_skill(settings.skills))
    if all(skill.name != only_skill for skill in skills):
        skills += build_analysis_skills(settings, log)
    skills += extra_skills
    registry = Registry(
        workspace, skills, confirm, settings=settings.skills, read_only=read_only, command=command
    )
    if only_skill in registry.all_skills and only_skill != CHAIN_SKILL_NAME:
        return registry
    reserved_names = {*registry.all_skills, CHAIN_SKILL_NAME, PROJECT_COMMAND_SKILL_NAME}
    plugins = load_plugins(workspace, settings.skills, reserved_names)
    return registry.copy_with_skills(plugins.skills, plugins.broken)


def list_skills(registry: Registry) -> list[dict[str, Any]]:
    """Return the available skills, then the unavailable ones with their reason."""
    entries = [_describe_skill(skill, registry) for skill in registry.all_skills.values()]
    entries += [
        {
            "name": plugin.name,
            "description": "",
            "input_schema": {"type": "object"},
            "effect": None,
            "source": plugin.source,
            "permission": None,
            "offered": False,
            "reason": registry.workspace.presentable(plugin.reason),
        }
        for plugin in registry.unavailable
    ]
    return sorted(entries, key=lambda entry: not entry["offered"])


def find_unmatched_rules(registry: Registry) -> Iterator[str]:
    """Yield a notice for each permission rule that matches no skill, such as a misspelled one."""
    names = [*registry.all_skills, *(plugin.name for plugin in registry.unavailable)]
    for key in ("allow", "ask", "deny"):
        for rule in getattr(registry.settings, key):
            if not any(matches_rule(rule, name) for name in names):
                close_matches = difflib.get_close_matches(rule, names, n=1)
                suggestion = f" Did you mean {close_matches[0]}?" if close_matches else ""
                yield f'"{rule}" in `skills.{key}` matches no skill here.{suggestion}'


def _describe_skill(skill: Skill[Any], registry: Registry) -> dict[str, Any]:
    permission, is_available = registry.get_permission(skill), skill.name in registry.skills
    reason = permission.reason
    if not is_available and permission.decision != "deny":
        reason = find_missing_requirements(skill) or f"it is replaced by {skill.replaced_by}"
    return {
        **skill.build_definition(),
        "effect": skill.effect,
        "source": skill.source,
        "permission": permission.decision,
        "offered": is_available,
        "reason": reason,
    }
