"""The provider-independent form of a prompt: its messages, files and tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID
from zlib import crc32

from assistant.providers.model import ChatModel
from tools.schemas.spec import ToolSpec


class PromptFile(NamedTuple):
    name: str
    media_type: str
    text: str  # Sent if there is no `data`, or if the model doesn't take it.
    data: bytes = b""
    pages: int = 1  # Of `data`.
    left_out: str = ""  # What the file holds that `text` lacks, such as "3 pictures".
    note: str = ""  # How it was read, such as in which encoding.
    handle: str = ""  # Such as "file_1".
    # Where `data` is stored, and its size. It is read only if the fitted prompt still carries it.
    path: str = ""
    stored_size: int = 0

    @property
    def size(self) -> int:
        """The size in bytes of the file's image or PDF data. 0 if only its text is sent."""
        return len(self.data) or self.stored_size

    def without_media(self) -> "PromptFile":
        return self._replace(data=b"", stored_size=0)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def checksum(self) -> int:
        """A number that identifies this file's data within a conversation."""
        return crc32(self.path.encode() or self.data)


class PastCall(NamedTuple):
    id: UUID
    name: str
    written: str  # As the model wrote it: possibly cut off, or not JSON at all.
    result: str
    is_error: bool
    preview: str = ""  # Stands for a long result once room is short.
    files: Sequence[PromptFile] = ()  # The images that it returned.


class UserMessage(NamedTuple):
    text: str
    context: str = ""  # The date and time zone when it was sent.
    files: Sequence[PromptFile] = ()
    added_tools: Sequence[ToolSpec] = ()  # Those that the model reads from this message on.


class AssistantMessage(NamedTuple):
    text: str
    reasoning: str = ""
    calls: Sequence[PastCall] = ()
    native: dict[str, Any] = {}  # `Reply.native`, as stored.
    added_tools: Sequence[ToolSpec] = ()  # Those that the model reads after its calls' results.


@dataclass(frozen=True)
class Prompt:
    model: ChatModel
    system: str
    tools: Sequence[ToolSpec]  # Those declared at the start. Messages may add more.
    messages: Sequence[UserMessage | AssistantMessage]
    cache_key: str
    shared_tools: int = 0  # How many of the first `tools` other conversations begin with too.
    may_add_tools: bool = False  # Whether this or a later request may add tools to its messages.

    @property
    def added_tools(self) -> list[ToolSpec]:
        return [tool for message in self.messages for tool in message.added_tools]

    @property
    def own_natives(self) -> list[dict[str, Any]]:
        """The provider-specific data stored with each earlier reply of this prompt's model."""
        natives = (m.native for m in self.messages if isinstance(m, AssistantMessage))
        return [native for native in natives if native.get("model") == self.model.name]
