"""Detection of commits that the base contains under other ids: squashed, rebased or picked.

Patches are compared as net diffs, which are independent of line numbers and context. The net
diffs of several commits add up to the net diff of their squash.
"""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from devskills.describe.file_kinds import FileKind, classify_file
from devskills.text import compile_lazily, decode_text
from devskills.workspace.git.diffs import MAX_PATCH_BYTES, SKIP_BIG_FILES, split_file_sections
from devskills.workspace.git.history import Commit
from devskills.workspace.git.runner import DIFF_OPTIONS, Git

_MAX_PATHSPECS = 500
_MAX_COMMITS = 500
_MIN_SIGNIFICANT_LINES = 3
_SIGNIFICANT_TEXT = compile_lazily(rb"[\w\x80-\xff]{3}")
_BLOBS = compile_lazily(rb"^index (\w+)\.\.(\w+)", re.MULTILINE)
_MODES = compile_lazily(rb"^old mode (\d+)\nnew mode (\d+)", re.MULTILINE)

NetDiff = Counter[tuple[bytes, bytes]]
"""Additions minus deletions, by (path, line)."""


class Patch(NamedTuple):
    id: str
    author: str
    message: str
    net_diff: NetDiff


def read_patches(git: Git, revisions: Sequence[str], paths: Sequence[str]) -> list[Patch]:
    """Return the patches of `revisions`, oldest first."""
    args = [
        *(*SKIP_BIG_FILES, "--literal-pathspecs", "log", "--reverse", "--no-merges", "--no-notes"),
        *("--patch", "--unified=0", "--no-renames", "--full-index", *DIFF_OPTIONS),
        *("--format=%x00%x00%H%n%ae%n%B%x00", *revisions, "--", *paths),
    ]
    result = git.run_command(args, max_bytes=MAX_PATCH_BYTES)
    if result.status and not result.truncated:
        raise git.build_error("log", result)
    patches = []
    for record in (b"\n" + result.stdout).split(b"\n\0\0")[1:]:
        metadata, _, patch = record.partition(b"\0")
        commit, author, message, *_ = (*decode_text(metadata).split("\n", 2), "", "")
        patches.append(Patch(commit, author, message, _parse_net_diff(patch)))
    return patches


def sum_net_diffs(net_diffs: Iterable[NetDiff]) -> NetDiff:
    total: NetDiff = Counter()
    for net_diff in net_diffs:
        total.update(net_diff)
    return Counter({line: count for line, count in total.items() if count})


def compute_distances(steps: Iterable[NetDiff], target: NetDiff) -> list[int]:
    """Return the L1 distance to `target` after each step, relative to the initial distance."""
    remaining, distances = Counter(target), [0]
    for step in steps:
        delta = sum(abs(remaining[key] - step[key]) - abs(remaining[key]) for key in step)
        remaining.subtract(step)
        distances.append(distances[-1] + delta)
    return distances


def _parse_net_diff(patch: bytes) -> NetDiff:
    net_diff: NetDiff = Counter()
    for file, text in split_file_sections(patch):
        header, _, hunks = text.partition(b"\n@@")
        # A mode, and the content of a binary or empty file, each count as one line.
        for pair in (_MODES.search(header), None if hunks else _BLOBS.search(header)):
            if pair:
                net_diff.update({(file, pair[1]): -1, (file, pair[2]): 1})
        for line in hunks.split(b"\n"):
            if line.startswith((b"+", b"-")):
                net_diff[file, line[1:]] += 1 if line.startswith(b"+") else -1
    return sum_net_diffs([net_diff])


