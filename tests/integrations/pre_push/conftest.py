import pytest

from tests.support.pushing import create_clone


@pytest.fixture
def clone(tmp_path):
    return create_clone(tmp_path.resolve() / "it's a clone")
