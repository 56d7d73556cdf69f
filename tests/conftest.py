import os
import re
import signal

import pytest
from hypothesis import HealthCheck, settings

from devskills.settings import get_user_settings_path
from devskills.workspace.secrets.vendor_tokens import load_scanner
from tests.support.model import KEY, ModelServer
from tests.support.repo import GIT_CONFIG, TempRepo

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# A test runner started in the background has SIGINT ignored, which children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

FOREIGN_VARIABLE = re.compile(
    r"(ANTHROPIC|DEVSKILLS|GIT|GITHUB|GH|GITLAB|GLAB|CI|XDG)_.*|.*_PROXY|.*_COLORS?|VISUAL|EDITOR"
    r"|CI",
    re.IGNORECASE,
)
IS_CI = os.environ.get("CI") == "true"
# In CI, any other skip is treated as a missing tool.
SKIP_REASONS_ALLOWED_IN_CI = re.compile(r"DEVSKILLS_TEST_HOSTED_API|^root may ")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IS_CI and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not SKIP_REASONS_ALLOWED_IN_CI.search(reason):
            report.outcome = "failed"
            report.longrepr = f"Skipped with CI=true: {reason}. Install the tool in .ci/run."
    return report


@pytest.fixture(autouse=True, scope="session")
def secret_rule_cache(tmp_path_factory):
    """Compile the secret rules once, and not again for each test's home directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KF_RULE_CACHE_DIR", str(tmp_path_factory.mktemp("secret-rules")))
        load_scanner()
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home directory, without the developer's keys, proxies or git settings."""
    for name in list(os.environ):
        if FOREIGN_VARIABLE.fullmatch(name):
            monkeypatch.delenv(name)
    directory = tmp_path / "home"
    directory.mkdir()
    (directory / ".gitconfig").write_text(GIT_CONFIG)
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("DEVSKILLS_DEBUG", "1")
    return directory


@pytest.fixture
def repo(tmp_path):
    return TempRepo(tmp_path.resolve() / "repo")


@pytest.fixture
def model(monkeypatch):
    """A scripted model on loopback, and a key for it."""
    with ModelServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server


@pytest.fixture
def branch(repo):
    """A repository with one commit on the branch `topic`."""
    repo.start_branch({"README.md": "# Greeter\n", "app.py": 'def greet():\n    return "Hello"\n'})
    repo.create_commit("feat: greet by name", {"app.py": 'def greet(name=""):\n    return name\n'})
    return repo


@pytest.fixture
def user_settings(home):
    def write_settings(text):
        get_user_settings_path().parent.mkdir(parents=True, exist_ok=True)
        get_user_settings_path().write_text(text)

    return write_settings


@pytest.fixture
def user_skills(home):
    """Write files into the user's skills directory."""

    def write_skills(files):
        for name, content in files.items():
            path = get_user_settings_path().parent / "skills" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    return write_skills
