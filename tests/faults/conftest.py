import pytest

from tests.support.cluster import running_cluster
from tests.support.desk import DESK, listed, schema_with


@pytest.fixture(scope="package")
def whole_cluster(tmp_path_factory, scripted_model, tool_backend):
    folder = tmp_path_factory.mktemp("cluster")
    settings = {"LEASE_SECONDS": 4, "DRAIN_SECONDS": 3}
    with running_cluster(folder, model_url=scripted_model.url, **settings) as cluster:
        metered = listed("metered", "A read with a rate limit.", schema_with({}), readOnlyHint=True)
        cluster.import_tools([*DESK, metered], url=tool_backend.url)
        cluster.rows(
            "UPDATE tools_tool SET calls_per_minute = 99 WHERE name = 'metered' RETURNING 1"
        )
        cluster.alice = cluster.person("alice")
        yield cluster


@pytest.fixture
def cluster(whole_cluster, model, backend):
    whole_cluster.revive()
    return whole_cluster
