"""git hooks that git skips, or that fail on start."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from devskills.diagnose.host import Host
from devskills.diagnose.host.filesystem import expand_user
from devskills.diagnose.host.programs import build_install_fix, is_program
from devskills.diagnose.messages import build_finding, get_severity
from devskills.diagnose.toolchains.git import executables
from devskills.diagnose.toolchains.git.worktree import Worktree
from devskills.reports.model import Finding, Fix, FixStep, Location

_HOOK_NAMES = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit"),
    *("pre-push", "pre-rebase", "post-checkout", "post-merge", "post-rewrite"),
)
_SHELL_BUILTIN = (
    "cd|command|declare|echo|exec|exit|export|false|printf|read|readonly|set|shift|shopt|test|time"
    "|trap|true|umask|unset|wait|pushd|popd"
)
_SOURCED_FILE = r'(?m)^\. "\$\(dirname (?:-- )?"?\$0"?\)/([\w./-]+)"'


def resolve_hooks_directory(tree: Worktree) -> Path:
    if path := tree.config.get("core.hookspath"):
        return Path(os.path.normpath(tree.host.root / expand_user(path)))
    return tree.common_directory / "hooks"


def check_hooks(tree: Worktree) -> Iterator[Finding]:
    if not tree.has_git:
        return
    host, directory = tree.host, resolve_hooks_directory(tree)
    if tree.config.get("core.hookspath"):
        yield from _check_hooks_path(host, directory)
    yield from _check_installation(tree, directory)
    for name in _HOOK_NAMES:
        script = executables.read_script(host, host.format_path(directory / name))
        if script and (defect := _find_defect(tree, script)):
            problem, fix = defect
            yield build_finding(
                "checkout.hook-broken" if script.is_executable else "checkout.hook-not-executable",
                f"The `{name}` hook {problem}.",
                fix,
                severity=get_severity(script.is_executable or host.log.has_word(name)),
                location=None if Path(script.path).is_absolute() else Location(script.path, 1),
                matches_log=host.log.has_word(name),
            )


def _check_hooks_path(host: Host, directory: Path) -> Iterator[Finding]:
    setting = f"`core.hooksPath` names `{host.format_path(directory)}`"
    if not os.path.lexists(directory):
        message = f"{setting}, which does not exist, so no hook runs."
        step = FixStep(["git", "config", "--unset", "core.hooksPath"])
        fix = host.build_fix("Run the project's hook installer again, or remove the setting.", step)
        yield build_finding("checkout.hooks-path-missing", message, fix)
    elif host.log.has_match("Cowardly refusing to install"):
        message = f"pre-commit does not install while {setting}."
        fix = Fix("Remove it where `git config --show-origin core.hooksPath` shows it.")
        yield build_finding("checkout.hooks-path-set", message, fix, matches_log=True)


def _check_installation(tree: Worktree, directory: Path) -> Iterator[Finding]:
    host = tree.host
    default_path = host.format_path(tree.common_directory / "hooks")
    sources = [".githooks", ".git-hooks", "githooks", default_path]
    if (host.root / "node_modules/husky").is_dir():  # its install script enables the hooks
        sources.append(".husky")
    for source in sources:
        names = [name for name in _HOOK_NAMES if os.access(host.root / source / name, os.F_OK)]
        if names and not any(os.path.lexists(directory / name) for name in names):
            is_husky = source == ".husky"
            argv = ["npx", "husky"] if is_husky else ["git", "config", "core.hooksPath", source]
            yield build_finding(
                "checkout.hooks-not-installed",
                f"git does not run the project's hooks in `{source}`, such as `{names[0]}`.",
                host.build_fix("Read them, then enable them.", FixStep(argv)),
                evidence=f"The hooks directory is `{host.format_path(directory)}`.",
                location=None if Path(source).is_absolute() else Location(f"{source}/{names[0]}"),
            )


def _find_defect(tree: Worktree, script: executables.Script) -> tuple[str, Fix] | None:
    """Return the predicate of the finding's message, and its fix."""
    host, path = tree.host, script.path
    text = host.read_text(path) or ""
    if not script.is_executable:
        return "is not executable, so git skips it", executables.build_chmod_fix(host, [path])
    if script.has_crlf and os.name != "nt":
        return "has Windows line endings (CRLF)", executables.build_crlf_fix(tree, [path])
    if executables.is_interpreter_missing(host, script):
        fix = build_install_fix(host, script.interpreter.rpartition("/")[2])
        return f"needs `{script.interpreter}`, which is not found", fix
    python = re.search(r"^INSTALL_PYTHON='?([^'\n]+)", text, re.MULTILINE)
    if python and not (is_program(python[1]) or host.find_program("pre-commit")):
        step = FixStep(["pre-commit", "install"])
        fix = host.build_fix("Install pre-commit, then its hook.", step)
        return f"was installed with `{python[1]}`, which no longer exists", fix
    needs_config = ".pre-commit-config.yaml" in text and "--skip-on-missing-config" not in text
    if python and needs_config and not (host.root / ".pre-commit-config.yaml").exists():
        step = FixStep(["pre-commit", "uninstall"])
        fix = host.build_fix("Restore the file, or remove the hook.", step)
        return "needs `.pre-commit-config.yaml`, which this branch does not have", fix
    if script.is_shell and (command := _find_missing_command(host, text)):
        return f"runs `{command}`, which is not on PATH", build_install_fix(host, command)
    for name in re.findall(_SOURCED_FILE, text):
        if not (host.root / path).parent.joinpath(name).exists():
            fix = Fix("Run the project's hook installer again, such as `npm run prepare`.")
            return f"loads `{name}`, which does not exist", fix
    return None


def _find_missing_command(host: Host, text: str) -> str | None:
    """In a script with control flow or a PATH assignment, only `git lfs` is checked."""
    names = re.findall(r"(?m)^(?:exec )?(git lfs|[a-z][\w-]*)(?= |$)", text)
    if re.search(r"(?m)PATH|<<|\\$|\(\)|\|\||^\s*(?:if|case|for|while|eval|source|\.) ", text):
        names = [name for name in names if name == "git lfs"]
    programs = (name.replace(" ", "-") for name in names if not re.fullmatch(_SHELL_BUILTIN, name))
    return next((program for program in programs if not host.find_program(program)), None)
