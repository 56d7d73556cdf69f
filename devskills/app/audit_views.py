"""Views of the audit log. Each is returned as JSON rows and as text."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from devskills.agent.budget import BYTES_PER_TOKEN
from devskills.errors import InputError
from devskills.workspace import audit_log
from devskills.workspace.audit_log import Entry

View = tuple[list[dict[str, Any]], str]


def read_entries(directory: Path) -> tuple[list[Entry], int]:
    """Return the entries in order of completion, and the number of unreadable lines."""
    lines = list(audit_log.read_entries(directory))
    entries = [line for line in lines if line]
    return entries, len(lines) - len(entries)


def is_writable(directory: Path) -> bool:
    ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    return ancestor.is_dir() and os.access(ancestor, os.W_OK)


def select_run(entries: Sequence[Entry], id_prefix: str | None) -> list[Entry]:
    if not id_prefix:
        return [entry for entry in entries if entry.run == entries[-1].run]
    matches = [entry for entry in entries if entry.run.startswith(id_prefix.lower())]
    if len({entry.run for entry in matches}) != 1:
        quantifier = "More than one run" if matches else "No run"
        hint = "`devskills log --runs` lists them."
        raise InputError(f"{quantifier} has an id that starts with {id_prefix}.", hint=hint)
    return matches


def render_calls(entries: Sequence[Entry]) -> View:
    sorted_entries = sorted(entries, key=lambda entry: entry.time)  # a chain, then its steps
    lines = [
        f"Run {first.run}: {first.command}, in {first.root}, {_format_minute(first.time)}"
        for first in sorted_entries[:1]
    ]
    for entry in sorted_entries:
        indent = "  " if entry.in_chain else ""
        lines.append(
            f"{entry.time.astimezone():%H:%M:%S}  {entry.status:7} {entry.ms:8,.0f} ms  "
            f"{indent}{entry.name} {_format_detail(entry)}".rstrip()
        )
        if entry.error:
            lines.append(f"{'':33}{indent}{entry.error}")
    rows = [entry.model_dump(mode="json", exclude_defaults=True) for entry in sorted_entries]
    return rows, "\n".join(lines)


def render_runs(entries: Sequence[Entry]) -> View:
    rows: list[dict[str, Any]] = [
        {
            "run": run,
            "time": min(entry.time for entry in group),
            "command": group[0].command,
            "calls": sum(entry.kind == "skill" for entry in group),
            "requests": sum(entry.kind == "model" for entry in group),
            "failures": sum(entry.status != "ok" for entry in group),
            "root": group[0].root,
        }
        for run, group in _group_entries(entries, lambda entry: entry.run).items()
    ]
    text = _format_table([row | {"time": _format_minute(row["time"])} for row in rows])
    return [row | {"time": row["time"].isoformat()} for row in rows], text


def render_stats(entries: Sequence[Entry]) -> View:
    groups = _group_entries(entries, lambda entry: (entry.kind, entry.name))
    rows = [
        {
            "kind": kind,
            "name": name,
            "calls": len(group),
            "failures": sum(entry.status != "ok" for entry in group),
            "from_memory": sum(entry.from_memory for entry in group),
            "ms": round(sum(entry.ms for entry in group)),
            "tokens": sum(map(_count_tokens, group)),
        }
        for (kind, name), group in sorted(
            groups.items(), key=lambda item: (item[0][0] != "skill", -len(item[1]), item[0])
        )
    ]
    note = "A skill's tokens are estimated from the size of its results."
    return rows, f"{_format_table(rows)}\n\n{note}"


def _count_tokens(entry: Entry) -> int:
    return entry.tokens_in + entry.tokens_out + -(-entry.output_bytes // BYTES_PER_TOKEN)


def _format_detail(entry: Entry) -> str:
    if entry.kind == "model":
        usage = f"{entry.tokens_in:,} tokens in, {entry.tokens_out:,} out, {entry.stop_reason}"
        return usage if entry.tokens_in else ""
    detail = json.dumps(entry.arguments, ensure_ascii=False)
    if entry.from_memory:
        detail += " (from memory)"
    return f"{detail} (confirmed)" if entry.confirmed else detail


def _format_minute(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def _group_entries[Key](
    entries: Iterable[Entry], key: Callable[[Entry], Key]
) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _format_table(rows: Sequence[dict[str, Any]]) -> str:
    columns = []
    for key, first_value in rows[0].items() if rows else ():
        is_number = isinstance(first_value, int)
        cells = [key.replace("_", " "), *(f"{row[key]:{',' if is_number else ''}}" for row in rows)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
