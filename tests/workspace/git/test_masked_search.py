import shlex

import pytest

from devskills.errors import DeniedError
from devskills.skills.builtin.reading import SearchFilesArgs, search_files
from devskills.workspace.root import Workspace
from tests.workspace.fake_secrets import generate_random_text

SECRET = generate_random_text(20)
CORRECT_GUESS, WRONG_GUESS = SECRET[:6], "z9z9z9"


@pytest.fixture
def run_git(repo):
    repo.create_commit("start", {"client.py": "import os\n", "app.py": "def main():\n    pass\n"})
    content = f'import os\napi_key = "{SECRET}"\ntimeout = 5\n'
    repo.create_commit(f"add the client\n\npassword={SECRET}", {"client.py": content})
    repo.create_commit("add a timeout", {"app.py": "def main():\n    timeout = 6\n"})
    repo.create_commit("raise the timeout", {"app.py": "def main():\n    timeout = 7\n"})
    repo.write_files({"notes.txt": f"token: {SECRET}\n"})

    def run_guarded(command_line):
        result = Workspace(repo.path).run_git(shlex.split(command_line))
        return result.status, (result.stdout + result.stderr).decode()

    return run_guarded


@pytest.mark.parametrize(
    "template",
    [
        *("grep {}", "grep -c {} HEAD", "grep -l {} HEAD~1 HEAD~3", "grep --cached -l {}"),
        *("grep --untracked -l {}", "grep -v -c -e {} -- client.py", "grep -l -e api --and -e {}"),
        *("""grep -E '"[[]|{}'""", "grep -l -P 'api_key = \"(?!{})'", "grep -e import --not -e {}"),
        *("log -S{}", "log -G{}", "log --pickaxe-regex -S{}", "log -G'\"[[]|{}'", "log -1 -G{}"),
        *("show -S{} HEAD~2", "diff --name-only -G{} HEAD~3", "log --grep={}"),
        *("log --invert-grep --grep={}", "rev-list --count --grep={} HEAD"),
    ],
)
def test_git_output_is_equal_for_correct_and_wrong_guess(run_git, template):
    assert run_git(template.format(CORRECT_GUESS)) == run_git(template.format(WRONG_GUESS))


@pytest.mark.parametrize("template", ["{}", r'"\[|{}', r"key = .[^a-z]|{}", r'"\B.m|{}'])
def test_search_files_output_is_equal_for_correct_and_wrong_guess(repo, run_git, template):
    correct, wrong = (
        search_files.run(Workspace(repo.path), SearchFilesArgs(pattern=template.format(guess)))
        for guess in (CORRECT_GUESS, WRONG_GUESS)
    )
    assert correct == wrong


@pytest.mark.parametrize(
    "command_line",
    [
        *(
            "grep -n timeout",
            "grep -n -i -w TIMEOUT HEAD",
            "grep -c import HEAD~3",
            "grep -l api_key",
        ),
        *("grep --cached -n timeout client.py", "grep -E 'time(out|r) = [0-9]'", "grep -c -v os"),
        *("log --oneline -Sapi_key", "log --oneline --stat -Stimeout", "log --oneline -Gtimeout"),
        *("log --oneline -1 --skip=1 -Gtimeout", "log --oneline --reverse -2 -i -GTIMEOUT"),
        *("log -p -G'= [67]' HEAD~3..HEAD -- app.py", "log --oneline --pickaxe-regex -S't.meout'"),
        *("diff --stat -Stimeout HEAD~3", "show --oneline -Gtimeout", "log --oneline -Sabsent"),
        *("log --oneline --grep=add", "log --oneline --grep=timeout -1 app.py"),
        *("rev-list --count --grep=timeout HEAD", "rev-list --count --grep=absent HEAD"),
    ],
)
def test_search_for_visible_text_gives_the_same_result_as_git(repo, run_git, command_line):
    assert run_git(command_line)[1].strip() == repo.run_git(*shlex.split(command_line)).strip()


def test_grep_shows_a_line_with_its_value_masked(run_git):
    assert run_git("grep -n 'api_key.*$'") == (0, 'client.py:2:api_key = "[masked]"\n')


@pytest.mark.parametrize(
    "command_line", ["grep a HEAD:client.py", "log --follow -Sa client.py", "log --graph --grep=a"]
)
def test_refuses_search_that_cannot_be_masked(run_git, command_line):
    with pytest.raises(DeniedError):
        run_git(command_line)
