"""Determining which commits the remote of a push already has."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from devskills.integrations.pre_push.push import Push
from devskills.integrations.pre_push.store import HookStore
from devskills.text import decode_text
from devskills.workspace import processes
from devskills.workspace.git.history import History
from devskills.workspace.git.runner import MAX_BYTES

_LS_REMOTE_TIMEOUT = 10
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


class Remote:
    def __init__(self, history: History, push: Push) -> None:
        self._history = history
        self._push = push
        self._old_ids = {update.target: update.old_id for update in push.updates}
        url_hashes = _hash_remote_urls(history)
        names = [name for name, url_hash in url_hashes.items() if url_hash == _hash_url(push.url)]
        self._name = push.remote if push.remote in names else next(iter(names), "")
        self._store = HookStore(history.common_directory)
        self._has_new_url = self._store.read_url_hash(self._name) not in ("", _hash_url(push.url))

    def resolve_tips(self) -> set[str]:
        """Use the last fetch unless it may be stale, because a query opens a second connection."""
        if self._name and (
            not self._has_new_url or self._fetched_refs.keys() <= {*(self._remote_refs or ())}
        ):
            self._store.record_url_hash(self._name, _hash_url(self._push.url))
        if self._has_new_url or self._outdated_refs or not self._fetched_refs:
            return self.query_tips()
        return self._filter_existing(self._old_ids.values()) | {*self._fetched_refs.values()}

    def query_tips(self) -> set[str]:
        remote_refs = self._remote_refs
        tips = self._filter_existing([*self._old_ids.values(), *(remote_refs or {}).values()])
        unresolved_refs = {ref for ref, tip in (remote_refs or {}).items() if tip not in tips}
        if remote_refs is None and not self._has_new_url:
            unresolved_refs = {*self._fetched_refs}
        # For a branch whose remote tip is not in this repository, use its last fetched commit.
        fallback_refs = (self._fetched_refs.keys() & unresolved_refs) - self._outdated_refs
        return tips | {self._fetched_refs[ref] for ref in fallback_refs}

    @cached_property
    def _fetched_refs(self) -> Mapping[str, str]:
        """The last fetched commit of each branch, by its ref name on the remote."""
        branches = (ref for ref in self._history.branches.values() if ref.remote == self._name)
        return {f"refs/heads/{branch.name}": branch.commit for branch in branches}

    @cached_property
    def _outdated_refs(self) -> set[str]:
        fetched = self._fetched_refs
        return {ref for ref, old in self._old_ids.items() if fetched.get(ref, old) != old}

    @cached_property
    def _remote_refs(self) -> Mapping[str, str] | None:
        """The output of `ls-remote`, run with the push's configuration and credentials."""
        git = self._history.git
        result = processes.run_process(
            [git.executable, "ls-remote", "--heads", "--tags", "--", self._push.url],
            cwd=Path() if "GIT_DIR" in os.environ else git.root,  # GIT_DIR may be a relative path
            env={**os.environ, **_NO_PROMPTS},
            timeout=_LS_REMOTE_TIMEOUT,
            max_bytes=MAX_BYTES,
        )
        rows = (line.partition("\t") for line in decode_text(result.stdout).split("\n")[:-1])
        return None if result.status else {ref: tip for tip, _, ref in rows}

    def _filter_existing(self, ids: Iterable[str | None]) -> set[str]:
        if not (object_ids := {*filter(None, ids)}):
            return set()
        stdin = "".join(f"{object_id}\n" for object_id in object_ids).encode()
        output = self._history.git.read_output(
            "cat-file", "--batch-check=%(objectname)", stdin=stdin
        )
        return object_ids.intersection(decode_text(output).split("\n"))


def record_remote_urls(history: History) -> None:
    """`git remote set-url` keeps the old remote-tracking refs, so the hook must detect it."""
    store = HookStore(history.common_directory)
    for name, url_hash in _hash_remote_urls(history).items():
        if not store.read_url_hash(name):
            store.record_url_hash(name, url_hash)


def _hash_remote_urls(history: History) -> dict[str, str]:
    listing = decode_text(history.git.read_output("remote", "--verbose"))
    urls = re.findall(r"^(.+)\t(.*) \(fetch\)", listing, re.MULTILINE)
    return {name: _hash_url(url) for name, url in urls}


def _hash_url(url: str) -> str:
    """A repository's HTTPS and SSH URLs have the same hash."""
    normalized = re.sub(r"^(?:\w+://)?(?:[^@/]+@)?|(?:\.git)?/*$", "", url).replace(":", "/")
    return hashlib.sha256(normalized.encode(errors="replace")).hexdigest()  # may contain a token
