from assistant.models.accounts import CacheEntry, SignInLink, Token
from assistant.models.connected_model import ConnectedModel
from assistant.models.conversation import (
    Attachment,
    Conversation,
    Dashboard,
    Message,
    SelectionFeedback,
    Turn,
)
from assistant.models.notice import Destination, Notice, Subscription
from assistant.models.policy import SystemPrompt
from assistant.models.routine import Routine, RoutinePolicy, Run
from assistant.models.share import Share

__all__ = [
    "Attachment",
    "CacheEntry",
    "ConnectedModel",
    "Conversation",
    "Dashboard",
    "Destination",
    "Message",
    "Notice",
    "Routine",
    "RoutinePolicy",
    "Run",
    "SelectionFeedback",
    "Share",
    "SignInLink",
    "Subscription",
    "SystemPrompt",
    "Token",
    "Turn",
]
