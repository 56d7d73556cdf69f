"""Recording skill calls and model requests in the audit log, with secrets redacted."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from devskills.skills.definition import Skill
from devskills.text import compile_lazily, format_count
from devskills.workspace import audit_log
from devskills.workspace.audit_log import Entry
from devskills.workspace.masking import MASK, Masker, find_random_values
from devskills.workspace.root import Workspace

_MAX_CHARACTERS = 300
_MAX_ITEMS = 30
_MAX_DEPTH = 3
_MAX_ARGUMENT_BYTES = 4000
# The log need not keep code readable, so this matches more names than `Masker` does.
_SECRET_NAME = compile_lazily(
    r"(?i)[\w-]*(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|[_-]key|apikey|cookie"
    r"|auth|authorization)"
)
# Commit ids, which have 40 hexadecimal digits, are excluded.
_RANDOM_WORD = compile_lazily(
    r"(?<![A-Za-z0-9])(?![0-9a-f]{40}(?![A-Za-z0-9]))(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}"
)


@cache
def get_run_id(_process_id: int) -> str:
    """Return one id per process, which all of its registries share."""
    return os.urandom(4).hex()


class AuditLogger:
    """Writes one run's entries. A write error never fails the command."""

    def __init__(self, workspace: Workspace, command: str, *, is_enabled: bool) -> None:
        self._workspace = workspace
        self._command = command
        self._is_enabled = is_enabled
        self._run_id = get_run_id(os.getpid())

    def record_skill_call(
        self, name: str, arguments: object, skill: Skill[Any] | None
    ) -> contextlib.AbstractContextManager[Entry]:
        fields = skill.arguments.model_fields if skill else {}
        private_fields = {field.alias or key for key, field in fields.items() if not field.repr}
        return self._record_entry("skill", name, arguments, private_fields)

    def record_model_request(self, model: str) -> contextlib.AbstractContextManager[Entry]:
        return self._record_entry("model", model, None, set())

    @contextlib.contextmanager
    def _record_entry(
        self, kind: str, name: str, arguments: object, private_fields: set[str]
    ) -> Iterator[Entry]:
        """Yield an entry for the caller to complete. Its status stays "stopped" after Ctrl-C."""
        entry = Entry.model_construct(
            v=audit_log.VERSION,
            time=datetime.now(UTC),
            run=self._run_id,
            command=self._command,
            root=str(self._workspace.root),
            kind=kind,
            name=name,
            status="stopped",
            ms=0,
        )
        start_time = time.monotonic()
        try:
            yield entry
        except Exception as error:
            entry.status, entry.error = "error", str(error)
            raise
        finally:
            entry.ms = round(entry.ms + (time.monotonic() - start_time) * 1000, 1)
            if self._is_enabled:
                with contextlib.suppress(OSError, ValueError, RuntimeError):
                    self._redact_entry(entry, arguments, private_fields)
                    audit_log.append_entry(self._directory, entry)

    @cached_property
    def _directory(self) -> Path:
        return audit_log.get_log_directory()

    def _redact_entry(self, entry: Entry, arguments: object, private_fields: set[str]) -> None:
        redactor = _EntryRedactor(self._workspace, private_fields)
        entry.arguments = redactor.redact_value(arguments)
        if len(json.dumps(entry.arguments)) > _MAX_ARGUMENT_BYTES:
            entry.arguments = _format_size(arguments)
        entry.name = redactor.redact_text(entry.name)
        entry.root = self._workspace.presentable(entry.root)
        # Later lines may contain program output or file content.
        entry.error = redactor.redact_text(entry.error).partition("\n")[0]


class _EntryRedactor:
    """Redacts one entry. A value omitted from the arguments is also masked in the error."""

    def __init__(self, workspace: Workspace, private_fields: set[str]) -> None:
        self._workspace = workspace
        self._private_fields = private_fields
        self._masker = Masker()
        for variables in workspace.env_files.values():
            self._masker.add_values(find_random_values(variables))

    def redact_value(self, value: object, label: object = "", depth: int = 0) -> object:
        """`label` is the key of `value`, or the option that precedes it, such as `--password`."""
        if value is None or isinstance(value, bool):
            return value
        if isinstance(label, str) and (label in self._private_fields or _is_secret_name(label)):
            return self._replace_with_size(value)
        if isinstance(value, str):
            is_short = len(value) <= _MAX_CHARACTERS and "\n" not in value
            return self.redact_text(value) if is_short else self._replace_with_size(value)
        if not isinstance(value, dict | list | tuple):
            return value if isinstance(value, int | float) else type(value).__name__
        if depth == _MAX_DEPTH or len(value) > _MAX_ITEMS:
            return _format_size(value)
        if isinstance(value, dict):
            items = ((key, item, _find_label(key, value)) for key, item in value.items())
            return {
                self.redact_text(str(key)): self.redact_value(item, label, depth + 1)
                for key, item, label in items
            }
        return [
            self.redact_value(item, previous if str(previous).startswith("-") else "", depth + 1)
            for previous, item in itertools.pairwise(("", *value))
        ]

    def redact_text(self, text: str) -> str:
        if not text:
            return text
        text = self._masker.mask_text(self._workspace.presentable(text))
        return _RANDOM_WORD.sub(MASK, text)[:_MAX_CHARACTERS]

    def _replace_with_size(self, value: object) -> str:
        if isinstance(value, str):
            lines = value.split("\n", _MAX_ITEMS)[:_MAX_ITEMS]
            self._masker.add_values(line for line in map(str.strip, lines) if len(line) >= 4)
        return _format_size(value)


def _is_secret_name(label: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(label[-40:]))


def _find_label(key: object, pairs: dict[Any, Any]) -> object:
    """A header or a variable is often passed as `{"name": ..., "value": ...}`."""
    return pairs.get("name", key) if key == "value" else key


def _format_size(value: object) -> str:
    if isinstance(value, dict | list | tuple):
        return f"[{format_count(len(value), 'item')}]"
    return f"[{format_count(len(value), 'character')}]" if isinstance(value, str) else MASK
