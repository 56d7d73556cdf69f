"""The contract of `Comparer`, run over every entry of `COMPARERS`."""

import subprocess
import sys
from typing import NamedTuple

import pytest

from devskills.describe.breaking.comparers import COMPARERS, LANGUAGES
from devskills.describe.breaking.comparers.go.types import load_standard_methods
from devskills.describe.breaking.comparers.migrations import load_calls
from devskills.describe.breaking.constraints import load_kind_changes
from devskills.describe.breaking.report import SurfaceReport, build_report
from devskills.describe.breaking.revisions import RevisionPair
from devskills.formats.manifests import MANIFEST_NAMES
from devskills.workspace.git.objects import ObjectStore
from devskills.workspace.git.runner import Git


class Sample(NamedTuple):
    """A change of `path` from `old` to `new` that breaks `subject`."""

    path: str
    old: str | None
    new: str
    subject: str
    other_files: frozendict[str, str] = frozendict()
    grammars: tuple[str, ...] = ()


PYPROJECT = frozendict({"pyproject.toml": '[project]\nname = "a"'})
PACKAGE_JSON = frozendict({"package.json": '{"name": "a", "main": "index.ts"}'})
GO_MOD = frozendict({"go.mod": "module b.io/a"})
CARGO_TOML = frozendict({"Cargo.toml": '[package]\nname = "a"'})
OPENAPI = "openapi: 3.0.0\npaths: "
# One sample per entry of `COMPARERS`, in the same order.
SAMPLES = (
    Sample("a/__init__.py", "def f(): ...", "", "a.f", PYPROJECT),
    Sample("index.ts", "export const f = 1", "", "a.f", PACKAGE_JSON, ("tree_sitter_typescript",)),
    Sample("a.go", "package a\nfunc F() {}", "package a", "a.F", GO_MOD, ("tree_sitter_go",)),
    Sample("src/lib.rs", "pub fn f() {}", "", "a::f", CARGO_TOML, ("tree_sitter_rust",)),
    Sample("go.mod", "module b.io/a\ngo 1.20", "module b.io/a\ngo 1.21", "b.io/a"),
    Sample("migrations/0002_drop.sql", None, "DROP TABLE users;", "users"),
    Sample("api.yaml", OPENAPI + "{/a: {get: {}}}", OPENAPI + "{}", "GET /a"),
)
LIST_LOADED_GRAMMARS = """
import pathlib, sys
from devskills.describe.breaking.comparers import compare_surfaces
from devskills.workspace.git.objects import ObjectStore
from devskills.workspace.git.runner import Git

directory, base, head, path = sys.argv[1:]
with ObjectStore(Git(pathlib.Path(directory))) as store:
    assert compare_surfaces(store.get_snapshot(base), store.get_snapshot(head), [path], {}).breaks
print(*(name for name in sys.modules if name.startswith("tree_sitter_") and "." not in name))
"""


def write_trees(repo, sample):
    old_files = {} if sample.old is None else {sample.path: sample.old}
    trees = []
    for files in ({**sample.other_files, **old_files}, {sample.path: sample.new}):
        repo.write_files(files)
        repo.run_git("add", "--all")
        trees.append(repo.run_git("write-tree"))
    return trees


def run_comparer(comparer, repo, path, base, head):
    with ObjectStore(Git(repo.path)) as store:
        revisions = RevisionPair(store.get_snapshot(base), store.get_snapshot(head), [path], {})
        findings = list(comparer.compare_files([path], revisions))
    return build_report([*revisions.skipped_files, *findings])


@pytest.mark.parametrize(
    ("comparer", "sample"),
    list(zip(COMPARERS, SAMPLES, strict=True)),
    ids=[sample.path for sample in SAMPLES],
)
class TestComparer:
    def test_matches_only_relevant_paths(self, comparer, sample):
        assert comparer.matches_path(sample.path)
        assert not any(map(comparer.matches_path, ["README.md", "logo.png", "Makefile"]))

    def test_reports_a_break_with_its_path_and_migration(self, repo, comparer, sample):
        [break_] = run_comparer(comparer, repo, sample.path, *write_trees(repo, sample)).breaks

        assert (break_.subject, break_.path) == (sample.subject, sample.path)
        assert break_.migration.endswith(".")

    def test_reports_nothing_for_equal_revisions(self, repo, comparer, sample):
        _, head = write_trees(repo, sample)

        assert run_comparer(comparer, repo, sample.path, head, head) == SurfaceReport()

    def test_reports_a_binary_file_as_skipped(self, repo, comparer, sample):
        trees = write_trees(repo, sample._replace(new=b"\0\1\2\xff"))

        report = run_comparer(comparer, repo, sample.path, *trees)

        assert report.breaks == ()
        assert [(note.path, note.text[:12]) for note in report.notes] == [
            (sample.path, "Not analysed")
        ]

    def test_loads_no_grammar_of_another_language(self, repo, comparer, sample):
        arguments = [repo.path, *write_trees(repo, sample), sample.path]

        output = subprocess.check_output([sys.executable, "-c", LIST_LOADED_GRAMMARS, *arguments])

        assert tuple(output.decode().split()) == sample.grammars


def test_each_suffix_and_manifest_belongs_to_one_language():
    suffixes = [suffix for language in LANGUAGES for suffix in language.suffixes]
    manifest_names = [name for language in LANGUAGES for name in language.manifest_names]

    assert len(set(suffixes)) == len(suffixes)
    assert all(suffix.startswith(".") for suffix in suffixes)
    assert sorted(manifest_names) == sorted(MANIFEST_NAMES)


def test_each_kind_change_has_another_kind_and_a_migration():
    table = load_kind_changes()

    assert table["property"] == {"method": "Call it."}
    for old_kind, migrations in table.items():
        assert old_kind not in migrations
        assert all(migration.endswith(".") for migration in migrations.values())


def test_each_migration_call_has_one_keyword_per_step_field():
    table = load_calls()

    assert table["drop_table"] == ["drop", "table", "table_name"]
    for action, kind, *keywords in table.values():
        name_count = {"table": 1, "column": 2}[kind]
        assert len(keywords) == name_count + {"create": 0, "drop": 0, "rename": 1}[action]


def test_the_go_method_table_lists_exported_identifiers():
    table = load_standard_methods()

    assert table["io.ReadCloser"] == ["Read", "Close"]
    for methods in table.values():
        assert methods
        assert all(name.isidentifier() and name[0].isupper() for name in methods)
