import json
from typing import Any, TypedDict

from django.conf import settings
from drf_spectacular.utils import OpenApiExample, extend_schema_field, extend_schema_serializer
from rest_framework import serializers

from assistant.conversations.representation import (
    PublicMessage,
    PublicTurn,
    public_messages,
    public_turns,
)
from assistant.models import Conversation
from assistant.providers.available import permitted_models
from tools.models import Tool, User

Input = serializers.Serializer[None]


class RefusalSerializer(Input):
    detail = serializers.CharField()


class ModelChoiceSerializer(Input):
    model = serializers.CharField(
        default="", allow_blank=True, help_text="By default, the conversation's own."
    )


class RetrySerializer(ModelChoiceSerializer):
    message = serializers.UUIDField(
        default=None, allow_null=True, help_text="The last message that you saw. 409 if it isn't."
    )


@extend_schema_serializer(examples=[OpenApiExample("A message", {"text": "What time is it?"})])
class MessageSerializer(ModelChoiceSerializer):
    assistant = serializers.CharField(
        default="", allow_blank=True, help_text="For a new conversation."
    )
    text = serializers.CharField(trim_whitespace=False, allow_blank=True, default="")

    def validate_text(self, text: str) -> str:
        if len(text) > (limit := settings.TOOLCRIB_MAX_MESSAGE_CHARACTERS):
            raise serializers.ValidationError(f"A message may have {limit:,} characters at most.")
        return text

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if not data["text"].strip() and not data.get("files"):
            raise serializers.ValidationError({"text": ["The message is empty."]})
        return data


class MessageWithFilesSerializer(MessageSerializer):
    # An empty file is let through, to be refused by name with the other unusable ones.
    files = serializers.ListField(child=serializers.FileField(allow_empty_file=True), default=list)


@extend_schema_field({"oneOf": [{"type": "object"}, {"type": "string"}]})
class EditField(serializers.Field[str, Any, str, None]):
    """Arguments as an object or as its JSON text. Dispatch judges them as it does a model's."""

    def to_internal_value(self, data: Any) -> str:
        return data if isinstance(data, str) else json.dumps(data)


class DecisionSerializer(Input):
    approve = serializers.BooleanField()
    arguments = EditField(source="edit", default=None, allow_null=True)
    reason = serializers.CharField(default="", allow_blank=True, max_length=2000)


class SearchSerializer(Input):
    q = serializers.CharField(default="", allow_blank=True, max_length=200)


class ConversationSerializer(serializers.ModelSerializer[Conversation]):
    assistant = serializers.CharField(source="assistant_name", read_only=True)

    class Meta:
        model = Conversation
        fields = ["id", "title", "model", "assistant", "created", "updated"]
        read_only_fields = ["id", "model", "created", "updated"]


class ListedConversationSerializer(ConversationSerializer):
    match = serializers.CharField(default="", help_text="Where a word of `q` was found.")

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "match"]


class WholeConversationSerializer(ConversationSerializer):
    # Turns first: then a turn that is seen to have ended has all its messages here.
    turns = serializers.SerializerMethodField()
    messages = serializers.SerializerMethodField()

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "turns", "messages"]

    def get_turns(self, conversation: Conversation) -> list[PublicTurn]:
        return public_turns(conversation)

    def get_messages(self, conversation: Conversation) -> list[PublicMessage]:
        return public_messages(conversation)


class ModelChoice(TypedDict):
    name: str
    problem: str


class MeSerializer(serializers.ModelSerializer[User]):
    models = serializers.SerializerMethodField()

    class Meta:
        model = User
        fields = ["username", "is_staff", "tools_enabled", "time_zone", "models"]
        read_only_fields = ["username", "is_staff"]

    def get_models(self, user: User) -> list[ModelChoice]:
        return [{"name": model.name, "problem": model.problem} for model in permitted_models(user)]

    def update(self, user: User, changes: dict[str, Any]) -> User:
        # Saving the whole row could undo an admin's deactivation of a moment ago.
        User.objects.filter(pk=user.pk).update(**changes)
        user.refresh_from_db()
        return user


class ToolSerializer(serializers.ModelSerializer[Tool]):
    class Meta:
        model = Tool
        fields = ["name", "description", "read_only"]
