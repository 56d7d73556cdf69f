"""The shell's PATH, and the operating system's tools, libraries, permissions and limits."""

from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.toolchain import HostToolchain
from devskills.diagnose.toolchains.shell import commands, system
from devskills.reports.model import CheckSummary


def summarize_shell(host: Host) -> Iterator[CheckSummary]:
    yield CheckSummary(f"The shell ({host.shell.name}): PATH, and variables that redirect tools")


TOOLCHAIN = HostToolchain(
    name="shell",
    codes=(
        *("shell.path-unexpanded", "shell.path-order", "shell.path-incomplete"),
        *("shell.command-not-found", "shell.space-in-path", "toolchain.tool-too-old"),
        *("toolchain.not-trusted", "toolchain.shim-without-version", "toolchain.library-missing"),
        *("shell.noexec", "shell.permission-denied", "shell.limit", "shell.disk-full"),
    ),
    signatures_path=Path(__file__).with_name("signatures.toml"),
    checks=(
        commands.check_search_path,
        commands.check_missing_commands,
        system.check_libraries,
        commands.check_tool_versions,
        commands.check_word_splitting,
        commands.check_shims,
        system.check_permissions,
        system.check_limits,
        summarize_shell,
    ),
)
