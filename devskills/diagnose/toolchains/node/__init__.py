"""The Node toolchain: projects that npm, pnpm, Yarn or Bun installs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.toolchain import Check, CheckResult, Toolchain
from devskills.reports.model import Finding
lazy from devskills.diagnose.toolchains.node.checks import CHECKS
lazy from devskills.diagnose.toolchains.node.discovery import find_projects, summarize_projects
lazy from devskills.diagnose.toolchains.node.errors import explain_log
lazy from devskills.diagnose.toolchains.node.project import NodeProject

_NODE_ERROR = r"node:internal|internal/modules|Node\.js v\d|npm (?:ERR!|error)|^node: "
_CODES = """
    runtime-missing version-mismatch version-conflict dependency-engine openssl
    manager-missing manager-version malformed-file dependency-unavailable
    lock-conflict lock-outdated
    not-installed package-missing package-stale wrong-installer command-broken
    platform-package-missing addon-platform addon-abi addon-not-built
    peer-conflict version-skew patch-outdated command-undeclared script-syntax
    dev-omitted options setting variable-unset
    import-undeclared import-case import-extension import-built-in import-missing-file
    import-unresolved not-built runtime-too-old runtime-too-new module-kind package-release
    registry install-failed addon-build addon-library step-missing
    script-missing wrong-folder command-local duplicate out-of-memory
"""


class NodeToolchain(Toolchain["NodeProject"]):
    name = "node"
    codes = tuple(f"node.{code}" for code in _CODES.split())
    manifest_globs = ("package.json", ".nvmrc", ".node-version", ".tool-versions", "*mise.toml")
    signatures_path = Path(__file__).with_name("signatures.toml")

    def is_applicable(self, host: Host) -> bool:
        return super().is_applicable(host) or bool(host.log.find_match(_NODE_ERROR))

    def find_projects(self, host: Host) -> Sequence[NodeProject]:
        host.start_probe("node", "--version")  # runs while the checks are imported
        return find_projects(host)

    def list_checks(self, project: NodeProject) -> Sequence[Check[NodeProject]]:
        return CHECKS if project.is_active else ()

    def explain_log(
        self, projects: Sequence[NodeProject], findings: Sequence[Finding]
    ) -> Iterable[Finding]:
        return () if any(finding.matches_log for finding in findings) else explain_log(projects)

    def summarize_projects(self, projects: Sequence[NodeProject]) -> Iterable[CheckResult]:
        return summarize_projects(projects)


TOOLCHAIN = NodeToolchain()
