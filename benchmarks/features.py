"""One scenario per feature and size, with a job for each interface that supports the feature."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks import changes, peers, projects
from benchmarks.interfaces import DEVSKILLS, Commands, Mcp, Push, PythonApi
from benchmarks.measuring import Job, Scenario
from benchmarks.service import EXPECTED_DRIFTS, TOKEN, Service
from devskills.settings import get_user_settings_path
from devskills.workspace.files import write_atomically
from tests.support.model import KEY, ModelServer, build_narrative
from tests.support.pushing import Clone
from tests.support.servers import Request

SIZES = {"small": 0.1, "usual": 1, "ten-times": 10, "hundred-times": 100}


def iter_start_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    empty = Job("empty Python", Commands(repo, [sys.executable, "-c", "pass"]))
    yield Scenario("no input", [empty, Job("--help", _build_cli(repo, "--help"), ["pr-describe"])])


def iter_describe_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    label, files, expected = _prepare_branch(repo, size, options)

    def count_requests(requests: list[Request]) -> dict[str, int]:
        sent = " ".join(json.dumps(request.json, ensure_ascii=False) for request in requests)
        return {
            "Requests": len(requests),
            "Bytes sent": sum(len(request.raw) for request in requests),
            "Files named": len(set(re.split(r"\\n|[\s'\"`]", sent)).intersection(files)),
        }

    with ModelServer() as model:
        model.set_responses(
            lambda request: (
                build_narrative()
                if "output_config" in request.json
                else peers.build_pr_agent_reply(request)
            )
        )
        model_env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        command, expected_with_model = ("pr-describe", "--base", "main"), [*expected, "Says hello."]
        jobs = [
            Job("CLI", _build_cli(repo, *command, "--offline"), ["## ", *expected]),
            Job(
                "CLI, model",
                _build_cli(repo, *command, "--refresh", env=model_env),
                expected_with_model,
                True,
            ),
            Job("CLI, saved draft", _build_cli(repo, *command, env=model_env), expected_with_model),
            Job("hook", Push(repo), ["draft:", *expected]),
            Job("hook, model", Push(repo, model_env=model_env), ["in the background", *expected]),
            Job("hook, first push", Push(repo, is_first=True)),
            *_iter_mcp_jobs(repo, "describe_changes", {"base": "main"}, expected),
            Job("Python", PythonApi(repo, "repository.describe('main').body"), expected),
            *peers.iter_pr_agent_jobs(options.peers, repo, model.url),
        ]
        yield Scenario(label, jobs, model, count_requests)


def iter_release_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    label, _, expected = _prepare_branch(repo, size, options)
    repo.run_git("tag", "v1.0.0", "main")
    expected_output = ["## ", *expected]
    jobs = [
        Job("CLI", _build_cli(repo, "release-summary", "--offline"), expected_output),
        *_iter_mcp_jobs(repo, "summarise_release", {}, expected_output),
        Job("Python", PythonApi(repo, "repository.release_notes().body"), expected_output),
    ]
    yield Scenario(label, jobs)


def iter_diagnose_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    label, expected = projects.generate_project(repo, SIZES[size]), projects.OUTDATED_PACKAGES
    os.environ["VIRTUAL_ENV"] = str(repo.path / ".venv")
    os.environ["PATH"] = f"{repo.path}/.venv/bin{os.pathsep}{os.environ['PATH']}"
    write_atomically(get_user_settings_path(), b'hook.gates = ["diagnose"]\n')
    jobs = [
        Job("CLI", _build_cli(repo, "diagnose", "--offline"), expected),
        Job("hook", Push(repo), expected),
        *_iter_mcp_jobs(repo, "diagnose", {}, expected),
        Job("Python", PythonApi(repo, "repository.diagnose().findings"), expected),
        *peers.iter_package_manager_jobs(options.peers, repo),
    ]
    yield Scenario(label, jobs)


def iter_api_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    with Service(SIZES[size], options.latency / 1000) as service:
        document, expected = service.build_document(), EXPECTED_DRIFTS
        repo.start_branch({"openapi.json": json.dumps(document, indent=2)})
        repo.create_commit("chore: push something")
        os.environ["TOKEN"] = TOKEN
        settings = f"""
            hook.gates = ["api-check"]
            api.url = "{service.url}"
            api.targets.local = {{ url = "{service.url}", credentials.bearer.env = "TOKEN" }}
        """
        write_atomically(get_user_settings_path(), settings.encode())
        command = ("api-check", "--offline", "--target", "local")
        jobs = [
            Job("CLI", _build_cli(repo, *command), expected),
            Job("CLI, writes", _build_cli(repo, *command, "--allow-writes"), expected),
            Job("hook, no credentials", Push(repo), ["GET /shelf0-items/{id}"]),
            *_iter_mcp_jobs(repo, "check_api", {"target": "local"}, expected),
            Job("Python", PythonApi(repo, "repository.check_api('local').findings"), expected),
            *peers.iter_schemathesis_jobs(options.peers, repo, service.url),
        ]
        operations = sum(
            len(path_item.keys() - {"parameters"}) for path_item in document["paths"].values()
        )
        yield Scenario(f"{operations:,} operations", jobs, service, reset=service.reset_records)


def iter_document_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("planning.py"))]
    if options.documents:
        job = Job("planning", Commands(repo, [*command, *map(str, options.documents)]), ["planned"])
        yield Scenario(job.interface.measure_call()[1].strip(), [job])


def iter_skill_scenarios(repo: Clone, size: str, options: Namespace) -> Iterator[Scenario]:
    _prepare_branch(repo, size, options)
    lines, files = round(200 * SIZES[size]), len(repo.run_git("ls-files").splitlines())
    repo.write_files({"notes.txt": "A line of notes.\n" * lines + "A needle.\n"})
    for name, arguments, label in (
        ("read_file", {"path": "notes.txt", "start_line": lines // 2}, f"{lines:,} lines"),
        ("search_files", {"pattern": "A need[l]e"}, f"{files:,} files"),
    ):
        expected_output = ["A needle." if name == "search_files" else "A line of notes."]
        jobs = [
            Job(
                "CLI",
                _build_cli(repo, "skills", "run", name, "--args", json.dumps(arguments)),
                expected_output,
            ),
            *_iter_mcp_jobs(repo, name, arguments, expected_output),
            *_iter_mcp_jobs(repo, name, arguments, expected_output, http=True),
            Job(
                "Python",
                PythonApi(repo, f"repository.call({name!r}, {arguments}).output"),
                expected_output,
            ),
        ]
        yield Scenario(f"`{name}`, {label}", jobs)


FEATURES = {
    "start": iter_start_scenarios,
    "pr-describe": iter_describe_scenarios,
    "release-summary": iter_release_scenarios,
    "diagnose": iter_diagnose_scenarios,
    "api-check": iter_api_scenarios,
    "api-documents": iter_document_scenarios,
    "skill": iter_skill_scenarios,
}
UNSIZED_FEATURES = ("start", "api-documents")


def _prepare_branch(repo: Clone, size: str, options: Namespace) -> tuple[str, list[str], list[str]]:
    """Return the input's label, its changed files, and the strings expected in a description."""
    if revision_range := dict(zip(("usual", "ten-times"), options.ranges, strict=False)).get(size):
        changes.copy_range(repo, options.clone, revision_range)
    else:
        changes.generate_repository(repo, SIZES[size])
    files = repo.run_git("diff", "--name-only", "-z", "main...topic").split("\0")[:-1]
    if revision_range:
        return f"`{revision_range}`, {len(files):,} files", files, []
    return f"{len(files):,} files", files, [changes.EXPECTED_BREAK]


def _build_cli(repo: Clone, *args: str, env: dict[str, str] | None = None) -> Commands:
    return Commands(repo, [DEVSKILLS, *args], env=env)


def _iter_mcp_jobs(
    repo: Clone, tool: str, arguments: dict, expected_output, *, http: bool = False
) -> Iterator[Job]:
    if find_spec("mcp"):
        yield Job(
            "MCP, HTTP" if http else "MCP", Mcp(repo, tool, arguments, http=http), expected_output
        )
