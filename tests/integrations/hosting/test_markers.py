from dataclasses import replace

import pytest

from devskills.describe.description import Description
from devskills.describe.markdown.sections import Section
from devskills.describe.markdown.template import fill_template
from devskills.integrations.hosting.markers import (
    build_initial_text,
    build_updated_text,
    strip_markers,
)

TEMPLATE = "## Summary\n\n## Checklist\n- [ ] Docs"


def build_description(template="", **texts):
    sections = [Section(name, name.title(), text) for name, text in texts.items()]
    return Description("feat: x", fill_template(sections, template), sections, template, None, None)


def update_text(published, description, edit_body=str):
    return build_updated_text(
        description, published.title, edit_body(published.body), overwrite=False
    )


def get_visible_text(text):
    return " ".join(strip_markers(text.body).split())


def test_a_checked_box_survives_changed_added_and_removed_sections():
    first = build_initial_text(build_description(TEMPLATE, summary="Old.", review="Look."))
    later = build_description(TEMPLATE, summary="New.", impact="Big.")

    updated = update_text(first, later, lambda body: body.replace("[ ]", "[x]"))

    assert get_visible_text(updated) == "## Summary New. ## Impact Big. ## Checklist - [x] Docs"
    assert update_text(updated, later) == updated


def test_the_blank_template_is_filled_and_not_repeated():
    description = build_description(TEMPLATE, summary="New.")
    updated = build_updated_text(
        description, "Mine", TEMPLATE.replace("\n", "\r\n"), overwrite=False
    )
    assert (updated.title, get_visible_text(updated)) == (
        "Mine",
        "## Summary New. ## Checklist - [ ] Docs",
    )


def test_a_manually_deleted_section_is_not_restored():
    description = build_description(summary="Why.", review="Noise.")
    first = build_initial_text(description)
    updated = update_text(
        first, description, lambda body: body.partition("<!-- devskills:begin review")[0]
    )
    assert (get_visible_text(updated), updated.preserved) == ("## Summary Why.", ["review"])


@pytest.mark.parametrize(
    "removed_marker", ["<!-- devskills:end summary -->", "<!-- devskills:begin summary"]
)
def test_a_removed_marker_loses_no_text(removed_marker):
    first = build_initial_text(build_description(summary="Why.", review="Old."))
    updated = update_text(
        first,
        build_description(summary="Other.", review="New."),
        lambda body: body.replace(removed_marker, "Mine"),
    )
    assert all(part in updated.body for part in ("Why.", "Mine", "New."))


def test_edited_text_replaces_generated_text_and_is_preserved():
    description = build_description(summary="Why.")
    edited = description.apply_edit("feat: mine\n\nMy words.")

    published = update_text(
        build_initial_text(description), edited, lambda body: f"Theirs.\n{body}"
    )
    later = update_text(published, replace(build_description(summary="Other."), title="feat: y"))

    assert (later.title, get_visible_text(later)) == (published.title, get_visible_text(published))
    assert (later.title, get_visible_text(later)) == ("feat: mine", "Theirs. My words.")


def test_an_edit_preserves_only_its_own_section():
    description = build_description(TEMPLATE, summary="Why.", links="Fixes #1")
    edited = description.apply_edit(description.render_text().replace("Why.", "Mine.\n\nAnd more."))

    published = update_text(
        build_initial_text(description), edited, lambda body: body.replace("[ ]", "[x]")
    )
    later = update_text(published, build_description(TEMPLATE, summary="Other.", links="Fixes #2"))

    assert get_visible_text(later) == "## Summary Mine. And more. ## Checklist - [x] Docs Fixes #2"
    assert later.preserved == ["summary"]


def test_a_note_is_preserved_until_it_is_replaced():
    first = build_initial_text(build_description(note="Sales asked.", summary="Old."))
    assert "Sales asked." in update_text(first, build_description(summary="New.")).body
    assert (
        "Sales"
        not in update_text(first, build_description(note="Legal asked.", summary="New.")).body
    )
