"""Secrets that their position identifies: in URLs, headers, command options and manifests."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from devskills.text import compile_lazily
from devskills.workspace.secrets.values import (
    Span,
    is_expression,
    is_placeholder,
    is_random,
    is_words,
)

_PLACEHOLDER_WORD = compile_lazily(
    r"(?:my|your)?[_-]?(?:pass|passwd|password|pwd|secret|token)", re.I
)
_COMPLEX_PASSWORD = compile_lazily(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z!@#$%^&*])[^\s/:\[]{8,}")
_ARGUMENT = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s"'`-][^\s"'`]{0,200}))"""
_SAME_COMMAND = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?[ ]"
_COOKIE_HEADER = compile_lazily(r"""(?i:cookie)["']?[ ]?[:,=][ ]*["']?([\w.-]+=[^\n"']{1,8000})""")
_COOKIE_VALUE = compile_lazily(r"=([^\s;]{8,})")
_SECRET_MANIFEST = compile_lazily(r"""kind"?: *["']?Secret\b""")
_DATA_BLOCK = compile_lazily(
    r"^[+-]?( *)(?:data|stringData): *\n((?:[+-]?\1 {2,}\S.*(?:\n|\Z))+)", re.MULTILINE
)
_DATA_VALUE = compile_lazily(r"""^[+-]? *[\w.-]+: +["']?([^\n"']{4,}?)["']? *$""", re.MULTILINE)


def _is_literal(value: str) -> bool:
    return not (is_placeholder(value) or _PLACEHOLDER_WORD.fullmatch(value))


def _is_password(value: str) -> bool:
    return len(value) >= 6 and _is_literal(value) and not (is_words(value) or " " in value)


def _is_generated(value: str) -> bool:
    return _is_password(value) and not is_expression(value) and not value.isdigit()


class _Rule(NamedTuple):
    keywords: tuple[str, ...]
    """Lowercase substrings, one of which every match contains. They avoid compiling `pattern`."""
    pattern: re.Pattern[str]
    """The last group that matches is the value."""
    is_secret: Callable[[str], bool] = _is_literal


