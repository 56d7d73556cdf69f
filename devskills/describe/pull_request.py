"""The local analysis of a pull request, and the description that is built from it."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import NamedTuple

from devskills.concurrency import run_in_background
from devskills.describe.breaking.comparers import compare_surfaces
from devskills.describe.breaking.report import SurfaceReport
from devskills.describe.commit_range.resolution import CommitRange
from devskills.describe.description import Description
from devskills.describe.facts.analysis import ChangeFacts, analyze_change
from devskills.describe.facts.change import ChangeSet, list_changed_files
from devskills.describe.facts.issue_links import find_closed_issues, iter_branch_issues
from devskills.describe.facts.messages import CommitType, parse_messages
from devskills.describe.facts.testing import find_test_commands
from devskills.describe.file_kinds import FileKind
from devskills.describe.markdown.sections import ModelSections, SectionInputs, build_sections
from devskills.describe.markdown.template import fill_template, find_template
from devskills.describe.markdown.title import format_title, infer_title_parts
from devskills.describe.store import DescriptionStore, compute_fingerprint
from devskills.pipeline import Context
from devskills.reports.markdown import format_prose
from devskills.text import format_count
from devskills.workspace.git.objects import ObjectStore


class ModelText(NamedTuple):
    """The model's contribution to a description."""

    sections: ModelSections = ModelSections()
    title_parts: tuple[CommitType, str, str] | None = None
    """The type, the scope and the subject."""
    unread_paths: Sequence[str] = ()


class _TreeFacts(NamedTuple):
    surface: SurfaceReport
    test_commands: list[str]
    template: str


class PullRequest:
    def __init__(
        self, context: Context, commit_range: CommitRange, note: str, thorough: bool
    ) -> None:
        self._context = context
        self.commit_range = commit_range
        self.note = context.workspace.presentable(note).strip()
        self.thorough = thorough
        self.edited_text = ""
        history = context.history
        uncommitted_paths = run_in_background(
            history.list_uncommitted_paths if commit_range.head.is_checked_out else list
        )
        git_directory = run_in_background(lambda: history.common_directory)
        change_future = run_in_background(self._collect_change)
        self._tree_facts = run_in_background(lambda: self._read_trees(change_future))
        self.store = DescriptionStore(git_directory.result())
        self.change = change_future.result()
        self._report_range(len(uncommitted_paths.result()))

    @cached_property
    def facts(self) -> ChangeFacts:
        context, trees = self._context, self._tree_facts
        context.reporter.show_progress("Analysing the change")
        return analyze_change(
            context.workspace, self.change, lambda: trees.result().surface, context.settings.pr
        )

    @property
    def test_commands(self) -> list[str]:
        return self._tree_facts.result().test_commands

    def load_saved_edit(self, raw_note: str) -> None:
        """Set `edited_text` to the user's newest edit for this change that contains `raw_note`."""
        head, show_notice = self.commit_range.head, self._context.reporter.show_notice
        branch = head.branch or head.name
        if not (branch_edits := self.store.list_edits(branch)):
            return
        for path in self.store.list_edits(branch, compute_fingerprint(self.change)):
            text = self.store.read_edit(path)
            if text.strip() and format_prose(raw_note) in text:
                show_notice(f"Using the text that you edited, {path}; --refresh regenerates it.")
                self.edited_text = text
                return
        show_notice(
            f"The branch or note has changed since you edited {branch_edits[0]}, which is kept."
        )

    def build_description(self, model_text: ModelText | None) -> Description:
        facts, sanitize = self.facts, self._context.workspace.presentable
        model_sections, title_parts, unread_paths = model_text or ModelText()
        branch, template = self.commit_range.head.branch, self._tree_facts.result().template
        commit_type, scope, subject = title_parts or infer_title_parts(facts, branch)
        closed_issues, related_issues = self._find_issues()
        inputs = SectionInputs(
            subject, self.note, self.test_commands, closed_issues, related_issues, bool(template)
        )
        sections = [
            section._replace(text=sanitize(section.text))
            for section in build_sections(facts, inputs, model_sections)
        ]
        subject, is_breaking = sanitize(subject), bool(facts.breaks)
        title = format_title(
            commit_type, scope, subject, breaking=is_breaking, closed_issues=closed_issues
        )
        return Description(
            title=title,
            parts=fill_template(sections, template),
            sections=sections,
            template=template,
            commit_range=self.commit_range,
            facts=facts,
            is_model_written=model_text is not None,
            unread_paths=unread_paths,
        )

    def _find_issues(self) -> tuple[list[str], list[str]]:
        """Return the issues that the change closes, and the other issues that it mentions."""
        closed = [*find_closed_issues(self.note)]
        mentioned = [*iter_branch_issues(self.commit_range.head.branch or "")]
        for message in self.change.messages:
            closed += message.closed_issues
            mentioned += message.mentioned_issues
        related = (issue for issue in mentioned if issue not in closed)
        return [*dict.fromkeys(closed)], [*dict.fromkeys(related)]

    def _collect_change(self) -> ChangeSet:
        workspace = self._context.workspace
        start, end = self.commit_range.start, self.commit_range.end
        files = run_in_background(lambda: list_changed_files(workspace, start, end))
        messages = parse_messages(self.commit_range.commits, workspace.presentable)
        return ChangeSet(start, end, messages, files.result())

    def _read_trees(self, change_future: Future[ChangeSet]) -> _TreeFacts:
        """The API comparison needs no patches, so it starts while git is still generating them."""
        commit_range, workspace = self.commit_range, self._context.workspace
        settings = self._context.settings.pr
        if settings.template:
            workspace.paths.reject_secret(settings.template)
        revisions = (commit_range.base.commit, commit_range.start, commit_range.end)
        with ObjectStore(workspace.git) as objects:
            base, start, end = map(objects.get_snapshot, revisions)
            template = workspace.presentable(find_template(base, settings.template))
            surface = compare_surfaces(start, end, start.find_changed_paths(end), settings.packages)
            files = change_future.result().files_by_weight
            paths = [file.path for file in files if file.kind in (FileKind.SOURCE, FileKind.TEST)]
            return _TreeFacts(surface, find_test_commands(end, paths), template)

    def _report_range(self, uncommitted_count: int) -> None:
        show_notice = self._context.reporter.show_notice
        head, base = self.commit_range.head, self.commit_range.base
        commits = format_count(len(self.commit_range.commits), "commit")
        files = format_count(len(self.change.files), "file")
        show_notice(
            f"Describing {head.name} ({commits}, {files}) against {base.name}: {base.reason}."
        )
        if (merged_count := self.commit_range.merged_count) is None:
            show_notice("Merged commits cannot be detected: this partial clone has missing blobs.")
        elif merged_count:
            show_notice(f"Omitted {format_count(merged_count, 'commit')} already in the base.")
        if uncommitted_count:
            show_notice(
                f"Omitted uncommitted changes to {format_count(uncommitted_count, 'path')}."
            )
