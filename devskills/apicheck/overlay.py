"""An OpenAPI Overlay that makes the document match the service."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from devskills.apicheck.validation.drift import Drift
from devskills.apicheck.validation.spec_patches import SpecPatch
from devskills.errors import InputError
from devskills.formats.documents import get_mapping
from devskills.formats.openapi import JsonPointer, Node
from devskills.workspace import files
from devskills.workspace.masking import MASK

# `check_overlay_path` recognizes earlier overlays by this title, so it must not change.
_TITLE = "What the service does, as seen by devskills api-check"

type Action = dict[str, Any]


def check_overlay_path(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a directory.", hint="Pass a file name to --overlay.")
    if path.exists():
        with files.open_regular_file(path, follow_link=True) as file:
            prefix = file.read(500)
        if prefix.strip() and _TITLE.encode() not in prefix:
            message = f"{path} exists, and is not an overlay that devskills wrote."
            raise InputError(message, hint="Pass another file.")


def build_actions(
    root: Node, drifts: Iterable[Drift], secrets: Collection[str]
) -> tuple[list[Action], set[int]]:
    """Also return the `id` of each patched drift. An overlay applies only to the main file."""
    edited, patched_ids, copied = dict(root.value), set(), set[JsonPointer]()
    patches = [(drift, drift.patch) for drift in drifts if drift.patch]
    # Inner nodes first, because patching an outer node may move them.
    patches.sort(key=lambda pair: (-len(pair[1].node.pointer), pair[0].code != "api.body-enum"))
    for drift, patch in patches:
        if patch.node.file != root.file or _would_leak_secret(drift, patch, secrets):
            continue
        if (mapping := _copy_on_write(edited, patch.node.pointer, copied)) is not None:
            patch.edit(mapping)
            patched_ids.add(id(drift))
    return [*_diff_nodes((), root.value, edited)], patched_ids


def write_overlay(path: Path, actions: list[Action]) -> None:
    overlay = {"overlay": "1.0.0", "info": {"title": _TITLE, "version": "1"}, "actions": actions}
    text = json.dumps(overlay, indent=2) + "\n"
    if path.suffix.lower() != ".json":
        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True, width=100)
    files.write_atomically(path, text.encode())


def _would_leak_secret(drift: Drift, patch: SpecPatch, secrets: Collection[str]) -> bool:
    """A service may echo a credential, even as a field name."""
    scratch = dict(get_mapping(patch.node.value))
    patch.edit(scratch)
    text = json.dumps(scratch)
    return MASK in drift.actual or any(secret in text for secret in secrets)


def _copy_on_write(edited: Any, pointer: JsonPointer, copied: set[JsonPointer]) -> Any:
    """Return a copy of the mapping at `pointer`, or None. The original and aliases are kept."""
    try:
        for depth, step in enumerate(pointer, 1):
            if pointer[:depth] not in copied:
                edited[step] = edited[step].copy()
                copied.add(pointer[:depth])
            edited = edited[step]
    except LookupError, AttributeError, TypeError:
        return None
    return edited if isinstance(edited, dict) else None


def _diff_nodes(pointer: JsonPointer, old: Any, new: Any) -> Iterator[Action]:
    """An update merges mappings and appends to lists, so anything else is removed first."""
    added = {}
    for key, value in new.items() if isinstance(new, dict) else enumerate(new):
        old_value = old.get(key) if isinstance(old, dict) else old[key]
        if old_value is value or (old_value == value and (isinstance(old, list) or key in old)):
            continue
        if _is_editable(old_value, value):
            yield from _diff_nodes((*pointer, key), old_value, value)
            continue
        if isinstance(old_value, dict | list):
            yield {"target": _format_json_path((*pointer, key)), "remove": True}
        added[key] = value
    for key in old.keys() - new.keys() if isinstance(old, dict) else ():
        yield {"target": _format_json_path((*pointer, key)), "remove": True}
    if added:
        yield {"target": _format_json_path(pointer), "update": added}


def _is_editable(old: Any, new: Any) -> bool:
    """Overlay 1.0 cannot target a scalar, to remove it or to replace it with a container."""
    if isinstance(old, list) and isinstance(new, list):
        changed = (pair for pair in zip(old, new, strict=False) if pair[0] != pair[1])
        return len(old) == len(new) and all(_is_editable(*pair) for pair in changed)
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    scalar_keys = (key for key, value in old.items() if not isinstance(value, dict | list))
    return all(key in new and not isinstance(new[key], dict | list) for key in scalar_keys)


def _format_json_path(pointer: JsonPointer) -> str:
    def format_step(key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
            return f".{key}"
        escaped = json.dumps(key, ensure_ascii=False)[1:-1].replace('\\"', '"').replace("'", "\\'")
        return f"['{escaped}']"

    return "$" + "".join(map(format_step, pointer))
