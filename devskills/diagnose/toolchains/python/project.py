"""One Python project with its environments and its log: the argument of every check."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from devskills.diagnose.host import Host
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import format_evidence
from devskills.diagnose.signatures import match_signatures
from devskills.diagnose.toolchains.python.config import ProjectConfig
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.interpreters import find_version_pin, is_version
from devskills.diagnose.toolchains.python.resolution import Resolution, resolve_requirements
from devskills.diagnose.toolchains.python.tables import SIGNATURES_PATH, load_code_table
from devskills.diagnose.versions import VersionPin
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.reports.model import Finding, Fix, FixStep, Location, Severity

_AUXILIARY_DIRECTORY = re.compile(
    r"(?:^|/)(?:\.[^/]+|docs?|documentation|scripts?|tools?|utils?|ci|contrib|hack|misc|dev|binder"
    r"|docker|deploy(?:ment)?|packaging|e2e|notebooks?|website|site|conda|env(?:ironment)?s?)(?:/|$)",
    re.IGNORECASE,
)


@dataclass
class PythonProject:
    host: Host
    config: ProjectConfig
    path_environment: Environment | None
    """The environment of the `python` on PATH."""
    dedicated_environment: Environment | None
    """The environment that was created for this project."""
    environment: Environment | None
    """Whichever of those two is expected to contain the project's packages."""
    is_current: bool
    """Whether this is the innermost project that contains the start directory."""
    log: ErrorLog = field(default_factory=lambda: ErrorLog(""))
    """Empty unless the user's log is about this project."""

    @property
    def directory(self) -> str:
        return self.config.directory

    @property
    def python(self) -> Environment | None:
        return self.environment or self.path_environment

    @property
    def isolated_environment(self) -> Environment | None:
        return self.environment if self.environment and self.environment.is_isolated else None

    @property
    def python_label(self) -> str:
        return str(self.python or "this Python")

    @property
    def packages(self) -> Mapping[str, Distribution]:
        return self.environment.packages if self.environment else {}

    @property
    def markers(self) -> dict[str, str]:
        return self.environment.markers if self.environment else {}

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The requirements whose markers match `environment`."""
        declared = self.config.requirements
        return [
            requirement for requirement in declared if requirement.matches_environment(self.markers)
        ]

    @cached_property
    def resolution(self) -> Resolution:
        return resolve_requirements(self.config, self.environment)

    @cached_property
    def version_pin(self) -> VersionPin | None:
        return find_version_pin(self.host, self.directory)

    @property
    def pinned_versions(self) -> list[str]:
        """The entries of `version_pin` that are version numbers, not environment names."""
        return [*filter(is_version, self.version_pin.versions)] if self.version_pin else []

    @cached_property
    def is_in_use(self) -> bool:
        """Whether the user works on this project. Most projects of a monorepo are not installed."""
        config, environment, root = self.config, self.environment, self.host.root
        if self.is_current or self.log:
            return True
        if environment is None:
            return False
        is_dedicated = environment.has_same_prefix(self.dedicated_environment)
        is_exclusive = config.lock or environment.prefix.parent == root / self.directory
        if config.name in self.packages or (
            is_dedicated and is_exclusive and not config.is_workspace_member
        ):
            return True
        if config.is_package or is_auxiliary_directory(self.directory):
            return False
        if any((root / name).exists() for name in ("requirements.txt", "pyproject.toml")):
            return False
        names = config.collect_names(Role.REQUIRED)
        return 2 * len(names & self.packages.keys()) >= max(len(names), 1)

    def find_requirement(self, name: str) -> Requirement | None:
        """Return the requirement for the package `name` whose role has the highest priority."""
        matches = (requirement for requirement in self.requirements if requirement.name == name)
        return min(matches, key=lambda requirement: requirement.role.value, default=None)

    def find_provider(self, module: str) -> Distribution | None:
        return self.environment.find_provider(module) if self.environment else None

    def match_signature(self, group: str, fix_directory: str = "") -> Finding | None:
        """Return the finding of the first signature in `group` that matches the log."""
        findings = match_signatures(self.host, SIGNATURES_PATH, group=group, project=fix_directory)
        return next((replace(finding, project=self.directory) for finding in findings), None)

    def is_package_in_log(self, names: Collection[str]) -> bool:
        """Return whether the log mentions a package in `names`, or one of its modules."""
        if not self.log:
            return False
        words = set(names).union(
            *(self.packages[name].modules for name in self.packages.keys() & names)
        )
        pattern = "|".join(re.escape(word).replace(r"\-", "[-_.]") for word in words)
        return self.log.has_match(rf"(?<![\w-])(?:{pattern})(?![\w-])")

    def build_step(self, *argv: str) -> FixStep:
        return FixStep(argv, self.directory)

    def create_finding(
        self,
        code: str,
        message: str,
        fix: Fix,
        *,
        is_error: bool | None = None,
        evidence: Sequence[str] = (),
        location: Requirement | Location | None = None,
        explains: Sequence[str] = (),
        log_pattern: str = "",
        matches_log: bool = False,
    ) -> Finding:
        """Apply the defaults of `code` in `codes.toml`. A log match makes the finding an error."""
        definition = load_code_table()[code]
        pattern = log_pattern or definition.log_pattern
        matches_log |= definition.is_from_log or bool(pattern and self.log.find_match(pattern))
        if is_error is None:
            is_error = definition.severity == "error"
        symptoms = (*definition.explains, *explains)
        return Finding(
            code=f"python.{code}",
            severity=Severity.ERROR if is_error or matches_log else Severity.WARNING,
            message=message,
            evidence=format_evidence(evidence),
            location=get_location(location) if isinstance(location, Requirement) else location,
            fix=fix,
            project=self.directory,
            explains=[glob if "." in glob else f"python.{glob}" for glob in symptoms],
            matches_log=matches_log,
        )


def is_auxiliary_directory(directory: str) -> bool:
    """Return whether `directory` holds documentation or tooling, based on its name."""
    return bool(_AUXILIARY_DIRECTORY.search(directory))


def get_location(requirement: Requirement) -> Location:
    return Location(requirement.path, requirement.line)


def describe_requirement(requirement: Requirement) -> str:
    return f"{get_location(requirement)} requires {requirement}"
