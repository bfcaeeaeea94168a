"""Converts stored messages into a history that any provider accepts, whichever model wrote them.

Roles alternate, no text is empty, and every call has a legal id and name and an object for its
arguments. A message comes out the same whatever follows it, so the providers' caches hold.
"""

import hashlib
import re
from base64 import b64encode
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from assistant.providers.call_tool import CALL_TOOL, as_text
from assistant.providers.formats.wire import Json, dumps
from assistant.providers.model import ChatModel
from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, PromptFile, UserMessage
from tools.calls.arguments import Rejected, parse_strictly
from tools.schemas.spec import ToolSpec

NO_REPLY = "(No reply.)"
GO_ON = "Continue."
UNREAD = "(Left out: you can't be sent this file. Tell the user if it matters.)"
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


class SentCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]
    result: str
    is_error: bool
    images: Sequence[PromptFile] = ()


class Question(NamedTuple):
    parts: Sequence[str | PromptFile]
    added_tools: Sequence[ToolSpec] = ()


class Answer(NamedTuple):
    text: str
    calls: Sequence[SentCall] = ()
    reasoning: str = ""
    native: Json = {}  # Empty unless this same model wrote it.
    is_bound: bool = False  # All that comes before it is as it was when it was written.
    added_tools: Sequence[ToolSpec] = ()  # They follow its calls' results.


class Replay(NamedTuple):
    tools: Sequence[ToolSpec]  # To declare.
    history: list[Question | Answer]
    checksum: int


def replay(prompt: Prompt, *, native_additions: bool = False) -> Replay:
    """Convert a prompt into tools and a history that any provider accepts, with a checksum.

    Without `native_additions`, added tools become text, to be called through `call_tool`. Each
    reply stores the checksum, since Claude refuses its thinking once anything before it changes.
    """
    tools, entries = list(prompt.tools), _entries(prompt)
    if prompt.may_add_tools and not native_additions:
        tools.insert(0, CALL_TOOL)
        declared = {tool.name for tool in tools}
        entries = (_with_tools_as_text(entry, declared) for entry in entries)
    checksum = crc32(dumps([prompt.system, *map(_definition, tools)]))
    history: list[Question | Answer] = []
    for entry in _alternating(entries):
        if isinstance(entry, Question):
            sent: list[Any] = [p if isinstance(p, str) else len(p.data) for p in entry.parts]
        else:
            if entry.native.get("binding") == checksum:
                entry = entry._replace(is_bound=True)
            sent = [entry.text, entry.is_bound, *map(_fingerprint, entry.calls)]
        checksum = crc32(dumps([*sent, *map(_definition, entry.added_tools)]), checksum)
        history.append(entry)
    return Replay(tools, history, checksum)


def _with_tools_as_text(entry: Question | Answer, declared: Container[str]) -> Question | Answer:
    """Rewrite a history entry for a model that can't be given tools in mid-conversation.

    Its added tools become text, and its calls of undeclared tools become calls of `call_tool`.
    """
    added = [as_text(entry.added_tools)] if entry.added_tools else []
    if isinstance(entry, Question):
        return Question([*added, *entry.parts])
    calls = [call if call.name in declared else _through_call_tool(call) for call in entry.calls]
    if calls:
        calls[-1] = calls[-1]._replace(result="\n".join([calls[-1].result, *added]))
    return entry._replace(calls=calls, added_tools=())


def _through_call_tool(call: SentCall) -> SentCall:
    arguments = {"name": call.name, "arguments": call.arguments}
    return call._replace(name=CALL_TOOL.name, arguments=arguments)


def _definition(tool: ToolSpec) -> tuple[Any, ...]:
    return tool.name, tool.description, tool.schema


def _fingerprint(call: SentCall) -> tuple[Any, ...]:
    return (*call[:-1], *(len(image.data) for image in call.images))


def base64(file: PromptFile) -> str:
    return b64encode(file.data).decode()


