"""The skills that run git, allowlisted programs, and the commands in `skills.commands`."""

import shlex
from collections.abc import Sequence

from pydantic import Field

from devskills.errors import DeniedError, InputError
from devskills.settings.model import SkillSettings
from devskills.skills.definition import Effect, Schema, Skill, skill
from devskills.skills.result import PAGE_BYTES, take_page
from devskills.text import (
    LONE_CR,
    clean_terminal_output,
    decode_text,
    filter_git_output,
    truncate_text,
    unescape_path,
)
from devskills.workspace.processes import ProcessResult
from devskills.workspace.root import CALL_TIMEOUT, Workspace
lazy from devskills.workspace.command_policy import check_command, matches_pattern
lazy from devskills.workspace.git.bounded import BIG_FILE_MB

_MAX_ARGUMENTS = 200
PROJECT_COMMAND_SKILL_NAME = "run_project_command"


class _PagedArgs(Schema):
    start_line: int = Field(default=1, ge=1, description="To go on after output that was cut.")


class RunGitArgs(_PagedArgs):
    args: list[str] = Field(
        min_length=1,
        max_length=_MAX_ARGUMENTS,
        description='What follows `git`, one argument per item: ["log", "-3", "--oneline"].',
    )


class RunCommandArgs(_PagedArgs):
    argv: list[str] = Field(
        min_length=1,
        max_length=_MAX_ARGUMENTS,
        description='A bare program name and its arguments: ["node", "--version"].',
    )


def _preview_git(workspace: Workspace, args: RunGitArgs) -> str:
    call, _ = workspace.create_guarded_git().check_call(args.args)
    return f"Run: git {shlex.join(call.build_argv())}"


def _preview_command(workspace: Workspace, args: RunCommandArgs) -> str:
    check_command(args.argv)
    return f"Run: {shlex.join(args.argv)}"


@skill(Effect.READ, preview=_preview_git, cacheable=True)
def run_git(workspace: Workspace, args: RunGitArgs) -> str:
    """Run a read-only git subcommand at the repository's root: log, show, diff, blame, grep,
    status, ls-files, ls-tree, branch, tag, rev-parse, merge-base and the like. Use it for history
    and patches, and for a file as it was at a commit (`show COMMIT:path`). Start with the
    subcommand and spell options in full; there is no shell, so no pipes or quoting. It cannot
    change anything, and withholds the content of secret files.
    """
    output = _run_git(workspace, args.args, args.start_line)
    if "\nBinary files " in output:
        output += f"\n[a file past the limit of {BIG_FILE_MB} MB counts as binary; use read_file]"
    return output


@skill(Effect.READ, preview=_preview_command, cacheable=True)
def run_command(workspace: Workspace, args: RunCommandArgs) -> str:
    """Ask this machine about its toolchains: a version (`node --version`), a location (`which
    python`), or installed packages (`python -m pip list`, `pip show NAME`, `npm ls`). Only fixed
    argument patterns are allowed, and a denial lists them. Commands run outside the repository, so
    a version manager reports its default, not the version that the project pins. It cannot run
    tests, builds or scripts; for files use read_file, and for git use run_git.
    """
    if args.argv[0] == "git":
        return _run_git(workspace, args.argv[1:], args.start_line)
    result = workspace.run_command(args.argv)
    text = workspace.presentable(clean_terminal_output(_decode_output(result)))
    return _format_page(text, result, args.start_line)


def _run_git(workspace: Workspace, args: list[str], start_line: int) -> str:
    # Earlier output showed a path's non-UTF-8 bytes as escapes, which git does not accept.
    args = [
        unescape_path(argument) if _is_path_operand(args, index) else argument
        for index, argument in enumerate(args)
    ]
    result = workspace.run_git(args)
    text = _decode_output(result)
    if LONE_CR.search(text) and _is_single_file(workspace, args):
        return _format_page(workspace.presentable(text), result, start_line)
    return _format_page(filter_git_output(text, workspace.presentable), result, start_line)


def _is_path_operand(args: list[str], index: int) -> bool:
    is_option = args[index].startswith("-")
    return "\\x" in args[index] and ("--" in args[:index] or not (is_option or args[0] == "grep"))


