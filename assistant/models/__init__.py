from assistant.models.accounts import Token
from assistant.models.attachment import Attachment
from assistant.models.conversation import Conversation, Message, Turn
from assistant.models.policy import Budget, Spend, SystemPrompt

__all__ = [
    "Attachment",
    "Budget",
    "Conversation",
    "Message",
    "Spend",
    "SystemPrompt",
    "Token",
    "Turn",
]
