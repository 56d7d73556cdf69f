"""The skills that read, list and search files."""

import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field

from devskills.errors import InputError
from devskills.skills.definition import Effect, Schema, skill
from devskills.skills.result import take_page
from devskills.text import clean_text, compile_lazily
from devskills.workspace.files import read_blocks
from devskills.workspace.root import CALL_TIMEOUT, Workspace
lazy from devskills.workspace.search import SearchTerms, compile_pattern

_BRACE_GROUP = compile_lazily(r"\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 64
_MAX_LINE_CHARACTERS = 2000
_MAX_MATCH_CHARACTERS = 300
_MAX_MATCHES = 200
_MAX_NAMES = 1000
_GLOB_HELP = "A glob for file names (`*.{js,ts}`) or, with a slash, for paths (`src/**/test_*.py`)."


class Glob:
    """Without a slash, `pattern` matches a file name at any depth; with one, the whole path."""

    def __init__(self, pattern: str) -> None:
        globs = _expand_braces(pattern + "**" if pattern.endswith("/") else pattern)
        self._alternatives = [
            glob.removeprefix("./").split("/") if "/" in glob else ["**", glob or "*"]
            for glob in globs
        ]

    def matches_path(self, path: str) -> bool:
        names = path.split("/")
        return any(_match_segments(names, parts) for parts in self._alternatives)


def _expand_braces(pattern: str) -> list[str]:
    pending, expanded = [pattern], []
    while pending:
        text = pending.pop()
        if match := _BRACE_GROUP.search(text):
            before, after = text[: match.start()], text[match.end() :]
            pending += [before + option + after for option in match[1].split(",")]
        else:
            expanded.append(text)
        if len(expanded) > _MAX_ALTERNATIVES:
            raise InputError("The glob has too many alternatives.", hint="Use `*` for some.")
    return expanded


def _match_segments(names: list[str], parts: list[str]) -> bool:
    match_counts = {0}  # the possible counts of `names` that the preceding parts consumed
    for part in parts:
        if part == "**":
            match_counts = set(range(min(match_counts), len(names) + 1))
        else:
            # A directory can be literally named `[id]`.
            match_counts = {
                count + 1
                for count in match_counts
                if count < len(names) and (names[count] == part or fnmatchcase(names[count], part))
            }
        if not match_counts:
            return False
    return len(names) in match_counts


class ReadFileArgs(Schema):
    path: str = Field(description="Relative to the repository's root.")
    start_line: int = Field(default=1, ge=1)
    max_lines: int = Field(default=400, ge=1)


class ListFilesArgs(Schema):
    path: str = Field(default=".", description="A directory, relative to the repository's root.")
    pattern: str = Field(default="*", max_length=200, description=_GLOB_HELP)


class SearchFilesArgs(Schema):
    pattern: str = Field(
        max_length=2000, description="An RE2 regular expression; `(?i)` ignores case."
    )
    path: str = Field(default=".", description="A file or a directory.")
    glob: str = Field(default="*", max_length=200, description=_GLOB_HELP)


class _Deadline:
    def __init__(self) -> None:
        self._end_time = time.monotonic() + CALL_TIMEOUT

    def raise_if_expired(self) -> None:
        if time.monotonic() > self._end_time:
            raise TimeoutError


def _preview_read(workspace: Workspace, args: ReadFileArgs) -> str:
    return f"Read {workspace.paths.make_relative(workspace.paths.usable(args.path))}"


def _preview_list(workspace: Workspace, args: ListFilesArgs) -> str:
    directory = workspace.paths.make_relative(workspace.paths.inside(args.path))
    return f"List {args.pattern} in {directory}"


def _preview_search(workspace: Workspace, args: SearchFilesArgs) -> str:
    compile_pattern(args.pattern)
    root = workspace.paths.make_relative(_resolve_search_root(workspace, args.path))
    return f"Search {args.glob} in {root} for {args.pattern}"


@skill(Effect.READ, preview=_preview_read, cacheable=True)
def read_file(workspace: Workspace, args: ReadFileArgs) -> str:
    """Read numbered lines of a text file as it is now in the work tree. Use it when you know
    the path; to find a line first use search_files, and for a file at a commit use run_git.
    Secret files, such as .env and private keys, are refused.
    """
    path = workspace.paths.usable(args.path)
    lines = (
        f"{number}\t{_truncate_line(line, _MAX_LINE_CHARACTERS)}"
        for number, line in _iter_lines(workspace, path, args.start_line)
    )
    page, has_more = take_page(lines, args.max_lines)
    if has_more:
        page.append(f"[more follows; go on with start_line={args.start_line + len(page)}]")
    return "\n".join(page) or f"[the file has no line {args.start_line}]"


@skill(Effect.READ, preview=_preview_list, cacheable=True)
def list_files(workspace: Workspace, args: ListFilesArgs) -> str:
    """List the files under a directory, at any depth. Use it to learn a project's layout or to
    find a file by name; to find one by content use search_files. What git ignores is left out,
    unless `path` names an ignored directory itself.
    """
    matching_files = _iter_matching_files(workspace, args.path, args.pattern, _Deadline())
    page, has_more = take_page((name for name, _ in matching_files), _MAX_NAMES)
    if has_more:
        page.append("[more files follow; narrow `path` or `pattern` to see them]")
    return "\n".join(page) or "[no file matches]"


@skill(Effect.READ, preview=_preview_search, cacheable=True)
def search_files(workspace: Workspace, args: SearchFilesArgs) -> str:
    """Find the lines that match a regular expression in the work tree's text files, as
    `path:line:text`. Use it to find definitions and uses; to search a commit use run_git with
    `grep`. Secret files, links and what git ignores are skipped. Look-around is not supported.
    """
    pattern, deadline = compile_pattern(args.pattern), _Deadline()
    root = _resolve_search_root(workspace, args.path)
    terms = SearchTerms.from_patterns([args.pattern])
    matches = (
        f"{name}:{match}"
        for name, path in _iter_matching_files(workspace, args.path, args.glob, deadline)
        if name not in workspace.secret_files
        for match in _iter_matching_lines(workspace, path, pattern, terms, deadline, root)
    )
    page, has_more = take_page(matches, _MAX_MATCHES)
    if has_more:
        page.append("[the search was cut short; narrow `pattern`, `path` or `glob` for the rest]")
    return "\n".join(page) or "[no line matches]"


def _resolve_search_root(workspace: Workspace, path: str) -> Path:
    root = workspace.paths.inside(path)
    return root if root.is_dir() else workspace.paths.usable(path)


def _iter_lines(workspace: Workspace, path: Path, start_line: int) -> Iterator[tuple[int, str]]:
    deadline = _Deadline()
    for first_line, block in read_blocks(path):
        deadline.raise_if_expired()
        last_line = first_line + block.count("\n", 0, -1)
        if last_line < start_line:
            continue
        # The whole block is masked, because a private key may begin before `start_line`.
        lines = workspace.presentable(block).split("\n")[: last_line - first_line + 1]
        yield from enumerate(lines[start_line - first_line :], start_line)
        start_line = last_line + 1


def _iter_matching_files(
    workspace: Workspace, directory: str, glob: str, deadline: _Deadline
) -> Iterator[tuple[str, Path]]:
    root = workspace.paths.inside(directory)
    matcher = Glob(glob)
    for path in workspace.walk(root):
        deadline.raise_if_expired()
        name = workspace.paths.make_relative(path)
        if matcher.matches_path(name) or matcher.matches_path(path.relative_to(root).as_posix()):
            yield name, path


def _iter_matching_lines(
    workspace: Workspace,
    path: Path,
    regex: Any,
    terms: SearchTerms,
    deadline: _Deadline,
    root: Path,
) -> Iterator[str]:
    try:
        for first_line, block in read_blocks(path):
            deadline.raise_if_expired()
            text = clean_text(block)
            if not (terms.matches_text(text) or regex.search(text)):
                continue
            masked = workspace.masker.mask_text(text)
            if (masked != text and not terms.matches_text(masked)) or not regex.search(masked):
                continue
            lines = masked.removesuffix("\n").split("\n")
            for number, line in enumerate(lines, first_line):
                if match := regex.search(line):
                    yield f"{number}:{_truncate_line(line, _MAX_MATCH_CHARACTERS, match.start())}"
    except TimeoutError:
        raise
    except OSError, InputError:  # a symlink, a binary file or an unreadable file
        if path == root:  # the caller named this file
            raise


def _truncate_line(line: str, limit: int, match_offset: int = 0) -> str:
    if len(line) <= limit:
        return line
    start = max(match_offset - limit // 3, 0)
    return f"{line[start : start + limit]} [line cut; search_files shows any other part of it]"
