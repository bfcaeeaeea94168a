"""Which model and which assistant a turn has."""

from collections.abc import Sequence
from dataclasses import replace

from rest_framework.exceptions import ValidationError

from assistant.errors import Conflict
from assistant.models import Conversation
from assistant.providers.available import NO_MODEL
from assistant.providers.model import ChatModel
from tools.models import Assistant, User
from tools.permissions import permitted_assistants


def choose_model(
    models: Sequence[ChatModel], asked: str, *usual: Conversation | Assistant | None
) -> ChatModel:
    """The model that was asked for, or the first usual one that the user has, or their default."""
    by_name = {model.name: model for model in models}
    if asked and asked not in by_name:
        choices = f"You have no such model. Choose one of: {', '.join(by_name)}."
        raise ValidationError({"model": [choices if models else NO_MODEL.problem]})
    names = [asked, *(one.model for one in usual if one)]
    default = models[0] if models else replace(NO_MODEL, name=next(filter(None, names), ""))
    return next((by_name[name] for name in names if name in by_name), default)


def choose_assistant(user: User, asked: str, conversation: Conversation | None) -> Assistant | None:
    """The conversation's assistant, or for a new conversation the one that was asked for."""
    if conversation is None:
        by_name = {one.name: one for one in permitted_assistants(user)} if asked else {}
        if asked and asked not in by_name:
            choices = f" Choose one of: {', '.join(by_name)}." if by_name else ""
            raise ValidationError({"assistant": [f"You have no such assistant.{choices}"]})
        return by_name.get(asked)
    assistant = assistant_of(user, conversation)
    if conversation.assistant_id and not assistant:
        raise Conflict(
            "This conversation's assistant is no longer available to you. Start a new conversation."
        )
    if asked and not (assistant and asked in (assistant.name, conversation.assistant_name)):
        raise ValidationError({"assistant": ["It is chosen when a conversation starts."]})
    return assistant


def assistant_of(user: User, conversation: Conversation) -> Assistant | None:
    """None if the conversation has no assistant, or the user may no longer use it."""
    available = permitted_assistants(user) if conversation.assistant_id else []
    return next((one for one in available if one.pk == conversation.assistant_id), None)
