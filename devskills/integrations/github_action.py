"""The GitHub Action: its inputs and permissions, and its log, summary and annotations."""

import contextlib
import json
import os
import secrets
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from devskills.errors import InputError
from devskills.reports.markdown import escape_inline
from devskills.reports.model import Location, Report, Severity
from devskills.reports.renderers import RENDERERS
from devskills.reports.renderers.github import format_annotation, iter_annotations
from devskills.text import truncate_text
from devskills.workspace.git.history import History

_MAX_SUMMARY_BYTES = 1_000_000  # GitHub discards a summary that exceeds 1 MiB
_COMMANDS = ("pr-describe", "diagnose", "api-check")
_RESERVED_OPTIONS = ("--format", "--output", "--publish", "--show-request", "--help", "-h")


class Job:
    def __init__(self, environ: Mapping[str, str], history: History) -> None:
        self._environ, self._history = dict(environ), history
        self._event = json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())
        self._pull_request: dict[str, Any] | None = self._event.get("pull_request")
        self.command = self._read_choice("command", _COMMANDS)
        self._is_update_requested = self._read_choice("update-pr", ("true", "false")) == "true"
        self._will_update = self._is_update_requested and not self._find_skip_reason()

    def build_arguments(self, show_notice: Callable[[str], None]) -> list[str]:
        options = ["--format=json"]
        if self._is_from_fork:
            show_notice("This pull request is from a fork, so this is the local analysis alone.")
            options.append("--offline")
        if self.command == "pr-describe" and self._pull_request:
            options.append(f"--base=origin/{self._pull_request['base']['ref']}")
        if self._will_update:
            options += ["--publish", "--yes"]
        elif self._is_update_requested:
            show_notice(f"No pull request is updated, because {self._find_skip_reason()}.")
        return [self.command, *options, *self._parse_user_arguments()]

    def build_environment(self) -> dict[str, str]:
        """Return the API key and the GitHub token, each only if this run needs it."""
        key, token = self._read_input("anthropic-api-key"), self._read_input("github-token")
        variables = {"ANTHROPIC_API_KEY": key} if key and not self._is_from_fork else {}
        if self._will_update:
            host = urlsplit(self._environ["GITHUB_SERVER_URL"]).netloc
            variables |= {"GH_HOST": host, "GH_TOKEN": token, "GH_ENTERPRISE_TOKEN": token}
        return variables

    @property
    def _is_from_fork(self) -> bool:
        if not self._pull_request:
            return False
        source = self._pull_request["head"]["repo"] or {}  # null once the fork is deleted
        return bool(source.get("full_name") != self._pull_request["base"]["repo"]["full_name"])

    def _find_skip_reason(self) -> str | None:
        if self.command != "pr-describe":
            return "only pr-describe does that"
        if not self._pull_request or self._pull_request["state"] != "open":
            return "this run is not for an open one"
        if self._is_from_fork or self._environ.get("GITHUB_ACTOR") == "dependabot[bot]":
            return "the token of this run is read-only"
        head = self._pull_request["head"]
        remote_commit = self._history.resolve_commit(f"refs/remotes/origin/{head['ref']}")
        if remote_commit not in (None, head["sha"]):
            return "the branch has been pushed again since this run began"
        return None

    def _parse_user_arguments(self) -> list[str]:
        try:
            words = shlex.split(self._read_input("args"))
        except ValueError as error:
            raise InputError(
                f"The input `args` cannot be split into words: {error}.",
                hint="Quote it as for a POSIX shell.",
            ) from error
        for word in takewhile(lambda word: word != "--", words):
            if (option := word.partition("=")[0]) in _RESERVED_OPTIONS:
                raise InputError(
                    f"The input `args` contains {option}, but the action decides where results go.",
                    hint="Remove it, and use the input `update-pr` or the output `json`.",
                )
        return words

    def _read_choice(self, name: str, choices: tuple[str, ...]) -> str:
        if (value := self._read_input(name).lower()) not in choices:
            raise InputError(
                f"The input `{name}` cannot be `{value}`.",
                hint=f"Give one of these: {', '.join(choices)}.",
            )
        return value

    def _read_input(self, name: str) -> str:
        return self._environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


class StepOutput:
    """Collects the job summary and the annotations. `mask` redacts secrets in a string."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._annotations: list[str] = []
        self._summary: list[str] = []

    def add_message(self, severity: Severity, text: str) -> None:
        self._annotations.append(format_annotation(severity, "devskills", self._mask(text)))
        self._summary.append(f"> {escape_inline(self._mask(text))}")

    def add_description(self, document: Mapping[str, Any]) -> str:
        """`document` is pr-describe's JSON. Return the text for the log."""
        self._summary += [f"# {escape_inline(document['title'])}", document["body"]]
        for change in document["breaking"]:
            text = self._mask(f"{change['subject']}: {change['reason']}. {change['migration']}")
            location = Location(change["path"]) if change["path"] else None
            annotation = format_annotation(Severity.WARNING, "Breaking change", text, location)
            self._annotations.append(annotation)
        return f"{document['title']}\n\n{document['body']}"

    def add_report(self, report: Report) -> str:
        """Return the text for the log."""
        self._summary.append(RENDERERS["markdown"](report))
        self._annotations += iter_annotations(report)
        return RENDERERS["text"](report)

    def write_output(self) -> None:
        sys.stdout.writelines(f"{line}\n" for line in self._annotations)
        summary = "\n\n".join(self._summary)
        if (truncated := truncate_text(summary, _MAX_SUMMARY_BYTES)) != summary:
            summary = f"> This summary is truncated. The log has the rest.\n\n{truncated}"
        _append_line("GITHUB_STEP_SUMMARY", summary)


def write_json_output(command: str, document: str) -> None:
    path = Path(tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"]), f"{command}.json")
    path.write_text(document, encoding="utf-8")
    _append_line("GITHUB_OUTPUT", f"json={path}")


@contextlib.contextmanager
def disable_workflow_commands() -> Iterator[None]:
    """The runner would execute workflow commands in the log, such as one in a commit message."""
    token = secrets.token_hex(16)
    sys.stdout.write(f"::stop-commands::{token}\n")
    with contextlib.redirect_stderr(sys.stdout):  # the order of two streams is undefined
        yield
    sys.stdout.write(f"\n::{token}::\n")


def _append_line(path_variable: str, text: str) -> None:
    with Path(os.environ[path_variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"{text}\n")
