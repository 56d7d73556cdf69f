"""Destructive steps in new database migrations: SQL, Alembic, Django and Rails."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
lazy import ast
lazy import tomllib

from devskills.describe.breaking.comparer import Comparer
from devskills.describe.breaking.model import ApiChange
from devskills.describe.breaking.report import ApiFinding, LocatedChange, Rank
from devskills.describe.breaking.revisions import RevisionPair
from devskills.describe.file_kinds import FileKind, classify_file
from devskills.formats.documents import decode_document
from devskills.git_paths import get_basename
lazy from devskills.formats.python_source import (
    evaluate_literal,
    get_dotted_name,
    get_unqualified_name,
    parse_python,
)

_ROLLBACK_PATH = r"(?i)(?:^|[/._-])(?:down|undo|rollback|revert)(?:\.sql$|/)|(?:^|/)u\d[\d._]*__"
_SQL_MIGRATION = (
    r"migrat|(?:^|/)(?:drizzle|changelogs?|deploy|flyway|liquibase)/|[._]up\.sql$|(?:^|/)\d+[-_]"
)


class MigrationComparer(Comparer):
    def matches_path(self, path: str) -> bool:
        if path.endswith(".sql"):
            kind = classify_file(path)
            is_named = kind is FileKind.SOURCE and bool(re.search(_SQL_MIGRATION, path))
            return (kind is FileKind.MIGRATION or is_named) and not re.search(_ROLLBACK_PATH, path)
        is_candidate = path.endswith((".py", ".rb")) and ("migrat" in path or "versions/" in path)
        return is_candidate and classify_file(path) is FileKind.MIGRATION

    def compare_files(self, paths: Sequence[str], revisions: RevisionPair) -> Iterator[ApiFinding]:
        base, head = revisions.base.files, revisions.head.files
        # A file is moved, not new, if it has the blob or the numbered name of a deleted one.
        deleted = [path for path in paths if path in base and path not in head]
        moved = {base[path] for path in deleted}
        moved |= {name for name in map(get_basename, deleted) if name[0].isdigit()}
        steps = [
            (path, step)
            for path in sorted(paths, key=_get_natural_sort_key)
            if path in head and path not in base and not moved & {head[path], get_basename(path)}
            for step in revisions.head.parse_file(path, _parse_steps) or ()
        ]
        return _iter_destructive_steps(steps)


class Step(NamedTuple):
    action: str
    """create, drop, rename, empty, retype or require."""
    kind: str
    table: str
    column: str = ""
    new_name: str = ""

    @property
    def subject(self) -> str:
        return f"{self.table}.{self.column}" if self.column else self.table

    @property
    def created_subject(self) -> str:
        """The subject that this step creates, in lower case; empty if there is none."""
        if self.action == "rename":
            return (f"{self.table}.{self.new_name}" if self.column else self.new_name).lower()
        return self.subject.lower() if self.action == "create" else ""


_NAME = r"""(?:[\w$]+|"[^"]+"|`[^`]+`|\[[^\]]+\])"""
_QUALIFIED_NAME = rf"{_NAME}(?:\.{_NAME})*"
_IF_EXISTS = r"(?:if (?:not )?exists )?"
_ROLLBACK_MARKER = (
    r"(?im)^\s*--+\s*(?:\+goose down|\+migrate down|migrate:down|!downs|//@undo|down\s*$)"
)
_NOT_CODE = r"(?s)--[^\n]*|(?m:^#[^\n]*)|/\*.*?(?:\*/|\Z)|'(?:[^'\\]|\\[^'])*'|\$(\w*)\$.*?\$\1\$"
_NOT_COLUMNS = (
    r"(?!(?:constraint|index|key|primary|foreign|unique|check|partition|default|trigger)\b)"
)
_CLAUSES = {
    "create": rf"add (?:column |{_NOT_COLUMNS}){_IF_EXISTS}({_NAME})",
    "drop": rf"drop (?:column |{_NOT_COLUMNS}){_IF_EXISTS}({_NAME})",
    "rename": rf"(?:rename|change) (?:column |{_NOT_COLUMNS})({_NAME}) (?:to )?({_NAME})",
    "retype": rf"(?:alter(?=.* type )|modify) (?:column )?({_NAME})",
    "require": rf"alter (?:column )?({_NAME}) set not null",
}
_IGNORED_KEYWORDS = ("state_operations", "reverse_sql", "reverse_code")


@cache
def load_calls() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("migration_calls.toml").read_text("utf-8"))


def _parse_steps(path: str, data: bytes) -> list[Step]:
    if path.endswith(".py"):
        return list(_iter_python_steps(parse_python(data), None))
    iter_steps = _iter_sql_steps if path.endswith(".sql") else _iter_rails_steps
    return list(iter_steps(decode_document(data)))


def _iter_sql_steps(text: str) -> Iterator[Step]:
    code = re.sub(_NOT_CODE, " ", re.split(_ROLLBACK_MARKER, text, maxsplit=1)[0])
    kinds = r"(?:(?:temp|temporary|unlogged|materialized|virtual) )?(table|view|schema)"
    create_or_drop = rf"(?i)(create|drop) (?:or replace )?{kinds} {_IF_EXISTS}(.*)"
    alter_table = rf"(?i)alter table {_IF_EXISTS}(?:only )?({_QUALIFIED_NAME}) (.*)"
    for statement in (" ".join(part.split()) for part in code.split(";")):
        if match := re.match(create_or_drop, statement):
            for name in _split_names(match[3]):
                yield Step(match[1].lower(), match[2].lower(), name)
        elif match := re.match(r"(?i)truncate (?:table )?(?:only )?(.*)", statement):
            yield from (Step("empty", "table", name) for name in _split_names(match[1]))
        elif match := re.match(alter_table, statement):
            for clause in match[2].split(","):
                yield from _iter_clause_steps(_unquote_name(match[1]), clause.strip())


