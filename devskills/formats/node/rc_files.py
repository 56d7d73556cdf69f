"""Parsers for .npmrc and for Yarn 1's .yarnrc. Both yield (key, value, line number)."""

from collections.abc import Iterator

from devskills.formats.documents import decode_source
from devskills.text import compile_lazily

_MAX_LINE_LENGTH = 2000
_NPMRC_SETTING = compile_lazily(r"\s*([^\s;#=\[][^=]*?)(?:\[\])?\s*(?:=\s*(.*?))?(?:\s+[;#].*|\s*)")
_YARNRC_SETTING = compile_lazily(r'\s*"?(?:--(?:install\.|\*\.)?)?([^\s"#]+)"?\s+"?(.*?)"?\s*')


def parse_npmrc(data: bytes) -> Iterator[tuple[str, str, int]]:
    for number, line in enumerate(decode_source(data).split("\n"), 1):
        if match := _NPMRC_SETTING.fullmatch(line[:_MAX_LINE_LENGTH]):
            yield match[1], "true" if match[2] is None else match[2].strip("\"'"), number


def parse_yarnrc(data: bytes) -> Iterator[tuple[str, str, int]]:
    for number, line in enumerate(decode_source(data).split("\n"), 1):
        if match := _YARNRC_SETTING.fullmatch(line[:_MAX_LINE_LENGTH]):
            yield match[1], match[2], number
