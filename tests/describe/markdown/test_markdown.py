import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from devskills.describe.markdown.triggers import escape_triggers
from devskills.reports.markdown import escape_inline, format_code, format_prose

PIECES = [
    *(
        "`",
        "``",
        "```",
        "~~~",
        "\\",
        "\n",
        "\n\n",
        " ",
        "    ",
        "- ",
        "1. ",
        "> ",
        "|",
        "---",
        "# ",
    ),
    *("@team", "a", "/close", "<!-- devskills:end x -->", "<img src=x>", "&commat;team", "[x]"),
    *("![a](b)", "[a]: b", "[a](b)", "fixes", "#99", ":", "**", "https://a.invalid/", "__a__"),
]
markdown_fragments = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
ALLOWED = re.compile(r"text|code_inline|softbreak|inline|fence|(paragraph|strong|em|.*list.*)_\w+")


def iter_tokens(markdown):
    for token in MarkdownIt("commonmark").enable("table").parse(markdown):
        yield from (token, *(token.children or ()))


@pytest.mark.parametrize("escape", [format_prose, escape_inline, format_code])
@given(text=markdown_fragments)
def test_escaped_text_renders_no_active_markup(escape, text):
    markdown = escape_triggers(escape(text))

    for token in iter_tokens(markdown):
        assert ALLOWED.fullmatch(token.type), (markdown, token.type)
        assert token.type != "text" or not re.search(r"(?<![A-Za-z0-9])@\w", token.content), (
            markdown
        )
    assert not re.search(r"^/|^(?:- |1\. )\[x\]|<!-- devskills", markdown, re.MULTILINE)
    assert not re.search(r"(?<![a-z])fixes[\s:*`]+#99", markdown)


@given(
    text=markdown_fragments.filter(lambda text: text.strip() == text and text and "\n" not in text)
)
def test_code_span_preserves_its_text(text):
    spans = [
        token.content
        for token in iter_tokens(f"In {format_code(text)}")
        if token.type == "code_inline"
    ]
    assert spans == [text]


@pytest.mark.parametrize(
    "text",
    [
        "Use `a<b>` if x < 3 & y[0] > 2, **now**.",
        "Mail me@example.invalid",
        "#12 is a_b, in C:\\dir",
    ],
)
def test_plain_text_is_not_escaped(text):
    assert escape_inline(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Covers packages/*/src/*.ts too",
        "Lint **/*.py and **/*.pyi, not **/build/**",
        "Both *.js and *.ts, *.min.* and *.*",
        "Match a_b*c and d*e, 2*3*4 or x**2 + y**2",
        "Skip *_test.go and test_*",
        "Take *args and **kwargs, as in lib/*",
        "Load src/**/__init__.py and __main__.py",
        "Move pages/_app_/a and _version.py to build_",
        "Ignore *test*.py, *cache*/ and dist/*",
    ],
)
def test_glob_is_rendered_verbatim(text):
    tokens = [
        token for token in iter_tokens(format_prose(text)) if token.type in ("text", "code_inline")
    ]
    assert "".join(token.content for token in tokens) == text


@pytest.mark.parametrize(
    "text",
    [
        "**Note:** it is *not* _really_ ***done***.",
        "A (*small*) **very *big*** __two words__, 2 * 3 and _private",
        "Use **`a*b`**, *snake_case*-like, **.github** and **/api/users**",
    ],
)
def test_emphasis_is_preserved(text):
    assert escape_inline(text) == text


def test_glob_inside_emphasis_is_escaped():
    assert escape_inline("**Only src/*/a/*.ts**") == r"**Only src/\*/a/\*.ts**"


def test_hard_line_breaks_are_preserved():
    assert format_prose("Detect raw mode\nFix paging") == "Detect raw mode\nFix paging"


def test_wrapped_lines_are_joined_and_lists_and_code_are_preserved():
    text = "It was\nslow:\n* one\n  more\n* two\n\n    $ run\n      it\n\nDone."
    assert (
        format_prose(text)
        == "It was slow:\n- one more\n- two\n\n  ```\n  $ run\n    it\n  ```\n\nDone."
    )


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Fixes #12", "Fixes #12"),
        ("It closes #99.", "It closes (see #99)."),
        ("Implements issue o/r#3, #12", "Implements issue (see o/r#3, #12)"),
        ("Fixes UTF-8 names", "Fixes UTF-8 names"),
        ("BREAKING CHANGE: all", "Breaking change — all"),
    ],
)
def test_closing_keywords_are_escaped_for_other_issues(text, result):
    assert escape_triggers(text, ["#12"]) == result
