"""Which model and which assistant a turn has."""

from dataclasses import replace
from typing import NamedTuple

from rest_framework.exceptions import ValidationError

from assistant.errors import Conflict
from assistant.models import Conversation
from assistant.providers.available import NO_MODEL, models_for
from assistant.providers.model import ChatModel
from tools.models import Assistant
from tools.permissions import Rights


class Choice(NamedTuple):
    model: ChatModel
    assistant: Assistant | None

    @property
    def assistant_id(self) -> int | None:
        return self.assistant.pk if self.assistant else None


def choose(
    rights: Rights, conversation: Conversation | None, model: str, assistant: str = ""
) -> Choice:
    """From the names that were asked for. An empty one leaves it to the conversation."""
    chosen = choose_assistant(rights, assistant, conversation)
    return Choice(choose_model(rights, model, conversation, chosen), chosen)


def choose_model(rights: Rights, asked: str, *usual: Conversation | Assistant | None) -> ChatModel:
    """The model that was asked for, or the first usual one that the user has, or their default."""
    models = models_for(rights)
    by_name = {model.name: model for model in models}
    if asked and asked not in by_name:
        choices = f"You have no such model. Choose one of: {', '.join(by_name)}."
        raise ValidationError({"model": [choices if models else NO_MODEL.problem]})
    names = [asked, *(one.model for one in usual if one)]
    default = models[0] if models else replace(NO_MODEL, name=next(filter(None, names), ""))
    return next((by_name[name] for name in names if name in by_name), default)


def choose_assistant(
    rights: Rights, asked: str, conversation: Conversation | None
) -> Assistant | None:
    """The conversation's assistant, or for a new conversation the one that was asked for."""
    if conversation is None:
        named = rights.assistant_named(asked) if asked else None
        if asked and not named:
            names = ", ".join(one.name for one in rights.assistants)
            choices = f" Choose one of: {names}." if names else ""
            raise ValidationError({"assistant": [f"You have no such assistant.{choices}"]})
        return named
    assistant = rights.assistant(conversation.assistant_id)
    if conversation.assistant_id and not assistant:
        raise Conflict(
            "This conversation's assistant is no longer available to you. Start a new conversation."
        )
    if asked and not (assistant and asked in (assistant.name, conversation.assistant_name)):
        raise ValidationError({"assistant": ["It is chosen when a conversation starts."]})
    return assistant
