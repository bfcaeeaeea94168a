import json
from functools import cached_property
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
from tools.calls.gate import approvers_of
from tools.models import Assistant, Tool, User
from tools.permissions import rights_of

Input = serializers.Serializer[None]


class RefusalSerializer(Input):
    detail = serializers.CharField()


class ModelChoiceSerializer(Input):
    model = serializers.CharField(
        default="", allow_blank=True, help_text="By default, the conversation's own."
    )


class TurnSerializer(ModelChoiceSerializer):
    message = serializers.UUIDField(
        source="seen",
        default=None,
        allow_null=True,
        help_text="The last message that you saw, so that a stale client gets 409.",
    )


class RetrySerializer(TurnSerializer):
    answer = serializers.UUIDField(
        default=None, allow_null=True, help_text="The answer's last message. By default the latest."
    )


class TextSerializer(TurnSerializer):
    text = serializers.CharField(trim_whitespace=False, allow_blank=True, default="")

    def validate_text(self, text: str) -> str:
        if len(text) > (limit := settings.TOOLCRIB_MAX_MESSAGE_CHARACTERS):
            raise serializers.ValidationError(f"A message may have {limit:,} characters at most.")
        return text


class MessageEditSerializer(TextSerializer):
    edits = serializers.UUIDField(help_text="The message of yours that this is a new version of.")
    remove = serializers.ListField(
        child=serializers.UUIDField(), default=list, help_text="The ids of its files to leave out."
    )


class FilesSerializer(Input):
    # An empty file is let through, to be refused by name with the other unusable ones.
    files = serializers.ListField(child=serializers.FileField(allow_empty_file=True), default=list)


class EditWithFilesSerializer(MessageEditSerializer, FilesSerializer):
    pass


class BranchSerializer(Input):
    through = serializers.UUIDField(help_text="Any message, such as one of another's `versions`.")


@extend_schema_serializer(examples=[OpenApiExample("A message", {"text": "What time is it?"})])
class MessageSerializer(TextSerializer):
    assistant = serializers.CharField(
        default="", allow_blank=True, help_text="For a new conversation."
    )

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        if not data["text"].strip() and not data.get("files"):
            raise serializers.ValidationError({"text": ["The message is empty."]})
        return data


class MessageWithFilesSerializer(MessageSerializer, FilesSerializer):
    pass


@extend_schema_field({"oneOf": [{"type": "object"}, {"type": "string"}]})
class EditField(serializers.Field[str, Any, str, None]):
    """A field for a call's edited arguments, given as an object or as JSON text.

    The gate checks them as it does a model's.
    """

    def to_internal_value(self, data: Any) -> str:
        return data if isinstance(data, str) else json.dumps(data)


class VerdictSerializer(ModelChoiceSerializer):
    approve = serializers.BooleanField()
    reason = serializers.CharField(
        default=None,
        allow_blank=True,
        allow_null=True,
        max_length=2000,
        help_text="With a no, why. With a yes to your own call, it replaces the model's reason.",
    )
    on_failure = serializers.ChoiceField(
        ["wait", "continue"],
        default="wait",
        help_text="Whether the writes after one that fails wait for approval again, or are sent.",
    )


class DecisionSerializer(VerdictSerializer):
    arguments = EditField(source="edit", default=None, allow_null=True)


class KeySerializer(Input):
    key = serializers.CharField(help_text="An `Idempotency-Key` that you sent.")


class StartedTurnSerializer(Input):
    id = serializers.UUIDField()
    conversation = serializers.UUIDField(
        source="conversation_id", allow_null=True, help_text="Null if it was deleted."
    )


class SearchSerializer(Input):
    q = serializers.CharField(default="", allow_blank=True, max_length=200)


class ToolSearchSerializer(SearchSerializer):
    assistant = serializers.CharField(default="", allow_blank=True, help_text="Only this one's.")


