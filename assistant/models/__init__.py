from assistant.models.accounts import CacheEntry, SignInLink, Token
from assistant.models.attachment import Attachment
from assistant.models.connected_model import ConnectedModel
from assistant.models.conversation import Conversation, Message, Turn
from assistant.models.dashboard import Dashboard
from assistant.models.feedback import SelectionFeedback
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
