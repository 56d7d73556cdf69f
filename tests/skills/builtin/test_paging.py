import re

import pytest

from devskills.errors import InputError
from devskills.skills.result import take_page


def read_all_pages(call_skill, name, **arguments):
    """Follow the `start_line` hints to the last page, and return all lines."""
    lines, start = [], 1
    while True:
        *page, last = call_skill(name, start_line=start, **arguments).split("\n")
        if not (hint := re.search(r"go on with start_line=(\d+)", last)):
            assert start > 1, "everything fitted on one page"
            return [*lines, *page, last]
        lines += page
        start = int(hint[1])


def test_read_file_pages_cover_large_file(repo, call_skill):
    lines = [f"{number} {'é' * 900}" for number in range(1, 330)]
    repo.write_files({"large.txt": "\r\n".join(lines)})
    expected = [f"{number}\t{line}" for number, line in enumerate(lines, 1)]
    assert read_all_pages(call_skill, "read_file", path="large.txt") == expected


def test_run_git_pages_cover_all_output(repo, call_skill):
    lines = [*(f"line {number}" for number in range(5000)), *(["漢" * 5900] * 4), "", "end"]
    repo.create_commit("start", {"a.txt": "\n".join(lines)})
    assert read_all_pages(call_skill, "run_git", args=["show", "HEAD:a.txt"]) == lines


def test_line_longer_than_page_is_truncated_with_marker(repo, call_skill):
    repo.create_commit("start", {"a.txt": f"first\n{'x' * 90_000}\nlast\n"})
    first, long, last = call_skill("run_git", args=["show", "HEAD:a.txt"]).split("\n")
    assert (first, last) == ("first", "last")
    assert "line cut" in long


def test_line_longer_than_block_preserves_line_numbers(repo, call_skill):
    repo.write_files({"a.txt": f"first\n{'x' * 1_200_000}needle\nlast\n"})
    first, long, last = call_skill("read_file", path="a.txt").split("\n")
    assert (first, last) == ("1\tfirst", "3\tlast")
    assert "line cut; search_files" in long
    assert re.fullmatch(r"a.txt:2:x+needle .*", call_skill("search_files", pattern="needle"))


def test_size_limit_is_reported_on_last_page(repo, call_skill):
    repo.create_commit("start", {"a.txt": f"{'.' * 999}\n" * 2100})
    assert "size limit" in call_skill("run_git", args=["show", "HEAD:a.txt"], start_line=1990)


def test_start_line_past_end_is_reported(branch, call_skill):
    assert call_skill("read_file", path="app.py", start_line=3) == "[the file has no line 3]"
    assert call_skill("run_git", args=["log"], start_line=99) == "[the output has no line 99]"


def test_truncated_listing_has_hint(repo, call_skill):
    repo.write_files({f"{number}.txt": "word\n" for number in range(1001)})
    assert "narrow `path` or `pattern`" in call_skill("list_files")
    assert "narrow `pattern`" in call_skill("search_files", pattern="word")


def test_timeout_returns_partial_page():
    def iter_until_timeout(*lines):
        yield from lines
        raise TimeoutError

    assert take_page(iter_until_timeout("a"), 10) == (["a"], True)
    with pytest.raises(InputError, match="Stopped after"):
        take_page(iter_until_timeout(), 10)
