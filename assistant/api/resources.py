"""Conversations, the caller's tools and the caller."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from assistant import deletion
from assistant.api import serializers
from assistant.api.base import Pages, user_of, valid
from assistant.api.limits import LimitedView
from assistant.api.turns import Send
from assistant.conversations import actions
from assistant.conversations.access import access_conversation
from assistant.models import Conversation
from assistant.turns import start
from assistant.turns.accepting import choose_assistant
from tools.models import Tool, User
from tools.permissions import rights_of


@extend_schema_view(get=extend_schema(parameters=[serializers.SearchSerializer]))
class Conversations(Send, generics.ListAPIView[Conversation]):
    """Your conversations, the most recent first."""

    queryset = Conversation.objects.none()  # Tells OpenAPI the model.
    serializer_class = serializers.ListedConversationSerializer
    pagination_class = Pages

    def get_queryset(self) -> QuerySet[Conversation]:
        words = valid(serializers.SearchSerializer, self.request.query_params)["q"]
        return actions.search(user_of(self.request), words)


class OneConversation(LimitedView, generics.RetrieveUpdateDestroyAPIView[Conversation]):
    """A conversation with its turns, messages, calls and results."""

    http_method_names = ["get", "patch", "delete"]
    serializer_class = serializers.WholeConversationSerializer

    def get_object(self) -> Conversation:
        return access_conversation(user_of(self.request), self.kwargs["id"])

    def perform_update(self, serializer: BaseSerializer[Conversation]) -> None:
        if title := serializer.validated_data.get("title"):
            actions.rename(serializer.instance, title=title)  # type: ignore[arg-type]

    def perform_destroy(self, instance: Conversation) -> None:
        deletion.delete(instance)


class Branches(LimitedView):
    @extend_schema(responses=serializers.AllBranchesSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Read a conversation with the messages of all its branches, not only the current one."""
        conversation = access_conversation(user_of(request), id)
        return Response(serializers.AllBranchesSerializer(conversation).data)

    @extend_schema(
        request=serializers.BranchSerializer, responses=serializers.WholeConversationSerializer
    )
    def put(self, request: Request, id: UUID) -> Response:
        """Switch the conversation to the branch that has a given message. 409 while a turn runs."""
        conversation = access_conversation(user_of(request), id)
        fields = valid(serializers.BranchSerializer, request.data)
        start.switch_branch(user=user_of(request), conversation=conversation, **fields)
        return Response(serializers.WholeConversationSerializer(conversation).data)


@extend_schema_view(get=extend_schema(parameters=[serializers.ToolSearchSerializer]))
class Tools(LimitedView, generics.ListAPIView[Tool]):
    """The tools that you may use now."""

    queryset = Tool.objects.none()
    serializer_class = serializers.ToolSerializer
    pagination_class = Pages

    def get_queryset(self) -> Any:
        asked = valid(serializers.ToolSearchSerializer, self.request.query_params)
        rights, words = rights_of(user_of(self.request)), asked["q"].casefold()
        assistant = choose_assistant(rights, asked["assistant"], None)
        tools = rights.tools(assistant.pk if assistant else None).tools.values()
        return [tool for tool in tools if words in f"{tool.name} {tool.description}".casefold()]


class Me(LimitedView, generics.RetrieveUpdateAPIView[User]):
    """Your preferences, and the models and assistants to choose from."""

    http_method_names = ["get", "patch"]
    serializer_class = serializers.MeSerializer

    def get_object(self) -> User:
        return user_of(self.request)
