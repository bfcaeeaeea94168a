"""What particular providers want, and what their refusals really mean."""

import json
import re
from uuid import uuid4

import pytest

from assistant.providers.context import fit
from assistant.providers.formats import chat
from assistant.providers.prompt import AssistantMessage, PastCall, PromptFile, UserMessage
from assistant.providers.reply import Stop
from tests.assistant.providers.rounds import HELLO, ask, calls, prompt, read, stored
from tests.support.model import Script
from tests.support.model_streams import chunk, sse
from tools.schemas.spec import ToolSpec

CALL = Script(calls=[("clock", ["{}"])])
LONG = [UserMessage("word " * 500), AssistantMessage("Yes.")] * 20


def photo(name):
    return UserMessage("Look", files=[PromptFile(name, "image/png", "", name.encode())])


def test_options_are_merged_into_the_request(provider):
    options = {"temperature": 0.2, "reasoning": {"effort": "low"}, "prompt_cache_key": None}

    ask(prompt("openai-responses", options=options))
    ask(prompt("anthropic", options={"thinking": {"type": "disabled"}}))

    responses, claude = (request.body for request in provider.requests)
    assert responses["reasoning"] == {"summary": "auto", "effort": "low"}
    assert responses["temperature"] == 0.2 and "prompt_cache_key" not in responses
    assert claude["thinking"] == {"type": "disabled"}


def test_anthropics_custom_headers_are_sent(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-workspace-id: w1\nX-At: a:b\n")

    ask(prompt("anthropic"))

    headers = provider.requests[0].headers
    assert (headers["anthropic-workspace-id"], headers["X-At"]) == ("w1", "a:b")


@pytest.mark.parametrize(
    ("error", "is_asked_again"),
    [
        ("adaptive thinking is not supported on this model", False),
        ("messages.1.content.0: Invalid `signature` in `thinking` block", True),
    ],
)
def test_claude_is_asked_to_show_its_thinking_unless_it_is_too_old(provider, error, is_asked_again):
    provider.will(Script(text="Hi", reasoning="Hm"), Script(status=400, error=error))

    reply = ask(prompt("anthropic", HELLO, stored(ask(prompt("anthropic"))), HELLO))

    assert provider.requests[0].body["thinking"]["display"] == "summarized"
    assert reply.text == "Done." and ("thinking" in provider.requests[2].body) == is_asked_again


@pytest.mark.parametrize(("name", "requests"), [("deepseek-flash", 3), ("under-another-name", 4)])
def test_deepseek_gets_the_reasoning_of_replies_without_calls(provider, name, requests):
    def respond(request):
        replies = [m for m in request.body["messages"] if m["role"] == "assistant"]
        if all("reasoning_content" in reply for reply in replies):
            return Script(text="Done.", reasoning="Hm.")
        return Script(status=400, error="The `reasoning_content` must be passed back to the API.")

    provider.respond = respond
    first = stored(ask(prompt("openai-chat", name=name)))

    for _ in range(2):
        assert ask(prompt("openai-chat", HELLO, first, HELLO, name=name)).text == "Done."
    assert provider.requests[-1].body["messages"][2]["reasoning_content"] == "Hm."
    assert len(provider.requests) == requests


def test_vllm_gets_its_reasoning_back_under_its_own_name(provider):
    call = {"id": "c", "function": {"name": "clock", "arguments": "{}"}}
    first = read("openai-chat", sse(chunk(reasoning="Hm."), chunk("stop", tool_calls=[call])))

    ask(prompt("openai-chat", HELLO, stored(first)))

    sent = provider.requests[0].body["messages"][2]
    assert sent["reasoning"] == "Hm." and "reasoning_content" not in sent


@pytest.mark.parametrize(("name", "is_marked"), [("gemini-3-flash", True), ("other", False)])
def test_gemini_is_told_that_another_models_calls_have_no_signature(provider, name, is_marked):
    provider.will(CALL)

    ask(prompt("openai-chat", HELLO, stored(ask(prompt("anthropic"))), name=name))

    assert ("skip_thought_signature_validator" in str(provider.requests[1].body)) == is_marked


def test_only_claude_behind_a_gateway_is_asked_to_cache(provider):
    for name in ("anthropic/claude-sonnet-5.6", "other"):
        ask(prompt("openai-chat", name=name))

    asked = [request.body.get("cache_control") for request in provider.requests]
    assert asked == [{"type": "ephemeral"}, None]


def test_a_model_that_takes_tools_only_on_responses_is_asked_there(provider):
    error = "Function tools with reasoning_effort are not supported here. Use /v1/responses."
    provider.respond = lambda r: Script(status=400, error=error) if "messages" in r.body else CALL

    replies = [ask(prompt("openai-chat")) for _ in range(2)]
    with_options = ask(prompt("openai-chat", options={"reasoning_effort": "low"}))

    assert [calls(reply) for reply in replies] == [[("clock", "{}")]] * 2
    assert [r.wire for r in provider.requests[:3]] == ["openai-chat", *["openai-responses"] * 2]
    assert "change its wire" in with_options.error


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        (Script(status=429, error={"code": "project_spend_limit_exceeded"}), "spend limit"),
        (
            Script(status=429, error={"details": {"error_code": "enforced_spend_limit_reached"}}),
            "spend limit",
        ),
        (
            Script(status=400, error="You have reached your specified API usage limits."),
            "spend limit",
        ),
        (Script(status=429, error="Request too large for gpt on tokens per min"), "larger than"),
        (Script(raw=sse({"error": {"code": "bio_policy", "message": "No."}})), "usage policy"),
        (Script(status=400, error={"code": "content_filter"}), "usage policy"),
        (
            Script(status=400, error="anthropic-workspace-id is required"),
            "ANTHROPIC_CUSTOM_HEADERS",
        ),
    ],
)
def test_a_refusal_that_no_wait_mends_is_named_at_once(provider, failure, told):
    provider.will(failure)

    assert told in ask(prompt("openai-chat")).error
    assert len(provider.requests) == 1


