import pytest

from devskills.diagnose.log import ErrorLog


@pytest.mark.parametrize(
    ("prefix", "path", "name"),
    [
        ("ImportError: ", "libGL.so.1", "libGL"),
        ("app: error while loading shared libraries: ", "libglib-2.0.so.0", "libglib-2.0"),
        ("Error: ", "/opt/app/vips.so", "vips"),
    ],
)
def test_a_missing_library_is_parsed(prefix, path, name):
    log = ErrorLog(f"start\n{prefix}{path}: cannot open shared object file: No such file")
    [library] = log.missing_libraries
    assert (library.path, library.name) == (path, name)
    assert log.get_line_at(library.position) == log.lines[1]


def test_missing_commands_are_distinct_and_exclude_line_numbers():
    log = ErrorLog("sh: 1: jq: not found\nzsh: command not found: jq\nsh: 12: not found")
    assert log.missing_commands == ["jq"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("open a/go.mod: denied", True),
        ("go.mod.", True),
        ("go.mod.bak", False),
        ("algo.mod", False),
    ],
)
def test_a_name_must_be_a_whole_word(text, expected):
    assert ErrorLog(text).has_word("go.mod") is expected


def test_an_empty_log_or_pattern_never_matches():
    assert not ErrorLog("").has_match(".*")
    assert not ErrorLog("error").has_match("")
