"""The result of `pr-describe`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from devskills.describe.commit_range.resolution import CommitRange
from devskills.describe.facts.analysis import ChangeFacts
from devskills.describe.facts.change import ChangedFile
from devskills.describe.markdown.sections import Section
from devskills.describe.markdown.template import BodyPart, split_edited_body
from devskills.errors import InputError


@dataclass(frozen=True)
class Description:
    title: str
    parts: Sequence[BodyPart]
    sections: Sequence[Section]
    """The generated sections, with their default headings instead of the template's."""
    template: str
    commit_range: CommitRange
    facts: ChangeFacts
    is_model_written: bool = False
    unread_paths: Sequence[str] = ()
    is_edited: bool = False
    has_user_title: bool = False

    @property
    def body(self) -> str:
        return "\n\n".join(part.text for part in self.parts)

    def render_text(self) -> str:
        return f"{self.title}\n\n{self.body}\n"

    def as_json(self) -> dict[str, Any]:
        facts, commit_range = self.facts, self.commit_range
        return {
            "title": self.title,
            "body": self.body,
            "base": commit_range.base.name,
            "base_reason": commit_range.base.reason,
            "head": commit_range.head.name,
            "source": "edited" if self.is_edited else "model" if self.is_model_written else "local",
            "files": list(map(_serialize_file, facts.change.files)),
            "breaking": [entry._asdict() for entry in facts.breaks],
            "notes": [entry._asdict() for entry in facts.surface.notes],
            "not_read": self.unread_paths,
        }

    def apply_edit(self, text: str) -> Self:
        """Return a copy that has the user's `text`: a title line, then the body."""
        title, _, body = text.strip().partition("\n")
        if not title:
            raise InputError("The edited text is empty, so nothing was done.", hint="Run it again.")
        title = title.removeprefix("# ").strip()
        return replace(
            self,
            title=title,
            parts=split_edited_body(self.parts, body),
            is_edited=True,
            has_user_title=self.has_user_title or title != self.title,
        )


def _serialize_file(file: ChangedFile) -> dict[str, Any]:
    fields = {name: getattr(file, name) for name in ("path", "status", "added", "deleted", "kind")}
    return {**fields, "old_path": file.old_path} if file.status == "renamed" else fields
