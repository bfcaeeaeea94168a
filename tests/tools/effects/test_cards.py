"""A waiting write says what it will do, is asked again if that changes, and can be undone."""

import base64

import pytest
from django.contrib.auth.models import Group

from tests.support.fixtures import person
from tests.support.shop import PLANTED
from tools.effects import records
from tools.models import Call, Rule, Source, StoredItem, Tool

HAND_OVER = ("edit_order", {"order": 7, "status": "packed", "packers": ["ida"]})


def value_at(effect, pointer):
    return next(value for value in effect["values"] if value["pointer"] == pointer)


def test_a_card_names_the_record_and_what_it_loses_and_the_model_never_sees_that(shop, model):
    shop.orders[7]["history"] = "x" * 20_000
    [id] = shop.asks("Hand it over", [HAND_OVER]).approvals

    effect = shop.effect(id)

    assert (effect["target"], effect["key"]) == ("Order of 7 lamps", "order")
    assert effect["before"] == {"status": "new", "packers": ["noor"]}
    assert Call.objects.get(channel="look_up").state == "done" and not StoredItem.objects.exists()
    shop.person.declines(id)
    assert "lamps" not in str(model.requests[-1].body)


def test_a_write_below_a_record_names_it_and_overwrites_nothing(shop):
    [id] = shop.asks("Note it", [("note", {"order": 7, "status": "seen"})]).approvals

    effect = shop.effect(id)

    assert effect["target_is_parent"] and (effect["before"], effect["can_undo"]) == ({}, False)


def test_an_id_is_named_from_its_own_store_only(shop):
    reads = [("list_tags", {"store": "south"})]
    [id] = shop.asks("Tag it", reads, [("tag", {"order": 7, "tags": [1, 2]})]).approvals

    effect = shop.effect(id)

    assert [value_at(effect, f"/tags/{n}")["name"] for n in (0, 1)] == ["fragile", None]


@pytest.mark.parametrize(
    "change",
    [
        lambda read: read.update(price_per_call=1),
        lambda read: read.update(read_only=False),
        lambda read: read.update(calls_per_minute=9),
        lambda read: read.get().groups.clear(),
        lambda read: Source.objects.update(look_ups=False),
        lambda read: Rule.objects.create(
            name="two", tools=["get_order"], everyone=True, approvers=Group.objects.get()
        ),
    ],
    ids=["priced", "gated", "rate-limited", "not granted", "turned off", "needs approvers"],
)
def test_no_look_up_is_made_that_the_user_could_not_make_freely(shop, backend, change):
    change(Tool.objects.filter(name="get_order"))
    [id] = shop.asks("Hand it over", [HAND_OVER]).approvals

    assert shop.effect(id)["target"] is None and backend.hits == [] and Call.objects.count() == 1


def test_an_admin_can_name_the_read(shop, backend):
    binding = {"method": "GET", "path": "/stores/north/orders/7"}
    Tool.objects.filter(name="find_invoices").update(binding=binding)
    look_up = {"tool": "find_invoices", "arguments": {"client": "Acme"}}
    Tool.objects.filter(name="send_mail").update(look_up=look_up)
    shop.model.will_call("send_mail", to="kim", body="Hi")

    assert shop.effect(*shop.person.says("Mail").approvals)["target"] == "Order of 7 lamps"


@pytest.mark.parametrize(
    ("to", "origin"),
    [
        ("ida@example.org", "user"),
        ("da@example.org", "model"),
        ("noor", "field"),
        (PLANTED, "text"),
        (f"Refunds <{PLANTED}>", "text"),
    ],
)
def test_a_value_says_where_it_came_from(shop, to, origin):
    reads = [("get_order", {"order": 7}), ("get_order", {"order": 8})]
    turn = shop.asks("Write to Ida@example.org.", reads, [("send_letter", {"to": to})])

    value = value_at(shop.effect(*turn.approvals), "/to")

    assert value["origin"] == origin and ("Please write" in value.get("passage", "")) == (
        origin == "text"
    )


def test_an_approver_gets_the_edited_reason_and_no_passage(site, shop):
    manager = person(site, "manager", "managers")
    managers = Group.objects.get(name="managers")
    Rule.objects.create(name="two", tools=["send_letter"], everyone=True, approvers=managers)
    replies = [("get_order", {"order": 8})], [("send_letter", {"to": PLANTED})]
    [id] = shop.asks("Deal with it", *replies, said="Private.\n\nAs they ask.").approvals
    shop.effect(id)
    assert Call.objects.get(pk=id).reason == "As they ask."

    shop.person.approves(id, reason="A refund.")

    shown = manager.http.get(f"/api/approvals/{id}/")
    assert shown.json()["reason"] == "A refund." and "Please write" not in shown.text
    assert value_at(shown.json()["effect"], "/to")["origin"] == "text"


