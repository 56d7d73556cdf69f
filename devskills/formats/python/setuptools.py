"""Parsers for setup.cfg and setup.py. Both yield the arguments of `setup()`; no code is run."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
lazy import configparser

from devskills.formats.documents import (
    FormatError,
    decode_lines,
    get_mapping,
    get_string,
    get_strings,
)
from devskills.formats.python.declarations import (
    ManifestSource,
    ProjectMetadata,
    Requirement,
    RequirementRole,
    RequirementScope,
    parse_requirement,
)
from devskills.formats.python_source import evaluate_literal, get_unqualified_name, parse_python
lazy from devskills.formats.python.versions import parse_pep440_constraint

type SetupArguments = dict[str, Any]
"""Keyword arguments of `setup()`. A value is None if it is computed at build time."""

_MAPPING_ARGUMENTS = ("extras_require", "entry_points")


def parse_setup_cfg(data: bytes) -> ProjectMetadata:
    return _build_metadata(ManifestSource(data), parse_setup_cfg_arguments(data))


def parse_setup_py(data: bytes) -> ProjectMetadata:
    try:
        arguments = parse_setup_py_arguments(data, constants_only=True)
    except FormatError:  # it may target another Python version
        return ProjectMetadata(is_package=True, is_dynamic=True)
    metadata = _build_metadata(ManifestSource(data), arguments or {})
    metadata.is_package = arguments is not None
    return metadata


def parse_setup_cfg_arguments(data: bytes) -> SetupArguments:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string("\n".join(decode_lines(data)))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        raise FormatError("its syntax is not valid", line) from error
    sections = {name: dict(section) for name, section in parser.items()}
    arguments = get_mapping(sections, "metadata") | get_mapping(sections, "options")
    if arguments.get("version", "").startswith(("attr:", "file:")):
        arguments["version"] = None
    for key in _MAPPING_ARGUMENTS:
        arguments.setdefault(key, get_mapping(sections, f"options.{key}"))
    return arguments


def parse_setup_py_arguments(data: bytes, *, constants_only: bool) -> SetupArguments | None:
    """Return None if there is no `setup()` call.

    With `constants_only`, ignore what the script may change at run time: `**kwargs`, all calls
    but the last, and variables that are referenced anywhere else.
    """
    module = parse_python(data)
    nodes = list(ast.walk(module))
    counts = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    variables = {
        target.id: statement.value
        for statement in module.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name) and (counts[target.id] == 2 or not constants_only)
    }
    all_calls = (node for node in nodes if isinstance(node, ast.Call))
    calls = [call for call in all_calls if get_unqualified_name(call) == "setup"]
    arguments: SetupArguments = {}
    for call in calls[-1:] if constants_only else calls:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        if not constants_only and len(keywords) < len(call.keywords):
            unpacked = dict(_iter_keywords(call, variables))
            keywords = unpacked | dict.fromkeys(_MAPPING_ARGUMENTS, ast.Constant(None)) | keywords
        for key, node in keywords.items():
            value = variables.get(node.id, node) if isinstance(node, ast.Name) else node
            # A dict in a variable may be extended after its assignment.
            is_mutable = value is not node and isinstance(value, ast.Dict) and not constants_only
            arguments[key] = None if is_mutable else evaluate_literal(value)
    return arguments if calls else None


def iter_requirement_lists(
    arguments: SetupArguments,
) -> Iterator[tuple[list[str], RequirementScope]]:
    yield split_list(arguments.get("install_requires")), RequirementScope()
    for extra, value in get_mapping(arguments, "extras_require").items():
        yield split_list(value), RequirementScope(RequirementRole.OPTIONAL, str(extra), True)


def split_list(value: Any) -> list[str]:
    """Normalize a list argument, which setuptools also accepts as a tuple or multiline string."""
    if isinstance(value, str):
        return value.strip().splitlines()
    return get_strings(list(value) if isinstance(value, tuple) else value)


def _iter_keywords(
    call: ast.Call, variables: Mapping[str, ast.expr]
) -> Iterator[tuple[str, ast.expr]]:
    """Yield the keyword arguments of `call`, expanding `**dict(...)` and `**{...}`."""
    for keyword in call.keywords:
        value = variables.get(getattr(keyword.value, "id", ""), keyword.value)
        if keyword.arg:
            yield keyword.arg, keyword.value
        elif isinstance(value, ast.Call):
            yield from _iter_keywords(value, {})
        elif isinstance(value, ast.Dict):
            for key, item in zip(value.keys, value.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield str(key.value), item


def _build_metadata(source: ManifestSource, arguments: SetupArguments) -> ProjectMetadata:
    name = get_string(arguments.get("name")) or ""
    metadata = ProjectMetadata(name=name, is_package=bool(name))
    for lines, scope in iter_requirement_lists(arguments):
        for text in (line.partition(" #")[0].strip() for line in lines):
            line = source.find_line(text)
            if requirement := parse_requirement(text, line=line, **scope._asdict()):
                metadata.requirements.append(requirement)
    specifier = get_string(arguments.get("python_requires"))
    if specifier and (constraint := parse_pep440_constraint(specifier)):
        line = source.find_line("python_requires")
        metadata.requires_python = Requirement("python", constraint, line=line)
    return metadata
