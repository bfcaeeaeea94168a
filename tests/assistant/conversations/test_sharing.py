"""Sharing a snapshot: who reads it, what it holds, and when it goes."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from assistant.models import Attachment, Message, Share, Turn
from assistant.sharing import shares
from tools.models import Call, User


def share(person, conversation, **fields):
    return person.http.post(f"/api/conversations/{conversation}/shares/", json=fields)


def address_of(response):
    return f"/api/shares/{response.raise_for_status().json()['id']}/"


@pytest.fixture
def conversation(alice, model):
    model.will_call("find_invoices", client="in-arguments")
    model.will_say("Two are open.")
    turn = alice.says("Open invoices?", files=[("in-name.txt", b"in-file")])
    effect = {"target": "never", "values": [], "can_undo": False}
    Call.objects.update(result="in-result", reason="never", effect=effect)
    Message.objects.update(reasoning="never")
    Turn.objects.update(error="never", notices=["never"])
    return turn.conversation


def test_by_default_it_has_only_the_words_and_the_calls_names(alice, outsider, conversation):
    address = address_of(share(alice, conversation))

    seen = outsider.http.get(address)

    question, calling, answer = seen.json()["messages"]
    assert (question["text"], question["attachments_left_out"]) == ("Open invoices?", 1)
    assert [call["name"] for call in calling["calls"]] == ["find_invoices"]
    assert answer["text"] == "Two are open." and seen.json()["owner"] == "alice"
    assert "in-" not in seen.text and "never" not in seen.text
    file = Attachment.objects.get().pk
    assert outsider.http.get(f"{address}attachments/{file}/").status_code == 404


def test_with_results_it_has_what_was_previewed_and_nothing_later(alice, outsider, conversation):
    path = f"/api/conversations/{conversation}/"
    preview = alice.http.get(f"{path}shares/preview/?with_results=true").json()
    asked = {"with_results": True, "digest": preview["digest"]}
    address = address_of(share(alice, conversation, **asked))
    alice.says("Later", to=conversation, files=[("later.txt", b"later")])
    alice.http.patch(path, json={"title": "Later"})

    seen = outsider.http.get(address)

    assert seen.json()["messages"] == preview["messages"] and "Later" not in seen.text
    assert "in-arguments" in seen.text and "in-result" in seen.text and "never" not in seen.text
    shown, later = Attachment.objects.order_by("message").values_list("pk", flat=True)
    assert outsider.http.get(f"{address}attachments/{shown}/").content == b"in-file"
    assert outsider.http.get(f"{address}attachments/{later}/").status_code == 404
    assert outsider.http.get(f"/api/attachments/{shown}/").status_code == 404
    assert share(alice, conversation, **asked).status_code == 409


def test_groups_limit_it_even_once_they_are_deleted(alice, outsider, conversation):
    group = Group.objects.create(name="finance")
    address = address_of(share(alice, conversation, groups=["finance"]))
    assert outsider.http.get(address).status_code == 404

    outsider.user.groups.add(group)
    assert outsider.http.get(address).is_success

    group.delete()
    assert outsider.http.get(address).status_code == 404 and alice.http.get(address).is_success


def test_sharing_does_not_tell_which_groups_exist(alice, outsider, conversation):
    Group.objects.create(name="finance")

    real, unknown = (share(alice, conversation, groups=[name]) for name in ("finance", "fnance"))

    assert real.status_code == unknown.status_code == 201
    listed = alice.http.get(f"/api/conversations/{conversation}/shares/").json()["results"]
    assert [one["groups"] for one in listed] == [["fnance"], ["finance"]]
    assert outsider.http.get(address_of(unknown)).status_code == 404


def test_a_mistake_in_the_groups_shares_nothing(alice, conversation):
    for fields in ({"groups": []}, {"groups": None}, {"group": "desk"}):
        assert share(alice, conversation, **fields).status_code == 400
    assert not Share.objects.exists()


def test_only_its_owner_shares_lists_and_revokes(alice, outsider, conversation):
    address = address_of(share(alice, conversation, with_results=True))
    file = f"{address}attachments/{Attachment.objects.get().pk}/"
    path = f"/api/conversations/{conversation}/"

    refused = [outsider.http.get(path + more) for more in ("", "shares/", "shares/preview/")]
    refused += [share(outsider, conversation), outsider.http.delete(address)]

    assert {response.status_code for response in refused} == {404}
    assert len(alice.http.get(f"{path}shares/").json()["results"]) == 1
    assert alice.http.delete(address).status_code == 204
    assert outsider.http.get(address).status_code == outsider.http.get(file).status_code == 404


def test_it_goes_with_its_owners_access_and_with_its_conversation(alice, outsider, conversation):
    address = address_of(share(alice, conversation, with_results=True))
    owner = User.objects.filter(pk=alice.user.pk)

    for lost in ({"is_active": False}, {"access_until": timezone.now() - timedelta(hours=1)}):
        owner.update(**lost)
        assert outsider.http.get(address).status_code == 404
        owner.update(is_active=True, access_until=None)
        assert outsider.http.get(address).is_success

    alice.http.delete(f"/api/conversations/{conversation}/").raise_for_status()
    assert not Share.objects.exists()


def test_a_repeat_gives_the_same_link_and_links_are_limited(alice, conversation, monkeypatch):
    monkeypatch.setattr(shares, "MOST_PER_CONVERSATION", 2)

    for fields in ({}, {"groups": ["desk"]}):
        assert len({address_of(share(alice, conversation, **fields)) for _ in range(2)}) == 1

    assert share(alice, conversation, with_results=True).status_code == 409
    assert Share.objects.count() == 2
