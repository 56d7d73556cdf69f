import pytest

from tests.support.workstation import Workstation


@pytest.fixture
def workstation(repo, home, tmp_path, monkeypatch):
    workstation = Workstation(repo, tmp_path.resolve(), monkeypatch)
    yield workstation
    for server in workstation.sockets:
        server.close()
