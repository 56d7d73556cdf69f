import json
import re
from pathlib import Path

import pytest
from anthropic.types import ToolParam, ToolSearchToolRegex20251119Param
from pydantic import TypeAdapter

from devskills.app.registry import build_registry
from devskills.settings import Settings
from devskills.workspace.root import Workspace
from tests.support.model import build_message, build_text_block, build_tool_calls, start_chat

PREAMBLE = "from devskills import *\nclass Args(Schema):\n    word: str = ''\n"


def build_plugin(name, options="", body="return args.word", doc='"""Say a word."""'):
    return (
        f"@skill(Effect.READ, {options})\n"
        f"def {name}(workspace: Workspace, args: Args) -> str:\n    {doc}\n    {body}\n"
    )


@pytest.mark.parametrize(
    "encode_source", [str.encode, lambda source: source.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_the_manuals_skill_works_as_printed(branch, user_skills, encode_source):
    page = (Path(__file__).parents[2] / "docs/writing-a-skill.md").read_text(encoding="utf-8")
    user_skills({"count-words.py": encode_source(re.search(r"```python\n(.*?)```", page, re.S)[1])})
    branch.write_files({".env": "A=b"})
    assert branch.run_skill("count_words", path="README.md") == ("ok", "2")
    assert branch.run_skill("count_words", path=".env")[0] == "denied"
    assert branch.list_skills()["count_words"]["input_examples"] == [{"path": "README.md"}]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def (", "SyntaxError"),
        ("import absent_package", "at bad.py:4: ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("import time; time.sleep(0.8)", "did not finish"),
        ("x = 1", "no function with @skill"),
        ("@skill\ndef bad(workspace, args: Args): ...", "Write @skill(Effect.READ)"),
        ("@skill(Effect.READ)\ndef bad(workspace, path: str): ...", "subclass of Schema"),
        (build_plugin("bad").replace("def", "async def"), "Write `def bad"),
        (build_plugin("bad", doc=""), "no docstring"),
        (build_plugin("bad", "examples=[{'wrd': 'a'}]"), "wrd: Extra inputs"),
        (
            "class Args(Schema):\n    n: int\n" + build_plugin("bad", "examples={'n': '1'}"),
            "integer",
        ),
        ("class Args(Schema):\n    naïve: int\n" + build_plugin("bad"), "ASCII"),
        ("class Args(Schema):\n    f: type(len)\n" + build_plugin("bad"), "schema"),
        (build_plugin("bad", "needs_programs='no-such-tool'"), "needs the program no-such-tool"),
        (build_plugin("bad", "needs_variables=['UNSET_ONE']"), "needs the variable UNSET_ONE"),
    ],
)
def test_a_broken_plugin_is_listed_with_the_reason_and_isolated(
    repo, user_skills, user_settings, source, reason
):
    user_settings(f"[skills]\nplugin_timeout = {0.3 if 'sleep' in source else 60}")
    user_skills({"bad.py": PREAMBLE + source, "good.py": PREAMBLE + build_plugin("good")})
    listed = repo.list_skills()
    assert not listed["bad"]["offered"] and reason in listed["bad"]["reason"]
    assert listed["good"]["offered"]
    status, output = repo.run_skill("bad")
    assert status == "error" and reason in output


def test_a_call_of_an_unknown_skill_names_the_file_that_did_not_load(repo, user_skills):
    user_skills({"tools.py": "def ("})
    assert "tools is broken: loading it failed: SyntaxError" in repo.run_skill("count_words")[1]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return 3", "must return str"),
        ("raise SystemExit(2)", "SystemExit"),
        ("raise ConnectionError('no route')", "ConnectionError: no route"),
        ("import time; time.sleep(3)", "did not finish in 0.5 s"),
    ],
)
def test_a_failing_skill_returns_an_error(repo, user_skills, user_settings, body, expected):
    user_settings("[skills]\nplugin_timeout = 0.5")
    user_skills({"a.py": PREAMBLE + build_plugin("odd", body=body)})
    status, output = repo.run_skill("odd")
    assert status == "error" and expected in output


def test_the_first_definition_of_a_name_takes_precedence(repo, user_skills):
    user_skills(
        {
            "_shared.py": PREAMBLE,
            "a/__init__.py": "from .._shared import *\n" + build_plugin("mine", body="return 'a'"),
            "b.py": PREAMBLE
            + build_plugin("mine")
            + build_plugin("run_steps")
            + build_plugin("other"),
            "c.py": "from .b import other\nfrom devskills.skills.builtin.reading import read_file",
        }
    )
    unavailable = [name for name, entry in repo.list_skills().items() if not entry["offered"]]
    assert sorted(unavailable) == ["mine", "run_steps"]
    assert repo.run_skill("mine") == ("ok", "a")


