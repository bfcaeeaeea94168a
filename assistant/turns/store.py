"""What a running turn writes to Postgres.

Every write is fenced: once a turn has been reclaimed or its conversation deleted, a worker that
still thinks it is running it can change nothing. Each is also safe to repeat.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from assistant.conversations.branches import make_current
from assistant.models import Message, Run, Token, Turn
from assistant.providers.reply import Reply, Stop
from tools import budgets
from tools.calls import gate, outcomes
from tools.cancellation import STOPPED
from tools.db import storable
from tools.models import Call

if TYPE_CHECKING:  # It loads selection, which a command that only stops turns has no use for.
    from assistant.turns.offered_tools import OfferedTools

_NOT_RUN = {
    Stop.CUT_OFF: "The reply was cut off at the output limit. Try again with less.",
    Stop.REFUSED: "The reply ended in a refusal.",
    Stop.PAUSED: "The reply was paused before it ended.",
    Stop.FAILED: "The reply broke off.",
}
_USAGE = [
    "cost",
    "tool_cost",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "usage_is_estimate",
]
_TIMES = ["selection_ms", "first_token_ms", "writing_ms", "tools_ms", "total_ms"]
_PROGRESS = ["selection", "notices", "rounds", *_USAGE, *_TIMES]
# It returns what had been charged before, or no row if there is nothing new.
_MARK_CHARGED = """
    UPDATE assistant_turn SET charged_tokens = %(tokens)s, charged_cost = %(cost)s
    FROM (SELECT id, charged_tokens, charged_cost FROM assistant_turn
          WHERE id = %(turn)s AND charged_tokens < %(tokens)s FOR NO KEY UPDATE) earlier
    WHERE assistant_turn.id = earlier.id
    RETURNING earlier.charged_tokens, earlier.charged_cost
"""


class TurnAlreadyEnded(Exception):
    """Raised when a worker writes to a turn that something else has already ended."""


def lease() -> timedelta:
    """How long a worker's claim on a turn lasts before it must be renewed.

    Add it to Postgres's clock, the only one that all workers share.
    """
    return timedelta(seconds=settings.TOOLCRIB_LEASE_SECONDS)


def renew_leases(turns: Collection[UUID]) -> None:
    # One turn's open transaction must not hold up the leases of the others.
    free = _running(pk__in=turns).select_for_update(skip_locked=True, no_key=True)
    with transaction.atomic():
        Turn.objects.filter(pk__in=free.values("pk")).update(lease_until=Now() + lease())


@transaction.atomic
def request_stop(turns: QuerySet[Turn]) -> None:
    """Ask the running turns to stop, and close their unsent calls at once."""
    ids = list(turns.filter(state=Turn.State.RUNNING).values_list("pk", flat=True))
    _running(pk__in=ids).update(cancel_requested=True)
    outcomes.cancel_unsent(Call.objects.filter(run_by__in=ids), why=STOPPED)


def why_token_lapsed(turn: Turn) -> str:
    """Why the API token that started the turn no longer works. "" if it does, or if none did."""
    tokens = Token.objects.filter(pk=turn.token_id or 0, expires__gt=Now())
    if turn.token_id is None or tokens.exclude(user__access_until__lte=Now()).exists():
        return ""
    return "The token that started this turn has expired, or was paused or revoked."


def is_behind_another_run(turn: Turn) -> bool:
    """Whether the turn is part of a routine's run, and must wait for another run's earlier turn."""
    runs = Run.objects.filter(ended=None)
    routine = runs.filter(conversation=turn.conversation_id).values("routine")
    others = runs.filter(routine__in=routine).exclude(conversation=turn.conversation_id)
    earlier = _running(conversation__in=others.values("conversation"), created__lt=turn.created)
    return earlier.exists()


def to_be_stopped(turns: Collection[UUID]) -> set[UUID]:
    """The ids, among these turns, of those that were asked to stop or have already ended."""
    wanted = _running(pk__in=turns, cancel_requested=False).values_list("pk", flat=True)
    return set(turns) - set(wanted)


def store_reply(
    turn: Turn,
    reply: Reply,
    *,
    origin: gate.Origin,
    parent: UUID,
    offer: "OfferedTools",
    halt: str,
) -> gate.Judged:
    """Store a model's reply with its tool calls, after the gate has decided which may run.

    None may run if the reply is not whole, or if `halt` gives a reason.
    """
    judged = _judge(reply, origin, offer, halt)  # It can be slow, so no lock is held yet.
    with transaction.atomic():
        if not _save(turn, cancel_requested=False):
            if not _save(turn):
                raise TurnAlreadyEnded
            turn.cancel_requested, judged = True, _judge(reply, origin, offer, STOPPED)
        message = message_of(origin, parent, reply.text, reply.reasoning, reply.native)
        save_reply(message, judged.calls)
        offer.save()
    return judged


def _judge(reply: Reply, origin: gate.Origin, offer: "OfferedTools", halt: str) -> gate.Judged:
    if not reply.drafts:
        return gate.Judged([], [])
    if reply.stop is Stop.COMPLETE and not halt:
        return gate.judge(
            reply.drafts,
            origin=origin,
            built_in=offer.built_in,
            rank_of=offer.rank_of,
            said=reply.text,
        )
    state = Call.State.CANCELLED if halt else Call.State.CUT_OFF
    why = halt or _NOT_RUN[reply.stop]
    return gate.reject_all(reply.drafts, origin=origin, state=state, why=why)


def save_reply(message: Message, calls: Sequence[Call]) -> None:
    """Insert a reply and its calls into the database. Repeating it adds nothing."""
    same_id: dict[str, Any] = {"update_conflicts": True, "unique_fields": ["id"]}
    Message.objects.bulk_create([message], update_fields=["role"], **same_id)
    Call.objects.bulk_create(calls, update_fields=["position"], **same_id)


def message_of(
    origin: gate.Origin, parent: UUID, text: str, reasoning: str, native: dict[str, Any]
) -> Message:
    ids = {"id": origin.reply, "conversation_id": origin.workspace.pk, "turn_id": origin.turn}
    said = {"text": storable(text), "reasoning": storable(reasoning), "native": native}
    return Message(role=Message.Role.ASSISTANT, parent=parent, **ids, **said)


def claim_continuation(turn: Turn, call: Call) -> bool:
    """Claim for this turn the job of asking the model again, after the reply with this call.

    Return False if any call of that reply is still open, or another turn was first. Each turn
    records its results before it tries, so the last one finds no call open.
    """
    if Call.objects.filter(
        workspace=call.workspace_id, reply=call.reply, state__in=Call.OPEN
    ).exists():
        return False
    free = Message.objects.filter(
        Q(continued_by=None) | Q(continued_by=turn.pk), id=str(call.reply)
    )
    return bool(free.update(continued_by=turn.pk))


def closed_among(calls: Collection[UUID]) -> list[Call]:
    return list(Call.objects.filter(pk__in=calls).exclude(state__in=Call.OPEN).order_by("position"))


def calls_of_replies(conversation: UUID) -> QuerySet[Call]:
    """The conversation's calls that the model made or proposed, and not those such as an undo."""
    return Call.objects.filter(workspace=conversation, reply__isnull=False)


