"""Files and variables that a template or the log requires, and that are missing."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
lazy import difflib

from devskills.diagnose.env_files import TEMPLATE_KINDS, EnvFiles, EnvVariable, build_copy_step
from devskills.diagnose.host import join_path
from devskills.diagnose.log import ErrorLog
from devskills.diagnose.messages import (
    build_finding,
    format_names,
    format_operand,
    format_subject,
    get_severity,
)
from devskills.diagnose.toolchains.dotenv.values import URL_ERROR
from devskills.reports.model import Finding, Fix, FixStep, Location
from devskills.text import format_count, get_parent_directory

_MISNAMED_FILES = (".env.txt", "env", "env.txt", ".env ", ".ENV")
_TEMPLATE_SUFFIX = rf"[._-](?:{TEMPLATE_KINDS})(?=(?:\.\w+)?$)"
_MAX_CONFIG_TEMPLATES = 3
_PLACEHOLDER = r"(?i)<[\w -]+>|(?:[\w-]*[_-])?your[_ -][\w -]+|replace[_ -]?(?:me|this|with.*)"
# Most empty variables configure optional features. An application does not start without these.
_REQUIRED_KEY = (
    r"(?:\w+_)?(?:DATABASE_URL|SECRET_KEY_BASE)|(?:DJANGO_|JWT_)?SECRET_KEY|APP_KEY"
    r"|(?:JWT|AUTH|NEXTAUTH|SESSION|APP)_SECRET"
)
_REQUIRED_COMMENT = r"(?i)\brequired\b(?! (?:if|when|for|to|only|by|in)\b)"
_AUTH_ERROR = r"\b401\b|(api|encryption).key|unauthori"
_MISSING_FILE_ERROR = r"loading \.env|\.env\W.*(?:no such file|not found)|ENOENT.*\.env'"
_NAME = r"[\"'`\\$]*\b(?-i:([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+))\b[\"'`\\]*"
_ANY_NAME = r"[\"'`\\$]*\b(?-i:([A-Z][A-Z0-9_]+))\b[\"'`\\]*"
_UNSET_VARIABLE_ERRORS = (
    rf"(?:environ[\[.]|<frozen os>|os\.py\")(?:.*\n){{1,8}}KeyError: {_ANY_NAME}",
    rf"\d: {_NAME}: (?!command not|not found|No such)|\benv (?:expected|missing): {_ANY_NAME}",
    rf"{_ANY_NAME} (?:is not|not|must be) set\b",
    rf"KeyError: {_NAME}|key not found: {_NAME}",
    rf"{_ANY_NAME}: (?:unbound variable|parameter (?:null or )?not set)",
    rf"{_NAME}(?: env(?:ironment)?)?(?: var(?:iable)?| setting)?:? (?:is |was |has )?"
    r"(?:not (?:been )?(?:set|defined|found|provided|configured)|missing|required|undefined|empty"
    r"|unset|must (?:be (?:set|defined|provided)|not be empty))",
    rf"(?:missing|required|undefined|unset)\b[^\n]{{0,30}}\b(?:env|var)[a-z ]*:? {_ANY_NAME}",
    rf"(?:variable not found:|(?:set|setting|define) the|missing|resolve placeholder) {_NAME}",
    rf"^{_ANY_NAME}\n\s+field required|{_NAME}: \[ ['\"]Required",
)
_MAX_LOGGED_KEYS = 10


def check_missing_files(env: EnvFiles) -> Iterator[Finding]:
    host = env.host
    missing = {
        target: (template, unset)
        for template, target in env.templates.items()
        if not _has_local_file(env, template) and (unset := _list_unset_variables(env, template))
    }
    if not missing:
        return
    keys = [variable.key for _, unset in missing.values() for variable in unset]
    logged_keys = list(filter(host.log.has_word, keys))
    target, (template, unset) = next(iter(missing.items()))
    evidence = f"`{template}` lists {format_count(len(unset), 'key')} that nothing sets."
    candidates = (join_path(get_parent_directory(target), name) for name in _MISNAMED_FILES)
    if misnamed := next(filter(env.list_variables, candidates), None):
        evidence = f"`{misnamed}` has settings, under a name that is not loaded."
        step = FixStep(["mv", "-n", format_operand(misnamed), format_operand(target)])
        fix = host.build_fix("Rename it.", step)
    elif (host.root / target).is_dir():
        evidence = f"`{target}` is a directory. Docker creates one when it mounts a missing file."
        fix = Fix("Rename the directory, then copy the template.")
    else:
        sources = [source for source, _ in missing.values()]
        has_target = any(os.path.lexists(host.root / path) for path in missing)
        fix = host.build_fix(
            "Copy the template, then fill in your own values.",
            *map(build_copy_step, sources, missing, strict=True),
            is_safe=not has_target and host.are_inside_root(sources),
        )
    yield build_finding(
        "settings.file-missing",
        f"There is no {format_names(missing)} file, "
        f"so nothing sets {format_names([*logged_keys, *keys], 5)}.",
        fix,
        evidence=evidence,
        location=unset[0].location,
        explains=["settings.compose-*"],
        matches_log=bool(logged_keys) or host.log.has_match(r"(?<!\w)\.env\b"),
    )


def check_missing_keys(env: EnvFiles) -> Iterator[Finding]:
    log = env.host.log
    for template, target in env.templates.items():
        if not (_has_local_file(env, template) and (unset := _list_unset_variables(env, template))):
            continue
        unset.sort(key=lambda variable: not log.has_word(variable.key))
        keys, directory = [variable.key for variable in unset], get_parent_directory(template)
        template_keys = {variable.key for variable in env.list_variables(template)}
        hint = _describe_similar_key(keys[0], env.merge_files(directory).keys() - template_keys)
        yield build_finding(
            "settings.key-missing",
            f"Nothing sets {format_names(keys, 8)}, which `{template}` lists.",
            Fix(f"Add each to `{target}`, with a value of your own."),
            evidence=hint or "No `.env` file has it, and neither has the shell.",
            location=unset[0].location,
            project=directory,
            explains=["settings.compose-variable"],
            matches_log=log.has_word(keys[0]),
        )


def _has_local_file(env: EnvFiles, template: str) -> bool:
    """Return whether the user created a file from `template`. Committed defaults are ignored."""
    return bool(env.load_file(env.templates[template])) or any(
        file.path not in env.host.files or file.path.endswith(".env")
        for file in env.list_local_files(get_parent_directory(template))
    )


def _list_unset_variables(env: EnvFiles, template: str) -> list[EnvVariable]:
    host, effective = env.host, env.get_effective_variables(get_parent_directory(template))
    mise_config = "\n".join(host.read_text(path) or "" for path in host.find_files("*mise*.toml"))
    return [
        variable
        for variable in env.list_variables(template)
        if variable.key not in effective
        and not re.search(rf"(?m)^{re.escape(variable.key)}\s*=", mise_config)
        and (host.log.has_word(variable.key) or not variable.is_optional)
    ]


def _describe_similar_key(key: str, candidates: Iterable[str]) -> str:
    originals = {candidate.upper(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(key.upper(), originals, 1, 0.85)
    return f"`{originals[matches[0]]}` is set, and may be a misspelling of it." if matches else ""


def check_placeholders(env: EnvFiles) -> Iterator[Finding]:
    log = env.host.log
    for template in env.templates:
        effective = env.get_effective_variables(get_parent_directory(template))
        unfilled = [
            actual
            for expected in env.list_variables(template)
            if (actual := effective.get(expected.key)) and _is_unfilled(log, expected, actual.value)
        ]
        if keys := [variable.key for variable in unfilled]:
            has_url = any(key.endswith(("URL", "URI", "DSN")) for key in keys)
            is_error = any(map(log.has_word, keys)) or (has_url and log.has_match(URL_ERROR))
            yield build_finding(
                "settings.key-unfilled",
                f"{format_subject(keys, 'is', 'are', 6)} still empty, or a placeholder.",
                Fix("Fill in a real value."),
                severity=get_severity(is_error),
                location=unfilled[0].location,
                explains=["settings.compose-variable"] if is_error else [],
                matches_log=is_error or log.has_match(_AUTH_ERROR),
            )


def _is_unfilled(log: ErrorLog, expected: EnvVariable, value: str) -> bool:
    if expected.is_optional:
        return False
    if value:
        return value == expected.value and bool(re.fullmatch(_PLACEHOLDER, value))
    is_documented = re.search(_REQUIRED_COMMENT, expected.comments)
    is_required = is_documented or re.fullmatch(_REQUIRED_KEY, expected.key)
    return bool(is_required) or log.has_word(expected.key)


def check_logged_keys(env: EnvFiles, reported: Sequence[Finding]) -> Iterator[Finding]:
    """Report the variables that the log reports as unset, unless `reported` names them."""
    host = env.host
    has_file = env.load_file(join_path(host.start_directory, ".env"))
    if host.log.has_match(_MISSING_FILE_ERROR) and not (reported or has_file):
        yield build_finding(
            "settings.file-missing",
            "There is no `.env` file here, and the program needs one.",
            Fix("Create it, with the settings that the project's documents list."),
            explains=["settings.compose-*"],
            matches_log=True,
        )
    for key in _find_logged_keys(host.log):
        if host.environ.get(key) or any(f"`{key}`" in finding.message for finding in reported):
            continue
        variables: dict[str, EnvVariable] = {}
        for directory in reversed([host.start_directory, *env.directories]):
            variables |= env.merge_files(directory)
        variable = variables.get(key)
        location = variable.location if variable else None
        if variable and location and variable.value:
            code, problem = "settings.not-loaded", f"is in `{location.path}`, but was not loaded"
            evidence = "The shell does not export it, so the program must read the file itself."
            fix = Fix("Load the file first (with dotenv, `--env-file`, or `set -a` and `source`).")
        elif variable or key in host.environ:
            code, problem = "settings.key-empty", "is empty"
            evidence, fix = "", Fix("Set a value.")
        else:
            code, problem = "settings.key-missing", "is not set in the shell or in a `.env` file"
            evidence = _describe_similar_key(key, variables)
            fix = Fix("Export it, or add it to `.env`.")
        message = f"The variable `{key}` {problem}."
        yield build_finding(
            code, message, fix, evidence=evidence, location=location, matches_log=True
        )


def _find_logged_keys(log: ErrorLog) -> list[str]:
    keys = log.find_captures(*_UNSET_VARIABLE_ERRORS)
    if log.find_match(r"validation errors? for \w*(?:Settings|Config)"):
        keys += map(
            str.upper, re.findall(r"(?m)^([a-z][a-z0-9_]*)\n\s+[Ff]ield required", log.text)
        )
    keys = [key for key in dict.fromkeys(keys) if not key.startswith(("ERR_", "MODULE_NOT"))]
    return keys[:_MAX_LOGGED_KEYS]


def check_config_templates(env: EnvFiles) -> Iterator[Finding]:
    host = env.host
    paths = host.find_files(*(f"*[._-]{kind}*" for kind in TEMPLATE_KINDS.split("|")))
    templates = {
        target: template
        for target, template in {re.sub(_TEMPLATE_SUFFIX, "", path): path for path in paths}.items()
        if "env" not in target.rpartition("/")[2] and not os.path.lexists(host.root / target)
    }
    if not templates:
        return
    documents = host.find_files("README*", "CONTRIBUTING*")[:3]
    instructions = "\n".join(host.read_text(path) or "" for path in documents)
    gitignore = host.read_text(".gitignore") or ""
    findings = []
    for target, template in templates.items():
        name, module = target.rpartition("/")[2], target.removesuffix(".py").replace("/", ".")
        is_logged = "." in name and host.log.has_word(name)
        matches_log = is_logged or f"No module named '{module}'" in host.log.text
        copy_command = rf"(?:cp|[Cc]opy) \S*{re.escape(template.rpartition('/')[2])}"
        if matches_log or (re.search(copy_command, instructions) and name in gitignore):
            step = build_copy_step(template, target)
            is_safe = host.are_inside_root([template, target])
            finding = build_finding(
                "settings.file-missing",
                f"`{target}` does not exist, and must be created from `{template}`.",
                host.build_fix("Copy it, then fill in your own values.", step, is_safe=is_safe),
                location=Location(template),
                matches_log=matches_log,
            )
            findings.append(finding)
    yield from sorted(findings, key=lambda finding: not finding.matches_log)[:_MAX_CONFIG_TEMPLATES]
