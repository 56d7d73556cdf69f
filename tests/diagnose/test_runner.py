"""The runner, and the contract of every toolchain and signature."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from devskills import diagnose
from devskills.diagnose.host import Host
from devskills.diagnose.messages import build_finding
from devskills.diagnose.runner import group_symptoms, run_toolchain
from devskills.diagnose.signatures import load_signatures, match_signatures
from devskills.diagnose.toolchain import HostToolchain
from devskills.diagnose.toolchains import TOOLCHAINS
from devskills.errors import InputError
from devskills.reports.model import CheckSummary, Finding, Fix, Severity
from devskills.workspace.root import Workspace

SIGNATURES = [
    pytest.param(toolchain, signature, id=signature.code)
    for toolchain in TOOLCHAINS
    if toolchain.signatures_path
    for signature in load_signatures(toolchain.signatures_path)
]
FINDING = build_finding("demo.broken", "It is broken.", Fix("Repair it."))


def create_host(repo, log=""):
    return Host(Workspace(repo.path), repo.path, log)


def run_demo_checks(repo, *checks):
    toolchain = HostToolchain(name="demo", codes=[FINDING.code], checks=checks)
    return run_toolchain(toolchain, create_host(repo))


@pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=lambda toolchain: toolchain.name)
def test_toolchain_contract(repo, toolchain):
    assert [other.name for other in TOOLCHAINS].count(toolchain.name) == 1
    assert len(set(toolchain.codes)) == len(toolchain.codes) > 0
    assert all(re.fullmatch(r"[a-z]+\.[a-z][a-z0-9-]*", code) for code in toolchain.codes)
    if toolchain.manifest_globs:
        assert not toolchain.is_applicable(create_host(repo))
    manifests = {glob.replace("*", ""): "= {[\n" for glob in toolchain.manifest_globs}
    repo.write_files(manifests)
    status = repo.run_git("status", "--porcelain", "--ignored")
    host = create_host(repo, "an unknown error")

    results = run_toolchain(toolchain, host)  # DEVSKILLS_DEBUG raises on a bug or an unknown code

    assert toolchain.is_applicable(host) or not manifests
    assert all(isinstance(result, Finding | CheckSummary) for result in results)
    findings = [result for result in results if isinstance(result, Finding)]
    assert all(finding.fix or finding.severity is Severity.INFO for finding in findings)
    assert repo.run_git("status", "--porcelain", "--ignored") == status


def test_every_signature_file_belongs_to_a_toolchain():
    paths = set(Path(diagnose.__file__).parent.rglob("signatures.toml"))
    assert paths == {toolchain.signatures_path for toolchain in TOOLCHAINS} - {None}


@pytest.mark.parametrize(("toolchain", "signature"), SIGNATURES)
def test_a_signature_matches_its_example(repo, toolchain, signature):
    def match_log(log):
        host = create_host(repo, log)
        return list(match_signatures(host, toolchain.signatures_path, group=signature.group))

    path = signature.file_glob.replace("*", "")
    repo.write_files({path: ""} if path else {})
    match = re.search(signature.pattern, signature.example, re.MULTILINE)
    line = create_host(repo, signature.example).log.get_line_at(match.start())
    fields = {**match.groupdict(""), "file": path, "line": line}
    message = signature.message.format_map(fields)

    [finding] = [finding for finding in match_log(signature.example) if finding.message == message]

    assert finding.code == signature.code and finding.code in toolchain.codes
    assert (finding.severity, finding.matches_log) == (Severity.ERROR, True)
    assert finding.evidence == signature.evidence.format_map(fields)
    assert finding.fix.summary == signature.fix_summary.format_map(fields)
    assert (finding.fix.command is not None) == bool(signature.fix_argv)
    assert not finding.fix.steps
    assert match_log("AssertionError: 1 != 2") == []


def test_log_text_fills_the_message_and_never_the_command(repo, tmp_path):
    path = tmp_path / "signatures.toml"
    path.write_text(
        '[[signature]]\ncode = "demo.broken"\npattern = "^no (?P<name>.+)"\nexample = "no a"\n'
        'message = "`{name}` is missing."\nevidence = "{line}"\nfix_summary = "Add {name}."\n'
        'fix_argv = ["echo", "{name}"]\n'
    )

    [finding] = match_signatures(create_host(repo, "start\nno {line}\nend"), path)

    assert (finding.message, finding.evidence) == ("`{line}` is missing.", "no {line}")
    assert finding.fix == Fix("Add {line}.", "echo '{name}'")


def test_duplicate_results_are_dropped(repo):
    summary = CheckSummary("The demo")
    assert run_demo_checks(repo, lambda host: [FINDING, summary] * 2) == [FINDING, summary]


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (InputError("No access.", hint="Log in."), "Some demo checks: No access. Log in."),
        (KeyError("a"), "Some demo checks, because of a bug in devskills (KeyError: 'a')"),
    ],
)
def test_an_exception_keeps_earlier_findings_and_reports_a_skip(repo, monkeypatch, error, text):
    def raise_error(host):
        raise error

    monkeypatch.delenv("DEVSKILLS_DEBUG")
    results = run_demo_checks(repo, lambda host: [FINDING], raise_error)
    assert results == [FINDING, CheckSummary(text, was_skipped=True)]


def test_an_undeclared_code_raises_in_debug_mode(repo):
    with pytest.raises(ValueError, match=r"'demo\.other' is not in the codes of 'demo'"):
        run_demo_checks(repo, lambda host: [build_finding("demo.other", "", None)])


def create_finding(code, severity=Severity.ERROR, **fields):
    return build_finding(code, "", None, severity=severity, **fields)


@pytest.mark.parametrize(("matches_log", "group_count"), [(True, 1), (False, 2)])
def test_findings_that_match_the_log_are_grouped_across_projects(matches_log, group_count):
    cause = create_finding("node.missing", project="web", explains=["shell.*"], matches_log=True)
    symptom = create_finding("shell.not-found", matches_log=matches_log)
    assert len(group_symptoms([symptom, cause])) == group_count


def test_symptoms_are_grouped_under_their_cause_within_its_project():
    symptom = create_finding("python.missing", project="api", matches_log=True)
    inactive = create_finding(
        "python.inactive", Severity.WARNING, project="api", explains=["python.miss*"]
    )
    unrelated = create_finding("python.missing", project="api/worker")

    cause, other = group_symptoms([symptom, inactive, unrelated])

    assert (cause.code, cause.severity, cause.matches_log) == ("python.inactive", "error", True)
    assert (cause.symptoms, other) == ([symptom], replace(unrelated, symptoms=[]))


def test_symptoms_are_grouped_transitively():
    unmerged = create_finding("git.unmerged", explains=["git.markers"])
    markers = create_finding("git.markers", explains=["node.malformed"])
    malformed = create_finding("node.malformed")
    [cause] = group_symptoms([unmerged, markers, malformed])
    assert cause.symptoms == [markers, malformed]
