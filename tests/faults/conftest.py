import base64

import pytest

from tests.support.backend import Backend
from tests.support.cluster import running_cluster
from tests.support.desk import DESK, listed, schema_with


@pytest.fixture(scope="package")
def receiver():
    """Takes the cluster's approval webhook."""
    with Backend() as receiver:
        receiver.key = b"k" * 32
        yield receiver


@pytest.fixture(scope="package")
def whole_cluster(tmp_path_factory, scripted_model, tool_backend, receiver):
    folder = tmp_path_factory.mktemp("cluster")
    settings = {"LEASE_SECONDS": 4, "DRAIN_SECONDS": 3}
    settings |= {"CLIENT_CALLS_PER_MINUTE": 10**6, "CLIENT_WAITING_CALLS": 10**6}
    settings["APPROVAL_WEBHOOK_URL"] = f"{receiver.url}/hook"
    settings["APPROVAL_WEBHOOK_SECRET"] = f"whsec_{base64.b64encode(receiver.key).decode()}"
    with running_cluster(folder, model_url=scripted_model.url, **settings) as cluster:
        metered = listed("metered", "A read with a rate limit.", schema_with({}), readOnlyHint=True)
        cluster.import_tools([*DESK, metered, DESK[1] | {"name": "pay"}], url=tool_backend.url)
        cluster.rows(
            "UPDATE tools_tool SET calls_per_minute = 99 WHERE name = 'metered' RETURNING 1"
        )
        rules = folder / "rules.yaml"
        rules.write_text("rules: [{name: four-eyes, tools: [pay], approvers: desk}]")
        cluster.command("apply", rules)
        cluster.alice, cluster.approver = cluster.person("alice"), cluster.person("approver")
        yield cluster


@pytest.fixture
def cluster(whole_cluster, model, backend):
    whole_cluster.revive()
    return whole_cluster
