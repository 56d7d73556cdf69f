from devskills.formats.go_mod import parse_go_mod
from devskills.formats.tool_versions import parse_tool_versions


def test_go_directive_has_its_line_and_the_verb_of_its_block():
    text = 'module "a"\r\n\r\nrequire (\r\n\tb v1\r\n\tc v2 // indirect\r\n)\r\ngo\r\n'

    assert list(parse_go_mod(text)) == [
        (1, ["module", "a"], False),
        (4, ["require", "b", "v1"], False),
        (5, ["require", "c", "v2"], True),
        (7, ["go"], False),
    ]


def test_tool_versions_skips_comments_and_keeps_a_tool_without_versions():
    text = "# comment\nnodejs 26 system # comment\n\nruby\n"

    assert list(parse_tool_versions(text)) == [(2, "nodejs", ["26", "system"]), (4, "ruby", [])]


def test_single_tool_file_contains_only_versions():
    assert list(parse_tool_versions("3.4.1\n", "ruby")) == [(1, "ruby", ["3.4.1"])]
