"""The entry point of the Python API. Each call reloads the settings and the files."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from devskills.pipeline import Context, load_context, run_pipeline
from devskills.workspace.paths import find_root
lazy from devskills.apicheck.command import ApiCheckCommand
lazy from devskills.apicheck.options import Options
lazy from devskills.app.chat import Answer, Chat, require_credential
lazy from devskills.app.registry import build_registry
lazy from devskills.describe.command import create_describe_command
lazy from devskills.describe.description import Description
lazy from devskills.describe.release.command import ReleaseCommand, ReleaseNotes
lazy from devskills.diagnose.command import DiagnoseCommand
lazy from devskills.reports.model import Report
lazy from devskills.skills.definition import Skill
lazy from devskills.skills.registry import Confirm, Registry
lazy from devskills.skills.result import SkillResult


class _LoggingReporter:
    show_notice = logging.getLogger("devskills").info
    show_progress = logging.getLogger("devskills").debug


class Repository:
    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        skills: Iterable[Skill[Any]] = (),
        confirm: Confirm | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """Open the git repository that contains the directory `folder`.

        `skills` are added to the registry. `confirm(skill, change)` returns whether a change is
        allowed; without it, none is. `settings`, by dotted key, override the user's settings.
        """
        self.root = find_root(Path(folder))
        self._directory = Path(folder).resolve()
        self._skills = tuple(skills)
        self._confirm = confirm
        self._overrides = settings

    def describe(self, base: str | None = None, head: str = "HEAD") -> Description:
        """Return the result of `pr-describe --offline`."""
        context = self._load_context()
        command = create_describe_command(context, base, head)
        return run_pipeline(command, context, offline=True).result

    def release_notes(
        self,
        since: str | None = None,
        until: str = "HEAD",
        *,
        path: str | None = None,
        tag_prefix: str | None = None,
    ) -> ReleaseNotes:
        """Return the result of `release-summary --offline`."""
        command = ReleaseCommand(since, until, path, tag_prefix)
        return run_pipeline(command, self._load_context(), offline=True).result.notes

    def diagnose(self, path: str = ".", *, log: str = "") -> Report:
        """Return the result of `diagnose --offline` for the subproject `path` and `log`."""
        command = DiagnoseCommand(path=path, log=log)
        return run_pipeline(command, self._load_context(), offline=True).result

    def check_api(self, target: str) -> Report:
        """Return the result of `api-check --offline --target`. It sends only read requests."""
        command = ApiCheckCommand(Options(target=target))
        return run_pipeline(command, self._load_context(), offline=True).result

    def call(self, name: str, arguments: Mapping[str, object] | None = None) -> SkillResult:
        """Run the skill `name`, with the same guards as a model's call."""
        registry = self._build_registry(self._load_context(), only_skill=name)
        return registry.call_skill(name, dict(arguments or {}))

    def ask(self, question: str, context: str = "") -> Answer:
        """Run the agent loop on one question."""
        return self.chat().ask(question, context)

    def chat(self) -> Chat:
        """Start a conversation with the agent."""
        context = self._load_context()
        credential, registry = require_credential(context), self._build_registry(context)
        agent = context.create_agent(credential, registry)
        return Chat(agent, registry, context.reporter, self._directory)

    def _load_context(self) -> Context:
        return load_context(self.root, _LoggingReporter(), self._overrides)

    def _build_registry(self, context: Context, only_skill: str | None = None) -> Registry:
        return build_registry(
            context.workspace,
            context.settings,
            extra_skills=self._skills,
            confirm=self._confirm,
            only_skill=only_skill,
        )
