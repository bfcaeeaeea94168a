"""Notices, sent through Apprise to a loopback service that is addressed as Mattermost."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from assistant.models import Destination, Notice
from assistant.notices import outbox, services, waiting
from assistant.tasks import send_notices
from tests.assistant.admin.helpers import staff_with
from tests.assistant.routines.helpers import Made
from tests.support.backend import Backend


@pytest.fixture
def channel(alice):
    with Backend() as channel:
        address = f"mmost://127.0.0.1:{channel.server_port}/hooktoken"
        fields = {"name": "Desk", "new_address": address, "users": [alice.user.pk]}
        channel.clerk = staff_with("add_destination", "change_destination")
        assert channel.clerk.post("/admin/assistant/destination/add/", fields).status_code == 302
        channel.id = Destination.objects.get().pk
        alice.http.put("/api/notices/", json={"destination": channel.id}).raise_for_status()
        yield channel


def heard(channel):
    send_notices()
    hits, channel.hits = channel.hits, []
    return [hit.arguments["text"] for hit in hits]


def test_a_notice_is_a_link_unless_its_owner_asks_for_the_answer(alice, model, channel):
    routine, answer = Made(alice), "Sales: 5551. @all ![x](http://127.0.0.1/x) <!here>"
    model.will_say(answer)
    model.will_say(answer)

    routine.run()
    [link] = heard(channel)
    routine.change(notify="answer")
    routine.run()
    [whole] = heard(channel)
    routine.change(notify="problems")
    routine.run()

    assert f"/c/{routine.runs()[0]['conversation']}/" in link and "Sales" not in link
    assert answer in whole.replace("\u200b", "") and heard(channel) == []
    assert not any(live in whole for live in ("@all", "](", "<!", "://127.0.0.1/x"))


def test_waiting_calls_are_told_once_without_their_arguments(alice, model, channel, monkeypatch):
    monkeypatch.setattr(waiting, "GRACE", timedelta())
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    Made(alice).run()
    model.will_call("send_mail", to="bob@example.org", body="Hi")
    alice.says("Mail Bob")

    of_run, of_chat = heard(channel)

    assert "waits for approval" in of_run and "A call waits for alice" in of_chat
    assert "bob" not in of_run + of_chat and heard(channel) == []


def test_a_notice_outlasts_an_outage_but_not_its_users_access(alice, outsider, channel):
    channel.status = 500
    for title in ("First", "Second"):
        outbox.tell(alice.user, title, "link")
    assert len(heard(channel)) == 1 and Destination.objects.get().failing_since

    channel.status = 200
    Notice.objects.update(due=timezone.now())
    assert len(heard(channel)) == 2 and not Destination.objects.get().failing_since

    outbox.tell(alice.user, "Third", "link")
    Destination.objects.get().users.clear()
    assert heard(channel) == [] and not Notice.objects.exists()
    assert outsider.http.put("/api/notices/", json={"destination": channel.id}).status_code == 400
    page = channel.clerk.get(f"/admin/assistant/destination/{channel.id}/change/")
    assert page.status_code == 200 and "hooktoken" not in page.text


@pytest.mark.parametrize(
    "address",
    [
        "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "workflows://teams.example:443/abc123/signature",
        "mailtos://user:password@mail.example.org?to=desk@example.org",
    ],
)
def test_addresses_are_checked_without_being_used(address):
    services.check_address(address)
    for bad in ("syslog://", "nonsense", f"{address}?template=card.json"):
        with pytest.raises(ValidationError):
            services.check_address(bad)


@pytest.mark.parametrize(
    "live", ["example.org/?q=5551", "WWW.1.example", "&#64;all", "&commat;all"]
)
def test_bare_addresses_and_entities_are_broken_too(live):
    shown = services.inert(f"R&D spent 3.50. {live}")

    assert live not in shown and shown.replace("\u200b", "").endswith(live)
    assert shown.startswith("R&D spent 3.50. ")
