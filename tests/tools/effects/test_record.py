"""The record of a write outlives its conversation and its user, until retention."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from assistant.accounts.users import add_user
from assistant.deletion import delete_past_retention
from tests.assistant.admin.helpers import browser_of
from tests.assistant.configuration.helpers import run
from tools.models import Call


def log(*terms):
    return [json.loads(line) for line in run("export_calls", *terms).splitlines()]


@pytest.fixture
def asked(shop):
    replies = [("get_order", {"order": 8})], [("edit_order", {"order": 12, "status": "sent"})]
    asked = shop.asks("A private request", *replies, said="It has left.")
    shop.effect(*asked.approvals)
    shop.approves(asked.approvals)
    return asked


@pytest.mark.parametrize("deleted", ["conversation", "user"])
def test_only_the_write_is_kept(shop, asked, deleted):
    if deleted == "user":
        shop.person.user.delete()
    else:
        shop.person.http.delete(f"/api/conversations/{asked.conversation}/")

    [write] = [entry for entry in log() if entry["arguments"]]

    assert write["arguments"] == {"store": "north", "order": 12, "status": "sent"}
    assert (write["before"], write["reason"]) == ({"status": "new"}, "It has left.")
    assert write["user"] == write["approver"] == "alice" and "Please write" not in str(log())
    assert log("order=12", "approver:alice") == [write] and log("order=1") == []
    root = browser_of(add_user(name="root", admin=True))
    for page in ("", f"{write['id']}/change/"):
        assert "alice" in root.get(f"/admin/tools/call/{page}").text


@pytest.mark.parametrize("way", ["retention", "setting"])
def test_it_is_erased_past_retention_or_if_the_site_keeps_none(shop, asked, settings, way):
    settings.TOOLCRIB_KEEP_WRITES, settings.TOOLCRIB_RETENTION_DAYS = way != "setting", 1
    shop.person.http.delete(f"/api/conversations/{asked.conversation}/")
    if way == "retention":
        old = timezone.now() - timedelta(days=2)
        Call.objects.update(created=old, decided_at=old)
        delete_past_retention()

    assert not any(word in str(list(Call.objects.values())) for word in ("north", "lamps", "left"))
