"""What the inbox tells each person, and the settings of the approvers' webhook."""

import json
import runpy
from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from assistant.accounts.users import add_user
from assistant.site.settings import options as webhook_settings
from tests.support.fixtures import person
from tests.support.model import Script
from tools.calls.inbox import count_to_decide, statuses_of, waiting_for
from tools.models import Call, Rule, Tool

MAIL = {"to": "kim@example.org", "body": "Confidential"}


@pytest.fixture
def manager(site, alice):
    manager = person(site, "manager", "managers")
    alice.user.groups.add(managers := Group.objects.get(name="managers"))
    Rule.objects.create(name="four-eyes", tools=["send_mail"], everyone=True, approvers=managers)
    with manager.http:
        yield manager


def get(person, path="", **query):
    return person.http.get(f"/api/approvals/{path}", params=query).raise_for_status().json()


def confirmed(alice, model, count=1):
    model.will(Script(calls=[("send_mail", [json.dumps(MAIL)])] * count))
    asked = alice.says("Mail")
    alice.hears("POST", "/api/approvals/", json={"ids": asked.approvals, "approve": True})
    return asked


def test_a_confirmed_call_counts_for_its_approver_alone(
    alice, manager, outsider, model, django_assert_num_queries
):
    asked = confirmed(alice, model)

    watched = [get(p, "summary/", conversation=asked.conversation) for p in (alice, manager)]

    assert [(one["count"], len(one["open"])) for one in watched] == [(0, 1), (1, 0)]
    with django_assert_num_queries(1):
        assert count_to_decide(outsider.user) == 0


def test_an_approvers_inbox_takes_the_same_queries_for_any_number_of_askers(
    alice, manager, model, django_assert_num_queries
):
    confirmed(alice, model)
    call = Call.objects.get()
    for n in range(5):
        call.pk, call.user = uuid4(), add_user(name=f"asker{n}", groups=["desk"] if n else [])
        call.save()
    waiting_for(manager.user)  # Loads the registry.

    with django_assert_num_queries(5):
        prospects = statuses_of(waiting_for(manager.user))

    assert [(one.approvers, one.problem) for one in prospects.values()] == [(["managers"], "")] * 5


def test_a_call_says_why_nobody_can_approve_it(alice, manager, model):
    confirmed(alice, model)
    assert get(alice)["results"][0]["problem"] == ""

    manager.user.groups.clear()
    assert "nobody else is in managers" in get(alice)["results"][0]["problem"]

    Rule.objects.all().delete()
    [listed] = get(alice)["results"]
    assert (listed["problem"], listed["approvers"]) == ("", [])

    Tool.objects.update(description="Another tool.")
    assert "can no longer run" in get(alice)["results"][0]["problem"]


def test_a_link_says_what_became_of_the_call(alice, manager, outsider, model):
    first, second = confirmed(alice, model, 2).approvals
    manager.approves(first)
    Call.objects.filter(pk=second).update(created=timezone.now() - timedelta(days=30))

    own, seen = get(alice, f"{first}/"), get(manager, f"{first}/")

    assert (own["state"], own["approver"]) == ("done", "manager") and "receipt" in own["result"]
    assert (seen["result"], seen["conversation"]) == ("", None)
    assert "Confidential" in seen["arguments_text"]
    assert seen["description"] == "Send an e-mail."
    assert "expired" in get(alice, f"{second}/")["result"]
    assert outsider.http.get(f"/api/approvals/{first}/").status_code == 404


@pytest.mark.parametrize("end", ["withdrawn", "moved on", "expired", "decided by another"])
def test_an_approver_reads_no_arguments_of_a_call_that_ended_without_them(
    site, alice, manager, model, end
):
    asked = confirmed(alice, model)
    [id] = asked.approvals
    assert "Confidential" in get(manager, f"{id}/")["arguments_text"]
    {
        "withdrawn": lambda: alice.declines(id),
        "moved on": lambda: alice.says("Never mind", to=asked.conversation),
        "expired": lambda: Call.objects.update(created=timezone.now() - timedelta(days=30)),
        "decided by another": lambda: person(site, "other", "managers").approves(id),
    }[end]()

    seen = get(manager, f"{id}/")

    assert seen["state"] != "waiting" and "Confidential" not in str(seen)
    assert "Confidential" in get(alice, f"{id}/")["arguments_text"]


def test_signing_in_returns_to_the_linked_call(client, django_user_model):
    django_user_model.objects.create_user("kim", password="a long password")
    link = f"/approvals/?call={uuid4()}"

    form = client.get(link).url

    assert client.post(form, {"login": "kim", "password": "a long password"}).url == link


def test_an_approver_reads_only_the_files_that_a_waiting_call_would_send(alice, manager, model):
    Tool.objects.filter(name="send_mail").update(
        binding={"path": "/send_mail", "body": "application/json", "base64_files": ["body"]}
    )
    model.will_call("send_mail", to="kim@example.org", body="file_1")
    asked = alice.says("Send it", files=[("sent.txt", b"Sent"), ("kept.txt", b"Kept")])
    sent, kept = alice.reads(asked.conversation)["messages"][0]["attachments"]

    def reads(file):
        return manager.http.get(f"/api/attachments/{file['id']}/").status_code

    assert reads(sent) == 404
    alice.approves(asked.approvals[0])
    assert (reads(sent), reads(kept)) == (200, 404)
    manager.declines(asked.approvals[0])
    assert reads(sent) == 404


def test_the_list_is_paged_by_size_and_a_bulk_edit_is_refused(alice, model, backend, monkeypatch):
    monkeypatch.setattr("assistant.api.approvals.PAGE_CHARACTERS", 100)
    model.will(Script(calls=[("send_mail", [json.dumps(MAIL)])] * 3))
    ids = alice.says("Mail").approvals

    first, rest = get(alice), get(alice, offset=2)
    edit = {"ids": ids, "approve": True, "arguments": MAIL}

    assert (first["count"], len(first["results"])) == (3, 2)
    assert [call["id"] for call in first["results"] + rest["results"]] == ids
    assert alice.hears("POST", "/api/approvals/", json=edit).status == 400 and backend.hits == []


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "not base64, é"])
def test_a_webhook_without_a_usable_secret_is_refused(monkeypatch, secret):
    monkeypatch.setenv("TOOLCRIB_APPROVAL_WEBHOOK_URL", "https://hooks.example.org/")
    monkeypatch.setenv("TOOLCRIB_APPROVAL_WEBHOOK_SECRET", secret)

    with pytest.raises(ImproperlyConfigured, match="TOOLCRIB_APPROVAL_WEBHOOK_SECRET"):
        runpy.run_path(webhook_settings.__file__)
