"""A round over HTTP: what is sent, what is retried, and what the user is told."""

import asyncio
import time

import pytest

from assistant.embedded.model import LocalEndpoint, publish
from assistant.providers import client, http
from assistant.providers.context import fit
from assistant.providers.prompt import AssistantMessage, PromptFile, UserMessage
from assistant.providers.reply import Reply, Stop, Usage
from tests.assistant.providers.rounds import HELLO, Heard, ask, calls, prompt, stored
from tests.support.model import Script, ScriptedModel
from tests.support.model_streams import sse

CALL = [("clock", ['{"city": ', '"Oslo"}'])]


def test_a_reply_arrives_whole(provider, wire):
    provider.will(Script(text="One moment.", reasoning="They want the time.", calls=CALL * 2))

    reply = ask(prompt(wire))

    assert (reply.stop, reply.text) == (Stop.COMPLETE, "One moment.")
    assert reply.reasoning == "They want the time."
    assert calls(reply) == [("clock", '{"city": "Oslo"}')] * 2
    assert reply.usage == Usage(input_tokens=100, output_tokens=20)
    (request,) = provider.requests
    assert (request.body["model"], request.tool_names) == ("scripted", ["clock"])
    key = request.headers["x-api-key" if wire == "anthropic" else "Authorization"]
    assert key.removeprefix("Bearer ") == "a-secret-key"


def test_rounds_share_one_connection(provider, wire):
    async def rounds():
        for _ in range(3):
            await client.stream_reply(prompt(wire), Reply(Heard()))
        await http.close()

    asyncio.run(rounds())

    assert len({request.port for request in provider.requests}) == 1


@pytest.mark.parametrize(
    "failure",
    [
        Script(status=429, headers={"Retry-After": "86400"}),
        Script(status=500, headers={"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}),
        Script(status=529, headers={"Retry-After": "nan"}),
        Script(status=400, headers={"x-should-retry": "true"}),
        Script(raw=sse({"type": "error", "error": {"type": "overloaded_error"}})),
        Script(raw=b'{"error": {"code": 503, "message": "Loading"}}'),
        Script(ending="drop"),
    ],
)
def test_a_passing_failure_is_retried(provider, wire, failure):
    provider.will(failure)

    assert ask(prompt(wire)).text == "Done."
    assert len(provider.requests) == 2


def test_retries_come_to_an_end(provider, settings):
    provider.respond = lambda request: Script(status=503)

    assert "Try again" in ask(prompt("anthropic")).error
    assert len(provider.requests) == 1 + settings.TOOLCRIB_PROVIDER_RETRIES


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        (Script(status=401), "API key"),
        (Script(status=404), "name and address"),
        (Script(status=429, error={"code": "insufficient_quota"}), "out of credit"),
        (Script(status=400, error="Bad temperature"), "Bad temperature"),
        (Script(status=500, headers={"x-should-retry": "false"}), "Try again"),
        (Script(status=307, headers={"Location": "/v1/responses"}), "refused"),
    ],
)
def test_a_lasting_failure_is_explained_and_not_retried(provider, failure, told):
    provider.will(failure)

    assert told in ask(prompt("openai-chat")).error
    assert len(provider.requests) == 1


def test_nothing_is_retried_once_output_was_shown(provider, wire):
    provider.will(Script(text="It is", calls=CALL, ending="drop"))

    reply = ask(prompt(wire))

    assert (reply.stop, reply.text, len(provider.requests)) == (Stop.FAILED, "It is", 1)
    assert "Try again" in reply.error


@pytest.mark.parametrize("status", [400, 401, 403])
def test_an_error_never_repeats_the_key(provider, status, caplog):
    provider.will(Script(status=status, error="Bad key a-secret-key, or a-secr****-key"))

    error = ask(prompt("openai-chat")).error

    assert error and "a-secr" not in error + caplog.text


def test_a_server_that_is_down_is_reported(provider, monkeypatch):
    with ScriptedModel() as gone:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", gone.url)

    assert "the connection failed" in ask(prompt("anthropic")).error


@pytest.mark.parametrize(
    ("setting", "value", "script", "told"),
    [
        ("TOOLCRIB_STALL_SECONDS", 0.1, Script(text="Well", ending="stall"), "sent nothing"),
        ("TOOLCRIB_MAX_REPLY_SECONDS", 0.1, Script(text="la " * 999, pause=0.01), "took more"),
        ("TOOLCRIB_MAX_REPLY_CHARACTERS", 100, Script(text="la " * 999), "100 characters"),
        ("TOOLCRIB_MAX_REPLY_CALLS", 3, Script(calls=CALL * 4), "more than 3 calls"),
    ],
)
def test_a_stalled_or_runaway_reply_is_ended(provider, settings, setting, value, script, told):
    setattr(settings, setting, value)
    provider.will(script)

    reply = ask(prompt("openai-chat"))

    assert reply.stop is Stop.FAILED and told in reply.error


def test_cancelling_closes_the_providers_stream(provider, wire):
    provider.will(Script(text="Well", ending="stall"))

    async def cancel():
        reply = Reply(Heard())
        task = asyncio.create_task(client.stream_reply(prompt(wire), reply))
        deadline = time.monotonic() + 10
        for is_there in (lambda: reply.text, lambda: not provider.streams_open):
            while not is_there():
                assert time.monotonic() < deadline
                await asyncio.sleep(0.005)
            task.cancel()
        await http.close()
        return reply

    reply = asyncio.run(cancel())

    assert reply.stop is Stop.FAILED
    assert reply.usage.input_tokens and reply.usage.output_tokens  # It counts against a budget.


