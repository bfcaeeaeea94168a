"""Changes a request that the provider refused, by removing the cause, so that it can be retried.

Otherwise a single image or an expired signature would fail every later turn of a conversation.
"""

import re
from dataclasses import dataclass, field, replace

from assistant.providers.context import files_in, fit, tokens_in, without_media
from assistant.providers.errors import POLICY, Failure
from assistant.providers.formats import WIRES, chat
from assistant.providers.formats.wire import NATIVE_ADDITIONS
from assistant.providers.prompt import AssistantMessage, Prompt, PromptFile
from assistant.providers.reply import Reply

TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size|limit)|(prompt|input)( is)? too (long|large)|token limit"
    r"|too many tokens|maximum (prompt length|number of tokens)|reduce the length",
    re.IGNORECASE,
)
MAYBE_TOO_LONG = re.compile(r"too (long|large)", re.IGNORECASE)  # In a 500, it may mean time.
BAD_MEDIA = re.compile(r"image|pdf|document\b|\bfile|multi-?modal|\bvision", re.IGNORECASE)
BAD_REASONING = re.compile(r"thinking|signature|encrypted|reasoning", re.IGNORECASE)
# The refusals that show a Chat Completions server to need each of these extras.
NEEDS_EXTRA = {
    chat.ALL_REASONING: r"reasoning_content.*(passed back|missing)|(?i:missing).*reasoning_c",
    chat.GEMINI_TOOLS: r"Proto field is not repeating|function name. Must start with a letter",
    chat.UNCHECKED_CALLS: r"tool_use_failed|call validation failed",
}
AFFORDABLE = re.compile(r"can only afford (\d{1,9})")  # OpenRouter's, in output tokens.
BAD_THINKING_FIELD = re.compile(r"adaptive|thinking\.(type|display)|^thinking\b:?", re.IGNORECASE)
BAD_ADDITION = re.compile(r"tool_addition|tool_definition|additional_tools|\brole\b.*\bsystem\b")
BAD_BETA = re.compile(r"\bbeta\b|_beta\b", re.IGNORECASE)
MIN_ROOM = 1000
MIN_REPLY_TOKENS = 500


