"""Check the Node on PATH against the constraints of the project and its dependencies."""

from collections.abc import Iterator
from itertools import product

from devskills.diagnose.messages import format_evidence, format_names
from devskills.diagnose.shells import SetVariable
from devskills.diagnose.toolchains.node import runtime
from devskills.diagnose.toolchains.node.dependency_tree import InstalledPackage
from devskills.diagnose.toolchains.node.fixes import build_node_switch_fix
from devskills.diagnose.toolchains.node.package_managers import BUN, NPM, YARN
from devskills.diagnose.toolchains.node.project import NodeProject
from devskills.diagnose.toolchains.node.semver import (
    excludes_version,
    pad_version,
    parse_major,
    parse_version,
)
from devskills.reports.model import Finding, Fix, FixStep

_LEGACY_PROVIDER = "--openssl-legacy-provider"
_WEBPACK_COMMANDS = ("webpack", "-scripts ", "vue-cli-service")
_OPENSSL_ERROR = r"ERR_OSSL_EVP_UNSUPPORTED|digital envelope routines::unsupported"
_ENGINE_ERROR = (
    r"EBAD(?:DEV)?ENGINES?|UNSUPPORTED_ENGINE|engine \"node\" is incompatible"
    r"|(?i:(?:requires|using|running|unsupported) node(?:\.?js)? (?:version |[v>^]|\d))"
)
_VERSION_ERROR = (
    rf"{_ENGINE_ERROR}|{_OPENSSL_ERROR}|ERR_REQUIRE_ESM|NODE_MODULE_VERSION|node: bad option"
    r"|SyntaxError: Unexpected (?:token '(?:\?|\.|\|\|=|with)|identifier 'assert)"
    r"|not allowed in NODE_OPTIONS|primordials is not defined|gyp ERR! build error"
    r"|ERR_UNKNOWN_BUILTIN_MODULE"
)


def check_node_installed(project: NodeProject) -> Iterator[Finding]:
    node = runtime.find_executable(project.host, "node")
    if project.manager is BUN or (node and (node.version or node.shim)):
        return
    fix, location = Fix("Install the current LTS of Node.js."), project.root.locate_key()
    if constraints := [*project.version_pins, *_iter_engine_constraints(project)]:
        fix = build_node_switch_fix(project, constraints[0].range)
        location = constraints[0].location
    is_logged = {"node", "npm", "npx"}.intersection(project.log.missing_commands)
    problem = f"does not start: `{node.path} --version` fails" if node else "is not on PATH"
    yield project.build_finding(
        "runtime-missing",
        f"`node` {problem}.",
        fix,
        is_error=project.is_primary,
        location=location,
        explains=("node.manager-missing", "node.not-installed"),
        matches_log=bool(is_logged or project.log.find_match(r"env: .?node.?: No such|^node: ")),
    )


def check_shim(project: NodeProject) -> Iterator[Finding]:
    """asdf and nodenv fail if the pinned version is not installed. mise and Volta download it."""
    node = runtime.find_executable(project.host, "node")
    if not node or not node.shim or node.shim not in ("asdf", "nodenv"):
        return
    pin = runtime.find_shim_pin(node.shim, project.version_pins)
    if pin and not runtime.resolve_shim_version(node, pin):
        argv = ["asdf", "install", "nodejs"] if node.shim == "asdf" else ["nodenv", "install"]
        yield project.build_finding(
            "runtime-missing",
            f"`{pin.source}` pins Node {pin.range}, which {node.shim} has not installed.",
            project.host.build_fix("Install it.", FixStep([*argv, pin.range], project.directory)),
            location=pin.location,
            explains=("node.not-installed",),
            matches_log=bool(project.log.find_match(r"is not installed|No (?:preset )?version")),
        )


def check_version(project: NodeProject) -> Iterator[Finding]:
    node, version = runtime.find_executable(project.host, "node"), project.node_version
    if not node or not version:
        return
    constraints = (*_iter_engine_constraints(project), *project.version_pins)
    violated = [constraint for constraint in constraints if _is_violated(constraint, version)]
    if not violated:
        return
    constraint, log_line = violated[0], project.log.quote_line(_VERSION_ERROR)
    is_enforced = constraint.source == "devEngines.runtime" and project.manager is NPM
    is_enforced &= project.root.package.get_dev_engine("runtime").get("onFail", "error") == "error"
    is_enforced |= constraint.source == "engines.node" and _is_engine_strict(project)
    yield project.build_finding(
        "version-mismatch",
        f"`{constraint.source}` requires Node `{constraint.range}`, but this shell runs {version}.",
        build_node_switch_fix(project, constraint.range),
        is_error=is_enforced,
        evidence=format_evidence([*map(str, violated), f"{node.path} is {version}", log_line]),
        location=constraint.location,
        explains=("node.dependency-engine", "node.openssl", "node.runtime-too-*", "node.addon-abi"),
        matches_log=bool(log_line),
    )


