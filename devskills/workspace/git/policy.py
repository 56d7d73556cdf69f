"""The allowlist of git subcommands and options, and a parser that normalizes calls to it.

Options must be unabbreviated, because git accepts abbreviations and shares options between
subcommands: `--output` writes a file even in `blame`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile

from devskills.errors import DeniedError
from devskills.text import compile_lazily
from devskills.workspace.git.runner import DIFF_OPTIONS


class OptionKind(Enum):
    FLAG = auto()
    VALUE = auto()
    ATTACHED_VALUE = auto()


@dataclass(frozen=True)
class Subcommand:
    option_spec: str
    """`--name=` requires a value, `--name?` accepts an attached one, and others are flags."""
    forced_options: tuple[str, ...] = ()
    """Inserted before the caller's arguments."""
    prints_content: bool = False

    @property
    def options(self) -> Mapping[str, OptionKind]:
        kinds_by_suffix = {"=": OptionKind.VALUE, "?": OptionKind.ATTACHED_VALUE}
        return {
            word.rstrip("=?"): kinds_by_suffix.get(word[-1], OptionKind.FLAG)
            for word in self.option_spec.split()
        }


_WALK = """
    -n= --max-count= --skip= --since= --after= --until= --before= --author= --committer= --grep=
    --all-match --invert-grep -i --regexp-ignore-case -E --extended-regexp -F --fixed-strings
    --merges --no-merges --first-parent --all --branches? --tags? --remotes? --not --reverse
    --topo-order --date-order --ancestry-path --full-history --left-right --left-only --right-only
    --cherry-pick --cherry-mark --no-walk? --boundary --max-parents= --min-parents=
"""
WALK_OPTIONS = frozenset(Subcommand(_WALK).options)
"""The options that select commits."""
_PRETTY = """
    --oneline --format= --pretty? --date= --abbrev-commit --abbrev? --relative-date --parents
"""
_DIFF = """
    -p -u --patch -s --no-patch -U? --unified= -W --function-context --inter-hunk-context=
    --stat? --numstat --shortstat --dirstat? --summary --compact-summary --raw --name-only
    --name-status --diff-filter= -M? --find-renames? -C? --find-copies? --no-renames -R
    -w --ignore-all-space -b --ignore-space-change --ignore-space-at-eol --ignore-cr-at-eol
    --ignore-blank-lines --minimal --patience --histogram --diff-algorithm= --full-index
    --no-color --no-ext-diff --no-textconv -S= -G= --pickaxe-regex
"""
_LOG = f"{_WALK} {_PRETTY} {_DIFF} --decorate? --no-decorate --no-notes -m -c --cc"
_REF_FILTERS = "--contains? --no-contains? --merged? --no-merged? --points-at= --sort= --format="

