"""The transaction that accepts a turn, whatever starts it, before any model or tool is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import cast
from uuid import UUID

from django.db import IntegrityError
from django.utils import timezone
from rest_framework.exceptions import APIException

from assistant.models import Conversation, SystemPrompt, Turn
from assistant.models.policy import DEFAULT_SYSTEM_PROMPT
from assistant.turns import store
from assistant.turns.accepted import ChatTurn
from assistant.turns.choices import Choice
from assistant.turns.lock import exclusively
from tools import db
from tools.calls.dispatch import Origin
from tools.models import User
from tools.permissions import Rights, rights_of


class Repeated(Exception):
    """The same request came before, with the same idempotency key, and started this turn."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn


@dataclass(frozen=True)
class Acceptance:
    user: User
    rights: Rights
    now: datetime  # By Postgres's clock.
    digest: str  # Of a request that came with an idempotency key.

    def new_turn(self, conversation: Conversation | None, **fields: object) -> Turn:
        return Turn.objects.create(
            user=self.user,
            conversation=conversation,
            model=conversation.model if conversation else "",
            lease_until=self.now + store.lease(),
            request_digest=self.digest,
            **fields,
        )

    def chat_turn(self, turn: Turn, conversation: Conversation, choice: Choice) -> ChatTurn:
        origin = Origin(
            self.user,
            conversation.pk,
            turn=turn.pk,
            has_attachments=conversation.has_attachments,
            assistant_id=conversation.assistant_id,
        )
        prompt = _site_prompt(self.rights.version)
        if choice.assistant and choice.assistant.prompt:
            prompt += f"\n\n{choice.assistant.prompt}"
        return ChatTurn(
            turn=turn,
            origin=origin,
            conversation=conversation,
            model=choice.model,
            system_prompt=prompt,
            after=cast(UUID, turn.after),
        )


@contextmanager
def accepting(user: User, digest: str) -> Iterator[Acceptance]:
    """Store all of a turn or nothing, under the user's lock. Raises `Repeated` for a repeat.

    A repeat is either refused or breaks a unique constraint, so only then is it looked for.
    """
    db.prepare_statements()
    try:
        with exclusively(user) as now:
            yield Acceptance(user, rights_of(user), now, digest)
    except (APIException, IntegrityError):
        refuse_repeat(user, digest)
        raise


def refuse_repeat(user: User, digest: str) -> None:
    if digest and (turn := Turn.objects.filter(user=user, request_digest=digest).first()):
        raise Repeated(turn)


def touch(conversation: Conversation, choice: Choice) -> None:
    conversation.model, conversation.updated = choice.model.name, timezone.now()
    conversation.save(update_fields=["model", "updated", "has_attachments"])


@lru_cache(maxsize=1)
def _site_prompt(_version: UUID | None) -> str:
    """A trigger changes the registry version when the prompt is edited."""
    return SystemPrompt.objects.values_list("text", flat=True).first() or DEFAULT_SYSTEM_PROMPT
