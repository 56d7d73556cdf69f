"""Resolve a project's requirements, transitively, against the installed distributions."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name

from devskills.diagnose.toolchains.python.config import ProjectConfig
from devskills.diagnose.toolchains.python.distributions import Distribution
from devskills.diagnose.toolchains.python.environments import Environment
from devskills.diagnose.toolchains.python.tables import load_package_data
from devskills.formats.python.declarations import Requirement
from devskills.formats.python.declarations import RequirementRole as Role
from devskills.formats.python.versions import parse_pep440_constraint
from devskills.reports.model import Fix

_DEVELOPMENT_LABEL = re.compile(r"(?<![a-z])(?:dev|develop(?:ment)?|tests?|testing|local)(?![a-z])")
# Installers skip these distributions, because the standard library provides them.
_STDLIB_DISTRIBUTIONS = ("argparse", "wsgiref")


@dataclass(frozen=True)
class UnmetRequirement:
    requirement: Requirement
    root: Requirement
    """The project's direct requirement that depends on `requirement`, or is `requirement`."""
    required_by: Distribution | None
    installed_version: str | None

    @property
    def is_mandatory(self) -> bool:
        is_trusted = self.required_by is None or self.required_by.is_from_wheel_installer
        return is_trusted and self.root.role in (Role.REQUIRED, Role.CONSTRAINT)


@dataclass
class Resolution:
    packages: dict[str, Distribution] = field(default_factory=dict)
    """The installed distributions that the project depends on."""
    unmet: list[UnmetRequirement] = field(default_factory=list)

    @property
    def missing(self) -> list[UnmetRequirement]:
        return [unmet for unmet in self.unmet if unmet.installed_version is None]

    @property
    def mismatched(self) -> list[UnmetRequirement]:
        return [unmet for unmet in self.unmet if unmet.installed_version]


def resolve_requirements(config: ProjectConfig, environment: Environment | None) -> Resolution:
    return _Resolver(config, environment).resolve_all() if environment else Resolution()


class _Resolver:
    def __init__(self, config: ProjectConfig, environment: Environment) -> None:
        self._config, self._environment, self._result = config, environment, Resolution()
        self._skipped_names = config.collect_names(Role.OVERRIDE) | {config.name}
        self._visited: set[tuple[str, frozenset[str]]] = set()

    def resolve_all(self) -> Resolution:
        config, packages = self._config, self._result.packages
        requirements = list(config.requirements)
        project_package = self._environment.packages.get(config.name)
        if project_package and not config.filter_requirements(Role.REQUIRED):
            # Dependencies that `setup.py` computes are known only from the installed metadata.
            for requirement in project_package.iter_requirements(frozenset()):
                requirements.append(replace(requirement, path=next(iter(config.files))))
        by_role: dict[Role, list[Requirement]] = {role: [] for role in Role}
        for requirement in requirements:
            if requirement.matches_environment(self._environment.markers):
                by_role[requirement.role].append(requirement)
        self._visit_requirements(by_role[Role.REQUIRED])
        self._visit_requirements(by_role[Role.DEVELOPMENT])
        self._visit_requirements(self._iter_installed_groups(by_role[Role.OPTIONAL]))
        self._visit_requirements(root for root in by_role[Role.CONSTRAINT] if root.name in packages)
        return self._result

    def _visit_requirements(self, roots: Iterable[Requirement]) -> None:
        environment = self._environment
        queue: list[tuple[Requirement, Requirement, Distribution | None]]
        queue = [(root, root, None) for root in roots]
        for requirement, root, parent in queue:
            name, extras = requirement.name, requirement.extras
            package = environment.packages.get(name)
            version = environment.conda_packages.get(name) if requirement.is_conda else None
            version = version or (package.version if package else None)
            if not (
                name in self._skipped_names or self._is_satisfied(requirement, version, parent)
            ):
                self._result.unmet.append(UnmetRequirement(requirement, root, parent, version))
            if package and not requirement.is_conda and (name, extras) not in self._visited:
                self._visited.add((name, extras))
                self._result.packages[name] = package
                for dependency in package.iter_requirements(extras):
                    if dependency.matches_environment(environment.markers, extras):
                        queue.append((dependency, root, package))

    def _is_satisfied(
        self, requirement: Requirement, version: str | None, parent: Distribution | None
    ) -> bool:
        # The lock takes precedence: its resolver applied overrides and metadata patches.
        locked = self._config.locked_versions
        matches_lock = requirement.name not in locked or version in locked[requirement.name]
        if parent and matches_lock and parent.version in locked.get(parent.name, ()):
            return True
        if version is None:
            return requirement.name in _STDLIB_DISTRIBUTIONS
        return not requirement.is_from_index or requirement.constraint.allows_version(version)

    def _iter_installed_groups(self, optional: list[Requirement]) -> Iterator[Requirement]:
        """Yield each optional development group of which at least half is installed."""
        groups: dict[tuple[str, str], list[Requirement]] = {}
        names: dict[tuple[str, str], set[str]] = defaultdict(set)
        satisfied: dict[tuple[str, str], set[str]] = defaultdict(set)
        for requirement in optional:
            path, key = requirement.path, (requirement.path, requirement.group)
            label = requirement.group or path.removeprefix(self._config.directory)
            is_installable = self._config.uses_file(path) and not path.endswith(".in")
            if is_installable and _DEVELOPMENT_LABEL.search(label):
                groups.setdefault(key, []).append(requirement)
                names[key].add(requirement.name)
                package = self._environment.packages.get(requirement.name)
                if package and requirement.constraint.allows_version(package.version):
                    satisfied[key].add(requirement.name)
        complete = [names[key] for key in groups if satisfied[key] == names[key]]
        shared = set(self._result.packages).union(*complete)
        for key, group in groups.items():
            exclusive = names[key] - shared
            is_half_installed = 2 * len(satisfied[key] & exclusive) >= len(exclusive)
            if is_half_installed and (exclusive or satisfied[key] in complete):
                yield from group


def explain_uninstallable(
    requirement: Requirement, python: Environment | None
) -> tuple[str, Fix] | None:
    """If `requirement` can never be installed for `python`, return the reason and a fix."""
    name, data = requirement.name, load_package_data()
    is_known_distribution = name in data.installable_module_names or name in data.module_collisions
    if is_known_distribution or requirement.is_conda or not requirement.is_from_index:
        return None
    removal = Fix("Remove it from the requirements.")
    if name in sys.stdlib_module_names and name not in data.removed_modules:
        return "is part of the standard library, not a package", removal
    if name == "pkg-resources":
        return "is an artifact of `pip freeze` on Debian", removal
    for module, distribution in data.distributions.items():
        if canonicalize_name(module) == name:
            fix = Fix(f"Require `{distribution}` instead.")
            return f"is the name of a module, whose package is `{distribution}`", fix
    for pattern, platforms in data.platforms.items():
        if re.fullmatch(pattern, name) and sys.platform not in platforms:
            fix = Fix(f"Add `; sys_platform == '{platforms[0]}'` to it, or remove it.")
            return "exists only for another operating system", fix
    for minor, first_version in data.first_wheels.get(name, {}).items():
        wheels = parse_pep440_constraint(f">={first_version}")
        is_too_old = wheels and not requirement.constraint.overlaps_constraint(wheels)
        if is_too_old and python and python.is_at_least(int(minor)):
            fix = Fix(f"Use a Python before 3.{minor}, or {name} {first_version} or later.")
            return f"is too old to have a wheel for Python {python.minor_version}", fix
    return None
