import json

import pytest

from tests.support.model import Script


@pytest.fixture(autouse=True)
def media(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path


@pytest.fixture
def runs(alice, model):
    """Has the model run code, and gives the call as the client last heard of it."""

    def run(code, **options):
        model.will(Script(calls=[("run_code", [json.dumps({"code": code})])]))
        turn = alice.says("Work it out", **options)
        assert turn.ending != "interrupt"
        return turn.custom("call")[-1] | {"turn": turn}

    return run
