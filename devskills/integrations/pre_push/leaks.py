"""Finding the secrets that a push would send, and the commits that introduced them.

Objects are scanned instead of patches, so attributes, encodings and merges cannot hide a secret.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from devskills.errors import InputError
from devskills.integrations.pre_push.push import Push
from devskills.integrations.pre_push.remote import Remote
from devskills.integrations.pre_push.secrets import (
    Secret,
    TokenScanner,
    find_file_credentials,
    find_secrets,
)
from devskills.text import decode_paths
from devskills.workspace.git.history import History
from devskills.workspace.git.objects import GitObject, stream_objects
from devskills.workspace.git.runner import Git
from devskills.workspace.secret_files import SecretFiles

_NO_REPLACE_OBJECTS = "--no-replace-objects"
_READ_TIMEOUT = 900
_MAX_SECRET_FILE_BYTES = 2_000_000
_OVERLAP_BYTES = 25_000  # more than the longest key
_ENTRY = re.compile(r":+(?P<fields>[^\0]*)\0(?P<path>[^\0]*)\0|(?P<commit>[0-9a-f]{40,64})\0")


class Leak(NamedTuple):
    kind: str
    object_name: str
    """Such as `commit 1a2b3c4d5e`."""
    path: str | None
    line: int


class _ScannedObject(NamedTuple):
    type: str
    secrets: Sequence[Secret]


class _FileChange(NamedTuple):
    path: str
    blob: str
    parent_blobs: Sequence[str]


def find_leaks(history: History, push: Push, secret_files: SecretFiles) -> list[Leak]:
    """Report each secret once, at its first occurrence."""
    remote, tips = Remote(history, push), {update.new_id for update in push.updates}
    cached_tips = remote.resolve_tips()
    leaks = _scan_range(history.git, cached_tips, tips, secret_files)
    if leaks and (current_tips := remote.query_tips()) != cached_tips:
        return _scan_range(history.git, current_tips, tips, secret_files)
    return leaks


def _scan_range(
    git: Git, remote_tips: set[str], tips: set[str], secret_files: SecretFiles
) -> list[Leak]:
    revisions = _encode_lines([*tips, *(f"^{tip}" for tip in remote_tips)])
    rev_list = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin")
    object_ids = git.read_output(_NO_REPLACE_OBJECTS, *rev_list, stdin=revisions)
    if not object_ids:
        return []
    changes_by_commit = _list_changes_by_commit(git, revisions)
    all_changes = [change for changes in changes_by_commit.values() for change in changes]
    secret_paths = set(filter(secret_files.__contains__, {change.path for change in all_changes}))
    paths_by_blob = {
        blob: change.path
        for change in all_changes
        if change.path in secret_paths
        for blob in (change.blob, *change.parent_blobs)
    }
    scan_objects = partial(_scan_objects, git, paths_by_blob)
    objects_by_id = scan_objects(object_ids)
    leaks, seen_values = list[Leak](), set[str]()
    for commit, changes in changes_by_commit.items():
        leaks += _iter_introduced_leaks(scan_objects, commit, changes, objects_by_id, seen_values)
    committed_blobs = {change.blob for change in all_changes}
    for object_id, (object_type, secrets) in objects_by_id.items():
        if object_id not in committed_blobs:  # a message, or a blob that only a tag references
            name = f"{object_type} {object_id[:10]}"
            leaks += [Leak(secret.kind, name, None, secret.line) for secret in secrets]
    return leaks


def _iter_introduced_leaks(
    scan_objects: Callable[[bytes], Mapping[str, _ScannedObject]],
    commit: str,
    changes: Sequence[_FileChange],
    objects_by_id: Mapping[str, _ScannedObject],
    seen_values: set[str],
) -> Iterator[Leak]:
    candidates = [
        (change.path, secret)
        for change in changes
        if change.blob in objects_by_id
        for secret in objects_by_id[change.blob].secrets
        if secret.value not in seen_values and secret.is_reportable(change.path)
    ]
    if candidates:  # a secret that this commit only keeps or moves is already on the remote
        blobs = {blob for change in changes for blob in change.parent_blobs if blob.strip("0")}
        with contextlib.suppress(InputError):  # a partial clone may not have the blobs
            for scanned in scan_objects(_encode_lines(blobs - objects_by_id.keys())).values():
                seen_values.update(secret.value for secret in scanned.secrets)
    for path, secret in candidates:
        if secret.value not in seen_values:
            seen_values.add(secret.value)
            yield Leak(secret.kind, f"commit {commit[:10]}", path, secret.line)


def _list_changes_by_commit(git: Git, revisions: bytes) -> dict[str, list[_FileChange]]:
    """Commits are ordered oldest first. A merge lists the files that differ from all parents."""
    commits = git.read_output(
        _NO_REPLACE_OBJECTS, "rev-list", "--topo-order", "--reverse", "--stdin", stdin=revisions
    )
    options = ("-r", "-c", "-z", "--raw", "--root", "--no-renames", "--stdin")
    output = git.read_output(_NO_REPLACE_OBJECTS, "diff-tree", *options, stdin=commits)
    changes_by_commit: dict[str, list[_FileChange]] = {}
    changes: list[_FileChange] = []
    for entry in _ENTRY.finditer(decode_paths(output)):
        if entry["commit"]:
            changes = changes_by_commit.setdefault(entry["commit"], [])
        else:
            *parent_blobs, blob = re.findall(r"[0-9a-f]{40,}", entry["fields"])
            changes.append(_FileChange(entry["path"], blob, parent_blobs))
    return changes_by_commit


def _scan_objects(
    git: Git, secret_paths: Mapping[str, str], object_ids: bytes
) -> dict[str, _ScannedObject]:
    """Return the objects among `object_ids` that contain a secret.

    `secret_paths` maps the id of each secret file's blob to its path.
    """
    objects_by_id, scanner = {}, TokenScanner()
    objects = stream_objects(git, object_ids, _READ_TIMEOUT, [_NO_REPLACE_OBJECTS])
    for git_object in filter(None, objects):
        if secrets := _scan_object(scanner, git_object, secret_paths.get(git_object.id)):
            objects_by_id[git_object.id] = _ScannedObject(git_object.type, secrets)
    return objects_by_id


def _scan_object(
    scanner: TokenScanner, git_object: GitObject, secret_path: str | None
) -> list[Secret]:
    if git_object.type == "tree":
        return []
    secrets_by_value: dict[str, Secret] = {}
    window, lines_before = b"", 0
    for index, chunk in enumerate(git_object.chunks):
        lines_before += window.count(b"\n", 0, -_OVERLAP_BYTES)
        window = window[-_OVERLAP_BYTES:] + chunk
        text = window if git_object.type == "blob" else window.partition(b"\n\n")[2]
        secrets = find_secrets(scanner, text)
        if secret_path and index == 0:
            lines = {secret.line for secret in secrets}
            credentials = find_file_credentials(secret_path, text[:_MAX_SECRET_FILE_BYTES])
            secrets += [secret for secret in credentials if secret.line not in lines]
        for secret in secrets:
            line = secret.line + lines_before
            secrets_by_value.setdefault(secret.value, secret._replace(line=line))
    return [*secrets_by_value.values()]


def _encode_lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
