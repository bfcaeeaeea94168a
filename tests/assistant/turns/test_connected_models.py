"""Models that admins connect: each has its own address, key, options, prices and people."""

from decimal import Decimal

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.management import call_command

from assistant.embedded.model import EMBEDDED_DEFAULT, NOT_NEEDED, publish, status_file
from assistant.models import ConnectedModel
from assistant.models.connected_model import save_model
from assistant.providers.available import all_models, models_for
from tools.models import Assistant, Budget, User
from tools.permissions import rights_of

ELSEWHERE = "https://models.invalid/v1"


def connect(url=ELSEWHERE, *, key=None, groups=None, **fields):
    defaults = {"name": "north", "wire": "openai-chat", "model": "n-1", "everyone": not groups}
    row = ConnectedModel(base_url=url, **defaults | fields)
    save_model(row, key=key, groups=groups)
    return row


def models_of(person):
    return [model["name"] for model in person.http.get("/api/me/").json()["models"]]


def test_a_model_is_asked_with_its_own_key_headers_and_options(alice, model):
    prices = {"input_price": Decimal(1000), "output_price": Decimal(5000)}
    own = {"headers": {"X-Team": "blue"}, "options": {"temperature": 0.2}}
    connect(f"{model.url}/v1", key="north-key", **own, **prices)

    heard = alice.says("Hi", model="north")

    [request] = model.requests
    assert request.body.items() >= {"model": "n-1", "temperature": 0.2}.items()
    assert request.headers["Authorization"] == "Bearer north-key"
    assert request.headers["X-Team"] == "blue"
    assert heard.custom("usage")[0]["cost"] == pytest.approx(0.2)  # 100 tokens in, and 20 out.


def test_assistants_and_conversations_follow_a_renamed_model(alice, model):
    row = connect(f"{model.url}/v1")
    Assistant.objects.create(name="helpdesk", model="north", everyone=True)
    conversation = alice.says("Hi", model="north").conversation

    row.name = "south"
    save_model(row)
    alice.says("More", to=conversation)
    alice.says("Hi", assistant="helpdesk")

    assert [request.body["model"] for request in model.requests] == ["n-1"] * 3


def test_the_environments_key_goes_to_no_connected_model(alice, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-key")
    connect(f"{model.url}/v1")

    assert alice.says("Hi", model="north").text == "Done."
    assert "Authorization" not in model.requests[0].headers


def test_a_header_can_carry_the_key_instead(db):
    connect(key="north-key", headers={"api-key": "{key}"}, is_default=True)

    assert all_models()[0].headers == {"api-key": "north-key"}


def test_a_model_is_kept_to_its_groups_even_once_they_are_gone(alice, outsider, model):
    desk = Group.objects.get(name="desk")
    connect(f"{model.url}/v1", groups=[desk], is_default=True)
    conversation = alice.says("Hi").conversation

    assert models_of(alice)[0] == "north" and "north" not in models_of(outsider)
    assert outsider.says("Hi", model="north").status == 400
    desk.delete()
    assert "north" not in models_of(alice) + models_of(outsider)
    alice.says("Hi", to=conversation)
    assert [request.body["model"] for request in model.requests] == ["n-1", "scripted"]


def test_someone_without_any_model_is_told_so(alice, settings):
    settings.TOOLCRIB_MODELS = []

    assert models_of(alice) == [] and "No model" in alice.says("Hi").events[-1]["message"]


def test_the_default_is_an_admins_then_the_environments_and_last_the_embedded_one(db, settings):
    def order(*environment):
        settings.TOOLCRIB_MODELS = list(environment)
        return [model.name for model in all_models()]

    connect(name="first", is_default=True)
    connect(name="second", is_default=True)
    connect(name="off", enabled=False)

    assert order("anthropic:a") == ["second", "anthropic:a", "first"]
    assert order(EMBEDDED_DEFAULT) == ["second", "first", EMBEDDED_DEFAULT]
    home, name = settings.TOOLCRIB_HOME, EMBEDDED_DEFAULT.removeprefix("local:")
    home.folder("run")
    publish(home, name, NOT_NEEDED)
    assert order(EMBEDDED_DEFAULT) == ["second", "first"]
    status_file(home, name).unlink()


def test_models_take_no_query_until_one_changes(db, django_assert_num_queries):
    row = connect(key="k")
    models_for(rights := rights_of(User.objects.create(username="kim")))

    with django_assert_num_queries(0):
        assert models_for(rights)[-1].id == "n-1"
    ConnectedModel.objects.filter(pk=row.pk).update(model="n-2")
    assert all_models()[-1].id == "n-2"


def test_a_key_goes_only_to_the_address_that_it_was_entered_for(db):
    row = connect(key="north-key", is_default=True)
    row.base_url = "https://other.invalid/v1"

    with pytest.raises(ValidationError, match="Enter the key again"):
        save_model(row)
    row.save()  # As any other code might.
    assert "another address" in all_models()[0].problem and not all_models()[0].headers


def test_keys_are_rotated_with_the_other_secrets(db, settings):
    old = settings.ENCRYPTION_KEY_FILE.read_text().split()
    connect(key="north-key", is_default=True)

    settings.TOOLCRIB_ENCRYPTION_KEYS = ["n" * 64, *old]
    call_command("rotate_keys")
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["n" * 64]

    assert all_models()[0].key == "north-key"
    assert "north-key" not in str(ConnectedModel.objects.values().get())


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"url": "localhost:11434"}, "such as https"),
        ({"url": "https://<resource>.openai.azure.com"}, "such as https"),
        ({"url": "https://me:pw@models.invalid"}, "password out"),
        ({"url": f"{ELSEWHERE}/chat/completions"}, "Leave out /chat/completions"),
        ({"wire": "anthropic"}, "Leave out /v1"),
        ({"wire": "grpc"}, "not a valid choice"),
        ({"name": "anthropic:scripted"}, "TOOLCRIB_MODELS"),
        ({"key": "two\nlines"}, "one line"),
        ({"headers": {"X-Team": "a\r\nb"}}, "one line"),
        ({"headers": {"X-Team": 7}}, "in quotes"),
        ({"headers": []}, "names and values"),
        ({"options": {"tools": []}}, "sets these itself"),
        ({"options": {"temperature": float("nan")}}, "JSON"),
        ({"context_tokens": 100}, "2048"),
        ({"input_price": 1}, "both"),
    ],
)
def test_a_model_that_could_not_work_or_would_leak_is_not_saved(db, fields, told):
    with pytest.raises(ValidationError, match=told):
        connect(**fields)

    assert not ConnectedModel.objects.exists()


def test_a_budget_in_dollars_refuses_a_hosted_model_without_a_price(alice, model):
    connect()
    Budget.objects.create(user=alice.user, cost=5)

    refused = alice.says("Hi", model="north")

    assert refused.status == 429 and "north has no known price" in refused.detail
    assert alice.says("Hi").text == "Done."  # This one runs on this machine.
