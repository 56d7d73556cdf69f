import pytest
from hypothesis import given
from hypothesis import strategies as st

from devskills.errors import DeniedError
from devskills.workspace.git.policy import SUBCOMMANDS, OptionKind, parse_git_call
from devskills.workspace.git.runner import Git

OPERANDS = {
    "blame": ["app.py"],
    "cat-file": ["HEAD"],
    "check-attr": ["text", "app.py"],
    "check-ignore": ["app.py"],
    "cherry": ["main"],
    "describe": ["main"],
    "grep": ["-e", "greet"],
    "ls-tree": ["HEAD"],
    "merge-base": ["main", "topic"],
    "name-rev": ["HEAD"],
    "remote get-url": ["origin"],
    "rev-list": ["main..topic"],
    "rev-parse": ["HEAD"],
    "show-ref": ["refs/heads/main"],
}
VALUES = {
    **dict.fromkeys(["--since", "--after", "--until", "--before"], "2020-01-01"),
    "--format": "%%",
    "--date": "iso",
    "--diff-filter": "M",
    "--diff-algorithm": "patience",
    "--points-at": "HEAD",
    "--match": "v*",
    "--sort": "refname",
    "-L": "1,2",
}
# Options that git accepts only with other specific arguments.
COMPLETE_CALLS = {
    ("check-ignore", "-n"): "-n -v app.py",
    ("check-ignore", "--non-matching"): "--non-matching -v app.py",
    ("diff", "--merge-base"): "--merge-base main",
    ("grep", "--and"): "-e a --and -e b",
    ("grep", "--not"): "--not -e a",
    ("log", "--ancestry-path"): "--ancestry-path main..topic",
    ("log", "--follow"): "--follow app.py",
    ("log", "-L"): "-L1,2:app.py",
    ("ls-files", "-i"): "-i -o --exclude-standard",
    ("ls-files", "--ignored"): "--ignored -o --exclude-standard",
    ("rev-parse", "--short"): "--short HEAD",
    ("rev-parse", "--verify"): "--verify HEAD",
    ("show", "--ancestry-path"): "--ancestry-path main..topic",
}
UNSAFE_OPTIONS = [
    *("--output=x", "--output", "--outp=x", "--ext-diff", "--textconv", "--filters", "--no-index"),
    *("--show-signature", "--remerge-diff", "--contents=x", "--cont", "--open=x", "-Ox", "-iOx"),
    *("--delete", "-D", "--ignore-revs-file=x", "--exec-path=x", "--no-prefix", "--line-prefix=x"),
]


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_git_accepts_every_allowed_option(branch, name):
    branch.run_git("tag", "--annotate", "--message=first", "v1", "main")
    branch.add_remote("origin", {"main": "main"})
    branch.write_files({"app.py": "stashed\n"})
    branch.run_git("stash")
    git, operands = Git(branch.path), OPERANDS.get(name, [])
    calls = [operands] if name != "cat-file" else []
    for option, kind in SUBCOMMANDS[name].options.items():
        value = [VALUES.get(option, "1")] if kind is OptionKind.VALUE else []
        complete_call = COMPLETE_CALLS.get((name, option))
        calls.append(complete_call.split() if complete_call else [*operands, option, *value])
    results = {
        " ".join(arguments): git.run_command(
            parse_git_call([*name.split(), *arguments]).build_argv()
        )
        for arguments in calls
    }
    errors = {call: result.stderr[:100] for call, result in results.items() if result.status > 1}
    assert errors == {}


@st.composite
def generate_command_lines(draw):
    name = draw(st.sampled_from(list(SUBCOMMANDS)))
    words = st.sampled_from([*SUBCOMMANDS[name].options, "HEAD"]) | st.sampled_from(
        ["--", "-", "", "-3", "-sb", "a.py"]
    )
    before, after = draw(st.lists(words, max_size=3)), draw(st.lists(words, max_size=2))
    extra = draw(
        st.lists(st.sampled_from(UNSAFE_OPTIONS) | st.text("-=Onx", max_size=4), max_size=1)
    )
    return [*name.split(), *before, *extra, *after]


@given(st.lists(generate_command_lines(), min_size=3, max_size=3))
def test_accepted_call_contains_only_allowed_options(lines):
    for line in lines:
        try:
            call = parse_git_call(line)
        except DeniedError:
            continue
        allowed = call.rules.options
        for word in call.arguments:
            if word.startswith("-") and word != "--":
                name = word.partition("=")[0] if word.startswith("--") else word[:2]
                assert name in allowed
                # An option without its value would consume the next argument.
                assert allowed[name] is not (OptionKind.VALUE if word == name else OptionKind.FLAG)


@pytest.mark.parametrize("name", ["log", "diff", "blame", "grep", "branch", "shortlog"])
def test_unsafe_options_are_denied(name):
    for option in UNSAFE_OPTIONS:
        with pytest.raises(DeniedError):
            parse_git_call([name, option])


@pytest.mark.parametrize(
    "line",
    [
        *(
            "commit",
            "push",
            "config --list",
            "stash",
            "stash pop",
            "worktree add x",
            "remote add a b",
        ),
        *("-c a.b=c log", "-C .. log", "status -v", "log --graph -p", "log -n", "log --oneline=x"),
        "blame -- --contents=x",
    ],
)
def test_disallowed_calls_are_denied(line):
    with pytest.raises(DeniedError):
        parse_git_call(line.split())


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("status -sb", "-s -b"),
        ("log -3 --grep --output=x", "--max-count=3 --grep=--output=x"),
        ("grep -nA2 word -- src", "-n -A2 -eword -- src"),
        ("grep -- -x src", "-e-x -- src"),
        ("shortlog -sn -- src", "HEAD -s -n -- src"),
        ("shortlog -s main", "-s main"),
    ],
)
def test_arguments_are_normalized(line, arguments):
    assert parse_git_call(line.split()).arguments == arguments.split()