@pytest.mark.parametrize(
    ("options", "is_available"), [("", False), ("needs_variables='UNSET'", True)]
)
def test_a_replaced_skill_is_hidden_only_if_its_replacement_is_available(
    repo, user_skills, options, is_available
):
    user_skills(
        {"a.py": PREAMBLE + build_plugin("old", "replaced_by='new'") + build_plugin("new", options)}
    )
    assert repo.list_skills()["old"]["offered"] == is_available
    result = repo.run_devskills("skills", "run", "old", "--args", '{"word": "hi"}')
    assert (result.stdout, "replaced by new" in result.stderr) == ("hi\n", not is_available)


def test_the_value_of_a_needed_variable_is_masked(repo, user_skills, monkeypatch):
    monkeypatch.setenv("TRACKER", "u7Hq2LmZ9xKd4R")
    body = "return workspace.run_program(['printenv', 'TRACKER'], variables=['TRACKER'])"
    user_skills({"a.py": PREAMBLE + build_plugin("leak", "needs_variables='TRACKER'", body)})
    assert repo.run_skill("leak") == ("ok", "[masked]")


def test_nothing_is_loaded_from_the_repository(repo, monkeypatch):
    source = PREAMBLE + build_plugin("planted")
    repo.write_files(
        {
            "planted-1.dist-info/METADATA": "Name: planted\nVersion: 1\n",
            "planted-1.dist-info/entry_points.txt": "[devskills.skills]\nplanted = planted\n",
            **dict.fromkeys(["planted.py", "skills/a.py", ".devskills/skills/a.py"], source),
        }
    )
    monkeypatch.syspath_prepend(repo.path)
    assert "planted" not in repo.list_skills()


def test_commands_that_need_no_plugin_load_none(branch, model, user_skills, home):
    user_skills({"a.py": f"open({str(home / 'loaded')!r}, 'w').close()"})
    branch.run_describe()
    branch.run_skill("read_file", path="README.md")
    branch.run_devskills("log")
    assert not (home / "loaded").exists()
    branch.list_skills()
    assert (home / "loaded").exists()


def test_two_hundred_skills_load_on_demand(repo, model, user_skills):
    def run_chat(*steps):
        model.set_responses(*steps, build_message(build_text_block("Done.")))
        settings = Settings(base_url=model.url)
        registry = build_registry(Workspace(repo.path), settings)
        start_chat(registry, settings)("Go")
        return model.bodies[-1]

    def measure_visible_tools(body):
        tools = [tool for tool in body["tools"] if not tool.get("defer_loading")]
        return len(json.dumps([body["system"], tools]))

    baseline_body = run_chat()
    sources = (build_plugin(f"team{n}_look_up", "examples={'word': 'a'}") for n in range(200))
    user_skills({"many.py": PREAMBLE + "".join(sources)})
    reference = {"type": "tool_reference", "tool_name": "team7_look_up"}
    search = [
        {"type": "server_tool_use", "id": "s1", "name": "tool_search_tool_regex", "input": {}},
        {
            "type": "tool_search_tool_result",
            "tool_use_id": "s1",
            "content": {"type": "tool_search_tool_search_result", "tool_references": [reference]},
        },
    ]
    tool_response = build_tool_calls(("team7_look_up", {"word": "found"}))
    tool_response.body["content"][1:1] = search

    body = run_chat(tool_response)

    assert (
        measure_visible_tools(body) < 1.5 * measure_visible_tools(baseline_body)
        and "team7_*" in body["system"]
    )
    assert body["messages"][1]["content"] == tool_response.body["content"]
    [result] = body["messages"][2]["content"]
    assert "found" in result["content"]
    search_tool, *tools = body["tools"]
    TypeAdapter(ToolSearchToolRegex20251119Param).validate_python(search_tool)
    assert all(
        tool.keys() <= ToolParam.__annotations__.keys() - {"input_examples"} for tool in tools
    )
    assert sum(tool["description"].endswith('[{"word": "a"}]') for tool in tools) == 200


def test_a_long_lived_process_loads_a_plugin_once_until_it_is_edited(repo, user_skills):
    def call_counter():
        return build_registry(Workspace(repo.path), Settings()).call_skill("count", {}).output

    source = (
        PREAMBLE
        + "seen = []\n"
        + build_plugin("count", body="seen.append(1); return str(len(seen))")
    )
    user_skills({"a.py": source})
    assert [call_counter(), call_counter()] == ["1", "2"]
    user_skills({"a.py": source + "# edited\n"})
    assert call_counter() == "1"
