"""Each round is charged to the person and their groups as they are then."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from assistant.accounts.users import add_user
from assistant.deletion import delete_past_retention
from tests.assistant.admin.helpers import browser_of
from tests.support.chat import eventually
from tests.support.model import Script
from tools.budgets import spent_against
from tools.models import Budget, Call, Spend, Tool


def test_a_turn_stops_before_the_round_that_its_budget_does_not_cover(alice, model, settings):
    settings.TOOLCRIB_MONTHLY_TOKENS = 1
    for _ in range(5):
        model.will_call("find_invoices", client="Acme")

    turn = alice.says("Keep looking")

    assert len(model.requests) == 1 and "monthly budget" in turn.events[-1]["message"]
    assert turn.states == ["running", "done"]


def test_each_round_is_charged_once(alice, model):
    Tool.objects.update(price_per_call=Decimal("0.25"))
    model.will_call("find_invoices", client="Acme")
    model.will_call("find_invoices", client="Birch")

    (usage,) = alice.says("Both").custom("usage")

    charged = (usage["input_tokens"] + usage["output_tokens"], Decimal("0.5"))
    assert list(Spend.objects.values_list("tokens", "cost")) == [charged, charged]
    assert usage["cost"] == 0.5


def test_a_reply_whose_conversation_is_deleted_is_still_charged(alice, model):
    model.will(Script(text="Well, let me see", ending="stall"))

    with alice.starts("Think") as turn:
        turn.listen(until=lambda heard: heard.text)
        alice.http.delete(f"/api/conversations/{turn.conversation}/").raise_for_status()
        turn.listen()

    assert eventually(lambda: Spend.objects.filter(user=alice.user, tokens__gt=0).exists())


@pytest.mark.parametrize("leave", ["move", "delete"])
def test_a_groups_spend_stays_when_a_member_goes(alice, leave):
    desk = Budget.objects.create(group=Group.objects.get(name="desk"), tokens=10**6)
    other = Budget.objects.create(group=Group.objects.create(name="other"), tokens=10**6)
    alice.says("Hello")
    before = spent_against(desk)

    alice.user.groups.set([other.group]) if leave == "move" else alice.user.delete()

    assert spent_against(desk) == before and before[0] > 0 and spent_against(other) == (0, 0)


def test_a_write_can_be_declined_but_not_approved_past_the_budget(alice, model, backend, settings):
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    (approval,) = alice.says("Mail").approvals
    settings.TOOLCRIB_MONTHLY_TOKENS = 1

    assert alice.approves(approval).status == 429
    assert alice.declines(approval).states == ["declined"]
    assert len(model.requests) == 1 and backend.hits == []


def test_no_file_is_read_for_a_user_past_their_budget(alice, settings):
    alice.says("Hello")
    settings.TOOLCRIB_MONTHLY_TOKENS = 1

    assert alice.says("Read it", files=[("a.pdf", b"%PDF-1.7 damaged")]).status == 429


def test_an_admins_tries_are_charged_once(alice):
    Tool.objects.update(price_per_call=Decimal("0.25"))
    root = browser_of(add_user(name="root", groups=["desk"], admin=True))
    read, write = (f"/admin/tools/tool/{tool.pk}/try/" for tool in Tool.objects.all())

    root.post(read, {"as_json": '{"client": "Acme"}'})
    asked = root.post(write, {"as_json": '{"to": "kim", "body": "Hi"}'})
    for _ in range(2):
        root.post(asked.url, {"approve": "1"})

    assert list(Spend.objects.values_list("cost", flat=True)) == [Decimal("0.5")] * 2


def test_an_admins_tries_are_refused_past_a_budget(alice, backend):
    Tool.objects.update(price_per_call=1)
    root = browser_of(add_user(name="root", groups=["desk"], admin=True))
    Budget.objects.create(user=root.user, cost=1)
    read, write = (f"/admin/tools/tool/{tool.pk}/try/" for tool in Tool.objects.all())
    asked = root.post(write, {"as_json": '{"to": "kim", "body": "Hi"}'})
    root.post(read, {"as_json": '{"client": "Acme"}'})

    again = root.post(read, {"as_json": '{"client": "Birch"}'}, follow=True)
    approved = root.post(asked.url, {"approve": "1"}, follow=True)

    assert "is used up" in again.text and "Birch" in again.text and "is used up" in approved.text
    assert len(backend.hits) == 1 and approved.context["call"].state == "waiting"
    assert root.post(asked.url, {"decline": "1"}, follow=True).context["call"].state == "declined"


def test_the_retention_period_holds_for_an_admins_tries(alice, settings):
    settings.TOOLCRIB_RETENTION_DAYS = 1
    root = browser_of(add_user(name="root", groups=["desk"], admin=True))
    read = f"/admin/tools/tool/{Tool.objects.first().pk}/try/"
    old = root.post(read, {"as_json": '{"client": "Acme"}'})
    Call.objects.update(created=timezone.now() - timedelta(days=2))
    root.post(read, {"as_json": '{"client": "Birch"}'})

    delete_past_retention()

    kept = str(list(Call.objects.values()))
    assert "Acme" not in kept and "receipt-1" not in kept and "Birch" in kept
    assert "no longer kept" in root.get(old.url).text
