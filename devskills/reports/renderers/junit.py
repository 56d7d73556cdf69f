"""The JUnit XML format."""

import re
lazy from xml.etree.ElementTree import Element, SubElement, indent, tostring

from devskills.reports.model import Finding, Report, Severity
from devskills.reports.renderers.text import iter_detail_lines
from devskills.text import escape_invisible

_PATHS_BY_COUNT_ATTRIBUTE = frozendict(
    tests="testcase", failures="*/failure", skipped="*/skipped", errors="*/error"
)


def render_junit(report: Report) -> str:
    """Only an error is a JUnit failure, because only an error sets the exit status."""
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=f"devskills {report.command}")
    for finding in report.findings:
        _add_finding(suite, finding)
    for result in report.coverage.operations if report.coverage else ():
        if result.status != "failed":
            test_case = _add_test_case(suite, "operation", result.operation)
            if result.status == "skipped":
                SubElement(test_case, "skipped", message=_escape_text(result.reason))
    for check in () if report.coverage else report.checks:
        test_case = _add_test_case(suite, "checked", check.text)
        if check.was_skipped:
            SubElement(test_case, "skipped")
    for attribute, path in _PATHS_BY_COUNT_ATTRIBUTE.items():
        suite.set(attribute, str(len(suite.findall(path))))
    indent(suites)
    return tostring(suites, encoding="unicode")


def _add_finding(suite: Element, finding: Finding) -> None:
    name = f"{finding.operation}: {finding.message}".removeprefix(": ")
    test_case = _add_test_case(suite, finding.code, name)
    if finding.severity is Severity.ERROR:
        body = SubElement(test_case, "failure", message=_escape_text(name), type=finding.code)
    else:
        body = SubElement(test_case, "system-out")
    location_lines = [f"at: {finding.location}"] if finding.location else []
    body.text = _escape_text("\n".join([*location_lines, *iter_detail_lines(finding)]))


def _add_test_case(suite: Element, class_name: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=class_name, name=_escape_text(name))


def _escape_text(text: str) -> str:
    """Replace the characters that XML 1.0 forbids."""
    return re.sub("[\ufffe\uffff]", "\ufffd", escape_invisible(text))
