"""`-S`, `-G` and `--grep` over masked patches and commit messages.

Git lists the candidates, which are filtered by their masked text. A second call prints the matches.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from devskills.errors import DeniedError
from devskills.text import decode_text
from devskills.workspace.git.bounded import BoundedGit
from devskills.workspace.git.diffs import iter_file_hunks
from devskills.workspace.git.policy import WALK_OPTIONS, GitCall
from devskills.workspace.masking import MASK
from devskills.workspace.processes import ProcessResult
from devskills.workspace.search import SearchTerms, compile_pattern

SEARCH_OPTIONS = ("-S", "-G", "--grep")
_UNSUPPORTED_OPTIONS = ("--follow", "-L", "--graph")
_LIMIT_OPTIONS = frozenset({"-n", "--max-count", "--skip", "--reverse"})
_PICKAXE_OPTIONS = frozenset({"-S", "-G", "--pickaxe-regex"})
# Besides the walk options, these change which files a commit's patch has.
_SCOPE_OPTIONS = frozenset(
    {"--diff-filter", "-M", "--find-renames", "--no-renames", "--cached", "--staged"}
    | {"--merge-base", "-m", "-w", "--ignore-all-space", "-b", "--ignore-space-change"}
)
_IGNORE_CASE_OPTIONS = ("-i", "--regexp-ignore-case")
_FIRST_BATCH_FACTOR = 4


def check_history_search(call: GitCall) -> None:
    if call.get_values(*_UNSUPPORTED_OPTIONS):
        raise DeniedError(
            "`-S`, `-G` and `--grep` cannot be combined with `--follow`, `-L` or `--graph`.",
            hint="Pass the file's path after `--` instead.",
        )
    if len(call.get_values("-S", "-G")) > 1:
        raise DeniedError("Only one `-S` or `-G` is allowed.", hint="Use `-G` with `a|b`.")


@dataclass(frozen=True)
class HistorySearch:
    runner: BoundedGit
    call: GitCall
    is_withheld: Callable[[str], bool]

    def run_search(self, max_bytes: int, env: dict[str, str]) -> ProcessResult:
        call = self.call
        omitted = _PICKAXE_OPTIONS | WALK_OPTIONS - {"--first-parent"}
        options = call.select_arguments(lambda option: option and option not in omitted)
        revisions, paths = self.runner.split_operands(call)
        paths_by_commit = self._select_diff(env) if call.name == "diff" else self._select_commits()
        if call.get_values("-S", "-G"):
            matching = sorted({path for names in paths_by_commit.values() for path in names})
            paths = [f":(literal){path}" for path in matching]
        if not paths_by_commit:
            return ProcessResult(0, b"0\n" if call.get_values("--count") else b"", b"")
        argv = [call.name, *call.rules.forced_options, *options]
        if call.name == "diff":
            return self.runner.run_command([*argv, *revisions, "--", *paths], max_bytes, env=env)
        stdin = "".join(f"{commit}\n" for commit in paths_by_commit).encode()
        argv += ["--no-walk=unsorted", "--stdin", "--", *paths]
        return self.runner.run_command(argv, max_bytes, stdin)

    def _select_diff(self, env: dict[str, str]) -> dict[str, list[str]]:
        patch = self.runner.read_output(self._build_listing_argv(), env=env)
        paths = list(self._find_matching_paths(patch))
        return {"": paths} if paths else {}

    def _select_commits(self) -> dict[str, list[str]]:
        """Apply `--skip`, `--max-count` and `--reverse` to the commits that match when masked."""
        skip = max(self._get_count("--skip") or 0, 0)
        limit = self._get_count("-n", "--max-count")
        stop = None if limit is None or limit < 0 else skip + limit
        # A limited search should not walk all of history, and most candidates match.
        batch_size = stop and stop * _FIRST_BATCH_FACTOR
        candidate_count, matches = self._find_commits(batch_size)
        if stop and len(matches) < stop and candidate_count == batch_size:
            _, matches = self._find_commits(None)
        selected = list(matches.items())[skip:stop]
        return dict(reversed(selected) if self.call.get_values("--reverse") else selected)

    def _get_count(self, *options: str) -> int | None:
        if not (values := self.call.get_values(*options)):
            return None
        if not re.fullmatch(r"-?\d{1,9}", values[-1]):
            raise DeniedError(f"`{options[-1]}` needs a number.", hint=f"Replace `{values[-1]}`.")
        return int(values[-1])

    def _find_commits(self, max_count: int | None) -> tuple[int, dict[str, list[str]]]:
        """Return the number of candidates, and the matching paths of each matching commit."""
        marker = os.urandom(8).hex()
        options = [f"--format={marker}%H %B{marker}", "--no-notes"]
        options += [] if max_count is None else [f"--max-count={max_count}"]
        output = self.runner.read_output(self._build_listing_argv(*options))
        _, *fields = output.split(marker.encode())
        matches: dict[str, list[str]] = {}
        for header, patch in zip(fields[::2], fields[1::2], strict=True):
            self.runner.check_deadline()
            commit, _, message = decode_text(header).partition(" ")
            if self._matches_message(message):
                paths = list(self._find_matching_paths(patch))
                if paths or not self.call.get_values("-S", "-G"):
                    matches.setdefault(commit, []).extend(paths)
        return len(fields) // 2, matches

    def _build_listing_argv(self, *options: str) -> list[str]:
        call = self.call
        forwarded = (WALK_OPTIONS | _SCOPE_OPTIONS) - _LIMIT_OPTIONS
        arguments = call.select_arguments(lambda option: not option or option in forwarded)
        if pattern := self._pattern:
            terms = SearchTerms.from_patterns([pattern]).format_regex()
            pickaxe = ["-p", f"-G{pattern}|{terms}"]
        else:
            pickaxe = ["-p", *(f"-S{text}" for text in call.get_values("-S"))]
        output = pickaxe if call.get_values("-S", "-G") else ["--no-patch"]
        name = "log" if call.name == "rev-list" else call.name
        return [name, *call.rules.forced_options, *output, *options, *arguments]

    @property
    def _pattern(self) -> str | None:
        """The regular expression of `-G`, or of `-S` with `--pickaxe-regex`."""
        options = ("-G", "-S") if self.call.get_values("--pickaxe-regex") else ("-G",)
        return next(iter(self.call.get_values(*options)), None)

    def _matches_message(self, message: str) -> bool:
        """A message with a secret matches only if each pattern is literally in its visible part."""
        patterns = self.call.get_values("--grep")
        if not patterns or (masked := self.runner.mask_if_secret(message)) is None:
            return True
        if self.call.get_values("--invert-grep"):
            return False
        is_literal = all(re.fullmatch(r"[\w :#/-]+", pattern) for pattern in patterns)
        return is_literal and all(pattern in masked.replace(MASK, "\n") for pattern in patterns)

    def _find_matching_paths(self, patch: bytes) -> Iterator[str]:
        for paths, hunks in iter_file_hunks(patch):
            if not any(map(self.is_withheld, paths)) and self._matches_hunks(decode_text(hunks)):
                yield from paths

    def _matches_hunks(self, hunks: str) -> bool:
        masked = self.runner.mask_if_secret(hunks)
        if masked is None and not self._pattern:
            return True  # git's own `-S` selected it
        lines = (masked or hunks).split("\n")
        old, new = ("\n".join(line[1:] for line in lines if line[:1] == prefix) for prefix in "-+")
        pattern = self._pattern or re.escape(self.call.get_values("-S")[0])
        terms = SearchTerms.from_patterns([pattern])
        if masked and not terms.matches_text(f"{old}\n{new}"):
            return False
        flags = "(?i)" if self.call.get_values(*_IGNORE_CASE_OPTIONS) else ""
        compiled = compile_pattern(flags + re.sub(r"\\[<>]", r"\\b", pattern))
        old_count, new_count = (len(compiled.findall(side)) if side else 0 for side in (old, new))
        return old_count + new_count > 0 if self.call.get_values("-G") else old_count != new_count
