"""What a worker does by itself between requests."""

import pytest

from tests.support.api import Api
from tests.support.programs import eventually
from tutortrace.serving.engine.steps import Engine
from tutortrace.serving.service.maintenance import MaintenanceService


@pytest.mark.parametrize("chore", [(MaintenanceService, "finish_erasures"), (Engine, "do_chores")])
def test_a_failing_chore_is_logged_once_and_tried_again(store, monkeypatch, caplog, chore):
    tries = []

    def failing(self):
        tries.append(1)
        raise OSError("the disk broke")

    monkeypatch.setattr(*chore, failing)
    with Api(store) as api:
        eventually(lambda: len(tries) > 2)
        assert api.get("/readyz").is_success
    assert caplog.text.count("the disk broke") == 1
