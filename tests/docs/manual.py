"""The pages of the manual, read as Markdown."""

from functools import cache

from markdown_it import MarkdownIt

from tests.support.tools import PROJECT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in PROJECT.glob("docs/*.md"))]


@cache
def parse_tokens(page):
    """Return the block tokens and their children, in document order."""
    blocks = MarkdownIt().enable("table").parse((PROJECT / page).read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_code_blocks(page, *languages):
    return [
        token.content
        for token in parse_tokens(page)
        if token.type == "fence" and token.info in languages
    ]


def list_code_spans(page):
    return [token.content for token in parse_tokens(page) if token.type == "code_inline"]