def check_pin_conflicts(project: NodeProject) -> Iterator[Finding]:
    engines = runtime.iter_engine_constraints(project.root.package, project.root.path)
    for pin, other in product(project.version_pins, (*engines, *project.version_pins)):
        if _has_conflict(pin, other):
            yield project.build_finding(
                "version-conflict",
                f"`{pin.source}` pins Node {pin.range}, "
                f"but `{other.source}` requires `{other.range}`.",
                Fix(f"Make `{pin.location}` and `{other.location}` consistent."),
                is_error=False,
                evidence=format_evidence(map(str, (pin, other))),
                location=pin.location,
            )
            return


def check_dependency_engines(project: NodeProject) -> Iterator[Finding]:
    """Transitive dependencies often overstate `engines`, so they count if enforced or logged."""
    if not (version := project.node_version) or project.manager is BUN:
        return
    violations = [
        installed
        for installed in project.tree.packages
        if installed.directory not in project.tree.optional_directories
        and excludes_version(_get_node_range(installed), version)
    ]
    has_error = project.log.find_match(rf"node_modules[/\\]|{_ENGINE_ERROR}")
    logged = [package for package in violations if has_error and project.is_logged(package.name)]
    if not _is_engine_strict(project):
        direct = {installed.directory for _, installed in project.installed_dependencies}
        violations = [package for package in violations if package.directory in direct]
    if not (violations := logged or violations):
        return
    first, node_range = violations[0], _get_node_range(violations[0])
    other_names = format_names(package.name for package in violations[1:])
    lines = (f"{package}: engines.node is {_get_node_range(package)}" for package in violations)
    alternative = f", or use a release of `{first.name}` for {version}"
    is_logged = logged and not project.unresolved_imports
    yield project.build_finding(
        "dependency-engine",
        f"{first} requires Node `{node_range}`, but this shell runs {version}."
        + (f" That version is also excluded by {other_names}." if other_names else ""),
        build_node_switch_fix(project, node_range, alternative),
        is_error=False,
        evidence=format_evidence(lines),
        location=project.locate_dependency(first.name),
        explains=("node.platform-package-missing", "node.addon-*"),
        matches_log=bool(is_logged or project.log.find_match(_VERSION_ERROR)),
    )


def check_openssl(project: NodeProject) -> Iterator[Finding]:
    """webpack before 4.47 and 5.61 hashes with MD4, which OpenSSL 3 in Node 17 rejects."""
    log_line = project.log.quote_line(_OPENSSL_ERROR)
    old_webpacks = [
        installed
        for installed in project.tree.find_packages("webpack")
        if (version := parse_version(installed.version)) < (4, 47) or (5,) <= version < (5, 61)
    ]
    scripts = "\n".join(script for _, _, script in project.iter_scripts())
    setting = project.config.get_setting("node-options")
    options = project.host.environ.get("NODE_OPTIONS", ""), setting.value if setting else ""
    will_fail = (
        project.resolve_package(project.root, "webpack") in old_webpacks
        and any(command in scripts for command in _WEBPACK_COMMANDS)
        and _LEGACY_PROVIDER not in " ".join((*options, scripts))
        and parse_major(project.node_version) >= 17
    )
    is_relevant = old_webpacks or project.is_primary or not project.root.package.text
    if will_fail or (log_line and is_relevant):
        summary = (
            "Upgrade to webpack 5.61 or later, or use Node 16. Until then, allow the old hash."
        )
        yield project.build_finding(
            "openssl",
            f"{old_webpacks[0] if old_webpacks else 'The build'} uses a hash that OpenSSL 3, in "
            "Node 17 and later, rejects (`ERR_OSSL_EVP_UNSUPPORTED`). This shell runs Node "
            f"{project.node_version or 'from a shim'}.",
            project.host.build_fix(summary, SetVariable("NODE_OPTIONS", _LEGACY_PROVIDER)),
            is_error=False,
            evidence=log_line,
            location=project.root.locate_key(),
            matches_log=bool(log_line),
        )


def _iter_engine_constraints(project: NodeProject) -> Iterator[runtime.VersionConstraint]:
    for member in project.members:
        yield from runtime.iter_engine_constraints(member.package, member.path)


def _get_node_range(installed: InstalledPackage) -> str:
    return installed.package.get_section("engines").get("node", "")


def _is_engine_strict(project: NodeProject) -> bool:
    if project.manager is YARN:
        return not project.config.match_setting("ignore-engines")
    return project.config.match_setting("engine-strict") is not None


def _is_violated(constraint: runtime.VersionConstraint, version: str) -> bool:
    """A later release of the same major version satisfies a pin."""
    if not constraint.is_pin:
        return excludes_version(constraint.range, version)
    is_older = parse_version(version)[:2] < parse_version(constraint.range)[:2]
    return is_older or parse_major(constraint.range) != parse_major(version)


def _has_conflict(pin: runtime.VersionConstraint, other: runtime.VersionConstraint) -> bool:
    if other.is_pin:
        return parse_major(pin.range) != parse_major(other.range)
    is_refinement = other.range.lstrip("v~=").startswith(pin.range)
    return excludes_version(other.range, pad_version(pin.range)) and not is_refinement
