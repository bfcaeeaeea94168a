"""What /v1 offers and refuses, and what happens to retries and to clients that hang up."""

import json
import os
import re
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection
from unittest import mock

import httpx
import openai
import pytest
import redis
from django.contrib.auth.models import Group
from django.utils import timezone

from assistant import deletion
from assistant.api.limits import open_streams
from assistant.models import Conversation, SystemPrompt, Turn
from assistant.turns.runner import runner
from tests import ROOT
from tests.assistant.admin.helpers import browser_of
from tests.assistant.completions.helpers import (
    MODEL,
    approval_in,
    ask,
    conversations_of,
    history,
)
from tests.support.chat import eventually
from tests.support.model import Script
from tools.importing.python_tools import register_python_tools
from tools.models import Assistant, Budget, Note, User

RETRY = {"X-Stainless-Retry-Count": "1"}
TITLE = "### Task:\nName this chat.\n<chat_history>\nUSER: Mail Kim\n</chat_history>"


def test_an_assistant_is_a_model_and_the_clients_prompt_follows_the_admins(sdk, alice, model):
    SystemPrompt.objects.create(text="Site's words.")
    Assistant.objects.create(
        name="billing", prompt="Billing's words.", tools=["find_invoices"], everyone=True
    )
    Assistant.objects.create(name="private")

    ask(sdk, messages=[{"role": "system", "content": "Be brief."}, *history("Hi")], model="billing")
    later = [{"role": "developer", "content": "Be long."}, *history("Hi", "Done.", "More")]
    ask(sdk, messages=later, model="billing")

    assert [one.id for one in sdk.models.list()][:2] == ["billing", MODEL]
    assert sdk.models.retrieve(MODEL).id == MODEL
    [first], [second] = (request.texts("system") for request in model.requests)
    assert first.startswith("Site's words.\n\nBilling's words.") and first.count("Be brief.") == 1
    assert second == first.replace("Be brief.", "Be long.") and len(conversations_of(alice)) == 1
    assert "send_mail" not in model.requests[0].tool_names


def test_a_clients_tools_are_never_offered_and_none_turns_off_ours(sdk, model, backend):
    tools = [{"type": "function", "function": {"name": "open_door"}}]
    ask(sdk, "Hi", tools=tools, tool_choice="auto")
    model.will_call("find_invoices", client="Acme")
    ask(sdk, "Invoices", tools=tools, tool_choice="none")

    assert "open_door" not in model.requests[0].prompt and model.requests[0].tool_names
    assert model.requests[1].tool_names == [] and backend.ran == []


def test_a_response_format_is_asked_of_the_model(sdk, model):
    schema = {"name": "total", "schema": {"required": ["total"]}}

    ask(sdk, "Hi", response_format={"type": "json_schema", "json_schema": schema})

    assert '{"required":["total"]}' in model.requests[0].texts("system")[0]


def with_part(**part):
    return {"messages": history([part])}


def test_a_bad_request_is_refused_in_openais_shape_and_stores_nothing(sdk, alice, model):
    refusals = [
        ({"tool_choice": "required"}, "never calls a client's"),
        ({"tool_choice": {"type": "function", "function": {"name": "x"}}}, "never calls"),
        ({"function_call": {"name": "x"}}, "Leave out `function_call`"),
        ({"n": 2}, "one answer"),
        ({"response_format": {"type": "xml"}}, "response_format"),
        ({"model": "nobody"}, "named 'nobody'"),
        ({"model": 7}, "Name a model"),
        ({"messages": []}, "Send a list"),
        ({"messages": [{"role": ["user"]}]}, "messages[0] has no known"),
        ({"messages": history(" ")}, "is empty"),
        ({"messages": history("x" * 200_001)}, "200,000 characters"),
        ({"messages": history("Hi", "x" * 4_000_001, "More")}, "4,000,000 characters"),
        (with_part(type="image_url", image_url={"url": f"{model.url}/a.png"}), "fetches no"),
        (with_part(type="image_url", image_url={"url": "data:image/png;base64,é"}), "base64"),
        (with_part(type="file", file={"file_id": "file-1"}), "file_id"),
    ]

    for fields, words in refusals:
        with pytest.raises(openai.APIStatusError) as refused:
            ask(sdk, "Hi", **fields)
        assert refused.value.status_code == (404 if "nobody" in words else 400)
        assert words in refused.value.body["message"] and refused.value.param in fields

    assert not Turn.objects.exists() and conversations_of(alice) == []


