"""The descriptor of the Python toolchain. Its implementation is imported on first use."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import override

from devskills.diagnose.host import Host
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.toolchain import Check, CheckResult, Toolchain
from devskills.reports.model import Finding
lazy from devskills.diagnose.toolchains.python.checks import list_checks, summarize_projects
lazy from devskills.diagnose.toolchains.python.discovery import find_projects
lazy from devskills.diagnose.toolchains.python.errors import explain_log
lazy from devskills.diagnose.toolchains.python.project import PythonProject
lazy from devskills.diagnose.toolchains.python.tables import load_code_table

_PYTHON_ERROR = (
    r"Traceback \(most|\b(?:ModuleNotFound|Import|Attribute)Error\b|externally-managed|No module"
    r"|\b(?i:python[\d.]*|pip3?|pipenv|uv|pdm|poetry|conda|pyenv|pytest|wheels?)\b|\.py\b|pg_config"
    r"|site-packages|No matching distribution|ensurepip|ResolutionImpossible|venv|virtualenv"
    r"|requirements?\b|pyproject|Pipfile|subprocess-exited|Could not install packages"
)
_NODE_ERROR = r"^(?:npm|gyp) (?:ERR!|error)"


class PythonToolchain(Toolchain["PythonProject"]):
    name = "python"
    manifest_globs = (
        *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile"),
        *("environment.yml", "environment.yaml", "*requirements*.txt", "*requirements*.in"),
    )
    signatures_path = Path(__file__).with_name("signatures.toml")

    @cached_property
    def codes(self) -> Sequence[str]:  # type: ignore[override]  # loads the table on first use
        return [f"python.{code}" for code in load_code_table()]

    @override
    def is_applicable(self, host: Host) -> bool:
        has_sources = any(path.endswith(".py") for path in host.files)
        return (
            has_sources or super().is_applicable(host) or bool(host.log.find_match(_PYTHON_ERROR))
        )

    @override
    def find_projects(self, host: Host) -> Sequence[PythonProject]:
        log = host.log
        # A missing command may be a script of a Python package.
        is_relevant = (
            log.find_match(_PYTHON_ERROR) or log.missing_commands
        ) and not log.find_match(_NODE_ERROR)
        return find_projects(host, self.manifest_globs, log if is_relevant else ErrorLog(""))

    @override
    def list_checks(self, project: PythonProject) -> Sequence[Check[PythonProject]]:
        return list_checks(project)

    @override
    def explain_log(
        self, projects: Sequence[PythonProject], findings: Sequence[Finding]
    ) -> Iterable[Finding]:
        return (finding for project in projects if project.log for finding in explain_log(project))

    @override
    def summarize_projects(self, projects: Sequence[PythonProject]) -> Iterable[CheckResult]:
        return summarize_projects(projects)


TOOLCHAIN = PythonToolchain()
