from assistant.models.accounts import CacheEntry, SignInLink, Token
from assistant.models.attachment import Attachment
from assistant.models.connected_model import ConnectedModel
from assistant.models.conversation import Conversation, Message, Turn
from assistant.models.dashboard import Dashboard
from assistant.models.feedback import SelectionFeedback
from assistant.models.policy import Budget, Spend, SystemPrompt

__all__ = [
    "Attachment",
    "Budget",
    "CacheEntry",
    "ConnectedModel",
    "Conversation",
    "Dashboard",
    "Message",
    "SelectionFeedback",
    "SignInLink",
    "Spend",
    "SystemPrompt",
    "Token",
    "Turn",
]
