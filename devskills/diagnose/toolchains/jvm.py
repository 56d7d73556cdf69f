"""Compare the JDK that Maven and Gradle would run with the release that the build requires."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from devskills.diagnose.host import Host
from devskills.diagnose.manifests import is_primary, report_missing_toolchain
from devskills.diagnose.messages import build_finding, find_line_number
from devskills.diagnose.toolchain import Check, CheckResult, Toolchain
from devskills.reports.model import CheckSummary, Fix, Location

_RELEASE = (
    r"(?:<(?:maven\.compiler\.(?:release|source)|java\.version|release)>"
    r"|sourceCompatibility\s*=\s*(?:JavaVersion\.VERSION_|['\"])?)(?:1[._])?(\d{1,3})\b"
)
_VERSION_ERROR = (
    r"invalid (?:target|source) release|release version|UnsupportedClassVersion|requires Java"
)


class JvmProject(NamedTuple):
    host: Host
    build_file: str


def check_jdk(project: JvmProject) -> Iterator[CheckResult]:
    host, build_file = project
    java_home, program = host.environ.get("JAVA_HOME"), host.find_program("java")
    if not (java_home or program):
        yield report_missing_toolchain(host, "java", build_file, "Java")
        return
    directory = Path(java_home) if java_home else Path(program or "").resolve().parent.parent
    actual = re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', host.read_text(directory / "release") or "")
    if not actual:
        return
    text = host.read_text(build_file) or ""
    if (required := re.search(_RELEASE, text)) and int(actual[1]) < int(required[1]):
        yield build_finding(
            "toolchain.java-version",
            f"`{build_file}` needs Java {required[1]}, and the build would run Java {actual[1]}.",
            Fix(f"Install JDK {required[1]} or later, and point `JAVA_HOME` at it."),
            evidence=f"`{'JAVA_HOME' if java_home else 'java'}` resolves to `{directory}`.",
            location=Location(build_file, find_line_number(text, _RELEASE)),
            matches_log=host.log.has_match(_VERSION_ERROR),
        )
    yield CheckSummary(f"Java {actual[1]}")


class JvmToolchain(Toolchain[JvmProject]):
    name = "jvm"
    manifest_globs = ("pom.xml", "build.gradle", "build.gradle.kts")
    codes = ("toolchain.java-missing", "toolchain.java-version")

    def find_projects(self, host: Host) -> Sequence[JvmProject]:
        paths = host.find_files(*self.manifest_globs)
        return [JvmProject(host, path) for path in paths if is_primary(host, path)][:1]

    def list_checks(self, project: JvmProject) -> Sequence[Check[JvmProject]]:
        return [check_jdk]


TOOLCHAIN = JvmToolchain()
