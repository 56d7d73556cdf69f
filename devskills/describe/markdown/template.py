"""Pull request templates, and the division of a body into template text and sections."""

import re
from collections.abc import Sequence
from typing import NamedTuple
lazy import difflib

from devskills.describe.markdown.sections import FOOTER_SECTIONS, HEADINGS, NOTE_SECTION, Section
from devskills.describe.markdown.triggers import escape_markers
from devskills.errors import InputError
from devskills.git_paths import get_basename
from devskills.text import clean_text, compile_lazily, decode_text, truncate_text
from devskills.workspace.git.objects import Snapshot

_MAX_TEMPLATE_BYTES = 30_000
_MAX_BODY_BYTES = 62_000  # GitHub's limit is 65,536 characters, including the markers
_TEMPLATE_NAME = r"pull[_-]request[_-]template"
_TEMPLATE_PATHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        *(rf"{prefix}{_TEMPLATE_NAME}(?:\.\w+)?" for prefix in (r"\.github/", "", "docs/")),
        r"\.gitlab/merge_request_templates/default\.md",
        rf"(?:\.github/|docs/)?{_TEMPLATE_NAME}/(?:default|{_TEMPLATE_NAME})\.md",
        rf"(?:(?:\.github/|docs/)?{_TEMPLATE_NAME}|\.gitlab/merge_request_templates)/[^/]+\.md",
    )
]
_HEADING_OR_HIDDEN = compile_lazily(
    r"""(?s:<!--.*?(?:-->|\Z))|^(?s:```.*?(?:^```|\Z))
    |^(?P<heading>\ {0,3}\#{1,6}\ .+|\*\*[^*\n]+\*\*:?\ *|[^\s<-].*\n[=-]{3,}\ *)$""",
    re.VERBOSE | re.MULTILINE,
)
_TEMPLATE_INSTRUCTIONS = compile_lazily(
    r"(?:\s*<!--(?s:.*?)-->|\s*^([_*])[^\s*_].*\1 *$)*", re.MULTILINE
)
# A heading gets the first topic that it matches. Headings with the topic "" are not filled.
_TOPICS = {
    "": r"check ?list|types? of|kind of|change type|screenshot|before (?:you|submit)|changelog"
    r"|release note|(?:current|old|previous) behaviou?r|author should|requirements"
    r"|documentation|licen[sc]e|agreement|\b(?:ai|llm)\b",
    "breaking": r"breaking|compatib",
    "testing": r"\btest|verif|validat|\bqa\b|prueba|テスト|测试",
    "links": r"(?:related|linked|relevant|which) (?:\w+ )?(?:issue|ticket)|^\W*(?:issue|ticket|jira"
    r"|references|related|fixes|closes)",
    "review": r"review|\bnotes?\b|additional|other info|anything else",
    "impact": r"impact|risk|deploy|rollout|migration",
    "changes": r"change[sd]?\b|\bwhat\b|\bhow\b|solution|approach|implementation|new behaviou?r"
    r"|änderung|cambios|変更|变更",
    "summary": r"summary|descri|\bwhy\b|motivation|context|purpose|overview|background|problem"
    r"|rationale|goal|beschreibung|resumen|概要|描述",
}
_DESCRIPTION = compile_lazily(r"(?i)summary|descri|overview|beschreibung|resumen|概要|描述")


class BodyPart(NamedTuple):
    text: str
    name: str = ""
    """The section's name, or empty for template text."""
    is_edited: bool = False


def find_template(base: Snapshot, template_name: str | None) -> str:
    """Read the template from `base`, so that a branch cannot inject quick actions through one."""
    candidates = [path for path in base.files if "template" in path.lower()]
    if template_name == "none":
        return ""
    if template_name:
        if (path := template_name.removeprefix("./")) in base.files:
            return _read_template(base, path)
        for path in candidates:
            if template_name in (get_basename(path), path):
                return _read_template(base, path)
        raise InputError(
            f"The template `{template_name}` is not on the base branch.",
            hint="Pass its path relative to the repository root, or `none`.",
        )
    for pattern in _TEMPLATE_PATHS:
        # If several match, the user must select one with --template.
        if len(matches := [path for path in candidates if pattern.fullmatch(path)]) == 1:
            return _read_template(base, matches[0])
    return ""


