"""Connecting a model in the admin, from the first visit to a passed test."""

import pytest

from assistant.accounts.users import add_user
from assistant.embedded.model import publish
from assistant.models import ConnectedModel
from assistant.providers.presets import PRESETS
from tests.assistant.admin.helpers import browser_of, staff_with, submit
from tests.support.model import PATHS, Script
from tests.support.model_streams import chunk, sse
from tools.models import Budget

MODELS = "/admin/assistant/connectedmodel/"
CALL = Script(calls=[("get_locker_code", ['{"locker": "B7"}'])])

pytestmark = pytest.mark.django_db(transaction=True)  # A test gives its connection back.


@pytest.fixture
def form(model, settings):
    settings.TOOLCRIB_PROVIDER_RETRIES = 0
    return {"base_url": f"{model.url}/v1", "wire": "openai-chat", "model": "n-1", "key": "own-key"}


def findings(client, form, query=""):
    answer = client.post(f"{MODELS}try/?{query}", form).json()
    return [(finding["outcome"], finding["text"]) for finding in answer["findings"]]


def test_with_no_model_an_admin_is_led_to_connect_one_and_then_to_tools(root, form, settings):
    settings.TOOLCRIB_MODELS = []
    member = browser_of(add_user(name="member"))

    assert root.get("/").url == f"{MODELS}add/"
    assert "ask root." in member.get("/").text
    saved = submit(root, f"{MODELS}add/?preset=other", **form, _save="1")

    assert saved.url == "/admin/tools/source/add/"
    assert root.get("/").status_code == 200
    assert member.get("/api/me/").json()["models"] == [{"name": "n-1", "problem": ""}]


def test_an_admin_stays_on_the_page_while_a_local_model_starts(root, settings):
    settings.TOOLCRIB_MODELS = ["local:starting.gguf"]
    settings.TOOLCRIB_HOME.folder("run")
    publish(settings.TOOLCRIB_HOME, "starting.gguf", "It is loading.")

    assert "Connect a model" in root.get("/").text


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"azure", "other"}))
def test_a_preset_needs_only_a_models_name(root, preset):
    submit(root, f"{MODELS}add/?preset={preset}", model="m")

    assert ConnectedModel.objects.get(name="m").base_url == PRESETS[preset].base_url


def test_a_stored_key_is_kept_and_never_shown_or_sent_elsewhere(root, form, model):
    submit(root, f"{MODELS}add/?preset=other", **form)
    row = ConnectedModel.objects.get()
    url, moved = f"{MODELS}{row.pk}/change/", {"base_url": f"{model.url}/moved", "key": ""}

    assert "own-key" not in root.get(url).text + root.get(MODELS).text
    assert submit(root, url, name="renamed").status_code == 302
    assert "Enter the key again" in submit(root, url, **moved).text
    for query in (f"row={row.pk}", f"list&row={row.pk}"):
        assert "Enter the key again" in findings(root, form | moved, query)[0][1]
    assert ConnectedModel.objects.get(name="renamed").key() == "own-key"
    submit(root, url, remove_key=True, **moved)
    assert ConnectedModel.objects.get().key() == ""


@pytest.mark.parametrize("wire", PATHS)
def test_a_test_makes_a_call_and_reads_its_result(root, form, model, wire):
    model.respond = lambda request: Script(f"It is {request.results}.") if request.results else CALL
    url = model.url if wire == "anthropic" else form["base_url"]

    found = findings(root, form | {"wire": wire, "base_url": url})

    assert [outcome for outcome, _ in found] == ["passed"] * 3 + ["warning"]  # It has no price.
    assert "own-key" in str(model.requests[0].headers) and not ConnectedModel.objects.exists()


@pytest.mark.parametrize(
    ("scripts", "told"),
    [
        ([Script(status=401, error="Bad own-key")], "The key was refused"),
        ([Script(status=404, error="No own-key")], "Check the model's name"),
        ([Script(status=308)], "redirects"),
        ([Script(text="I can't.")], "called no tool"),
        ([Script(calls=[("get_locker_code", ["{"])])], "stronger model"),
        ([CALL, Script(text="No idea.")], "may leave results out"),
    ],
)
def test_a_failed_test_says_what_to_change(root, form, model, scripts, told):
    model.will(*scripts)

    outcome, text = findings(root, form)[-1]

    assert outcome == "failed" and told in text and "own-key" not in text


def test_a_test_warns_of_ollamas_small_context(root, form, model):
    model.will(Script(raw=sse(chunk("stop", content="Hi") | {"system_fingerprint": "fp_ollama"})))
    model.loaded = [{"name": "n-1:latest", "context_length": 4096}]

    assert "only 4,096 tokens" in findings(root, form)[1][1]


def test_the_environments_models_are_shown_and_can_be_tested(root, model):
    assert "anthropic:scripted" in root.get(MODELS).text
    assert findings(root, {}, "environment=anthropic:scripted")[0][0] == "passed"
    assert root.post(f"{MODELS}try/?environment=anthropic:other").status_code == 404


def test_the_form_lists_what_an_address_serves(root, form, model):
    model.listed = [{"id": "models/b", "context_window": 8192}, {"id": "a"}, "nonsense"]

    answer = root.post(f"{MODELS}try/?list", form | {"model": ""}).json()

    assert answer["models"] == [
        {"id": "a", "context_tokens": None},
        {"id": "b", "context_tokens": 8192},
    ]
    assert "/v1" in findings(root, form | {"base_url": model.url}, "list")[0][1]


def test_staff_who_may_only_look_can_try_nothing(root, form, model):
    submit(root, f"{MODELS}add/?preset=other", **form)
    clerk, pk = staff_with("view_connectedmodel"), ConnectedModel.objects.get().pk

    assert "n-1" in clerk.get(f"{MODELS}{pk}/change/").text
    for query in ("", f"row={pk}", "environment=anthropic:scripted"):
        assert clerk.post(f"{MODELS}try/?{query}", form).status_code == 403
    assert model.requests == []


def test_the_budgets_page_names_the_models_that_dollars_cannot_count(root):
    Budget.objects.create(user=root.user, cost=5)

    assert "No price is known for openai-chat:scripted" in root.get("/admin/tools/budget/").text