def data_url(file: PromptFile) -> str:
    return f"data:{file.media_type};base64,{base64(file)}"


def _alternating(entries: Iterator[Question | Answer]) -> Iterator[Question | Answer]:
    is_models_turn = False
    for entry in entries:
        if isinstance(entry, Question) and is_models_turn:
            yield Answer(NO_REPLY)
        elif isinstance(entry, Answer) and not is_models_turn:
            yield Question([GO_ON])
        yield entry
        is_models_turn = isinstance(entry, Question) or bool(entry.calls)
    if not is_models_turn:
        yield Question([GO_ON])


def _entries(prompt: Prompt) -> Iterator[Question | Answer]:
    taken: set[str] = set()
    for message in prompt.messages:
        if isinstance(message, UserMessage):
            yield _question(message, prompt.model)
        elif message.calls and not prompt.tools:
            yield from _calls_as_text(message, prompt.model)
        else:
            yield _answer(message, prompt.model, taken)._replace(added_tools=message.added_tools)


def _question(message: UserMessage, model: ChatModel) -> Question:
    parts: list[str | PromptFile] = []
    for file in message.files:
        named = file.handle and f" as {file.handle}"
        if file.data and model.takes_media:
            parts += [f"Attached{named}: {file.name}", file]
        else:
            about = f"Attached{named}. {file.note}".strip() + "\n" if named else ""
            parts.append(about + _quoted("file", file.name, file.text or UNREAD))
    # The date comes last: small models tend to begin their answer as the message begins.
    parts += [text for text in (message.text, message.context) if text.strip()]
    return Question(parts or ["(No text.)"], message.added_tools)


def _answer(message: AssistantMessage, model: ChatModel, taken: set[str]) -> Answer:
    text = message.text if message.text.strip() else "" if message.calls else NO_REPLY
    is_own = message.native.get("model") == model.name
    ids = message.native.get("ids", ()) if is_own else ()
    if not is_own or len(ids) != len(message.calls):
        return Answer(text, [_call(call, "", taken, model) for call in message.calls])
    calls = [_call(call, own, taken, model) for call, own in zip(message.calls, ids, strict=True)]
    return Answer(text, calls, message.reasoning, message.native)


def _call(call: PastCall, own_id: str, taken: set[str], model: ChatModel) -> SentCall:
    # Nine letters and digits is the one form of id that every provider accepts.
    is_usable = own_id and own_id not in taken
    call_id = own_id if is_usable else b64encode(call.id.bytes, b"xy")[:9].decode()
    taken.add(call_id)
    arguments = parse_strictly(call.written)
    if isinstance(arguments, Rejected):
        arguments = {"invalid_json": call.written[:1000]}
    name = _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed"
    result = call.result if call.result.strip() else "(No output.)"
    images = _images(call, model)
    for unseen in (file for file in call.files if file not in images):
        result += f"\n({unseen.handle} is an image that you are not shown.)"
    return SentCall(call_id, name, arguments, result, call.is_error, images)


def _images(call: PastCall, model: ChatModel) -> list[PromptFile]:
    return [file for file in call.files if file.data and model.takes_media]


def _calls_as_text(message: AssistantMessage, model: ChatModel) -> Iterator[Question | Answer]:
    """Rewrite a reply's tool calls and their results as plain text messages.

    Some providers refuse calls in a request without tools.
    """
    said = [f"(Called the tool {call.name} with {call.written or '{}'})" for call in message.calls]
    yield Answer("\n".join([message.text, *said]).strip())
    parts: list[str | PromptFile] = []
    for call in message.calls:
        parts += [_quoted("tool_result", call.name, call.result), *_images(call, model)]
    yield Question(parts)


def _quoted(tag: str, name: str, text: str) -> str:
    if f"</{tag}" in name + text:  # The text must not be able to close its own quotation.
        tag += "-" + hashlib.sha256(dumps([name, text])).hexdigest()[:16]
    return f"<{tag} name={dumps(name).decode()}>\n{text}\n</{tag}>"
