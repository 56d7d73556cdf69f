import threading

import pytest

from devskills.errors import InputError
from devskills.integrations.pre_push import gates


def test_a_gate_times_out_without_waiting_for_its_command(repo, monkeypatch):
    is_released = threading.Event()
    monkeypatch.setattr(gates, "run_pipeline", lambda *_, **__: is_released.wait(30))
    monkeypatch.setattr(gates, "TIMEOUT", 0.05)

    with pytest.raises(InputError, match=r"timed out after 0\.05 s"):
        gates.check_command("diagnose", repo.path)
    is_released.set()


def test_an_internal_error_in_a_gate_masks_the_credentials_of_its_command(repo, monkeypatch):
    credential = "q7Lm2xVd9Rt4"

    def raise_error(_command, context, **_):
        context.workspace.masker.add_values([credential])
        raise ValueError(f"cannot encode {credential}")

    monkeypatch.setattr(gates, "run_pipeline", raise_error)

    with pytest.raises(InputError) as error:
        gates.check_command("api-check", repo.path)

    assert str(error.value) == "ValueError: cannot encode [masked]"
