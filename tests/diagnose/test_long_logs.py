import json
import random
import string

import pytest

from devskills.app.repository import Repository
from devskills.diagnose.excerpts import build_excerpt

ERROR_LINE = "bash: shopdeploy: command not found"


def generate_log(line_count, error=ERROR_LINE, newline="\n"):
    """Return a log of distinct lines with `error` in its middle."""
    generator = random.Random(0)
    names = ("".join(generator.choices(string.ascii_lowercase, k=12)) for _ in range(line_count))
    lines = [f"INFO step {name} finished with no error" for name in names]
    lines.insert(line_count // 2, error)
    return newline.join(lines) + newline


@pytest.fixture(autouse=True)
def _lower_limits(monkeypatch):
    """The checks take seconds for each megabyte of the log."""
    monkeypatch.setattr("devskills.diagnose.failures._MAX_KEPT_CHARACTERS", 100_000)
    monkeypatch.setattr("devskills.diagnose.failures._BLOCK_CHARACTERS", 50_000)


@pytest.mark.parametrize("line_count", [2000, 25_000])
@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_the_only_error_is_reported_and_sent_to_the_model(repo, home, line_count, newline):
    (home / "log").write_bytes(generate_log(line_count, newline=newline).encode())
    assert "shopdeploy" in repo.run_diagnose("--error", str(home / "log"))["findings"][0]["message"]
    request = repo.run_devskills("diagnose", "--error", str(home / "log"), "--show-request").stdout
    assert ERROR_LINE in request.partition("# The error")[2]
    assert len(request) < 50_000


def test_a_commands_output_and_the_python_api_are_searched_too(repo, home):
    (home / "log").write_text(log := generate_log(25_000))
    report = repo.run_diagnose("--", "sh", "-c", 'cat "$HOME/log"; exit 1')
    assert "shopdeploy" in report["findings"][0]["message"]
    assert "shopdeploy" in Repository(repo.path).diagnose(log=log).findings[0].message


@pytest.mark.parametrize(
    "log",
    [
        f"start\n{ERROR_LINE}\rget 50%\rget 100%\nend\n",
        f"{'ok ' * 9000}KeyError: shopdeploy{' ok' * 9000}",
    ],
    ids=["overwritten", "long-line"],
)
def test_an_error_inside_a_line_is_reported(repo, home, log):
    (home / "log").write_bytes(log.encode())
    assert "shopdeploy" in json.dumps(repo.run_diagnose("--error", str(home / "log"))["findings"])


def test_an_excerpt_keeps_an_unusual_line_among_repeated_ones():
    progress = [f"step {index} done" for index in range(5000)]
    excerpt = build_excerpt([*progress, "the widget exploded", *progress], 2000)
    assert "[...]\nthe widget exploded\n[...]" in excerpt
    assert len(excerpt) < 2100


def test_a_log_past_the_limit_is_refused(repo, home):
    with (home / "log").open("wb") as file:
        file.truncate(1_000_000_001)
    result = repo.run_devskills("diagnose", "--error", str(home / "log"))
    assert result.returncode == 2 and "larger than 1 GB" in result.stderr
