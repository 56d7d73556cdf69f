"""Reading the differences between two trees, and splitting or redacting patch output."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from devskills.text import compile_lazily, decode_paths, encode_path
from devskills.workspace.git.runner import DIFF_OPTIONS, Git

MAX_PATCH_BYTES = 64_000_000
# A larger file counts as binary, so that one data file cannot use all of `MAX_PATCH_BYTES`.
SKIP_BIG_FILES = ("-c", "core.bigFileThreshold=2m")

# A plumbing command, because `git diff` follows the user's display settings.
_DIFF = ("diff-tree", "-r", "-M", *DIFF_OPTIONS)
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
_SUBMODULE_MODE = "160000"
# Hunk lines always have a one-character prefix, so file content cannot match these headers.
_HUNKS = compile_lazily(
    rb"^--- (?P<old>.*)\n\+\+\+ (?P<new>.*)\n(?P<hunks>@@.*\n?(?:[-+ \\@].*\n?)*+)", re.MULTILINE
)
WITHHELD_MARKER = "[content withheld: this is a secret file]"


@dataclass(frozen=True)
class FileChange:
    path: str
    old_path: str
    status: str
    added: int
    deleted: int
    is_binary: bool
    is_submodule: bool
    blob: str


def list_changes(git: Git, start: str, end: str, directory: str = "") -> list[FileChange]:
    args = (*_DIFF, "--raw", "--numstat", "-z", start, end, *_build_pathspec(directory))
    fields = iter(decode_paths(git.read_output(*args)).split("\0")[:-1])
    entries, counts = [], []
    for field in fields:
        if field.startswith(":"):
            old_mode, mode, _, blob, status = field[1:].split()
            old_path = next(fields)
            path = next(fields) if status[0] == "R" else old_path
            entries.append((path, old_path, status[0], _SUBMODULE_MODE in (old_mode, mode), blob))
        else:
            added, deleted, path = field.split("\t", 2)
            if not path:  # the two names of a rename follow
                next(fields), next(fields)
            counts.append((added, deleted))
    return [
        FileChange(
            path=path,
            old_path=old_path,
            status=_STATUSES.get(status, "modified"),
            added=0 if added == "-" else int(added),
            deleted=0 if added == "-" else int(deleted),
            is_binary=added == "-",
            is_submodule=is_submodule,
            blob=blob,
        )
        for (path, old_path, status, is_submodule, blob), (added, deleted) in zip(
            entries, counts, strict=True
        )
    ]


def read_hunks(git: Git, start: str, end: str, directory: str = "") -> list[bytes]:
    """Return each file's hunks in the order of `list_changes`, up to `MAX_PATCH_BYTES` in total."""
    args = [*SKIP_BIG_FILES, *_DIFF, "--patch", start, end, *_build_pathspec(directory)]
    result = git.run_command(args, max_bytes=MAX_PATCH_BYTES)
    if result.status and not result.truncated:
        raise git.build_error("diff-tree", result)
    hunks: list[bytes] = []
    previous = None
    for header, text in split_file_sections(result.stdout):
        file_hunks = text[text.find(b"\n@@") + 1 :] if b"\n@@" in text else b""
        # A file that becomes a link is printed as a deletion and an addition.
        hunks.append(hunks.pop() + b"\n" + file_hunks if header == previous else file_hunks)
        previous = header
    return hunks[:-1] if result.truncated else hunks


def split_file_sections(patch: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the two names of each `diff --git` line, and the text of its section."""
    for section in (b"\n" + patch).split(b"\ndiff --git ")[1:]:
        header, _, text = section.partition(b"\n")
        yield header, b"\n" + text.rstrip(b"\n")


def read_attributes(git: Git, paths: Sequence[str], *names: str) -> dict[tuple[str, str], bool]:
    """Map (path, attribute) to its value, for each of `names` that `.gitattributes` specifies."""
    stdin = encode_path("".join(f"{path}\0" for path in paths))
    output = git.run_command(["check-attr", "-z", "--stdin", *names], stdin=stdin).stdout
    entries = re.findall(r"([^\0]*)\0([^\0]*)\0([^\0]*)\0", decode_paths(output))
    return {
        (path, name): value in ("set", "true")
        for path, name, value in entries
        if value != "unspecified"
    }


def _build_pathspec(directory: str) -> list[str]:
    return ["--", f":(literal){directory}"] if directory else []


def redact_secret_hunks(patch: bytes, is_secret: Callable[[str], bool]) -> bytes:
    """Replace the hunks of each file whose old or new path satisfies `is_secret`."""

    def replace_hunks(match: re.Match[bytes]) -> bytes:
        if not any(is_secret(_parse_path_label(match[side])) for side in ("old", "new")):
            return match[0]
        return patch[match.start() : match.start("hunks")] + WITHHELD_MARKER.encode() + b"\n"

    return _HUNKS.sub(replace_hunks, patch)


def iter_file_hunks(patch: bytes) -> Iterator[tuple[set[str], bytes]]:
    """Yield each file's hunks with its path, or with both paths of a rename."""
    for match in _HUNKS.finditer(patch):
        labels = (match[side] for side in ("old", "new") if match[side] != b"/dev/null")
        yield set(map(_parse_path_label, labels)), match["hunks"]


def _parse_path_label(label: bytes) -> str:
    label = label.removesuffix(b"\t")
    if label.startswith(b'"'):
        label = codecs.escape_decode(label[1:-1])[0]  # git quotes unusual names as C does
    return os.fsdecode(label).partition("/")[2]