SUBCOMMANDS = {
    "blame": Subcommand(
        """-L= -w -M? -C? -s -e --show-email -l -t -f --show-name -n --show-number -p --porcelain
        --line-porcelain --date= --since= --root --first-parent""",
        forced_options=("--no-textconv", "--no-ignore-revs-file"),
        prints_content=True,
    ),
    "branch": Subcommand(
        f"-a --all -r --remotes -v --verbose -l --list --show-current --no-color {_REF_FILTERS}",
        forced_options=("--no-color", "--list"),
    ),
    "cat-file": Subcommand("-p -t -s -e", prints_content=True),
    "check-attr": Subcommand("-a --all --cached"),
    "check-ignore": Subcommand("-v --verbose -n --non-matching -q --quiet"),
    "cherry": Subcommand("-v"),
    "count-objects": Subcommand("-v -H"),
    "describe": Subcommand(
        """--tags --all --always --long --abbrev? --contains --exact-match --first-parent
        --match= --exclude="""
    ),
    "diff": Subcommand(
        f"{_DIFF} --cached --staged --merge-base --quiet --exit-code",
        forced_options=DIFF_OPTIONS,
        prints_content=True,
    ),
    "for-each-ref": Subcommand(f"--count= {_REF_FILTERS}"),
    "grep": Subcommand(
        """-e= --and --or --not --all-match -n --line-number --column -i --ignore-case -w
        --word-regexp -v --invert-match -E --extended-regexp -F --fixed-strings -P --perl-regexp
        -G --basic-regexp -l --files-with-matches --name-only -c --count -h -H
        -I -A= -B= -C= --after-context= --before-context= --context= -p --show-function -W
        --function-context --heading --break --full-name --max-depth= -r --cached --untracked
        --no-color""",
        forced_options=("--no-textconv", "--no-color"),
        prints_content=True,
    ),
    "log": Subcommand(
        f"{_LOG} --follow --graph --source -L=", forced_options=DIFF_OPTIONS, prints_content=True
    ),
    "ls-files": Subcommand(
        """-c --cached -d --deleted -o --others -i --ignored -s --stage -u --unmerged -t -v
        -m --modified --exclude-standard --directory --eol --full-name --error-unmatch"""
    ),
    "ls-tree": Subcommand("-r -d -t -l --long --name-only --full-tree --abbrev?"),
    "merge-base": Subcommand("-a --all --is-ancestor --fork-point --octopus --independent"),
    "name-rev": Subcommand("--name-only --tags --always"),
    "reflog show": Subcommand(f"-n= --max-count= --all {_PRETTY}", forced_options=DIFF_OPTIONS),
    "remote": Subcommand("-v --verbose"),
    "remote get-url": Subcommand("--push --all"),
    "rev-list": Subcommand(f"{_WALK} {_PRETTY} --count"),
    "rev-parse": Subcommand(
        """--verify -q --quiet --short? --abbrev-ref? --symbolic --symbolic-full-name
        --show-toplevel --show-prefix --git-dir --is-inside-work-tree --is-shallow-repository
        --is-bare-repository"""
    ),
    "shortlog": Subcommand(
        "-s --summary -n --numbered -e --email --no-merges --all --since= --until= --author="
    ),
    "show": Subcommand(f"{_LOG} -q --quiet", forced_options=DIFF_OPTIONS, prints_content=True),
    "show-ref": Subcommand("--head --heads --tags -d --dereference --verify --hash? --abbrev?"),
    "stash list": Subcommand(f"-n= --max-count= {_PRETTY}", forced_options=DIFF_OPTIONS),
    "status": Subcommand(
        """-s --short -b --branch --porcelain? --long -u? --untracked-files? --ignored?
        --show-stash --renames --no-renames""",
        forced_options=("--ignore-submodules=dirty",),
    ),
    "tag": Subcommand(f"-l --list -n? -i --ignore-case {_REF_FILTERS}", forced_options=("--list",)),
    "version": Subcommand(""),
    "worktree list": Subcommand("--porcelain"),
}


_ALIASES = {"--version": "version", "reflog": "reflog show"}
_PATCH_OPTIONS = {
    *("-p", "-u", "--patch", "-U", "--unified", "-W", "--function-context"),
    *("-c", "--cc", "-m", "-L"),
}
_COUNT_OPTION = compile_lazily(r"-[0-9]+")


@dataclass
class GitCall:
    name: str
    rules: Subcommand
    arguments: list[str] = field(default_factory=list)
    """One item per option, with its value attached, so that git cannot parse it differently."""
    options: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    """Revisions and paths."""

    def get_values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def select_arguments(self, predicate: Callable[[str], object]) -> list[str]:
        """Filter `arguments` by option name. `predicate` gets "" for an operand or `--`."""
        names = (name for name, _ in self.options)
        return [
            word
            for word in self.arguments
            if predicate(next(names) if word.startswith("-") and word != "--" else "")
        ]

    def build_argv(self, *extra_options: str) -> list[str]:
        if self.name == "branch" and self.arguments == ["--show-current"]:
            return [self.name, *self.arguments]  # git rejects it together with `--list`
        return [*self.name.split(), *self.rules.forced_options, *extra_options, *self.arguments]

    def add_option(self, name: str, value: str | None) -> None:
        separator = "=" if name.startswith("--") and value is not None else ""
        self.options.append((name, value or ""))
        self.arguments.append(name + separator + (value or ""))

    def add_operand(self, word: str) -> None:
        if self.name == "grep" and not self.get_values("-e"):
            return self.add_option("-e", word or "^")
        # Some subcommands drop the `--` before they forward the remaining arguments.
        if word.startswith("-"):
            raise DeniedError(f"`{word}` looks like an option.", hint=f"Write `./{word}`.")
        self.operands.append(word)
        return self.arguments.append(word)