def test_a_request_past_the_tokens_allowed_a_minute_is_shortened(provider):
    provider.will(Script(status=429, error="Request too large for gpt on tokens per min"))

    assert ask(prompt("openai-chat", *LONG, HELLO)).text == "Done."
    assert len(provider.requests[1].texts("assistant")) < 20


@pytest.mark.parametrize(
    "refusal",
    [
        Script(raw=sse({"error": {"code": "invalid_image", "message": "Unusable."}})),
        Script(status=400, error="unknown variant, expected `text`"),
    ],
)
def test_a_refused_image_stays_out_and_the_others_stay_in(provider, refusal):
    bad = "YmFkLnBuZw=="
    provider.respond = lambda r: refusal if bad in str(r.body) else Script(text="Done.")
    messages = []

    for name in ("first.png", "bad.png", "last.png"):
        messages.append(photo(name))
        reply = ask(fit(prompt("openai-chat", *messages))[0])
        messages.append(stored(reply))
        assert reply.text == "Done." and bool(reply.notices) == (name == "bad.png")

    assert len(provider.requests) == 4
    assert provider.requests[-1].texts("user").count("[image_url]") == 2


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>', True),
        ("<function=clock></function>", True),
        ('{"name": "Oslo", "parameters": {}}', False),
        ("I have a tool with the name clock.", False),
    ],
)
def test_the_user_is_told_that_a_call_written_as_text_did_not_run(provider, text, is_call):
    provider.will_say(text)

    reply = ask(prompt("openai-chat"))

    assert not reply.drafts and ("nothing was run" in "".join(reply.notices)) == is_call


def event(kind, **item):
    return {"type": f"response.output_item.{kind}", "item": {"type": "function_call", **item}}


def delta(text):
    return {"type": "response.function_call_arguments.delta", "delta": text}


COMPLETED = {"type": "response.completed", "response": {}}


