"""A second try for a request that the provider refused because of one thing in it.

Without one, a single image or an expired signature would fail every later turn of a conversation.
"""

import re
from dataclasses import dataclass, replace

from assistant.providers.context import files_in, fit, tokens_in
from assistant.providers.errors import Failure
from assistant.providers.prompt import AssistantMessage, Prompt, UserMessage
from assistant.providers.reply import Reply

TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size|limit)|(prompt|input)( is)? too (long|large)|token limit"
    r"|too many tokens|maximum (prompt length|number of tokens)|reduce the length",
    re.IGNORECASE,
)
MAYBE_TOO_LONG = re.compile(r"too (long|large)", re.IGNORECASE)  # In a 500, it may mean time.
BAD_MEDIA = re.compile(r"image|pdf|document\b|\bfile|multi-?modal|\bvision", re.IGNORECASE)
BAD_REASONING = re.compile(r"thinking|signature|encrypted|reasoning", re.IGNORECASE)
MIN_ROOM = 1000


@dataclass
class Attempt:
    prompt: Prompt
    extras: tuple[str, ...]
    room: int | None = None
    refused_files: str = ""

    def report_to(self, reply: Reply) -> None:
        """Once the provider has taken the request, say what it lacks and keep what was learned."""
        reply.notices = []
        if self.room:
            reply.native["room"] = self.room
            reply.notices.append(
                "The provider found the conversation too long, so its oldest messages or longest "
                "texts were left out."
            )
        if self.refused_files:
            reply.notices.append(f"The provider refused to show the model {self.refused_files}.")

    def amend(self, failure: Failure) -> str:
        """Take out what the failure blames, and name it. Each remedy leaves less to take out."""
        status, detail = failure.status, failure.detail
        if status == 502:  # Also what an error inside a 200 is given, if it names no status.
            return "too_long" if TOO_LONG.search(detail) and self._shrink() else ""
        # llama.cpp answers 500 to what it will never accept.
        if status not in (400, 404, 413, 415, 422, 500):
            return ""
        if self._drop_extras(failure):
            return "extra_field"
        # A limit in bytes says nothing of the context, and a smaller room would be remembered.
        blames_media = (status == 413 or BAD_MEDIA.search(detail)) and "tokens" not in detail
        if blames_media and self._drop_media():
            return "media"
        is_long = status == 413 or (status < 500 and MAYBE_TOO_LONG.search(detail))
        if (is_long or TOO_LONG.search(detail)) and self._shrink():
            return "too_long"
        if status == 400 and BAD_REASONING.search(detail) and self._drop_native():
            return "reasoning"
        return ""

    def _drop_extras(self, failure: Failure) -> bool:
        # A plain word such as "include" may be in any message, so it counts only as the `param`.
        blamed = {failure.param.partition(".")[0], *re.findall(r"\w+_\w+", failure.detail)}
        before, self.extras = self.extras, tuple(x for x in self.extras if x not in blamed)
        return self.extras != before

    def _shrink(self) -> bool:
        tokens = tokens_in(self.prompt)
        room = max(tokens * 2 // 3, MIN_ROOM)
        shorter, _ = fit(self.prompt, room=room)
        if tokens_in(shorter) > tokens * 0.9:
            return False
        self.prompt, self.room = shorter, room
        return True

    def _drop_media(self) -> bool:
        names = ", ".join(file.name for file in files_in(self.prompt.messages) if file.data)
        if not names:
            return False
        messages = [
            m._replace(files=[file._replace(data=b"") for file in m.files])
            if isinstance(m, UserMessage)
            else m
            for m in self.prompt.messages
        ]
        self.prompt = replace(self.prompt, messages=messages)
        self.refused_files = names
        return True

    def _drop_native(self) -> bool:
        before = list(self.prompt.messages)
        messages = [m._replace(native={}) if isinstance(m, AssistantMessage) else m for m in before]
        self.prompt = replace(self.prompt, messages=messages)
        return messages != before
