"""A turn's tokens, cost and time, summed over its rounds."""

import time

from assistant.models import Turn
from assistant.providers.model import ChatModel
from assistant.providers.reply import Reply


def milliseconds(start: float, end: float | None = None) -> float:
    return round(((end or time.monotonic()) - start) * 1000, 1)


def count_round(
    turn: Turn, reply: Reply, *, model: ChatModel, asked_at: float, first_output_at: float
) -> None:
    usage = reply.usage
    turn.rounds += 1
    turn.input_tokens += usage.input_tokens
    turn.cached_tokens += usage.cached_tokens
    turn.output_tokens += usage.output_tokens
    turn.usage_is_estimate |= usage.is_estimate
    if (cost := model.cost_of(usage)) is not None:
        turn.cost = (turn.cost or 0) + cost
    if first_output_at:
        turn.first_token_ms += milliseconds(asked_at, first_output_at)
    if ends := [draft.times[-1] for draft in reply.drafts if draft.times]:
        turn.writing_ms += milliseconds(reply.drafts[0].started, max(ends))
