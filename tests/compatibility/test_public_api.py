"""The documented names and signatures of the Python API, which users' programs depend on."""

import dataclasses
import inspect
from annotationlib import Format
from operator import attrgetter

import pytest

import devskills
from devskills import Effect, Severity, Workspace
from devskills.reports.model import Fix, Location
from devskills.workspace.paths import PathGuard
from devskills.workspace.processes import ProcessResult

# The types of documented attributes, which are not exported themselves.
NESTED_TYPES = {value.__name__: value for value in (Fix, Location, PathGuard, ProcessResult)}
SIGNATURES = {
    "Repository": "(folder='.', *, skills=(), confirm=None, settings=None)",
    "Repository.describe": "(self, base=None, head='HEAD')",
    "Repository.release_notes": "(self, since=None, until='HEAD', *, path=None, tag_prefix=None)",
    "Repository.diagnose": "(self, path='.', *, log='')",
    "Repository.check_api": "(self, target)",
    "Repository.call": "(self, name, arguments=None)",
    "Repository.ask": "(self, question, context='')",
    "Repository.chat": "(self)",
    "Chat.ask": "(self, question, context='')",
    "Description.as_json": "(self)",
    "DevskillsError": "(message, *, hint)",
    "Workspace.read_text": "(self, path)",
    "Workspace.walk": "(self, folder)",
    "Workspace.presentable": "(self, text)",
    "Workspace.run_program": "(self, argv, *, seconds=10, variables=())",
    "Workspace.run_git": "(self, args)",
    "Workspace.run_command": "(self, argv)",
    "PathGuard.usable": "(self, path)",
    "PathGuard.inside": "(self, path)",
    "skill": "(effect, *, preview=None, examples=(), needs_programs=(), needs_variables=(), "
    "replaced_by=None, cacheable=False)",
}
ATTRIBUTES = {
    "Description": {"title", "body"},
    "ReleaseNotes": {"body", "version", "bump", "status"},
    "Report": {"findings", "has_errors"},
    "Finding": {"code", "severity", "message", "evidence", "location", "fix", "operation"},
    "Location": {"path", "line"},
    "Fix": {"summary", "command"},
    "SkillResult": {"status", "output"},
    "Answer": {"text", "citations"},
    "Citation": {"path", "line", "last_line", "is_verified"},
    "ProcessResult": {"status", "stdout", "stderr"},
}
EXPORTS = {
    *("Repository", "Description", "ReleaseNotes", "Report", "Finding", "Severity", "Answer"),
    *("Citation", "Chat", "SkillResult", "Skill", "skill", "Effect", "Schema", "Workspace"),
    *("DevskillsError", "InputError", "DeniedError", "ServiceError"),
}


def resolve_name(dotted_name):
    name, _, member = dotted_name.partition(".")
    value = NESTED_TYPES.get(name) or getattr(devskills, name)
    return attrgetter(member)(value) if member else value


def format_signature(function):
    """Return the parameter names, kinds and defaults of `function`, without annotations."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = signature.parameters.values()
    return str(inspect.Signature([item.replace(annotation=item.empty) for item in parameters]))


def test_exports_are_unchanged():
    assert set(devskills.__all__) == EXPORTS
    assert {getattr(devskills, name).__name__ for name in EXPORTS} == EXPORTS
    assert {effect.name for effect in Effect} == {"READ", "WRITE"}
    assert [*Severity] == ["error", "warning", "info"]


def test_signatures_are_unchanged():
    assert {name: format_signature(resolve_name(name)) for name in SIGNATURES} == SIGNATURES


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_result_type_has_documented_attributes(name):
    result_type = resolve_name(name)
    fields = dataclasses.fields(result_type) if dataclasses.is_dataclass(result_type) else ()
    assert ATTRIBUTES[name] - {*dir(result_type), *(field.name for field in fields)} == set()


def test_workspace_accepts_documented_keywords(repo):
    repo.write_files({"src/app.py": "x = 1\n"})
    workspace = Workspace(repo.path)
    directory = workspace.paths.inside(path="src")

    assert directory == workspace.root / "src"
    assert list(workspace.walk(folder=directory)) == [workspace.paths.usable(path="src/app.py")]
