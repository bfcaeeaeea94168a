"""Fitting a conversation into the model's context. Stored messages are never changed."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from assistant.providers.model import ChatModel
from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, PromptFile, UserMessage
from assistant.providers.reply import Reply, Stop

Message = UserMessage | AssistantMessage

BYTES_PER_TOKEN = 3  # Fewer than prose needs, since figures and JSON need more tokens.
FRAME_TOKENS = 12  # Around each message, call and file.
PAGE_TOKENS = 2000  # For an image, or one page of a PDF.
# What one request may carry, under every provider's limit.
MAX_MEDIA_BYTES = 22_000_000
MAX_MEDIA_PAGES = 100
EARLIER = "(Earlier messages were left out, to fit your context.)"
CUT = "\n(The rest was left out, to fit your context.)"


def fit(prompt: Prompt, *, room: int | None = None) -> tuple[Prompt, str]:
    """Shorten a prompt to fit in `room` tokens. Return it, with a notice of what was left out."""
    room = room or _room(prompt)
    if refused := {crc for native in prompt.own_natives for crc in native.get("refused", ())}:
        prompt = without_media(prompt, refused)
    # Tools that fill the room are for the provider to refuse: no cut in the messages would help.
    free = max(room - _fixed_tokens(prompt), room // 8)
    messages = list(prompt.messages)
    notices = []
    sizes = [_tokens(message, room) for message in messages]
    if (
        sum(sizes) > free
        and (brief := _with_previews(messages, sizes, free=free, room=room)) != messages
    ):
        messages, sizes = brief, [_tokens(message, room) for message in brief]
        notices.append("Long results gave way to their previews, to fit the model's context.")
    if start := _first_kept(messages, sizes, free=free, room=room):
        first, *rest = messages[start:]
        assert isinstance(first, UserMessage)
        added = tuple(tool for message in messages[: start + 1] for tool in message.added_tools)
        context = f"{EARLIER}\n{first.context}".strip()
        messages = [first._replace(context=context, added_tools=added), *rest]
        notices.append(f"The oldest {start:,} messages were left out, to fit the model's context.")
    is_over = sum(sizes[start:]) + _text_tokens(EARLIER) > free
    if is_over and (shorter := _shortened(messages, free=free, room=room)) != messages:
        messages = shorter
        notices.append("The longest texts of this turn were cut, to fit the model's context.")
    notices += _unseen_notices(messages, prompt.model)
    return replace(prompt, messages=messages), " ".join(notices)


def needs_new_cut(prompt: Prompt, tokens: int) -> bool:
    """Whether fitting this prompt in the context would cut more history than last time."""
    room = _room(prompt)
    if (excess := tokens - room) <= 0:
        return False
    replies = [n for n, m in enumerate(prompt.messages) if isinstance(m, AssistantMessage)]
    last_request = replace(prompt, messages=prompt.messages[: max(replies, default=0)])
    return _in_steps(excess, room) > _in_steps(tokens_in(last_request) - room, room)


def _room(prompt: Prompt) -> int:
    """The most tokens that the prompt may take: the model's limit, or less after a refusal."""
    learned = (native["room"] for native in prompt.own_natives if "room" in native)
    return min([prompt.model.prompt_tokens, *learned])


def without_media(prompt: Prompt, checksums: Collection[int]) -> Prompt:
    """Copy the prompt, dropping the image or PDF data of the files with these checksums."""

    def kept(file: PromptFile) -> PromptFile:
        return file.without_media() if file.checksum in checksums else file

    return with_each_file(prompt, kept)


def with_each_file(prompt: Prompt, change: Callable[[PromptFile], PromptFile]) -> Prompt:
    """Copy the prompt, applying `change` to each attachment and each image from a tool."""

    def changed(holder: Any) -> Any:
        return holder._replace(files=[*map(change, holder.files)]) if holder.files else holder

    messages = [
        changed(m) if isinstance(m, UserMessage) else m._replace(calls=[*map(changed, m.calls)])
        for m in prompt.messages
    ]
    return replace(prompt, messages=messages)


def tokens_in(prompt: Prompt) -> int:
    return _fixed_tokens(prompt) + sum(_tokens(message, 0) for message in prompt.messages)


def estimate_usage(prompt: Prompt, reply: Reply) -> None:
    """Fill in estimates for any token counts of the reply that the provider didn't report."""
    usage = reply.usage
    if not usage.input_tokens:
        usage.input_tokens, usage.is_estimate = tokens_in(prompt), True
    # Until its last event, Anthropic reports a token or two.
    if reply.has_begun and (reply.stop is Stop.FAILED or not usage.output_tokens):
        said = "".join([reply.text, reply.reasoning, *(draft.text for draft in reply.drafts)])
        if (tokens := _text_tokens(said)) > usage.output_tokens:
            usage.output_tokens, usage.is_estimate = tokens, True


def files_in(messages: Iterable[Message]) -> list[PromptFile]:
    files: list[PromptFile] = []
    for message in messages:
        if isinstance(message, UserMessage):
            files += message.files
        else:
            files += (file for call in message.calls for file in call.files)
    return files


