import codecs
import re
import time
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.text import (
    clean_terminal_output,
    clean_text,
    collapse_whitespace,
    compile_lazily,
    decode_text,
    escape_invisible,
    filter_git_output,
    format_count,
    truncate_text,
)

ESCAPES = [
    *("\x1b[0m", "\x1b[1;38;5;196m", "\x1b[2K", "\x1b[?25l", "\x9b31m", "\x1b(B", "\x1b7"),
    *("\x1b]0;title\x07", "\x1b]8;;https://example.invalid\x1b\\", "\x1bPq#0\x1b\\", "\x9d0;t\x9c"),
]
plain_text = st.text("ab[];0m \t\né漢")
control_text = st.lists(
    st.sampled_from([*ESCAPES, *"\x1b\x9b\x9d[]\r\n\0\x07\ud800"]) | st.text()
).map("".join)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_byte_order_mark_selects_encoding(mark, encoding):
    assert decode_text(mark + "café 漢".encode(encoding)) == "café 漢"


def test_other_encodings_are_not_guessed():
    assert decode_text("café".encode("latin-1")) == "caf\ufffd"


@given(st.lists(st.tuples(plain_text, st.sampled_from(ESCAPES))))
def test_escape_sequences_are_removed_and_text_is_kept(pieces):
    coloured = "".join(text + escape for text, escape in pieces)
    assert clean_text(coloured) == "".join(text for text, _ in pieces)


@given(control_text)
def test_cleaning_removes_control_characters_and_keeps_lines(text):
    cleaned = clean_text(text)
    assert {
        character for character in cleaned if unicodedata.category(character) in ("Cc", "Cs")
    } <= {"\t", "\n"}
    assert 0 <= cleaned.count("\n") - text.count("\n") <= text.count("\r")
    assert clean_text(cleaned) == cleaned


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  a \r\n\tb\r\n", "  a \n\tb\n"),
        ("10%\r50%\r100%\ndone", "10%\n50%\n100%\ndone"),
        ("d\udce9ploie.sh", "d\\xe9ploie.sh"),
        ("\x1b]0;never ended\nnext", "\nnext"),
        ("said â€\x9d and left", "said â€ and left"),
    ],
)
def test_clean_text_returns_expected_text(text, expected):
    assert clean_text(text) == expected


@pytest.mark.parametrize("unit", ["\x1b[", "\x1b[0;", "\x1b]", "\x1b ", "\x9b", "\x9da", "\r"])
def test_cleaning_long_line_takes_linear_time(unit):
    start_time = time.process_time()
    clean_text(unit * 200_000)
    assert time.process_time() - start_time < 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10%\r50%\r100%\r\x1b[K\ndone", "100%\ndone"),
        ("first\rsecond\r", "first\nsecond"),
    ],
)
def test_terminal_output_overwrites_lines_unless_cr_is_its_newline(text, expected):
    assert clean_terminal_output(text) == expected


@given(control_text)
def test_git_output_keeps_its_line_count(text):
    assert filter_git_output(text, clean_text).count("\n") == text.count("\n")


def test_invisible_characters_are_escaped():
    assert escape_invisible("é\t\x1b[2K\r\u202e\u200f\n") == "é\t\\x1b[2K\\r\\u202e\\u200f\n"


@given(st.text("aé漢😀\n"), st.integers(0, 30))
def test_truncation_returns_prefix_within_limit(text, limit):
    prefix = truncate_text(text, limit)
    assert text.startswith(prefix)
    assert len(prefix.encode()) <= limit
    assert (prefix == text) == (len(text.encode()) <= limit)


def test_truncation_prefers_line_break():
    assert truncate_text("first line\nsecond line", 15) == "first line"


def test_formats_whitespace_and_counts():
    assert collapse_whitespace(" a\n\tb ") == "a b"
    assert [format_count(1, "file"), format_count(1200, "patch")] == ["1 file", "1,200 patches"]
    assert [format_count(2, "directory"), format_count(2, "key")] == ["2 directories", "2 keys"]


def test_pattern_is_compiled_on_first_use():
    broken = compile_lazily("(")
    assert compile_lazily("^b$", re.MULTILINE).findall("a\nb") == ["b"]
    with pytest.raises(re.error):
        broken.match("")
