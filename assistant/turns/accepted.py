"""What a turn is, once it is stored and has yet to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from assistant.models import Conversation, Turn
from assistant.providers.model import ChatModel
from assistant.providers.prompt import UserMessage
from tools.calls.dispatch import Origin, Ticket
from tools.models import Call
from tools.permissions import Permitted


class Opening(NamedTuple):
    """All that the first round of a new conversation needs, so that it waits for no query."""

    permitted: Permitted
    message: UserMessage


@dataclass(frozen=True, kw_only=True)
class AcceptedTurn:
    """Any turn. Without a conversation, it only runs the calls that were just approved."""

    turn: Turn
    origin: Origin  # The user, and the scope of their tools.
    decided: Sequence[Call] = ()
    tickets: Sequence[Ticket] = ()
    client_thread: str = ""  # What an AG-UI client calls the conversation.


@dataclass(frozen=True, kw_only=True)
class ChatTurn(AcceptedTurn):
    """A turn in a conversation: which model answers, under which prompt, after which message."""

    conversation: Conversation
    model: ChatModel
    system_prompt: str
    after: UUID
    opening: Opening | None = None
