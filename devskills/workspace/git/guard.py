"""Guarding a model's git call: the allowlist, the operands, and then the output."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from devskills.errors import DeniedError, InputError
from devskills.text import decode_text
from devskills.workspace.git.bounded import BoundedGit
from devskills.workspace.git.clean_filters import hide_filter_changes
from devskills.workspace.git.diffs import redact_secret_hunks
from devskills.workspace.git.masked_grep import run_masked_grep
from devskills.workspace.git.masked_history import (
    SEARCH_OPTIONS,
    HistorySearch,
    check_history_search,
)
from devskills.workspace.git.policy import GitCall, parse_git_call
from devskills.workspace.git.runner import Git
from devskills.workspace.paths import PathGuard
from devskills.workspace.processes import ProcessResult
from devskills.workspace.secret_files import SecretFiles


class GuardedGit:
    """Runs one call. `timeout` includes the git queries that validate it."""

    def __init__(
        self,
        git: Git,
        paths: PathGuard,
        secret_files: SecretFiles,
        sanitize: Callable[[str], str],
        timeout: float,
    ) -> None:
        self._git = git
        self._paths = paths
        self._secret_files = secret_files
        self._runner = BoundedGit(git, paths, sanitize, deadline=time.monotonic() + timeout)

    def check_call(self, args: Sequence[str]) -> tuple[GitCall, bool]:
        """Return the parsed call, and whether it shows a blob."""
        call = parse_git_call(args)
        for operand in call.operands:
            self._check_inside(operand)
        shows_blob = call.rules.prints_content and self._check_content(call)
        if call.get_values(*SEARCH_OPTIONS) and call.name != "grep":
            check_history_search(call)
        if shows_blob and (call.name == "grep" or call.get_values(*SEARCH_OPTIONS)):
            raise DeniedError("A blob cannot be searched.", hint="Pass a commit, `--` and a path.")
        return call, shows_blob

    def run_call(self, args: Sequence[str], max_bytes: int) -> ProcessResult:
        call, shows_blob = self.check_call(args)
        with self._hide_filter_changes(call) as env:
            if call.name == "grep":
                result = run_masked_grep(self._runner, call, max_bytes)
            elif call.get_values(*SEARCH_OPTIONS):
                search = HistorySearch(self._runner, call, self._is_withheld)
                result = search.run_search(max_bytes, env)
            else:
                result = self._runner.run_command(call.build_argv(), max_bytes, env=env)
        if shows_blob and "\0" in decode_text(result.stdout):
            raise InputError("The object is a binary file.", hint="Only text is read.")
        if b"over limit" in result.stderr:
            raise InputError("A file exceeds git's allocation limit.", hint="Use read_file on it.")
        if shows_blob and call.name != "diff" and len(call.operands) == 1:
            return result
        return replace(result, stdout=redact_secret_hunks(result.stdout, self._is_withheld))

    def _hide_filter_changes(self, call: GitCall) -> AbstractContextManager[dict[str, str]]:
        lists_modified = call.name == "ls-files" and call.get_values("-m", "--modified")
        if lists_modified or call.name in ("status", "diff"):
            return hide_filter_changes(self._git, self._runner.remaining_seconds / 3)
        return nullcontext({})

    def _check_inside(self, operand: str) -> None:
        """`diff` reads any two files if one is outside, which git decides lexically."""
        self._paths.inside(operand)
        normalized = Path(os.path.normpath(operand))
        if normalized.parts[:1] == ("..",) or (
            normalized.is_absolute() and not normalized.is_relative_to(self._git.root)
        ):
            raise DeniedError(
                f"{operand} traverses a directory outside the repository.",
                hint="Use a path relative to the repository root.",
            )

    def _is_withheld(self, path: str) -> bool:
        return path in self._secret_files or ".git" in path.split("/")

    def _check_content(self, call: GitCall) -> bool:
        """Reject objects with a secret path or with no path. Return whether any is a blob."""
        paths = [path for span in call.get_values("-L") for path in _iter_colon_suffixes(span)]
        for path in (*call.operands, *paths) if call.name == "blame" else paths:
            self._paths.usable(path)
        names = [name for operand in call.operands for name in _list_object_names(operand)]
        object_types = dict(zip(names, self._read_object_types(names), strict=True))
        for name, object_type in object_types.items():
            if object_type == "blob":
                self._check_blob(name)
            elif object_type == "tree" and call.name not in ("show", "cat-file"):
                # Paths under a bare tree lack their directory, which may be what makes them secret.
                raise DeniedError(f"{name} is a tree.", hint="Pass a commit, then `--` and a path.")
        return "blob" in object_types.values()

    def _check_blob(self, name: str) -> None:
        revision = _parse_revision(name)
        if revision is None or (revision and self._read_object_types([revision]) != ["commit"]):
            raise DeniedError(f"{name} is a blob with no file path.", hint="Use COMMIT:path.")
        for path in _iter_colon_suffixes(name):
            self._paths.reject_secret(os.path.normpath(path).replace(os.sep, "/"))

    def _read_object_types(self, names: Sequence[str]) -> list[str]:
        """Return each name's object type with tags peeled, or git's error text for a non-object."""
        if not names:
            return []
        if any(re.search(r"[\n\r]", name) for name in names):
            raise DeniedError("An operand contains a line break.", hint="Pass one per item.")
        # A path follows the colon, so `^{}` cannot be appended.
        peeled = (name if _parse_revision(name) is not None else f"{name}^{{}}" for name in names)
        stdin = os.fsencode("".join(f"{name}\n" for name in peeled))
        result = self._runner.run_command(["cat-file", "--batch-check=%(objecttype)"], stdin=stdin)
        if result.status:
            raise self._git.build_error("cat-file", result)
        object_types = [decode_text(line) for line in result.stdout.split(b"\n")[:-1]]
        if any(object_type.endswith(" ambiguous") for object_type in object_types):
            raise InputError("A short object id is ambiguous.", hint="Use more of its digits.")
        return object_types


def _list_object_names(operand: str) -> set[str]:
    """Return every object name that `operand` could be: itself, or either end of a range."""
    operand = operand.lstrip("^")
    ends = re.split(r"\.\.\.?", operand, maxsplit=1)
    return {name for name in (operand, re.sub(r"\^(?:[!@]|-\d*)$", "", operand), *ends) if name}


def _parse_revision(name: str) -> str | None:
    """Return the REVISION of `REVISION:path`: empty for the index, None if there is no path."""
    depth = 0
    for position, character in enumerate(name):
        if character == "{":
            depth += 1
        elif character == "}" and depth:
            depth -= 1
        elif character == ":" and not depth:
            return name[:position]
    return None


def _iter_colon_suffixes(argument: str) -> Iterator[str]:
    """Yield the text after each colon. One of these is the path, whatever precedes it."""
    return (argument[colon.end() :] for colon in re.finditer(":", argument))