def find_merged_commits(git: Git, commits: Sequence[Commit], base: str) -> Mapping[str, str]:
    """Map the id of each merged commit in `commits` to the commit of `base` that contains it."""
    commits = [commit for commit in commits if len(commit.parents) == 1][:_MAX_COMMITS]
    paths = {path for commit in commits for path in commit.paths}
    if not paths or (start := commits[0].parents[0]) == base:
        return {}
    pathspecs = sorted(paths) if len(paths) <= _MAX_PATHSPECS else []
    all_base_patches = read_patches(git, [base, f"^{start}"], pathspecs)
    if not (base_patches := [patch for patch in all_base_patches if patch.net_diff]):
        return {}
    commit_ids = [commit.id for commit in commits]
    patches = {patch.id: patch for patch in read_patches(git, ["--no-walk", *commit_ids], [])}
    unmerged = [patches[commit_id] for commit_id in commit_ids if commit_id in patches]
    lines = {line for patch in unmerged for line in patch.net_diff}
    merged: dict[str, str] = {}
    for index, base_patch in enumerate(base_patches):
        if lines.isdisjoint(base_patch.net_diff):
            continue
        contained = _find_contained_patches(base_patch, unmerged)
        if contained and not _is_reverted(base_patch.net_diff, base_patches[index + 1 :]):
            merged |= {patch.id: base_patch.id for patch in contained}
            unmerged = [patch for patch in unmerged if patch.id not in merged]
    return merged


def _find_contained_patches(base_patch: Patch, patches: Sequence[Patch]) -> Sequence[Patch]:
    """Return the consecutive `patches` that `base_patch` is a copy or a squash of."""
    target = base_patch.net_diff
    for patch in patches:
        if patch.net_diff == target:
            return [patch]
    # Take the closest slice, not the longest: the next commit may delete a line of the parent's.
    forward = compute_distances((patch.net_diff for patch in patches), target)
    reductions = list(map(operator.sub, accumulate(forward, max), forward, strict=True))
    end = reductions.index(max(reductions))
    backward = compute_distances((patch.net_diff for patch in reversed(patches[:end])), target)
    start = end - backward.index(min(backward))
    subjects = {_normalize_subject(line) for line in base_patch.message.split("\n")}
    while 0 < start < end and _normalize_subject(patches[start - 1].message) in subjects:
        start -= 1
    candidates = patches[start:end]
    # Lines may have changed in review. Matching subjects or authors lower the threshold.
    if all(_normalize_subject(patch.message) in subjects for patch in candidates):
        min_ratio, min_count = 0.5, 1
    else:
        is_same_author = any(patch.author == base_patch.author for patch in candidates)
        min_ratio, min_count = (0.75 if is_same_author else 0.95), _MIN_SIGNIFICANT_LINES
    net_diff = sum_net_diffs(patch.net_diff for patch in candidates)
    lines = list(_iter_significant_lines(net_diff))
    match_count = sum(net_diff[line] * target[line] > 0 for line in lines)
    is_match = net_diff == target or match_count >= max(min_count, min_ratio * len(lines))
    return candidates if is_match else ()


def _is_reverted(net_diff: NetDiff, later_patches: Sequence[Patch]) -> bool:
    """Return whether one of `later_patches` inverts `net_diff`, or their sum restores its files."""
    net_diffs = [patch.net_diff for patch in later_patches]
    if any(all(other[line] == -count for line, count in net_diff.items()) for other in net_diffs):
        return True
    files = {file for file, _ in net_diff}
    return files.isdisjoint(file for file, _ in sum_net_diffs([net_diff, *net_diffs]))


def _iter_significant_lines(net_diff: NetDiff) -> Iterator[tuple[bytes, bytes]]:
    """Skip blank lines, punctuation, and lock files, which are often regenerated on merge."""
    files = {file for file, _ in net_diff}
    locks = {file for file in files if classify_file(decode_text(file).strip('"')) is FileKind.LOCK}
    return (line for line in net_diff if line[0] not in locks and _SIGNIFICANT_TEXT.search(line[1]))


def _normalize_subject(message: str) -> str:
    """Strip the bullet and the pull request number that a squash commit's message adds."""
    line = message.partition("\n")[0].strip().removeprefix("* ")
    return re.sub(r" \(#\d+\)$", "", line)
