"""Escaping untrusted text for Markdown, so that it creates no markup, mention or command."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from devskills.text import collapse_whitespace, compile_lazily, escape_invisible

_WRAP_COLUMN = 64
_INLINE = compile_lazily(
    r"""(?P<span>(?<!`)(?P<ticks>`{1,3})(?!`).{1,500}?(?<!`)(?P=ticks)(?!`))
    |(?P<url>\bhttps?://(?:[\w./:%?=~+,-]|(?<=/)@|\#|&(?=\w+=))+)
    |(?P<name>(?<![A-Za-z0-9])@\w(?:[\w./@-]*\w)?|(?<![\w./])[\w./]{0,80}__\w+__[\w@]*(?:\.py\b[\w@]*)?)
    |(?P<special>`|<(?=[A-Za-z/!?])|&(?=\#?\w+;)|\\(?![A-Za-z0-9])|~(?=~))
    |(?P<link>\](?=[(\[:]))
    |(?P<delimiter>\*+|_+)""",
    re.VERBOSE | re.ASCII,
)
# Stricter than CommonMark: emphasis surrounds whole words, and a `*` inside one is a glob.
_EMPHASIS_OPENER = compile_lazily(
    r"""(?<![^\s(\["'*_\u2014\u201c])(?!\*?_\w+\.\w)(?:\*\*+(?=\S)|[*_]++(?![\s./]))"""
)
_EMPHASIS_CLOSER = compile_lazily(r"(?<![\s/\\-])(?<!\w_)[*_]+(?![^\W_]|[/*]|\.[\w*{])")
# A line that starts with `/` is a command to GitLab, and to many bots.
_BLOCK_START = compile_lazily(
    r"^(?:\d+(?=[.)](?: |$))|(?=[/>|]|#+(?: |$)|[-+*] |[-=_* :|]+$|\[[ xX]\]))"
)
_LIST_ITEM = compile_lazily(r" {0,5}(?:[-*+•]|(\d{1,3})[.)]) +(?=\S)")
_HEADING = compile_lazily(r"#{1,6} +(?=\S)")
_VERBATIM = compile_lazily(
    r"""^[ ]{0,3}(?P<fence>`{3,}|~{3,})[^`\n]*\n(?P<fenced>(?s:.*?))(?:^[ ]{0,3}(?P=fence)|\Z)
    |(?:(?<=\n\n)|\A)(?P<indented>(?:(?:[ ]{4}|\t|\|).*(?:\n|\Z))+)""",
    re.VERBOSE | re.MULTILINE,
)


def format_code(text: str) -> str:
    text = escape_invisible(text).replace("\n", "\\n") or " "
    backticks = "`" * (_measure_backtick_run(text) + 1)
    return f"{backticks} {text} {backticks}" if "`" in text else f"`{text}`"


def format_code_list(names: Sequence[str], limit: int) -> str:
    return format_list([format_code(name) for name in names[: limit + 1]], limit, total=len(names))


def format_list(items: Sequence[str], limit: int, *, total: int | None = None) -> str:
    total = len(items) if total is None else total
    if total <= limit + 1:  # "and 1 more" is no shorter than the item
        return ", ".join(items)
    return f"{', '.join(items[:limit])} and {total - limit:,} more"


def format_bullets(items: Sequence[str], limit: int, indent: str = "") -> str:
    if len(items) > limit + 1:
        items = [*items[:limit], f"and {len(items) - limit:,} more"]
    return "\n".join(f"{indent}- {item}" for item in items)


def escape_inline(text: str) -> str:
    """Return `text` as one line in which only code spans and emphasis remain markup."""
    text = escape_invisible(collapse_whitespace(text))
    emphasis = _find_emphasis(text)
    escaped = _INLINE.sub(
        lambda match: match[0] if match.start() in emphasis else _escape_match(match), text
    )
    return _BLOCK_START.sub(lambda match: match[0] + "\\", escaped, count=1)


def format_sentence(text: str) -> str:
    """Capitalize and punctuate `text`. A first word that may be an identifier keeps its case."""
    first_word = text.partition(" ")[0]
    text = text[0].upper() + text[1:] if first_word.isalpha() and first_word.islower() else text
    needs_period = text[-1:].isalnum() or text.endswith(("`", ")", "'", '"'))
    return f"{escape_inline(text)}." if needs_period else escape_inline(text)


def format_prose(text: str) -> str:
    """Escape paragraphs, lists and code blocks, and join hard-wrapped lines."""
    blocks: list[str] = []
    position = 0
    for match in _VERBATIM.finditer(text):
        blocks += _iter_paragraphs(text[position : match.start()])
        if verbatim := (match["fenced"] or match["indented"] or "").strip("\n"):
            blocks.append(format_code_block(verbatim))
        position = match.end()
    return "\n\n".join([*blocks, *_iter_paragraphs(text[position:])])


def _find_emphasis(text: str) -> set[int]:
    """Return the offsets of the delimiter runs in `text` that pair up around whole words."""
    offsets: set[int] = set()
    openers: dict[str, list[re.Match[str]]] = {"*": [], "_": []}
    for run in (match for match in _INLINE.finditer(text) if match["delimiter"]):
        stack = openers[run[0][0]]
        # One run can close two openers, as in `**very *much***`.
        last_runs = [opener[0] for opener in stack[-2:]]
        count = next((size for size in (1, 2) if "".join(last_runs[-size:]) == run[0]), 0)
        if count and _EMPHASIS_CLOSER.match(text, run.start()):
            offsets |= {run.start(), *(opener.start() for opener in stack[-count:])}
            del stack[-count:]
        elif _EMPHASIS_OPENER.match(text, run.start()):
            stack.append(run)
    return offsets


def _escape_match(match: re.Match[str]) -> str:
    before = match.string[match.start() - 1 : match.start()]
    after = match.string[match.end() : match.end() + 1]
    if run := match["delimiter"]:
        # Neither a run between spaces nor an underscore before a letter can close emphasis.
        is_inert = before == after == " " or (run[0] == "_" and after.isalnum())
        return run if is_inert else f"\\{run[0]}" * len(run)
    if match["span"]:
        return match[0]
    if match["url"]:
        return match[0].replace("@", "%40")
    if match["link"]:
        return "] "
    if match["special"]:
        return "&lt;" if match[0] == "<" else f"\\{match[0]}"
    # Adjacent backticks would merge into one unmatched run.
    return f"{' ' if before == '`' else ''}`{match[0]}`{' ' if after == '`' else ''}"


def _iter_paragraphs(text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", text):
        lines: list[list[str]] = []
        previous = ""
        for line in filter(str.strip, paragraph.split("\n")):
            if item := _LIST_ITEM.match(line):
                lines.append([f"{item[1]}. " if item[1] else "- ", line[item.end() :]])
            elif heading := _HEADING.match(line):
                lines += [["", f"**{line[heading.end() :].strip()}**"], ["", ""]]
            elif lines and not _is_intentional_break(previous, line):
                lines[-1][1] += f" {line}"
            else:
                lines.append(["", line])
            previous = line
        if lines:
            yield "\n".join(bullet + escape_inline(content) for bullet, content in lines if content)


def _is_intentional_break(previous: str, line: str) -> bool:
    """Wrapping does not explain a break before a capitalized word that fits on `previous`."""
    fits_previous_line = len(previous) + len(line.split()[0]) < _WRAP_COLUMN
    return fits_previous_line and line[0].isupper() and not previous.endswith((".", ","))


def format_code_block(text: str) -> str:
    fence = "`" * max(_measure_backtick_run(text) + 1, 3)
    # Indented, no line parses as a command or a trailer in tools that ignore fences.
    return textwrap.indent(f"{fence}\n{textwrap.dedent(escape_invisible(text))}\n{fence}", "  ")


def _measure_backtick_run(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)
