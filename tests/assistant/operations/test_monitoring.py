from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from kombu.exceptions import OperationalError
from prometheus_client.parser import text_string_to_metric_families

from assistant.embedded.child import wait_until
from assistant.models import Turn
from assistant.operations import metrics
from assistant.site.celery import app
from tests.support.rows import logged_call

TOKEN = "a-token-for-prometheus"


@contextmanager
def down(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@pytest.fixture
def scrape(client, settings, db):
    settings.TOOLCRIB_METRICS_TOKEN = TOKEN

    def figures():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        return {
            " ".join([s.name, *sorted(filter(None, s.labels.values()))]): s.value for s in samples
        }

    return figures


def test_without_postgres_requests_get_a_clear_503_until_it_is_back(
    client, servers, transactional_db
):
    def get(path):
        response = client.get(path)
        connection.close()  # As the end of a real request does.
        return response

    with down(servers.postgres):
        assert get("/healthz").status_code == 503
        assert "database cannot be reached" in get("/healthz").json()["detail"]
        assert get("/livez").status_code == 200

    assert wait_until(lambda: get("/healthz").status_code == 200, seconds=30)


def test_without_redis_it_stays_ready_and_queueing_fails_instead_of_waiting(
    client, servers, scrape
):
    with down(servers.redis):
        assert client.get("/healthz").status_code == 200
        assert scrape()["toolcrib_redis_up"] == 0
        with pytest.raises(OperationalError):
            app.send_task("celery.backend_cleanup", queue="unused")

    app.send_task("celery.backend_cleanup", queue="unused")
    assert scrape()["toolcrib_redis_up"] == 1


@pytest.mark.parametrize(("token", "sent"), [("", ""), ("", "Bearer "), (TOKEN, "Bearer guess")])
def test_metrics_are_not_public(client, settings, token, sent):
    settings.TOOLCRIB_METRICS_TOKEN = token

    assert client.get("/metrics", headers={"Authorization": sent}).status_code == 403


def test_metrics_count_the_turns_of_every_worker(scrape, django_user_model):
    now = timezone.now()
    turn = {"user": django_user_model.objects.create(username="alice"), "lease_until": now}
    Turn.objects.create(**turn, state="running")
    Turn.objects.create(**turn, state="finished", model="swift", output_tokens=40, total_ms=1500)
    Turn.objects.create(**turn, state="finished", model="wise", output_tokens=7, total_ms=2500)
    Turn.objects.create(**turn, state="finished", output_tokens=9, created=now - timedelta(hours=1))

    figures = scrape()

    assert figures["toolcrib_turns_orphaned"] == 1
    assert figures["toolcrib_recent_turns finished swift"] == 1
    assert figures["toolcrib_recent_turns failed swift"] == 0
    assert figures["toolcrib_recent_tokens output swift"] == 40
    assert figures["toolcrib_recent_p95_seconds swift total"] == 1.5
    assert figures["toolcrib_recent_p95_seconds total"] == pytest.approx(2.45)


def test_only_the_busiest_sources_get_series_of_their_own(scrape, django_user_model, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_GROUPS", 1)
    user = django_user_model.objects.create(username="alice")
    for source in ("mail", "mail", "mail", "crm", "wiki"):
        logged_call(user=user, source_name=source, state="done")

    calls = {name: n for name, n in scrape().items() if "recent_calls" in name and "done" in name}

    assert calls == {
        "toolcrib_recent_calls done": 0,
        "toolcrib_recent_calls done mail": 3,
        "toolcrib_recent_calls (other) done": 2,
    }
