"""Escaping of keywords that hosting services and release tools act on, even in code spans."""

import re
from collections.abc import Collection

from devskills.describe.facts.issue_links import ISSUE_LIST, find_issues
from devskills.text import compile_lazily

# GitLab's keywords, which include GitHub's. Backticks do not help: a squash commit ignores them.
_CLOSING = compile_lazily(
    rf"""(?<![a-z])(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?)
    [\s:*_`\[\\]{{1,20}}(?:issues?\s+)?(?P<issues>{ISSUE_LIST})""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_RELEASE_TRIGGER = compile_lazily(r"BREAKING[ -]CHANGES?:?|(?i:breaking[ -]changes?:|release-as:)")
_MARKER = compile_lazily(r"<!--(?=\s*/?devskills)")


def escape_triggers(text: str, closed_issues: Collection[str] = ()) -> str:
    """Escape markers, release footers, and closing keywords of issues not in `closed_issues`."""

    def rewrite_reference(match: re.Match[str]) -> str:
        if all(issue in closed_issues for issue in find_issues(match["issues"])):
            return match[0]
        return f"{match[0].removesuffix(match['issues'])}(see {match['issues']})"

    text = _RELEASE_TRIGGER.sub(lambda match: match[0].capitalize().replace(":", " —"), text)
    return escape_markers(_CLOSING.sub(rewrite_reference, text))


def escape_markers(text: str) -> str:
    return _MARKER.sub("<!-- not", text)
