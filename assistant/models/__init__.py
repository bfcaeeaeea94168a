from assistant.models.accounts import CacheEntry, SignInLink, Token
from assistant.models.attachment import Attachment
from assistant.models.connected_model import ConnectedModel
from assistant.models.conversation import Conversation, Message, Turn
from assistant.models.dashboard import Dashboard
from assistant.models.feedback import SelectionFeedback
from assistant.models.policy import SystemPrompt

__all__ = [
    "Attachment",
    "CacheEntry",
    "ConnectedModel",
    "Conversation",
    "Dashboard",
    "Message",
    "SelectionFeedback",
    "SignInLink",
    "SystemPrompt",
    "Token",
    "Turn",
]
