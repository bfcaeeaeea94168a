"""OpenTelemetry spans for a turn, its tool selection and its model requests."""

import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

from yarl import URL

from assistant.models import Turn
from assistant.providers.model import ChatModel
from assistant.providers.reply import Reply, Stop
from assistant.turns.accepting import AcceptedTurn, ChatTurn
from assistant.turns.events import ReplyEvents
from assistant.turns.offered_tools import OfferedTools
from tools import tracing

# Any other server is named after the maker of its wire.
_PROVIDER_BY_DOMAIN = {
    "azure.com": "azure.ai.openai",
    "googleapis.com": "gcp.gen_ai",
    "mistral.ai": "mistral_ai",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "x.ai": "x_ai",
}
_FINISH_REASONS = {Stop.CUT_OFF: "length", Stop.REFUSED: "content_filter", Stop.FAILED: "error"}
_CARD_FIELDS = ("mode", "fallback", "sent", "permitted", "tokens_sent")


async def traced(work: Awaitable[None], accepted: AcceptedTurn) -> None:
    """Await a turn's work inside a tracing span, which is the parent of the turn's other spans."""
    chat = accepted if isinstance(accepted, ChatTurn) else None
    agent = (chat and chat.conversation.assistant_name) or "Toolcrib"
    with tracing.span(f"invoke_agent {agent}") as span:
        await work
        if span:
            turn = accepted.turn
            attributes = {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": agent,
                "gen_ai.conversation.id": str(turn.conversation_id or ""),
                "gen_ai.request.model": chat and chat.model.id,
                "toolcrib.model": turn.model,
                "toolcrib.turn.id": str(turn.pk),
                "toolcrib.turn.state": str(turn.state),
                "toolcrib.turn.rounds": turn.rounds,
            }
            tracing.describe(span, attributes)
            # One that is still running could not be stored, because Postgres was unreachable.
            if turn.state in (Turn.State.FAILED, Turn.State.RUNNING):
                tracing.mark_failed(span, "turn_failed")


@contextmanager
def selection(offer: OfferedTools) -> Iterator[None]:
    with tracing.span("select_tools") as span:
        yield
        if span:
            tracing.describe(span, {f"toolcrib.selection.{k}": offer.card[k] for k in _CARD_FIELDS})


@contextmanager
def model_request(chat: ChatTurn, reply: Reply, events: ReplyEvents) -> Iterator[None]:
    """Trace one request to the model, with its retries, as a span around the block."""
    started = time.monotonic()
    with tracing.span(f"chat {chat.model.id}", is_client=True) as span:
        try:
            yield
        finally:
            if span:
                wait = events.first_output_at - started if events.first_output_at else None
                attributes = {
                    "gen_ai.conversation.id": str(chat.conversation.pk),
                    "gen_ai.response.time_to_first_chunk": wait,
                }
                tracing.describe(span, {**attributes, **_of_model(chat.model), **_of_reply(reply)})


def _of_model(model: ChatModel) -> tracing.Attributes:
    url = URL(model.base_url)
    domain = ".".join((url.host or "").split(".")[-2:])
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDER_BY_DOMAIN.get(domain, model.wire.partition("-")[0]),
        "gen_ai.request.model": model.id,
        "gen_ai.request.stream": True,
        "server.address": url.host,
        "server.port": url.port,
        "toolcrib.model": model.name,
    }


def _of_reply(reply: Reply) -> tracing.Attributes:
    reason = _FINISH_REASONS.get(reply.stop, "tool_call" if reply.drafts else "stop")
    return {
        "gen_ai.response.finish_reasons": [reason],
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": reply.usage.cache_write_tokens,
        "toolcrib.usage.is_estimate": reply.usage.is_estimate,
        "toolcrib.reply.calls": len(reply.drafts),
    }
