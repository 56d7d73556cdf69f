"""Delivering a description: to the editor, stdout, a file, the clipboard or a pull request."""

import json
from pathlib import Path
from typing import NamedTuple

from devskills.describe.commit_range.base import BaseOptions
from devskills.describe.commit_range.resolution import (
    CommitRange,
    Head,
    resolve_commit_range,
    resolve_head,
)
from devskills.describe.store import DescriptionStore, compute_fingerprint
from devskills.errors import InputError
from devskills.integrations import Console
from devskills.pipeline import Context
from devskills.workspace.files import write_atomically
lazy from devskills.describe.description import Description
lazy from devskills.integrations import editor
lazy from devskills.integrations.hosting import publishing
lazy from devskills.integrations.hosting.clients import HostingClient


class DeliveryOptions(NamedTuple):
    output_format: str = "markdown"
    edit: bool = False
    copy: bool = False
    output: str | None = None
    publish: bool = False
    draft: bool = False
    yes: bool = False
    overwrite: bool = False


def build_base_options(
    context: Context, head: Head, *, may_fetch: bool, client: HostingClient | None = None
) -> BaseOptions:
    """`may_fetch` allows querying the open pull request's base. A `client` is always queried."""

    def fetch_base() -> str | None:
        if client:
            request = client.find_request()
            return request.base if request else None
        if may_fetch and not context.settings.offline:
            return publishing.find_request_base(context.history, head)
        return None

    base = context.settings.pr.base
    is_from_file = context.configuration.sources.get("pr.base", "").endswith(".toml")
    explicit, default = (None, base) if is_from_file else (base, None)
    return BaseOptions(explicit, default, fetch_base, always_fetch=bool(client))


class Delivery:
    def __init__(self, context: Context, console: Console, options: DeliveryOptions) -> None:
        self._context, self._console, self._options = context, console, options
        self._editor_command: list[str] = []
        self._output_path: Path | None = None
        self._client: HostingClient | None = None

    def resolve_range(self, revision: str, *, may_fetch: bool) -> CommitRange:
        """Also validate the destinations, so that an error precedes any model request."""
        context, options = self._context, self._options
        head = resolve_head(context.history, revision)
        if options.edit:
            self._editor_command = editor.find_editor_command(
                context.workspace.git, has_terminal=self._console.can_prompt
            )
        if options.output is not None and options.output != "-":
            self._output_path = self._resolve_output_path(options.output)
        if options.publish:
            self._client = self._create_client(head)
        base_options = build_base_options(context, head, may_fetch=may_fetch, client=self._client)
        return resolve_commit_range(context.history, head, base_options)

    def send_description(self, description: Description, *, has_model_failed: bool) -> None:
        if self._editor_command:
            description = self._edit_description(description)
        url = None
        try:
            if self._client:
                url = self._publish_description(self._client, description, has_model_failed)
        finally:  # a failure to publish must not lose the text
            self._write_output(description, url)

    @property
    def _store(self) -> DescriptionStore:
        return DescriptionStore(self._context.history.common_directory)

    def _write_output(self, description: Description, url: str | None) -> None:
        console, path, text = self._console, self._output_path, description.render_text()
        if is_json := self._options.output_format == "json":
            document = description.as_json() | ({"url": url} if url else {})
            text = json.dumps(document, indent=2) + "\n"
        if not path:
            console.print_result(url if url and not is_json else text)
        elif path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")  # a pipe or a device
        else:
            write_atomically(path, text.encode())
            self._store.record_output(path, text)
            console.show_notice(f"Wrote {self._options.output}.")
        if self._options.copy:
            console.show_notice(
                "Copied to the clipboard."
                if editor.copy_to_clipboard(text)
                else "No clipboard was found. On Linux, install wl-clipboard or xclip."
            )

    def _edit_description(self, description: Description) -> Description:
        head, old_text = description.commit_range.head, description.render_text()
        fingerprint = compute_fingerprint(description.facts.change)
        path = self._store.create_edit(head.branch or head.name, fingerprint, old_text)
        self._console.stop_spinner()
        try:
            editor.edit_file(self._editor_command, path)
        finally:
            text = self._store.read_edit(path)
            if text.strip() in ("", old_text.strip()):
                path.unlink()
        return description if text.strip() == old_text.strip() else description.apply_edit(text)

    def _publish_description(
        self, client: HostingClient, description: Description, has_model_failed: bool
    ) -> str | None:
        """Return the pull request's URL, or None if nothing was published."""
        console, options = self._console, self._options
        console.show_progress(f"Querying {client.program}")
        plan = publishing.build_plan(client, description, overwrite=options.overwrite)
        if preserved := ", ".join(plan.text.preserved):
            console.show_notice(
                f"Keeping the manual edits and deletions ({preserved}); --overwrite replaces them."
            )
        if plan.existing and plan.is_up_to_date:
            console.show_notice("The pull request is up to date.")
            return plan.existing.url
        is_model_skipped = self._context.settings.offline or description.is_edited
        if plan.replaces_model_text and options.yes and not is_model_skipped:
            if not has_model_failed:
                raise InputError(
                    "A model wrote the pull request's text, and there is no key now.",
                    hint="Set ANTHROPIC_API_KEY, or pass --offline to publish the local analysis.",
                )
            console.show_notice("The pull request keeps its text, because the model failed.")
            return None
        question = (
            f"Update {plan.existing.url}?" if plan.existing else f"Open it against {plan.base}?"
        )
        if not (options.yes or console.ask_confirmation(question, plan.preview)):
            console.show_notice("Nothing was published.")
            return None
        console.show_progress("Publishing")
        return plan.publish_request(draft=options.draft)

    def _create_client(self, head: Head) -> HostingClient:
        if not (self._options.yes or self._console.can_prompt):
            raise InputError(
                "--publish asks for confirmation, and there is no terminal.",
                hint="Pass --yes to publish without a preview.",
            )
        client = publishing.create_client(self._context.history, head)
        publishing.require_pushed(self._context.history, head, client)
        return client

    def _resolve_output_path(self, name: str) -> Path:
        path = self._context.directory / name
        if path.is_dir():
            raise InputError(f"{name} is a directory.", hint="Give --output a file name.")
        if not path.is_file():
            return path if path.exists() else path.parent.resolve() / path.name
        path = path.resolve()
        may_replace = self._options.overwrite or self._store.is_recorded_output(path)
        if path.stat().st_size and not may_replace:
            raise InputError(
                f"{name} contains text that devskills did not write.",
                hint="Choose another file, or pass --overwrite.",
            )
        return path
