import pytest

from devskills.formats.documents import FormatError, load_document


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 12:30, 2024-01-01, 1_000]", ["no", "on", "12:30", "2024-01-01", "1_000"]),
        ("[true, ~, 010, 0o10, 0x10, 1e3, '1']", [True, None, 10, 8, 16, 1000.0, "1"]),
        ("{200: a, true: b}", {"200": "a", "true": "b"}),
        ("[&a {x: 1, y: 1}, {<<: *a, y: 2}]", [{"x": 1, "y": 1}, {"x": 1, "y": 2}]),
        ("!!python/name:os.system text", "text"),
        ("", None),
    ],
)
def test_yaml_is_parsed_as_version_1_2(text, value):
    assert load_document("a.yaml", text.encode()) == value


@pytest.mark.parametrize("name", ["a.json", "a.yaml", "a.toml"])
@pytest.mark.parametrize("data", [b"{", b"a\0", b"[" * 100_000], ids=["cut", "binary", "deep"])
def test_invalid_content_raises_format_error(name, data):
    with pytest.raises(FormatError):
        load_document(name, data)
