"""`git grep` over masked content, excluding secret files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from devskills.errors import InputError
from devskills.text import decode_text
from devskills.workspace import files
from devskills.workspace.git.bounded import BoundedGit
from devskills.workspace.git.objects import MAX_BLOB_BYTES, stream_objects
from devskills.workspace.git.policy import GitCall
from devskills.workspace.processes import ProcessResult
from devskills.workspace.search import SearchTerms

_SCOPE_OPTIONS = frozenset({"--cached", "--untracked", "--max-depth", "-r", "-I"})


def run_masked_grep(runner: BoundedGit, call: GitCall, max_bytes: int) -> ProcessResult:
    """Search masked copies of the files that contain a secret, and all other files directly."""
    is_inverted = bool(call.get_values("-v", "--invert-match", "--not"))
    terms = SearchTerms.from_patterns([""] if is_inverted else call.get_values("-e"))
    paths = _find_candidates(runner, call, terms)
    # Git follows a symlink that replaced a tracked directory, so the guard resolves paths.
    excluded = {path for path in {*paths.values()} if not runner.paths.is_allowed(path)}
    allowed = {name: path for name, path in paths.items() if path not in excluded}
    masked_texts = {
        name: masked
        for name, data in _read_candidates(runner, call, allowed)
        if (masked := "" if data is None else runner.mask_if_secret(decode_text(data))) is not None
    }
    excluded |= {paths[name] for name in masked_texts}
    copies = {
        name: text.encode() for name, text in masked_texts.items() if terms.matches_text(text)
    }
    # A pathspec excludes a path from every revision, including those where it has no secret.
    unmasked = {
        name: paths[name] for name in allowed.keys() - masked_texts if paths[name] in excluded
    }
    copies |= {name: data or b"" for name, data in _read_candidates(runner, call, unmasked)}
    exclusions = [f":(exclude,literal){path}" for path in sorted(excluded)]
    result = runner.run_command([*call.build_argv(), *exclusions], max_bytes)
    if not copies or result.status not in (0, 1) or result.truncated:
        return result
    masked_result = _search_copies(runner, call, copies, max_bytes)
    status = result.status if masked_result.status == 1 else masked_result.status  # 1: no match
    return replace(masked_result, stdout=result.stdout + masked_result.stdout, status=status)


def _find_candidates(runner: BoundedGit, call: GitCall, terms: SearchTerms) -> dict[str, str]:
    """Find the files that match or contain a term. Map git's name (`HEAD:a.py`) to the path."""
    scope = call.select_arguments(lambda option: not option or option in _SCOPE_OPTIONS)
    patterns = (
        ["-E", "-e^"] if "" in terms.words else ["-F", *(f"-e{word}" for word in terms.words)]
    )
    term_args = ["grep", *call.rules.forced_options, "-l", "-z", "-i", *patterns, *scope]
    listing = runner.read_output(call.build_argv("-l", "-z")) + runner.read_output(term_args)
    revisions, _ = runner.split_operands(call)
    prefixes = [f"{revision}:" for revision in revisions]
    return {
        name: name.removeprefix(next(filter(name.startswith, prefixes), ""))
        for name in os.fsdecode(listing).split("\0")[:-1]
    }


def _read_candidates(
    runner: BoundedGit, call: GitCall, paths: dict[str, str]
) -> Iterator[tuple[str, bytes | None]]:
    """Yield each file's content, or None if it cannot be read within `MAX_BLOB_BYTES`."""
    prefix = ":0:" if call.get_values("--cached") else ""
    if prefix or any(name != path for name, path in paths.items()):
        contents = _read_blobs(runner, [prefix + name for name in paths])
    else:
        contents = (_read_file(runner.git.root / name) for name in paths)
    for name, content in zip(paths, contents, strict=True):
        runner.check_deadline()
        yield name, content


def _read_blobs(runner: BoundedGit, names: Sequence[str]) -> Iterator[bytes | None]:
    # A name with a line break would be two requests, so it is changed to a missing name.
    requests = os.fsencode("".join(name.replace("\n", "?") + "\n" for name in names))
    for blob in stream_objects(runner.git, requests, runner.remaining_seconds) if names else ():
        yield b"".join(blob.chunks) if blob and blob.size <= MAX_BLOB_BYTES else None


def _read_file(path: Path) -> bytes | None:
    try:
        with files.open_regular_file(path) as file:
            data = file.read(MAX_BLOB_BYTES + 1)
    except OSError, InputError:
        return None
    return data if len(data) <= MAX_BLOB_BYTES else None


def _search_copies(
    runner: BoundedGit, call: GitCall, copies: dict[str, bytes], max_bytes: int
) -> ProcessResult:
    """Run `call` on temporary files, and put the original names into the output."""
    options = call.select_arguments(lambda option: option and option not in _SCOPE_OPTIONS)
    stem = os.urandom(8).hex()
    names = {f"{stem}{index:07}": name for index, name in enumerate(sorted(copies))}
    with tempfile.TemporaryDirectory() as directory:
        for temporary_name, name in names.items():
            Path(directory, temporary_name).write_bytes(copies[name])
        result = runner.run_command(
            ["-C", directory, "grep", "--no-index", *call.rules.forced_options, *options], max_bytes
        )
    first, *parts = result.stdout.split(stem.encode())
    restored = (
        os.fsencode(names.get(stem + decode_text(part[:7]), "")) + part[7:] for part in parts
    )
    return replace(result, stdout=b"".join([first, *restored]))
