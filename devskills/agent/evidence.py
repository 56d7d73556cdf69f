"""Verifying that the names and quotations in a model's output occur in its context."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from devskills.errors import InputError
from devskills.reports.model import Location
from devskills.text import clean_text, collapse_whitespace
from devskills.workspace import files
from devskills.workspace.root import Workspace

_CODE_SPAN = re.compile(r"(`+)(.+?)\1")
_QUOTATION = re.compile(r'"([^"]+)"|“([^”]+)”')
_ATTRIBUTION = re.compile(r"\b(?:says?|said|reads?|prints?|logs?|shows?|message|error|called)\b")
_COMMAND_OPERAND = re.compile(r"\b(?:import|from|require|make|just|run) (\w[\w:.-]*|\.[\w:.-]+)")
_URL = re.compile(r"(?:https?://|www\.)[^\s<>`\"')\]]+", re.IGNORECASE)
_LOCAL_URL = re.compile(r"https?://(?:localhost|127\.0\.0\.1)(?::\d+)?(?:/|[.,;:]?$)")
_ISSUE_REFERENCE = re.compile(r"#\d+|\b[A-Z]{2,10}-\d+\b", re.ASCII)
# Placeholder file and host names, and big-O notation.
_PLACEHOLDER = re.compile(
    r"(?<![\w./-])(?:(?:foo|bar|baz)\.\w+|example\.(?:com|org|net)|O\([\w *+^²]{1,12}\))(?![\w/])"
)
_DEFINE_OPTION = re.compile(r"(?<![\w-])-D(?=\w)")
_WORD = re.compile(r"[^\W\d]\w*")
_PLAIN_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TERM = re.compile(r"[\w.@/-]*\w/?(?:\()?", re.ASCII)
FILE_NAME = re.compile(
    r"""\w\.(?:pyi?|[cm]?[jt]sx?|go|mod|rs|rb|php|java|kt|swift|cs|c|h|cpp|sh|sql|vue|html|s?css
    |md|rst|txt|json|ya?ml|toml|ini|cfg|xml|lock|proto|tf|env)$""",
    re.VERBOSE,
)
_PATH_OR_OPTION = re.compile(
    r"--|(?:src|lib|pkg|cmd|app|internal)/|(?:Docker|Make|Gem|Jenkins)file$"
)
_SYMBOL = re.compile(r"_|[a-z][A-Z]|\($|[a-z]{2}\.[A-Za-z]{2}")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[^a-z\s])|(?<=[\u3002\uff01])")
# Common technical terms that would otherwise be classified as identifiers.
_COMMON_TERMS = frozenset(
    """
    github gitlab typescript javascript ecmascript commonjs node.js next.js vue.js openapi graphql
    postgresql mysql mongodb nosql websocket websockets webassembly macos ios pypi grpc oauth
    semver powershell devops kb kib mib gib utf-8 utf-16 sha-1 sha-256 sha-512 iso-8601
    true false none null nil undefined get head post put patch delete --help
    """.split()  # noqa: SIM905
)


class EvidenceVerifier:
    """Filters claims against `model_context`, and records what it drops in `dropped_claims`."""

    def __init__(self, model_context: Iterable[str]) -> None:
        self._text = "\n".join(model_context).lower()  # prose may change the case of a name
        self.dropped_claims: list[str] = []

    def filter_claims(self, claims: Iterable[str]) -> list[str]:
        supported = []
        for claim in filter(None, (collapse_whitespace(clean_text(claim)) for claim in claims)):
            if (unsupported := next(self._find_unsupported(claim), None)) is None:
                supported.append(claim)
            else:
                self.dropped_claims.append(unsupported)
        return supported

    def contains_quote(self, text: str) -> bool:
        lines = map(collapse_whitespace, text.lower().split("\n"))
        return all(line in self._collapsed_text for line in lines)

    def _find_unsupported(self, claim: str) -> Iterator[str]:
        for url in _URL.findall(claim):
            if url.rstrip(".,;:").lower() not in self._text and not _LOCAL_URL.match(url):
                yield url
        claim = _DEFINE_OPTION.sub("", _PLACEHOLDER.sub(" ", _URL.sub(" ", claim)))
        yield from (name for name in _ISSUE_REFERENCE.findall(claim) if not self._has_phrase(name))
        for _, code in _CODE_SPAN.findall(claim):
            if not self._has_code(code.strip()):
                yield code
        prose = _CODE_SPAN.sub(" ", claim)
        for quoted in map("".join, _QUOTATION.findall(prose)):
            # One or two quoted words count as a quotation only with a verb such as "says".
            is_quotation = len(quoted.split()) > 2 or _ATTRIBUTION.search(prose)
            if is_quotation and not self.contains_quote(quoted.rstrip(".,")):
                yield quoted
        yield from (term for term in _TERM.findall(prose) if not self._has_term(term))

    def _has_code(self, code: str) -> bool:
        if self._has_phrase(code):
            return True
        if " " in code:  # a command or an expression, whose plain words need no evidence
            terms, operands = _TERM.findall(code), _COMMAND_OPERAND.findall(code)
            return all(map(self._has_term, terms)) and all(map(self._has_code, operands))
        if code != ".env" and FILE_NAME.fullmatch(f"a{code}"):  # a file extension, not a file name
            return True
        code = re.sub(r":\d+(?:-\d+)?$", "", code.removeprefix("./"))
        if "/" in code or FILE_NAME.search(code):
            parts = re.split(r"\*+|::|[{<][^}>]*[}>]", code)  # a glob, a test id or a route
            return all(self._has_phrase(part.strip("/")) for part in parts)
        if code.startswith("--"):
            return self._has_phrase(code.partition("=")[0])
        return all(map(self._has_word, _WORD.findall(code)))

    def _has_term(self, term: str) -> bool:
        """In prose, only terms that have the syntax of code need evidence."""
        name = term.rstrip("(")
        if name.lower() in _COMMON_TERMS:
            return True
        if FILE_NAME.search(name) or name.endswith("/") or _PATH_OR_OPTION.match(name):
            return self._has_code(name)
        words = _PLAIN_WORD.findall(name)
        is_code = _SYMBOL.search(term) or term.count("/") > 1
        return not is_code or all(
            self._has_word(word) or self._has_word(word.removesuffix("s")) for word in words
        )

    def _has_word(self, word: str) -> bool:
        return word.lower() in self._words or word.lower() in _COMMON_TERMS

    def _has_phrase(self, phrase: str) -> bool:
        if phrase.lower() in _COMMON_TERMS or not phrase:
            return True
        # The literal comes first, so that `re` can skip through the text.
        escaped = re.escape(phrase.lower())
        start = rf"(?<!\w{escaped})" if phrase[0].isalnum() else ""
        end = r"(?![\w-])" if phrase[0] == "-" else r"(?!\w)" if phrase[-1].isalnum() else ""
        return bool(re.search(escaped + start + end, self._text))

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self._text))

    @cached_property
    def _collapsed_text(self) -> str:
        return collapse_whitespace(self._text)


def split_sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(collapse_whitespace(text))


def locate_quote(
    workspace: Workspace, path: str, quote: str, near_line: int = 1
) -> Location | None:
    """Return the location of `quote` in `path` that is closest to `near_line`."""
    expected = collapse_whitespace(quote.strip().partition("\n")[0]).lstrip("+")
    try:
        file = workspace.paths.usable(path)
        line_numbers = [
            number
            for first_line, block in files.read_blocks(file)
            for number, line in enumerate(block.split("\n"), first_line)
            if expected in collapse_whitespace(line)
        ]
    except InputError, OSError:
        return None
    if not (expected and line_numbers):
        return None
    closest_line = min(line_numbers, key=lambda number: abs(number - near_line))
    return Location(workspace.paths.make_relative(file), closest_line)
