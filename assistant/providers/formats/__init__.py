"""One module for each wire, which writes its requests and reads its streams."""

from assistant.providers.formats import anthropic, chat, responses
from assistant.providers.formats.wire import Wire

WIRES: dict[str, Wire] = {
    "anthropic": anthropic,
    "openai-chat": chat,
    "openai-responses": responses,
}
