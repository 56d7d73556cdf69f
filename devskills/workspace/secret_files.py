"""Classifying files as secret by their path."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable

from devskills.text import compile_lazily

ENV_FILES = (".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars")
_DEFAULT_PATTERNS = (
    *ENV_FILES,
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".gnupg"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *(".aws/credentials", ".docker/config.json", ".kube/config", "kubeconfig", ".vault-token"),
    *("credentials.json", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
    *("*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json"),
)
# The suffixes that editors, file managers, `patch` and merge tools give to a copy.
_BACKUP_SUFFIX = compile_lazily(
    r"""(?:[~\#]|\.~\d+~|[._-](?:bak|bkp?|backup|old|orig|save|saved|sw[a-p]|tmp|temp|copy|rej|prev
    |\d[\dt_.:-]*)\d*|[ ](?:-[ ])?copy(?:[ ]\d+)?|[ ]?\((?:copy|\d+)\)|[ ]\d+)$""",
    re.VERBOSE,
)
_COPY_INFIX = compile_lazily(
    r"(?:[ ](?:-[ ])?copy(?:[ ]\d+)?|[ ]?\((?:copy|\d+)\)|[ ]\d+"
    r"|[._-](?:bak|backup|old|orig|copy|(?:base|local|remote|backup)_\d+))(?=\.\w+$)"
)
_PUBLIC_NAME = compile_lazily(
    r"(?:^|[._-])(?:example|sample|template|tmpl|tpl|dist)(?:\.env)?$|\.pub$|\.env\.d\.ts$"
)
# Not `.env`, which is also a common name for a Python virtual environment.
_SECRET_DIRECTORIES = frozenset({".ssh", ".gnupg"})


class SecretFiles:
    """Patterns match at any depth, case-insensitively. `extra_patterns` also match directories."""

    def __init__(self, extra_patterns: Iterable[str] = ()) -> None:
        self._name_regex = _compile_globs(name for name in _DEFAULT_PATTERNS if "/" not in name)
        globs = [name for name in _DEFAULT_PATTERNS if "/" in name or name in _SECRET_DIRECTORIES]
        globs += [glob for pattern in extra_patterns for glob in _list_pattern_variants(pattern)]
        self._path_regex = _compile_globs(f"*/{glob}{end}" for glob in globs for end in ("", "/*"))

    def __contains__(self, path: str) -> bool:
        parts = [normalize_file_name(part) for part in path.split("/")]
        directory, original = "/".join(["", *parts[:-1]]), strip_backup_suffix(parts[-1])
        names = {parts[-1], original}
        # Vim's swap file of `secrets.yml` is `.secrets.yml.swp`, and Emacs writes `#secrets.yml#`.
        if parts[-1].startswith((".", "#")) and original != parts[-1]:
            names.add(original[1:])
        if any(self._path_regex.match(f"{directory}/{name}") for name in names):
            return True
        return any(map(self._name_regex.match, names)) and not _PUBLIC_NAME.search(original)


def strip_backup_suffix(name: str) -> str:
    """Return the name of the file that the lowercase `name` is a backup or a copy of."""
    while match := _BACKUP_SUFFIX.search(name, 1):
        name = name[: match.start()]
    return _COPY_INFIX.sub("", name) or name


def normalize_file_name(name: str) -> str:
    """Windows opens `.ENV`, `.env.` and `.env::$DATA` as `.env`."""
    return name.partition("::")[0].rstrip(". ").lower()


def _list_pattern_variants(pattern: str) -> list[str]:
    """macOS may store names in NFD, and a directory can be literally named `[id]`."""
    pattern = pattern.replace("\\", "/").removeprefix("./").strip("/")
    pattern = pattern.replace("**/", "*").removesuffix("/**")
    globs = (pattern, pattern.replace("[", "[[]"))
    return sorted({unicodedata.normalize(form, glob) for form in ("NFC", "NFD") for glob in globs})


def _compile_globs(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