def _iter_clause_steps(table: str, clause: str) -> Iterator[Step]:
    if match := re.match(rf"(?i)rename (?:to|as) ({_QUALIFIED_NAME})", clause):
        yield Step("rename", "table", table, new_name=_unquote_name(match[1]))
        return
    for action, pattern in _CLAUSES.items():
        if match := re.match(pattern, clause, re.IGNORECASE):
            column, *new_name = map(_unquote_name, match.groups())
            action = "retype" if new_name == [column] else action
            yield Step(action, "column", table, column, *new_name)


def _split_names(text: str) -> list[str]:
    match = re.match(rf"{_QUALIFIED_NAME}(?: ?, ?{_QUALIFIED_NAME})*", text)
    return [_unquote_name(name) for name in re.findall(_QUALIFIED_NAME, match[0])] if match else []


def _unquote_name(name: str) -> str:
    return re.sub(r'["`\[\]]', "", name).removeprefix("public.")


def _iter_call_steps(name: str, arguments: list[str | None]) -> Iterator[Step]:
    action, kind, *keywords = load_calls()[name]
    names = [argument for argument in arguments[: len(keywords)] if argument]
    if len(names) == len(keywords):
        if kind == "table":
            names.insert(1, "")
        yield Step(action, kind, *names)


def _iter_python_steps(node: ast.AST, batch_table: str | None) -> Iterator[Step]:
    match node:
        case ast.FunctionDef(name=name) if name.lstrip("_").startswith("downgrade"):
            return
        case ast.keyword(arg=name) if name in _IGNORED_KEYWORDS:
            return
        case ast.With(items=[ast.withitem(context_expr=ast.Call(args=[table_name, *_]) as call)]):
            if get_unqualified_name(call) == "batch_alter_table":
                batch_table = _extract_string(table_name)
        case ast.Call() if get_unqualified_name(node) in ("execute", "RunSQL"):
            sql_keywords = (keyword.value for keyword in node.keywords if keyword.arg == "sql")
            for sql in (*node.args[:1], *sql_keywords):
                yield from _iter_sql_steps(_extract_string(sql) or "")
        case ast.Call() if (function := get_unqualified_name(node)) in load_calls():
            arguments = [_extract_string(argument) for argument in node.args]
            if batch_table and not get_dotted_name(node).startswith("op."):
                arguments.insert(0, batch_table)
            by_keyword = {keyword.arg: _extract_string(keyword.value) for keyword in node.keywords}
            arguments += map(by_keyword.get, load_calls()[function][2 + len(arguments) :])
            yield from _iter_call_steps(function, arguments)
    for child in ast.iter_child_nodes(node):
        yield from _iter_python_steps(child, batch_table)


def _extract_string(node: ast.expr) -> str | None:
    """Return a string literal, also from inside a call such as `Column("name")`."""
    value = evaluate_literal(node.args[0] if isinstance(node, ast.Call) and node.args else node)
    return value if isinstance(value, str) else None


def _iter_rails_steps(text: str) -> Iterator[Step]:
    rollback_block = r"(?ms)^([ \t]*)(?:def (?:self\.)?down\b|\w+\.down do).*?^\1end\b"
    for line in re.sub(rollback_block, "", text).splitlines():
        match = re.match(r"\s*(?:safety_assured \{ )?(\w+)[ (](.*)", line)
        if match and match[1] in load_calls():
            yield from _iter_call_steps(match[1], re.findall(r"""(?<!\w)[:"'](\w+)""", match[2]))


def _get_natural_sort_key(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def _iter_destructive_steps(steps: list[tuple[str, Step]]) -> Iterator[LocatedChange]:
    """Yield the `steps` that drop or alter an object that exists at the base."""
    created: set[str] = set()
    last_created = {
        step.created_subject: index for index, (_, step) in enumerate(steps) if step.created_subject
    }
    for index, (path, step) in enumerate(steps):
        key = step.subject.lower()
        is_new = key in created or step.table.lower() in created
        if step.action == "create" or (step.action == "rename" and is_new):
            created.add(step.created_subject)
        elif not is_new:
            # SQLite tables and views are altered by dropping and recreating them.
            is_recreated = last_created.get(key, -1) > index
            if not (is_recreated and (step.kind == "view" or step.action == "rename")):
                change = _describe_step(step, is_recreated)
                yield LocatedChange(step.subject, path, change, Rank.DATA)


def _describe_step(step: Step, is_recreated: bool) -> ApiChange:
    match step.action:
        case "rename":
            reason = f"the {step.kind} is renamed to `{step.new_name}`"
            return ApiChange(reason, f"Use `{step.new_name}` in queries.")
        case "drop" if is_recreated:
            return ApiChange(f"the {step.kind} is dropped and recreated; check its data", "", False)
        case "drop":
            migration = f"Stop using `{step.subject}`, and back up its data before migrating."
            return ApiChange(f"the {step.kind} is dropped", migration)
        case "empty":
            return ApiChange("every row is deleted", "Back up the rows before migrating.")
        case "retype":
            return ApiChange("the column is redefined; check that existing values fit", "", False)
    return ApiChange("the column is now `NOT NULL`; check existing rows and writers", "", False)
