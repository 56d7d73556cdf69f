"""Explain an error log that no check of the project's state accounts for."""

from collections.abc import Sequence

from devskills.diagnose.host import is_within
from devskills.diagnose.toolchains.node.errors import imports, installs, packages, runtime
from devskills.diagnose.toolchains.node.project import NodeProject, confirm_finding
from devskills.reports.model import Finding

_NOT_INSTALLED = ("node.not-installed",)
# Each explainer with the codes of its symptoms, most specific first.
_EXPLAINERS = (
    (packages.explain_missing_step, ()),
    (runtime.explain_version, _NOT_INSTALLED),
    (runtime.explain_module_system, ()),
    (imports.explain_imports, ()),
    (installs.explain_peers, _NOT_INSTALLED),
    (installs.explain_registry, _NOT_INSTALLED),
    (installs.explain_compilation, _NOT_INSTALLED),
    (installs.explain_manager_error, _NOT_INSTALLED),
    (packages.explain_breaking_release, ()),
    (packages.explain_addon, ()),
    (packages.explain_script, ()),
    (packages.explain_duplicate, ()),
    (runtime.explain_memory, ()),
    (packages.explain_runtime_peer_conflict, ()),
)


def explain_log(projects: Sequence[NodeProject]) -> list[Finding]:
    """Return the findings of the first explainer that has any, for the most relevant project."""
    if any(project.is_active or project.root.package.text for project in projects):
        project = max(projects, key=_score_relevance)
        for explain, symptom_codes in _EXPLAINERS:
            if findings := list(explain(project)):
                return [confirm_finding(finding, *symptom_codes) for finding in findings]
    return []


def _score_relevance(project: NodeProject) -> tuple[bool, bool, bool, int]:
    name = project.root.package.name
    has_script_header = bool(name) and f"> {name}@" in project.log.text
    is_current = is_within(project.host.start_directory, project.directory)
    return project.is_directory_logged, has_script_header, is_current, len(project.directory)