class ConversationSerializer(serializers.ModelSerializer[Conversation]):
    id = serializers.UUIDField(source="pk", read_only=True)
    assistant = serializers.SerializerMethodField()
    assistant_title = serializers.SerializerMethodField()

    class Meta:
        model = Conversation
        fields = ["id", "title", "model", "assistant", "assistant_title", "created", "updated"]
        read_only_fields = ["model", "created", "updated"]

    def get_assistant(self, conversation: Conversation) -> str:
        return self._names(conversation)[0]

    def get_assistant_title(self, conversation: Conversation) -> str:
        name, title = self._names(conversation)
        return title or name

    def _names(self, conversation: Conversation) -> tuple[str, str]:
        """The name and title of the conversation's assistant, or its old name if deleted."""
        id, stored = conversation.assistant_id, (conversation.assistant_name, "")
        return self._assistants.get(id, stored) if id else stored

    @cached_property
    def _assistants(self) -> dict[int, tuple[str, str]]:
        rows = Assistant.objects.values_list("pk", "name", "title")
        return {pk: (name, title) for pk, name, title in rows}


class ListedConversationSerializer(ConversationSerializer):
    match = serializers.CharField(default="", help_text="Where a word of `q` was found.")

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "match"]


class WholeConversationSerializer(ConversationSerializer):
    # Turns first: then a turn that is seen to have ended has all its messages here.
    turns = serializers.SerializerMethodField()
    messages = serializers.SerializerMethodField()
    is_read_only = serializers.SerializerMethodField()

    class Meta(ConversationSerializer.Meta):
        fields = [*ConversationSerializer.Meta.fields, "is_read_only", "turns", "messages"]

    def get_is_read_only(self, conversation: Conversation) -> bool:
        """Whether the conversation is read-only, because you may no longer use its assistant."""
        id = conversation.assistant_id
        return id is not None and not rights_of(conversation.user).assistant(id)

    def get_turns(self, conversation: Conversation) -> list[PublicTurn]:
        return public_turns(conversation)

    def get_messages(self, conversation: Conversation) -> list[PublicMessage]:
        return public_messages(conversation)


class AllBranchesSerializer(WholeConversationSerializer):
    other_messages = serializers.SerializerMethodField()

    class Meta(WholeConversationSerializer.Meta):
        fields = [*WholeConversationSerializer.Meta.fields, "other_messages"]

    def get_other_messages(self, conversation: Conversation) -> list[PublicMessage]:
        """The conversation's messages that are not on its current branch, the oldest first."""
        return public_messages(conversation, others=True)


class AssistantChoice(TypedDict):
    name: str
    title: str
    model: str
    suggestions: list[str]


class ModelChoice(TypedDict):
    name: str
    problem: str


class MeSerializer(serializers.ModelSerializer[User]):
    is_staff = serializers.BooleanField(source="has_admin_access", read_only=True)
    models = serializers.SerializerMethodField()
    assistants = serializers.SerializerMethodField()

    class Meta:
        model = User
        fields = ["username", "is_staff", "tools_enabled", "time_zone", "models", "assistants"]
        read_only_fields = ["username"]

    def get_models(self, user: User) -> list[ModelChoice]:
        return [{"name": model.name, "problem": model.problem} for model in permitted_models(user)]

    def get_assistants(self, user: User) -> list[AssistantChoice]:
        return [
            AssistantChoice(
                name=a.name, title=a.title or a.name, model=a.model, suggestions=a.suggestions
            )
            for a in rights_of(user).assistants
        ]

    def update(self, user: User, changes: dict[str, Any]) -> User:
        # Saving the whole row could undo an admin's deactivation of a moment ago.
        User.objects.filter(pk=user.pk).update(**changes)
        user.refresh_from_db()
        return user


class ToolSerializer(serializers.ModelSerializer[Tool]):
    approvers = serializers.SerializerMethodField(help_text="The groups that approve its calls.")

    class Meta:
        model = Tool
        fields = ["name", "description", "read_only", "approvers"]

    def get_approvers(self, tool: Tool) -> list[str]:
        return approvers_of(tool)
