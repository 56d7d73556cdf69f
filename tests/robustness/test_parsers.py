import random

import pytest

from devskills.formats.documents import FormatError, load_document
from devskills.formats.manifests import parse_manifest
from devskills.formats.python.declarations import parse_requirement
from devskills.formats.python.versions import parse_poetry_constraint, parse_version
from devskills.workspace import audit_log
from tests.robustness.parsers import PARSERS, REQUIREMENTS, SETUP_CFG, create_mutation, run_parser


@pytest.mark.parametrize("name", PARSERS)
def test_parser_reads_sample_and_handles_mutations(name):
    read, sample = PARSERS[name]
    read(sample.encode())
    source = random.Random(name)
    for _ in range(200):
        run_parser(name, create_mutation(sample, source))


def test_corrupt_audit_log_line_does_not_affect_others(tmp_path):
    line = (
        '{"v":1,"time":"2027-01-01T00:00:00Z","run":"%s","command":"ask","root":"/","kind":"skill",'
        '"name":"read_file","status":"ok","ms":1,"arguments":{"path":["a"]}}'
    )
    source = random.Random(0)
    corrupt_lines = (
        create_mutation(line % "bad", source)[: source.randrange(300)] for _ in range(500)
    )
    valid_line = (line % "good").encode() + b"\n"
    (tmp_path / "audit-000001.jsonl").write_bytes(
        b"".join(mutated_line + valid_line for mutated_line in corrupt_lines)
    )
    assert sum(entry.run == "good" for entry in audit_log.read_entries(tmp_path) if entry) == 500


@pytest.mark.parametrize("text", ["  a: 1\nb: 2\n", "a:\u00a01\nb: 2\n", "// note\n{a: 1}\n"])
def test_yaml_with_trailing_content_is_rejected(text):
    with pytest.raises(FormatError) as raised:
        load_document("a.yaml", text.encode())
    assert "at line 2" in raised.value.detailed_message


def test_only_the_first_of_several_yaml_documents_is_read():
    assert load_document("a.yaml", b"---\na: 1\n---\nb: 2\n") == {"a": 1}


@pytest.mark.parametrize("end", ["\r", "\r\n"])
@pytest.mark.parametrize(
    ("name", "sample"), [("setup.cfg", SETUP_CFG), ("requirements.txt", REQUIREMENTS)]
)
def test_python_manifests_accept_any_newline_style(name, sample, end):
    saved, read = sample.replace("\n", end).encode(), PARSERS[name][0]
    assert "rich" in [requirement.name for requirement in read(saved).requirements]
    assert read(saved).requirements == read(sample.encode()).requirements
    assert parse_manifest(name, saved) == parse_manifest(name, sample.encode())


def test_version_exceeding_integer_digit_limit_is_invalid():
    assert parse_version("9" * 5000) is None and parse_poetry_constraint("^" + "9" * 5000) is None
    assert parse_requirement("rich>=1,<" + "9" * 5000) is None


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("offline =\u00a0true", "no-break space"),
        ("```toml", "Markdown fence"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("# one\r# two", "line endings"),
        ('secret_paths = ["config\\secrets"]', "paths with `/`"),
        ("model = \u201cother\u201d", "straight quotes"),
        ("timeout = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_settings_syntax_error_has_specific_hint(repo, line, hint):
    repo.write_files({".devskills.toml": f"# Shared\n{line}\n"})
    result = repo.run_devskills("status")
    assert result.returncode == 2 and hint in result.stderr