URL_PASSWORD = compile_lazily(
    r"""://[^\s/:"'(\[]{0,200}:(?![$<{%*][\w{(*])([^\s/"']{1,500})(?=@)"""
)
_RULES = (
    _Rule(("://",), URL_PASSWORD),
    _Rule(("://",), compile_lazily(r"://([\w-]{20,200})(?=(?::[\w-]{0,40})?@)"), is_random),
    _Rule(
        ("sig",), compile_lazily(r"[?&](?:[\w-]{0,20}[_-])?(?:sig|[Ss]ignature)=([\w%.~+/=-]{16,})")
    ),
    _Rule(("@tcp(", "@unix("), compile_lazily(r"""\w:([^\s"':]{1,200})@(?:tcp|unix)\(""")),
    _Rule(("jdbc:oracle",), compile_lazily(r"jdbc:oracle:\w+:\w+/([^\s@]{1,200})@")),
    _Rule(
        ("bearer ", "basic ", "authorization"),
        compile_lazily(
            r"""(?:B(?:earer|asic)|[Aa]uthorization\\?["']?[ ]?[:,=][ ]*\\?["']?[A-Za-z-]{3,20})
            [ ]([\w.~+/:|-]{12,}=*)""",
            re.VERBOSE,
        ),
        _is_generated,
    ),
    _Rule(
        ("identified ", "with password", "encrypted password"),
        compile_lazily(
            r"""(?i:identified[ ](?:with[ ]\w+[ ])?by|(?:with|encrypted)[ ]password)[ ]'([^'\n]+)'
            |IDENTIFIED[ ]BY[ ](?!PASSWORD|RANDOM)"?([^\s";]+)""",
            re.VERBOSE,
        ),
    ),
    _Rule(
        ("mysql", "mariadb"), compile_lazily(rf"(?:mysql|mariadb)\w*{_SAME_COMMAND}-p{_ARGUMENT}")
    ),
    _Rule(
        ("login", "mongo"),
        compile_lazily(rf"(?: login|mongo(?:sh|dump|restore)?(?= )){_SAME_COMMAND}-p {_ARGUMENT}"),
        _is_password,
    ),
    _Rule(("sshpass",), compile_lazily(rf"sshpass -p ?{_ARGUMENT}")),
    _Rule(  # in a connection string, a value ends only at a semicolon
        (";password=", ";pwd="),
        compile_lazily(r""";(?i:password|pwd)=([^\s;"'][^;"'\n]{3,200})(?=[;"])"""),
    ),
    _Rule(("redis-cli",), compile_lazily(rf"redis-cli{_SAME_COMMAND}-a {_ARGUMENT}")),
    _Rule(("sqlcmd",), compile_lazily(rf"sqlcmd{_SAME_COMMAND}-P {_ARGUMENT}")),
    _Rule(("ldap",), compile_lazily(rf"ldap[a-z]+{_SAME_COMMAND}-w {_ARGUMENT}")),
    _Rule(
        ("curl", "http "),
        compile_lazily(
            rf"""(?:curl|http){_SAME_COMMAND}(?:-[ua]|--user)[ =]["']?[^\s:]*:([^\s"']{{4,}})"""
        ),
    ),
    _Rule(
        ("--password-stdin", "chpasswd", "--with-token"),
        compile_lazily(
            r"""echo[ ](?:-n[ ])?["']?(?:\w+:)?([^\s"']{4,200})["']?[ ]?\|
            [^\n|]{0,200}(?:--password-stdin|chpasswd|--with-token)""",
            re.VERBOSE,
        ),
    ),
    _Rule(
        ("securestring",), compile_lazily(r"""ConvertTo-SecureString (?:-String )?["']([^"'\n]+)""")
    ),
    _Rule(  # the password follows the user name: `auth=("ci", "...")`
        ("auth", "login", "credential", "connect", "new pdo"),
        compile_lazily(
            r"""(?:[Aa]uth|[Ll]ogin|Credential|[Cc]onnect|PDO)\w{0,20}[ =:]{0,3}[(\[]
            \s{0,40}(?:[^(),\n]{1,200},\s{0,40}){1,2}["']([^"'\n]{6,200})["']""",
            re.VERBOSE,
        ),
        lambda value: _is_password(value) and bool(_COMPLEX_PASSWORD.fullmatch(value)),
    ),
    _Rule(
        ("login(",), compile_lazily(r"""\blogin\([^(),\n]{1,200}, ?["']([^"'\n]{6,200})["']\)""")
    ),
    _Rule(
        ("$2", "$6$", "$argon2"),
        compile_lazily(r"\$(?:2[aby]|6|argon2id?)\$([\w$,=./+]{50,})"),
        bool,
    ),
    _Rule(  # other programs' password options
        (" -p", " -w", " /user:"),
        compile_lazily(rf" (?:-[pPw] ?|/user:\S+ ){_ARGUMENT}"),
        lambda value: _is_password(value) and bool(_COMPLEX_PASSWORD.fullmatch(value)),
    ),
    _Rule(("_auth",), compile_lazily(r"""_AUTH[=:] ?["']?\w+[/:]([^\s"']+)"""), _is_password),
)


def find_positional_values(text: str) -> Iterator[Span]:
    lowercase = text.lower()
    for keywords, pattern, is_secret in _RULES:
        if any(keyword in lowercase for keyword in keywords):
            for match in pattern.finditer(text):
                if is_secret(match[match.lastindex or 0]):
                    yield match.span(match.lastindex or 0)
    if "cookie" in lowercase:
        yield from _find_cookie_values(text)
    if "Secret" in text and _SECRET_MANIFEST.search(text):
        yield from _find_manifest_values(text)


def _find_cookie_values(text: str) -> Iterator[Span]:
    for header in _COOKIE_HEADER.finditer(text):
        for value in _COOKIE_VALUE.finditer(text, *header.span(1)):
            if _is_generated(value[1]):
                yield value.span(1)


def _find_manifest_values(text: str) -> Iterator[Span]:
    """Find the values of Kubernetes Secrets. Another document in the file may be a ConfigMap."""
    for block in _DATA_BLOCK.finditer(text):
        start, end = text.rfind("---\n", 0, block.start()), text.find("---\n", block.end())
        if _SECRET_MANIFEST.search(text, max(start, 0), end if end > 0 else len(text)):
            values = _DATA_VALUE.finditer(text, *block.span(2))
            yield from (value.span(1) for value in values if not is_placeholder(value[1]))