def fill_template(sections: Sequence[Section], template: str) -> list[BodyPart]:
    sections = _truncate_sections(sections, _MAX_BODY_BYTES - len(template.encode()))
    topic_offsets = _find_topic_offsets(template)
    parts_by_offset: dict[int, list[BodyPart]] = {}
    for section in sections:
        topics = _list_preferred_topics(section.name)
        topic = next((name for name in topics if name in topic_offsets), None)
        if section.name in FOOTER_SECTIONS and topic != section.name:
            offset, text = len(template), section.text
        elif topic is None:
            offset, text = 0, section.markdown
        else:
            offset = topic_offsets[topic]
            text = _add_label(section, topic, parts_by_offset.get(offset, ()))
        parts_by_offset.setdefault(offset, []).append(BodyPart(text, section.name))
    parts, start = [], 0
    for offset in sorted({*parts_by_offset, len(template)}):
        parts += [BodyPart(template[start:offset].strip("\n")), *parts_by_offset.get(offset, ())]
        start = offset
    return [part for part in parts if part.text.strip()]


def _add_label(section: Section, topic: str, preceding_parts: Sequence[BodyPart]) -> str:
    """Prefix a bold heading if `section` would otherwise read as part of another topic."""
    if topic == section.name:
        follows_breaks = any(part.name == "breaking" for part in preceding_parts)
        needs_label = follows_breaks and topic != "breaking"
    else:
        needs_label = bool(preceding_parts) or section.name == "breaking"
    label = f"**{section.heading}**\n\n" if needs_label and section.heading else ""
    return label + section.text


def _list_preferred_topics(name: str) -> tuple[str, ...]:
    if name in (NOTE_SECTION, "summary"):
        return ("summary", "changes")
    return (name, "changes", "summary") if name in HEADINGS else (name,)


def _find_topic_offsets(template: str) -> dict[str, int]:
    """Map each topic to the offset in `template` after its heading and instructions."""
    topic_offsets: dict[str, int] = {}
    for match in _HEADING_OR_HIDDEN.finditer(template):
        heading = (match["heading"] or "").lower()
        topic = next((name for name, pattern in _TOPICS.items() if re.search(pattern, heading)), "")
        comments = _TEMPLATE_INSTRUCTIONS.match(template, match.end())
        offset = comments.end() if comments else match.end()
        if topic in ("changes", "summary") and _DESCRIPTION.search(heading):
            topic = "description" if "description" not in topic_offsets else topic
        if topic:
            topic_offsets.setdefault(topic, offset)
    if "description" in topic_offsets:  # it receives the topics that have no other heading
        topic_offsets.setdefault("changes", topic_offsets["description"])
        topic_offsets.setdefault("summary", topic_offsets["description"])
    return topic_offsets


def _truncate_sections(sections: Sequence[Section], max_bytes: int) -> Sequence[Section]:
    if sum(len(section.markdown.encode()) + 2 for section in sections) <= max_bytes:
        return sections
    size_limit = max_bytes // len(sections) - 100
    return [section._replace(text=truncate_text(section.text, size_limit)) for section in sections]


def _read_template(base: Snapshot, path: str) -> str:
    lines = decode_text(base.read_file(path) or b"").splitlines()
    text = clean_text("\n".join(line if line.strip() else "" for line in lines))
    if len(text.encode()) > _MAX_TEMPLATE_BYTES:
        message = f"The template {path} is larger than 30 kB."
        raise InputError(message, hint="Pass `--template none`.")
    # An unclosed comment would hide the text after the template.
    terminator = " -->" if text.rfind("<!--") > text.rfind("-->") else ""
    return escape_markers(text.strip() + terminator)


def split_edited_body(parts: Sequence[BodyPart], body: str) -> list[BodyPart]:
    """Assign each paragraph of `body` to one of `parts`. An insertion joins the preceding part."""
    old = [
        (index, text) for index, part in enumerate(parts) for text in _split_paragraphs(part.text)
    ]
    new = _split_paragraphs(escape_markers(body))
    matcher = difflib.SequenceMatcher(None, [text for _, text in old], new, autojunk=False)
    texts = [""] * len(parts)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        first = max(start - 1, 0) if tag == "insert" else start
        indexes = [index for index, _ in old[first : max(end, first + 1)]]
        if len(indexes) != new_end - new_start:  # prefer a section to template text
            preferred = min(indexes, key=lambda index: not parts[index].name)
            indexes = [preferred] * (new_end - new_start)
        for index, paragraph in zip(indexes, new[new_start:new_end], strict=True):
            texts[index] += paragraph
    return [
        BodyPart(text.strip("\n"), part.name, part.is_edited or text.split() != part.text.split())
        for part, text in zip(parts, texts, strict=True)
        if text.strip()
    ]


def _split_paragraphs(text: str) -> list[str]:
    return [f"{paragraph}\n\n" for paragraph in text.strip("\n").split("\n\n")]
