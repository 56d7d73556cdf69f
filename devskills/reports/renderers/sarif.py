"""The SARIF 2.1.0 format."""

import json
import re
from typing import Any
from urllib.parse import quote

from devskills import __version__
from devskills.reports.model import Finding, Location, Report, Severity
from devskills.reports.renderers.text import iter_detail_lines
from devskills.text import encode_path

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def render_sarif(report: Report) -> str:
    rules = [{"id": code} for code in sorted({finding.code for finding in report.findings})]
    driver = {"name": "devskills", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "results": [*map(_build_result, report.findings)]}
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2)


def _build_result(finding: Finding) -> dict[str, Any]:
    # In a SARIF message, brackets delimit links and braces delimit placeholders.
    text = re.sub(r"[\[\]]", r"\\\g<0>", "\n".join([finding.message, *iter_detail_lines(finding)]))
    # GitHub code scanning rejects a result with no location, so the default is the root directory.
    location = finding.location or Location(".")
    uri = quote(encode_path(location.path), safe="/:" if "://" in location.path else "/")
    region = {"region": {"startLine": location.line}} if location.line else {}
    return {
        "ruleId": finding.code,
        "level": _LEVELS[finding.severity],
        "message": {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}],
    }
