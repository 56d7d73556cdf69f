"""The error log under diagnosis, parsed once for all toolchains."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from devskills.diagnose.excerpts import shorten_line

_MAX_LINE_LENGTH = 800  # a minified line in a stack trace would make regex searches slow
_MAX_QUOTE_LENGTH = 300
_COMMAND = r"(\w[\w.+-]{0,60})"
_MISSING_COMMAND_PATTERNS = (
    rf"command not found: {_COMMAND}",
    rf"(?:^|: ){_COMMAND}: (?:command )?not found\s*$",
    rf"(?:Unknown command:? '?|Command ['\"]){_COMMAND}(?:['\"] not found|'?\s*$)",
    rf"(?:env|make(?:\[\d+\])?): \W?{_COMMAND}\W?: No such file or directory",
    rf"'{_COMMAND}' is not recogni[sz]ed",
    rf"\"{_COMMAND}\": executable file not found in",
    rf"spawn(?:Sync)? {_COMMAND} ENOENT|Failed to spawn: `{_COMMAND}`",
    rf"(?:linker|is) `{_COMMAND}` (?:not found|not installed|installed\?)",
    rf"(?:C compiler \"|command '){_COMMAND}['\"] (?:not found|failed: No such file)",
    rf"\b{_COMMAND} executable not found",
    rf"Could not find `{_COMMAND}`|The {_COMMAND} command could not be found",
    rf"_execute_child\n(?:.*\n){{1,3}}FileNotFoundError: .*directory: '{_COMMAND}'",
)
_MISSING_LIBRARY = r"(?<![\w./+@-])([\w./+@-]+\.so[\d.]*): cannot open shared object(?: file)?"


class MissingLibrary(NamedTuple):
    """A shared object that the dynamic loader could not open."""

    path: str
    position: int
    text: str

    @property
    def name(self) -> str:
        """The file name without `.so` and the version, such as `libGL`."""
        return self.path.rpartition("/")[2].rpartition(".so")[0]


class ErrorLog:
    """Cleaned but unmasked text. An empty log is falsy, and matches no pattern."""

    def __init__(self, text: str) -> None:
        self.lines = [shorten_line(line, _MAX_LINE_LENGTH) for line in text.split("\n")]
        self.text = "\n".join(self.lines)

    def __bool__(self) -> bool:
        return bool(self.text)

    def find_match(self, pattern: str) -> re.Match[str] | None:
        """Return the first case-sensitive match. `^` and `$` match at each line."""
        return re.search(pattern, self.text, re.MULTILINE) if self else None

    def iter_matches(self, pattern: str) -> Iterator[re.Match[str]]:
        """Yield every match, with the flags of `find_match`."""
        return re.finditer(pattern, self.text, re.MULTILINE) if self else iter(())

    def has_match(self, pattern: str) -> bool:
        """Return whether a non-empty `pattern` occurs, ignoring case."""
        return bool(self and pattern and re.search(pattern, self.text, re.I | re.MULTILINE))

    def has_word(self, name: str, *, allow_suffix: bool = False) -> bool:
        """Return whether `name` occurs as a whole word or as whole path components.

        With `allow_suffix`, a member or an extension may follow, as in `glob.sync` or `tsc.js`.
        """
        if name not in self.text:
            return False
        boundary = r"(?![\w-])" if allow_suffix else r"(?![\w-]|\.\w)"
        return bool(re.search(rf"(?<![\w.-]){re.escape(name)}{boundary}", self.text))

    def has_file_name(self, path: str) -> bool:
        return self.has_word(path.rpartition("/")[2])

    def filter_lines(self, pattern: str) -> list[str]:
        """Return the lines that contain `pattern`, ignoring case."""
        return list(filter(re.compile(pattern, re.I).search, self.lines)) if self else []

    def get_line_at(self, position: int) -> str:
        return self._get_line_suffix(self.text.rfind("\n", 0, position) + 1)

    def quote_line(self, pattern: str) -> str:
        """Return the first line that matches, from at most 150 characters before the match."""
        if not (match := self.find_match(pattern)):
            return ""
        line_start = self.text.rfind("\n", 0, match.start()) + 1
        return self._get_line_suffix(max(line_start, match.start() - _MAX_QUOTE_LENGTH // 2))

    def find_captures(self, *patterns: str) -> list[str]:
        """Return the distinct values of the last group of each match, ignoring case."""
        matches = (
            match
            for pattern in (patterns if self else ())
            for match in re.finditer(pattern, self.text, re.I | re.MULTILINE)
        )
        return list(dict.fromkeys(match[match.lastindex or 0] for match in matches))

    @cached_property
    def missing_commands(self) -> list[str]:
        """The commands that a shell or a runtime reported as not found."""
        names = self.find_captures(*_MISSING_COMMAND_PATTERNS)
        return [name for name in names if not name.isdigit() and name.lower() != "error"]

    @cached_property
    def missing_libraries(self) -> list[MissingLibrary]:
        matches = re.finditer(_MISSING_LIBRARY, self.text)
        return [MissingLibrary(match[1], match.start(), match[0]) for match in matches]

    def _get_line_suffix(self, start: int) -> str:
        return self.text[start:].partition("\n")[0].strip()[:_MAX_QUOTE_LENGTH]