@pytest.mark.parametrize("ids", [[{}, {}], [{"call_id": "a"}, {"call_id": "b"}]])
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4, 5), (0, 1, 3, 4, 2, 5)])
def test_responses_calls_are_matched_without_item_ids_or_indexes(ids, order):
    events = [
        one
        for keys, text in zip(ids, ['{"n":1}', '{"n":2}'], strict=True)
        for one in (
            event("added", name="f", **keys),
            delta(text),
            event("done", name="f", arguments=text, **keys),
        )
    ]

    reply = read("openai-responses", sse(*(events[n] for n in order), COMPLETED))

    assert (calls(reply), reply.stop) == ([("f", '{"n":1}'), ("f", '{"n":2}')], Stop.COMPLETE)


def test_arguments_that_may_be_another_calls_never_run():
    opened = [event("added", name=name) for name in "fg"]
    ended = [event("done", name=name) for name in "fg"]

    reply = read("openai-responses", sse(*opened, delta('{"n":1}'), *ended, COMPLETED))

    assert reply.stop is Stop.FAILED


@pytest.fixture
def ollama(provider):
    """Answers as Ollama does, and says that it gave the model 4,096 tokens."""
    hello = chunk("stop", content="Done.") | {"system_fingerprint": "fp_ollama"}
    provider.respond = lambda request: Script(raw=sse(hello))
    provider.loaded = [{"name": "scripted:latest", "context_length": 4096}]
    return provider


def test_a_prompt_that_ollama_would_cut_is_shortened_and_the_user_told(ollama):
    short, long = ask(prompt("openai-chat")), ask(prompt("openai-chat", *LONG, HELLO))

    assert (short.text, short.notices, long.text) == ("Done.", [], "Done.")
    assert "left out" in long.notices[0]
    assert len(ollama.requests) == 3 and len(str(ollama.requests[2].body)) < 3 * 4096


def test_instructions_that_ollama_would_cut_fail_the_turn(ollama):
    reply = ask(prompt("openai-chat", system="rule " * 4000))

    assert not reply.text and "OLLAMA_CONTEXT_LENGTH" in reply.error


def groqs(message):
    return {"message": message, "type": "invalid_request_error", "code": "tool_use_failed"}


UNOFFERED = groqs(
    "Tool call validation failed: tool call validation failed: attempted to call tool 'mail' "
    "which was not in request.tools"
)


@pytest.mark.parametrize(
    "refusal",
    [
        Script(status=400, error=UNOFFERED),
        Script(raw=sse(chunk(reasoning="Hm."), {"error": UNOFFERED | {"status_code": 400}})),
    ],
)
def test_groq_is_told_to_leave_the_checking_of_calls_to_us(provider, refusal):
    mail = Script(calls=[("mail", ["{}"])])
    provider.respond = lambda sent: mail if sent.body.get("disable_tool_validation") else refusal

    for _ in range(2):
        assert calls(ask(prompt("openai-chat"))) == [("mail", "{}")]

    assert len(provider.requests) == 3
    groq = prompt("openai-chat", base_url="https://api.groq.com/openai/v1").model
    assert "disable_tool_validation" in chat.known_extras(groq)


def test_a_call_that_groq_refuses_after_some_text_is_asked_for_again(provider):
    refusal = {"error": UNOFFERED | {"status_code": 400}}
    again = Script(text="One moment.", calls=[("clock", ["{}"])])
    provider.will(Script(raw=sse(chunk(content="Let me look."), refusal)), again)

    reply = ask(prompt("openai-chat"))

    assert (reply.error, reply.text, calls(reply)) == ("", "One moment.", [("clock", "{}")])
    assert reply.reasoning == "Let me look."


def test_a_call_that_groq_cannot_parse_is_asked_for_again_but_not_for_ever(provider):
    garbled = groqs("Failed to call a function. Please adjust your prompt.")
    provider.will(*[Script(status=400, error=garbled)] * 2, CALL)
    assert calls(ask(prompt("openai-chat"))) == [("clock", "{}")]

    provider.respond = lambda _: Script(status=400, error=garbled)

    assert "refused the model's tool call" in ask(prompt("openai-chat")).error


