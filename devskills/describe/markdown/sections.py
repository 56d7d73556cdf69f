"""Assembly of a description's sections from the facts and the model's output."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.change import ChangeSet
from devskills.describe.facts.messages import CommitMessage
from devskills.describe.markdown import fact_lines
from devskills.describe.markdown.changes import (
    MAX_INLINE_FILES,
    format_changes,
    format_commit,
    format_files,
)
from devskills.describe.markdown.title import count_unrelated_changes, find_primary_message
from devskills.describe.markdown.triggers import escape_triggers
from devskills.reports.markdown import escape_inline, format_bullets, format_prose, format_sentence
from devskills.text import collapse_whitespace, format_count, truncate_text

HEADINGS = {
    "summary": "Why",
    "breaking": "Breaking changes",
    "changes": "What changed",
    "impact": "Impact",
    "review": "Review notes",
    "testing": "How to test",
}
NOTE_SECTION = "note"
FOOTER_SECTIONS = ("links", "footer")
_MAX_SUMMARY_BYTES = 3000
_MAX_NOTE_BYTES = 10_000
_MAX_BREAKS = 30
_MAX_LINES = 20
_MAX_LINKS = 50
_MAX_LINES_WITHOUT_HEADINGS = 7


class Section(NamedTuple):
    name: str
    heading: str
    """Empty if the section is rendered without a heading."""
    text: str

    @property
    def markdown(self) -> str:
        return f"## {self.heading}\n\n{self.text}" if self.heading else self.text


class ModelSections(NamedTuple):
    """The model's output as plain text. Commit messages are the fallback for empty fields."""

    summary: str = ""
    changes: Sequence[tuple[str, Sequence[str]]] = ()
    impact: Sequence[str] = ()
    review: Sequence[str] = ()
    testing: Sequence[str] = ()
    translations: Mapping[str, str] = frozendict()
    coverage: str = ""
    """Markdown that lists the patches that the model did not read."""

    def translate_label(self, label: str) -> str:
        return escape_inline(self.translations.get(label) or label)


class SectionInputs(NamedTuple):
    subject: str
    note: str
    test_commands: Sequence[str]
    closed_issues: Sequence[str]
    mentioned_issues: Sequence[str]
    has_template: bool


def build_sections(
    facts: ChangeFacts, inputs: SectionInputs, model: ModelSections
) -> list[Section]:
    primary, translate = find_primary_message(facts), model.translate_label
    if count_unrelated_changes(facts.change, primary):  # its rationale does not cover the branch
        primary = None
    summary = model.summary or (primary.rationale if primary else "") or facts.changelog_entry
    # This duplicates the title, but a template's "What changed" must not be empty.
    subject = inputs.subject if not model.summary and (inputs.has_template or not summary) else ""
    testing_lines = fact_lines.iter_testing_lines(facts, inputs.test_commands, translate)
    lists = {
        "impact": [*_escape_lines(model.impact), *fact_lines.iter_impact_lines(facts, translate)],
        "review": [*_escape_lines(model.review), *fact_lines.iter_review_lines(facts, translate)],
        "testing": [*testing_lines, *_escape_lines(model.testing)],
    }
    if model.coverage:
        lists["review"].append(model.coverage)
    texts = {
        "summary": format_prose(truncate_text(summary, _MAX_SUMMARY_BYTES)),
        "breaking": format_bullets([*map(fact_lines.format_break, facts.breaks)], _MAX_BREAKS),
        "changes": _format_changes_section(facts.change, model, primary, subject),
        **{name: format_bullets(lines, _MAX_LINES * 2) for name, lines in lists.items()},
    }
    line_count = sum(text.count("\n") + 1 for text in texts.values() if text)
    is_short = not facts.breaks and line_count <= _MAX_LINES_WITHOUT_HEADINGS
    if is_short:
        texts |= {name: "\n\n".join(lines) for name, lines in lists.items()}
    texts[NOTE_SECTION] = format_prose(truncate_text(inputs.note, _MAX_NOTE_BYTES))
    sections = []
    for name in (NOTE_SECTION, *HEADINGS):
        if text := escape_triggers(texts[name], inputs.closed_issues):
            heading = "" if is_short or name == NOTE_SECTION else translate(HEADINGS[name])
            sections.append(Section(name, heading, text))
    return [*sections, *_build_footers(facts, inputs)]


def _format_changes_section(
    change: ChangeSet, model: ModelSections, primary: CommitMessage | None, subject: str
) -> str:
    files, messages = change.files_by_weight, change.main_messages
    has_few_files = len(files) <= MAX_INLINE_FILES
    if not model.changes and len(messages) > 1 and not has_few_files:
        return format_changes(change, messages, primary)
    listing = f"Files: {format_files(files)}" if has_few_files else format_changes(change, (), None)
    if model.changes:
        if not has_few_files:
            count = format_count(len(files), "file")
            listing = f"<details><summary>{count}</summary>\n\n{listing}\n\n</details>"
        return "\n\n".join(filter(None, (_format_model_changes(model), listing if files else "")))
    introduction = ""
    if len(messages) > 1:
        scope = primary.scope if primary else ""
        lines = (
            format_commit(item, scope, with_rationale=item is not primary) for item in messages
        )
        introduction = format_bullets(list(dict.fromkeys(lines)), _MAX_LINES)
    elif subject:
        introduction = format_sentence(primary.subject if primary else subject)
    return "\n\n".join(filter(None, (introduction, listing if files else "No file changes.")))


def _format_model_changes(model: ModelSections) -> str:
    if len(model.changes) == 1:
        return format_bullets(_escape_lines(model.changes[0][1]), _MAX_LINES)
    groups = []
    for area, points in model.changes:
        bullets = format_bullets(_escape_lines(points), _MAX_LINES, indent="  ")
        groups.append(f"**{escape_inline(area)}**\n{bullets}")
    return format_bullets(groups, _MAX_LINES)


def _build_footers(facts: ChangeFacts, inputs: SectionInputs) -> list[Section]:
    # GitHub closes only the first issue after each keyword.
    links = [f"Fixes {issue}" for issue in inputs.closed_issues[: _MAX_LINKS * 10]]
    if inputs.mentioned_issues:
        links.append(f"Refs: {', '.join(inputs.mentioned_issues[:_MAX_LINKS])}")
    footers = [Section("links", "", "\n".join(links))] if links else []
    if facts.breaks:
        summary = escape_triggers(fact_lines.summarize_breaks(facts.breaks), inputs.closed_issues)
        footers.append(Section("footer", "", f"BREAKING CHANGE: {summary}"))
    return footers


def _escape_lines(texts: Sequence[str]) -> list[str]:
    return [escape_inline(collapse_whitespace(text)[:1000]) for text in texts[:_MAX_LINES]]
