"""The project's `.env` files and their templates. Values are never printed or sent."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

lazy from dotenv.parser import parse_stream

from devskills.diagnose.host import Host, join_path
from devskills.diagnose.messages import format_operand
from devskills.reports.model import FixStep, Location
from devskills.text import compile_lazily, decode_text, get_parent_directory

TEMPLATE_KINDS = "example|sample|template|tmpl|tpl|dist"
_TEMPLATE_NAME = compile_lazily(
    rf"\.?env(?P<before>\.\w+)?[._-](?:{TEMPLATE_KINDS})(?P<after>\.\w+)?|\.?(?:{TEMPLATE_KINDS})[._-]env"
)
_DEVELOPMENT_STAGES = ("", ".local", ".development", ".dev")
# The files that loaders read in development, in descending precedence.
_LOCAL_NAMES = (
    *(".env.development.local", ".env.local", ".env.development", ".env.dev", ".env"),
    *(".env.defaults", ".flaskenv", ".envrc"),
)
_PROJECT_MARKERS = ("package.json", "pyproject.toml", "manage.py", "go.mod", ".env")
_KEY = compile_lazily(r"[A-Za-z_][\w.-]*")
_REFERENCE = compile_lazily(
    r"\$(?:(?P<escaped>\$)|(?P<bare>[A-Za-z_]\w*)"
    r"|\{(?P<name>\w+)(?:(?P<operator>:?[-?+])(?P<operand>(?:[^{}]|\{[^{}]*\})*))?\})"
)
_OPTIONAL_COMMENT = compile_lazily(
    r"optional|not required|leave (?:it |this )?(?:blank|empty)|only (?:needed|required|if|for)"
    r"|if (?:not set|unset|you)|defaults? (?:to|is)|default:",
    re.IGNORECASE,
)
_DEPLOYMENT_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:deploy\w*|docs?|e2e|contrib|infra\w*|ops|ci|helm|k8s|hosting|podman|self-host\w*"
    r"|\.[\w-]+)/"
)
_MAX_FILE_BYTES = 1_000_000
_MAX_DIRECTORIES = 100


class EnvVariable(NamedTuple):
    key: str
    value: str
    location: Location | None
    """None for a variable of the process environment."""
    comments: str = ""
    raw_value: str = ""
    """The source after `=`, including quotes and a trailing comment."""

    @property
    def is_optional(self) -> bool:
        return bool(_OPTIONAL_COMMENT.search(self.comments))


class EnvFile(NamedTuple):
    path: str
    variables: Sequence[EnvVariable]
    invalid_lines: Sequence[int]


type Variables = Mapping[str, EnvVariable]


class EnvFiles:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.exported = {key: EnvVariable(key, value, None) for key, value in host.environ.items()}
        self._files: dict[str, EnvFile | None] = {}

    @cached_property
    def templates(self) -> Mapping[str, str]:
        """The path of the file to create, by the path of its development template."""
        targets = {}
        for path in self.host.find_files("*env*"):
            if match := _TEMPLATE_NAME.fullmatch(path.rpartition("/")[2]):
                stage = match["before"] or match["after"] or ""
                if stage in _DEVELOPMENT_STAGES and not self._is_for_deployment(path):
                    targets[path] = join_path(get_parent_directory(path), f".env{stage}")
        return targets

    @cached_property
    def directories(self) -> list[str]:
        """The directories that may have `.env` files, which git usually ignores and cannot list."""
        markers = self.host.find_files(*_PROJECT_MARKERS)
        paths = [*self.templates, *(path for path in markers if not self._is_for_deployment(path))]
        directories = ["", self.host.start_directory, *map(get_parent_directory, paths)]
        return list(dict.fromkeys(directories))[:_MAX_DIRECTORIES]

    @cached_property
    def files(self) -> list[EnvFile]:
        """The files to validate line by line. `.envrc` is excluded: it is a shell script."""
        files = (file for path in self.directories for file in self.list_local_files(path))
        return [file for file in files if not file.path.endswith(".envrc")]

    def load_file(self, path: str) -> EnvFile | None:
        if path not in self._files:
            data = self.host.read_bytes(path, _MAX_FILE_BYTES)
            file = None if data is None else parse_env_file(path, decode_text(data))
            self._files.setdefault(path, file)  # another thread may have loaded it
        return self._files[path]

    def list_variables(self, path: str) -> Sequence[EnvVariable]:
        file = self.load_file(path)
        return file.variables if file else ()

    def list_local_files(self, directory: str) -> list[EnvFile]:
        files = (self.load_file(join_path(directory, name)) for name in _LOCAL_NAMES)
        return list(filter(None, files))

    def merge_files(self, directory: str) -> dict[str, EnvVariable]:
        """Return the variables that the files in `directory` and its ancestors set."""
        inherited = self.merge_files(get_parent_directory(directory)) if directory else {}
        files = reversed(self.list_local_files(directory))
        return inherited | {variable.key: variable for file in files for variable in file.variables}

    def get_effective_variables(self, directory: str) -> Variables:
        """Loaders do not override a variable of the process environment."""
        return self.merge_files(directory) | self.exported

    def _is_for_deployment(self, path: str) -> bool:
        relative_path = path.removeprefix(f"{self.host.start_directory}/")
        return bool(_DEPLOYMENT_DIRECTORY.search(relative_path))


def load_env_files(host: Host) -> EnvFiles:
    """Return the instance that all toolchains share."""
    return host.run_once(EnvFiles, partial(EnvFiles, host)).result()


def parse_env_file(path: str, text: str) -> EnvFile:
    variables, invalid_lines, comments = [], [], ""
    for binding in parse_stream(io.StringIO(text)):
        source, key = binding.original.string, binding.key
        blank_line_count = source.count("\n", 0, len(source) - len(source.lstrip()))
        line = binding.original.line + blank_line_count
        comments = "" if blank_line_count else comments
        if key and binding.value is not None and _KEY.fullmatch(key):
            all_comments = comments + "".join(source.partition(" #")[1:])
            location, raw_value = Location(path, line), source.partition("=")[2].strip()
            variables.append(EnvVariable(key, binding.value, location, all_comments, raw_value))
        elif binding.error or (key and not _KEY.fullmatch(key)):
            invalid_lines.append(line)
        elif not key:
            comments += source
    return EnvFile(path, variables, invalid_lines)


def iter_references(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the operator of each reference, such as `$A` or `${A:-default}`."""
    for match in _REFERENCE.finditer(text):
        if not match["escaped"]:
            yield match["bare"] or match["name"], match["operator"] or ""


def expand_references(text: str, variables: Variables, depth: int = 3) -> str:
    def expand_match(match: re.Match[str]) -> str:
        variable = variables.get(match["bare"] or match["name"] or "")
        default = match["operand"] if match["operator"] in ("-", ":-") else ""
        return expand_references((variable and variable.value) or default, variables, depth - 1)

    return _REFERENCE.sub(expand_match, text, count=10)[:2000] if depth else text


def build_copy_step(template: str, target: str) -> FixStep:
    """Return a `cp` that never overwrites `target`."""
    return FixStep(["cp", "-n", format_operand(template), format_operand(target)])
