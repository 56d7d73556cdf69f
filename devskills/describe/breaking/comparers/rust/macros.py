"""Expands invocations of the `macro_rules!` macros that one module defines."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node
lazy import tree_sitter_rust

from devskills.describe.breaking.syntax import find_child, get_field_text, get_text, parse_source

_TOKEN = re.compile(
    r"""(?s)((?:\s|//[^\n]*|/\*.*?\*/)*+)"""
    r"""(b?r(#*)".*?"\3|b?"(?:\\.|[^"\\])*"|b?'(?:\\.[^']*|[^'\\])'|'?\w+|::|->|=>|[-+*/%^&|=!]=|.)"""
)
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_REPETITION_OPERATORS = ("*", "+", "?")
_SINGLE_TOKEN_FRAGMENTS = {
    "tt": r"(?s).+",
    "ident": r"[^\W\d]\w*",
    "lifetime": r"'\w+",
    "block": r"\{",
}
_AFTER_VALUE = (",", ";", "=>")
_AFTER_TYPE = (*_AFTER_VALUE, "=", ":", "|", "{", ">", "as", "where")
_TYPE_PREFIX = re.compile(r"dyn|impl|mut|const|as|unsafe|'\w+")
# A macro may recurse infinitely, or double its output at every step.
_MAX_CALLS = 500
_MAX_CHARACTERS = 300_000


class _Token(NamedTuple):
    text: str
    space: str = " "
    children: Sequence[_Token] = ()
    """The tokens between this bracket and its closing bracket."""


class _Repetition(NamedTuple):
    body: Sequence[_Token]
    separator: str
    operator: str
    end: int


type _Bindings = dict[str, str | list[_Bindings]]
"""The text of each variable. A repeated variable has the bindings of every iteration."""


class _MismatchError(Exception):
    pass


class Macro:
    def __init__(self, definition: str) -> None:
        tokens = (token for body in _tokenize_source(definition)[3:4] for token in body.children)
        trees = [token.children for token in tokens if token.text in _CLOSING_BRACKETS]
        self._rules = list(zip(trees[::2], trees[1::2], strict=False))

    def expand_arguments(self, arguments: str) -> str | None:
        """Expand `arguments` by one step. Return None if no rule matches."""
        tokens = _tokenize_source(arguments)
        for pattern, template in self._rules:
            try:
                return "".join(_expand_template(template, _match_all(pattern, tokens)))
            except _MismatchError:
                continue
        return None


def _tokenize_source(source: str) -> list[_Token]:
    open_groups: list[list[_Token]] = [[]]
    for space, text, _ in _TOKEN.findall(f"{source}\n;")[:-1]:
        if text in _CLOSING_BRACKETS.values() and len(open_groups) > 1:
            open_groups.pop()
            continue
        children: list[_Token] = []
        open_groups[-1].append(_Token(text, " " if space else "", children))
        if text in _CLOSING_BRACKETS:
            open_groups.append(children)
    return open_groups[0]


def _join_tokens(tokens: Sequence[_Token]) -> str:
    return "".join(
        token.space
        + token.text
        + _join_tokens(token.children)
        + _CLOSING_BRACKETS.get(token.text, "")
        for token in tokens
    )


def _get_token_text(tokens: Sequence[_Token], index: int) -> str:
    return tokens[index].text if index < len(tokens) else ""


def _parse_repetition(tokens: Sequence[_Token], index: int) -> _Repetition | None:
    if (tokens[index].text, _get_token_text(tokens, index + 1)) != ("$", "("):
        return None
    body = tokens[index + 1].children
    first, second = _get_token_text(tokens, index + 2), _get_token_text(tokens, index + 3)
    if first in _REPETITION_OPERATORS and second not in _REPETITION_OPERATORS:
        return _Repetition(body, "", first, index + 3)
    return _Repetition(body, first, second, index + 4)


def _list_variables(tokens: Sequence[_Token]) -> list[str]:
    return re.findall(r"\$(\w+)", _join_tokens(tokens))


def _match_all(pattern: Sequence[_Token], tokens: Sequence[_Token]) -> _Bindings:
    bindings, end = _match_prefix(pattern, tokens, 0)
    if end < len(tokens):
        raise _MismatchError
    return bindings


def _match_prefix(
    pattern: Sequence[_Token], tokens: Sequence[_Token], index: int
) -> tuple[_Bindings, int]:
    bindings: _Bindings = {}
    cursor = 0
    while cursor < len(pattern):
        if repetition := _parse_repetition(pattern, cursor):
            iterations, index = _match_repetition(repetition, tokens, index)
            bindings |= dict.fromkeys(_list_variables(repetition.body), iterations)
            cursor = repetition.end
        elif pattern[cursor].text == "$":
            end = _find_fragment_end(_get_token_text(pattern, cursor + 3), tokens, index)
            bindings[_get_token_text(pattern, cursor + 1)] = _join_tokens(tokens[index:end]).strip()
            index, cursor = end, cursor + 4
        elif pattern[cursor].text == _get_token_text(tokens, index):
            bindings |= _match_all(pattern[cursor].children, tokens[index].children)
            index, cursor = index + 1, cursor + 1
        else:
            raise _MismatchError
    return bindings, index


def _match_repetition(
    repetition: _Repetition, tokens: Sequence[_Token], index: int
) -> tuple[list[_Bindings], int]:
    iterations: list[_Bindings] = []
    while not (iterations and repetition.operator == "?"):
        is_separated = bool(iterations and repetition.separator)
        if is_separated and _get_token_text(tokens, index) != repetition.separator:
            break
        try:
            bindings, end = _match_prefix(repetition.body, tokens, index + is_separated)
        except _MismatchError:
            break
        if end == index:
            break
        iterations.append(bindings)
        index = end
    if repetition.operator == "+" and not iterations:
        raise _MismatchError
    return iterations, index


def _find_fragment_end(kind: str, tokens: Sequence[_Token], index: int) -> int:
    text = _get_token_text(tokens, index)
    if kind == "vis":
        return index + 1 + (_get_token_text(tokens, index + 1) == "(") if text == "pub" else index
    if kind in _SINGLE_TOKEN_FRAGMENTS:
        end = index + bool(re.fullmatch(_SINGLE_TOKEN_FRAGMENTS[kind], text))
    elif kind == "item":
        ends = (end + 1 for end in range(index, len(tokens)) if tokens[end].text in (";", "{"))
        end = next(ends, index)
        # The braces of `use a::{b, c};` do not end the item.
        end += _get_token_text(tokens, end) == ";"
    elif text in ("@", "#") or (
        kind == "literal" and not re.match(r"""[-\d"']|true|false""", text)
    ):
        end = index
    else:
        end = _find_expression_end(tokens, index, is_type=kind in ("ty", "path"))
    if end == index:
        raise _MismatchError
    return end


def _find_expression_end(tokens: Sequence[_Token], start: int, is_type: bool) -> int:
    """Return the index of the first delimiter or next operand after `start`."""
    depth, previous = 0, ""
    for index in range(start, len(tokens)):
        text = tokens[index].text
        is_complete = re.fullmatch(r"[\w>(\[]+", previous) and not _TYPE_PREFIX.fullmatch(previous)
        starts_operand = is_complete and text[0].isalnum() and text != "as"
        if not depth and (starts_operand or text in (_AFTER_TYPE if is_type else _AFTER_VALUE)):
            return index
        depth += is_type * ((text == "<") - (text == ">"))
        previous = text
    return len(tokens)


def _expand_template(template: Sequence[_Token], bindings: _Bindings) -> Iterator[str]:
    index = 0
    while index < len(template):
        token = template[index]
        yield token.space
        if repetition := _parse_repetition(template, index):
            iterations = _iter_repetition_bindings(repetition, bindings)
            texts = ("".join(_expand_template(repetition.body, values)) for values in iterations)
            yield f" {f'{repetition.separator} '.join(texts)} "
            index = repetition.end
        elif token.text == "$":
            name = _get_token_text(template, index + 1)
            value = name if name == "crate" else bindings.get(name)
            if not isinstance(value, str):
                raise _MismatchError
            yield value
            index += 2
        else:
            yield token.text
            yield from _expand_template(token.children, bindings)
            yield _CLOSING_BRACKETS.get(token.text, "")
            index += 1


def _iter_repetition_bindings(repetition: _Repetition, bindings: _Bindings) -> Iterator[_Bindings]:
    values = {name: bindings.get(name) for name in _list_variables(repetition.body)}
    repeated = {name: value for name, value in values.items() if isinstance(value, list)}
    for index in range(min(map(len, repeated.values()), default=0)):
        yield bindings | {name: iterations[index][name] for name, iterations in repeated.items()}


class LocalMacros:
    def __init__(self) -> None:
        self.expanded: dict[str, Node] = {}
        """The definitions that were expanded, by name."""
        self._defined: dict[str, tuple[Node, Macro] | None] = {}
        self._call_count = self._character_count = 0

    def define_macro(self, name: str, definition: Node) -> None:
        # Which of two definitions applies may depend on `cfg`.
        is_ambiguous = name in self._defined
        self._defined[name] = None if is_ambiguous else (definition, Macro(get_text(definition)))

    def expand_invocation(self, statement: Node) -> Node | None:
        call = find_child(statement, "macro_invocation") or statement
        name = get_field_text(call, "macro")
        defined = self._defined.get(name)
        is_over_limit = self._call_count >= _MAX_CALLS or self._character_count >= _MAX_CHARACTERS
        if not defined or is_over_limit:
            return None
        definition, macro = defined
        source = macro.expand_arguments(get_text(find_child(call, "token_tree"))[1:-1])
        if source is None:
            return None
        self._call_count += 1
        self._character_count += len(source)
        root = parse_source(tree_sitter_rust.language, source)
        if root.has_error:
            return None
        self.expanded[name] = definition
        return root
