"""`devskills hook install`, `uninstall` and `status`. Each returns the lines to print."""

import os
from pathlib import Path

from devskills.agent.credentials import CLOUD_PROVIDERS, find_credential
from devskills.app.status import Check
from devskills.errors import InputError
from devskills.integrations import Console
from devskills.integrations.pre_push import installation
from devskills.integrations.pre_push.remote import record_remote_urls
from devskills.integrations.pre_push.store import HookStore, count_runs_today
from devskills.pipeline import Context
from devskills.workspace import processes, system
from devskills.workspace.git.history import History
from devskills.workspace.git.runner import Git
from devskills.workspace.paths import find_root
lazy from devskills.workspace.secrets.vendor_tokens import load_scanner

_START_TIMEOUT = 20
_GATE_DESCRIPTIONS = frozendict(
    {
        "secrets": "a secret in a commit that the remote does not have",
        "breaking": "a breaking change that no commit declares",
        "diagnose": "an error that `devskills diagnose` finds",
        "api-check": "an error that `devskills api-check` finds, with read-only API requests",
    }
)


class HookSetup:
    def __init__(self, context: Context, console: Console) -> None:
        self._context, self._console = context, console
        self._location = installation.find_hook_location(context.history)
        self._store = HookStore(context.history.common_directory)

    def install_hook(self, *, with_model: bool | None, yes: bool) -> list[str]:
        console, location, is_new = self._console, self._location, not self._location.is_installed
        if is_new and location.is_shared and not yes:
            warning = f"Other repositories or users share {location.script.parent}."
            if not console.ask_confirmation("Install the hook there?", warning):
                raise InputError(warning, hint="To install the hook there, pass --yes.")
        if with_model is None and is_new and console.can_prompt:
            preview = console.wrap_text(f"Optional: {self._describe_model_use()}")
            with_model = console.ask_confirmation("Let Claude do that?", preview)
        installation.install_script(location)
        console.show_progress("Compiling the secret rules")
        load_scanner()  # fills Kingfisher's disk cache, so that the first push is not delayed
        record_remote_urls(self._context.history)
        if with_model is not None:
            self._store.set_model_consent(with_model)
        lines = [f"{'Installed' if is_new else 'Already installed:'} {location.script}"]
        lines += map(console.wrap_text, self._describe_behavior())
        if (manager := location.manager) and not manager.calls_hook:
            steps = manager.format_instructions(self._context.workspace.root)
            lines.append(f"\nOne manual step remains, as {manager.name} manages the hooks. {steps}")
        return lines

    def format_status(self, check: Check) -> list[str]:
        lines = [f"The hook is {check.detail}."]
        if self._location.is_installed:
            lines += map(self._console.wrap_text, self._describe_behavior())
        if self._store.uses_model and self._store.last_run:
            lines.append(f"Runs today: {count_runs_today()}. The last here: {self._store.last_run}")
        return lines

    def check_hook(self) -> Check:
        location, manager = self._location, self._location.manager
        fix = "run `devskills hook install`"
        if not location.is_installed:
            return Check("hook", "off", f"not installed; {fix}")
        if manager and not manager.calls_hook:
            detail = f"not called by {manager.name} yet; {fix} to see what to add"
            return Check("hook", "off", detail)
        if not os.access(location.script, os.X_OK):
            return Check("hook", "failed", f"not executable, so git skips it; {fix}")
        if error := self._find_start_error():
            return Check("hook", "failed", f"installed, but cannot start ({error}); {fix}")
        return Check("hook", "ok", f"installed in {location.script}")

    def _find_start_error(self) -> str:
        """Start devskills as the hook script does, and return the error message, if any."""
        if python := self._location.python and system.resolve_program(self._location.python):
            argv = [python, *installation.MODULE_ARGS]
        elif program := system.find_program("devskills"):
            argv = [program]
        else:
            return "its Python no longer exists, and PATH has no devskills"
        result = processes.run_process(
            [*argv, "--version"],
            cwd=self._context.workspace.root,
            env={**os.environ, "PYTHONPATH": ""},
            timeout=_START_TIMEOUT,
            max_bytes=10_000,
        )
        last_line = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        return (last_line or f"exit status {result.status}") if result.status else ""

    def _describe_behavior(self) -> list[str]:
        settings, previous_hook = self._context.settings, self._location.previous_hook
        reasons = [_GATE_DESCRIPTIONS[gate] for gate in settings.hook.active_gates]
        lines = [
            "On a push it prints each branch's title and breaking changes, and saves a draft.",
            f"It stops a push for {'; for '.join(reasons)}." if reasons else "It stops no push.",
        ]
        if previous_hook.is_symlink() or os.access(previous_hook, os.X_OK):
            lines.append(f"Your previous hook runs after it, from {previous_hook}.")
        if not self._store.uses_model:
            lines.append("It sends nothing to a model; `hook install --with-model` changes that.")
            return lines
        lines.append(f"With your consent, {self._describe_model_use()}")
        if settings.offline:
            lines.append("For now it does not, as `offline` is set.")
        elif not find_credential(settings):
            lines.append("That needs a key: set ANTHROPIC_API_KEY, or `api_key_command`.")
        return lines

    def _describe_model_use(self) -> str:
        settings = self._context.settings
        provider = settings.cloud.provider
        recipient = CLOUD_PROVIDERS[provider].name if provider else settings.base_url
        return self._context.workspace.presentable(
            "after a push succeeds, the branch's messages and patches, and any files that Claude"
            f" asks for, go to {recipient} with secrets masked, for a better description."
            f" That happens in the background, at most {settings.hook.daily_runs} times a day."
        )


def uninstall_hook(directory: Path) -> list[str]:
    """No settings are loaded, so that an invalid settings file cannot prevent the removal."""
    history = History(Git(find_root(directory)))
    location = installation.find_hook_location(history)
    HookStore(history.common_directory).set_model_consent(False)
    if not location.is_installed:
        return ["The hook is not installed."]
    lines = [f"Removed {location.script}"]
    if os.path.lexists(location.previous_hook):
        lines.append("Your previous hook was restored.")
    if location.manager and location.manager.calls_hook:
        lines.append(f"The line in {location.manager.caller} now does nothing in this clone.")
    if backup := installation.uninstall_script(location):
        lines.append(f"The script had been changed, so a copy is in {backup}")
    return lines
