"""The known drifts, which do not fail a run."""

import json
from collections.abc import Iterable
from pathlib import Path

from devskills.errors import InputError
from devskills.formats.documents import FormatError, get_list, get_mapping, load_document
from devskills.workspace import files

type BaselineEntry = tuple[str, str, str]

_VERSION = 1
_FIELDS = ("operation", "code", "subject")
_MAX_BYTES = 50_000_000


class Baseline:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: set[BaselineEntry] = self._read_entries() if path.exists() else set()

    def update_entries(
        self, entries: Iterable[BaselineEntry], complete: set[str], documented: set[str]
    ) -> None:
        """Keep an old entry only if its operation is `documented` but not in `complete`."""
        unchecked = documented - complete
        self.entries = {entry for entry in self.entries if entry[0] in unchecked} | set(entries)
        findings = (dict(zip(_FIELDS, entry, strict=True)) for entry in sorted(self.entries))
        # One line per entry minimizes merge conflicts.
        body = ",".join(f"\n    {json.dumps(finding)}" for finding in findings)
        text = f'{{\n  "version": {_VERSION},\n  "findings": [{body}\n  ]\n}}\n'
        files.write_atomically(self.path, text.encode())

    def _read_entries(self) -> set[BaselineEntry]:
        if self.path.is_dir():
            raise InputError(f"{self.path} is a directory.", hint="Pass the baseline file.")
        try:
            with files.open_regular_file(self.path, follow_link=True) as file:
                document = get_mapping(load_document(".json", file.read(_MAX_BYTES)))
        except FormatError as error:
            message = f"{self.path} cannot be read: {error.detailed_message}."
            hint = "Fix it, or delete it and run with --update-baseline."
            raise InputError(message, hint=hint) from error
        version, findings = document.get("version"), document.get("findings")
        if type(version) is int and version > _VERSION:
            raise InputError(f"{self.path} is from a newer devskills.", hint="Upgrade devskills.")
        entries = [[*map(get_mapping(finding).get, _FIELDS)] for finding in get_list(findings)]
        is_complete = all(isinstance(value, str) for entry in entries for value in entry)
        if not (version == _VERSION and isinstance(findings, list) and is_complete):
            raise InputError(f"{self.path} is not a baseline.", hint="Pass another file.")
        return {(str(operation), str(code), str(subject)) for operation, code, subject in entries}
