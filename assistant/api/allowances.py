"""Endpoints for a user's allowances, which let calls in a chat or routine skip approval."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from assistant.api.base import holding_token, user_of, valid
from assistant.api.limits import LimitedView
from assistant.api.serializers import Input
from assistant.conversations.access import access_conversation
from tools.calls import allowances
from tools.errors import NotFound
from tools.models import Allowance, Call

ARGUMENT_CHARACTERS = 200


class NewAllowanceSerializer(Input):
    call = serializers.UUIDField(help_text="A call of yours. Calls like it are allowed.")
    open = serializers.ListField(
        child=serializers.CharField(),
        default=list,
        max_length=1000,
        help_text="Its arguments that may have any value. The others must be the same.",
    )
    for_routine = serializers.BooleanField(
        default=False, help_text="Allow them in every run of the routine that made the call."
    )


class AllowanceSerializer(serializers.ModelSerializer[Allowance]):
    conversation = serializers.UUIDField(source="workspace.conversation_id", allow_null=True)
    routine = serializers.UUIDField(source="workspace.routine.pk", allow_null=True)
    tools: Any = serializers.SlugRelatedField(slug_field="name", many=True, read_only=True)
    open = serializers.ListField(source="open_arguments", child=serializers.CharField())

    class Meta:
        model = Allowance
        fields = ["id", "name", "conversation", "routine", "tools", "arguments", "open", "per_day"]


class AllowancesSerializer(serializers.Serializer[Any]):
    results = AllowanceSerializer(many=True)


class ExampleSerializer(serializers.Serializer[Call]):
    state = serializers.CharField()
    arguments_text = serializers.SerializerMethodField()

    def get_arguments_text(self, call: Call) -> str:
        return call.written[:ARGUMENT_CHARACTERS]


class PreviewSerializer(serializers.Serializer[Any]):
    tried = serializers.IntegerField(help_text="Your latest calls to the tool that had to wait.")
    passed = serializers.IntegerField(help_text="How many of them it would have run.")
    declined = serializers.IntegerField(help_text="How many of those you declined.")
    examples = ExampleSerializer(many=True, help_text="Declined ones first.")
    routine = serializers.CharField(allow_null=True, help_text="The name of the call's routine.")
    open = serializers.ListField(source="open_arguments", child=serializers.CharField())


def _asked_for(request: Request) -> tuple[Allowance, Call]:
    """Build the unsaved allowance that a request asks for. Also return the call it is based on."""
    user, fields = user_of(request), valid(NewAllowanceSerializer, request.data)
    call = user.calls.select_related("workspace", "tool").filter(pk=fields["call"]).first()
    if call is None:
        raise NotFound("There is no such call.")
    allowance = allowances.like(
        call, open_arguments=fields["open"], for_routine=fields["for_routine"]
    )
    access_conversation(user, call.workspace_id)
    return allowance, call


class Allowances(LimitedView):
    @extend_schema(responses=AllowancesSerializer, operation_id="allowances_list")
    def get(self, request: Request) -> Response:
        """List your allowances, which let matching tool calls run without approval."""
        own = allowances.own_allowances(user_of(request)).select_related("workspace__routine")
        return Response(AllowancesSerializer({"results": own}).data)

    @extend_schema(request=NewAllowanceSerializer, responses={201: AllowanceSerializer})
    def post(self, request: Request) -> Response:
        """Create an allowance, so that later tool calls like a given one run without approval.

        It applies in that call's conversation or routine.
        """
        allowance, call = _asked_for(request)
        with holding_token(request) as tokens:
            allowance = allowances.save_own(allowance, call)
            for routine in user_of(request).routines.filter(pk=allowance.workspace_id):
                routine.tokens.add(*tokens)
        return Response(AllowanceSerializer(allowance).data, status=201)


class AllowancePreview(LimitedView):
    @extend_schema(request=NewAllowanceSerializer, responses=PreviewSerializer)
    def post(self, request: Request) -> Response:
        """Preview which of your past calls an allowance would have covered. Nothing is saved."""
        allowance, call = _asked_for(request)
        tools = [call.tool] if call.tool else []
        preview = allowances.preview(allowance, tools, user_of(request).calls.all())
        routine = user_of(request).routines.filter(pk=call.workspace.parent_id).first()
        named = {"routine": routine.name if routine else None}
        return Response(PreviewSerializer(preview._asdict() | named).data)


class OneAllowance(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        """Revoke one of your allowances. No call that it allowed is sent from now on."""
        if not allowances.own_allowances(user_of(request)).filter(pk=id).delete()[0]:
            raise NotFound("There is no such allowance.")
        return Response(status=204)
