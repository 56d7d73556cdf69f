import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from tests.support.servers import Reply, Server

pytestmark = pytest.mark.slow

PAGE = "<title>Guide</title><script>hidden()</script><p>Fish &amp; <b>chips</b></p><p>Tea</p>"


class Site(Server):
    def build_reply(self, request):
        path, _, target = request.path.partition("?to=")
        if path == "/go":
            return Reply("", 302, {"location": target or "/go"})
        return {"/": Reply(PAGE), "/long": Reply("word " * 3000)}.get(path, Reply("", 404))


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    shutil.copytree(Path(__file__).parents[2] / "examples/fetch-page", directory / "source")
    # With a build backend installed, no index is needed.
    backends = importlib.metadata.distributions(name="setuptools")
    has_backend = any(Version(backend.version) >= Version("70.1") for backend in backends)
    offline = ["--no-index", "--no-build-isolation"] if has_backend else []
    pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", *offline]
    subprocess.run([*pip, "--target", directory / "site", directory / "source"], check=True)
    return directory / "site"


@pytest.fixture
def site(site_packages, monkeypatch):
    monkeypatch.syspath_prepend(site_packages)
    with Site() as server:
        monkeypatch.setenv("FETCH_PAGE_HOSTS", server.url.removeprefix("http://"))
        yield server


def test_it_is_listed_from_its_package_with_what_it_needs(repo, site, monkeypatch):
    monkeypatch.delenv("FETCH_PAGE_HOSTS")
    entry = repo.list_skills()["fetch_page"]
    assert entry["source"] == "devskills-fetch-page 1.0" and "FETCH_PAGE_HOSTS" in entry["reason"]


@pytest.mark.parametrize(
    ("path", "status", "expected"),
    [
        ("/", "ok", "Guide\nFish & chips\nTea"),
        ("/go?to=/", "ok", "Guide"),
        ("/long", "ok", "go on with start=9000"),
        ("/absent", "error", "404"),
        ("/go", "error", "too often"),
    ],
)
def test_it_fetches_the_text_of_a_page(repo, site, path, status, expected):
    result = repo.run_skill("fetch_page", url=site.url + path)
    assert result[0] == status and expected in result[1]


def test_no_address_or_redirect_reaches_another_host(repo, site):
    with Site() as other:
        disguised = f"{site.url}@{other.url.removeprefix('http://')}/"
        for url in (other.url, f"{site.url}/go?to={other.url}/", disguised):
            assert repo.run_skill("fetch_page", url=url)[0] == "denied"
        assert not other.requests
