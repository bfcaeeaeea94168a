"""Starting a turn by approving or declining calls that wait."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast
from uuid import UUID

from rest_framework.exceptions import ValidationError

from assistant.conversations import access, branches
from assistant.errors import Conflict
from assistant.models import Turn
from assistant.turns.accepted import AcceptedTurn
from assistant.turns.accepting import accepting, touch
from assistant.turns.choices import Choice, choose_model
from assistant.turns.quotas import check_budgets, check_quotas
from tools.calls import approvals, dispatch
from tools.models import Call, User


class Decision(NamedTuple):
    approval: UUID
    approve: bool
    edit: str | None = None  # Other arguments, as JSON text.
    reason: str = ""


def decide(*, user: User, decisions: Sequence[Decision], digest: str = "") -> AcceptedTurn:
    """Approve or decline waiting calls: all of these decisions, or none.

    The turn is that of whoever asked for the calls, even if a second approver decides them.
    """
    calls = access.access_approvals(user, [decision.approval for decision in decisions])
    if len({(call.user_id, call.conversation_id) for call in calls}) > 1:
        raise ValidationError({"ids": ["Decide the calls of one conversation at a time."]})
    asker, conversation_id = calls[0].user, calls[0].conversation_id
    digest = digest if user == asker and conversation_id else ""  # A replay shows the conversation.
    with accepting(asker, digest) as acceptance:
        conversation = (
            access.access_conversation(asker, conversation_id) if conversation_id else None
        )
        assistant = acceptance.rights.assistant(conversation.assistant_id) if conversation else None
        choice = Choice(choose_model(acceptance.rights, "", conversation, assistant), assistant)
        # Saying no is always allowed, and an approver is not held to the asker's limits.
        if user == asker and any(decision.approve for decision in decisions):
            check_quotas(user, choice.model) if conversation else check_budgets(user)
        if conversation:
            touch(conversation, choice)
        turn = acceptance.new_turn(conversation, after=calls[0].reply)
        by_id = {call.pk: call for call in calls}
        tickets = list(filter(None, [_apply(d, by_id[d.approval], user, turn) for d in decisions]))
        if not conversation:
            origin = dispatch.Origin(asker, turn=turn.pk)
            return AcceptedTurn(turn=turn, origin=origin, decided=calls, tickets=tickets)
        branches.make_current(cast(UUID, turn.after))
        accepted: AcceptedTurn = acceptance.chat_turn(turn, conversation, choice)
        if conversation.assistant_id and not assistant:  # No model goes on without its prompt.
            accepted = AcceptedTurn(turn=turn, origin=accepted.origin)
    return replace(accepted, decided=calls, tickets=tickets)


def _apply(decision: Decision, call: Call, by: User, turn: Turn) -> dispatch.Ticket | None:
    try:
        if decision.approve:
            return approvals.approve(call, by=by, turn=turn.pk, edit=decision.edit)
        approvals.decline(call, by=by, reason=decision.reason)
    except approvals.AlreadyDecided:
        if call.state == Call.State.WAITING and call.confirmed_at and by == call.user:
            raise Conflict("You have confirmed this call. Only its approvers can run it.") from None
        raise Conflict("This call was already decided, withdrawn or has expired.") from None
    except approvals.InvalidEdit as error:
        raise ValidationError({"arguments": [str(error)]}) from None
    return None
