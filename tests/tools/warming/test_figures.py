"""The admin's figures add up what happened, say what they cover, and hide a field on request."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from assistant import deletion
from assistant.models import Turn
from tests.support.desk import listed
from tests.support.rows import new_conversation
from tests.tools.sources.helpers import imported
from tests.tools.warming.helpers import LATE_FILTER, ORDERS, stored
from tools.models import Call, Tool, WarmingCount
from tools.permissions import permitted_tools


def dashboard():
    return reverse("admin:assistant_dashboard_changelist")


def page_of(tool):
    return reverse("admin:figures_tool", args=[tool.pk])


def words(response):
    assert response.status_code == 200
    return " ".join(strip_tags(response.text.replace("<", " <")).split())


def turn(user, *, days_ago=0, **figures):
    created = timezone.now() - timedelta(days=days_ago)
    Turn.objects.create(
        user=user, state="finished", created=created, lease_until=created, **figures
    )


def shown_to_the_model(user):
    return set(permitted_tools(user).tools["orders"].spec.schema["properties"])


def test_an_empty_dashboard_says_so(admin_client):
    assert "No tool was called in this period" in words(admin_client.get(dashboard()))


def test_the_dashboard_adds_up_its_period(admin_client, tool, user):
    turn(user, input_tokens=1000, cached_tokens=900, cost="0.5", total_ms=900, writing_ms=300)
    turn(user, input_tokens=1000, total_ms=300)
    turn(user, input_tokens=7000, days_ago=20)
    for _ in range(2):
        WarmingCount.add([WarmingCount(tool=tool, hits=2, saved_ms=40, wasted=1, wasted_price=3)])
    for every_ms in range(10, 101, 10):
        stored(user, LATE_FILTER, every_ms=every_ms)

    page = words(admin_client.get(dashboard()))

    assert "Turns 2 25% of their time" in page and "45% 900 of 2k tokens" in page
    assert "$0.50 Tools cost $0.00. No price is known for 1 turn." in page
    assert "orders 10 – 150 ms 270 ms 4 80 ms 2 $6.00" in page
    assert "900 of 9k tokens" in words(admin_client.get(dashboard(), {"days": 30}))


def test_a_turns_model_and_tools_are_priced_apart(admin_client, user):
    turn(user, model="big", input_tokens=10, cost="0.5", tool_cost=2)

    page = words(admin_client.get(dashboard()))

    assert "estimated $0.50 Tools cost $2.00." in page and "alice big 0 10 0 0 $0.50 $2.00" in page


def test_deleting_a_conversation_a_tool_or_a_user_changes_no_past_figure(admin_client, tool, user):
    chat = new_conversation(user)
    turn(user, conversation=chat, input_tokens=10, cost="0.5", tool_cost=2)
    turn(user, error="Secret words", notices=["Secret.pdf was cut"], key_digest="a")
    for every_ms in (10, 20, 30):
        stored(user, LATE_FILTER, every_ms=every_ms)
    Call.objects.update(workspace=chat.workspace, state="done", milliseconds=70)
    stored(user, LATE_FILTER, every_ms=40)  # In another conversation.
    Call.objects.update(state="done")
    WarmingCount.add([WarmingCount(tool=tool, hits=2, saved_ms=40, wasted=1, wasted_price=3)])
    before = words(admin_client.get(dashboard()))
    assert "orders 4 70 ms 60 ms 120 ms" in before

    chat_calls = Call.objects.filter(workspace=chat.pk)
    deletion.delete(chat)
    assert "Acme" not in str(chat_calls.values())
    assert words(admin_client.get(dashboard())) == before

    user.delete()
    assert words(admin_client.get(dashboard())) == before.replace("alice", "Deleted")

    tool.delete()
    assert "2 served, 1 wasted for $3.00" in words(admin_client.get(dashboard()))
    assert set(Turn.objects.values_list("error", "key_digest")) == {("", "")}
    assert [turn.notices for turn in Turn.objects.all()] == [[], []]


def test_bounded_figures_say_what_they_cover(admin_client, tool, user, monkeypatch):
    monkeypatch.setattr("assistant.admin.dashboard.queries.MOST_TURNS", 2)
    monkeypatch.setattr("tools.warming.recordings.SAMPLE_BYTES", 100)
    for _ in range(5):
        turn(user, input_tokens=100)
        stored(user, LATE_FILTER)

    page = words(admin_client.get(dashboard()))

    assert "only the 2 turns since" in page and "0 of 200 tokens" in page
    assert "the latest 5 valid calls" in page
    assert "latest 3 valid calls whose text is kept" in words(admin_client.get(page_of(tool)))


def test_each_optional_field_shows_its_use_and_its_cost(admin_client, tool, user):
    renamed = list(tool.portable.schema["properties"])[-1]
    stored(user, LATE_FILTER)
    stored(user, ['{"customer": "Acme"', f', "{renamed}": true', "}"])
    stored(user, ['{"limit": 1}'])  # Invalid.

    page = words(admin_client.get(page_of(tool)))

    assert "latest 2 valid calls" in page and "status 0 (0%) 21 – – Hide" in page
    assert "limit 1 (50%) 7 4 300 ms Hide" in page and "filter[any] 1 (50%)" in page


def test_hiding_takes_a_click_survives_a_sync_and_can_be_undone(admin_client, tool, user, backend):
    admin_client.post(page_of(tool), {"hide": "status"})
    changed = listed("orders", "Finds orders.", ORDERS, readOnlyHint=True)
    imported({"tools": [changed]}, base_url=backend.url, trust_hints=True)

    assert "status" not in shown_to_the_model(user)

    admin_client.post(page_of(tool), {"show": "status"})

    assert "status" in shown_to_the_model(user)


def test_a_required_field_cannot_be_hidden(admin_client, tool):
    page = admin_client.post(page_of(tool), {"hide": "customer"}, follow=True)

    assert "is not an optional field" in words(page) and Tool.objects.get().hidden_fields == []


def test_each_page_needs_its_permission(client, tool, user):
    user.is_staff = True
    user.save()
    client.force_login(user)

    assert [client.get(url).status_code for url in (dashboard(), page_of(tool))] == [403, 403]

    user.user_permissions.add(Permission.objects.get(codename="view_tool"))

    assert client.get(page_of(tool)).status_code == 200
    assert client.post(page_of(tool), {"hide": "status"}).status_code == 403


@pytest.mark.parametrize(
    ("fragments", "name", "expected"),
    [
        (LATE_FILTER, "orders", "Required fields closed 3 300 ms Valid but wrong"),
        (['{"customer": "<b>"', ', "<b>": "<b>"}'], "orders", "The whole call is rejected"),
        (['{"customer": "Acme"}'], "orders", "It came all at once"),
        (['{"customer": "Ac'], "orders", "The whole call is rejected"),
        ([], "orders", "No argument text"),
        (["{}"], "made_up", "No tool has this name"),
    ],
)
def test_any_call_has_a_timeline(admin_client, tool, user, fragments, name, expected):
    call = stored(user, fragments, name=name)

    page = admin_client.get(reverse("admin:tools_call_change", args=[call.pk]))

    assert expected in words(page) and "<b>" not in page.text
