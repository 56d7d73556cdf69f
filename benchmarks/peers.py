"""Jobs for the tools that devskills is compared with. Missing tools are skipped."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.interfaces import Commands
from benchmarks.measuring import Job
from benchmarks.projects import OUTDATED_PACKAGES
from benchmarks.service import TOKEN
from tests.support.model import KEY, build_message, build_text_block
from tests.support.pushing import Clone
from tests.support.servers import Reply, Request


def _find_programs(path: str, *names: str) -> list[str]:
    """Return the paths of all `names`, or an empty list if one is missing."""
    paths = {name: shutil.which(name, path=path) for name in names}
    if path and (missing := [name for name in names if not paths[name]]):
        print(f"Not installed, so not compared: {', '.join(missing)}", file=sys.stderr)
    return list(paths.values()) if all(paths.values()) else []


def iter_pr_agent_jobs(path: str, repo: Clone, model_url: str) -> Iterator[Job]:
    """Run PR-Agent in local mode, with its bundled data instead of downloads."""
    for program in _find_programs(path, "pr-agent"):
        venv = Path(program).resolve().parents[1]
        env = {
            "ANTHROPIC_API_BASE": model_url,
            "ANTHROPIC__KEY": KEY,
            "CONFIG__GIT_PROVIDER": "local",
            "CONFIG__MODEL": "anthropic/claude-sonnet-4-6",
            "CONFIG__FALLBACK_MODELS": "[]",
            "CONFIG__MAX_MODEL_TOKENS": "32000",
            "LOCAL__DESCRIPTION_PATH": str(repo.path.parent / "description.md"),
            "PR_DESCRIPTION__GENERATE_AI_TITLE": "true",
            "OTEL__IS_ENABLED": "false",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "TIKTOKEN_CACHE_DIR": str(next(venv.glob("lib/*/*/litellm/*/tokenizers"))),
        }
        command = [program, "--pr_url", "main", "describe"]
        yield Job("PR-Agent", Commands(repo, command, env=env), must_send=True)


def build_pr_agent_reply(request: Request) -> Reply:
    names = re.findall(r"## File: '([^']+)'", request.raw.decode())[:20]
    notes = {"changes_title": "t", "changes_summary": "s", "label": "enhancement"}
    lines = ["title: T", "description: D", "type: [Enhancement]", "pr_files:"]
    lines += [f"- {json.dumps({'filename': name, **notes})}" for name in names]
    return build_message(build_text_block("\n".join(lines)))


def iter_package_manager_jobs(path: str, repo: Clone) -> Iterator[Job]:
    if programs := _find_programs(path, "pip", "uv", "npm", "poetry"):
        pip, uv, npm, poetry = programs
        checks = Commands(
            repo,
            [pip, "--python", ".venv", "check", "--disable-pip-version-check"],
            [uv, "pip", "check", "--offline"],
            [npm, "ls", "--all", "--offline", "--no-update-notifier"],
            [poetry, "check"],
        )
        yield Job("pip, uv, npm and Poetry", checks, OUTDATED_PACKAGES)


def iter_schemathesis_jobs(path: str, repo: Clone, url: str) -> Iterator[Job]:
    for program in _find_programs(path, "schemathesis"):
        command = [program, "run", "openapi.json", "--url", url, "--phases", "examples,coverage"]
        command += ["--header", f"Authorization: Bearer {TOKEN}"]
        yield Job("Schemathesis", Commands(repo, command), ["violates schema"], must_send=True)