def test_refusals_from_outside_the_view_have_that_shape_too(site, sdk, alice, settings):
    settings.TOOLCRIB_MAX_REQUEST_MB = 2
    token = {"Authorization": f"Bearer {sdk.api_key}"}
    with httpx.Client(base_url=f"{site}/v1", headers=token, trust_env=False) as http:
        answers = [
            http.post("chat/completions", content=b"{"),
            http.post("chat/completions"),
            http.get("models", headers={"Authorization": ""}),
            alice.http.get("/v1/models"),
            http.post("embeddings"),
            http.get("chat/completions"),
            http.post("chat/completions", json=[[]] * 600_000),
            http.post("chat/completions", content=b" " * (2**21 + 1)),
        ]

    assert [answer.status_code for answer in answers] == [400, 400, 401, 401, 404, 405, 413, 413]
    assert all(answer.json()["error"]["message"] for answer in answers)


def test_a_page_elsewhere_can_call_it_with_a_token_and_never_with_a_cookie(sdk, alice):
    wish = {"Access-Control-Request-Headers": "authorization,content-type", "Authorization": ""}

    preflight = alice.http.options("/v1/chat/completions", headers=wish)
    answer = sdk.chat.completions.with_raw_response.create(model=MODEL, messages=history("Hi"))

    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,content-type"
    assert {one.headers["Access-Control-Allow-Origin"] for one in (preflight, answer)} == {"*"}
    assert browser_of(alice.user).get("/v1/models").status_code == 401