@dataclass
class Attempt:
    """A request to a model, with the changes made to it after refusals."""

    prompt: Prompt
    wire: str
    extras: tuple[str, ...]
    room: int | None = None
    refused_files: list[PromptFile] = field(default_factory=list)
    added_extras: set[str] = field(default_factory=set)
    # Dropped with no refusal that named them. The cause may lie in this conversation alone.
    guessed_extras: set[str] = field(default_factory=set)
    _before_guess: tuple[Prompt, list[PromptFile]] | None = None

    @property
    def betas(self) -> list[str]:
        return [beta for extra, beta in WIRES[self.wire].BETAS.items() if extra in self.extras]

    def report_to(self, reply: Reply) -> None:
        """Record on the reply what was left out of the request, for the user and later turns."""
        reply.notices = []
        if self.prompt.model.added_tools == "native" and NATIVE_ADDITIONS not in self.extras:
            reply.native["tools_as_text"] = True
        if self.room:
            reply.native["room"] = self.room
            reply.notices.append(
                "The provider found the conversation too long, so its oldest messages or longest "
                "texts were left out."
            )
        if self.refused_files:
            reply.native["refused"] = [file.checksum for file in self.refused_files]
            names = ", ".join(file.name for file in self.refused_files)
            reply.notices.append(f"The provider refused to show the model {names}.")

    def amend(self, failure: Failure) -> str:
        """Change the request so that a retry may avoid this failure.

        Return a short name for the failure's cause, or "" if no change would help.
        """
        status, detail = failure.status, failure.detail
        blames_media = status == 413 or BAD_MEDIA.search(f"{detail} {failure.codes}")
        for extra, refusal in NEEDS_EXTRA.items():
            if status in (400, 422, 500, 502) and re.search(refusal, f"{detail} {failure.codes}"):
                return extra if self._add_extra(extra) else ""
        if status == 402 and (affordable := AFFORDABLE.search(detail)):
            return "output_limit" if self._limit_output(int(affordable[1])) else ""
        if status == 502:  # Also what an error inside a 200 is given, if it names no status.
            if TOO_LONG.search(detail) and self._shrink():
                return "too_long"
            return "media" if blames_media and self._drop_media() else ""
        # llama.cpp answers 500 to what it will never accept.
        if status not in (400, 404, 413, 415, 422, 500, POLICY):
            return ""
        if "v1/responses" in detail:
            return "wire" if self._use_responses() else ""
        if self._drop_blamed_extras(failure):
            return "extra_field"
        # A limit in bytes says nothing of the context, and a smaller room would be remembered.
        if blames_media and "tokens" not in detail and self._drop_media():
            return "media"
        is_long = status == 413 or (status < 500 and MAYBE_TOO_LONG.search(detail))
        if (is_long or TOO_LONG.search(detail)) and self._shrink():
            return "too_long"
        if status == 400 and BAD_REASONING.search(detail) and self._drop_native():
            return "reasoning"
        # Many refusals of a picture don't mention it.
        whole = self.prompt, list(self.refused_files)
        if status in (400, 415, 422, POLICY) and self._drop_media():
            self._before_guess = self._before_guess or whole
            return "media"
        # Nor need a server that lacks a feature name it.
        adds_tools = status in (400, 422) and self.prompt.added_tools
        if not (adds_tools and self._drop({NATIVE_ADDITIONS})):
            return ""
        self.guessed_extras.add(NATIVE_ADDITIONS)
        if self._before_guess:  # So the pictures were not the cause.
            self.prompt, self.refused_files = self._before_guess
        return "extra_field"

    def fit_into(self, room: int) -> bool:
        """Shorten the prompt to `room` tokens. Return False if that leaves it nearly as long."""
        shorter, _ = fit(self.prompt, room=room)
        if tokens_in(shorter) > max(room, tokens_in(self.prompt) * 0.9):
            return False
        self.prompt, self.room = shorter, room
        return True

    def _shrink(self) -> bool:
        tokens = tokens_in(self.prompt)
        return tokens > MIN_ROOM and self.fit_into(max(tokens * 2 // 3, MIN_ROOM))

    def _use_responses(self) -> bool:
        """Switch the request from Chat Completions to the Responses API. Return whether it did.

        Current OpenAI models take tools only there.

        A model with options stays, since they may suit only its own wire.
        """
        if self.wire != "openai-chat" or self.prompt.model.options:
            return False
        self.wire = "openai-responses"
        self.extras = WIRES[self.wire].EXTRAS
        return True

    def _add_extra(self, extra: str) -> bool:
        if extra in (*self.extras, *self.added_extras) or self.wire != "openai-chat":
            return False
        self.extras += (extra,)
        self.added_extras.add(extra)
        return True

    def _limit_output(self, affordable: int) -> bool:
        """Limit the reply to what the account's balance covers. Return False if that is too little.

        Without a limit, OpenRouter wants credit for the longest reply that the model could write.
        """
        model = self.prompt.model
        name = "max_output_tokens" if self.wire == "openai-responses" else "max_tokens"
        limit = min(model.reply_tokens, affordable * 9 // 10)
        if limit < MIN_REPLY_TOKENS or model.options.get(name) == limit:
            return False
        options = {**model.options, "max_completion_tokens": None, name: limit}
        self.prompt = replace(self.prompt, model=replace(model, options=options))
        return True

    def _drop_blamed_extras(self, failure: Failure) -> bool:
        # A plain word such as "include" may be in any message, so it counts only as the `param`.
        blamed = {failure.param.partition(".")[0], *re.findall(r"\w+_\w+", failure.detail)}
        if BAD_ADDITION.search(failure.detail):
            blamed.add(NATIVE_ADDITIONS)
        elif BAD_BETA.search(failure.detail):
            betas = WIRES[self.wire].BETAS
            blamed |= {extra for extra in betas if betas[extra] in failure.detail} or set(betas)
        elif BAD_THINKING_FIELD.search(failure.detail) and "block_binding" not in blamed:
            blamed |= {"thinking", "block_binding"}
        return self._drop(blamed)

    def _drop(self, blamed: set[str]) -> bool:
        before, self.extras = self.extras, tuple(x for x in self.extras if x not in blamed)
        return self.extras != before

    def _drop_media(self) -> bool:
        """Remove images and PDFs from the prompt. Return whether any were removed.

        Those since the model's last reply go first, and all of them only if there are no such.
        """
        messages, name = self.prompt.messages, self.prompt.model.name
        replies = [
            number
            for number, message in enumerate(messages)
            if isinstance(message, AssistantMessage) and message.native.get("model") == name
        ]
        for start in (max(replies, default=0), 0):
            if files := [file for file in files_in(messages[start:]) if file.data]:
                self.refused_files += files
                self.prompt = without_media(self.prompt, {file.checksum for file in files})
                return True
        return False

    def _drop_native(self) -> bool:
        before = list(self.prompt.messages)
        messages = [m._replace(native={}) if isinstance(m, AssistantMessage) else m for m in before]
        self.prompt = replace(self.prompt, messages=messages)
        return messages != before
