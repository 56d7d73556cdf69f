"""The changed tests, the changed source without tests, and the commands that run the tests."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

from devskills.describe.facts.change import ChangedFile, ChangeSet
from devskills.describe.file_kinds import FileKind, classify_file
from devskills.text import compile_lazily, decode_text, encode_path, get_parent_directory
from devskills.workspace.git.objects import Snapshot
lazy from devskills.formats.manifests import parse_manifest

type _CommandBuilder = Callable[[Snapshot, PurePosixPath, Sequence[str]], str | None]
"""Takes the head, a project root and changed paths relative to it. Returns the test command."""

_MAX_TARGETS = 4
_MAX_COMMANDS = 4
_PYTHON_TEST = compile_lazily(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_UNITTEST_IMPORT = compile_lazily(r"(?m)^(?:import|from) unittest(?![.\w]| import mock)")
_NODE_COMMANDS = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "bun.lock": "bun run test",
    "bun.lockb": "bun run test",
}
_TESTABLE = compile_lazily(
    r"(?<!\.d)\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|cs|c|cc|cpp|exs?)$"
)
_MAX_COMMIT_FILES = 4
_GENERIC_STEMS = frozenset({"index", "__init__", "mod", "lib", "main"})
_TEST_AFFIX = compile_lazily(r"^tests?_|_tests?$|_spec$|(?<=[a-z])Tests?$")
_INLINE_TEST = compile_lazily(r"^\+\s*#\[(?:\w+::)?test\b|^@@.*\bmod tests?\b", re.MULTILINE)
_CODE_LINE = compile_lazily(r"(?m)^[+-]\s*(?!//|#|/?\*|import |from \S+ import|use )[^\s)\]}]")
_DEFINITION = compile_lazily(
    r"\b(?:def|class|func|fn|function|export const)\s+(?:\(.*?\) )?(\w{4,})"
)


def get_module_stem(path: str) -> str:
    """Return the stem that a source file shares with its test file."""
    file = PurePosixPath(path)
    stem = _TEST_AFFIX.sub("", file.name.partition(".")[0])
    name = file.parent.name if stem in _GENERIC_STEMS else stem
    return name.strip("_").lower().replace("-", "_")


def select_changed_tests(files: Sequence[ChangedFile]) -> list[ChangedFile]:
    """Return the test files in `files`, with code before fixtures and snapshots."""
    tests = (file for file in files if file.kind is FileKind.TEST or _has_inline_tests(file))
    return sorted(tests, key=lambda file: not _TESTABLE.search(file.path))


def select_changed_code(files: Sequence[ChangedFile]) -> list[ChangedFile]:
    """Return the source files in which more than comments or imports changed."""
    return [
        file
        for file in files
        if file.kind is FileKind.SOURCE
        and file.status != "deleted"
        and _TESTABLE.search(file.path)
        and _CODE_LINE.search(file.hunks)
    ]


def find_untested_files(change: ChangeSet) -> list[ChangedFile]:
    """Return changed code that matches no changed test by commit, name, Go package or symbol."""
    code = select_changed_code(change.files_by_weight)
    tests = select_changed_tests(change.files_by_weight)
    if tests and len(code) == 1:  # the tests can only be for that file
        return []
    tested_paths = _find_paths_committed_with_tests(change, code, tests)
    tokens = {token for test in tests for token in test.hunks.split()}
    words = {*re.findall(r"\w+", " ".join(tokens))}
    test_stems = {get_module_stem(test.path) for test in tests}
    names = test_stems | {word.lower() for word in words}
    go_packages = {get_parent_directory(test.path) for test in tests if test.path.endswith(".go")}
    return [
        file
        for file in code
        if file.path not in tested_paths
        and get_module_stem(file.path) not in names
        and get_module_stem(file.path).partition("_")[0] not in test_stems
        and not (file.path.endswith(".go") and get_parent_directory(file.path) in go_packages)
        and not _has_inline_tests(file)
        and words.isdisjoint(_DEFINITION.findall(file.hunks))
    ]


def _find_paths_committed_with_tests(
    change: ChangeSet, code: Sequence[ChangedFile], tests: Sequence[ChangedFile]
) -> set[str]:
    """Return the code paths of each commit that changes tests and a small subset of `code`."""
    code_paths, test_paths = ({file.path for file in files} for files in (code, tests))
    tested_paths: set[str] = set()
    for message in change.messages:
        commit_paths = code_paths.intersection(message.commit.paths)
        is_small = len(commit_paths) <= _MAX_COMMIT_FILES and len(commit_paths) < len(code)
        if is_small and not test_paths.isdisjoint(message.commit.paths):
            tested_paths |= commit_paths
    return tested_paths


def _has_inline_tests(file: ChangedFile) -> bool:
    return file.path.endswith(".rs") and bool(_INLINE_TEST.search(file.hunks))


def find_test_commands(head: Snapshot, paths: Sequence[str]) -> list[str]:
    """`paths` are the changed source and test files, most important first."""
    projects: dict[tuple[_CommandBuilder, PurePosixPath], list[str]] = {}
    roots: dict[tuple[str, str], PurePosixPath] = {}
    for path in paths:
        directory, _, name = path.rpartition("/")
        suffix = name.rpartition(".")[2]
        if suffix not in _RUNNERS_BY_SUFFIX:
            continue
        manifests, build_command = _RUNNERS_BY_SUFFIX[suffix]
        if (directory, suffix) not in roots:
            roots[directory, suffix] = _find_project_root(head, PurePosixPath(path), manifests)
        root = roots[directory, suffix]
        projects.setdefault((build_command, root), []).append(path.removeprefix(f"{root}/"))
    commands = [
        command
        for (build_command, root), changed_paths in list(projects.items())[: _MAX_COMMANDS * 2]
        if (command := _find_project_command(head, root, changed_paths, build_command))
    ]
    if paths and not commands and re.search(r"(?m)^test *:", _read_text(head, "Makefile")):
        return ["make test"]
    return list(dict.fromkeys(commands))[:_MAX_COMMANDS]


def _find_project_command(
    head: Snapshot, root: PurePosixPath, paths: Sequence[str], build_command: _CommandBuilder
) -> str | None:
    for directory in (root, PurePosixPath()):  # a monorepo may run all tests from its root
        if not _is_printable_path(str(directory)):
            continue
        command = build_command(head, directory, paths if directory == root else ())
        if command and not _is_printable_path(command):
            command = build_command(head, directory, ())  # runs every test
        if command:
            return f"(cd {_quote_path(str(directory))} && {command})" if directory.name else command
    return None


def _build_python_command(head: Snapshot, root: PurePosixPath, paths: Sequence[str]) -> str | None:
    prefix = f"{root}/" if root.name else ""
    tests = [
        path.removeprefix(prefix)
        for path in head.files
        if path.endswith(".py") and path.startswith(prefix) and _PYTHON_TEST.search(path)
    ]
    if not tests:
        return None
    config_names = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements-dev.txt")
    if not any("pytest" in _read_text(head, root / name) for name in config_names):
        for script in ("manage.py test", "runtests.py", "tests/runtests.py"):
            if prefix + script.split()[0] in head.files:
                return f"python {script}"
        if _UNITTEST_IMPORT.search(_read_text(head, root / tests[0])):
            return "python -m unittest"
    stems = {get_module_stem(path) for path in paths if classify_file(path) is not FileKind.TEST}
    changed_paths = {*paths}
    targets = [test for test in tests if test in changed_paths or get_module_stem(test) in stems]
    return " ".join(["pytest", *map(_quote_path, targets if len(targets) <= _MAX_TARGETS else ())])


def _build_node_command(head: Snapshot, root: PurePosixPath, _: Sequence[str]) -> str | None:
    manifest = parse_manifest("package.json", head.read_file(str(root / "package.json")) or b"")
    if not manifest or "no test specified" in manifest.scripts.get("test", "no test specified"):
        return None
    directories = (root, *root.parents)
    commands = (_select_command(_NODE_COMMANDS, head, directory, ()) for directory in directories)
    return next(filter(None, commands), "npm test")


def _build_go_command(head: Snapshot, root: PurePosixPath, paths: Sequence[str]) -> str | None:
    if str(root / "go.mod") not in head.files:
        return None
    packages = [
        f"./{directory}" if directory.name else "."
        for directory in dict.fromkeys(PurePosixPath(path).parent for path in paths)
        if "testdata" not in directory.parts
    ]
    targets = packages if 0 < len(packages) <= _MAX_TARGETS else ["./..."]
    return shlex.join(["go", "test", *targets])


def _select_command(
    commands: Mapping[str, str], head: Snapshot, root: PurePosixPath, _: Sequence[str]
) -> str | None:
    """Return the value of the first key of `commands` that is a file under `root`."""
    return next((commands[name] for name in commands if str(root / name) in head.files), None)


_JVM_COMMANDS = {"gradlew": "./gradlew test", "mvnw": "./mvnw test", "pom.xml": "mvn test"}
_RUBY_COMMANDS = {
    ".rspec": "bundle exec rspec",
    "bin/rails": "bin/rails test",
    "test/test_helper.rb": "bundle exec rake test",
}
_RUNNERS_BY_SUFFIX: dict[str, tuple[Sequence[str], _CommandBuilder]] = {
    "py": (("pyproject.toml", "setup.py", "manage.py"), _build_python_command),
    **dict.fromkeys(
        ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte"),
        (("package.json",), _build_node_command),
    ),
    "go": (("go.mod",), _build_go_command),
    "rs": (("Cargo.toml",), partial(_select_command, {"Cargo.toml": "cargo test"})),
    **dict.fromkeys(("java", "kt"), ([*_JVM_COMMANDS], partial(_select_command, _JVM_COMMANDS))),
    "rb": (("Gemfile",), partial(_select_command, _RUBY_COMMANDS)),
}


def _find_project_root(head: Snapshot, path: PurePosixPath, names: Sequence[str]) -> PurePosixPath:
    for directory in path.parents:
        is_fixture = classify_file(f"{directory}/-") is FileKind.TEST
        if not is_fixture and any(str(directory / name) in head.files for name in names):
            return directory
    return PurePosixPath()


def _read_text(head: Snapshot, path: PurePosixPath | str) -> str:
    return decode_text(head.read_file(str(path)) or b"")


def _is_printable_path(text: str) -> bool:
    """Return False if displaying `text` would add escapes, which makes it a different path."""
    return text.isprintable() and encode_path(text) == text.encode()


def _quote_path(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith(("-", "@")) else path)
