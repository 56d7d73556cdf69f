import os

import pytest

# Read at import, because every test starts with the developer's key removed.
KEY = os.environ.get("ANTHROPIC_API_KEY")
IS_ENABLED = os.environ.get("DEVSKILLS_TEST_HOSTED_API")


@pytest.mark.skipif(
    not (KEY and IS_ENABLED),
    reason="costs money: set ANTHROPIC_API_KEY and DEVSKILLS_TEST_HOSTED_API=1",
)
def test_the_hosted_api_describes_a_branch(branch, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    report = branch.run_describe()
    assert report["source"] == "model" and "greet" in (report["title"] + report["body"]).lower()