def test_a_paused_token_and_a_spent_budget_explain_themselves(sdk, alice):
    Budget.objects.create(user=alice.user, tokens=1)
    ask(sdk, "Hi")
    with pytest.raises(openai.RateLimitError, match="budget"):
        ask(sdk, "More")

    User.objects.update(access_until=timezone.now())

    with pytest.raises(openai.AuthenticationError) as refused:
        ask(sdk, "More")
    assert "paused" in refused.value.body["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_turn_is_an_error_that_the_sdk_does_not_retry(sdk, model, stream):
    model.will(Script(status=400, error="No such deployment."))

    with pytest.raises(openai.APIError, match="No such deployment"):
        ask(sdk.with_options(max_retries=2), "Hi", stream=stream)

    assert Turn.objects.count() == 1


def test_usage_reasoning_and_a_cut_off_answer_are_reported(sdk, model):
    model.will_call("find_invoices", client="Acme")
    model.will(Script(reasoning="Hm.", text="There are", ending="cut_off"))

    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = sdk.chat.completions.create(model=MODEL, messages=history("Hi"), **options)

    turn, deltas = Turn.objects.get(), [chunk.choices[0].delta for chunk in chunks]
    assert last.usage.total_tokens == turn.input_tokens + turn.output_tokens > 0
    assert chunks[-1].choices[0].finish_reason == "length"
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == "Hm."
    assert "".join(delta.content or "" for delta in deltas) == "There are"


def test_a_file_that_code_saved_is_linked(sdk, alice, model):
    model.will_call("run_code", code='save("to]do.txt", "rope")')

    link = ask(sdk, "Make a list").splitlines()[-1]

    assert link.startswith("**Toolcrib:** [to_do.txt](")
    assert alice.http.get(link[link.index("/api/") : -1]).text == "rope"


@pytest.mark.parametrize("headers", [RETRY, {"Idempotency-Key": "1"}])
def test_a_retry_gets_the_same_answer_even_once_the_live_events_are_gone(
    sdk, model, headers, settings
):
    model.will(Script(text="Writing.", calls=[("send_mail", ['{"to": "kim", "body": "Hi"}'])]))
    texts = ("Hi", "Hello.", "Mail Kim")

    first = ask(sdk, *texts, extra_headers=headers)
    second = ask(sdk, *texts, extra_headers=headers, stream=True)
    eventually(lambda: not runner.turns)
    redis.Redis.from_url(settings.REDIS_URL).flushall()
    third = ask(sdk, *texts, extra_headers=headers)

    assert approval_in(first) and first == second == third
    assert len(model.requests) == Turn.objects.count() == 1


def test_a_late_retry_gets_its_own_answer_after_a_regeneration(sdk, model, settings):
    model.will_say("First.")
    ask(sdk, "Hi", extra_headers={"Idempotency-Key": "1"})
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    ask(sdk, "Hi")
    eventually(lambda: not runner.turns)
    redis.Redis.from_url(settings.REDIS_URL).flushall()

    assert ask(sdk, "Hi", extra_headers={"Idempotency-Key": "1"}) == "First."


def test_the_same_request_joins_a_turn_that_is_running(sdk, model):
    model.will(Script(text="So far", ending="stall"))
    request = {"model": MODEL, "messages": history("Hi"), "stream": True}
    create = sdk.chat.completions.create

    with create(**request) as first, create(**request) as second:
        assert next(first).id == next(second).id

    assert Turn.objects.count() == 1


def test_an_answer_that_its_client_gave_up_on_is_kept_for_the_same_request(sdk, alice, model):
    model.will(Script(text="So far", ending="stall"))
    body = json.dumps({"model": MODEL, "messages": history("Hi")})
    token = {"Authorization": f"Bearer {sdk.api_key}"}
    with closing(HTTPConnection(sdk.base_url.host, sdk.base_url.port)) as impatient:
        impatient.request("POST", "/v1/chat/completions", body, token)
        eventually(lambda: open_streams._held[alice.user.pk])
    turn = eventually(Turn.objects.filter(is_undelivered=True, state="running").first)
    with alice.opens("GET", f"/api/turns/{turn.pk}/events/") as heard:
        heard.listen(until=lambda heard: heard.text)
    alice.cancels(turn.pk)
    eventually(Turn.objects.filter(state="cancelled").exists)

    kept, regenerated = ask(sdk, "Hi"), ask(sdk, "Hi")

    assert kept.startswith("So") and kept.endswith("was stopped.") and regenerated == "Done."


def test_closing_a_stream_stops_the_turn_and_the_chat_goes_on_from_there(sdk, alice, model):
    model.will_call("find_invoices", client="Acme")
    model.will(Script(text="There are two", ending="stall"))

    with sdk.chat.completions.create(model=MODEL, messages=history("Hi"), stream=True) as stream:
        start = next(filter(None, (chunk.choices[0].delta.content for chunk in stream)))
    ask(sdk, "Hi", start, "Never mind")

    assert [turn.state for turn in Turn.objects.order_by("created")] == ["cancelled", "finished"]
    assert model.requests[-1].results and len(conversations_of(alice)) == 1


def test_a_clients_own_task_has_no_tools_is_not_listed_and_is_deleted(sdk, alice, model, backend):
    model.will_call("find_invoices", client="Acme")
    ask(sdk, TITLE)
    ask(sdk, "Provide a concise, 5-word-or-less title for the conversation.\nUser: Mail Kim")
    ask(sdk, "Name this", extra_headers={"X-Toolcrib-Task": "title"})
    choosing = "Available Tools: []\n\nYour task is to choose and return the correct tool(s)."
    ask(sdk, messages=[{"role": "system", "content": choosing}, *history("Query: Mail Kim")])
    assert not any(request.tool_names for request in model.requests) and backend.ran == []

    ask(sdk, "### Task:\nAnswer from this.\n<context>Rope: 7</context>\nHow much rope?")
    assert model.requests[-1].tool_names and len(conversations_of(alice)) == 1

    Conversation.objects.update(updated=timezone.now() - timedelta(hours=2))
    deletion.delete_client_tasks()
    assert Conversation.objects.count() == 1 and Turn.objects.count() == 5


def test_the_manuals_example(site, sdk, alice, model):
    register_python_tools()
    alice.user.groups.add(Group.objects.get(name="starter"))
    model.will_call("remember_note", text="Likes green tea")
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/openai.md").read_text(), re.DOTALL)[1]
    printed = []
    names = {"print": printed.append, "input": lambda _: alice.approves(approval_in(printed[0]))}

    with mock.patch.dict(os.environ, URL=site, TOKEN=sdk.api_key, NO_PROXY="127.0.0.1"):
        exec(code, names)

    assert printed[0].startswith("**Toolcrib:** Approve the call to remember_note? http")
    assert Note.objects.get().text == "Likes green tea" and model.requests[-1].results
