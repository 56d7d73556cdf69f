"""The public API. The imports are lazy, because every command imports this module."""

lazy from devskills.agent.citations import Citation
lazy from devskills.app.chat import Answer, Chat
lazy from devskills.app.repository import Repository
lazy from devskills.describe.description import Description
lazy from devskills.describe.release.command import ReleaseNotes
lazy from devskills.errors import DeniedError, DevskillsError, InputError, ServiceError
lazy from devskills.reports.model import Finding, Report, Severity
lazy from devskills.skills.definition import Effect, Schema, Skill, skill
lazy from devskills.skills.result import SkillResult
lazy from devskills.workspace.root import Workspace

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "Chat",
    "Citation",
    "DeniedError",
    "Description",
    "DevskillsError",
    "Effect",
    "Finding",
    "InputError",
    "ReleaseNotes",
    "Report",
    "Repository",
    "Schema",
    "ServiceError",
    "Severity",
    "Skill",
    "SkillResult",
    "Workspace",
    "skill",
]
