"""The endpoint with which a user reports that a turn was offered the wrong tools."""

from uuid import UUID

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.base import user_of
from assistant.api.limits import LimitedView
from assistant.conversations.access import access_turn
from assistant.conversations.branches import question_behind
from assistant.models import Message, SelectionFeedback, Turn

_STATE = inline_serializer("WrongTools", {"reported": serializers.BooleanField()})


@extend_schema(request=None, responses=_STATE)
class WrongTools(LimitedView):
    def get(self, request: Request, id: UUID) -> Response:
        """Whether this turn's tools have been reported as wrong."""
        turn = access_turn(user_of(request), id)
        return Response({"reported": SelectionFeedback.objects.filter(turn=turn).exists()})

    def put(self, request: Request, id: UUID) -> Response:
        """Report that the turn had the wrong tools. Admins can then read the message it answers."""
        turn = access_turn(user_of(request), id)
        SelectionFeedback.objects.get_or_create(turn=turn, defaults={"message_id": _question(turn)})
        return Response({"reported": True})

    def delete(self, request: Request, id: UUID) -> Response:
        """Withdraw your report that this turn had the wrong tools."""
        SelectionFeedback.objects.filter(turn=access_turn(user_of(request), id)).delete()
        return Response({"reported": False})


def _question(turn: Turn) -> int:
    """The number of the user message that the turn answers, even if the turn is a retry."""
    messages = Message.objects.filter(conversation=turn.conversation_id)
    rows = list(messages.only("id", "parent", "turn", "role"))
    first = next((row.id for row in rows if row.turn_id == turn.pk), None)
    if question := question_behind(rows, first or turn.after):
        return question.number
    raise NotFound("This turn has no message to report.")