def file_tokens(file: PromptFile, room: int) -> int:
    """Estimate how many tokens a file takes in a prompt.

    Media that takes a large share of a request's bytes or pages counts for that share of `room`.
    """
    if not file.size:
        return _text_tokens(file.text)
    share = max(file.size / MAX_MEDIA_BYTES, file.pages / MAX_MEDIA_PAGES)
    return max(file.pages * PAGE_TOKENS, int(share * room))


def _unseen_notices(messages: list[Message], model: ChatModel) -> Iterator[str]:
    """Yield notices for the user about attached content that the model won't see."""
    questions = [message for message in messages if isinstance(message, UserMessage)]
    for file in files_in(messages):
        if file.size and not model.takes_media:
            yield f"This model can't see {file.left_out + ' of ' if file.text else ''}{file.name}."
    for file in files_in(questions[-1:]):
        if file.left_out and not file.size:
            yield f"The model was sent the text of {file.name}, without {file.left_out}."
        if file.note and not file.size:
            yield f"{file.name}: {file.note}"


def _with_previews(
    messages: list[Message], sizes: list[int], *, free: int, room: int
) -> list[Message]:
    """Replace long tool results with their previews, oldest first, until the messages fit.

    Their images are dropped too.
    """
    excess = sum(sizes) - free
    wanted, saved, fitted = _in_steps(excess, room), 0, list(messages)
    for number, message in enumerate(messages):
        is_newest = number == len(messages) - 1  # The model has yet to read these results.
        if saved >= (excess if is_newest else wanted):
            break
        if isinstance(message, AssistantMessage) and message.calls:
            calls = list(message.calls)
            for position, call in enumerate(calls):
                if is_newest and saved >= excess:
                    break
                files = [file.without_media() for file in call.files] or call.files
                calls[position] = call._replace(result=call.preview or call.result, files=files)
                saved += _call_tokens(call, room) - _call_tokens(calls[position], room)
            fitted[number] = message._replace(calls=calls)
    return fitted


def _in_steps(excess: int, room: int) -> int:
    """Round `excess` up to a multiple of a quarter of `room`.

    Cutting in large steps lets the provider's cached prefix last for many turns.
    """
    step = max(room // 4, 1)
    return -(-excess // step) * step


def _first_kept(messages: list[Message], sizes: list[int], *, free: int, room: int) -> int:
    """The index of the oldest message to keep, so that the conversation fits in `free` tokens.

    The last user message and its replies always stay.
    """
    before = [0, *accumulate(sizes)]
    if before[-1] <= free:
        return 0
    excess = _in_steps(before[-1] - free, room)
    starts = [0, *(n for n, message in enumerate(messages) if isinstance(message, UserMessage))]
    return starts[min(bisect_left(starts, excess, key=before.__getitem__), len(starts) - 1)]


def _shortened(messages: list[Message], *, free: int, room: int) -> list[Message]:
    """Truncate the longest texts to one common length, until the messages fit in `free`."""
    shorter, cap = messages, room
    while cap > 50 and sum(_tokens(message, room) for message in shorter) > free:
        cap = cap * 3 // 4
        shorter = [_capped(message, cap, room) for message in messages]
    return shorter


def _capped(message: Message, cap: int, room: int) -> Message:
    if isinstance(message, AssistantMessage):
        calls = [_capped_call(call, cap) for call in message.calls]
        return message._replace(text=_cut(message.text, cap), calls=calls or message.calls)
    files = [
        file.without_media()._replace(text=_cut(file.text, cap) or CUT)
        if file_tokens(file, room) > cap
        else file
        for file in message.files
    ]
    return message._replace(text=_cut(message.text, cap), files=files or message.files)


def _capped_call(call: PastCall, cap: int) -> PastCall:
    is_long = _text_tokens(call.written) > cap
    written = '{"left_out": "too long to repeat"}' if is_long else call.written
    return call._replace(written=written, result=_cut(call.result, cap))


def _cut(text: str, cap: int) -> str:
    tokens = _text_tokens(text)
    return text if tokens <= cap else text[: len(text) * cap // tokens] + CUT


def _fixed_tokens(prompt: Prompt) -> int:
    return _text_tokens(prompt.system) + sum(t.tokens for t in (*prompt.tools, *prompt.added_tools))


def _tokens(message: Message, room: int) -> int:
    tokens = _text_tokens(message.text)
    if isinstance(message, UserMessage):
        tokens += _text_tokens(message.context)
        for file in message.files:
            tokens += file_tokens(file, room)
    elif message.calls:  # Most models get their reasoning back only with calls.
        tokens += _text_tokens(message.reasoning)
        for call in message.calls:
            tokens += _call_tokens(call, room)
    return tokens


def _call_tokens(call: PastCall, room: int) -> int:
    images = sum(file_tokens(file, room) for file in call.files) if call.files else 0
    return _text_tokens(call.written) + _text_tokens(call.result) + images


def _text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // BYTES_PER_TOKEN + FRAME_TOKENS
