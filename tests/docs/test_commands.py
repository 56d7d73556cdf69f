"""The manual's commands work, and it names exactly the existing options."""

import io
import json
import re
import shlex
from itertools import groupby

import pytest
from typer.main import get_command

from devskills.cli.main import build_app
from tests.docs.manual import PAGES, list_code_blocks, list_code_spans
from tests.support.api import ApiServer, build_object
from tests.support.model import build_answer, build_message, build_narrative, build_text_block
from tests.support.tools import PROJECT

ROOT = get_command(build_app([]))
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def iter_shell_commands(page):
    """The words of each simple command in the page's shell blocks."""
    prompt_lines = (
        re.findall(r"^\$ (.*)", block, re.MULTILINE) for block in list_code_blocks(page, "console")
    )
    for script in (*list_code_blocks(page, "sh", "bash"), *map("\n".join, prompt_lines)):
        script = re.sub(r"(?m)(^| )# .*", "", script.replace("\\\n", ""))
        words = shlex.shlex(script, posix=True, punctuation_chars="|&;>\n")
        words.whitespace, words.whitespace_split, words.commenters = " ", True, ""
        for is_separator, command in groupby(
            words, lambda word: bool(re.fullmatch(r"[|&;>\n]+", word))
        ):
            if not is_separator:
                yield list(command)


def list_examples(page):
    return [words[1:] for words in iter_shell_commands(page) if words[0] == "devskills"]


def iter_commands(command=ROOT, words=()):
    yield words, command
    for name, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from iter_commands(subcommand, (*words, name))


def list_options(command):
    return {name for param in command.params for name in (*param.opts, *param.secondary_opts)}


def parse_command(args, command=ROOT, parent=None):
    context = command.make_context("devskills", list(args), parent)
    for index, word in enumerate(args):
        if subcommand := getattr(command, "commands", {}).get(word):
            return parse_command(args[index + 1 :], subcommand, context)
    assert not hasattr(command, "commands"), f"{args} names no command"
    return command


@pytest.fixture
def service(branch, model):
    """A prepared repository, with a model and a service that matches its document."""

    def build_reply(request):
        schema = request.json.get("output_config", {}).get("format", {}).get("schema")
        if not schema:
            return build_message(build_text_block("It looks fine."))
        if "subject" in (fields := schema["properties"]):
            return build_narrative()
        return build_answer(
            **{k: [] if v.get("type") == "array" else "" for k, v in fields.items()}
        )

    model.set_responses(build_reply)
    with ApiServer(branch) as api:
        api.add_operation("GET /health", build_object(), {})
        files = {"openapi.yaml": json.dumps(api.document), "build.log": "It broke.\n", ".env": ""}
        branch.write_files(files)
        yield api


@pytest.mark.parametrize("page", [page for page in PAGES if list_examples(page)])
def test_the_examples_run(page, branch, service, user_skills, monkeypatch):
    page_text = (PROJECT / page).read_text("utf-8")
    user_skills(dict(re.findall(r"(?s)Save this as `(\w+\.py)`.*?```python\n(.*?)```", page_text)))
    for args in list_examples(page):
        if parse_command(args).name == "mcp":  # a server does not exit
            continue
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Why?\n")))
        result = branch.run_devskills(
            *(re.sub(r"https?://[^/]+", service.url, word) for word in args)
        )
        if result.returncode == 1:  # a finding, or a refusal that the page shows
            assert "diagnose" in args or (result.stdout and result.stdout in page_text), result
        else:
            assert result.returncode == 0 or "no terminal" in result.stderr, result


@pytest.mark.parametrize(
    ("words", "command"), [pytest.param(*item, id=" ".join(item[0])) for item in iter_commands()]
)
def test_every_option_is_on_a_page_that_names_its_command(words, command):
    code = (
        "\n".join([*list_code_spans(page), *list_code_blocks(page, "sh", "console")])
        for page in PAGES
    )
    related_code = "\n".join(text for text in code if " ".join(words) in text)
    visible = [param for param in command.params if not getattr(param, "hidden", True)]
    expected = {name for param in visible for name in (*param.opts, *param.secondary_opts)}
    assert related_code
    assert set(OPTION.findall(" ".join(expected))) - set(OPTION.findall(related_code)) == set()


@pytest.mark.parametrize("page", PAGES)
def test_every_option_in_the_text_exists(page):
    """A code span that starts with an option refers to devskills."""
    unknown = []
    for span in list_code_spans(page):
        text = span.removeprefix("devskills ").partition(" -- ")[0]
        named = [
            command
            for words, command in iter_commands()
            if words and text.startswith(" ".join(words))
        ]
        if (
            candidates := [command for _, command in iter_commands()]
            if text.startswith("-")
            else named
        ):
            known = {"--help"}.union(*map(list_options, candidates))
            unknown += [span for option in OPTION.findall(text) if option not in known]
    assert unknown == []
