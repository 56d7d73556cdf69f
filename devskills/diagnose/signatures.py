"""Log signatures: errors that a pattern identifies, declared in a `signatures.toml`."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
lazy import tomllib

from devskills.diagnose.host import Host
from devskills.diagnose.messages import build_finding
from devskills.reports.model import Finding, FixStep


class LogSignature(NamedTuple):
    """One `[[signature]]` table.

    `message`, `evidence` and `fix_summary` are format strings. Their fields are the named groups
    of `pattern`, `line` (the log line that matched) and `file` (the path that `file_glob` matched).
    """

    code: str
    pattern: str
    message: str
    fix_summary: str
    example: str
    """A real log line, which a test matches against `pattern`."""
    evidence: str = ""
    fix_argv: Sequence[str] = ()
    """Constant, so that text from a log never enters a command."""
    explains: Sequence[str] = ()
    file_glob: str = ""
    """If set, the signature applies only when the project has a file with such a name."""
    group: str = ""
    """The runner matches the signatures without a group. The toolchain matches the others."""


@cache
def load_signatures(path: Path) -> Sequence[LogSignature]:
    return [LogSignature(**entry) for entry in tomllib.loads(path.read_text("utf-8"))["signature"]]


def match_signatures(
    host: Host, path: Path, *, group: str = "", project: str = ""
) -> Iterator[Finding]:
    """Yield an error for each signature of `group` in `path` that matches `host.log`.

    `project` is the directory of the subproject, in which `fix_argv` runs.
    """
    for signature in load_signatures(path) if host.log else ():
        if signature.group != group or not (match := host.log.find_match(signature.pattern)):
            continue
        paths = host.find_files(signature.file_glob) if signature.file_glob else [""]
        if not paths:
            continue
        line = host.log.get_line_at(match.start())
        fields = {**match.groupdict(""), "line": line, "file": paths[0]}
        steps = [FixStep(signature.fix_argv, project)] if signature.fix_argv else []
        yield build_finding(
            signature.code,
            signature.message.format_map(fields),
            host.build_fix(signature.fix_summary.format_map(fields), *steps),
            evidence=signature.evidence.format_map(fields),
            project=project,
            explains=signature.explains,
            matches_log=True,
        )
