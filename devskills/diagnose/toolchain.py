"""The extension point of diagnose."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

from devskills.diagnose.host import Host
from devskills.reports.model import CheckSummary, Finding

type CheckResult = Finding | CheckSummary
type Check[Project] = Callable[[Project], Iterable[CheckResult]]


class Toolchain[Project](Protocol):
    """Subclass it to inherit the defaults. The runner calls the methods in this order."""

    name: str
    codes: Sequence[str]
    """Every finding code that the checks and the signatures emit."""
    manifest_globs: Sequence[str] = ()
    """File names that make the toolchain applicable. Empty means always."""
    signatures_path: Path | None = None

    def is_applicable(self, host: Host) -> bool:
        return not self.manifest_globs or bool(host.find_files(*self.manifest_globs))

    def find_projects(self, host: Host) -> Sequence[Project]: ...

    def list_checks(self, project: Project) -> Sequence[Check[Project]]:
        """Return the checks to run on `project`, causes before their symptoms."""

    def explain_log(
        self, projects: Sequence[Project], findings: Sequence[Finding]
    ) -> Iterable[Finding]:
        """Explain a non-empty log from project state, given this toolchain's `findings`."""
        return ()

    def summarize_projects(self, projects: Sequence[Project]) -> Iterable[CheckResult]:
        """Return the summaries, and the findings that span several `projects`."""
        return ()


class HostToolchain(Toolchain[Host]):
    """A toolchain without subprojects, whose `checks` each run once on the host."""

    def __init__(
        self,
        *,
        name: str,
        codes: Sequence[str],
        checks: Sequence[Check[Host]],
        manifest_globs: Sequence[str] = (),
        signatures_path: Path | None = None,
    ) -> None:
        self.name, self.codes, self._checks = name, codes, checks
        self.manifest_globs, self.signatures_path = manifest_globs, signatures_path

    def find_projects(self, host: Host) -> Sequence[Host]:
        return [host]

    def list_checks(self, project: Host) -> Sequence[Check[Host]]:
        return self._checks
