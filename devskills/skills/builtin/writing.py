"""The skill that writes a file."""

import contextlib
import difflib
import io
import os
import re
from bisect import bisect_left
from collections import Counter
from pathlib import Path

from pydantic import Field

from devskills.errors import DeniedError, InputError
from devskills.settings import get_user_settings_path
from devskills.settings.loading import REPOSITORY_FILE
from devskills.skills.definition import Effect, Schema, skill
from devskills.text import format_count
from devskills.workspace import files
from devskills.workspace.audit_log import get_log_directory
from devskills.workspace.masking import MASK
from devskills.workspace.root import Workspace

_MAX_BYTES = 1_000_000
_BOM = "\ufeff"
_NEWLINE = r"\r\n?|\n"
_HINT = "Tell the user what to change instead."


class WriteFileArgs(Schema):
    path: str = Field(description="Relative to the repository's root.")
    content: str = Field(max_length=_MAX_BYTES, repr=False, description="The new text.")
    old_text: str = Field(
        default="",
        max_length=_MAX_BYTES,
        repr=False,
        description="The part that `content` replaces: exact text that the file has once, without "
        "line numbers. Leave it out to write the whole file.",
    )


def _preview_write(workspace: Workspace, args: WriteFileArgs) -> str:
    path = workspace.paths.usable(args.path)
    name = workspace.paths.make_relative(path)
    _reject_protected_path(path, workspace)
    old = _read_current_text(path)
    if old and workspace.masker.mask_text(old) != old:
        if args.old_text:  # whether it matches would reveal the secret
            raise DeniedError(f"{name} contains a secret, so `old_text` is refused.", hint=_HINT)
        if args.content.count(MASK) > old.count(MASK):
            raise DeniedError(f"This would replace a secret in {name} with {MASK}.", hint=_HINT)
    new = _build_new_text(old or "", args)
    before, after = (list(io.StringIO(text, newline="\n")) for text in (old or "", new))
    lines = difflib.unified_diff(before, after, "/dev/null" if old is None else name, name)
    diff = "".join(line if line.endswith("\n") else f"{line}\n\\ No line end\n" for line in lines)
    return diff or f"{name}: {'a new, empty file' if old is None else 'the same text'}\n"


def _reject_protected_path(path: Path, workspace: Workspace) -> None:
    """The root may be the home directory, and a model must not extend its own permissions."""
    protected_paths = [get_user_settings_path().parent, get_log_directory()]
    if (settings_path := workspace.root / REPOSITORY_FILE).exists():  # a new one can only restrict
        protected_paths.append(settings_path)
    lowercase = Path(str(path).lower())
    if any(lowercase.is_relative_to(os.path.realpath(item).lower()) for item in protected_paths):
        name = workspace.paths.make_relative(path)
        raise DeniedError(f"{name} contains devskills' own settings, skills or log.", hint=_HINT)


def _read_current_text(path: Path) -> str | None:
    """Decode strictly, so that the preview shows the whole change."""
    if not path.exists():
        return None
    with files.open_regular_file(path) as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) <= _MAX_BYTES and b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode()
    message = f"{path.name} is not UTF-8 text of up to 1 MB, so it is not replaced."
    raise InputError(message, hint=_HINT)


def _build_new_text(old: str, args: WriteFileArgs) -> str:
    """Preserve the line endings and byte-order mark of `old`, which the model never sees."""
    newline_counts = Counter(re.findall(_NEWLINE, old))
    newline = max(("\n", "\r\n", "\r"), key=newline_counts.__getitem__)
    content = args.content if "\r" in args.content else args.content.replace("\n", newline)
    if not args.old_text:
        return _BOM + content.removeprefix(_BOM) if old.startswith(_BOM) else content
    if len(spans := _find_spans(old, args.old_text)) != 1:
        raise InputError(
            f"{args.path} has `old_text` {len(spans):,} times.",
            hint="Copy it exactly, with enough lines to make it unique.",
        )
    [(start, end)] = spans
    return old[:start] + content + old[end:]


def _find_spans(text: str, part: str) -> list[tuple[int, int]]:
    """Return where `part` occurs in `text`. Any line ending matches any other."""
    crlf_offsets = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    text, part = (re.sub(_NEWLINE, "\n", string) for string in (text, part))
    return [
        (start + bisect_left(crlf_offsets, start), end + bisect_left(crlf_offsets, end))
        for start, end in map(re.Match.span, re.finditer(re.escape(part), text))
    ]


@skill(Effect.WRITE, preview=_preview_write)
def write_file(workspace: Workspace, args: WriteFileArgs) -> str:
    """Create a text file in the repository, or replace one part or all of one. The user sees the
    exact change and must agree to it. Use it only when asked to change something, and read an
    existing file first. Secret files and git's own files cannot be written.
    """
    path = workspace.paths.usable(args.path)
    data = _build_new_text(_read_current_text(path) or "", args).encode()
    files.write_atomically(path, data)
    return f"Wrote {format_count(len(data), 'byte')} to {workspace.paths.make_relative(path)}."