def test_encoded_text_is_readable(shop):
    scan = base64.b64encode(b"Ship by air.\n").decode()
    [id] = shop.asks("Scan", [("edit_order", {"order": 7, "scan": scan})]).approvals

    assert value_at(shop.effect(id), "/scan")["decoded"] == "Ship by air.\n"


def test_a_write_is_asked_again_if_what_it_overwrites_has_changed(shop):
    [id] = shop.asks("Hand it over", [HAND_OVER]).approvals
    shop.effect(id)
    shop.orders[7]["packers"] = [{"login": "sam"}]

    again = shop.approves([id])

    assert again.approvals == [id] and shop.writes == []
    assert shop.effect(id)["before"]["packers"] == ["sam"]
    assert shop.approves([id]).text == "Done." and len(shop.writes) == 1


def test_a_batch_is_undone_in_reverse_and_only_once(shop, outsider, model):
    edits = [HAND_OVER, ("edit_order", {"order": 7, "status": "sent"})]
    asked = shop.asks("Pack and send", edits)
    ids = asked.approvals
    shop.effect(ids[-1])
    assert shop.approves(ids).text == "Done."

    first, again = (shop.person.http.post("/api/undo/", json={"ids": ids}).json() for _ in "12")
    shop.person.says("Thanks", to=asked.conversation)
    requests = len(model.requests)
    shop.approves(first["ids"])

    assert first == again and len(model.requests) == requests
    assert shop.writes[2:] == [
        (7, {"status": "packed"}),
        (7, {"status": "new", "packers": ["noor"]}),
    ]
    assert outsider.http.post("/api/undo/", json={"ids": ids}).status_code == 404


def test_a_write_whose_earlier_values_were_not_all_seen_has_no_undo(shop):
    [id] = shop.asks("Scan", [("edit_order", {"order": 7, "status": "x", "scan": "y"})]).approvals
    shop.effect(id)
    shop.approves([id])

    assert shop.person.http.post("/api/undo/", json={"ids": [id]}).status_code == 409


def test_a_withdrawn_batch_is_brought_back_without_the_model(shop, model):
    asked = shop.asks("Pack", [("edit_order", {"order": n, "status": "packed"}) for n in (3, 2)])
    shop.person.says("What time is it?", to=asked.conversation)

    ids = shop.person.http.post("/api/bring-back/", json={"ids": asked.approvals}).json()["ids"]

    assert shop.writes == [] and shop.approves(ids).ending == "success"
    assert (
        shop.person.http.post("/api/bring-back/", json={"ids": asked.approvals}).json()["ids"]
        == ids
    )
    assert [number for number, _ in shop.writes] == [3, 2] and len(model.requests) == 2
    shop.person.says("And now?", to=asked.conversation)
    assert "without you" in str(model.requests[-1].body["messages"][-1])


def test_a_write_that_was_approved_before_its_look_up_can_still_be_undone(shop):
    [id] = shop.asks("Hand it over", [HAND_OVER]).approvals
    shop.effect(id)
    Call.objects.update(effect=None)

    [*_, done] = shop.approves([id]).custom("call")

    assert done["can_undo"] and done["effect"]["before"] == {"status": "new", "packers": ["noor"]}


def test_a_call_that_a_rule_now_forbids_says_so_before_it_is_approved(shop):
    [id] = shop.asks("Hand it over", [HAND_OVER]).approvals
    limits = {"store": {"const": "south"}}
    Rule.objects.create(name="south", tools=["edit_order"], everyone=True, arguments=limits)

    assert "rule south" in shop.person.http.get(f"/api/approvals/{id}/").json()["problem"]


@pytest.mark.parametrize(
    ("record", "argument", "given", "expected"),
    [
        ({"labels": [{"id": 4, "name": "a"}]}, "labels", [1], [4]),
        ({"labels": [{"id": 4, "name": "a"}]}, "labels", ["b"], ["a"]),
        ({"labels": [{"id": 4, "name": "a"}]}, "label_ids", [1], [4]),
        ({"data": {"notes": "a", "gid": "1"}}, "data", {"notes": "b"}, {"notes": "a"}),
        (
            {"id": 1, "to": [{"at": "a", "cc": True}]},
            "to",
            [{"at": "b"}],
            [{"at": "a", "cc": True}],
        ),
        ({"teams": [{"id": 4, "name": "Site Ops", "slug": "site-ops"}]}, "teams", ["b"], None),
        ({"milestone": {"id": 77, "number": 2}}, "milestone", 3, None),
        ({"owner": {"id": "u1", "name": "Noor"}}, "owner", "u2", None),
        ({"due": 20270102}, "due", "2027-01-03", None),
    ],
)
def test_an_earlier_value_is_given_in_the_arguments_form_or_not_at_all(
    record, argument, given, expected
):
    if expected is None:
        with pytest.raises(records.Unsure):
            records.present_value(record, argument, given, {})
    else:
        assert records.present_value(record, argument, given, {}) == expected
