"""Updating a pull request's text while preserving manual edits.

Each generated section is enclosed in two HTML comments, with a digest of its text. A section whose
digest does not match was edited on the hosting service, and one marked `edited` was edited with
--edit. Neither is replaced by generated text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from devskills.describe.description import Description
from devskills.describe.markdown.sections import FOOTER_SECTIONS, NOTE_SECTION
from devskills.describe.markdown.template import BodyPart
from devskills.describe.store import compute_digest
from devskills.text import compile_lazily

_BLOCK = compile_lazily(
    r"^<!-- devskills:begin (?P<name>\w+) (?P<digest>\w+)(?P<edited> edited)? -->\r?$"
    r"(?P<text>(?:(?!<!-- devskills:).)*)^<!-- devskills:end (?P=name) -->",
    re.MULTILINE | re.DOTALL,
)
_STATE = compile_lazily(
    r"^<!-- devskills:state title=(?P<title>\w+) by=(?P<by>\w+) sections=(?P<sections>[\w,]*) -->",
    re.MULTILINE,
)


@dataclass(frozen=True)
class RequestText:
    title: str
    body: str
    preserved: Sequence[str] = ()
    """The names of the manually edited or deleted parts that were left unchanged."""


def strip_markers(body: str) -> str:
    return re.sub(r"^<!-- devskills:.*-->\s*", "", body, flags=re.MULTILINE).replace("\r\n", "\n")


def is_model_written(body: str) -> bool:
    return any(state["by"] == "model" for state in _STATE.finditer(body))


def build_initial_text(description: Description) -> RequestText:
    state = _render_state(description, is_generated_title=True)
    parts = (_render_block(part) if part.name else part.text for part in description.parts)
    return RequestText(description.title, "\n\n".join([state, *parts]))


def build_updated_text(
    description: Description, title: str, body: str, *, overwrite: bool
) -> RequestText:
    state = _STATE.search(body)
    published_names = set(state["sections"].split(",")) - {""} if state and not overwrite else set()
    prefix = "Draft: " if title.startswith("Draft: ") else ""
    is_generated_title = state and state["title"] == _hash_text(title.removeprefix(prefix))
    replaces_title = is_generated_title or overwrite or description.has_user_title
    preserved = [] if replaces_title or title == prefix + description.title else ["title"]
    marker = _render_state(description, is_generated_title=not preserved)
    if _is_unedited(body, published_names, description):
        body = build_initial_text(description).body
    else:
        body = _merge_body(description, body, published_names, overwrite, preserved)
    body = _STATE.sub(marker, body, count=1) if _STATE.search(body) else f"{body}\n\n{marker}"
    return RequestText(prefix + description.title if replaces_title else title, body, preserved)


def _is_unedited(body: str, published_names: set[str], description: Description) -> bool:
    """Return whether `body` contains only generated text and the blank template."""
    blocks = list(_BLOCK.finditer(body))
    remainder = _STATE.sub("", _BLOCK.sub("", body)).split()
    return (
        published_names <= {block["name"] for block in blocks}
        and not any(_is_user_edited(block, None) for block in blocks)
        and remainder in ([], description.template.split())
    )


def _merge_body(
    description: Description,
    body: str,
    published_names: set[str],
    overwrite: bool,
    preserved: list[str],
) -> str:
    new_parts = {part.name: part for part in description.parts if part.name}
    titled_parts = {
        section.name: part if part.is_edited else BodyPart(section.markdown, section.name)
        for section in description.sections
        if (part := new_parts.get(section.name))
    }

    def update_block(block: re.Match[str]) -> str:
        name = block["name"]
        if _is_user_edited(block, new_parts.get(name)) and not overwrite:
            preserved.append(name)
            return block[0]
        if name not in new_parts:
            return ""
        has_heading = block["text"].lstrip().startswith("## ")
        return _render_block(titled_parts[name] if has_heading else new_parts[name])

    present_names = {block["name"] for block in _BLOCK.finditer(body)}
    body = _BLOCK.sub(update_block, body)
    for name, part in new_parts.items():
        if name in published_names - present_names and not (part.is_edited or name == NOTE_SECTION):
            preserved.append(name)  # it was deleted manually
        elif name not in present_names:
            body = _insert_block(body, titled_parts[name], list(new_parts))
    edited_texts = (part.text for part in description.parts if part.is_edited and not part.name)
    if any(" ".join(text.split()) not in " ".join(body.split()) for text in edited_texts):
        preserved.append("template")
    return body


def _is_user_edited(block: re.Match[str], new_part: BodyPart | None) -> bool:
    """Text from --edit or --note is replaced only by newer text from the same option."""
    if _hash_text(block["text"]) != block["digest"]:
        return True
    if block["edited"]:
        return not (new_part and new_part.is_edited)
    return block["name"] == NOTE_SECTION and not new_part


def _insert_block(body: str, part: BodyPart, order: list[str]) -> str:
    index, is_footer = order.index(part.name), part.name in FOOTER_SECTIONS
    blocks = {block["name"]: block for block in _BLOCK.finditer(body)}
    previous_block = next(filter(None, map(blocks.get, reversed(order[:index]))), None)
    next_block = next(filter(None, map(blocks.get, order[index + 1 :])), None)
    if next_block and (not previous_block or is_footer):
        return f"{body[: next_block.start()]}{_render_block(part)}\n\n{body[next_block.start() :]}"
    position = previous_block.end() if previous_block and not is_footer else len(body)
    return f"{body[:position]}\n\n{_render_block(part)}{body[position:]}"


def _render_block(part: BodyPart) -> str:
    flag = " edited" if part.is_edited else ""
    begin = f"<!-- devskills:begin {part.name} {_hash_text(part.text)}{flag} -->"
    return f"{begin}\n\n{part.text}\n\n<!-- devskills:end {part.name} -->"


def _render_state(description: Description, *, is_generated_title: bool) -> str:
    may_replace_title = is_generated_title and not description.has_user_title
    title = _hash_text(description.title) if may_replace_title else "none"
    author = "model" if description.is_model_written else "code"
    names = ",".join(section.name for section in description.sections)
    return f"<!-- devskills:state title={title} by={author} sections={names} -->"


def _hash_text(text: str) -> str:
    """Whitespace is ignored, because saving in a browser converts line endings to CRLF."""
    return compute_digest(*text.split())[:8]
