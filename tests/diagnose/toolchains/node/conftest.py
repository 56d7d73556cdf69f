import os
import re

import pytest

from tests.support.node_environment import NodeEnvironment


@pytest.fixture
def node_env(repo, monkeypatch):
    for name in list(os.environ):
        if re.match(r"(?i)(?:NODE|NPM|PNPM|YARN|NVM|ESBUILD)_", name):
            monkeypatch.delenv(name)
    return NodeEnvironment(repo, monkeypatch)
