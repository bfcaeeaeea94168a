"""Starting a turn by approving or declining calls that wait."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast
from uuid import UUID

from django.core.exceptions import ValidationError

from assistant.conversations import access, branches
from assistant.models import Turn
from assistant.turns import recovery
from assistant.turns.accepting import (
    NO_REQUEST,
    AcceptedTurn,
    Choice,
    Via,
    accepting,
    chat_turn,
    check_quotas,
    choose_model,
    touch,
)
from tools import budgets
from tools.calls import approvals, batches
from tools.calls.gate import Ticket
from tools.errors import Conflict
from tools.models import Call, User


class Decision(NamedTuple):
    approval: UUID
    approve: bool
    edit: str | None = None  # Other arguments, as JSON text.
    reason: str | None = None  # For a no, why. For a yes, a reason in place of the model's.
    on_failure: str = "wait"  # With "continue", it is sent even after an earlier write has failed.


def decide(
    *, user: User, decisions: Sequence[Decision], model: str = "", via: Via = NO_REQUEST
) -> AcceptedTurn:
    """Approve or decline waiting calls in one transaction, and return the turn that follows.

    The turn belongs to the user who asked for the calls, even if a second approver decides them.
    Only that user can choose the `model` that goes on.
    """
    by_id = {decision.approval: decision for decision in decisions}
    calls = access.access_approvals(user, by_id)
    if len({(call.user_id, _conversation_of(call)) for call in calls}) > 1:
        raise ValidationError({"ids": ["Decide the calls of one conversation at a time."]})
    if len(by_id) < len(decisions):
        raise Conflict("A call can be decided only once.")
    asker, conversation_id = calls[0].user, _conversation_of(calls[0])
    if user != asker or not conversation_id:
        via = via._replace(digest="", key_digest="")  # A replay shows the conversation.
    approving = [decision for decision in decisions if decision.approve]
    for orphan in recovery.orphans().filter(user=asker):  # These writes would queue behind its own.
        recovery.reclaim(orphan)
    with accepting(asker, via) as acceptance:
        rights = acceptance.rights
        conversation = (
            access.access_conversation(asker, conversation_id) if conversation_id else None
        )
        assistant = rights.assistant(conversation.assistant_id) if conversation else None
        asked = model if user == asker else ""
        choice = Choice(choose_model(rights, asked, conversation, assistant), assistant)
        # Saying no is always allowed, and an approver is not held to the asker's limits.
        if user == asker and approving:
            check_quotas(user, choice.model) if conversation else budgets.check(user.pk)
        if conversation:
            touch(conversation, choice)
        turn = acceptance.new_turn(conversation, after=calls[0].reply)
        under_way = batches.writes_under_way(calls)
        tickets = list(filter(None, [_apply(by_id[call.pk], call, user, turn) for call in calls]))
        accepted = AcceptedTurn(turn=turn)
        if conversation:
            branches.make_current(cast(UUID, turn.after))
            if assistant or not conversation.assistant_id:  # No model goes on without its prompt.
                accepted = chat_turn(turn, conversation, choice, rights)
    go_on = all(decision.on_failure == "continue" for decision in approving)
    held = [c for c in calls if by_id[c.pk].approve and c.state != Call.State.RUNNING]
    return replace(accepted, after=under_way + held, decided=calls, tickets=tickets, go_on=go_on)


def _conversation_of(call: Call) -> UUID | None:
    """The id of the conversation whose model made the call, or None, as for an undo."""
    return call.workspace.conversation_id if call.reply else None


def _apply(decision: Decision, call: Call, by: User, turn: Turn) -> Ticket | None:
    try:
        if decision.approve:
            return approvals.approve(
                call, by=by, turn=turn.pk, edit=decision.edit, reason=decision.reason
            )
        approvals.decline(call, by=by, reason=decision.reason or "")
    except approvals.AlreadyDecided:
        if call.state == Call.State.WAITING and call.confirmed_at and by == call.user:
            raise Conflict("You have confirmed this call. Only its approvers can run it.") from None
        raise Conflict("This call was already decided, withdrawn or has expired.") from None
    except approvals.InvalidEdit as error:
        raise ValidationError({"arguments": [str(error)]}) from None
    return None
