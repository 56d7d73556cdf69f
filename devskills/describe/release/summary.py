"""Analysis of a release: its changes by type, and the next version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from devskills.describe.breaking.comparers import compare_surfaces
from devskills.describe.breaking.report import SurfaceReport
from devskills.describe.facts.analysis import ChangeFacts, analyze_change
from devskills.describe.facts.change import ChangeSet, list_changed_files
from devskills.describe.facts.commit_types import infer_commit_type
from devskills.describe.facts.messages import (
    COMMIT_TYPES,
    CommitMessage,
    CommitType,
    parse_messages,
)
from devskills.describe.release.scope import Bump, ReleaseScope, Version
from devskills.errors import InputError
from devskills.settings import PullRequestSettings
from devskills.workspace.git.history import History
from devskills.workspace.git.objects import ObjectStore
from devskills.workspace.root import Workspace
lazy from devskills.formats.manifests import MANIFEST_NAMES, parse_manifest

_FIRST_VERSION = Version(0, 1, 0)


@dataclass(frozen=True)
class Release:
    scope: ReleaseScope
    facts: ChangeFacts
    groups: Mapping[CommitType, Sequence[CommitMessage]]
    bump: Bump
    suggested_version: Version
    version: Version
    """The requested or tagged version, or else `suggested_version`."""
    tag: str
    branch: str | None
    uncommitted_paths: Sequence[str]

    def as_json(self, notes: str) -> dict[str, Any]:
        previous = self.scope.previous_tag
        return {
            "branch": self.branch,
            "uncommitted": self.uncommitted_paths,
            "from": self.scope.start_name,
            "to": self.scope.end,
            "previous_version": str(previous.version) if previous else None,
            "bump": self.bump,
            "next_version": str(self.suggested_version),
            "version": str(self.version),
            "tag": self.tag,
            "changes": [
                {
                    "type": commit_type,
                    "scope": entry.scope,
                    "subject": entry.subject,
                    "commit": entry.commit.id,
                }
                for commit_type, messages in self.groups.items()
                for entry in messages
            ],
            "breaking": [entry._asdict() for entry in self.facts.breaks],
            "body": notes,
        }


def summarize_release(
    workspace: Workspace,
    history: History,
    scope: ReleaseScope,
    settings: PullRequestSettings,
    *,
    until: str,
    version: str | None,
    tag_prefix: str | None,
) -> Release:
    requested = Version.parse(version) if version else None
    if version and not requested:
        hint = "Write it like 1.4.0 or 2.0.0-rc.1."
        raise InputError(f"`{version}` is not a version.", hint=hint)
    change = _collect_change(workspace, history, scope)
    with ObjectStore(workspace.git) as objects:
        facts = ChangeFacts(change, SurfaceReport(), breaks=(), suppressed_breaks=(), variables=())
        if scope.start:  # a first release has no breaking changes
            start, end = objects.get_snapshot(change.start), objects.get_snapshot(change.end)
            compare = partial(compare_surfaces, start, end, change.files_by_path, settings.packages)
            facts = analyze_change(workspace, change, compare, settings)
        manifest_version = None if scope.previous_tag else _read_manifest_version(objects, scope)
    groups = _group_by_type(change)
    bump = _infer_bump(facts, groups)
    suggested = _suggest_version(scope, bump, manifest_version)
    release_version = requested or (scope.end_tag.version if scope.end_tag else suggested)
    latest_tag = scope.end_tag or scope.prerelease_tag or scope.previous_tag
    prefix = latest_tag.prefix if latest_tag else "v" if tag_prefix is None else tag_prefix
    branch = history.find_branch(until)
    is_checked_out = scope.end == history.resolve_commit("HEAD")
    uncommitted = history.list_uncommitted_paths() if is_checked_out else ()
    return Release(
        scope=scope,
        facts=facts,
        groups=groups,
        bump=bump,
        suggested_version=suggested,
        version=release_version,
        tag=scope.end_tag.name if scope.end_tag and not requested else f"{prefix}{release_version}",
        branch=str(branch) if branch else None,
        uncommitted_paths=[path for path in uncommitted if path.startswith(scope.directory)],
    )


def _collect_change(workspace: Workspace, history: History, scope: ReleaseScope) -> ChangeSet:
    start = scope.start or history.empty_tree
    excluded = [scope.start] if scope.start else []
    commits = [
        commit
        for commit in history.list_commits(scope.end, *excluded, merge_paths=True)
        if not scope.directory or any(path.startswith(scope.directory) for path in commit.paths)
    ]
    messages = parse_messages(commits, workspace.presentable)
    files = list_changed_files(workspace, start, scope.end, scope.directory)
    return ChangeSet(start, scope.end, _remove_redundant_merges(messages), files)


def _remove_redundant_merges(messages: Sequence[CommitMessage]) -> list[CommitMessage]:
    """Keep a merge only if it declares a type or a break that the merged commits do not."""
    retained: list[CommitMessage] = []
    since_merge: list[CommitMessage] = []
    for message in messages:
        if len(message.commit.parents) < 2:
            retained.append(message)
            since_merge.append(message)
            continue
        paths = {*message.commit.paths}
        merged = [other for other in since_merge if not paths.isdisjoint(other.commit.paths)]
        adds_break = message.declared_breaks and not any(other.declared_breaks for other in merged)
        if adds_break or (message.type and all(other.type != message.type for other in merged)):
            retained.append(message)
        since_merge = []
    return retained


def _group_by_type(change: ChangeSet) -> dict[CommitType, list[CommitMessage]]:
    groups: dict[CommitType, list[CommitMessage]] = {name: [] for name in COMMIT_TYPES}
    for message in change.messages:
        if message.type or not message.is_trivial:
            groups[infer_commit_type(message, change)].append(message)
    return {commit_type: messages for commit_type, messages in groups.items() if messages}


def _infer_bump(facts: ChangeFacts, groups: Mapping[CommitType, Sequence[CommitMessage]]) -> Bump:
    if facts.breaks:
        return "major"
    if "feat" in groups or facts.surface.additions:
        return "minor"
    return "patch" if facts.change.files or facts.change.messages else "none"


def _suggest_version(scope: ReleaseScope, bump: Bump, manifest_version: Version | None) -> Version:
    """A pre-release's version is the minimum, which is raised if `bump` requires it."""
    minimum = scope.prerelease_tag.version.strip_prerelease() if scope.prerelease_tag else None
    if scope.previous_tag:
        candidates = filter(None, (scope.previous_tag.version.apply_bump(bump), minimum))
        return max(candidates, key=lambda version: version.sort_key)
    if manifest_version and scope.start:
        manifest_version = manifest_version.apply_bump(bump)
    return minimum or manifest_version or _FIRST_VERSION


def _read_manifest_version(objects: ObjectStore, scope: ReleaseScope) -> Version | None:
    snapshot = objects.get_snapshot(scope.start or scope.end)
    for name in sorted(MANIFEST_NAMES):
        data = snapshot.read_file(scope.directory + name)
        manifest = parse_manifest(name, data) if data else None
        if manifest and (version := Version.parse(manifest.version or "")):
            return version.strip_prerelease() if version.sort_key[:3] != (0, 0, 0) else None
    return None