def test_tokens_that_were_never_reported_are_estimated(provider, wire):
    provider.will(Script(text="word " * 300, ending="drop"))

    usage = ask(prompt(wire)).usage

    assert usage.is_estimate and usage.input_tokens and 300 <= usage.output_tokens <= 600


def test_a_request_that_the_provider_never_began_costs_nothing(provider):
    provider.respond = lambda request: Script(raw=sse({"error": {"message": "Overloaded"}}))

    assert ask(prompt("openai-chat")).usage == Usage()


def test_a_reply_that_is_not_a_stream_is_named_and_paid_for_once(provider):
    provider.will(Script(raw=b'{"choices": [{"message": {"content": "Hi"}}], "usage": {"n": 1}}'))

    assert "doesn't stream" in ask(prompt("openai-chat")).error
    assert len(provider.requests) == 1


def test_a_proxy_from_the_environment_is_chosen_except_for_exempt_hosts(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "near.invalid")

    proxies = [
        http.route(f"https://{host}", "/")[1] for host in ("far.invalid", "near.invalid", "[::1]")
    ]

    assert proxies == ["http://proxy.invalid:3128", None, None]


def test_a_local_model_is_reached_on_the_chat_wire(provider, settings):
    (settings.TOOLCRIB_HOME.path / "run").mkdir(exist_ok=True)
    publish(settings.TOOLCRIB_HOME, "tiny.gguf", LocalEndpoint(f"{provider.url}/v1", "local-key"))

    assert ask(prompt("local", name="tiny.gguf")).text == "Done."
    assert provider.requests[0].headers["Authorization"] == "Bearer local-key"


@pytest.mark.parametrize(
    ("wire", "field", "error"),
    [
        ("openai-chat", "prompt_cache_key", "property 'prompt_cache_key' is unsupported"),
        ("openai-responses", "include", {"message": "Not with this model.", "param": "include"}),
        ("openai-responses", "summary", {"message": "Unsupported.", "param": "reasoning.summary"}),
        ("anthropic", "eager_input_streaming", "tools.0.eager_input_streaming: not permitted"),
    ],
)
def test_an_optional_field_that_a_server_refuses_is_not_sent_again(provider, wire, field, error):
    provider.will(Script(status=400, error=error))

    assert [ask(prompt(wire)).text for _ in range(2)] == ["Done."] * 2
    assert [field in str(request.body) for request in provider.requests] == [True, False, False]


def test_a_refused_image_does_not_end_the_conversation(provider, wire):
    provider.will(Script(status=400, error="This model does not support image input"))

    reply = ask(
        prompt(wire, UserMessage("Look", files=[PromptFile("a.png", "image/png", "", b"dots")]))
    )

    assert reply.text == "Done." and "a.png" in reply.notices[0]
    assert "Left out" in str(provider.requests[1].body)


def test_refused_reasoning_does_not_end_the_conversation(provider):
    provider.will(Script(text="Hi", reasoning="Hm"), Script(status=400, error="Bad signature"))
    first = stored(ask(prompt("anthropic")))

    assert ask(prompt("anthropic", HELLO, first, HELLO)).text == "Done."
    assert [request.texts("reasoning") for request in provider.requests] == [[], ["Hm"], []]


def test_nothing_is_learned_from_a_remedy_that_did_not_help(provider):
    provider.respond = lambda request: Script(status=400, error="A description is too long")

    reply = ask(prompt("anthropic", UserMessage("word " * 5000)))

    assert "description" in reply.error and not reply.notices and "room" not in reply.native


def test_a_context_smaller_than_we_thought_is_learned(provider, wire):
    def respond(request):
        is_long = len(str(request.body)) > 20_000
        return Script(status=400, error="prompt is too long") if is_long else Script(text="Done.")

    provider.respond = respond
    messages = [UserMessage("word " * 500), AssistantMessage("Yes.")] * 20 + [HELLO]

    reply = ask(prompt(wire, *messages))
    refused = len(provider.requests) - 1
    fitted, notice = fit(prompt(wire, *messages, stored(reply), HELLO))

    assert reply.text == ask(fitted).text == "Done."
    assert reply.notices and notice
    assert len(provider.requests) == refused + 2


LONG = [UserMessage("word " * 500), AssistantMessage("Yes.")] * 20
PHOTO = UserMessage("Look", files=[PromptFile("a.png", "image/png", "", b"dots")])


@pytest.mark.parametrize(
    "failure",
    [Script(status=500, error="The request took too long"), Script(status=413, error="Too big")],
)
def test_a_timeout_or_a_large_photo_does_not_shrink_the_conversation_for_good(provider, failure):
    provider.will(failure)

    reply = ask(prompt("openai-chat", *LONG, PHOTO))

    assert reply.text == "Done." and "room" not in reply.native
    assert len(provider.requests[1].texts("assistant")) == 20


def test_a_full_context_is_understood_inside_a_200(provider):
    provider.will(Script(raw=sse({"error": {"message": "More tokens than the context length"}})))

    assert ask(prompt("openai-chat", *LONG, HELLO)).text == "Done."
    assert len(provider.requests[1].texts("assistant")) < 20
