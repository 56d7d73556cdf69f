import json

import pytest

from devskills import Repository
from tests.support.pushing import BROKEN_LIBRARY, LIBRARY
from tests.support.servers import Reply, Server

CREDENTIAL = "plain-words-that-open-the-door"
COUNT = {"description": "", "content": {"application/json": {"schema": {"type": "integer"}}}}
DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/count": {method: {"responses": {"200": COUNT}} for method in ("get", "post")}},
}


class Echo(Server):
    def build_reply(self, request):
        return Reply({"you": request.headers.get("x-api-key")})


@pytest.fixture
def service(repo):
    repo.create_commit("docs: describe the API", {"openapi.json": json.dumps(DOCUMENT)})
    with Echo() as server:
        yield server


def test_check_api_only_reads_from_the_users_target(repo, service, user_settings):
    user_settings(f'[api.targets.dev]\nurl = "{service.url}"\nheaders.X-Api-Key = "{CREDENTIAL}"')

    output = Repository(repo.path).call("check_api", {"target": "dev"}).output

    assert "openapi.json:1" in output and "GET /count" in output and CREDENTIAL not in output
    assert {request.method for request in service.requests} == {"GET"}
    assert Repository(repo.path).check_api("dev").has_errors
    assert "The targets: dev." in repo.run_devskills("skills", "list", "--format", "json").stdout


def test_check_api_rejects_any_other_target(repo, service):
    settings = f'[api]\nurl = "{service.url}"\ntargets.dev.url = "{service.url}"'
    repo.write_files({".devskills.toml": settings})
    for arguments in (
        *({"target": name} for name in ("dev", "", service.url)),
        *({}, {"target": None}, {"target": "dev", "url": service.url}),
    ):
        assert Repository(repo.path).call("check_api", arguments).status == "error"
    assert not service.requests


@pytest.mark.parametrize("name", ["describe_changes", "summarise_release", "diagnose"])
def test_an_analysis_changes_no_file(branch, name):
    def read_files():
        return {path: path.read_bytes() for path in branch.path.rglob("*") if path.is_file()}

    before = read_files()
    assert Repository(branch.path).call(name).status == "ok"
    assert read_files() == before


@pytest.mark.parametrize("name", ["describe_changes", "summarise_release"])
def test_an_analysis_quotes_no_secret_file(repo, name):
    def build_files(word):
        return {
            "shop/vault.py": f"def open({word}, code='{word}'): ...\ndef {word}(): ...\n",
            "private/package.json": json.dumps({"name": "p", "dependencies": {word: "1.0.0"}}),
        }

    settings = {".devskills.toml": 'secret_paths = ["vault.py", "private/"]'}
    repo.start_branch({**LIBRARY, **settings, **build_files("hidden_one")})
    repo.run_git("tag", "v1.0.0")
    repo.create_commit("fix: tidy", {**BROKEN_LIBRARY, **build_files("hidden_two")})

    output = Repository(repo.path).call(name).output

    assert "hidden" not in output and "`currency`" in output and "`shop/vault.py`" in output


def test_describe_changes_returns_ids_and_paths_but_no_template(repo):
    repo.start_branch({**LIBRARY, ".github/pull_request_template.md": "<!-- Tick every box. -->\n"})
    commit = repo.create_commit("fix: tidy", BROKEN_LIBRARY)
    output = Repository(repo.path).call("describe_changes").output
    assert f"{commit[:12]} fix: tidy" in output and "In `shop/__init__.py`" in output
    assert (
        f"{repo.run_git('rev-parse', 'main')[:12]} {commit[:12]}" in output and "Tick" not in output
    )
