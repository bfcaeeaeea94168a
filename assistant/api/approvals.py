"""Listing and deciding the calls that wait."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.base import StreamView, streams, user_of, valid
from assistant.api.serializers import DecisionSerializer, Input
from assistant.api.turns import IDEMPOTENCY_KEY, once
from assistant.conversations.representation import PublicApproval, public_approval
from assistant.turns import start
from tools.calls.approvals import waiting_for


class DecisionsSerializer(Input):
    ids = serializers.ListField(
        child=serializers.UUIDField(),
        allow_empty=False,
        max_length=settings.TOOLCRIB_MAX_REPLY_CALLS,
        help_text="Of one conversation.",
    )
    approve = serializers.BooleanField()
    reason = serializers.CharField(default="", allow_blank=True, max_length=2000)


class InboxSerializer(serializers.Serializer[Any]):
    results = serializers.SerializerMethodField()

    def get_results(self, user: Any) -> list[PublicApproval]:
        return [public_approval(call, viewer=user) for call in waiting_for(user)]


class Approvals(StreamView):
    @extend_schema(responses=InboxSerializer, operation_id="approvals_list")
    def get(self, request: Request) -> Response:
        """The waiting calls that you may decide, the oldest first."""
        return Response(InboxSerializer(user_of(request)).data)

    @streams(DecisionsSerializer, parameters=[IDEMPOTENCY_KEY], operation_id="approvals_decide")
    def post(self, request: Request) -> StreamingHttpResponse:
        """Run or decline several waiting calls: all of them, or none."""
        fields = valid(DecisionsSerializer, request.data)
        decisions = [start.Decision(id, **fields) for id in dict.fromkeys(fields.pop("ids"))]
        return once(request, start.decide, decisions=decisions)


class Approval(StreamView):
    @streams(DecisionSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Run or decline a waiting call. 409 if it was already decided or withdrawn."""
        decision = start.Decision(id, **valid(DecisionSerializer, request.data))
        return once(request, start.decide, decisions=[decision])
