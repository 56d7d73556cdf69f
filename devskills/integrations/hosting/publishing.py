"""Finding a branch's pull request on its hosting service, and creating or updating it."""

import os
import re
from dataclasses import dataclass

from devskills.describe.commit_range.base import find_head_refs
from devskills.describe.commit_range.resolution import Head
from devskills.describe.description import Description
from devskills.errors import DevskillsError, InputError, ServiceError
from devskills.integrations.hosting import clients, markers
from devskills.text import compile_lazily
from devskills.workspace.git.history import History

_LOOKUP_TIMEOUT = 4
_CI_REQUEST_VARIABLES = {
    "GITHUB_HEAD_REF": "GITHUB_REF",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "CI_MERGE_REQUEST_IID",
}
_REMOTE_URL = compile_lazily(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[\w.-]+)(?::\d+/|[:/])/?(?P<path>.+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class PublishPlan:
    client: clients.HostingClient
    base: str
    text: markers.RequestText
    existing: clients.OpenRequest | None

    @property
    def is_up_to_date(self) -> bool:
        old, new = self.existing, self.text
        return old is not None and (old.title, old.body.split()) == (new.title, new.body.split())

    @property
    def replaces_model_text(self) -> bool:
        old_body = self.existing.body if self.existing else ""
        return markers.is_model_written(old_body) and not markers.is_model_written(self.text.body)

    @property
    def preview(self) -> str:
        return f"{self.text.title}\n\n{markers.strip_markers(self.text.body)}"

    def publish_request(self, *, draft: bool) -> str:
        """Return the pull request's URL."""
        title, body = self.text.title, self.text.body
        if not self.existing:
            return self.client.create_request(self.base, title, body, draft=draft)
        if self.client.find_request() != self.existing:
            raise ServiceError(
                "The pull request was modified concurrently, so it was not updated.",
                hint="Run the command again.",
            )
        self.client.update_request(self.existing, title, body)
        return self.existing.url


def create_client(history: History, head: Head) -> clients.HostingClient:
    if head.branch is None:
        raise InputError(
            f"{head.name} is not a branch, so it has no pull request.",
            hint="Create one with `git switch -c NAME`, and push it.",
        )
    target_remote = _find_target_remote(history)
    if target_remote is None:
        raise InputError(
            "This repository has no remote on GitHub or GitLab.",
            hint="Add one with `git remote add origin URL`, and push the branch.",
        )
    source = _find_source_branch(history, head, head.branch, target_remote)
    hostname = _parse_remote_url(history, target_remote)[0]
    is_gitlab = "gitlab" in hostname or hostname in os.environ.get("GITLAB_HOST", "")
    if not (is_gitlab or "github" in hostname):  # a self-hosted server
        is_gitlab = (history.git.root / ".gitlab-ci.yml").exists()
    return (clients.GitLabClient if is_gitlab else clients.GitHubClient)(history.git, source)


def find_request_base(history: History, head: Head) -> str | None:
    """Errors are ignored, because the result only improves the choice of the base."""
    if not any(ref.remote for ref in find_head_refs(history, head.branch)):
        return None
    try:
        request = create_client(history, head).find_request(_LOOKUP_TIMEOUT)
    except DevskillsError:
        return None
    return request.base if request else None


def require_pushed(history: History, head: Head, client: clients.HostingClient) -> None:
    source = client.source
    commit = head.commit
    if source.number and not history.is_ancestor(commit, source.commit):
        commit = history.resolve_commit(f"{commit}^2") or commit  # CI checks out a merge commit
    if not history.is_ancestor(commit, source.commit):
        raise InputError(
            f"{head.name} has commits that are not pushed, so the pull request would lack them.",
            hint=f"Run `git push {source.remote} {head.branch}:{source.branch}` first.",
        )


def build_plan(
    client: clients.HostingClient, description: Description, *, overwrite: bool
) -> PublishPlan:
    base = description.commit_range.base
    if existing := client.find_request():
        text = markers.build_updated_text(
            description, existing.title, existing.body, overwrite=overwrite
        )
    elif client.source.number:
        raise InputError(
            f"This job's pull request, number {client.source.number}, is no longer open.",
            hint="Reopen it, and run the job again.",
        )
    elif base.branch:
        text = markers.build_initial_text(description)
    else:
        raise InputError(
            f"A pull request cannot go to {base.name}, which is not a branch.",
            hint="Name a branch with --base.",
        )
    if len(text.body) > client.max_body_length:
        raise InputError(
            f"The text would exceed the host's limit of {client.max_body_length:,} characters.",
            hint="Shorten the pull request's own text, or use --copy.",
        )
    return PublishPlan(client, base.branch.name if base.branch else "", text, existing)


def _find_target_remote(history: History) -> str | None:
    """Choose the remote as `gh` and `glab` do: their configured default, else the first."""
    hosted_remotes = [remote for remote in history.remotes if _parse_remote_url(history, remote)[0]]
    default_remotes = (
        remote
        for remote in hosted_remotes
        if any(f"remote.{remote}.{tool}-resolved" in history.config for tool in ("gh", "glab"))
    )
    return next(default_remotes, hosted_remotes[0] if hosted_remotes else None)


def _find_source_branch(
    history: History, head: Head, branch: str, target_remote: str
) -> clients.SourceBranch:
    config = history.config
    refs = [ref for ref in find_head_refs(history, branch) if ref.remote in history.remotes]
    push_remote = config.get(f"branch.{branch}.pushremote") or config.get("remote.pushdefault")
    pushed_ref = min(
        refs,
        key=lambda ref: (ref.commit != head.commit, ref.remote != push_remote, str(ref)),
        default=None,
    )
    # A single-branch clone records no pushes, so without a ref the server validates the branch.
    remote = (pushed_ref and pushed_ref.remote) or push_remote or "origin"
    path = _parse_remote_url(history, remote)[1]
    is_fork = path and path.lower() != _parse_remote_url(history, target_remote)[1].lower()
    return clients.SourceBranch(
        remote=remote,
        branch=pushed_ref.name if pushed_ref else branch,
        commit=pushed_ref.commit if pushed_ref else head.commit,
        fork=path if is_fork else None,
        number=_find_ci_request_number(branch),
    )


def _find_ci_request_number(branch: str) -> int | None:
    """The branch name is ambiguous: one branch can have pull requests to several bases."""
    for branch_variable, number_variable in _CI_REQUEST_VARIABLES.items():
        value = os.environ.get(number_variable, "")
        match = re.fullmatch(r"(?:refs/pull/)?(\d+)(?:/merge)?", value)
        if match and os.environ.get(branch_variable) == branch:
            return int(match[1])
    return None


def _parse_remote_url(history: History, remote: str) -> tuple[str, str]:
    """Return the hostname and the repository's path. Both are empty for a local directory."""
    url = history.config.get(f"remote.{remote}.url", "")
    match = _REMOTE_URL.fullmatch(url) if re.match(r"(?!file:)[^/]{2,}:", url) else None
    return (match["host"].lower(), match["path"]) if match else ("", "")