def _is_single_file(workspace: Workspace, args: list[str]) -> bool:
    """Return whether `args` print only one file's content, with no git headers."""
    call, shows_blob = workspace.create_guarded_git().check_call(args)
    return shows_blob and call.name in ("show", "cat-file") and len(call.operands) == 1


def _decode_output(result: ProcessResult) -> str:
    stdout = decode_text(result.stdout, "backslashreplace")
    if result.truncated:
        # A secret that the truncation split would no longer match a masking rule.
        stdout = stdout[:-1000]
    return "\n".join(filter(None, (stdout.rstrip("\n"), decode_text(result.stderr).rstrip("\n"))))


def _format_page(text: str, result: ProcessResult, start_line: int) -> str:
    lines = text.split("\n")
    page, has_more = take_page(map(_truncate_line, lines[start_line - 1 :]), len(lines))
    output = "\n".join(page) if page else f"[the output has no line {start_line}]"
    if has_more:
        next_line = start_line + len(page)
        output += f"\n[output cut; go on with start_line={next_line}, or ask for fewer paths]"
    elif result.truncated:
        output += "\n[output cut at the size limit; ask for fewer paths or commits]"
    if result.timed_out:
        message = f"{output}\nStopped after {CALL_TIMEOUT} s.".lstrip()
        raise InputError(message, hint="Request less output.")
    # Git reports "no match" and "differences found" as status 1 with no stderr.
    if result.status and not result.truncated and (result.status != 1 or result.stderr):
        raise InputError(output, hint=f"[exit status {result.status}]")
    return f"{output}\n[exit status 1]".lstrip("\n") if result.status == 1 else output


def _truncate_line(line: str) -> str:
    prefix = truncate_text(line, PAGE_BYTES // 2)
    return line if prefix == line else f"{prefix} [line cut; search_files shows any part of a line]"


class ProjectCommandArgs(Schema):
    argv: list[str] = Field(
        min_length=1, max_length=_MAX_ARGUMENTS, description="The command, one word per item."
    )


def create_project_command_skill(settings: SkillSettings) -> Skill[ProjectCommandArgs]:
    patterns = ", ".join(f"`{pattern}`" for pattern in settings.commands)

    def preview_command(workspace: Workspace, args: ProjectCommandArgs) -> str:
        if not _is_listed_command(args.argv, settings.commands, workspace):
            raise DeniedError(
                "The command matches no pattern in `skills.commands` in the settings.",
                hint=f"Use one of: {patterns}. A PATH must exist in the repository.",
            )
        return f"Run in {workspace.root}: {shlex.join(args.argv)}"

    def run_project_command(workspace: Workspace, args: ProjectCommandArgs) -> str:
        preview_command(workspace, args)
        try:
            output = workspace.run_program(
                args.argv, seconds=settings.command_timeout, variables=settings.pass_variables
            )
        except InputError as failure:
            raise InputError(_truncate_middle(str(failure)), hint=failure.hint) from failure
        return _truncate_middle(output)

    description = (
        "Run one of the user's own commands at the repository's root, and get its output. It may "
        "run the project's code and change files, so use it only when the question calls for it. "
        f"Only these patterns are allowed: {patterns}. In a pattern, PATH is a file or directory "
        "of the repository, and NAME is one word. A status other than 0 is a failure."
    )
    name, arguments = PROJECT_COMMAND_SKILL_NAME, ProjectCommandArgs
    return Skill(name, description, Effect.WRITE, arguments, run_project_command, preview_command)


def _is_listed_command(argv: Sequence[str], patterns: Sequence[str], workspace: Workspace) -> bool:
    def is_path(argument: str) -> bool:
        path = argument.partition("::")[0]  # a pytest node id may follow
        # The program must not parse the path as an option, a response file or an assignment.
        if not path or path.startswith(("-", "@", "+")) or "=" in path:
            return False
        return workspace.paths.is_allowed(path) and workspace.paths.inside(path).exists()

    return any(matches_pattern(argv, shlex.split(pattern), is_path) for pattern in patterns)


def _truncate_middle(output: str) -> str:
    """Keep both ends: a build prints its error first, and a test run prints it last."""
    data, head_bytes = output.encode(), PAGE_BYTES // 4
    if len(data) <= PAGE_BYTES:
        return output
    marker = b"\n[output cut in the middle; run a smaller part to see all]\n"
    return (data[:head_bytes] + marker + data[head_bytes - PAGE_BYTES :]).decode(errors="ignore")