@pytest.mark.parametrize(("name", "refusals"), [("gemini-3-pro", 0), ("under-another-name", 1)])
def test_gemini_gets_no_list_of_types_and_no_name_that_starts_with_a_digit(
    provider, name, refusals
):
    def respond(request):
        tools = json.dumps(request.body["tools"])
        if '"type": [' in tools:
            refusal = 'Unknown name "type": Proto field is not repeating, cannot start list.'
        elif re.search(r'"name": "\d', tools):
            refusal = "Invalid function name. Must start with a letter or an underscore."
        else:
            return Script(calls=[(request.body["tools"][0]["function"]["name"], ["{}"])])
        return Script(status=400, error={"code": 400, "message": refusal})

    provider.respond = respond
    tags = {"type": ["array", "null"], "items": {"type": ["string", "integer"]}, "title": "Tags"}
    plain = {"type": "object"}
    tools = [
        ToolSpec("2fa", "", plain | {"properties": {"type": tags}}),
        ToolSpec("_2fa", "", plain),
    ]

    first = ask(prompt("openai-chat", tools=tools, name=name))
    ask(prompt("openai-chat", HELLO, stored(first), tools=tools, name=name))

    assert calls(first) == [("2fa", "{}")] and len(provider.requests) == 2 + refusals
    body = provider.requests[-1].body
    sent, other = (tool["function"] for tool in body["tools"])
    items = {"anyOf": [{"type": "string"}, {"type": "integer"}]}
    assert sent["parameters"]["properties"]["type"] == {
        "anyOf": [{"type": "array", "items": items}, {"type": "null"}],
        "title": "Tags",
    }
    assert body["messages"][2]["tool_calls"][0]["function"]["name"] == sent["name"] != other["name"]


def test_claude_sees_the_image_of_a_call_that_failed(provider):
    def respond(request):
        [result] = request.body["messages"][-1]["content"]
        if result.get("is_error") and "image" in str(result["content"]):
            refusal = "tool_result: all content must be type `text` if `is_error` is true"
            return Script(status=400, error=refusal)
        return Script(text="Done.")

    provider.respond = respond
    shot = PromptFile("shot.png", "image/png", "", b"pixels")
    failed = PastCall(uuid4(), "clock", "{}", "No such button.", True, files=[shot])

    reply = ask(prompt("anthropic", HELLO, AssistantMessage("", "", [failed])))

    [request] = provider.requests
    text, image = request.body["messages"][-1]["content"][0]["content"]
    assert "failed" in text["text"] and image["type"] == "image" and reply.notices == []


@pytest.mark.parametrize(("balance", "is_answered"), [(30_104, True), (3395, True), (222, False)])
def test_openrouter_is_asked_for_no_more_than_a_small_balance_covers(
    provider, balance, is_answered
):
    def respond(request):
        if (asked := request.body.get("max_tokens", 65_536)) <= balance:
            return Script(text="Done.")
        refusal = (
            "This request requires more credits, or fewer max_tokens. "
            f"You requested up to {asked} tokens, but can only afford {balance}."
        )
        return Script(status=402, error={"message": refusal, "code": 402})

    provider.respond = respond

    reply = ask(prompt("openai-chat"))

    assert reply.text == "Done." if is_answered else "out of credit" in reply.error


def test_mistral_gets_its_thinking_back_and_no_other_model_does():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    first = stored(read("openai-chat", sse(chunk(content=[thinking]), chunk("stop", content="4"))))

    own, others = (
        chat.request(prompt("openai-chat", HELLO, first, name=name), ())[0]["messages"][2][
            "content"
        ]
        for name in ("scripted", "other")
    )

    assert (own, others) == ([thinking, {"type": "text", "text": "4"}], "4")
