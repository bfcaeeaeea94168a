"""Starting, following and stopping turns."""

from typing import Any
from uuid import UUID

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ParseError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from assistant.api import serializers
from assistant.api.base import StreamView, streams, user_of, valid
from assistant.api.formats import event_stream
from assistant.conversations.access import access_conversation, access_turn
from assistant.turns import start, store
from assistant.turns.follow import follow
from assistant.turns.runner import runner


def launch(accepted: start.AcceptedTurn) -> StreamingHttpResponse:
    """Every turn starts here, and so asks the permission helper before anything else."""
    return event_stream(runner.launch(accepted).follow())


def _send(request: Request, shape: type[serializers.Input], id: UUID | None) -> Any:
    user = user_of(request)
    conversation = access_conversation(user, id) if id else None
    message = valid(shape, request.data)
    return launch(start.send_message(user=user, conversation=conversation, **message))


class Send(StreamView):
    @streams(serializers.MessageSerializer)
    def post(self, request: Request, id: UUID | None = None) -> Any:
        """Send a message, and stream the turn. 409 while a turn runs in the conversation."""
        return _send(request, serializers.MessageSerializer, id)


class SendFiles(StreamView):
    parser_classes = [MultiPartParser]

    @streams(serializers.MessageWithFilesSerializer)
    def post(self, request: Request, id: UUID | None = None) -> Any:
        """Send a message with files, and stream the turn."""
        return _send(request, serializers.MessageWithFilesSerializer, id)


class Retry(StreamView):
    @streams(serializers.RetrySerializer)
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Ask again for the last answer. No call is run a second time."""
        user = user_of(request)
        conversation = access_conversation(user, id)
        model = valid(serializers.RetrySerializer, request.data)["model"]
        return launch(start.retry(user=user, conversation=conversation, model=model))


class Approval(StreamView):
    @streams(serializers.DecisionSerializer)
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Run or decline a waiting call. 409 if it was already decided or withdrawn."""
        decision = start.Decision(id, **valid(serializers.DecisionSerializer, request.data))
        return launch(start.decide(user=user_of(request), decisions=[decision]))


class Events(StreamView):
    @streams(None, parameters=[OpenApiParameter("Last-Event-ID", int, OpenApiParameter.HEADER)])
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Replay a turn's events, and follow it to its end."""
        turn = access_turn(user_of(request), id)
        last = request.headers.get("Last-Event-ID") or "0"
        if not last.isdecimal() or len(last) > 15:
            raise ParseError("Last-Event-ID must be the id of an event of this turn.")
        return event_stream(follow(turn, after=int(last)))


class Cancel(APIView):
    @extend_schema(request=None, responses={202: None})
    def post(self, request: Request, id: UUID) -> Response:
        """Stop a turn. A write that is under way is left to finish."""
        store.request_cancel(access_turn(user_of(request), id))
        runner.cancel(id)
        return Response(status=202)
