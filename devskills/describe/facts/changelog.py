"""Extraction of the changelog entries and changesets that a branch adds."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from devskills.describe.facts.change import ChangedFile
from devskills.text import clean_text, collapse_whitespace, compile_lazily

_CHANGELOG = compile_lazily(
    r"(?:^|/)(?:(?:change(?:log|s)|history|news|release[_-]notes)(?:\.(?:md|rst|txt))?"
    r"|(?:\.changeset|changelog\.d|newsfragments)/(?!readme)[^/]+(?<!\.json))$",
    re.IGNORECASE,
)
_FRONT_MATTER = compile_lazily(r"\A---\n.*?\n---\n", re.DOTALL)
_MAJOR = compile_lazily(r"""^[^#\n]+: *["']?major["']? *$""", re.MULTILINE)
_HEADING = compile_lazily(r"^(?:#+ .*|.+\n[-=~^]{3,}|\[.+\]: \S+|Unreleased)$", re.MULTILINE)
_ROLE = compile_lazily(r"[:{](?:issue|pr)[:}]`(\d+)`|[:{][a-z:]{2,12}[:}](?=`)")
_BULLET = compile_lazily(r"^[-*] +", re.MULTILINE)
_MAX_LINES = 20


def is_changelog(file: ChangedFile) -> bool:
    return bool(file.added and _CHANGELOG.search(file.path))


def iter_major_changesets(files: Sequence[ChangedFile]) -> Iterator[tuple[str, str]]:
    """Yield (path, unmasked first paragraph) for each added changeset with a major bump."""
    for file in files:
        if file.status == "added" and ".changeset/" in file.path and is_changelog(file):
            front_matter = _FRONT_MATTER.match(clean_text(file.added_text) + "\n")
            if front_matter and _MAJOR.search(front_matter[0]):
                paragraph = front_matter.string[front_matter.end() :].strip().partition("\n\n")[0]
                summary = collapse_whitespace(paragraph) or "A changeset asks for a major release"
                yield file.path, summary


def extract_changelog_entry(files: Sequence[ChangedFile]) -> str:
    """Return the unmasked entry, or "" if the edit looks like a release or a rewrite."""
    changelogs = [file for file in files if is_changelog(file)]
    if len(changelogs) != 1 or changelogs[0].added > _MAX_LINES or changelogs[0].deleted:
        return ""
    text = _HEADING.sub("", _FRONT_MATTER.sub("", changelogs[0].added_text))
    text = _ROLE.sub(lambda role: f"#{role[1]}" if role[1] else "", textwrap.dedent(text)).strip()
    return _BULLET.sub("", text) if len(_BULLET.findall(text)) == 1 else text
