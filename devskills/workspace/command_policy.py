"""The allowlist of non-git commands. It matches the whole argv, never only the program."""

import re
from collections.abc import Callable, Sequence
from itertools import product

from devskills.errors import DeniedError
from devskills.text import compile_lazily

_PIP_PATTERNS = (
    *("--version", "list", "list --format=json", "list --format=freeze"),
    *("freeze", "check", "show NAME", "show --files NAME"),
)
_NPM_LS = product(("ls", "list"), ("", " -g"), ("", " --depth=0", " --all", " NAME"))
_VERSION_ONLY_PROGRAMS = """
    bash zsh fish pwsh bun deno corepack tsc poetry pdm hatch pipenv pipx mamba micromamba mise
    asdf volta fnm rbenv ruby bundle perl php composer javac mvn gradle gcc g++ cc clang make cmake
    ninja pkg-config swift podman docker-compose git-lfs gh glab psql mysql sqlite3 redis-server
    curl jq brew
"""

# NAME is a placeholder for one package or program name.
ALLOWED_PATTERNS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_VERSION_ONLY_PROGRAMS.split(), ("--version",)),
    "python": ("--version", "-V", "-VV", "-m site", *(f"-m pip {args}" for args in _PIP_PATTERNS)),
    "pip": _PIP_PATTERNS,
    "uv": ("--version", "pip list", "pip freeze", "pip check", "pip show NAME", "tool list"),
    "pyenv": ("--version", "version", "versions"),
    "conda": ("--version", "list", "env list"),
    "node": ("--version", "-v"),
    "npm": ("--version", "-v", *map("".join, _NPM_LS)),
    "pnpm": ("--version", "-v"),
    "yarn": ("--version", "-v"),
    "go": ("version", *(f"env {name}" for name in ("GOROOT", "GOPATH", "GOOS", "GOARCH"))),
    "rustc": ("--version", "-V", "-vV"),
    "cargo": ("--version", "-V", "install --list"),
    "rustup": ("--version", "toolchain list", "target list --installed"),
    "java": ("--version", "-version"),
    "dotnet": ("--version", "--list-sdks", "--list-runtimes"),
    "gem": ("--version", "list", "list NAME"),
    "docker": ("--version", "compose version"),
    "openssl": ("version",),
    "uname": ("", "-a", "-m", "-r", "-s"),
    "which": ("NAME", "-a NAME"),
}
_VERSIONED = compile_lazily(r"(python|pip)[23](?:\.[0-9]+)?")
_NAME = compile_lazily(r"(?:@[\w.-]+/)?\w[\w.+-]*", re.ASCII)
_PROJECT_COMMAND_HINT = "run_project_command runs what the user has listed in `skills.commands`."

# A version query must not download a toolchain or send telemetry.
QUIET_ENVIRONMENT = {
    "NO_COLOR": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_OFFLINE": "1",
    "npm_config_update_notifier": "false",
    "npm_config_logs_max": "0",
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "RUSTUP_AUTO_INSTALL": "0",
    "CHECKPOINT_DISABLE": "1",
    "MISE_OFFLINE": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "HOMEBREW_NO_AUTO_UPDATE": "1",
}


def check_command(argv: Sequence[str]) -> None:
    program, *args = argv
    versioned = _VERSIONED.fullmatch(program)
    patterns = ALLOWED_PATTERNS.get(versioned[1] if versioned else program)
    if patterns is None:
        raise DeniedError(
            f"`{program}` is not an allowed program.",
            hint=f"For files use read_file, list_files or search_files. {_PROJECT_COMMAND_HINT} "
            f"These programs are allowed, by bare name: {', '.join(sorted(ALLOWED_PATTERNS))}.",
        )
    if not any(matches_pattern(args, pattern.split()) for pattern in patterns):
        allowed = ", ".join(f"`{f'{program} {pattern}'.strip()}`" for pattern in patterns)
        raise DeniedError(
            f"`{program}` is not allowed with these arguments.",
            hint=f"Use one of: {allowed}. {_PROJECT_COMMAND_HINT}",
        )


def matches_pattern(
    args: Sequence[str], pattern: Sequence[str], is_path: Callable[[str], bool] = lambda _: False
) -> bool:
    placeholders: dict[str, Callable[[str], object]] = {"NAME": _NAME.fullmatch, "PATH": is_path}
    return len(args) == len(pattern) and all(
        placeholders[word](arg) if word in placeholders else arg == word
        for arg, word in zip(args, pattern, strict=True)
    )
