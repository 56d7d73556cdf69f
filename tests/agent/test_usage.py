import pytest

from devskills.agent.response import Usage


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage("claude-sonnet-5-6", 10_000, 0, 0, 1000), 0.03),
        (Usage("claude-sonnet-5-6", 0, 10_000, 100_000, 0), 0.045),
        (Usage("claude-haiku-5-5", 100_000, 0, 0, 0), 0.01),
        (Usage("claude-haiku-5-5", 200_000, 0, 0, 0), 0.1),
    ],
)
def test_cost_uses_list_price(usage, dollars):
    assert usage.cost_usd == pytest.approx(dollars)


def test_unknown_model_has_no_cost():
    assert Usage("local", 1, 0, 0, 1).cost_usd is None
