"""Scripts and hooks as the kernel executes them, their call sites, and their fixes."""

import codecs
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devskills.diagnose.host import Host
from devskills.diagnose.host.programs import is_program
from devskills.diagnose.messages import format_operand
from devskills.diagnose.toolchains.git.worktree import Worktree
from devskills.reports.model import Fix, FixStep, Location
from devskills.text import compile_lazily, decode_text, get_parent_directory

_HEAD_BYTES = 2048
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CALLER_GLOBS = (
    *("README*", "readme*", "CONTRIBUTING*", "INSTALL*", "DEVELOP*", "SETUP*", "HACKING*"),
    *("Makefile", "GNUmakefile", "[Jj]ustfile", "Taskfile.y*ml", "package.json", "Procfile*"),
    *("*.sh", "tox.ini", ".pre-commit-config.yaml"),
)
_CALL = compile_lazily(
    r"""(?: ^[ \t]*(?:[$%>-][ \t]+)?[@-]? | (?:&&|\|\||[;|]|\$\()[ \t]* | ":[ \t]*"
          | ^[ \t]*(?:entry|cmd|web|worker|release):[ \t]+ )
    (?:(?:sudo|exec|time|then|do|[A-Z_]+=\S*)[ \t]+)*
    (?P<path>[\w.-]+(?:/[\w.-]+)+)(?=[\s";)]|$)(?![ \t]*[:=])""",
    re.VERBOSE | re.MULTILINE,
)
_INLINE_CALL = compile_lazily(r"`(?P<path>\./[\w./-]+)[ `]")
_ENTRY_POINT = compile_lazily(
    r"^[ \t]*(?:ENTRYPOINT|CMD|RUN|entrypoint:|command:)"
    r"""[ \t]+\[?[ \t]*["']?(?P<path>[\w./-]+\.sh)""",
    re.MULTILINE,
)
_MAX_CALLERS = 150


class Script(NamedTuple):
    path: str
    head: bytes
    is_executable: bool

    @property
    def shebang(self) -> list[str]:
        line = decode_text(self.head[:256]).partition("\n")[0]
        return line[2:].split() if re.match(r"#![ \t]*[^[\s]", line) else []

    @property
    def interpreter(self) -> str:
        """A path, or a name that `env` resolves on PATH."""
        program, *args = self.shebang or [""]
        if program.endswith("/env") and is_program(program):
            words = re.sub(r"(?:^| )(?:-[uCP]|--unset|--chdir) \S+", "", " ".join(args)).split()
            return next((word for word in words if not re.match(r"-|\w+=", word)), "")
        return program

    @property
    def is_shell(self) -> bool:
        if self.shebang:
            return bool(re.search(r"(?:^|/)(?:ba|da|z|k|a)?sh$", self.interpreter))
        return self.path.endswith((".sh", ".bash", ".zsh"))

    @property
    def has_crlf(self) -> bool:
        """An isolated CR in a comment or a here-document has no effect, and is ignored."""
        is_on_first_line = self.head.partition(b"\n")[0].endswith(b"\r")
        is_on_most_lines = self.head.count(b"\r\n") * 2 > self.head.count(b"\n")
        return (is_on_first_line or is_on_most_lines) and b"\0" not in self.head

    @property
    def has_byte_order_mark(self) -> bool:
        return self.head.startswith(_BYTE_ORDER_MARKS)


def read_script(host: Host, path: str) -> Script | None:
    head = host.read_bytes(path, _HEAD_BYTES)
    return None if head is None else Script(path, head, os.access(host.root / path, os.X_OK))


def is_interpreter_missing(host: Host, script: Script) -> bool:
    name = script.interpreter
    if not name or os.name == "nt" or re.search(r"[@{$%<\0]", name):  # a template's placeholder
        return False
    return not (is_program(host.root / name) if "/" in name else host.find_program(name))


