"""Explanations of a logged error that depend on the state of the project."""

from collections.abc import Iterator

from devskills.diagnose.toolchains.python.errors import dependencies, installation, modules, runtime
from devskills.diagnose.toolchains.python.project import PythonProject
from devskills.reports.model import Finding


def explain_log(project: PythonProject) -> Iterator[Finding]:
    if finding := installation.explain_install_error(project):
        yield finding
        # The tracebacks of a failed build are from the build environment, not from the project's.
        if finding.code == "python.build-failed":
            return
    yield from dependencies.explain_module_variables(project)
    module_findings = modules.explain_missing_modules(project)
    yield from module_findings or dependencies.explain_install_hint(project)
    yield from runtime.explain_runtime_errors(project)
    yield from dependencies.explain_missing_command(project)
