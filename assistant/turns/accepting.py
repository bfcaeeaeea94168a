"""Accepting a turn: choosing its model, checking quotas and storing it, before anything is run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, connection
from django.utils import timezone

from assistant.models import Conversation, Message, SystemPrompt, Turn
from assistant.models.policy import DEFAULT_SYSTEM_PROMPT
from assistant.providers.available import NO_MODEL, models_for
from assistant.providers.model import ChatModel
from assistant.turns import store
from assistant.turns.history import Branch, load_history
from tools import budgets, db
from tools.calls.gate import Ticket
from tools.errors import Conflict, OverLimit, Refusal
from tools.models import Assistant, Call, User
from tools.permissions import Permitted, Rights, rights_of

# The ORM would take a millisecond to build this, in every turn.
_TURNS_OF_USER = """
    SELECT count(*) FILTER (WHERE created > statement_timestamp() - interval '1 minute'),
           count(*) FILTER (WHERE state = 'running' AND lease_until > statement_timestamp())
    FROM assistant_turn
    WHERE user_id = %s
      AND (created > statement_timestamp() - interval '1 minute' OR state = 'running')
"""


@dataclass(frozen=True, kw_only=True)
class AcceptedTurn:
    """A stored turn that has yet to run. Only the subclass `ChatTurn` also asks a model."""

    turn: Turn
    decided: Sequence[Call] = ()
    tickets: Sequence[Ticket] = ()
    after: Sequence[Call] = ()  # Approved calls without a ticket here, which its writes follow.
    go_on: bool = False  # Whether writes are sent even after one has failed.
    client_thread: str = ""  # What an AG-UI client calls the conversation.


@dataclass(frozen=True, kw_only=True)
class ChatTurn(AcceptedTurn):
    """A turn in which a model answers, with the conversation, model and system prompt for it."""

    conversation: Conversation
    model: ChatModel
    system_prompt: str
    without_tools: bool = False
    opening: tuple[Permitted, Branch] | None = None  # What a new conversation's first round needs.


class Via(NamedTuple):
    """The idempotency key and API token of the request that started a turn, if one did."""

    digest: str = ""  # Of a request that came with an idempotency key.
    token_id: int | None = None  # Revoking this token stops the turn.
    key_digest: str = ""  # Of the idempotency key alone, by which a client can find the turn.


NO_REQUEST = Via()


class Repeated(Exception):
    """Raised for a repeated request, with the turn that its idempotency key already started."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn


class Choice(NamedTuple):
    """The model that answers in a turn, and the assistant, if any, that it answers as."""

    model: ChatModel
    assistant: Assistant | None


@dataclass(frozen=True)
class Acceptance:
    """The state of the open transaction in which a user's new turn is checked and stored."""

    user: User
    rights: Rights
    now: datetime  # By Postgres's clock.
    via: Via

    def new_turn(self, conversation: Conversation | None, **fields: object) -> Turn:
        return Turn.objects.create(
            user=self.user,
            conversation=conversation,
            model=conversation.model if conversation else "",
            lease_until=self.now + store.lease(),
            request_digest=self.via.digest,
            key_digest=self.via.key_digest,
            token_id=self.via.token_id,
            **fields,
        )


@contextmanager
def accepting(user: User, via: Via) -> Iterator[Acceptance]:
    """Open the transaction that checks and stores a user's new turn, under the user's lock.

    Raises `Repeated` if the same request has already started a turn. A repeat is either refused or
    breaks a unique constraint, so only then is it looked for.
    """
    db.prepare_statements()
    try:
        with db.user_lock(user.pk) as now:
            yield Acceptance(user, rights_of(user), now, via)
    except (Refusal, ValidationError, IntegrityError):
        refuse_repeat(user, via)
        raise


def refuse_repeat(user: User, via: Via) -> None:
    """Raise `Repeated` if the same request has already started a turn."""
    if via.digest and (turn := Turn.objects.filter(user=user, request_digest=via.digest).first()):
        raise Repeated(turn)


def chat_turn(
    turn: Turn,
    conversation: Conversation,
    choice: Choice,
    rights: Rights,
    *,
    stored: Sequence[Message] = (),
    without_tools: bool = False,
) -> ChatTurn:
    """Build a ChatTurn from a stored turn, adding its model and its system prompt.

    `stored` holds the messages that came with the turn. If they are the whole conversation, the
    turn starts from them and from `rights`, and need not read either again.
    """
    prompt = _site_prompt(rights.version)
    if choice.assistant and choice.assistant.prompt:
        prompt += f"\n\n{choice.assistant.prompt}"
    opening = None
    if stored and stored[0].parent is None:
        permitted = Permitted() if without_tools else rights.tools(conversation.assistant_id)
        history = load_history(
            conversation,
            end=stored[-1].id,
            model=choice.model,
            permitted=permitted,
            messages=stored,
        )
        opening = permitted, history
    return ChatTurn(
        turn=turn,
        conversation=conversation,
        model=choice.model,
        system_prompt=prompt,
        without_tools=without_tools,
        opening=opening,
    )


def touch(conversation: Conversation, choice: Choice) -> None:
    """Save the conversation's last-used time as now, and its model as the chosen one."""
    conversation.model, conversation.updated = choice.model.name, timezone.now()
    conversation.save(update_fields=["model", "updated"])


def check_quotas(user: User, model: ChatModel) -> None:
    """Raise `OverLimit` if the user may not start a turn with this model now."""
    with connection.cursor() as cursor:
        cursor.execute(_TURNS_OF_USER, [user.pk])
        recent, running = cursor.fetchone()
    if recent >= (limit := settings.TOOLCRIB_TURNS_PER_MINUTE):
        raise OverLimit(f"You may start {limit} turns a minute. Wait a moment, then try again.")
    if running >= (limit := settings.TOOLCRIB_TURNS_AT_ONCE):
        raise OverLimit(f"You may run {limit} turns at once. Wait for one to end, or stop it.")
    in_dollars = any(budget.cost is not None for budget in budgets.check(user.pk))
    if in_dollars and model.has_unknown_cost:
        raise OverLimit(
            f"You have a budget in dollars, and {model.name} has no known price. Choose another "
            "model, or have an admin enter its prices."
        )


def choose(
    rights: Rights, conversation: Conversation | None, model: str, assistant: str = ""
) -> Choice:
    """Resolve the model and assistant for a turn by name, defaulting to the conversation's."""
    chosen = choose_assistant(rights, assistant, conversation)
    return Choice(choose_model(rights, model, conversation, chosen), chosen)


def choose_model(rights: Rights, asked: str, *usual: Conversation | Assistant | None) -> ChatModel:
    """Pick a turn's model: the one named `asked`, else the first in `usual`, else the default.

    `usual` holds rows that name a model, such as the conversation. Only the models that these
    rights allow count. Asking for another raises ValidationError.
    """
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
    """Pick a turn's assistant: the conversation's own, or for a new one that named `asked`."""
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


@lru_cache(maxsize=1)
def _site_prompt(_version: UUID | None) -> str:
    """The site's system prompt, cached for as long as the registry's version stays the same."""
    return SystemPrompt.objects.values_list("text", flat=True).first() or DEFAULT_SYSTEM_PROMPT
