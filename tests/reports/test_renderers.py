import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from devskills.reports.model import CheckSummary, Finding, Fix, Location, Report, Severity
from devskills.reports.renderers import RENDERERS

SPECIAL_CHARACTERS = "<b>@all ]]> {0} [a](b) \x1b[2J\x00\uffff"
REPORT = Report(
    "diagnose",
    [
        Finding(
            code="python.missing",
            severity=Severity.ERROR,
            message="`redis` is not installed.",
            evidence="redis==5",
            location=Location("my app/requirements.txt", 3),
            fix=Fix("Install it.", "pip install redis==5"),
            symptoms=[
                Finding(
                    code="python.import", severity=Severity.ERROR, message="`import redis` fails."
                )
            ],
        ),
        Finding(
            code="shell.odd",
            severity=Severity.WARNING,
            message=SPECIAL_CHARACTERS,
            evidence=f"```\n/close\n{SPECIAL_CHARACTERS}",
        ),
    ],
    [CheckSummary("Python 3.12"), CheckSummary("Docker", was_skipped=True)],
)


@pytest.mark.parametrize("name", RENDERERS)
def test_renderer_shows_every_finding_without_control_characters(name):
    output = RENDERERS[name](REPORT)
    for expected in ("python.missing", "shell.odd", "is not installed.", "pip install redis==5"):
        assert expected in output
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", output) and not output.endswith("\n")


@pytest.mark.parametrize("name", RENDERERS)
def test_renderer_name_is_a_format_option(repo, name):
    repo.create_commit("start", {"deploy.sh": "#!/bin/sh\r\necho ok\r\n"})
    result = repo.run_devskills("diagnose", "--format", name)
    assert result.returncode == 1 and "deploy.sh" in result.stdout


def test_github_has_one_annotation_per_finding():
    first, second = RENDERERS["github"](REPORT).split("\n")
    assert first.startswith("::error title=python.missing,file=my app/requirements.txt,line=3::")
    assert second.startswith("::warning title=shell.odd::")


def test_text_has_the_position_format_that_editors_parse():
    text = RENDERERS["text"](REPORT)
    assert text.startswith(
        "my app/requirements.txt:3:1: error: `redis` is not installed. [python.missing]\n"
        "    redis==5\n"
        "    as a result: `import redis` fails.\n"
        "    fix: Install it.\n"
        "      pip install redis==5\n"
    )
    assert text.endswith("checked: Python 3.12\nskipped: Docker\n\n1 error and 1 warning.")
    assert "\x1b" not in text


def test_json_has_the_documented_fields():
    first, second = json.loads(RENDERERS["json"](REPORT))["findings"]
    assert first["location"] == {"path": "my app/requirements.txt", "line": 3}
    assert first["fix"] == {"summary": "Install it.", "command": "pip install redis==5"}
    assert (second["location"], second["fix"]) == (None, None)


def test_markdown_escapes_special_characters():
    markdown = RENDERERS["markdown"](REPORT)
    page = re.sub(r"(?s)<code>.*?</code>", "", MarkdownIt().render(markdown))
    assert not re.search(r"<b>|<a |@all|/close", page) and "pip install redis==5" in markdown


def test_junit_is_well_formed_and_fails_only_for_errors():
    [suite] = ElementTree.fromstring(RENDERERS["junit"](REPORT))
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "1", "1"]
    assert "pip install" in suite.find("testcase/failure").text


def test_sarif_has_rules_levels_and_escaped_locations():
    [run] = json.loads(RENDERERS["sarif"](REPORT))["runs"]
    first, second = run["results"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [
        "python.missing",
        "shell.odd",
    ]
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20app/requirements.txt"},
        "region": {"startLine": 3},
    }
    assert second["level"] == "warning" and r"{{0}} \[a\](b)" in second["message"]["text"]
