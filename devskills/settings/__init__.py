"""Settings. In order of precedence: flags, environment, repository file, user file, defaults."""

from devskills.settings.loading import get_user_settings_path, load_configuration
from devskills.settings.model import KEYS, PullRequestSettings, Settings

__all__ = [
    "KEYS",
    "PullRequestSettings",
    "Settings",
    "get_user_settings_path",
    "load_configuration",
]