def parse_git_call(args: Sequence[str]) -> GitCall:
    name, rest = _parse_subcommand(args)
    call = GitCall(name, SUBCOMMANDS[name])
    allowed = call.rules.options
    words = iter(rest)
    for word in words:
        if word == "--":
            _add_paths(call, list(words))
        elif _COUNT_OPTION.fullmatch(word) and "--max-count" in allowed:
            call.add_option("--max-count", word[1:])
        elif word.startswith("-") and word != "-":
            for option, value in _parse_options(word, words, allowed, name):
                call.add_option(option, value)
        else:
            call.add_operand(word)
    if name == "shortlog" and not call.get_values("--all"):
        _add_default_revision(call)
    if name == "remote" and call.operands:
        raise DeniedError("`git remote` accepts no operand.", hint="Use `remote -v`.")
    if call.get_values("--graph") and call.get_values(*_PATCH_OPTIONS):
        # The graph prefix would hide the file headers that identify secret hunks.
        raise DeniedError("`--graph` cannot be used with a patch.", hint="Make two calls.")
    return call


def _add_default_revision(call: GitCall) -> None:
    """With no revision and no terminal, `shortlog` reads a log from stdin, which is empty."""
    before_paths = takewhile(lambda word: word != "--", call.arguments)
    if all(word.startswith("-") for word in before_paths):
        call.arguments.insert(0, "HEAD")


def _parse_subcommand(args: Sequence[str]) -> tuple[str, Sequence[str]]:
    if len(args) > 1 and " ".join(args[:2]) in SUBCOMMANDS:
        return " ".join(args[:2]), args[2:]
    first = args[0] if args else ""
    if (name := _ALIASES.get(first, first)) in SUBCOMMANDS:
        return name, args[1:]
    raise DeniedError(
        f"`git {first}` is not allowed: only read-only subcommands are.",
        hint=f"Pass one argument per item, and start with one of: {', '.join(SUBCOMMANDS)}.",
    )


def _add_paths(call: GitCall, paths: list[str]) -> None:
    if call.name == "grep" and paths and not call.get_values("-e"):
        call.add_operand(paths.pop(0))
    call.arguments.append("--")
    for path in paths:
        call.add_operand(path)


def _parse_options(
    word: str, remaining_words: Iterator[str], allowed: Mapping[str, OptionKind], subcommand: str
) -> Iterator[tuple[str, str | None]]:
    """Yield the options in `word`: `--name=value`, `--name` or a bundle such as `-sb`."""
    is_long = word.startswith("--")
    while word:
        name, _, attached = word.partition("=") if is_long else (word[:2], "", word[2:])
        kind = allowed.get(name)
        if kind is None or (kind is OptionKind.FLAG and is_long and word != name):
            raise DeniedError(
                f"`{word if kind else name}` is not allowed with `git {subcommand}`.",
                hint=f"Use these, unabbreviated: {' '.join(allowed) or 'none'}.",
            )
        if kind is OptionKind.FLAG:
            yield name, None
            word = f"-{attached}" if attached else ""
            continue
        value = attached if word != name else None
        if value is None and kind is OptionKind.VALUE:
            value = next(remaining_words, None)
        if kind is OptionKind.VALUE and not (value or (is_long and value == "")):
            raise DeniedError(f"`{name}` needs a value.", hint="Pass it as the next item.")
        yield name, value
        return
