"""Versions, release tags, and the package and revision range of a release."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal, Self

from devskills.errors import InputError
from devskills.git_paths import get_basename
from devskills.reports.markdown import format_code_list
from devskills.text import compile_lazily, decode_text
from devskills.workspace.git.history import History
from devskills.workspace.root import Workspace

Bump = Literal["major", "minor", "patch", "none"]

_MAX_LATER_TAGS = 5
_TAG_PREFIX = compile_lazily(r"(.*?)(?:(?<![a-z])v)?\d+\.\d")
# Accepts SemVer, and PEP 440 forms such as `1.2`, `2.0rc1` and `1.0.post1`.
_VERSION = compile_lazily(
    r"v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(?:\.post\d+|(-[\w.-]+|\.?[a-z][\w.]*))?(?:\+[\w.-]+)?"
)


@dataclass(frozen=True)
class Version:
    major: int
    minor: int
    patch: int
    prerelease: str = ""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (match := _VERSION.fullmatch(text)):
            return None
        return cls(int(match[1]), int(match[2]), int(match[3] or 0), match[4] or "")

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{self.prerelease}"

    @property
    def sort_key(self) -> tuple[object, ...]:
        parts = [
            part.zfill(12) if part.isdigit() else part
            for part in re.findall(r"\d+|[a-z]+", self.prerelease)
        ]
        return self.major, self.minor, self.patch, not self.prerelease, parts

    def apply_bump(self, bump: Bump) -> Version:
        """Before 1.0.0, a major `bump` increments the minor number."""
        if bump == "none":
            return self
        if bump == "major" and self.major:
            return Version(self.major + 1, 0, 0)
        if bump in ("major", "minor"):
            return Version(self.major, self.minor + 1, 0)
        return Version(self.major, self.minor, self.patch + 1)

    def strip_prerelease(self) -> Version:
        return replace(self, prerelease="")


@dataclass(frozen=True)
class Tag:
    name: str
    prefix: str
    """The text before the first digit of the version."""
    version: Version


def select_release_tags(names: Sequence[str], directory: str, tag_prefix: str | None) -> list[Tag]:
    """Return the release tags in `names` of the package at `directory`, sorted by version."""
    prefix_groups = [["", "release-"]]
    if tag_prefix is not None:
        prefix_groups = [[tag_prefix]]
    elif directory:
        package = PurePosixPath(directory).name
        scoped = {name.rpartition("@")[0] + "@" for name in names if f"/{package}@" in name}
        unscoped = (package + separator for separator in "@-/_")
        prefix_groups.insert(0, [directory, *unscoped, *sorted(scoped)])
    for prefixes in prefix_groups:
        tags = [tag for name in names for prefix in prefixes if (tag := _parse_tag(name, prefix))]
        if tags:
            return sorted(tags, key=lambda tag: tag.version.sort_key)
    if tag_prefix is None and not directory and (prefixes := _list_prefixes(names)):
        # Returning [] would report a first release.
        raise InputError(
            f"No tag is a plain version, but some start with {format_code_list(prefixes, 3)}.",
            hint="Pass a package's directory with --path, or choose a prefix with --tag-prefix.",
        )
    return []


def _list_prefixes(names: Sequence[str]) -> list[str]:
    """Return the version prefixes of the tags `names`, most frequent first."""
    counts = Counter(match[1] for name in names if (match := _TAG_PREFIX.match(name)))
    return [prefix for prefix, _ in counts.most_common()]


def infer_tag_prefix(history: History, names: Sequence[str], end: str) -> str | None:
    """Return the prefix that all tags share (`jq-` in `jq-1.7`), unless it names a directory."""
    prefixes = _list_prefixes(names)
    if len(prefixes) != 1 or not prefixes[0].endswith(("-", "_")):
        return None
    directories = history.git.read_output("ls-tree", "-r", "-d", "-z", "--name-only", end)
    packages = {get_basename(directory) for directory in decode_text(directories).split("\0")}
    return None if prefixes[0][:-1] in packages else prefixes[0]


def _parse_tag(name: str, prefix: str) -> Tag | None:
    rest = name.removeprefix(prefix)
    version = Version.parse(rest) if name.startswith(prefix) else None
    return Tag(name, f"{prefix}v" if rest.startswith("v") else prefix, version) if version else None


@dataclass(frozen=True)
class ReleaseScope:
    directory: str
    """With a trailing slash, or empty for the whole repository."""
    start_name: str | None
    """None before the first release."""
    start: str | None
    end: str
    previous_tag: Tag | None
    """The latest release that is not a pre-release."""
    prerelease_tag: Tag | None
    """A pre-release after `previous_tag`."""
    end_tag: Tag | None
    """Set if `until` is a release tag."""


def find_release_scope(
    workspace: Workspace,
    history: History,
    *,
    since: str | None,
    until: str,
    path: str | None,
    tag_prefix: str | None,
) -> ReleaseScope:
    end = history.require_commit(until)
    directory = _resolve_package_directory(workspace, history, path, end)
    reachable = history.list_tags(merged_into=end)
    if tag_prefix is None and not directory:
        tag_prefix = infer_tag_prefix(history, reachable, end)
    tags = select_release_tags(reachable, directory, tag_prefix)
    if all(tag.name != until for tag in tags):
        all_tags = select_release_tags(history.list_tags(), directory, tag_prefix)
        later_tags = [
            tag for tag in all_tags if not tags or tag.version.sort_key > tags[-1].version.sort_key
        ]
        tags += _find_back_merged_tags(history, end, later_tags)
    end_tag = next((tag for tag in tags if tag.name == until), None)
    if end_tag:
        tags = [tag for tag in tags if tag.version.sort_key < end_tag.version.sort_key]
    final_tags = [tag for tag in tags if not tag.version.prerelease]
    previous_tag = final_tags[-1] if final_tags else None
    prerelease_tag = tags[-1] if tags and tags[-1].version.prerelease else None
    if since:
        start = history.require_commit(since)
        earlier_names = {*history.list_tags(merged_into=start)}
        earlier_tags = [tag for tag in final_tags if tag.name in earlier_names]
        previous_tag = earlier_tags[-1] if earlier_tags else None
    elif previous_tag:
        since, start = previous_tag.name, history.require_commit(f"refs/tags/{previous_tag.name}")
    elif history.is_shallow:
        raise history.build_shallow_clone_error("This shallow clone has no release tag.")
    else:
        start = None
    if start and not (start := history.find_merge_base(start, end)):
        if history.is_shallow:
            message = f"The merge base of {until} and {since} is not in this shallow clone."
            raise history.build_shallow_clone_error(message)
        raise InputError(f"{until} shares no history with {since}.", hint="Check --from and --to.")
    return ReleaseScope(directory, since, start, end, previous_tag, prerelease_tag, end_tag)


def _find_back_merged_tags(history: History, end: str, later_tags: Sequence[Tag]) -> list[Tag]:
    """Return the newest tag that adds only merge commits to `end`, as git-flow creates them."""
    for tag in reversed(later_tags[-_MAX_LATER_TAGS:]):
        if not history.count_commits(end, f"refs/tags/{tag.name}", "--no-merges"):
            return [tag]
    return []


def _resolve_package_directory(
    workspace: Workspace, history: History, path: str | None, end: str
) -> str:
    absolute_path = workspace.paths.inside(path or ".")
    directory = workspace.paths.make_relative(absolute_path).replace(os.sep, "/")
    if directory == ".":
        return ""
    if history.git.run_command(["cat-file", "-e", f"{end}:{directory}/"]).status:
        raise InputError(
            f"There is no directory `{path}` at that commit.",
            hint="Pass --path relative to the repository root.",
        )
    return f"{directory}/"
