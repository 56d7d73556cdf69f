import pytest

from tests.support.python_host import PythonHost


@pytest.fixture
def host(repo, monkeypatch):
    return PythonHost(repo, monkeypatch)
