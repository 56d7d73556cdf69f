"""Clients for GitHub and GitLab. They run `gh` and `glab`, which store the user's credentials."""

import json
import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from devskills.errors import InputError, ServiceError
from devskills.text import collapse_whitespace, compile_lazily, decode_text
from devskills.workspace import processes, system
from devskills.workspace.git.runner import Git

_TIMEOUT = 60
_NON_INTERACTIVE_ENV = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_FORCE_TTY": "",
    "GLAB_NO_PROMPT": "1",
    "GLAB_CHECK_UPDATE": "false",
    "NO_COLOR": "1",
    "CLICOLOR_FORCE": "0",
}
_AUTHENTICATION_ERROR = compile_lazily(r"auth login|\b401\b|bad credentials", re.IGNORECASE)


@dataclass(frozen=True)
class SourceBranch:
    """The source branch of a pull request, as named on the hosting service."""

    remote: str
    branch: str
    commit: str
    fork: str | None
    """`owner/name`, if the branch is in a different repository than its base."""
    number: int | None = None
    """The pull request's number, if a CI job provides it."""


@dataclass(frozen=True)
class OpenRequest:
    number: int
    url: str
    title: str
    body: str
    base: str


class HostingClient(ABC):
    program: ClassVar[str]
    max_body_length: ClassVar[int]

    def __init__(self, git: Git, source: SourceBranch) -> None:
        self._git = git
        self.source = source
        if not (executable := system.find_program(self.program)):
            raise InputError(
                f"Publishing needs `{self.program}`, which was not found on PATH.",
                hint=f"Install it and run `{self.program} auth login`, or use --copy.",
            )
        self._executable = executable

    def find_request(self, timeout: float = _TIMEOUT) -> OpenRequest | None:
        try:
            return self._query_request(timeout)
        except (ValueError, KeyError, TypeError) as error:
            raise ServiceError(
                f"`{self.program}` printed unexpected output.", hint="Upgrade it."
            ) from error

    @abstractmethod
    def _query_request(self, timeout: float) -> OpenRequest | None: ...

    @abstractmethod
    def create_request(self, base: str, title: str, body: str, *, draft: bool) -> str:
        """Return the new pull request's URL."""

    @abstractmethod
    def update_request(self, request: OpenRequest, title: str, body: str) -> None: ...

    def _run_cli(self, *args: str, stdin: str = "", timeout: float = _TIMEOUT) -> str:
        # The CLI runs git in this repository, so it gets the same GIT_* overrides.
        env = {key: value for key, value in os.environ.items() if key[:4] != "GIT_"}
        env |= {key: value for key, value in self._git.environment.items() if key[:4] == "GIT_"}
        env |= _NON_INTERACTIVE_ENV | {"PATH": os.pathsep.join(system.list_path_directories())}
        result = processes.run_process(
            [self._executable, *args],
            cwd=self._git.root,
            env=env,
            timeout=timeout,
            max_bytes=8_000_000,
            stdin=stdin.encode(),
        )
        if not result.status:
            return decode_text(result.stdout).strip()
        stderr = collapse_whitespace(decode_text(result.stderr))[:500]
        reason = "timed out" if result.timed_out else stderr
        push_command = f"git push {self.source.remote} {self.source.branch}"
        hint = f"Check that `{push_command}` and `{self.program} auth status` succeed."
        if _AUTHENTICATION_ERROR.search(reason):
            hint = f"Run `{self.program} auth login`."
        raise ServiceError(f"`{self.program} {' '.join(args[:2])}` failed: {reason}", hint=hint)


class GitHubClient(HostingClient):
    program = "gh"
    max_body_length = 65_536

    @property
    def _head(self) -> str:
        source = self.source
        return f"{source.fork.partition('/')[0]}:{source.branch}" if source.fork else source.branch

    def _query_request(self, timeout: float) -> OpenRequest | None:
        if not self.source.number and re.fullmatch(r"#?\d+", self._head):
            raise InputError(
                f"gh would parse the branch `{self._head}` as a pull request's number.",
                hint="Rename it with `git branch -m`.",
            )
        fields = "number,url,title,body,state,baseRefName"
        selector = str(self.source.number or self._head)
        try:
            output = self._run_cli("pr", "view", "--json", fields, "--", selector, timeout=timeout)
        except ServiceError as error:
            if re.search("no (?:open )?pull requests found", str(error)):
                return None
            raise
        document = json.loads(output)
        values = (document[name] for name in ("number", "url", "title", "body", "baseRefName"))
        return OpenRequest(*values) if document["state"] == "OPEN" else None

    def create_request(self, base: str, title: str, body: str, *, draft: bool) -> str:
        options = [f"--base={base}", f"--head={self._head}", f"--title={title}", "--body-file=-"]
        return self._run_cli("pr", "create", *options, *(["--draft"] if draft else []), stdin=body)

    def update_request(self, request: OpenRequest, title: str, body: str) -> None:
        options = [f"--title={title}"] if title != request.title else []
        self._run_cli("pr", "edit", str(request.number), *options, "--body-file=-", stdin=body)


class GitLabClient(HostingClient):
    program = "glab"
    max_body_length = 120_000  # the body is passed as one command-line argument

    def _query_request(self, timeout: float) -> OpenRequest | None:
        branch = f"--source-branch={self.source.branch}"
        requests = json.loads(self._run_cli("mr", "list", branch, "--output=json", timeout=timeout))
        for request in filter(self._matches_source, requests):
            body = request["description"] or ""
            return OpenRequest(
                request["iid"], request["web_url"], request["title"], body, request["target_branch"]
            )
        return None

    def _matches_source(self, request: dict[str, Any]) -> bool:
        """Any fork can have a branch of the same name."""
        if self.source.number:
            return bool(request["iid"] == self.source.number)
        is_from_fork: bool = request["source_project_id"] != request["target_project_id"]
        if self.source.fork:
            return is_from_fork and request["sha"] == self.source.commit
        return not is_from_fork

    def create_request(self, base: str, title: str, body: str, *, draft: bool) -> str:
        options = [f"--target-branch={base}", f"--source-branch={self.source.branch}"]
        if self.source.fork:
            options.append(f"--head={self.source.fork}")
        if draft:
            options.append("--draft")
        texts = (f"--title={title}", f"--description={body}")
        return self._run_cli("mr", "create", *options, *texts, "--yes").rpartition("\n")[2].strip()

    def update_request(self, request: OpenRequest, title: str, body: str) -> None:
        options = [f"--title={title}"] if title != request.title else []
        options += [f"--description={body}", "--yes"]
        self._run_cli("mr", "update", str(request.number), *options)
