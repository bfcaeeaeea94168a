"""What writing profiles costs is recorded at the model's prices, and is paid from no budget."""

from decimal import Decimal

import pytest
from django.contrib.auth.models import Group

from assistant.models import ConnectedModel
from assistant.models.connected_model import save_model
from assistant.profiles.status import status_of
from assistant.profiles.tasks import write_due
from selection.models import Profile, ProfileWriting
from tests.support.desk import fillers
from tests.support.model import Script
from tools.models import Budget, Source, Spend, User

A_REQUEST = Decimal("0.20")  # The scripted model reports 100 tokens in and 20 out.


def connect_priced(model, wire="openai-chat"):
    url = model.url if wire == "anthropic" else f"{model.url}/v1"
    prices = {"input_price": Decimal(1000), "output_price": Decimal(5000)}
    about = {"name": "dear", "model": "dear-1", "is_default": True, "context_tokens": 200_000}
    save_model(ConnectedModel(wire=wire, base_url=url, everyone=True, **about, **prices), key="k")


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses", "anthropic"])
def test_every_answered_request_is_paid_for_whether_or_not_it_was_of_use(grant, model, wire):
    connect_priced(model, wire)
    grant(fillers(30))
    assert "$" in status_of(Source.objects.get()).estimate
    model.will_say("I would rather not.")

    write_due()

    assert (Profile.objects.count(), len(model.requests)) == (30, 3)
    assert ProfileWriting.objects.get().cost == 3 * A_REQUEST
    assert "Spent so far: 360 tokens, $0.60." in str(status_of(Source.objects.get()))


def test_profiles_neither_use_up_a_budget_nor_wait_for_one(alice, model):
    connect_priced(model)
    team = Group.objects.create(name="team")
    team.user_set.set(User.objects.all())
    Budget.objects.create(group=team, cost=A_REQUEST)

    write_due()

    assert ProfileWriting.objects.get().cost == A_REQUEST and not Spend.objects.exists()
    model.will(Script(text="Hello."))
    assert alice.says("Hi").ending == "success"
    assert Spend.objects.get(group=team).cost == A_REQUEST  # Now it is used up.

    Profile.objects.all().delete()
    write_due()

    assert Profile.objects.exists() and ProfileWriting.objects.get().cost == 2 * A_REQUEST
    assert Spend.objects.get(group=team).cost == A_REQUEST
