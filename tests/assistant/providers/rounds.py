"""One round with a model, over HTTP or straight from bytes."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace

from assistant.providers import client, http
from assistant.providers.environment import environment_model
from assistant.providers.errors import Failure
from assistant.providers.formats import WIRES
from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, UserMessage
from assistant.providers.reply import Listener, ProviderError, Reply
from tools.schemas.spec import ToolSpec

CLOCK = ToolSpec("clock", "The time in a city.", {"type": "object"})
MAIL = ToolSpec("mail", "Send a mail.", {"type": "object"})
HELLO = UserMessage("Hello")


class Heard(Listener):
    def __init__(self):
        self.deltas = []

    def on_text(self, delta):
        self.deltas.append(delta)

    on_reasoning = on_text

    def on_arguments(self, draft, fragment):
        self.deltas.append(fragment)


def prompt(wire, *messages, tools=(CLOCK,), system="Be brief.", name="scripted", **changes):
    model = replace(environment_model(f"{wire}:{name}"), **changes)
    return Prompt(model, system, tools, messages or [HELLO], "conversation-1")


def ask(prompt):
    """The reply, with `error` set to what the user would be told."""
    reply = Reply(Heard())
    reply.error = ""

    async def run():
        try:
            await client.stream_reply(prompt, reply)
        except ProviderError as error:
            reply.error = str(error)
        finally:
            await http.close()

    asyncio.run(run())
    return reply


def read(wire, *chunks):
    heard = Heard()
    reply = Reply(heard)
    reply.native = {"model": f"{wire}:scripted", "ids": []}
    reader = WIRES[wire].reader(reply)
    with suppress(Failure):
        for chunk in chunks:
            reader.feed(chunk)
        reader.close()
    assert all(delta.encode() for delta in heard.deltas)  # None is empty or half a character.
    return reply


def calls(reply):
    return [(draft.name, draft.text) for draft in reply.drafts]


def stored(reply, result="12:00"):
    past = [PastCall(draft.id, draft.name, draft.text, result, False) for draft in reply.drafts]
    return AssistantMessage(reply.text, reply.reasoning, past, json.loads(json.dumps(reply.native)))