def build_chmod_fix(host: Host, paths: Sequence[str]) -> Fix:
    step = FixStep(["chmod", "+x", *map(format_operand, paths)])
    return host.build_fix("Set the executable bit.", step, is_safe=host.are_inside_root(paths))


def build_crlf_fix(tree: Worktree, paths: Sequence[str]) -> Fix:
    host = tree.host
    # Only GNU sed supports `\r`, and `-i` without an argument.
    editor = ("sed", "-i") if sys.platform == "linux" else ("perl", "-pi", "-e")
    steps = [FixStep([*editor, r"s/\r$//", *map(format_operand, paths)])]
    if tree.is_enabled("core.autocrlf"):
        steps.insert(0, FixStep(["git", "config", "core.autocrlf", "input"]))
    summary = "Convert to LF. A line such as `*.sh text eol=lf` in `.gitattributes` keeps it so."
    # With mixed line endings or a binary payload, some CRs may be significant.
    is_uniform = all(
        b"\0" not in data and data.count(b"\n") == data.count(b"\r\n")
        for data in (host.read_bytes(path) or b"" for path in paths)
    )
    return host.build_fix(summary, *steps, is_safe=is_uniform and host.are_inside_root(paths))


def find_call_sites(host: Host) -> dict[str, Location]:
    """Return the first call site of each file that is executed by its path."""
    project_paths = set(host.files)
    call_sites = {path: Location(path) for path in host.find_files("gradlew", "mvnw")}
    container_files = host.find_files("Dockerfile*", "*compose*.y*ml")[:_MAX_CALLERS]
    for caller in [*host.find_files(*_CALLER_GLOBS)[:_MAX_CALLERS], *container_files]:
        text = host.read_text(caller) or ""
        is_container = caller in container_files
        calls = _iter_entry_points(host, text) if is_container else _iter_calls(caller, text)
        for path, offset in calls:
            if path in project_paths and path != caller and not _has_chmod(text, path):
                call_sites.setdefault(path, Location(caller, text.count("\n", 0, offset) + 1))
    return call_sites


def _iter_calls(caller: str, text: str) -> Iterator[tuple[str, int]]:
    is_document = caller.lower().endswith((".md", ".rst", ".txt"))
    for match in (*_CALL.finditer(text), *(_INLINE_CALL.finditer(text) if is_document else ())):
        is_continuation = text[: match.start()][-3:].rstrip("\r\n").endswith("\\")
        is_json_value = caller.endswith(".json") and not _is_in_scripts(text, match.start())
        # Most paths in a document are references, not commands.
        is_reference = is_document and not re.match(r"\./|bin/|script/", match["path"])
        if not (is_continuation or is_json_value or is_reference):
            path = posixpath.join(get_parent_directory(caller), match["path"])
            yield posixpath.normpath(path), match.start("path")
            if caller.endswith(".sh"):
                yield posixpath.normpath(match["path"]), match.start("path")


def _iter_entry_points(host: Host, text: str) -> Iterator[tuple[str, int]]:
    """An image preserves a file's mode but not its path, so files are matched by name."""
    dockerfiles = map(host.read_text, host.find_files("Dockerfile*")[:_MAX_CALLERS])
    matches = list(_ENTRY_POINT.finditer(text))
    if matches and not any("chmod" in (dockerfile or "") for dockerfile in dockerfiles):
        for match in matches:
            paths = host.find_files(posixpath.basename(match["path"]))
            if len(paths) == 1:
                yield paths[0], match.start("path")


def _is_in_scripts(text: str, offset: int) -> bool:
    match = re.search(r'"scripts"\s*:\s*\{(?:"(?:[^"\\]|\\.)*+"|[^"}])*+', text)
    return bool(match and match.start() + len('"scripts"') < offset < match.end())


def _has_chmod(text: str, path: str) -> bool:
    name = re.escape(posixpath.basename(path))
    return "chmod" in text and bool(re.search(rf"chmod .*(?:{name}|\*)", text))
