"""Extraction of issue and ticket references from commit messages and branch names."""

import re
from collections.abc import Iterator

from devskills.text import compile_lazily

TICKET = r"[A-Z][A-Z0-9]{1,9}-\d+(?!-?\d)"
ISSUE = rf"""(?:[\w.-]{{1,99}}(?:/[\w.-]{{1,99}}){{0,5}})?\#\d+
    |https?://[\w.:/-]{{1,300}}/(?:issues|pull|work_items)/\d+|(?-i:{TICKET})|gh-\d+"""
ISSUE_LIST = rf"(?:{ISSUE})\b(?:(?:,?\ and\ |,\ ?|\ &\ |\ )(?:{ISSUE})\b)*"

_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII
_ISSUE = compile_lazily(ISSUE, _FLAGS)
_ISSUE_NUMBER = compile_lazily(r"[#/-]\d")
_CLOSING = compile_lazily(
    rf"""(?P<negation>(?:n't|\bnot|\bnever|\bmay|\bmight|\bpartly|\bpartial(?:ly)?)\ (?:\w+\ )?)?
    \b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\ +(?:issues?\ )?[\[<]?(?P<issues>{ISSUE_LIST})""",
    _FLAGS,
)
_MENTION = compile_lazily(
    rf"""\b(?:refs?|references?|see(?:\ also)?|relate[sd](?:\ to)?|part\ of|issues?|ticket|jira
    |implement(?:s|ed|ing)?|fixing|closing|resolving)
    :?\ +[\[<]?(?P<issues>{ISSUE_LIST})""",
    _FLAGS,
)
TICKET_TAG = compile_lazily(rf"^\[?({TICKET})\]?:? +| +[\[(]({TICKET})[\])]$")
_TICKET_IN_SUBJECT = compile_lazily(rf"^({TICKET})[: ]|[\[(]({TICKET})[\])]")
_NEXT_WORD = compile_lazily(r" (?!(?:by|and|in|for|with|when|as|too)\b)[a-z]")
_BRANCH_TICKET = compile_lazily(
    rf"(?<![A-Za-z0-9])({TICKET})(?![\d.])|(?:^|/)([a-z]{{2,5}}-\d{{3,6}})(?=[_-][a-z])"
)
# GitHub and GitLab name a branch created from an issue `123-its-title`.
_BRANCH_ISSUE = compile_lazily(
    r"(?:^|[/_-])(?:issues?|gh)[/_-]?(\d+)(?![\d.])|(?:^|/)(?!20[23]\d|[45]0\d-)(\d{2,6})-[a-z]",
    re.IGNORECASE,
)
_NON_PROJECT_KEY = compile_lazily(
    "AES|ARM|BASE|BUG|COVID|CRC|CVE|CWE|ECMA|ERROR|ES|FEAT|FIX|GHSA|GPT|HTTP|IEEE|ISO|ISSUE|JDK|MD"
    "|PATCH|PEP|PR|PYTHON|NODE|REVERT|RFC|RSA|SHA|TLS|UTF|WIN|X86"
)


def find_closed_issues(message: str) -> list[str]:
    matches = _CLOSING.finditer(_select_reference_lines(message))
    return [issue for match in matches if not match["negation"] for issue in _extract_issues(match)]


def find_mentioned_issues(message: str) -> list[str]:
    lines = _select_reference_lines(message)
    matches = (match for pattern in (_CLOSING, _MENTION) for match in pattern.finditer(lines))
    tags = " ".join(map("".join, _TICKET_IN_SUBJECT.findall(message.partition("\n")[0])))
    return [*find_issues(tags), *(issue for match in matches for issue in _extract_issues(match))]


def iter_branch_issues(branch: str) -> Iterator[str]:
    if numbers := _BRANCH_ISSUE.findall(branch):
        yield from (f"#{number}" for number in map("".join, numbers))
        return
    for ticket in map("".join, _BRANCH_TICKET.findall(branch)):
        yield from find_issues(ticket.upper())


def find_issues(text: str) -> list[str]:
    matches = _ISSUE.findall(text)
    return [name for name in matches if not _NON_PROJECT_KEY.fullmatch(name.partition("-")[0])]


def _select_reference_lines(message: str) -> str:
    """Prefilter `message` for the link patterns, which are slow and never span lines."""
    return "\n".join(filter(_ISSUE_NUMBER.search, message.split("\n")))


def _extract_issues(match: re.Match[str]) -> list[str]:
    """Exclude a ticket-like token that modifies the next word, as in "fixed MP-3 playback"."""
    names = find_issues(match["issues"])
    if _NEXT_WORD.match(match.string, match.end()):
        return [name for name in names if not re.fullmatch(TICKET, name)]
    return names
