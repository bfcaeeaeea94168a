"""Listing and deciding the calls that wait."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

from django.conf import settings
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from assistant.api.base import StreamView, streams, user_of, valid
from assistant.api.limits import LimitedView
from assistant.api.serializers import DecisionSerializer, Input, VerdictSerializer
from assistant.api.turns import IDEMPOTENCY_KEY, once
from assistant.conversations.access import access_approvals
from assistant.conversations.representation import PublicApproval, public_approval
from assistant.turns.decisions import Decision, decide
from tools.calls import approvals, inbox, plans, undo
from tools.models import Call, User

# A page ends with the call that reaches either. All of its calls fit in one decision.
MOST_DECIDED = settings.TOOLCRIB_MAX_REPLY_CALLS + plans.MOST_CALLS
PAGE_CALLS, PAGE_CHARACTERS = MOST_DECIDED, 2_000_000
DESCRIPTION_CHARACTERS = RESULT_CHARACTERS = 2000


class ListedApproval(PublicApproval):
    description: str
    problem: str
    connect_url: str
    can_undo: bool
    can_bring_back: bool
    read_only: bool
    approver: str
    result: str


class OpenCall(TypedDict):
    id: UUID
    state: str
    confirmed: bool
    approvers: list[str]
    problem: str
    looked_up_at: datetime | None  # It changes when there is more to read of its effect.


class RunningCall(TypedDict):
    id: UUID
    name: str
    queued: bool
    turn: UUID | None


class DecisionsSerializer(VerdictSerializer):
    ids = serializers.ListField(
        child=serializers.UUIDField(),
        allow_empty=False,
        max_length=MOST_DECIDED,
        help_text="Of one conversation, or one person's calls that belong to none.",
    )

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if self.initial_data.get("arguments") is not None:  # Ignored, it would run them unedited.
            raise serializers.ValidationError({"arguments": ["Edit one call at a time."]})
        return data


class CallsSerializer(Input):
    ids = serializers.ListField(
        child=serializers.UUIDField(), allow_empty=False, max_length=MOST_DECIDED
    )


class OffsetSerializer(Input):
    conversation = serializers.UUIDField(default=None, help_text="Only this one's calls.")
    offset = serializers.IntegerField(default=0, min_value=0)


class InboxSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="Of all pages.")
    results = serializers.SerializerMethodField()
    running = serializers.SerializerMethodField(help_text="Approved calls that have yet to end.")

    def get_results(self, page: dict[str, Any]) -> list[ListedApproval]:
        return list(page["results"])

    def get_running(self, page: dict[str, Any]) -> list[RunningCall]:
        return [
            {"id": call.pk, "name": call.name, "queued": call.is_queued, "turn": call.run_by}
            for call in page["running"]
        ]


class WatchedSerializer(Input):
    conversation = serializers.UUIDField(default=None)


class SummarySerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="How many calls wait for your decision.")
    open = serializers.SerializerMethodField(help_text="The conversation's unfinished calls.")

    def get_open(self, summary: dict[str, Any]) -> list[OpenCall]:
        statuses = inbox.statuses_of(summary["open"])
        return [
            {
                "id": call.pk,
                "state": call.state,
                "confirmed": call.confirmed_at is not None,
                "approvers": statuses[call.pk].approvers,
                "problem": statuses[call.pk].problem,
                "looked_up_at": call.looked_up_at,
            }
            for call in summary["open"]
        ]


class Approvals(StreamView):
    @extend_schema(
        parameters=[OffsetSerializer], responses=InboxSerializer, operation_id="approvals_list"
    )
    def get(self, request: Request) -> Response:
        """List the tool calls that wait for you to approve or decline them, the oldest first."""
        user, asked = user_of(request), valid(OffsetSerializer, request.query_params)
        waiting, offset = inbox.waiting_for(user), asked["offset"]
        if asked["conversation"]:
            waiting = [call for call in waiting if call.workspace_id == asked["conversation"]]
        page = _page(waiting[offset : offset + PAGE_CALLS], user)
        listed = {"count": len(waiting), "results": page, "running": inbox.under_way_for(user)}
        return Response(InboxSerializer(listed).data)

    @streams(DecisionsSerializer, parameters=[IDEMPOTENCY_KEY], operation_id="approvals_decide")
    def post(self, request: Request) -> StreamingHttpResponse:
        """Approve or decline several waiting tool calls, all or none, and stream the turn."""
        fields = valid(DecisionsSerializer, request.data)
        ids, model = fields.pop("ids"), fields.pop("model")
        decisions = [Decision(id, **fields) for id in dict.fromkeys(ids)]
        return once(request, decide, decisions=decisions, model=model)


class Approval(StreamView):
    @extend_schema(
        responses={200: OpenApiResponse(OpenApiTypes.OBJECT, "Like an entry of the list.")}
    )
    def get(self, request: Request, id: UUID) -> Response:
        """Read a tool call that you made or may approve, whether or not it still waits."""
        user = user_of(request)
        [call] = access_approvals(user, [id])
        if call.state == Call.State.WAITING and call.created < approvals.oldest_valid():
            approvals.expire(Call.objects.filter(pk=id))
            call.refresh_from_db()
        return Response(_listed(call, inbox.statuses_of([call])[id], user))

    @streams(DecisionSerializer, parameters=[IDEMPOTENCY_KEY])
    def post(self, request: Request, id: UUID) -> StreamingHttpResponse:
        """Approve or decline a waiting tool call, and stream the turn.

        409 if the call was already decided or withdrawn.
        """
        fields = valid(DecisionSerializer, request.data)
        model = fields.pop("model")
        return once(request, decide, decisions=[Decision(id, **fields)], model=model)


class Summary(LimitedView):
    @extend_schema(parameters=[WatchedSerializer], responses=SummarySerializer)
    def get(self, request: Request) -> Response:
        """Count the tool calls that wait for your decision. Cheap enough to poll.

        Given a `conversation`, also list your unfinished calls in it.
        """
        user, watched = user_of(request), valid(WatchedSerializer, request.query_params)
        calls = []
        if conversation := watched["conversation"]:
            own = Call.objects.filter(user=user, workspace=conversation)
            calls = inbox.brief(own.filter(state__in=Call.OPEN))
        summary = {"count": inbox.count_to_decide(user), "open": calls}
        return Response(SummarySerializer(summary).data)


class Undo(LimitedView):
    @extend_schema(request=CallsSerializer, responses=CallsSerializer)
    def post(self, request: Request) -> Response:
        """Undo your writes: create tool calls that restore the values they overwrote.

        The new calls wait for approval. Returns their ids.
        """
        calls = undo.undo(user_of(request), valid(CallsSerializer, request.data)["ids"])
        return Response({"ids": [call.pk for call in calls]})


class BringBack(LimitedView):
    @extend_schema(request=CallsSerializer, responses=CallsSerializer)
    def post(self, request: Request) -> Response:
        """Create new copies of your withdrawn or cancelled tool calls, without asking the model.

        The copies wait for approval. Returns their ids.
        """
        calls = undo.bring_back(user_of(request), valid(CallsSerializer, request.data)["ids"])
        return Response({"ids": [call.pk for call in calls]})


def _page(calls: list[Call], viewer: User) -> Iterator[ListedApproval]:
    """Yield one page of the inbox: these calls, serialised, until a size limit is reached."""
    statuses, size, step = inbox.statuses_of(calls), 0, 100
    rows = (
        Call.objects.filter(state=Call.State.WAITING)
        .select_related("user", "workspace")
        .defer("timeline")
    )
    for at in range(0, len(calls), step):
        ids = [call.pk for call in calls[at : at + step]]
        for call in filter(None, map(rows.in_bulk(ids).get, ids)):
            yield (listed := _listed(call, statuses[call.pk], viewer))
            size += len(listed["arguments_text"] or "")
            if size >= PAGE_CHARACTERS:
                return


def _listed(call: Call, status: inbox.ApprovalStatus, viewer: User) -> ListedApproval:
    public = public_approval(call, viewer=viewer)
    if call.state == Call.State.WAITING:
        public["approvers"] = status.approvers
    elif not public["is_own"] and call.approver != viewer.username:
        # An approver learns only how a call ended that they did not decide.
        public |= {"arguments_text": None, "given_files": [], "reason": "", "effect": None}
    is_own = public["is_own"]
    # An approver is told why a call that they approved was not run, and never any other result.
    is_told = is_own or (call.approver == viewer.username and call.can_bring_back)
    return {
        **public,
        "description": status.description[:DESCRIPTION_CHARACTERS],
        "problem": status.problem,
        "read_only": call.read_only,
        "approver": call.approver,
        "result": call.result[:RESULT_CHARACTERS] if is_told else "",
        "connect_url": status.connect_url if is_own else "",
        "can_undo": is_own and call.can_undo,
        "can_bring_back": is_own and call.can_bring_back,
    }
