"""Extract the imports that Node, TypeScript or a bundler failed to resolve from the error log."""

import re
from dataclasses import dataclass

from devskills.diagnose.log import ErrorLog
from devskills.formats.node.package import is_package_name

PACKAGE_IN_PATH = r"node_modules[/\\]((?:@[\w.-]+[/\\])?\w[\w.-]*)"
_QUOTED = r"""['"\u2018`](?P<name>[^'"\u2019`\n]+)['"\u2019`]"""
_UNQUOTED = r"(?P<name>[@\w./-]*[\w-])"
_IMPORTER = r"""(?:,? \(?(?:imported from|imported by|from|in) ['"]?(?P<importer>[^'"\s)]+))?"""
_MISSING_MODULE_PATTERNS = (
    rf"(?:Cannot find (?:module|package)|(?:Can't|Cannot|Could not) resolve) {_QUOTED}",
    rf"[Ff]ailed to (?:resolve (?:import|entry for package)) {_QUOTED}",
    rf"(?:Unable to resolve|Could not load the) {_QUOTED}",
    rf"(?:Preprocessor dependency|couldn't find the plugin) {_QUOTED}",
    rf"(?:Could not (?:load|read from file:)|Failed to load url) (?=[./]){_UNQUOTED}",
    rf"(?:Unable to resolve module|tried to access|Test environment(?= jest-)) {_UNQUOTED}",
    rf"Preset {_UNQUOTED} not found",
    rf"Please install {_UNQUOTED} package manually",
)
_MISSING_TYPES = r"(?:npm i --save-dev (?=@types/)|type definition file for '(?!@))([@\w./-]+)"


@dataclass(frozen=True)
class UnresolvedImport:
    specifier: str
    importer: str
    log_text: str
    alias: str = ""
    """The first segment of `specifier`, if it is a path alias from tsconfig.json."""

    @property
    def package(self) -> str | None:
        return None if self.alias else parse_package_name(self.specifier)


def parse_package_name(specifier: str) -> str | None:
    """Return None if `specifier` refers to a project file."""
    path = specifier.replace("\\", "/").rpartition("node_modules/")[2]
    name = "/".join(path.split("/")[: 2 if path.startswith("@") else 1])
    return name if is_package_name(name) and name != "~" else None


def find_unresolved_imports(log: ErrorLog) -> list[UnresolvedImport]:
    imports = {
        match["name"]: UnresolvedImport(match["name"], match["importer"] or "", match[0])
        for pattern in _MISSING_MODULE_PATTERNS
        for match in log.iter_matches(pattern + _IMPORTER)
    }
    for match in log.iter_matches(_MISSING_TYPES):
        name = f"@types/{match[1].removeprefix('@types/')}"
        imports[name] = UnresolvedImport(name, "", log.quote_line(re.escape(match[0])))
    return list(imports.values())
