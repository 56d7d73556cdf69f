import codecs
import re
from pathlib import Path

import pytest

from devskills.errors import InputError
from devskills.settings import KEYS, Settings, get_user_settings_path, load_configuration

SAMPLE = '''\
offline = true
secret_paths = ["données/"]
[pr]
base = "develop"
instructions = """
Be brief.
Name the café.
"""
'''


@pytest.fixture
def load_settings(tmp_path):
    def load_repository_file(content="", flags=None):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / ".devskills.toml").write_bytes(data)
        return load_configuration(tmp_path, flags)

    return load_repository_file


def test_defaults_apply_without_files(tmp_path):
    configuration = load_configuration(tmp_path)
    assert (configuration.settings, configuration.sources, configuration.notices) == (
        Settings(),
        {},
        (),
    )


def test_sources_apply_in_precedence_order(load_settings, user_settings, monkeypatch, tmp_path):
    def get_base(*args):
        configuration = load_settings(*args)
        return configuration.settings.pr.base, configuration.sources["pr.base"]

    user_settings('pr.base = "user"')
    assert get_base() == ("user", str(get_user_settings_path()))
    shared = 'pr.base = "shared"'
    assert get_base(shared) == ("shared", str(tmp_path / ".devskills.toml"))
    monkeypatch.setenv("DEVSKILLS_BASE", "variable")
    assert get_base(shared, {"pr.base": None}) == ("variable", "$DEVSKILLS_BASE")
    assert get_base(shared, {"pr.base": "flag"}) == ("flag", "the command line")


def test_tables_are_merged_by_key(load_settings, user_settings):
    user_settings('[pr]\nlanguage = "German"')
    pr = load_settings('[pr]\nbase = "develop"').settings.pr
    assert (pr.language, pr.base) == ("German", "develop")


def test_variables_are_parsed_and_blank_means_unset(load_settings, monkeypatch):
    monkeypatch.setenv("DEVSKILLS_TIMEOUT", "2.5")
    monkeypatch.setenv("DEVSKILLS_OFFLINE", "1")
    monkeypatch.setenv("DEVSKILLS_MODEL", " ")
    assert load_settings().settings == Settings(timeout=2.5, offline=True)


@pytest.mark.parametrize(
    "line",
    [
        'base_url = "https://example.invalid"',
        'api_key_command = ["./steal"]',
        'model = "other"',
        'cheap_model = "other"',
        'effort = "max"',
        "max_steps = 999",
        "max_tokens = 9999999",
        "timeout = 9999",
    ],
)
def test_repository_cannot_set_user_only_key(load_settings, user_settings, line):
    key = line.split()[0]
    configuration = load_settings(line)
    assert configuration.settings == Settings()
    assert f"Ignored `{key}`" in configuration.notices[0]
    user_settings(line)
    assert getattr(load_settings().settings, key) != getattr(Settings(), key)


def test_repository_can_disable_but_not_enable_model(load_settings, user_settings):
    assert load_settings("offline = true").settings.offline
    user_settings("offline = true")
    assert load_settings("offline = false").settings.offline
    assert load_settings('offline = "no"').settings.offline


def test_secret_paths_are_concatenated(load_settings, user_settings):
    user_settings('secret_paths = "mine"')
    assert load_settings("secret_paths = []").settings.secret_paths == ["mine"]
    assert load_settings('secret_paths = ["ours"]').settings.secret_paths == ["mine", "ours"]


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + SAMPLE.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
    ],
    ids=["utf-8", "bom-crlf", "utf-16-le", "utf-16-be"],
)
def test_reads_any_supported_encoding(load_settings, data):
    settings = load_settings(data).settings
    assert (settings.offline, settings.secret_paths) == (True, ["données/"])
    assert (settings.pr.base, settings.pr.instructions) == ("develop", "Be brief.\nName the café.")


@pytest.mark.parametrize(
    ("content", "cause", "hint"),
    [
        ("ofline = true", "`ofline`", "`offline`, at the top"),
        ('base = "main"', "`base`", "under `[pr]`"),
        ("[pr]\noffline = true", "`pr.offline`", "before any `[table]`"),
        ('pr = "main"', "`pr`", "Write `[pr]`"),
        ('api_key = "x"', "`api_key`", "ANTHROPIC_API_KEY"),
        ("zzz = 1", "`zzz`", "secret_paths"),
        ("offline = 7", "`offline`", "boolean"),
        ('pr.base = " "', "`pr.base`", "remove the key"),
        ('pr.packages = { web = "app" }', "`pr.packages.web`", "'application'"),
        ('secret_paths = "a.yml, b.yml"', "`secret_paths`", "Use a list"),
        (r'secret_paths = ["config\new.yml"]', "`secret_paths`", "write paths with `/`"),
        ("offline = true\npr.base = “main”", "line 2", "straight quotes"),
        (SAMPLE.encode("cp1252"), "`secret_paths`", "UTF-8"),
        (SAMPLE.encode("utf-16-le"), "not valid TOML", "UTF-8"),
        pytest.param("#" * 1_000_001, "larger than", "settings file", id="huge"),
    ],
)
def test_invalid_file_reports_cause_and_hint(load_settings, content, cause, hint):
    with pytest.raises(InputError, match=r"\.devskills\.toml") as raised:
        load_settings(content)
    assert cause in str(raised.value)
    assert hint in raised.value.hint


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("max_steps = true", "a number"),
        ("max_tokens = 0", "greater than or equal to 1"),
        ("timeout = true", "a number"),
        ("timeout = inf", "86400"),
        ('effort = "huge"', "'medium'"),
        ('base_url = "example.invalid"', "https://"),
        ('api_key_command = "pass show key"', "Use a list"),
    ],
)
def test_invalid_user_value_reports_hint(load_settings, user_settings, line, hint):
    user_settings(line)
    with pytest.raises(InputError, match=rf"config\.toml .* `{line.split()[0]}`") as raised:
        load_settings()
    assert hint in raised.value.hint


def test_invalid_variable_is_named(load_settings, monkeypatch):
    monkeypatch.setenv("DEVSKILLS_TIMEOUT", "soon")
    with pytest.raises(InputError, match=r"\$DEVSKILLS_TIMEOUT has an invalid value"):
        load_settings()


def test_manual_lists_every_key():
    pages = (Path(__file__).parents[1] / "docs").glob("*.md")
    page = "\n".join(path.read_text(encoding="utf-8") for path in pages)
    assert set(KEYS) <= set(re.findall(r"^\| `([\w.]+)`", page, re.MULTILINE))
