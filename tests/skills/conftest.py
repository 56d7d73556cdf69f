import pytest

from devskills.skills.builtin import BUILTIN_SKILLS
from devskills.skills.registry import Registry
from devskills.workspace.root import Workspace


@pytest.fixture
def call_skill(repo):
    """Call a skill through the registry, assert its status, and return its output."""

    def call_and_check(name, status="ok", confirm=None, **arguments):
        result = Registry(Workspace(repo.path), BUILTIN_SKILLS, confirm).call_skill(name, arguments)
        assert result.status == status, result.output
        return result.output

    return call_and_check
