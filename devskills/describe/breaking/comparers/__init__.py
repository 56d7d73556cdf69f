"""Runs each registered comparer on the paths that it matches. Importing it loads no grammar."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from devskills.describe.breaking.comparer import Comparer, LanguageComparer
from devskills.describe.breaking.comparers import (
    go,
    manifests,
    migrations,
    openapi,
    python,
    rust,
    typescript,
)
from devskills.describe.breaking.packages import Language
from devskills.describe.breaking.report import ApiFinding, SurfaceReport, build_report
from devskills.describe.breaking.revisions import RevisionPair
from devskills.workspace.git.objects import Snapshot

LANGUAGES: tuple[Language, ...] = (python.Python(), typescript.TypeScript(), go.Go(), rust.Rust())
COMPARERS: tuple[Comparer, ...] = (
    *map(LanguageComparer, LANGUAGES),
    manifests.ManifestComparer(LANGUAGES),
    migrations.MigrationComparer(),
    openapi.OpenApiComparer(),
)


def compare_surfaces(
    base: Snapshot, head: Snapshot, changed_paths: Collection[str], roles: Mapping[str, str]
) -> SurfaceReport:
    """`roles` overrides the inferred role of a package, by directory ("." for the root) or name."""
    revisions = RevisionPair(base, head, changed_paths, roles)
    paths_by_comparer = defaultdict(list)
    for path in sorted(revisions.changed_paths):
        for comparer in COMPARERS:
            if comparer.matches_path(path):
                paths_by_comparer[comparer].append(path)
    findings: list[ApiFinding] = []
    for comparer, paths in paths_by_comparer.items():
        findings += comparer.compare_files(paths, revisions)
    return build_report([*revisions.skipped_files, *findings])
