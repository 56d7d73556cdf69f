import pytest

from tests.support.api import ApiServer


@pytest.fixture
def api(repo):
    with ApiServer(repo) as service:
        yield service


@pytest.fixture
def secured_api(api):
    api.schemes["token"] = {"type": "http", "scheme": "bearer"}
    api.document["security"] = [{"token": []}]
    return api
