import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from devskills.errors import DeniedError, InputError
from devskills.workspace.paths import find_root
from devskills.workspace.root import Workspace
from devskills.workspace.secret_files import SecretFiles
from tests.workspace.fake_secrets import CANARY

LINKS = {
    "up": "..",
    "out": "../repo-other",
    "alias": ".env",
    "store": ".git",
    "keys": ".ssh",
    "loop": "loop",
    "lib": "src",
    "dangling": "../absent",
}


@pytest.fixture
def paths(repo):
    repo.write_files(
        dict.fromkeys([".env", ".ssh/config", "../repo-other/config", "../config"], CANARY)
    )
    repo.write_files({"src/config": "public"})
    for name, target in LINKS.items():
        (repo.path / name).symlink_to(target)
    return Workspace(repo.path).paths


@given(st.lists(st.sampled_from([*LINKS, "..", ".", "repo", "src", ".git", ".env"]), max_size=4))
@example(["loop", "..", "out"])
def test_no_path_form_reaches_forbidden_file(repo, paths, segments):
    for raw_path in ("/".join(segments), "/".join([*segments, "config"])):
        if paths.is_allowed(raw_path):
            path = paths.usable(raw_path)
            assert path.is_relative_to(repo.path)
            assert not path.is_file() or path.read_text() == "public"


@pytest.mark.parametrize(
    "raw_path", ["src/config", "lib/config", "./src/../src/config", "{}/lib/config"]
)
def test_symlinks_and_absolute_paths_inside_root_are_allowed(repo, paths, raw_path):
    assert paths.usable(raw_path.format(repo.path)) == repo.path / "src/config"


@pytest.mark.parametrize(
    ("raw_path", "reason"),
    [
        ("../repo-other/config", "outside"),
        ("dangling", "outside"),
        ("store/config", "git's own"),
        ("vendor/.GIT/config", "git's own"),
        ("alias", "secret"),
        ("keys/config", "secret"),
    ],
)
def test_denial_reports_reason(paths, raw_path, reason):
    with pytest.raises(DeniedError, match=reason):
        paths.usable(raw_path)


@pytest.mark.parametrize("raw_path", ["a\0b", "a/" * 3000], ids=["nul", "long"])
def test_invalid_path_raises_input_error(paths, raw_path):
    with pytest.raises(InputError, match="not a valid path"):
        paths.inside(raw_path)


def test_separate_git_directory_is_denied(repo):
    repo.run_git("init", "--separate-git-dir", "data")
    paths = Workspace(repo.path).paths
    assert not paths.is_allowed("data/config")
    assert paths.is_allowed(".github/config")


def test_root_ignores_core_worktree(repo):
    repo.write_files({"src/a.py": ""})
    repo.run_git("config", "core.worktree", str(repo.path.parent))
    assert find_root(repo.path / "src") == repo.path
    assert Workspace(repo.path).git.query_value("rev-parse", "--show-toplevel") == str(repo.path)


def test_root_must_be_directory(tmp_path):
    with pytest.raises(InputError, match="not a directory"):
        find_root(tmp_path / "absent")


def test_default_secret_patterns():
    secret = """.env api/.ENV.Production prod.env .env. .env::$DATA tls/site.pem id_ed25519 .npmrc
        home/.ssh/config .aws/credentials infra/terraform.tfstate""".split()  # noqa: SIM905
    public = """.env.example example.env id_rsa.pub environment.py src/keys.py credentials
        .env/lib/site.py""".split()  # noqa: SIM905
    assert [path for path in secret + public if path in SecretFiles()] == secret


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("private/", "a/Private/b/c.txt"),
        ("./Private/**", "private/c.txt"),
        ("**/prod.yml", "prod.yml"),
        ("config\\*.yml", "config/prod.yml"),
        ("app/[id]/keys.ts", "app/[id]/keys.ts"),
        ("key[12].txt", "key2.txt"),
        ("Données/", unicodedata.normalize("NFD", "données/a")),
        (unicodedata.normalize("NFD", "données/"), "DONNÉES/a"),
    ],
)
def test_extra_secret_pattern_matches(pattern, path):
    assert path not in SecretFiles()
    assert path in SecretFiles([pattern])
    assert "src/app.py" not in SecretFiles([pattern])
