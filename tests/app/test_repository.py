import re
import subprocess
import sys
from pathlib import Path

import pytest

import devskills
from devskills import InputError, Repository
from tests.support.model import build_message, build_text_block, build_tool_calls

PAGE = (Path(__file__).parents[2] / "docs/python-api.md").read_text()


def test_importing_the_package_loads_nothing_else():
    program = "import sys, devskills; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert [name for name in loaded if re.match("devskills|pydantic", name)] == ["devskills"]


def test_every_public_name_is_typed_and_documented():
    source = Path(devskills.__file__).read_text()
    for name in devskills.__all__:
        module = getattr(devskills, name).__module__
        assert re.search(rf"(?m)^lazy from {module} import .*\b{name}\b", source)
        assert re.search(rf"`@?{name}\b", PAGE) or f"## {name}" in PAGE


def test_the_documented_examples_run(branch, model, monkeypatch, capsys):
    monkeypatch.chdir(branch.path)
    model.set_responses(
        build_tool_calls(("count_lines", {"path": "README.md"})),
        build_message(build_text_block("One line.")),
    )
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, {"__name__": "example"})
    assert capsys.readouterr() == ("feat: greet by name\n1\nOne line.\n", "")
    assert "\n1\n" in model.bodies[1]["messages"][-1]["content"][0]["content"]


def test_the_analyses_agree_with_the_commands(branch):
    branch.write_files({"build.log": "an odd failure\n"})
    repository = Repository(branch.path)
    assert repository.describe().body == branch.run_describe()["body"]
    assert repository.release_notes().body in branch.run_devskills("release-summary").stdout
    findings = [finding.as_json() for finding in repository.diagnose(log="an odd failure").findings]
    assert findings and findings == branch.run_diagnose("--error", "build.log")["findings"]


def test_a_change_needs_the_callers_confirmation(branch):
    notes, prompts = {"path": "notes.md", "content": "Hello\n"}, []
    assert Repository(branch.path).call("write_file", notes).status == "denied"
    confirming = Repository(branch.path, confirm=lambda *change: not prompts.append(change))
    assert confirming.call("write_file", notes).status == "ok"
    assert prompts[0][0] == "write_file" and "+Hello" in prompts[0][1]


def test_a_chat_keeps_its_history_and_applies_settings(branch, model):
    model.set_responses(build_message(build_text_block("Yes.")))
    chat = Repository(branch.path, settings={"model": "claude-opus-5-6"}).chat()
    chat.ask("One?")
    chat.ask("Two?")
    assert (model.bodies[1]["model"], len(model.bodies[1]["messages"])) == ("claude-opus-5-6", 3)


def test_a_question_without_a_key_is_bad_input(branch):
    with pytest.raises(InputError, match="API key"):
        Repository(branch.path).ask("Why?")
