"""Decoding, cleaning and formatting text for a model, a report or a terminal."""

import codecs
import re
from collections.abc import Callable
from itertools import islice
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        vars(self)[name] = attribute = getattr(re.compile(*self._source), name)
        return attribute


def compile_lazily[AnyStr: (bytes, str)](pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Defer `re.compile` until first use: compiling is slow, and a run uses few patterns."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))


_ESCAPE = compile_lazily(
    r"""
      (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                     # colours, cursor moves
    | \x1b[]PX^_] [^\x07\x1b\x9c\r\n]* (?:\x07|\x1b\\|\x9c)?  # titles, links
    | [\x90\x9d] [ -~]* (?:\x07|\x1b\\|\x9c)  # 8-bit forms; unterminated, they are mojibake
    | \x1b [ -/]* [0-~]                                       # character sets
    """,
    re.VERBOSE,
)
_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\ud800-\udfff"
_CONTROL = compile_lazily(f"[{_CONTROLS}]")
# Zero-width, bidirectional and tag characters can disguise text.
_INVISIBLE = compile_lazily(
    rf"[{_CONTROLS}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\U000e0000-\U000e007f]"
)


_SURROGATE = compile_lazily(r"[\ud800-\udfff]")
_ESCAPED_BYTE = compile_lazily(rb"\\x([89a-f][0-9a-f])")
_TRAILING_CR = compile_lazily(r"(?<!\r)\r++(?=\n|\Z)")
LONE_CR = compile_lazily(r"\r(?!\r?\n)")
_CR_SYMBOL = "\u240d"


def detect_encoding(prefix: bytes) -> str:
    """Return the encoding that the byte-order mark in `prefix` indicates, or UTF-8."""
    is_utf16 = prefix.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_utf16 else "utf-8-sig"


def decode_text(data: bytes, errors: str = "replace") -> str:
    # The "utf-8-sig" codec is written in Python, and parsers call this for every name.
    return data.decode(detect_encoding(data) if data[:1] >= b"\xef" else "utf-8", errors)


def decode_paths(data: bytes) -> str:
    r"""Decode file names. A byte that is not UTF-8 becomes `\xe9`, so that names stay distinct."""
    return data.decode(errors="backslashreplace")


def encode_path(path: str) -> bytes:
    """Invert `decode_paths` and `escape_surrogates`."""
    data = path.encode(errors="surrogateescape")
    return _ESCAPED_BYTE.sub(lambda match: bytes([int(match[1], 16)]), data)


def unescape_path(path: str) -> str:
    """Convert `path` from the form of `decode_paths` to the form that file system calls take."""
    return encode_path(path).decode(errors="surrogateescape")


def escape_surrogates(text: str) -> str:
    """Escape the bytes that `os.fsdecode` could not decode, in the form of `decode_paths`."""
    return _SURROGATE.sub(_escape_character, text)


def clean_text(text: str) -> str:
    """Remove terminal codes and control characters. CRLF and a lone CR become LF."""
    if not _CONTROL.search(text):
        return text
    text = _TRAILING_CR.sub("", _ESCAPE.sub("", text)).replace("\r", "\n")
    return _CONTROL.sub("", escape_surrogates(text))


def clean_terminal_output(text: str, should_keep: Callable[[str], object] | None = None) -> str:
    """Like `clean_text`, but text after a CR overwrites its line, as on a terminal.

    Nothing is overwritten in output whose only line ending is CR, nor in a line whose
    overwritten part satisfies `should_keep`.
    """
    if "\r" not in text or "\n" not in text.rstrip():
        return clean_text(text)
    lines = []
    for line in _ESCAPE.sub("", text).split("\n"):
        overwritten, _, visible = line.rstrip("\r").rpartition("\r")
        lines.append(line if overwritten and should_keep and should_keep(overwritten) else visible)
    return clean_text("\n".join(lines))


def filter_git_output(text: str, line_filter: Callable[[str], str]) -> str:
    """Apply `line_filter`, which preserves the line count, and show each lone CR as U+240D.

    Git ends lines only at LF. A line break for a CR would shift its line numbers, and let file
    content imitate a patch header. `line_filter` receives LF, so that it sees the file's lines.
    """
    if "\r" not in (text := _TRAILING_CR.sub("", text)):
        return line_filter(text)
    filtered = iter(line_filter(text.replace("\r", "\n")).split("\n"))
    return "\n".join(
        _CR_SYMBOL.join(islice(filtered, line.count("\r") + 1)) for line in text.split("\n")
    )


def escape_invisible(text: str) -> str:
    """Replace control and invisible characters with backslash escapes."""
    return _INVISIBLE.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    is_byte = "\udc80" <= match[0] <= "\udcff"
    return f"\\x{ord(match[0]) & 0xFF:x}" if is_byte else ascii(match[0])[1:-1]


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def truncate_text(text: str, max_bytes: int) -> str:
    """Return a prefix of `text` of at most `max_bytes`, ending at a line break if one is near."""
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    prefix = data[:max_bytes].decode(errors="ignore")
    line_end = prefix.rfind("\n")
    return prefix[:line_end] if line_end > len(prefix) // 2 else prefix


def format_count(count: int, noun: str) -> str:
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("ch") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def get_parent_directory(path: str) -> str:
    """Return the directory of the POSIX `path`. The root is the empty string."""
    return path.rpartition("/")[0]
