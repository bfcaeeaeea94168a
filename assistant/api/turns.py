"""Starting, following and stopping turns."""

import json
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import generics
from rest_framework.exceptions import ParseError
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from assistant.api import serializers
from assistant.api.base import Pages, StreamView, streams, user_of, valid
from assistant.api.event_stream import EventStream, ag_ui_frames
from assistant.api.limits import LimitedView, open_streams
from assistant.conversations.access import access_conversation, access_turn, turn_to_stop
from assistant.models import Turn
from assistant.turns import start, store
from assistant.turns.accepting import AcceptedTurn, Repeated, Via
from assistant.turns.follow import follow, outcomes_only
from assistant.turns.runner import runner
from tools.models import User
from tools.text import sha256_of

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="Any text. Repeating a request with it replays the first one's turn.",
)


def launch(accepted: AcceptedTurn, viewer: User) -> StreamingHttpResponse:
    """Start the turn and return its event stream. A second approver gets only calls' states."""
    batches = runner.launch(accepted).follow()
    if viewer.pk != accepted.turn.user_id:
        batches = outcomes_only(batches, accepted, viewer)
    return EventStream(ag_ui_frames(batches, viewer.pk))


def replay(turn: Turn, user: User, *, after: int = 0) -> StreamingHttpResponse:
    open_streams.check(user.pk)
    return EventStream(ag_ui_frames(follow(turn, after=after), user.pk))


def once(
    request: Request, begin: Callable[..., AcceptedTurn], **fields: Any
) -> StreamingHttpResponse:
    """Start a turn with `begin` and stream it, or replay it if the idempotency key repeats."""
    user, via = user_of(request), via_of(request, fields | {"seen": None})
    try:
        return launch(begin(user=user, via=via, **fields), user)
    except Repeated as repeat:
        return replay(repeat.turn, user)


def via_of(request: Request, content: object) -> Via:
    """Identify a request by its API token and a hash of its idempotency key and `content`.

    A turn stores this `Via`, so that a repeat of the request is recognised.
    """
    via = Via(token_id=getattr(request.auth, "pk", None))
    if key := request.headers.get(IDEMPOTENCY_KEY.name):
        # Files count by their names. Another request under the same key is not a repeat.
        whole = json.dumps([key, request.path, content], default=str)
        via = via._replace(digest=sha256_of(whole), key_digest=sha256_of(key))
    return via


def _post(
    request: Request,
    id: UUID | None,
    begin: Callable[..., AcceptedTurn],
    shape: type[serializers.Input],
) -> StreamingHttpResponse:
    conversation = access_conversation(user_of(request), id) if id else None
    return once(request, begin, conversation=conversation, **valid(shape, request.data))


class Send(StreamView):
    @streams(serializers.MessageSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID | None = None) -> Any:
        """Send a message, and stream the turn. 409 while a turn runs in the conversation."""
        return _post(request, id, start.send_message, serializers.MessageSerializer)


class SendFiles(StreamView):
    parser_classes = [MultiPartParser]

    @streams(serializers.MessageWithFilesSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID | None = None) -> Any:
        """Send a message with files, and stream the turn."""
        return _post(request, id, start.send_message, serializers.MessageWithFilesSerializer)


class Retry(StreamView):
    @streams(serializers.RetrySerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Regenerate an answer, and stream the turn. The old answer is kept, and no call reruns."""
        return _post(request, id, start.retry, serializers.RetrySerializer)


class EditMessage(StreamView):
    @streams(serializers.MessageEditSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Send a new version of an earlier message, with its files. The old one is kept."""
        return _post(request, id, start.edit_message, serializers.MessageEditSerializer)


class EditWithFiles(StreamView):
    parser_classes = [MultiPartParser]

    @streams(serializers.EditWithFilesSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Send a new version of an earlier message, with more files."""
        return _post(request, id, start.edit_message, serializers.EditWithFilesSerializer)


@extend_schema_view(get=extend_schema(parameters=[serializers.KeySerializer]))
class Started(LimitedView, generics.ListAPIView[Turn]):
    """The turns that you started with an idempotency key, to learn if a lost request arrived."""

    queryset = Turn.objects.none()
    serializer_class = serializers.StartedTurnSerializer  # type: ignore[assignment]
    pagination_class = Pages

    def get_queryset(self) -> QuerySet[Turn]:
        key = valid(serializers.KeySerializer, self.request.query_params)["key"]
        started = Turn.objects.filter(user=user_of(self.request), key_digest=sha256_of(key))
        return started.order_by("created")


class Events(StreamView):
    @streams(None, parameters=[OpenApiParameter("Last-Event-ID", int, OpenApiParameter.HEADER)])
    def get(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Replay a turn's events, and follow it to its end."""
        turn = access_turn(user_of(request), id)
        last = request.headers.get("Last-Event-ID") or "0"
        if not last.isdecimal() or len(last) > 15:
            raise ParseError("Last-Event-ID must be the id of an event of this turn.")
        return replay(turn, user_of(request), after=int(last))


class Cancel(APIView):
    @extend_schema(request=None, responses={202: None})
    def post(self, request: Request, id: UUID) -> Response:
        """Stop a turn. A write that is under way is left to finish, and no other is sent."""
        store.request_stop(Turn.objects.filter(pk=turn_to_stop(user_of(request), id).pk))
        runner.cancel(id)
        return Response(status=202)
