"""Verifying an answer's file and line citations against the model's inputs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devskills.agent.evidence import FILE_NAME, EvidenceVerifier

UNVERIFIED = " [unverified]"
_CITATION = re.compile(
    r"""^[ ]*(?P<fence>```+|~~~+)(?s:.*?)(?:^[ ]*(?P=fence)|\Z) | \b[a-z]{2,9}://[^\s`]+  # skipped
    |(?: `(?P<quoted>[^`\n:]{1,300}) | (?<![\w.@/-])(?P<bare>[\w.@/][\w.@/-]{0,300}+)(?=:\d) )
     (?: :(?P<lines>\d{1,9}(?:(?:[-\u2013]|,(?(quoted)[ ]?))\d{1,9})*)(?::\d+)? )? (?(quoted)`)
    |`[^`\n]*`  # skipped""",
    re.VERBOSE | re.MULTILINE,
)
# The extension must not be a top-level domain or a version wildcard.
_PATH = re.compile(r"[\w.@+/()\[\]-]*[\w\]]\.(?!(?:com|org|net|io|dev|local|x)$)[A-Za-z]\w{0,9}")
_NUMBERED_LINE = re.compile(r"^(\d+)[\t:]|^\^?[0-9a-f]{7,}.{0,300}? (\d+)\)", re.MULTILINE)
# A line number after a file name, in search results, findings, compiler errors or tracebacks.
_LINE_SUFFIX = r"""(?:[:(]|["'`]?,? line |-(?=\d+-))(\d+)"""
_UNTRUSTED_TAG = re.compile(r"\A<untrusted_data>\n|\n</untrusted_data>\Z")
_STEP_HEADER = re.compile(r"^\[step \d+: .*\]\n", re.MULTILINE)
_HUNK_HEADER = re.compile(
    r"^@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@", re.MULTILINE
)


@dataclass(frozen=True)
class Citation:
    path: str
    line: int | None
    last_line: int | None
    is_verified: bool
    """Whether the model's inputs contain those lines. Without a line, the file must exist."""


@dataclass(frozen=True)
class _ModelInput:
    text: str
    arguments: str = ""
    """The arguments of the tool call that returned `text`."""
    is_error: bool = False
    written_content: str = ""
    """The complete content of a file that the call wrote."""


class CitationVerifier:
    """Verifies citations against `messages`: the user's text and the skills' results."""

    def __init__(self, root: Path, messages: Sequence[Mapping[str, Any]]) -> None:
        self._root = root
        self._inputs = list(_iter_model_inputs(messages))
        # A failed test run shows real lines, but "no such file" echoes a nonexistent path.
        self._verifier = EvidenceVerifier(item.text for item in self._inputs if not item.is_error)

    def verify_citations(self, answer: str) -> tuple[str, list[Citation]]:
        """Unverified citations are marked, since dropping a sentence could invert the answer."""
        citations: dict[str, Citation | None] = {}

        def mark_unverified(match: re.Match[str]) -> str:
            if match[0] not in citations:
                citations[match[0]] = self._parse_citation(match)
            citation = citations[match[0]]
            return match[0] + UNVERIFIED if citation and not citation.is_verified else match[0]

        text = _CITATION.sub(mark_unverified, answer)
        return text, list(dict.fromkeys(filter(None, citations.values())))

    def _parse_citation(self, match: re.Match[str]) -> Citation | None:
        path = (match["quoted"] or match["bare"] or "").removeprefix("./")
        lines = [*map(int, re.findall(r"\d+", match["lines"] or ""))]
        exists = self._is_file(path)
        if not (exists or _PATH.fullmatch(path)):
            return None
        if lines:
            ranges = list(self._iter_line_ranges(path))
            is_verified = all(any(line in line_range for line_range in ranges) for line in lines)
            return Citation(path, lines[0], lines[-1], is_verified)
        # `os.path`, `net/http.Client` and `/etc/hosts.conf` are not files of the repository.
        if path.find("/") < 1 or not (exists or FILE_NAME.search(path)):
            return None
        is_known = exists or any(self._iter_line_ranges(path))
        is_verified = is_known or bool(self._verifier.filter_claims([f"`{path}`"]))
        return Citation(path, None, None, is_verified)

    def _is_file(self, path: str) -> bool:
        return (self._root / path).is_file()

    def _build_suffix_patterns(self, path: str) -> list[str]:
        """Go, Java and tools that run in a subdirectory print only a suffix of a file's path."""
        suffixes = (path[slash.end() :] for slash in re.finditer("/", path) if self._is_file(path))
        return [
            _build_path_pattern(suffix, not_after=r"\w./\\-")
            for suffix in suffixes
            if not self._is_file(suffix)
        ]

    def _iter_line_ranges(self, path: str) -> Iterator[range]:
        name = _build_path_pattern(path, not_after=r"\w.-")
        names = (name, *self._build_suffix_patterns(path))
        for model_input in self._inputs:
            arguments, output = model_input.arguments, model_input.text
            numbers = [
                number for pattern in names for number in re.findall(pattern + _LINE_SUFFIX, output)
            ]
            if re.search(name, arguments):  # a file that was read or blamed
                numbers += map("".join, _NUMBERED_LINE.findall(output))
            yield from (
                range(int(number), int(number) + 1) for number in numbers if len(number) < 10
            )
            is_git_show = re.search(rf':(?:[^":]*/)?{name}"', arguments)  # `show REF:path`
            if is_git_show and not model_input.is_error:
                yield range(1, output.rstrip().count("\n") + 2)
            if model_input.written_content and re.search(name, arguments):
                yield range(1, model_input.written_content.rstrip().count("\n") + 2)
            for patch in output.split("diff --git ")[1:]:
                if re.search(name, patch.partition("\n")[0]):
                    yield from _iter_hunk_ranges(patch)


def _iter_model_inputs(messages: Sequence[Mapping[str, Any]]) -> Iterator[_ModelInput]:
    calls = {}
    for content in (message["content"] for message in messages):
        if isinstance(content, str):
            yield _ModelInput(content)
            continue
        for block in map(dict[str, Any], content):  # assistant blocks are SDK objects
            if block["type"] == "tool_use":
                calls[block["id"]] = block["input"]
            elif block["type"] == "tool_result":
                parts = _split_chain_result(block["content"], calls[block["tool_use_id"]])
                for text, arguments in parts:
                    yield _build_model_input(arguments, text, is_error=block["is_error"])


def _build_model_input(arguments: object, text: str, *, is_error: bool) -> _ModelInput:
    match arguments:
        case {"path": path, "content": str(content), **rest} if not is_error:
            written = "" if rest.get("old_text") else content
            return _ModelInput(text, json.dumps(path, ensure_ascii=False), written_content=written)
    return _ModelInput(text, json.dumps(arguments, ensure_ascii=False), is_error)


def _build_path_pattern(path: str, *, not_after: str) -> str:
    escaped = re.escape(path).replace("/", r"[/\\]")
    return rf"{escaped}(?<![{not_after}]{escaped})(?![\w-]|\.\w)"  # the literal first, for speed


def _split_chain_result(result: str, arguments: object) -> list[tuple[str, object]]:
    """Split a chain's result, so that each step is evidence only for its own file."""
    text = _UNTRUSTED_TAG.sub("", result)
    match arguments:
        case {"steps": [*steps]} if _STEP_HEADER.match(text):
            return list(zip(_STEP_HEADER.split(text)[1:], steps, strict=False))
    return [(text, arguments)]


def _iter_hunk_ranges(patch: str) -> Iterator[range]:
    for old, old_count, new, new_count in _HUNK_HEADER.findall(patch):
        yield range(int(old), int(old) + int(old_count or 1))
        yield range(int(new), int(new) + int(new_count or 1))
