"""Inference of a commit's Conventional Commits type from its files and its subject's verb."""

from devskills.describe.facts.change import ChangeSet
from devskills.describe.facts.messages import CommitMessage, CommitType
from devskills.describe.file_kinds import MACHINE_WRITTEN_KINDS, PRODUCTION_KINDS, FileKind
from devskills.text import compile_lazily

_VERBS_BY_TYPE: dict[CommitType, str] = {
    "feat": "add allow create enable expose implement introduce provide support accept",
    "fix": "fix avoid correct prevent repair resolve handle stop ensure guard restore preserve "
    "reject respect honor honour sanitize sanitise",
    "perf": "optimize optimise speed",
    "refactor": "refactor clean extract inline move rename simplify split replace remove drop use",
    "revert": "revert",
    "build": "bump upgrade pin",
    "chore": "update change improve make delete release",
}
_TYPE_BY_VERB = {verb: kind for kind, verbs in _VERBS_BY_TYPE.items() for verb in verbs.split()}
_VERB_BY_INFLECTION = {
    form: verb
    for verb in _TYPE_BY_VERB
    for form in (
        *(verb + suffix for suffix in ("", "s", "es", "d", "ed", f"{verb[-1]}ed")),
        *(verb.removesuffix("y") + suffix for suffix in ("ies", "ied")),
    )
}
_TYPE_BY_FILE_KIND: dict[FileKind, CommitType] = {
    FileKind.BUILD: "build",
    FileKind.CI: "ci",
    FileKind.TEST: "test",
    FileKind.CONFIG: "chore",
    FileKind.DOCS: "docs",
    FileKind.EXAMPLE: "docs",
    FileKind.ASSET: "chore",
}
_PROPER_NOUNS = {"I", "Python", "Go", "Rust", "Java", "Node", "Windows", "Linux", "Docker"}
_STATEMENT = compile_lazily(
    r"(?:\S+ ){1,2}(?:is|are|was|were|has|have|can|cannot|should|will|now) "
)
_MENTIONS_BUG = compile_lazily(r"\b(?:fix(?:e[sd])?|bug|crash|regression|leak|don't|do not)\b(?!-)")
_ADDS_TESTS = compile_lazily(
    r"add (?:(?:an?|more|failing|missing|unit|regression) )*tests?(?: cases?)?(?: for | that |$)"
)
_ADDS_NO_FEATURE = compile_lazily(
    r"add (?:\S+ ){0,3}(?:type (?:annotation|hint)|annotation|typing|test|doc|docstring|ci|lint\w*"
    r"|changelog|pre-?commit)s?\b|add (?:an? )?(?:missing|(?:code )?comments?$)"
)


def infer_commit_type(message: CommitMessage, change: ChangeSet) -> CommitType:
    if message.type:
        return message.type
    kinds = [file.kind for file in change.list_commit_files(message)]
    return infer_type_from_files(kinds) or infer_type_from_subject(message.subject) or "chore"


def infer_type_from_files(kinds: list[FileKind]) -> CommitType | None:
    """Return None if `kinds` is empty or includes production code."""
    if not (kinds and PRODUCTION_KINDS.isdisjoint(kinds)):
        return None
    handwritten_kinds = (kind for kind in kinds if kind not in MACHINE_WRITTEN_KINDS)
    return _TYPE_BY_FILE_KIND[next(handwritten_kinds, FileKind.BUILD)]


def infer_type_from_subject(subject: str) -> CommitType | None:
    words = convert_to_imperative(subject).lower()
    if _ADDS_TESTS.match(words):
        return "test"
    if _ADDS_NO_FEATURE.match(words):
        return "chore"
    commit_type = None if _STATEMENT.match(words) else _TYPE_BY_VERB.get(words.partition(" ")[0])
    return "fix" if commit_type != "feat" and _MENTIONS_BUG.search(words) else commit_type


def convert_to_imperative(subject: str) -> str:
    """Convert `Added a flag` to `add a flag`. Commit linters require the lower case."""
    first_word, space, rest = subject.partition(" ")
    word = first_word.lower()
    verb = None if _STATEMENT.match(subject) else _VERB_BY_INFLECTION.get(word)
    is_plain = first_word.isalpha() and first_word.istitle() and first_word not in _PROPER_NOUNS
    return (verb or (word if is_plain else first_word)) + space + rest
