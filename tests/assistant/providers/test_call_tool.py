"""Calls through `call_tool`, and the fallback to it when a provider refuses added tools."""

import json
from dataclasses import replace

import pytest

from assistant.providers.prompt import AssistantMessage, UserMessage
from tests.assistant.providers.rounds import HELLO, MAIL, ask, calls, prompt, stored
from tests.support.model import Script, fragments

WRITE = UserMessage("Write to Bob", added_tools=[MAIL])


def growing(wire, *more, **model):
    whole = prompt(wire, HELLO, AssistantMessage("Hi"), WRITE, *more, **model)
    return replace(whole, may_add_tools=True)


@pytest.mark.parametrize("size", [1, 4, 1000])
@pytest.mark.parametrize(
    ("written", "inner"),
    [
        ('{"name": "mail", "arguments": {"to": "a} b", "n": 1.50}}', '{"to": "a} b", "n": 1.50}'),
        ('{"arguments": {"to": {"name": "Bob"}}, "name": "mail"}', '{"to":{"name":"Bob"}}'),
        (json.dumps({"name": "mail", "arguments": '{"to": "Bob"}'}), '{"to": "Bob"}'),
        ('{"name": "mail"}', "{}"),
    ],
)
def test_a_wrapped_call_is_streamed_and_kept_as_its_tools(provider, wire, written, inner, size):
    provider.will(Script(calls=[("call_tool", fragments(written, size))]))

    reply = ask(growing(wire))

    assert calls(reply) == [("mail", inner)] and "".join(reply.listener.deltas) == inner


@pytest.mark.parametrize(
    "written",
    [
        '{"name": "mail", "arguments": ',
        '{"name": "mail", "arguments": {"to": "Bob"}',
        '{"name": "mail", "arguments": {"to": "Bob"}, "cc": "Kim"}',
        '{"name": "mail", "arguments": {"to": "Bob"}, "name": "clock"}',
        '{"name": "call_tool", "arguments": {"name": "mail"}}',
        '{"name": 7}',
    ],
)
def test_a_malformed_wrapper_never_becomes_a_call_of_its_tool(provider, written):
    provider.will(Script(calls=[("call_tool", fragments(written))]))

    assert calls(ask(growing("openai-chat"))) == [("call_tool", written)]


@pytest.mark.parametrize(
    ("wire", "error"),
    [
        ("anthropic", "tool_addition/tool_removal is not supported on this model"),
        (
            "anthropic",
            "Unexpected value(s) `inline-tools-2026-09-15` for the `anthropic-beta` header",
        ),
        ("openai-responses", "input[3]: unknown input item type: additional_tools"),
        ("openai-responses", "Invalid body."),
    ],
)
def test_a_refusal_of_native_additions_is_remembered(provider, monkeypatch, wire, error):
    provider.will(Script(status=400, error=error))

    first = ask(growing(wire, added_tools="native"))
    ask(growing(wire, added_tools="native"))
    monkeypatch.setattr("assistant.providers.client._accepted", {})  # As on another worker.
    ask(growing(wire, stored(first), HELLO, added_tools="native"))

    # A refusal that names nothing may be one conversation's fault, so another tries natively.
    is_native = [bool(sent.texts("tool")) for sent in provider.requests]
    assert is_native == [True, False, "tool" not in error, False]
    assert provider.requests[-1].tool_names == ["call_tool", "clock", "mail"]
    assert provider.requests[-1].prompt.startswith(provider.requests[1].prompt)


def test_an_admins_own_beta_header_is_kept(provider):
    ask(growing("anthropic", added_tools="native", headers={"Anthropic-Beta": "long-context"}))

    assert provider.requests[0].headers["anthropic-beta"].startswith("long-context,inline-tools")