def waiting_calls(conversation: UUID) -> list[Call]:
    waiting = calls_of_replies(conversation).filter(state=Call.State.WAITING)
    return list(waiting.order_by("created", "position"))


@transaction.atomic
def close(turn: Turn, state: Turn.State, error: str = "") -> None:
    """Store a turn's final state, close its unfinished calls and charge its usage to budgets.

    A turn that has already ended keeps its earlier state.
    """
    turn.state, turn.error = state, storable(error)
    if _save(turn, "state", "error"):
        if state != Turn.State.FINISHED:
            _close_calls(turn)
        if turn.replaces:
            _choose_answer(turn, earlier=turn.replaces)
    else:  # What the model wrote meanwhile is paid for all the same.
        stored = Turn.objects.filter(pk=turn.pk)
        stored.update(**{name: getattr(turn, name) for name in _USAGE})
        ended = stored.values_list("state", "error").first()
        turn.state, turn.error = ended or (Turn.State.CANCELLED, "")
    charge(turn)


@transaction.atomic(savepoint=False)
def charge(turn: Turn) -> None:
    """Charge the turn's new tokens and cost to its user's budgets. A repeat adds nothing."""
    tokens, cost = turn.input_tokens + turn.output_tokens, turn.cost or Decimal(0)
    with connection.cursor() as cursor:
        cursor.execute(_MARK_CHARGED, {"turn": turn.pk, "tokens": tokens, "cost": cost})
        if paid := cursor.fetchone():
            budgets.charge(turn.user_id, tokens=tokens - paid[0], cost=cost - paid[1])


def _close_calls(turn: Turn) -> None:
    """Close the calls of a turn that failed or was stopped."""
    outcomes.abandon(Call.objects.filter(run_by=turn.pk), why=turn.error or STOPPED)
    if turn.state == Turn.State.CANCELLED and turn.conversation_id:
        outcomes.withdraw(calls_of_replies(turn.conversation_id), why=STOPPED)


def _choose_answer(turn: Turn, *, earlier: UUID) -> None:
    """After a retry, switch back to the earlier answer unless the retry answered or made a call."""
    calls = Call.objects.filter(workspace=turn.conversation_id, turn=turn.pk)
    unused = [Call.State.CUT_OFF, Call.State.CANCELLED, Call.State.INVALID]
    said = "".join(turn.messages.values_list("text", flat=True)).strip()
    if (said and turn.state == Turn.State.FINISHED) or calls.exclude(state__in=unused).exists():
        turn.replaces = None
        Turn.objects.filter(pk=turn.pk).update(replaces=None)
    else:
        make_current(earlier)


def _running(**filters: Any) -> QuerySet[Turn]:
    return Turn.objects.filter(state=Turn.State.RUNNING, **filters)


def _save(turn: Turn, *more: str, **expected: object) -> bool:
    fields = {name: getattr(turn, name) for name in (*_PROGRESS, *more)}
    return bool(_running(pk=turn.pk, **expected).update(**fields))
