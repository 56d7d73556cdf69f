"""`.env` files, other files created from templates, and secrets that git tracks.

Findings name variables, and never quote their values.
"""

from collections.abc import Iterable, Iterator, Sequence

from devskills.diagnose.env_files import EnvFiles, load_env_files
from devskills.diagnose.host import Host
from devskills.diagnose.messages import format_names
from devskills.diagnose.toolchain import Check, Toolchain
from devskills.diagnose.toolchains.dotenv import templates, values
from devskills.reports.model import CheckSummary, Finding


class DotenvToolchain(Toolchain[EnvFiles]):
    name = "dotenv"
    codes = (
        *("settings.file-missing", "settings.key-missing", "settings.key-unfilled"),
        *("settings.key-empty", "settings.not-loaded", "settings.malformed", "settings.bad-url"),
        *("settings.value-misread", "settings.duplicate-key", "settings.overridden"),
        "settings.secret-tracked",
    )

    def find_projects(self, host: Host) -> Sequence[EnvFiles]:
        return [load_env_files(host)]

    def list_checks(self, project: EnvFiles) -> Sequence[Check[EnvFiles]]:
        return check_variables, templates.check_config_templates, values.check_tracked_secrets

    def summarize_projects(self, projects: Sequence[EnvFiles]) -> Iterable[CheckSummary]:
        if paths := [*(file.path for file in projects[0].files), *projects[0].templates]:
            yield CheckSummary(f"The names of the settings in {format_names(paths)}")


def check_variables(env: EnvFiles) -> Iterator[Finding]:
    findings = [
        *templates.check_missing_files(env),
        *templates.check_placeholders(env),
        *values.check_values(env),
        *templates.check_missing_keys(env),
        *values.check_files(env),
    ]
    yield from findings
    reported = [finding for finding in findings if finding.matches_log]
    yield from templates.check_logged_keys(env, reported)


TOOLCHAIN = DotenvToolchain()
