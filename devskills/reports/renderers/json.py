"""The JSON format. Its keys are documented, and programs parse them."""

import json
from dataclasses import asdict
from typing import Any

from devskills.reports.model import Finding, Report


def render_json(report: Report) -> str:
    document = {
        "findings": [
            finding.as_json() | (_build_api_fields(finding) if report.coverage else {})
            for finding in report.findings
        ],
        **(asdict(report.coverage) if report.coverage else {}),
        "checked": [check.text for check in report.checks if not check.was_skipped],
        "skipped": [check.text for check in report.checks if check.was_skipped],
        "summary": report.summary or None,
        "ignored": report.ignored_count,
    }
    return json.dumps(document, indent=2)


def _build_api_fields(finding: Finding) -> dict[str, Any]:
    return {
        "operation": finding.operation or None,
        "reproduce": finding.reproduce or None,
        "opinion": finding.model_comment or None,
    }
